//! Reports as text. Colour appears only at a terminal, and never under NO_COLOR.

use super::model::show_calls;
use super::{CheckRecord, Environment, Report};
use crate::call::{Case, Failure, Mode, Operation};
use crate::runner::Status;
use console::{Alignment, pad_str, style};
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

/// Failures beyond these get one line each.
const MOST_IN_FULL: usize = 8;
const MOST_LISTED: usize = 40;
const LABEL_WIDTH: usize = 9;

/// `text` without control characters, which would let a subject's words steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

fn field(label: &str, text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let text = printable(text).replace('\n', &format!("\n  {:LABEL_WIDTH$} ", ""));
    format!("  {} {text}\n", style(format!("{label:LABEL_WIDTH$}")).dim())
}

fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// What runs, and where.
pub fn heading(environment: &Environment) -> String {
    let Environment { subject, device, device_name, seed, .. } = environment;
    let simulation = if environment.simulated { ", a simulation" } else { "" };
    let fault = environment.fault.as_ref().map(|fault| format!(", with the planted fault {fault}"));
    let (profile, fault) = (environment.profile.name(), fault.unwrap_or_default());
    printable(&format!(
        "{subject} on {device} ({device_name}{simulation}), profile {profile}, seed {seed}{fault}"
    ))
}

fn evidence(failure: &Failure, calls: &[String]) -> String {
    let step = (calls.len() > 1).then(|| format!("call {}", failure.step + 1));
    let place = step.into_iter().chain((!failure.place.is_empty()).then(|| failure.place.clone()));
    let wrong = failure.map.as_ref().map(|map| (map.wrong, map.shape.iter().product::<usize>()));
    let wrong =
        wrong.filter(|&(_, all)| all > 1).map(|(wrong, all)| format!("{wrong} of {all} elements"));
    [
        field("rule", &format!("{}: {}", failure.rule, failure.message)),
        field("case", &calls.join("\n")),
        field("where", &place.collect::<Vec<_>>().join(", ")),
        field("expected", &failure.expected),
        field("got", &failure.got),
        field("wrong", &wrong.unwrap_or_default()),
    ]
    .concat()
}

/// What `case` broke: the rule, the calls, the place, and the due and the actual value.
pub fn case_failure(case: &Case, failure: &Failure) -> String {
    evidence(failure, &show_calls(case))
}

/// A status in capitals, coloured by its meaning.
pub fn badge(status: Status) -> String {
    let badge = style(status.name().to_uppercase()).bold();
    match status {
        Status::Pass => badge.green(),
        Status::Skip | Status::Inconclusive => badge.yellow(),
        _ => badge.red(),
    }
    .to_string()
}

/// A failed check in full, with the files that the report in `folder` keeps for it.
pub fn failed_check(check: &CheckRecord, folder: &Path) -> String {
    let rate = check.rate.map(|[failed, repeats]| format!("failed {failed} of {repeats} repeats"));
    let files = check.attachments.iter().map(|name| folder.join(name).display().to_string());
    [
        format!("{} {}\n", badge(check.status), style(printable(&check.id)).bold()),
        check.failure.as_ref().map_or_else(
            || field("rule", &check.message),
            |failure| evidence(failure, &check.calls),
        ),
        field("rate", &rate.unwrap_or_default()),
        field("replay", check.replay.as_deref().unwrap_or_default()),
        field("files", &files.collect::<Vec<_>>().join("\n")),
    ]
    .concat()
}

/// The first failure of each kind in full, and the others by name.
fn failures(report: &Report, folder: &Path, verbose: bool) -> Vec<String> {
    let (mut kinds, mut blocks, mut others) = (HashSet::new(), Vec::new(), Vec::new());
    for check in report.failures() {
        let [operation, ..] = check.id_parts();
        let rule = check.failure.as_ref().map_or("", |failure| &failure.rule);
        if verbose || blocks.len() < MOST_IN_FULL && kinds.insert((operation, rule)) {
            blocks.push(failed_check(check, folder));
        } else {
            others.push(format!(
                "{} {}: {}\n",
                badge(check.status),
                printable(&check.id),
                printable(rule)
            ));
        }
    }
    if others.len() > MOST_LISTED {
        let more = others.drain(MOST_LISTED..).count();
        others.push(format!("and {more} more; --verbose shows each in full\n"));
    }
    blocks.push(others.concat());
    blocks
}

