//! Floating-point formats, exact rounding, wide arithmetic and matrix-unit models.

mod exp;
mod format;
mod fp8;
pub mod mma;
pub(crate) mod vector;
pub mod wide;

pub(crate) use exp::Exp;
pub use format::{Format, Rounding, power_of_two};
pub(crate) use format::{is_power_of_two, quantum};
pub(crate) use fp8::Fp8;
pub(crate) use vector::vectorised;
