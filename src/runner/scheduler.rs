//! The loop of a run: each worker slot takes jobs from the queue, runs them, and hands a failure to
//! triage. What comes of them goes to the observer as events.

use super::error::{RunError, catch_bug};
use super::event::{Event, Status};
use super::hangs::Hangs;
use super::job::Job;
use super::queue::Queue;
use super::slot::WorkerSlot;
use super::triage::Triage;
use crate::call::Description;
use crate::check::{Check, Profile};
use std::collections::HashSet;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// In a soak run, a job that keeps no other waiting takes enough rounds at once to last this long.
const SHORTEST_JOB: Duration = Duration::from_millis(250);
const MAX_JOINED_ROUNDS: usize = 32;

/// How checks are run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Schedule {
    /// Decides how many cases each check has.
    pub profile: Profile,
    /// Workers side by side; `None` leaves it to the subject.
    pub jobs: Option<usize>,
    /// The most cases that a check gets, in all rounds together.
    pub max_cases: Option<usize>,
    /// After every check has run once, keep drawing fresh cases until this much time has passed.
    pub duration: Option<Duration>,
}

impl Schedule {
    /// The cases of the round of `check` that begins with case `first`.
    pub fn round(&self, check: &Check, first: usize) -> Range<usize> {
        first..(first + check.count(self.profile)).min(self.max_cases.unwrap_or(usize::MAX))
    }
}

/// Is told of each event, one at a time. `Break` stops the run.
pub(super) type Observer<'a> = &'a mut (dyn FnMut(Event) -> ControlFlow<()> + Send);

struct Shared<'a> {
    observer: Observer<'a>,
    notices: HashSet<String>,
    /// Why the run stops early, once it does: the observer's wish, or the first error.
    ended: Option<Result<(), RunError>>,
}

struct Scheduler<'a> {
    queue: Queue<'a>,
    triage: Triage<'a>,
    schedule: Schedule,
    start: Instant,
    seed: u64,
    cancel: &'a AtomicBool,
    shared: Mutex<Shared<'a>>,
}

/// Runs `checks` on at most `slots` workers, of which `first` is one.
pub(super) fn run(
    first: &mut WorkerSlot,
    slots: usize,
    subject: &Description,
    checks: &[Check],
    schedule: Schedule,
    observer: Observer<'_>,
) -> Result<(), RunError> {
    let (start, launch) = (Instant::now(), first.launch.clone());
    first.prepare(checks)?;
    first.hangs = Hangs::new(launch.timeout).into();
    let jobs = checks.iter().map(|check| Job::new(check, schedule.round(check, 0)));
    let (runnable, skipped): (Vec<_>, Vec<_>) =
        jobs.partition(|job| job.check.skip_reason().is_none());
    let slots = slots.clamp(1, runnable.len().max(1));
    let scheduler = &Scheduler {
        queue: Queue::new(runnable, slots),
        triage: Triage::new(subject),
        schedule,
        start,
        seed: launch.subject.seed,
        cancel: &launch.cancel,
        shared: Mutex::new(Shared { observer, notices: HashSet::new(), ended: None }),
    };
    skipped.into_iter().for_each(|job| scheduler.finish(job));
    let others = (1..slots).map(|_| WorkerSlot::new(&launch)).collect::<Result<Vec<_>, _>>()?;
    std::thread::scope(|scope| {
        for (number, mut slot) in (1..).zip(others) {
            slot.hangs = first.hangs.clone();
            scope.spawn(move || match slot.start() {
                Ok(_) => scheduler.work(number, &mut slot),
                Err(RunError::Cancelled) => {}
                // A GPU in exclusive mode admits one process, and the first slot has it.
                Err(error) => scheduler.notify(format!("running with fewer workers: {error}")),
            });
        }
        scheduler.work(0, first);
    });
    // A run that is cut short still reports the failures that it met, and a soak its earlier rounds.
    let left = scheduler.queue.drain();
    let ended = scheduler.shared().ended.take();
    let ended = ended.unwrap_or(if left.is_empty() { Ok(()) } else { Err(RunError::Cancelled) });
    let has_news = |job: &Job<'_>| job.round > 0 || job.failures.smallest.is_some();
    left.into_iter().filter(has_news).for_each(|job| scheduler.finish(job));
    ended
}

