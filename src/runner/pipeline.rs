//! A worker's stints as a stream of batches, generated ahead of the subject and judged behind it.

use super::blas::is_short_of_memory;
use super::execute::{Bound, run_batch};
use super::protocol::{Progress, Reply, Stint};
use super::worker::{Replies, time_limits};
use crate::call::probe::Kind;
use crate::call::{Description, Outcome, Pace, Placement, Subject, SubjectError};
use crate::check::{Check, Digest, Judgement, Profile, Verdict};
use crate::ops;
use crate::policy::Policy;
use rayon::prelude::*;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

/// What all of a worker's stints have in common.
pub(super) struct Pipeline<'a> {
    pub description: &'a Description,
    pub policy: &'a Policy,
    pub seed: u64,
    pub placement: Placement,
    pub replies: &'a Replies,
}

/// Cases of one stint that go to the subject together.
struct Batch<'a> {
    check: &'a Check,
    /// The place of its stint.
    stint: usize,
    cases: Range<usize>,
    singly: bool,
    ends_stint: bool,
    slack: Slack,
}

/// How far the other stages may be from the subject.
#[derive(Clone, Copy)]
struct Slack {
    /// Batches that are generated ahead.
    ahead: usize,
    /// Batches that may still wait for their verdicts, and the bytes of their cases.
    behind: usize,
    bytes: usize,
}

impl Slack {
    fn of(check: &Check, stint: &Stint) -> Self {
        // A slow subject must not run on past a failure, nor may a search for a crash.
        if check.variant.support.pace != Pace::Batched || !stint.singly.is_empty() {
            Self { ahead: 1, behind: 0, bytes: 0 }
        } else if is_short_of_memory(check) {
            Self { ahead: 1, behind: 2, bytes: 4 << 20 }
        } else if check.family.profile == Profile::Quick {
            Self { ahead: 2, behind: 4, bytes: 24 << 20 }
        } else {
            // A large case has long stretches that only one core can do.
            Self { ahead: 4, behind: 8, bytes: 600 << 20 }
        }
    }
}

/// A batch that has left the subject.
struct Judging<'a> {
    batch: &'a Batch<'a>,
    bytes: usize,
    verdicts: Receiver<Vec<(Judgement, Digest)>>,
}

/// The most cases in a batch. It depends on the check alone, never on the machine.
fn batch_size(check: &Check) -> usize {
    let support = &check.variant.support;
    match support.pace {
        _ if matches!(support.kind, Kind::Sweep | Kind::Unit) => 16,
        _ if check.family.profile > Profile::Quick => 1,
        _ if support.shapes.is_some() => 16,
        // The library takes them one by one anyway.
        Pace::Batched if is_short_of_memory(check) => check.family.cases.batched.div_ceil(16),
        // Where a check has few cases, they are large.
        Pace::Batched if check.family.cases.batched <= 64 => 16,
        Pace::Batched => 1024,
        Pace::PerCall | Pace::Simulated => 128,
    }
}

/// Splits `cases` into at least one batch of at most `size`, and of one inside `singly`.
fn split(cases: &Range<usize>, singly: &Range<usize>, size: usize) -> Vec<Range<usize>> {
    let from = |start| start..cases.end.min(start + if singly.contains(&start) { 1 } else { size });
    let next = |last: &Range<usize>| (last.end < cases.end).then(|| from(last.end));
    std::iter::successors(Some(from(cases.start)), next).collect()
}

fn batches<'a>(stints: &[(&'a Check, Stint)]) -> Vec<Batch<'a>> {
    let mut batches = Vec::new();
    for (place, &(check, ref stint)) in stints.iter().enumerate() {
        for cases in split(&stint.cases, &stint.singly, batch_size(check)) {
            batches.push(Batch {
                check,
                stint: place,
                singly: stint.singly.contains(&cases.start),
                ends_stint: cases.end == stint.cases.end,
                slack: Slack::of(check, stint),
                cases,
            });
        }
    }
    batches
}

/// Starts `work` in the pool. If it panics, so does the scope.
fn started<'a, T: Send + 'a>(
    scope: &rayon::Scope<'a>,
    work: impl FnOnce() -> T + Send + 'a,
) -> Receiver<T> {
    let (sender, result) = mpsc::channel();
    scope.spawn(move |_| drop(sender.send(work())));
    result
}

