//! The tolerances of matmul.
//!
//! Throughout, S is the sum of |a||b| over an element's finite products, with each nonzero
//! subnormal factor counted as its format's smallest normal: matrix units align on that exponent.

pub(crate) mod addmm;
pub(crate) mod scaled;

use super::{Allowed, Behaviour};
use crate::float::{Format, Rounding, power_of_two};

/// The relative error of a product whose two factors are each cut to TF32: (1 + 2^-10)² − 1.
pub(super) const TF32_PRODUCT_ERROR: f64 = 2.0 / 1024.0 + 1.0 / (1024.0 * 1024.0);

/// How many more roundings of 2^-23 cover an adder like that of AMD's gfx11 (`float::mma`).
///
/// With u = 2^-24, one of its steps aligns two products and the accumulator c on a grid of
/// g ≤ max(u·P, u·|c|/4), where P is the larger product as S counts it. Each of the three is then off
/// by at most g, and the sum is rounded to nearest. So a step errs by at most 3u·P + 1.75u·(the
/// magnitudes summed so far), and a step whose products are both zero changes nothing. The second
/// part is below the 2u that γ allows each term. Each product is in one step only, so the first
/// parts come to 3u·S in all: less than two roundings of 2u.
pub(super) const INEXACT_ADDER_ROUNDINGS: usize = 2;

/// How many roundings of 2^-23 cover one product that is taken as three products of bf16. Their
/// magnitudes come to less than 4/3 of its own.
///
/// What is dropped, the two low parts' product and all beyond 16 bits, is below 3·2^-14 of it, which
/// [`TF32_PRODUCT_ERROR`] covers.
const SPLIT_ROUNDINGS: usize = 4;

/// What two factors lose below the smallest subnormal of bf16, as a share of S: (1 + 2^-7)² − 1.
const SPLIT_UNDERFLOW_ERROR: f64 = 2.0 / 128.0 + 1.0 / (128.0 * 128.0);

/// Makes room for the judge's own errors, so that they never fail a right result.
///
/// The reference is within 2^-21 of γ_K·S (see `ops::matmul::reference`), S is summed in f64 to
/// within 2^-25 of itself at the longest K, and the bound takes a dozen roundings of 2^-53.
const OWN_ERROR: f64 = 1.0 + 1.0 / (1 << 20) as f64;

/// A way to round inputs to TF32 is ruled out if the results are further from it, in squared
/// distance, than this many times their distance from the way that fits best.
///
/// A convention, neither derived nor measured: eight times as far. It decides traits, never a failure.
pub(crate) const ROUNDING_RULED_OUT: f64 = 64.0;

/// Whether a matrix instruction, probed alone, may give `got` where the `exact` sum is infinite.
///
/// A NaN is allowed too, unlike in a whole product: with any bits for operands, a finite product may
/// overflow to the opposite infinity, or a flushed factor meet an infinite one.
pub(crate) fn instruction_may_give(exact: f64, got: f64) -> bool {
    got == exact || got.is_nan()
}

/// γ_n = n·u / (1 − n·u) bounds the relative error of `n` roundings of `unit` each (Higham,
/// Accuracy and Stability of Numerical Algorithms, lemma 3.1). `None` once it passes 1.
fn gamma(n: usize, unit: f64) -> Option<f64> {
    let first_order = n as f64 * unit;
    (first_order <= 0.5).then(|| first_order / (1.0 - first_order))
}

/// The formats in which a product is computed, at the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arithmetic {
    /// Of the operands and the result.
    pub storage: Format,
    /// What must be kept of each operand.
    pub inputs: Format,
    /// Of the partial sums.
    pub sums: Format,
}

impl Arithmetic {
    /// The arithmetic of operands in `storage`. The TF32 switch reaches f32 alone.
    pub fn new(storage: Format, tf32: bool) -> Self {
        let inputs = if tf32 && storage == Format::F32 { Format::TF32 } else { storage };
        let sums = if storage == Format::F64 { Format::F64 } else { Format::F32 };
        Self { storage, inputs, sums }
    }

    /// Whether operands may lose bits.
    pub fn is_tf32(self) -> bool {
        self.inputs != self.storage
    }

