use crate::call::probe::{Inputs, Probe, Screen};
use crate::call::{Call, Case, Operation, Output, Pace, Section, Support, Witness};
use crate::check::{ByInput, Judgement, Profile, Verdict};
use crate::float::Format;
use crate::ops::testing::{checks_of, failures, judged};
use crate::policy::Behaviour::{self, *};
use crate::policy::Policy;
use crate::policy::elementwise::Function;
use crate::tensor::DType::{self, Bf16, F16, F32, F64};
use crate::tensor::Tensor;
use Operation::*;
use rayon::prelude::*;
use rstest::rstest;
use std::collections::BTreeSet;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn allowing(behaviours: &[Behaviour]) -> Policy {
    Policy::allowing(behaviours, "documented")
}

/// The host's libm, and other routes than the references take.
fn sound(operation: Operation, x: f64, y: f64) -> f64 {
    match operation {
        Exp => x.exp(),
        Exp2 => x.exp2(),
        Expm1 => x.exp_m1(),
        Log => x.ln(),
        Log2 => x.log2(),
        Log1p => x.ln_1p(),
        Sin => x.sin(),
        Cos => x.cos(),
        Tan => x.tan(),
        Tanh => x.tanh(),
        Rsqrt => 1.0 / x.sqrt(),
        Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Silu => x / (1.0 + (-x).exp()),
        Gelu => x / 2.0 * (1.0 + pxfm::f_erf(x / 2_f64.sqrt())),
        FloorDivide => {
            ((x - x % y) / y).round() - f64::from(x % y != 0.0 && (x < 0.0) != (y < 0.0))
        }
        Sqrt => x.sqrt(),
        Add => x + y,
        Mul => x * y,
        Div => x / y,
        // The host's library has no other, and policy/elementary.rs checks this one.
        Erf => pxfm::f_erf(x),
        _ => panic!("give {operation} a route of its own here"),
    }
}

fn answer(call: &Call, function: impl Fn(f64, f64) -> f64) -> Output {
    let (x, y) = (call.tensor("x"), call.operands().last().unwrap().1.values());
    let values = Vec::from_iter(x.values().into_iter().zip(y).map(|(x, y)| function(x, y)));
    Output::returning(call, [Tensor::from_values(x.dtype(), x.shape(), &values)])
}

/// The families that `function` fails, with the simulator's few cases.
fn failed(
    (operation, dtype): (Operation, DType),
    behaviours: &[Behaviour],
    function: impl Fn(f64, f64) -> f64,
) -> Vec<String> {
    let support = Support { dtypes: vec![dtype], pace: Pace::Simulated, ..Support::default() };
    let checks = checks_of(operation, support);
    let failures = failures(&checks, 3, &allowing(behaviours), |call, _| answer(call, &function));
    failures.iter().map(|(id, _)| id.split('/').nth(1).unwrap().into()).collect()
}

#[rstest]
fn a_sound_library_passes(#[values(F16, Bf16, F32, F64)] dtype: DType) {
    Section::Elementwise.operations().par_iter().for_each(|&operation| {
        let failed = failed((operation, dtype), &[], |x, y| sound(operation, x, y));
        assert_eq!(failed, [""; 0], "{operation}");
    });
}

#[rstest]
fn every_16_bit_input_is_tried(
    #[values(F16, Bf16)] dtype: DType,
    #[values(None, Some(1))] shapes: Option<usize>,
) {
    let operations = Section::Elementwise.operations().par_iter();
    operations.filter(|&&operation| Function::of(operation).is_unary()).for_each(|&operation| {
        let mut tried = vec![false; 1 << 16];
        for check in
            checks_of(operation, Support { dtypes: vec![dtype], shapes, ..Support::default() })
        {
            let steps = check.case(0, 0).steps.into_iter();
            steps
                .flat_map(|step| step.call.tensor("x").bits())
                .for_each(|bits| tried[bits as usize] = true);
        }
        assert_eq!(tried.iter().position(|tried| !tried), None, "{operation}");
    });
}

