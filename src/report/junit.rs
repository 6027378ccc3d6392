//! junit.xml: a suite for each operation, and a test for each check.

use super::evidence::Evidence;
use super::overview::{self, Matrix};
use super::text::{plural, printable};
use super::{CheckRecord, Conclusion, FindingRecord, Report};
use crate::runner::Status;
use quick_junit::{NonSuccessKind, Property, TestCase, TestCaseStatus, TestSuite};
use std::time::Duration;

/// `text` without the characters that XML cannot hold, even escaped.
fn xml_safe(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn lines(details: Vec<(&str, String)>, evidence: &Evidence) -> String {
    let details =
        details.into_iter().chain(evidence.replay.clone().map(|command| ("replay", command)));
    details.map(|(label, text)| format!("{label}: {text}\n")).collect()
}

fn describe(finding: &FindingRecord) -> String {
    let remedies = overview::remedies(finding).flat_map(|(sentence, lines)| [sentence, lines]);
    let remedies = Vec::from_iter(remedies.filter(|text| !text.is_empty())).join("\n");
    let details = lines(overview::finding_details(finding), &finding.evidence);
    format!("{}\n{details}remedy: {remedies}\n\n", finding.title)
}

fn status(report: &Report, check: &CheckRecord) -> TestCaseStatus {
    let mut status = match check.status {
        Status::Pass => return TestCaseStatus::success(),
        _ if !check.fails_the_run() => TestCaseStatus::skipped(),
        Status::Crash | Status::Timeout => TestCaseStatus::non_success(NonSuccessKind::Error),
        _ => TestCaseStatus::non_success(NonSuccessKind::Failure),
    };
    let new = Vec::from_iter(report.findings_of(check).map(|(_, it)| it).filter(|it| !it.known));
    let message = match &check.known {
        Some(known) => format!("known failure: {}", known.reason),
        None if new.is_empty() => check.headline().into(),
        None => Vec::from_iter(new.iter().map(|finding| &*finding.title)).join("; "),
    };
    status.set_message(xml_safe(&message));
    if check.status.is_failure() {
        // Each finding is described in full once, in the first check that met it.
        let own = new.into_iter().filter(|finding| finding.checks.first() == Some(&check.id));
        let text = String::from_iter(own.map(describe))
            + &lines(overview::details(check), &check.evidence);
        status.set_type(xml_safe(check.rule())).set_description(xml_safe(&text));
    }
    status
}

fn test_case(report: &Report, check: &CheckRecord) -> TestCase {
    let [operation, family, ..] = check.id_parts();
    let mut case = TestCase::new(xml_safe(&check.id), status(report, check));
    case.set_classname(xml_safe(&format!("{operation}.{family}")));
    case.set_time(Duration::try_from_secs_f64(check.seconds).unwrap_or_default());
    let fixed =
        check.now_passes.as_ref().map(|it| format!("now passes, but is in the baseline: {it}"));
    let declined = check
        .declined_share()
        .map(|share| format!("{share}, {} judged", plural(check.cases, "case")));
    if let Some(remarks) =
        fixed.into_iter().chain(declined).reduce(|one, other| one + "\n" + &other)
    {
        case.set_system_out(xml_safe(&remarks));
    }
    case
}

/// An error for a run that stopped early or judged nothing, which would otherwise show as green.
fn incomplete_run(report: &Report) -> Option<TestSuite> {
    let problem = match overview::why_incomplete(report) {
        Some(why) => format!("the run stopped early: {why}"),
        None if report.conclusion() == Conclusion::NothingJudged => "nothing was judged".into(),
        None => return None,
    };
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_message(xml_safe(&problem));
    let mut suite = TestSuite::new("ulpwise");
    suite.add_test_case(TestCase::new("run", status));
    Some(suite)
}

pub(super) fn render(report: &Report) -> String {
    let entries = report.environment.entries();
    let suite =
        |operation: &str| {
            let mut suite = TestSuite::new(xml_safe(operation));
            let checks = report.checks.iter().filter(|check| check.id_parts()[0] == operation);
            suite.add_test_cases(checks.map(|check| test_case(report, check)));
            let findings = (1..).zip(&report.findings).filter(|(_, it)| it.operation == operation);
            suite.add_properties(findings.map(|(number, it)| {
                Property::new(format!("finding.{number}"), xml_safe(&it.title))
            }));
            suite.add_properties(
                entries.iter().map(|(name, value)| Property::new(xml_safe(name), xml_safe(value))),
            );
            suite
        };
    let mut xml = quick_junit::Report::new("ulpwise");
    xml.set_time(Duration::try_from_secs_f64(report.seconds).unwrap_or_default());
    xml.add_test_suites(Matrix::of(report).operations.into_iter().map(suite));
    xml.add_test_suites(incomplete_run(report));
    xml.to_string().expect("writing to memory does not fail")
}
