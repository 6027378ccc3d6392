//! Compile, allocate and launch, on each back end. Knows no check.

mod name;

pub use name::{DeviceName, Ordinal};
