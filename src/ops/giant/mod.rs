//! Calls on more than 2^31 and 2^32 elements, for every operation whose rows are independent, and
//! random streams that are followed as far. The operation's own generator makes the block of rows,
//! and its own judge sees the sample that comes back.

mod cases;
mod judge;
mod shrink;
#[cfg(test)]
mod tests;

pub(super) use cases::families;
pub(crate) use cases::is_giant;

use super::Contract;
use super::sizes::Sizes;

pub(super) const CONTRACT: Contract = Contract {
    // They depend on the variant: see `families`.
    families: Vec::new,
    sizes: Sizes::NONE,
    judge: judge::judge,
    judge_sequence: None,
    smaller: shrink::smaller,
    remark: None,
};