fn cell(checks: &[&CheckRecord]) -> String {
    let count =
        |wanted: fn(Status) -> bool| checks.iter().filter(|check| wanted(check.status)).count();
    match (count(Status::is_failure), count(|status| status == Status::Pass)) {
        _ if checks.is_empty() => style("-".to_owned()).dim(),
        (0, 0) if count(|status| status == Status::Inconclusive) > 0 => {
            style("unjudged".to_owned()).yellow()
        }
        (0, 0) => style("skipped".to_owned()).yellow(),
        (0, passed) => style(format!("{passed} ok")).green(),
        (failed, passed) => style(format!("{failed}/{} FAIL", failed + passed)).red().bold(),
    }
    .to_string()
}

/// Checks by operation and dtype.
fn table(report: &Report) -> String {
    const WIDTH: usize = 11;
    let mut cells = BTreeMap::<_, Vec<_>>::new();
    for check in &report.checks {
        let [operation, _, dtype, _] = check.id_parts();
        cells.entry((operation, dtype)).or_default().push(check);
    }
    let rows = Operation::ALL.iter().map(|operation| operation.name());
    let rows = rows.filter(|row| cells.keys().any(|(operation, _)| operation == row));
    let columns = Mode::ALL.iter().map(|mode| mode.name());
    let columns: Vec<_> =
        columns.filter(|column| cells.keys().any(|(_, dtype)| dtype == column)).collect();
    let line = |name: &str, cell: &dyn Fn(&str) -> String| {
        let padded =
            |column: &&str| pad_str(&cell(column), WIDTH, Alignment::Right, None).into_owned();
        format!("{name:8}{}\n", columns.iter().map(padded).collect::<String>())
    };
    let body = rows
        .map(|row| line(row, &|column| cell(cells.get(&(row, column)).map_or(&[], Vec::as_slice))));
    let body: String = body.collect();
    if body.is_empty() { body } else { line("", &|column| column.to_owned()) + &body }
}

/// Skips, inconclusive checks and remarks, by reason; and what the policy allowed.
fn caveats(report: &Report) -> String {
    let mut reasons = BTreeMap::<_, usize>::new();
    for check in report.checks.iter().filter(|check| !check.status.is_failure()) {
        if check.status != Status::Pass || !check.message.is_empty() {
            *reasons
                .entry((check.status, check.message.lines().next().unwrap_or_default()))
                .or_default() += 1;
        }
    }
    let reasons = reasons.into_iter().map(|((status, reason), count)| {
        let label = if status == Status::Pass { "note" } else { status.name() };
        format!("{} ({}): {}\n", style(label).yellow(), plural(count, "check"), printable(reason))
    });
    let departures = report.environment.policy.iter().map(|departure| {
        format!(
            "{} {}: {}\n",
            style("allowed").yellow(),
            departure.behaviour,
            printable(&departure.reason)
        )
    });
    reasons.chain(departures).collect()
}

fn totals(report: &Report) -> String {
    let (passed, failed) = (report.count(Status::Pass), report.failures().count());
    let verdict = match (failed, passed) {
        (1.., _) => badge(Status::Fail),
        _ if !report.complete => style("INCOMPLETE").yellow().bold().to_string(),
        (0, 0) => style("NOTHING JUDGED").yellow().bold().to_string(),
        (0, _) => badge(Status::Pass),
    };
    let mut text = format!(
        "{verdict}: {passed} passed, {failed} failed, {} skipped",
        report.count(Status::Skip)
    );
    if let inconclusive @ 1.. = report.count(Status::Inconclusive) {
        text += &format!(", {inconclusive} inconclusive");
    }
    let cases = report.checks.iter().map(|check| check.cases).sum();
    text += &format!(" ({} in {:.1} s)\n", plural(cases, "case"), report.seconds);
    text + &report
        .stopped
        .as_ref()
        .map(|why| format!("The run stopped early: {}\n", printable(why)))
        .unwrap_or_default()
}

/// Failures, the table, caveats and the verdict of the report in `folder`.
pub fn summary(report: &Report, folder: &Path, verbose: bool) -> String {
    let mut blocks = failures(report, folder, verbose);
    if verbose {
        blocks.push(
            report
                .traits
                .iter()
                .map(|(name, value)| printable(&format!("{name}: {value}\n")))
                .collect(),
        );
    }
    blocks.extend([table(report), caveats(report), totals(report)]);
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}
