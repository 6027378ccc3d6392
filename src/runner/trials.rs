//! From a failure in a batch to a small case that fails again in a fresh process, and its trigger.

use super::error::RunError;
use super::event::{Example, Failing};
use super::history::History;
use super::shrink::shrink;
use super::slot::WorkerSlot;
use crate::call::{Case, Description, Failure, Repeatability};
use crate::check::Check;
use crate::trigger::{Cause, Explanation, Feature, Search, Symptom, Trigger, explain};
use std::time::{Duration, Instant};

/// A case must fail this many times in a row to count as one that repeats.
const CONFIRMATIONS: usize = 3;
/// Repeats that measure the rate of a flaky failure.
const REPEATS: usize = 30;
/// A smaller case that hangs is dropped, so it need not get the whole of a long `--timeout`.
const SHRINK_TIMEOUT: Duration = Duration::from_secs(30);

/// Which worker tries a case.
#[derive(Clone, Copy, PartialEq)]
enum Worker {
    /// The slot's current one, in whatever state earlier cases have left it.
    Warm,
    /// One that has run nothing, as under `ulpwise replay`.
    Fresh,
}

/// A failure as it is to be shown, and its trigger.
type Examined = (Example, Trigger);

/// The tries that follow one failure.
pub(super) struct Trials<'a> {
    pub slot: &'a mut WorkerSlot,
    pub subject: &'a Description,
    pub check: &'a Check,
    /// The causes that the run knows. A try that fails only for one of them counts as a pass.
    pub causes: &'a [Cause],
    /// The time for shrinking. With the search for the trigger, it may take three times as long.
    pub budget: Duration,
    /// Set while shrinking and searching, when a try that hangs is dropped and is no error.
    pub is_impatient: bool,
}

