//! The jobs that wait for a worker slot, and the choice of which slot gets which.

use super::job::Job;
use crate::call::probe::Kind;
use crate::call::{Pace, WorkerGroup};
use crate::check::Check;
use crate::ops::is_giant;
use crate::tensor::DType;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The most jobs that a worker on a GPU gets at once, so that it judges one while it runs the next.
const MAX_JOBS_AT_ONCE: usize = 32;
/// With fewer ungrouped checks than this, restarting the worker for a group is not worth its time.
const MIN_CHECKS_FOR_GROUPS: usize = 64;
/// Once a job has run this long, an idle slot takes one that shares its code and compiles it again.
/// Each further slot waits longer, or they would all sit in the same compiler.
const SLOW_JOB: Duration = Duration::from_secs(1);

/// What a job has in common with others, and so should not run beside them.
#[derive(Clone, Copy, PartialEq)]
enum Affinity<'a> {
    /// A library that compiles at run time would compile the same code in each worker.
    Code(&'a str, &'a str, DType),
    /// Each of them needs most of the device's memory.
    DeviceMemory,
    /// It may take all free memory, which would make any other job fail for the lack of it.
    Alone,
}

/// The job that a slot is running.
#[derive(Clone, Copy)]
struct Running<'a> {
    affinity: Option<Affinity<'a>>,
    round: usize,
    since: Instant,
}

struct State<'a> {
    waiting: VecDeque<Job<'a>>,
    /// By slot.
    running: Vec<Option<Running<'a>>>,
}

pub(super) struct Queue<'a> {
    state: Mutex<State<'a>>,
    changed: Condvar,
    slots: usize,
    jobs_at_once: usize,
    separates_groups: bool,
}

impl<'a> Queue<'a> {
    /// Giant jobs and those of a worker group come last, and the order is otherwise kept.
    pub fn new(mut jobs: Vec<Job<'a>>, slots: usize) -> Self {
        jobs.sort_by_key(|job| (job.check.worker_group(), is_giant(job.check.family)));
        let ungrouped = jobs.partition_point(|job| job.check.worker_group().is_none());
        Self {
            slots,
            jobs_at_once: MAX_JOBS_AT_ONCE.min(jobs.len().div_ceil(slots)),
            separates_groups: ungrouped >= MIN_CHECKS_FOR_GROUPS,
            state: Mutex::new(State { waiting: jobs.into(), running: vec![None; slots] }),
            changed: Condvar::new(),
        }
    }

    /// The group whose worker runs `job`.
    pub fn group(&self, job: &Job<'_>) -> Option<WorkerGroup> {
        job.check.worker_group().filter(|_| self.separates_groups)
    }

