//! The errors of every back end.

use super::launch::Kernel;
use crate::call::SubjectError;

/// Why a device did not do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DeviceError {
    /// The request names something that does not exist.
    #[error("{0}")]
    Usage(String),
    /// A device, library or compiler is missing or unusable. The text names the remedy.
    #[error("{0}")]
    Environment(String),
    /// An allocation failed, ours or a library's. The device still works.
    #[error("the device has no room for {0}")]
    OutOfMemory(String),
    /// One call returned an error status. The device still works.
    #[error("{0}")]
    Status(String),
    /// A library does not offer what one call asks for. The device still works.
    #[error("{0}")]
    Unsupported(String),
    /// A kernel faulted, and the device can run nothing more.
    #[error("{0}")]
    Lost(String),
}

impl DeviceError {
    /// The same error, where it ends a subject's run.
    pub(crate) fn fatal(self) -> SubjectError {
        match self {
            Self::Usage(words) => SubjectError::Usage(words),
            Self::Lost(words) => SubjectError::Lost(words),
            other => SubjectError::Environment(other.to_string()),
        }
    }

    pub(super) fn no_temporary_file(error: std::io::Error) -> Self {
        Self::Environment(format!(
            "cannot write a temporary file: {error}\nhint: set TMPDIR to a writable folder"
        ))
    }

    pub(super) fn no_room(bytes: usize) -> Self {
        Self::OutOfMemory(format!("{bytes} bytes"))
    }

    #[cfg(any(feature = "cuda", feature = "rocm"))]
    pub(super) fn no_room_in(function: &str) -> Self {
        Self::OutOfMemory(format!("what {function} allocates"))
    }

    /// For a launch that was refused with these `words`, by a device that still works.
    #[cfg(any(feature = "cuda", feature = "rocm"))]
    pub(super) fn no_launch(Kernel { entry, threads, shared_bytes }: &Kernel, words: &str) -> Self {
        Self::Environment(format!(
            "the GPU does not launch the kernel `{entry}`: {words}\n\
             hint: see whether the GPU is full; edited kernels and a compiler's code must fit blocks \
             of {threads} threads with {shared_bytes} bytes of shared memory"
        ))
    }

    pub(super) fn no_kernel(kernel: &Kernel) -> Self {
        Self::Environment(format!(
            "the compiled module has no kernel `{}`\n\
             hint: edited kernels must keep their entry points, and a compiler must export them",
            kernel.entry
        ))
    }
}
