//! Every f32 input of a conversion to fp8, on the device.
//!
//! The device needs no reference. For each of the 256 results it reports the lowest and the highest
//! input that gave it. The inputs for which a result is right lie side by side, so if it is right
//! for those two, it is right for all between them.

use super::judge::{Overflows, first_failure};
use super::pair::Pair;
use crate::call::probe::{Inputs, Probe};
use crate::call::{Call, Failure, Mode, Operation, Rule};
use crate::check::{Counts, Family, Notes, Profile, Seen, Verdict};
use crate::tensor::{DType, Element};
use std::sync::LazyLock;

/// The 2^32 inputs are shared among this many cases, each of one sign.
const PARTS: usize = 2;

const EVERY_INPUT: Family = Family {
    name: "every-input",
    about: "All 2^32 f32 inputs of a conversion to fp8: one wrong result.",
    operations: &[Operation::Convert],
    modes: &[],
    profile: Profile::Full,
    cases: Counts { batched: PARTS, per_call: PARTS, simulated: 0 },
    needs: Family::NO_NEEDS,
    generate: |draw| {
        let (element, count) = (draw.elements[0], (1 << 32) / PARTS as u64);
        let first = (draw.index % PARTS) as u64 * count;
        vec![Call::Probe(Probe::Inputs(Inputs {
            operation: draw.operation,
            element,
            first,
            count,
        }))]
    },
};

pub(super) static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(|| {
    let family = |to| EVERY_INPUT.with_suffix(&format!("to-{to}"), vec![Mode::F32]);
    Element::FP8.iter().map(family).collect()
});

pub(super) fn judge(seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
    let (Call::Probe(Probe::Inputs(range)), Some(bins)) = (seen.call, &seen.output.result) else {
        return Verdict::Inconclusive("the call is no sweep".into());
    };
    let (pair, bins) = (Pair { from: DType::F32.into(), to: range.element }, bins.bits());
    // A result that no input gave has its lowest input above its highest.
    let met = (0..).zip(bins.as_chunks::<2>().0).filter(|(_, [lowest, highest])| lowest <= highest);
    let (results, inputs): (Vec<u64>, Vec<u64>) =
        met.flat_map(|(result, ends)| ends.map(|input| (result, input))).unzip();
    let mut spans = inputs.as_chunks::<2>().0.to_vec();
    spans.sort_unstable();
    let extend = |end: u64, &[lowest, highest]: &[u64; 2]| {
        if lowest <= end { end.max(highest.saturating_add(1)) } else { end }
    };
    let end = spans.iter().fold(range.first, extend);
    if end != range.first + range.count || spans.first().is_none_or(|it| it[0] != range.first) {
        let failure = Failure::of(
            Rule::definition("sweep-incomplete"),
            "a sweep must try each of its inputs",
        );
        let expected = format!("{} from {:#x}", range.count, range.first);
        return failure.values(expected, format!("no gap before {end:#x}")).into();
    }
    let tried = [&inputs[..], &results];
    let failure = first_failure(pair, seen.allowed, &[inputs.len()], tried)
        .or_else(|| Overflows::default().add(pair, tried, notes));
    failure.map_or(Verdict::Pass, |failure| failure.without_place().into())
}
