use super::scores::{Row, Scores};
use crate::call::{
    AttentionSupport, Call, Case, Causal, Description, Dims, Failure, Operation, Output, Support,
    Variant,
};
use crate::check::{Check, Judgement, Profile, Verdict};
use crate::ops::smaller_cases;
use crate::ops::testing::{checks_of, judged, status};
use crate::policy::{Behaviour, Policy};
use crate::tensor::{DType, Element, LayoutKind, Tensor};
use rstest::rstest;
use std::collections::HashSet;

const INFINITY: f64 = f64::INFINITY;

/// One head of size 1, with a scale of 1. `mask` has a row for each query.
fn column_call(dtype: DType, [q, k, v]: [&[f64]; 3], mask: &[u64]) -> Call {
    let column = |values: &[f64]| Tensor::from_values(dtype, &[1, 1, values.len(), 1], values);
    let mask = (!mask.is_empty())
        .then(|| Tensor::from_element_bits(Element::Bool, &[1, 1, q.len(), k.len()], mask));
    let [q, k, v] = [q, k, v].map(|values| column(values).into());
    Call::new(Operation::Attention, [q, k, v, mask.into(), false.into(), 1.0.into()])
}

/// The same call of the backward pass, with a gradient of ones.
fn backward(call: &Call) -> Call {
    let q = call.tensor("q");
    let grad = Tensor::from_values(q.dtype(), q.shape(), &vec![1.0; q.elements()]);
    let forward = call.arguments().into_iter().map(|(_, value)| value.map(|&x| x.clone()));
    Call::new(Operation::AttentionBackward, forward.chain([grad.into()]))
}

fn answered(call: &Call, results: &[&[f64]], policy: &Policy) -> Judgement {
    let dtype = call.tensor("q").dtype();
    let forms = call.forms().into_iter().zip(results);
    let results = forms.map(|(form, values)| Tensor::from_values(dtype, &form.shape, values));
    let output = Output::returning(call, results);
    judged(&Case::new([call.clone()]), policy, |_, _| output.clone())
}

fn failure(call: &Call, results: &[&[f64]]) -> Option<Failure> {
    answered(call, results, &Policy::default()).verdict.failure().cloned()
}

/// A step of f16 at 1, and the unit roundoff of f32.
const F16_ULP: f64 = 1.0 / 1024.0;
const F32_UNIT: f64 = f32::EPSILON as f64 / 2.0;

#[rstest]
#[case::exact(DType::F16, [0.0, 201.0], 1.0, "pass")]
#[case::one_ulp(DType::F16, [0.0, 201.0], 1.0 + F16_ULP, "wrong-key")]
#[case::gap_too_small(DType::F16, [0.0, 200.0], 1.0 + F16_ULP, "pass")]
#[case::score_too_large(DType::F16, [0.0, 4100.0], 1.0 + F16_ULP, "pass")]
#[case::within_32u(DType::F32, [0.0, 4096.0], 1.0 + 32.0 * F32_UNIT, "pass")]
#[case::beyond_32u(DType::F32, [0.0, 4096.0], 1.0 + 34.0 * F32_UNIT, "wrong-key")]
#[case::shifted(DType::Bf16, [-60_000.0; 2], 0.0, "outside-bound")]
#[case::huge(DType::Bf16, [2e6; 2], -7.0, "inconclusive")]
#[case::huge_nan(DType::Bf16, [-6e7; 2], f64::NAN, "not-finite")]
#[case::huge_infinity(DType::F32, [2e6; 2], INFINITY, "not-finite")]
#[case::beyond_huge(DType::Bf16, [7e7; 2], f64::NAN, "inconclusive")]
#[case::infinite_key(DType::F32, [-INFINITY, 0.0], f64::NAN, "inconclusive")]
#[case::nan_key(DType::F32, [f64::NAN, 0.0], 1.0, "lost-nan")]
fn the_scores_choose_the_rule(
    #[case] dtype: DType,
    #[case] k: [f64; 2],
    #[case] got: f64,
    #[case] expected: &str,
) {
    let call = column_call(dtype, [&[1.0], &k, &[3.0, 1.0]], &[]);
    assert_eq!(status(&answered(&call, &[&[got]], &Policy::default()).verdict), expected);
}

