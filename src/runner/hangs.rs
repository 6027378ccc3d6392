//! Bounds the time that a run spends on an operation that hangs, or that tunes for minutes.

use crate::call::Failure;
use crate::check::Check;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// An operation is known to hang once it has run past the whole time limit this often.
const PROOFS: usize = 2;
/// The checks of such an operation end, in one dtype and variant, once this many calls ran late.
const MAX_LATE_CALLS: usize = 6;

/// The timeouts of a run, which all its slots share.
pub(super) struct Hangs {
    /// The user's limit on one call.
    timeout: Duration,
    /// Proofs by operation, and late calls by [`scope`].
    counts: Mutex<HashMap<String, usize>>,
}

fn scope(Check { variant, mode, .. }: &Check) -> String {
    format!("{}/{mode}/{}", variant.operation_name(), variant.name)
}

impl Hangs {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, counts: Mutex::default() }
    }

    fn counts(&self) -> MutexGuard<'_, HashMap<String, usize>> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The limit for a call that is expected to hang. Running past it is no finding.
    pub fn short_limit(&self) -> Duration {
        (self.timeout / 6).max(Duration::from_secs(1)).min(self.timeout)
    }

    /// Counts a call that ran past the whole limit. False if its operation was known to hang already.
    pub fn add_proof(&self, check: &Check) -> bool {
        let mut counts = self.counts();
        let proofs = counts.entry(check.variant.operation_name().into()).or_default();
        *proofs += 1;
        *proofs <= PROOFS
    }

    /// Counts `failure` as a late call if it is a timeout, under whichever limit.
    pub fn count(&self, check: &Check, failure: &Failure) {
        *self.counts().entry(scope(check)).or_default() += usize::from(failure.is_timeout());
    }

    /// Whether the operation of `check` is known to hang.
    pub fn is_known(&self, check: &Check) -> bool {
        self.counts().get(check.variant.operation_name()) >= Some(&PROOFS)
    }

    /// How long a call of `check` that begins now may take.
    pub fn limit(&self, check: &Check) -> Duration {
        if self.is_known(check) { self.short_limit() } else { self.timeout }
    }

    /// Whether `check` is to run no more cases.
    pub fn rule_out(&self, check: &Check) -> bool {
        self.is_known(check) && self.counts().get(&scope(check)) >= Some(&MAX_LATE_CALLS)
    }

    /// Why `check` has cases that were not run.
    pub fn reason(check: &Check) -> String {
        let operation = check.variant.operation_name();
        format!("not run to its end, since calls of {operation} keep running past the time limit")
    }

    /// What the user is told once the operation of `check` is known to hang.
    pub fn notice(&self, check: &Check) -> String {
        format!(
            "{} ran past --timeout twice, so its further calls get {:.0} s and some of its checks \
             may not run\nhint: if it compiles or tunes for that long, raise --timeout",
            check.variant.operation_name(),
            self.short_limit().as_secs_f64()
        )
    }
}
