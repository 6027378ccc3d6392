//! The command line, as a user drives it.

mod burn;
mod cpp;
mod exit_codes;
mod generators;
mod help;
mod init;
mod own_tensors;
mod planted;
#[path = "../ran.rs"]
mod ran;
mod recordings;

use ran::Ran;
use std::path::Path;
use tempfile::TempDir;

/// A scratch folder to run `ulpwise` in.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap()
    }

    fn shell(&self, script: &str) -> Ran {
        let mut command = assert_cmd::Command::new("sh");
        command.args(["-c", script]).current_dir(self.path()).output().unwrap().into()
    }

    /// The report that the last run wrote into `folder`.
    fn report(&self, folder: &str) -> serde_json::Value {
        serde_json::from_slice(
            &std::fs::read(self.path().join(folder).join("report.json")).unwrap(),
        )
        .unwrap()
    }

    fn ulpwise(&self, arguments: &str) -> Ran {
        self.ulpwise_with(&[], arguments)
    }

    /// Runs a command line, in which `$FIXTURES` stands for that folder.
    fn ulpwise_with(&self, variables: &[(&str, &str)], arguments: &str) -> Ran {
        let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");
        let words = shlex::split(arguments).unwrap();
        let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_ulpwise"));
        for name in ["ON", "SUBJECT", "PROFILE", "SEED"] {
            command.env_remove(format!("ULPWISE_{name}"));
        }
        command.args(words.iter().map(|word| word.replace("$FIXTURES", fixtures)));
        command.envs(variables.iter().copied()).current_dir(self.path()).output().unwrap().into()
    }
}
