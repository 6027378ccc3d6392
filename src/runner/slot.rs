//! A place for one worker process, which is replaced whenever it dies.

use super::error::RunError;
use super::handle::{Answer, WorkerHandle, out_of_turn};
use super::hangs::Hangs;
use super::history::History;
use super::launch::Launch;
use super::protocol::{Reply, Request};
use crate::call::{Attachment, Case, Description, Failure, SavedCase, WorkerGroup};
use crate::check::{Check, Verdict};
use crate::policy::{Behaviour, Policy};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// Runs jobs and single cases. It keeps one worker, also while a failure is confirmed, so that a
/// device in exclusive mode can be tested.
pub struct WorkerSlot {
    pub(super) launch: Launch,
    pub(super) hangs: Arc<Hangs>,
    /// Started when it is first needed.
    worker: Option<WorkerHandle>,
    group: Option<WorkerGroup>,
    pub(super) history: History,
    scratch: tempfile::TempDir,
}

fn scratch_error(error: std::io::Error) -> RunError {
    RunError::Environment(format!(
        "cannot write a temporary file: {error}\nhint: set TMPDIR to a folder with room"
    ))
}

impl WorkerSlot {
    pub(super) fn new(launch: &Launch) -> Result<Self, RunError> {
        let scratch = crate::files::private_tempdir().map_err(scratch_error)?;
        let (launch, hangs) = (launch.clone(), Hangs::new(launch.timeout).into());
        Ok(Self { launch, hangs, worker: None, group: None, history: History::default(), scratch })
    }

    /// Starts a worker in place of any other, and returns its subject and the policy in force.
    pub(super) fn start(&mut self) -> Result<(Description, Policy), RunError> {
        let mut worker = WorkerHandle::spawn(&self.launch)?;
        self.stop();
        let opened = worker.open()?;
        self.worker = Some(worker);
        Ok(opened)
    }

    /// Ends the worker, so that the next request goes to one that has run nothing.
    pub(super) fn stop(&mut self) {
        self.worker = None;
        self.history = History::default();
    }

    /// Replaces the worker if it has served another group.
    pub(super) fn join(&mut self, group: Option<WorkerGroup>) -> Result<(), RunError> {
        // The new worker starts while the old one ends, which saves part of a second on a GPU.
        if std::mem::replace(&mut self.group, group) != group {
            self.start().map(drop)
        } else {
            Ok(())
        }
    }

    /// Lets the subject compile for all of `checks` at once.
    pub fn prepare(&mut self, checks: &[Check]) -> Result<(), RunError> {
        let runnable = checks.iter().filter(|check| check.skip_reason().is_none());
        let request = Request::Prepare(runnable.map(Check::id).collect());
        self.ask(&request, self.launch.timeout)?.map(drop).map_err(|death| death.unexplained())
    }

    /// Runs and judges one case alone. A crash or a hang is a failure with that rule.
    pub fn replay(&mut self, case: &Case) -> Result<Verdict, RunError> {
        self.replay_within(self.launch.timeout, case)
    }

    pub(super) fn replay_within(
        &mut self,
        limit: Duration,
        case: &Case,
    ) -> Result<Verdict, RunError> {
        match self.ask(&Request::Replay(self.write(case)?), limit)? {
            Ok(Reply::Replayed(verdict)) => Ok(verdict),
            Ok(other) => Err(out_of_turn(&other)),
            Err(death) if death.batch.is_none() => Err(death.unexplained()),
            Err(death) => Ok(Failure { step: case.steps.len() - 1, ..death.failure }.into()),
        }
    }

    /// The departures of which any one would make `case` pass. None if the worker cannot say.
    pub(super) fn departures(&mut self, case: &Case) -> Vec<Behaviour> {
        let request = self.write(case).map(Request::Excuse);
        match request.and_then(|request| self.ask(&request, self.launch.timeout)) {
            Ok(Ok(Reply::Excused(behaviours))) => behaviours,
            _ => Vec::new(),
        }
    }

    /// Reproducers for the `failure` of a case, from the subject.
    pub fn attachments(
        &mut self,
        case: &Case,
        failure: &Failure,
    ) -> Result<Vec<Attachment>, RunError> {
        if !failure.is_fatal() {
            // A subject hands over the code that it generated last.
            self.replay(case)?;
        }
        let request = Request::Attach(self.write(case)?, failure.clone().into());
        Ok(match self.ask(&request, self.launch.timeout)? {
            Ok(Reply::Attached(attachments)) => attachments,
            _ => Vec::new(),
        })
    }

    fn write(&self, case: &Case) -> Result<PathBuf, RunError> {
        let path = std::path::absolute(self.scratch.path().join("case")).map_err(scratch_error)?;
        let saved = SavedCase { case: case.clone(), check: None, rule: None };
        saved.to_bytes().and_then(|bytes| std::fs::write(&path, bytes)).map_err(scratch_error)?;
        Ok(path)
    }

    pub(super) fn send(&mut self, request: &Request) -> Result<(), RunError> {
        if self.worker.is_none() {
            self.start()?;
        }
        self.worker.as_mut().expect("it has been started").send(request)
    }

    /// Keeps the worker only if it answers.
    pub(super) fn receive(&mut self, limit: &dyn Fn(usize) -> Duration) -> Answer {
        let answer = self.worker.as_mut().expect("it has been sent a request").receive(limit);
        self.worker.take_if(|_| !matches!(answer, Ok(Ok(_))));
        answer
    }

    fn ask(&mut self, request: &Request, limit: Duration) -> Answer {
        self.send(request)?;
        self.receive(&|_| limit)
    }
}
