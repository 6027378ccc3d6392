//! The flags of `ulpwise run`.

use super::require::Requirement;
use crate::call::Shape;
use crate::check::Profile;
use crate::cli::target::{Target, parse_duration};
use crate::runner::{Partition, Schedule};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, clap::Args)]
pub(in crate::cli) struct Arguments {
    /// Prefixes of check ids, or globs whose * also crosses /
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,
    /// How deep to go
    #[arg(long, env = "ULPWISE_PROFILE", value_enum, ignore_case = true, default_value_t)]
    pub profile: Profile,
    /// Add checks at these extents, for each selected operation that has them. May be repeated
    #[arg(long = "shape", value_name = "NAME=SIZE,...")]
    pub shapes: Vec<Shape>,
    /// After every check has run once, keep drawing fresh cases until this much time has passed
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// The folder for the report and the failing cases
    #[arg(long, default_value = "ulpwise-out", value_name = "DIR")]
    pub out: PathBuf,
    /// Known failures, which do not fail the run (`ulpwise baseline` writes such a file)
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Exit 3 unless the machine has these
    #[arg(long, value_name = "gpus=N,vendor-blas", value_delimiter = ',')]
    pub require: Vec<Requirement>,
    /// A name for the run, kept in the report. `merge` joins only shards that have the same
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// Run only the M-th of N shares of the checks
    #[arg(long, value_name = "hash:M/N")]
    pub partition: Option<Partition>,
    /// Give each check at most its first N cases, as under a slow memory checker
    #[arg(long, value_name = "N")]
    pub cases: Option<NonZeroUsize>,
    /// Stop at the first check that fails
    #[arg(long)]
    pub fail_fast: bool,
    /// Workers side by side [default: what suits the subject]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Show every failure in full, the traits, and what the subject prints
    #[arg(long, short)]
    pub verbose: bool,
    /// Exit as `git bisect run` expects: 0 good, 1 bad, 125 cannot tell
    #[arg(long)]
    pub git_exit_codes: bool,
    #[command(flatten)]
    pub target: Target,
}

impl Arguments {
    pub fn schedule(&self) -> Schedule {
        let [jobs, max_cases] = [self.jobs, self.cases].map(|it| it.map(NonZeroUsize::get));
        Schedule { profile: self.profile, jobs, max_cases, duration: self.duration }
    }
}
