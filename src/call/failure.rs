//! The proof that a result is wrong. Judges write it; reports and reproducers read it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The authority on which a rule rests, which tells a user whom to argue with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Basis {
    /// IEEE 754, or a bound that follows from it.
    Ieee,
    /// The operation's definition: no implementation may answer otherwise.
    Definition,
    /// What the vendor's or the library's documentation promises.
    Documentation,
    /// A convention of ulpwise, where no standard decides.
    Convention,
}

/// A rule's stable name and its basis. Our judges make each failure [of](Failure::of) one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rule {
    pub name: &'static str,
    basis: Basis,
}

impl Rule {
    pub const fn ieee(name: &'static str) -> Self {
        Self { name, basis: Basis::Ieee }
    }

    pub const fn definition(name: &'static str) -> Self {
        Self { name, basis: Basis::Definition }
    }

    pub const fn documented(name: &'static str) -> Self {
        Self { name, basis: Basis::Documentation }
    }

    pub const fn convention(name: &'static str) -> Self {
        Self { name, basis: Basis::Convention }
    }
}

/// A rule that a result may break, and that rule as a sentence.
pub(crate) type Broken = (Rule, &'static str);

/// A broken rule, with what shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Failure {
    /// A stable name for the rule, such as `later-tie`. Shrinking, baselines and bisect keep to it.
    pub rule: String,
    /// What the rule rests on. Reports of release 0.1.0 do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
    /// The rule as a sentence, and how it was broken.
    pub message: String,
    /// The step of the case that broke it, from 0.
    pub step: usize,
    /// Where, for people: `result[3, 1]`. Empty if no one element shows it.
    #[serde(default)]
    pub place: String,
    /// What was expected there, with its bits if it is one value.
    #[serde(default)]
    pub expected: String,
    /// What came instead.
    #[serde(default)]
    pub got: String,
    /// The same in a form that a standalone reproducer can test.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness: Option<Witness>,
    /// Which of the call's results the witness is about, from 0.
    #[serde(default, skip_serializing_if = "is_first")]
    pub result: usize,
    /// Which elements are wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub map: Option<WrongMap>,
}

fn is_first(result: &usize) -> bool {
    *result == 0
}

/// A test on one step's output that every right result passes and this one does not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "test", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Witness {
    /// One element of the result (of `dst`, for `index_add`) lies in a closed range.
    Within {
        /// The element, in logical row-major order.
        position: usize,
        /// The bits of the lowest allowed value as an f64, since JSON has no infinity.
        low_bits: u64,
        /// The bits of the highest.
        high_bits: u64,
    },
    /// One element of the result (of `dst`, for `index_add`) is a NaN.
    IsNan {
        /// The element, in logical row-major order.
        position: usize,
    },
    /// Some elements of the result lie, together, within a Euclidean distance of these values.
    Near {
        /// The elements, in logical row-major order.
        positions: Vec<usize>,
        /// The bits of each one's exact value as an f64.
        exact_bits: Vec<u64>,
        /// The bits of the largest allowed distance as an f64.
        distance_bits: u64,
    },
    /// One index of the result is among these.
    OneOf {
        /// The element, in logical row-major order.
        position: usize,
        /// The allowed indices.
        indices: Vec<i64>,
    },
    /// One cell of an operand's buffer keeps its bits.
    CellKept {
        /// The operand's name.
        operand: String,
        /// The cell, counted from the start of the buffer.
        cell: usize,
    },
    /// The result has this shape, and the dtype that the operation promises.
    Form {
        /// The expected shape.
        shape: Vec<usize>,
    },
    /// The call returns.
    Returns,
    /// One element of the result has one of these bit patterns.
    Bits {
        /// The element, in logical row-major order.
        position: usize,
        /// The allowed patterns.
        patterns: Vec<u64>,
    },
    /// Two elements of the result have the same bits, or have not.
    Pair {
        /// The elements, in logical row-major order.
        positions: [usize; 2],
        /// Whether they must be the same or must differ.
        same: bool,
    },
}

