//! Calls that look below an operation: at single instructions, and at sizes that no file holds.

pub use super::giant::Giant;

use super::{Extreme, Operation, Section};
use crate::tensor::{DType, Element, Tensor};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;

/// The calls that a variant takes. Variants of different kinds may share a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// The operation's own, and [`Probe::Promise`].
    Ordinary,
    /// [`Probe::Sweep`] and [`Probe::Inputs`].
    Sweep,
    /// [`Probe::MultiplyAdd`] and [`Probe::MultiplyAddFp8`].
    Unit,
    /// [`Probe::Huge`].
    Huge,
    /// [`Probe::Giant`]. No variant has this kind: an ordinary one may take these calls too.
    Giant,
}

/// One such call. `T` is as in [`Call`](super::Call).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "probe", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Probe<T = Tensor> {
    /// Compares an instruction with integer arithmetic, on the device.
    Sweep(Sweep),
    /// `a * b + c` by the matrix instruction alone. f32 factors are TF32.
    MultiplyAdd {
        /// `[m, k]`, of f16, bf16 or f32.
        a: T,
        /// `[k, n]`, in the same dtype.
        b: T,
        /// `[m, n]`, of f32.
        c: T,
    },
    /// An index reduction of a matrix that the device fills.
    Huge(Huge),
    /// Does nothing. From here on, equal calls must give equal bits, as the variant promises.
    Promise {
        /// Whose calls.
        operation: Operation,
    },
    /// Puts a whole range of f32 inputs to an operation, on the device.
    Inputs(Inputs),
    /// [`Self::MultiplyAdd`] with fp8 factors. It belongs to `scaled_matmul`.
    MultiplyAddFp8 {
        /// `[m, k]`, of any fp8 format.
        a: T,
        /// `[k, n]`, of any fp8 format.
        b: T,
        /// `[m, n]`, of f32.
        c: T,
    },
    /// An ordinary call, on operands that the subject makes by repeating rows.
    Giant(Giant<T>),
}

/// A range of f32 inputs, by their bits, for an operation of one element.
///
/// The result is an i64 matrix that sorts the inputs into bins. The operation's contract says how,
/// and what a row holds about its bin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inputs {
    pub(crate) operation: Operation,
    /// The type of the operation's result.
    pub(crate) element: Element,
    pub(crate) first: u64,
    pub(crate) count: u64,
}

impl Inputs {
    /// The shape of the result of a conversion.
    pub(crate) const BINS: [usize; 2] = [256, 2];

    /// How the device screens the range for an elementwise function.
    pub(crate) fn screen(&self) -> Screen {
        let run = self.count.div_ceil(Screen::MAX_RUNS).max(Screen::SHORTEST_RUN);
        Screen { inputs: self.first..self.first.saturating_add(self.count), run }
    }

    fn shape(&self) -> [usize; 2] {
        if self.operation == Operation::Convert { Self::BINS } else { self.screen().shape() }
    }

    fn validate(&self) -> Result<(), String> {
        let Self { operation, element, first, count } = *self;
        let last = first.saturating_add(count.wrapping_sub(1));
        if last >= 1 << 32 {
            return Err(format!("a sweep takes the bits of f32 inputs, not {count} from {first}"));
        }
        let is_unary = operation.signature().parameters.len() == 1;
        match operation.section() {
            Section::Convert if first >> 31 != last >> 31 => {
                Err(format!("this sweep takes inputs of one sign, not {count} from {first}"))
            }
            Section::Convert if element.fp8().is_some() => Ok(()),
            Section::Elementwise if is_unary && element == DType::F32.into() => Ok(()),
            _ => Err(format!("there is no sweep of {operation} to {element}")),
        }
    }
}

/// The inputs of an elementwise function, cut into runs.
///
/// The result has a row for each run: how many inputs were tried, the one whose result is furthest
/// from the device's f64 function, and the bits of those two results. A last row is for
/// [`Self::PLANTED`], in which the device spoils one result.
pub(crate) struct Screen {
    inputs: Range<u64>,
    /// The length of each run but the last.
    pub run: u64,
}

