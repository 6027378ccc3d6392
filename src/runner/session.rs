//! The supervisor: an open subject, and checks spread over its lanes.

use super::capacity::usual_lanes;
use super::event::{CheckResult, Event, Status};
use super::lane::Lane;
use super::link::{Launch, RunError};
use super::protocol::Stint;
use super::queue::{Group, Queue, Task};
use crate::call::{Case, Description, Operation, Pace, Step};
use crate::check::{Check, Profile};
use crate::policy::Policy;
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// How checks are run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Schedule {
    /// Decides how many cases each check has.
    pub profile: Profile,
    /// Workers side by side; `None` leaves it to the subject.
    pub jobs: Option<usize>,
    /// The most cases that a check gets in one round.
    pub most_cases: Option<usize>,
    /// Stop at the first check that fails.
    pub fail_fast: bool,
    /// After every check has run once, keep drawing fresh cases until this much time has passed.
    pub duration: Option<Duration>,
}

impl Schedule {
    /// How many cases `check` gets in one round.
    pub fn count(&self, check: &Check) -> usize {
        check.count(self.profile).min(self.most_cases.unwrap_or(usize::MAX))
    }
}

/// A subject, open in a worker.
pub struct Session {
    /// What the subject says about itself.
    pub subject: Description,
    /// The departures that apply to it on this device.
    pub policy: Policy,
    /// The first lane.
    pub lane: Lane,
}

struct Shift<'a> {
    queue: Queue<'a>,
    schedule: Schedule,
    start: Instant,
}

impl Shift<'_> {
    fn has_time_left(&self) -> bool {
        self.schedule.duration.is_some_and(|duration| self.start.elapsed() < duration)
    }

    fn is_due(&self, task: &Task<'_>) -> bool {
        task.round == 0 || self.has_time_left()
    }

    fn stint(&self, Task { check, round, earlier }: &Task<'_>) -> Stint {
        let count = self.schedule.count(check);
        let tally = earlier.as_ref().map(|result| result.tally.clone()).unwrap_or_default();
        Stint::new(check, round * count..(round + 1) * count, tally)
    }

    fn work(&self, lane: &mut Lane, events: &mpsc::Sender<Event>) -> Result<(), RunError> {
        let emit = |event| drop(events.send(event));
        let mut outcome = Ok(());
        // After an error the queue is still drained, so that earlier rounds are reported.
        while let Some((mut tasks, turn)) = self.queue.take() {
            let mut again = Group::new();
            while let Some(mut task) = tasks.pop_front() {
                let due = outcome.is_ok() && (self.is_due(&task) || lane.has_run_ahead(task.check));
                if due {
                    match self.run_round(lane, &task, &tasks, &emit) {
                        Ok(new) => task.earlier = Some(new),
                        Err(error) => outcome = Err(error),
                    }
                }
                let Some(result) = task.earlier else { continue };
                if result.status.is_failure() && self.schedule.fail_fast {
                    outcome = Err(RunError::Cancelled);
                } else if result.status.is_failure() && task.check.variant.support.shapes.is_some()
                {
                    // More failures are likely, and each costs more than compiling again.
                    turn.share(&mut tasks);
                }
                if due && result.status == Status::Pass && self.has_time_left() {
                    again.push_back(Task { round: task.round + 1, earlier: Some(result), ..task });
                } else {
                    emit(Event::Finished(result.into()));
                }
            }
            if outcome.is_err() {
                lane.launch.cancel.store(true, Ordering::Relaxed);
            }
            turn.put_back(again);
        }
        outcome
    }

    /// Runs `task`. On a GPU, those that `follow` it go to the worker along with it.
    fn run_round(
        &self,
        lane: &mut Lane,
        task: &Task<'_>,
        follow: &Group<'_>,
        emit: &dyn Fn(Event),
    ) -> Result<CheckResult, RunError> {
        let check = task.check;
        emit(Event::Started(check.id()));
        if check.variant.support.pace == Pace::Batched {
            let tasks = std::iter::once(task).chain(follow.iter().filter(|task| self.is_due(task)));
            let tasks = tasks.filter(|task| task.check.skip_reason().is_none());
            lane.run_ahead(tasks.map(|task| (task.check, self.stint(task))))?;
        }
        let Stint { cases, tally, .. } = self.stint(task);
        let result = lane.run(check, cases, tally, &|| emit(Event::Shrinking(check.id())))?;
        let elapsed = task.earlier.as_ref().map_or(Duration::ZERO, |result| result.elapsed);
        Ok(CheckResult { elapsed: result.elapsed + elapsed, ..result })
    }
}