impl Witness {
    /// The element at `position` lies from `low` to `high`.
    pub fn within(position: usize, low: f64, high: f64) -> Self {
        Self::Within { position, low_bits: low.to_bits(), high_bits: high.to_bits() }
    }

    /// The element at `position` has this value, any NaN standing for any other.
    pub fn equal(position: usize, value: f64) -> Self {
        if value.is_nan() { Self::IsNan { position } } else { Self::within(position, value, value) }
    }
}

/// The wrong elements of a result, on a grid small enough for any report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WrongMap {
    /// The result's shape.
    pub shape: Vec<usize>,
    /// How many elements are wrong.
    pub wrong: usize,
    /// The result with its leading dimensions stacked, a string a row: `#` covers a wrong element.
    pub grid: Vec<String>,
}

impl WrongMap {
    const MAX_ROWS: usize = 16;
    const MAX_COLUMNS: usize = 48;

    /// The map of the elements at `positions`, in logical row-major order.
    pub fn new(shape: &[usize], positions: &[usize]) -> Self {
        let width = shape.last().map_or(1, |&extent| extent.max(1));
        let height = (shape.iter().product::<usize>() / width).max(1);
        let (rows, columns) = (height.min(Self::MAX_ROWS), width.min(Self::MAX_COLUMNS));
        let mut grid = vec![vec!['.'; columns]; rows];
        for position in positions {
            grid[position / width * rows / height][position % width * columns / width] = '#';
        }
        let grid = grid.into_iter().map(String::from_iter).collect();
        Self { shape: shape.to_vec(), wrong: positions.len(), grid }
    }
}

impl Failure {
    /// The rule that a call breaks by ending its process or poisoning its context.
    pub(crate) const CRASH: &str = "crash";
    /// The rule that a call breaks by not returning in time.
    pub(crate) const TIMEOUT: &str = "timeout";

    /// Whether the call never returned, so that making it again costs a worker.
    pub(crate) fn is_fatal(&self) -> bool {
        [Self::CRASH, Self::TIMEOUT].contains(&self.rule.as_str())
    }

    pub(crate) fn is_timeout(&self) -> bool {
        self.rule == Self::TIMEOUT
    }

    /// A failure of `rule`. The step is filled in by the judge of the whole case.
    pub fn new(rule: &str, message: impl Into<String>) -> Self {
        Self {
            rule: rule.into(),
            basis: None,
            message: message.into(),
            step: 0,
            place: String::new(),
            expected: String::new(),
            got: String::new(),
            witness: None,
            result: 0,
            map: None,
        }
    }

    /// [`Self::new`] for a rule that states its basis, as each of ours must.
    pub(crate) fn of(rule: Rule, message: impl Into<String>) -> Self {
        Self { basis: Some(rule.basis), ..Self::new(rule.name, message) }
    }

    /// Names the element of `tensor` at `index` as the place.
    pub fn at(mut self, tensor: &str, index: &[usize]) -> Self {
        self.place = if index.is_empty() { tensor.into() } else { format!("{tensor}{index:?}") };
        self
    }

    /// Drops the place, the witness and the map, which are about a tensor that only the judge had.
    pub(crate) fn without_place(self) -> Self {
        Self { place: String::new(), witness: None, map: None, ..self }
    }

    /// Says what was expected and what came.
    pub fn values(self, expected: impl Into<String>, got: impl Into<String>) -> Self {
        Self { expected: expected.into(), got: got.into(), ..self }
    }

    /// Adds the test for a reproducer.
    pub fn witness(self, witness: Witness) -> Self {
        Self { witness: Some(witness), ..self }
    }

    /// Adds the map of the wrong elements, given in logical row-major order.
    pub fn wrong(self, shape: &[usize], positions: &[usize]) -> Self {
        Self { map: Some(WrongMap::new(shape, positions)), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_marks_wrong_elements_at_any_size() {
        assert_eq!(WrongMap::new(&[2, 3], &[1, 5]).grid, [".#.", "..#"]);
        assert_eq!(WrongMap::new(&[], &[0]).grid, ["#"]);
        let large = WrongMap::new(&[1000, 1000], &[999_999]);
        assert_eq!(large.grid.concat().find('#'), Some(16 * 48 - 1));
    }
}