impl Screen {
    pub const COLUMNS: usize = 4;
    /// The inputs from 2 up, at which every function is finite and accurate.
    pub const PLANTED: Range<u64> = 0x4000_0000..0x4000_0000 + Self::SHORTEST_RUN;
    /// By how much the spoiled result is off.
    pub const PLANTED_ULPS: u64 = 256;
    /// Of all the inputs, that makes 16 runs in each binade.
    const MAX_RUNS: u64 = 8192;
    const SHORTEST_RUN: u64 = 1024;

    pub fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        let starts = self.inputs.clone().step_by(self.run as usize);
        starts.map(|start| start..self.inputs.end.min(start.saturating_add(self.run)))
    }

    pub fn shape(&self) -> [usize; 2] {
        [self.runs().count() + 1, Self::COLUMNS]
    }
}

/// What a sweep puts each of its 32-bit operands to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Swept {
    /// An atomic add of the low half to a cell that holds the high half.
    Add,
    /// The conversion from f32, to nearest even.
    Convert,
    /// The conversion from f32, to nearest with ties away from zero.
    ConvertAway,
}

/// A range of operands. The result is an i64 vector: the operands that were tried, how many were
/// wrong, the first of those, the bits that it gave, and the device's reference for each sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sweep {
    /// The instruction.
    pub swept: Swept,
    /// Of its result: f16, bf16, or for a conversion f32, which stands for TF32.
    pub dtype: DType,
    /// The first operand.
    pub first: u64,
    /// How many. The range lies below 2^32.
    pub count: u64,
}

impl Sweep {
    /// The elements of the result before the samples.
    pub const HEAD: usize = 4;
    /// The samples, by which the host verifies the device's reference.
    pub const SAMPLES: usize = 4096;

    /// The operand of sample `number`. The factor is a prime, so a short range is sampled whole.
    pub fn sample(&self, number: usize) -> u64 {
        self.first + number as u64 * 2_654_435_761 % self.count
    }
}

/// argmax or argmin along each row of a dense matrix, given by a fill rule and patches.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Huge {
    /// Which of the two.
    pub extreme: Extreme,
    /// Of the elements.
    pub dtype: DType,
    /// Rows and columns.
    pub shape: [usize; 2],
    /// The version of the fill rule: 1, for [`Self::filled`].
    pub rule: u32,
    /// Row-major positions, in rising order, with the values that replace the rule's.
    pub patches: Vec<(usize, i8)>,
}

impl Huge {
    /// The largest value of the fill rule. The smallest is 0.
    pub const FILL_TOP: i8 = 7;
    /// The most patches.
    pub const MOST_PATCHES: usize = 8;
    const MAX_ROWS: usize = 1 << 20;
    const MAX_ELEMENTS: usize = 1 << 36;

    /// What the rule puts at a row-major `position`.
    pub fn filled(position: usize) -> i8 {
        ((position as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 61) as i8
    }

    /// Rows times columns.
    pub fn elements(&self) -> usize {
        self.shape[0].saturating_mul(self.shape[1])
    }

    fn validate(&self) -> Result<(), String> {
        let Self { shape, rule, patches, .. } = self;
        if *rule != 1 {
            return Err(format!("this release does not know the fill rule {rule}"));
        }
        if shape[0] > Self::MAX_ROWS || !(1..=Self::MAX_ELEMENTS).contains(&self.elements()) {
            return Err(format!(
                "a filled matrix has 1 to 2^36 elements in up to 2^20 rows, not {shape:?}"
            ));
        }
        let inside = patches.last().is_none_or(|&(position, _)| position < self.elements());
        if patches.len() > Self::MOST_PATCHES || !inside || !patches.is_sorted_by(|a, b| a.0 < b.0)
        {
            return Err(format!(
                "a filled matrix has up to {} patches, inside it and in order",
                Self::MOST_PATCHES
            ));
        }
        Ok(())
    }
}

impl<T> Probe<T> {
    /// The variants that take it.
    pub fn kind(&self) -> Kind {
        match self {
            Self::Sweep(_) | Self::Inputs(_) => Kind::Sweep,
            Self::MultiplyAdd { .. } | Self::MultiplyAddFp8 { .. } => Kind::Unit,
            Self::Huge(_) => Kind::Huge,
            Self::Giant(_) => Kind::Giant,
            Self::Promise { .. } => Kind::Ordinary,
        }
    }

