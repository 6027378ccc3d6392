//! `ulpwise devices`.

use super::exit::{Error, Exit};
use super::output::say;
use crate::device::{DeviceOptions, Found, survey_with};
use crate::process::{describe_exit, output_within, own_executable};
use crate::subject::usual_python;
use console::style;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// Drivers of large nodes take a while to wake their GPUs.
const LIMIT: Duration = Duration::from_secs(300);

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The interpreter among whose packages the vendor's libraries are looked for
    #[arg(long, env = "ULPWISE_PYTHON", default_value_os_t = usual_python(), value_name = "PATH")]
    python: PathBuf,
    /// Load the drivers into this very process, and print JSON on the last line
    #[arg(long, hide = true)]
    here: bool,
}

/// Every device, and each kind that is missing. A child looks, since a driver may crash or hang.
pub(super) fn found(python: &Path) -> Result<Vec<Found>, Error> {
    let failed = |what: String| {
        let hint = "check the GPU driver with nvidia-smi or rocminfo, or pass `--on sim32`";
        Error::new(Exit::Environment, format!("cannot list the devices: {what}\nhint: {hint}"))
    };
    let look = || {
        let mut child = Command::new(own_executable()?);
        output_within(child.args(["devices", "--here"]).env("ULPWISE_PYTHON", python), LIMIT)
    };
    let output = look().map_err(|error| failed(error.to_string()))?;
    let last_line = output.stdout.trim_ascii_end().rsplit(|&byte| byte == b'\n').next();
    serde_json::from_slice(last_line.unwrap_or_default()).map_err(|_| {
        let words = String::from_utf8_lossy(&output.stderr);
        failed(
            format!("the process that looked {}\n{words}", describe_exit(output.status))
                .trim_end()
                .into(),
        )
    })
}

pub(super) fn main(arguments: &Arguments) -> Result<Exit, Error> {
    let python = &arguments.python;
    let devices = if arguments.here {
        survey_with(&DeviceOptions::with_python(python))
    } else {
        found(python)?
    };
    if arguments.here || arguments.json {
        say(&serde_json::json!(devices).to_string());
        return Ok(Exit::Passed);
    }
    let width = devices.iter().map(|device| device.name.len()).max().unwrap_or_default();
    for Found { name, description, problem } in &devices {
        let state =
            if problem.is_none() { style("ready   ").green() } else { style("unusable").yellow() };
        say(&format!("{name:width$}  {state}  {description}"));
        problem
            .iter()
            .flat_map(|problem| problem.lines())
            .for_each(|line| say(&format!("{:width$}  {line}", "")));
    }
    Ok(Exit::Passed)
}
