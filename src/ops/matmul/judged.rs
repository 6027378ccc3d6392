//! What the judge of any product has found so far, and the verdict that follows.

use super::expected::Expected;
use crate::call::{Broken, Failure, Rule, Witness};
use crate::check::{Notes, Verdict};
use crate::float::{Format, vectorised, wide::DoubleDouble};
use crate::policy::matmul::Tolerance;
use crate::tensor::Tensor;
use rayon::prelude::*;
use std::ops::Range;

/// Rows that are judged together, few enough to stay in cache while the columns pass by.
const BAND: usize = 32;
/// The fewest multiplications that are worth a task of their own.
const TASK_WORK: usize = 1 << 21;
/// What reading and judging one element costs, in multiplications.
const ELEMENT_WORK: usize = 64;

/// The errors of the elements that only a bound judges.
#[derive(Default)]
struct Errors {
    count: usize,
    largest_share: f64,
    /// Of the errors as shares of S, positive away from zero.
    sum: f64,
    sum_of_squares: f64,
}

impl Errors {
    fn add(&mut self, got: f64, exact: DoubleDouble, bound: f64, magnitude: f64) {
        let error = (got - exact.high) - exact.low;
        let relative = error * exact.high.signum() / magnitude;
        if relative.is_finite() {
            let largest_share = error.abs() / bound;
            self.merge(&Self {
                count: 1,
                largest_share,
                sum: relative,
                sum_of_squares: relative * relative,
            });
        }
    }

    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.largest_share = self.largest_share.max(other.largest_share);
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
    }

    fn note(&self, depth: usize, notes: &mut Notes) {
        if self.count > 0 {
            notes.metric("share-of-bound", self.largest_share, depth);
            notes.metric("rms-error", (self.sum_of_squares / self.count as f64).sqrt(), depth);
            notes.metric("mean-signed-error", self.sum / self.count as f64, depth);
        }
    }
}

/// What the judge found in some rows of the result.
#[derive(Default)]
pub(super) struct Judged {
    /// Positions in logical row-major order.
    wrong: Vec<usize>,
    /// What was expected at the first of them, and its range.
    first: Option<(Expected, [f64; 2])>,
    any_right: bool,
    unjudged_because: Option<&'static str>,
    errors: Errors,
}

impl Judged {
    /// Nothing yet, but perhaps `any_right` elements that needed no rule of their own.
    pub fn having_passed(any_right: bool) -> Self {
        Self { any_right, ..Self::default() }
    }

    /// What `judge` finds in each of `count` parts, which have so many `elements` of `depth` terms.
    pub fn in_parts(
        count: usize,
        [elements, depth]: [usize; 2],
        judge: impl Fn(usize) -> Self + Sync,
    ) -> Self {
        // Merged in order and in fixed groups, so that metrics do not depend on the threads.
        let group = TASK_WORK.div_ceil(elements * (depth + ELEMENT_WORK));
        let task = |first: usize| {
            (first..count.min(first + group)).map(&judge).fold(Self::default(), Self::merged)
        };
        if count <= group {
            return task(0);
        }
        let tasks: Vec<_> = (0..count).into_par_iter().step_by(group).map(task).collect();
        tasks.into_iter().fold(Self::default(), Self::merged)
    }

    /// What `judge` finds in `rows`, a band at a time. Each has `width` elements of `depth` terms.
    pub fn in_bands(
        rows: Range<usize>,
        [width, depth]: [usize; 2],
        judge: impl Fn(Range<usize>) -> Self + Sync,
    ) -> Self {
        Self::in_parts(rows.len().div_ceil(BAND), [BAND * width, depth], |band| {
            let top = rows.start + band * BAND;
            judge(top..rows.end.min(top + BAND))
        })
    }

    /// Whether each of `got` is its `exact` value, finite, and rounded once to `format`. Every rule allows that.
    pub fn are_rounded(got: &[f64], exact: &[f64], format: Format) -> bool {
        vectorised!({
            let mut all = true;
            for (&got, &exact) in got.iter().zip(exact) {
                all &= got.is_finite() & (got == format.round(exact));
            }
            all
        })
    }

