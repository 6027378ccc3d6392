//! The contents of report.json.

use crate::call::{Case, Description, Failure};
use crate::check::{MetricSummary, Profile, TraitValues};
use crate::policy::{Departure, Policy};
use crate::runner::{CheckResult, Partition, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One run, with one record for each check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The version of this format.
    pub format: u32,
    /// Whether every selected check has a record.
    pub complete: bool,
    /// Why the run stopped early, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<String>,
    /// The run's wall-clock time.
    pub seconds: f64,
    /// What ran, and where.
    pub environment: Environment,
    /// Legal differences, by `operation/trait/dtype/variant`.
    pub traits: BTreeMap<String, String>,
    /// The checks.
    pub checks: Vec<CheckRecord>,
}

/// What ran, and where.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Environment {
    /// The device as `--on` names it.
    pub device: String,
    /// The device for people.
    pub device_name: String,
    /// Its instruction set.
    pub architecture: String,
    /// Whether it was simulated.
    pub simulated: bool,
    /// The subject as `--subject` names it.
    pub subject: String,
    /// The seed of all cases.
    pub seed: u64,
    /// The profile.
    pub profile: Profile,
    /// The filters; none selects all.
    pub filters: Vec<String>,
    /// The share of the checks, if the run was one of several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<Partition>,
    /// The planted fault, if there was one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    /// The version of ulpwise.
    pub ulpwise: String,
    /// Versions, paths, identifiers and switches in force, by dotted name.
    pub facts: BTreeMap<String, String>,
    /// The departures from the default contracts that were allowed.
    pub policy: Vec<Departure>,
}

impl Environment {
    /// What the subject and its policy tell; the rest is the default.
    pub fn new(subject: &Description, policy: &Policy) -> Self {
        Self {
            device: subject.device.clone(),
            device_name: subject.device_name.clone(),
            architecture: subject.architecture.clone(),
            simulated: subject.simulated,
            subject: subject.subject.clone(),
            ulpwise: env!("CARGO_PKG_VERSION").into(),
            facts: subject.facts.clone(),
            policy: policy.departures.clone(),
            ..Self::default()
        }
    }
}

/// One check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckRecord {
    /// `operation/family/dtype/variant`.
    pub id: String,
    /// How it ended.
    pub status: Status,
    /// Cases judged, shrinking aside.
    pub cases: usize,
    /// Cases that the subject would not take.
    pub declined: usize,
    /// Those of `cases` about which no rule could say anything.
    #[serde(default)]
    pub inconclusive: usize,
    /// The reason for a skip, the broken rule, or a remark on a pass.
    #[serde(default)]
    pub message: String,
    /// The time spent on it.
    #[serde(default)]
    pub seconds: f64,
    /// A hash of the cases. Results can be compared only where it is the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_digest: Option<String>,
    /// A hash of the results, if the variant is expected to repeat them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_digest: Option<String>,
    /// The traits that this check saw, by short name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub traits: BTreeMap<String, TraitValues>,
    /// Its metrics, by short name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, MetricSummary>,
    /// What the smallest failing case broke.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// That case's calls, for people.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<String>,
    /// Its number of input elements.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elements: Option<usize>,
    /// For a flaky check: how many repeats failed, and how many there were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<[usize; 2]>,
    /// Its file, relative to the report.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case_file: Option<String>,
    /// The file of the case as it first failed, if shrinking changed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unshrunk_case_file: Option<String>,
    /// Reproducers and generated code, relative to the report.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<String>,
    /// The shell command that shows the failure again, from the folder in which the run started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<String>,
}

/// The last calls of a case, for people.
pub(super) fn show_calls(case: &Case) -> Vec<String> {
    const MOST_CALLS: usize = 12;
    let hidden = case.steps.len().saturating_sub(MOST_CALLS);
    let note = (hidden > 0).then(|| format!("({hidden} earlier calls)"));
    note.into_iter().chain(case.steps[hidden..].iter().map(|step| step.call.to_string())).collect()
}

/// `text`, with its middle cut out if it is long: a subject's error may be of any length.
fn abridged(text: &str) -> String {
    const KEPT_AT_EACH_END: usize = 1000;
    if text.len() <= 2 * KEPT_AT_EACH_END {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(KEPT_AT_EACH_END)];
    format!("{head}\n[...]\n{}", &text[text.ceil_char_boundary(text.len() - KEPT_AT_EACH_END)..])
}

impl CheckRecord {
    /// The record of `result`, naming no files yet.
    pub fn new(result: &CheckResult) -> Self {
        let CheckResult { tally, finding, .. } = result;
        let finding = finding.as_ref();
        let digest = |hash: u64| (result.status == Status::Pass).then(|| format!("{hash:016x}"));
        let mut failure = finding.map(|finding| finding.failure.clone());
        failure.iter_mut().for_each(|failure| failure.message = abridged(&failure.message));
        Self {
            id: result.id.clone(),
            status: result.status,
            cases: tally.cases,
            declined: tally.declined,
            inconclusive: tally.inconclusive,
            message: abridged(&result.message),
            seconds: result.elapsed.as_millis() as f64 / 1000.0,
            input_digest: digest(tally.digest.inputs),
            output_digest: digest(tally.digest.outputs).filter(|_| result.repeatable),
            traits: tally.traits.clone(),
            metrics: tally.metrics.clone(),
            failure,
            calls: finding.map(|finding| show_calls(&finding.case)).unwrap_or_default(),
            elements: finding.map(|finding| finding.case.elements()),
            rate: finding.and_then(|finding| finding.rate),
            case_file: None,
            unshrunk_case_file: None,
            attachments: Vec::new(),
            replay: None,
        }
    }

    /// The operation, family, dtype and variant of the id; empty where it has none.
    pub fn id_parts(&self) -> [&str; 4] {
        let mut parts = self.id.splitn(4, '/');
        [(); 4].map(|()| parts.next().unwrap_or_default())
    }
}

impl Report {
    /// The version of the format that this release writes.
    pub const FORMAT: u32 = 1;

    /// The report of these checks. `stopped` says why others are missing, if any are.
    pub fn new(
        environment: Environment,
        checks: Vec<CheckRecord>,
        stopped: Option<String>,
        seconds: f64,
    ) -> Self {
        let mut traits = BTreeMap::<String, TraitValues>::new();
        for check in &checks {
            let [operation, _, dtype, variant] = check.id_parts();
            for (name, values) in &check.traits {
                let merged =
                    traits.entry(format!("{operation}/{name}/{dtype}/{variant}")).or_default();
                values.0.iter().for_each(|(value, sizes)| merged.add(value, *sizes));
            }
        }
        let traits = traits.into_iter().map(|(name, values)| (name, values.summary())).collect();
        Self {
            format: Self::FORMAT,
            complete: stopped.is_none(),
            stopped,
            seconds,
            environment,
            traits,
            checks,
        }
    }

    /// The checks that fail the run.
    pub fn failures(&self) -> impl Iterator<Item = &CheckRecord> {
        self.checks.iter().filter(|check| check.status.is_failure())
    }

    /// How many checks have `status`.
    pub fn count(&self, status: Status) -> usize {
        self.checks.iter().filter(|check| check.status == status).count()
    }
}
