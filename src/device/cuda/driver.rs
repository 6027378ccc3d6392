//! The context, its memory and its modules, through cudarc's driver API.
//!
//! All work goes to the default stream, as cuBLAS's does, and so runs in order.

use crate::device::{DeviceError, Launch, Memory, Module};
use cudarc::cublas::sys::cublasStatus_t;
use cudarc::driver::{DriverError, result, sys};
use std::ffi::CString;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// The error's name and the driver's words for it.
pub(super) fn words(error: DriverError) -> String {
    match (error.error_name(), error.error_string()) {
        (Ok(name), Ok(text)) => format!("{} ({})", name.to_string_lossy(), text.to_string_lossy()),
        _ => format!("CUDA error {}", error.0 as u32),
    }
}

/// After a kernel's fault every call fails, and only a new process gets a sound context.
fn lost(error: DriverError) -> DeviceError {
    DeviceError::Lost(format!("the GPU reported {}", words(error)))
}

/// A GPU's primary context, which cuBLAS uses too.
pub(super) struct Context {
    device: sys::CUdevice,
    handle: sys::CUcontext,
}

// SAFETY: the driver's API is thread-safe, and each use binds the context to its thread first.
unsafe impl Send for Context {}
// SAFETY: as for `Send`.
unsafe impl Sync for Context {}

impl Context {
    pub(super) fn retain(device: sys::CUdevice) -> Result<Arc<Self>, DriverError> {
        // SAFETY: the driver handed out the device.
        Ok(Arc::new(Self { device, handle: unsafe { result::primary_ctx::retain(device) }? }))
    }

    pub(super) fn bind(&self) -> Result<(), DeviceError> {
        // SAFETY: the context is retained while `self` lives.
        unsafe { result::ctx::set_current(self.handle) }.map_err(lost)
    }

    pub(super) fn synchronize(&self) -> Result<(), DeviceError> {
        self.bind()?;
        result::ctx::synchronize().map_err(lost)
    }

    pub(super) fn free_bytes(&self) -> Result<usize, DeviceError> {
        self.bind()?;
        result::mem_get_info().map(|(free, _)| free).map_err(lost)
    }

    /// The error, unless the `status` of a library's `function` is 0.
    pub(super) fn check(
        &self,
        function: &str,
        status: i32,
        name: impl FnOnce() -> String,
    ) -> Result<(), DeviceError> {
        if status == 0 {
            return Ok(());
        }
        // The status may only echo a fault of an earlier kernel.
        self.synchronize()?;
        Err(DeviceError::Status(format!("{function} returned {}", name())))
    }

    /// The same for cuBLAS and cuBLASLt, to which a full GPU is no fault of the product.
    pub(super) fn check_blas(
        &self,
        function: &str,
        status: i32,
        name: impl FnOnce() -> String,
    ) -> Result<(), DeviceError> {
        if status == cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED as i32 {
            self.synchronize()?;
            return Err(DeviceError::no_room_in(function));
        }
        self.check(function, status, name)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: it was retained once, and all that lives in it holds an `Arc` of it.
        let _ = unsafe { result::primary_ctx::release(self.device) };
    }
}

pub(super) struct Allocation {
    address: u64,
    size: usize,
    context: Arc<Context>,
}

impl Allocation {
    pub(super) fn new(context: &Arc<Context>, size: usize) -> Result<Self, DeviceError> {
        context.bind()?;
        // SAFETY: the memory is the device's, and reaches the host only as bytes.
        match unsafe { result::malloc_sync(size) } {
            Ok(address) => Ok(Self { address, size, context: context.clone() }),
            Err(DriverError(sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                Err(DeviceError::no_room(size))
            }
            Err(error) => Err(lost(error)),
        }
    }
}

impl Memory for Allocation {
    fn address(&self) -> u64 {
        self.address
    }

    fn size(&self) -> usize {
        self.size
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), DeviceError> {
        assert!(bytes.len() <= self.size);
        if bytes.is_empty() {
            return Ok(());
        }
        self.context.bind()?;
        // SAFETY: the bytes fit, and the driver has read them when it returns.
        unsafe { result::memcpy_htod_sync(self.address, bytes) }.map_err(lost)
    }

