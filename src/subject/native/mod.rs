//! Our own kernels and the device's vendor libraries.
//!
//! Each operation has a binding, which turns a call into a plan of buffers and launches. The plans
//! of a batch then run together.

mod argmax;
mod atomics;
mod batch;
mod binding;
mod buffer;
mod expm;
mod faults;
mod matmul;
mod plan;
mod reproducer;
mod rng;
mod sources;
mod subject;
mod table;
mod tf32;
mod vendor;

pub use faults::{Fault, faults};
pub use sources::{Sources, embedded_files};

use super::SubjectOptions;
use crate::call::{Operation, Pace, Subject, SubjectError, Variant};
use crate::device::Chip;
use binding::{Binding, Target};

/// The name that `--subject` takes.
pub const NAME: &str = "native";

/// What stands behind one operation. Its files in kernels/ bear the operation's name.
struct Registration {
    operation: Operation,
    binding: fn() -> Box<dyn Binding>,
    kernels: &'static str,
    faults: &'static str,
}

macro_rules! register {
    ($operation:ident, $name:ident) => {
        Registration {
            operation: Operation::$operation,
            binding: $name::binding,
            kernels: include_str!(concat!("../../../kernels/", stringify!($name), ".cu")),
            faults: include_str!(concat!("../../../kernels/faults/", stringify!($name), ".toml")),
        }
    };
}

const REGISTERED: &[Registration] = &[
    register!(Argmax, argmax),
    register!(Atomics, atomics),
    register!(Matmul, matmul),
    register!(Expm, expm),
    register!(Rng, rng),
];

/// The place in [`REGISTERED`] of what runs `operation`.
fn registered(operation: Operation) -> usize {
    let owner = if operation == Operation::Argmin { Operation::Argmax } else { operation };
    let place = REGISTERED.iter().position(|registration| registration.operation == owner);
    place.expect("every operation is registered")
}

/// The variants of any device, found without opening one. An open subject has those of
/// its vendor, and marks what its device lacks as unavailable.
pub fn catalogue() -> Vec<Variant> {
    let amd = cfg!(feature = "rocm").then(Chip::gfx942);
    let mut all: Vec<Variant> = Vec::new();
    for chip in std::iter::once(Chip::nvidia(90)).chain(amd) {
        let target = Target { chip: &chip, pace: Pace::Batched, blas: &|_| Ok(()) };
        let mut own: Vec<_> =
            REGISTERED.iter().flat_map(|entry| (entry.binding)().variants(&target)).collect();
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
