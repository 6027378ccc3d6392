//! Decides whether a failing case has a cause that is known already, without shrinking it.
//!
//! The test is a *control*: the same case with the cause's trigger taken away. If that passes, the
//! failure is explained. If it still fails, something else is wrong too, and the control stands in
//! for the case from then on.

use super::condition::{Feature, Trigger};
use super::features::Calls;
use super::symptom::Symptom;
use crate::call::{Case, Description, Failure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// How many of a batch's cases that fail alike, and have about so many `elements`, get a control.
/// One fault often fails most cases, and the rest are then taken to have the same cause.
const fn controls_of_a_kind(elements: usize) -> usize {
    if elements < 1024 { 4 } else { 1 }
}

/// One fault, as far as its inputs and its symptom can tell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    /// The operation or the user's formula that has the fault, as in a check's id.
    pub operation: String,
    /// What an input needs for it to show.
    pub trigger: Trigger,
    pub(crate) symptom: Symptom,
    /// Set once its controls have proved unreliable. It then explains every failure with its
    /// symptom in its dtypes and variants.
    pub(crate) takes_all: bool,
}

impl Cause {
    pub(crate) fn new(operation: &str, trigger: Trigger, failure: &Failure) -> Self {
        let operation = operation.into();
        Self { operation, trigger, symptom: Symptom::of(failure), takes_all: false }
    }

    /// Whether `other` is no more than another sighting of it.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.operation == other.operation
            && self.trigger.covers(&other.trigger)
            && self.trigger.unites(&self.symptom, &other.symptom)
    }

    /// Whether a case that meets it costs a worker.
    pub(crate) fn is_fatal(&self) -> bool {
        [Failure::CRASH, Failure::TIMEOUT].contains(&self.symptom.rule.as_str())
    }

    /// Whether its trigger is a feature that can be taken away from a case.
    pub(crate) fn is_avoidable(&self) -> bool {
        !self.takes_all && !self.trigger.is_vague() && !self.trigger.has(Feature::Plain)
    }

    fn calls<'a>(&'a self, subject: &'a Description) -> Calls<'a> {
        Calls { operation: &self.operation, subject }
    }

    fn is_met_by(&self, case: &Case, subject: &Description) -> bool {
        let mut conditions =
            self.trigger.conditions().filter(|it| !self.takes_all || it.feature.is_scope());
        conditions.all(|condition| self.calls(subject).meets(case, condition))
    }

    /// `case` without the trigger, if it has the trigger and that can be taken away.
    pub(crate) fn avoided_in(&self, case: &Case, subject: &Description) -> Option<Case> {
        self.is_met_by(case, subject).then(|| self.taken_from(case, subject))?
    }

    fn taken_from(&self, case: &Case, subject: &Description) -> Option<Case> {
        let mut removable =
            self.trigger.conditions().filter(|it| self.is_avoidable() && !it.feature.is_scope());
        removable.find_map(|condition| self.calls(subject).without(case, condition, 0))
    }

    fn may_explain(&self, (case, failure): &(Case, Failure), subject: &Description) -> bool {
        let symptom = Symptom::of(failure);
        // A kernel that is wrong on plain inputs also breaks the rules about special ones.
        let fits = self.trigger.unites(&self.symptom, &symptom)
            || self.is_tested_on_plain_inputs() && self.symptom.resembles(&symptom);
        // Its control would be the case again, and the search for a new cause tries that anyway.
        let needs_retry = failure.is_timeout() && self.trigger.has(Feature::Sometimes);
        fits && !needs_retry && self.is_met_by(case, subject)
    }

    /// Such a cause has no trigger to take away. Its control has plain inputs, and must fail too.
    fn is_tested_on_plain_inputs(&self) -> bool {
        self.trigger.has(Feature::Plain) && !self.takes_all && !self.is_fatal()
    }

    fn control(&self, case: &Case, subject: &Description, way: usize) -> Option<Case> {
        if self.is_tested_on_plain_inputs() {
            self.calls(subject).plain(case, way, false)
        } else if self.trigger.has(Feature::Sometimes) && !self.takes_all {
            Some(case.clone())
        } else {
            self.taken_from(case, subject)
        }
    }

    /// Causes whose controls change a case least are tried first.
    fn rank(&self) -> impl Ord {
        (
            !self.is_avoidable(),
            self.takes_all,
            self.trigger.conditions().next().map(|it| it.feature),
        )
    }
}

