//! `ulpwise run`.

use super::exit::{Error, Exit};
use super::output::{note, say};
use super::target::{Target, parse_duration};
use crate::check::{Check, Profile};
use crate::report::{Environment, Folder, Progress, Report, terminal};
use crate::runner::{Event, Partition, RunError, Schedule, Selection, Session, Status};
use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

#[derive(Clone, Debug, clap::Args)]
pub(super) struct Arguments {
    /// Prefixes of check ids, or globs whose * also crosses /
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// How deep to go
    #[arg(long, env = "ULPWISE_PROFILE", value_enum, default_value_t)]
    pub profile: Profile,
    /// After every check has run once, keep drawing fresh cases until this much time has passed
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// The folder for the report and the failing cases
    #[arg(long, default_value = "ulpwise-out", value_name = "DIR")]
    pub out: PathBuf,
    /// Run only the M-th of N shares of the checks
    #[arg(long, value_name = "hash:M/N")]
    pub partition: Option<Partition>,
    /// Stop at the first check that fails
    #[arg(long)]
    pub fail_fast: bool,
    /// Workers side by side [default: what suits the subject]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Show every failure in full, the traits, and what the subject prints
    #[arg(long, short)]
    pub verbose: bool,
    /// Exit as `git bisect run` expects: 0 good, 1 bad, 125 cannot tell
    #[arg(long)]
    pub git_exit_codes: bool,
    #[command(flatten)]
    pub target: Target,
}

/// The checks that `filters` select. It is an error if there are none.
pub(super) fn select(mut checks: Vec<Check>, filters: &[String]) -> Result<Vec<Check>, Error> {
    let selection = Selection(filters.to_vec());
    let complaints = selection.complaints(&checks.iter().map(Check::id).collect::<Vec<_>>());
    if checks.is_empty() {
        let message =
            "the subject has no checks\nhint: it needs at least one operation, such as argmax";
        return Err(Error::new(Exit::NothingJudged, message));
    }
    checks.retain(|check| selection.matches(&check.id()));
    if checks.is_empty() {
        return Err(Error::new(Exit::NothingJudged, complaints.join("\n")));
    }
    complaints.iter().for_each(|complaint| note(complaint));
    Ok(checks)
}

pub(super) fn main(arguments: &Arguments) -> Result<Exit, Error> {
    let start = Instant::now();
    let Arguments { target, profile, partition, verbose, .. } = arguments;
    let prepared = target.prepare(*verbose)?;
    // First, so that no old report outlives a run that fails to start.
    let folder = Folder::claim(&arguments.out)?;
    let mut session = Session::open(&prepared.launch)?;
    let mut checks = select(session.checks(*profile), &arguments.filters)?;
    checks.retain(|check| partition.is_none_or(|partition| partition.holds(&check.id())));
    let environment = Environment {
        seed: target.seed,
        profile: *profile,
        filters: arguments.filters.clone(),
        partition: *partition,
        fault: target.fault.clone(),
        ..Environment::new(&session.subject, &session.policy)
    };
    session.subject.notices.iter().for_each(|notice| note(notice));
    say(&format!("{}\n\n", terminal::heading(&environment)));

    let schedule = Schedule {
        profile: *profile,
        jobs: arguments.jobs.map(NonZeroUsize::get),
        fail_fast: arguments.fail_fast,
        duration: arguments.duration,
    };
    let flags = target.replay_flags(&prepared.launch, &session.subject.device);
    let (mut records, mut unwritten) = (HashMap::new(), None);
    let mut progress = Progress::new(checks.len());
    let outcome = session.run(&checks, schedule, |event| {
        progress.observe(&event);
        let Event::Finished(result) = event else { return };
        match folder.record(&result, &flags) {
            Ok(record) => drop(records.insert(result.id, record)),
            Err(error) => {
                unwritten = Some(error);
                prepared.launch.cancel.store(true, Ordering::Relaxed);
            }
        }
    });
    drop(progress);

    let records: Vec<_> = checks.iter().filter_map(|check| records.remove(&check.id())).collect();
    let failed_fast =
        arguments.fail_fast && records.iter().any(|record| record.status.is_failure());
    let (stopped, error) = match (unwritten, outcome) {
        (Some(error), _) => (Some(error.to_string()), Some(Error::from(error))),
        (None, Err(RunError::Cancelled)) if failed_fast => {
            ((records.len() < checks.len()).then(|| "--fail-fast, and a check failed".into()), None)
        }
        (None, Err(error)) => {
            (error.to_string().lines().next().map(String::from), Some(error.into()))
        }
        (None, Ok(())) => (None, None),
    };
    let report =
        Report::new(environment, records, stopped, start.elapsed().as_millis() as f64 / 1000.0);
    say(&terminal::summary(&report, folder.path(), *verbose));
    folder.finish(&report)?;
    say(&format!("Report: {}", folder.path().join("report.json").display()));
    error.map_or(
        Ok(Exit::of(report.failures().next().is_some(), report.count(Status::Pass) > 0)),
        Err,
    )
}
