//! The thing under test.

use super::{Call, Case, Failure, Lot, Operation, Outcome, ScreenRule, Screened, Step, Support};
use crate::tensor::DType;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One implementation of an operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    /// What it computes.
    pub operation: Operation,
    /// The last part of its checks' ids: letters, digits, `-`, `_` and `.`.
    pub name: String,
    /// What it takes.
    pub support: Support,
}

impl Variant {
    /// The first part of its checks' ids. Users' formulas differ only by this.
    pub(crate) fn operation_name(&self) -> &str {
        self.support.formula.as_deref().unwrap_or(self.operation.name())
    }

    /// Whether `call` is of its operation.
    pub(crate) fn answers(&self, call: &Call) -> bool {
        call.operation() == Some(self.operation)
            && call.operation_name() == Some(self.operation_name())
    }
}

/// What a subject says about itself, once it is open.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    /// The subject as `--subject` names it.
    pub subject: String,
    /// The device as `--on` names it, `auto` resolved: `cuda:0`, `sim:sm_90`, `cpu`.
    pub device: String,
    /// The device for people: `NVIDIA H100 80GB HBM3`.
    pub device_name: String,
    /// The instruction set: `sm_90`, `gfx942`, `x86_64`.
    pub architecture: String,
    /// Whether the device is simulated.
    pub simulated: bool,
    /// Versions, paths, identifiers and switches in force, by dotted name: `driver.version`.
    /// One named `operation/trait/dtype/variant` is a trait that was measured on opening.
    pub facts: BTreeMap<String, String>,
    /// Things that the user should know, such as why `auto` chose the simulator.
    pub notices: Vec<String>,
    /// The implementations. Of each operation, the first is the usual one.
    pub variants: Vec<Variant>,
    /// The text of the policy file that declares the subject's documented departures.
    pub policy: String,
    /// How many workers may usefully run side by side; 0 means one.
    pub workers: usize,
}

impl Description {
    /// The variant that runs `step`, or the reason why none does.
    pub fn variant_for(&self, step: &Step) -> Result<&Variant, String> {
        let mut refusal = None;
        for variant in &self.variants {
            let named = step.variant.as_ref().is_none_or(|name| *name == variant.name);
            if named && variant.answers(&step.call) {
                match variant.support.admit(&step.call) {
                    Ok(()) => return Ok(variant),
                    Err(reason) => refusal = refusal.or(Some(reason)),
                }
            }
        }
        let operation = step.call.operation_name().unwrap_or("such call");
        Err(refusal
            .unwrap_or_else(|| format!("the case needs {operation}, and no variant offers it")))
    }
}

/// Where a batch's tensors go on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    /// Side by side in one arena, for speed.
    Shared,
    /// One allocation for each tensor and one launch for each call, as a user's program would.
    Separate,
}

/// Why a subject can run nothing more. A wrong result is an [`Outcome`], never an error.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub enum SubjectError {
    /// The request names something that does not exist.
    #[error("{0}")]
    Usage(String),
    /// A device, library or compiler is missing or unusable. The text names the remedy.
    #[error("{0}")]
    Environment(String),
    /// A call killed the subject or poisoned its context.
    #[error("{0}")]
    Lost(String),
}

/// A file that goes with a failure, such as a standalone reproducer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    /// What follows the case file's stem in its name, such as `.py` or `.kernel.ptx`.
    pub suffix: String,
    /// Its bytes.
    pub content: Vec<u8>,
}

/// Turns calls into outcomes, and knows nothing of checks.
pub trait Subject {
    /// What the subject is and what it takes.
    fn description(&self) -> &Description;

    /// Does slow work, such as compiling, for the variants and dtypes that are about to run.
    ///
    /// It has a longer time limit than a batch. `run` must work without it.
    fn prepare(&mut self, _wanted: &[(&Variant, DType)]) -> Result<(), SubjectError> {
        Ok(())
    }

    /// The same for `screen`, before a check whose cases come in lots.
    #[doc(hidden)]
    fn prepare_screen(&mut self) -> Result<(), SubjectError> {
        Ok(())
    }

    /// Runs `steps` as if one after another, and returns one outcome for each.
    ///
    /// Each call is valid, and each but a switch setting names a variant that admits it.
    /// No step reads another's tensors, so only switches and seeds make their order matter.
    fn run(&mut self, steps: &[Step], placement: Placement) -> Result<Vec<Outcome>, SubjectError>;

    /// Makes, runs and screens the cases of `lot` on the device; `None` if the subject cannot.
    ///
    /// `steps` are those of the templates, as for `run`, and each template has one of `rules`.
    #[doc(hidden)]
    fn screen(
        &mut self,
        _lot: &Lot,
        _steps: &[Step],
        _rules: &[ScreenRule],
    ) -> Result<Option<Screened>, SubjectError> {
        Ok(None)
    }

    /// How much of the last `run` was spent on the device, if the subject can tell.
    fn device_time(&self) -> Option<std::time::Duration> {
        None
    }

    /// Files that show the failure of `case` without ulpwise. Its steps are as for `run`.
    fn attachments(&mut self, _case: &Case, _failure: &Failure) -> Vec<Attachment> {
        Vec::new()
    }
}
