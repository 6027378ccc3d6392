//! What a subject hands back for one step.

use super::request::Call;
use crate::tensor::Tensor;

/// What a call returned, and what it left in memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Output {
    /// The returned tensor, or the first of several, in any layout. For `index_add`, the old value
    /// that each add saw, if the variant gives them.
    pub result: Option<Tensor>,
    /// The result's buffer before the call, if the subject filled one, so that its guards are judged.
    pub blank_result: Option<Tensor>,
    /// The operands after the call, in the order of [`Call::operands`] (see
    /// [`Tensor::with_buffer`]), and behind them any results after the first.
    pub operands: Vec<Tensor>,
}

impl Output {
    /// The output of a `call` that returned `results` and left its operands as they were.
    pub fn returning(call: &Call, results: impl IntoIterator<Item = Tensor>) -> Self {
        let mut results = results.into_iter();
        let result = results.next();
        let operands = call.operands().into_iter().map(|(_, tensor)| tensor.clone());
        Self { result, blank_result: None, operands: operands.chain(results).collect() }
    }

    /// All that `call` returned.
    pub(crate) fn results(&self, call: &Call) -> Vec<&Tensor> {
        self.result.iter().chain(self.operands.iter().skip(call.operands().len())).collect()
    }
}

/// How a step ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The call returned.
    Done(Output),
    /// The subject does not take this input, for this reason.
    Declined(String),
    /// The call raised an exception or returned an error status, with these words.
    Raised(String),
    /// The call returned something that is no tensor of a known dtype, as described.
    Malformed(String),
}
