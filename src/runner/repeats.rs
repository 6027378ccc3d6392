//! Screens a lot of repeats on the host, for a subject that cannot do so on its device.

use crate::call::{Lot, Outcome, Screened, SubjectError};
use std::ops::Range;

/// Few, since the calls are large.
const CALLS_AT_ONCE: usize = 4;
/// Outcomes that differ from the first are kept for the judge, up to this many.
const MAX_FLAGGED: usize = 8;

/// Repeats the lot's one template. `run` gives an outcome for each of the cases that it is asked for.
pub(super) fn screen(
    lot: &Lot,
    mut run: impl FnMut(Range<usize>) -> Result<Vec<Outcome>, SubjectError>,
) -> Result<Screened, SubjectError> {
    let mut returned: Vec<(usize, Option<Outcome>)> = Vec::new();
    for start in lot.cases.clone().step_by(CALLS_AT_ONCE) {
        let cases = start..lot.cases.end.min(start + CALLS_AT_ONCE);
        for (index, outcome) in cases.clone().zip(run(cases)?) {
            if returned.first().is_none_or(|(_, first)| first.as_ref() != Some(&outcome)) {
                returned.push((index, (returned.len() <= MAX_FLAGGED).then_some(outcome)));
            }
        }
    }
    Ok(Screened { returned, digest: 0 })
}