    /// `a`, `b` and `c`, if it is a probe of the matrix instruction.
    pub(crate) fn matrices(&self) -> Option<[&T; 3]> {
        match self {
            Self::MultiplyAdd { a, b, c } | Self::MultiplyAddFp8 { a, b, c } => Some([a, b, c]),
            _ => None,
        }
    }

    pub(super) fn operation(&self) -> Operation {
        match self {
            Self::Sweep(Sweep { swept: Swept::Add, .. }) => Operation::Atomics,
            Self::Sweep(_) | Self::MultiplyAdd { .. } => Operation::Matmul,
            Self::MultiplyAddFp8 { .. } => Operation::ScaledMatmul,
            Self::Huge(Huge { extreme: Extreme::Max, .. }) => Operation::Argmax,
            Self::Huge(Huge { extreme: Extreme::Min, .. }) => Operation::Argmin,
            Self::Giant(giant) => giant.block.operation().unwrap_or(Operation::Matmul),
            &Self::Promise { operation } | &Self::Inputs(Inputs { operation, .. }) => operation,
        }
    }

    pub(super) fn try_map<U, E>(
        &self,
        mut convert: impl FnMut(&'static str, &T) -> Result<U, E>,
    ) -> Result<Probe<U>, E> {
        Ok(match self {
            &Self::Sweep(sweep) => Probe::Sweep(sweep),
            Self::MultiplyAdd { a, b, c } => {
                Probe::MultiplyAdd { a: convert("a", a)?, b: convert("b", b)?, c: convert("c", c)? }
            }
            Self::MultiplyAddFp8 { a, b, c } => Probe::MultiplyAddFp8 {
                a: convert("a", a)?,
                b: convert("b", b)?,
                c: convert("c", c)?,
            },
            Self::Huge(huge) => Probe::Huge(huge.clone()),
            &Self::Giant(Giant { ref block, rows }) => {
                Probe::Giant(Giant { block: block.try_map(convert)?.into(), rows })
            }
            &Self::Promise { operation } => Probe::Promise { operation },
            &Self::Inputs(inputs) => Probe::Inputs(inputs),
        })
    }
}

impl Probe {
    /// The probe of the matrix instruction for the factors' format.
    pub(crate) fn multiply_add(a: Tensor, b: Tensor, c: Tensor) -> Self {
        match a.element().fp8() {
            Some(_) => Self::MultiplyAddFp8 { a, b, c },
            None => Self::MultiplyAdd { a, b, c },
        }
    }

    pub(super) fn dtype(&self) -> Option<DType> {
        match self {
            Self::Sweep(Sweep { dtype, .. }) | Self::Huge(Huge { dtype, .. }) => Some(*dtype),
            Self::MultiplyAdd { a, .. } => a.element().dtype(),
            Self::Inputs(_) | Self::MultiplyAddFp8 { .. } => Some(DType::F32),
            Self::Giant(giant) => giant.block.dtype(),
            Self::Promise { .. } => None,
        }
    }

    /// The type of its result, which is `None` for integers, and the shape.
    pub(super) fn result(&self) -> Option<(Option<Element>, Vec<usize>)> {
        match self {
            Self::Sweep(_) => Some((None, vec![Sweep::HEAD + Sweep::SAMPLES])),
            Self::MultiplyAdd { c, .. } | Self::MultiplyAddFp8 { c, .. } => {
                Some((Some(DType::F32.into()), c.shape().to_vec()))
            }
            Self::Huge(huge) => Some((None, vec![huge.shape[0]])),
            Self::Inputs(inputs) => Some((None, inputs.shape().into())),
            // A giant call has the results of its signature.
            Self::Promise { .. } | Self::Giant(_) => None,
        }
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        match self {
            &Self::Sweep(Sweep { swept, dtype, first, count }) => match (swept, dtype) {
                _ if count == 0 || first.saturating_add(count) > 1 << 32 => {
                    Err(format!("a sweep takes operands below 2^32, not {count} from {first}"))
                }
                (Swept::Add | Swept::Convert, DType::F16 | DType::Bf16)
                | (Swept::Convert | Swept::ConvertAway, DType::F32) => Ok(()),
                _ => Err(format!("there is no such sweep of {dtype}")),
            },
            Self::MultiplyAdd { a, b, c } | Self::MultiplyAddFp8 { a, b, c } => {
                let shapes = [a, b, c].map(Tensor::shape);
                let fits =
                    matches!(shapes, [[m, k], [depth, n], sums] if k == depth && sums == [*m, *n]);
                let is_taken = match (self, a.element().dtype()) {
                    (Self::MultiplyAdd { .. }, Some(DType::F16 | DType::Bf16 | DType::F32)) => {
                        a.element() == b.element()
                    }
                    (Self::MultiplyAdd { .. }, _) => false,
                    _ => [a, b].iter().all(|factor| factor.element().fp8().is_some()),
                };
                match fits && is_taken && c.element() == DType::F32.into() {
                    true => Ok(()),
                    false => Err("multiply_add takes [m, k] and [k, n] of f16, bf16, f32 or fp8, and [m, n] of f32".into()),
                }
            }
            Self::Huge(huge) => huge.validate(),
            Self::Giant(giant) => giant.validate(),
            Self::Inputs(inputs) => inputs.validate(),
            Self::Promise { .. } => Ok(()),
        }
    }

