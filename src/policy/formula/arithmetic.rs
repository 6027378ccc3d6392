//! The error that a legal kernel may make in each elementwise primitive.
//!
//! Throughout, u is the unit roundoff of the working precision, and a ULP counts as 2u of the value,
//! its size at the bottom of a binade: a kernel that regroups may meet the value anywhere in one.

use super::ball::{Ball, Signs, greater, lesser};
use crate::float::{Exp, Format, power_of_two, vectorised};
use crate::formula::{Binary, Function, Node, Reduction, Scan, Unary};
use crate::policy::elementary::{Curve, Elementary, FUNCTIONS, Fast, REFERENCE_ULPS};
use crate::policy::{Allowed, Behaviour, matmul};
use std::fmt;

/// The unit roundoff of our own arithmetic.
pub(super) const OWN_UNIT: f64 = f64::EPSILON / 2.0;

/// What rounding outwards adds to each end of a ball, relative to that end.
///
/// The end comes from one f64 operation or reference function, and one more addition moves it by
/// the allowed error. This is 2^-28 of a ULP of f32, and about one ULP of f64.
const OWN_ERROR: f64 = (2.0 * REFERENCE_ULPS + 1.0) * OWN_UNIT;

/// Covers the roundings made in computing an allowed error. The worst is a sum of 2^28 magnitudes.
const OUTWARDS: f64 = 1.0 + 1.0 / (1 << 20) as f64;

/// How a call is computed, and what the policy allows it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Precision {
    /// Of the float operands and of the results.
    pub storage: Format,
    /// Whether the TF32 switch is on.
    pub tf32: bool,
    pub allowed: Allowed,
}

/// A kind of error, of which a bound is made up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Term {
    Constants,
    Additions,
    Multiplications,
    Divisions,
    Function(Function),
    Sums,
    MatrixProducts,
    /// Those that the formula allows on the way, and that of the result.
    Roundings,
}

impl Term {
    /// The kind of the error that `node` makes, if it makes one.
    pub(super) fn of(node: &Node) -> Option<Self> {
        Some(match *node {
            Node::Constant(_) | Node::Extent { .. } => Self::Constants,
            Node::Binary(Binary::Add | Binary::Subtract, ..) => Self::Additions,
            Node::Binary(Binary::Multiply, ..) => Self::Multiplications,
            Node::Binary(Binary::Divide, ..) => Self::Divisions,
            Node::Apply(function, _) => Self::Function(function),
            Node::Reduce { reduction: Reduction::Sum | Reduction::Mean, .. }
            | Node::Scan { scan: Scan::Cumsum, .. }
            | Node::SumGroups { .. } => Self::Sums,
            Node::Matmul(..) => Self::MatrixProducts,
            Node::Unary(Unary::Rounded, _) => Self::Roundings,
            _ => return None,
        })
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Constants => "the rounding of constants",
            Self::Additions => "the error of additions and subtractions",
            Self::Multiplications => "the error of multiplications",
            Self::Divisions => "the error of divisions",
            Self::Function(function) => return write!(f, "the error of {function}"),
            Self::Sums => "the error of sums",
            Self::MatrixProducts => "the error of matrix products",
            Self::Roundings => "the rounding to the dtype",
        })
    }
}

/// What it may cost to keep a value in some format.
#[derive(Clone, Copy, Debug)]
pub(super) struct Storage {
    /// The relative error.
    pub unit: f64,
    /// The absolute error, by underflow.
    pub tiny: f64,
    /// A value nearer to 0 than this may be flushed.
    pub flush_threshold: f64,
    /// The largest finite value.
    pub max: f64,
}

impl Storage {
    /// No cost but the underflow of our own arithmetic.
    const FREE: Self =
        Self { unit: 0.0, tiny: f64::MIN_POSITIVE, flush_threshold: 0.0, max: f64::MAX };

    fn rounding_to(format: Format, flushes: bool) -> Self {
        Self {
            unit: format.unit_roundoff(),
            tiny: format.min_subnormal() / 2.0,
            flush_threshold: if flushes { format.min_normal() } else { 0.0 },
            max: format.max_finite(),
        }
    }

