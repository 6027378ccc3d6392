//! A run on one device.

use super::{Arguments, check_shapes, require, select};
use crate::call::Description;
use crate::check::{Check, Profile};
use crate::cli::exit::Error;
use crate::cli::output::note;
use crate::cli::target::Prepared;
use crate::report::{Baseline, Environment, Folder, Report, Selected};
use crate::runner::{Event, Session, default_slots};
use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::time::Instant;

/// A report, and the error that cut it short if one did.
pub(in crate::cli) type Ended = (Report, Option<Error>);

/// A subject that is open on its device, and the checks that it is to run.
pub(super) struct Opened<'a> {
    pub environment: Environment,
    pub checks: Vec<Check>,
    arguments: &'a Arguments,
    baseline: &'a Baseline,
    selected: Selected,
    start: Instant,
    session: Session,
    prepared: Prepared,
}

impl<'a> Opened<'a> {
    pub fn new(
        arguments: &'a Arguments,
        baseline: &'a Baseline,
        mut prepared: Prepared,
    ) -> Result<Self, Error> {
        let start = Instant::now();
        let Arguments { target, profile, partition, .. } = arguments;
        prepared.launch.subject.shapes = arguments.shapes.clone();
        let session = Session::open(&prepared.launch)?;
        // They may be why a filter matches nothing.
        session.subject.notices.iter().for_each(|notice| note(notice));
        require::libraries(&arguments.require, &session.subject)?;
        let checks = session.checks(*profile);
        check_shapes(&checks, &arguments.filters, &arguments.shapes)?;
        let mut checks = select(checks, &arguments.filters)?;
        let selected = Selected::of(checks.iter().map(Check::id));
        checks.retain(|check| partition.is_none_or(|partition| partition.holds(&check.id())));
        let environment = Environment {
            seed: target.seed,
            profile: *profile,
            filters: arguments.filters.clone(),
            partition: *partition,
            fault: target.fault.clone(),
            kernels: target.kernels.as_ref().map(|folder| folder.display().to_string()),
            compiler: target.compiler.clone(),
            most_cases: arguments.cases.map(NonZeroUsize::get),
            for_seconds: arguments.duration.map(|duration| duration.as_secs_f64()),
            baseline: arguments.baseline.as_ref().map(|file| file.display().to_string()),
            label: arguments.label.clone(),
            ..Environment::new(&session.subject, &session.policy)
        };
        if arguments.baseline.is_some() {
            let ids: Vec<_> = session.checks(Profile::Exhaustive).iter().map(Check::id).collect();
            for stray in baseline.strays(&environment, &ids) {
                note(&format!("the baseline names `{stray}`, which is no check of this subject"));
            }
        }
        Ok(Self { environment, checks, arguments, baseline, selected, start, session, prepared })
    }

    pub fn subject(&self) -> &Description {
        &self.session.subject
    }

    /// The flags that make `replay` test the same.
    pub fn replay_flags(&self) -> Vec<String> {
        self.arguments.target.replay_flags(&self.prepared.launch, &self.environment.device)
    }

    /// Runs the checks, and saves the cases that fail in `folder`. `runs` is how many share the host.
    pub fn run(
        mut self,
        folder: &Folder,
        runs: usize,
        mut observe: impl FnMut(&Event) + Send,
    ) -> Ended {
        let (mut schedule, fail_fast) = (self.arguments.schedule(), self.arguments.fail_fast);
        schedule.jobs.get_or_insert_with(|| default_slots(self.subject(), schedule.profile, runs));
        let flags = self.replay_flags();
        let (mut records, mut findings, mut unwritten) = (HashMap::new(), Vec::new(), None);
        let outcome = self.session.run(&self.checks, schedule, |event| {
            observe(&event);
            let stops = match event {
                // A baseline may excuse the whole check, which is known only when that has ended.
                Event::Found(_) => fail_fast && self.environment.baseline.is_none(),
                Event::Finished(result) => match folder.record(&result, &flags) {
                    Ok((record, met)) => {
                        let fails = fail_fast
                            && record.fails_the_run()
                            && !self.baseline.knows(&record, &met, &self.environment);
                        records.insert(result.id, record);
                        findings.extend(met);
                        fails
                    }
                    Err(error) => unwritten.replace(Error::from(error)).is_none(),
                },
                _ => false,
            };
            if stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });

        let records: Vec<_> =
            self.checks.iter().filter_map(|check| records.remove(&check.id())).collect();
        let error = unwritten.or(outcome.err().map(Error::from));
        let stopped = match &error {
            Some(error) => Some(error.message.lines().next().unwrap_or_default().into()),
            None => (records.len() < self.checks.len())
                .then(|| "--fail-fast, and a check failed".into()),
        };
        let seconds = self.start.elapsed().as_millis() as f64 / 1000.0;
        let mut report = Report::new(self.environment, records, stopped, seconds)
            .with_findings(findings, Some(&self.session.subject));
        report.selected = Some(self.selected);
        self.baseline.apply(&mut report);
        (report, error)
    }
}
