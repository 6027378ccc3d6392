//! Calls on a subject's random number generator.

use crate::tensor::DType;
use serde::{Deserialize, Serialize};
use std::fmt;

/// One call on the generator.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "function", rename_all = "snake_case")]
#[non_exhaustive]
pub enum RngCall {
    /// Restarts the stream.
    ManualSeed {
        /// Any 64 bits.
        seed: u64,
    },
    /// Draws values in [0, 1).
    Uniform {
        /// How many.
        n: usize,
        /// A floating-point dtype.
        dtype: DType,
    },
    /// Draws i64 values in [0, `high`).
    Randint {
        /// How many.
        n: usize,
        /// From 1 to 2^62.
        high: u64,
    },
}

impl RngCall {
    /// The dtype and the number of the values drawn; `None` if the call draws nothing.
    pub fn draws(&self) -> Option<(DType, usize)> {
        match *self {
            Self::ManualSeed { .. } => None,
            Self::Uniform { n, dtype, .. } => Some((dtype, n)),
            Self::Randint { n, .. } => Some((DType::I64, n)),
        }
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        match *self {
            Self::Uniform { dtype, .. } if dtype.format().is_none() => {
                Err(format!("uniform draws floats, not {dtype}"))
            }
            Self::Randint { high, .. } if !(1..=1 << 62).contains(&high) => {
                Err(format!("randint needs a limit from 1 to 2^62, not {high}"))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for RngCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ManualSeed { seed } => write!(f, "manual_seed({seed})"),
            Self::Uniform { n, dtype, .. } => write!(f, "uniform({n}, {dtype})"),
            Self::Randint { n, high, .. } => write!(f, "randint({n}, {high})"),
        }
    }
}
