//! What the tests of the evaluator share, and its tests on single elements.

mod kernels;
mod outwards;
mod tiles;

use super::arithmetic::Term;
use super::assess::Assessment;
use super::block::Block;
use super::evaluate::Errors;
use super::*;
use crate::formula::standard::{Attention, Visible, log_softmax, sigmoid, silu, softmax, var};
use crate::formula::{Binary, Expr, Formula, Function, Reduction, View};
use crate::policy::Behaviour::{self, *};
use crate::tensor::DType::{self, *};
use crate::tensor::Tensor;
use rstest::rstest;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

impl Bounds<'_> {
    /// The ball of every element of every result, in row-major order.
    fn balls(&self) -> Vec<Vec<Ball>> {
        let pieces = self.for_each_piece(Errors::All, None, |_, piece| piece);
        let of_result = |result| {
            let pieces: Vec<_> = pieces.iter().filter(|piece| piece.result == result).collect();
            let blocks: Vec<_> = pieces.iter().map(|piece| &piece.block).collect();
            match pieces[0].share {
                Some((axis, _)) => Block::concatenate(&blocks, axis).balls,
                None => blocks[0].balls.clone(),
            }
        };
        (0..self.formula.results().len()).map(of_result).collect()
    }
}

fn precision(dtype: DType, declared: &[Behaviour]) -> Precision {
    Precision {
        storage: dtype.format().unwrap(),
        tf32: false,
        allowed: declared.iter().copied().collect(),
    }
}

type Define = for<'a> fn(Expr<'a>) -> Expr<'a>;

/// Gives a closure in a table of cases its type.
fn f(define: Define) -> Define {
    define
}

