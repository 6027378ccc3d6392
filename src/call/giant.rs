//! Calls on more elements than any file holds. The subject makes the operands from a small block,
//! and only a sample of each result comes back.

use super::extents::{Extent, dimensions};
use super::general::Argument;
use super::request::Call;
use super::rng::{Property, RngCall};
use super::signature::{Role, Type};
use crate::tensor::Tensor;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;

/// A call whose rows are independent, with its operands' rows repeated up to a giant number.
///
/// A row is one index of the first dimension. For a draw of random numbers it is one value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Giant<T = Tensor> {
    /// The call on one period of rows.
    pub(crate) block: Box<Call<T>>,
    pub(crate) rows: usize,
}

impl Giant {
    /// The most elements in an operand or a result.
    pub(crate) const MAX_ELEMENTS: usize = 1 << 33;
    /// The element offsets at which an int32 and a uint32 overflow.
    pub(crate) const LIMITS: [usize; 2] = [1 << 31, 1 << 32];
    const MAX_ROW_LENGTH: usize = 1 << 22;
    /// The sample has at least this many elements, and this many rows, on each side of a limit.
    const SAMPLED_ELEMENTS: usize = 1024;
    pub(crate) const SAMPLED_ROWS: usize = 4;

    pub(crate) fn new(block: Call, rows: usize) -> Self {
        Self { block: block.into(), rows }
    }

    pub(crate) fn is_draw(&self) -> bool {
        matches!(*self.block, Call::Rng(_))
    }

    /// The extent that the rows run along, which is the first of the result.
    pub(crate) fn extent(&self) -> Option<Extent> {
        let pattern = self.block.signature()?.results.first()?.shape?;
        if pattern.starts_with("...") {
            return Some(Extent::Leading(0));
        }
        Some(dimensions(pattern, self.block.forms().first()?.shape.len())?.first()?.1)
    }

    /// For each operand, the dimensions that run along the rows.
    fn dimensions_of_rows(&self) -> impl Iterator<Item = (&'static str, &Tensor, Vec<usize>)> {
        let extent = self.extent();
        self.block.arguments().into_iter().filter_map(move |(parameter, value)| {
            let x = value.tensor()?;
            let all = dimensions(parameter.shape?, x.shape().len())?;
            let own = (0..all.len()).filter(|&dim| Some(all[dim].1) == extent);
            Some((parameter.name, x, own.collect()))
        })
    }

    /// The operands whose rows are repeated. The others, such as a weight, stay as they are.
    pub(crate) fn repeated(&self) -> Vec<(&'static str, &Tensor)> {
        let with_rows = self.dimensions_of_rows().filter(|(.., dims)| !dims.is_empty());
        with_rows.map(|(name, x, _)| (name, x)).collect()
    }

    /// The elements in one row of each repeated operand and each result, and the bytes of one.
    fn row_sizes(&self) -> Vec<(usize, usize)> {
        let length = |shape: &[usize]| shape.iter().skip(1).product();
        let operands = self.repeated().into_iter();
        let operands = operands.map(|(_, x)| (length(x.shape()), x.element().size()));
        let results = self.block.forms().into_iter();
        let results = results.map(|it| (length(&it.shape), it.element.map_or(8, |own| own.size())));
        operands.chain(results).collect()
    }

    /// The elements in a row of its largest tensor.
    pub(crate) fn row_length(&self) -> usize {
        self.row_sizes().into_iter().map(|(length, _)| length).fold(1, usize::max)
    }

    /// The elements of its largest tensor.
    pub(crate) fn elements(&self) -> usize {
        self.rows.saturating_mul(self.row_length())
    }

    /// The bytes of the repeated operands and the results.
    pub(crate) fn bytes(&self) -> usize {
        let row: usize = self.row_sizes().into_iter().map(|(length, size)| length * size).sum();
        self.rows.saturating_mul(row)
    }

    /// The rows that come back, in order: those at both ends and about each of [`Self::LIMITS`].
    pub(crate) fn sample(&self) -> Vec<Range<usize>> {
        let (length, mut sample) = (self.row_length(), Vec::<Range<usize>>::new());
        let reach = Self::SAMPLED_ELEMENTS.div_ceil(length).max(Self::SAMPLED_ROWS);
        let limits = Self::LIMITS.into_iter().map(|limit| self.rows.min(limit / length));
        for mark in [0].into_iter().chain(limits).chain([self.rows]) {
            let rows = mark.saturating_sub(reach)..self.rows.min(mark.saturating_add(reach));
            match sample.last_mut() {
                Some(last) if rows.start <= last.end => last.end = rows.end,
                _ => sample.push(rows),
            }
        }
        sample
    }

