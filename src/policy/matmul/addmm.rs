//! The tolerance of addmm: that of matmul, with S = |alpha|·Σ|a||b| + |beta·c| and K + 4 for K.
//!
//! In f16 and bf16, alpha·(a·b) may be rounded to the dtype before beta·c is added, as cuBLAS
//! often does.

use super::{Arithmetic, OWN_ERROR, Terms, Tolerance};
use crate::float::{is_power_of_two, quantum};
use crate::policy::Allowed;

/// A term's roundings beyond those of the product: its weight to the sum format, the product with
/// that, and the sum with the other part. One is to spare.
const FURTHER_ROUNDINGS: usize = 4;

/// What follows the product, and what the result may be.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Epilogue {
    pub alpha: f64,
    pub beta: f64,
    pub tolerance: Tolerance,
    /// Whether multiplying by the weights only moves exponents.
    pub shifts: bool,
    /// The smallest step that a product keeps in the sum format.
    tiny: f64,
}

/// One element of `a·b`, before it is weighted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dot {
    pub sum: f64,
    pub terms: Terms,
}

impl Epilogue {
    pub fn new(
        arithmetic: Arithmetic,
        depth: usize,
        allowed: Allowed,
        [alpha, beta]: [f64; 2],
    ) -> Self {
        let tolerance = Tolerance::new(arithmetic, depth + FURTHER_ROUNDINGS, allowed);
        let shifts = is_power_of_two(alpha) && (beta == 0.0 || is_power_of_two(beta));
        let tiny = tolerance.underflow / (depth + FURTHER_ROUNDINGS) as f64;
        Self { alpha, beta, tolerance, shifts, tiny }
    }

    /// Whether the sum format holds both weights as normal numbers, or beta as 0.
    pub fn has_normal_weights(&self) -> bool {
        let [least, most] = self.tolerance.sum_range;
        [self.alpha, self.beta].iter().all(|&w| w == 0.0 || (least..most).contains(&w.abs()))
    }

    /// Whether the order of the steps may decide if an element overflows. `largest` is its largest
    /// factor, to which a kernel may apply alpha first, as the reference BLAS does.
    pub fn may_overflow(&self, terms: Terms, largest: f64, c: f64) -> bool {
        self.alpha.abs() > 1.0 && self.alpha.abs() * largest >= self.tolerance.sum_range[1]
            || self.tolerance.may_overflow(self.before_alpha(terms))
            || self.tolerance.may_overflow(self.with_c(self.weighted(terms), c))
    }

    /// Whether `factor` may become zero if alpha is applied to it.
    pub fn may_vanish(&self, factor: f64) -> bool {
        self.alpha.abs() < 1.0 && (self.alpha * factor).abs() < self.tiny
    }

    /// What `count` products may lose if alpha is applied first to factors that are multiples of
    /// `quantum`, and these underflow. The other factors are at most `largest`.
    pub fn lost_to_underflow(&self, quantum: f64, largest: f64, count: usize) -> Option<f64> {
        let may_round = self.alpha.abs() < 1.0 || !is_power_of_two(self.alpha);
        (may_round && self.alpha.abs() * quantum < self.tolerance.sum_range[0])
            .then_some(self.tiny * largest * count as f64)
    }

    /// Whether the weighted product may be rounded to an infinity before beta·c is added.
    pub fn may_round_to_infinity(&self, dot: Dot) -> bool {
        let error = self.tolerance.sum_error(self.weighted(dot.terms), 0.0);
        let reach = (self.alpha * dot.sum).abs() + error.unwrap_or(f64::INFINITY);
        self.rounds_twice() && reach * OWN_ERROR >= self.tolerance.result_overflow
    }

