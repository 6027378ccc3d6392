//! The contents of report.json.

use super::Environment;
use super::burn::Burn;
use super::evidence::{Evidence, MAX_MESSAGE};
use super::finding::FindingRecord;
use crate::check::{MetricSummary, Phases, Tally, TraitValues};
use crate::files::abridged;
use crate::runner::{CheckResult, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The trait that tells whether a repeated call gave the same bits. In a race it is down to luck.
pub(super) const REPEATABILITY: &str = "repeatability";

/// One run, with one record for each check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The version of this format.
    pub format: u32,
    /// Whether every selected check has a record.
    #[serde(default = "complete_by_default")]
    pub complete: bool,
    /// Why the run stopped early, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<String>,
    /// The run's wall-clock time.
    #[serde(default)]
    pub seconds: f64,
    /// One for each cause of failures.
    #[serde(default)]
    pub findings: Vec<FindingRecord>,
    /// What ran, and where.
    pub environment: Environment,
    /// The checks that it chose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selected: Option<Selected>,
    /// The runs from which it was put together, if it was.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Part>,
    /// Legal differences, by `operation/trait/dtype/variant`.
    #[serde(default)]
    pub traits: BTreeMap<String, String>,
    /// For `ulpwise burn` on one device: the load, and the device's health under it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub burn: Option<Burn>,
    /// The checks.
    pub checks: Vec<CheckRecord>,
}

pub(super) const fn complete_by_default() -> bool {
    true
}

/// The checks that a run chose, before `--partition` took its share of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Selected {
    /// How many there were.
    pub checks: usize,
    /// A hash of their ids, whatever their order.
    pub digest: String,
}

impl Selected {
    /// The selection of these ids.
    pub fn of(ids: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut ids: Vec<_> = ids.into_iter().map(|id| id.as_ref().to_owned()).collect();
        ids.sort();
        Self { checks: ids.len(), digest: digest_of(&ids) }
    }
}

/// A hash of `lines`, in the form of all digests in a report.
pub(super) fn digest_of(lines: &[String]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(lines.join("\n").as_bytes()))
}

/// One of the runs from which a report was put together: a shard, or one GPU of several.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Part {
    /// The shard as in `hash:2/3`, or the GPU's subfolder.
    pub name: String,
    /// Its host, device, start, and whatever else the parts do not have in common.
    pub facts: BTreeMap<String, String>,
}

/// What a baseline says of a failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Known {
    /// Why it is accepted.
    pub reason: String,
    /// Whether it is expected to come and go.
    pub flaky: bool,
}

/// The overall result of a run or a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conclusion {
    /// A check failed that no baseline knows.
    Failed,
    /// The run stopped early.
    Incomplete,
    /// Every check was skipped or inconclusive.
    NothingJudged,
    /// Checks ran, and none failed beyond the baseline.
    Passed,
}

/// One check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckRecord {
    /// `operation/family/dtype/variant`.
    pub id: String,
    /// How it ended.
    pub status: Status,
    /// Cases judged, shrinking aside.
    #[serde(default)]
    pub cases: usize,
    /// Cases that the subject would not take.
    #[serde(default)]
    pub declined: usize,
    /// Those of `cases` about which no rule could say anything.
    #[serde(default)]
    pub inconclusive: usize,
    /// Those of `cases` that a screen passed, and that the host's judge never saw.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screened: Option<usize>,
    /// The reason for a skip, the broken rule, or a remark on a pass.
    #[serde(default)]
    pub message: String,
    /// The time spent on it.
    #[serde(default)]
    pub seconds: f64,
    /// Where that time went, if it was 0.1 s or more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phases: Option<Phases>,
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
    /// If it failed: a case that breaks the same rule as its first failure.
    #[serde(flatten)]
    pub evidence: Evidence,
    /// The positions in `findings` of those that its cases met.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<usize>,
    /// The baseline's entry for this failure, which therefore does not fail the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known: Option<Known>,
    /// The reason of a baseline entry that expects this check to fail, although it passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub now_passes: Option<String>,
}

