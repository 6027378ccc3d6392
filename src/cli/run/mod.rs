//! `ulpwise run`.

mod all;
mod arguments;
mod opened;
pub(super) mod pytest;
pub(super) mod require;
mod select;

pub(super) use all::on_each_gpu;
pub(super) use arguments::Arguments;
pub(super) use opened::Ended;
pub(super) use select::{check_shapes, select};

use super::exit::{Error, Exit};
use super::output::say;
use crate::report::{Baseline, Folder, Progress, Report, terminal};
use opened::Opened;

/// Prints `report`, and saves it in `folder`.
pub(super) fn publish(report: &Report, folder: &Folder, verbose: bool) -> Result<Exit, Error> {
    let saved = folder.finish(report);
    say(&terminal::summary(report, folder.path(), verbose));
    say(&format!("Report: {}", saved?.display()));
    Ok(report.conclusion().into())
}

pub(super) fn main(arguments: &Arguments) -> Result<Exit, Error> {
    // First, so that no old report outlives a run that fails to start.
    let folder = Folder::claim(&arguments.out)?;
    let prepared = arguments.target.prepare(arguments.verbose)?;
    let baseline =
        arguments.baseline.as_deref().map(Baseline::load).transpose()?.unwrap_or_default();
    require::gpus(&arguments.require, &arguments.target)?;
    let (report, error) = match arguments.target.on.to_string().strip_suffix(":all") {
        Some(kind) => all::run(arguments, kind, &folder, &baseline)?,
        None => {
            let opened = Opened::new(arguments, &baseline, prepared)?;
            say(&format!("{}\n\n", terminal::heading(&opened.environment)));
            let mut progress = Progress::new(opened.checks.len());
            opened.run(&folder, 1, |event| progress.observe(event))
        }
    };
    let exit = publish(&report, &folder, arguments.verbose)?;
    error.map_or(Ok(exit), Err)
}
