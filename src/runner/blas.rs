//! Keeps a vendor's BLAS apart. It holds two thirds of a gigabyte until its process ends, which
//! should not come on top of the heap that other checks leave.

use super::convoy::{History, REMEMBERED};
use crate::call::Tier;
use crate::check::{Check, Profile};
use crate::subject::native::is_vendor_blas;

/// The library's checks come last, and the order is otherwise kept.
pub(crate) fn in_running_order(checks: &[Check]) -> Vec<&Check> {
    let mut checks = Vec::from_iter(checks);
    checks.sort_by_cached_key(|check| is_vendor_blas(&check.variant));
    checks
}

pub(super) fn may_share_worker(one: &Check, other: &Check) -> bool {
    is_vendor_blas(&one.variant) == is_vendor_blas(&other.variant)
}

/// Whether `check` is one of the library's in the quick profile, which stays under a gigabyte.
pub(super) fn is_short_of_memory(Check { family, variant, .. }: &Check) -> bool {
    (family.profile, variant.support.tier) == (Profile::Quick, Tier::Usual)
        && is_vendor_blas(variant)
}

/// Only after a long run of the other kind, since a worker takes half a second to start.
pub(super) fn wants_new_worker(history: &History, next: &Check) -> bool {
    history.len() >= REMEMBERED && !history.iter().any(|(check, _)| may_share_worker(check, next))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::to_the_library(&[(false, REMEMBERED)], true, true)]
    #[case::and_back(&[(true, REMEMBERED)], false, true)]
    #[case::more_of_the_same(&[(false, REMEMBERED)], false, false)]
    #[case::after_a_few(&[(false, REMEMBERED - 1)], true, false)]
    #[case::in_a_soak_of_both(&[(true, 1), (false, REMEMBERED - 1)], true, false)]
    fn the_worker_changes_after_a_long_run_of_the_other_kind(
        #[case] runs: &[(bool, usize)],
        #[case] next: bool,
        #[case] changes: bool,
    ) {
        let checks = crate::ops::checks(&crate::subject::native::catalogue(), Profile::Quick);
        let of = |blas| checks.iter().find(|it| it.variant.name.contains("blas") == blas).unwrap();
        let stints = |&(blas, count)| vec![(of(blas).clone().into(), 0..1); count];
        assert_eq!(wants_new_worker(&runs.iter().flat_map(stints).collect(), of(next)), changes);
    }
}
