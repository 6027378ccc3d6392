//! A worker's jobs as a stream of batches. The thread pool generates cases ahead of the subject and
//! judges them behind it, while the calling thread keeps the subject busy.

use super::budget::Budget;
use super::error::catch_bug;
use super::execute::{Bound, run_batch, steps_of};
use super::failures::{FailingCase, avoiding};
use super::judging::{Judge, Judged, verdict_of_screened};
use super::protocol::{Batch, Order, Progress, Reply};
use super::{repeats, slow_shapes};
use crate::call::{Case, Description, Lot, Outcome, Placement, Screened, Subject, SubjectError};
use crate::check::{Check, Phases, Verdict};
use crate::ops::{self, screened::Lots};
use crate::policy::{Behaviour, Policy};
use crate::process::Heartbeat;
use crate::trigger::{Cause, Explanation, Symptom, explain};
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::value::{self, U32Deserializer};
use std::collections::VecDeque;
use std::mem::{replace, take};
use std::ops::Range;
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

/// Work that the thread pool has started. It is an error if our own code panics in it.
type Pending<T> = Receiver<Result<Vec<T>, String>>;

fn start<'a, T: Send + 'a>(
    scope: &rayon::Scope<'a>,
    work: impl FnOnce() -> Result<Vec<T>, String> + Send + 'a,
) -> Pending<T> {
    let (sender, result) = mpsc::channel();
    scope.spawn(move |_| drop(sender.send(work())));
    result
}

/// Waits for `work`, and adds the time that this took to `phase`.
fn wait<T>(work: &Pending<T>, phase: &mut f64) -> Result<Vec<T>, SubjectError> {
    let start = Instant::now();
    let done = work.recv().expect("the work catches its panics");
    *phase += start.elapsed().as_secs_f64();
    done.map_err(SubjectError::Environment)
}

/// What all of a worker's jobs have in common.
pub(super) struct Pipeline<'a> {
    pub description: &'a Description,
    pub policy: &'a Policy,
    pub seed: u64,
    pub placement: Placement,
    pub reply: &'a (dyn Fn(Reply) + Sync),
}