/// What is known about a failing case.
#[derive(Clone, Debug)]
pub(crate) enum Explanation {
    /// The cause at this position explains it, and made it break this rule.
    Known(usize, String),
    /// It still fails, so, without the triggers of the known causes.
    New(Box<(Case, Failure)>),
}

/// A failing case of which some causes have been ruled out.
struct Open {
    /// Its position among the failures.
    at: usize,
    failing: (Case, Failure),
    /// The causes that are still to be tried, the next one last, each with a way to make its control.
    untried: Vec<(usize, usize)>,
    /// Those whose trigger or symptom did not fit. They get another turn if the case changes.
    passed_over: Vec<(usize, usize)>,
}

impl Open {
    fn next_cause(&mut self, causes: &[Cause], subject: &Description) -> Option<(usize, usize)> {
        while let Some(next) = self.untried.pop() {
            if causes[next.0].may_explain(&self.failing, subject) {
                return Some(next);
            }
            self.passed_over.push(next);
        }
        None
    }
}

/// Explains the `failures` of one operation by known `causes`. `run` says how each of some
/// controls fails, if it does.
///
/// Only the explanations up to the first new one are reliable.
pub(crate) fn explain<E>(
    (operation, causes): (&str, &[Cause]),
    subject: &Description,
    failures: Vec<(Case, Failure)>,
    mut run: impl FnMut(Vec<Case>) -> Result<Vec<Option<Failure>>, E>,
) -> Result<Vec<Explanation>, E> {
    let mut untried = Vec::new();
    for (id, cause) in causes.iter().enumerate().filter(|(_, it)| it.operation == operation) {
        // On a few plain values a faulty kernel is often right by luck.
        untried.extend(
            (0..if cause.is_tested_on_plain_inputs() { 4 } else { 1 }).map(|way| (id, way)),
        );
    }
    untried.sort_by_key(|&(id, way)| std::cmp::Reverse((causes[id].rank(), id, way)));
    let begin = |(at, failing)| Open { at, failing, untried: untried.clone(), passed_over: vec![] };
    let mut open = Vec::from_iter(failures.into_iter().enumerate().map(begin));
    let mut explained = vec![None; open.len()];
    while !open.is_empty() {
        let next = open.into_par_iter().map(|mut it| (it.next_cause(causes, subject), it));
        let (mut tested, mut kinds) = (Vec::new(), HashMap::<_, usize>::new());
        for (next, it) in next.collect::<Vec<_>>() {
            let Some((id, way)) = next else {
                explained[it.at] = Some(Explanation::New(it.failing.into()));
                continue;
            };
            let rule = it.failing.1.rule.clone();
            explained[it.at] = Some(Explanation::Known(id, rule.clone()));
            let elements = it.failing.0.elements();
            let seen = kinds.entry((id, rule, (elements + 1).ilog2() / 2)).or_default();
            *seen += 1;
            tested.extend((*seen <= controls_of_a_kind(elements)).then_some((id, way, it)));
        }
        let control = |(id, way, it): (usize, usize, Open)| {
            Some((causes[id].control(&it.failing.0, subject, way)?, (&causes[id], it)))
        };
        let (controls, tested): (Vec<_>, Vec<_>) =
            tested.into_par_iter().filter_map(control).unzip();
        let results = if controls.is_empty() { Vec::new() } else { run(controls.clone())? };
        open = Vec::new();
        for ((control, result), (cause, mut it)) in controls.into_iter().zip(results).zip(tested) {
            match result {
                _ if cause.is_tested_on_plain_inputs() => {
                    let fails_alike =
                        result.is_some_and(|it| Symptom::of(&it).is_like(&cause.symptom));
                    open.extend((!fails_alike).then_some(it));
                }
                Some(failure) => {
                    it.failing = (control, failure);
                    it.untried.extend(it.passed_over.drain(..).rev());
                    open.push(it);
                }
                None => {}
            }
        }
    }
    Ok(explained.into_iter().flatten().collect())
}