impl Session {
    /// Starts a worker and waits until it has opened the subject.
    pub fn open(launch: &Launch) -> Result<Self, RunError> {
        let mut lane = Lane::start(launch)?;
        let (subject, policy) = lane.opened()?;
        Ok(Self { subject, policy, lane })
    }

    /// The subject's checks under `profile`.
    pub fn checks(&self, profile: Profile) -> Vec<Check> {
        crate::ops::checks(&self.subject.variants, profile)
    }

    /// Runs `checks`, and calls `report` on this thread as things happen.
    ///
    /// A run that `fail_fast` stops ends with [`RunError::Cancelled`], and sets [`Launch::cancel`].
    pub fn run(
        &mut self,
        checks: &[Check],
        schedule: Schedule,
        mut report: impl FnMut(Event),
    ) -> Result<(), RunError> {
        let start = Instant::now();
        let runnable = checks.iter().filter(|check| check.skip_reason().is_none()).count();
        let lanes = schedule.jobs.unwrap_or_else(|| usual_lanes(&self.subject, schedule.profile));
        let lanes = lanes.clamp(1, runnable.max(1));
        let queue = Queue::new(checks, lanes);
        let others = (1..queue.lanes).map(|_| Lane::start(&self.lane.launch));
        let mut others = others.collect::<Result<Vec<_>, _>>()?;
        self.lane.prepare(checks)?;
        let shift = Shift { queue, schedule, start };
        let (sender, events) = mpsc::channel();
        let outcomes: Vec<_> = std::thread::scope(|scope| {
            let spawn = |lane| {
                let (shift, sender) = (&shift, sender.clone());
                scope.spawn(move || shift.work(lane, &sender))
            };
            let threads: Vec<_> =
                std::iter::once(&mut self.lane).chain(&mut others).map(spawn).collect();
            drop(sender);
            events.iter().for_each(&mut report);
            threads
                .into_iter()
                .map(|thread| {
                    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
                .collect()
        });
        // One lane's error cancels the others, and is the one to tell.
        let errors = outcomes.into_iter().filter_map(Result::err);
        errors.min_by_key(|error| matches!(error, RunError::Cancelled)).map_or(Ok(()), Err)
    }

    /// The ways to put a saved case to this subject, each with the name of the variant under test:
    /// as saved, if the subject has that variant, and otherwise once for each that it has.
    pub fn bindings(&self, case: &Case) -> Vec<(String, Case)> {
        let variants = |operation: Option<Operation>| {
            self.subject.variants.iter().filter(move |variant| Some(variant.operation) == operation)
        };
        let is_known = |step: &Step| {
            variants(step.call.operation())
                .any(|variant| Some(&variant.name) == step.variant.as_ref())
        };
        let judged =
            || case.steps[case.lead_in..].iter().filter(|step| step.call.operation().is_some());
        let Some(tested) = judged().find(|step| step.variant.is_some()).or_else(|| judged().next())
        else {
            return Vec::new();
        };
        let operation = tested.call.operation();
        let bind = |name: &String| {
            let mut case = case.clone();
            for step in case.steps.iter_mut().filter(|step| !is_known(step)) {
                step.variant = (step.call.operation() == operation).then(|| name.clone());
            }
            (name.clone(), case)
        };
        let mut seen = std::collections::HashSet::new();
        let names =
            variants(operation).map(|variant| &variant.name).filter(|name| seen.insert(*name));
        names
            .filter(|&name| !is_known(tested) || tested.variant.as_ref() == Some(name))
            .map(bind)
            .collect()
    }
}