impl Pipeline<'_> {
    /// Runs the jobs in order and answers each, up to the first case that fails for none of `causes`.
    pub fn run(
        &self,
        subject: &mut dyn Subject,
        mut jobs: Vec<(&Check, Order)>,
        causes: &[Cause],
    ) -> Result<(), SubjectError> {
        let mut batches = Vec::new();
        for (job, &(check, Order { ref cases, .. })) in jobs.iter().enumerate() {
            let size = Budget::of(check).batch;
            // A batch ends at a multiple of its size, and so never spans two lots.
            let starts = (cases.start - cases.start % size..cases.end).step_by(size);
            let split = starts.map(|start| cases.start.max(start)..cases.end.min(start + size));
            batches.extend(split.map(|cases| (check, Batch { job, cases, is_control: false })));
        }
        rayon::in_place_scope(|scope| {
            let (mut generating, mut judging) = (VecDeque::new(), VecDeque::new());
            for (number, (check, batch)) in batches.iter().enumerate() {
                let budget = Budget::of(check);
                for (check, next) in
                    batches[number..].iter().take(1 + budget.depth).skip(generating.len())
                {
                    let avoided = jobs[next.job].1.failures.avoided.clone();
                    let cases = lot_of(check, next).map_or(next.cases.clone(), |it| it.templates);
                    generating.push_back(start(scope, move || {
                        self.generate(check, cases, &avoided, causes)
                    }));
                }
                let phases = &mut jobs[batch.job].1.tally.phases;
                let cases = generating.pop_front().expect("this batch has been started");
                let cases = wait(&cases, &mut phases.generate)?;
                let bytes: usize = cases.iter().map(|bound| bound.case.bytes()).sum();
                let judge = Judge { check, policy: self.policy };
                let verdicts = if let Some(lot) = lot_of(check, batch) {
                    let screened = self.screen(subject, batch, &lot, &cases, phases)?;
                    start(scope, move || judge.lot(&lot, &cases, screened))
                } else {
                    let outcomes = self.execute(subject, batch, &cases, self.placement, phases)?;
                    let (beats, steps) = (Heartbeat::take_recent(), || steps_of(&cases));
                    let notice =
                        slow_shapes::notice(&self.description.subject, check, beats, steps);
                    notice.into_iter().for_each(|notice| (self.reply)(Reply::Notice(notice)));
                    start(scope, move || judge.batch(batch.cases.start, cases, outcomes))
                };
                judging.push_back((batch, bytes, verdicts));

                let max_waiting = if number + 1 < batches.len() { 2 * budget.depth } else { 0 };
                while judging.len() > max_waiting
                    || judging.iter().map(|&(_, bytes, _)| bytes.max(1)).sum::<usize>()
                        > budget.bytes
                {
                    let (batch, _, verdicts) = judging.pop_front().expect("some are waiting");
                    if !self.add_up(subject, &mut jobs[batch.job], batch, &verdicts, causes)? {
                        return Ok(());
                    }
                }
            }
            Ok(())
        })
    }

    /// Runs one case, with one allocation for each tensor, and returns it with its outcomes.
    fn alone(
        &self,
        subject: &mut dyn Subject,
        case: Bound,
    ) -> Result<(Case, Vec<Outcome>), SubjectError> {
        let (batch, cases) = (Batch { job: 0, cases: 0..1, is_control: false }, [case]);
        let outcomes =
            self.execute(subject, &batch, &cases, Placement::Separate, &mut Phases::default())?;
        let [Bound { case, .. }] = cases;
        Ok((case, outcomes.concat()))
    }

    pub fn replay(&self, subject: &mut dyn Subject, case: Bound) -> Result<Verdict, SubjectError> {
        let (case, outcomes) = self.alone(subject, case)?;
        Ok(ops::judge(&case, &outcomes, self.policy).verdict)
    }

    /// The departures of which any one would make `case` pass.
    pub fn excuse(
        &self,
        subject: &mut dyn Subject,
        case: Bound,
    ) -> Result<Vec<Behaviour>, SubjectError> {
        let (case, outcomes) = self.alone(subject, case)?;
        let verdict_under = |behaviours: &[Behaviour]| {
            let mut policy = Policy::allowing(behaviours, "");
            policy.departures.extend_from_slice(&self.policy.departures);
            ops::judge(&case, &outcomes, &policy).verdict
        };
        let Some(symptom) = verdict_under(&[]).failure().map(Symptom::of) else {
            return Ok(Vec::new());
        };
        // The case may hold a second fault. A departure that only leaves it without a rule explains nothing.
        let excuses = |behaviour: &Behaviour| match verdict_under(&[*behaviour]) {
            Verdict::Pass => true,
            other => other.failure().is_some_and(|it| !Symptom::of(it).is_like(&symptom)),
        };
        // serde numbers the variants, so that no list of them has to be kept up to date.
        let numbered =
            |number| Behaviour::deserialize(U32Deserializer::<value::Error>::new(number));
        Ok((0..).map_while(|number| numbered(number).ok()).filter(excuses).collect())
    }

    fn generate(
        &self,
        check: &Check,
        cases: Range<usize>,
        avoided: &[usize],
        causes: &[Cause],
    ) -> Result<Vec<Bound>, String> {
        let case =
            |index| avoiding(check.case(self.seed, index), avoided, causes, self.description);
        let generate = |index| {
            let doing = || format!("generating case {index} of {}", check.id());
            catch_bug(doing, || Bound::new(case(index), self.description))
        };
        cases.into_par_iter().with_max_len(4).map(generate).collect()
    }

    /// Announces a batch, has the subject `work` on it, and books the time that it took.
    fn timed<T>(
        &self,
        subject: &mut dyn Subject,
        (batch, time_limits): (&Batch, u32),
        phases: &mut Phases,
        work: impl FnOnce(&mut dyn Subject) -> Result<T, SubjectError>,
    ) -> Result<T, SubjectError> {
        let start = Instant::now();
        (self.reply)(Reply::Entering { batch: batch.clone(), time_limits });
        let done = work(subject)?;
        (self.reply)(Reply::Left);
        let inside = start.elapsed();
        let device = subject.device_time().map_or(inside, |time| time.min(inside));
        phases.device += device.as_secs_f64();
        phases.copy += (inside - device).as_secs_f64();
        Ok(done)
    }

    fn execute(
        &self,
        subject: &mut dyn Subject,
        batch: &Batch,
        cases: &[Bound],
        placement: Placement,
        phases: &mut Phases,
    ) -> Result<Vec<Vec<Outcome>>, SubjectError> {
        let time_limits = if let [alone] = cases { time_limits(&alone.case) } else { 1 };
        self.timed(subject, (batch, time_limits), phases, |it| run_batch(it, cases, placement))
    }

    /// Runs the cases of `lot`, and returns those that the host must judge.
    fn screen(
        &self,
        subject: &mut dyn Subject,
        batch: &Batch,
        lot: &Lot,
        templates: &[Bound],
        phases: &mut Phases,
    ) -> Result<Screened, SubjectError> {
        let rule = |template: &Bound| ops::screened::rule(lot, &template.case, self.policy);
        let (steps, rules) = (steps_of(templates), Vec::from_iter(templates.iter().map(rule)));
        let screened =
            self.timed(subject, (batch, 1), phases, |it| it.screen(lot, &steps, &rules))?;
        let repeat = |cases: Range<usize>| {
            let copies = vec![templates[0].clone(); cases.len()];
            let batch = Batch { cases, ..batch.clone() };
            let outcomes = self.execute(subject, &batch, &copies, self.placement, phases)?;
            Ok(outcomes.into_iter().filter_map(|mut own| own.pop()).collect())
        };
        screened.map_or_else(|| repeats::screen(lot, repeat), Ok)
    }

    /// Adds a batch's verdicts to its job, and answers the job if that ends it. False if a case
    /// failed for none of `causes`.
    fn add_up(
        &self,
        subject: &mut dyn Subject,
        (check, job): &mut (&Check, Order),
        batch: &Batch,
        verdicts: &Pending<Judged>,
        causes: &[Cause],
    ) -> Result<bool, SubjectError> {
        let verdicts = wait(verdicts, &mut job.tally.phases.judge)?;
        let run_controls = |controls: Vec<Case>| {
            let batch = Batch { is_control: true, ..batch.clone() };
            let cases =
                Vec::from_iter(controls.into_iter().map(|it| Bound::new(it, self.description)));
            let outcomes =
                self.execute(subject, &batch, &cases, self.placement, &mut job.tally.phases)?;
            let judged = Judge { check, policy: self.policy }.batch(0, cases, outcomes);
            let judged = judged.map_err(SubjectError::Environment)?;
            Ok(judged.into_iter().map(|it| it.failing.map(|failing| failing.1)).collect())
        };
        let failing = verdicts.iter().filter_map(|it| it.failing.as_deref().cloned()).collect();
        let known = (check.variant.operation_name(), causes);
        let mut explanations = explain(known, self.description, failing, run_controls)?.into_iter();
        let (mut next, screened) = (batch.cases.start, verdict_of_screened(&verdicts));
        let failed =
            verdicts.into_iter().find_map(|Judged { index, judgement, digest, failing }| {
                job.tally.count_screened(&screened, index - replace(&mut next, index + 1));
                match digest {
                    Some(digest) => job.tally.add(&judgement, digest),
                    None => job.tally.count(&judgement.verdict, 1),
                }
                let (case, failure) = *failing?;
                let Some(Explanation::Known(cause, rule)) = explanations.next() else {
                    return Some((index, failure));
                };
                job.failures.add(FailingCase { index, bytes: case.bytes(), failure, cause }, rule);
                None
            });
        let goes_on = failed.is_none();
        job.tally.count_screened(&screened, if goes_on { batch.cases.end - next } else { 0 });
        if !goes_on || batch.cases.end == job.cases.end {
            let (tally, failures) = (take(&mut job.tally), take(&mut job.failures));
            (self.reply)(Reply::Ran(Progress { tally, failures, failed }.into()));
        }
        Ok(goes_on)
    }
}