    /// A sum is exact in every order if S is at most 2 to this power times its products' quantum.
    ///
    /// Each partial sum is then a multiple of the quantum that the sum format holds with a bit to
    /// spare, so an adder that aligns its terms on the largest and truncates them drops nothing.
    pub fn exact_bits(self) -> u32 {
        self.sums.fraction_bits - 1
    }

    /// Whether `value` may turn into an infinity on its way into the multiplier.
    #[inline]
    pub fn may_round_to_infinity(self, value: f64) -> bool {
        self.is_tf32() && self.inputs.round_with(value, Rounding::NearestAway).is_infinite()
    }
}

/// What the rules need to know of the products that make up one element.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// S.
    pub magnitude: f64,
    /// At least as many as are not zero.
    pub nonzero: usize,
    /// A power of two that divides them all.
    pub quantum: f64,
}

/// Partial sums that are rounded to the storage format, where that is declared.
#[derive(Clone, Copy, Debug)]
struct NarrowSums {
    /// The smallest step that such a sum keeps.
    tiny: f64,
    /// Half the largest value. It is halved in advance: the compiler would otherwise halve the
    /// uninitialised payload of a `None` for each element, which is slow where that is a subnormal.
    half_max: f64,
}

/// What the elements of one product may be.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    /// The formats.
    pub arithmetic: Arithmetic,
    /// Whether subnormal operands, partial sums and results may become zero.
    pub flushes: bool,
    narrow: Option<NarrowSums>,
    /// What one product may lose to underflow, if the adder is declared inexact.
    inexact_adder: Option<f64>,
    /// Whether TF32 may be emulated by pairs of bf16.
    splits: bool,
    /// c + (1 + c)·γ_K.
    relative: Option<f64>,
    underflow: f64,
    /// The smallest normal and half the largest value of the sum format.
    sum_range: [f64; 2],
    result_roundoff: f64,
    result_underflow: f64,
    result_max: f64,
    /// The smallest magnitude that rounds to an infinite result.
    result_overflow: f64,
}

impl Tolerance {
    /// For sums of `depth` products.
    pub fn new(arithmetic: Arithmetic, depth: usize, allowed: Allowed) -> Self {
        let Arithmetic { storage, sums, .. } = arithmetic;
        let flushes = allowed.has(Behaviour::FlushesSubnormals);
        // A flushing adder may lose both the product and the sum of each step.
        let tiny = |format: Format| {
            if flushes { 2.0 * format.min_normal() } else { format.min_subnormal() }
        };
        // f32 sums may come from a matrix unit, which truncates: twice the error of rounding.
        let unit = sums.unit_roundoff() * if sums == Format::F32 { 2.0 } else { 1.0 };
        let cut = if arithmetic.is_tf32() { TF32_PRODUCT_ERROR } else { 0.0 };
        // The f64 reference rounds three products a term, each of which may underflow.
        let reference_underflow =
            if sums == Format::F64 { 2.0 * sums.min_subnormal() } else { 0.0 };
        let is_inexact = allowed.has(Behaviour::InexactAdder) && storage != sums;
        let splits = allowed.has(Behaviour::Tf32AsBf16Pairs) && arithmetic.is_tf32();
        let roundings = depth * if splits { SPLIT_ROUNDINGS } else { 1 }
            + if is_inexact { INEXACT_ADDER_ROUNDINGS } else { 0 };
        Self {
            arithmetic,
            flushes,
            narrow: (allowed.has(Behaviour::NarrowSplitK) && storage != sums)
                .then(|| NarrowSums { tiny: tiny(storage), half_max: storage.max_finite() / 2.0 }),
            inexact_adder: is_inexact.then(|| tiny(sums)),
            splits,
            relative: gamma(roundings, unit).map(|gamma| cut + (1.0 + cut) * gamma),
            underflow: roundings as f64 * (tiny(sums) + reference_underflow),
            sum_range: [sums.min_normal(), sums.max_finite() / 2.0],
            result_roundoff: storage.unit_roundoff(),
            result_underflow: storage.min_subnormal() / 2.0,
            result_max: storage.max_finite(),
            result_overflow: storage.overflow_threshold(),
        }
    }

