//! Every generator, at every pace: a GPU's and a framework's cases are drawn nowhere else in CI.

use rayon::prelude::*;
use rstest::rstest;
use std::collections::HashSet;
use ulpwise::call::{Description, Operation, Pace, Support, Variant};
use ulpwise::check::{Check, Profile};
use ulpwise::subject::native::catalogue;

/// Only the screened families have more, and those are copies of their first.
const MAX_CASES: usize = 4096;

fn library(shapes: Option<usize>) -> Vec<Variant> {
    let mut support = Support::default();
    (support.pace, support.tf32_switch, support.shapes) = (Pace::PerCall, true, shapes);
    let variant =
        |&operation| Variant { operation, name: "default".into(), support: support.clone() };
    Operation::ALL.iter().map(variant).collect()
}

#[rstest]
#[case::gpu(catalogue())]
#[case::library(library(None))]
#[case::compiler(library(Some(3)))]
#[ignore = "generates the whole quick profile three times"]
fn every_case_is_valid_and_most_are_admitted(#[case] variants: Vec<Variant>) {
    let (mut checks, mut seen) = (ulpwise::ops::checks(&variants, Profile::Quick), HashSet::new());
    // Variants that declare the same get the same cases.
    let stream = |check: &Check| {
        format!(
            "{} {} {} {:?}",
            check.variant.operation, check.family.name, check.mode, check.variant.support
        )
    };
    checks.retain(|check| check.skip_reason().is_none() && seen.insert(stream(check)));
    let subject = Description { variants, ..Default::default() };
    checks.par_iter().for_each(|check| {
        let (count, mut admitted) = (check.count(Profile::Quick).min(MAX_CASES), 0);
        for index in 0..count {
            let steps = check.case(0, index).steps;
            steps
                .iter()
                .for_each(|step| assert_eq!(step.call.validate(), Ok(()), "{}", check.id()));
            let mut calls = steps.iter().filter(|step| step.call.operation().is_some());
            admitted += usize::from(calls.all(|step| subject.variant_for(step).is_ok()));
        }
        assert!(2 * admitted > count, "{}: {admitted} of {count}", check.id());
    });
}
