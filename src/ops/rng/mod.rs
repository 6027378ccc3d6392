//! The contract of rng.

use super::Contract;
use crate::check::Verdict;

pub(super) const CONTRACT: Contract = Contract {
    families: &[],
    judge: |_, _| Verdict::Inconclusive("no rule is written for this operation".into()),
    judge_sequence: None,
    smaller: |_, _| Vec::new(),
    remark: None,
};
