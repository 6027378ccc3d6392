//! When a sum has one right value. Any other sum is held to the bound of its formula.

use super::matmul::Arithmetic;
use super::{Allowed, Behaviour};
use crate::float::{Format, power_of_two, quantum};

/// What the rule needs to know of the terms of one sum.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    /// Their sum and Σ|terms| in f64. Both are exact wherever the rule applies.
    sum: f64,
    magnitude: f64,
    /// The largest power of two that divides them all.
    quantum: f64,
}

impl Terms {
    pub const NONE: Self = Self { sum: 0.0, magnitude: 0.0, quantum: f64::INFINITY };

    #[inline]
    pub fn add(&mut self, term: f64) {
        self.sum += term;
        self.magnitude += term.abs();
        // A term that is not finite has no quantum, but rules the sum out by its magnitude.
        let own = if term == 0.0 { f64::INFINITY } else { quantum(term) };
        self.quantum = if own < self.quantum { own } else { self.quantum };
    }
}

/// The sums that no legal kernel can round on the way, by the argument of [`Arithmetic::exact_bits`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct ExactSums {
    storage: Format,
    /// Σ|terms| may be so many quanta.
    max_quanta: f64,
    /// With a smaller quantum, a term, a partial sum or the result may be flushed.
    min_quantum: f64,
    /// From here on, the order decides whether a partial sum overflows.
    max_magnitude: f64,
}

impl ExactSums {
    pub fn new(storage: Format, allowed: Allowed) -> Self {
        let mut arithmetic = Arithmetic::new(storage, false);
        if allowed.has(Behaviour::NarrowSums) {
            arithmetic.sums = storage;
        }
        let flushes = allowed.has(Behaviour::FlushesSubnormals);
        Self {
            storage,
            max_quanta: power_of_two(arithmetic.exact_bits() as i32),
            min_quantum: if flushes { storage } else { arithmetic.sums }.min_normal(),
            max_magnitude: arithmetic.sums.max_finite() / 2.0,
        }
    }

    #[inline]
    fn is_exact(self, terms: &Terms) -> bool {
        terms.magnitude < self.max_magnitude
            && terms.magnitude <= self.max_quanta * terms.quantum
            && terms.quantum >= self.min_quantum
    }

    /// The sum of `terms` rounded once, if every order of them gives that.
    #[inline]
    pub fn of(self, terms: &Terms) -> Option<f64> {
        self.is_exact(terms).then(|| self.storage.round(terms.sum))
    }

    /// Whether [`Self::of`] is `got`, a value of the storage format.
    #[inline]
    pub fn gives(self, terms: &Terms, got: f64) -> bool {
        self.is_exact(terms) && (got == terms.sum || got == self.storage.round(terms.sum))
    }
}
