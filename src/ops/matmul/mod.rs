//! The contract of matmul, and those of addmm and scaled_matmul, which are built from its parts.

pub(super) mod addmm;
mod checksum;
mod expected;
mod extremes;
mod factors;
mod families;
mod judge;
mod judged;
mod lines;
mod product;
mod reference;
pub(super) mod scaled;
mod shapes;
mod special;
#[cfg(test)]
mod tests;
mod tf32;
mod values;

use super::Contract;
pub(super) use families::{MODES, SKINNY_FAMILY, inexact};

pub(super) const CONTRACT: Contract = Contract {
    families: || vec![families::FAMILIES],
    sizes: families::SIZES,
    judge: judge::judge,
    judge_sequence: None,
    smaller: super::class::shrink::smaller,
    remark: Some(tf32::remark),
};