    /// Whether some legal order of summation may overflow, so that nothing can be said.
    pub fn may_overflow(&self, terms: Terms) -> bool {
        terms.magnitude >= self.sum_range[1]
            || self
                .narrow
                .is_some_and(|narrow| terms.nonzero > 1 && terms.magnitude >= narrow.half_max)
    }

    /// Whether every legal sum of `terms` is exact, given that their factors are kept whole.
    pub fn is_exact(&self, terms: Terms) -> bool {
        (self.inexact_adder.is_none() || terms.nonzero == 0) && self.fits_exactly(terms)
    }

    /// The lowest and the highest result, if `terms` are kept whole and have the exact `sum` in any
    /// order. The two differ only where the adder is declared inexact.
    #[inline]
    pub(crate) fn exact_results(&self, terms: Terms, sum: f64) -> Option<[f64; 2]> {
        match self.is_exact(terms) {
            true => Some([self.arithmetic.storage.round(sum); 2]),
            false => self.nearly_exact(terms, sum),
        }
    }

    /// The lowest and the highest result of an inexact adder, where any other would give `sum` exactly.
    ///
    /// Its sum is within γ·S of that, for two roundings more than there are nonzero terms, and is then
    /// rounded once to nearest even. That mostly leaves one result. `None` also where partial sums
    /// may be narrow, since each of those roundings may enlarge the error.
    fn nearly_exact(&self, terms: Terms, sum: f64) -> Option<[f64; 2]> {
        let underflow = self.inexact_adder? * terms.nonzero as f64;
        if !self.fits_exactly(terms) || self.narrow.is_some() && terms.nonzero > 1 {
            return None;
        }
        let Arithmetic { storage, sums, .. } = self.arithmetic;
        let relative = gamma(terms.nonzero + INEXACT_ADDER_ROUNDINGS, 2.0 * sums.unit_roundoff())?;
        let error = (relative * terms.magnitude + underflow) * OWN_ERROR;
        Some([sum - error, sum + error].map(|end| storage.round(end)))
    }

    /// Whether `value` may turn into an infinity when it is split into two bf16.
    pub(crate) fn may_split_to_infinity(&self, value: f64) -> bool {
        self.splits && Format::BF16.round(value).is_infinite()
    }

    /// What splitting the factors into two bf16 may lose beyond the cost of TF32, as a share of S.
    /// `None` if it loses nothing, so that an exact sum stays exact.
    ///
    /// Each side's factors are multiples of its `quanta`, and at most `spans` times that. A side whose
    /// factors fit bf16 has no low parts, so no product of two of those is dropped.
    pub(crate) fn lost_by_split(&self, quanta: [f64; 2], spans: [f64; 2]) -> Option<f64> {
        let fits = |span: f64| span <= power_of_two(Format::BF16.fraction_bits as i32 + 1);
        if self.splits && quanta.iter().any(|&quantum| quantum < Format::BF16.min_subnormal()) {
            return Some(SPLIT_UNDERFLOW_ERROR);
        }
        (self.splits && !spans.into_iter().any(fits)).then_some(0.0)
    }

    /// Whether the sum format holds every partial sum of `terms`, with a bit to spare.
    ///
    /// A lone product has nothing to be aligned with, so it needs no spare bit.
    fn fits_exactly(&self, terms: Terms) -> bool {
        let Terms { magnitude, nonzero, quantum } = terms;
        let fits = |bits: u32| magnitude <= quantum * (1_u64 << bits) as f64;
        let Arithmetic { storage, sums, .. } = self.arithmetic;
        if nonzero <= 1 && fits(sums.fraction_bits + 1) {
            return nonzero == 0
                || magnitude >= self.sum_range[0] && quantum >= sums.min_subnormal();
        }
        quantum >= self.sum_range[0]
            && fits(self.arithmetic.exact_bits())
            && self
                .narrow
                .is_none_or(|narrow| quantum >= narrow.tiny && fits(storage.fraction_bits + 1))
    }

