//! What every row of the table of operations must bring along.

use std::collections::BTreeSet;
use ulpwise::call::{Operation, SavedCase, Support, Variant};
use ulpwise::check::{Check, Profile};
use ulpwise::ops::checks;
use ulpwise::subject::native::{catalogue, faults};

const MANUAL: &str = include_str!("../docs/checks.md");
const NUMPY: &str = include_str!("../adapters/subjects/numpy_subject.py");

fn checks_of(operation: Operation, support: Support) -> Vec<Check> {
    let mut checks =
        checks(&[Variant { operation, name: "default".into(), support }], Profile::Quick);
    checks.retain(|check| check.skip_reason().is_none());
    checks
}

#[test]
fn each_has_families_a_kernel_a_numpy_function_and_a_place_in_the_manual() {
    let (kernels, function) = (catalogue(), |name| match name {
        "atomics" => "index_add",
        "expm" => "matrix_exp",
        "rng" => "uniform",
        other => other,
    });
    for &operation in Operation::ALL {
        let name = operation.name();
        assert!(!checks_of(operation, Support::default()).is_empty(), "{name} has no family");
        assert!(kernels.iter().any(|own| own.operation == operation), "{name} has no kernel");
        assert!(
            NUMPY.contains(&format!("\"{}\":", function(name))),
            "{name} is not in numpy_subject.py"
        );
        assert!(MANUAL.contains(&format!("`{name}`")), "{name} is not in docs/checks.md");
    }
}

#[test]
fn each_kernel_file_has_planted_faults() {
    let root = glob::Pattern::escape(env!("CARGO_MANIFEST_DIR"));
    let files = glob::glob(&format!("{root}/kernels/*.cu")).unwrap().map(Result::unwrap);
    // The screen is no kernel under test. A fault in it ends the run, as its own tests show.
    for file in files.filter(|file| !file.ends_with("screen.cu")) {
        let own =
            file.with_file_name("faults").join(file.file_name().unwrap()).with_extension("toml");
        assert!(std::fs::read_to_string(&own).unwrap().contains("[[fault]]"), "{own:?}");
    }
    let all = checks(&catalogue(), Profile::Exhaustive);
    for fault in faults() {
        let catches = |check: &Check| {
            check.variant.operation == fault.operation
                && check.family.name.starts_with(&fault.family)
        };
        assert!(all.iter().any(catches), "no check is there to catch {}", fault.name);
    }
}

#[test]
fn ids_are_distinct() {
    let ids: Vec<_> = checks(&catalogue(), Profile::Exhaustive).iter().map(Check::id).collect();
    assert_eq!(BTreeSet::from_iter(&ids).len(), ids.len());
}

/// A picky variant gets only cases that it declares, and each comes back from its file as it was.
#[test]
fn cases_are_valid_declared_and_saved_whole() {
    let mut picky = Support::default();
    (picky.size_multiple, picky.max_size, picky.axes) = (4, 40, vec![Some(-1)]);
    (picky.ranks, picky.layouts) = (vec![2], vec![ulpwise::tensor::LayoutKind::RowMajor]);
    for &operation in Operation::ALL {
        let mut seen = BTreeSet::new();
        let mut checks = checks_of(operation, picky.clone());
        checks.retain(|check| seen.insert(check.family.about));
        for (check, index) in
            checks.iter().flat_map(|check| [0, 1, 2, 7].map(|index| (check, index)))
        {
            let saved =
                SavedCase { case: check.case(0, index), check: Some(check.id()), rule: None };
            let own =
                saved.case.steps.iter().filter(|step| step.call.operation() == Some(operation));
            for call in own.map(|step| &step.call) {
                assert_eq!(picky.admit(call), Ok(()), "{}: {call}", check.id());
            }
            let read = SavedCase::from_bytes(&check.id(), &saved.to_bytes().unwrap());
            assert!(read.unwrap() == saved, "{}", check.id());
        }
    }
}
