//! Arguments and exit codes.

mod exit;
mod list;
mod output;
mod replay;
mod run;
mod target;

use clap::{Parser, Subcommand};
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
    /// Run a saved case again
    Replay(replay::Arguments),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    crate::runner::serve_if_worker(&crate::subject::open);
    exit::conclude(match Cli::parse().command {
        Command::Run(arguments) => run::main(&arguments),
        Command::List(arguments) => list::main(&arguments),
        Command::Replay(arguments) => replay::main(&arguments),
    })
}
