//! Compile, allocate and launch, on each back end. Knows no check.

#![allow(unsafe_code)]

mod backend;
mod blas;
mod cache;
mod chip;
mod compiler;
#[cfg(feature = "cuda")]
mod cuda;
mod error;
mod fitted;
mod fp8;
mod fragment;
mod health;
#[cfg(feature = "rocm")]
mod hip;
mod launch;
#[cfg(any(feature = "cuda", feature = "rocm"))]
mod library;
mod name;
pub(crate) mod plugin;
#[cfg(any(feature = "cuda", feature = "rocm"))]
mod rtc;
mod select;
mod sim;
mod target;

pub(crate) use backend::BareDevice;
pub use backend::{Capacity, Device, DeviceOptions, Identity, Memory, Module, Staging, Uniform};
pub(crate) use blas::Fp8Factors;
pub use blas::{Blas, Choice, Gemm, Library, Matrix};
pub(crate) use cache::bytecode_folder;
pub use chip::{AtomicAdd, Chip, Vendor};
#[cfg(feature = "cuda")]
pub use cuda::{compile_with_nvrtc, export_ptx};
pub use error::DeviceError;
pub use fragment::{Fragment, MatrixInstruction};
pub use health::{Health, Sensors};
#[cfg(feature = "rocm")]
pub use hip::compile_with_hiprtc;
pub use launch::{Job, Kernel, Launch};
pub use name::{DeviceName, Ordinal};
pub use select::{Found, open, survey};
pub(crate) use select::{open_bare, survey_with};
