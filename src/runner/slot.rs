//! A place for one worker process, which is replaced whenever it dies.

use super::error::RunError;
use super::handle::{Answer, WorkerDeath, WorkerHandle, out_of_turn};
use super::hangs::Hangs;
use super::job::Job;
use super::launch::Launch;
use super::protocol::{Batch, Order, Progress, Reply, Request};
use crate::call::{Attachment, Case, Description, Failure, SavedCase, WorkerGroup};
use crate::check::{Check, Verdict};
use crate::policy::{Behaviour, Policy};
use crate::trigger::Cause;
use std::collections::VecDeque;
use std::mem::take;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The cases that a worker has run, oldest first.
pub(super) type History = VecDeque<(Check, Range<usize>)>;

/// How many jobs a history keeps, so that a soak run does not grow.
const MAX_HISTORY: usize = 64;

/// A case that stopped a job. It is not confirmed yet.
pub(crate) struct Suspect {
    /// The job's position among those that were run.
    pub job: usize,
    pub index: usize,
    pub failure: Failure,
    /// Whether the worker died on the case's control, and not on the case itself.
    pub(super) is_control: bool,
    /// What its worker had run before it.
    pub(super) history: History,
}

/// Runs jobs and single cases. It never has two processes open for the same work, so a device in
/// exclusive mode can be tested.
pub struct WorkerSlot {
    pub(super) launch: Launch,
    pub(super) hangs: Arc<Hangs>,
    /// Started when it is first needed.
    worker: Option<WorkerHandle>,
    group: Option<WorkerGroup>,
    history: History,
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
        Ok(Self { launch, hangs, worker: None, group: None, history: [].into(), scratch })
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
        self.history.clear();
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

