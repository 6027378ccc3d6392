//! The supervisor's handle on one worker process. It sends requests, and watches for a crash or a hang.

use super::error::RunError;
use super::launch::{Launch, Listener};
use super::protocol::{Batch, Reply, Request, WORKER_FLAG};
use crate::call::{Description, Failure, Rule, SubjectError, Witness};
use crate::policy::Policy;
use crate::process::worker::{SETUP_TIMEOUT, command};
use crate::process::{Group, POLL, describe_exit};
use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{ChildStderr, Stdio};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// How long the worker's children may take to end once they are killed.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const LAST_LINES: usize = 15;
const MAX_LINE_BYTES: u64 = 2000;

/// A worker that crashed, or that was killed because it hung.
#[derive(Debug)]
pub(super) struct WorkerDeath {
    /// A crash or a timeout.
    pub failure: Failure,
    /// The last batch that it announced during this request.
    pub batch: Option<Batch>,
    /// Whether it was known to be inside one call, as opposed to somewhere in a whole batch.
    pub in_one_call: bool,
    /// The longest that it had been silent before, and yet gone on.
    pub slowest: Duration,
}

impl WorkerDeath {
    /// The error for a death that no case can have caused.
    pub fn unexplained(&self) -> RunError {
        let how = &self.failure.message;
        RunError::Environment(format!("the worker was lost outside any call of the subject: {how}"))
    }
}

/// A reply, the worker's death, or the end of the run.
pub(super) type Answer = Result<Result<Reply, Box<WorkerDeath>>, RunError>;

pub(super) fn out_of_turn(reply: &impl std::fmt::Debug) -> RunError {
    RunError::Environment(format!(
        "a worker answered out of turn, which is a bug in ulpwise: {reply:?}"
    ))
}

pub(super) struct WorkerHandle {
    launch: Launch,
    group: Group,
    replies: mpsc::Receiver<Reply>,
    last_lines: Arc<Mutex<VecDeque<String>>>,
    /// Disconnects once the worker and all its children have closed standard error.
    stderr_closed: mpsc::Receiver<()>,
    batch: Option<Batch>,
    slowest: Duration,
}

/// `None` for a line that the worker's death cut short, since how it died says more.
fn parse(line: &[u8]) -> Option<Reply> {
    match serde_json::from_slice(line) {
        Ok(reply) => Some(reply),
        Err(error) if error.is_eof() && line.starts_with(b"{") => None,
        Err(_) => Some(Reply::Stopped(SubjectError::Lost(format!(
            "the worker's answer is garbled: {:?}\n\
             hint: nothing may print to standard output before ulpwise's harness starts",
            crate::files::abridged(&String::from_utf8_lossy(line), 100)
        )))),
    }
}

fn listen(stderr: ChildStderr, last_lines: &Mutex<VecDeque<String>>, listener: Option<&Listener>) {
    let (mut stderr, mut bytes) = (BufReader::new(stderr), Vec::new());
    while stderr.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).is_ok_and(|n| n > 0) {
        let line = String::from_utf8_lossy(&bytes).trim_end().to_owned();
        bytes.clear();
        listener.inspect(|listener| listener(&line));
        let Ok(mut last_lines) = last_lines.lock() else { return };
        last_lines.push_back(line);
        if last_lines.len() > LAST_LINES {
            last_lines.pop_front();
        }
    }
}

impl WorkerHandle {
    /// Starts a worker. Nothing can be asked of it before [`Self::open`].
    pub fn spawn(launch: &Launch) -> Result<Self, RunError> {
        let spawn = || {
            let mut command = command(WORKER_FLAG)?;
            if let Some(directory) = &launch.directory {
                command.current_dir(directory);
            }
            Group::spawn(command.stderr(Stdio::piped()))
        };
        let mut group = spawn().map_err(|error| {
            RunError::Environment(format!("cannot start a worker process: {error}"))
        })?;
        let stdout = group.child.stdout.take().expect("it was piped");
        let stderr = group.child.stderr.take().expect("it was piped");
        let (sender, replies) = mpsc::channel();
        std::thread::spawn(move || {
            let lines = BufReader::new(stdout).split(b'\n').map_while(Result::ok);
            lines.map_while(|line| parse(&line)).try_for_each(|reply| sender.send(reply).ok())
        });
        let last_lines = Arc::<Mutex<_>>::default();
        let (lines, listener) = (last_lines.clone(), launch.listener.clone());
        let (closed, stderr_closed) = mpsc::channel();
        std::thread::spawn(move || {
            listen(stderr, &lines, listener.as_ref());
            drop(closed);
        });
        let (launch, batch, slowest) = (launch.clone(), None, Duration::ZERO);
        let mut handle = Self { launch, group, replies, last_lines, stderr_closed, batch, slowest };
        handle.send(&Request::Open(handle.launch.subject.clone(), handle.launch.policy.clone()))?;
        Ok(handle)
    }

