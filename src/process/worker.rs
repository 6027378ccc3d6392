//! A worker: this program started again, which exchanges lines of JSON with its supervisor.

use super::{end_own_group, own_executable};
use serde::{Serialize, de::DeserializeOwned};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

/// The limit on a worker's work outside the subject's calls: opening the device, compiling, judging.
pub(crate) const SETUP_TIMEOUT: Duration = Duration::from_secs(900);

/// The command that starts the worker which answers to `flag`.
pub(crate) fn command(flag: &str) -> io::Result<Command> {
    let mut command = Command::new(own_executable()?);
    command.arg(flag).stdin(Stdio::piped()).stdout(Stdio::piped());
    Ok(command)
}

/// A worker's pipe to its supervisor.
#[derive(Clone)]
pub(crate) struct Outbox(Arc<Mutex<File>>);

impl Outbox {
    /// Ends the worker if the supervisor is gone.
    pub fn send(&self, message: impl Serialize) {
        let line = serde_json::to_string(&message).expect("messages have string keys only") + "\n";
        let mut pipe = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if pipe.write_all(line.as_bytes()).is_err() {
            end_own_group();
        }
    }
}

/// The supervisor's requests and the pipe for replies, if this process was started with `flag`.
pub(crate) fn connect<Request: DeserializeOwned + Send + 'static>(
    flag: &str,
) -> Option<(mpsc::Receiver<Request>, Outbox)> {
    std::env::args_os().nth(1).filter(|argument| argument == flag)?;
    let Ok((input, output)) = take_pipes() else { std::process::exit(1) };
    let (sender, requests) = mpsc::channel();
    // On a thread of its own, so that a worker that hangs still ends with its supervisor.
    std::thread::spawn(move || {
        let lines = BufReader::new(input).lines().map_while(Result::ok);
        for request in lines.map_while(|line| serde_json::from_str(&line).ok()) {
            let _ = sender.send(request);
        }
        end_own_group();
    });
    Some((requests, Outbox(Arc::new(output.into()))))
}

/// Moves the exchange off standard input and output, where a library's print would corrupt it.
fn take_pipes() -> io::Result<(File, File)> {
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok((input.into(), output.into()))
}