    /// The departures of which any one would make `case` pass.
    pub(super) fn departures(&mut self, case: &Case) -> Result<Vec<Behaviour>, RunError> {
        Ok(match self.ask(&Request::Excuse(self.write(case)?), self.launch.timeout)? {
            Ok(Reply::Excused(behaviours)) => behaviours,
            _ => Vec::new(),
        })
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

    /// Runs `jobs` in order, up to the first case that crashes, hangs, or fails for none of `causes`.
    ///
    /// Afterwards each job holds the cases that it has left, even on an error: none if it finished,
    /// those after the suspect if it stopped, and all if it was not started.
    pub(crate) fn run(
        &mut self,
        jobs: &mut [Job<'_>],
        causes: &[Cause],
        notify: &dyn Fn(String),
    ) -> Result<Option<Suspect>, RunError> {
        self.run_within(Duration::MAX, jobs, causes, notify)
    }

    fn run_within(
        &mut self,
        max: Duration,
        jobs: &mut [Job<'_>],
        causes: &[Cause],
        notify: &dyn Fn(String),
    ) -> Result<Option<Suspect>, RunError> {
        let (hangs, checks) = (self.hangs.clone(), Vec::from_iter(jobs.iter().map(|it| it.check)));
        let limit = |job: usize| checks.get(job).map_or(max, |check| hangs.limit(check).min(max));
        let order = |job: &Job<'_>| Order {
            check: job.check.id(),
            cases: job.cases.clone(),
            tally: job.tally.clone(),
            failures: job.failures.clone(),
        };
        // They go in one request, so that the worker can judge one while it runs the next.
        self.send(&Request::Run(jobs.iter().map(order).collect(), causes.to_vec()))?;
        let (start, mut booked, mut next) = (Instant::now(), Duration::ZERO, 0);
        while next < jobs.len() {
            let Progress { tally, failures, failed } = match self.receive(&limit)? {
                Ok(Reply::Ran(progress)) => *progress,
                Ok(Reply::Notice(notice)) => {
                    notify(notice);
                    continue;
                }
                Ok(other) => return Err(out_of_turn(&other)),
                Err(death) => {
                    let batch =
                        death.batch.clone().filter(|it| (next..jobs.len()).contains(&it.job));
                    let batch = batch.ok_or_else(|| death.unexplained())?;
                    let job = batch.job;
                    self.hangs.count(checks[job], &death.failure);
                    jobs[next..job].iter().for_each(|it| self.remember(it.check, it.cases.clone()));
                    jobs[job].elapsed += start.elapsed().saturating_sub(booked);
                    let found = self.isolate(&mut jobs[job], batch, &death, causes, notify)?;
                    return Ok(found.map(|suspect| Suspect { job, ..suspect }));
                }
            };
            let (is_last, job) = (next + 1 == jobs.len(), &mut jobs[next]);
            // Jobs overlap, so each is booked the time of its own phases, and the last one the rest.
            let rest = start.elapsed().saturating_sub(booked);
            let phases = tally.phases.total().saturating_sub(job.tally.phases.total());
            let own = if is_last { rest } else { phases.min(rest) };
            (job.tally, job.elapsed, booked) = (tally, job.elapsed + own, booked + own);
            job.failures = failures;
            match failed {
                Some((index, failure)) if job.cases.contains(&index) => {
                    self.remember(job.check, job.cases.start..index);
                    job.cases.start = index + 1;
                    return Ok(Some(Suspect {
                        job: next,
                        index,
                        failure,
                        is_control: false,
                        history: self.history.clone(),
                    }));
                }
                Some(stray) => return Err(out_of_turn(&stray)),
                None => self.remember(job.check, job.cases.clone()),
            }
            (job.cases.start, next) = (job.cases.end, next + 1);
        }
        Ok(None)
    }

    /// Finds the case of `batch` that killed the worker, by running them one at a time in a new one.
    /// If none does it again, the last is the suspect.
    fn isolate(
        &mut self,
        job: &mut Job<'_>,
        Batch { cases: batch, is_control, .. }: Batch,
        death: &WorkerDeath,
        causes: &[Cause],
        notify: &dyn Fn(String),
    ) -> Result<Option<Suspect>, RunError> {
        let (end, mut is_merely_slow, mut took) = (job.cases.end, false, Duration::ZERO);
        if batch.is_empty() || batch.start < job.cases.start || end < batch.end {
            return Err(out_of_turn(&batch));
        }
        self.remember(job.check, job.cases.start..batch.end - 1);
        let (history, timed_out) = (take(&mut self.history), death.failure.is_timeout());
        // One call has had the whole limit, so it is enough to see which is far slower than the rest.
        let is_proved = timed_out && death.in_one_call;
        let max =
            if is_proved { self.hangs.short_limit().max(2 * death.slowest) } else { Duration::MAX };
        // The death is a failure even if no new worker starts to look into it.
        let can_isolate = batch.len() > 1 && self.start().is_ok();
        while can_isolate && job.cases.start < if is_merely_slow { end } else { batch.end } {
            // The cases before the batch run again too, since their verdicts died with the worker.
            let (start, before) = (job.cases.start, job.elapsed);
            job.cases.end = batch.start.max(start + 1);
            let found = self.run_within(max, std::slice::from_mut(job), causes, notify);
            job.cases.end = end;
            if let Some(suspect) = found? {
                let is_same = is_proved && suspect.failure.is_timeout();
                let failure = if is_same { death.failure.clone() } else { suspect.failure };
                return Ok(Some(Suspect { failure, ..suspect }));
            }
            took += if start < batch.start { Duration::ZERO } else { job.elapsed - before };
            // The limit is for one call, but a subject without heartbeats gets it for a whole batch.
            is_merely_slow = timed_out && !is_proved && 2 * took > self.hangs.limit(job.check);
        }
        if is_merely_slow {
            let id = job.check.id();
            notify(format!("a batch of {id} ran past --timeout, but none of its calls did alone"));
            return Ok(None);
        }
        job.tally.cases += batch.end - job.cases.start;
        job.cases.start = batch.end;
        Ok(Some(Suspect {
            job: 0,
            index: batch.end - 1,
            failure: death.failure.clone(),
            is_control,
            history,
        }))
    }

    fn remember(&mut self, check: &Check, cases: Range<usize>) {
        match self.history.back_mut() {
            Some((last, earlier)) if earlier.end == cases.start && last.id() == check.id() => {
                earlier.end = cases.end;
            }
            _ => self.history.push_back((check.clone(), cases)),
        }
        self.history.drain(..self.history.len().saturating_sub(MAX_HISTORY));
    }

    fn write(&self, case: &Case) -> Result<PathBuf, RunError> {
        let path = std::path::absolute(self.scratch.path().join("case")).map_err(scratch_error)?;
        let saved = SavedCase { case: case.clone(), check: None, rule: None };
        saved.to_bytes().and_then(|bytes| std::fs::write(&path, bytes)).map_err(scratch_error)?;
        Ok(path)
    }

    fn send(&mut self, request: &Request) -> Result<(), RunError> {
        if self.worker.is_none() {
            self.start()?;
        }
        self.worker.as_mut().expect("it has been started").send(request)
    }

    /// Keeps the worker only if it answers.
    fn receive(&mut self, limit: &dyn Fn(usize) -> Duration) -> Answer {
        let answer = self.worker.as_mut().expect("it has been sent a request").receive(limit);
        self.worker.take_if(|_| !matches!(answer, Ok(Ok(_))));
        answer
    }

    fn ask(&mut self, request: &Request, limit: Duration) -> Answer {
        self.send(request)?;
        self.receive(&|_| limit)
    }
}