    /// `ends`, each moved outwards by its `errors` and then by the cost of keeping it.
    #[inline(always)]
    fn widen(self, ends: Ball, errors: [f64; 2], signs: Signs) -> Ball {
        let (relative, grown) = (self.unit * OUTWARDS + OWN_ERROR, (1.0 + self.unit) * OUTWARDS);
        let margin =
            |end: f64, error: f64| relative * end.abs() + grown * error + OUTWARDS * self.tiny;
        let low = ends.low - margin(ends.low, errors[0]);
        let high = ends.high + margin(ends.high, errors[1]);
        // Written so that a NaN, from an overflow of our own, has no rule either.
        let in_range = (low >= -self.max) & (high <= self.max);
        let ball = Ball { low, high }.signed(signs);
        let ball = if self.flush_threshold > 0.0 {
            ball.flushed_below(self.flush_threshold)
        } else {
            ball
        };
        ball.unless(!in_range, Ball::NO_RULE)
    }
}

/// The errors of one call's primitives.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arithmetic {
    /// u.
    pub unit: f64,
    /// How a primitive's result is kept. Its rounding to the working precision is not in here.
    kept: Storage,
    /// The format that `kept` stands for.
    kept_format: Format,
    /// The operands' dtype.
    stored: Storage,
    /// The smallest magnitude that rounds to an infinity in that dtype.
    overflow: f64,
    /// How a partial sum is kept.
    pub partial_sums: Storage,
    /// The formats of a matrix product.
    pub product: matmul::Arithmetic,
    /// Whether its adder may be off in the last bits, even where a sum is representable.
    pub inexact_adder: bool,
    approximate: bool,
}

impl Arithmetic {
    pub fn new(Precision { storage, tf32, allowed }: Precision) -> Self {
        let product = matmul::Arithmetic::new(storage, tf32);
        let stored = Storage::rounding_to(storage, allowed.has(Behaviour::FlushesSubnormals));
        // GPUs flush intermediates, whatever they do to operands and results.
        let working = Storage {
            tiny: product.sums.min_normal(),
            ..Storage::rounding_to(product.sums, false)
        };
        let narrow = |behaviour| {
            (allowed.has(behaviour) && storage != product.sums)
                .then_some(Storage { tiny: stored.tiny.max(working.tiny), ..stored })
        };
        let intermediates = narrow(Behaviour::NarrowIntermediates);
        Self {
            unit: working.unit,
            kept: intermediates.unwrap_or(Storage { unit: 0.0, ..working }),
            kept_format: if intermediates.is_some() { storage } else { product.sums },
            stored,
            overflow: storage.overflow_threshold(),
            partial_sums: narrow(Behaviour::NarrowSums).unwrap_or(working),
            product,
            inexact_adder: allowed.has(Behaviour::InexactAdder),
            approximate: allowed.has(Behaviour::ApproximateMath),
        }
    }

    /// The arithmetic of a kernel that makes no error.
    pub fn ideal() -> Self {
        Self {
            unit: 0.0,
            kept: Storage::FREE,
            kept_format: Format::F64,
            stored: Storage::FREE,
            overflow: f64::INFINITY,
            partial_sums: Storage::FREE,
            product: matmul::Arithmetic::new(Format::F64, false),
            inexact_adder: false,
            approximate: false,
        }
    }

    /// The ball of a primitive whose exact results have these `ends`, and which errs by `errors` there.
    #[inline(always)]
    pub fn inexact(&self, ends: Ball, errors: [f64; 2], signs: Signs) -> Ball {
        self.kept.widen(ends, errors, signs)
    }

    /// The same, for an error in ULPs.
    #[inline(always)]
    fn off_by_ulps(&self, ends: Ball, ulps: f64, signs: Signs) -> Ball {
        let relative = 2.0 * self.unit * ulps;
        self.inexact(ends, [relative * ends.low.abs(), relative * ends.high.abs()], signs)
    }

    /// An element of an operand: exact, unless it may be flushed.
    #[inline(always)]
    pub fn operand(&self, value: f64) -> Ball {
        Ball::exact(value)
            .unless(value.abs() < self.stored.flush_threshold, Ball::spanning(value, 0.0))
    }

    /// Exact if its format holds it. Otherwise it is off by u either way, since a kernel may fold
    /// it into another constant.
    pub fn constant(&self, value: f64) -> Ball {
        let ball = Ball::exact(value);
        if value.is_nan() || self.kept_format.round(value) == value {
            return self.operand(value);
        }
        self.off_by_ulps(ball, 0.5, ball.signs())
    }

