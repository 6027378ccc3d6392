//! Child processes: start, time limit, clean-up.

mod heartbeat;
pub(crate) mod memory;
pub(crate) mod worker;

pub(crate) use heartbeat::Heartbeat;

use rustix::process::{Pid, Signal, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::io::{self, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::{Arc, atomic::AtomicBool, mpsc};
use std::time::Duration;

/// Time limits are counted in waits of this length, not by the clock. So time that a run spends
/// suspended, by Ctrl-Z or a batch scheduler, counts as one wait at most.
pub(crate) const POLL: Duration = Duration::from_millis(50);

/// A child in a process group of its own. Dropping it ends the child and all that it started.
#[derive(Debug)]
pub struct Group {
    /// The group's leader, for its pipes. Reap it through [`Group::end`] only.
    pub child: Child,
    status: Option<ExitStatus>,
}

impl Group {
    /// Starts `command`. Ctrl-C at a terminal does not reach it: its owner decides what happens.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        Ok(Self { child: command.process_group(0).spawn()?, status: None })
    }

    /// Kills whatever is left of the group, and says how its leader ended.
    pub fn end(&mut self) -> io::Result<ExitStatus> {
        if let Some(status) = self.status {
            return Ok(status);
        }
        // The leader is not reaped yet, so its id cannot have passed to another group.
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        Ok(*self.status.insert(self.child.wait()?))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

/// This program, even if its file has been replaced since it started, as a rebuild does.
pub fn own_executable() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(if path.exists() { path } else { "/proc/self/exe".into() })
}

/// Makes Ctrl-C, a termination and a closed terminal set `flag`, where they would end the process.
pub fn stop_on_signals(flag: &Arc<AtomicBool>) -> io::Result<()> {
    // A handler would undo `nohup`.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    let hangs_up = ignored.is_some_and(|ignored| ignored >> (SIGHUP - 1) & 1 == 0);
    let mut signals = [SIGINT, SIGTERM].into_iter().chain(hangs_up.then_some(SIGHUP));
    signals.try_for_each(|signal| signal_hook::flag::register(signal, flag.clone()).map(drop))
}

/// Ends this process and, if it leads a group, all that it started.
pub fn end_own_group() -> ! {
    // Only the group that bears our id is ours; any other belongs to whoever started us.
    let _ = kill_process_group(rustix::process::getpid(), Signal::KILL);
    std::process::exit(1)
}

/// Runs `command` with no input and collects its output; past `limit` it is killed, and the
/// error's kind is `TimedOut`. It stays in this process's group, and so ends with a worker.
pub fn output_within(command: &mut Command, limit: Duration) -> io::Result<Output> {
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (stdout, stderr) = (collect(child.stdout.take()), collect(child.stderr.take()));
    let mut waited = Duration::ZERO;
    let mut receive = |pipe: mpsc::Receiver<Vec<u8>>| loop {
        match pipe.recv_timeout(POLL) {
            Err(mpsc::RecvTimeoutError::Timeout) if waited < limit => waited += POLL,
            received => break received,
        }
    };
    if let (Ok(stdout), Ok(stderr)) = (receive(stdout), receive(stderr)) {
        const PAUSE: Duration = Duration::from_millis(1);
        while waited <= limit {
            match child.try_wait()? {
                Some(status) => return Ok(Output { status, stdout, stderr }),
                None => std::thread::sleep(PAUSE),
            }
            waited += PAUSE;
        }
    }
    child.kill()?;
    child.wait()?;
    Err(io::Error::new(io::ErrorKind::TimedOut, format!("it did not end within {limit:?}")))
}

fn collect(pipe: Option<impl Read + Send + 'static>) -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        let _ = pipe.map(|mut pipe| pipe.read_to_end(&mut bytes));
        let _ = sender.send(bytes);
    });
    receiver
}

/// How a process ended, for a sentence: "was killed by SIGSEGV", "exited with status 3".
pub fn describe_exit(status: ExitStatus) -> String {
    match (status.code(), status.signal()) {
        (Some(code), _) => format!("exited with status {code}"),
        (None, Some(signal)) => match signal_hook::low_level::signal_name(signal) {
            Some(name) => format!("was killed by {name}"),
            None => format!("was killed by signal {signal}"),
        },
        (None, None) => "ended".into(),
    }
}

/// A shell command: `template` with each mark replaced by its value, escaped for the quotes that
/// it stands in.
pub fn filled(template: &str, values: &[(&str, &str)]) -> String {
    let (mut script, mut rest, mut quote, mut escaped) = (String::new(), template, None, false);
    while let Some(next) = rest.chars().next() {
        if let Some((mark, value)) = values.iter().find(|(mark, _)| rest.starts_with(mark)) {
            let around = quote.map(String::from).unwrap_or_default();
            script += &format!("{around}'{}'{around}", value.replace('\'', r"'\''"));
            (rest, escaped) = (&rest[mark.len()..], false);
            continue;
        }
        match (quote, next) {
            _ if escaped => {}
            (None, '\'' | '"') => quote = Some(next),
            (Some(open), _) if open == next => quote = None,
            _ => {}
        }
        escaped = !escaped && next == '\\' && quote != Some('\'');
        script.push(next);
        rest = &rest[next.len_utf8()..];
    }
    script
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[test]
    fn output_and_status_come_back() {
        let output =
            output_within(&mut shell("echo a; echo b >&2; exit 3"), Duration::from_secs(60));
        let output = output.unwrap();
        assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"a\n"[..], &b"b\n"[..]));
        assert_eq!(describe_exit(output.status), "exited with status 3");
    }

    #[test]
    fn a_command_that_hangs_times_out() {
        let error = output_within(&mut shell("exec sleep 600"), Duration::from_millis(50));
        assert_eq!(error.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }

    #[test]
    fn ending_a_group_ends_grandchildren() {
        let mut group =
            Group::spawn(shell("sleep 600 & echo; wait").stdout(Stdio::piped())).unwrap();
        let mut pipe = group.child.stdout.take().unwrap();
        pipe.read_exact(&mut [0]).unwrap();
        assert_eq!(describe_exit(group.end().unwrap()), "was killed by SIGKILL");
        assert_eq!(pipe.read_to_end(&mut Vec::new()).unwrap(), 0, "the grandchild held this pipe");
    }
}
