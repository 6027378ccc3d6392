//! What the runner tells its observer: the terminal, the report and the harness.

use crate::call::{Attachment, Case, Failure, WrongMap};
use crate::check::{Check, Tally};
use crate::policy::Behaviour;
use crate::trigger::Cause;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// How a check ended.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Cases were judged, and none broke a rule.
    Pass,
    /// A case broke a rule, and does so again in a fresh process.
    Fail,
    /// A case killed the subject or poisoned its context.
    Crash,
    /// A case did not return in time.
    Timeout,
    /// A case broke a rule, but does not do so every time.
    Flaky,
    /// Cases ran, but no rule could say anything about them, or the subject declined nearly all.
    Inconclusive,
    /// No case ran.
    Skip,
}

impl Status {
    /// The name in reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Crash => "crash",
            Self::Timeout => "timeout",
            Self::Flaky => "flaky",
            Self::Inconclusive => "inconclusive",
            Self::Skip => "skip",
        }
    }

    pub(crate) fn of_failure(failure: &Failure, is_flaky: bool) -> Self {
        match failure.rule.as_str() {
            _ if is_flaky => Self::Flaky,
            Failure::CRASH => Self::Crash,
            Failure::TIMEOUT => Self::Timeout,
            _ => Self::Fail,
        }
    }

    /// Whether the status fails a run.
    pub const fn is_failure(self) -> bool {
        matches!(self, Self::Fail | Self::Crash | Self::Timeout | Self::Flaky)
    }
}

/// A case, and how it failed.
pub(super) type Failing = (Case, Failure);

/// A failure, with the cases that show it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Example {
    /// The id of the check that it comes from.
    pub check: String,
    /// Tells the examples of one check apart. Number 0 is that of the check's own record.
    pub number: usize,
    /// What the case broke.
    pub failure: Failure,
    /// The smallest case found.
    #[serde(with = "case_file")]
    pub case: Case,
    /// The case as it first failed, if shrinking changed it. It may be huge, so JSON leaves it out.
    #[serde(skip)]
    pub unshrunk: Option<Case>,
    /// The wrong elements of that case.
    pub unshrunk_map: Option<WrongMap>,
    /// Reproducers and the like, from the subject.
    pub attachments: Vec<Attachment>,
    /// For a flaky failure: how many repeats failed, and how many there were.
    pub rate: Option<[usize; 2]>,
}

impl Example {
    pub(super) fn new(check: &Check, (case, failure): Failing) -> Self {
        let (unshrunk, unshrunk_map, attachments, rate) = Default::default();
        let check = check.id();
        Self { check, number: 0, failure, case, unshrunk, unshrunk_map, attachments, rate }
    }

    /// The example `smallest`, which came from shrinking the case that failed first.
    pub(super) fn shrunk(check: &Check, (case, failure): &Failing, smallest: Failing) -> Self {
        let unshrunk = (*case != smallest.0).then(|| case.clone());
        let unshrunk_map = unshrunk.as_ref().and(failure.map.clone());
        Self { unshrunk, unshrunk_map, ..Self::new(check, smallest) }
    }

    /// The status of a check that fails so.
    pub fn status(&self) -> Status {
        Status::of_failure(&self.failure, self.rate.is_some())
    }
}

/// A cause, with the smallest case that shows it. Two findings may turn out to have one cause: the
/// report merges them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    /// The operation and the trigger.
    pub cause: Cause,
    /// The smallest case.
    pub example: Arc<Example>,
    /// The departures of which any one would make that case pass.
    pub departures: Vec<Behaviour>,
}

/// All that is known of one check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckResult {
    /// The check's id.
    pub id: String,
    /// How it ended.
    pub status: Status,
    /// The reason for a skip, the broken rule, or a remark on a pass. May be empty.
    pub message: String,
    /// Counts, traits, metrics and digests.
    pub tally: Tally,
    /// Whether the variant is expected to give the same bits again.
    pub repeatable: bool,
    /// If it failed, a case that breaks the same rule as its first failure.
    pub example: Option<Arc<Example>>,
    /// The findings that its cases met, each with the rules that it made them break.
    pub findings: Vec<(Finding, BTreeSet<String>)>,
    /// The time spent on it, shrinking included.
    pub elapsed: Duration,
}

/// Something that happened during a run. As JSON it is one object, whose `event` names its kind.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event {
    /// A worker has begun a check. On a GPU, those that go to it in the same request are not named.
    Started {
        /// The check's id.
        check: String,
    },
    /// A check has failed, and the failure is being confirmed and shrunk.
    Shrinking {
        /// The check's id.
        check: String,
    },
    /// A failure has a cause that the run had not met.
    Found(Box<Finding>),
    /// Something that the user should know. A run says each thing once.
    Notice {
        /// What was seen and, on a line of its own, what to do about it.
        message: String,
    },
    /// A check has ended.
    Finished(Box<CheckResult>),
}

/// Serialises a case as the bytes of its case file.
mod case_file {
    use crate::call::{Case, SavedCase};
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

    pub fn serialize<S: Serializer>(case: &Case, to: S) -> Result<S::Ok, S::Error> {
        let saved = SavedCase { case: case.clone(), check: None, rule: None };
        saved.to_bytes().map_err(ser::Error::custom)?.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Case, D::Error> {
        let saved = SavedCase::from_bytes("the case", &Vec::deserialize(from)?);
        saved.map(|saved| saved.case).map_err(de::Error::custom)
    }
}
