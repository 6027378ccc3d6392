//! The sizes of a check's batches, and how many of them a worker holds at once.

use crate::call::probe::Kind;
use crate::call::{Pace, Tier};
use crate::check::{Check, Profile};
use crate::ops::{self, screened::Lots};

/// How much of a check's work may be in flight. It depends on the check alone, never on the machine.
pub(super) struct Budget {
    /// The most cases in one batch.
    pub batch: usize,
    /// Batches that are generated ahead. Twice as many may wait for their verdicts.
    pub depth: usize,
    /// The bytes of the cases that may wait for their verdicts.
    pub bytes: usize,
}

impl Budget {
    pub fn of(check: &Check) -> Self {
        let (support, family) = (&check.variant.support, check.family);
        let is_large = family.profile > Profile::Quick;
        // A library's own memory leaves little of what the quick profile may take.
        let is_tight = !is_large && support.tier == Tier::Usual && check.worker_group().is_some();
        // Its cases take microseconds, so little is lost by running on past a failure.
        let is_everyday = family.name == ops::EVERYDAY;
        let batch = match support.pace {
            _ if let Some(lots) = Lots::of(check) => lots.size(),
            _ if matches!(support.kind, Kind::Sweep | Kind::Unit) => 16,
            _ if is_large => 1,
            _ if support.shapes.is_some() => 16,
            Pace::PerCall if is_everyday => 1024,
            Pace::PerCall | Pace::Simulated => 128,
            Pace::Batched if is_tight => family.cases.batched.div_ceil(16),
            // A family has few cases only if they are large.
            Pace::Batched if family.cases.batched <= 64 => 16,
            Pace::Batched => 1024,
        };
        let (depth, bytes) = match support.pace {
            Pace::PerCall if is_everyday => (1, 64 << 20),
            // A slow subject must not run on past a failure.
            Pace::PerCall | Pace::Simulated => (1, 0),
            Pace::Batched if is_tight => (1, 4 << 20),
            // Much of the work on a large case is serial, so it takes several to fill the cores.
            Pace::Batched if is_large => (4, 600 << 20),
            Pace::Batched => (2, 24 << 20),
        };
        Self { batch, depth, bytes }
    }
}
