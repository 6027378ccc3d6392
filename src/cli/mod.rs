//! Arguments and exit codes.

mod baseline;
mod bisect;
mod case;
mod check;
mod check_mma;
mod compare;
mod devices;
mod diff;
mod exit;
mod export;
mod fleet;
mod inputs;
mod list;
mod merge;
mod output;
#[cfg(feature = "cuda")]
mod ptx;
mod replay;
mod run;
mod study;
mod target;
mod verdicts;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  ulpwise run                                 judge the first GPU, or the simulator without one
  ulpwise run argmax '*/bf16/*' --on cuda:1   some checks, on the second NVIDIA GPU
  ulpwise run --subject torch                 judge PyTorch
  ulpwise run --subject mine.py               judge your own functions
  ulpwise list --faults                       faults that `run --fault` can plant

Exit codes:
  0 passed   1 failed   2 bad arguments or input   3 something is missing on this machine
  4 nothing was judged   5 bisect could only narrow it to a range   130 interrupted";

/// Does this GPU stack compute what it promises?
#[derive(Parser)]
#[command(name = "ulpwise", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run checks and write a report
    Run(run::Arguments),
    /// Print check ids, one a line
    List(list::Arguments),
    /// Show the devices that were found, and why the rest were not
    Devices(devices::Arguments),
    /// Run a saved case again
    Replay(replay::Arguments),
    /// Save your own tensors as a case file
    Case(case::Arguments),
    /// Judge a result that was made elsewhere
    Check(check::Arguments),
    /// Judge a model's output against a reference run
    Compare(compare::Arguments),
    /// Show what changed between two runs
    Diff(diff::Arguments),
    /// Accept a report's failures as known
    Baseline(baseline::Arguments),
    /// Write a report's metrics as CSV
    Export(export::Arguments),
    /// Join the shards of a partitioned run
    Merge(merge::Arguments),
    /// Find the odd ones among the reports of many GPUs
    Fleet(fleet::Arguments),
    /// Find the commit or release that caused a failure
    Bisect(bisect::Arguments),
    /// Write our kernels as PTX, for a machine with a driver and no toolkit
    #[cfg(feature = "cuda")]
    Ptx(ptx::Arguments),
    /// Measure what TF32 costs matmul and an unguarded matrix_exp
    Study(study::Arguments),
}

/// An empty variable counts as unset, as it does for `cargo test`: CI matrices leave many so.
fn parse_arguments() -> Cli {
    let unset_if_empty = |argument: clap::Arg| match argument.get_env().and_then(std::env::var_os) {
        Some(value) if value.is_empty() => argument.env(None),
        _ => argument,
    };
    let command = Cli::command().mut_subcommands(|command| command.mut_args(unset_if_empty));
    Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    crate::runner::serve_if_worker(&crate::subject::open);
    let command = parse_arguments().command;
    let for_git = match &command {
        Command::Run(arguments) => arguments.git_exit_codes,
        Command::Replay(arguments) => arguments.git_exit_codes,
        _ => false,
    };
    let outcome = match command {
        Command::Run(arguments) => run::main(&arguments),
        Command::List(arguments) => list::main(&arguments),
        Command::Devices(arguments) => devices::main(&arguments),
        Command::Replay(arguments) => replay::main(&arguments),
        Command::Case(arguments) => case::main(&arguments),
        Command::Check(arguments) => check::main(&arguments),
        Command::Compare(arguments) => compare::main(&arguments),
        Command::Diff(arguments) => diff::main(&arguments),
        Command::Baseline(arguments) => baseline::main(&arguments),
        Command::Export(arguments) => export::main(&arguments),
        Command::Merge(arguments) => merge::main(&arguments),
        Command::Fleet(arguments) => fleet::main(&arguments),
        Command::Bisect(arguments) => bisect::main(&arguments),
        #[cfg(feature = "cuda")]
        Command::Ptx(arguments) => ptx::main(&arguments),
        Command::Study(arguments) => study::main(&arguments),
    };
    let exit = outcome.unwrap_or_else(|error| {
        output::error(&error.message);
        error.exit
    });
    ExitCode::from(if for_git { exit.for_git_bisect() } else { exit as u8 })
}
