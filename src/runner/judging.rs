//! Judges what a batch gave, on all cores. It is an error if our own code panics there.

use super::error::catch_bug;
use super::execute::Bound;
use crate::call::{Case, Failure, Lot, Outcome, Screened};
use crate::check::{Check, Digest, Judgement, Notes, Verdict};
use crate::ops;
use crate::policy::Policy;
use rayon::prelude::*;

pub(super) struct Judged {
    pub index: usize,
    pub judgement: Judgement,
    /// A case that a screen flagged has none, so that a check's digest of inputs is always the same.
    pub digest: Option<Digest>,
    /// Only a case that failed is kept.
    pub failing: Option<Box<(Case, Failure)>>,
}

#[derive(Clone, Copy)]
pub(super) struct Judge<'a> {
    pub check: &'a Check,
    pub policy: &'a Policy,
}

impl Judge<'_> {
    fn one(self, index: usize, case: Case, outcomes: &[Outcome]) -> Result<Judged, String> {
        let judge = || ops::judge(&case, outcomes, self.policy);
        let both = || rayon::join(judge, || Some(Digest::of(&case, outcomes)));
        let (judgement, digest) =
            catch_bug(|| format!("judging a case of {}", self.check.id()), both)?;
        let failing = judgement.verdict.failure().map(|failure| (case, failure.clone()).into());
        Ok(Judged { index, judgement, digest, failing })
    }

    /// Judges consecutive `cases`, from the one numbered `first` on.
    pub fn batch(
        self,
        first: usize,
        cases: Vec<Bound>,
        outcomes: Vec<Vec<Outcome>>,
    ) -> Result<Vec<Judged>, String> {
        let judge = |(at, (bound, outcomes)): (usize, (Bound, Vec<Outcome>))| {
            self.one(first + at, bound.case, &outcomes)
        };
        cases.into_par_iter().zip(outcomes).enumerate().with_max_len(4).map(judge).collect()
    }

    /// Judges what came back from `lot`.
    pub fn lot(
        self,
        lot: &Lot,
        templates: &[Bound],
        Screened { returned, digest }: Screened,
    ) -> Result<Vec<Judged>, String> {
        let judge = |(index, last): (usize, Option<Outcome>)| {
            let Some(last) = last else {
                let why = "the screen flagged more cases than the host could judge".into();
                let judgement =
                    Judgement { verdict: Verdict::Inconclusive(why), notes: Notes::default() };
                return Ok(Judged { index, judgement, digest: None, failing: None });
            };
            let case = lot.case(&templates[lot.template_of(index)].case, index);
            let outcomes = Lot::outcomes(&case, last);
            let judged = self.one(index, case, &outcomes)?;
            let with_lot = |own: Digest| Digest { outputs: own.outputs ^ digest, ..own };
            let digest = judged.digest.filter(|_| lot.is_sample(index)).map(with_lot);
            Ok(Judged { digest, ..judged })
        };
        returned.into_par_iter().with_max_len(4).map(judge).collect()
    }
}

/// The verdict of the cases that a screen passed, given those that came back. If the subject
/// declines them all, or no rule holds for any, the others are no better.
pub(super) fn verdict_of_screened(returned: &[Judged]) -> Verdict {
    let mut verdicts = returned.iter().map(|judged| &judged.judgement.verdict);
    let has_rule = verdicts.clone().any(|it| matches!(it, Verdict::Pass | Verdict::Fail(_)));
    verdicts.next().filter(|_| !has_rule).cloned().unwrap_or(Verdict::Pass)
}
