//! The random choices behind one case.
//!
//! There are two streams. The *shape stream* is shared by several cases, and by all families and
//! dtypes where a variant compiles for each shape. Whatever makes a compiler start again (rank,
//! extents, axis) comes from it; everything else comes from the *case stream*.

use crate::call::{Mode, Operation, Shape, Support, Variant};
use crate::tensor::{Arrangement, Element, LayoutKind};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::SliceRandom};
use xxhash_rust::xxh3::xxh3_128_with_seed;

/// Extents on both sides of every likely vector, wave, tile and block size.
pub const BOUNDARIES: &[usize] = &[
    1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 511,
    512, 513, 1023, 1024, 1025, 2047, 2048, 2049, 4095, 4096, 4097, 8191, 8192, 8193, 16383, 16384,
    16385, 32767, 32768, 32769, 65535, 65536, 65537,
];

/// Consecutive cases with one shape, which is what shows state that is cached by shape.
const CASES_PER_SHAPE: usize = 2;

/// Whether several elements of a tensor may share a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    /// A dimension may be broadcast, and then repeats the values of its last index.
    Allowed,
    /// Each element keeps the value that it is given.
    Forbidden,
}

/// What a generator is given.
pub struct Draw<'a> {
    /// The case's number in its check.
    pub index: usize,
    /// The number of the case's shape. Low numbers get boundary extents.
    pub shape_index: usize,
    /// The check's operation.
    pub operation: Operation,
    /// The check's mode.
    pub mode: Mode,
    /// What the variant takes. Cases must stay inside it.
    pub support: &'a Support,
    /// The case stream, for bulk values.
    pub rng: ChaCha8Rng,
    /// The element types in the family's name, which are its parameters.
    pub(crate) elements: Vec<Element>,
    /// The extents that the case must have. It is empty in a family that draws its own.
    pub(crate) given: Shape,
    /// What the draws of the check's other cases are made from: its family, variant and seed.
    origin: (&'a str, &'a Variant, u64),
    choices: TestRunner,
    shapes: TestRunner,
}

fn key(seed: u64, stream: &str, purpose: &str, index: usize) -> [u8; 32] {
    let mut key = [0; 32];
    let name =
        xxh3_128_with_seed(stream.as_bytes(), xxhash_rust::xxh3::xxh3_64(purpose.as_bytes()));
    key[..16].copy_from_slice(&name.to_le_bytes());
    key[16..24].copy_from_slice(&seed.to_le_bytes());
    key[24..].copy_from_slice(&(index as u64).to_le_bytes());
    key
}

fn runner(key: [u8; 32]) -> TestRunner {
    let config = Config { failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &key))
}

fn sample<S: Strategy>(runner: &mut TestRunner, strategy: S) -> S::Value {
    strategy.new_tree(runner).expect("generators use no filtering strategy").current()
}

/// Boundaries, sizes spread evenly over the octaves, and sizes spread evenly over the range.
fn extents(max: usize) -> impl Strategy<Value = usize> {
    let boundaries = &BOUNDARIES[..BOUNDARIES.partition_point(|&extent| extent <= max)];
    let octaves = (0.0..1.0).prop_map(move |share: f64| ((max + 1) as f64).powf(share) as usize);
    prop_oneof![3 => proptest::sample::select(boundaries), 4 => octaves, 2 => 1..=max]
}

