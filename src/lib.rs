//! A GPU numerics conformance suite: does this stack compute what it promises?
//!
//! A [check](check::Check) generates [cases](call::Case), a [subject](call::Subject) turns them
//! into outputs, and [`ops::judge`] holds those against a [policy](policy::Policy).
//!
//! | To | Use |
//! |---|---|
//! | get every check as a `cargo test` test of your own functions | [`harness::main_for`] |
//! | judge a result that you already have | [`ops::judge`], as below |
//!
//! Neither needs the default feature `cuda`, which lets our own kernels run on NVIDIA GPUs.
//!
//! # Judging your own tensors
//!
//! A judge is a pure function: it starts no process and opens no device. Here a dot product that
//! accumulates in f16 loses both ones, and one that accumulates in f32 keeps them.
//!
//! ```
//! use ulpwise::call::{Call, Case, Outcome, Output};
//! use ulpwise::check::Verdict;
//! use ulpwise::policy::Policy;
//! use ulpwise::tensor::{DType, Tensor};
//!
//! let a = Tensor::from_values(DType::F16, &[1, 3], &[2048.0, 1.0, 1.0]);
//! let b = Tensor::from_values(DType::F16, &[3, 1], &[1.0, 1.0, 1.0]);
//! let call = Call::Matmul { a: a.clone(), b: b.clone() };
//! call.validate()?;
//! let case = Case::new([call]);
//!
//! let verdict_on = |product: f64| {
//!     let result = Some(Tensor::from_values(DType::F16, &[1, 1], &[product]));
//!     // The operands as the call left them.
//!     let output = Output { result, operands: vec![a.clone(), b.clone()], ..Output::default() };
//!     ulpwise::ops::judge(&case, &[Outcome::Done(output)], &Policy::default()).verdict
//! };
//!
//! assert_eq!(verdict_on(2050.0), Verdict::Pass);
//! let Verdict::Fail(failure) = verdict_on(2048.0) else { panic!("2048 passed") };
//! assert_eq!((&*failure.place, &*failure.got), ("result[0, 0]", "2048.0 (0x6800)"));
//! # Ok::<(), String>(())
//! ```
//!
//! [`Tensor::new`](tensor::Tensor::new) takes raw bytes with your own strides and offset.

// Each module imports only from those above it; `suites/architecture.rs` holds it to that.
#[doc(hidden)]
pub mod files;

pub mod float;

pub mod tensor;

mod formula;

pub mod call;

pub mod policy;

pub mod check;

pub mod ops;

mod trigger;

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

mod burn;

#[doc(hidden)]
pub mod cli;
