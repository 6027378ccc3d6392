//! Which devices there are, and which one `--on` means.

use super::backend::{BackEnd, BareDevice, Opened};
use super::fitted::has_amd_gpu;
use super::sim::{self, Simulator};
use super::{Chip, DeviceError, DeviceName, DeviceOptions, Identity, Ordinal};
use serde::{Deserialize, Serialize};

const OR_SIMULATE: &str = "hint: `--on sim32` runs the checks on the simulator instead";
const GET_ROCM: &str = "hint: build with `--features rocm`, as in `cargo test --features rocm` \
    or `cargo install --path . --features rocm`";

/// AMD's comes first, since its feature is there only if the user has asked for it.
const BACK_ENDS: &[BackEnd] = &[
    #[cfg(feature = "rocm")]
    super::hip::BACK_END,
    #[cfg(feature = "cuda")]
    super::cuda::BACK_END,
];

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

impl BackEnd {
    fn survey(&self, options: &DeviceOptions) -> Vec<Found> {
        let found = |ordinal, description, problem| Found {
            name: (self.name)(Ordinal::One(ordinal)).to_string(),
            description,
            problem,
        };
        let unusable = |ordinal, why| found(ordinal, format!("{} GPU", self.maker), Some(why));
        let one = |ordinal| match (self.open)(ordinal, options) {
            Ok(gpu) => {
                let (name, chip) = (gpu.identity().description, &gpu.chip().architecture);
                found(ordinal, format!("{name} ({chip})"), None)
            }
            Err(error) => unusable(ordinal, error.to_string()),
        };
        (self.count)(options)
            .map_or_else(|why| vec![unusable(0, why)], |n| (0..n).map(one).collect())
    }

    fn open_or_explain(&self, ordinal: usize, options: &DeviceOptions) -> Opened {
        (self.open)(ordinal, options).map_err(|error| match error {
            DeviceError::Environment(why) => {
                DeviceError::Environment(format!("{why}\n{OR_SIMULATE}"))
            }
            other => other,
        })
    }
}

/// Every device, and each kind of GPU that is missing. It opens each for a moment, and runs nothing.
pub fn survey() -> Vec<Found> {
    survey_with(&DeviceOptions::default())
}

pub(crate) fn survey_with(options: &DeviceOptions) -> Vec<Found> {
    let simulated = |chip: Chip| Found {
        name: DeviceName::Sim(chip.architecture.clone()).to_string(),
        description: Simulator::describe(&chip),
        problem: Simulator::open(chip, options).err().map(|error| error.to_string()),
    };
    let gpus = BACK_ENDS.iter().flat_map(|back_end| back_end.survey(options));
    let unusable_amd = unusable_amd(has_amd_gpu("/".as_ref())).map(|problem| Found {
        name: DeviceName::Rocm(Ordinal::One(0)).to_string(),
        description: "AMD GPU".into(),
        problem: Some(problem),
    });
    gpus.chain(unusable_amd).chain(Chip::simulated().into_iter().map(simulated)).collect()
}

/// What to tell the owner of an AMD GPU that this build cannot use.
fn unusable_amd(fitted: bool) -> Option<String> {
    (fitted && !cfg!(feature = "rocm"))
        .then(|| format!("this machine has an AMD GPU, which this build cannot use\n{GET_ROCM}"))
}

/// Opens the device that `name` means.
pub fn open(name: &DeviceName, options: &DeviceOptions) -> Opened {
    match name {
        DeviceName::Auto => open_best(BACK_ENDS, unusable_amd(has_amd_gpu("/".as_ref())), options),
        DeviceName::Sim(architecture) => {
            Ok(Box::new(Simulator::open(simulated_chip(architecture)?, options)?))
        }
        &DeviceName::Cuda(ordinal) | &DeviceName::Rocm(ordinal) => {
            let back_end = BACK_ENDS.iter().find(|back_end| (back_end.name)(ordinal) == *name);
            match (back_end, ordinal) {
                (Some(back_end), Ordinal::One(number)) => back_end.open_or_explain(number, options),
                (Some(_), Ordinal::All) => Err(DeviceError::Usage(format!(
                    "{name} is several devices, and this command takes one\n\
                     hint: `ulpwise devices` lists them"
                ))),
                (None, _) if matches!(name, DeviceName::Rocm(_)) => Err(DeviceError::Environment(
                    format!("this build has no back end for {name}\n{GET_ROCM}\n{OR_SIMULATE}"),
                )),
                (None, _) => Err(DeviceError::Environment(format!(
                    "this build has no back end for {name}\n{OR_SIMULATE}"
                ))),
            }
        }
        DeviceName::Cpu | DeviceName::Xpu(_) => Err(DeviceError::Usage(format!(
            "our kernels do not run on {name}, which is for framework subjects\n{OR_SIMULATE}"
        ))),
    }
}

