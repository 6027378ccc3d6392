//! How many worker slots a run gets when the user does not say.

use crate::call::{Description, Pace};
use crate::check::Profile;
use crate::process::memory;

const GIGABYTE: u64 = 1_000_000_000;

/// For a worker that holds a framework.
const DEFAULT_SHARE: Machine = Machine { cores: 1, bytes: 2 * GIGABYTE };
const EXHAUSTIVE_SHARE: Machine = Machine { cores: 5, bytes: 5 * GIGABYTE };
/// The large cases of `exhaustive` leave cores idle in one worker.
const EXHAUSTIVE_SLOTS: usize = 3;

/// What this process may use, or a share of it.
#[derive(Clone, Copy)]
struct Machine {
    cores: usize,
    bytes: u64,
}

impl Machine {
    fn this() -> Self {
        Self {
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            bytes: memory::total(),
        }
    }

    /// Memory counts too, since a worker that the system kills for it would look like a crash.
    fn slots(self, max: usize, each: Self) -> usize {
        let by_memory = usize::try_from(self.bytes / each.bytes).unwrap_or(usize::MAX);
        max.min(self.cores / each.cores).min(by_memory).max(1)
    }
}

pub(super) fn default_slots(subject: &Description, profile: Profile) -> usize {
    let batches = subject.variants.iter().all(|variant| variant.support.pace == Pace::Batched);
    if batches && profile == Profile::Exhaustive {
        Machine::this().slots(EXHAUSTIVE_SLOTS, EXHAUSTIVE_SHARE)
    } else {
        Machine::this().slots(subject.workers, DEFAULT_SHARE)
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
