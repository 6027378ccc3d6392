//! The supervisor's hold on one worker process.

use super::protocol::{Reply, Request, WORKER_FLAG};
use crate::call::{Description, Failure, SubjectError, Witness};
use crate::policy::Policy;
use crate::process::{Group, describe_exit, own_executable};
use crate::subject::SubjectOptions;
use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{ChildStderr, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// The limit on work outside the subject's calls: importing, compiling, judging.
const PATIENCE: Duration = Duration::from_secs(900);
const POLL: Duration = Duration::from_millis(50);
const LAST_LINES: usize = 15;
const LONGEST_LINE: u64 = 2000;

/// Is given each line that a worker or its subject prints.
type Listener = Arc<dyn Fn(&str) + Send + Sync>;

/// How to start workers.
#[derive(Clone)]
pub struct Launch {
    /// The subject that they open.
    pub subject: SubjectOptions,
    /// Replaces the subject's built-in policy.
    pub policy: Option<Policy>,
    /// How long one batch may stay in the subject.
    pub timeout: Duration,
    /// The folder in which they start, if not the current one.
    pub directory: Option<PathBuf>,
    /// Once set, the run stops at the next opportunity.
    pub cancel: Arc<AtomicBool>,
    /// Is given each line that a worker or its subject prints.
    pub listener: Option<Listener>,
}

impl Launch {
    /// The time limit unless the user gives one.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

    /// Workers for `subject`, under its own policy.
    pub fn new(subject: SubjectOptions) -> Self {
        let timeout = Self::DEFAULT_TIMEOUT;
        Self {
            subject,
            policy: None,
            timeout,
            directory: None,
            cancel: Arc::default(),
            listener: None,
        }
    }
}

/// Why a run cannot go on.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RunError {
    /// The request names something that does not exist.
    #[error("{0}")]
    Usage(String),
    /// Something that the run needs is missing or unusable.
    #[error("{0}")]
    Environment(String),
    /// [`Launch::cancel`] was set.
    #[error("interrupted")]
    Cancelled,
}

/// The place of a stint in its request, and some of its cases.
pub(super) type Announced = (usize, Range<usize>);

/// A worker's death or silence.
#[derive(Debug)]
pub(super) struct Loss {
    /// A crash or a timeout.
    pub failure: Failure,
    /// What it announced last.
    pub announced: Option<Announced>,
}

/// An answer, the loss of the worker, or the end of the run.
pub(super) type Answer<T> = Result<Result<T, Box<Loss>>, RunError>;