/// The share of their cases that the subject declined, as in "40% declined". Skips do not count.
pub(super) fn declined_share<'a>(
    checks: impl IntoIterator<Item = &'a CheckRecord>,
) -> Option<String> {
    let ran = checks.into_iter().filter(|check| check.status != Status::Skip);
    let (declined, judged) =
        ran.fold((0.0, 0.0), |sums, it| (sums.0 + it.declined as f64, sums.1 + it.cases as f64));
    // Rounding must show neither none nor all.
    let percent = (100.0 * declined / (declined + judged)).round().clamp(1.0, 99.0);
    (declined > 0.0).then(|| format!("{percent}% declined"))
}

/// `metrics` to six significant digits, to keep reports small.
fn rounded(mut metrics: BTreeMap<String, MetricSummary>) -> BTreeMap<String, MetricSummary> {
    for MetricSummary { max, mean, by_size, .. } in metrics.values_mut() {
        for value in by_size.iter_mut().map(|bucket| &mut bucket.max).chain([max, mean]) {
            *value = format!("{value:.5e}").parse().unwrap_or(*value);
        }
    }
    metrics
}

fn to_tenths_of_ms(Phases { generate, copy, device, judge }: Phases) -> Phases {
    let [generate, copy, device, judge] =
        [generate, copy, device, judge].map(|seconds| (seconds * 1e4).round() / 1e4);
    Phases { generate, copy, device, judge }
}

/// The operation, family, dtype and variant of an id; empty where it has none.
pub(super) fn id_parts(id: &str) -> [&str; 4] {
    let mut parts = id.splitn(4, '/');
    [(); 4].map(|()| parts.next().unwrap_or_default())
}

/// The values that `checks` saw of each trait, by `operation/trait/dtype/variant`.
pub(super) fn traits_seen_by<'a>(
    checks: impl IntoIterator<Item = &'a CheckRecord>,
) -> BTreeMap<String, String> {
    let mut traits = BTreeMap::<String, TraitValues>::new();
    for check in checks {
        let [operation, _, dtype, variant] = check.id_parts();
        for (name, values) in &check.traits {
            let merged = traits.entry(format!("{operation}/{name}/{dtype}/{variant}")).or_default();
            values.0.iter().for_each(|(value, sizes)| merged.add(value, *sizes));
        }
    }
    traits.into_iter().map(|(name, values)| (name, values.summary())).collect()
}

impl CheckRecord {
    /// The record of `result`, naming no files yet.
    pub fn new(result: &CheckResult) -> Self {
        let tally = &result.tally;
        let digest = |hash: u64| (result.status == Status::Pass).then(|| format!("{hash:016x}"));
        let mut metrics = tally.metrics.clone();
        Self {
            screened: metrics.remove(Tally::SCREENED).map(|it| it.count),
            cases: tally.cases,
            declined: tally.declined,
            inconclusive: tally.inconclusive,
            message: abridged(&result.message, MAX_MESSAGE),
            seconds: result.elapsed.as_millis() as f64 / 1000.0,
            phases: (result.elapsed.as_millis() >= 100).then(|| to_tenths_of_ms(tally.phases)),
            input_digest: digest(tally.digest.inputs),
            output_digest: digest(tally.digest.outputs).filter(|_| result.repeatable),
            traits: tally.traits.clone(),
            metrics: rounded(metrics),
            evidence: result.example.as_deref().map(Evidence::new).unwrap_or_default(),
            ..Self::blank(result.id.clone(), result.status)
        }
    }

    /// A record that has nothing but these two.
    pub(crate) fn blank(id: String, status: Status) -> Self {
        let (cases, declined, inconclusive, message, seconds, phases, evidence) =
            Default::default();
        let (input_digest, output_digest, traits, metrics, findings, known, now_passes) =
            Default::default();
        Self {
            id,
            status,
            cases,
            declined,
            inconclusive,
            screened: None,
            message,
            seconds,
            phases,
            input_digest,
            output_digest,
            traits,
            metrics,
            evidence,
            findings,
            known,
            now_passes,
        }
    }

