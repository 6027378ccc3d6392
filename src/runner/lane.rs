//! One line of work: a worker, replaced whenever it is lost, and what it has run.

use super::blas::RecentLoads;
use super::convoy::{self, Attempt, History};
use super::event::{CheckResult, Finding, Status};
use super::link::{Answer, Launch, Link, Loss, RunError, out_of_turn, unprepared};
use super::protocol::{Progress, Reply, Request, Stint};
use super::triage::{Suspect, triage};
use crate::call::{Attachment, Case, Description, Failure, Repeatability, SavedCase};
use crate::check::{Check, Tally, Verdict};
use crate::policy::Policy;
use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Which worker runs a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Worker {
    /// The lane's own, in whatever state earlier cases have left it.
    Warm,
    /// One that has run nothing, as under `ulpwise replay`.
    Fresh,
}

/// Runs checks and cases one after another. A crash or a hang costs it only the worker.
pub struct Lane {
    pub(super) launch: Launch,
    /// How many failures it has examined.
    pub(super) failures: usize,
    warm: Option<Link>,
    /// The next fresh worker. It opens in the background, since a framework takes seconds.
    spare: Option<Link>,
    history: History,
    loads: RecentLoads,
    /// Stints that have run but not been examined, by check.
    ahead: HashMap<String, Attempt>,
    scratch: tempfile::TempDir,
}

fn scratch_error(error: std::io::Error) -> RunError {
    RunError::Environment(format!(
        "cannot write a temporary file: {error}\nhint: set TMPDIR to a folder with room"
    ))
}

impl Lane {
    /// Starts a worker, which opens the subject in the background.
    pub fn start(launch: &Launch) -> Result<Self, RunError> {
        Ok(Self {
            launch: launch.clone(),
            failures: 0,
            warm: Some(Link::start(launch)?),
            spare: None,
            history: History::new(),
            loads: RecentLoads::default(),
            ahead: HashMap::new(),
            scratch: crate::files::private_tempdir().map_err(scratch_error)?,
        })
    }

    /// The subject, and the policy in force.
    pub fn opened(&mut self) -> Result<(Description, Policy), RunError> {
        let mut link = self.take_warm()?;
        let opened = link.opened()?.clone();
        self.warm = Some(link);
        Ok(opened)
    }

    /// Lets the subject compile for all of `checks` at once.
    pub fn prepare(&mut self, checks: &[Check]) -> Result<(), RunError> {
        let runnable = checks.iter().filter(|check| check.skip_reason().is_none());
        match self.ask(Worker::Warm, &Request::Prepare(runnable.map(Check::id).collect()))? {
            Ok(_) => Ok(()),
            Err(loss) => Err(unprepared(&loss)),
        }
    }

    /// Runs and judges one case alone. A crash or a hang is a failure with that rule.
    pub fn replay(&mut self, case: &Case) -> Result<Verdict, RunError> {
        self.trial(Worker::Warm, case)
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
        Ok(match self.ask(Worker::Warm, &request)? {
            Ok(Reply::Attached(attachments)) => attachments,
            _ => Vec::new(),
        })
    }

    /// Runs `cases` of a check whose earlier cases gave `tally`, and examines the first failure.
    ///
    /// `on_failure` is called before that, since it may take a while.
    pub fn run(
        &mut self,
        check: &Check,
        cases: Range<usize>,
        tally: Tally,
        on_failure: &dyn Fn(),
    ) -> Result<CheckResult, RunError> {
        let took = self.ahead.get(&check.id()).map_or(Duration::ZERO, |attempt| attempt.took);
        let start = Instant::now();
        let (tally, (status, message, finding)) = match check.skip_reason() {
            Some(reason) => (tally, (Status::Skip, reason, None)),
            None => match self.search(check, Stint::new(check, cases, tally))? {
                (tally, None) => {
                    let (status, message) = conclude(check, &tally);
                    (tally, (status, message, None))
                }
                (tally, Some(suspect)) => {
                    on_failure();
                    let finding = triage(self, check, suspect)?;
                    (tally, (status_of(&finding), message_of(&finding), Some(finding)))
                }
            },
        };
        let repeatable = check.variant.support.repeatability != Repeatability::Varies;
        let (id, elapsed) = (check.id(), took + start.elapsed());
        Ok(CheckResult { id, status, message, tally, repeatable, finding, elapsed })
    }