pub(super) struct Link {
    launch: Launch,
    group: Group,
    replies: mpsc::Receiver<Reply>,
    last_lines: Arc<Mutex<VecDeque<String>>>,
    printing_ended: mpsc::Receiver<()>,
    opened: Option<(Description, Policy)>,
    /// The last announcement since the last request.
    pub announced: Option<Announced>,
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
    while stderr
        .by_ref()
        .take(LONGEST_LINE)
        .read_until(b'\n', &mut bytes)
        .is_ok_and(|read| read > 0)
    {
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

impl Link {
    /// Starts a worker, which opens the subject while the caller goes on.
    pub fn start(launch: &Launch) -> Result<Self, RunError> {
        let spawn = || {
            let mut command = Command::new(own_executable()?);
            command
                .arg(WORKER_FLAG)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped());
            launch.directory.as_ref().map(|directory| command.current_dir(directory));
            Group::spawn(&mut command)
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
        let (ended, printing_ended) = mpsc::channel();
        std::thread::spawn(move || {
            listen(stderr, &lines, listener.as_ref());
            drop(ended);
        });
        let mut link = Self {
            launch: launch.clone(),
            group,
            replies,
            last_lines,
            printing_ended,
            opened: None,
            announced: None,
        };
        link.send(&Request::Open(launch.subject.clone(), launch.policy.clone()))?;
        Ok(link)
    }

    /// Waits until the subject is open.
    pub fn opened(&mut self) -> Result<&(Description, Policy), RunError> {
        let opened = match self.opened.take() {
            Some(opened) => opened,
            None => match self.receive(PATIENCE)? {
                Ok(Reply::Opened(description, policy)) => (*description, policy),
                Ok(other) => return Err(out_of_turn(&other)),
                Err(loss) => {
                    let (subject, what) = (&self.launch.subject.subject, loss.failure.message);
                    return Err(RunError::Environment(format!(
                        "cannot open the subject `{subject}`: {what}"
                    )));
                }
            },
        };
        Ok(self.opened.insert(opened))
    }

    /// Sends `request` and waits for its answer. Each batch may stay `limit` in the subject.
    pub fn ask(&mut self, request: &Request, limit: Duration) -> Answer<Reply> {
        self.opened()?;
        // What it printed earlier says nothing about a crash in this request.
        let _ = self.last_lines.lock().map(|mut lines| lines.clear());
        self.announced = None;
        self.send(request)?;
        self.receive(limit)
    }

    fn send(&mut self, request: &Request) -> Result<(), RunError> {
        let mut line = serde_json::to_vec(request)
            .map_err(|error| RunError::Usage(format!("cannot pass the options on: {error}")))?;
        line.push(b'\n');
        // If the worker has died, the next `receive` says how.
        let _ = self.group.child.stdin.as_mut().map(|pipe| pipe.write_all(&line));
        Ok(())
    }

    /// Waits for the next answer.
    pub fn receive(&mut self, limit: Duration) -> Answer<Reply> {
        let (mut since, mut allowed) = (Instant::now(), PATIENCE.max(limit));
        let (rule, what) = loop {
            if self.launch.cancel.load(Ordering::Relaxed) {
                return Err(RunError::Cancelled);
            }
            match self.replies.recv_timeout(POLL) {
                Ok(Reply::Entering(stint, cases, limits)) => {
                    (since, allowed) = (Instant::now(), limit.saturating_mul(limits));
                    self.announced = Some((stint, cases));
                }
                Ok(Reply::Left) => (since, allowed) = (Instant::now(), PATIENCE.max(limit)),
                Ok(Reply::Stopped(SubjectError::Usage(words))) => {
                    return Err(RunError::Usage(words));
                }
                Ok(Reply::Stopped(SubjectError::Environment(words))) => {
                    return Err(RunError::Environment(words));
                }
                Ok(Reply::Stopped(SubjectError::Lost(words))) => break (Failure::CRASH, words),
                Ok(reply) => return Ok(Ok(reply)),
                Err(RecvTimeoutError::Timeout) if since.elapsed() < allowed => {}
                Err(RecvTimeoutError::Timeout) => {
                    break (
                        Failure::TIMEOUT,
                        format!("no answer came within {} s", allowed.as_secs_f64()),
                    );
                }
                Err(RecvTimeoutError::Disconnected) => {
                    let how =
                        self.group.end().map_or_else(|error| error.to_string(), describe_exit);
                    break (Failure::CRASH, format!("the worker {how}"));
                }
            }
        };
        let failure = Failure::new(rule, self.with_last_words(what)).witness(Witness::Returns);
        Ok(Err(Loss { failure, announced: self.announced.take() }.into()))
    }

    fn with_last_words(&mut self, mut message: String) -> String {
        let _ = self.group.end();
        let _ = self.printing_ended.recv_timeout(Duration::from_millis(500));
        if let Ok(lines) = self.last_lines.lock() {
            let new: Vec<_> =
                lines.iter().filter(|line| !message.contains(line.as_str())).collect();
            new.into_iter().for_each(|line| message += &format!("\n{line}"));
        }
        message
    }
}

impl Drop for Link {
    /// A memory checker gives its summary only for a process that exits, so under one it may.
    fn drop(&mut self) {
        if self.launch.subject.separate && self.send(&Request::Close).is_ok() {
            let _ = self.printing_ended.recv_timeout(Duration::from_secs(5));
        }
    }
}

pub(super) fn out_of_turn(reply: &Reply) -> RunError {
    RunError::Environment(format!(
        "a worker answered out of turn, which is a bug in ulpwise: {reply:?}"
    ))
}

pub(super) fn unprepared(loss: &Loss) -> RunError {
    RunError::Environment(format!(
        "the worker was lost outside any call of the subject: {}",
        loss.failure.message
    ))
}
