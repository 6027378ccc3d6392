//! The operands of a product while a generator fills them in.

use super::extremes::Extremes;
use super::lines::{Along, ELEMENTS_PER_TASK};
use super::shapes::Frame;
use crate::call::Mode;
use crate::float::{Format, power_of_two};
use crate::policy::matmul::Arithmetic;
use crate::tensor::{DType, Tensor, bulk};
use rand::{Rng, RngExt, SeedableRng, rngs::ChaCha8Rng};
use rayon::prelude::*;
use std::ops::RangeInclusive;

/// An operand with more elements is filled on all cores, each part from a stream of its own.
const SHARED_ABOVE: usize = 1 << 19;

/// One operand, seen as the lines that run along K: the rows of `a` or the columns of `b`.
#[derive(Clone)]
pub(super) struct Factor {
    bits: Vec<u64>,
    along: Along,
    format: Format,
    per_matrix: usize,
    /// Over the whole batch.
    pub lines: usize,
    pub depth: usize,
}

impl Factor {
    fn position(&self, line: usize, k: usize) -> usize {
        match self.along {
            Along::Rows => line * self.depth + k,
            Along::Columns => {
                (line / self.per_matrix * self.depth + k) * self.per_matrix + line % self.per_matrix
            }
        }
    }

    pub fn bits(&self, line: usize, k: usize) -> u64 {
        self.bits[self.position(line, k)]
    }

    pub fn set_bits(&mut self, line: usize, k: usize, bits: u64) {
        let position = self.position(line, k);
        self.bits[position] = bits;
    }

    pub fn set(&mut self, line: usize, k: usize, value: f64) {
        self.set_bits(line, k, self.format.encode(value));
    }

    pub fn clear(&mut self) {
        self.bits.fill(0);
    }

