//! A short list of steps that can be run, saved and replayed.

use super::Call;
use crate::tensor::Tensor;
use serde::{Deserialize, Serialize};

/// A call, and the implementation that it is put to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Step<T = Tensor> {
    /// The call.
    #[serde(flatten)]
    pub call: Call<T>,
    /// The name of a variant of the call's operation. `None` takes the first that admits it.
    pub variant: Option<String>,
}

impl From<Call> for Step {
    fn from(call: Call) -> Self {
        Self { call, variant: None }
    }
}

/// Steps that run in order, starting with the TF32 switch off.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Case {
    /// Usually one.
    pub steps: Vec<Step>,
    /// How many of the first steps only bring the subject into a state, and are not judged.
    pub lead_in: usize,
}

impl Case {
    /// A case whose calls are all judged, each on the first variant that admits it.
    pub fn new(calls: impl IntoIterator<Item = Call>) -> Self {
        Self { steps: calls.into_iter().map(Step::from).collect(), lead_in: 0 }
    }

    /// The number of input elements of all steps.
    pub fn elements(&self) -> usize {
        self.steps.iter().map(|step| step.call.elements()).sum()
    }

    /// Roughly the bytes that the case needs on a device.
    pub fn bytes(&self) -> usize {
        self.steps.iter().map(|step| step.call.bytes()).sum()
    }

    /// Whether the TF32 switch is on once the first `steps` steps have run.
    pub fn tf32_after(&self, steps: usize) -> bool {
        let setting = |step: &Step| match step.call {
            Call::AllowTf32 { enabled } => Some(enabled),
            _ => None,
        };
        self.steps[..steps].iter().rev().find_map(setting).unwrap_or(false)
    }

    /// The steps, then one that turns the switch off again if they leave it on.
    pub fn into_closed_steps(mut self) -> Vec<Step> {
        if self.tf32_after(self.steps.len()) {
            self.steps.push(Call::AllowTf32 { enabled: false }.into());
        }
        self.steps
    }
}