    /// Judges the element at `position`, whose S is `magnitude`.
    #[inline]
    pub fn add(
        &mut self,
        position: usize,
        got: f64,
        expected: Expected,
        magnitude: f64,
        tolerance: &Tolerance,
    ) {
        match expected {
            Expected::Anything(reason) => self.unjudged_because = Some(reason),
            Expected::Near { exact, bound } => self.errors.add(got, exact, bound, magnitude),
            _ => {}
        }
        let Some([low, high]) = expected.range(tolerance) else { return };
        let is_right = match expected {
            Expected::Either(both) => both.contains(&got),
            _ => low <= got && got <= high || low.is_nan() && got.is_nan(),
        };
        if is_right {
            self.any_right = true;
        } else {
            self.wrong.push(position);
            self.first.get_or_insert((expected, [low, high]));
        }
    }

    /// Whether any element was held to a bound.
    pub fn has_bounded(&self) -> bool {
        self.errors.count > 0
    }

    /// The position of the element that a failure names.
    pub fn first_wrong(&self) -> Option<usize> {
        self.wrong.first().copied()
    }

    /// The verdict on `result`, whose sums have `depth` terms. Unless it fails, its errors are noted.
    pub fn verdict(&self, result: &Tensor, depth: usize, notes: &mut Notes) -> Verdict {
        if let Some((expected, range)) = self.first {
            return failure(result, &self.wrong, expected, range).into();
        }
        self.errors.note(depth, notes);
        match self.unjudged_because {
            Some(reason) if !self.any_right => Verdict::Inconclusive(reason.into()),
            _ => Verdict::Pass,
        }
    }

    pub fn merged(mut self, mut later: Self) -> Self {
        self.wrong.append(&mut later.wrong);
        self.errors.merge(&later.errors);
        Self {
            first: self.first.or(later.first),
            any_right: self.any_right || later.any_right,
            unjudged_because: self.unjudged_because.or(later.unjudged_because),
            ..self
        }
    }
}

fn broken_rule(expected: Expected, got: f64) -> Broken {
    match expected {
        Expected::NonFinite(value) if value.is_nan() => (
            Rule::ieee("lost-nan"),
            "a NaN, infinity times zero, or infinities of both signs must give NaN",
        ),
        Expected::NonFinite(_) => {
            (Rule::ieee("lost-infinity"), "infinite products of one sign must give that infinity")
        }
        _ if got.is_nan() => (
            Rule::ieee("spurious-nan"),
            "finite inputs whose sums cannot overflow must not give NaN",
        ),
        Expected::Exactly(_) => (
            Rule::ieee("not-exact"),
            "every legal order of summation gives this element exactly, rounded once to nearest even",
        ),
        Expected::Either(_) => (
            Rule::ieee("not-exact"),
            "this element is exact in every legal order, whether or not the product is rounded first",
        ),
        _ => (
            Rule::ieee("outside-bound"),
            "the error is larger than any legal order of summation can make it",
        ),
    }
}

fn failure(result: &Tensor, wrong: &[usize], expected: Expected, [low, high]: [f64; 2]) -> Failure {
    let (dtype, position) = (result.dtype(), wrong[0]);
    let index = result.layout().index(position);
    let bits = result.cell_bits(result.layout().cell(&index));
    let (rule, message) = broken_rule(expected, dtype.decode(bits));
    let described = match expected {
        Expected::Near { exact, bound } => format!("{:?} ± {bound:.3e}", exact.high),
        Expected::Between([low, high]) => format!("from {low:?} to {high:?}"),
        Expected::Either(both) => both.map(|value| dtype.show(dtype.encode(value))).join(" or "),
        Expected::Exactly(value) | Expected::NonFinite(value) if !value.is_nan() => {
            dtype.show(dtype.encode(value))
        }
        _ => "NaN".into(),
    };
    let witness = match expected {
        Expected::Either(both) => {
            let zeros = both.contains(&0.0).then_some([0.0, -0.0]).into_iter().flatten();
            let patterns = both.into_iter().chain(zeros).map(|value| dtype.encode(value));
            Witness::Bits { position, patterns: patterns.collect() }
        }
        _ if low.is_nan() => Witness::IsNan { position },
        _ => Witness::within(position, low, high),
    };
    Failure::of(rule, message)
        .at("result", &index)
        .values(described, dtype.show(bits))
        .witness(witness)
        .wrong(result.shape(), wrong)
}
