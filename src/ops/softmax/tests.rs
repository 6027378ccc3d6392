use crate::call::{Call, Case, Operation, Output, Section, Support, Witness};
use crate::check::{Judgement, Verdict};
use crate::float::Format;
use crate::ops::testing::{broken_in, by_rows, checks_of, failures, judged, status};
use crate::policy::{Behaviour, Policy};
use crate::tensor::{DType, Tensor};
use rstest::rstest;

const INFINITY: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// A plain kernel, which adds from left to right. Its fields are the ways in which it may differ.
#[derive(Clone, Copy)]
struct Kernel {
    /// Whether each step but a partial sum is rounded to the dtype.
    narrow_steps: bool,
    narrow_sums: bool,
    /// Whether a row of this length leaves the element at this index out of its statistics.
    loses: fn(usize, usize) -> bool,
    /// The element that it reads beyond a row of this length, if any.
    padding: fn(usize) -> Option<f64>,
    eps: fn(f64) -> f64,
    /// Whether it computes the row with this number.
    reaches: fn(usize) -> bool,
}

const SOUND: Kernel = Kernel {
    narrow_steps: false,
    narrow_sums: false,
    loses: |_, _| false,
    padding: |_| None,
    eps: |eps| eps,
    reaches: |_| true,
};

impl Kernel {
    fn answer(self, call: &Call) -> Output {
        let (operation, storage) =
            (call.operation().unwrap(), call.dtype().unwrap().format().unwrap());
        let working = if storage == Format::F64 { storage } else { Format::F32 };
        let rounding = |narrow| move |value| if narrow { storage } else { working }.round(value);
        let (step, partial) = (rounding(self.narrow_steps), rounding(self.narrow_sums));
        let [weight, bias] =
            ["weight", "bias"].map(|name| call.optional_tensor(name).map(Tensor::values));
        by_rows(call, |number, row| {
            let length = row.len();
            let read = (0..length).filter(|&at| !(self.loses)(length, at)).map(|at| row[at]);
            let read = read.chain((self.padding)(length));
            let sum =
                |term: &dyn Fn(f64) -> f64| read.clone().fold(0.0, |sum, x| partial(sum + term(x)));
            if !(self.reaches)(number) {
                return vec![0.0; length];
            }
            let Some(weight) = &weight else {
                let shift = read.clone().fold(-INFINITY, f64::max);
                let power = |x: f64| step(step(x - shift).exp());
                let total = step(sum(&power));
                let log = |x: f64| step(x - shift) - step(total.ln());
                let result = |&x: &f64| {
                    if operation == Operation::Softmax { power(x) / total } else { log(x) }
                };
                return row.iter().map(result).collect();
            };
            let mean = if bias.is_some() { step(sum(&|x| x) / length as f64) } else { 0.0 };
            let variance = step(sum(&|x| step(step(x - mean).powi(2))) / length as f64);
            let scale = step(1.0 / step(variance + (self.eps)(call.real("eps"))).sqrt());
            let weighted = |at: usize| step(step(step(row[at] - mean) * scale) * weight[at]);
            (0..length)
                .map(|at| weighted(at) + bias.as_ref().map_or(0.0, |bias| bias[at]))
                .collect()
        })
    }

    /// The checks that it fails on small shapes.
    fn failed(self, dtypes: &[DType], policy: &Policy) -> Vec<(String, String)> {
        let support = Support { dtypes: dtypes.into(), max_size: 130, ..Support::default() };
        let checks =
            Section::Softmax.operations().iter().flat_map(|&own| checks_of(own, support.clone()));
        failures(&Vec::from_iter(checks), 4, policy, |call, _| self.answer(call))
    }
}

#[test]
fn a_plain_kernel_passes() {
    assert_eq!(SOUND.failed(DType::FLOATS, &Policy::default()), []);
}

#[rstest]
#[case(Kernel { narrow_steps: true, ..SOUND }, Behaviour::NarrowIntermediates)]
#[case(Kernel { narrow_sums: true, ..SOUND }, Behaviour::NarrowSums)]
fn narrow_arithmetic_passes_only_where_it_is_declared(
    #[case] kernel: Kernel,
    #[case] declared: Behaviour,
) {
    assert_ne!(kernel.failed(&[DType::Bf16], &Policy::default()), []);
    assert_eq!(
        kernel.failed(&[DType::F16, DType::Bf16], &Policy::allowing(&[declared], "documented")),
        []
    );
}