    /// For an element whose factors are kept whole: the range of results if it is rounded once, and
    /// if the weighted product is rounded first. `None` unless all its sums are exact.
    pub fn exact_results(&self, dot: Dot, c: f64) -> Option<[[f64; 2]; 2]> {
        let (tolerance, weighted) = (&self.tolerance, self.weighted(dot.terms));
        let (product, added) = (self.alpha * dot.sum, self.beta * c);
        // Among normal numbers, rounding before a shift is the same as rounding after it.
        let normal = tolerance.arithmetic.storage.min_normal()..=tolerance.result_max;
        let stays_normal = normal.contains(&dot.sum.abs()) && normal.contains(&product.abs());
        let terms = if stays_normal { dot.terms } else { self.before_alpha(dot.terms) };
        if !self.shifts || !tolerance.fits_exactly(terms) || self.flushable(dot, c) > 0.0 {
            return None;
        }
        let once = tolerance.exact_results(self.with_c(weighted, c), product + added)?;
        if !self.rounds_twice() {
            return Some([once; 2]);
        }
        let rounded = tolerance.exact_results(weighted, product)?;
        Some([once, rounded.map(|end| tolerance.arithmetic.storage.round(end + added))])
    }

    /// The largest error of an element whose true value is `exact`, and whose factors may lose
    /// `lost` of it on their way into the multiplier.
    pub fn bound(&self, dot: Dot, c: f64, exact: f64, lost: f64) -> Option<f64> {
        let tolerance = &self.tolerance;
        // What the product loses to underflow grows with alpha.
        let underflow = tolerance.sum_error(Terms { magnitude: 0.0, ..dot.terms }, 0.0)?;
        let lost = lost + self.flushable(dot, c) + (self.alpha.abs() - 1.0).max(0.0) * underflow;
        let mut error = tolerance.sum_error(self.with_c(self.weighted(dot.terms), c), lost)?;
        if self.rounds_twice() {
            let (size, least) =
                ((self.alpha * dot.sum).abs(), tolerance.arithmetic.storage.min_normal());
            // Its error alone may take a normal product to where it is flushed.
            let may_sink = tolerance.flushes && (least..least + error).contains(&size);
            error = tolerance.after_rounding(error, size) + f64::from(may_sink) * least;
        }
        Some(tolerance.after_rounding(error, exact) * OWN_ERROR)
    }

    fn rounds_twice(&self) -> bool {
        self.tolerance.arithmetic.storage != self.tolerance.arithmetic.sums
    }

    /// The parts that vanish if subnormals are flushed: `c`, and a product that is rounded first.
    fn flushable(&self, dot: Dot, c: f64) -> f64 {
        let Tolerance { flushes, arithmetic, .. } = self.tolerance;
        let at_risk = |value: f64| flushes && value.abs() < arithmetic.storage.min_normal();
        let product = self.alpha * dot.sum;
        f64::from(at_risk(c)) * (self.beta * c).abs()
            + f64::from(at_risk(product) && self.rounds_twice()) * product.abs()
    }

    /// Narrow partial sums may be rounded before alpha is applied. That rounding is then not the
    /// result's own, so a lone product counts as a sum.
    fn before_alpha(&self, terms: Terms) -> Terms {
        let counts = self.tolerance.narrow.is_some() && self.alpha.abs() != 1.0;
        Terms { nonzero: terms.nonzero + usize::from(counts && terms.nonzero == 1), ..terms }
    }

    fn weighted(&self, terms: Terms) -> Terms {
        let size = self.alpha.abs();
        Terms { magnitude: terms.magnitude * size, quantum: terms.quantum * size, ..terms }
    }

    /// `terms` and beta·c, unless that is 0 or not finite.
    fn with_c(&self, terms: Terms, c: f64) -> Terms {
        if c == 0.0 || !c.is_finite() {
            return terms;
        }
        let own = quantum(c) * self.beta.abs();
        Terms {
            magnitude: terms.magnitude + (self.beta * c).abs(),
            nonzero: terms.nonzero + 1,
            quantum: if terms.nonzero == 0 { own } else { own.min(terms.quantum) },
        }
    }
}
