//! What an operation must supply to run natively.

use super::plan::Plan;
use crate::call::{Call, Pace, Support, Variant};
use crate::device::{Chip, Library};
use crate::tensor::DType;

/// The device that variants are declared for.
pub(super) struct Target<'a> {
    pub(super) chip: &'a Chip,
    pub(super) pace: Pace,
    /// Why [`Plan::gemm`] cannot use a library, if it cannot.
    pub(super) blas: &'a dyn Fn(Library) -> Result<(), String>,
    /// Whether kernels can also be compiled by the driver.
    pub(super) driver_compiles: bool,
    /// Whether a plan's draw reaches cuRAND, if that is installed.
    pub(super) curand: bool,
}

impl Target<'_> {
    /// Any input in `dtypes`, at this device's pace.
    pub(super) fn support(&self, dtypes: &[DType]) -> Support {
        Support {
            dtypes: dtypes.to_vec(),
            pace: self.pace,
            tf32_switch: true,
            ..Support::default()
        }
    }
}

/// Turns the calls of one operation into launches of its kernel file. It lives as long as the
/// subject and sees calls in order, so it may keep state.
pub(super) trait Binding {
    /// The variants, with the same names and dtypes for every target. The usual one comes first.
    fn variants(&self, target: &Target<'_>) -> Vec<Variant>;

    /// Queues the work of a valid call that `variant` admits, or gives a reason to decline it.
    fn plan(&mut self, call: &Call, variant: &str, plan: &mut Plan<'_>) -> Result<(), String>;
}
