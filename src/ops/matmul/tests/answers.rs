//! What the judge says of single answers: where its rules end, its proofs and its metrics.

use super::{INF, judge_dot, judge_dot_under};
use crate::call::{Call, Case, Mode};
use crate::check::{Judgement, Verdict};
use crate::float::power_of_two;
use crate::ops::testing::{judged, returning};
use crate::policy::{Behaviour, Policy};
use crate::tensor::{DType, Tensor};
use approx::assert_relative_eq;
use rstest::rstest;

const NAN: f64 = f64::NAN;
/// The unit roundoff of f32.
const U: f64 = 1.0 / 16_777_216.0;
/// Beside 1, a term that makes an f32 sum inexact.
const DUST: f64 = U / 64.0;

fn singles(shape: &[usize], values: &[f64]) -> Tensor {
    Tensor::from_values(DType::F32, shape, values)
}

fn judge_product(a: Tensor, b: Tensor, got: &[f64], declared: &[Behaviour]) -> Judgement {
    let case = Case::new([Call::Matmul { a, b }]);
    judged(&case, &Policy::allowing(declared, "documented"), |call, _| {
        let result = Tensor::from_values(call.dtype().unwrap(), &call.result_shape().unwrap(), got);
        returning(call, Some(result))
    })
}

fn status(judgement: &Judgement) -> &str {
    crate::ops::testing::status(&judgement.verdict)
}

/// Two truncations of 2u and one rounding allow 5u on either side of 1 + u/64.
#[rstest]
#[case(4.0, "pass")]
#[case(6.0, "outside-bound")]
#[case(-4.0, "pass")]
#[case(-5.0, "outside-bound")]
fn the_bound_of_two_terms_ends_at_5u(#[case] units: f64, #[case] expected: &str) {
    assert_eq!(status(&judge_dot(Mode::F32, &[1.0, DUST], &[1.0; 2], 1.0 + units * U)), expected);
}

/// Both squares are odd, and only the first fits in 24 bits.
#[rstest]
#[case(4095.0, "not-exact")]
#[case(4097.0, "pass")]
fn a_lone_product_is_exact_only_if_f32_holds_it(#[case] factor: f64, #[case] expected: &str) {
    assert_eq!(
        status(&judge_dot(Mode::F32, &[factor], &[factor], factor * factor + 1.0)),
        expected
    );
}

#[rstest]
#[case::they_meet(Mode::TF32, &[INF], &[1e-45], "inconclusive")]
#[case::nothing_is_cut(Mode::F32, &[INF], &[1e-45], "lost-infinity")]
#[case::they_pass_by(Mode::TF32, &[INF, 1e-45], &[f32::MIN_POSITIVE.into(), 1.0], "lost-infinity")]
#[case::nan_either_way(Mode::TF32, &[INF, NAN], &[1e-45, 1.0], "lost-nan")]
fn a_subnormal_excuses_only_the_infinity_that_it_may_cancel(
    #[case] mode: Mode,
    #[case] a: &[f64],
    #[case] b: &[f64],
    #[case] expected: &str,
) {
    assert_eq!(status(&judge_dot(mode, a, b, 1.0)), expected);
    assert_eq!(status(&judge_dot(mode, b, a, 1.0)), expected);
}

/// The products are 2/64 and 3/64, each with a subnormal factor, and 1.
#[rstest]
#[case::kept(69.0, "pass")]
#[case::flushed(64.0, "pass")]
#[case::more_than_flushed(63.75, "outside-bound")]
fn flushing_may_remove_the_products_of_subnormals_and_no_more(
    #[case] sixty_fourths: f64,
    #[case] expected: &str,
) {
    let a = Tensor::from_values(DType::F16, &[1, 3], &[power_of_two(-15), 1024.0, 1.0]);
    let b = Tensor::from_values(DType::F16, &[3, 1], &[1024.0, 3.0 * power_of_two(-16), 1.0]);
    let judgement = judge_product(a, b, &[sixty_fourths / 64.0], &[Behaviour::FlushesSubnormals]);
    assert_eq!(status(&judgement), expected);
}

