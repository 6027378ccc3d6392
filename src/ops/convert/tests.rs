use super::pair::Pair;
use crate::call::probe::{Inputs, Probe};
use crate::call::{Call, Case, Operation, Output, Support};
use crate::check::{Check, Verdict};
use crate::ops::testing::{checks_of, failures, judged};
use crate::policy::{Behaviour, Policy};
use crate::tensor::{DType, Element, Tensor};
use rstest::rstest;
use std::collections::BTreeSet;

const F16: Element = Element::Of(DType::F16);
const BF16: Element = Element::Of(DType::Bf16);
const F32: Element = Element::Of(DType::F32);
const F64: Element = Element::Of(DType::F64);
const I32: Element = Element::Of(DType::I32);
const I64: Element = Element::Of(DType::I64);

fn checks(part_of_id: &str) -> Vec<Check> {
    let mut checks = checks_of(Operation::Convert, Support::default());
    checks.retain(|check| check.id().contains(part_of_id));
    assert!(!checks.is_empty());
    checks
}

fn answer(call: &Call, convert: impl Fn(Pair, u64) -> u64) -> Output {
    let (x, to) = (call.tensor("x"), call.element("dtype"));
    let bits = x.map_bits(|bits| convert(Pair { from: x.element(), to }, bits));
    Output::returning(call, [Tensor::from_element_bits(to, x.shape(), &bits)])
}

#[rstest]
#[case(F64, (-65488.00000000001_f64).to_bits(), F16, -65504.0)]
#[case(I32, u64::from(-1_067_450_369_i32 as u32), BF16, -1_069_547_520.0)]
#[case(I64, (1 << 60) + (1 << 36) + 1, F32, ((1_u64 << 60) + (1 << 37)) as f64)]
#[case(I64, 1 << 63, F64, i64::MIN as f64)]
#[case(I64, u64::MAX >> 1, F64, -(i64::MIN as f64))]
#[case(F16, 0x7c00, Element::E5m2, f64::INFINITY)]
#[case(Element::E4m3Fnuz, 0x7f, Element::E4m3, 240.0)]
fn known_answers(
    #[case] from: Element,
    #[case] bits: u64,
    #[case] to: Element,
    #[case] value: f64,
) {
    assert_eq!(to.decode(Pair { from, to }.rounded(bits)), value);
}

#[test]
fn the_processor_and_the_half_crate_pass() {
    let convert = |Pair { from, to }, bits: u64| {
        let single = match from {
            I64 => bits as i64 as f32,
            I32 => bits as i32 as f32,
            _ => from.decode(bits) as f32,
        };
        u64::from(if to == F32 {
            single.to_bits()
        } else {
            half::bf16::from_f32(single).to_bits().into()
        })
    };
    let checks = [checks("-to-f32/"), checks("-to-bf16/f32/")].concat();
    assert_eq!(failures(&checks, 3, &Policy::default(), |call, _| answer(call, convert)), []);
}

#[rstest]
#[case("normal-to-e4m3/f16", 1 << 16)]
#[case("normal-e5m2-to-f32/f32", 1 << 8)]
fn the_first_cases_of_a_pair_hold_every_narrow_input(#[case] id: &str, #[case] count: usize) {
    let first_cases =
        checks(id.trim_start_matches("normal")).into_iter().map(|check| check.case(0, 0));
    let steps = first_cases.flat_map(|case| case.steps);
    assert_eq!(
        BTreeSet::from_iter(steps.flat_map(|step| step.call.tensor("x").bits())).len(),
        count
    );
}

#[test]
fn a_detour_fails_only_its_own_family_and_wherever_it_can_go_wrong() {
    let detour = |pair: Pair, bits| pair.rounded_twice(bits).unwrap_or(pair.rounded(bits));
    let checks = [checks("/f64/"), checks("/i32/"), checks("/i64/")].concat();
    let failed = failures(&checks, 1, &Policy::default(), |call, _| answer(call, detour));
    let pairs = ["f16/f64", "bf16/f64", "bf16/i32", "bf16/i64", "f32/i64"].map(String::from);
    let pairs = pairs.into_iter().chain(Element::FP8.iter().map(|to| format!("{to}/f64")));
    let expected = pairs
        .map(|pair| (format!("convert/rounded-twice-to-{pair}/default"), "rounded-twice".into()));
    assert_eq!(BTreeSet::from_iter(failed), BTreeSet::from_iter(expected));
}

