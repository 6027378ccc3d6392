//! Holds attention and its gradients against their formula, and against the rules beside it.

use super::diagnose;
use super::scores::{Row, Scores, has_nan, largest};
use crate::call::{Broken, Dims, Failure, Operation, Rule, Witness};
use crate::check::{Notes, Seen, Verdict};
use crate::formula::standard::{Attention, Visible};
use crate::formula::{Expr, Formula};
use crate::ops::by_formula::ByFormula;
use crate::policy::Behaviour;
use crate::policy::attention::{overflow, pointed};
use crate::policy::formula::{Ball, Element, Precision};
use crate::tensor::Tensor;

const WRONG_KEY: Broken = (
    Rule::definition("wrong-key"),
    "one key has all of this query's weight, so the output must be its row of v",
);
const NOT_FINITE: Broken =
    (Rule::convention("not-finite"), "scores up to 2^26 in size must give a finite output");
/// No result can break this.
const NO_RULE: (Broken, Ball) = ((Rule::convention(""), ""), Ball::NO_RULE);

/// The formula of the call that was `seen`, on its operands q, k, v, mask and grad.
fn formula(seen: &Seen<'_>, large_values: bool) -> Formula {
    fn attention<'a>(seen: &Seen<'_>, [q, k, v, mask, _]: [Expr<'a>; 5]) -> Attention<'a> {
        let visible = match seen.call.optional_tensor("mask") {
            Some(_) => Visible::Where(mask),
            None if seen.call.flag("causal") => Visible::Causal,
            None => Visible::All,
        };
        let scales_q = seen.allowed.has(Behaviour::NarrowIntermediates);
        Attention { q, k, v, visible, scale: seen.call.real("scale"), scales_q }
    }
    let names = ["q", "k", "v", "mask", "grad"];
    match seen.call.operation() {
        Some(Operation::AttentionBackward) => {
            Formula::new(names, |inputs| attention(seen, inputs).gradients(inputs[4]))
        }
        _ if large_values => {
            Formula::new(names, |inputs| [attention(seen, inputs).output_of_large_values()])
        }
        _ => Formula::new(names, |inputs| [attention(seen, inputs).output()]),
    }
}

/// The rules that stand in for the formula's.
struct Rules<'a> {
    scores: &'a Scores,
    rows: Vec<Row>,
    precision: Precision,
    largest_value: f64,
    /// Whether Σ|v| over all keys may overflow.
    large_values: bool,
    nan_values: bool,
    /// For each kv head of each batch, whether dk and dv have a rule.
    ruled_heads: Vec<bool>,
}

impl<'a> Rules<'a> {
    fn new(scores: &'a Scores, precision: Precision) -> Self {
        let (sizes, largest_value) = (scores.sizes, largest(&scores.v));
        let rows = scores.rows(overflow(precision));
        let mut ruled_heads = vec![true; sizes.batch * sizes.kv_heads];
        for (at, row) in rows.iter().enumerate() {
            // Whether a NaN reaches the keys that its query does not see depends on the tiles.
            let strays = scores.visibility.hides_keys() && scores.query_has_nan(at);
            ruled_heads[scores.kv_head(at)] &=
                matches!(row, Row::Ordinary | Row::Points(_)) && !strays;
        }
        let large_values = sizes.n as f64 * largest_value >= overflow(precision);
        let nan_values = has_nan(&scores.v);
        Self { scores, rows, precision, largest_value, large_values, nan_values, ruled_heads }
    }

    fn of_output(&self, position: usize) -> Option<(Broken, Ball)> {
        let d = self.scores.sizes.d;
        let (row, most) = (position / d, self.precision.storage.max_finite());
        let plain_values = !self.large_values && !self.nan_values;
        match self.rows[row] {
            Row::Points(key) if plain_values => {
                let value = self.scores.values(row)[key * d + position % d];
                pointed(value, self.largest_value, self.precision).map(|ball| (WRONG_KEY, ball))
            }
            Row::Huge if plain_values => Some((NOT_FINITE, Ball { low: -most, high: most })),
            Row::Points(_) | Row::Ordinary => None,
            Row::Huge | Row::Blind | Row::Unruled => Some(NO_RULE),
        }
    }

