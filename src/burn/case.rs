//! The case file of a mismatch that repeats. A round's data follows from its phase and its seed, so
//! the file holds no tensor.

use super::protocol::MIN_MEMORY;
use crate::files::{check_format, read_bytes, refusal};
use safetensors::SafeTensors;
use safetensors::tensor::TensorView;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::path::Path;

/// Not that of other cases, so that nothing takes this file for one of them.
const METADATA_KEY: &str = "ulpwise-burn";
const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 4096;

/// One round of one phase.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SavedRound {
    format: u32,
    pub(crate) check: String,
    pub(crate) seed: u64,
    /// What `--memory` was.
    pub(crate) memory: Option<usize>,
}

impl SavedRound {
    pub(super) fn bytes(check: &str, seed: u64, memory: Option<usize>) -> Vec<u8> {
        let round = Self { format: FORMAT, check: check.into(), seed, memory };
        let text = serde_json::to_string(&round).expect("it has string keys only");
        let tensors: [(&str, TensorView<'_>); 0] = [];
        safetensors::serialize(tensors, Some(HashMap::from([(METADATA_KEY.into(), text)])))
            .expect("it has no tensor that could be wrong")
    }

    /// `None` if the file at `path` is not the case of a burn.
    pub(crate) fn load(path: &Path) -> Option<Result<Self, String>> {
        // What is read from a pipe would be lost to the reader of other cases.
        let bytes = path.is_file().then(|| read_bytes(path, MAX_BYTES))?.ok()?;
        let (_, header) = SafeTensors::read_metadata(&bytes).ok()?;
        let round = Self::parse(header.metadata().as_ref()?.get(METADATA_KEY)?);
        Some(round.map_err(|problem| {
            let problem = refusal(problem, "take one from the cases/ folder of a report");
            format!("cannot read the case {}: {problem}", path.display())
        }))
    }

    fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let Version { format } = serde_json::from_str(text).map_err(|error| error.to_string())?;
        check_format(format, FORMAT)?;
        let round: Self = serde_json::from_str(text).map_err(|error| error.to_string())?;
        match round.memory {
            Some(..MIN_MEMORY) => Err(format!("its memory is below {MIN_MEMORY} bytes")),
            _ => Ok(round),
        }
    }
}