#[rstest]
#[case(&[], true)]
#[case(&[Behaviour::NarrowIntermediates], false)]
fn a_scale_can_make_narrow_scores_overflow(#[case] allowed: &[Behaviour], #[case] fails: bool) {
    let call = column_call(DType::F16, [&[1.0], &[30_000.0, 29_000.0], &[3.0, 1.0]], &[]);
    let judgement = answered(
        &call.with("scale", 64.0),
        &[&[f64::NAN]],
        &Policy::allowing(allowed, "documented"),
    );
    assert_eq!(judgement.verdict.failure().is_some(), fails);
}

#[rstest]
#[case::overflowing_sum([0.0; 3], [2e38, -2e38, 1.0], false)]
#[case::infinite_value([0.0; 3], [INFINITY, 1.0, 1.0], false)]
#[case::hidden_large_value([0.0; 3], [1.0, 1.0, 3e38], true)]
#[case::hidden_nan_key([0.0, 0.0, f64::NAN], [1.0; 3], false)]
#[case::hidden_infinite_value([0.0; 3], [1.0, 1.0, INFINITY], false)]
fn a_nan_is_wrong_only_where_no_kernel_meets_an_overflow(
    #[case] k: [f64; 3],
    #[case] v: [f64; 3],
    #[case] is_wrong: bool,
) {
    let call = column_call(DType::F32, [&[1.0], &k, &v], &[1, 1, 0]);
    assert_eq!(failure(&call, &[&[f64::NAN]]).is_some(), is_wrong);
}

#[rstest]
#[case(0.0, "zeros")]
#[case(f64::NAN, "NaN")]
#[case(2.0, "other values")]
fn a_blind_row_is_a_trait_and_frees_no_other_row(#[case] blind: f64, #[case] kind: &str) {
    let call = column_call(DType::F32, [&[0.0; 2], &[1.0, -1.0], &[3.0, 1.0]], &[0, 0, 1, 1]);
    let judgement = answered(&call, &[&[blind, 2.0]], &Policy::default());
    assert_eq!((judgement.verdict, &judgement.notes.traits[0].value[..]), (Verdict::Pass, kind));
    assert!(failure(&call, &[&[blind, 2.1]]).is_some());
    // ds is (0.5, -0.5) in the second row, so dq is 1. dk and dv have no rule.
    let anything: &[f64] = &[f64::NAN, 9.0];
    assert_eq!(failure(&backward(&call), &[&[blind, 1.0], anything, anything]), None);
    assert!(failure(&backward(&call), &[&[blind, 1.1], anything, anything]).is_some());
}

/// Two keys to a part, in f16, give the partial outputs 0.686 and -1.125, and then -0.022705. The
/// exact output is -0.022203, and u·Σp|v| is 0.00042.
#[rstest]
#[case(-0.022_705_078_125, false)]
#[case(-0.023_2, true)]
fn rounded_partial_outputs_may_cancel(#[case] got: f64, #[case] is_wrong: bool) {
    let (k, v) =
        ([0.96875, 0.3125, 0.046875, 0.421875], [0.515625, 1.015625, -1.953125, -0.5546875]);
    let call = column_call(DType::F16, [&[1.0], &k, &v], &[]);
    assert_eq!(failure(&call, &[&[got]]).is_some(), is_wrong);
}

#[test]
fn a_wrong_gradient_names_its_result_and_its_key() {
    let call = backward(&column_call(DType::F32, [&[0.0], &[1.0, -1.0], &[3.0, 1.0]], &[]));
    assert_eq!(failure(&call, &[&[1.0], &[0.0; 2], &[0.5; 2]]), None);
    let failure = failure(&call, &[&[1.0], &[0.0; 2], &[0.5, 0.6]]).unwrap();
    assert_eq!((failure.result, &failure.place[..]), (2, "dv[0, 0, 1, 0]"));
    assert!(failure.message.ends_with("at batch 0, kv head 0, key 1"), "{}", failure.message);
}

