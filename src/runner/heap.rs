//! How a worker's heap trades memory for speed.

use crate::check::{Check, Profile};
use crate::ops::sizes::is_large;

/// Whether `check` has only small cases.
pub(super) fn is_small(check: &Check) -> bool {
    check.family.profile == Profile::Quick && !is_large(check.family)
}

/// Large cases run faster with huge pages, and with freed memory kept for a second. For `small`
/// cases both are turned off, since they would cost hundreds of megabytes and gain nothing.
pub(super) fn suit_cases(small: bool) {
    let _ = rustix::thread::disable_transparent_huge_pages(small);
    #[cfg(feature = "mimalloc")]
    {
        use mimalloc::sys::{mi_option_arena_purge_min_size, mi_option_purge_delay};
        let (milliseconds, min_kibibytes) = if small { (20, 64) } else { (1000, 2048) };
        mimalloc::option_set(mi_option_purge_delay, milliseconds);
        mimalloc::option_set(mi_option_arena_purge_min_size, min_kibibytes);
    }
}
