//! Fills the operands of a given geometry.
//!
//! The bound of a sum grows with its nonzero terms. So most kinds of values give q one nonzero
//! element, which steers the scores through one column of k, and give v few nonzeros in each column.

use super::geometry::{Geometry, Operand};
use super::masks::{Visibility, edge};
use crate::call::Dims;
use crate::float::{Format, power_of_two, vectorised};
use crate::tensor::{DType, Tensor, bulk};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, rngs::ChaCha8Rng};
use std::ops::Range;

/// The size of a sparse gradient, which keeps ds above the subnormals of f16.
const GRAD_SIZE: f64 = 32.0;

/// The scores that the shifted cases take in turn. exp overflows f32 from 88.7 on, and kernels put
/// -10,000, -50,000 or -65,504 in place of -inf. Of any two neighbours, one is negative.
const SHIFTS: &[f64] = &[-110.0, -60_000.0, 110.0, -60_000.0, -110.0, -12_000.0, 60_000.0];

/// The float operands of a call. Only the backward pass has `grad`.
pub(super) struct Operands {
    pub q: Tensor,
    pub k: Tensor,
    pub v: Tensor,
    pub grad: Option<Tensor>,
}

/// A kind of values.
pub(super) type Paint = fn(&mut Painter<'_>) -> Operands;

pub(super) struct Painter<'a> {
    pub rng: &'a mut ChaCha8Rng,
    /// The case's number in its check.
    pub index: usize,
    pub dtype: DType,
    pub backward: bool,
    pub geometry: &'a Geometry,
    pub visibility: &'a Visibility,
    pub guards: Vec<u64>,
}

impl Painter<'_> {
    pub fn sizes(&self) -> Dims {
        self.geometry.shape.sizes
    }

    pub fn format(&self) -> Format {
        self.dtype.format().expect("attention takes floats")
    }

    /// The operand that holds `values`, each rounded to the dtype.
    pub fn tensor(&self, operand: Operand, values: &[f64]) -> Tensor {
        let format = self.format();
        let bits = bulk::collected(values.len(), |part| {
            let (mut bits, values) = (vec![0; part.len()], &values[part]);
            vectorised!({
                for (bits, &value) in bits.iter_mut().zip(values) {
                    *bits = format.encode(value);
                }
                bits
            })
        });
        self.geometry.tensor(operand, self.dtype.into(), &bits, &self.guards)
    }

    /// The operands, with a `grad` that is only made for the backward pass.
    pub fn operands(
        &mut self,
        [q, k, v]: [&[f64]; 3],
        grad: impl FnOnce(&mut Self) -> Vec<f64>,
    ) -> Operands {
        let grad = self.backward.then(|| grad(self));
        Operands {
            q: self.tensor(Operand::Q, q),
            k: self.tensor(Operand::K, k),
            v: self.tensor(Operand::V, v),
            grad: grad.map(|grad| self.tensor(Operand::Grad, &grad)),
        }
    }

    /// A value for each element of `operand`, spread evenly over `range`.
    pub fn uniform(&mut self, operand: Operand, range: Range<f64>) -> Vec<f64> {
        let count = operand.shape(self.sizes()).iter().product();
        (0..count).map(|_: usize| self.rng.random_range(range.clone())).collect()
    }

    pub fn sign(&mut self) -> f64 {
        if self.rng.random() { 1.0 } else { -1.0 }
    }

    /// A power of two for a whole operand. Beyond f16 it goes past f16's range, which shows a
    /// kernel that converts to that.
    pub fn magnitude(&mut self) -> f64 {
        let reach = if self.dtype == DType::F16 { 2 } else { 24 };
        power_of_two(if self.rng.random() { 0 } else { self.rng.random_range(-reach..=reach) })
    }

    /// Zeros, but for a few values from `size` to twice that in each column of each head.
    ///
    /// Every row has one where they are enough, and else rows at the edges of tiles come first. They
    /// are so few that the loss of one is several times the bound of their sum.
    pub fn few(&mut self, operand: Operand, size: f64) -> Vec<f64> {
        let [batch, heads, rows, d] = operand.shape(self.sizes());
        let per_column = rows.div_ceil(d).min(if self.dtype == DType::Bf16 { 12 } else { 48 });
        let (mut values, count) = (vec![0.0; batch * heads * rows * d], per_column * d);
        let mut chosen = Vec::from_iter(0..rows.min(count));
        for head in values.chunks_mut(rows * d) {
            match count < rows {
                true => chosen.fill_with(|| edge(self.rng, rows)),
                false => chosen.shuffle(self.rng),
            }
            for (at, row) in chosen.iter().cycle().take(count).enumerate() {
                head[row * d + at % d] = size * self.rng.random_range(1.0..2.0);
            }
        }
        values
    }

    fn sparse_grad(&mut self) -> Vec<f64> {
        self.few(Operand::Grad, GRAD_SIZE)
    }

    /// Operands whose scores are `query()` for each row times `key(j)` for each key j.
    ///
    /// `size` is about the largest score. It is shared between q and k, so that both fit f16.
    fn steered(
        &mut self,
        size: f64,
        mut query: impl FnMut(&mut Self) -> f64,
        mut key: impl FnMut(&mut Self, usize) -> f64,
        v: &[f64],
    ) -> Operands {
        let (sizes @ Dims { n, d, .. }, scale) = (self.sizes(), self.geometry.scale);
        let (column, most) = (edge(self.rng, d), self.format().max_finite());
        let share = (size / scale).sqrt();
        let mut q = vec![0.0; sizes.rows() * d];
        q.chunks_mut(d).for_each(|row| row[column] = (query(self) * share).clamp(-most, most));
        let mut k = self.few(Operand::K, 1.0);
        for (at, row) in k.chunks_mut(d).enumerate() {
            row[column] = (key(self, at % n) / (share * scale)).clamp(-most, most);
        }
        self.operands([&q, &k, v], Self::sparse_grad)
    }

    /// q is 0, so every visible key has the same weight.
    fn even(&mut self, v: &[f64]) -> Operands {
        self.steered(1.0, |_| 0.0, |own, _| own.rng.random_range(-1.0..1.0), v)
    }

    /// Positive, and still with few values in a column that matter.
    fn positive(&mut self) -> Vec<f64> {
        let mut v = self.few(Operand::V, 16.0);
        v.iter_mut().for_each(|value| *value += 1.0 / 1024.0);
        v
    }
}

