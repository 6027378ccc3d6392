//! Smaller giant calls. Each try may take seconds, so there are only a few.

use super::cases::past;
use crate::call::probe::Giant;
use crate::call::{Call, Support};
use crate::ops::Candidate;

/// The powers of two at which a fault of size is likeliest to begin.
const LIMITS: [u32; 6] = [16, 20, 24, 29, 30, 31];
/// The smallest period that is no power of two.
const SHORTEST_PERIOD: usize = 3;

/// The block alone, to learn whether size matters; then fewer rows; then a shorter block.
pub(super) fn smaller<'a>(call: &'a Call, support: &'a Support) -> Vec<Candidate<'a, Call>> {
    let Some(giant) = call.giant() else { return Vec::new() };
    let block = || (*giant.block).clone();
    let fewer = LIMITS.map(|bits| past(1 << bits, block(), support));
    let mut giants = Vec::from_iter(fewer.into_iter().filter(|fewer| fewer.rows < giant.rows));
    let period = SHORTEST_PERIOD * support.size_multiple;
    if giant.repeated().iter().any(|(_, x)| x.shape()[0] > period) {
        giants.push(Giant::new(giant.call_on(&Vec::from_iter(0..period)), giant.rows));
    }
    let calls = std::iter::once(block()).chain(giants.into_iter().map(Call::from));
    calls.map(|call| Box::new(move || call.clone()) as Candidate<'a, Call>).collect()
}
