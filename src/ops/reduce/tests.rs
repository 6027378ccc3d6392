use crate::call::Operation::{self, Cumsum, Max, Mean, Min, Sum, Var};
use crate::call::{Call, Case, Output, Section, Support};
use crate::float::Format;
use crate::ops::testing::{broken_in, by_rows, checks_of, failures, judged, status};
use crate::policy::{Behaviour, Policy};
use crate::tensor::DType::{self, Bf16, F16, F32, F64};
use crate::tensor::Tensor;
use rstest::rstest;

const INFINITY: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// A plain kernel, which adds tiles from left to right. Its fields are the ways in which it may differ.
#[derive(Clone, Copy)]
struct Kernel {
    tile: usize,
    /// Whether the sum is rounded to the dtype after each tile.
    narrow_carry: bool,
    /// Whether a row of this length leaves the element at this index out.
    loses: fn(usize, usize) -> bool,
    /// What a mean divides by, for a row of this length.
    divisor: fn(usize) -> usize,
    /// Whether the variance is E[x²] − E[x]².
    one_pass: bool,
    /// Where the search for a maximum starts. That for a minimum starts from its negation.
    start: f64,
}

const SOUND: Kernel = Kernel {
    tile: 1,
    narrow_carry: false,
    loses: |_, _| false,
    divisor: |length| length,
    one_pass: false,
    start: -INFINITY,
};

impl Kernel {
    fn answer(self, call: &Call) -> Output {
        let storage = call.dtype().unwrap().format().unwrap();
        let working = if storage == Format::F64 { storage } else { Format::F32 };
        let carry = if self.narrow_carry { storage } else { working };
        by_rows(call, |_, row| {
            let length = row.len();
            let read = |at| (!(self.loses)(length, at)).then_some(row[at]);
            let prefixes = |term: &dyn Fn(f64) -> f64| {
                Vec::from_iter((0..length).scan(0.0, |sum, at| {
                    let before = if at % self.tile == 0 { carry.round(*sum) } else { *sum };
                    *sum = working.round(before + working.round(read(at).map_or(0.0, term)));
                    Some(*sum)
                }))
            };
            let sum = |term: &dyn Fn(f64) -> f64| prefixes(term)[length - 1];
            let mean = |term: &dyn Fn(f64) -> f64| {
                working.round(sum(term) / (self.divisor)(length) as f64)
            };
            let largest = |sign: f64| {
                let better = |best: f64, x: f64| if x > best || x.is_nan() { x } else { best };
                sign * (0..length).filter_map(read).map(|x| sign * x).fold(self.start, better)
            };
            vec![match (call.operation().unwrap(), mean(&|x| x)) {
                (Cumsum, _) => return prefixes(&|x| x),
                (Sum, _) => sum(&|x| x),
                (Mean, centre) => centre,
                (Var, centre) if self.one_pass => mean(&|x| x * x) - centre * centre,
                (Var, centre) => mean(&|x| working.round(x - centre).powi(2)),
                (Max, _) => largest(1.0),
                _ => largest(-1.0),
            }]
        })
    }

    /// The checks that it fails on small shapes.
    fn failed(self, dtypes: &[DType], policy: &Policy) -> Vec<(String, String)> {
        let support = Support { dtypes: dtypes.into(), max_size: 130, ..Support::default() };
        let checks =
            Section::Reduce.operations().iter().flat_map(|&own| checks_of(own, support.clone()));
        failures(&Vec::from_iter(checks), 3, policy, |call, _| self.answer(call))
    }
}

#[test]
fn a_plain_kernel_passes() {
    assert_eq!(SOUND.failed(DType::FLOATS, &Policy::default()), []);
}

#[test]
fn narrow_sums_pass_only_where_they_are_declared() {
    let kernel = Kernel { narrow_carry: true, ..SOUND };
    assert_ne!(kernel.failed(&[Bf16], &Policy::default()), []);
    let policy = Policy::allowing(&[Behaviour::NarrowSums], "documented");
    assert_eq!(kernel.failed(&[F16, Bf16], &policy), []);
}

