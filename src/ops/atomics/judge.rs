//! Judges each named cell by its chain or by its sum, and every other cell by its bits.

use super::by_cell::AddsByCell;
use super::chain::{Break, Chain, History};
use super::sum::{Bound, Expected, Flushing, canonical};
use crate::call::{Broken, Call, Failure, Rule};
use crate::check::{Notes, Seen, Verdict};
use crate::float::Format;
use crate::ops::memory::{GUARD_RULE, changed_cell};
use crate::policy::{Allowed, Behaviour, atomics::may_flush};
use crate::tensor::{DType, Tensor};
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::ops::Range;

const WRONG_SUM: Broken =
    (Rule::ieee("wrong-sum"), "every order of these adds gives one sum, and the cell must hold it");
const OUTSIDE_BOUND: Broken =
    (Rule::ieee("outside-bound"), "no order or grouping of these adds gives this sum");
const BROKEN_CHAIN: Broken = (
    Rule::definition("broken-chain"),
    "each add must find what the one before it left, and leave the sum rounded to nearest even",
);
const UNNAMED_CHANGED: Broken =
    (Rule::definition("unnamed-changed"), "a cell that no index names must keep its bits");
const ZERO_SIGN: Broken =
    (Rule::definition("zero-sign-lost"), "a zero that no index names must keep its sign");
const NAN_PAYLOAD: Broken =
    (Rule::convention("nan-payload-lost"), "a NaN that no index names must keep its payload");

/// The cells of a call are shared among threads, in parts with about this many adds.
const ADDS_PER_TASK: usize = 1 << 15;

/// What some cells of one call showed.
#[derive(Default)]
struct Findings {
    wrong: Vec<usize>,
    /// Of the first wrong cell.
    failure: Option<Failure>,
    traits: BTreeSet<(&'static str, &'static str)>,
    share_of_bound: Option<f64>,
    vacuous: bool,
}

/// Judges the named cells of one call, one at a time.
struct CellJudge {
    dtype: DType,
    format: Format,
    flushes: bool,
    /// The cell's initial value, then the values added to it.
    terms: Vec<u64>,
    /// The old values that those adds saw; empty if the subject gives none.
    olds: Vec<u64>,
    decoded: Vec<f64>,
    chain: Chain,
    findings: Findings,
}

fn history<'a>(format: Format, terms: &'a [u64], olds: &'a [u64], last: u64) -> History<'a> {
    History { format, initial: terms[0], values: &terms[1..], olds, last }
}

impl Findings {
    fn merged(mut self, mut later: Self) -> Self {
        self.wrong.append(&mut later.wrong);
        self.traits.append(&mut later.traits);
        let shares = self.share_of_bound.into_iter().chain(later.share_of_bound);
        Self {
            failure: self.failure.or(later.failure),
            share_of_bound: shares.reduce(f64::max),
            vacuous: self.vacuous || later.vacuous,
            ..self
        }
    }

    fn into_verdict(self, adds: usize, notes: &mut Notes) -> Verdict {
        self.traits.into_iter().for_each(|(name, value)| notes.behaviour(name, value));
        if let Some(share) = self.share_of_bound {
            notes.metric("share-of-bound", share, adds);
        }
        if self.vacuous {
            return Verdict::Inconclusive(
                "the any-order bound of a cell is as large as its terms".into(),
            );
        }
        Verdict::Pass
    }
}

impl CellJudge {
    fn new(dtype: DType, format: Format, flushes: bool) -> Self {
        let (terms, olds, decoded, chain, findings) = Default::default();
        Self { dtype, format, flushes, terms, olds, decoded, chain, findings }
    }

    /// Turns to the cell that held `initial` and had the adds numbered `adds`.
    fn load(
        &mut self,
        initial: u64,
        adds: impl Iterator<Item = usize> + Clone,
        values: &[u64],
        olds: Option<&[u64]>,
    ) {
        self.terms.clear();
        self.terms.push(initial);
        self.terms.extend(adds.clone().map(|add| values[add]));
        self.olds.clear();
        if let Some(olds) = olds {
            self.olds.extend(adds.map(|add| olds[add]));
        }
    }

    fn expected(&mut self) -> Expected {
        Expected::new(self.format, &self.terms, self.flushes, &mut self.decoded)
    }

