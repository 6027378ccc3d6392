use super::families::sizes;
use super::shapes::{FULL, QUICK};
use super::{SHAPES, is_large, takes_shape};
use crate::call::{Operation, Shape, Support, Variant};
use crate::check::{Check, Profile};
use crate::ops::{checks, testing};
use crate::tensor::{DType, LayoutKind};
use rstest::rstest;

fn checks_of(operation: Operation, support: Support) -> Vec<Check> {
    let support = Support { dtypes: vec![DType::F16, DType::F32], ..support };
    let mut checks = checks(&[Variant { operation, name: "any".into(), support }], Profile::Quick);
    checks.retain(|check| check.mode.dtype == DType::F32 && check.skip_reason().is_none());
    checks
}

fn sized() -> impl Iterator<Item = Operation> {
    Operation::ALL.iter().copied().filter(|&operation| !sizes(operation).extents.is_empty())
}

#[test]
fn every_operation_with_operands_has_sizes() {
    let has_operands = |own: &Operation| own.signature().operands().next().is_some();
    assert!(sized().eq(Operation::ALL.iter().copied().filter(has_operands)));
}

#[test]
fn every_generator_gives_a_users_shape_and_stays_inside_what_is_declared() {
    let narrow =
        Support { layouts: vec![LayoutKind::RowMajor], shapes: Some(2), ..Support::default() };
    for operation in sized() {
        // The extents differ, and each divides those before it, as grouped heads need.
        let extents = sizes(operation).extents;
        let given = extents.iter().zip(
            [[48, 24].as_slice(), &[48, 12, 6, 24], &[2, 6, 3, 48, 24, 16]]
                [(extents.len() - 1) / 2],
        );
        let shape =
            given.fold(Shape::default(), |shape, (&(name, _), &size)| shape.with(name, size));
        let variant = Variant { operation, name: "any".into(), support: Support::default() };
        assert_eq!(takes_shape(&variant, &shape), Ok(()));
        for support in [Support::default(), narrow.clone()] {
            let mut checks =
                checks_of(operation, Support { users_shapes: vec![shape.clone()], ..support });
            checks.retain(|check| check.family.name == SHAPES);
            let check = checks.first().unwrap_or_else(|| panic!("{operation} has no check"));
            for step in
                (0..check.count(Profile::Quick)).flat_map(|index| check.case(0, index).steps)
            {
                let call = step.call;
                assert_eq!((call.validate(), check.variant.support.admit(&call)), (Ok(()), Ok(())));
                let operands = call.operands();
                let has =
                    |size| operands.iter().any(|(_, operand)| operand.shape().contains(&size));
                assert!(shape.iter().all(|(_, size)| has(size)), "{shape}: {call}");
            }
        }
    }
}

#[test]
fn every_borrowed_family_exists() {
    for operation in sized() {
        let checks = checks_of(operation, Support::default());
        assert!(checks.iter().any(|check| is_large(check.family)), "{operation}");
        let section = operation.section().operations().iter();
        let all: Vec<_> =
            section.flat_map(|&own| testing::checks_of(own, Support::default())).collect();
        for start in sizes(operation).families {
            assert!(
                all.iter().any(|check| check.family.name.starts_with(start)),
                "{operation}: {start}"
            );
        }
    }
}

#[test]
fn a_shape_that_rounding_makes_too_large_is_left_out() {
    let (sizes, support) =
        (sizes(Operation::ScaledMatmul), Support { size_multiple: 16, ..Support::default() });
    let longest = |support: &Support| {
        let shapes = sizes.fitted(|sizes| sizes.past_limits(&[21, 24], FULL), support);
        shapes.iter().map(|shape| shape.product("k").ilog2()).max()
    };
    assert_eq!([longest(&Support::default()), longest(&support)], [Some(24), Some(21)]);
}

/// Sizes at which public reports found faults. Each is met exactly, or with `+` reached.
#[rstest]
#[case(Operation::Argmax, "n=151936")]
#[case(Operation::Argmax, "n=16032")]
#[case(Operation::Argmax, "rows=32,n=128256+")]
#[case(Operation::Argmax, "rows=524289+")]
#[case(Operation::Matmul, "k=5120")]
#[case(Operation::Matmul, "m=1,k=7168,n=8")]
#[case(Operation::Matmul, "m=524289,k=1,n=1")]
#[case(Operation::Matmul, "batch=65536+")]
#[case(Operation::Matmul, "m=1024,k=1024+")]
#[case(Operation::Atomics, "adds=524289+")]
fn quick_reaches_the_sizes_of_known_faults(#[case] operation: Operation, #[case] wanted: &str) {
    let sizes = sizes(operation);
    let limits = sizes.past_limits(&[15, 16, 19], QUICK);
    let shapes = [sizes.of_models(), sizes.of_decoding(), sizes.in_pairs(QUICK), limits].concat();
    let least: Shape = wanted.trim_end_matches('+').parse().unwrap();
    let meets = |shape: &Shape| {
        least.iter().all(|(name, size)| match wanted.ends_with('+') {
            true => shape.product(name) >= size,
            false => shape.product(name) == size,
        })
    };
    assert!(shapes.iter().any(meets));
}
