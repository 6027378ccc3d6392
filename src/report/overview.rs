//! What every form of a report says about it, before any is laid out.

use super::finding::{BURN, FindingRecord, Remedies};
use super::model::declined_share;
use super::table::{Banner, Table, Tone};
use super::text::plural;
use super::{CheckRecord, Report};
use crate::call::{Mode, Operation};
use crate::policy::Departure;
use crate::runner::Status;
use std::collections::{BTreeMap, BTreeSet};

pub(super) fn banner(report: &Report) -> Banner {
    let (passed, skipped) = (report.count(Status::Pass), report.count(Status::Skip));
    let failed = report.failures().count();
    let mut sentence = format!("{passed} passed, {failed} failed, {skipped} skipped");
    if let inconclusive @ 1.. = report.count(Status::Inconclusive) {
        sentence += &format!(", {inconclusive} inconclusive");
    }
    if let known @ 1.. = report.known_failures().count() {
        sentence += &format!(", {}", plural(known, "known failure"));
    }
    let cases = report.checks.iter().map(|check| check.cases).fold(0, usize::saturating_add);
    let declined =
        declined_share(&report.checks).map(|share| format!(", {share}")).unwrap_or_default();
    sentence += &format!(" ({} in {:.1} s{declined})", plural(cases, "case"), report.seconds);
    if let found @ 1.. = report.new_findings().count() {
        sentence = format!("{}; {sentence}", plural(found, "finding"));
    }
    let remarks = why_incomplete(report).map(|why| format!("The run stopped early: {why}"));
    let banner = Banner::new(report.conclusion(), ["PASS", "FAIL"], sentence);
    Banner { remarks: remarks.into_iter().collect(), ..banner }
}

pub(super) fn why_incomplete(report: &Report) -> Option<&str> {
    (!report.complete).then(|| report.stopped.as_deref().unwrap_or("it does not say why"))
}

/// The distinct `names`, those of `order` first and in that order.
fn ordered<'a>(names: impl Iterator<Item = &'a str>, order: &[&str]) -> Vec<&'a str> {
    let mut names = Vec::from_iter(names.collect::<BTreeSet<_>>());
    names.sort_by_key(|name| order.iter().position(|known| known == name).unwrap_or(usize::MAX));
    names
}

/// The distinct dtypes, in the order of reports.
pub(super) fn dtypes<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    ordered(names, &Mode::ALL.iter().map(|mode| mode.name()).collect::<Vec<_>>())
}

/// Checks by operation and dtype.
pub(super) struct Matrix<'a> {
    pub operations: Vec<&'a str>,
    pub dtypes: Vec<&'a str>,
    cells: BTreeMap<&'a str, BTreeMap<&'a str, Vec<&'a CheckRecord>>>,
}

impl<'a> Matrix<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut cells = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for check in &report.checks {
            let [operation, _, dtype, _] = check.id_parts();
            cells.entry(operation).or_default().entry(dtype).or_default().push(check);
        }
        let order: Vec<_> = Operation::ALL.iter().map(|operation| operation.name()).collect();
        Self {
            operations: ordered(cells.keys().copied(), &order),
            dtypes: dtypes(cells.values().flat_map(BTreeMap::keys).copied()),
            cells,
        }
    }

    pub fn checks(&self, operation: &str, dtype: &str) -> &[&'a CheckRecord] {
        self.cells.get(operation).and_then(|row| row.get(dtype)).map_or(&[], Vec::as_slice)
    }
}

/// What a cell of the matrix says of its checks.
pub(super) fn cell(checks: &[&CheckRecord]) -> (String, Tone) {
    let count =
        |wanted: fn(&CheckRecord) -> bool| checks.iter().filter(|check| wanted(check)).count();
    let judged = count(CheckRecord::is_judged);
    let (text, tone) =
        match (count(CheckRecord::fails_the_run), count(|check| check.status.is_failure())) {
            _ if checks.is_empty() => ("-".into(), Tone::Plain),
            (failed @ 1.., _) => (format!("{failed}/{judged} FAIL"), Tone::Bad),
            (0, known @ 1..) => (format!("{known}/{judged} known"), Tone::Notable),
            _ if judged > 0 => (format!("{judged} ok"), Tone::Good),
            _ if count(|check| check.status == Status::Skip) == checks.len() => {
                ("skipped".into(), Tone::Notable)
            }
            _ => ("unjudged".into(), Tone::Notable),
        };
    match declined_share(checks.iter().copied()) {
        Some(share) => (format!("{text}, {share}"), tone),
        None => (text, tone),
    }
}

