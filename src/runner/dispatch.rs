//! Gives jobs to the worker of a slot, and finds the case that killed it if it dies.

use super::error::RunError;
use super::handle::{WorkerDeath, out_of_turn};
use super::history::History;
use super::job::Job;
use super::protocol::{Batch, Order, Progress, Reply, Request};
use super::slot::WorkerSlot;
use crate::call::Failure;
use crate::trigger::Cause;
use std::mem::take;
use std::time::{Duration, Instant};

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

impl WorkerSlot {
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

    /// The same, with each call limited to at most `max`.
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
                    jobs[next..job]
                        .iter()
                        .for_each(|it| self.history.push(it.check, it.cases.clone()));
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
                    self.history.push(job.check, job.cases.start..index);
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
                None => self.history.push(job.check, job.cases.clone()),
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
        self.history.push(job.check, job.cases.start..batch.end - 1);
        let (history, timed_out) = (take(&mut self.history), death.failure.is_timeout());
        // One call has used up the whole limit already, so a short limit is enough to find which.
        let is_proved = timed_out && death.in_one_call;
        let max =
            if is_proved { self.hangs.short_limit().max(2 * death.slowest) } else { Duration::MAX };
        // If no new worker starts, the last case of the batch stays the suspect.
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
}
