//! The AMD back end without an AMD GPU, and the instructions that both vendors' compilers emit.
//!
//! The ignored tests need the tools that ci/amd-tools.sh installs, in `ULPWISE_GPU_TOOLS`. CI leaves
//! out those whose names hold `not_in_ci`, and ci/everything.sh runs them too.

mod bindings;
mod double;
mod headers;
mod instructions;
#[path = "../ran.rs"]
mod ran;
mod runtime;
mod simulated;

use serde_json::Value;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use wildmatch::WildMatch;

/// A path among the installed tools.
fn tool(path: &str) -> PathBuf {
    let tools = std::env::var_os("ULPWISE_GPU_TOOLS");
    Path::new(&tools.expect("run `export ULPWISE_GPU_TOOLS=$(ci/amd-tools.sh)` first")).join(path)
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn host_compiler() -> Command {
    let words = std::env::var("CXX").ok().and_then(|command| shlex::split(&command));
    let words = words.filter(|words| !words.is_empty()).unwrap_or(vec!["c++".into()]);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).arg("-std=c++17");
    command
}

/// `ulpwise`, with none of the caller's settings, to be run in `folder` on the HIP at `hip`.
fn ulpwise(folder: &Path, hip: impl AsRef<OsStr>, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ulpwise"));
    for name in ["ON", "SUBJECT", "PROFILE", "SEED"] {
        command.env_remove(format!("ULPWISE_{name}"));
    }
    command.args(arguments.split(' ')).current_dir(folder).env("ULPWISE_HIP", hip);
    command
}

/// The report of the last run in `folder`.
fn report(folder: &Path) -> Value {
    serde_json::from_slice(&std::fs::read(folder.join("ulpwise-out/report.json")).unwrap()).unwrap()
}

/// That run's checks whose ids match `glob`, and whose status is `status`.
fn checks(folder: &Path, glob: &str, status: &str) -> Vec<Value> {
    let (mut checks, glob) =
        (report(folder)["checks"].as_array().unwrap().clone(), WildMatch::new(glob));
    checks.retain(|check| glob.matches(check["id"].as_str().unwrap()) && check["status"] == status);
    checks
}

/// Runs `command`, asserts its exit code and that it says each of `words`, and returns all it said.
#[track_caller]
fn ends(command: &mut Command, code: i32, words: &[&str]) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    ran::Ran::from(output).ends(code, words).all()
}
