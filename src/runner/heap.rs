//! How a worker's heap trades memory for speed.

/// Huge pages, and freed memory kept for a second, speed large cases up. With `small` ones they
/// would only hold hundreds of megabytes more.
pub(super) fn suit_cases(small: bool) {
    let _ = rustix::thread::disable_transparent_huge_pages(small);
    #[cfg(feature = "mimalloc")]
    {
        use mimalloc::sys::{mi_option_arena_purge_min_size, mi_option_purge_delay};
        let (milliseconds, least_kibibytes) = if small { (20, 64) } else { (1000, 2048) };
        mimalloc::option_set(mi_option_purge_delay, milliseconds);
        mimalloc::option_set(mi_option_arena_purge_min_size, least_kibibytes);
    }
}
