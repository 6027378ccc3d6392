//! The generators, the judge and the shrink steps, against host functions.

use super::scales::without_part;
use crate::call::extents::Extent;
use crate::call::{Call, Case, Operation, Output, Pace, Scaling, Support};
use crate::check::Check;
use crate::float::{Format, Rounding};
use crate::ops::testing::{checks_of, failures, judged, returning};
use crate::policy::{Behaviour, Policy};
use crate::tensor::{DType, Element, Tensor};
use rstest::rstest;

/// One product: its factors, and the scale of each.
#[derive(Clone, Copy)]
struct Term {
    factors: [f64; 2],
    scales: [f64; 2],
}

type Sum = fn(&[Term]) -> f64;

fn wide(terms: &[Term]) -> f64 {
    terms.iter().map(|Term { factors: [a, b], scales: [s, t] }| (a * s) * (b * t)).sum()
}

fn dequantised_in_f32(terms: &[Term]) -> f64 {
    let product =
        |&Term { factors: [a, b], scales: [s, t] }: &Term| (a * s) as f32 * (b * t) as f32;
    terms.iter().rev().map(product).sum::<f32>().into()
}

/// Sums that are chopped to `BITS` fraction bits for `RUN` products, or while the scales are equal.
fn chopped<const BITS: u32, const RUN: usize>(terms: &[Term]) -> f64 {
    let narrow = Format { fraction_bits: BITS, ..Format::F32 };
    let add = |sum, term: &Term| {
        narrow.round_with(sum + term.factors[0] * term.factors[1], Rounding::TowardZero)
    };
    let same_scales =
        |one: &Term, next: &Term| one.scales.map(f64::to_bits) == next.scales.map(f64::to_bits);
    let runs = terms.chunks(RUN).flat_map(|run| run.chunk_by(same_scales));
    runs.map(|run| {
        run.iter().fold(0.0, add) as f32 * run[0].scales[0] as f32 * run[0].scales[1] as f32
    })
    .sum::<f32>()
    .into()
}

fn mapped(terms: &[Term], change: impl Fn(Term) -> Term) -> f64 {
    wide(&Vec::from_iter(terms.iter().copied().map(change)))
}

fn with_factors(terms: &[Term], change: fn(f64) -> f64) -> f64 {
    mapped(terms, |term| Term { factors: term.factors.map(change), ..term })
}

fn with_scales(terms: &[Term], change: fn(f64) -> f64) -> f64 {
    mapped(terms, |term| Term { scales: term.scales.map(change), ..term })
}

/// Each element of `x` with its scale, which is found from the shapes alone.
fn with_their_scales(x: &Tensor, scales: &Tensor) -> Vec<[f64; 2]> {
    let (values, columns) = (scales.values(), x.shape()[1]);
    let index = |dim: usize, at: usize| match scales.shape()[dim] {
        1 => 0,
        count if count == x.shape()[dim] => at,
        _ => at / 128,
    };
    let scale =
        |at: usize| values[index(0, at / columns) * scales.shape()[1] + index(1, at % columns)];
    x.values().into_iter().enumerate().map(|(at, value)| [value, scale(at)]).collect()
}

fn subject(sum: Sum) -> impl FnMut(&Call, bool) -> Output {
    move |call, _| {
        let [a, b] = ["a", "b"].map(|name| {
            with_their_scales(call.tensor(name), call.tensor(&format!("scale_{name}")))
        });
        let (shape, k) = (call.result_shape().unwrap(), call.tensor("b").shape()[0]);
        let n = shape[1];
        let term = |[a, s]: [f64; 2], [b, t]: [f64; 2]| Term { factors: [a, b], scales: [s, t] };
        let at = |at: usize| {
            sum(&Vec::from_iter((0..k).map(|i| term(a[at / n * k + i], b[i * n + at % n]))))
        };
        let values = Vec::from_iter((0..shape[0] * n).map(at));
        returning(call, Some(Tensor::from_values(call.dtype().unwrap(), &shape, &values)))
    }
}

fn checks(prefix: &str, support: Support) -> Vec<Check> {
    let mut checks = checks_of(Operation::ScaledMatmul, support);
    checks.retain(|check| check.id().starts_with(&format!("scaled_matmul/{prefix}")));
    assert!(!checks.is_empty());
    checks
}

#[rstest]
#[case::dequantised_in_f32(dequantised_in_f32, &[])]
#[case::promoted(chopped::<13, 128>, &[])]
#[case::promoted_sooner(chopped::<13, 32>, &[])]
#[case::never_promoted(chopped::<13, { usize::MAX }>, &[Behaviour::NarrowFp8Sums])]
fn legal_subjects_pass(#[case] sum: Sum, #[case] declared: &[Behaviour]) {
    let checks = checks("", Support { pace: Pace::Simulated, ..Support::default() });
    assert_eq!(failures(&checks, 12, &Policy::allowing(declared, "a test"), subject(sum)), []);
}

