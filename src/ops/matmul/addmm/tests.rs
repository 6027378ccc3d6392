//! The generators and the judge, against host functions.

use crate::call::{Call, Case, Operation, Output, Support};
use crate::check::Check;
use crate::float::{Format, power_of_two as two};
use crate::ops::testing::{checks_of, failures, judged, returning, status};
use crate::policy::{Behaviour, Policy};
use crate::tensor::{DType, Tensor};
use rstest::rstest;

/// What one element is computed from.
struct Sum<'a> {
    terms: &'a [(f64, f64)],
    c: f64,
    alpha: f64,
    beta: f64,
    format: Format,
}

type Element = fn(Sum<'_>) -> f64;

impl Sum<'_> {
    fn dot(&self) -> f64 {
        self.terms.iter().map(|(a, b)| a * b).sum()
    }

    fn added(&self) -> f64 {
        if self.beta == 0.0 { 0.0 } else { self.beta * self.c }
    }

    /// `value` in the format of the sums.
    fn summed(&self, value: f64) -> f64 {
        if self.format == Format::F64 { value } else { Format::F32.round(value) }
    }

    fn flushed(&self, value: f64) -> f64 {
        if value.abs() < self.format.min_normal() { 0.0 } else { value }
    }
}

fn wide(sum: Sum<'_>) -> f64 {
    sum.alpha * sum.dot() + sum.added()
}

fn rounds_the_product(sum: Sum<'_>) -> f64 {
    sum.summed(sum.format.round(sum.summed(sum.alpha) * sum.summed(sum.dot())) + sum.added())
}

/// As the reference BLAS: the sum starts from beta·c, and alpha goes into each factor of `b`.
fn weights_first(sum: Sum<'_>) -> f64 {
    let step =
        |total, &(a, b): &(f64, f64)| sum.summed(total + sum.summed(a * sum.summed(sum.alpha * b)));
    sum.terms.iter().fold(sum.summed(sum.added()), step)
}

fn narrow_split(sum: Sum<'_>) -> f64 {
    let parts = sum.terms.chunks(sum.terms.len().div_ceil(4).max(1));
    let part = |terms| sum.format.round(sum.alpha * Sum { terms, ..sum }.dot());
    parts.fold(sum.added(), |total, terms| sum.format.round(total + part(terms)))
}

fn flushing(sum: Sum<'_>) -> f64 {
    let terms = Vec::from_iter(sum.terms.iter().map(|&(a, b)| (sum.flushed(a), sum.flushed(b))));
    sum.flushed(wide(Sum { terms: &terms, c: sum.flushed(sum.c), ..sum }))
}

fn subject(element: Element) -> impl FnMut(&Call, bool) -> Output {
    move |call, _| {
        let [c, a, b] = ["c", "a", "b"].map(|name| call.tensor(name).values());
        let (dtype, shape) = (call.tensor("a").dtype(), call.result_shape().unwrap());
        let (n, k, format) = (shape[1], call.tensor("b").shape()[0], dtype.format().unwrap());
        let (alpha, beta) = (call.real("alpha"), call.real("beta"));
        let at = |at: usize| {
            let terms = Vec::from_iter((0..k).map(|i| (a[at / n * k + i], b[i * n + at % n])));
            element(Sum { terms: &terms, c: c[at % c.len()], alpha, beta, format })
        };
        let values = Vec::from_iter((0..shape[0] * n).map(at));
        returning(call, Some(Tensor::from_values(dtype, &shape, &values)))
    }
}

fn small_checks(prefix: &str) -> Vec<Check> {
    let support = Support { tf32_switch: true, max_size: 12, ..Support::default() };
    let mut checks = checks_of(Operation::Addmm, support);
    checks.retain(|check| check.id().starts_with(&format!("addmm/{prefix}")));
    assert!(!checks.is_empty());
    checks
}

#[rstest]
#[case::wide(wide, &[])]
#[case::rounds_the_product(rounds_the_product, &[])]
#[case::weights_first(weights_first, &[])]
#[case::narrow_split(narrow_split, &[Behaviour::NarrowSplitK])]
#[case::flushing(flushing, &[Behaviour::FlushesSubnormals])]
fn legal_subjects_pass(#[case] element: Element, #[case] declared: &[Behaviour]) {
    let policy = Policy::allowing(declared, "a test");
    assert_eq!(failures(&small_checks(""), 22, &policy, subject(element)), []);
}

#[rstest]
#[case("integers/f32", |sum: Sum<'_>| sum.alpha * (sum.dot() + sum.added()), "not-exact")]
#[case("cancelling/bf16", narrow_split, "not-exact")]
#[case("underflow/f16", flushing, "not-exact")]
#[case("empty/f32", |sum: Sum<'_>| if sum.terms.is_empty() { 0.0 } else { wide(sum) }, "not-exact")]
#[case("full-width-c/f64", |sum: Sum<'_>| wide(Sum { c: Format::F32.round(sum.c), ..sum }), "not-exact")]
#[case("weights/f64", |sum: Sum<'_>| wide(Sum { alpha: Format::F32.round(sum.alpha), ..sum }), "outside-bound")]
#[case("weights/f16", |sum: Sum<'_>| sum.alpha * sum.dot() + Format::F16.round(sum.added()), "outside-bound")]
#[case("weights/bf16", |sum: Sum<'_>| wide(Sum { beta: Format::BF16.round(sum.beta), ..sum }), "outside-bound")]
#[case("rescaled/f16", |sum: Sum<'_>| sum.alpha * Format::F16.round(sum.dot()) + sum.added(), "not-exact")]
#[case("unread-c/f32", |sum: Sum<'_>| sum.alpha * sum.dot() + sum.beta * sum.c, "read-c")]
#[case("c-nans/f16", |sum: Sum<'_>| wide(Sum { c: sum.c.max(-1e30), ..sum }), "lost-nan")]
#[case("c-infinities/f32", |sum: Sum<'_>| if sum.c.is_infinite() { sum.c } else { wide(sum) }, "lost-infinity")]
fn each_family_catches_a_fault(#[case] check: &str, #[case] element: Element, #[case] rule: &str) {
    let found = failures(&small_checks(check), 66, &Policy::default(), subject(element));
    assert_eq!(found, [(format!("addmm/{check}/default"), rule.to_owned())]);
}

