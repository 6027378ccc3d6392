//! Compile, allocate and launch, on each back end. Knows no check.

#![allow(unsafe_code)]

mod backend;
mod blas;
mod cache;
mod chip;
mod compiler;
mod fragment;
mod name;
mod select;
mod sim;

pub use backend::{
    Device, DeviceError, DeviceOptions, Identity, Job, Kernel, Launch, Memory, Module,
};
pub use blas::{Blas, Gemm, Matrix};
pub use chip::{AtomicAdd, Chip, Vendor};
pub use fragment::{Fragment, MatrixInstruction};
pub use name::{DeviceName, Ordinal};
pub use select::{Found, open, survey};
