//! Runs checks in worker processes, and reports what happens as events. It never prints.
//!
//! GPU code crashes, hangs and poisons its context, so only a worker opens a device. The worker
//! is the current executable: every entry point calls [`serve_if_worker`] first.
//!
//! In the supervisor, the `scheduler` takes a job from the `queue`, `dispatch` gives it to the
//! worker of a `slot`, and a failure goes on to `triage` and its `trials`. In the `worker`, the
//! `pipeline` generates, runs and judges the cases. The two sides talk through the `protocol`.

mod budget;
mod capacity;
mod dispatch;
mod error;
mod event;
mod execute;
mod failures;
mod handle;
mod hangs;
mod heap;
mod history;
mod job;
mod judging;
mod launch;
mod pipeline;
mod protocol;
mod queue;
mod repeats;
mod scheduler;
mod select;
mod session;
mod shrink;
mod slot;
mod slow_shapes;
mod triage;
mod trials;
mod worker;

pub(crate) use capacity::default_slots;
pub(crate) use dispatch::Suspect;
pub use error::RunError;
pub(crate) use error::catch_bug;
pub use event::{CheckResult, Event, Example, Finding, Status};
pub use execute::execute;
pub(crate) use job::Job;
pub use launch::Launch;
pub use scheduler::Schedule;
pub use select::{Partition, Selection};
pub use session::Session;
pub use shrink::shrink;
pub use slot::WorkerSlot;
pub use worker::{Opener, serve_if_worker};
