//! `ulpwise for-pytest`: the run behind `ulpwise_gpu.tests`.
//!
//! It prints a line of JSON as each check ends, and stops when its standard input closes.

use super::opened::Opened;
use crate::cli::exit::{Error, Exit, bad_input};
use crate::cli::output::say;
use crate::report::{Baseline, CheckRecord, FindingRecord, Folder, Report, terminal};
use crate::runner::{CheckResult, Event, Status};
use serde_json::json;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

const MAX_LIST_BYTES: u64 = 64 << 20;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Arguments {
    /// The ids of the checks that pytest has selected, one a line
    #[arg(long, value_name = "FILE")]
    only: PathBuf,
    #[command(flatten)]
    run: super::Arguments,
}

pub(in crate::cli) fn main(Arguments { only, run }: &Arguments) -> Result<Exit, Error> {
    let only = crate::files::read_text(only, MAX_LIST_BYTES).map_err(|error| {
        bad_input(format!(
            "cannot read {}: {error}\nhint: name a file of check ids",
            only.display()
        ))
    })?;
    let only = HashSet::<&str>::from_iter(only.lines());
    let folder = Folder::claim(&run.out)?;
    let prepared = run.target.prepare(false)?;
    let baseline = run.baseline.as_deref().map(Baseline::load).transpose()?.unwrap_or_default();

    let left = Arc::new(AtomicUsize::new(only.len()));
    let (cancel, unfinished) = (prepared.launch.cancel.clone(), left.clone());
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        // A run whose checks have all ended still has its report to write.
        cancel.fetch_or(unfinished.load(Ordering::SeqCst) > 0, Ordering::SeqCst);
    });

    let mut opened = Opened::new(run, &baseline, prepared)?;
    opened.checks.retain(|check| only.contains(check.id().as_str()));
    let (environment, flags) = (opened.environment.clone(), opened.replay_flags());
    let subject = opened.subject().clone();
    let of_failure = |result: &CheckResult| {
        // If the files cannot be written, the run itself says so.
        let (record, findings) = (folder.record(result, &flags))
            .unwrap_or_else(|_| (CheckRecord::new(result), FindingRecord::all_of(result)));
        let report = Report::new(environment.clone(), vec![record], None, 0.0);
        let mut report = report.with_findings(findings, Some(&subject));
        baseline.apply(&mut report);
        match &report.checks[0].known {
            Some(known) => ("xfail", format!("{}: {}", report.checks[0].rule(), known.reason)),
            None => ("fail", terminal::failures(&report, folder.path(), false).join("\n")),
        }
    };
    let notify = |message: &String| say(&json!({"notice": message}).to_string());
    subject.notices.iter().for_each(notify);
    let (report, error) = opened.run(&folder, 1, |event| match event {
        Event::Finished(result) => {
            let (outcome, message) = match result.status {
                Status::Pass => ("pass", String::new()),
                Status::Skip => ("skip", result.message.clone()),
                Status::Inconclusive => ("skip", format!("inconclusive: {}", result.message)),
                _ => of_failure(result),
            };
            left.fetch_sub(1, Ordering::SeqCst);
            say(&json!({"check": result.id, "outcome": outcome, "message": message}).to_string());
        }
        Event::Notice { message } => notify(message),
        _ => {}
    });
    folder.finish(&report)?;
    error.map_or(Ok(report.conclusion().into()), Err)
}