fn arrangement(rng: &mut impl Rng, rank: usize, kinds: &[LayoutKind]) -> Arrangement {
    let has = |kind| kinds.contains(&kind);
    let mut recipe = Arrangement::row_major(rank);
    let row_major = has(LayoutKind::RowMajor) || has(LayoutKind::Permuted);
    // Fast paths need plain operands, so a good share stay so.
    let plain = rank == 0 || rng.random_bool(0.3);
    let mut wanted = |kind, chance| !plain && has(kind) && rng.random_bool(chance);
    let [column_major, permuted, padded, stepped, reversed, broadcast, offset] = [
        wanted(LayoutKind::ColumnMajor, 0.35) || has(LayoutKind::ColumnMajor) && !row_major,
        wanted(LayoutKind::Permuted, 0.3),
        wanted(LayoutKind::Padded, 0.3),
        wanted(LayoutKind::Stepped, 0.2),
        wanted(LayoutKind::Reversed, 0.15),
        wanted(LayoutKind::Broadcast, 0.1),
        wanted(LayoutKind::Offset, 0.45),
    ];
    if permuted {
        recipe.order.shuffle(rng);
    } else if column_major {
        recipe.order.reverse();
    }
    if reversed {
        recipe.directions[rng.random_range(0..rank)] = -1;
    }
    if broadcast {
        recipe.directions[rng.random_range(0..rank)] = 0;
    }
    let stored: Vec<_> = recipe.order.iter().filter(|&&dim| recipe.directions[dim] != 0).collect();
    if let Some((&&fastest, slower)) = stored.split_last() {
        if stepped {
            recipe.gaps[fastest] = rng.random_range(1..=2);
        }
        if padded && !slower.is_empty() {
            recipe.gaps[*slower[rng.random_range(0..slower.len())]] = rng.random_range(1..=8);
        }
    }
    if offset {
        recipe.offset = if rng.random_bool(0.4) { 1 } else { rng.random_range(1..16) };
    }
    recipe
}

impl<'a> Draw<'a> {
    pub(super) fn new(
        family: &'a str,
        mode: Mode,
        variant: &'a Variant,
        seed: u64,
        index: usize,
    ) -> Self {
        // The variant's name is left out, so that variants which declare the same get the same cases.
        let (support, stream) =
            (&variant.support, format!("{}/{family}/{mode}", variant.operation_name()));
        let (shape_index, shape_stream) = match support.shapes {
            Some(shapes) => (index / CASES_PER_SHAPE % shapes.max(1), "compiled"),
            None => (index / CASES_PER_SHAPE, stream.as_str()),
        };
        Self {
            index,
            shape_index,
            operation: variant.operation,
            mode,
            support,
            rng: ChaCha8Rng::from_seed(key(seed, &stream, "values", index)),
            elements: Element::all_in(family),
            given: Shape::default(),
            origin: (family, variant, seed),
            choices: runner(key(seed, &stream, "choices", index)),
            shapes: runner(key(seed, shape_stream, "shape", shape_index)),
        }
    }