pub(super) fn counting(painter: &mut Painter<'_>) -> Operands {
    let v = painter.few(Operand::V, 1.0);
    painter.even(&v)
}

/// As for counting, but each query has its own weights, none of which is small.
pub(super) fn tilted(painter: &mut Painter<'_>) -> Operands {
    let v = painter.few(Operand::V, 1.0);
    let any = |own: &mut Painter<'_>| own.rng.random_range(-1.0..1.0);
    painter.steered(1.0, any, |own, _| any(own), &v)
}

pub(super) fn shifted(painter: &mut Painter<'_>) -> Operands {
    let (shift, v) = (SHIFTS[painter.index % SHIFTS.len()], painter.positive());
    let query = |own: &mut Painter<'_>| own.rng.random_range(0.95..1.05);
    painter.steered(shift.abs(), query, |own, _| shift + own.rng.random_range(-2.0..2.0), &v)
}

/// Every third row or so has scores of 0, which gives the case elements with a narrow bound.
pub(super) fn huge_scores(painter: &mut Painter<'_>) -> Operands {
    let (size, v) = (painter.rng.random_range(20.2..25.8_f64).exp2(), painter.positive());
    let query = |own: &mut Painter<'_>| *[-1.0, 0.0, 1.0].choose(own.rng).expect("not empty");
    painter.steered(size, query, |own, _| size * own.rng.random_range(0.99..1.01), &v)
}

/// A ramp, stairs or a peak along the keys. Each query has its own slope, of either sign.
pub(super) fn maxima(painter: &mut Painter<'_>) -> Operands {
    let (n, v) = (painter.sizes().n, painter.few(Operand::V, 1.0));
    let stair = if painter.rng.random() { 1 } else { 8 << painter.rng.random_range(0..4) };
    let peak = if painter.rng.random_ratio(1, 3) { edge(painter.rng, n) } else { 0 };
    let query = |own: &mut Painter<'_>| own.sign() * own.rng.random_range(-8.0..0.0_f64).exp2();
    let height = |key: usize| (key / stair * stair).abs_diff(peak) as f64 / n as f64;
    painter.steered(256.0, query, |own, key| 256.0 * height(key) + own.rng.random::<f64>(), &v)
}

