//! Rows of numbers for operations that add their elements up: sums, moments, softmax and norms.
//!
//! The bound of a sum grows with its terms, and a 16-bit result hides one term among hundreds. So
//! beside dense rows there are sparse ones, in which every term shows.

use super::axis::Geometry;
use super::rows::{Guards, Painter, painted};
use crate::call::{Call, Extreme};
use crate::check::Draw;
use crate::float::{Format, power_of_two, vectorised};
use crate::policy::matmul::Arithmetic;
use crate::tensor::Tensor;
use rand::{RngExt, rngs::ChaCha8Rng};
use std::ops::RangeInclusive;

/// One row, while it gets its values.
pub(in crate::ops) struct Row<'a, 'b> {
    /// They are rounded to the dtype afterwards. A finite one stays finite, and none is subnormal.
    pub values: &'a mut [f64],
    pub format: Format,
    painter: &'a mut Painter<'b>,
    /// Its place among the tensor's `count` rows.
    number: usize,
    count: usize,
}

/// Gives a row one kind of values.
pub(in crate::ops) type Fill = fn(&mut Row<'_, '_>);

/// An operand whose rows `fill` fills.
pub(in crate::ops) fn filled(
    draw: &mut Draw<'_>,
    geometry: &Geometry,
    fill: impl Fn(&mut Row<'_, '_>) + Sync,
    guards: Guards,
) -> Tensor {
    let (split, format) = (geometry.split(), draw.mode.dtype.format().expect("they are floats"));
    let paint = |painter: &mut Painter<'_>, bits: &mut [u64]| {
        let (values, number) = (bytemuck::cast_slice_mut(bits), painter.number);
        fill(&mut Row { values, format, painter, number, count: split.rows() });
        if encode(format, bits) {
            let nans = bits.iter_mut().filter(|bits| format.is_nan(**bits));
            nans.for_each(|bits| *bits = painter.nan());
        }
    };
    painted(draw, geometry, Extreme::Max, paint, guards)
}

/// Replaces the bits of each f64 by those of its value in `format`. Returns whether any is a NaN.
fn encode(format: Format, all: &mut [u64]) -> bool {
    let (least, most, mut any_nan) = (format.min_normal(), format.max_finite(), false);
    vectorised!({
        for bits in all {
            let value = f64::from_bits(*bits);
            any_nan |= value.is_nan();
            *bits = format.encode(match value.abs() {
                size if size < least => 0.0,
                size if size > most && size.is_finite() => most.copysign(value),
                _ => value,
            });
        }
        any_nan
    })
}