    /// Sets each element to `value` of some random bits, its line and its k.
    pub fn fill(
        &mut self,
        random: &mut Bits<'_>,
        value: impl Fn(&mut Bits<'_>, usize, usize) -> f64 + Sync,
    ) {
        // A loop for each format lets the compiler fold its constants into the rounding.
        match self.format {
            Format::F16 => self.fill_as(random, value, |value| Format::F16.encode(value)),
            Format::BF16 => self.fill_as(random, value, |value| Format::BF16.encode(value)),
            Format::F32 => self.fill_as(random, value, |value| (value as f32).to_bits().into()),
            _ => self.fill_as(random, value, f64::to_bits),
        }
    }

    fn fill_as(
        &mut self,
        random: &mut Bits<'_>,
        value: impl Fn(&mut Bits<'_>, usize, usize) -> f64 + Sync,
        encode: impl Fn(f64) -> u64 + Sync,
    ) {
        let (depth, width) = (self.depth.max(1), self.per_matrix.max(1));
        let by_rows = self.along == Along::Rows;
        let row_length = if by_rows { depth } else { width };
        let fill_rows = |random: &mut Bits<'_>, first_row: usize, rows: &mut [u64]| {
            for (row, bits) in (first_row..).zip(rows.chunks_mut(row_length)) {
                let (line, k) = if by_rows { (row, 0) } else { (row / depth * width, row % depth) };
                for (at, bits) in bits.iter_mut().enumerate() {
                    let (line, k) = if by_rows { (line, at) } else { (line + at, k) };
                    *bits = encode(value(random, line, k));
                }
            }
        };
        if self.bits.len() <= SHARED_ABOVE {
            return fill_rows(random, 0, &mut self.bits);
        }
        let (seed, rows) = (random.rng.random(), ELEMENTS_PER_TASK.div_ceil(row_length));
        self.bits.par_chunks_mut(rows * row_length).enumerate().for_each(|(part, bits)| {
            let mut rng = ChaCha8Rng::from_seed(seed);
            rng.set_stream(part as u64);
            fill_rows(&mut Bits::new(&mut rng), part * rows, bits);
        });
    }

    /// In every line, copies the elements at `sources`, which lie before `start`, to `start` and
    /// on, with the bits `flip` flipped.
    pub fn copy_along(&mut self, sources: &[usize], start: usize, flip: u64) {
        let width = if self.along == Along::Rows { 1 } else { self.per_matrix };
        let copy = |block: &mut [u64]| {
            let (from, to) = block.split_at_mut(start * width);
            for (to, source) in to.chunks_mut(width).zip(sources) {
                to.iter_mut().zip(&from[source * width..]).for_each(|(to, from)| *to = from ^ flip);
            }
        };
        match self.bits.len() > SHARED_ABOVE {
            true => self.bits.par_chunks_mut(self.depth * width).for_each(copy),
            false => self.bits.chunks_mut(self.depth * width).for_each(copy),
        }
    }

    /// Of its finite values that are not zero: the quantum, the largest, and how many a line has
    /// on average.
    fn sizes(&self) -> [f64; 3] {
        let format = self.format;
        let of_part = |part: &[u64]| Extremes::of(part, move |bits| format.decode(bits));
        let all =
            self.bits.par_chunks(ELEMENTS_PER_TASK).map(of_part).reduce_with(Extremes::merged);
        all.filter(|all| all.count > 0)
            .map_or([1.0; 3], |all| [all.quantum, all.max, all.count.div_ceil(self.lines) as f64])
    }

    /// A place along K, often one of the ends, where tails and first steps go wrong.
    pub fn any_k(&self, rng: &mut ChaCha8Rng) -> usize {
        match rng.random_range(0..8) {
            0 => 0,
            1 | 2 => self.depth - 1,
            _ => rng.random_range(0..self.depth),
        }
    }

    /// A line, often the last.
    pub fn any_line(&self, rng: &mut ChaCha8Rng) -> usize {
        if rng.random_bool(0.25) { self.lines - 1 } else { rng.random_range(0..self.lines) }
    }

    /// A power of two for each line, with an exponent from `exponents`.
    pub fn scales(&self, rng: &mut ChaCha8Rng, exponents: &RangeInclusive<i32>) -> Vec<f64> {
        (0..self.lines).map(|_| power_of_two(rng.random_range(exponents.clone()))).collect()
    }
}

/// Both operands, all zero at first.
#[derive(Clone)]
pub(super) struct Factors {
    /// `a` and `b`, in either order: generators treat them alike.
    pub sides: [Factor; 2],
    pub arithmetic: Arithmetic,
    /// The bits that the cells around the operands repeat.
    pub guards: Vec<u64>,
    /// The binades that sums leave free at each end of the format, for a step that follows the
    /// product. If there are any, the lines of a side share one scale.
    pub margin: i32,
    dtype: DType,
}

impl Factors {
    pub fn new(rng: &mut ChaCha8Rng, frame: &Frame, mode: Mode) -> Self {
        let format = mode.dtype.format().expect("products are of floats");
        let mut sides =
            [(Along::Rows, frame.m), (Along::Columns, frame.n)].map(|(along, per_matrix)| {
                let lines = frame.batch.unwrap_or(1) * per_matrix;
                Factor {
                    bits: bulk::zeros(lines * frame.k),
                    along,
                    format,
                    per_matrix,
                    lines,
                    depth: frame.k,
                }
            });
        sides.rotate_left(rng.random_range(0..2));
        let (arithmetic, guards) =
            (Arithmetic::new(format, mode.tf32), Tensor::finite_guards(mode.dtype));
        Self { sides, arithmetic, guards, margin: 0, dtype: mode.dtype }
    }

    pub fn depth(&self) -> usize {
        self.sides[0].depth
    }

    /// The significant bits that the mode keeps of an input.
    pub fn precision(&self) -> u32 {
        self.arithmetic.inputs.fraction_bits + 1
    }

    /// The exponents of the products' quantum and, roughly, of the largest S.
    pub fn sum_exponents(&self) -> [i32; 2] {
        let [a, b] = self.sides.each_ref().map(Factor::sizes);
        let exponent = |size: f64| size.log2().ceil() as i32;
        let [least, largest] = [0, 1].map(|at| exponent(a[at]) + exponent(b[at]));
        [least, largest + exponent(a[2].min(b[2]))]
    }

    /// Which of the sides is `a`.
    pub fn a_side(&self) -> usize {
        usize::from(self.sides[0].along != Along::Rows)
    }

