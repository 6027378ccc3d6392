//! The child process, and the exchange with it: a line of JSON, then the raw bytes that it counts.

use super::source::BOOT;
use crate::call::SubjectError;
use crate::process::{Heartbeat, describe_exit};
use crate::subject::SubjectOptions;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

/// Starts each reply. Any other line is a crash report or the print of a start-up script.
const MARK: &[u8] = b"@ulpwise ";
/// Starts a heartbeat, which comes while a batch runs.
const HEARTBEAT_MARK: &[u8] = b"@ulpwise-heartbeat ";
const PIPE_BYTES: usize = 1 << 16;
const MAX_LINE_BYTES: u64 = 1 << 26;
const MAX_LAST_WORDS: usize = 4000;
/// How long Python may take to die once its pipe has closed.
const GRACE: Duration = Duration::from_secs(10);

/// Where each framework keeps compiled code.
const CACHE_VARIABLES: &[&str] = &[
    "CUDA_CACHE_PATH",
    "CUPY_CACHE_DIR",
    "JAX_COMPILATION_CACHE_DIR",
    "NUMBA_CACHE_DIR",
    "PYTORCH_KERNEL_CACHE_PATH",
    "TORCH_EXTENSIONS_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TRITON_CACHE_DIR",
];

/// Settings that let workers share a machine, unless the user has made their own.
/// None changes a result.
const SHARING: &[(&str, &str)] = &[
    ("OMP_WAIT_POLICY", "passive"),
    ("OPENBLAS_THREAD_TIMEOUT", "4"),
    ("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
];

#[derive(Deserialize)]
struct Envelope {
    bytes: u64,
    error: Option<SubjectError>,
}

/// Its two halves can be used side by side, so that the next request is there when Python is done.
pub(super) struct Interpreter {
    pub requests: Requests,
    pub replies: Replies,
}

pub(super) struct Requests(BufWriter<ChildStdin>);

pub(super) struct Replies {
    child: Child,
    pipe: BufReader<ChildStdout>,
}

impl Interpreter {
    /// Starts Python in this process's group, so that it ends with the worker.
    pub fn start(options: &SubjectOptions) -> Result<Self, SubjectError> {
        let mut command = Command::new(&options.python);
        command.args(["-c", BOOT]).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.env("ULPWISE_ON", options.on.to_string());
        command.envs(SHARING.iter().copied().filter(|(name, _)| std::env::var_os(name).is_none()));
        if let Some(cache) = &options.private_cache {
            let folder = |name: &str| cache.join(name.to_lowercase());
            command.envs(CACHE_VARIABLES.iter().map(|name| (name, folder(name))));
        }
        let mut child = command.spawn().map_err(|error| {
            SubjectError::Environment(format!(
                "cannot start Python as `{}`: {error}\n\
                 hint: name Python 3.9 or newer, with NumPy, in --python or ULPWISE_PYTHON",
                options.python.display()
            ))
        })?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Self {
            replies: Replies { child, pipe: BufReader::with_capacity(PIPE_BYTES, stdout) },
            requests: Requests(BufWriter::with_capacity(PIPE_BYTES, stdin)),
        })
    }

    /// Sends the worker's own modules, then the first request.
    pub fn open<T: DeserializeOwned>(
        &mut self,
        modules: &impl Serialize,
        request: &impl Serialize,
    ) -> Result<T, SubjectError> {
        let _ = self.requests.send(modules, &[]);
        self.ask(request, &[]).map(|(reply, _)| reply)
    }

    /// Sends `request` and `pieces`, and returns the reply and the bytes that follow it.
    pub fn ask<T: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        pieces: &[&[u8]],
    ) -> Result<(T, Vec<u8>), SubjectError> {
        // If Python has died, reading says how.
        let _ = self.requests.send(request, pieces);
        self.replies.receive()
    }
}

impl Requests {
    pub fn send(&mut self, message: &impl Serialize, pieces: &[&[u8]]) -> io::Result<()> {
        serde_json::to_writer(&mut self.0, message)?;
        self.0.write_all(b"\n")?;
        pieces.iter().try_for_each(|piece| self.0.write_all(piece))?;
        self.0.flush()
    }
}

impl Replies {
    /// The next reply, and the bytes that follow it.
    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<(T, Vec<u8>), SubjectError> {
        let line = self.reply_line()?;
        let garbled = |error| SubjectError::Lost(format!("Python's answer is garbled: {error}"));
        let envelope: Envelope = serde_json::from_slice(&line).map_err(garbled)?;
        if let Some(error) = envelope.error {
            return Err(error);
        }
        let mut bytes = Vec::with_capacity(envelope.bytes.min(MAX_LINE_BYTES) as usize);
        let _ = self.pipe.by_ref().take(envelope.bytes).read_to_end(&mut bytes);
        if (bytes.len() as u64) < envelope.bytes {
            return Err(self.death(&[]));
        }
        Ok((serde_json::from_slice(&line).map_err(garbled)?, bytes))
    }

    /// Ends Python, and so any write to it that is blocked.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    fn reply_line(&mut self) -> Result<Vec<u8>, SubjectError> {
        let mut last_words = Vec::new();
        loop {
            let mut line = Vec::new();
            let mut replies = self.pipe.by_ref().take(MAX_LINE_BYTES);
            if !replies.read_until(b'\n', &mut line).is_ok_and(|read| read > 0) {
                return Err(self.death(&last_words));
            }
            if line.starts_with(MARK) {
                if line.ends_with(b"\n") {
                    return Ok(line.split_off(MARK.len()));
                }
                // Passed over as noise, it would leave each end waiting for the other.
                if line.len() as u64 == MAX_LINE_BYTES {
                    let why = format!("Python's answer is over {} MiB", MAX_LINE_BYTES >> 20);
                    return Err(SubjectError::Lost(why));
                }
            }
            if let Some(Ok(beat)) = line.strip_prefix(HEARTBEAT_MARK).map(serde_json::from_slice) {
                Heartbeat::send(beat);
                last_words.clear();
            } else if last_words.len() < MAX_LAST_WORDS {
                last_words.extend(line.iter().take(MAX_LAST_WORDS));
            }
        }
    }

    fn death(&mut self, last_words: &[u8]) -> SubjectError {
        let start = Instant::now();
        let how = loop {
            match self.child.try_wait() {
                Ok(Some(status)) => break describe_exit(status),
                Ok(None) if start.elapsed() < GRACE => std::thread::sleep(Duration::from_millis(2)),
                _ => break "closed its pipe".into(),
            }
        };
        let mut message = format!("Python {how}");
        if how.contains("SIGKILL") {
            message += ", as the system does to a process that runs out of memory";
        }
        let is_ours = |line: &str| {
            ["File \"ulpwise/ulpwise_worker/", "File \"<string>\"", "Extension modules:"]
                .iter()
                .any(|start| line.trim_start().starts_with(start))
        };
        let last_words = String::from_utf8_lossy(last_words);
        for line in last_words.lines().filter(|line| !line.is_empty() && !is_ours(line)) {
            message += &format!("\n{line}");
        }
        SubjectError::Lost(message)
    }
}

impl Drop for Interpreter {
    fn drop(&mut self) {
        self.replies.kill();
    }
}