fn of_row<T>(
    define: Define,
    dtype: DType,
    declared: &[Behaviour],
    row: &[f64],
    read: impl Fn(Bounds<'_>) -> T,
) -> T {
    let (formula, x) =
        (Formula::new(["x"], |[x]| [define(x)]), Tensor::from_values(dtype, &[row.len()], row));
    read(Bounds::new(&formula, &[&x], precision(dtype, declared)).unwrap())
}

fn balls(define: Define, dtype: DType, declared: &[Behaviour], row: &[f64]) -> Vec<Ball> {
    of_row(define, dtype, declared, row, |bounds| bounds.balls().remove(0))
}

/// Each ball in a word: its exact value, `some` numbers, or `any`thing.
fn kinds(balls: &[Ball]) -> String {
    let kind = |ball: &Ball| match ball.is_exact() || ball.is_nan() {
        true => (ball.low + 0.0).to_string(),
        false => if ball.has_rule() { "some" } else { "any" }.into(),
    };
    balls.iter().map(kind).collect::<Vec<_>>().join(" ")
}

/// The product with a column of ones.
fn dot(x: Expr<'_>) -> Expr<'_> {
    let column = x.view(View::NewAxis(1));
    column.transposed().matmul(column.select(1.0, 1.0))
}

#[rstest]
#[case::a_mask(f(|x| softmax(x, 0)), &[-INF, 1.0, -INF], "0 some 0")]
#[case::a_mask_in_logs(f(|x| log_softmax(x, 0)), &[-INF, 1.0, 2.0], "-inf some some")]
#[case::only_masks(f(|x| softmax(x, 0)), &[-INF, -INF], "any any")]
#[case::an_infinite_score(f(|x| softmax(x, 0)), &[1.0, INF], "any any")]
#[case::a_nan_score(f(|x| softmax(x, 0)), &[1.0, NAN, -INF], "NaN NaN NaN")]
#[case::sigmoid(sigmoid, &[-INF, -100.0, -80.0, INF, NAN], "0 any some some NaN")]
#[case::silu(silu, &[-INF, 0.0, INF], "any 0 inf")]
#[case::poles(f(|x| x.log()), &[-1.0, 0.0, INF], "NaN any inf")]
#[case::a_ball_across_a_pole(f(|x| 1.0 / (x - 1.0)), &[1.0, 2.0], "any some")]
#[case::a_ball_across_the_domain(f(|x| (x - 1.0).apply(Function::Sqrt)), &[0.0, 1.0, 2.0], "NaN any some")]
#[case::a_tangent(f(|x| (x * 0.5).apply(Function::Tan)), &[std::f64::consts::PI, 3.0, 0.0], "any some 0")]
#[case::prefixes(f(|x| x.cumsum(0)), &[0.0, 1.0, INF, -INF, 1.0], "0 some inf NaN NaN")]
#[case::order_decides(f(|x| x.cumsum(0)), &[1e38, -1e38, NAN], "some any NaN")]
#[case::a_running_mean(f(|x| x.mean(0)), &[INF, 1.0], "any")]
#[case::no_terms(f(|x| x.sum(0)), &[], "0")]
#[case::no_mean(f(|x| x.mean(0)), &[], "any")]
#[case::a_product_of_zeros(dot, &[0.0, 0.0], "0")]
#[case::a_nan_factor(dot, &[NAN, 1.0], "NaN")]
#[case::an_infinite_factor(dot, &[-INF, 1.0], "-inf")]
#[case::a_masked_nan(f(|x| x * 0.0), &[NAN, INF, 1.0], "any any 0")]
#[case::an_unused_branch(f(|x| x.binary(Binary::Equal, 0.0).select(0.0, 1.0 / x)), &[0.0, 2.0], "0 some")]
fn special_values_take_their_course(
    #[case] define: Define,
    #[case] row: &[f64],
    #[case] expected: &str,
) {
    assert_eq!(kinds(&balls(define, F32, &[], row)), expected);
}

/// Radii in units of f32's u, each with the 1u·|result| of the last rounding.
#[rstest]
#[case::add(f(|x| x - 2.0), &[3.0], 2.0 * 5.0 + 1.0)]
#[case::multiply(f(|x| x * 2.0), &[3.0], 6.0 * 3.0)]
#[case::divide(f(|x| x / 2.0), &[4.0], 2.0 * 6.0)]
#[case::constant(f(|x| x * 0.1), &[10.0], 4.0)]
#[case::exp2(f(|x| x.apply(Function::Exp2)), &[3.0], 8.0 * (2.0 * 9.0 + 1.0))]
#[case::log2(f(|x| x.apply(Function::Log2)), &[4.0], 2.0 * 7.0 + 8.0)]
#[case::cos(f(|x| x.apply(Function::Cos)), &[0.0], 8.0 + 16.0 + 1.0)]
#[case::rsqrt(f(|x| x.rsqrt()), &[1.0], 12.0)]
#[case::erf(f(|x| x.apply(Function::Erf)), &[10.0], 65.0)]
#[case::sum(f(|x| x.sum(0)), &[3.0, 0.0, -1.0, 0.0], 2.0 * 2.0 * 4.0 + 2.0)]
#[case::mean(f(|x| x.mean(0)), &[6.0, 0.0, -2.0, 0.0], 2.0 * 8.0 + 6.0)]
#[case::matmul(dot, &[3.0, 0.0, -1.0], 2.0 * 18.0 * 4.0 + 2.0)]
#[case::max(f(|x| x.reduced(Reduction::Max, None)), &[3.0, -7.0], 3.0)]
#[case::the_manuals_example(f(|x| softmax(x, 0)), &[1.0, 2.0, -INF, 2.0], 42.3107 * 0.155_362_4)]
#[case::shift(f(|x| (x * 2.0).shift(0)), &[3.0, -7.0], 6.0)]
fn each_primitive_adds_its_stated_error_and_no_more(
    #[case] define: Define,
    #[case] row: &[f64],
    #[case] units: f64,
) {
    let ratio = balls(define, F32, &[], row)[0].radius() * 16_777_216.0 / units;
    assert!((1.0..1.000_01).contains(&ratio), "{ratio}");
}

#[rstest]
#[case(f(|x| x + 1.0 - 1.0), F16, NarrowIntermediates, &[0.0001], 0.0)]
#[case(f(|x| x.sum(0)), F16, NarrowSums, &[2048.0, 1.0, 1.0, 1.0], 2048.0)]
#[case(f(|x| x.apply(Function::Tanh)), F32, ApproximateMath, &[20.0], 0.9996)]
#[case(f(|x| x.apply(Function::Tan)), F32, ApproximateMath, &[1e-7], 0.0)]
#[case(f(|x| 1e38 / x), F32, ApproximateMath, &[1e38], 0.0)]
#[case::an_operand(f(|x| x * 1024.0), F16, FlushesSubnormals, &[1e-5], 0.0)]
#[case::a_result(f(|x| x / 1024.0), F16, FlushesSubnormals, &[0.01], 0.0)]
fn a_departure_allows_what_nothing_else_does(
    #[case] define: Define,
    #[case] dtype: DType,
    #[case] behaviour: Behaviour,
    #[case] row: &[f64],
    #[case] got: f64,
) {
    let all = [NarrowIntermediates, NarrowSums, ApproximateMath, FlushesSubnormals];
    let allows = all.map(|declared| balls(define, dtype, &[declared], row)[0].holds(got));
    assert_eq!(allows, all.map(|declared| declared == behaviour));
}

#[test]
fn tf32_may_cut_factors_only_while_it_is_on() {
    let formula = Formula::new(["x"], |[x]| [x.matmul(x)]);
    let x = Tensor::from_values(F32, &[1, 1], &[1.0009]);
    let holds = |tf32| {
        Bounds::new(&formula, &[&x], Precision { tf32, ..precision(F32, &[]) }).unwrap().balls()[0]
            [0]
        .holds(1.0)
    };
    assert_eq!([false, true].map(holds), [false, true]);
}

#[test]
fn a_constant_row_keeps_a_rule_and_its_variance_is_never_negative() {
    let variance = balls(|x| var(x, None), F32, &[], &[1000.0; 4096])[0];
    assert!(variance.low == 0.0 && variance.high < 0.25, "{variance:?}");
    assert_eq!(kinds(&balls(|x| (var(x, None) + 1e-6).rsqrt(), F32, &[], &[1000.0; 4096])), "some");
}

#[test]
fn a_close_comparison_allows_both_branches() {
    let step =
        balls(|x| (x * 3.0).binary(Binary::Less, 3.0).select(5.0, 7.0), F32, &[], &[0.9, 1.0, 1.1]);
    assert_eq!(
        step.iter().map(|ball| [5.0, 7.0].map(|got| ball.holds(got))).collect::<Vec<_>>(),
        [[true, false], [true, true], [false, true]]
    );
}

#[test]
fn only_the_last_rounding_has_a_rule_where_it_overflows() {
    assert_eq!(kinds(&balls(|x| x * 2.0, F16, &[], &[32752.0, -40000.0])), "some -inf");
    assert_eq!(kinds(&balls(|x| (x * 2.0).rounded(), F16, &[], &[40000.0])), "any");
    let edge = balls(|x| x + 16.0, F16, &[], &[65504.0])[0];
    assert!(edge.holds(65504.0) && edge.holds(INF) && !edge.holds(65472.0), "{edge:?}");
}

#[test]
fn attention_has_no_rule_for_a_blind_query_or_for_values_that_overflow() {
    let formula = Formula::new(["q", "k", "v", "mask"], |[q, k, v, mask]| {
        let attention =
            Attention { q, k, v, visible: Visible::Where(mask), scale: 1.0, scales_q: false };
        [attention.output(), attention.output_of_large_values()]
    });
    let tensor = |shape: &[usize], values: &[f64]| Tensor::from_values(F32, shape, values);
    let (q, k, v) =
        (tensor(&[3, 1], &[1.0; 3]), tensor(&[2, 1], &[1.0; 2]), tensor(&[2, 1], &[1e38; 2]));
    let mask = Tensor::from_bits(I32, &[3, 2], &[0, 0, 1, 0, 1, 1]);
    let balls = Bounds::new(&formula, &[&q, &k, &v, &mask], precision(F32, &[])).unwrap().balls();
    assert_eq!([kinds(&balls[0]), kinds(&balls[1])], ["any some some", "any some any"]);
}

fn assessed(define: Define, dtype: DType, row: &[f64], got: &[f64]) -> (Assessment, Tensor) {
    let result = Tensor::from_values(dtype, &[got.len()], got);
    (of_row(define, dtype, &[], row, |bounds| bounds.assess(&[&result], |_, _, _| None)), result)
}

#[rstest]
#[case(F32, Term::Sums)]
#[case(Bf16, Term::Roundings)]
fn a_failure_names_the_largest_term_and_has_a_witness(#[case] dtype: DType, #[case] term: Term) {
    let mut got = [1.0 / 1024.0; 1024];
    (got[5], got[700]) = (0.001, 0.002);
    let (assessment, result) = assessed(|x| softmax(x, 0), dtype, &[0.5; 1024], &got);
    let miss = assessment.miss.unwrap();
    assert!(matches!(miss.largest_term, Some((named, 0.9..=1.0)) if named == term), "{miss:?}");
    let failure = miss.failure("result", &result);
    assert_eq!(
        (&*failure.rule, &*failure.place, failure.map.unwrap().wrong),
        ("outside-bound", "result[5]", 2)
    );
    assert!(
        failure.message.contains(&term.to_string()) && failure.expected.starts_with("0.000976")
    );
    assert_eq!(
        failure.witness,
        Some(crate::call::Witness::within(5, miss.ball.low, miss.ball.high))
    );
}

#[test]
fn a_lost_element_is_shown_before_an_inexact_one() {
    let miss = assessed(|x| x * 2.0, F32, &[1.0; 3], &[2.1, INF, NAN]).0.miss.unwrap();
    assert_eq!((miss.element.position, miss.wrong.len()), (1, 3));
}

#[rstest]
#[case(NAN, 1.0, "lost-nan")]
#[case(INF, 3e38, "lost-infinity")]
#[case(1.0, NAN, "spurious-nan")]
#[case(0.0, 1e-45, "not-exact")]
#[case(1.0, INF, "spurious-infinity")]
#[case(1.0, 3.0, "outside-bound")]
fn each_kind_of_miss_has_its_rule(#[case] x: f64, #[case] got: f64, #[case] rule: &str) {
    assert_eq!(assessed(|x| x * 2.0, F32, &[x], &[got]).0.miss.unwrap().broken.0.name, rule);
}

#[test]
fn a_wide_ball_fails_what_is_outside_it_but_is_no_evidence() {
    let cancelling: Define = |x| x + 1e6 - 1e6;
    let (some, _) = assessed(cancelling, F32, &[1.0, 100.0], &[1.0, 100.25]);
    assert_eq!((some.evidence(), some.doubt()), (0.5, None));
    assert!((0.69..0.71).contains(&some.share_of_bound.unwrap()), "{some:?}");
    assert!(assessed(cancelling, F32, &[1.0], &[1.0]).0.doubt().unwrap().contains("too wide"));
    assert!(assessed(cancelling, F32, &[1.0], &[2.0]).0.miss.is_some());
    assert!(assessed(|x| x.exp(), F32, &[100.0], &[NAN]).0.doubt().unwrap().contains("overflow"));
}

#[test]
fn an_operation_may_put_its_own_rule_in_place_of_a_ball() {
    let rule = (crate::call::Rule::definition("not-a-probability"), "a softmax lies in [0, 1]");
    let own = |_, ball: Ball, _| (!ball.has_rule()).then_some((rule, Ball::spanning(0.0, 1.0)));
    let result = Tensor::from_values(F32, &[2], &[0.5, NAN]);
    let miss = of_row(
        |x| softmax(x, 0),
        F32,
        &[],
        &[1e38; 2],
        |bounds| bounds.assess(&[&result], own).miss.unwrap(),
    );
    assert_eq!((miss.broken, miss.element.position), (rule, 1));
}