    /// Off by 2u·(|a| + |b|) and not by u·|a + b|, so that a kernel may regroup: exp2(x·c − m·c).
    #[inline(always)]
    fn add_finite(&self, a: Ball, b: Ball) -> Ball {
        let ends = Ball { low: a.low + b.low, high: a.high + b.high };
        let error = |a: f64, b: f64| 2.0 * self.unit * (a.abs() + b.abs());
        self.inexact(ends, [error(a.low, b.low), error(a.high, b.high)], a.signs().plus(b.signs()))
    }

    /// Whether inf − inf is ever formed depends on the grouping, so that has no rule.
    #[inline(always)]
    pub fn add(&self, a: Ball, b: Ball) -> Ball {
        let (low, is_finite) = (a.low + b.low, a.is_finite() & b.is_finite());
        self.add_finite(a, b)
            .unless(!is_finite & (low == a.high + b.high), Ball::exact(low))
            .unless(a.is_nan() | b.is_nan(), Ball::NAN)
    }

    /// Off by 1 ULP.
    #[inline(always)]
    pub fn multiply_finite(&self, a: Ball, b: Ball) -> Ball {
        self.off_by_ulps(corners(a, b, |a, b| a * b), 1.0, a.signs().times(b.signs()))
    }

    pub fn multiply(&self, a: Ball, b: Ball) -> Ball {
        if a.is_finite() & b.is_finite() {
            self.multiply_finite(a, b)
        } else {
            special_product(a, b)
        }
    }

    /// Off by 1 ULP, and never negative.
    #[inline(always)]
    pub fn square_finite(&self, a: Ball) -> Ball {
        let Ball { low, high } = a.finite_abs();
        let signs = Signs { negative: false, positive: high > 0.0 };
        self.off_by_ulps(Ball { low: low * low, high: high * high }, 1.0, signs)
    }

    pub fn square(&self, a: Ball) -> Ball {
        if a.is_finite() { self.square_finite(a) } else { special_product(a.abs(), a.abs()) }
    }

    /// A fast division multiplies by the reciprocal, which is flushed for so large a divisor.
    #[inline(always)]
    fn is_too_large(&self, divisor: Ball) -> bool {
        self.approximate & (divisor.magnitude() > power_of_two(126))
    }

    /// Off by 2.5 ULP, OpenCL's limit.
    #[inline(always)]
    pub fn divide_finite(&self, a: Ball, b: Ball) -> Ball {
        self.off_by_ulps(corners(a, b, |a, b| a / b), 2.5, a.signs().times(b.signs()))
            .unless((b.low <= 0.0) & (b.high >= 0.0) | self.is_too_large(b), Ball::NO_RULE)
    }

    pub fn divide(&self, a: Ball, b: Ball) -> Ball {
        if a.is_finite() & b.is_finite() {
            return self.divide_finite(a, b);
        }
        a.poisoned(b).unwrap_or(match b.is_finite() {
            true if self.is_too_large(b) => Ball::NO_RULE,
            true => special_product(a, b),
            false if a.is_finite() => Ball::ZERO,
            false => Ball::NO_RULE,
        })
    }

    /// Does to all `balls` what [`Self::apply`] does for exp, in loops that vectorise.
    pub fn exp(self, balls: &mut [Ball]) {
        const PART: usize = 64;
        let reference = Exp::get();
        vectorised!(for part in balls.chunks_mut(PART) {
            // The compiler gathers from a table only in a loop that writes to nothing but the stack.
            let mut images = [Ball::ZERO; PART];
            for (ends, x) in images.iter_mut().zip(&*part) {
                *ends = Ball::spanning(reference.of(x.low), reference.of(x.high));
            }
            for (x, &ends) in part.iter_mut().zip(&images) {
                let is_special = x.is_nan() | x.is_exact() & !x.is_finite();
                *x = self.off_as(const { &FUNCTIONS[0] }, *x, ends).unless(is_special, ends);
            }
        });
    }

    /// Off by the function's fast form if any formula may use that, and else by its limit.
    pub fn apply(&self, function: &Elementary, x: Ball) -> Ball {
        if !x.has_rule() {
            return x;
        }
        let ends = image(function, x);
        // Annex F's exact cases, on which masks rely: exp(-inf) is 0, and so is sin(0).
        if ends == Ball::ZERO && (x == Ball::ZERO || !x.is_finite()) {
            return ends;
        }
        if !ends.is_finite() {
            let is_pole_or_overflow = x.is_finite() && !ends.is_nan();
            return if is_pole_or_overflow { Ball::NO_RULE } else { ends };
        }
        match function.fast {
            Fast::SineOverCosine if self.approximate => self.fast_tangent(x),
            _ => self.off_as(function, x, ends),
        }
    }

