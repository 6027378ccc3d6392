//! The cases that a worker has run, from which a failure that needs earlier calls gets its lead-in.

use crate::call::Case;
use crate::check::Check;
use std::collections::VecDeque;
use std::ops::Range;

/// How many jobs are kept, so that a soak run does not grow.
const MAX_JOBS: usize = 64;
/// How many earlier cases are put in front of one that passes alone, try by try.
const LEAD_INS: [usize; 3] = [1, 32, 4096];
const MAX_LEAD_IN_BYTES: usize = 256 << 20;

/// Oldest first.
#[derive(Clone, Default)]
pub(super) struct History(VecDeque<(Check, Range<usize>)>);

impl History {
    pub fn push(&mut self, check: &Check, cases: Range<usize>) {
        match self.0.back_mut() {
            Some((last, earlier)) if earlier.end == cases.start && last.id() == check.id() => {
                earlier.end = cases.end;
            }
            _ => self.0.push_back((check.clone(), cases)),
        }
        self.0.drain(..self.0.len().saturating_sub(MAX_JOBS));
    }

    /// `case` behind ever more of the cases that ran last.
    pub fn lead_ins(&self, case: &Case, seed: u64) -> impl Iterator<Item = Case> {
        let mut longest = 0;
        let cases = LEAD_INS.into_iter().map(move |max| self.lead_in(case, seed, max));
        cases.filter(move |case| std::mem::replace(&mut longest, case.lead_in) < case.lead_in)
    }

    /// `case` behind at most `max` of them.
    fn lead_in(&self, case: &Case, seed: u64, max: usize) -> Case {
        let jobs = self.0.iter().rev();
        let earlier =
            jobs.flat_map(|(check, cases)| cases.clone().rev().map(|at| check.case(seed, at)));
        let mut bytes = 0;
        let fits = |case: &Case| {
            bytes += case.bytes();
            bytes <= MAX_LEAD_IN_BYTES
        };
        let earlier: Vec<Case> = earlier.take(max).take_while(fits).collect();
        let mut steps: Vec<_> =
            earlier.into_iter().rev().flat_map(Case::into_closed_steps).collect();
        let lead_in = steps.len();
        steps.extend(case.steps.iter().cloned());
        Case { steps, lead_in }
    }
}
