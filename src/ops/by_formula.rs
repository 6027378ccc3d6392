//! The judge of every operation that is held to the bounds of its formula.

use crate::call::Failure;
use crate::check::{Notes, Seen, Verdict};
use crate::formula::Formula;
use crate::policy::formula::{Bounds, OwnRule, Precision};
use crate::tensor::Tensor;

/// One call, as its formula sees it.
pub(super) struct ByFormula<'a> {
    pub formula: &'a Formula,
    /// One for each of the formula's inputs.
    pub operands: &'a [&'a Tensor],
    /// Each of the formula's results, with the name that a failure gives it. They have the dtype of
    /// the float operands.
    pub results: &'a [(&'a str, &'a Tensor)],
    /// The size that the metrics are plotted against, such as the length of a row.
    pub size: usize,
}

impl ByFormula<'_> {
    /// The verdict, with the metrics `share-of-bound` and `evidence`.
    pub fn judge(&self, seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
        self.judge_with(seen, notes, |_, _, _| None)
    }

    /// The same, for an operation with rules of its own.
    pub fn judge_with(
        &self,
        seen: &Seen<'_>,
        notes: &mut Notes,
        own_rule: impl OwnRule,
    ) -> Verdict {
        let results: Vec<_> = self.results.iter().map(|&(_, result)| result).collect();
        let storage = results[0].dtype().format().expect("a formula's results are floats");
        let precision = Precision { storage, tf32: seen.tf32, allowed: seen.allowed };
        let assessment = match Bounds::new(self.formula, self.operands, precision) {
            Ok(bounds) => bounds.assess(&results, own_rule),
            Err(error) => return Verdict::Inconclusive(error.to_string()),
        };
        if let Some(miss) = &assessment.miss {
            let (name, result) = self.results[miss.element.result];
            return Failure { result: miss.element.result, ..miss.failure(name, result) }.into();
        }
        notes.metric("evidence", assessment.evidence(), self.size);
        if let Some(share) = assessment.share_of_bound {
            notes.metric("share-of-bound", share, self.size);
        }
        assessment.doubt().map_or(Verdict::Pass, |doubt| Verdict::Inconclusive(doubt.into()))
    }
}