    fn is_right(&mut self, got: u64) -> bool {
        let right = if self.olds.is_empty() { self.sum_holds(got) } else { self.chain_holds(got) };
        if right {
            self.note_subnormals(got);
            self.note_accumulator(got);
        }
        right
    }

    fn sum_holds(&mut self, got: u64) -> bool {
        let expected = self.expected();
        if let Expected::Bounded(bound) = expected {
            let share = bound.share_used(self.format.decode(got));
            self.findings.vacuous |= bound.vacuous;
            if share.is_finite() && share >= self.findings.share_of_bound.unwrap_or(0.0) {
                self.findings.share_of_bound = Some(share);
            }
        }
        expected.admits(self.format, self.flushes, got)
    }

    fn chain_holds(&mut self, got: u64) -> bool {
        let history = history(self.format, &self.terms, &self.olds, got);
        let mut holds = |flushing| self.chain.check(&history, flushing).is_ok();
        if holds(Flushing::NONE) || self.flushes && Flushing::SOME.into_iter().any(holds) {
            return true;
        }
        // Some of several adds may have flushed and others not, which only the bound allows for.
        self.flushes && self.olds.len() > 1 && history.depends_on_flushing() && self.sum_holds(got)
    }

    fn note_subnormals(&mut self, got: u64) {
        let (&[a, b], format) = (self.terms.as_slice(), self.format) else { return };
        let tiny = |bits: u64| bits & format.infinity() == 0;
        if tiny(a) || tiny(b) || tiny(got) {
            let sum = |flushing: Flushing| canonical(format, flushing.add(format, a, b));
            let kept = sum(Flushing::NONE);
            if Flushing::SOME.into_iter().all(|flushing| sum(flushing) != kept) {
                let value = if canonical(format, got) == kept { "kept" } else { "flushed" };
                self.findings.traits.insert(("subnormals", value));
            }
        }
    }

    /// Equal values give one sum in any order if they are added singly, so a difference tells.
    fn note_accumulator(&mut self, got: u64) {
        let (format, initial, values) = (self.format, self.terms[0], &self.terms[1..]);
        if values.len() < 4 || values.iter().any(|&value| value != values[0]) {
            return;
        }
        let singly = values.iter().fold(initial, |sum, &value| format.add(sum, value));
        let total = values.len() as f64 * format.decode(values[0]);
        let at_once = format.encode(format.decode(initial) + total);
        let stalls = format.add(singly, values[0]) == singly && format.decode(at_once).is_finite();
        if stalls && singly != at_once {
            let value = if got == singly { "the dtype" } else { "wider or grouped" };
            self.findings.traits.insert(("accumulator", value));
        }
    }

    /// The proof that the sum in `cell` is wrong whatever the old values were, if there is one.
    fn wrong_sum(&mut self, cell: usize, got: u64) -> Option<Failure> {
        let (expected, dtype, format) = (self.expected(), self.dtype, self.format);
        if expected.admits(format, self.flushes, got) {
            return None;
        }
        let (rule, described) = match expected {
            Expected::Pair(a, b) => (WRONG_SUM, dtype.show(format.add(a, b))),
            Expected::Exactly(bits) => (WRONG_SUM, dtype.show(bits)),
            Expected::Bounded(Bound { range: [low, high], .. }) => {
                (OUTSIDE_BOUND, format!("from {low:?} to {high:?}"))
            }
            Expected::InfinityOrNan(bits) => {
                (OUTSIDE_BOUND, format!("{} or a NaN", dtype.show(bits)))
            }
        };
        // One name for all that old values show, so that a race keeps its rule from run to run.
        let (rule, message) = if self.olds.is_empty() { rule } else { BROKEN_CHAIN };
        let adds = self.terms.len() - 1;
        let message = format!(
            "{message}; the cell held {} and had {adds} add{}",
            dtype.show(self.terms[0]),
            if adds == 1 { "" } else { "s" }
        );
        let mut failure =
            Failure::of(rule, message).at("dst", &[cell]).values(described, dtype.show(got));
        failure.witness = expected.witness(format, self.flushes, cell, format.decode(got));
        Some(failure)
    }

