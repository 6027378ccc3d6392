//! Square matrices of f64 or double-double entries.

use crate::float::wide::{DoubleDouble, two_product, two_sum};
use rayon::prelude::*;
use std::ops::{Add, Div, Index, IndexMut};

/// Products of at least this order use all cores.
const PARALLEL_ORDER: usize = 192;

/// A number type that a reference computes in.
pub(super) trait Real:
    Copy + Default + PartialEq + From<f64> + Add<Output = Self> + Div<f64, Output = Self> + Send + Sync
{
    /// Where a series is cut: far below the roundoff of the formats that this type judges.
    const TRUNCATION: f64;

    /// The nearest f64.
    fn rounded(self) -> f64;

    /// The product with a power of two.
    fn scaled(self, power_of_two: f64) -> Self;

    /// `self + a * b`, as a running sum that must be [settled](Self::settled) before other use.
    fn plus_product(self, a: Self, b: Self) -> Self;

    /// A running sum as an ordinary value.
    fn settled(self) -> Self;
}

impl Real for f64 {
    const TRUNCATION: f64 = 1e-12;

    fn rounded(self) -> f64 {
        self
    }

    fn scaled(self, power_of_two: f64) -> Self {
        self * power_of_two
    }

    fn plus_product(self, a: Self, b: Self) -> Self {
        self + a * b
    }

    fn settled(self) -> Self {
        self
    }
}

impl Real for DoubleDouble {
    const TRUNCATION: f64 = 1e-24;

    fn rounded(self) -> f64 {
        self.to_f64()
    }

    fn scaled(self, power_of_two: f64) -> Self {
        DoubleDouble::scaled(self, power_of_two)
    }

    #[inline]
    fn plus_product(self, a: Self, b: Self) -> Self {
        let product = two_product(a.high, b.high);
        let sum = two_sum(self.high, product.high);
        let rest = product.low + (a.high * b.low + a.low * b.high);
        Self { high: sum.high, low: self.low + (sum.low + rest) }
    }

    fn settled(self) -> Self {
        two_sum(self.high, self.low)
    }
}

/// The Euclidean length of `values`, at any magnitude. NaN if one of them is.
pub(super) fn length(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let squares: f64 = values.clone().map(|value| value * value).sum();
    if squares > 1e-280 && squares.is_finite() || squares.is_nan() {
        return squares.sqrt();
    }
    let largest = values.clone().fold(0.0, |largest, value| value.abs().max(largest));
    if largest == 0.0 || largest.is_infinite() {
        return largest;
    }
    largest * values.map(|value| (value / largest).powi(2)).sum::<f64>().sqrt()
}

/// A square matrix of order 1 or more, indexed by `[row, column]`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Matrix<T = f64> {
    pub order: usize,
    /// Row by row.
    pub entries: Vec<T>,
}

impl<T> Index<[usize; 2]> for Matrix<T> {
    type Output = T;

    fn index(&self, [row, column]: [usize; 2]) -> &T {
        &self.entries[row * self.order + column]
    }
}

impl<T> IndexMut<[usize; 2]> for Matrix<T> {
    fn index_mut(&mut self, [row, column]: [usize; 2]) -> &mut T {
        &mut self.entries[row * self.order + column]
    }
}

impl<T: Real> Matrix<T> {
    pub fn zero(order: usize) -> Self {
        Self { order, entries: vec![T::default(); order * order] }
    }

    pub fn from_fn(order: usize, mut entry: impl FnMut(usize, usize) -> T) -> Self {
        let mut entries = Vec::with_capacity(order * order);
        for row in 0..order {
            entries.extend((0..order).map(|column| entry(row, column)));
        }
        Self { order, entries }
    }

    /// The matrix in which each row is the one above, turned one place to the right.
    pub fn circulant(first_row: &[T]) -> Self {
        let order = first_row.len();
        let mut entries = Vec::with_capacity(order * order);
        for row in 0..order {
            entries.extend_from_slice(&first_row[order - row..]);
            entries.extend_from_slice(&first_row[..order - row]);
        }
        Self { order, entries }
    }

    pub fn is_circulant(&self) -> bool {
        let last = self.order - 1;
        let mut pairs = self.rows().zip(self.rows().skip(1));
        pairs.all(|(above, row)| row[0] == above[last] && row[1..] == above[..last])
    }

    pub fn rows(&self) -> std::slice::ChunksExact<'_, T> {
        self.entries.chunks_exact(self.order)
    }

    pub fn map<U>(&self, convert: impl FnMut(T) -> U) -> Matrix<U> {
        Matrix { order: self.order, entries: self.entries.iter().copied().map(convert).collect() }
    }

    pub fn transposed(&self) -> Self {
        Self::from_fn(self.order, |row, column| self[[column, row]])
    }

    /// The Frobenius norm.
    pub fn norm(&self) -> f64 {
        length(self.entries.iter().map(|entry| entry.rounded()))
    }

    /// The largest sum of magnitudes in a column.
    pub fn one_norm(&self) -> f64 {
        let column_sum = |column: usize| self.rows().map(|row| row[column].rounded().abs()).sum();
        (0..self.order).map(column_sum).fold(0.0, f64::max)
    }

    /// The product. It costs n² steps for two circulants, and little more where `self` is sparse,
    /// which is what makes the exponentials of the large families cheap.
    pub fn times(&self, other: &Self) -> Self {
        let order = self.order;
        if order > 4 && self.is_circulant() && other.is_circulant() {
            let mut first_row = vec![T::default(); order];
            other.combine_rows(&self.entries[..order], &mut first_row);
            return Self::circulant(&first_row);
        }
        let mut product = Self::zero(order);
        let fill = |(row, weights): (&mut [T], &[T])| other.combine_rows(weights, row);
        if order >= PARALLEL_ORDER {
            let rows = product.entries.par_chunks_exact_mut(order);
            rows.zip(self.entries.par_chunks_exact(order)).for_each(fill);
        } else {
            product.entries.chunks_exact_mut(order).zip(self.rows()).for_each(fill);
        }
        product
    }

    /// Adds each row, times its weight, to `sums`.
    #[inline]
    pub fn combine_rows(&self, weights: &[T], sums: &mut [T]) {
        for (&weight, row) in weights.iter().zip(self.rows()) {
            if weight.rounded() != 0.0 {
                for (sum, &entry) in sums.iter_mut().zip(row) {
                    *sum = sum.plus_product(weight, entry);
                }
            }
        }
        sums.iter_mut().for_each(|sum| *sum = sum.settled());
    }

    /// Adds `weight` times `other`.
    pub fn add_multiple(&mut self, weight: T, other: &Self) {
        for (sum, &entry) in self.entries.iter_mut().zip(&other.entries) {
            *sum = sum.plus_product(weight, entry).settled();
        }
    }

    /// Adds `shift` times the identity.
    pub fn shift(&mut self, shift: T) {
        let diagonal = self.entries.iter_mut().step_by(self.order + 1);
        diagonal.for_each(|entry| *entry = *entry + shift);
    }
}

impl Matrix {
    /// The multiple of this matrix whose 1-norm is `norm`. The zero matrix stays as it is.
    pub fn with_norm(mut self, norm: f64) -> Self {
        let now = self.one_norm();
        if now > 0.0 {
            self.entries.iter_mut().for_each(|entry| *entry = *entry / now * norm);
        }
        self
    }

    pub fn has_nan(&self) -> bool {
        self.entries.iter().any(|entry| entry.is_nan())
    }
}