/// A few keys score far above the rest, and must not count for a query that does not see them.
pub(super) fn outliers(painter: &mut Painter<'_>) -> Operands {
    let levels = [[-60_000.0, 60_000.0], [0.0, 120.0], [0.0, 15_000.0], [-150_000.0, 60_000.0]];
    let [usual, high] = levels[(painter.index + painter.index / 4) % levels.len()];
    let (n, v) = (painter.sizes().n, painter.positive());
    let keys = [n - 1, edge(painter.rng, n).max(edge(painter.rng, n))];
    let key = |own: &mut Painter<'_>, key| match keys.contains(&key) {
        true => high,
        false => usual + own.rng.random_range(-1.0..1.0),
    };
    painter.steered(high, |_| 1.0, key, &v)
}

/// Each query reads another column of a dense k. Half of the cases have scores about 30 in size,
/// where rounding them to 16 bits shows.
pub(super) fn sparse(painter: &mut Painter<'_>) -> Operands {
    let (sizes @ Dims { d, .. }, size) = (painter.sizes(), painter.magnitude());
    let centre = if painter.index.is_multiple_of(2) { 0.0 } else { 30.0 };
    let k = painter.uniform(Operand::K, (centre - 4.0) * size..(centre + 4.0) * size);
    let mut q = vec![0.0; sizes.rows() * d];
    for row in q.chunks_mut(d) {
        let value = painter.sign() * painter.rng.random_range(0.5..1.5);
        row[edge(painter.rng, d)] = value / (size * painter.geometry.scale);
    }
    let v = painter.few(Operand::V, 1.0);
    painter.operands([&q, &k, &v], |own| match own.rng.random() {
        true => own.sparse_grad(),
        false => own.uniform(Operand::Grad, -GRAD_SIZE..GRAD_SIZE),
    })
}

/// q, k and v as a plain test draws them. A positive v gives outputs with a narrower bound.
fn dense_values(painter: &mut Painter<'_>) -> [Vec<f64>; 3] {
    let spread = *[0.5, 1.0, 3.0].choose(painter.rng).expect("not empty");
    let size = 3.0 * spread / (painter.geometry.scale * (painter.sizes().d as f64).sqrt());
    let lowest = if painter.rng.random() { -1.0 } else { 0.5 };
    [(Operand::Q, -size..size), (Operand::K, -1.0..1.0), (Operand::V, lowest..1.0)]
        .map(|(operand, range)| painter.uniform(operand, range))
}

pub(super) fn dense(painter: &mut Painter<'_>) -> Operands {
    let [q, k, v] = dense_values(painter);
    painter.operands([&q, &k, &v], |own| own.uniform(Operand::Grad, -4.0..4.0))
}

/// One NaN in q, k or v, and NaNs around all operands. Hidden cells of k and v must be finite.
pub(super) fn nans(painter: &mut Painter<'_>) -> Operands {
    let mut all = dense_values(painter);
    let holders = if painter.visibility.hides_keys() { 1 } else { all.len() };
    let holder = &mut all[painter.rng.random_range(0..holders)];
    let at = painter.rng.random_range(0..holder.len());
    holder[at] = f64::NAN;
    painter.guards = vec![painter.format().quiet_nan()];
    painter.operands([&all[0], &all[1], &all[2]], Painter::sparse_grad)
}

/// v near the largest f16, or as large as sums over all keys allow in the other dtypes.
pub(super) fn huge_values(painter: &mut Painter<'_>) -> Operands {
    let room = if painter.dtype == DType::F16 { 1 } else { 1024 * painter.sizes().n };
    let ([q, k, _], most) = (dense_values(painter), painter.format().max_finite() / room as f64);
    let v = painter.uniform(Operand::V, 0.5 * most..0.97 * most);
    painter.operands([&q, &k, &v], Painter::sparse_grad)
}

/// Every other column of v is subnormal.
pub(super) fn subnormals(painter: &mut Painter<'_>) -> Operands {
    let (mut v, d) = (painter.uniform(Operand::V, 0.25..0.99), painter.sizes().d);
    let columns = v.chunks_mut(d).flat_map(|row| row.iter_mut().step_by(2));
    columns.for_each(|value| *value *= painter.format().min_normal());
    painter.even(&v)
}
