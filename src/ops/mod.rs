//! The operations: for each, its families of cases, its reference, its judge and its shrink steps.

mod argmax;
mod atomics;
mod attention;
mod by_formula;
mod catalogue;
mod checks;
mod class;
mod common;
pub mod compare;
mod contract;
mod convert;
mod elementwise;
mod everyday;
mod expm;
mod formula;
mod giant;
mod judge;
mod matmul;
mod memory;
mod probes;
mod reduce;
mod rng;
pub(crate) mod screened;
mod shrink;
pub(crate) mod sizes;
mod softmax;
mod sort;
#[cfg(test)]
mod testing;

pub use checks::{checks, remark};
pub use contract::Candidate;
use contract::Contract;
pub(crate) use everyday::EVERYDAY;
pub(crate) use giant::is_giant;
pub use judge::judge;
pub use shrink::smaller_cases;
