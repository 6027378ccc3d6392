//! `ulpwise fleet`.

use super::diff::Show;
use super::exit::{Error, Exit};
use crate::report::fleet::{self, Roster};
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// Reports, or folders that hold reports at any depth
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    /// An older set of reports; a GPU that only it has is missing
    #[arg(long, value_name = "OLD", num_args = 1..)]
    against: Vec<PathBuf>,
    #[command(flatten)]
    show: Show,
}

/// One bad report among many is a finding; none that is good is a mistake in the arguments.
fn load(paths: &[PathBuf]) -> Result<Roster, Error> {
    let roster = Roster::load(paths);
    match roster.unreadable.first() {
        Some(error) if roster.is_empty() => Err(error.clone().into()),
        _ => Ok(roster),
    }
}

pub(super) fn main(Arguments { reports, against, show }: &Arguments) -> Result<Exit, Error> {
    let roster = load(reports)?;
    let earlier = (!against.is_empty()).then(|| load(against)).transpose()?;
    for error in earlier.iter().flat_map(|earlier| &earlier.unreadable) {
        super::output::note(&format!("left out of the older set: {error}"));
    }
    show.show("fleet", &fleet::survey(&roster, earlier.as_ref()))
}
