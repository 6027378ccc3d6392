//! Every tolerance, with its derivation, and the departures that a policy file may declare.
//!
//! Index reductions have no module here: they are exact.

pub mod atomics;
pub(crate) mod attention;
pub mod compare;
mod departure;
pub(crate) mod drift;
pub(crate) mod elementary;
pub(crate) mod elementwise;
pub mod expm;
mod file;
pub(crate) mod formula;
mod hardware;
pub mod matmul;
pub mod rng;
pub(crate) mod sums;

pub use departure::{Allowed, Behaviour, Departure, Policy};
pub use file::PolicyError;
pub(crate) use hardware::with_hardware;