/// A case of one call that takes `x` and an axis.
pub(in crate::ops) fn one_call(
    draw: &mut Draw<'_>,
    geometry: fn(&mut Draw<'_>) -> Geometry,
    fill: Fill,
    guards: Guards,
) -> Vec<Call> {
    let geometry = geometry(draw);
    let x = filled(draw, &geometry, fill, guards);
    vec![geometry.call(draw, x)]
}

/// A fill that gives the rows, and the cases of a check, each of `fills` in turn. The first of
/// several rows always gets the first, so that one case will do for a shape.
pub(in crate::ops) fn in_turn(
    draw: &Draw<'_>,
    fills: &'static [Fill],
) -> impl Fn(&mut Row<'_, '_>) + use<> {
    let case = draw.index;
    move |row| match row.number {
        0 if row.count > 1 || case.is_multiple_of(2) => fills[0](row),
        number => fills[(case / 2 + number) % fills.len()](row),
    }
}

/// A full-width number from -3 to 3, most often near 0.
pub(in crate::ops) fn deviate(rng: &mut ChaCha8Rng) -> f64 {
    deviate_of(rng.random())
}

#[inline(always)]
fn deviate_of(bits: u64) -> f64 {
    let uniform = bits as i64 as f64 / i64::MAX as f64;
    uniform + 2.0 * uniform * uniform * uniform
}

impl Row<'_, '_> {
    pub fn rng(&mut self) -> &mut ChaCha8Rng {
        self.painter.rng
    }

    pub fn one_of<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.rng().random_range(0..N)]
    }

    /// 1 or -1.
    pub fn sign(&mut self) -> f64 {
        self.one_of([1.0, -1.0])
    }

    /// A power of two with one of these `exponents`.
    pub fn power(&mut self, exponents: RangeInclusive<i32>) -> f64 {
        power_of_two(self.rng().random_range(exponents))
    }

    /// A power of two: near 1, or anywhere that leaves sums of squares far from both ends of the range.
    pub fn scale(&mut self) -> f64 {
        let reach = self.one_of([2, self.format.max_exponent() / 4]);
        self.power(-reach..=reach)
    }

    /// Gives each element the `value` of its index.
    pub fn each(&mut self, mut value: impl FnMut(&mut ChaCha8Rng, usize) -> f64) {
        self.values.iter_mut().zip(0..).for_each(|(own, at)| *own = value(self.painter.rng, at));
    }

    /// Gives each element the `value` of a [`deviate`] and of its index.
    pub fn each_deviate(&mut self, value: impl Fn(f64, f64) -> f64) {
        self.painter.rng.fill(bytemuck::cast_slice_mut::<_, u64>(self.values));
        let values = &mut *self.values;
        vectorised!(for (at, own) in values.iter_mut().enumerate() {
            *own = value(deviate_of(own.to_bits()), at as f64);
        });
    }

    /// An index that a kernel is likely to get wrong: at an end, at the edge of a tile, or at the
    /// edge of one of a few equal parts.
    pub fn spot(&mut self) -> usize {
        let length = self.values.len();
        if self.rng().random_range(0..4) > 0 {
            return self.painter.spot(length);
        }
        let parts = self.one_of([2, 2, 3, 4, 4, 5, 6, 7, 8, 8, 16, 32]);
        let part = self.rng().random_range(1..parts);
        let edge = self.one_of([length / parts * part, length.div_ceil(parts) * part]);
        edge.saturating_sub(self.one_of([0, 1])).min(length - 1)
    }

    /// So few indices that the loss of any one of like terms there is several times a sum's bound.
    ///
    /// Some are [spots](Self::spot). The rest lie evenly apart and start at the row's number, so
    /// that a tensor with enough rows has a term at every index. The first row ends with one.
    pub fn few(&mut self) -> Vec<usize> {
        /// The loss of a term is at least this many unit roundoffs, or so many for each element.
        const MARGIN: f64 = 32.0;
        const MAX_SPOTS: usize = 16;
        let (length, working) = (self.values.len(), Arithmetic::new(self.format, false).sums);
        let noise = self.format.unit_roundoff().max(working.unit_roundoff() * length as f64);
        let most = ((1.0 / (MARGIN * noise)) as usize).clamp(2, length.max(2));
        let count = (most >> self.rng().random_range(-2..=most.ilog2() as i32).max(0)).max(1);
        let spots = count.div_ceil(2).min(MAX_SPOTS);
        let step = length.div_ceil((count - spots).max(1));
        let first = if step <= self.count { self.number } else { self.spot() } % step;
        let mut indices = Vec::from_iter((first..length).step_by(step).take(count - spots));
        indices.extend((0..spots).map(|_| self.spot()));
        indices.extend((self.number == 0).then_some(length - 1));
        indices
    }

    /// Full-width values of about this `scale`. The row's mean may be off 0, and may drift along
    /// it, so that its parts differ. One element may be far larger than the rest.
    pub fn dense_at(&mut self, scale: f64) {
        let centre = self.one_of([0.0, 0.0, 0.5, 4.0]) * self.sign();
        let drift = self.one_of([0.0, 0.0, 6.0]) * self.sign() / self.values.len() as f64;
        self.each_deviate(move |deviate, at| scale * (centre + drift * at + deviate));
        if self.rng().random_range(0..8) == 0 {
            self.values[self.spot()] = scale * self.power(3..=6) * self.sign();
        }
    }

    pub fn dense(&mut self) {
        let scale = self.scale();
        self.dense_at(scale);
    }

    /// Zeros, but for a [few](Self::few) terms of one sign and about this `scale`.
    fn sparse_at(&mut self, scale: f64) {
        let scale = scale * self.sign();
        self.values.fill(0.0);
        for index in self.few() {
            self.values[index] = scale * self.rng().random_range(1.0..1.5);
        }
    }

    pub fn sparse(&mut self) {
        // No small scale, since eps would then hide the terms of a long row.
        let scale = self.scale();
        self.sparse_at(scale.max(1.0 / scale));
    }

    /// One value throughout, which may be 0. One element may differ from it in its last bits.
    pub fn constant(&mut self) {
        let value = self.one_of([0.0, 1.0, 1.0, 100.0]) * self.scale() * deviate(self.rng());
        self.values.fill(value);
        if self.rng().random_range(0..4) == 0 {
            self.values[self.spot()] *= 1.0 + 4.0 * self.format.unit_roundoff();
        }
    }

    /// A mean of 1,000 times the spread, or of as many times as the precision of bf16 allows. In a
    /// long row it is less, so that the bound of the mean stays a small share of the spread.
    pub fn offset(&mut self) {
        let working = Arithmetic::new(self.format, false).sums;
        // The larger share shows more faults, but only the smaller makes a pass count as evidence.
        let share = self.one_of([0.1, 0.03]);
        let for_length = share / (working.unit_roundoff() * self.values.len() as f64);
        let ratio = 1000_f64.min(0.5 / self.format.unit_roundoff()).min(for_length);
        let spread = self.scale();
        // Off the dtype's grid, so that it matters whether the mean is rounded.
        let mean = (ratio + self.rng().random_range(0.0..1.0)) * self.sign();
        self.each_deviate(move |deviate, _| spread * (mean + 0.75 * deviate));
    }

    /// Values whose squares, or their sum, are beyond the largest value of f16.
    pub fn beyond_f16(&mut self) {
        let scale = self.power(5..=15);
        self.one_of([Self::dense_at, Self::sparse_at])(self, scale);
    }

    /// Puts `special` values at one spot, at a few, or in a whole stretch. A quarter of the rows
    /// stay as they are, since the others must not reach them.
    pub fn sprinkle(&mut self, mut special: impl FnMut(&mut Self) -> f64) {
        let indices = match self.rng().random_range(0..8) {
            0 | 1 => Vec::new(),
            2 => self.few(),
            3 => Vec::from_iter(self.one_of([0, 1]) * self.spot()..=self.spot()),
            _ => vec![self.spot()],
        };
        indices.into_iter().for_each(|index| self.values[index] = special(self));
    }

    /// NaNs among dense values, or among zeros.
    pub fn nans(&mut self) {
        self.one_of([Self::dense, Self::dense, Self::sparse])(self);
        self.sprinkle(|_| f64::NAN);
    }
}

/// Subnormals of one sign or both: throughout, or a few among zeros.
pub(in crate::ops) fn subnormals(draw: &mut Draw<'_>, geometry: &Geometry) -> Tensor {
    let sign = draw.mode.dtype.format().expect("they are floats").sign_bit();
    let paint = |painter: &mut Painter<'_>, row: &mut [u64]| {
        let kept = if painter.rng.random() { !sign } else { u64::MAX };
        if painter.rng.random() {
            return row.iter_mut().for_each(|bits| *bits = painter.subnormal() & kept);
        }
        row.fill(0);
        (0..4).for_each(|_| row[painter.spot(row.len())] = painter.subnormal() & kept);
    };
    painted(draw, geometry, Extreme::Max, paint, Guards::Finite)
}
