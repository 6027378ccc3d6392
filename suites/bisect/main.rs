//! `ulpwise bisect` over made-up histories of a compiler, and the standalone reproducers.

mod commits;
mod compiler;
mod lists;
#[path = "../ran.rs"]
mod ran;
mod repository;
mod reproducers;

use ran::Ran;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A scratch folder to run commands in.
struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::Builder::new().prefix("a desk ").tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// A shell that has `ulpwise` on its path, and none of this machine's settings for it or git.
    fn shell(&self, script: &str) -> Command {
        let folder = Path::new(env!("CARGO_BIN_EXE_ulpwise")).parent().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(self.0.path());
        command.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
        for name in ["SUBJECT", "PROFILE", "SEED"] {
            command.env_remove(format!("ULPWISE_{name}"));
        }
        command.env("ULPWISE_ON", "sim32").env("DESK", self.0.path());
        command
            .env("OBJECTS", env!("CARGO_TARGET_TMPDIR"))
            .env("XDG_CACHE_HOME", self.path("cache"));
        command.env("ULPWISE_CACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("bisect-modules"));
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "test");
            command.env(format!("GIT_{role}_EMAIL"), "test@example.com");
        }
        command
    }

    fn run(&self, script: &str) -> Ran {
        self.shell(script).output().unwrap().into()
    }

    /// What a command that must succeed prints.
    #[track_caller]
    fn output(&self, script: &str) -> String {
        self.run(script).ends(0, &[]).stdout.trim_end().into()
    }
}

impl Ran {
    /// Asserts success, and the last line.
    #[track_caller]
    fn answers(self, line: &str) -> Self {
        assert_eq!(self.stdout.lines().last(), Some(line), "{}", self.all());
        self.ends(0, &[])
    }

    /// The rest of the first line that starts with `label`.
    #[track_caller]
    fn field(&self, label: &str) -> &str {
        let rest = self.stdout.lines().find_map(|line| line.trim_start().strip_prefix(label));
        rest.unwrap_or_else(|| panic!("no `{label}` in:\n{}", self.all())).trim()
    }
}
