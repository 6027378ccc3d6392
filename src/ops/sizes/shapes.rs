//! Large shapes, derived from an operation's extents.

use super::reach::{Reach, Sizes};
use crate::call::{Shape, Support};

/// Hidden and feed-forward sizes, from the published configurations of BERT, GPT-2, Llama, Mistral,
/// Qwen, Gemma, DeepSeek and gpt-oss.
const LAYERS: &[usize] = &[
    768, 1280, 1536, 2304, 2560, 2880, 3072, 3584, 4096, 5120, 6144, 7168, 8192, 11008, 12288,
    13824, 14336, 16384, 18432, 18944, 28672, 29568, 53248,
];
/// The vocabularies of the same models.
const VOCABULARIES: &[usize] = &[
    30_522, 32_000, 32_768, 50_257, 50_304, 100_352, 102_400, 128_000, 128_256, 129_280, 131_072,
    151_552, 151_936, 152_064, 163_840, 200_064, 201_088, 202_048, 256_000, 262_144,
];
/// A model's width is shared among this many GPUs.
const SHARES: [usize; 4] = [1, 2, 4, 8];

/// The extents of a decoding step: a few short ones beside one of the long ones.
const SHORT: [usize; 5] = [1, 2, 4, 8, 16];
const LONG: [usize; 4] = [3072, 7168, 14_336, 128_256];

/// What a case of the quick profile may cost, and one of `full`.
pub(super) const QUICK: usize = (1 << 23) + (1 << 20);
pub(super) const FULL: usize = 1 << 27;

