//! Arguments and exit codes.

mod attributes;
mod baseline;
mod bisect;
mod burn;
mod case;
mod check;
mod check_mma;
mod compare;
mod completions;
mod devices;
mod diff;
mod examples;
mod exit;
mod explain;
mod export;
mod fleet;
mod init;
mod inputs;
mod judge_arrays;
mod list;
mod merge;
mod out_of_memory;
mod output;
#[cfg(feature = "cuda")]
mod ptx;
mod replay;
mod run;
mod show;
mod study;
mod target;
mod verdicts;

pub use out_of_memory::on_allocation_failure;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use exit::Exit;
use std::ffi::OsString;
use std::process::ExitCode;

/// Does this GPU stack compute what it promises?
#[derive(Parser)]
#[command(name = "ulpwise", version, after_help = examples::OVERVIEW)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run checks and write a report
    #[command(after_help = examples::RUN)]
    Run(run::Arguments),
    /// Keep a GPU at full load, and prove every result
    #[command(after_help = examples::BURN)]
    Burn(burn::Arguments),
    /// Write a subject file to fill in, which runs as it is
    #[command(after_help = examples::INIT)]
    Init(init::Arguments),
    /// Print ulpwise.h, the header of a subject in C++, CUDA or HIP
    Header,
    /// Print check ids, one a line
    #[command(after_help = examples::LIST)]
    List(list::Arguments),
    /// Say what checks generate, by which rules they judge, and why
    #[command(after_help = examples::EXPLAIN)]
    Explain(explain::Arguments),
    /// Show the devices that were found, and why the rest were not
    #[command(after_help = examples::DEVICES)]
    Devices(devices::Arguments),
    /// Run a saved case again
    #[command(after_help = examples::REPLAY)]
    Replay(replay::Arguments),
    /// Save your own tensors as a case file
    #[command(after_help = examples::CASE)]
    Case(case::Arguments),
    /// Judge a result that was made elsewhere
    #[command(after_help = examples::CHECK)]
    Check(check::Arguments),
    /// Judge a model's output against a reference run
    #[command(after_help = examples::COMPARE)]
    Compare(compare::Arguments),
    /// Show what changed between two runs
    #[command(after_help = examples::DIFF)]
    Diff(diff::Arguments),
    /// Accept a report's failures as known
    #[command(after_help = examples::BASELINE)]
    Baseline(baseline::Arguments),
    /// Write a report's metrics as CSV
    #[command(after_help = examples::EXPORT)]
    Export(export::Arguments),
    /// Join the shards of a partitioned run
    #[command(after_help = examples::MERGE)]
    Merge(merge::Arguments),
    /// Find the odd ones among the reports of many GPUs
    #[command(after_help = examples::FLEET)]
    Fleet(fleet::Arguments),
    /// Find the commit or release that caused a failure
    #[command(after_help = examples::BISECT)]
    Bisect(bisect::Arguments),
    /// Write our kernels as PTX, for a machine with a driver and no toolkit
    #[cfg(feature = "cuda")]
    #[command(after_help = examples::PTX)]
    Ptx(ptx::Arguments),
    /// Measure what TF32 costs matmul and an unguarded matrix_exp
    Study(study::Arguments),
    /// Print a script that completes commands and flags in your shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions(completions::Arguments),
    #[command(hide = true)]
    ForPytest(run::pytest::Arguments),
    #[command(hide = true)]
    JudgeArrays,
}

/// An empty variable counts as unset, as it does for `cargo test`: CI matrices leave many so.
fn parse_arguments() -> Result<Cli, clap::Error> {
    let unset_if_empty = |argument: clap::Arg| match argument.get_env().and_then(std::env::var_os) {
        Some(value) if value.is_empty() => argument.env(None),
        _ => argument,
    };
    let command = Cli::command().mut_subcommands(|command| command.mut_args(unset_if_empty));
    Cli::from_arg_matches(&command.try_get_matches()?)
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    crate::runner::serve_if_worker(&crate::subject::open);
    crate::burn::serve_if_worker();
    let command = match parse_arguments() {
        Ok(cli) => cli.command,
        Err(error) if error.use_stderr() => {
            let _ = error.print();
            // The arguments did not parse, and this flag may be the mistyped one.
            let is_flag = |word: OsString| word.as_encoded_bytes().starts_with(b"--git-exit");
            return Exit::BadInput.code(std::env::args_os().any(is_flag)).into();
        }
        Err(help_or_version) => help_or_version.exit(),
    };
    let for_git = match &command {
        Command::Run(arguments) => arguments.git_exit_codes,
        Command::Replay(arguments) => arguments.git_exit_codes,
        _ => false,
    };
    out_of_memory::report_from_now_on(for_git);
    execute(command).code(for_git).into()
}

fn execute(command: Command) -> Exit {
    let outcome = match command {
        Command::Run(arguments) => run::main(&arguments),
        Command::Burn(arguments) => burn::main(&arguments),
        Command::Init(arguments) => init::main(&arguments),
        Command::Header => init::header(),
        Command::List(arguments) => list::main(&arguments),
        Command::Explain(arguments) => explain::main(&arguments),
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
        Command::Completions(arguments) => completions::main(&arguments, &Cli::command()),
        Command::ForPytest(arguments) => run::pytest::main(&arguments),
        Command::JudgeArrays => judge_arrays::main(),
    };
    outcome.unwrap_or_else(|error| {
        output::error(&error.message);
        error.exit
    })
}
