//! Tells the causes of failures apart, by the features of the input that each one needs.
//!
//! Nothing here knows an operation or a subject: calls are read and changed through their
//! signatures, and a closure runs each try.

mod cause;
mod condition;
mod features;
mod layouts;
mod remedy;
mod search;
mod sizes;
mod symptom;
mod values;

pub use cause::Cause;
pub(crate) use cause::{Explanation, explain};
pub(crate) use condition::Feature;
pub use condition::Trigger;
pub(crate) use search::Search;
pub(crate) use symptom::{Symptom, is_slight};
