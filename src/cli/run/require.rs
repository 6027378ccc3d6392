//! `--require`: what a machine must have, so that its absence is no skip.

use crate::call::{Description, WorkerGroup};
use crate::cli::devices;
use crate::cli::exit::{Error, Exit};
use crate::cli::target::Target;
use crate::device::{DeviceName, Found};
use std::path::Path;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::cli) enum Requirement {
    Gpus(usize),
    VendorBlas,
}

impl FromStr for Requirement {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let count = text.trim().strip_prefix("gpus=").and_then(|count| count.parse().ok());
        match count {
            Some(count) => Ok(Self::Gpus(count)),
            None if text.trim() == "vendor-blas" => Ok(Self::VendorBlas),
            None => Err("a requirement is gpus=N or vendor-blas"),
        }
    }
}

/// The devices of these `kinds`, usable or not.
pub(super) fn found(kinds: &[&str], python: &Path) -> Result<Vec<Found>, Error> {
    let mut found = devices::found(python)?;
    found.retain(|device| kinds.iter().any(|kind| device.name.starts_with(kind)));
    Ok(found)
}

/// Refuses `found` if fewer than `wanted` of them are usable.
pub(super) fn count(found: &[Found], wanted: usize) -> Result<(), Error> {
    let usable = found.iter().filter(|device| device.problem.is_none()).count();
    if usable >= wanted {
        return Ok(());
    }
    let problems = found
        .iter()
        .filter_map(|device| Some(format!("\n{}: {}", device.name, device.problem.as_ref()?)));
    let message = format!(
        "too few GPUs: {wanted} required, {usable} usable{}\nhint: `ulpwise devices` shows what was found",
        problems.collect::<String>()
    );
    Err(Error::new(Exit::Environment, message))
}

pub(in crate::cli) fn gpus(required: &[Requirement], target: &Target) -> Result<(), Error> {
    let vendors: &[_] = match target.on {
        DeviceName::Cuda(_) => &["cuda"],
        DeviceName::Rocm(_) => &["rocm"],
        _ => &["cuda", "rocm"],
    };
    required.iter().try_for_each(|requirement| match requirement {
        Requirement::Gpus(wanted) => count(&found(vendors, &target.python)?, *wanted),
        Requirement::VendorBlas => Ok(()),
    })
}

pub(in crate::cli) fn libraries(
    required: &[Requirement],
    subject: &Description,
) -> Result<(), Error> {
    let offers = subject.variants.iter().map(|variant| &variant.support);
    let offers = offers.filter(|support| support.worker_groups.values().any(WorkerGroup::is_blas));
    let runs = offers
        .clone()
        .any(|support| support.dtypes.iter().any(|dtype| !support.unavailable.contains_key(dtype)));
    if runs || !required.contains(&Requirement::VendorBlas) {
        return Ok(());
    }
    let why = offers.flat_map(|support| support.unavailable.values()).next();
    let message = format!(
        "vendor-blas is required, and {} has none on {}: {}\n\
         hint: install cuBLAS or hipBLAS, and run the subject `native` on a GPU",
        subject.subject,
        subject.device,
        why.map_or("it has no such variant of matmul", String::as_str)
    );
    Err(Error::new(Exit::Environment, message))
}
