//! A loaded hipBLAS or hipBLASLt, and its handle.

use super::api::{self, Opaque};
use super::context::Context;
use super::search::{blas_library, version_in_name};
use crate::device::library::Loaded;
use crate::device::{Chip, DeviceError};
use std::ffi::c_int;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError};

type Create = unsafe extern "C" fn(*mut Opaque) -> c_int;
type Destroy = unsafe extern "C" fn(Opaque) -> c_int;

/// A handle, or null before the first use.
struct Handle(Opaque);

// SAFETY: the libraries let any thread use a handle, and a mutex keeps them apart.
unsafe impl Send for Handle {}

/// One of the two libraries, and our handle of it.
pub(super) struct Session {
    stem: &'static str,
    pub(super) file: PathBuf,
    create: Create,
    destroy: Destroy,
    handle: Mutex<Handle>,
    pub(super) context: Arc<Context>,
}

impl Session {
    /// Loads lib`stem`, which runs the kernels of the library `kernels_of`. `bind` finds its
    /// functions, and says which of them create and destroy a handle.
    pub(super) fn find<F>(
        context: &Arc<Context>,
        chip: &Chip,
        [stem, kernels_of]: [&'static str; 2],
        bind: impl FnOnce(Loaded) -> Result<(F, Create, Destroy), String>,
    ) -> Result<(F, Self), String> {
        let file = blas_library(&context.runtime.file, stem, kernels_of, &chip.architecture)?;
        let (functions, create, destroy) = Loaded::open(&file)
            .and_then(bind)
            .map_err(|problem| format!("cannot use {}: {problem}", file.display()))?;
        let (handle, context) = (Mutex::new(Handle(null_mut())), context.clone());
        Ok((functions, Self { stem, file, create, destroy, handle, context }))
    }

    pub(super) fn facts(&self) -> Vec<(String, String)> {
        let facts = [
            ("path", Some(self.file.display().to_string())),
            ("version", version_in_name(&self.file)),
        ];
        facts
            .into_iter()
            .filter_map(|(name, fact)| Some((format!("{}.{name}", self.stem), fact?)))
            .collect()
    }

    pub(super) fn check(&self, function: &str, status: c_int) -> Result<(), DeviceError> {
        let meaning = match status {
            api::HIPBLAS_STATUS_SUCCESS => return Ok(()),
            api::HIPBLAS_STATUS_NOT_INITIALIZED => "not initialized",
            api::HIPBLAS_STATUS_INVALID_VALUE => "invalid value",
            api::HIPBLAS_STATUS_EXECUTION_FAILED => "execution failed",
            api::HIPBLAS_STATUS_INTERNAL_ERROR => "internal error",
            api::HIPBLAS_STATUS_NOT_SUPPORTED => "not supported",
            api::HIPBLAS_STATUS_ARCH_MISMATCH => "not built for this GPU",
            _ => "see hipblasStatus_t",
        };
        // The status may only echo a fault of an earlier kernel.
        self.context.synchronize()?;
        Err(match status {
            api::HIPBLAS_STATUS_ALLOC_FAILED => DeviceError::no_room_in(function),
            _ => DeviceError::Status(format!("{function} returned {status} ({meaning})")),
        })
    }

    /// Calls `work` with the handle, which is made on first use since that is slow.
    pub(super) fn with_handle(
        &self,
        work: impl FnOnce(Opaque) -> Result<(), DeviceError>,
    ) -> Result<(), DeviceError> {
        self.context.bind()?;
        let mut handle = self.handle.lock().unwrap_or_else(PoisonError::into_inner);
        if handle.0.is_null() {
            let mut made = null_mut();
            // SAFETY: the call writes one handle, for the GPU that this thread is bound to.
            self.check(&format!("starting {}", self.stem), unsafe { (self.create)(&mut made) })?;
            handle.0 = made;
        }
        work(handle.0)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let handle = self.handle.get_mut().unwrap_or_else(PoisonError::into_inner).0;
        if !handle.is_null() && self.context.synchronize().is_ok() {
            // SAFETY: the handle is alive, and is not used again.
            unsafe { (self.destroy)(handle) };
        }
    }
}
