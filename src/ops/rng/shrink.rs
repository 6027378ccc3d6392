//! Simpler seedings and shorter draws.

use super::drawn::Kind;
use crate::call::rng::{Property, RngCall};
use crate::call::{Call, Support};
use crate::ops::Candidate;

/// Fewer values could match an earlier draw by luck, and the failure would not replay.
const FEWEST_TO_REPEAT: usize = 16;

pub(super) fn smaller<'a>(call: &'a Call, support: &'a Support) -> Vec<Candidate<'a, Call>> {
    let calls: Vec<Call> = match (call, Kind::of(call)) {
        (&Call::Rng(RngCall::ManualSeed { seed }), _) => {
            simpler_seeds(seed).map(|seed| Call::Rng(RngCall::ManualSeed { seed })).collect()
        }
        (_, Some((kind, n, plan))) => {
            shorter(n, plan.property, support).into_iter().map(|n| kind.call(n, plan)).collect()
        }
        _ => Vec::new(),
    };
    calls.into_iter().map(|call| Box::new(move || call.clone()) as Candidate<'a, Call>).collect()
}

fn simpler_seeds(seed: u64) -> impl Iterator<Item = u64> {
    [0, 1, 1 << 32].into_iter().filter(move |&simpler| simpler < seed)
}

fn shorter(n: usize, property: Property, support: &Support) -> Vec<usize> {
    let exact = matches!(property, Property::Range | Property::KnownAnswers(_));
    let fewest = if property == Property::Repeatability { FEWEST_TO_REPEAT } else { 1 };
    let mut lengths = vec![fewest, n / 64, n / 8, n / 2];
    // Each length may cost a compile, and a count at the very edge of its range convinces nobody.
    if exact && support.shapes.is_none() {
        lengths.extend((2..usize::BITS).map(|bits| n - (n >> bits)).chain([n.saturating_sub(1)]));
    }
    lengths.iter_mut().for_each(|length| *length -= *length % support.size_multiple);
    lengths.retain(|length| (fewest..n).contains(length));
    lengths.dedup();
    lengths
}