#[test]
fn q_times_the_scale_may_be_rounded_only_under_narrow_intermediates() {
    let call = column_call(DType::Bf16, [&[1.0], &[0.0, 30.0], &[1.0, 0.0]], &[]);
    // bf16 rounds this scale to 0.30078125.
    let (call, got) = (call.with("scale", 0.3), 1.0 / (1.0 + (30.0 * 0.30078125_f64).exp()));
    let narrow = Policy::allowing(&[Behaviour::NarrowIntermediates], "documented");
    assert!(failure(&call, &[&[got]]).is_some());
    assert_eq!(answered(&call, &[&[got]], &narrow).verdict.failure(), None);
}

#[rstest]
#[case::lost([0.0; 4], 17.0 / 2.0, "query 0: key 1 seems to have been lost")]
#[case::doubled([0.0; 4], 37.0 / 4.0, "key 2 seems to have been counted twice")]
#[case::leaked([0.0; 4], 85.0 / 4.0, "key 3 seems to have leaked through the mask")]
#[case::padded([0.0; 4], 21.0 / 15.0, "keys that pad the last tile seem to have scored 0")]
#[case::read([300.0, 0.0, 0.0, 600.0], 64.0, "points at key 0: the output is the row of v for key 3, which")]
fn a_failure_says_what_seems_to_have_happened(
    #[case] k: [f64; 4],
    #[case] got: f64,
    #[case] words: &str,
) {
    let call = column_call(DType::F32, [&[1.0], &k, &[1.0, 4.0, 16.0, 64.0]], &[1, 1, 1, 0]);
    let message = failure(&call, &[&[got]]).unwrap().message;
    assert!(message.contains(words), "{message}");
}

fn ones(shape: &[usize]) -> Tensor {
    Tensor::from_values(DType::F32, shape, &vec![1.0; shape.iter().product()])
}

fn of_shapes(q: &[usize], k: &[usize], causal: bool) -> Call {
    let [q, k, v] = [q, k, k].map(|shape| ones(shape).into());
    Call::new(Operation::Attention, [q, k, v, None::<Tensor>.into(), causal.into(), 1.0.into()])
}

#[rstest]
#[case(of_shapes(&[1, 3, 1, 1], &[1, 2, 1, 1], false), "no multiple of the 2")]
#[case(of_shapes(&[1, 1, 1, 1], &[1, 0, 1, 1], false), "`k` is empty")]
#[case(of_shapes(&[1, 1, 1 << 15, 1], &[1, 1, 1 << 14, 1], false), "beyond the limit")]
#[case(column_call(DType::F32, [&[1.0]; 3], &[1]).with("causal", true), "takes no mask")]
fn invalid_calls_say_why(#[case] call: Call, #[case] words: &str) {
    let complaint = call.validate().unwrap_err();
    assert!(complaint.contains(words), "{complaint}");
}

#[test]
fn shrinking_cuts_heads_with_their_kv_head_and_queries_with_keys() {
    let attention = AttentionSupport { causal: Causal::Square, ..Default::default() };
    let support = Support { attention, ..Support::default() };
    let variants = vec![Variant { operation: Operation::Attention, name: "a".into(), support }];
    let subject = Description { variants, ..Default::default() };
    let case = Case::new([of_shapes(&[1, 6, 8, 2], &[1, 2, 8, 2], true)]);
    let steps = smaller_cases(&case, &subject).into_iter().map(|build| build().steps.remove(0));
    let fair = steps.filter(|own| own.call.validate().is_ok() && subject.variant_for(own).is_ok());
    let sizes = Vec::from_iter(fair.filter_map(|step| Dims::of(&step.call)));
    assert!(sizes.iter().any(|own| (own.heads, own.kv_heads) == (3, 1)));
    assert!(sizes.iter().any(|own| (own.m, own.n) == (4, 4)));
}

fn check(operation: Operation, family: &str, support: Support) -> Check {
    let mut checks = checks_of(operation, Support { dtypes: vec![DType::Bf16], ..support });
    checks.retain(|check| check.family.name == family);
    checks.swap_remove(0)
}