impl Pipeline<'_> {
    fn generate(&self, batch: &Batch<'_>) -> Vec<Bound> {
        let indices = batch.cases.clone().into_par_iter().with_max_len(4);
        indices.map(|at| Bound::new(batch.check.case(self.seed, at), self.description)).collect()
    }

    fn judge(&self, cases: Vec<Bound>, outcomes: Vec<Vec<Outcome>>) -> Vec<(Judgement, Digest)> {
        let judge = |(Bound { case, .. }, outcomes): (Bound, Vec<Outcome>)| {
            let judge = || ops::judge(&case, &outcomes, self.policy);
            rayon::join(judge, || Digest::of(&case, &outcomes))
        };
        cases.into_par_iter().zip(outcomes).with_max_len(4).map(judge).collect()
    }

    /// Puts a batch to the subject, and books the time that it took.
    fn put(
        &self,
        subject: &mut dyn Subject,
        (batch, cases): (&Batch<'_>, &[Bound]),
        progress: &mut Progress,
    ) -> Result<Vec<Vec<Outcome>>, SubjectError> {
        let limits = if let [lone] = cases { time_limits(&lone.case) } else { 1 };
        let (start, run) = (Instant::now(), || run_batch(subject, cases, self.placement));
        let outcomes = self.replies.announcing(batch.stint, batch.cases.clone(), limits, run)?;
        let inside = start.elapsed();
        let device = subject.device_time().map_or(inside, |time| time.min(inside));
        progress.tally.phases.device += device.as_secs_f64();
        progress.tally.phases.copy += (inside - device).as_secs_f64();
        progress.singly_took += if batch.singly { inside } else { Duration::ZERO };
        Ok(outcomes)
    }

    /// Runs the stints in order and answers each, up to the first case that fails.
    pub fn run(
        &self,
        subject: &mut dyn Subject,
        stints: Vec<(&Check, Stint)>,
    ) -> Result<(), SubjectError> {
        let batches = batches(&stints);
        let begun = |(_, Stint { tally, .. })| Progress { tally, ..Progress::default() };
        let mut progress: Vec<_> = stints.into_iter().map(begun).collect();
        rayon::in_place_scope(|scope| {
            let (mut generating, mut judging) = (VecDeque::new(), VecDeque::new());
            for (number, batch) in batches.iter().enumerate() {
                let wanted = batches[number..].iter().take(1 + batch.slack.ahead);
                for next in wanted.skip(generating.len()) {
                    generating.push_back(started(scope, move || self.generate(next)));
                }
                let (own, start) = (&mut progress[batch.stint], Instant::now());
                let cases = generating.pop_front().and_then(|cases| cases.recv().ok());
                let cases = cases.expect("a generator does not panic");
                own.tally.phases.generate += start.elapsed().as_secs_f64();
                let outcomes = self.put(subject, (batch, &cases), own)?;
                own.took += start.elapsed();
                let bytes = cases.iter().map(|bound| bound.case.bytes()).sum();
                let verdicts = started(scope, move || self.judge(cases, outcomes));
                judging.push_back(Judging { batch, bytes, verdicts });
                let behind = if number + 1 < batches.len() { batch.slack.behind } else { 0 };
                if !self.collect(&mut judging, Slack { behind, ..batch.slack }, &mut progress) {
                    break;
                }
            }
            Ok(())
        })
    }

    /// Adds up verdicts, in order, until the rest fit `slack`. False once a case has failed.
    fn collect(
        &self,
        judging: &mut VecDeque<Judging<'_>>,
        slack: Slack,
        progress: &mut [Progress],
    ) -> bool {
        let bytes = |judging: &VecDeque<Judging<'_>>| judging.iter().map(|each| each.bytes).sum();
        while judging.len() > slack.behind || slack.bytes < bytes(judging) {
            let Some(Judging { batch, verdicts, .. }) = judging.pop_front() else { break };
            let (own, start) = (&mut progress[batch.stint], Instant::now());
            let verdicts = verdicts.recv().expect("a judge does not panic");
            for (index, (judgement, digest)) in batch.cases.clone().zip(verdicts) {
                own.tally.add(&judgement, digest);
                if let Verdict::Fail(failure) = judgement.verdict {
                    own.failed = Some((index, *failure));
                    break;
                }
            }
            own.tally.phases.judge += start.elapsed().as_secs_f64();
            own.took += start.elapsed();
            let failed = own.failed.is_some();
            if failed || batch.ends_stint {
                self.replies.send(&Reply::Ran(std::mem::take(own).into()));
            }
            if failed {
                return false;
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_suspect_batch_is_split_into_single_cases() {
        assert_eq!(split(&(0..7), &(0..0), 3), [0..3, 3..6, 6..7]);
        assert_eq!(split(&(0..7), &(3..6), 3), [0..3, 3..4, 4..5, 5..6, 6..7]);
        assert_eq!(split(&(5..5), &(0..0), 3).len(), 1);
    }
}
