//! Inputs on which a shipped library or compiler was wrong, with their right values, put to every
//! variant of our kernels on the best device present.

use approx::assert_abs_diff_eq;
use rstest::rstest;
use std::sync::{LazyLock, mpsc};
use ulpwise::call::{Call, Case, Extreme, Operation, Outcome, Step};
use ulpwise::check::Verdict;
use ulpwise::policy::Policy;
use ulpwise::subject::{self, SubjectOptions};
use ulpwise::tensor::DType::{self, *};
use ulpwise::tensor::{Arrangement, Tensor};

/// The name of each variant that took a call, and its result (for `index_add`, `dst`).
type Results = Vec<(String, Tensor)>;
/// The case of each variant that took a call, and what came back.
type Answers = Vec<(Case, Vec<Outcome>)>;
type Request = (Call, mpsc::Sender<(Answers, Policy)>);

/// One subject serves all the tests, so that its kernels compile once.
fn serve(requests: mpsc::Receiver<Request>) {
    let on = std::env::var("ULPWISE_ON").map_or(Default::default(), |name| name.parse().unwrap());
    let mut subject = subject::open(&SubjectOptions { on, ..Default::default() }).unwrap();
    let description = subject.description().clone();
    let policy = Policy::parse("built-in", &description.policy).unwrap().narrowed_to(&description);
    for (call, reply) in requests {
        let takers = description.variants.iter().filter(|variant| {
            Some(variant.operation) == call.operation() && variant.support.admit(&call).is_ok()
        });
        let run = |name: String| {
            let steps = vec![Step { call: call.clone(), variant: Some(name) }];
            ulpwise::runner::execute(subject.as_mut(), Case { steps, lead_in: 0 }).unwrap()
        };
        let answers = takers.map(|variant| variant.name.clone()).map(run).collect();
        reply.send((answers, policy.clone())).unwrap();
    }
}

fn results(call: Call) -> Results {
    static SERVER: LazyLock<mpsc::Sender<Request>> = LazyLock::new(|| {
        let (sender, requests) = mpsc::channel();
        std::thread::spawn(move || serve(requests));
        sender
    });
    let (reply, answer) = mpsc::channel();
    SERVER.send((call.clone(), reply)).unwrap();
    let ((answers, policy), mut results) = (answer.recv().unwrap(), Results::new());
    assert!(!answers.is_empty(), "no variant took the call");
    for (case, outcomes) in answers {
        let name = case.steps[0].variant.clone().unwrap();
        let verdict = |policy| ulpwise::ops::judge(&case, &outcomes, policy).verdict;
        assert_eq!(verdict(&policy), Verdict::Pass, "{name}: {call}");
        let Outcome::Done(output) = &outcomes[0] else { unreachable!("it passed") };
        let result = call.result_shape().and(output.result.clone());
        // Where a variant needs its documented departure, no one value is right. On gfx90a that
        // is so for every variant that multiplies an f16 subnormal.
        if verdict(&Policy::default()) == Verdict::Pass {
            results.push((name, result.unwrap_or_else(|| output.operands[0].clone())));
        }
    }
    results
}

#[track_caller]
fn assert_gives(call: Call, right: &[f64]) {
    for (variant, result) in results(call) {
        let bits: Vec<_> = right.iter().map(|&value| result.dtype().encode(value)).collect();
        assert_eq!(result.bits(), bits, "{variant} gave {:?}", result.values());
    }
}

fn vector(dtype: DType, values: &[f64]) -> Tensor {
    Tensor::from_values(dtype, &[values.len()], values)
}

fn argmax(x: Tensor, axis: Option<usize>) -> Call {
    Call::ArgExtreme { extreme: Extreme::Max, x, axis, blocking: None }
}

#[rstest]
#[case::nan_first(&[f64::NAN, 3.0], 0.0)]
#[case::nan_last(&[3.0, f64::NAN], 1.0)]
#[case::negative_nan(&[3.0, -f64::NAN], 1.0)]
#[case::zeros_are_equal(&[-0.0, 0.0], 0.0)]
#[case::all_negative(&[-3.0, -1.0, -2.0], 1.0)]
#[case::first_tie(&[1.0, 7.0, 7.0], 1.0)]
fn argmax_of(#[values(F16, Bf16, F32, F64)] dtype: DType, #[case] x: &[f64], #[case] index: f64) {
    assert_gives(argmax(vector(dtype, x), Some(0)), &[index]);
}

