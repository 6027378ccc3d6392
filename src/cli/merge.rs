//! `ulpwise merge`.

use super::exit::{Error, Exit};
use super::output::{note, say};
use super::run::publish;
use crate::report::merge::{Shards, holds_a_shard};
use crate::report::{Folder, terminal};
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// The folder or report.json of every shard
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    /// The folder for the whole run's report and failing cases
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Show every failure in full, and the traits
    #[arg(long, short)]
    verbose: bool,
}

pub(super) fn main(Arguments { reports, out, verbose }: &Arguments) -> Result<Exit, Error> {
    let refuse = |problem| Error::new(Exit::BadInput, format!("cannot merge: {problem}"));
    if holds_a_shard(out, reports) {
        return Err(refuse(format!(
            "{} holds a shard\nhint: name another folder with --out",
            out.display()
        )));
    }
    // First, so that no old report outlives a merge that is refused.
    let existing = out.exists().then(|| Folder::claim(out)).transpose()?;
    let shards = Shards::load(reports).map_err(refuse)?;
    let folder = existing.map_or_else(|| Folder::claim(out), Ok)?;
    let (report, lost) = shards.join(&folder)?;
    lost.iter().for_each(|file| note(&format!("{} was not found, so not copied", file.display())));
    say(&format!("{}\n\n", terminal::heading(&report.environment)));
    publish(&report, &folder, *verbose)
}