    /// The first of `cases` that fails, and what it broke; neither confirmed nor shrunk.
    pub fn first_failure(
        &mut self,
        check: &Check,
        cases: Range<usize>,
    ) -> Result<Option<(usize, Failure)>, RunError> {
        let stint = Stint::new(check, cases, Tally::default());
        Ok(self.search(check, stint)?.1.map(|suspect| (suspect.index, suspect.failure)))
    }

    pub(super) fn has_run_ahead(&self, check: &Check) -> bool {
        self.ahead.contains_key(&check.id())
    }

    /// Runs stints one behind the other, up to the first failure or loss, and keeps what became of
    /// them for [`Self::run`]. It does nothing while the first is still kept.
    pub(super) fn run_ahead<'a>(
        &mut self,
        stints: impl IntoIterator<Item = (&'a Check, Stint)>,
    ) -> Result<(), RunError> {
        let fresh =
            stints.into_iter().take_while(|(_, stint)| !self.ahead.contains_key(&stint.check));
        let stints: Vec<_> = fresh.collect();
        let Some(&(first, _)) = stints.first() else { return Ok(()) };
        if self.loads.want_new_worker_for(first) {
            // The new one opens while the old one ends.
            self.start_spare()?;
            self.warm = None;
            self.history.clear();
        }
        stints.iter().for_each(|(check, _)| self.loads.note(check));
        let (link, earlier) = (self.take_warm()?, std::mem::take(&mut self.history));
        let arrival = convoy::run(link, &earlier, &stints, self.launch.timeout)?;
        self.ahead.extend(arrival.attempts);
        if let Some((link, history)) = arrival.worker {
            (self.warm, self.history) = (Some(link), history);
        }
        Ok(())
    }

    /// Runs a stint up to its first failure. If the worker is lost, a new one finds the culprit.
    fn search(
        &mut self,
        check: &Check,
        stint: Stint,
    ) -> Result<(Tally, Option<Suspect>), RunError> {
        let (mut stint, mut earlier) = (stint, None::<(Box<Loss>, History)>);
        loop {
            self.run_ahead([(check, stint.clone())])?;
            let Attempt { history, outcome, .. } =
                self.ahead.remove(&stint.check).expect("a stint that runs alone has an outcome");
            let first = stint.cases.start;
            let suspect = |index, failure, mut history: History, repeated| {
                history.push((check.clone().into(), first..index));
                Some(Suspect { index, failure, history, repeated })
            };
            let loss = match outcome {
                Ok(progress) => {
                    let Progress { tally, failed, singly_took, .. } = *progress;
                    let found = match (failed, earlier) {
                        (Some((index, failure)), _) => suspect(index, failure, history, false),
                        // A batch of slow cases is no hang.
                        (None, Some((loss, _)))
                            if loss.failure.rule == Failure::TIMEOUT
                                && 2 * singly_took > self.launch.timeout =>
                        {
                            None
                        }
                        (None, Some((loss, history))) => {
                            suspect(stint.singly.end - 1, loss.failure, history, false)
                        }
                        (None, None) => None,
                    };
                    return Ok((tally, found));
                }
                Err(loss) => loss,
            };
            let Some((_, batch)) = loss.announced.clone() else { return Err(unprepared(&loss)) };
            // Narrowing down would never end on a batch that was not asked for.
            let is_asked =
                first <= batch.start && batch.end <= stint.cases.end && !batch.is_empty();
            if !is_asked || batch.len() > 1 && stint.singly.contains(&batch.start) {
                return Err(out_of_turn(&Reply::Entering(0, batch, 1)));
            }
            if earlier.is_some() && batch.len() == 1 {
                let cases = stint.tally.cases + batch.end - first;
                let tally = Tally { cases, ..stint.tally };
                return Ok((tally, suspect(batch.start, loss.failure, history, true)));
            }
            // Lost a second time, and elsewhere: from here on every case goes alone.
            stint.singly = if earlier.is_some() { stint.cases.clone() } else { batch };
            earlier = Some((loss, history));
        }
    }