    fn read_at(&self, offset: usize, bytes: &mut [u8]) -> Result<(), DeviceError> {
        assert!(offset <= self.size && bytes.len() <= self.size - offset);
        self.context.synchronize()?;
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: the allocation holds that many, and the driver has written them when it returns.
        unsafe { result::memcpy_dtoh_sync(bytes, self.address + offset as u64) }.map_err(lost)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.context.bind().is_ok() {
            // SAFETY: the allocation is alive, and is not used again.
            let _ = unsafe { result::free_sync(self.address) };
        }
    }
}

/// Page-locked host memory, which the GPU copies without the driver's own buffer in between.
pub(super) struct Pinned {
    bytes: *mut [u8],
    context: Arc<Context>,
}

impl Pinned {
    /// `None` if the system will not lock so much.
    pub(super) fn new(context: &Arc<Context>, size: usize) -> Option<Self> {
        context.bind().ok()?;
        // SAFETY: the memory is cleared before it is read.
        let start = unsafe { result::malloc_host(size.max(1), 0) }.ok()?.cast::<u8>();
        // SAFETY: the allocation holds that many.
        unsafe { start.write_bytes(0, size) };
        Some(Self {
            bytes: std::ptr::slice_from_raw_parts_mut(start, size),
            context: context.clone(),
        })
    }
}

impl Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised and ours, and every copy has ended when it returns.
        unsafe { &*self.bytes }
    }
}

impl DerefMut for Pinned {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `self` is borrowed alone.
        unsafe { &mut *self.bytes }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if self.context.bind().is_ok() {
            // SAFETY: the allocation is alive, and is not used again.
            let _ = unsafe { result::free_host(self.bytes.cast()) };
        }
    }
}

pub(super) struct LoadedModule {
    handle: sys::CUmodule,
    context: Arc<Context>,
}

// SAFETY: as for `Context`.
unsafe impl Send for LoadedModule {}
// SAFETY: as for `Context`.
unsafe impl Sync for LoadedModule {}

impl LoadedModule {
    /// Loads PTX, a cubin or a fat binary, which messages call `name`.
    pub(super) fn new(
        context: &Arc<Context>,
        name: &str,
        mut image: Vec<u8>,
    ) -> Result<Self, DeviceError> {
        context.synchronize()?;
        image.push(0);
        // SAFETY: the image is a compiler's whole output, and if it is text it ends in NUL.
        let loaded = unsafe { result::module::load_data(image.as_ptr().cast()) };
        let handle = loaded.map_err(|error| {
            let hint = match error.0 {
                sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => "`nvidia-smi` shows what fills the GPU",
                sys::CUresult::CUDA_ERROR_JIT_COMPILER_NOT_FOUND => {
                    "install the driver's libnvidia-ptxjitcompiler, or mount it into the container"
                }
                _ => {
                    "the compiler must write PTX or a cubin for this GPU, and be no newer than \
                     the driver allows"
                }
            };
            let error = words(error);
            DeviceError::Environment(format!(
                "the driver cannot load the compiled {name}: {error}\nhint: {hint}"
            ))
        })?;
        Ok(Self { handle, context: context.clone() })
    }
}

impl Module for LoadedModule {
    fn launch(&self, Launch { kernel, mut table, jobs }: Launch<'_>) -> Result<(), DeviceError> {
        self.context.bind()?;
        let name =
            CString::new(kernel.entry.as_str()).map_err(|_| DeviceError::no_kernel(kernel))?;
        // The error may only echo a fault of an earlier kernel.
        let refused = |error| match self.context.synchronize() {
            Ok(()) => DeviceError::no_launch(kernel, &words(error)),
            Err(fault) => fault,
        };
        // SAFETY: the module is loaded while `self` lives.
        let function = match unsafe { result::module::get_function(self.handle, name) } {
            Err(DriverError(sys::CUresult::CUDA_ERROR_NOT_FOUND)) => {
                return Err(DeviceError::no_kernel(kernel));
            }
            other => other.map_err(refused)?,
        };
        let grid = (jobs.iter().map(|job| job.blocks).sum(), 1, 1);
        let (block, stream) = ((kernel.threads, 1, 1), result::stream::null());
        let arguments = &mut [(&raw mut table).cast()];
        // SAFETY: `ENTRY` gives every kernel one pointer as its argument, copied by this call.
        unsafe {
            result::launch_kernel(function, grid, block, kernel.shared_bytes, stream, arguments)
        }
        .map_err(refused)
    }
}

impl Drop for LoadedModule {
    fn drop(&mut self) {
        if self.context.synchronize().is_ok() {
            // SAFETY: the module is loaded, none of its kernels runs, and it is not used again.
            let _ = unsafe { result::module::unload(self.handle) };
        }
    }
}