fn calls(check: &Check, seed: u64) -> impl Iterator<Item = Call> {
    (0..check.count(Profile::Quick)).map(move |index| check.case(seed, index).steps.remove(0).call)
}

#[rstest]
#[case::flash(|own: &mut AttentionSupport| (own.aligned_rows, own.masks, own.causal) = (true, false, Causal::Square))]
#[case::masked(|own: &mut AttentionSupport| (own.aligned_rows, own.grouped_heads, own.causal) = (true, false, Causal::Never))]
#[case::training(|own: &mut AttentionSupport| (own.equal_lengths, own.causal) = (true, Causal::Always))]
#[case::decoding(|own: &mut AttentionSupport| (own.max_queries, own.head_sizes) = (Some(1), vec![8, 40]))]
fn cases_stay_inside_what_is_declared(
    #[case] declare: fn(&mut AttentionSupport),
    #[values(LayoutKind::ALL, &[LayoutKind::RowMajor, LayoutKind::Stepped])]
    layouts: &[LayoutKind],
    #[values(1, 16)] size_multiple: usize,
) {
    let mut support = Support { layouts: layouts.into(), size_multiple, ..Support::default() };
    support.max_size = 70;
    declare(&mut support.attention);
    for call in calls(&check(Operation::AttentionBackward, "shifted", support.clone()), 0) {
        assert_eq!(call.validate().and_then(|()| support.admit(&call)), Ok(()), "{call}");
    }
}

#[test]
fn a_variant_that_compiles_gets_the_same_shapes_in_every_family() {
    let support = Support { shapes: Some(3), max_size: 200, ..Support::default() };
    let mut seen = HashSet::new();
    for family in ["pointer", "blind-rows", "nans"] {
        for call in calls(&check(Operation::AttentionBackward, family, support.clone()), 0) {
            let layouts = call.operands().into_iter().map(|(_, x)| x.layout().clone());
            seen.insert((Vec::from_iter(layouts), call.real("scale").to_bits()));
        }
    }
    assert_eq!(seen.len(), 3);
}

#[test]
fn nearly_every_query_of_the_pointer_family_points() {
    let (mut rows, mut maskable, mut hidden_tops) = (Vec::new(), 0, 0);
    for call in calls(&check(Operation::Attention, "pointer", Support::default()), 0).take(26) {
        let scores = Scores::new(&call);
        let own = scores.rows(f64::MAX);
        for (row, rule) in own.iter().enumerate().step_by(7) {
            let all = scores.of(row);
            let is_beaten = |key: usize| all.iter().any(|&other| other > all[key]);
            hidden_tops += usize::from(matches!(*rule, Row::Points(key) if is_beaten(key)));
            maskable += usize::from(call.flag("causal") || call.optional_tensor("mask").is_some());
        }
        rows.extend(own);
    }
    let pointing = rows.iter().filter(|row| matches!(row, Row::Points(_))).count();
    assert!(pointing * 100 >= rows.len() * 95, "{pointing} of {}", rows.len());
    assert!(hidden_tops * 20 >= maskable, "{hidden_tops} of {maskable}");
}

/// cuDNN's backward pass pads a masked call's keys to a multiple of 128 and scores them 0. Where 64
/// are left over it does not mask those, and exp(0 − logsumexp) overflows in dq.
#[test]
fn padded_keys_that_overflow_the_backward_pass_are_found_on_any_seed() {
    let support = Support { shapes: Some(1), ..Support::default() };
    let check = check(Operation::AttentionBackward, "shifted", support);
    for seed in 0..5 {
        let is_found = calls(&check, seed).take(2).any(|call| {
            let scores = Scores::new(&call);
            let meets = call.optional_tensor("mask").is_some()
                && scores.sizes.n % 128 == 64
                && scores.of(0).iter().all(|&score| score < -95.0);
            let nans = ["q", "k", "v"].map(|like| vec![f64::NAN; call.tensor(like).elements()]);
            let failure = failure(&call, &nans.each_ref().map(Vec::as_slice));
            meets && failure.is_some_and(|own| own.place == "dq[0, 0, 0, 0]")
        });
        assert!(is_found, "seed {seed}");
    }
}
