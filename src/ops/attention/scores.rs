//! The scores of a call in f64, and the rule that they give each row.

use super::masks::Visibility;
use crate::call::{Call, Dims};
use crate::policy::attention::{HUGE_SCORES, POINTER_GAP, POINTER_MAX_SCORE};
use rayon::prelude::*;

/// What holds for the output of one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Row {
    /// The formula's bound.
    Ordinary,
    /// It sees no key, and may give anything.
    Blind,
    /// It is this key's row of v.
    Points(usize),
    /// Its scores are so large that it need only be finite.
    Huge,
    /// Nothing: its scores are larger still, or may overflow, or a hidden key is not finite.
    Unruled,
}

/// A call's operands, in logical row-major order.
pub(super) struct Scores {
    pub sizes: Dims,
    pub visibility: Visibility,
    scale: f64,
    q: Vec<f64>,
    k: Vec<f64>,
    pub v: Vec<f64>,
}

/// The largest magnitude, leaving NaNs aside.
pub(super) fn largest(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, value| if value.abs() > most { value.abs() } else { most })
}

pub(super) fn has_nan(values: &[f64]) -> bool {
    values.iter().any(|value| value.is_nan())
}

impl Scores {
    pub fn new(call: &Call) -> Self {
        let sizes = Dims::of(call).expect("the call is one of attention");
        let [q, k, v] = ["q", "k", "v"].map(|name| call.tensor(name).values());
        let (causal, mask) = (call.flag("causal"), call.optional_tensor("mask").cloned());
        Self { sizes, visibility: Visibility { causal, mask }, scale: call.real("scale"), q, k, v }
    }

    /// The kv head that `row` reads, counted through all batches.
    pub fn kv_head(&self, row: usize) -> usize {
        row / self.sizes.m / self.sizes.group()
    }

    /// The part of `all`, which is k or v, that `row` reads.
    fn head<'a>(&self, all: &'a [f64], row: usize) -> &'a [f64] {
        let length = self.sizes.n * self.sizes.d;
        &all[self.kv_head(row) * length..][..length]
    }

    /// The rows of v that `row` reads, one after another.
    pub fn values(&self, row: usize) -> &[f64] {
        self.head(&self.v, row)
    }

    fn query(&self, row: usize) -> &[f64] {
        &self.q[row * self.sizes.d..][..self.sizes.d]
    }

    pub fn query_has_nan(&self, row: usize) -> bool {
        has_nan(self.query(row))
    }

    /// The score of each key for `row`, whether it is visible or not.
    pub fn of(&self, row: usize) -> Vec<f64> {
        let query = self.query(row).iter().copied().enumerate();
        let terms = Vec::from_iter(query.filter(|&(_, value)| value != 0.0));
        let dot = |key: &[f64]| terms.iter().map(|&(at, value)| value * key[at]).sum::<f64>();
        self.head(&self.k, row).chunks(self.sizes.d).map(|key| dot(key) * self.scale).collect()
    }

    /// The rule of each row, where a sum of size `overflow` may overflow.
    pub fn rows(&self, overflow: f64) -> Vec<Row> {
        let heads = self.k.chunks(self.sizes.n * self.sizes.d);
        let keys = Vec::from_iter(heads.map(|head| (largest(head), has_nan(head))));
        let row = |row| {
            let (largest_key, key_has_nan) = keys[self.kv_head(row)];
            let length: f64 = self.query(row).iter().map(|value| value.abs()).sum();
            // No partial sum of a score is larger, before the scale.
            let reach = length * largest_key;
            let is_infinite = length.is_infinite() || largest_key.is_infinite();
            let overflows = is_infinite || reach * self.scale.abs().max(1.0) >= overflow;
            if overflows || key_has_nan && self.visibility.hides_keys() {
                Row::Unruled
            } else {
                self.row(row, if key_has_nan { f64::NAN } else { reach * self.scale.abs() })
            }
        };
        let fewest = (1 << 18) / (self.sizes.n * self.sizes.d) + 1;
        (0..self.sizes.rows()).into_par_iter().with_min_len(fewest).map(row).collect()
    }

    /// The rule of a row whose scores are at most `reach` in size, or NaN if that is.
    fn row(&self, row: usize, reach: f64) -> Row {
        let visible = self.visibility.of(self.sizes, row);
        if !visible.contains(&true) {
            return Row::Blind;
        }
        if reach.is_nan() || 2.0 * reach <= POINTER_GAP {
            return Row::Ordinary;
        }
        let (mut top, mut second, mut best) = (f64::NEG_INFINITY, f64::NEG_INFINITY, 0);
        for (key, score) in self.of(row).into_iter().enumerate().filter(|&(key, _)| visible[key]) {
            second = second.max(score.min(top));
            (top, best) = if score > top { (score, key) } else { (top, best) };
        }
        match top.abs() {
            _ if reach <= POINTER_MAX_SCORE && top - second > POINTER_GAP => Row::Points(best),
            size if size < *HUGE_SCORES.start() => Row::Ordinary,
            size if size <= *HUGE_SCORES.end() => Row::Huge,
            _ => Row::Unruled,
        }
    }
}
