//! The closed set of calls.

use super::general::General;
use super::probe::{Kind, Probe};
use super::{Blocking, Extreme, Operation, rng::RngCall};
use crate::tensor::Tensor;
use serde::{Deserialize, Serialize};

/// One thing asked of a subject. `T` is a tensor, or what stands for one in a file or a pipe.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "call", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Call<T = Tensor> {
    /// argmax or argmin.
    ArgExtreme {
        /// Which of the two.
        extreme: Extreme,
        /// Rank 1 to 4.
        x: T,
        /// The reduced axis; `None` reduces the whole tensor in logical row-major order.
        axis: Option<usize>,
        /// One of the blocked layouts that the subject declares, if it declares any.
        blocking: Option<Blocking>,
    },
    /// `dst[index[i]] += values[i]`, in place.
    IndexAdd {
        /// One-dimensional, and never overlapping itself.
        dst: T,
        /// One-dimensional i64.
        index: T,
        /// As long as `index`, in the dtype of `dst`.
        values: T,
    },
    /// The product of two matrices, or of two batches of them.
    Matmul {
        /// `[m, k]` or `[batch, m, k]`.
        a: T,
        /// `[k, n]` or `[batch, k, n]`.
        b: T,
    },
    /// The exponential of a matrix, or of each in a batch.
    MatrixExp {
        /// `[n, n]` or `[batch, n, n]`.
        a: T,
    },
    /// Sets the subject's global TF32 switch, which is off at first.
    AllowTf32 {
        /// The new setting.
        enabled: bool,
    },
    /// Seeds the generator or draws from it.
    Rng(RngCall),
    /// Looks below an operation. Only a variant that declares its [`Kind`] takes it.
    Probe(Probe<T>),
    /// Any other operation.
    General(General<T>),
}

impl<T> Call<T> {
    /// The operation that the call belongs to; `None` for the TF32 switch.
    pub fn operation(&self) -> Option<Operation> {
        match self {
            Self::ArgExtreme { extreme: Extreme::Max, .. } => Some(Operation::Argmax),
            Self::ArgExtreme { extreme: Extreme::Min, .. } => Some(Operation::Argmin),
            Self::IndexAdd { .. } => Some(Operation::Atomics),
            Self::Matmul { .. } => Some(Operation::Matmul),
            Self::MatrixExp { .. } => Some(Operation::Expm),
            Self::Rng(_) => Some(Operation::Rng),
            Self::Probe(probe) => Some(probe.operation()),
            Self::General(general) => Some(general.operation),
            Self::AllowTf32 { .. } => None,
        }
    }

    /// The variants that take it.
    pub fn kind(&self) -> Kind {
        if let Self::Probe(probe) = self { probe.kind() } else { Kind::Ordinary }
    }

    /// The tensors that the call takes, with their names, in the order of its arguments.
    pub fn operands(&self) -> Vec<(&'static str, &T)> {
        match self {
            Self::ArgExtreme { x, .. } => vec![("x", x)],
            Self::IndexAdd { dst, index, values } => {
                vec![("dst", dst), ("index", index), ("values", values)]
            }
            Self::Matmul { a, b } => vec![("a", a), ("b", b)],
            Self::MatrixExp { a } => vec![("a", a)],
            Self::Probe(Probe::MultiplyAdd { a, b, c } | Probe::MultiplyAddFp8 { a, b, c }) => {
                vec![("a", a), ("b", b), ("c", c)]
            }
            Self::Probe(Probe::Giant(giant)) => giant.block.operands(),
            Self::General(general) => general
                .named()
                .filter_map(|(name, own)| Some((name, own.map(|x| x).tensor()?)))
                .collect(),
            Self::AllowTf32 { .. } | Self::Rng(_) | Self::Probe(_) => Vec::new(),
        }
    }

    /// The same call with each operand converted, in the order of [`Self::operands`].
    pub fn try_map<U, E>(
        &self,
        mut convert: impl FnMut(&'static str, &T) -> Result<U, E>,
    ) -> Result<Call<U>, E> {
        Ok(match self {
            &Self::ArgExtreme { extreme, ref x, axis, blocking } => {
                Call::ArgExtreme { extreme, x: convert("x", x)?, axis, blocking }
            }
            Self::IndexAdd { dst, index, values } => Call::IndexAdd {
                dst: convert("dst", dst)?,
                index: convert("index", index)?,
                values: convert("values", values)?,
            },
            Self::Matmul { a, b } => Call::Matmul { a: convert("a", a)?, b: convert("b", b)? },
            Self::MatrixExp { a } => Call::MatrixExp { a: convert("a", a)? },
            &Self::AllowTf32 { enabled } => Call::AllowTf32 { enabled },
            Self::Rng(call) => Call::Rng(call.clone()),
            Self::Probe(probe) => Call::Probe(probe.try_map(convert)?),
            Self::General(general) => Call::General(general.try_map(convert)?),
        })
    }

    /// [`Self::try_map`] for a conversion that cannot fail.
    pub fn map<U>(&self, mut convert: impl FnMut(&'static str, &T) -> U) -> Call<U> {
        let Ok(call) =
            self.try_map(|name, operand| Ok::<_, std::convert::Infallible>(convert(name, operand)));
        call
    }
}

impl Call {
    /// The number of input elements; for a draw, the number of values drawn.
    pub fn elements(&self) -> usize {
        match self {
            Self::Rng(call) => call.draws().map_or(0, |(_, n)| n),
            Self::Probe(Probe::Sweep(sweep)) => sweep.count as usize,
            Self::Probe(Probe::Inputs(inputs)) => inputs.count as usize,
            Self::Probe(Probe::Huge(huge)) => huge.elements(),
            Self::Probe(Probe::Giant(giant)) => giant.elements(),
            _ => self.operands().iter().map(|(_, tensor)| tensor.elements()).sum(),
        }
    }
}