    /// Starts the next fresh worker, so that it is open by the time it is needed.
    pub(super) fn start_spare(&mut self) -> Result<(), RunError> {
        if self.spare.is_none() {
            self.spare = Some(Link::start(&self.launch)?);
        }
        Ok(())
    }

    pub(super) fn trial(&mut self, worker: Worker, case: &Case) -> Result<Verdict, RunError> {
        let request = Request::Replay(self.write(case)?);
        match self.ask(worker, &request)? {
            Ok(Reply::Replayed(verdict)) => Ok(verdict),
            Ok(other) => Err(out_of_turn(&other)),
            Err(loss) if loss.announced.is_none() => Err(unprepared(&loss)),
            Err(loss) => Ok(Failure { step: case.steps.len() - 1, ..loss.failure }.into()),
        }
    }

    /// Runs `work` under a time limit of at most `limit`.
    pub(super) fn impatiently<T>(
        &mut self,
        limit: Duration,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let usual = self.launch.timeout;
        self.launch.timeout = usual.min(limit);
        let done = work(self);
        self.launch.timeout = usual;
        done
    }

    fn write(&self, case: &Case) -> Result<PathBuf, RunError> {
        let path = std::path::absolute(self.scratch.path().join("case")).map_err(scratch_error)?;
        let saved = SavedCase { case: case.clone(), check: None, rule: None };
        saved.to_bytes().and_then(|bytes| std::fs::write(&path, bytes)).map_err(scratch_error)?;
        Ok(path)
    }

    fn take_warm(&mut self) -> Result<Link, RunError> {
        self.warm.take().or_else(|| self.spare.take()).map_or_else(|| Link::start(&self.launch), Ok)
    }

    fn ask(&mut self, worker: Worker, request: &Request) -> Answer<Reply> {
        let mut link = match worker {
            Worker::Warm => self.take_warm()?,
            Worker::Fresh => self.spare.take().map_or_else(|| Link::start(&self.launch), Ok)?,
        };
        let answer = link.ask(request, self.launch.timeout)?;
        match (worker, &answer) {
            (Worker::Warm, Ok(_)) => self.warm = Some(link),
            (Worker::Warm, Err(_)) => self.history.clear(),
            (Worker::Fresh, _) => {}
        }
        Ok(answer)
    }
}

fn conclude(check: &Check, tally: &Tally) -> (Status, String) {
    if tally.cases == 0 {
        (Status::Skip, tally.declined_because.clone().unwrap_or_default())
    } else if tally.inconclusive == tally.cases {
        (Status::Inconclusive, tally.inconclusive_because.clone().unwrap_or_default())
    } else {
        (Status::Pass, crate::ops::remark(check, tally).unwrap_or_default())
    }
}

fn status_of(finding: &Finding) -> Status {
    match finding.failure.rule.as_str() {
        _ if finding.rate.is_some() => Status::Flaky,
        Failure::CRASH => Status::Crash,
        Failure::TIMEOUT => Status::Timeout,
        _ => Status::Fail,
    }
}

fn message_of(Finding { failure, rate, .. }: &Finding) -> String {
    let (headline, details) =
        failure.message.split_at(failure.message.find('\n').unwrap_or(failure.message.len()));
    let mut message = format!("{}: {headline}", failure.rule);
    if !failure.expected.is_empty() {
        let place = if failure.place.is_empty() {
            String::new()
        } else {
            format!("at {}, ", failure.place)
        };
        message += &format!(" ({place}expected {}, got {})", failure.expected, failure.got);
    }
    if let Some([failed, repeats]) = rate {
        message += &format!("; it failed {failed} of {repeats} repeats");
    }
    message + details
}