/// The verdict on `got`, for one row `a` times one column `b`.
fn verdict(
    (dtype, declared): (DType, &[Behaviour]),
    [a, b]: [[f64; 2]; 2],
    [c, alpha, beta]: [f64; 3],
    got: f64,
) -> String {
    let tensor = |shape: &[usize], values: &[f64]| Tensor::from_values(dtype, shape, values);
    let operands = [tensor(&[1], &[c]), tensor(&[1, 2], &a), tensor(&[2, 1], &b)].map(Into::into);
    let call = Call::new(Operation::Addmm, operands.into_iter().chain([alpha.into(), beta.into()]));
    let answer = |call: &Call, _| returning(call, Some(tensor(&[1, 1], &[got])));
    status(&judged(&Case::new([call]), &Policy::allowing(declared, "a test"), answer).verdict)
        .into()
}

/// In f16, 2049 rounds to 2048. So 2049 - 2044 is 5, or 4 if the product is rounded first.
#[rstest]
#[case(5.0, "pass")]
#[case(4.0, "pass")]
#[case(4.5, "not-exact")]
#[case(6.0, "not-exact")]
fn an_exact_element_has_two_right_results_in_16_bits(#[case] got: f64, #[case] expected: &str) {
    let factors = [[2048.0, 1.0], [1.0; 2]];
    assert_eq!(verdict((DType::F16, &[]), factors, [-2044.0, 1.0, 1.0], got), expected);
}

#[rstest]
#[case(0.0, f64::INFINITY, "pass")]
#[case::saturated(0.0, 65504.0, "outside-bound")]
#[case(0.0, f64::NAN, "spurious-nan")]
#[case(f64::NAN, f64::NAN, "pass")]
#[case(f64::NAN, f64::INFINITY, "lost-nan")]
#[case(f64::NEG_INFINITY, f64::NAN, "inconclusive")]
fn an_inexact_product_that_overflows(#[case] c: f64, #[case] got: f64, #[case] expected: &str) {
    assert_eq!(verdict((DType::F16, &[]), [[1000.0, 0.001]; 2], [c, 1.0, 1.0], got), expected);
}

/// The subnormal factor is flushed, and so is the product that is left, before c is added.
#[rstest]
#[case(&[Behaviour::FlushesSubnormals], two(-14), "pass")]
#[case(&[Behaviour::FlushesSubnormals], two(-12), "outside-bound")]
#[case(&[], two(-14), "not-exact")]
fn two_flushes_add_up(#[case] declared: &[Behaviour], #[case] got: f64, #[case] expected: &str) {
    let factors = [[two(-15), two(-7)], [1.0, 1.5 * two(-8)]];
    assert_eq!(verdict((DType::F16, declared), factors, [two(-14), 1.0, 1.0], got), expected);
}

#[rstest]
#[case([two(-126), 0.0], two(-30), "inconclusive")]
#[case([two(-126), 0.0], two(-10), "lost-infinity")]
#[case::another_factor([1.0, two(-126)], two(-30), "lost-infinity")]
fn alpha_may_turn_a_factor_of_infinity_into_zero(
    #[case] a: [f64; 2],
    #[case] alpha: f64,
    #[case] expected: &str,
) {
    let factors = [a, [f64::INFINITY, 0.0]];
    assert_eq!(verdict((DType::F32, &[]), factors, [0.0, alpha, 0.0], f64::NAN), expected);
}

/// 2 · 1537/1024 · 1281/1024 is 1922.75/512.
#[rstest]
#[case(1923.0, "pass")]
#[case::truncated(1922.0, "not-exact")]
fn a_lone_narrow_sum_of_normal_size_is_exact(#[case] got: f64, #[case] expected: &str) {
    let factors = [[1537.0 / 1024.0, 0.0], [1281.0 / 1024.0, 0.0]];
    let narrow = (DType::F16, &[Behaviour::NarrowSplitK][..]);
    assert_eq!(verdict(narrow, factors, [0.0, 2.0, 0.0], got / 512.0), expected);
}

#[rstest]
#[case::overflow(two(12), two(-25), f64::INFINITY, "inconclusive")]
#[case::underflow(two(-13), two(25), 0.0, "pass")]
fn a_lone_narrow_sum_may_be_rounded_before_alpha(
    #[case] factor: f64,
    #[case] alpha: f64,
    #[case] got: f64,
    #[case] expected: &str,
) {
    let under =
        |declared| verdict((DType::F16, declared), [[factor, 0.0]; 2], [0.0, alpha, 0.0], got);
    assert_eq!([under(&[Behaviour::NarrowSplitK]), under(&[])], [expected, "not-exact"]);
}