#[test]
fn argmax_of_a_transposed_view_counts_in_logical_order() {
    let bits: Vec<_> = (0..16).map(|at| F32.encode(if at == 9 { 5.0 } else { 0.0 })).collect();
    let transposed = Arrangement { order: vec![1, 0], ..Arrangement::row_major(2) };
    assert_gives(argmax(Tensor::arranged(F32, &[4, 4], &transposed, &bits, &[0]), None), &[9.0]);
}

#[rstest]
#[case::neighbours_keep_their_sign(&[-0.0; 4], &[2.0], &[1.0], &[-0.0, -0.0, 1.0, -0.0])]
#[case::last_of_an_odd_length(&[1.0, 1.0, 1.0], &[2.0], &[1.0], &[1.0, 1.0, 2.0])]
#[case::two_adds_to_one_cell(&[1.0, 1.0], &[0.0, 0.0, 1.0], &[2.0, 4.0, 8.0], &[7.0, 9.0])]
fn index_add(
    #[values(F16, Bf16, F32, F64)] dtype: DType,
    #[case] dst: &[f64],
    #[case] index: &[f64],
    #[case] values: &[f64],
    #[case] after: &[f64],
) {
    let (dst, index, values) = (vector(dtype, dst), vector(I64, index), vector(dtype, values));
    assert_gives(Call::IndexAdd { dst, index, values }, after);
}

#[rstest]
#[case::products_beyond_f16(F16, &[300.0, -300.0], &[300.0, 300.0], 0.0)]
#[case::subnormal_input(F16, &[1.0 / 32768.0], &[1024.0], 1.0 / 32.0)]
#[case::result_rounds_to_nearest(Bf16, &[1.75], &[1.0078125], 1.765625)]
#[case::f32_is_not_tf32(F32, &[1.0], &[1.0 + 1.0 / 4096.0], 1.0 + 1.0 / 4096.0)]
fn dot_product(#[case] dtype: DType, #[case] a: &[f64], #[case] b: &[f64], #[case] right: f64) {
    let (a, b) = (
        Tensor::from_values(dtype, &[1, a.len()], a),
        Tensor::from_values(dtype, &[b.len(), 1], b),
    );
    for (variant, result) in results(Call::Matmul { a, b }) {
        assert_eq!(result.values(), [right], "{variant}");
    }
}

fn rotation(angle: f64) -> [f64; 4] {
    [angle.cos(), -angle.sin(), angle.sin(), angle.cos()]
}

#[rstest]
#[case::small_rotation(F64, [0.0, -0.04, 0.04, 0.0], rotation(0.04), 1e-15)]
#[case::large_rotation(F32, [0.0, -7.75, 7.75, 0.0], rotation(7.75), 1e-5)]
#[case::stiff_diagonal(F64, [0.0, 0.0, 0.0, -2000.0], [1.0, 0.0, 0.0, 0.0], 1e-15)]
#[case::strongly_negative(F32, [-1e6, 0.0, 0.0, -1e6], [0.0; 4], 0.0)]
fn matrix_exp(
    #[case] dtype: DType,
    #[case] a: [f64; 4],
    #[case] right: [f64; 4],
    #[case] within: f64,
) {
    for (_, result) in results(Call::MatrixExp { a: Tensor::from_values(dtype, &[2, 2], &a) }) {
        assert_abs_diff_eq!(result.values()[..], right[..], epsilon = within);
    }
}

#[rstest]
#[case::torch_rounds_f64_twice(vector(F64, &[-65488.00000000001]), F16, -65504.0)]
#[case::torch_and_cupy_round_i32_twice(vector(I32, &[-1067450369.0]), Bf16, -1069547520.0)]
fn a_conversion_rounds_once(#[case] x: Tensor, #[case] dtype: DType, #[case] right: f64) {
    assert_gives(Call::new(Operation::Convert, [x.into(), dtype.into()]), &[right]);
}

#[rstest]
#[case::torch_puts_a_negative_nan_first(&[-f64::NAN, 1.0], &[1.0, -f64::NAN])]
#[case::triton_loses_a_nan(&[f64::INFINITY, 3.0, f64::NAN, -1.0], &[-1.0, 3.0, f64::INFINITY, f64::NAN])]
fn a_sort_puts_nans_last(#[case] row: &[f64], #[case] right: &[f64]) {
    assert_gives(Call::new(Operation::Sort, [vector(F32, row).into()]), right);
}
