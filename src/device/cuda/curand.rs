//! cuRAND's Philox generator, through its host API.

use super::driver::Context;
use super::search::{Search, Wanted};
use crate::device::library::functions;
use crate::device::{DeviceError, Uniform};
use cudarc::curand::sys::curandRngType_t as Generator;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

const WANTED: Wanted = Wanted {
    title: "cuRAND",
    stem: "libcurand",
    companion: "libcurand",
    function: "curandCreateGenerator",
    variable: "ULPWISE_CURAND",
    package: "nvidia-curand",
    own_release: Some(10),
};

type Handle = *mut c_void;

functions!(Functions {
    curandCreateGenerator(*mut Handle, Generator) -> c_int;
    curandDestroyGenerator(Handle) -> c_int;
    curandSetPseudoRandomGeneratorSeed(Handle, u64) -> c_int;
    curandSetGeneratorOffset(Handle, u64) -> c_int;
    curandGenerateUniform(Handle, u64, usize) -> c_int;
});

pub(super) struct Curand {
    functions: Functions,
    handle: Handle,
    context: Arc<Context>,
}

// SAFETY: cuRAND lets any thread use a generator, and each use takes `&mut self`.
unsafe impl Send for Curand {}

impl Curand {
    pub(super) fn find(search: &Search, context: &Arc<Context>) -> Result<Self, String> {
        let functions = search.find(&WANTED, |library, _| Functions::load(library))?;
        Ok(Self { functions, handle: null_mut(), context: context.clone() })
    }

    pub(super) fn draw(
        &mut self,
        Uniform { first, count, restart }: Uniform,
    ) -> Result<(), DeviceError> {
        self.context.bind()?;
        let Self { functions: curand, handle, context } = self;
        let check =
            |function, status| context.check(function, status, || format!("status {status}"));
        // SAFETY: the first call writes one handle, which the others get alive. `first` is the
        // device's pointer, which the host never follows.
        unsafe {
            if handle.is_null() {
                let philox = Generator::CURAND_RNG_PSEUDO_PHILOX4_32_10;
                check("curandCreateGenerator", (curand.curandCreateGenerator)(handle, philox))?;
            }
            if let Some(seed) = restart {
                let seeded = (curand.curandSetPseudoRandomGeneratorSeed)(*handle, seed);
                check("curandSetPseudoRandomGeneratorSeed", seeded)?;
                // Seeding does not rewind.
                check("curandSetGeneratorOffset", (curand.curandSetGeneratorOffset)(*handle, 0))?;
            }
            check("curandGenerateUniform", (curand.curandGenerateUniform)(*handle, first, count))
        }
    }
}

impl Drop for Curand {
    fn drop(&mut self) {
        if !self.handle.is_null() && self.context.synchronize().is_ok() {
            // SAFETY: the generator is alive, and is not used again.
            unsafe { (self.functions.curandDestroyGenerator)(self.handle) };
        }
    }
}