/// The lot that runs `batch`, if the check has lots and the batch is worth one.
fn lot_of(check: &Check, batch: &Batch) -> Option<Lot> {
    Lots::of(check)?.lot(batch.cases.clone())
}

/// A case that runs alone gets a time limit for each call that computes, and one for its lead-in.
/// A giant call gets one more for each 2^28 elements.
fn time_limits(case: &Case) -> u32 {
    let calls = case.steps[case.lead_in..].iter().filter(|step| step.call.dtype().is_some());
    let limits = calls.map(|step| 1 + step.call.giant().map_or(0, |giant| giant.elements() >> 28));
    u32::try_from(limits.sum::<usize>().max(1) + case.lead_in.min(1)).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::Call;
    use crate::check::{Draw, Family, Profile};
    use crate::subject::functions::{Answer, FunctionSubject, Functions};
    use crate::tensor::{DType, Tensor};
    use rstest::rstest;

    struct Idle;

    impl Functions for Idle {
        fn index_add(&mut self, dst: &Tensor, _: &Tensor, _: &Tensor) -> Answer {
            Ok(dst.clone())
        }
    }

    /// The judge may panic on a call that is not valid.
    fn index_out_of_range(_: &mut Draw<'_>) -> Vec<Call> {
        let one = Tensor::from_values(DType::F16, &[1], &[1.0]);
        let index = Tensor::from_bits(DType::I64, &[1], &[9]);
        vec![Call::IndexAdd { dst: one.clone(), index, values: one }]
    }

    #[rstest]
    #[case(|_: &mut Draw<'_>| panic!("no such shape"), "generating case")]
    #[case(index_out_of_range, "judging a case of")]
    fn our_own_panic_is_never_the_subjects_crash(
        #[case] generate: fn(&mut Draw<'_>) -> Vec<Call>,
        #[case] words: &str,
    ) {
        let mut subject = FunctionSubject::new(Idle);
        let description = subject.description().clone();
        let mut check = ops::checks(&description.variants, Profile::Quick).remove(0);
        check.family = Box::leak(Box::new(Family { generate, ..*check.family }));
        let order = Order {
            check: check.id(),
            cases: 0..3,
            tally: Default::default(),
            failures: Default::default(),
        };
        let (policy, placement) = (&Policy::default(), Placement::Shared);
        let pipeline =
            Pipeline { description: &description, policy, seed: 0, placement, reply: &drop };
        let Err(SubjectError::Environment(error)) =
            pipeline.run(&mut subject, vec![(&check, order)], &[])
        else {
            panic!("it is no error of the environment");
        };
        assert!(error.contains(words) && error.contains("a bug in ulpwise"), "{error}");
    }
}
