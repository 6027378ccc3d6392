//! Holds each element against its reference, or against the bound of its formula.

use crate::call::{Broken, Failure, Operation, Rule, Witness};
use crate::check::{Notes, Seen, Verdict};
use crate::float::Format;
use crate::formula::Formula;
use crate::ops::by_formula::ByFormula;
use crate::policy::Behaviour;
use crate::policy::elementwise::{Function, Limit, Operands, Tolerance};
use crate::policy::elementwise::{ulps_off, working_precision};
use crate::policy::formula::{Ball, Element};
use crate::tensor::Tensor;
use rayon::prelude::*;

/// The fewest elements that are worth a task of their own.
const TASK_ELEMENTS: usize = 1 << 14;

const LOST_NAN: Broken = (Rule::ieee("lost-nan"), "the result must be a NaN");
const SPURIOUS_NAN: Broken = (Rule::ieee("spurious-nan"), "the result must be a number");
const SPURIOUS_ZERO: Broken =
    (Rule::convention("spurious-zero"), "no legal evaluation of the formula gives 0 here");
const LOST_INFINITY: Broken = (Rule::ieee("lost-infinity"), "the result must be this infinity");
const FLUSHED: Broken =
    (Rule::ieee("subnormal-flushed"), "a subnormal must not be flushed to zero");
const MISROUNDED: Broken =
    (Rule::ieee("misrounded"), "the exact result must be rounded to nearest even");
const WRONG_FLOOR: Broken =
    (Rule::definition("wrong-floor"), "the result must be the floor of the exact quotient");
const NOT_EXACT: Broken =
    (Rule::documented("not-exact"), "C's Annex F gives this result for an infinity");
const OUTSIDE_LIMIT: Broken =
    (Rule::documented("outside-limit"), "the error is larger than the function's limit");
const WRONG_TAIL: Broken = (
    Rule::convention("wrong-tail"),
    "where exp(-x) overflows, the result lies between 0 and twice the exact value",
);
const WRONG_HEAD: Broken = (
    Rule::convention("wrong-tail"),
    "where a large operand overflows the formula, the result is at least half the exact value",
);

pub(super) fn judge(seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
    let operands: Vec<_> = seen.call.operands().into_iter().map(|(_, operand)| operand).collect();
    let operation = seen.call.operation().expect("the call is elementwise");
    let result = seen.output.results(seen.call)[0];
    Elements { operation, operands: &operands, result }.judge(seen, notes)
}

/// Operands and their result, all of one shape and dtype.
pub(super) struct Elements<'a> {
    pub operation: Operation,
    pub operands: &'a [&'a Tensor],
    pub result: &'a Tensor,
}

/// What the elements of a call showed.
#[derive(Default)]
struct Survey {
    wrong: Vec<usize>,
    has_rule: bool,
    /// Among the elements that are right with nothing flushed.
    largest_ulps: f64,
    lost_zero_sign: bool,
}

impl Survey {
    fn merged(mut self, mut later: Self) -> Self {
        self.wrong.append(&mut later.wrong);
        Self {
            wrong: self.wrong,
            has_rule: self.has_rule || later.has_rule,
            largest_ulps: self.largest_ulps.max(later.largest_ulps),
            lost_zero_sign: self.lost_zero_sign || later.lost_zero_sign,
        }
    }
}

