//! The kind of a wrong answer, which tells faults with one trigger apart.

use crate::call::{Failure, Witness};
use serde::{Deserialize, Serialize};

/// Relative to the right value. It is some ten ulps of bf16.
const MAX_SLIGHT_ERROR: f64 = 1.0 / 16.0;
/// A cell that no index names has other bits.
const REWRITTEN_CELL: &[&str] = &["unnamed-changed", "zero-sign-lost", "nan-payload-lost"];
/// Rules among which one fault's failures are divided by the case that they meet.
const KINDS: &[&[&str]] = &[
    // Judges hold a number to an exact value where they can, and to a bound elsewhere.
    &["not-exact", "outside-bound", "wrong-sum", "broken-chain"],
    // An index that misses a NaN may land in the padding of a row.
    &["missed-nan", "out-of-range"],
    // Random streams that overlap.
    &["repeated-run", "correlated"],
    REWRITTEN_CELL,
];

/// The broken rule and, for an exception, its type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Symptom {
    pub rule: String,
    pub exception: String,
}

/// The exception type with which `line` starts, and those that it wraps, as a compiler's errors do.
fn leading_types(line: &str) -> Option<String> {
    let is_name = |word: &&str| {
        !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || "._".contains(it))
    };
    let mut words = line.split(':');
    let own = words.next().filter(is_name)?;
    let wrapped = words.map(str::trim_start).take_while(|it| is_name(it) && it.ends_with("Error"));
    Some(wrapped.fold(own.into(), |types, it| format!("{types}: {it}")))
}

/// The type of the exception in `message`. A traceback is indented, and the line after it is not.
fn exception(message: &str) -> String {
    let with_line_above = message.lines().skip(1).zip(message.lines());
    // A long traceback is abridged, which leaves only the end of the next line.
    let mut whole = with_line_above.filter(|&(_, above)| above != "[...]");
    whole.find_map(|(line, _)| leading_types(line)).unwrap_or_default()
}

/// Whether the wrong number has its leading digits right, as after a loss of precision. Whether
/// such a fault shows on some values is largely the luck of their rounding.
pub(crate) fn is_slight(failure: &Failure) -> bool {
    let Some(Witness::Within { low_bits, high_bits, .. }) = failure.witness else { return false };
    let got = failure.got.split(' ').next().and_then(|number| number.parse::<f64>().ok());
    let mut ends = [low_bits, high_bits].map(f64::from_bits).into_iter();
    got.is_some_and(|got| ends.any(|end| (got - end).abs() < MAX_SLIGHT_ERROR * end.abs()))
}

impl Symptom {
    pub fn of(failure: &Failure) -> Self {
        let exception = (failure.rule == "raised").then(|| exception(&failure.message));
        Self { rule: failure.rule.clone(), exception: exception.unwrap_or_default() }
    }

    fn is_of(&self, kind: &[&str]) -> bool {
        kind.contains(&self.rule.as_str())
    }

    /// Whether it is the same kind of wrong answer.
    pub fn is_like(&self, other: &Self) -> bool {
        self == other || KINDS.iter().any(|kind| self.is_of(kind) && other.is_of(kind))
    }

    /// Whether its fault is to touch a value that it should leave alone. That shows on whichever
    /// special value is there.
    pub fn shows_on_any_special(&self) -> bool {
        self.is_of(REWRITTEN_CELL) || self.rule == "read-c"
    }

    /// Whether a result of the right form came back, and only its values are wrong.
    pub fn is_wrong_value(&self) -> bool {
        const OTHERS: [&str; 8] = [
            "raised",
            Failure::CRASH,
            Failure::TIMEOUT,
            "no-result",
            "wrong-shape",
            "wrong-dtype",
            "input-changed",
            "guard-overwritten",
        ];
        !self.is_of(&OTHERS)
    }

    /// Whether the same fault may show as `other` once a feature is taken away.
    pub fn resembles(&self, other: &Self) -> bool {
        self == other || self.is_wrong_value() && other.is_wrong_value()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(
        "Traceback (most recent call last):\n  File \"a.py\"\nValueError: no: never",
        "ValueError"
    )]
    #[case(
        "Traceback (most recent call last):\n  File\n[...]\nargs\n  call()\nmine.Refusal",
        "mine.Refusal"
    )]
    #[case(
        "  File\nexc.InductorError: CompilationError: at 1:0:\nx",
        "exc.InductorError: CompilationError"
    )]
    #[case("  File\n^^^\nno type here", "")]
    fn the_exception_is_read_from_a_traceback(#[case] traceback: &str, #[case] expected: &str) {
        assert_eq!(exception(&format!("a valid call must not raise\n{traceback}")), expected);
    }
}
