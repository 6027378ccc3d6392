//! A GPU numerics conformance suite: does this stack compute what it promises?
//!
//! A [check](check::Check) generates [cases](call::Case), a [subject](call::Subject) turns them
//! into outputs, and [`ops::judge`] holds those against a [policy](policy::Policy).
//! [`harness`] offers every check as a `cargo test` test.

// Each module imports only from those above it; `suites/architecture.rs` holds it to that.
#[doc(hidden)]
pub mod files;

pub mod float;

pub mod tensor;

pub mod call;

pub mod policy;

pub mod check;

pub mod ops;

#[doc(hidden)]
pub mod process;

#[doc(hidden)]
pub mod device;

#[doc(hidden)]
pub mod subject;

#[doc(hidden)]
pub mod runner;

#[doc(hidden)]
pub mod report;

pub mod harness;

mod bisect;

#[doc(hidden)]
pub mod cli;