#[rstest]
#[case::a_tail("softmax/peaks/bf16", Kernel { loses: |n, at| n > 2048 && n % 8 > 0 && at == n - 1, ..SOUND })]
#[case::a_tile_edge("rms_norm/sparse/bf16", Kernel { loses: |_, at| at % 256 == 255, ..SOUND })]
#[case::an_even_split("layer_norm/sparse/f16", Kernel { loses: |n, at| n > 512 && at == n.div_ceil(2), ..SOUND })]
#[case::a_vocabulary("softmax/long/f32", Kernel { loses: |_, at| at >= 1 << 17, ..SOUND })]
#[case::zero_padding("log_softmax/shifted/f32", Kernel { padding: |n| (n % 4 > 0).then_some(0.0), ..SOUND })]
#[case::a_sum_in_f16("log_softmax/long/f16", Kernel { narrow_steps: true, ..SOUND })]
#[case::a_fixed_eps("layer_norm/eps/bf16", Kernel { eps: |_| 1e-5, ..SOUND })]
#[case::an_eps_in_f32("rms_norm/eps/f64", Kernel { eps: |eps| f64::from(eps as f32), ..SOUND })]
#[case::a_short_grid("rms_norm/grid-limits/f32", Kernel { reaches: |row| row < 1 << 19, ..SOUND })]
fn a_subtle_fault_is_caught(#[case] check: &str, #[case] kernel: Kernel) {
    assert!(broken_in(check, &Policy::default(), |call| kernel.answer(call)).is_some());
}

fn judgement(operation: Operation, dtype: DType, x: &[f64], result: &[f64]) -> Judgement {
    let vector = |values: &[f64]| Tensor::from_values(dtype, &[values.len()], values);
    let call = match operation {
        Operation::RmsNorm => {
            Call::new(operation, [vector(x).into(), vector(&vec![1.0; x.len()]).into(), 0.0.into()])
        }
        _ => Call::new(operation, [vector(x).into(), 0.into()]),
    };
    judged(&Case::new([call]), &Policy::default(), |call, _| {
        Output::returning(call, [vector(result)])
    })
}

#[rstest]
#[case(Operation::Softmax, &[1.0, 1.0, -INFINITY], &[0.5, 0.5, 0.0], "pass")]
#[case(Operation::Softmax, &[1.0, 1.0, -INFINITY], &[0.5, 0.5, 1e-44], "not-masked")]
#[case(Operation::Softmax, &[3e38, -INFINITY], &[1.0, 1e-44], "not-masked")]
#[case(Operation::LogSoftmax, &[1.0, -INFINITY], &[0.0, -3e38], "not-masked")]
#[case(Operation::Softmax, &[1.0, 1.0], &[0.5, 0.50001], "outside-bound")]
#[case(Operation::Softmax, &[1.0], &[1.0000001], "out-of-range")]
#[case(Operation::Softmax, &[3e38, -3e38], &[1.0, 0.0], "inconclusive")]
#[case(Operation::Softmax, &[3e38, -3e38], &[NAN, 0.0], "out-of-range")]
#[case(Operation::Softmax, &[NAN, -INFINITY], &[NAN, 0.0], "lost-nan")]
#[case(Operation::Softmax, &[INFINITY, 1.0, -INFINITY], &[NAN, 7.0, NAN], "inconclusive")]
#[case(Operation::Softmax, &[-INFINITY, -INFINITY], &[0.5, 0.5], "inconclusive")]
#[case(Operation::RmsNorm, &[NAN, 0.0], &[NAN, 0.0], "lost-nan")]
#[case(Operation::RmsNorm, &[3.0, -3.0], &[1.0, -1.0], "pass")]
#[case(Operation::RmsNorm, &[], &[], "pass")]
fn single_answers(
    #[case] operation: Operation,
    #[case] x: &[f64],
    #[case] result: &[f64],
    #[case] expected: &str,
) {
    let verdict = judgement(operation, DType::F32, x, result).verdict;
    assert_eq!(status(&verdict), expected);
}

#[test]
fn the_log_softmax_of_65536_zeros_is_finite_in_f16() {
    let verdict = |got| {
        judgement(Operation::LogSoftmax, DType::F16, &[0.0; 1 << 16], &[got; 1 << 16]).verdict
    };
    assert_eq!(verdict(-11.09), Verdict::Pass);
    let witness = verdict(-INFINITY).failure().unwrap().witness.clone();
    assert!(matches!(witness, Some(Witness::Within { position: 0, .. })));
}

#[test]
fn a_masked_row_is_a_trait_and_no_evidence() {
    let Judgement { verdict, notes } =
        judgement(Operation::Softmax, DType::F32, &[-INFINITY], &[0.0]);
    assert!(matches!(verdict, Verdict::Inconclusive(_)));
    assert_eq!((notes.traits[0].name, notes.traits[0].value.as_str()), ("masked-row", "0"));
}