#[rstest]
#[case(F32, 2 * 255)]
#[case(F64, 2 * 2047)]
fn every_binade_of_both_signs_is_tried(#[case] dtype: DType, #[case] finite_binades: usize) {
    let format = dtype.format().unwrap();
    let checks = checks_of(Sin, Support { dtypes: vec![dtype], ..Support::default() });
    let steps = checks.iter().flat_map(|check| check.case(0, 0).steps);
    let inputs = steps.flat_map(|step| step.call.tensor("x").bits());
    let finite = inputs.filter(|&bits| format.decode(bits).is_finite());
    let binades = BTreeSet::from_iter(finite.map(|bits| bits >> format.fraction_bits));
    assert_eq!(binades.len(), finite_binades);
}

#[test]
fn one_declared_shape_costs_one_compile() {
    let mut layouts = BTreeSet::new();
    for check in
        checks_of(Div, Support { dtypes: vec![F32], shapes: Some(1), ..Support::default() })
    {
        for step in
            (0..check.count(Profile::Quick).min(4)).flat_map(|index| check.case(0, index).steps)
        {
            layouts
                .extend(step.call.operands().iter().map(|(_, own)| format!("{:?}", own.layout())));
        }
    }
    assert_eq!(layouts.len(), 1, "{layouts:?}");
}

fn flush(value: f64) -> f64 {
    if value.abs() < Format::F32.min_normal() { 0.0_f64.copysign(value) } else { value }
}

fn fast_exp(x: f64, _: f64) -> f64 {
    (x as f32 * std::f32::consts::LOG2_E).exp2().into()
}

fn fast_wave(wave: fn(f64) -> f64, x: f64) -> f64 {
    let turns = x as f32 * (1.0 / std::f32::consts::TAU);
    (wave(f64::from(turns.fract()) * std::f64::consts::TAU) * 4e6).round() / 4e6
}

fn silu_in_f16(x: f64, _: f64) -> f64 {
    let round = |value| Format::F16.round(value);
    x * round(1.0 / round(1.0 + round((-x).exp())))
}

type Kernel = fn(f64, f64) -> f64;

#[rstest]
#[case::a_flushed_operand(Tanh, F32, |x, _| flush(x).tanh(), &["subnormals"])]
#[case::a_flushed_result(Exp, F32, |x: f64, _| flush(x.exp()), &["underflow"])]
#[case::one_short_interval(Tanh, F32, |x: f64, _| x.tanh() + 1e-6 * f64::from((0.55..0.57).contains(&x)), &["normal"])]
#[case::early_overflow(Exp, F64, |x: f64, _| if x > 709.7 { INF } else { x.exp() }, &["overflow"])]
#[case::a_short_reduction(Cos, F32, |x: f64, _| (x % std::f64::consts::TAU).cos(), &["huge"])]
#[case::a_clamp(Tanh, F16, |x: f64, _| x.min(20.0).tanh(), &["nans"])]
#[case::a_guard_at_zero(Log, Bf16, |x: f64, _| if x == 0.0 { -1e38 } else { x.ln() }, &["poles"])]
#[case::an_absolute_value(Log2, F16, |x: f64, _| if x < -1.0 && x > -INF { 0.0 } else { x.log2() }, &["outside-domain"])]
#[case::ties_away(Add, F32, |x, y| Format::F32.round_with(x + y, crate::float::Rounding::NearestAway), &["ties"])]
#[case::a_rounded_quotient(FloorDivide, F64, |x: f64, y: f64| if x / y == 0.0 { sound(FloorDivide, x, y) } else { (x / y).floor() }, &["near-integers"])]
#[case::a_clamped_exponent(Silu, F32, |x: f64, _| if x < -90.0 && x > -1e3 { x * 1e-38 } else { sound(Silu, x, x) }, &["underflow"])]
fn a_fault_fails_the_family_of_its_values(
    #[case] operation: Operation,
    #[case] dtype: DType,
    #[case] kernel: Kernel,
    #[case] families: &[&str],
) {
    let failed = failed((operation, dtype), &[], kernel);
    // Some classes overlap, such as a tie between subnormals.
    let is_plain = |family: &String| ["tails", "layouts", "normal"].contains(&family.as_str());
    assert!(families.iter().all(|&family| failed.iter().any(|own| own == family)), "{failed:?}");
    // Sums of plain values often tie too.
    let is_special = !matches!(families, ["normal" | "ties"]) && operation != Silu;
    assert!(!is_special || !failed.iter().any(is_plain), "{failed:?}");
}

