//! Our own kernels and the device's vendor libraries.
//!
//! Each operation has a binding, which turns a call into a plan of buffers and launches. The plans
//! of a batch then run together.

mod addmm;
mod argmax;
mod atomics;
mod attention;
mod batch;
mod binding;
mod buffer;
mod convert;
mod elementwise;
mod expm;
mod faults;
mod index_max;
mod lot;
#[cfg(test)]
mod lot_tests;
mod lt;
mod matmul;
mod plan;
#[cfg(test)]
mod probe_tests;
mod product;
mod reduce;
mod reductions;
mod registry;
mod reproducer;
mod rng;
mod scaled;
mod screen;
mod softmax;
mod sort;
mod sources;
mod subject;
mod sweep;
mod table;
mod tf32;
mod unit;
mod vendor;
mod views;
mod wgmma;

pub use faults::{Fault, burn_faults, faults};
pub use sources::{Sources, embedded_files};
pub(crate) use subject::pace_of;

use super::SubjectOptions;
use crate::call::{Pace, Subject, SubjectError, Variant};
use crate::device::{Chip, Vendor};
use binding::Target;

/// The name that `--subject` takes.
pub const NAME: &str = super::options::NATIVE;

/// The variants of any device, found without opening one. An open subject has those of
/// its vendor, and marks what its device lacks as unavailable.
pub fn catalogue() -> Vec<Variant> {
    let amd = cfg!(feature = "rocm").then(Chip::gfx942);
    let mut all: Vec<Variant> = Vec::new();
    for chip in std::iter::once(Chip::nvidia(90)).chain(amd) {
        let nvidia = chip.vendor == Vendor::Nvidia;
        let target = Target {
            chip: &chip,
            pace: Pace::Batched,
            blas: &|_| Ok(()),
            driver_compiles: nvidia,
            curand: nvidia,
        };
        let mut own = registry::variants(&target);
        own.retain(|new| {
            !all.iter().any(|old| (old.operation, &old.name) == (new.operation, &new.name))
        });
        all.append(&mut own);
    }
    all
}

/// Opens the device. Only a worker calls this.
pub fn open(options: &SubjectOptions) -> Result<Box<dyn Subject>, SubjectError> {
    Ok(Box::new(subject::Native::open(options)?))
}
