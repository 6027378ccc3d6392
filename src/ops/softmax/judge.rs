//! Holds a softmax or a norm to its formula, and to what the contract says of whole rows.

use crate::call::{Broken, Call, Operation, Rule};
use crate::check::{Notes, Seen, Verdict};
use crate::formula::{Formula, standard};
use crate::ops::by_formula::ByFormula;
use crate::ops::class::axis::Split;
use crate::policy::formula::{Ball, Element};

const NOT_MASKED: Broken = (
    Rule::ieee("not-masked"),
    "-inf is a mask, and gives exactly 0 in softmax and -inf in log_softmax",
);
const LOST_NAN: Broken = (Rule::convention("lost-nan"), "a NaN makes its whole row NaN");
const OUT_OF_RANGE: Broken = (
    Rule::definition("out-of-range"),
    "a softmax lies from 0 to 1, whatever the size of its finite inputs",
);

/// What a row of `x` holds.
#[derive(Clone, Copy, Default)]
struct Contents {
    nan: bool,
    plus_infinity: bool,
    finite: bool,
}

fn formula(operation: Operation, call: &Call, axis: isize) -> Formula {
    match operation {
        Operation::Softmax => Formula::new(["x"], |[x]| [standard::softmax(x, axis)]),
        Operation::LogSoftmax => Formula::new(["x"], |[x]| [standard::log_softmax(x, axis)]),
        Operation::LayerNorm => Formula::new(["x", "weight", "bias"], |inputs| {
            [standard::layer_norm(inputs, call.real("eps"))]
        }),
        _ => Formula::new(["x", "weight"], |inputs| [standard::rms_norm(inputs, call.real("eps"))]),
    }
}

/// The trait of a row of only -inf, by the first element of its result.
fn masked_row_gives(value: f64) -> &'static str {
    match value {
        0.0 => "0",
        f64::NEG_INFINITY => "-inf",
        _ if value.is_nan() => "NaN",
        _ => "another value",
    }
}

pub(super) fn judge(seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
    let (call, result) = (seen.call, seen.output.results(seen.call)[0]);
    let (operation, x) = (call.operation().expect("it is no switch"), call.tensor("x"));
    let axis = call.integer("axis").unwrap_or(x.shape().len() - 1);
    let split = Split::new(x.shape(), Some(axis));
    let operands = Vec::from_iter(call.operands().into_iter().map(|(_, operand)| operand));
    let (formula, results) = (&formula(operation, call, axis as isize), &[("result", result)]);
    let by_formula = ByFormula { formula, operands: &operands, results, size: split.length };
    let is_softmax = operation == Operation::Softmax;
    let in_range = move |_, ball: Ball, got: f64| {
        let is_loose = got > 1.0 || !ball.has_rule();
        (is_softmax && is_loose).then_some((OUT_OF_RANGE, Ball::spanning(0.0, 1.0)))
    };
    if x.is_finite() {
        return by_formula.judge_with(seen, notes, in_range);
    }

    let values = x.values();
    let rows = split.fold(
        |positions| values[positions].to_vec(),
        Contents::default(),
        |row, _, value| {
            row.nan |= value.is_nan();
            row.plus_infinity |= value == f64::INFINITY;
            row.finite |= value.is_finite();
        },
    );
    let masked = match operation {
        Operation::Softmax => Some(0.0),
        Operation::LogSoftmax => Some(f64::NEG_INFINITY),
        _ => None,
    };
    let is_masked = |row: &Contents| !(row.nan || row.plus_infinity || row.finite);
    if let Some(row) = masked.and(rows.iter().position(is_masked)) {
        let first = split.position(row, 0);
        notes.behaviour("masked-row", masked_row_gives(result.values_at(first..first + 1)[0]));
    }
    by_formula.judge_with(seen, notes, |element @ Element { position, .. }, ball, got| {
        let is_finite = values[position].is_finite();
        if ball.is_finite() && is_finite && !(is_softmax && got > 1.0) {
            return None;
        }
        let row = rows[split.row_of(position)];
        match masked {
            _ if row.nan => Some((LOST_NAN, Ball::NAN)),
            _ if row.plus_infinity || !row.finite => None,
            Some(masked) if !is_finite => Some((NOT_MASKED, Ball::exact(masked))),
            _ => in_range(element, ball, got),
        }
    })
}