    fn affinity(&self, Check { variant, mode, family }: &'a Check) -> Option<Affinity<'a>> {
        match (variant.support.kind, variant.support.pace) {
            _ if self.slots == 1 => None,
            _ if is_giant(family) => Some(Affinity::Alone),
            (Kind::Huge, _) => Some(Affinity::DeviceMemory),
            (_, Pace::Batched) => None,
            _ => Some(Affinity::Code(variant.operation_name(), &variant.name, mode.dtype)),
        }
    }

    fn state(&self) -> MutexGuard<'_, State<'a>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The position of the best job for an idle slot: one whose code it has compiled, else one whose
    /// code no other slot has, else one that is held up behind slow jobs.
    fn choose(&self, state: &State<'a>, last: Option<Running<'a>>) -> Option<usize> {
        // Only within a round, or a soak would never get to the other code.
        let follows = |job: &Job<'a>| {
            let own = (self.affinity(job.check), job.round);
            last.is_some_and(|last| last.affinity.is_some() && own == (last.affinity, last.round))
        };
        let rivals = |job: &Job<'a>| {
            let own = self.affinity(job.check);
            state.running.iter().flatten().filter(move |it| own.is_some() && it.affinity == own)
        };
        let is_held_up = |job: &Job<'a>| {
            let slow = SLOW_JOB * rivals(job).count().pow(2) as u32;
            // Code that serves all shapes is soon compiled, so nothing is gained by waiting for it.
            let waits = job.check.variant.support.shapes.is_some();
            rivals(job).all(|rival| {
                rival.affinity != Some(Affinity::DeviceMemory)
                    && (!waits || rival.since.elapsed() > slow)
            })
        };
        let running = || state.running.iter().flatten();
        let may_start = |job: &&Job<'a>| {
            let alone = Some(Affinity::Alone);
            running().all(|it| it.affinity != alone && self.affinity(job.check) != alone)
        };
        let ready = state.waiting.iter().take_while(may_start).count();
        let waiting = || state.waiting.range(..ready);
        (waiting().position(follows))
            .or_else(|| waiting().position(|job| rivals(job).next().is_none()))
            .or_else(|| waiting().rposition(is_held_up))
    }

    /// Waits for the next jobs of `slot`, which has given up its last ones. `None` ends its work.
    pub fn take(&self, slot: usize, cancel: &AtomicBool) -> Option<Vec<Job<'a>>> {
        let mut state = self.state();
        let last = state.running[slot].take();
        self.changed.notify_all();
        let at = loop {
            let is_done = state.waiting.is_empty() && state.running.iter().all(Option::is_none);
            if is_done || cancel.load(Ordering::Relaxed) {
                return None;
            }
            if let Some(at) = self.choose(&state, last) {
                break at;
            }
            let woken = self.changed.wait_timeout(state, SLOW_JOB / 4);
            state = woken.unwrap_or_else(PoisonError::into_inner).0;
        };
        let first = &state.waiting[at];
        let overlaps = |job: &&Job<'a>| {
            job.check.variant.support.pace == Pace::Batched
                && self.affinity(job.check).is_none()
                && self.group(job) == self.group(first)
        };
        let count = state.waiting.range(at..).take(self.jobs_at_once).take_while(overlaps).count();
        let (affinity, round) = (self.affinity(first.check), first.round);
        state.running[slot] = Some(Running { affinity, round, since: Instant::now() });
        Some(state.waiting.drain(at..at + count.max(1)).collect())
    }

    /// Returns a job that has cases left in its round. It runs before the others.
    pub fn push_front(&self, job: Job<'a>) {
        self.state().waiting.push_front(job);
    }

    /// Adds the next round of a job.
    pub fn push_back(&self, job: Job<'a>) {
        self.state().waiting.push_back(job);
    }

    /// Whether any job waits for a slot.
    pub fn has_waiting(&self) -> bool {
        !self.state().waiting.is_empty()
    }

    /// The jobs that are left when a run stops early.
    pub fn drain(&self) -> VecDeque<Job<'a>> {
        std::mem::take(&mut self.state().waiting)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::Operation;
    use crate::call::{Support, Variant};
    use crate::check::Profile;
    use rstest::rstest;

    static GO_ON: AtomicBool = AtomicBool::new(false);

    fn checks(support: Support) -> Vec<Check> {
        let support = Support { dtypes: vec![DType::F32, DType::F64], ..support };
        let variant = Variant { operation: Operation::Expm, name: "any".into(), support };
        crate::ops::checks(&[variant], Profile::Quick)
    }

    fn queue(checks: &[Check], slots: usize) -> Queue<'_> {
        Queue::new(checks.iter().map(|check| Job::new(check, 0..1)).collect(), slots)
    }

    #[rstest]
    fn a_slot_keeps_to_the_code_that_it_has_compiled(
        #[values(Some(2), None)] shapes: Option<usize>,
    ) {
        let checks = checks(Support { shapes, ..Support::default() });
        let queue = queue(&checks, 2);
        let dtype = |slot| queue.take(slot, &GO_ON).unwrap()[0].check.mode.dtype;
        let [one, other] = [0, 1].map(dtype);
        assert_ne!(one, other);
        assert_eq!([1, 1, 0, 0].map(dtype), [other, other, one, one]);
    }

    #[test]
    fn an_idle_slot_helps_only_behind_a_slow_job() {
        let checks = checks(Support { shapes: Some(2), ..Support::default() });
        let queue = queue(&checks, 3);
        let _taken = [0, 1].map(|slot| queue.take(slot, &GO_ON));
        let mut state = queue.state();
        let mut choice_after = |since: Instant| {
            state.running.iter_mut().flatten().for_each(|running| running.since = since);
            queue.choose(&state, None)
        };
        assert_eq!(choice_after(Instant::now() + 100 * SLOW_JOB), None);
        assert_eq!(choice_after(Instant::now() - 2 * SLOW_JOB), Some(checks.len() - 3));
    }

    #[test]
    fn a_giant_job_runs_last_and_alone() {
        let support = Support { giant_elements: Some(1 << 33), ..Support::default() };
        let variant = Variant { operation: Operation::Exp, name: "any".into(), support };
        let mut checks = crate::ops::checks(&[variant], Profile::Exhaustive);
        checks.reverse();
        checks.truncate(3);
        let queue = queue(&checks, 2);
        for is_giant_next in [false, true] {
            assert_eq!(is_giant(queue.take(0, &GO_ON).unwrap()[0].check.family), is_giant_next);
            assert_eq!(queue.choose(&queue.state(), None), None);
        }
    }

    #[rstest]
    #[case::a_whole_run("", &[None, Some(WorkerGroup::WideBlas), Some(WorkerGroup::NarrowBlas)])]
    #[case::without_the_library("argmax/", &[None])]
    #[case::the_library_alone("/cublas", &[None])]
    #[case::a_few_of_each("matmul/integers/f16/", &[None])]
    fn the_vendors_blas_comes_last_in_workers_of_its_own(
        #[case] part_of_ids: &str,
        #[case] workers: &[Option<WorkerGroup>],
    ) {
        let mut checks = crate::ops::checks(&crate::subject::native::catalogue(), Profile::Quick);
        checks.retain(|check| check.id().contains(part_of_ids));
        let queue = queue(&checks, 1);
        let taken: Vec<_> = std::iter::from_fn(|| queue.take(0, &GO_ON)).collect();
        assert!(
            taken.iter().all(|it| it.iter().all(|job| queue.group(job) == queue.group(&it[0])))
        );
        let is_blas = |job: &Job<'_>| job.check.variant.name.contains("blas");
        assert!(taken.iter().flatten().map(is_blas).is_sorted());
        let mut groups: Vec<_> = taken.iter().map(|jobs| queue.group(&jobs[0])).collect();
        groups.dedup();
        assert_eq!(groups, workers);
    }

    #[test]
    fn batched_checks_go_to_a_worker_together_and_in_order() {
        let checks = checks(Support { pace: Pace::Batched, ..Support::default() });
        let queue = queue(&checks, 1);
        let taken: Vec<_> = std::iter::from_fn(|| queue.take(0, &GO_ON)).collect();
        assert_eq!(taken.len(), checks.len().div_ceil(MAX_JOBS_AT_ONCE));
        assert!(taken.iter().flatten().map(|job| job.check.id()).eq(checks.iter().map(Check::id)));
    }
}