    /// The ordinary call on just these `rows`.
    pub(crate) fn call_on(&self, rows: &[usize]) -> Call {
        let repeated = self.repeated();
        self.block.with_arguments(|parameter, _| {
            let (_, x) = repeated.iter().find(|(name, _)| *name == parameter.name)?;
            let of_block = Vec::from_iter(rows.iter().map(|row| row % x.shape()[0]));
            Some(x.select(0, &of_block).into())
        })
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        if matches!(*self.block, Call::Probe(_)) {
            return Err("a giant call cannot repeat a probe".into());
        }
        self.block.validate_form()?;
        if !self.has_independent_rows() {
            return Err("a giant call needs row-major operands whose rows are independent".into());
        }
        match (self.row_length(), self.elements()) {
            (..=Self::MAX_ROW_LENGTH, 1..=Self::MAX_ELEMENTS) => Ok(()),
            (length, _) => Err(format!(
                "a giant call has 1 to 2^33 elements in rows of up to 2^22, not {} rows of {length}",
                self.rows
            )),
        }
    }

    fn has_independent_rows(&self) -> bool {
        if let Call::Rng(call) = &*self.block {
            // Known answers are compared from the first value on, with none left out.
            return call.plan().is_some_and(|it| !matches!(it.property, Property::KnownAnswers(_)));
        }
        let joins_rows = self.block.arguments().into_iter().any(|(parameter, value)| {
            parameter.role == Role::Updated
                // A scale may be shared by several rows.
                || parameter.holds == Type::Fp8
                || parameter.holds == Type::Axis && matches!(value, Argument::None | Argument::Integer(0))
        });
        let is_by_rows = |(_, x, dims): (_, &Tensor, Vec<usize>)| {
            dims.is_empty() || dims == [0] && x.layout().dense_cells().is_some()
        };
        !joins_rows && !self.repeated().is_empty() && self.dimensions_of_rows().all(is_by_rows)
    }
}

impl fmt::Display for Giant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.rows;
        match *self.block {
            Call::Rng(RngCall::Uniform { dtype, .. }) => RngCall::uniform(rows, dtype).fmt(f),
            Call::Rng(RngCall::Randint { high, .. }) => RngCall::randint(rows, high).fmt(f),
            _ => {
                let names = Vec::from_iter(self.repeated().into_iter().map(|(name, _)| name));
                write!(f, "{} with {} repeated to {rows} rows", self.block, names.join(" and "))
            }
        }?;
        write!(f, ", judged at {:?}", self.sample())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::{Case, Operation, SavedCase, Support};
    use crate::tensor::DType;
    use rstest::rstest;

    fn zeros(shape: &[usize]) -> Argument {
        Tensor::from_bits(DType::F16, shape, &vec![0; shape.iter().product()]).into()
    }

    fn norm(n: usize) -> Call {
        Call::new(Operation::RmsNorm, [zeros(&[3, n]), zeros(&[n]), 0.5.into()])
    }

    #[test]
    fn the_sample_has_the_rows_at_the_ends_and_about_both_limits() {
        let (half, whole) = (1 << 19, 1 << 20);
        let sample = |rows| Giant::new(norm(4096), rows).sample();
        assert_eq!(sample(whole + 1), [0..4, half - 4..half + 4, whole - 4..whole + 1]);
        assert_eq!(sample(1000), [0..4, 996..1000]);
        assert_eq!(Vec::from_iter(sample(3).into_iter().flatten()), [0, 1, 2]);
    }

    #[test]
    fn it_is_saved_whole_and_reaches_only_a_subject_that_makes_giants() {
        let call = Call::from(Giant::new(norm(8), 1 << 29));
        let admits = |giant_elements| Support { giant_elements, ..Support::default() }.admit(&call);
        assert!(admits(None).is_err() && admits(Some(1 << 31)).is_err());
        assert_eq!(admits(Some(1 << 32)), Ok(()));
        let saved = SavedCase { case: Case::new([call]), check: None, rule: None };
        assert_eq!(SavedCase::from_bytes("giant", &saved.to_bytes().unwrap()).unwrap(), saved);
    }

    #[rstest]
    #[case(norm(8), 0, "not 0 rows of 8")]
    #[case(norm(8), usize::MAX, "1 to 2^33 elements")]
    #[case(Giant::new(norm(8), 9).into(), 9, "cannot repeat a probe")]
    #[case(Call::AllowTf32 { enabled: true }, 9, "independent")]
    #[case(Call::Rng(RngCall::ManualSeed { seed: 0 }), 9, "independent")]
    #[case(Call::new(Operation::Sum, [zeros(&[3, 2]), 0.into()]), 9, "independent")]
    #[case(Call::new(Operation::Sort, [zeros(&[3])]), 9, "independent")]
    #[case(Call::new(Operation::Expm, [zeros(&[3, 3])]), 9, "independent")]
    #[case(Call::new(Operation::Exp, [zeros(&[0, 3])]), 9, "independent")]
    fn an_invalid_one_says_why(#[case] block: Call, #[case] rows: usize, #[case] reason: &str) {
        assert!(Call::from(Giant::new(block, rows)).validate().unwrap_err().contains(reason));
    }
}