#[rstest]
#[case::gfx11(Behaviour::InexactAdder, Mode::F16, &[1.0; 2], &[1.0, -1.0], [-U, -32.0 * U])]
#[case::gfx950(Behaviour::Tf32AsBf16Pairs, Mode::TF32, &[257.0], &[257.0], [66_048.0, 65_536.0])]
fn amds_known_answers_are_right_only_where_declared(
    #[case] behaviour: Behaviour,
    #[case] mode: Mode,
    #[case] a: &[f64],
    #[case] b: &[f64],
    #[case] answers: [f64; 2],
) {
    let declared =
        |got| judge_dot_under(&Policy::allowing(&[behaviour], "documented"), mode, a, b, got);
    assert_eq!(answers.map(declared).each_ref().map(status), ["pass", "outside-bound"]);
    assert_eq!(status(&judge_dot(mode, a, b, answers[0])), "not-exact");
}

/// Sums of 2^127 have no rule. At a depth of 16 a checksum clears the other rows.
#[rstest]
#[case::in_one_matrix([1, 2, 2], 0)]
#[case::in_a_later_matrix([2, 1, 2], 0)]
#[case::in_an_earlier_matrix([2, 1, 2], 1)]
#[case::by_checksum([1, 16, 16], 0)]
fn one_judged_row_makes_a_pass(#[case] shape: [usize; 3], #[case] unjudged: usize) {
    let [batch, rows, depth] = shape;
    let filled = |usual: f64, other: f64| {
        let value = |at: usize| if at / depth == unjudged { other } else { usual };
        Vec::from_iter((0..batch * rows * depth).map(value))
    };
    let a = singles(&shape, &filled(1.0, power_of_two(127)));
    let b = singles(&[batch, depth, depth], &vec![1.0; batch * depth * depth]);
    assert_eq!(judge_product(a, b, &filled(depth as f64, NAN), &[]).verdict, Verdict::Pass);
}

#[test]
fn a_failure_names_the_one_wrong_element() {
    let (a, b) = (singles(&[3, 1], &[1.0, 2.0, 3.0]), singles(&[1, 2], &[5.0, 7.0]));
    let verdict = judge_product(a, b, &[5.0, 7.0, 10.0, 14.0, 15.0, 22.0], &[]).verdict;
    let failure = verdict.failure().unwrap();
    assert_eq!(failure.place, "result[2, 1]");
    assert_eq!(failure.map.as_ref().unwrap().grid, ["..", "..", ".#"]);
}

#[rstest]
#[case(&[1.0, 2.0], "3.0 (0x40400000)")]
#[case(&[1.0, DUST], "1.0000000009313226 ± 2.980e-7")]
#[case(&[1.0, -INF], "-inf (0xff800000)")]
#[case(&[1.0, NAN], "NaN")]
fn a_failure_says_what_was_expected(#[case] terms: &[f64], #[case] expected: &str) {
    let verdict = judge_dot(Mode::F32, terms, &[1.0; 2], 0.0).verdict;
    assert_eq!(verdict.failure().unwrap().expected, expected);
}

fn metric(judgement: &Judgement, name: &str) -> f64 {
    judgement.notes.metrics.iter().find(|metric| metric.name == name).expect(name).value
}

#[test]
fn metrics_count_errors_as_shares_of_s_and_positive_away_from_zero() {
    let (a, b) = (singles(&[1, 2], &[1.0, DUST]), singles(&[2, 2], &[2.0, -4.0, 2.0, -4.0]));
    let judgement = judge_product(a, b, &[2.0 * (1.0 + 2.0 * U), -4.0 * (1.0 - 4.0 * U)], &[]);
    let [away, toward] = [2.0 * U - DUST, -4.0 * U - DUST];
    for (name, expected) in [
        ("share-of-bound", -toward / (5.0 * U)),
        ("rms-error", away.hypot(toward) / 2_f64.sqrt()),
        ("mean-signed-error", (away + toward) / 2.0),
    ] {
        assert_relative_eq!(metric(&judgement, name), expected, max_relative = 1e-5);
    }
}

#[test]
fn an_f64_error_below_the_last_bit_is_measured() {
    let judgement = judge_dot(Mode::F64, &[1.0, power_of_two(-60)], &[1.0; 2], 1.0);
    assert_eq!(metric(&judgement, "mean-signed-error"), -power_of_two(-60));
}