impl Trials<'_> {
    /// Whether one of `causes` explains a failing case.
    pub fn explain(&mut self, causes: &[Cause], failing: Failing) -> Result<Explanation, RunError> {
        let (known, subject) = ((self.check.variant.operation_name(), causes), self.subject);
        // Under the short limit a timeout proves nothing, so such a control rules no cause out.
        let mut control = |case: &Case| {
            let (hangs, limit) = (self.slot.hangs.is_known(self.check), self.limit());
            Ok(self.within(limit, case)?.filter(|it| !(hangs && it.is_timeout())))
        };
        let run = |controls: Vec<Case>| controls.iter().map(&mut control).collect();
        Ok(explain(known, subject, vec![failing], run)?.remove(0))
    }

    /// Tries the case alone, then behind the cases that ran before it, and only then calls it flaky.
    pub fn examine(&mut self, first: &Failing, history: &History) -> Result<Examined, RunError> {
        let (case, failure) = first;
        if !failure.is_timeout()
            && let Some(found) = self.in_warm_worker(first)?
        {
            return Ok(found);
        }
        let longer = history.lead_ins(case, self.slot.launch.subject.seed);
        for case in std::iter::once(case.clone()).chain(longer) {
            if let Some(example) = self.in_fresh_workers(&(case, failure.clone()))? {
                let needs_lead_in = example.case.lead_in > 0;
                let trigger =
                    if needs_lead_in { Feature::AfterEarlierCalls } else { Feature::Unknown };
                return Ok((example, trigger.into()));
            }
        }
        let example = self.flaky(first)?;
        let trigger = if example.rate.is_some() { Feature::Sometimes } else { Feature::Unknown };
        Ok((example, trigger.into()))
    }

    /// The time limit of a control, a smaller case, or a case without some feature.
    fn limit(&self) -> Duration {
        let max = if self.is_impatient { SHRINK_TIMEOUT } else { Duration::MAX };
        self.slot.hangs.limit(self.check).min(max)
    }

    fn within(&mut self, limit: Duration, case: &Case) -> Result<Option<Failure>, RunError> {
        let failure = self.slot.replay_within(limit, case)?.failure().cloned();
        Ok(failure.inspect(|failure| self.slot.hangs.count(self.check, failure)))
    }

    fn failure(&mut self, worker: Worker, case: &Case) -> Result<Option<Failure>, RunError> {
        if worker == Worker::Fresh {
            self.slot.stop();
        }
        if self.is_impatient {
            return self.within(self.limit(), case);
        }
        match self.within(self.slot.launch.timeout, case)? {
            // Each of the dozens of further repeats might take as long.
            Some(failure) if failure.is_timeout() => {
                Err(RunError::Environment(format!("on a repeat, {}", failure.message)))
            }
            failure => Ok(failure),
        }
    }

    /// The last failure, if `case` fails `times` in a row with the symptom of `like`. The rule may
    /// differ, as it does from run to run when a kernel reads stray memory.
    fn fails(
        &mut self,
        worker: Worker,
        case: &Case,
        like: &Failure,
        times: usize,
    ) -> Result<Option<Failure>, RunError> {
        let mut last = None;
        for _ in 0..times {
            last = self
                .failure(worker, case)?
                .filter(|it| Symptom::of(it).is_like(&Symptom::of(like)));
            if last.is_none() {
                break;
            }
        }
        Ok(last)
    }

    /// `failure`, unless it is all due to known causes.
    fn if_new(
        &mut self,
        case: &Case,
        failure: Option<Failure>,
    ) -> Result<Option<Failure>, RunError> {
        let Some(failure) = failure else { return Ok(None) };
        // Small cases of any fault often pass on plain values. A cause that needs particular values
        // would claim them, and so stop the shrinking too early.
        let causes = self.causes.iter().filter(|it| !it.trigger.has(Feature::ParticularValues));
        Ok(
            match self.explain(&Vec::from_iter(causes.cloned()), (case.clone(), failure.clone()))? {
                Explanation::New(rest)
                    if Symptom::of(&rest.1).resembles(&Symptom::of(&failure)) =>
                {
                    Some(failure)
                }
                _ => None,
            },
        )
    }

    /// The same trials, for shrinking and searching.
    fn impatient(&mut self) -> Trials<'_> {
        Trials { slot: self.slot, is_impatient: true, ..*self }
    }

    fn shrink(
        &mut self,
        start: &Failing,
        fails: impl Fn(&mut Trials<'_>, &Case) -> Result<Option<Failure>, RunError>,
    ) -> Result<Failing, RunError> {
        let mut trials = self.impatient();
        shrink(start.clone(), trials.subject, trials.budget, |case| {
            Ok(fails(&mut trials, case)?.filter(|failure| failure.rule == start.1.rule))
        })
    }

    /// Shrinks in the warm worker, which is quick, and trusts that only if a fresh one agrees.
    fn in_warm_worker(&mut self, first: &Failing) -> Result<Option<Examined>, RunError> {
        // Each crash costs a new worker, so one is proof enough. Other tries are made twice, so
        // that a race is not shrunk until it hardly ever shows.
        let (rule, crashes) = (&first.1.rule, first.1.rule == Failure::CRASH);
        let (confirmations, times) = if crashes { (1, 1) } else { (CONFIRMATIONS, 2) };
        if self.fails(Worker::Warm, &first.0, &first.1, confirmations)?.is_none() {
            return Ok(None);
        }
        let deadline = Instant::now() + 3 * self.budget;
        let simplify = |trials: &mut Self, start: &Failing| {
            let shrunk = trials.shrink(start, |trials, case| {
                let failure = trials.fails(Worker::Warm, case, &start.1, times)?;
                trials.if_new(case, failure)
            })?;
            trials.search(shrunk, deadline)
        };
        let (mut shown, mut trigger) = simplify(self, first)?;
        // Without some feature it broke another rule, under which it may shrink further.
        if shown.1.rule != *rule && Instant::now() < deadline {
            (shown, trigger) = simplify(self, &shown)?;
        }
        let (case, failure) = shown;
        let cause = Cause::new(self.check.variant.operation_name(), trigger, &failure);
        // A cause that is known has been confirmed already.
        let confirmed = self.causes.iter().any(|known| known.covers(&cause))
            || self.fails(Worker::Fresh, &case, &failure, 1)?.is_some()
                && (crashes || self.fails(Worker::Warm, &case, &failure, confirmations)?.is_some());
        Ok(confirmed.then(|| (Example::shrunk(self.check, first, (case, failure)), cause.trigger)))
    }

    /// The trigger of a shrunk case, and the case without the features that it does not need.
    fn search(
        &mut self,
        shrunk: Failing,
        deadline: Instant,
    ) -> Result<(Failing, Trigger), RunError> {
        let Self { subject, check, causes, .. } = *self;
        let (operation, symptom, mut trials) =
            (check.variant.operation_name(), Symptom::of(&shrunk.1), self.impatient());
        // A race may pass once by luck, which would make a feature seem to be needed.
        let tries =
            if check.variant.support.repeatability == Repeatability::Varies { 3 } else { 1 };
        let mut search = Search::new(operation, subject, shrunk, deadline, |case: &Case| {
            let failure = (0..tries).find_map(|_| trials.failure(Worker::Warm, case).transpose());
            trials
                .if_new(case, failure.transpose()?.filter(|it| Symptom::of(it).resembles(&symptom)))
        })?;
        let narrow = Cause::new(operation, search.narrow_trigger(), &search.shown.1);
        let is_known = causes.iter().any(|known| known.covers(&narrow));
        let trigger = if is_known { narrow.trigger } else { search.trigger()? };
        Ok((search.shown, trigger))
    }

    /// For a failure that depends on the subject's state: every try gets a worker of its own.
    fn in_fresh_workers(&mut self, first: &Failing) -> Result<Option<Example>, RunError> {
        let (case, like) = first;
        // Each try that hangs costs a whole time limit, so a hang is tried once and not shrunk.
        if like.is_timeout() {
            self.slot.stop();
            let hang = self.within(self.slot.launch.timeout, case)?.filter(Failure::is_timeout);
            let Some(hang) = hang else { return Ok(None) };
            self.slot.hangs.add_proof(self.check);
            return Ok(Some(Example::new(self.check, (case.clone(), hang))));
        }
        if self.fails(Worker::Fresh, case, like, CONFIRMATIONS)?.is_none() {
            return Ok(None);
        }
        let (shrunk, _) =
            self.shrink(first, |trials, case| trials.fails(Worker::Fresh, case, like, 1))?;
        let confirmed = self.fails(Worker::Fresh, &shrunk, like, CONFIRMATIONS - 1)?;
        Ok(confirmed.map(|failure| Example::shrunk(self.check, first, (shrunk, failure))))
    }

    /// How many of up to [`REPEATS`] repeats fail, by any rule, and how many were made.
    fn rate(&mut self, case: &Case) -> Result<[usize; 2], RunError> {
        let (start, mut failed, mut repeats) = (Instant::now(), 0, 0);
        while repeats < REPEATS && (repeats < CONFIRMATIONS || start.elapsed() < self.budget) {
            failed += usize::from(self.failure(Worker::Warm, case)?.is_some());
            repeats += 1;
        }
        Ok([failed, repeats])
    }

    fn flaky(&mut self, first: &Failing) -> Result<Example, RunError> {
        let ((case, like), as_it_was) = (first, Example::new(self.check, first.clone()));
        if like.is_timeout() {
            return Ok(Example { rate: Some([0, 1]), ..as_it_was });
        }
        let [failed, repeats] = self.rate(case)?;
        // A subject that is always wrong, though in changing ways, is not flaky.
        if failed == REPEATS && self.failure(Worker::Fresh, case)?.is_some() {
            return Ok(as_it_was);
        }
        if failed > 0 && failed < repeats {
            // Enough tries to see it twice at the rate measured, if a smaller case keeps that rate.
            let tries = (2 * repeats).div_ceil(failed).min(REPEATS);
            let shrunk = self.shrink(first, |trials, case| {
                (0..tries)
                    .find_map(|_| trials.fails(Worker::Warm, case, like, 1).transpose())
                    .transpose()
            })?;
            let rate = self.rate(&shrunk.0)?;
            if rate[0] > 0 {
                return Ok(Example {
                    rate: Some(rate),
                    ..Example::shrunk(self.check, first, shrunk)
                });
            }
        }
        Ok(Example { rate: Some([failed, repeats]), ..as_it_was })
    }
}