    /// The largest error of an element whose true value is `exact`; `None` if no bound follows.
    ///
    /// The sum is off by at most E = (c + (1 + c)·γ_K)·S + K·(the sum format's smallest
    /// subnormal) in any order, with or without fused multiply-add, where c is what cutting the
    /// inputs costs. Rounding it to the result adds u·(|exact| + E) and half a subnormal.
    /// `flushable` is the part of the sum that vanishes if subnormal factors are flushed.
    /// Where partial sums may be rounded to the storage format, the bound grows by one such rounding
    /// for each nonzero term. An inexact adder and pairs of bf16 count as a larger K.
    pub fn bound(&self, terms: Terms, exact: f64, flushable: f64) -> Option<f64> {
        Some(self.after_rounding(self.sum_error(terms, flushable)?, exact) * OWN_ERROR)
    }

    /// The part of [`Self::bound`] before the sum is rounded to the result.
    #[inline]
    fn sum_error(&self, terms: Terms, flushable: f64) -> Option<f64> {
        let mut error = self.relative? * terms.magnitude + self.underflow + flushable;
        if let Some(narrow) = self.narrow {
            error += gamma(terms.nonzero, self.result_roundoff)? * (terms.magnitude + error)
                + 2.0 * terms.nonzero as f64 * narrow.tiny;
        }
        Some(error)
    }

    /// The largest error once a value within `error` of `exact` is rounded to the storage format.
    #[inline]
    fn after_rounding(&self, error: f64, exact: f64) -> f64 {
        error + self.result_roundoff * (exact.abs() + error) + self.result_underflow
    }

