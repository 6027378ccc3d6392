//! Draws as one sample of integers, so that each statistical rule serves every dtype.

use super::drawn::{Drawn, Kind, Ruling, miscount};
use crate::call::Broken;
use crate::policy::Behaviour;
use crate::policy::rng::{self as policy, Chance};
use std::ops::Range;

/// A uniform value counts in ticks of 2^-53.
pub(super) const TICK_BITS: u32 = 53;

/// The distribution that a draw must have.
#[derive(Clone, Copy)]
pub(super) struct Law {
    pub kind: Kind,
    /// Ticks are spread evenly below this.
    pub span: u64,
    /// How far their distribution function may be off.
    pub error: f64,
}

impl Law {
    pub fn new(kind: Kind, modulo_bias: bool) -> Self {
        let (span, error) = match kind {
            Kind::Uniform(dtype) => {
                (1 << TICK_BITS, dtype.format().map_or(0.0, policy::uniform_error))
            }
            Kind::Randint(high) => (high, policy::randint_error(high, modulo_bias)),
        };
        Self { kind, span, error }
    }

    pub fn of(draw: &Drawn<'_>) -> Self {
        Self::new(draw.kind, draw.allowed.has(Behaviour::ModuloBias))
    }

    /// The ticks of a draw that is in range. A uniform 1 takes the last tick.
    pub fn ticks(self, draw: &Drawn<'_>) -> Vec<u64> {
        let tick = |value: f64| ((value * self.span as f64) as i64 as u64).min(self.span - 1);
        match self.kind {
            Kind::Uniform(_) => draw.result.values().into_iter().map(tick).collect(),
            Kind::Randint(_) => draw.result.bits(),
        }
    }

    /// The fewest low bits to drop so that ticks fall into at most 2^`bits` bins.
    pub fn bin_shift(self, bits: u32) -> u32 {
        self.span.next_power_of_two().ilog2().saturating_sub(bits)
    }

    /// The ticks of each bin.
    pub fn bins(self, shift: u32) -> Vec<Range<u64>> {
        let bin = |index: u64| index << shift..self.span.min((index + 1) << shift);
        (0..self.span.div_ceil(1 << shift)).map(bin).collect()
    }

    /// That a value lies among `ticks`.
    pub fn within(self, ticks: &Range<u64>) -> Chance {
        self.within_any([ticks])
    }

    /// That a value lies in one of some disjoint ranges. Each end inside the span brings its error.
    pub fn within_any<'a>(self, ranges: impl IntoIterator<Item = &'a Range<u64>>) -> Chance {
        let (mut ticks, mut ends) = (0, 0);
        for range in ranges {
            ticks += range.end - range.start;
            ends += u32::from(range.start > 0) + u32::from(range.end < self.span);
        }
        Chance::around(ticks as f64 / self.span as f64, f64::from(ends) * self.error)
    }

    /// That a value equals a given one.
    pub fn coincidence(self) -> Chance {
        policy::coincidence(1.0 / self.span as f64, self.error)
    }

    /// The value of `tick`, as Python writes it.
    pub fn value(self, tick: u64) -> String {
        match self.kind {
            Kind::Uniform(_) => format!("{:?}", tick as f64 / self.span as f64),
            Kind::Randint(_) => tick.to_string(),
        }
    }

    /// In NumPy, whether the elements of `array` lie among `ticks`.
    pub fn condition(self, array: &str, ticks: &Range<u64>) -> String {
        let (start, end) = (self.value(ticks.start), self.value(ticks.end));
        match (ticks.start, ticks.end == self.span) {
            (_, true) => format!("{array} >= {start}"),
            (0, false) => format!("{array} < {end}"),
            _ => format!("({array} >= {start}) & ({array} < {end})"),
        }
    }
}

/// The values of draws of one kind, end to end.
pub(super) struct Pool<'a> {
    pub draws: &'a [Drawn<'a>],
    pub law: Law,
    pub ticks: Vec<u64>,
}

impl<'a> Pool<'a> {
    /// `None` if the draws are of several kinds.
    pub fn new(draws: &'a [Drawn<'a>]) -> Option<Self> {
        let law = Law::of(draws.first()?);
        draws.iter().all(|draw| draw.kind == law.kind).then(|| {
            let mut ticks = law.ticks(&draws[0]);
            draws[1..].iter().for_each(|draw| ticks.append(&mut law.ticks(draw)));
            Self { draws, law, ticks }
        })
    }

    /// The draw that holds the value at `position`, and its place there.
    pub fn locate(&self, mut position: usize) -> (&Drawn<'a>, usize) {
        let mut draws = self.draws;
        while position >= draws[0].len() {
            position -= draws[0].len();
            draws = &draws[1..];
        }
        (&draws[0], position)
    }
}

/// A group of counts, in the sense of the union bound of [`crate::policy::rng`].
pub(super) struct Group<'a> {
    /// The rule, and what it demands.
    pub rule: Broken,
    pub draws: &'a [Drawn<'a>],
    /// At least as many as it makes.
    pub tests: usize,
}

/// How often an event happened.
pub(super) struct Count {
    pub events: usize,
    pub trials: usize,
    pub chance: Chance,
}

impl Group<'_> {
    /// Fails a count that luck cannot explain. `expression` computes it in NumPy.
    pub fn test(&self, count: Count, expression: impl FnOnce() -> String) -> Ruling {
        let Count { events, trials, chance } = count;
        if chance.explains(events, trials, self.tests) {
            return Ok(());
        }
        let (rule, demand) = self.rule;
        let message = format!(
            "{demand}, but luck cannot explain {events} of {trials} (x is all the values drawn)"
        );
        let allowed = chance.counts(trials, self.tests);
        let mut failure = miscount((rule, &message), expression(), allowed, events);
        failure.step = self.draws.last().map_or(0, |draw| draw.step);
        Err(failure.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::DType;
    use rstest::rstest;

    #[rstest]
    #[case([0, 2], 1.0)]
    #[case([1, 3], 2.0)]
    #[case([2, 4], 1.0)]
    fn only_an_end_inside_the_range_brings_2u(#[case] quarters: [u64; 2], #[case] ends: f64) {
        let law = Law::new(Kind::Uniform(DType::Bf16), false);
        let [start, end] = quarters.map(|quarter| quarter * law.span / 4);
        assert_eq!(law.within(&(start..end)), Chance::around(0.5, ends / 128.0));
    }
}
