//! The sample of a giant call, judged as an ordinary call on just those rows.

use crate::call::Output;
use crate::call::probe::Kind;
use crate::check::{Notes, Seen, Verdict};
use crate::ops::catalogue::contract;

pub(super) fn judge(seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
    let Some((giant, operation)) = seen.call.giant().zip(seen.call.operation()) else {
        return Verdict::Inconclusive("the call is not giant".into());
    };
    let rows = Vec::from_iter(giant.sample().into_iter().flatten());
    let call = &giant.call_on(&rows);
    let output = &Output::returning(call, seen.output.results(seen.call).into_iter().cloned());
    let judge = contract(operation, Kind::Ordinary).judge;
    let mut verdict = judge(&Seen { call, output, ..*seen }, notes);
    if let Verdict::Fail(failure) = &mut verdict {
        // The witness keeps its place in the sample, since a reproducer takes the same one.
        failure.place = in_giant(&failure.place, &rows).unwrap_or(failure.place.clone());
        failure.map = None;
    }
    verdict
}

/// A `place` in the sample, such as `result[8, 5]`, as one in the whole result.
fn in_giant(place: &str, rows: &[usize]) -> Option<String> {
    let (name, index) = place.split_once('[')?;
    let (row, rest) = index.split_at(index.find([',', ']'])?);
    Some(format!("{name}[{}{rest}", rows.get(row.parse::<usize>().ok()?)?))
}
