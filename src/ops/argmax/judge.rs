//! Holds each returned index against its row.

use super::reference::{Best, extremes};
use crate::call::{Broken, Call, Extreme, Failure, Rule, Witness};
use crate::check::{Notes, Seen, Verdict};
use crate::ops::class::axis::Split;
use crate::ops::class::rows::{NAN_KEY, keys_of};
use crate::policy::{Allowed, Behaviour};
use crate::tensor::Tensor;

const OUT_OF_RANGE: Broken =
    (Rule::definition("out-of-range"), "an index must lie among the reduced elements");
const MISSED_NAN: Broken =
    (Rule::convention("missed-nan"), "where there is a NaN, the index must be that of a NaN");
const NOT_EXTREME: Broken =
    (Rule::definition("not-extreme"), "the index must be that of an extreme");
const LATER_TIE: Broken =
    (Rule::documented("later-tie"), "the lowest index among equal extremes must win");

/// The right answers under one reading of the subnormals.
struct Answers<'a> {
    x: &'a Tensor,
    extreme: Extreme,
    flushed: bool,
    best: Vec<Best>,
    split: Split,
    floats: bool,
    allowed: Allowed,
}

impl<'a> Answers<'a> {
    fn new(x: &'a Tensor, extreme: Extreme, split: Split, allowed: Allowed, flushed: bool) -> Self {
        let best = extremes(x, keys_of(x.dtype(), extreme, flushed), split);
        Self { x, extreme, flushed, best, split, floats: x.dtype().format().is_some(), allowed }
    }

    fn has_nan(&self, row: usize) -> bool {
        self.floats && self.best[row].key == NAN_KEY
    }

    /// The rule that `index` breaks as the answer for `row`, if any.
    fn broken_rule(&self, row: usize, index: i64) -> Option<Broken> {
        let best = self.best[row];
        if index == best.first as i64 {
            return None;
        }
        if !(0..self.split.length as i64).contains(&index) {
            return Some(OUT_OF_RANGE);
        }
        let key = keys_of(self.x.dtype(), self.extreme, self.flushed);
        let tied = key(bits_of(self.x, self.split, row, index)) == best.key;
        if self.has_nan(row) {
            (!tied && !self.allowed.has(Behaviour::NanOrderUnspecified)).then_some(MISSED_NAN)
        } else if tied {
            (!self.allowed.has(Behaviour::AnyTiedIndex)).then_some(LATER_TIE)
        } else {
            Some(NOT_EXTREME)
        }
    }

    /// Notes which NaN was chosen, where a row offered a choice.
    fn note_nan_choice(&self, got: &[i64], notes: &mut Notes) {
        let choices = (0..got.len())
            .filter(|&row| self.has_nan(row) && self.best[row].first != self.best[row].last);
        let firsts = choices.map(|row| got[row] == self.best[row].first as i64);
        if let Some(always) = firsts.reduce(|all, first| all && first) {
            notes.behaviour("which-nan", if always { "the first" } else { "not the first" });
        }
    }
}

/// The bits of element `index` of `row`.
fn bits_of(x: &Tensor, split: Split, row: usize, index: i64) -> u64 {
    x.cell_bits(x.layout().cell(&x.layout().index(split.position(row, index as usize))))
}

/// An index with the element that it names, as in `index 3, which holds 1.5 (0x3e00)`.
fn show(x: &Tensor, split: Split, row: usize, index: i64) -> String {
    if !(0..split.length as i64).contains(&index) {
        return format!("index {index}, of {} elements", split.length);
    }
    format!("index {index}, which holds {}", x.dtype().show(bits_of(x, split, row, index)))
}

pub(super) fn judge(seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
    let (Call::ArgExtreme { extreme, x, axis, .. }, Some(result)) =
        (seen.call, &seen.output.result)
    else {
        unreachable!("the shared judge lets through only index reductions with a result");
    };
    let split = Split::new(x.shape(), *axis);
    let answers = |flushed| Answers::new(x, *extreme, split, seen.allowed, flushed);
    let kept = answers(false);
    let flushed = seen.allowed.has(Behaviour::FlushesSubnormals).then(|| answers(true));
    let broken_rule = |row, index| {
        let rule = kept.broken_rule(row, index)?;
        flushed.as_ref().map_or(Some(rule), |flushed| flushed.broken_rule(row, index))
    };
    let got = result.map_bits(|bits| result.dtype().signed(bits));
    let (wrong, rules): (Vec<usize>, Vec<Broken>) =
        (0..got.len()).filter_map(|row| Some((row, broken_rule(row, got[row])?))).unzip();
    let (Some(&row), Some(&(rule, message))) = (wrong.first(), rules.first()) else {
        if !seen.allowed.has(Behaviour::NanOrderUnspecified) {
            kept.note_nan_choice(&got, notes);
        }
        return Verdict::Pass;
    };
    let right = (0..split.length as i64).filter(|&index| broken_rule(row, index).is_none());
    Failure::of(rule, message)
        .at("result", &result.layout().index(row))
        .values(show(x, split, row, kept.best[row].first as i64), show(x, split, row, got[row]))
        .witness(Witness::OneOf { position: row, indices: right.collect() })
        .wrong(result.shape(), &wrong)
        .into()
}
