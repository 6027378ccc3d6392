//! How many worker slots a run gets when the user does not say.

use crate::call::{Description, Pace};
use crate::check::Profile;
use crate::process::memory;

const GIGABYTE: u64 = 1_000_000_000;

/// For a worker that holds a framework.
const DEFAULT_SHARE: Machine = Machine { cores: 1, bytes: 2 * GIGABYTE };
/// For a worker that feeds a GPU with large cases. Much of the host's work on one is serial, so a
/// single worker would leave most cores idle.
const LARGE_CASES_SHARE: Machine = Machine { cores: 3, bytes: 7 * GIGABYTE };

/// What this process may use, or a share of it.
#[derive(Clone, Copy)]
struct Machine {
    cores: usize,
    bytes: u64,
}

impl Machine {
    /// An equal part of this machine for each of so many `runs`.
    fn shared_by(runs: usize) -> Self {
        Self {
            cores: std::thread::available_parallelism().map_or(1, usize::from) / runs,
            bytes: memory::total() / runs as u64,
        }
    }

    /// Memory counts too, since a worker that the system kills for it would look like a crash.
    fn slots(self, max: usize, each: Self) -> usize {
        let by_memory = usize::try_from(self.bytes / each.bytes).unwrap_or(usize::MAX);
        max.min(self.cores / each.cores).min(by_memory).max(1)
    }
}

/// The slots of one of so many `runs` side by side.
pub(crate) fn default_slots(subject: &Description, profile: Profile, runs: usize) -> usize {
    let batches = subject.variants.iter().all(|variant| variant.support.pace == Pace::Batched);
    match (batches, profile) {
        // One worker keeps the quick profile's memory low.
        (true, Profile::Quick) => 1,
        (true, _) => Machine::shared_by(runs).slots(subject.workers, LARGE_CASES_SHARE),
        (false, _) => Machine::shared_by(runs).slots(subject.workers, DEFAULT_SHARE),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::room_for_all(32, 128, 16)]
    #[case::few_cores(4, 128, 4)]
    #[case::little_memory(32, 16, 8)]
    #[case::too_little_even_for_one(32, 1, 1)]
    fn the_scarcest_resource_decides(
        #[case] cores: usize,
        #[case] gigabytes: u64,
        #[case] slots: usize,
    ) {
        assert_eq!(Machine { cores, bytes: gigabytes * GIGABYTE }.slots(16, DEFAULT_SHARE), slots);
    }
}