    fn of_gradient(&self, Element { result, position }: Element) -> Option<(Broken, Ball)> {
        let Dims { n, d, .. } = self.scores.sizes;
        let has_rule = match result {
            0 => matches!(self.rows[position / d], Row::Ordinary | Row::Points(_)),
            _ => self.ruled_heads[position / d / n],
        };
        // dq and dk are made from the output, and dv is not.
        (!has_rule || self.large_values && result < 2).then_some(NO_RULE)
    }
}

/// Notes what rows that see no key give, in the output or in dq.
fn note_blind_rows(rows: &[Row], result: &Tensor, notes: &mut Notes) {
    if !rows.contains(&Row::Blind) {
        return;
    }
    let values = result.values();
    let blind = values.chunks(result.shape()[3]).zip(rows).filter(|(_, row)| **row == Row::Blind);
    let blind = Vec::from_iter(blind.flat_map(|(values, _)| values));
    let kind = match () {
        () if blind.iter().all(|&&value| value == 0.0) => "zeros",
        () if blind.iter().any(|value| value.is_nan()) => "NaN",
        () => "other values",
    };
    notes.behaviour("blind-rows", kind);
}

/// A line that names the query or the key of `failure`, and what seems to have happened there.
fn explanation(failure: &Failure, rules: &Rules<'_>, results: &[&Tensor]) -> Option<String> {
    let (Witness::Within { position, .. } | Witness::IsNan { position }) =
        *failure.witness.as_ref()?
    else {
        return None;
    };
    let (sizes, index) = (rules.scores.sizes, results[failure.result].layout().index(position));
    if failure.result > 0 {
        return Some(format!("at batch {}, kv head {}, key {}", index[0], index[1], index[2]));
    }
    let (row, kv_head) = (position / sizes.d, index[1] / sizes.group());
    let mut text =
        format!("at batch {}, head {} (kv head {kv_head}), query {}", index[0], index[1], index[2]);
    if let Row::Points(key) = rules.rows[row] {
        text += &format!(", which points at key {key}");
    }
    if let [output] = results {
        let got = &output.values()[row * sizes.d..][..sizes.d];
        text.extend(
            diagnose::cause(rules.scores, row, rules.rows[row], got)
                .map(|cause| format!(": {cause}")),
        );
    }
    Some(text)
}

pub(super) fn judge(seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
    let (call, results) = (seen.call, seen.output.results(seen.call));
    let (scores, q) = (Scores::new(call), call.tensor("q"));
    let storage = q.dtype().format().expect("attention takes floats");
    let rules = Rules::new(&scores, Precision { storage, tf32: seen.tf32, allowed: seen.allowed });
    note_blind_rows(&rules.rows, results[0], notes);

    let formula = formula(seen, rules.large_values);
    // The formula does not read an input that the call lacks, so any tensor will do for that.
    let operands =
        ["q", "k", "v", "mask", "grad"].map(|own| call.optional_tensor(own).unwrap_or(q));
    let named = Vec::from_iter(call.forms().iter().map(|form| form.name).zip(results.clone()));
    let by_formula =
        ByFormula { formula: &formula, operands: &operands, results: &named, size: scores.sizes.n };
    let mut verdict = by_formula.judge_with(seen, notes, |element, _, _| match results.len() {
        1 => rules.of_output(element.position),
        _ => rules.of_gradient(element),
    });
    if let Verdict::Fail(failure) = &mut verdict
        && let Some(line) = explanation(failure, &rules, &results)
    {
        failure.message += &format!("\n{line}");
    }
    verdict
}
