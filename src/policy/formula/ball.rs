//! All the values that a legal kernel may hold in one place, and the primitives that make no error.

use std::hint::select_unpredictable;

/// A closed range of real numbers, or one of four special balls: [`Ball::NAN`], [`Ball::NO_RULE`]
/// and the two exact infinities.
///
/// It is kept as its two ends and not as a centre and a radius, so that it can stop at 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Ball {
    pub low: f64,
    pub high: f64,
}

/// `f64::min` for numbers, in one instruction.
#[inline(always)]
pub(super) fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

/// `f64::max` for numbers, in one instruction.
#[inline(always)]
pub(super) fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// The signs that a value may have. Rounding and flushing never give it another.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Signs {
    pub negative: bool,
    pub positive: bool,
}

impl Signs {
    pub const BOTH: Self = Self { negative: true, positive: true };

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        Self { negative: self.negative | other.negative, positive: self.positive | other.positive }
    }

    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        Self {
            negative: self.negative & other.positive | self.positive & other.negative,
            positive: self.positive & other.positive | self.negative & other.negative,
        }
    }
}

impl Ball {
    pub const ZERO: Self = Self::exact(0.0);
    /// The value is a NaN.
    pub const NAN: Self = Self::exact(f64::NAN);
    /// The value may be anything, a NaN too: a ball on the way to it reached overflow or a pole.
    pub const NO_RULE: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    #[inline(always)]
    pub const fn exact(value: f64) -> Self {
        Self { low: value, high: value }
    }

    /// `other` if `condition` holds, and else this one. It has no branch, so loops over it vectorise.
    #[inline(always)]
    pub(super) fn unless(self, condition: bool, other: Self) -> Self {
        Self {
            low: select_unpredictable(condition, other.low, self.low),
            high: select_unpredictable(condition, other.high, self.high),
        }
    }

    /// The smallest ball that holds two numbers.
    #[inline(always)]
    pub fn spanning(a: f64, b: f64) -> Self {
        Self { low: lesser(a, b), high: greater(a, b) }
    }

    #[inline(always)]
    pub fn is_finite(self) -> bool {
        (self.low > f64::NEG_INFINITY) & (self.high < f64::INFINITY)
    }

    #[inline(always)]
    pub fn is_nan(self) -> bool {
        self.low.is_nan()
    }

    #[inline(always)]
    pub fn is_exact(self) -> bool {
        self.low == self.high
    }

    #[inline(always)]
    pub fn has_rule(self) -> bool {
        (self.low != f64::NEG_INFINITY) | (self.high != f64::INFINITY)
    }

    /// Whether `value` is right. The two zeros are equal, and so are all NaNs.
    #[inline(always)]
    pub fn holds(self, value: f64) -> bool {
        (self.low <= value) & (value <= self.high)
            | value.is_nan() & (self.is_nan() | !self.has_rule())
    }

    #[inline(always)]
    pub fn centre(self) -> f64 {
        if self.is_exact() { self.low } else { self.low / 2.0 + self.high / 2.0 }
    }

    /// The distance from the centre to the further end of a finite ball, rounded to nearest.
    #[inline(always)]
    pub fn radius(self) -> f64 {
        greater(self.high - self.centre(), self.centre() - self.low)
    }

    /// The largest absolute value.
    #[inline(always)]
    pub fn magnitude(self) -> f64 {
        greater(-self.low, self.high)
    }

    #[inline(always)]
    pub(super) fn signs(self) -> Signs {
        Signs { negative: self.low < 0.0, positive: self.high > 0.0 }
    }

    /// The part that has `signs` or is 0.
    #[inline(always)]
    pub(super) fn signed(self, signs: Signs) -> Self {
        let limit = |allowed: bool| if allowed { f64::INFINITY } else { 0.0 };
        Self {
            low: greater(self.low, -limit(signs.negative)),
            high: lesser(self.high, limit(signs.positive)),
        }
    }

    /// With 0, if a value in it is nearer to 0 than `threshold` and so may be flushed.
    #[inline(always)]
    pub(super) fn flushed_below(self, threshold: f64) -> Self {
        Self {
            low: if self.low < threshold { lesser(self.low, 0.0) } else { self.low },
            high: if self.high > -threshold { greater(self.high, 0.0) } else { self.high },
        }
    }

    /// The result that a NaN or a ball with no rule forces on most primitives.
    #[inline(always)]
    pub(super) fn poisoned(self, other: Self) -> Option<Self> {
        if self.is_nan() || other.is_nan() {
            Some(Self::NAN)
        } else {
            (!self.has_rule() || !other.has_rule()).then_some(Self::NO_RULE)
        }
    }

    #[inline(always)]
    pub(super) fn negated(self) -> Self {
        Self { low: -self.high, high: -self.low }
    }

    #[inline(always)]
    pub(super) fn abs(self) -> Self {
        self.finite_abs().unless(self.is_nan() | !self.has_rule(), self)
    }

    #[inline(always)]
    pub(super) fn finite_abs(self) -> Self {
        Self { low: greater(greater(self.low, -self.high), 0.0), high: self.magnitude() }
    }

    pub(super) fn floor(self) -> Self {
        Self { low: self.low.floor(), high: self.high.floor() }
    }

    #[inline(always)]
    pub(super) fn maximum(self, other: Self) -> Self {
        let larger =
            Self { low: greater(self.low, other.low), high: greater(self.high, other.high) };
        larger
            .unless(!(self.has_rule() & other.has_rule()), Self::NO_RULE)
            .unless(self.is_nan() | other.is_nan(), Self::NAN)
    }

    #[inline(always)]
    pub(super) fn minimum(self, other: Self) -> Self {
        self.negated().maximum(other.negated()).negated()
    }

    /// A comparison's value: 1 if it is `certain`, 0 if it is not `possible`, and else either.
    #[inline(always)]
    fn truth(self, other: Self, certain: bool, possible: bool) -> Self {
        let certain = certain && self.has_rule() && other.has_rule();
        Self { low: f64::from(certain), high: f64::from(possible) }
    }

    #[inline(always)]
    pub(super) fn less(self, other: Self) -> Self {
        self.truth(other, self.high < other.low, self.low < other.high)
    }

    #[inline(always)]
    pub(super) fn less_equal(self, other: Self) -> Self {
        self.truth(other, self.high <= other.low, self.low <= other.high)
    }

    #[inline(always)]
    pub(super) fn equal(self, other: Self) -> Self {
        self.less_equal(other).minimum(other.less_equal(self))
    }

    /// `chosen` where this is not 0, `other` where it is, and their hull where it may be either.
    #[inline(always)]
    pub(super) fn select(self, chosen: Self, other: Self) -> Self {
        if self == Self::ZERO {
            other
        } else if !self.holds(0.0) || chosen == other {
            chosen
        } else if chosen.is_finite() && other.is_finite() {
            Self { low: lesser(chosen.low, other.low), high: greater(chosen.high, other.high) }
        } else {
            Self::NO_RULE
        }
    }
}
