//! The subject's TF32 switch.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

#[derive(Debug, Default)]
struct State {
    enabled: bool,
    /// One entry for each guard that is alive.
    guarded: Vec<ThreadId>,
}

/// A handle on the switch, which is off at first. Clones are the same switch.
#[derive(Clone, Debug, Default)]
pub(super) struct Tf32Switch(Arc<Mutex<State>>);

/// While it lives, its own thread sees the switch off. It never changes the setting, so there is
/// nothing to restore, and other threads multiply as before.
#[must_use]
pub(super) struct Tf32Guard {
    switch: Tf32Switch,
    thread: ThreadId,
}

impl Tf32Switch {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn set(&self, enabled: bool) {
        self.state().enabled = enabled;
    }

    /// Whether an f32 product on this thread may use TF32.
    pub(super) fn allowed(&self) -> bool {
        let state = self.state();
        state.enabled && !state.guarded.contains(&thread::current().id())
    }

    pub(super) fn forbid(&self) -> Tf32Guard {
        let thread = thread::current().id();
        self.state().guarded.push(thread);
        Tf32Guard { switch: self.clone(), thread }
    }
}

impl Drop for Tf32Guard {
    fn drop(&mut self) {
        let guarded = &mut self.switch.state().guarded;
        if let Some(place) = guarded.iter().position(|&thread| thread == self.thread) {
            guarded.swap_remove(place);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guard_holds_while_another_thread_sets_the_switch_and_multiplies() {
        let switch = Tf32Switch::default();
        let guard = switch.forbid();
        thread::scope(|scope| {
            scope.spawn(|| {
                switch.set(true);
                drop(switch.forbid());
                assert!(switch.allowed());
            });
        });
        drop(switch.forbid());
        assert!(!switch.allowed(), "neither the other thread nor an inner guard lifts it");
        drop(guard);
        assert!(switch.allowed());
    }
}