    /// Waits until the subject is open, and returns it with the policy in force.
    pub fn open(&mut self) -> Result<(Description, Policy), RunError> {
        match self.receive(&|_| SETUP_TIMEOUT)? {
            Ok(Reply::Opened(description, policy)) => Ok((*description, policy)),
            Ok(other) => Err(out_of_turn(&other)),
            Err(death) => Err(RunError::Environment(format!(
                "cannot open the subject `{}`: {}",
                self.launch.subject.subject, death.failure.message
            ))),
        }
    }

    pub fn send(&mut self, request: &Request) -> Result<(), RunError> {
        let mut line = serde_json::to_vec(request)
            .map_err(|error| RunError::Usage(format!("cannot pass the options on: {error}")))?;
        line.push(b'\n');
        // What it printed or announced earlier says nothing about a crash in this request.
        let _ = self.last_lines.lock().map(|mut lines| lines.clear());
        self.batch = None;
        // If the worker has died, the next `receive` says how.
        let _ = self.group.child.stdin.as_mut().map(|pipe| pipe.write_all(&line));
        Ok(())
    }

    /// Waits for the next reply. Each call of the subject may take the `limit` of its job.
    pub fn receive(&mut self, limit: &dyn Fn(usize) -> Duration) -> Answer {
        let outside = SETUP_TIMEOUT.max(self.launch.timeout);
        let (mut waited, mut allowed, mut in_one_call) = (Duration::ZERO, outside, false);
        let (rule, what) = loop {
            if self.launch.cancel.load(Ordering::Relaxed) {
                return Err(RunError::Cancelled);
            }
            let reply = match self.replies.recv_timeout(POLL) {
                Ok(reply) => reply,
                Err(RecvTimeoutError::Timeout) if waited < allowed => {
                    waited += POLL;
                    continue;
                }
                Err(RecvTimeoutError::Timeout) => {
                    let seconds = allowed.as_secs_f64();
                    break (Failure::TIMEOUT, format!("no answer came within {seconds} s"));
                }
                Err(RecvTimeoutError::Disconnected) => {
                    let how = self.group.end().map_or_else(|it| it.to_string(), describe_exit);
                    break (Failure::CRASH, format!("the worker {how}"));
                }
            };
            let job = self.batch.as_ref().map(|batch| batch.job);
            self.slowest = self.slowest.max(job.map_or(Duration::ZERO, |_| waited));
            waited = Duration::ZERO;
            (allowed, in_one_call) = match reply {
                Reply::Entering { batch, time_limits } => {
                    (limit(self.batch.insert(batch).job).saturating_mul(time_limits), false)
                }
                Reply::Heartbeat { calls_left } => (limit(job.unwrap_or(0)), calls_left > 0),
                Reply::Left => (outside, false),
                Reply::Stopped(SubjectError::Usage(why)) => return Err(RunError::Usage(why)),
                Reply::Stopped(SubjectError::Environment(why)) => {
                    return Err(RunError::Environment(why));
                }
                Reply::Stopped(SubjectError::Lost(how)) => break (Failure::CRASH, how),
                answer => return Ok(Ok(answer)),
            };
        };
        let failure = Failure::of(Rule::definition(rule), self.with_last_lines(what))
            .witness(Witness::Returns);
        let (batch, slowest) = (self.batch.take(), self.slowest);
        Ok(Err(WorkerDeath { failure, batch, in_one_call, slowest }.into()))
    }

    /// Kills the worker, and waits until its children have let go of the device too.
    fn end(&mut self) {
        let _ = self.group.end();
        let _ = self.stderr_closed.recv_timeout(EXIT_TIMEOUT);
    }

    fn with_last_lines(&mut self, mut message: String) -> String {
        self.end();
        if let Ok(lines) = self.last_lines.lock() {
            let new: Vec<_> = lines.iter().filter(|line| !message.contains(*line)).collect();
            new.into_iter().for_each(|line| message += &format!("\n{line}"));
        }
        message
    }
}

impl Drop for WorkerHandle {
    fn drop(&mut self) {
        // A memory checker prints its summary only if the process exits by itself.
        if self.launch.subject.separate && self.send(&Request::Close).is_ok() {
            let _ = self.stderr_closed.recv_timeout(Duration::from_secs(5));
        }
        self.end();
    }
}
