//! The screen on the device against the host's judge. `ULPWISE_ON` names a GPU to try it on.

use super::{Fault, faults, open};
use crate::call::{Case, Lot, Operation, Outcome, Screened, Subject, SubjectError};
use crate::check::{Check, Profile, Verdict};
use crate::device::Chip;
use crate::ops::{self, screened::Lots};
use crate::policy::Policy;
use crate::subject::SubjectOptions;
use rayon::prelude::*;
use rstest::rstest;

fn options(simulator: &str) -> SubjectOptions {
    let on = std::env::var("ULPWISE_ON").unwrap_or_else(|_| simulator.into());
    SubjectOptions { on: on.parse().unwrap(), ..Default::default() }
}

fn screened_checks(subject: &dyn Subject, operation: Operation) -> Vec<Check> {
    let mut checks = ops::checks(&subject.description().variants, Profile::Quick);
    checks.retain(|check| {
        check.variant.operation == operation
            && check.family.name.starts_with("screened")
            && check.skip_reason().is_none()
    });
    checks
}

/// The templates of some of a check's lots, as one lot.
struct Trial {
    lot: Lot,
    templates: Vec<Case>,
    policy: Policy,
}

impl Trial {
    fn new(subject: &dyn Subject, check: &Check, templates: usize, copies: usize) -> Self {
        let (size, description) = (Lots::of(check).unwrap().size(), subject.description());
        let cases = 0..templates * copies;
        Self {
            lot: Lot { templates: 0..templates, cases, resamples: true, samples: 0 },
            templates: (0..templates).map(|lot| check.case(0, lot * size)).collect(),
            policy: Policy::parse("", &description.policy).unwrap().narrowed_to(description),
        }
    }

    fn run(&self, subject: &mut dyn Subject, lot: &Lot) -> Result<Screened, SubjectError> {
        let steps = self.templates.iter().flat_map(|case| case.clone().into_closed_steps());
        let rules = self.templates.iter().map(|case| ops::screened::rule(lot, case, &self.policy));
        Ok(subject.screen(lot, &Vec::from_iter(steps), &Vec::from_iter(rules))?.unwrap())
    }

    fn flagged(&self, subject: &mut dyn Subject) -> Vec<usize> {
        self.run(subject, &self.lot).unwrap().returned.iter().map(|&(index, _)| index).collect()
    }

    /// The cases that the host's judge fails when all come back. An input that the device has made
    /// with other bits than the host counts as changed.
    fn failed(&self, subject: &mut dyn Subject) -> Vec<usize> {
        let lot = Lot { samples: self.lot.cases.len(), ..self.lot.clone() };
        let returned = self.run(subject, &lot).unwrap().returned;
        assert_eq!(returned.len(), lot.cases.len(), "{:?}", returned[0].1);
        let fails = |(index, last): (usize, Option<Outcome>)| {
            let case = lot.case(&self.templates[lot.template_of(index)], index);
            let outcomes = Lot::outcomes(&case, last.expect("every sample comes back"));
            matches!(ops::judge(&case, &outcomes, &self.policy).verdict, Verdict::Fail(_))
                .then_some(index)
        };
        returned.into_iter().filter_map(fails).collect()
    }
}

#[rstest]
fn right_outputs_pass_both_the_screen_and_the_judge(
    #[values(Operation::Argmin, Operation::Atomics, Operation::Matmul)] operation: Operation,
) {
    let mut subject = open(&options("sim32")).unwrap();
    let checks = screened_checks(subject.as_ref(), operation);
    assert!(!checks.is_empty());
    for check in checks {
        let trial = Trial::new(subject.as_ref(), &check, 8, 3);
        let found = [trial.flagged(subject.as_mut()), trial.failed(subject.as_mut())];
        assert!(found.iter().all(Vec::is_empty), "{}: {found:?}", check.id());
    }
}

#[test]
fn copies_differ_and_keep_their_templates_layout() {
    let subject = open(&options("sim32")).unwrap();
    let check = screened_checks(subject.as_ref(), Operation::Matmul).pop().unwrap();
    let templates = Lots::of(&check).unwrap().lot(0..8192).unwrap().templates.len();
    let a = |copy: usize| {
        let case = check.case(0, copy * templates);
        case.steps.last().unwrap().call.operands()[0].1.clone()
    };
    let [template, first, second] = [0, 1, 2].map(a);
    assert!(template != first && first != second && first.layout() == template.layout());
    assert!(template.changed_guards(&first).is_empty());
    assert!(first.bits().iter().all(|bits| template.bits().contains(bits)));
}

#[rstest]
#[case::deaf_to_values("wrong += rank > best || (rank == best && index < chosen);")]
#[case::deaf_to_guards("sums.balance += bits != own.initial(job.buffer[i], position);")]
fn a_screen_that_passes_the_planted_error_ends_the_run(#[case] lost_line: &str) {
    let folder = tempfile::tempdir().unwrap();
    let edited = include_str!("../../../kernels/screen.cu").replace(lost_line, "");
    std::fs::write(folder.path().join("screen.cu"), edited).unwrap();
    let options = SubjectOptions { kernels: Some(folder.path().into()), ..options("sim32") };
    let mut subject = open(&options).unwrap();
    let check = screened_checks(subject.as_ref(), Operation::Argmax).pop().unwrap();
    let trial = Trial::new(subject.as_ref(), &check, 8, 2);
    let error = trial.run(subject.as_mut(), &trial.lot).unwrap_err();
    assert!(error.to_string().contains("spoiled on purpose"), "{error}");
}

/// How many cases the judge fails under `fault`, and how many of those the screen flags.
fn caught(fault: &Fault) -> Option<[usize; 2]> {
    let chip = Chip::simulated().into_iter().find(|chip| fault.shows_on(chip))?;
    let options = options(&format!("sim:{}", chip.architecture));
    let mut subject = open(&SubjectOptions { fault: Some(fault.name.clone()), ..options }).unwrap();
    let is_simulated = subject.description().simulated;
    let mut counts = [0; 2];
    for check in screened_checks(subject.as_ref(), fault.operation) {
        let trial = Trial::new(subject.as_ref(), &check, 16, if is_simulated { 3 } else { 8 });
        let (flagged, failed) = (trial.flagged(subject.as_mut()), trial.failed(subject.as_mut()));
        // Only the simulator lets a race end the same way twice.
        let is_flagged = |index: &&usize| flagged.contains(index);
        let both = failed.iter().filter(is_flagged).count();
        assert!(!is_simulated || both == failed.len(), "{} in {}", fault.name, check.id());
        counts = [counts[0] + failed.len(), counts[1] + both];
    }
    Some(counts)
}

#[test]
#[ignore = "compiles each fault"]
fn the_screen_flags_every_fault_that_the_judge_fails() {
    let stride = std::env::var("ULPWISE_FAULT_STRIDE").map_or(1, |text| text.parse().unwrap());
    let mut faults = faults();
    faults.retain(|fault| {
        [Operation::Argmax, Operation::Argmin, Operation::Atomics, Operation::Matmul]
            .contains(&fault.operation)
            && fault.profile == Profile::Quick
            && fault.status.is_none()
    });
    let flagged = |fault: &Fault| {
        let [failed, flagged] = caught(fault)?;
        eprintln!("{}: the judge fails {failed}, and the screen flags {flagged}", fault.name);
        assert!(flagged > 0 || failed == 0, "{}", fault.name);
        Some(flagged)
    };
    let faults = faults.par_iter().step_by(stride).with_max_len(1);
    assert!(faults.filter_map(flagged).sum::<usize>() > 0);
}
