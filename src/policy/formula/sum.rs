//! The error that a legal kernel may make in a sum or a mean.

use super::arithmetic::{Arithmetic, OWN_UNIT};
use super::ball::{Ball, Signs};
use crate::float::vectorised;

/// The parts of a long row that are reduced side by side.
pub(super) const LANES: usize = 64;

/// What the bound needs to know of the terms of one sum.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Terms {
    /// The sums of the finite terms' ends, as f64 adds them.
    pub ends: Ball,
    /// Σ|terms| over the finite ones.
    pub magnitude: f64,
    /// How many of those may be nonzero: t.
    pub nonzero: f64,
    pub signs: Signs,
    /// The sum of the terms that are not finite, or 0 if there are none.
    pub special: Ball,
}

/// Adds a term that is not finite to others. Infinities of both signs give NaN in any order.
pub(super) fn special_sum(sum: Ball, term: Ball) -> Ball {
    sum.poisoned(term).unwrap_or(Ball::exact(sum.low + term.low))
}

impl Terms {
    pub fn of(terms: &[Ball]) -> Self {
        let quickly = (terms.len() >= 2 * LANES).then(|| Self::of_finite(terms)).flatten();
        quickly.unwrap_or_else(|| terms.iter().fold(Self::default(), |all, &term| all.with(term)))
    }

    /// The same in several sums side by side, if all terms are finite.
    fn of_finite(terms: &[Ball]) -> Option<Self> {
        vectorised!({
            let (mut low, mut high, mut magnitude) = ([0.0; LANES], [0.0; LANES], [0.0; LANES]);
            let (mut nonzero, mut signs) = (0_usize, Signs::default());
            for part in terms.chunks(LANES) {
                for (lane, &term) in part.iter().enumerate() {
                    low[lane] += term.low;
                    high[lane] += term.high;
                    magnitude[lane] += term.magnitude();
                }
            }
            for &term in terms {
                nonzero += usize::from(term.magnitude() > 0.0);
                signs = signs.plus(term.signs());
            }
            let ends = Ball { low: low.iter().sum(), high: high.iter().sum() };
            let (magnitude, nonzero): (f64, _) = (magnitude.iter().sum(), nonzero as f64);
            magnitude.is_finite().then_some(Self {
                ends,
                magnitude,
                nonzero,
                signs,
                special: Ball::ZERO,
            })
        })
    }

    #[inline(always)]
    pub fn with(self, term: Ball) -> Self {
        if !term.is_finite() {
            return Self { special: special_sum(self.special, term), ..self };
        }
        Self {
            ends: Ball { low: self.ends.low + term.low, high: self.ends.high + term.high },
            magnitude: self.magnitude + term.magnitude(),
            nonzero: self.nonzero + f64::from(term.magnitude() > 0.0),
            signs: self.signs.plus(term.signs()),
            special: self.special,
        }
    }

    /// Off by 2u·t·Σ|terms|, and by what t partial sums may lose to underflow.
    ///
    /// An addition that truncates loses less than 2u of its result, which is at most Σ|terms|, and
    /// adding a zero loses nothing. Rounding to nearest loses u·t·Σ|terms| at most, for any t and in
    /// any order (Jeannerod and Rump, "Improved error bounds for inner products in floating-point
    /// arithmetic"); that also bounds the error of our own sums. `more` is any further error.
    #[inline(always)]
    pub fn sum(self, arithmetic: &Arithmetic, more: f64) -> Ball {
        let partial = arithmetic.partial_sums;
        let overflows = self.magnitude >= partial.max / 2.0;
        let is_special = (self.special.low != 0.0) | (self.special.high != 0.0);
        let each = (2.0 * partial.unit + OWN_UNIT) * self.magnitude
            + partial.tiny
            + partial.flush_threshold;
        arithmetic
            .inexact(self.ends, [self.nonzero * each + more; 2], self.signs)
            .unless(is_special, self.special)
            .unless(overflows & !self.special.is_nan(), Ball::NO_RULE)
    }

    /// A sum in which all `length` terms count, since a running mean rounds at every element, and
    /// then a division. A running mean also turns an infinity into NaN, so that has no rule.
    pub fn mean(self, arithmetic: &Arithmetic, length: usize) -> Ball {
        if self.special.low.is_infinite() {
            return Ball::NO_RULE;
        }
        let (length, partial) = (length as f64, arithmetic.partial_sums);
        // A kernel that divides first may lose each quotient to underflow.
        let quotients = self.nonzero * length * (partial.tiny + partial.flush_threshold);
        let sum = Self { nonzero: length, ..self }.sum(arithmetic, quotients);
        arithmetic.divide(sum, Ball::exact(length))
    }
}
