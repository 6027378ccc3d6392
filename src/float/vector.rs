//! Loops that use the widest vectors of the processor that they run on.

use multiversion::multiversion;

/// Evaluates `$work`, which is compiled once for each width of vectors and takes what it uses by value.
///
/// Only what is inlined into it gains, so write its loops with `for`, and without early returns.
/// Every width gives the same bits: the compiler neither fuses nor regroups floating-point operations.
macro_rules! vectorised {
    ($work:expr) => {
        $crate::float::vector::with_widest(
            #[inline(always)]
            move || $work,
        )
    };
}
pub(crate) use vectorised;

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl", "x86_64+avx2+fma"))]
pub(crate) fn with_widest<T, F: FnOnce() -> T>(work: F) -> T {
    work()
}
