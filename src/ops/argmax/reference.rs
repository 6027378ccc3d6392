//! The extremes of each row.

use crate::ops::class::axis::Split;
use crate::tensor::Tensor;

/// The largest key of a row, and the lowest and highest index that hold it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Best {
    pub key: i64,
    pub first: usize,
    pub last: usize,
}

impl Best {
    fn meet(&mut self, key: i64, index: usize) {
        if key > self.key {
            *self = Self { key, first: index, last: index };
        } else if key == self.key {
            self.last = index;
        }
    }
}

/// The best of each row of `x`, by the `key` of each element's bits.
pub(super) fn extremes(
    x: &Tensor,
    key: impl Fn(u64) -> i64 + Copy + Sync,
    split: Split,
) -> Vec<Best> {
    let none = Best { key: i64::MIN, first: 0, last: 0 };
    split.fold(
        |positions| x.map_bits_at(positions, key),
        none,
        |best, index, key| best.meet(key, index),
    )
}