#[rstest]
#[case(Rsqrt, F32, FlushesSubnormals, |x, _| 1.0 / flush(x).sqrt())]
#[case(Log, Bf16, FlushesSubnormals, |x, _| flush(x).ln())]
#[case(Mul, F32, FlushesSubnormals, |x, y| flush(flush(x) * flush(y)))]
#[case(Div, F32, FlushesSubnormals, |x, y| flush(flush(x) / flush(y)))]
#[case(FloorDivide, F32, FlushesSubnormals, |x, y| sound(FloorDivide, flush(x), flush(y)))]
#[case(Exp, F32, ApproximateMath, fast_exp)]
#[case(Sin, F32, ApproximateMath, |x, _| fast_wave(f64::sin, x))]
#[case(Sin, Bf16, ApproximateMath, |x, _| fast_wave(f64::sin, x))]
#[case(Tan, F32, ApproximateMath, |x, _| fast_wave(f64::sin, x) / fast_wave(f64::cos, x))]
#[case(Tanh, F16, ApproximateMath, |x: f64, _| x.tanh() * if x.is_finite() { 0.99952 } else { 1.0 })]
#[case(Div, F32, ApproximateMath, |x: f64, y: f64| if y.abs() > 9e37 { x * 0.0 * y.signum() } else { x / y })]
#[case(Silu, F16, NarrowIntermediates, silu_in_f16)]
fn a_departure_fails_unless_it_is_declared(
    #[case] operation: Operation,
    #[case] dtype: DType,
    #[case] behaviour: Behaviour,
    #[case] kernel: Kernel,
) {
    assert_ne!(failed((operation, dtype), &[], kernel), [""; 0]);
    assert_eq!(failed((operation, dtype), &[behaviour], kernel), [""; 0]);
}

fn one(operation: Operation, dtype: DType, values: &[f64], behaviours: &[Behaviour]) -> Judgement {
    let mut tensors =
        Vec::from_iter(values.iter().map(|&value| Tensor::from_values(dtype, &[1], &[value])));
    let result = tensors.pop().unwrap();
    let call = Call::new(operation, tensors.into_iter().map(Into::into));
    judged(&Case::new([call]), &allowing(behaviours), |call, _| {
        Output::returning(call, [result.clone()])
    })
}

/// One ULP of f32 at 1.
const ULP: f64 = f32::EPSILON as f64;

