//! How much work a case file may ask for.
//!
//! Strides of 0, empty operands and draws let a few bytes claim any amount. The limits lie above
//! all that a run or `ulpwise case` writes.

use super::{Call, Case, Dims, Step};
use crate::tensor::{Tensor, loop_size};

/// The elements that a call may have for each cell that its operands hold.
const FOR_EACH_CELL: usize = 1 << 14;
/// The elements beyond those, for the judged steps together.
const ALLOWANCE: usize = 1 << 25;
/// A run's longest lead-in has results of half as many elements.
const LEAD_IN_ALLOWANCE: usize = 1 << 26;
/// An element of an exponential counts once more for each so many of its matrix's order.
const CHEAP_ORDER: usize = 64;

/// The elements that `call` reads and writes, beyond what its cells pay for.
fn excess(call: &Call, is_last: bool) -> usize {
    let operands: Vec<&Tensor> = call.operands().into_iter().map(|(_, tensor)| tensor).collect();
    let is_held = |tensor: &&Tensor| loop_size(tensor.shape()) <= tensor.cells();
    // A user's own outer product is small on disk, and its result has a limit of its own.
    if is_last && !operands.is_empty() && operands.iter().all(is_held) {
        return 0;
    }
    let weight = match call {
        Call::MatrixExp { a } => (a.shape()[1] / CHEAP_ORDER).max(1),
        _ => 1,
    };
    let read: usize = operands.iter().map(|tensor| weight * loop_size(tensor.shape())).sum();
    let results = call.forms().into_iter().filter(|form| !form.optional);
    let written: usize = results.map(|form| loop_size(&form.shape)).sum();
    let cells: usize = operands.iter().map(|tensor| tensor.cells()).sum();
    let scores = Dims::of(call).map_or(0, Dims::scores);
    (read + written + scores).saturating_sub(cells * FOR_EACH_CELL)
}

fn check_part(steps: &[Step], allowance: usize) -> Result<(), String> {
    let own = |(at, step): (usize, &Step)| excess(&step.call, at + 1 == steps.len());
    match steps.iter().enumerate().map(own).fold(0, usize::saturating_add) {
        claimed if claimed <= allowance => Ok(()),
        claimed => Err(format!(
            "its steps claim the work of {claimed} elements that it does not hold, which is \
             beyond the limit of {allowance}"
        )),
    }
}

/// Refuses a `case`, whose calls have a valid form, if it claims far more than it holds.
pub(super) fn check(case: &Case) -> Result<(), String> {
    let (lead_in, judged) = case.steps.split_at(case.lead_in);
    check_part(lead_in, LEAD_IN_ALLOWANCE).and_then(|()| check_part(judged, ALLOWANCE))
}
