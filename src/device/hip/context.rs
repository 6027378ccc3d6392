//! One GPU's memory and modules.
//!
//! All work goes to the null stream, as hipBLAS's does, and so runs in order.

use super::api::{self, Address, Opaque};
use super::runtime::Runtime;
use crate::device::{DeviceError, Launch, Memory, Module};
use std::ffi::{CString, c_int};
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::Arc;

/// The runtime, and the GPU that we use through it.
pub(super) struct Context {
    pub(super) runtime: Runtime,
    pub(super) ordinal: c_int,
}

fn lost((_, name): (c_int, String)) -> DeviceError {
    DeviceError::Lost(format!("the GPU reported {name}"))
}

pub(super) fn pointer(address: u64) -> Address {
    with_exposed_provenance_mut(address as usize)
}

impl Context {
    /// The runtime's functions, once this thread uses our GPU: each thread starts on the first.
    pub(super) fn bind(&self) -> Result<&api::Runtime, DeviceError> {
        // SAFETY: the call takes any number.
        self.expect(unsafe { (self.runtime.call.hipSetDevice)(self.ordinal) })?;
        Ok(&self.runtime.call)
    }

    pub(super) fn synchronize(&self) -> Result<&api::Runtime, DeviceError> {
        let hip = self.bind()?;
        // SAFETY: the call takes nothing.
        self.expect(unsafe { (hip.hipDeviceSynchronize)() })?;
        Ok(hip)
    }

    pub(super) fn free_bytes(&self) -> Result<usize, DeviceError> {
        let (hip, mut free, mut total) = (self.bind()?, 0, 0);
        // SAFETY: the call writes two sizes.
        self.expect(unsafe { (hip.hipMemGetInfo)(&mut free, &mut total) })?;
        Ok(free)
    }

    /// For a call that fails only if the device has.
    fn expect(&self, status: c_int) -> Result<(), DeviceError> {
        self.runtime.check(status).map_err(lost)
    }
}

pub(super) struct Allocation {
    address: u64,
    size: usize,
    context: Arc<Context>,
}

impl Allocation {
    /// Coarse-grained memory, on which the hardware's float atomics work.
    pub(super) fn new(context: &Arc<Context>, size: usize) -> Result<Self, DeviceError> {
        let (hip, mut first) = (context.bind()?, null_mut());
        // SAFETY: the call writes one pointer.
        match context.runtime.check(unsafe { (hip.hipMalloc)(&mut first, size) }) {
            Ok(()) => Ok(Self {
                address: first.expose_provenance() as u64,
                size,
                context: context.clone(),
            }),
            Err((api::hipErrorOutOfMemory, _)) => Err(DeviceError::no_room(size)),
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
        let (hip, to) = (self.context.bind()?, pointer(self.address));
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: the bytes fit, and the runtime has read them when it returns.
        self.context.expect(unsafe {
            (hip.hipMemcpy)(to, bytes.as_ptr().cast(), bytes.len(), api::hipMemcpyHostToDevice)
        })
    }

    fn read_at(&self, offset: usize, bytes: &mut [u8]) -> Result<(), DeviceError> {
        assert!(offset <= self.size && bytes.len() <= self.size - offset);
        let (hip, from) = (self.context.synchronize()?, pointer(self.address + offset as u64));
        if bytes.is_empty() {
            return Ok(());
        }
        // SAFETY: the allocation holds that many, and the runtime has written them when it returns.
        self.context.expect(unsafe {
            (hip.hipMemcpy)(
                bytes.as_mut_ptr().cast(),
                from,
                bytes.len(),
                api::hipMemcpyDeviceToHost,
            )
        })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Ok(hip) = self.context.bind() {
            // SAFETY: the allocation is alive, and is not used again. The call waits for the GPU.
            unsafe { (hip.hipFree)(pointer(self.address)) };
        }
    }
}

pub(super) struct LoadedModule {
    handle: Opaque,
    /// The runtime may read it until the module is unloaded.
    _image: Vec<u8>,
    context: Arc<Context>,
}

// SAFETY: HIP's API is thread-safe, and each use binds its thread to the GPU first.
unsafe impl Send for LoadedModule {}
// SAFETY: as for `Send`.
unsafe impl Sync for LoadedModule {}

impl LoadedModule {
    /// Loads a code object or a bundle of them, which messages call `name`.
    pub(super) fn new(
        context: &Arc<Context>,
        name: &str,
        image: Vec<u8>,
    ) -> Result<Self, DeviceError> {
        let (hip, mut handle) = (context.synchronize()?, null_mut());
        // SAFETY: the image is a compiler's whole output, and outlives the module.
        let status = unsafe { (hip.hipModuleLoadData)(&mut handle, image.as_ptr().cast()) };
        context.runtime.check(status).map_err(|(_, error)| {
            DeviceError::Environment(format!(
                "HIP cannot load the compiled {name}: {error}\n\
                 hint: the compiler must write a code object for this GPU, as `hipcc --genco` does, \
                 and be no newer than the runtime"
            ))
        })?;
        Ok(Self { handle, _image: image, context: context.clone() })
    }
}

impl Module for LoadedModule {
    fn launch(&self, Launch { kernel, mut table, jobs }: Launch<'_>) -> Result<(), DeviceError> {
        let (hip, mut function) = (self.context.bind()?, null_mut());
        let name =
            CString::new(kernel.entry.as_str()).map_err(|_| DeviceError::no_kernel(kernel))?;
        // The error may only echo a fault of an earlier kernel.
        let refused = |(_, words): (c_int, String)| match self.context.synchronize() {
            Ok(_) => DeviceError::no_launch(kernel, &words),
            Err(fault) => fault,
        };
        // SAFETY: the module is loaded while `self` lives, and the call writes one pointer.
        let status =
            unsafe { (hip.hipModuleGetFunction)(&mut function, self.handle, name.as_ptr()) };
        match self.context.runtime.check(status) {
            Err((api::hipErrorNotFound, _)) => return Err(DeviceError::no_kernel(kernel)),
            other => other.map_err(refused)?,
        }
        let blocks = jobs.iter().map(|job| job.blocks).sum();
        let (mut arguments, stream, extra) = ([(&raw mut table).cast()], null_mut(), null_mut());
        // SAFETY: `ENTRY` gives every kernel one pointer as its argument, copied by this call.
        #[rustfmt::skip]
        let status = unsafe {
            (hip.hipModuleLaunchKernel)(
                function, blocks, 1, 1, kernel.threads, 1, 1, kernel.shared_bytes,
                stream, arguments.as_mut_ptr(), extra,
            )
        };
        self.context.runtime.check(status).map_err(refused)
    }
}

impl Drop for LoadedModule {
    fn drop(&mut self) {
        if let Ok(hip) = self.context.synchronize() {
            // SAFETY: the module is loaded, none of its kernels runs, and it is not used again.
            unsafe { (hip.hipModuleUnload)(self.handle) };
        }
    }
}
