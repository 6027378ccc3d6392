//! Holds a maximum or a minimum to its row, a sum to its exact value where every order gives that,
//! and the rest to their formulas.

use super::extremes::extreme;
use crate::call::{Broken, Operation, Rule};
use crate::check::{Notes, Seen, Verdict};
use crate::formula::{Formula, Reduction, standard};
use crate::ops::by_formula::ByFormula;
use crate::ops::class::axis::Split;
use crate::ops::class::rows::keys_of;
use crate::ops::class::winner::{Winner, judge_winners};
use crate::policy::formula::{Ball, Element};
use crate::policy::sums::{ExactSums, Terms};
use crate::tensor::Tensor;
use std::ops::Range;

const WRONG_SUM: Broken = (
    Rule::convention("wrong-sum"),
    "every order of these terms gives one sum in the working precision, to be rounded once",
);
const NEGATIVE: Broken = (Rule::definition("negative-variance"), "a variance is never negative");

fn formula(operation: Operation, axis: Option<isize>) -> Formula {
    Formula::new(["x"], |[x]| {
        [match operation {
            Operation::Sum => x.reduced(Reduction::Sum, axis),
            Operation::Mean => x.reduced(Reduction::Mean, axis),
            Operation::Var => standard::var(x, axis),
            _ => x.cumsum(axis.expect("a valid cumsum has an axis")),
        }]
    })
}

/// For each element of a cumsum, its one right value if it has one.
fn exact_prefixes(x: &Tensor, split: Split, exact: ExactSums) -> Vec<Option<f64>> {
    let (values, mut prefixes) = (x.values(), vec![None; x.elements()]);
    for row in 0..split.rows() {
        let mut terms = Terms::NONE;
        for position in (split.position(row, 0)..).step_by(split.inner).take(split.length) {
            terms.add(values[position]);
            prefixes[position] = exact.of(&terms);
        }
    }
    prefixes
}

/// Whether each element of a cumsum has one right value, and `result` has that. It keeps none of them.
fn has_exact_prefixes(x: &Tensor, result: &Tensor, split: Split, exact: ExactSums) -> bool {
    let read = |positions: Range<usize>| {
        Vec::from_iter(x.values_at(positions.clone()).into_iter().zip(result.values_at(positions)))
    };
    let rows = split.fold(read, (Terms::NONE, true), |(terms, is_right), _, (value, got)| {
        terms.add(value);
        *is_right &= exact.gives(terms, got);
    });
    rows.iter().all(|&(_, is_right)| is_right)
}

pub(super) fn judge(seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
    let (call, result) = (seen.call, seen.output.results(seen.call)[0]);
    let (operation, x) = (call.operation().expect("it is no switch"), call.tensor("x"));
    let axis = call.integer("axis");
    let split = Split::new(x.shape(), axis);
    if matches!(operation, Operation::Max | Operation::Min) {
        let key = keys_of(x.dtype(), extreme(operation), false);
        let winners = split.fold(
            |positions| x.bits_at(positions),
            Winner::NONE,
            |best, _, bits| best.meet(key(bits), bits),
        );
        let judged = judge_winners(&winners, ("result", result), seen.allowed);
        return judged.map_or_else(Verdict::Fail, |()| Verdict::Pass);
    }
    let formula = &formula(operation, axis.map(|axis| axis as isize));
    let by_formula =
        ByFormula { formula, operands: &[x], results: &[("result", result)], size: split.length };
    let exact = ExactSums::new(x.dtype().format().expect("they are floats"), seen.allowed);
    let sums = match operation {
        Operation::Mean => return by_formula.judge(seen, notes),
        Operation::Var => {
            return by_formula.judge_with(seen, notes, |_, ball, got| {
                // Where Welford's method overflows, it may end at -inf.
                let has_overflowed = !ball.has_rule() && got.is_infinite();
                (got < 0.0 && !ball.is_nan() && !has_overflowed)
                    .then_some((NEGATIVE, Ball::spanning(0.0, f64::INFINITY)))
            });
        }
        Operation::Cumsum if has_exact_prefixes(x, result, split, exact) => return Verdict::Pass,
        Operation::Cumsum => exact_prefixes(x, split, exact),
        _ => {
            let rows = split.fold(
                |positions| x.values_at(positions),
                Terms::NONE,
                |terms, _, value| terms.add(value),
            );
            if rows.iter().zip(result.values()).all(|(terms, got)| exact.gives(terms, got)) {
                return Verdict::Pass;
            }
            rows.iter().map(|terms| exact.of(terms)).collect()
        }
    };
    by_formula.judge_with(seen, notes, |Element { position, .. }, _, _| {
        sums[position].map(|sum| (WRONG_SUM, Ball::exact(sum)))
    })
}