    /// The range of results that the real numbers from `low` to `high` may become. It extends to an
    /// infinity where they may overflow, and to zero where they may be flushed.
    pub fn results(&self, [low, high]: [f64; 2]) -> [f64; 2] {
        let upper = |end: f64| match end {
            _ if end >= self.result_overflow => f64::INFINITY,
            _ if end < -self.result_max => f64::NEG_INFINITY,
            _ if self.flushes && end > -self.arithmetic.storage.min_normal() => end.max(0.0),
            _ => end,
        };
        [-upper(-low), upper(high)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use approx::assert_relative_eq;
    use rstest::rstest;

    fn tolerance(storage: Format, tf32: bool, depth: usize) -> Tolerance {
        Tolerance::new(Arithmetic::new(storage, tf32), depth, Allowed::default())
    }

    fn f16_declaring(behaviour: Behaviour, depth: usize) -> Tolerance {
        Tolerance::new(Arithmetic::new(Format::F16, false), depth, Allowed::from_iter([behaviour]))
    }

    /// The judge may widen a bound by 2^-20 of itself for its own errors, and never narrow it.
    #[track_caller]
    fn assert_just_above(bound: Option<f64>, expected: f64) {
        let ratio = bound.unwrap() / expected;
        assert!((1.0 + 5e-7..1.0 + 1e-6).contains(&ratio), "{ratio}");
    }

    #[rstest]
    #[case(Format::F64, false, 9.0 * power_of_two(-53))]
    #[case(Format::F64, true, 9.0 * power_of_two(-53))]
    #[case(Format::F32, false, 17.0 * power_of_two(-24))]
    #[case(Format::F32, true, 1.955_094e-3)]
    #[case(Format::F16, true, power_of_two(-11) + power_of_two(-20) + power_of_two(-25))]
    #[case(Format::BF16, false, power_of_two(-8) + power_of_two(-20))]
    fn the_bound_of_eight_positive_terms(
        #[case] storage: Format,
        #[case] tf32: bool,
        #[case] expected: f64,
    ) {
        let terms = Terms { magnitude: 1.0, nonzero: 8, quantum: 0.0 };
        let bound = tolerance(storage, tf32, 8).bound(terms, 1.0, 0.0).unwrap();
        assert_relative_eq!(bound / expected, 1.0, max_relative = 1e-5);
    }

    #[rstest]
    #[case(4_194_304.0, 2, 1.0, true)]
    #[case(4_194_305.0, 2, 1.0, false)]
    #[case(16_777_215.0, 1, 1.0, true)]
    #[case(16_777_217.0, 1, 1.0, false)]
    #[case(power_of_two(-120), 2, power_of_two(-127), false)]
    #[case(power_of_two(-127), 1, power_of_two(-127), false)]
    fn where_f32_sums_stop_being_exact(
        #[case] magnitude: f64,
        #[case] nonzero: usize,
        #[case] quantum: f64,
        #[case] exact: bool,
    ) {
        let terms = Terms { magnitude, nonzero, quantum };
        assert_eq!(tolerance(Format::F32, false, 2).is_exact(terms), exact);
    }

    #[rstest]
    #[case([65000.0, 65519.0], [65000.0, 65519.0])]
    #[case([65000.0, 65520.0], [65000.0, f64::INFINITY])]
    #[case([-70000.0, -65505.0], [f64::NEG_INFINITY; 2])]
    #[case([-70000.0, -65504.0], [f64::NEG_INFINITY, -65504.0])]
    fn an_f16_result_may_be_infinite_from_65520(
        #[case] reals: [f64; 2],
        #[case] results: [f64; 2],
    ) {
        assert_eq!(tolerance(Format::F16, false, 2).results(reals), results);
    }

    #[test]
    fn a_long_sum_meets_every_term_of_the_bound() {
        // K·2^-23 is a fifth, near enough, so γ_K is a quarter.
        let (depth, flushable) = (1_677_722, 0.5);
        let terms = Terms { magnitude: 12.0, nonzero: depth, quantum: 0.0 };
        let error = 12.0 * 1_677_722.0 / (8_388_608.0 - 1_677_722.0) + flushable;
        let bound = tolerance(Format::BF16, false, depth).bound(terms, -7.0, flushable);
        assert_just_above(bound, error + (7.0 + error) / 256.0);
    }

    #[rstest]
    #[case::kept(&[], 8.5 * power_of_two(-149))]
    #[case::flushed(&[Behaviour::FlushesSubnormals], 16.0 * power_of_two(-126))]
    fn each_of_eight_terms_may_underflow(#[case] declared: &[Behaviour], #[case] expected: f64) {
        let allowed = declared.iter().copied().collect();
        let tolerance = Tolerance::new(Arithmetic::new(Format::F32, false), 8, allowed);
        let terms = Terms { magnitude: 0.0, nonzero: 8, quantum: 0.0 };
        assert_relative_eq!(
            tolerance.bound(terms, 0.0, 0.0).unwrap() / expected,
            1.0,
            epsilon = 2e-6
        );
    }

    #[rstest]
    #[case(1 << 22, true)]
    #[case((1 << 22) + 1, false)]
    fn no_bound_follows_once_gamma_passes_1(#[case] depth: usize, #[case] bounded: bool) {
        let terms = Terms { magnitude: 1.0, nonzero: depth, quantum: 0.0 };
        assert_eq!(tolerance(Format::F32, false, depth).bound(terms, 1.0, 0.0).is_some(), bounded);
    }

    #[rstest]
    fn narrow_sums_add_a_rounding_and_two_subnormals_a_term(#[values(3.0, 1e-4)] magnitude: f64) {
        let terms = Terms { magnitude, nonzero: 512, quantum: 0.0 };
        // γ is 1/8191 for 1024 roundings of 2^-23, and 1/3 for 512 of 2^-11.
        let wide = magnitude / 8191.0;
        let error = wide + (magnitude + wide) / 3.0 + 1024.0 * power_of_two(-24);
        let bound = f16_declaring(Behaviour::NarrowSplitK, 1024).bound(terms, 0.0, 0.0);
        assert_just_above(bound, error + error / 2048.0 + power_of_two(-25));
    }

    #[rstest]
    #[case(2048.0, 1.0, true)]
    #[case(2049.0, 1.0, false)]
    #[case(power_of_two(-20), power_of_two(-24), true)]
    #[case(power_of_two(-20), power_of_two(-25), false)]
    fn a_narrow_sum_is_exact_only_if_f16_holds_it(
        #[case] magnitude: f64,
        #[case] quantum: f64,
        #[case] exact: bool,
    ) {
        let terms = Terms { magnitude, nonzero: 2, quantum };
        assert_eq!(f16_declaring(Behaviour::NarrowSplitK, 2).is_exact(terms), exact);
    }

    #[rstest]
    #[case(tolerance(Format::F32, false, 2), 2, f64::from(f32::MAX) / 2.0)]
    #[case(tolerance(Format::F16, false, 2), 2, f64::from(f32::MAX) / 2.0)]
    #[case(f16_declaring(Behaviour::NarrowSplitK, 2), 2, 32752.0)]
    #[case::nothing_to_split(f16_declaring(Behaviour::NarrowSplitK, 2), 1, f64::from(f32::MAX) / 2.0)]
    fn order_decides_from_half_the_largest_partial_sum(
        #[case] tolerance: Tolerance,
        #[case] nonzero: usize,
        #[case] from: f64,
    ) {
        let overflows =
            |magnitude| tolerance.may_overflow(Terms { magnitude, nonzero, quantum: 1.0 });
        assert_eq!([from.next_down(), from].map(overflows), [false, true]);
    }

    #[rstest]
    fn only_tf32_rounds_a_finite_input_to_infinity(#[values(false, true)] tf32: bool) {
        // Halfway from the largest TF32 value to 2^128.
        let middle = f32::from_bits(0x7f7f_f000);
        let rounds = |x: f32| Arithmetic::new(Format::F32, tf32).may_round_to_infinity(x.into());
        assert_eq!([middle.next_down(), middle].map(rounds), [false, tf32]);
    }

    #[rstest]
    #[case([3e-5, 4e-5], [0.0, 4e-5])]
    #[case([-4e-5, -3e-5], [-4e-5, 0.0])]
    #[case([power_of_two(-14), 1.0], [power_of_two(-14), 1.0])]
    fn a_subnormal_result_may_be_zero_only_where_flushing_is_declared(
        #[case] reals: [f64; 2],
        #[case] flushed: [f64; 2],
    ) {
        assert_eq!(f16_declaring(Behaviour::FlushesSubnormals, 2).results(reals), flushed);
        assert_eq!(tolerance(Format::F16, false, 2).results(reals), reals);
    }

    /// Three terms count as five roundings of 2^-23, so S = 2^22 allows an error of just over 2.5.
    #[rstest]
    #[case::far_from_a_tie(20_000.0, [20_000.0; 2])]
    #[case::three_from_a_tie(20_005.0, [20_000.0; 2])]
    #[case::two_from_a_tie(20_006.0, [20_000.0, 20_016.0])]
    #[case::cancelled(0.0, [-2.5, 2.5])]
    fn an_inexact_adder_has_a_choice_only_near_a_tie_or_zero(
        #[case] sum: f64,
        #[case] results: [f64; 2],
    ) {
        let terms = Terms { magnitude: power_of_two(22), nonzero: 3, quantum: 1.0 };
        let tolerance = f16_declaring(Behaviour::InexactAdder, 1000);
        assert!(!tolerance.is_exact(terms));
        assert_eq!(tolerance.nearly_exact(terms, sum), Some(results));
    }

    #[rstest]
    #[case::f32_has_no_inexact_adder(Behaviour::InexactAdder, Format::F32, false, 8)]
    #[case::two_more(Behaviour::InexactAdder, Format::BF16, false, 10)]
    #[case::no_split_with_the_switch_off(Behaviour::Tf32AsBf16Pairs, Format::F32, false, 8)]
    #[case::four_times(Behaviour::Tf32AsBf16Pairs, Format::F32, true, 32)]
    fn amds_departures_count_as_a_longer_sum(
        #[case] behaviour: Behaviour,
        #[case] storage: Format,
        #[case] tf32: bool,
        #[case] depth: usize,
    ) {
        let declared =
            Tolerance::new(Arithmetic::new(storage, tf32), 8, Allowed::from_iter([behaviour]));
        let terms = Terms { magnitude: 1.0, nonzero: 8, quantum: 0.0 };
        assert_eq!(
            declared.bound(terms, 0.0, 0.0),
            tolerance(storage, tf32, depth).bound(terms, 0.0, 0.0)
        );
    }
}