    /// The operation, family, dtype and variant of the id; empty where it has none.
    pub fn id_parts(&self) -> [&str; 4] {
        id_parts(&self.id)
    }

    /// The broken rule; for a record that names none, the status.
    pub fn rule(&self) -> &str {
        self.evidence.failure.as_ref().map_or(self.status.name(), |failure| &failure.rule)
    }

    /// The status, with the broken rule if that says more.
    pub(super) fn outcome(&self) -> String {
        match (self.status.name(), self.rule()) {
            (status, rule) if status == rule => status.into(),
            (status, rule) => format!("{status} ({rule})"),
        }
    }

    /// The first line of the message.
    pub fn headline(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    /// Whether it passed or failed.
    pub fn is_judged(&self) -> bool {
        self.status == Status::Pass || self.status.is_failure()
    }

    /// Whether it failed, and no baseline knows of that.
    pub fn fails_the_run(&self) -> bool {
        self.status.is_failure() && self.known.is_none()
    }

    /// Whether its results may differ from one run to the next, as those of contended atomics do.
    pub fn varies(&self) -> bool {
        self.input_digest.is_some() && self.output_digest.is_none()
    }

    /// The share of its cases that the subject declined, if it declined some and judged others.
    pub(super) fn declined_share(&self) -> Option<String> {
        declined_share([self])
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
        // A fact that is named like a trait is a trait of the device.
        let declared = environment.facts.clone().into_iter().filter(|(name, _)| name.contains('/'));
        let traits = declared.chain(traits_seen_by(&checks)).collect();
        Self {
            format: Self::FORMAT,
            complete: stopped.is_none(),
            stopped,
            seconds,
            environment,
            findings: Vec::new(),
            selected: None,
            parts: Vec::new(),
            traits,
            burn: None,
            checks,
        }
    }

    /// The checks that fail the run.
    pub fn failures(&self) -> impl Iterator<Item = &CheckRecord> {
        self.checks.iter().filter(|check| check.fails_the_run())
    }

    /// The failures that the baseline knows.
    pub fn known_failures(&self) -> impl Iterator<Item = &CheckRecord> {
        self.checks.iter().filter(|check| check.status.is_failure() && check.known.is_some())
    }

    /// The findings that fail the run, each with its number, from 1.
    pub(super) fn new_findings(&self) -> impl Iterator<Item = (usize, &FindingRecord)> {
        (1..).zip(&self.findings).filter(|(_, finding)| !finding.known)
    }

    /// The findings that `check` met, each with its number.
    pub(super) fn findings_of<'a>(
        &'a self,
        check: &'a CheckRecord,
    ) -> impl Iterator<Item = (usize, &'a FindingRecord)> {
        check
            .findings
            .iter()
            .filter_map(|&at| self.findings.get(at).map(|finding| (at + 1, finding)))
    }

    /// The evidence of its checks and its findings.
    pub(super) fn evidence_mut(&mut self) -> impl Iterator<Item = &mut Evidence> {
        let of_findings = self.findings.iter_mut().map(|finding| &mut finding.evidence);
        of_findings.chain(self.checks.iter_mut().map(|check| &mut check.evidence))
    }

    /// The overall result.
    pub fn conclusion(&self) -> Conclusion {
        if self.failures().next().is_some() {
            Conclusion::Failed
        } else if !self.complete {
            Conclusion::Incomplete
        } else if self.checks.iter().any(CheckRecord::is_judged) {
            Conclusion::Passed
        } else {
            Conclusion::NothingJudged
        }
    }

    /// How many checks have `status`.
    pub fn count(&self, status: Status) -> usize {
        self.checks.iter().filter(|check| check.status == status).count()
    }
}
