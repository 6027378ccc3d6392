//! Starts the worker of a burn, hands its messages to the ledger, and watches for a crash or a hang.

use super::ledger::Ledger;
use super::protocol::{Message, Settings, WORKER_FLAG};
use crate::call::{Failure, SubjectError};
use crate::process::worker::{SETUP_TIMEOUT, command};
use crate::process::{Group, POLL, describe_exit};
use crate::report::{Folder, Report};
use crate::runner::RunError;
use std::io::{self, BufRead, BufReader, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

const STATUS_INTERVAL: Duration = Duration::from_secs(30);
/// The worker waits rather than let more messages pile up.
const MAX_QUEUED: usize = 256;

/// Why no more messages come.
enum End {
    /// The worker crashed or hung: the rule that this breaks, and what happened.
    Death(&'static str, String),
    Error(RunError),
}

struct Worker<'a> {
    group: Group,
    messages: mpsc::Receiver<Message>,
    cancel: &'a AtomicBool,
    /// Since the last message from the thread that drives the device.
    silence: Duration,
}

impl<'a> Worker<'a> {
    fn spawn(settings: &Settings, cancel: &'a AtomicBool) -> io::Result<Self> {
        let mut group = Group::spawn(&mut command(WORKER_FLAG)?)?;
        let stdin = group.child.stdin.as_mut().expect("it was piped");
        writeln!(stdin, "{}", serde_json::to_string(settings)?)?;
        let stdout = BufReader::new(group.child.stdout.take().expect("it was piped"));
        let (sender, messages) = mpsc::sync_channel(MAX_QUEUED);
        std::thread::spawn(move || {
            let mut all = stdout.lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
            all.try_for_each(|message| sender.send(message).ok())
        });
        Ok(Self { group, messages, cancel, silence: Duration::ZERO })
    }

    fn receive(&mut self, limit: Duration) -> Result<Message, End> {
        while !self.cancel.load(Ordering::Relaxed) {
            if self.silence > limit {
                let what = format!("the device gave no answer within {} s", limit.as_secs_f64());
                return Err(End::Death(Failure::TIMEOUT, what));
            }
            return match self.messages.recv_timeout(POLL) {
                Ok(Message::Stopped(error)) => Err(match error {
                    SubjectError::Usage(why) => End::Error(RunError::Usage(why)),
                    SubjectError::Environment(why) => End::Error(RunError::Environment(why)),
                    SubjectError::Lost(how) => End::Death(Failure::CRASH, how),
                }),
                // The sensors go on answering while the device hangs.
                Ok(health @ Message::Health(_)) => Ok(health),
                Ok(message) => {
                    self.silence = Duration::ZERO;
                    Ok(message)
                }
                Err(RecvTimeoutError::Timeout) => {
                    self.silence += POLL;
                    continue;
                }
                Err(RecvTimeoutError::Disconnected) => {
                    let how = self.group.end().map_or_else(|it| it.to_string(), describe_exit);
                    Err(End::Death(Failure::CRASH, format!("the worker {how}")))
                }
            };
        }
        Err(End::Error(RunError::Cancelled))
    }
}

/// Burns one device, saves cases in `folder`, and gives `tell` lines of progress. Returns the report,
/// with the error that cut it short if one did.
pub(crate) fn run(
    settings: &Settings,
    folder: Option<&Folder>,
    cancel: &AtomicBool,
    tell: &dyn Fn(&str),
) -> Result<(Report, Option<RunError>), RunError> {
    let unstarted = |why: String| RunError::Environment(format!("cannot start the burn: {why}"));
    let mut worker = Worker::spawn(settings, cancel).map_err(|it| unstarted(it.to_string()))?;
    let mut ledger = match worker.receive(SETUP_TIMEOUT) {
        Ok(Message::Opened(opened)) => Ledger::new(settings, folder, *opened),
        Ok(other) => return Err(unstarted(format!("the worker began with {other:?}"))),
        Err(End::Death(_, how)) => return Err(unstarted(how)),
        Err(End::Error(error)) => return Err(error),
    };
    tell(&ledger.heading());
    let (start, mut next_status) = (Instant::now(), STATUS_INTERVAL);
    let (stopped, error) = loop {
        let (received, now) = (worker.receive(settings.timeout), start.elapsed());
        match received {
            Ok(Message::Done) => break (None, None),
            Ok(message) => {
                let is_confirmed = matches!(message, Message::Rerun(_));
                ledger.enter(message, now).inspect(|news| tell(news));
                if is_confirmed && settings.fail_fast {
                    break (Some("--fail-fast, and a check failed".into()), None);
                }
            }
            Err(End::Death(rule, how)) => break (Some(ledger.enter_death(rule, &how, now)), None),
            Err(End::Error(error)) => {
                break (error.to_string().lines().next().map(Into::into), Some(error));
            }
        }
        if now >= next_status {
            next_status = now + STATUS_INTERVAL;
            tell(&ledger.status(now));
        }
    };
    Ok((ledger.into_report(stopped, start.elapsed()), error))
}