impl<'a> Scheduler<'a> {
    fn shared(&self) -> MutexGuard<'_, Shared<'a>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn end(&self, outcome: Result<(), RunError>) {
        self.shared().ended.get_or_insert(outcome);
        self.cancel.store(true, Ordering::Relaxed);
    }

    fn emit(&self, event: Event) {
        if (self.shared().observer)(event).is_break() {
            self.end(Ok(()));
        }
    }

    fn notify(&self, message: String) {
        if self.shared().notices.insert(message.clone()) {
            self.emit(Event::Notice { message });
        }
    }

    fn finish(&self, job: Job<'_>) {
        self.emit(Event::Finished(job.into_result(&self.triage.findings(), self.seed).into()));
    }

    fn has_time_left(&self) -> bool {
        self.schedule.duration.is_some_and(|duration| self.start.elapsed() < duration)
    }

    fn work(&self, number: usize, slot: &mut WorkerSlot) {
        while let Some(mut jobs) = self.queue.take(number, self.cancel) {
            jobs.iter_mut().for_each(|job| job.is_cut_short = slot.hangs.rule_out(job.check));
            let is_wanted =
                |job: &Job<'_>| !job.is_cut_short && (job.round == 0 || self.has_time_left());
            let (mut jobs, overdue): (Vec<_>, Vec<_>) = jobs.into_iter().partition(is_wanted);
            overdue.into_iter().for_each(|job| self.finish(job));
            let ran = catch_bug(|| "running checks".into(), || self.run(slot, &mut jobs));
            let is_unfinished = |job: &Job<'_>| !job.cases.is_empty() && !job.is_abandoned;
            let (unfinished, ended): (Vec<_>, Vec<_>) = jobs.into_iter().partition(is_unfinished);
            unfinished.into_iter().rev().for_each(|job| self.queue.push_front(job));
            ended.into_iter().for_each(|job| self.end_round(job));
            if let Err(error) = ran.map_err(RunError::Environment).flatten() {
                self.end(Err(error));
            }
        }
    }

    /// Runs `jobs` up to the first failure that no known cause explains, and examines that.
    fn run(&self, slot: &mut WorkerSlot, jobs: &mut Vec<Job<'_>>) -> Result<(), RunError> {
        let Some(first) = jobs.first() else { return Ok(()) };
        self.emit(Event::Started { check: first.check.id() });
        slot.join(self.queue.group(first))?;
        let Some(suspect) =
            slot.run(jobs, &self.triage.causes(), &|message| self.notify(message))?
        else {
            return Ok(());
        };
        let (at, start) = (suspect.job, Instant::now());
        let job = &mut jobs[at];
        self.emit(Event::Shrinking { check: job.check.id() });
        let earlier = (job.failures.clone(), job.shrunk.clone());
        let found = self.triage.examine(slot, job, suspect);
        // The observer has the failure that it waited for, and this one is only half examined.
        if matches!(self.shared().ended, Some(Ok(()))) {
            (job.failures, job.shrunk) = earlier;
            if job.failures.smallest.is_none() {
                jobs.remove(at);
            }
            return Ok(());
        }
        job.elapsed += start.elapsed();
        found.into_iter().for_each(|finding| self.emit(Event::Found(finding.into())));
        if slot.hangs.is_known(job.check) {
            self.notify(slot.hangs.notice(job.check));
        }
        Ok(())
    }

    fn end_round(&self, job: Job<'a>) {
        let mut cases = self.schedule.round(job.check, job.cases.end);
        // The pipeline is empty at the start and the end of a request, so short rounds are joined.
        if !self.queue.has_waiting() {
            let round = job.elapsed.as_secs_f64() * cases.len() as f64 / cases.start as f64;
            for _ in 1..((SHORTEST_JOB.as_secs_f64() / round) as usize).min(MAX_JOINED_ROUNDS) {
                cases.end = self.schedule.round(job.check, cases.end).end;
            }
        }
        let goes_on = self.has_time_left() && !cases.is_empty() && !job.is_abandoned;
        if goes_on && job.outcome().0 == Status::Pass {
            self.queue.push_back(Job { round: job.round + 1, cases, ..job });
        } else {
            self.finish(job);
        }
    }
}