    /// As [`fmt::Display`] would, given the text of the `operands`.
    pub(super) fn show(&self, operands: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sweep(Sweep { swept, dtype, first, count }) => {
                let name = match swept {
                    Swept::Add => "adds",
                    Swept::Convert => "conversions",
                    Swept::ConvertAway => "conversions_away",
                };
                write!(f, "sweep_{name}({dtype}, {count} from {first:#010x})")
            }
            Self::MultiplyAdd { .. } | Self::MultiplyAddFp8 { .. } => {
                write!(f, "multiply_add({operands})")
            }
            Self::Huge(Huge { dtype, shape, rule, patches, .. }) => {
                let name = self.operation();
                write!(f, "{name}({dtype}{shape:?} by fill rule {rule} with {patches:?}, axis: 1)")
            }
            Self::Inputs(Inputs { operation, element, first, count }) => {
                write!(f, "sweep_{operation}({element}, {count} from {first:#010x})")
            }
            Self::Giant(giant) => write!(f, "{giant}"),
            Self::Promise { operation } => write!(f, "promise_same_bits({operation})"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::{Call, Case, SavedCase, Support};
    use rstest::rstest;

    fn sweep(first: u64, count: u64) -> Probe {
        Probe::Sweep(Sweep { swept: Swept::Add, dtype: DType::F16, first, count })
    }

    fn huge(rule: u32, patches: &[(usize, i8)]) -> Probe {
        let (extreme, dtype, patches) = (Extreme::Min, DType::F16, patches.to_vec());
        Probe::Huge(Huge { extreme, dtype, shape: [3, 1 << 31], rule, patches })
    }

    fn multiply_add(rows: usize) -> Probe {
        let one = |rows| Tensor::from_bits(DType::F32, &[rows, 1], &vec![0; rows]);
        Probe::MultiplyAdd { a: one(1), b: one(1), c: one(rows) }
    }

    #[rstest]
    #[case(sweep(1, u32::MAX.into()))]
    #[case(huge(1, &[(1 << 32, -9)]))]
    #[case(multiply_add(1))]
    #[case(Probe::Promise { operation: Operation::Expm })]
    fn a_probe_is_saved_whole_and_reaches_no_ordinary_variant(#[case] probe: Probe) {
        let call = Call::Probe(probe);
        assert!(Support::default().admit(&call).is_err());
        let saved = SavedCase { case: Case::new([call]), check: None, rule: None };
        assert_eq!(SavedCase::from_bytes("probe", &saved.to_bytes().unwrap()).unwrap(), saved);
    }

    #[rstest]
    #[case(sweep(0, 0), "below 2^32")]
    #[case(sweep(u64::MAX, 2), "below 2^32")]
    #[case(huge(2, &[]), "fill rule 2")]
    #[case(huge(1, &[(3 << 31, 0)]), "inside it")]
    #[case(multiply_add(2), "[m, n] of f32")]
    fn invalid_probes_say_why(#[case] probe: Probe, #[case] reason: &str) {
        assert!(probe.validate().unwrap_err().contains(reason));
    }
}
