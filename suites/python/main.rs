//! Python subjects, through the command line. ULPWISE_PYTHON names the interpreter.

mod amd;
mod declarations;
mod findings;
mod formulas;
mod giants;
mod libraries;
mod misbehaviour;
mod operations;
#[path = "../ran.rs"]
mod ran;
mod reproducers;
mod sizes;
mod triage;

use ran::Ran;
use serde_json::Value;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use tempfile::TempDir;

/// A check whose cases are few and small.
const NARROW: &str = "argmax/limits/f32";
const PATIENCE: Duration = Duration::from_secs(600);

/// A right `argmax`.
const SOUND: &str = "def argmax(x, axis):\n    return np.argmax(x, axis)";

fn python() -> String {
    std::env::var("ULPWISE_PYTHON").unwrap_or_else(|_| "python3".into())
}

/// A scratch folder, with the subject `subject.py`.
struct Fixture(TempDir);

impl Ran {
    fn of(command: Command) -> Self {
        assert_cmd::Command::from_std(command).timeout(PATIENCE).output().unwrap().into()
    }
}

impl Fixture {
    fn new(subject: &str) -> Self {
        let fixture = Self(tempfile::tempdir().unwrap());
        fixture.write_subject(subject);
        fixture
    }

    /// A subject whose `argmax` runs `statement` and then answers rightly.
    fn with_statement(statement: &str) -> Self {
        Self::new(&SOUND.replace("    return", &format!("    {statement}\n    return")))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    fn write_subject(&self, text: &str) {
        self.write(
            "subject.py",
            &format!("import ctypes, os, sys, time\nimport numpy as np\n{text}\n"),
        );
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ulpwise"));
        for name in ["ON", "PROFILE", "SEED"] {
            command.env_remove(format!("ULPWISE_{name}"));
        }
        command.env("ULPWISE_PYTHON", python()).env("ULPWISE_SUBJECT", "subject.py");
        command.args(arguments.split_whitespace()).current_dir(&self.0);
        command
    }

    /// `ulpwise run`, in one worker.
    fn run(&self, arguments: &str) -> Ran {
        Ran::of(self.command(&format!("run --jobs 1 {arguments}")))
    }

    fn report(&self) -> Value {
        serde_json::from_slice(&std::fs::read(self.path("ulpwise-out/report.json")).unwrap())
            .unwrap()
    }

    /// The record of the first check whose id starts with `prefix`.
    fn check(&self, prefix: &str) -> Value {
        let report = self.report();
        let mut checks = report["checks"].as_array().unwrap().iter();
        checks.find(|check| check["id"].as_str().unwrap().starts_with(prefix)).unwrap().clone()
    }

    /// The standalone script of a check that failed.
    fn script(&self, prefix: &str) -> PathBuf {
        let check = self.check(prefix);
        let script = check["attachments"][0].as_str().unwrap_or_else(|| panic!("none: {check}"));
        self.path("ulpwise-out").join(script)
    }

    /// Runs that script from another folder.
    fn reproduce(&self, prefix: &str) -> Ran {
        let mut command = Command::new(python());
        command.arg(self.script(prefix)).current_dir(self.path("ulpwise-out"));
        Ran::of(command)
    }
}
