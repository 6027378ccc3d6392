//! Gives each case that stops a job a cause: one that the run knows, or else a new finding.

use super::dispatch::Suspect;
use super::event::{Example, Failing, Finding};
use super::failures::{FailingCase, avoiding};
use super::history::History;
use super::job::Job;
use super::slot::WorkerSlot;
use super::trials::Trials;
use crate::call::{Description, Failure};
use crate::ops::screened::Lots;
use crate::policy::Behaviour;
use crate::trigger::{Cause, Explanation, Feature, Symptom};
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The most new causes that are looked for in one case.
const MAX_CAUSES_OF_A_CASE: usize = 3;
/// Past this many findings of one operation, further failures are told apart by their rule only.
const MAX_FINDINGS: usize = 48;
/// After this many failures that escaped a cause's control and then shrank to that same cause, it
/// is trusted without controls.
const MAX_ESCAPES: usize = 4;
/// A job that has killed this many workers ends.
const MAX_DEATHS: usize = 3;

#[derive(Default)]
struct Known {
    /// Only ever grows, so that a position names a finding.
    findings: Vec<Finding>,
    escapes: HashMap<usize, usize>,
}

/// The findings of a run. Slots examine their failures side by side, without waiting for each other.
pub(super) struct Triage<'a> {
    subject: &'a Description,
    known: Mutex<Known>,
    /// Numbers the examples that are not their check's own.
    examined: AtomicUsize,
}

impl<'a> Triage<'a> {
    pub fn new(subject: &'a Description) -> Self {
        Self { subject, known: Mutex::default(), examined: AtomicUsize::new(0) }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.known().findings.clone()
    }

    pub fn causes(&self) -> Vec<Cause> {
        self.known().findings.iter().map(|finding| finding.cause.clone()).collect()
    }

    /// Adds the case that stopped `job` to the job's failures, and decides whether the job goes on.
    /// Returns the findings that were new to it.
    pub fn examine(
        &self,
        slot: &mut WorkerSlot,
        job: &mut Job<'_>,
        suspect: Suspect,
    ) -> Vec<Finding> {
        let Suspect { index, mut failure, is_control, history, .. } = suspect;
        let is_proof = failure.is_timeout() && !is_control && slot.hangs.add_proof(job.check);
        if failure.is_timeout() && !is_proof && slot.hangs.is_known(job.check) {
            (job.is_abandoned, job.is_cut_short) = (true, true);
            if !is_control {
                return Vec::new();
            }
        }
        let case = job.check.case(slot.launch.subject.seed, index);
        let case = avoiding(case, &job.failures.avoided, &self.causes(), self.subject);
        // Only its control killed the worker, so get the case's own failure. Explaining that runs
        // the control again.
        if is_control && let Ok(verdict) = slot.replay(&case) {
            match verdict.failure() {
                Some(own) => failure = own.clone(),
                None if job.is_cut_short => return Vec::new(),
                None => {}
            }
        }
        let (failing, mut found) = ((case, failure), Vec::new());
        // One case may show several faults, so each new cause is taken out of it in turn.
        for _ in 0..MAX_CAUSES_OF_A_CASE {
            let (id, rule, is_new) = self.find_cause(slot, job, &failing, &history);
            let (bytes, failure) = (failing.0.bytes(), failing.1.clone());
            job.failures.add(FailingCase { index, bytes, failure, cause: id }, rule);
            let finding = self.known().findings[id].clone();
            let cause = finding.cause.clone();
            found.extend(is_new.then_some(finding));
            if cause.is_fatal() && !job.failures.avoided.contains(&id) {
                job.failures.avoided.push(id);
                // The cases of a lot are made on the device, where no trigger can be taken out.
                job.is_abandoned |= !cause.is_avoidable() || Lots::of(job.check).is_some();
            }
            let is_over = job.is_abandoned || slot.hangs.rule_out(job.check);
            if !is_new || !cause.is_avoidable() || is_over {
                break;
            }
        }
        job.deaths += usize::from(is_control || failing.1.is_fatal());
        job.is_abandoned |= job.deaths >= MAX_DEATHS;
        found
    }

