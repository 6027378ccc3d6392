//! `ulpwise burn`.

use super::exit::{Error, Exit};
use super::output::say;
use super::run::{Ended, on_each_gpu, publish};
use super::target::parse_duration;
use crate::burn::{self, MIN_MEMORY, SavedRound, Settings};
use crate::device::DeviceName;
use crate::harness::settings::parse_seed;
use crate::report::{Folder, terminal};
use crate::runner::Launch;
use crate::subject::{SubjectOptions, usual_python};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// Prefixes of the ids of phases, or globs whose * also crosses /
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// How long to keep the device busy
    #[arg(long = "for", default_value = "5m", value_name = "TIME", value_parser = parse_duration)]
    duration: Duration,
    /// auto, cuda[:N|:all], rocm[:N|:all], sim32, sim64, sim:CHIP or sim:all
    #[arg(long, env = "ULPWISE_ON", default_value = "auto", value_name = "DEVICE")]
    on: DeviceName,
    /// The most device memory to test, such as 512M or 8G [default: 90% of what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<usize>,
    /// The folder for the report
    #[arg(long, default_value = "ulpwise-out", value_name = "DIR")]
    out: PathBuf,
    /// Plant a fault, to see it caught (`list --faults burn` names them)
    #[arg(long, value_name = "NAME")]
    fault: Option<String>,
    /// The seed of all data, or `random`
    #[arg(long, env = "ULPWISE_SEED", default_value = "0", value_name = "N", value_parser = parse_seed)]
    seed: u64,
    /// Stop at the first mismatch
    #[arg(long)]
    fail_fast: bool,
    /// How long a round may take before it counts as a hang
    #[arg(long, default_value = "60", value_name = "SECONDS", value_parser = parse_duration)]
    timeout: Duration,
    /// A name for the run, kept in the report
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    /// The interpreter among whose packages the vendor's libraries are looked for
    #[arg(long, env = "ULPWISE_PYTHON", default_value_os_t = usual_python(), value_name = "PATH")]
    python: PathBuf,
}

/// Reads a number of bytes, or `512M`, `1.5GiB` or `8GB`. Only the last form counts in thousands.
fn parse_size(text: &str) -> Result<usize, &'static str> {
    let lower = text.to_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let prefixed = (1..).zip(["k", "m", "g", "t"]).find_map(|(power, prefix)| {
        match unit.strip_prefix(prefix)? {
            "" | "i" | "ib" => Some(1024_f64.powi(power)),
            "b" => Some(1000_f64.powi(power)),
            _ => None,
        }
    });
    let factor = prefixed.or(matches!(unit, "" | "b").then_some(1.0));
    let bytes = number.trim().parse::<f64>().ok().zip(factor).map(|(it, factor)| it * factor);
    let bytes = bytes.map(|bytes| bytes as usize).filter(|&bytes| bytes >= MIN_MEMORY);
    bytes.ok_or("a size is at least 1M, and is written like 512M, 8G or 1.5GiB")
}

impl Arguments {
    fn settings(&self, on: DeviceName) -> Settings {
        let Self { seed, duration, memory, fail_fast, timeout, .. } = *self;
        let (python, fault) = (self.python.clone(), self.fault.clone());
        let target = SubjectOptions { on, seed, python, fault, ..SubjectOptions::default() };
        let (filters, label) = (self.filters.clone(), self.label.clone());
        Settings { target, duration, memory, filters, fail_fast, timeout, label }
    }
}

fn tell(line: &str) {
    say(&terminal::printable(line));
}

pub(super) fn main(arguments: &Arguments) -> Result<Exit, Error> {
    // First, so that no old report outlives a run that fails to start.
    let folder = Folder::claim(&arguments.out)?;
    let cancel = Arc::default();
    crate::process::stop_on_signals(&cancel).map_err(|error| {
        Error::new(Exit::Environment, format!("cannot set up the run: {error}"))
    })?;
    let burn_one = |on, folder: &Folder| -> Result<Ended, Error> {
        let (report, error) = burn::run(&arguments.settings(on), Some(folder), &cancel, &tell)?;
        Ok((report, error.map(Error::from)))
    };
    let (report, error) = match arguments.on.to_string().strip_suffix(":all") {
        Some(kind) => on_each_gpu(kind, &arguments.python, &folder, |on, folder, _| {
            let (report, error) = burn_one(on, folder)?;
            say(&format!("\n{}:\n{}", report.environment.device, terminal::load(&report)));
            Ok((report, error))
        })?,
        None => burn_one(arguments.on.clone(), &folder)?,
    };
    say("");
    let exit = publish(&report, &folder, false)?;
    error.map_or(Ok(exit), Err)
}

/// Burns the phase of `round` from its data on, for up to so many `seconds`.
pub(super) fn replay(round: SavedRound, launch: &Launch, seconds: u64) -> Result<Exit, Error> {
    let settings = Settings {
        target: SubjectOptions { seed: round.seed, ..launch.subject.clone() },
        duration: Duration::from_secs(seconds),
        memory: round.memory,
        filters: vec![round.check],
        fail_fast: true,
        timeout: launch.timeout,
        label: None,
    };
    let (report, error) = burn::run(&settings, None, &launch.cancel, &tell)?;
    say(&format!("\n{}", terminal::summary(&report, "".as_ref(), false)));
    error.map_or(Ok(report.conclusion().into()), |error| Err(error.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("1048576", Some(1 << 20))]
    #[case("512M", Some(512 << 20))]
    #[case("1.5GiB", Some(3 << 29))]
    #[case("8 GB", Some(8_000_000_000))]
    #[case("1023k", None)]
    #[case("-2G", None)]
    #[case("8X", None)]
    #[case("G", None)]
    fn sizes(#[case] text: &str, #[case] bytes: Option<usize>) {
        assert_eq!(parse_size(text).ok(), bytes);
    }
}
