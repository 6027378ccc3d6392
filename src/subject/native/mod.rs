//! Our own kernels and the device's vendor libraries.

use super::SubjectOptions;
use crate::call::{Operation, Subject, SubjectError, Variant};

/// The name that `--subject` takes.
pub const NAME: &str = "native";

/// A fault that `--fault` can plant.
#[derive(Clone, Debug)]
pub struct Fault {
    /// What `--fault` takes.
    pub name: String,
    /// The operation whose checks catch it.
    pub operation: Operation,
    /// What it does wrong.
    pub about: String,
}

/// Every fault that can be planted.
pub fn faults() -> Vec<Fault> {
    Vec::new()
}

/// The variants of any device, found without opening one. An open subject has the same names and
/// dtypes, and marks what its device lacks as unavailable.
pub fn catalogue() -> Vec<Variant> {
    Vec::new()
}

/// Opens the device. Only a worker calls this.
pub fn open(_options: &SubjectOptions) -> Result<Box<dyn Subject>, SubjectError> {
    Err(SubjectError::Environment("this build has no device back end".into()))
}