fn verdict(calls: &[(&[f64], &[u64])], to: Element, allowed: &[Behaviour]) -> Verdict {
    let call = |(x, _): &(&[f64], _)| {
        Call::new(
            Operation::Convert,
            [Tensor::from_values(DType::F32, &[x.len()], x).into(), to.into()],
        )
    };
    let mut results =
        calls.iter().map(|(_, bits)| Tensor::from_element_bits(to, &[bits.len()], bits));
    let policy = Policy::allowing(allowed, "documented");
    judged(&Case::new(calls.iter().map(call)), &policy, |call, _| {
        Output::returning(call, results.next())
    })
    .verdict
}

const INF: f64 = f64::INFINITY;

#[rstest]
#[case(&[1e6, -1e6, INF], Element::E4m3, &[0x7e, 0xfe, 0x7f], None, None)]
#[case(&[1e6, -1e6, INF], Element::E4m3, &[0x7f, 0x7f, 0x7e], None, None)]
#[case(&[1e6, 1e7], Element::E4m3, &[0x7e, 0x7f], Some("mixed-overflow"), None)]
#[case(&[-1e6], Element::E4m3, &[0x7e], Some("misrounded"), None)]
#[case(&[1e6], Element::E5m2, &[0x7f], Some("misrounded"), None)]
#[case(&[1e6], F16, &[0x7bff], Some("misrounded"), None)]
#[case(&[INF], Element::E5m2, &[0x7b], Some("infinity-lost"), Some(Behaviour::SaturatesInfinity))]
#[case(&[INF], F16, &[0x7bff], Some("infinity-lost"), None)]
#[case(&[f64::NAN], Element::E4m3Fnuz, &[0x7f], Some("nan-lost"), None)]
#[case(&[-0.0], Element::E4m3, &[0], Some("zero-sign"), None)]
#[case(&[-0.0], Element::E4m3Fnuz, &[0], None, None)]
#[case(&[-0.0], Element::E4m3Fnuz, &[0x80], Some("misrounded"), None)]
#[case(&[1e-6], F16, &[0], Some("subnormal-flushed"), Some(Behaviour::FlushesSubnormals))]
fn single_answers(
    #[case] x: &[f64],
    #[case] to: Element,
    #[case] got: &[u64],
    #[case] rule: Option<&str>,
    #[case] excused_by: Option<Behaviour>,
) {
    let broken = |allowed: &[Behaviour]| {
        verdict(&[(x, got)], to, allowed).failure().map(|own| own.rule.clone())
    };
    assert_eq!(broken(&[]).as_deref(), rule);
    for behaviour in [Behaviour::SaturatesInfinity, Behaviour::FlushesSubnormals] {
        assert_eq!(broken(&[behaviour]).as_deref(), rule.filter(|_| excused_by != Some(behaviour)));
    }
}

#[test]
fn overflows_must_agree_from_one_call_to_the_next() {
    let verdict = verdict(&[(&[1e6], &[0x7e]), (&[1e6], &[0x7f])], Element::E4m3, &[]);
    assert_eq!(
        verdict.failure().map(|own| (own.rule.as_str(), own.step)),
        Some(("mixed-overflow", 1))
    );
}

/// Of the inputs from 1 to 1.125, those up to the midpoint 1.0625 give 0x38 and the rest 0x39.
#[rstest]
#[case(0x3f88_0000, 0, 0x3f90_0000, None)]
#[case(0x3f88_0001, 0, 0x3f90_0000, Some("misrounded"))]
#[case(0x3f88_0000, 0, 0x3f8f_ffff, Some("sweep-incomplete"))]
#[case(0x3f88_0000, 1, 0x3f90_0000, Some("sweep-incomplete"))]
fn a_sweep_is_judged_by_the_ends_of_its_bins(
    #[case] edge: u64,
    #[case] gap: u64,
    #[case] last: u64,
    #[case] rule: Option<&str>,
) {
    let (operation, element, first) = (Operation::Convert, Element::E4m3, 0x3f80_0000);
    let call = Call::Probe(Probe::Inputs(Inputs { operation, element, first, count: 0x10_0001 }));
    let mut bins = [[1, 0]; 256];
    (bins[0x38], bins[0x39]) = ([first, edge], [edge + 1 + gap, last]);
    let bins = Tensor::from_bits(DType::I64, &Inputs::BINS, bins.as_flattened());
    let judged = judged(&Case::new([call]), &Policy::default(), |call, _| {
        Output::returning(call, [bins.clone()])
    });
    assert_eq!(judged.verdict.failure().map(|failure| failure.rule.as_str()), rule);
}