#[rstest]
#[case::a_16_bit_carry("cumsum/integers/f16", Kernel { tile: 1024, narrow_carry: true, ..SOUND })]
#[case::a_16_bit_split("sum/integers/bf16", Kernel { tile: 2048, narrow_carry: true, ..SOUND })]
#[case::an_overflow("sum/overflow/f16", Kernel { tile: 64, narrow_carry: true, ..SOUND })]
#[case::one_term("sum/long/bf16", Kernel { loses: |_, at| at == 77_777, ..SOUND })]
#[case::a_tail("mean/sparse/bf16", Kernel { loses: |n, at| n > 2048 && n % 8 > 0 && at == n - 1, ..SOUND })]
#[case::a_tile_edge("var/sparse/f16", Kernel { loses: |_, at| at % 256 == 255, ..SOUND })]
#[case::padding_counted("mean/dense/f32", Kernel { divisor: |n| n.next_multiple_of(4), ..SOUND })]
#[case::one_pass("var/offset/f16", Kernel { one_pass: true, ..SOUND })]
#[case::a_start_at_zero("min/unique/f32", Kernel { start: 0.0, ..SOUND })]
#[case::a_finite_start("max/limits/f32", Kernel { start: f32::MIN as f64, ..SOUND })]
#[case::a_long_tail("max/long/f16", Kernel { loses: |n, at| n > 1 << 16 && at == n - 1, ..SOUND })]
fn a_subtle_fault_is_caught(#[case] check: &str, #[case] kernel: Kernel) {
    assert!(broken_in(check, &Policy::default(), |call| kernel.answer(call)).is_some());
}

fn status_of(
    (operation, dtype): (Operation, DType),
    x: &[f64],
    result: &[f64],
    declared: &[Behaviour],
) -> String {
    let call = Call::new(operation, [Tensor::from_values(dtype, &[x.len()], x).into(), 0.into()]);
    let policy = Policy::allowing(declared, "documented");
    let judgement = judged(&Case::new([call]), &policy, |call, _| {
        Output::returning(call, [Tensor::from_values(dtype, &call.result_shape().unwrap(), result)])
    });
    status(&judgement.verdict).into()
}

#[rstest]
#[case((Cumsum, F16), &[2048.0, 1.0, 1.0], &[2048.0, 2048.0, 2050.0], "pass")]
#[case((Cumsum, F16), &[2048.0, 1.0, 1.0], &[2048.0, 2048.0, 2048.0], "wrong-sum")]
#[case((Cumsum, F16), &[2048.0, 1.0], &[2048.0, 2050.0], "wrong-sum")]
#[case((Cumsum, F16), &[6e4, 6e4, -6e4], &[6e4, INFINITY, 6e4], "pass")]
#[case((Cumsum, F32), &[1.0, INFINITY, -INFINITY], &[1.0, INFINITY, NAN], "pass")]
#[case((Cumsum, F32), &[1.0, NAN], &[NAN, NAN], "wrong-sum")]
#[case((Sum, F32), &[4194303.0, 1.0], &[4194304.5], "wrong-sum")]
#[case((Sum, F32), &[4194304.0, 1.0], &[4194305.5], "pass")]
#[case((Sum, F32), &[4194304.0, 1.0], &[4194307.0], "outside-bound")]
#[case((Sum, F64), &[4194304.0, 1.0], &[4194305.000000001], "wrong-sum")]
#[case((Sum, F32), &[1e-45, 1e-45], &[0.0], "inconclusive")]
#[case((Sum, F32), &[2_f64.powi(127), 2_f64.powi(127), -(2_f64.powi(127))], &[INFINITY], "inconclusive")]
#[case((Sum, F32), &[1.0, INFINITY], &[NAN], "lost-infinity")]
#[case((Mean, F16), &[6e4, 6e4], &[INFINITY], "spurious-infinity")]
#[case((Var, F32), &[1.0, 3.0], &[1.0], "pass")]
#[case((Var, F32), &[1.0, 3.0], &[2.0], "outside-bound")]
#[case((Var, F32), &[0.1, 0.1], &[-1e-30], "negative-variance")]
#[case((Var, F32), &[-3e38, 3e38], &[-INFINITY], "inconclusive")]
#[case((Var, F32), &[-3e38, 3e38], &[-1.0], "negative-variance")]
#[case((Var, F32), &[1.0, 3.0], &[-INFINITY], "negative-variance")]
#[case((Max, F32), &[1.0, -NAN], &[NAN], "pass")]
#[case((Min, F32), &[1.0, NAN], &[1.0], "lost-nan")]
#[case((Max, F32), &[1.0, 2.0], &[NAN], "not-extreme")]
#[case((Max, F32), &[0.0, -0.0, 0.0], &[-0.0], "pass")]
#[case((Max, F32), &[-1.0, -0.0], &[0.0], "wrong-zero")]
fn single_answers(
    #[case] of: (Operation, DType),
    #[case] x: &[f64],
    #[case] result: &[f64],
    #[case] expected: &str,
) {
    assert_eq!(status_of(of, x, result, &[]), expected);
}

#[rstest]
#[case(Sum, "inconclusive")]
#[case(Max, "pass")]
fn a_subnormal_is_lost_only_where_that_is_declared(
    #[case] operation: Operation,
    #[case] expected: &str,
) {
    let flushed = |declared| status_of((operation, F16), &[1e-6, 0.0], &[0.0], declared);
    assert!(!["pass", "inconclusive"].contains(&&*flushed(&[])));
    assert_eq!(flushed(&[Behaviour::FlushesSubnormals]), expected);
}