    /// The position of a cause of `failing`, the rule that it breaks there, and whether it is new.
    fn find_cause(
        &self,
        slot: &mut WorkerSlot,
        job: &mut Job<'_>,
        failing: &Failing,
        history: &History,
    ) -> (usize, String, bool) {
        let (check, causes) = (job.check, &self.causes());
        let operation = check.variant.operation_name();
        let earlier = causes.iter().filter(|it| it.operation == operation).count();
        // An operation with many faults gets less time for each.
        let budget = Duration::from_secs(if earlier < 4 { 10 } else { 3 });
        let mut trials =
            Trials { slot, subject: self.subject, check, causes, budget, is_impatient: false };
        let (rest, examined) = match trials.explain(causes, failing.clone()) {
            Ok(Explanation::Known(id, rule)) => return (id, rule, false),
            Ok(Explanation::New(rest)) if earlier >= MAX_FINDINGS => {
                let as_it_was = Example::new(check, (*rest).clone());
                (*rest, Ok((as_it_was, Feature::Unknown.into())))
            }
            Ok(Explanation::New(rest)) => ((*rest).clone(), trials.examine(&rest, history)),
            Err(error) => (failing.clone(), Err(error)),
        };
        // Another slot may have found the trigger meanwhile, from a case that shows it better.
        let newer = &self.causes();
        if newer.len() > causes.len()
            && !examined.as_ref().is_ok_and(|(_, trigger)| !trigger.is_vague())
            && !rest.1.is_fatal()
            && let Ok(Explanation::Known(id, rule)) = trials.explain(newer, rest.clone())
        {
            return (id, rule, false);
        }
        job.is_abandoned |= examined.is_err();
        // A failure is never lost, so one that cannot be examined is shown as it first happened.
        let (mut example, trigger) = examined.unwrap_or_else(|why| {
            let mut example = Example::new(check, rest.clone());
            example.failure.message += &format!("\nIt could not be confirmed or shrunk: {why}");
            (example, Feature::Unknown.into())
        });
        let is_checks_own =
            job.failures.smallest.is_none() && example.failure.rule == failing.1.rule;
        example.number =
            if is_checks_own { 0 } else { self.examined.fetch_add(1, Ordering::Relaxed) + 1 };
        let cause = Cause::new(operation, trigger, &example.failure);
        // The search may have slipped from the case's own fault to another.
        let is_same = cause.trigger.unites(&cause.symptom, &Symptom::of(&rest.1));
        let rule = if is_same { &rest.1 } else { &example.failure }.rule.clone();
        let covering = self.causes().iter().position(|known| known.covers(&cause));
        let mut departures = Vec::new();
        if covering.is_none() && !job.is_abandoned {
            departures = excuses(slot, &example);
            example.attachments =
                slot.attachments(&example.case, &example.failure).unwrap_or_default();
        }
        let (example, mut known) = (Arc::new(example), self.known());
        job.shrunk = job.shrunk.take().or(is_checks_own.then(|| example.clone()));
        let id = covering.unwrap_or(known.findings.len());
        match covering {
            None => known.findings.push(Finding { cause, example, departures }),
            Some(id) if id < causes.len() => known.note_escape(id, &rest.1),
            // Another slot found it meanwhile.
            Some(_) => {}
        }
        (id, rule, id >= causes.len())
    }
}

impl Known {
    fn note_escape(&mut self, id: usize, failure: &Failure) {
        let escapes = self.escapes.entry(id).or_default();
        *escapes += 1;
        if *escapes >= MAX_ESCAPES {
            let mut finding = self.findings[id].clone();
            (finding.cause.symptom, finding.cause.takes_all) = (Symptom::of(failure), true);
            self.findings.push(finding);
        }
    }
}

/// The departures of which any one would make `example` pass.
fn excuses(slot: &mut WorkerSlot, example: &Example) -> Vec<Behaviour> {
    if !Symptom::of(&example.failure).is_wrong_value() {
        return Vec::new();
    }
    let mut departures = slot.departures(&example.case);
    // Shrinking may end on a value, such as a subnormal, that a departure excuses by chance.
    if let Some(unshrunk) = example.unshrunk.as_ref().filter(|_| !departures.is_empty()) {
        let of_unshrunk = slot.departures(unshrunk);
        departures.retain(|it| of_unshrunk.contains(it));
    }
    departures
}