    /// The proof that the old values of `cell`, whose adds are numbered `adds`, form no trail.
    fn broken_chain(
        &mut self,
        cell: usize,
        adds: impl Iterator<Item = usize>,
        got: u64,
    ) -> Failure {
        let (dtype, format) = (self.dtype, self.format);
        let history = history(format, &self.terms, &self.olds, got);
        let broken = self.chain.check(&history, Flushing::NONE);
        let (seen, described) = match broken.expect_err("a cell whose chain holds is right") {
            Break::Unbalanced { seen, left } => (
                seen,
                format!("{}, which dst[{cell}] held and nothing found there", dtype.show(left)),
            ),
            Break::Detached { seen } => (
                seen,
                format!("a value that dst[{cell}] reaches from {}", dtype.show(self.terms[0])),
            ),
        };
        let failure = Failure::of(BROKEN_CHAIN.0, BROKEN_CHAIN.1);
        match adds.zip(&self.olds).filter(|&(_, &old)| canonical(format, old) == seen).last() {
            Some((add, &old)) => failure.at("result", &[add]).values(described, dtype.show(old)),
            None => failure.at("dst", &[cell]).values(described, dtype.show(got)),
        }
    }
}

/// The rule that a cell breaks by changing, when no index names it.
pub(super) fn unnamed_rule(
    format: Format,
    [before, after]: [u64; 2],
    allowed: Allowed,
) -> Option<Broken> {
    if before == after {
        None
    } else if canonical(format, before) != canonical(format, after) {
        Some(UNNAMED_CHANGED)
    } else if format.is_nan(before) {
        (!allowed.has(Behaviour::RewritesNanPayloads)).then_some(NAN_PAYLOAD)
    } else {
        Some(ZERO_SIGN)
    }
}

pub(super) fn changed_unnamed(rule: Broken, [dst, after]: [&Tensor; 2], cell: usize) -> Failure {
    changed_cell(rule, "dst", [dst, after], dst.layout().cell(&[cell])).at("dst", &[cell])
}

pub(super) fn judge(seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
    let (Call::IndexAdd { dst, index, values }, Some(after)) =
        (seen.call, seen.output.operands.first())
    else {
        return Failure::of(Rule::definition("no-result"), "the call must hand back dst").into();
    };
    if let Some(&cell) = dst.changed_guards(after).first() {
        return changed_cell(GUARD_RULE, "dst", [dst, after], cell).into();
    }
    let dtype = dst.dtype();
    let format = dtype.format().expect("a valid index_add takes floats");
    let (initial, last, values) = (dst.bits(), after.bits(), values.bits());
    let olds = seen.output.result.as_ref().map(Tensor::bits);
    let by_cell = AddsByCell::new(initial.len(), &index.bits());
    let judge_cells = |part: Range<usize>| {
        let mut cells = CellJudge::new(dtype, format, may_flush(format, seen.allowed));
        let (mut wrong, mut failure) = (Vec::new(), None);
        for cell in part {
            let (initial, got, adds) = (initial[cell], last[cell], by_cell.of(cell));
            if adds.len() == 0 {
                if let Some(rule) = unnamed_rule(format, [initial, got], seen.allowed) {
                    wrong.push(cell);
                    failure.get_or_insert_with(|| changed_unnamed(rule, [dst, after], cell));
                }
                continue;
            }
            cells.load(initial, adds.clone(), &values, olds.as_deref());
            if !cells.is_right(got) {
                wrong.push(cell);
                failure.get_or_insert_with(|| {
                    let wrong_sum = cells.wrong_sum(cell, got);
                    wrong_sum.unwrap_or_else(|| cells.broken_chain(cell, adds, got))
                });
            }
        }
        Findings { wrong, failure, ..cells.findings }
    };
    let (cells, parts) = (initial.len(), 1 + values.len() / ADDS_PER_TASK);
    let part = |part: usize| judge_cells(cells * part / parts..cells * (part + 1) / parts);
    let findings = match parts {
        1 => part(0),
        _ => (0..parts).into_par_iter().map(part).reduce(Findings::default, Findings::merged),
    };
    match findings.failure {
        Some(failure) => failure.wrong(dst.shape(), &findings.wrong).into(),
        None => findings.into_verdict(values.len(), notes),
    }
}
