//! What a subject hands back for one step.

use crate::tensor::Tensor;

/// What a call returned, and what it left in memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Output {
    /// The returned tensor, in any layout. For `index_add`, the old value that each add saw,
    /// if the variant gives them.
    pub result: Option<Tensor>,
    /// The result's buffer before the call, if the subject filled one, so that its guards are judged.
    pub blank_result: Option<Tensor>,
    /// The operands after the call, in the order of [`Call::operands`](super::Call::operands).
    /// See [`Tensor::with_buffer`].
    pub operands: Vec<Tensor>,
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