/// The values are the operands, then the result.
#[rstest]
#[case(Exp2, F32, &[0.0, 1.0 + 6.0 * ULP], &[], None)]
#[case(Exp2, F32, &[0.0, 1.0 + 7.0 * ULP], &[], Some("outside-limit"))]
#[case(Exp2, F32, &[0.0, 1.0 + 3.0 * ULP], &[OpenclMathLimits], None)]
#[case(Exp2, F32, &[0.0, 1.0 + 4.0 * ULP], &[OpenclMathLimits], Some("outside-limit"))]
#[case(Exp2, F32, &[0.0, 1.0 + 2.0 * ULP], &[CudaMathLimits], None)]
#[case(Exp2, F32, &[0.0, 1.0 + 3.0 * ULP], &[CudaMathLimits], Some("outside-limit"))]
#[case(Exp2, F64, &[0.0, 1.0 + 2.0 * f64::EPSILON], &[CudaMathLimits], Some("outside-limit"))]
#[case(Div, F32, &[3.0, 2.0, 1.5 + ULP], &[CudaMathLimits], Some("outside-limit"))]
#[case(Div, F32, &[3.0, 2.0, 1.5 + 5.0 * ULP], &[], None)]
#[case(Div, F32, &[3.0, 2.0, 1.5 + 6.0 * ULP], &[], Some("outside-limit"))]
#[case(Div, F64, &[f64::MAX, 1.0 - f64::EPSILON, f64::MAX], &[], None)]
#[case(Div, F64, &[f64::MAX, 0.9, f64::MAX], &[], Some("lost-infinity"))]
#[case(Div, F16, &[1.0, -0.0, INF], &[], Some("lost-infinity"))]
#[case(Div, F16, &[0.0, 0.0, 0.0], &[], Some("lost-nan"))]
#[case(Tanh, F32, &[INF, 1.0 - ULP / 2.0], &[], Some("not-exact"))]
#[case(Tanh, F32, &[100.0, NAN], &[], Some("spurious-nan"))]
#[case(Tanh, F32, &[1e-40, 0.0], &[], Some("subnormal-flushed"))]
#[case(Tanh, F32, &[1e-40, 0.0], &[ApproximateMath], Some("subnormal-flushed"))]
#[case(Tanh, F32, &[1e-40, 5e-41], &[FlushesSubnormals], Some("outside-limit"))]
#[case(Tanh, F32, &[1e-37, 0.0], &[FlushesSubnormals], Some("outside-limit"))]
#[case(Tanh, F32, &[20.0, 0.9994], &[ApproximateMath], Some("outside-limit"))]
#[case(Exp, F32, &[1.0, std::f64::consts::E * (1.0 + 8.0 * ULP)], &[ApproximateMath], Some("outside-limit"))]
#[case(Rsqrt, F32, &[1e-40, INF], &[], Some("subnormal-flushed"))]
#[case(Add, F16, &[2048.0, 1.0, 2050.0], &[], Some("misrounded"))]
#[case(Add, F16, &[2050.0, 1.0, 2052.0], &[], None)]
#[case(FloorDivide, F64, &[1.0, 0.1, 9.0], &[], None)]
#[case(FloorDivide, F64, &[1.0, 0.1, 10.0], &[], Some("wrong-floor"))]
#[case(FloorDivide, F64, &[-1e-300, 1e300, -1.0], &[], None)]
#[case(Silu, F16, &[-11.45, -0.0], &[], Some("spurious-zero"))]
#[case(Silu, F16, &[11.45, INF], &[], Some("spurious-infinity"))]
#[case(Silu, F32, &[-90.0, -0.0], &[], None)]
#[case(Silu, F32, &[-90.0, -2e-37], &[], Some("wrong-tail"))]
#[case(Silu, F32, &[-INF, NAN], &[], None)]
#[case(Gelu, F32, &[-INF, 0.0], &[], None)]
#[case(Gelu, F32, &[-INF, -INF], &[], Some("wrong-tail"))]
#[case(Sigmoid, F64, &[-800.0, NAN], &[], Some("wrong-tail"))]
#[case(Gelu, F32, &[3e38, 3e38], &[], None)]
#[case(Gelu, F32, &[3e38, INF], &[], None)]
#[case(Gelu, F32, &[3e38, NAN], &[], Some("wrong-tail"))]
#[case(Gelu, F64, &[1.7e308, 0.0], &[], Some("wrong-tail"))]
fn single_results(
    #[case] operation: Operation,
    #[case] dtype: DType,
    #[case] values: &[f64],
    #[case] behaviours: &[Behaviour],
    #[case] rule: Option<&str>,
) {
    let verdict = one(operation, dtype, values, behaviours).verdict;
    assert_eq!(verdict.failure().map(|failure| failure.rule.as_str()), rule);
}