/// What shows the failure of a check, as labelled texts.
pub(super) fn details(check: &CheckRecord) -> Vec<(&'static str, String)> {
    let mut details = check.evidence.details();
    if details.is_empty() {
        details
            .extend([("rule", check.message.clone()), ("on", check.evidence.failed_on.join(", "))]);
        details.retain(|(_, text)| !text.is_empty());
    }
    details
}

/// The same for a finding, with its trigger and its first checks.
pub(super) fn finding_details(finding: &FindingRecord) -> Vec<(&'static str, String)> {
    const MAX_NAMED: usize = 3;
    let checks = &finding.checks;
    let mut named = checks[..checks.len().min(MAX_NAMED)].join(", ");
    named.extend(
        (checks.len() > MAX_NAMED).then(|| format!(" and {} more", checks.len() - MAX_NAMED)),
    );
    let mut details = vec![("trigger", finding.trigger.clone())];
    details.extend(finding.evidence.details());
    details.push(("checks", named));
    details
}

/// What to do about a finding: sentences, each with the lines to paste.
pub(super) fn remedies(finding: &FindingRecord) -> impl Iterator<Item = (&'static str, &str)> {
    let Remedies { supports, policy, baseline } = &finding.remedies;
    let others = [
        ("If it is not meant to take such inputs, add this to the subject's file:", supports),
        ("If it is documented to behave so, add this to the file of --policy:", policy),
        ("To accept the fault for now, add this to the file of --baseline:", baseline),
    ];
    let others =
        others.into_iter().filter_map(|(sentence, lines)| Some((sentence, lines.as_deref()?)));
    let first = match finding.operation.as_str() {
        BURN => {
            "Burn another GPU on the same software. If that passes, take this one out of service."
        }
        _ => "Fix the subject.",
    };
    std::iter::once((first, "")).chain(others)
}

/// The function whose absence is the reason for a skip.
fn missing_function(check: &CheckRecord) -> Option<&str> {
    let name = check.message.strip_prefix("the subject has no `")?.strip_suffix('`');
    name.filter(|_| check.status == Status::Skip)
}

/// Skips, inconclusive checks and passes with a remark, by a label and the reason. All functions
/// that the subject lacks share one.
pub(super) fn caveats(report: &Report) -> BTreeMap<(&str, String), Vec<&CheckRecord>> {
    let missing = BTreeSet::from_iter(report.checks.iter().filter_map(missing_function));
    let missing = format!("the subject has no `{}`", Vec::from_iter(missing).join("`, `"));
    let mut reasons = BTreeMap::<_, Vec<_>>::new();
    for check in &report.checks {
        let label = match check.status {
            Status::Skip | Status::Inconclusive => check.status.name(),
            Status::Pass if !check.message.is_empty() => "note",
            _ => continue,
        };
        let reason = missing_function(check).map_or(check.headline(), |_| &missing);
        reasons.entry((label, reason.into())).or_default().push(check);
    }
    reasons
}

/// Whether `departure` covers `check`, and the check ran.
pub(super) fn applies_to(departure: &Departure, check: &CheckRecord) -> bool {
    let [operation, _, mode, variant] = check.id_parts();
    let dtype = Mode::ALL.iter().find(|each| each.name() == mode).map(|mode| mode.dtype);
    check.status != Status::Skip && departure.applies(operation, dtype, variant)
}

/// The departures of the policy that apply to a check that ran.
pub(super) fn departures(report: &Report) -> impl Iterator<Item = &Departure> {
    let policy = report.environment.policy.iter();
    policy.filter(|departure| report.checks.iter().any(|check| applies_to(departure, check)))
}

/// The known failures, and the entries of the baseline that are no longer needed.
pub(super) fn against_baseline(report: &Report) -> [Table; 2] {
    let findings = report.findings.iter().filter(|finding| finding.known).map(|finding| {
        let reason = finding.reason.clone().unwrap_or_default();
        [finding.title.clone(), plural(finding.checks.len(), "check"), reason]
    });
    // A check that an entry excuses as a whole may have no known finding.
    let others =
        report.known_failures().filter(|check| !report.findings_of(check).any(|(_, it)| it.known));
    let known = findings.chain(others.filter_map(|check| {
        Some([check.rule().into(), check.id.clone(), check.known.as_ref()?.reason.clone()])
    }));
    let stale = report
        .checks
        .iter()
        .filter_map(|check| Some([check.id.clone(), check.now_passes.clone()?]));
    [
        Table::new("Known failures", Tone::Notable, ["failure", "in", "reason"], known),
        Table::new("In the baseline, but now passing", Tone::Good, ["check", "reason"], stale)
            .important(),
    ]
}
