//! Holds each converted element against the one right rounding.

use super::pair::{Class, Pair};
use crate::call::{Broken, Failure, Operation, Rule, Witness};
use crate::check::{Notes, Seen, Verdict};
use crate::policy::{Allowed, Behaviour};
use crate::tensor::Layout;

const NAN_LOST: Broken = (Rule::ieee("nan-lost"), "a NaN must stay a NaN");
const INFINITY_LOST: Broken = (Rule::ieee("infinity-lost"), "an infinity must stay that infinity");
const ZERO_SIGN: Broken = (Rule::ieee("zero-sign"), "a zero must keep the sign of its input");
const FLUSHED: Broken =
    (Rule::ieee("subnormal-flushed"), "a subnormal must be rounded, not flushed to zero");
const ROUNDED_TWICE: Broken =
    (Rule::ieee("rounded-twice"), "a value must be rounded once, not by way of another type");
const MISROUNDED: Broken =
    (Rule::ieee("misrounded"), "a value must be rounded to nearest, ties to even");
const MIXED_OVERFLOW: Broken =
    (Rule::convention("mixed-overflow"), "overflows of fp8 must all saturate, or none");

/// The rule that `got` breaks as the conversion of `input`, if any.
fn broken_rule(pair: Pair, allowed: Allowed, input: u64, got: u64) -> Option<Broken> {
    let expected = pair.rounded(input);
    if got == expected {
        return None;
    }
    let (value, right) = (pair.to.decode(got), pair.to.decode(expected));
    let saturates = pair.to.fp8().is_some() && got == pair.saturated(input);
    let may_flush = allowed.has(Behaviour::FlushesSubnormals);
    match pair.class(input) {
        _ if value.is_nan() && right.is_nan() => None,
        Class::Nan => Some(NAN_LOST),
        Class::Infinite if saturates && right.is_nan() => None,
        Class::Infinite if saturates && allowed.has(Behaviour::SaturatesInfinity) => None,
        Class::Infinite => Some(INFINITY_LOST),
        _ if saturates && !right.is_finite() => None,
        Class::Subnormal if value == 0.0 && right != 0.0 => (!may_flush).then_some(FLUSHED),
        Class::RoundedTwice if value == 0.0 && pair.to.is_subnormal(expected) && may_flush => None,
        _ if value == right => Some(ZERO_SIGN),
        _ if pair.rounded_twice(input) == Some(got) => Some(ROUNDED_TWICE),
        _ => Some(MISROUNDED),
    }
}

/// The first rule that `results` break as the conversions of `inputs`, which have this `shape`.
pub(super) fn first_failure(
    pair: Pair,
    allowed: Allowed,
    shape: &[usize],
    [inputs, results]: [&[u64]; 2],
) -> Option<Failure> {
    let rule_at = |at: usize| broken_rule(pair, allowed, inputs[at], results[at]);
    let wrong: Vec<usize> = (0..inputs.len()).filter(|&at| rule_at(at).is_some()).collect();
    let &position = wrong.first()?;
    let ((rule, message), input) = (rule_at(position)?, inputs[position]);
    let expected = pair.rounded(input);
    let is_right = |got: &u64| broken_rule(pair, allowed, input, *got).is_none();
    let witness = match pair.to.fp8() {
        Some(_) => Witness::Bits { position, patterns: (0..256).filter(is_right).collect() },
        None if rule == NAN_LOST.0 => Witness::IsNan { position },
        None => {
            let zeros = [0, pair.to.sign_bit()].into_iter().filter(|&zero| zero != expected);
            Witness::Bits { position, patterns: zeros.filter(is_right).chain([expected]).collect() }
        }
    };
    let described = format!("{}, for {}", pair.to.show(expected), pair.from.show(input));
    let failure =
        Failure::of(rule, message).at("result", &Layout::row_major(shape).index(position));
    Some(
        failure
            .values(described, pair.to.show(results[position]))
            .witness(witness)
            .wrong(shape, &wrong),
    )
}

fn pair_of(seen: &Seen<'_>) -> Pair {
    Pair { from: seen.call.element("x"), to: seen.call.element("dtype") }
}

fn bits_of(seen: &Seen<'_>) -> [Vec<u64>; 2] {
    [seen.call.tensor("x"), seen.output.results(seen.call)[0]].map(|tensor| tensor.bits())
}

pub(super) fn judge(seen: &Seen<'_>, _: &mut Notes) -> Verdict {
    let ([inputs, results], shape) = (bits_of(seen), seen.call.tensor("x").shape());
    first_failure(pair_of(seen), seen.allowed, shape, [&inputs, &results])
        .map_or(Verdict::Pass, Into::into)
}

/// What the overflows of one pair of types have done so far. They must all do the same.
#[derive(Default)]
pub(super) struct Overflows {
    saturate: Option<bool>,
}

impl Overflows {
    /// Adds `results` that are each right for their `inputs`.
    pub fn add(
        &mut self,
        pair: Pair,
        [inputs, results]: [&[u64]; 2],
        notes: &mut Notes,
    ) -> Option<Failure> {
        let overflows = || (0..inputs.len()).filter(|&at| pair.overflows_fp8(inputs[at]));
        let saturates = |at: usize| results[at] == pair.saturated(inputs[at]);
        let usual = *self.saturate.get_or_insert(saturates(overflows().next()?));
        let word = |saturates| if saturates { "saturates" } else { "is not finite" };
        let Some(odd) = overflows().find(|&at| saturates(at) != usual) else {
            let name = format!("{} to {} {}", pair.from, pair.to, word(usual));
            notes.behaviour("overflow", name);
            return None;
        };
        let expected = format!("a result that {}, as earlier ones", word(usual));
        let got = format!("{}, for {}", pair.to.show(results[odd]), pair.from.show(inputs[odd]));
        let mut failure = Failure::of(MIXED_OVERFLOW.0, MIXED_OVERFLOW.1).values(expected, got);
        let has_its_sign = |at: usize| pair.saturated(inputs[at]) == pair.saturated(inputs[odd]);
        let twin = overflows().find(|&at| saturates(at) == usual && has_its_sign(at));
        failure.witness = twin.map(|twin| Witness::Pair { positions: [twin, odd], same: true });
        Some(failure)
    }
}

/// A variant keeps to one way of overflowing, within a call and from one call to the next.
pub(super) fn judge_overflows(steps: &[Seen<'_>], notes: &mut Notes) -> Verdict {
    let mut by_pair: Vec<(Pair, Overflows)> = Vec::new();
    let is_conversion = |seen: &&Seen<'_>| {
        seen.call.operation() == Some(Operation::Convert) && seen.call.signature().is_some()
    };
    for seen in steps.iter().filter(is_conversion).filter(|seen| pair_of(seen).to.fp8().is_some()) {
        let (pair, [inputs, results]) = (pair_of(seen), bits_of(seen));
        let known = by_pair.iter().position(|(own, _)| *own == pair).unwrap_or_else(|| {
            by_pair.push((pair, Overflows::default()));
            by_pair.len() - 1
        });
        if let Some(failure) = by_pair[known].1.add(pair, [&inputs, &results], notes) {
            return Failure { step: seen.step, ..failure }.into();
        }
    }
    Verdict::Pass
}
