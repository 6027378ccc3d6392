//! What the readers of reports, baselines and metric files share.

use crate::files::{decode_text, read_bytes, refusal};
use sha2::{Digest, Sha256};
use std::path::Path;

/// A file that cannot be used, with the cause and the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot read {name}: {problem}")]
pub struct InputError {
    /// The file, as it was named.
    pub(super) name: String,
    pub(super) problem: String,
}

impl InputError {
    pub(super) fn new(path: &Path, problem: impl ToString) -> Self {
        let problem = refusal(problem, "fix the file there, or write it again");
        Self { name: path.display().to_string(), problem }
    }
}

/// A file that was read, and which version of it.
#[derive(Clone, Debug)]
pub struct InputFile {
    pub(super) name: String,
    /// Of its bytes, as `sha256sum` prints it.
    pub(super) sha256: String,
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Reads the text at `path`, of at most 32 MiB, and passes it to `parse`.
pub(super) fn read<T>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<(T, InputFile), InputError> {
    const MAX_BYTES: u64 = 32 << 20;
    let (text, sha256) = read_bytes(path, MAX_BYTES)
        .map(|bytes| (decode_text(&bytes), sha256(&bytes)))
        .map_err(|error| InputError::new(path, format!("{error}\nhint: check its path")))?;
    let parsed = parse(&text).map_err(|problem| InputError::new(path, problem))?;
    Ok((parsed, InputFile { name: path.display().to_string(), sha256 }))
}
