use super::is_giant;
use crate::call::probe::Giant;
use crate::call::{Call, Case, Operation, Support, Variant};
use crate::check::{Check, Profile};
use crate::ops::checks;
use crate::ops::testing::{judged, returning};
use crate::policy::Policy;
use crate::tensor::{DType, Tensor};
use rstest::rstest;

fn giant_checks(support: Support) -> Vec<Check> {
    let support = Support {
        dtypes: vec![DType::F16, DType::Bf16, DType::I64],
        giant_elements: Some(1 << 33),
        ..support
    };
    let variant = |&operation| Variant { operation, name: "any".into(), support: support.clone() };
    let variants = Vec::from_iter(Operation::ALL.iter().map(variant));
    let mut all = checks(&variants, Profile::Exhaustive);
    all.retain(|check| is_giant(check.family) && check.skip_reason().is_none());
    all
}

#[rstest]
#[case::everything(Support::default(), 37)]
#[case::vectors(Support { ranks: vec![1], size_multiple: 8, ..Support::default() }, 21)]
#[case::batches(Support { ranks: vec![3], ..Support::default() }, 36)]
#[case::compiled(Support { shapes: Some(1), size_multiple: 2, ..Support::default() }, 37)]
fn every_case_is_declared_and_passes_a_limit(#[case] support: Support, #[case] count: usize) {
    let checks = giant_checks(support);
    assert_eq!(checks.len(), count);
    for check in checks {
        for index in 0..check.count(Profile::Exhaustive) {
            let (case, id) = (check.case(0, index), check.id());
            for step in &case.steps {
                assert_eq!(step.call.validate(), Ok(()), "{id}");
                assert_eq!(check.variant.support.admit(&step.call), Ok(()), "{id}");
            }
            let limit = Giant::LIMITS[index.min(1)];
            assert!((limit + 1..1 << 33).contains(&case.elements()), "case {index} of {id}");
        }
    }
}

/// Row r of the block has its maximum at r.
#[rstest]
#[case::right(|row| row % 3, None)]
#[case::wraps(|row| row % (1 << 20) % 3, Some("result[1048576]"))]
#[case::stops(|row| if row < 1 << 19 { row % 3 } else { 0 }, Some("result[524288]"))]
fn a_failure_names_its_row_in_the_whole_result(
    #[case] answer: fn(usize) -> usize,
    #[case] place: Option<&str>,
) {
    let values = Vec::from_iter((0..3 * 4096).map(|at| f64::from(at % 4097 == 0)));
    let x = Tensor::from_values(DType::F16, &[3, 4096], &values);
    let giant = Giant::new(Call::new(Operation::Argmax, [x.into(), 1.into()]), (1 << 20) + 1);
    let indices = Vec::from_iter(giant.sample().into_iter().flatten().map(|it| answer(it) as u64));
    let result = Tensor::from_bits(DType::I64, &[indices.len()], &indices);
    let answered = judged(&Case::new([giant.into()]), &Policy::default(), |call, _| {
        returning(call, Some(result.clone()))
    });
    assert_eq!(answered.verdict.failure().map(|failure| failure.place.as_str()), place);
}