    /// The ball of a `function` whose exact results over `x` have these `ends`.
    #[inline(always)]
    fn off_as(&self, function: &Elementary, x: Ball, ends: Ball) -> Ball {
        let ulps = |count: f64| 2.0 * self.unit * count;
        let [relative, absolute] = match function.fast {
            Fast::Usual(error) => {
                let [in_ulps, in_units] = error(x.magnitude());
                [ulps(in_ulps), in_units * self.unit]
            }
            Fast::Relative(error) if self.approximate => [error, 0.0],
            _ => [ulps(function.max_ulps), 0.0],
        };
        // An end of 0 may be an exponential that underflowed in our own arithmetic.
        let signs = Signs { positive: ends.high >= 0.0, ..ends.signs() };
        let errors = [ends.low, ends.high].map(|end| relative * end.abs() + absolute);
        self.inexact(ends, errors, if absolute > 0.0 { Signs::BOTH } else { signs })
    }

    fn fast_tangent(&self, x: Ball) -> Ball {
        let [sin, cos] = [Function::Sin, Function::Cos].map(|wave| self.apply(row_of(wave), x));
        self.divide(sin, cos)
    }

    /// "May be rounded to the operands' dtype here": its u·|x|, and half its smallest subnormal.
    #[inline(always)]
    pub fn rounded(&self, x: Ball) -> Ball {
        self.stored.widen(x, [0.0; 2], x.signs()).unless(!x.is_finite(), x)
    }

    /// The rounding with which every formula ends. Unlike one on the way, it has a rule where it
    /// overflows: an end that rounds to an infinity becomes that infinity.
    #[inline(always)]
    pub fn result(&self, x: Ball) -> Ball {
        let ball = Storage { max: f64::MAX, ..self.stored }.widen(x, [0.0; 2], x.signs());
        let end = |exact: f64, widened: f64| {
            if exact.abs() >= self.overflow { f64::INFINITY.copysign(exact) } else { widened }
        };
        Ball { low: end(x.low, ball.low), high: end(x.high, ball.high) }.unless(!x.is_finite(), x)
    }
}

/// The row of `function` in the table of elementary functions.
pub(super) fn row_of(function: Function) -> &'static Elementary {
    Elementary::named(&function.to_string()).expect("every function of formulas has a row")
}

/// The range of `operation`, which is monotone in each operand.
#[inline(always)]
fn corners(a: Ball, b: Ball, operation: impl Fn(f64, f64) -> f64) -> Ball {
    let [one, other] =
        [a.low, a.high].map(|a| Ball::spanning(operation(a, b.low), operation(a, b.high)));
    Ball { low: lesser(one.low, other.low), high: greater(one.high, other.high) }
}

/// The product of two balls that are not both finite.
///
/// A zero times a NaN or an infinity has no rule: a kernel may skip what a mask zeroes.
pub(super) fn special_product(a: Ball, b: Ball) -> Ball {
    if a == Ball::ZERO || b == Ball::ZERO {
        return Ball::NO_RULE;
    }
    a.poisoned(b).unwrap_or(if a.holds(0.0) || b.holds(0.0) {
        Ball::NO_RULE
    } else {
        Ball::exact(a.low * b.low)
    })
}

/// The reference's values over `x`: NaN if all are, and no rule if only some are.
#[inline(always)]
fn image(function: &Elementary, x: Ball) -> Ball {
    let reference = function.reference;
    if x.is_exact() {
        return Ball::exact(reference(x.low));
    }
    if function.curve == Curve::Wave && !x.is_nan() {
        let value = reference(x.centre());
        let reach = x.radius() * OUTWARDS + OWN_ERROR * value.abs();
        return Ball { low: greater(value - reach, -1.0), high: lesser(value + reach, 1.0) };
    }
    let (first, last) = (reference(x.low), reference(x.high));
    if first.is_nan() && last.is_nan() {
        Ball::NAN
    } else if first.is_nan()
        || function.curve == Curve::Tangent && (first > last || x.high - x.low > 3.0)
    {
        Ball::NO_RULE
    } else {
        Ball::spanning(first, last)
    }
}