    /// `a` and `b`.
    pub fn operands(&self, frame: &Frame) -> [Tensor; 2] {
        let (shapes, a_side) = (frame.shapes(), self.a_side());
        let tensor = |operand: usize| {
            let bits = &self.sides[operand ^ a_side].bits;
            Tensor::arranged(
                self.dtype,
                &shapes[operand],
                &frame.arrangements[operand],
                bits,
                &self.guards,
            )
        };
        [0, 1].map(tensor)
    }

    /// For each side, exponents to scale its lines by, anywhere in the format.
    ///
    /// Unscaled, the sides' magnitudes have exponents from 0 to `tops` and the sums from 0 to
    /// `sum_top`. Scaled, all of them are normal numbers, and no sum comes near overflow.
    pub fn exponents(
        &self,
        rng: &mut ChaCha8Rng,
        tops: [u32; 2],
        sum_top: u32,
    ) -> [RangeInclusive<i32>; 2] {
        let Arithmetic { storage, sums, .. } = self.arithmetic;
        let least = storage.min_exponent() + self.margin;
        let top = storage.max_exponent().min(sums.max_exponent() - 1) - self.margin;
        let most = top - sum_top as i32;
        let total = match rng.random_range(0..8) {
            0 => least,
            1 => most,
            2..5 => rng.random_range(least..=most),
            _ => return self.exponents_adding_to(rng, tops, most.min(0), None),
        };
        let spread = if self.margin > 0 { 0 } else { (most - total) / 2 };
        self.exponents_adding_to(rng, tops, total, Some(spread))
    }

    /// Exponents whose lowest add up to `total`. With a `spread` they lie anywhere, and each
    /// side's reach up to that much higher; without, they are as near to 0 as can be.
    pub fn exponents_adding_to(
        &self,
        rng: &mut ChaCha8Rng,
        tops: [u32; 2],
        total: i32,
        spread: Option<i32>,
    ) -> [RangeInclusive<i32>; 2] {
        let storage = self.arithmetic.storage;
        let (least, most) =
            (storage.min_exponent(), tops.map(|top| storage.max_exponent() - top as i32));
        let (low, high) = (least.max(total - most[1]), most[0].min(total - least));
        let first = match spread.map(|_| rng.random_range(0..4)) {
            None => (total / 2).clamp(low, high),
            Some(0) => low,
            Some(1) => high,
            Some(_) => rng.random_range(low..=high),
        };
        let spread = rng.random_range(0..=spread.unwrap_or(0));
        [(first, most[0]), (total - first, most[1])]
            .map(|(start, most)| start..=most.min(start + spread))
    }
}

/// Random bits, handed out a few at a time: most values need far fewer than a draw gives.
pub(super) struct Bits<'a> {
    rng: &'a mut ChaCha8Rng,
    word: u64,
    left: u32,
}

impl<'a> Bits<'a> {
    pub fn new(rng: &'a mut ChaCha8Rng) -> Self {
        Self { rng, word: 0, left: 0 }
    }

    /// A number below 2^`count`, which is less than 64.
    #[inline]
    pub fn take(&mut self, count: u32) -> u64 {
        if self.left < count {
            (self.word, self.left) = (self.rng.next_u64(), 64);
        }
        let bits = self.word & ((1 << count) - 1);
        self.word >>= count;
        self.left -= count;
        bits
    }

    /// An integer from 1 to 2^`width`, of either sign if `signed`.
    #[inline]
    pub fn integer(&mut self, width: u32, signed: bool) -> f64 {
        let bits = self.take(width + 1);
        f64::from_bits(
            (((bits >> 1) + 1) as i64 as f64).to_bits() | (bits & u64::from(signed)) << 63,
        )
    }

    /// A value of `precision` bits with a magnitude from 1 to below 2, of either sign if `signed`.
    #[inline]
    pub fn significand(&mut self, precision: u32, signed: bool) -> f64 {
        let bits = self.take(precision);
        f64::from_bits(
            1.0_f64.to_bits() | bits >> 1 << (53 - precision) | (bits & u64::from(signed)) << 63,
        )
    }
}