#[rstest]
#[case(F32, &[1.0, 0.0, 7.0])]
#[case(F32, &[INF, 2.0, 7.0])]
#[case(F32, &[1048576.0, 1.0, 7.0])]
#[case(F16, &[4.0, 2.0, 7.0])]
fn floor_divide_has_no_rule_for_these(#[case] dtype: DType, #[case] values: &[f64]) {
    assert!(matches!(one(FloorDivide, dtype, values, &[]).verdict, Verdict::Inconclusive(_)));
}

#[test]
fn a_failure_names_its_operands_and_a_pass_its_error() {
    let verdict = one(Exp2, F32, &[0.0, 1.0 + 7.0 * ULP], &[]).verdict;
    let failure = verdict.failure().unwrap();
    assert_eq!(failure.expected, "about 1.0, for exp2(0.0 (0x00000000))");
    let Some(Witness::Within { high_bits, .. }) = failure.witness else { panic!("no range") };
    assert_eq!(f64::from_bits(high_bits) as f32, (1.0 + 6.0 * ULP) as f32);
    assert_eq!(one(Exp2, F32, &[0.0, 1.0 + 2.0 * ULP], &[]).notes.metrics[0].value, 2.0);
    assert_eq!(one(Sin, F32, &[-0.0, 0.0], &[]).notes.traits[0].value, "lost");
}

/// A sweep of sqrt whose device reports `row` for its one run, and `planted` for the planted error.
fn swept(row: [u64; 4], planted: f32, behaviours: &[Behaviour]) -> Judgement {
    let inputs = Inputs { operation: Sqrt, element: F32.into(), first: row[1] & !0xff, count: 10 };
    let canary = [1024, Screen::PLANTED.start, planted.to_bits().into(), 2_f64.sqrt().to_bits()];
    let rows = Tensor::from_bits(DType::I64, &[2, 4], &[row, canary].concat());
    let case = Case::new([Call::Probe(Probe::Inputs(inputs))]);
    judged(&case, &allowing(behaviours), |call, _| Output::returning(call, [rows.clone()]))
}

const FOUR: u64 = 0x4080_0000;
const TWO: u64 = 0x4000_0000;

#[rstest]
#[case([10, FOUR, TWO + 6, 2_f64.to_bits()], 1.5, None)]
#[case([10, FOUR, TWO + 7, 2_f64.to_bits()], 1.5, Some("outside-limit"))]
#[case([9, FOUR, TWO, 2_f64.to_bits()], 1.5, Some("sweep-incomplete"))]
#[case([10, FOUR + 10, TWO, 2_f64.to_bits()], 1.5, Some("sweep-incomplete"))]
#[case([10, FOUR, TWO, 2.0000001_f64.to_bits()], 1.5, Some("sweep-reference"))]
#[case([10, FOUR, TWO, 2_f64.to_bits()], 2_f32.sqrt(), Some("sweep-blind"))]
fn the_host_judges_what_a_sweep_reports(
    #[case] row: [u64; 4],
    #[case] planted: f32,
    #[case] rule: Option<&str>,
) {
    assert_eq!(
        swept(row, planted, &[]).verdict.failure().map(|failure| failure.rule.as_str()),
        rule
    );
}

#[test]
fn a_sweep_notes_its_largest_error_and_cannot_see_past_a_flush() {
    let notes = swept([10, FOUR, TWO + 2, 2_f64.to_bits()], 1.5, &[]).notes;
    let metric = &notes.metrics[0];
    assert_eq!(
        (metric.name, metric.value, metric.size),
        (ByInput::METRIC, 2.0, Some(FOUR as usize))
    );
    assert_eq!(notes.traits[0].value, "4.0 (0x40800000)");
    let flushed =
        swept([10, 1, 0, Format::F32.decode(1).sqrt().to_bits()], 1.5, &[FlushesSubnormals]);
    assert!(matches!(flushed.verdict, Verdict::Inconclusive(_)));
}
