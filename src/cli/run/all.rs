//! `--on cuda:all`: a run for each GPU, side by side, each in a subfolder.

use super::opened::{Ended, Opened};
use super::{Arguments, require};
use crate::cli::exit::{Error, Exit};
use crate::cli::output::say;
use crate::cli::target::Target;
use crate::device::{DeviceName, Found};
use crate::report::fleet::{self, Fleet};
use crate::report::{Baseline, Folder, Progress, html, merge, terminal};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

fn subfolder(gpu: &Found) -> String {
    gpu.name.replace(':', "-")
}

/// Runs each of `gpus`, and saves its report.
fn run_each(
    gpus: &[Found],
    top: &Folder,
    run_one: impl Fn(DeviceName, &Folder, usize) -> Result<Ended, Error> + Sync,
) -> Vec<Result<Ended, Error>> {
    let run = |gpu: &Found| {
        let folder = top.subfolder(&subfolder(gpu))?;
        let on = gpu.name.parse().map_err(|problem| Error::new(Exit::Environment, problem))?;
        let (report, error) = run_one(on, &folder, gpus.len())?;
        folder.finish(&report)?;
        Ok((report, error))
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = gpus.iter().map(|gpu| scope.spawn(|| run(gpu))).collect();
        let ended = threads.into_iter().map(|thread| thread.join());
        ended.map(|ended| ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

/// Saves how the GPUs compare with each other, and prints their groups.
fn compare(gpus: &[Found], top: &Folder) -> Result<(), Error> {
    const PAGE: &str = "fleet.html";
    let folders: Vec<_> = gpus.iter().map(|gpu| top.path().join(subfolder(gpu))).collect();
    let comparison = fleet::compare(&Fleet::load(&folders), None);
    top.write(PAGE, html::comparison(&comparison).as_bytes())?;
    say(&format!(
        "\n{}Comparison of the GPUs: {}\n\n",
        terminal::groups_of_gpus(&comparison),
        top.path().join(PAGE).display()
    ));
    Ok(())
}

/// Runs the checks on every device of a `kind`.
pub(super) fn run(
    arguments: &Arguments,
    kind: &str,
    top: &Folder,
    baseline: &Baseline,
) -> Result<Ended, Error> {
    let shared = Mutex::new(Progress::new(0));
    on_each_gpu(kind, &arguments.target.python, top, move |on, folder, gpus| {
        let progress = || shared.lock().unwrap_or_else(PoisonError::into_inner);
        let prepared = Target { on, ..arguments.target.clone() }.prepare(arguments.verbose)?;
        let opened = Opened::new(arguments, baseline, prepared)?;
        progress().extend(opened.checks.len(), || say(&terminal::heading(&opened.environment)));
        Ok(opened.run(folder, gpus, |event| progress().observe(event)))
    })
}

/// Gives every device of a `kind`, such as `cuda`, to `run_one`, along with their number. Returns
/// the report over all of them.
pub(in crate::cli) fn on_each_gpu(
    kind: &str,
    python: &Path,
    top: &Folder,
    run_one: impl Fn(DeviceName, &Folder, usize) -> Result<Ended, Error> + Sync,
) -> Result<Ended, Error> {
    let gpus = require::found(&[kind], python)?;
    require::count(&gpus, 1)?;
    // An unusable one is run too, so that the report says why and is no pass.
    let ended = run_each(&gpus, top, run_one);
    let reports = gpus.iter().zip(&ended).map(|(gpu, ended)| {
        (
            subfolder(gpu),
            ended.as_ref().map(|(report, _)| report).map_err(|error| &error.message[..]),
        )
    });
    let report = merge::of_devices(format!("{kind}:all"), &reports.collect::<Vec<_>>());
    let error = gpus.iter().zip(ended).find_map(|(gpu, ended)| {
        let Error { exit, message } = ended.map_or_else(Some, |(_, error)| error)?;
        Some(Error::new(exit, format!("{}: {message}", gpu.name)))
    });
    let Some(report) = report else {
        return Err(error.unwrap_or_else(|| Error::new(Exit::Environment, "no GPU was found")));
    };
    compare(&gpus, top)?;
    Ok((report, error))
}
