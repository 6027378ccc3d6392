//! Which devices there are, and which one `--on` means.

use super::sim::Simulator;
use super::{Chip, Device, DeviceError, DeviceName, DeviceOptions};
use serde::{Deserialize, Serialize};

/// One line of `ulpwise devices`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Found {
    /// As `--on` takes it.
    pub name: String,
    /// What it is.
    pub description: String,
    /// Why it cannot be used, and the remedy.
    pub problem: Option<String>,
}

/// Every device, and each kind of device that is missing. It loads drivers, so a worker calls it.
pub fn survey() -> Vec<Found> {
    let options = DeviceOptions::default();
    let simulated = |chip: Chip| Found {
        name: DeviceName::Sim(chip.architecture.clone()).to_string(),
        description: Simulator::describe(&chip),
        problem: Simulator::open(chip, &options).err().map(|error| error.to_string()),
    };
    Chip::simulated().into_iter().map(simulated).collect()
}

/// Opens the device that `name` means.
pub fn open(name: &DeviceName, options: &DeviceOptions) -> Result<Box<dyn Device>, DeviceError> {
    match name {
        DeviceName::Auto => Ok(Box::new(Simulator::open(Chip::nvidia(90), options)?)),
        DeviceName::Sim(architecture) => {
            Ok(Box::new(Simulator::open(simulated_chip(architecture)?, options)?))
        }
        DeviceName::Cuda(_) | DeviceName::Rocm(_) => Err(DeviceError::Environment(format!(
            "this build has no back end for {name}\nhint: pass `--on sim32` or `--on sim64`"
        ))),
        DeviceName::Cpu | DeviceName::Xpu(_) => Err(DeviceError::Usage(format!(
            "our kernels do not run on {name}, which is for framework subjects\n\
             hint: pass `--on sim32` to simulate a GPU on the host, or name a `--subject`"
        ))),
    }
}

fn simulated_chip(architecture: &str) -> Result<Chip, DeviceError> {
    let chips = Chip::simulated();
    chips.iter().find(|chip| chip.architecture == architecture).cloned().ok_or_else(|| {
        let names: Vec<_> = chips.iter().map(|chip| format!("sim:{}", chip.architecture)).collect();
        DeviceError::Usage(format!(
            "the simulator does not play `{architecture}`\nhint: choose from {}",
            names.join(", ")
        ))
    })
}
