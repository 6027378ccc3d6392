//! The supervisor and its workers: select, batch, shrink. Emits events and never prints.
//!
//! GPU code crashes, hangs and poisons its context, so only a worker opens a device. The worker
//! is the current executable: every entry point calls [`serve_if_worker`] first.

mod blas;
mod capacity;
mod convoy;
mod event;
mod execute;
mod heap;
mod lane;
mod link;
mod pipeline;
mod protocol;
mod queue;
mod select;
mod session;
mod shrink;
mod triage;
mod worker;

pub(crate) use blas::in_running_order;
pub use event::{CheckResult, Event, Finding, Status};
pub use execute::execute;
pub use lane::Lane;
pub use link::{Launch, RunError};
pub use select::{Partition, Selection};
pub use session::{Schedule, Session};
pub use shrink::shrink;
pub use worker::{Opener, serve_if_worker};
