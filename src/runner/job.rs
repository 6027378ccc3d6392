//! A check on its way through a run.

use super::event::{CheckResult, Example, Finding, Status};
use super::failures::{FailingCase, Failures};
use super::hangs::Hangs;
use crate::call::{Repeatability, WorkerGroup};
use crate::check::{Check, Tally};
use crate::trigger::Feature;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// If a check's smallest failing case is larger, its record shows the finding's case instead.
const MAX_OWN_BYTES: usize = 64 << 10;

/// The cases of a check that are still to run, and what the earlier ones gave.
pub(crate) struct Job<'a> {
    pub check: &'a Check,
    /// From 0. Only a soak run has more than one.
    pub round: usize,
    pub cases: Range<usize>,
    pub tally: Tally,
    pub elapsed: Duration,
    pub(super) failures: Failures,
    /// The shrunk form of its first failure, if that was shrunk.
    pub(super) shrunk: Option<Arc<Example>>,
    /// How many of its cases have killed a worker.
    pub(super) deaths: usize,
    /// Set when going on would cost a worker or a time limit for each case.
    pub(super) is_abandoned: bool,
    /// Set when it was given up because its operation is known to hang.
    pub(super) is_cut_short: bool,
}

impl Check {
    /// The group of checks with which this one shares a worker, if its variant declares one.
    pub(crate) fn worker_group(&self) -> Option<WorkerGroup> {
        self.variant.support.worker_groups.get(&self.mode.dtype).copied()
    }
}

impl<'a> Job<'a> {
    pub fn new(check: &'a Check, cases: Range<usize>) -> Self {
        Self {
            check,
            round: 0,
            cases,
            tally: Tally::default(),
            elapsed: Duration::ZERO,
            failures: Failures::default(),
            shrunk: None,
            deaths: 0,
            is_abandoned: false,
            is_cut_short: false,
        }
    }

    /// The status and its message, if no case has failed.
    pub(super) fn outcome(&self) -> (Status, String) {
        let tally = &self.tally;
        let declined_because = || tally.declined_because.clone().unwrap_or_default();
        if self.is_cut_short {
            (Status::Inconclusive, Hangs::reason(self.check))
        } else if tally.cases == 0 {
            (Status::Skip, self.check.skip_reason().unwrap_or_else(declined_because))
        } else if tally.declined > tally.cases.saturating_mul(9) {
            let why = declined_because();
            (Status::Inconclusive, format!("the subject declined over 90% of the cases: {why}"))
        } else if tally.inconclusive == tally.cases {
            (Status::Inconclusive, tally.inconclusive_because.clone().unwrap_or_default())
        } else {
            (Status::Pass, crate::ops::remark(self.check, tally).unwrap_or_default())
        }
    }

    /// A case that breaks the same rule as the check's first failure, on which old baselines rely.
    fn example(&self, findings: &[Finding], seed: u64) -> Option<Arc<Example>> {
        let FailingCase { index, bytes, failure, cause } = self.failures.smallest.clone()?;
        let Finding { cause, example, .. } = findings.get(cause)?;
        // Such a fault may not show when the check's own case runs alone.
        let is_elusive =
            cause.trigger.has(Feature::Sometimes) || cause.trigger.has(Feature::AfterEarlierCalls);
        let is_shared =
            failure.rule == example.failure.rule && (is_elusive || bytes > MAX_OWN_BYTES);
        let own = || Example::new(self.check, (self.check.case(seed, index), failure)).into();
        Some(self.shrunk.clone().or(is_shared.then(|| example.clone())).unwrap_or_else(own))
    }

    /// The result, given all `findings` of the run so far.
    pub(super) fn into_result(self, findings: &[Finding], seed: u64) -> CheckResult {
        let example = self.example(findings, seed);
        let failed = example.as_deref().map(|example| (example.status(), message_of(example)));
        let (status, mut message) = failed.unwrap_or_else(|| self.outcome());
        if self.is_cut_short && status.is_failure() {
            message += &format!("\nThe check was {}", Hangs::reason(self.check));
        }
        let Self { check, tally, elapsed, failures, .. } = self;
        let met = failures
            .rules
            .into_iter()
            .filter_map(|(id, rules)| Some((findings.get(id)?.clone(), rules)));
        let (id, findings) = (check.id(), met.collect());
        let repeatable = check.variant.support.repeatability != Repeatability::Varies;
        CheckResult { id, status, message, tally, repeatable, example, findings, elapsed }
    }
}

fn message_of(Example { failure, rate, .. }: &Example) -> String {
    let (headline, details) =
        failure.message.split_at(failure.message.find('\n').unwrap_or(failure.message.len()));
    let mut message = format!("{}: {headline}", failure.rule);
    if !failure.expected.is_empty() {
        let place = if failure.place.is_empty() {
            String::new()
        } else {
            format!("at {}, ", failure.place)
        };
        message += &format!(" ({place}expected {}, got {})", failure.expected, failure.got);
    }
    if let Some([failed, repeats]) = rate {
        message += &format!("; it failed {failed} of {repeats} repeats");
    }
    message + details
}