#[rstest]
#[case("integers-e4m3/f32", chopped::<10, 128>, "not-exact")]
#[case("integers-e5m2/f16", |terms: &[Term]| with_scales(terms, |scale| Format::F16.round(scale)), "not-exact")]
#[case("every-value-e4m3/bf16", |terms: &[Term]| with_factors(terms, |x| x.clamp(-240.0, 240.0)), "not-exact")]
#[case("blocks-e4m3/f16", |terms: &[Term]| mapped(terms, |term| Term { scales: [term.scales[0], terms[0].scales[1]], ..term }), "not-exact")]
#[case("promotion-e4m3/bf16", chopped::<13, 256>, "not-exact")]
#[case("promotion-e5m2/f16", chopped::<13, { usize::MAX }>, "not-exact")]
#[case("promotion-e4m3fnuz/f32", |terms: &[Term]| chopped::<13, 64>(&terms[..64]) + chopped::<13, 128>(&terms[64..]), "not-exact")]
#[case("positive-e4m3/f32", chopped::<13, { usize::MAX }>, "outside-bound")]
#[case("edges-e4m3/bf16", |terms: &[Term]| wide(&terms[..terms.len() - usize::from(terms.len() == 129)]), "not-exact")]
#[case("empty-e4m3/f32", |_: &[Term]| f64::NAN, "spurious-nan")]
#[case("scales-e4m3/f32", |terms: &[Term]| with_scales(terms, |scale| Format::TF32.round(scale)), "outside-bound")]
#[case("signed-scales-e4m3/f32", |terms: &[Term]| with_scales(terms, f64::abs), "not-exact")]
#[case("signed-zeros-e4m3/f32", |terms: &[Term]| with_factors(terms, |x| if x.to_bits() == 1 << 63 { f64::NAN } else { x }), "spurious-nan")]
#[case("subnormals-e4m3/bf16", |terms: &[Term]| with_factors(terms, |x| x * f64::from(x.abs() >= 1.0 / 64.0)), "not-exact")]
#[case("underflow-e4m3/f16", |terms: &[Term]| wide(terms) * f64::from(wide(terms).abs() > 6.1e-5), "not-exact")]
#[case("overflow-e4m3/f16", |terms: &[Term]| wide(terms).min(65504.0), "not-exact")]
#[case("infinities-e5m2/f32", |terms: &[Term]| wide(terms).clamp(-1e38, 1e38), "lost-infinity")]
#[case("nans-e4m3/f32", |terms: &[Term]| with_factors(terms, |x| x.min(480.0)), "lost-nan")]
fn each_family_catches_a_fault(#[case] check: &str, #[case] sum: Sum, #[case] rule: &str) {
    let found = failures(&checks(check, Support::default()), 120, &Policy::default(), subject(sum));
    assert_eq!(found, [(format!("scaled_matmul/{check}/default"), rule.to_owned())]);
}

#[rstest]
#[case("sparse-e4m3/f16")]
#[case("long-k-e4m3/bf16")]
fn unpromoted_sums_hide_no_lost_term(#[case] check: &str) {
    let policy = Policy::allowing(&[Behaviour::NarrowFp8Sums], "a test");
    let loses_the_last = subject(|terms| wide(&terms[..terms.len() - 1]));
    assert_eq!(failures(&checks(check, Support::default()), 20, &policy, loses_the_last).len(), 1);
}

fn call([m, n, k]: [usize; 3], scales: [[usize; 2]; 2], dtype: DType) -> Call {
    let zeros = |shape: [usize; 2]| {
        Tensor::from_element_bits(Element::E4m3, &shape, &vec![0; shape[0] * shape[1]])
    };
    let [scale_a, scale_b] = scales.map(|shape| {
        let values = Vec::from_iter((0..shape[0] * shape[1]).map(|at| at as f64));
        Tensor::from_values(DType::F32, &shape, &values)
    });
    let operands = [zeros([m, k]), zeros([k, n]), scale_a, scale_b].map(Into::into);
    Call::new(Operation::ScaledMatmul, operands.into_iter().chain([dtype.into()]))
}

#[rstest]
#[case([[2, 1], [1, 1]], DType::F32, "[2, 1] and [1, 3] (per row) or [2, 2] and [2, 1] (per block)")]
#[case([[1, 1], [1, 1]], DType::F64, "f16, bf16 or f32, not f64")]
fn invalid_calls_say_why(
    #[case] scales: [[usize; 2]; 2],
    #[case] dtype: DType,
    #[case] reason: &str,
) {
    let complaint = call([2, 3, 129], scales, dtype).validate().unwrap_err();
    assert!(complaint.contains(reason), "{complaint}");
}

#[test]
fn a_cut_takes_the_scales_with_it() {
    let whole = call([2, 200, 300], Scaling::Block.shapes([2, 200, 300]), DType::F32);
    let scales_without = |extent, cut| {
        let shorter = without_part(&whole, Extent::Named(extent), &cut);
        assert_eq!(shorter.validate(), Ok(()));
        ["scale_a", "scale_b"].map(|name| shorter.tensor(name).values())
    };
    assert_eq!(scales_without("k", 0..256), [vec![2.0, 5.0], vec![4.0, 5.0]]);
    assert_eq!(scales_without("m", 0..1)[0], [3.0, 4.0, 5.0]);
    assert_eq!(scales_without("n", 100..200)[1], [0.0, 2.0, 4.0]);
}

#[rstest]
#[case(2.0, 0.0, true)]
#[case(1e30, 0.0, false)]
#[case(f64::INFINITY, 0.0, false)]
#[case(f64::NAN, 0.0, false)]
#[case::another_row(f64::NAN, 7.0, true)]
fn an_empty_sum_may_be_nan_only_by_its_scales(
    #[case] scale: f64,
    #[case] second_row: f64,
    #[case] fails: bool,
) {
    let column = |values: &[f64]| Tensor::from_values(DType::F32, &[values.len(), 1], values);
    let [a, b] =
        [[2, 0], [0, 1]].map(|shape| Tensor::from_element_bits(Element::E4m3, &shape, &[]));
    let operands = [a, b, column(&[scale, 1.0]), column(&[1e30])].map(Into::into);
    let call = Call::new(Operation::ScaledMatmul, operands.into_iter().chain([DType::F32.into()]));
    let answer = |call: &Call, _| returning(call, Some(column(&[f64::NAN, second_row])));
    let verdict = judged(&Case::new([call]), &Policy::default(), answer).verdict;
    assert_eq!(verdict.failure().is_some(), fails);
}