/// Opens the host, or the one GPU that `name` means, for its memory alone.
pub(crate) fn open_bare(
    name: &DeviceName,
    options: &DeviceOptions,
) -> Result<BareDevice, DeviceError> {
    let (&DeviceName::Cuda(Ordinal::One(number)) | &DeviceName::Rocm(Ordinal::One(number))) = name
    else {
        let (name, description) = (DeviceName::Cpu.to_string(), "the host".into());
        return Ok(BareDevice {
            identity: Identity { name, description, ..Identity::default() },
            architecture: std::env::consts::ARCH.into(),
            allocate: Box::new(sim::allocate),
        });
    };
    let back_end = BACK_ENDS.iter().find(|own| (own.name)(Ordinal::One(number)) == *name);
    let hint = match name {
        DeviceName::Rocm(_) => GET_ROCM,
        _ => "hint: build with `--features cuda`",
    };
    let absent =
        || DeviceError::Environment(format!("this build has no back end for {name}\n{hint}"));
    (back_end.ok_or_else(absent)?.open_bare)(number, options)
}

/// The first GPU. One that is fitted and does not work is an error, so a broken driver never passes.
fn open_best(
    back_ends: &[BackEnd],
    unusable_amd: Option<String>,
    options: &DeviceOptions,
) -> Opened {
    match back_ends
        .iter()
        .find(|back_end| (back_end.is_fitted)() || (back_end.count)(options).is_ok())
    {
        Some(back_end) => back_end.open_or_explain(0, options),
        None => {
            let absent = if cfg!(feature = "rocm") { "no AMD or other GPU" } else { "no GPU" };
            let notice = match unusable_amd {
                Some(problem) => format!("the kernels run on the simulator: {problem}"),
                None => format!("{absent} was found, so the kernels run on the simulator"),
            };
            let simulator = Simulator::open(Chip::simulated().swap_remove(0), options)?;
            Ok(Box::new(simulator.with_notice(&notice)))
        }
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

#[cfg(test)]
impl dyn super::Device {
    /// The simulator, playing any `chip`.
    pub(crate) fn playing(chip: Chip) -> Opened {
        Ok(Box::new(Simulator::open(chip, &DeviceOptions::default())?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ABSENT: BackEnd = BackEnd {
        maker: "Example",
        name: DeviceName::Cuda,
        is_fitted: || false,
        count: |_| Err("no driver".into()),
        open: |_, _| Err(DeviceError::Environment("no driver".into())),
        open_bare: |_, _| Err(DeviceError::Environment("no driver".into())),
    };

    #[test]
    fn auto_simulates_only_where_no_gpu_is_fitted() {
        let options = DeviceOptions::default();
        let identity = open_best(&[ABSENT], None, &options).unwrap().identity();
        assert_eq!((identity.name.as_str(), identity.notices.len()), ("sim:sm_90", 1));
        let broken = BackEnd { is_fitted: || true, ..ABSENT };
        let error = open_best(&[broken], None, &options).err().unwrap().to_string();
        assert!(error.starts_with("no driver") && error.contains("--on sim32"), "{error}");
    }

    #[test]
    #[cfg(not(feature = "rocm"))]
    fn a_build_without_rocm_says_how_to_get_it() {
        let options = DeviceOptions::default();
        let identity = open_best(&[ABSENT], unusable_amd(true), &options).unwrap().identity();
        let error = open(&DeviceName::Rocm(Ordinal::One(0)), &options).err().unwrap().to_string();
        assert!([&identity.notices[0], &error].iter().all(|text| text.contains("--features rocm")));
    }
}
