//! The ends of the range that some values span.

use crate::float::{Format, quantum, vectorised};

/// A summary of the values that are finite and not zero.
#[derive(Clone, Copy)]
pub(super) struct Extremes {
    pub count: usize,
    /// The largest magnitude, or 0.
    pub max: f64,
    /// The smallest magnitude, or infinity.
    pub min: f64,
    /// The largest power of two that divides them all, or infinity.
    pub quantum: f64,
    /// The bits that any of their magnitudes has, as an f64.
    pub any_bits: u64,
    /// How many others there are that are not finite.
    pub not_finite: usize,
}

impl Extremes {
    /// Of the `value` of each of `items`.
    #[inline]
    pub fn of<T: Copy>(items: &[T], value: impl Fn(T) -> f64) -> Self {
        // Magnitudes are compared by their bits, since a maximum of floats would not vectorise.
        const INFINITY: i64 = Format::F64.infinity() as i64;
        vectorised!({
            let (mut max, mut min, mut least) = (0, INFINITY, INFINITY);
            let (mut count, mut any_bits, mut not_finite) = (0, 0, 0);
            for &item in items {
                let value = value(item);
                let (bits, own) = (value.abs().to_bits() as i64, quantum(value).to_bits() as i64);
                let counts = (bits != 0) & (bits < INFINITY);
                count += usize::from(counts);
                not_finite += usize::from(bits >= INFINITY);
                max = max.max(if counts { bits } else { 0 });
                any_bits |= if counts { bits as u64 } else { 0 };
                min = min.min(if counts { bits } else { INFINITY });
                least = least.min(if counts { own } else { INFINITY });
            }
            let size = |bits: i64| f64::from_bits(bits as u64);
            Self {
                count,
                max: size(max),
                min: size(min),
                quantum: size(least),
                any_bits,
                not_finite,
            }
        })
    }

    pub fn merged(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            max: self.max.max(other.max),
            min: self.min.min(other.min),
            quantum: self.quantum.min(other.quantum),
            any_bits: self.any_bits | other.any_bits,
            not_finite: self.not_finite + other.not_finite,
        }
    }
}
