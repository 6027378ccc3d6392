//! Keeps a vendor's BLAS apart. It holds about 100 MB for each dtype until its process ends, which
//! should neither add up nor come on top of the heap that other checks leave.

use crate::call::Tier;
use crate::check::{Check, Profile};
use crate::subject::native::is_vendor_blas;
use std::collections::VecDeque;

/// What a check loads into its worker, in running order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Load {
    Nothing,
    WideBlas,
    /// For f16 and bf16.
    NarrowBlas,
}

impl Load {
    fn of(check: &Check) -> Self {
        match (is_vendor_blas(&check.variant), check.mode.dtype.size()) {
            (false, _) => Self::Nothing,
            (true, ..=2) => Self::NarrowBlas,
            (true, _) => Self::WideBlas,
        }
    }
}

/// The library's checks come last, and the order is otherwise kept.
pub(crate) fn in_running_order(checks: &[Check]) -> Vec<&Check> {
    let mut checks = Vec::from_iter(checks);
    checks.sort_by_cached_key(|check| Load::of(check));
    checks
}

pub(super) fn may_share_worker(one: &Check, other: &Check) -> bool {
    Load::of(one) == Load::of(other)
}

/// Whether `check` is one of the library's in the quick profile, which stays under a gigabyte.
pub(super) fn is_short_of_memory(Check { family, variant, .. }: &Check) -> bool {
    (family.profile, variant.support.tier) == (Profile::Quick, Tier::Usual)
        && is_vendor_blas(variant)
}

/// What a lane's last stints loaded, whichever of its workers ran them.
#[derive(Default)]
pub(super) struct RecentLoads(VecDeque<Load>);

impl RecentLoads {
    const KEPT: usize = 64;

    /// Only after a long run of other kinds, since a worker takes half a second to start.
    pub fn want_new_worker_for(&self, next: &Check) -> bool {
        self.0.len() == Self::KEPT && !self.0.contains(&Load::of(next))
    }

    pub fn note(&mut self, check: &Check) {
        self.0.push_front(Load::of(check));
        self.0.truncate(Self::KEPT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::a_whole_run("", 1, &[Load::WideBlas, Load::NarrowBlas])]
    #[case::and_back("", 2, &[
        Load::WideBlas, Load::NarrowBlas, Load::Nothing, Load::WideBlas, Load::NarrowBlas,
    ])]
    #[case::without_the_library("argmax/", 3, &[])]
    #[case::a_soak_of_the_library("/cublas", 3, &[])]
    #[case::a_soak_of_a_few_of_each("matmul/integers/f16/", 100, &[])]
    fn the_worker_changes_after_a_long_run_of_other_kinds(
        #[case] part_of_ids: &str,
        #[case] rounds: usize,
        #[case] changes_to: &[Load],
    ) {
        let mut checks = crate::ops::checks(&crate::subject::native::catalogue(), Profile::Quick);
        checks.retain(|check| !check.variant.name.starts_with("hipblas"));
        checks.retain(|check| check.id().contains(part_of_ids));
        assert!(!checks.is_empty());
        let (mut recent, mut changes) = (RecentLoads::default(), Vec::new());
        for check in in_running_order(&checks).repeat(rounds) {
            changes.extend(recent.want_new_worker_for(check).then(|| Load::of(check)));
            recent.note(check);
        }
        assert_eq!(changes, changes_to);
    }
}