impl Elements<'_> {
    /// The verdict under the departures of `seen`. A failure names the operands of its element.
    pub fn judge(&self, seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
        let (function, format) = (Function::of(self.operation), self.format());
        let tolerance = Tolerance { function, format, allowed: seen.allowed };
        match function {
            Function::Composed(formula, _) => {
                self.by_formula(&Formula::new(["x"], |[x]| [formula(x)]), tolerance, seen, notes)
            }
            _ => self.by_reference(tolerance, notes),
        }
    }

    fn format(&self) -> Format {
        self.result.dtype().format().expect("the result is of floats")
    }

    /// `failure`, with the call of the element at `position` in what it expects.
    fn naming_operands(&self, failure: Failure, position: usize) -> Verdict {
        let show = |operand: &&Tensor| operand.dtype().show(operand.bits()[position]);
        let operands = Vec::from_iter(self.operands.iter().map(show)).join(", ");
        let expected = format!("{}, for {}({operands})", failure.expected, self.operation);
        Failure { expected, ..failure }.into()
    }

    fn by_formula(
        &self,
        formula: &Formula,
        Tolerance { function, format, allowed }: Tolerance,
        seen: &Seen<'_>,
        notes: &mut Notes,
    ) -> Verdict {
        let inputs = self.operands[0].values();
        let is_narrow = allowed.has(Behaviour::NarrowIntermediates);
        let slack = if is_narrow { format } else { working_precision(format) }.min_normal();
        // The formulas have no rule far down the negative axis, where the functions tend to 0.
        let tail = |Element { position, .. }, ball: Ball, got: f64| {
            let x = inputs[position];
            (!ball.has_rule() && x < 0.0).then(|| match function.reference([x; 2]) {
                // It is -inf times 0.
                exact if exact.is_nan() && got.is_nan() => (WRONG_TAIL, Ball::NAN),
                exact if exact.is_nan() => (WRONG_TAIL, Ball::ZERO),
                exact => {
                    let Ball { low, high } = Ball::spanning(0.0, 2.0 * exact);
                    (WRONG_TAIL, Ball { low: low - slack, high: high + slack })
                }
            })
        };
        // Nor far up the positive one, where a kernel may overflow on the way to a result near x.
        let head = |Element { position, .. }, ball: Ball| {
            let x = inputs[position];
            (!ball.has_rule() && x > 0.0 && x.is_finite()).then(|| {
                (WRONG_HEAD, Ball::spanning(function.reference([x; 2]) / 2.0, f64::INFINITY))
            })
        };
        let own_rule = |element: Element, ball: Ball, got: f64| {
            let is_lost = got == 0.0 && ball.is_finite() && !ball.holds(0.0);
            tail(element, ball, got)
                .or(head(element, ball))
                .or(is_lost.then_some((SPURIOUS_ZERO, ball)))
        };
        let (operands, size) = (self.operands, inputs.len());
        let by_formula = ByFormula { formula, operands, results: &[("result", self.result)], size };
        match by_formula.judge_with(seen, notes, own_rule) {
            Verdict::Fail(failure) => match failure.witness {
                Some(Witness::Within { position, .. } | Witness::IsNan { position }) => {
                    self.naming_operands(*failure, position)
                }
                _ => Verdict::Fail(failure),
            },
            verdict => verdict,
        }
    }

    fn by_reference(&self, tolerance: Tolerance, notes: &mut Notes) -> Verdict {
        let values: Vec<_> = self.operands.iter().map(|operand| operand.values()).collect();
        let (x, y, results) = (&values[0], &values[values.len() - 1], self.result.values());
        let may_flush = tolerance.allowed.has(Behaviour::FlushesSubnormals);
        let add = |mut survey: Survey, at: usize| {
            let (operands, got) = ([x[at], y[at]], results[at]);
            let reference = tolerance.function.reference(operands);
            let ball = tolerance.ball(operands, reference);
            if !ball.holds(got) {
                if !(may_flush && is_flushed(tolerance, operands, got)) {
                    survey.wrong.push(at);
                }
            } else if ball.has_rule() {
                let ulps = ulps_off(got, reference, tolerance.format);
                survey.largest_ulps = survey.largest_ulps.max(ulps);
                survey.lost_zero_sign |= got == reference && got.to_bits() != reference.to_bits();
            }
            survey.has_rule |= ball.has_rule();
            survey
        };
        let tasks = (0..results.len()).into_par_iter().with_min_len(TASK_ELEMENTS);
        let survey = tasks.fold(Survey::default, add).reduce(Survey::default, Survey::merged);
        if let Some(&at) = survey.wrong.first() {
            let failure = self.failure(tolerance, [x[at], y[at]], at);
            return self.naming_operands(failure.wrong(self.result.shape(), &survey.wrong), at);
        }
        if !survey.has_rule && !results.is_empty() {
            return Verdict::Inconclusive("no rule covers these operands".into());
        }
        if tolerance.limit().is_some() {
            notes.metric("ulps", survey.largest_ulps, results.len());
        }
        if survey.lost_zero_sign {
            notes.behaviour("zero-sign", "lost");
        }
        Verdict::Pass
    }

    /// The proof that the element at `position` is wrong for its `operands`.
    fn failure(&self, tolerance: Tolerance, operands: Operands, position: usize) -> Failure {
        let (dtype, bits) = (self.result.dtype(), self.result.bits()[position]);
        let (got, reference) = (dtype.decode(bits), tolerance.function.reference(operands));
        let ball = tolerance.ball(operands, reference);
        let broken @ (rule, message) = match tolerance.function {
            _ if is_flushed(tolerance, operands, got) => FLUSHED,
            _ if ball.is_nan() => LOST_NAN,
            _ if got.is_nan() => SPURIOUS_NAN,
            _ if ball.is_exact() && ball.low.is_infinite() => LOST_INFINITY,
            Function::Rounded(_) => MISROUNDED,
            Function::FlooredQuotient => WRONG_FLOOR,
            _ if operands.iter().any(|operand| operand.is_infinite()) => NOT_EXACT,
            _ => OUTSIDE_LIMIT,
        };
        let mut message = message.to_owned();
        if let (OUTSIDE_LIMIT, Some(Limit { ulps, from_rounded, name })) =
            (broken, tolerance.limit())
        {
            let off = ulps_off(got, reference, tolerance.format);
            let origin = if from_rounded { "the correctly rounded one" } else { "it" };
            message += &format!(
                "\nthe result is {off:.3} ULPs from the exact value, and {name} is {ulps} from {origin}"
            );
            if tolerance.allowed.has(Behaviour::ApproximateMath) {
                message += "; the fast form does not explain it either";
            }
        }
        let expected = match ball.is_exact() || ball.is_nan() {
            true => dtype.show(dtype.encode(ball.low)),
            false => format!("about {reference:?}"),
        };
        let failure = Failure::of(rule, message).values(expected, dtype.show(bits));
        let failure = failure.at("result", &self.result.layout().index(position));
        let right = match tolerance.allowed.has(Behaviour::FlushesSubnormals) {
            true => tolerance.flushed_balls(operands),
            false => vec![ball],
        };
        Failure { witness: witness(&right, position, got), ..failure }
    }
}

/// Whether `got` is right for a kernel that flushes subnormals.
fn is_flushed(tolerance: Tolerance, operands: Operands, got: f64) -> bool {
    tolerance.flushed_balls(operands).iter().any(|ball| ball.holds(got))
}

/// One test that all the `right` results pass and `got` does not, if there is one.
fn witness(right: &[Ball], position: usize, got: f64) -> Option<Witness> {
    if right.iter().any(|ball| ball.is_nan()) {
        return right.iter().all(|ball| ball.is_nan()).then_some(Witness::IsNan { position });
    }
    let hull = |a: Ball, b: Ball| Ball { low: a.low.min(b.low), high: a.high.max(b.high) };
    let Ball { low, high } = right.iter().copied().reduce(hull).filter(|all| !all.holds(got))?;
    Some(Witness::within(position, low, high))
}