    /// The name of the check's family.
    pub(crate) fn family(&self) -> &'a str {
        self.origin.0
    }

    /// The draw of the same check's case `index`.
    pub(crate) fn of_case(&self, index: usize) -> Self {
        let (family, variant, seed) = self.origin;
        Self::new(family, self.mode, variant, seed, index)
    }

    /// The draw with which the generator of `family` makes this case at `shape`, for `variant`.
    pub(crate) fn given_shape<'b>(
        &mut self,
        shape: Shape,
        family: &'b str,
        variant: &'b Variant,
    ) -> Draw<'b> {
        let seed = self.pick_for_shape(any::<u64>());
        Draw { given: shape, ..Draw::new(family, self.mode, variant, seed, self.index) }
    }

    /// Whether the case's extents are given.
    pub(crate) fn is_given(&self) -> bool {
        self.given != Shape::default()
    }

    /// The extent `name` as it is given, or else one from 1 to about `max`.
    pub(crate) fn given_or(&mut self, name: &str, max: usize) -> usize {
        self.given.get(name).unwrap_or_else(|| self.extent(max))
    }

    /// A value of `strategy` from the case stream.
    pub fn pick<S: Strategy>(&mut self, strategy: S) -> S::Value {
        sample(&mut self.choices, strategy)
    }

    /// A value of `strategy` from the shape stream.
    pub fn pick_for_shape<S: Strategy>(&mut self, strategy: S) -> S::Value {
        sample(&mut self.shapes, strategy)
    }

    /// `extent`, moved to a multiple that the variant takes and within its largest size.
    pub fn fit(&self, extent: usize) -> usize {
        self.support.fit(extent)
    }

    /// An extent from 1 to about `max` that the variant takes, from the shape stream.
    pub fn extent(&mut self, max: usize) -> usize {
        let extent = self.pick_for_shape(extents(max.min(self.support.max_size).max(1)));
        self.fit(extent)
    }

    /// Like [`Self::extent`], but for a count that the variant's limits on sizes do not bind.
    pub(crate) fn count(&mut self, max: usize) -> usize {
        self.pick_for_shape(extents(max)).min(max)
    }

    /// Like [`Self::extent`], but the first shapes walk through the boundaries up to `max`.
    ///
    /// The walk takes long strides, so that a few cases already span the range.
    pub fn leading_extent(&mut self, max: usize) -> usize {
        /// A prime above the number of boundaries, so that the walk visits each once.
        const PERIOD: usize = 59;
        const STRIDE: usize = 23;
        let count = BOUNDARIES.partition_point(|&extent| extent <= max.min(self.support.max_size));
        let mut walk =
            (0..PERIOD).map(|step| (2 + step * STRIDE) % PERIOD).filter(|&at| at < count);
        match walk.nth(self.shape_index) {
            Some(at) => self.fit(BOUNDARIES[at]),
            None => self.extent(max),
        }
    }

    /// One of the `wanted` ranks that the variant takes, from the shape stream; else the first.
    ///
    /// Repeat a rank to make it likelier.
    pub fn rank(&mut self, wanted: &[usize]) -> usize {
        let taken: Vec<usize> =
            wanted.iter().copied().filter(|rank| self.support.ranks.contains(rank)).collect();
        if taken.is_empty() {
            wanted[0]
        } else {
            self.pick_for_shape(proptest::sample::select(taken))
        }
    }

    /// A layout that the variant takes. It is part of the shape where the variant compiles for each.
    pub fn arrangement(&mut self, rank: usize, overlap: Overlap) -> Arrangement {
        let mut kinds = self.support.layouts.clone();
        kinds.retain(|&kind| kind != LayoutKind::Broadcast || overlap == Overlap::Allowed);
        let stream =
            if self.support.shapes.is_some() { &mut self.shapes } else { &mut self.choices };
        arrangement(stream.rng(), rank, &kinds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    fn variant(support: Support) -> Variant {
        Variant { operation: Operation::Argmax, name: "default".into(), support }
    }

    #[test]
    fn the_first_shapes_visit_every_boundary() {
        let variant = variant(Support::default());
        let mut seen: Vec<_> = (0..20)
            .map(|shape| {
                Draw::new("test", Mode::F32, &variant, 0, shape * CASES_PER_SHAPE)
                    .leading_extent(200)
            })
            .collect();
        seen.sort();
        assert_eq!(seen, BOUNDARIES[..20]);
    }

    #[test]
    fn draws_stay_inside_what_is_declared() {
        for &kind in LayoutKind::ALL {
            let layouts = vec![kind];
            let variant =
                variant(Support { layouts, size_multiple: 8, max_size: 30, ..Default::default() });
            for index in 0..300 {
                let mut draw = Draw::new("test", Mode::F32, &variant, 1, index);
                let shape = [draw.leading_extent(100), draw.extent(100), draw.extent(3)];
                assert!(shape.iter().all(|extent| [8, 16, 24].contains(extent)), "{shape:?}");
                let (layout, _) = draw.arrangement(3, Overlap::Allowed).lay_out(&shape);
                assert!(Arrangement::of(&layout).is_within(&shape, &[kind]), "{kind:?} {layout:?}");
            }
        }
    }

    #[test]
    fn a_variant_that_compiles_sees_few_shapes() {
        let variant = variant(Support { shapes: Some(3), ..Default::default() });
        let layout = |index| {
            let mut draw = Draw::new("test", Mode::F32, &variant, 0, index);
            let shape = [draw.leading_extent(500), draw.extent(500)];
            draw.arrangement(2, Overlap::Allowed).lay_out(&shape).0
        };
        assert_eq!((0..100).map(layout).collect::<HashSet<_>>().len(), 3);
    }
}
