//! What whole classes of operation share: their shapes, their kinds of values and their shrink steps.

pub(super) mod axis;
pub(super) mod elementwise;
pub(super) mod lengths;
pub(super) mod numbers;
pub(super) mod rows;
mod seams;
pub(super) mod shrink;
pub(super) mod winner;