impl Sizes {
    fn having(&self, wanted: &[Reach]) -> Vec<&'static str> {
        let extents = self.extents.iter().filter(|(_, reach)| wanted.contains(reach));
        extents.map(|&(name, _)| name).collect()
    }

    fn growing(&self) -> Vec<&'static str> {
        self.having(&[Reach::Count, Reach::Width])
    }

    /// Each growing extent at the next of `sizes`, which repeat. A batch is left at 1.
    fn small(&self, sizes: &[usize]) -> Shape {
        let sized = self.growing().into_iter().rev().zip(sizes.iter().cycle());
        let add =
            |shape: Shape, (name, &size)| shape.with(name, if name == "batch" { 1 } else { size });
        sized.fold(Shape::default(), add)
    }

    fn within(&self, budget: usize, shapes: impl IntoIterator<Item = Shape>) -> Vec<Shape> {
        shapes.into_iter().filter(|shape| (self.cost)(shape) <= budget).collect()
    }

    /// `shape` with the extents `names` at the largest size that `budget` allows.
    fn grown(&self, shape: &Shape, names: &[&str], budget: usize) -> Shape {
        let sized = |size| names.iter().fold(shape.clone(), |shape, name| shape.with(name, size));
        // Powers of two, and one step between each two of them.
        let sizes = (1..28).flat_map(|bits| [2 << bits, 3 << bits]).map(sized);
        sizes.take_while(|shape| (self.cost)(shape) <= budget).last().unwrap_or_else(|| sized(2))
    }

    /// Its `shapes`, with the extents that `support` takes. Rounding short ones up can make a shape
    /// too large, and it is then left out.
    pub(super) fn fitted(&self, shapes: fn(&Self) -> Vec<Shape>, support: &Support) -> Vec<Shape> {
        let fit = |shape: Shape, (name, size): (&str, usize)| {
            shape.with(name, if name == "batch" { size } else { support.fit(size) })
        };
        let all = shapes(self).into_iter().map(|own| own.iter().fold(Shape::default(), fit));
        all.filter(|shape| self.elements(shape) <= FULL).collect()
    }

    /// Each width at each size of a real model, and at each share of that.
    pub(super) fn of_models(&self) -> Vec<Shape> {
        let shares = |&size: &usize| {
            SHARES.into_iter().filter(move |&by| size.is_multiple_of(by)).map(move |by| size / by)
        };
        let mut sizes: Vec<usize> = LAYERS.iter().chain(VOCABULARIES).flat_map(shares).collect();
        sizes.sort_unstable();
        sizes.dedup();
        let shapes = self.having(&[Reach::Width]).into_iter().flat_map(|name| {
            (0..).zip(&sizes).map(move |(at, &size)| self.small(&[2, 2 + at % 2]).with(name, size))
        });
        self.within(QUICK, shapes)
    }

    /// Each width long, beside every choice of short extents.
    pub(super) fn of_decoding(&self) -> Vec<Shape> {
        let mut shapes = Vec::new();
        for long in self.having(&[Reach::Width]) {
            let mut own = LONG.map(|size| self.small(&[1]).with(long, size)).to_vec();
            for name in self.growing().into_iter().filter(|&name| name != long && name != "batch") {
                let each = |shape: Shape| SHORT.map(|size| shape.clone().with(name, size));
                own = own.into_iter().flat_map(each).collect();
            }
            shapes.extend(own);
        }
        self.within(if self.growing().len() > 2 { QUICK / 16 } else { QUICK }, shapes)
    }

    /// Each extent in turn just past each of `2^bits`, beside extents of 1 and beside tiny ones.
    pub(super) fn past_limits(&self, bits: &[u32], budget: usize) -> Vec<Shape> {
        let mut shapes = Vec::new();
        for name in self.growing() {
            for &bits in bits {
                shapes.push(self.small(&[1]).with(name, (1 << bits) + 1));
                shapes.push(self.small(&[2, 3]).with(name, (1 << bits) + (1 << bits >> 6) + 3));
            }
        }
        self.within(budget, shapes)
    }

    /// Each pair of extents large together, and each extent long beside others of a few tiles.
    pub(super) fn in_pairs(&self, budget: usize) -> Vec<Shape> {
        let names = self.growing();
        let mut shapes = Vec::new();
        if let [first, second] = names[..] {
            let steps: &[usize] = match self.having(&[Reach::Width])[..] {
                [] => &[33, 1025],
                _ => &[33, 64, 257, 1024, 4097, 65_536],
            };
            let with_rows =
                |&size| self.grown(&self.small(&[1]).with(first, size), &[second], budget);
            return steps.iter().map(with_rows).collect();
        }
        for (at, first) in names.iter().enumerate() {
            let pair = |second| self.grown(&self.small(&[2]), &[first, second], budget);
            shapes.extend(names[at + 1..].iter().copied().map(pair));
            shapes.push(self.grown(&self.small(&[192]), &[first], budget));
        }
        self.within(budget, shapes)
    }

    /// An extent at each power of two, beside others as large as a budget then allows. A fault that
    /// needs two extents past thresholds shows on one of these, if it shows within the budget at all.
    /// Work that has no width has no tiles either, and so no such shapes.
    pub(super) fn by_octaves(&self) -> Vec<Shape> {
        let mut names = self.growing();
        names.retain(|&name| name != "batch" && !self.having(&[Reach::Width]).is_empty());
        let mut shapes = Vec::new();
        for budget in [QUICK / 4, QUICK / 64] {
            for bits in 1..budget.ilog2() as usize {
                // Of two extents one will do, since the other then meets each octave too.
                let turn = if names.len() > 2 { bits % names.len() } else { 0 };
                let Some(&name) = names.get(turn) else { break };
                let others = Vec::from_iter(names.iter().copied().filter(|&other| other != name));
                let shape = self.grown(&self.small(&[1]).with(name, 1 << bits), &others, budget);
                shapes.extend(self.within(budget, [shape]));
            }
        }
        shapes
    }

    /// Some of all these kinds that cost little, for each layout and each class of values.
    pub(super) fn modest(&self) -> Vec<Shape> {
        let budget = QUICK / 16;
        let mut shapes = self.past_limits(&[16], budget);
        shapes.extend(self.in_pairs(budget));
        for name in self.having(&[Reach::Width]) {
            shapes.extend(LONG.map(|size| self.small(&[2, 3]).with(name, size)));
        }
        self.within(budget, shapes)
    }
}
