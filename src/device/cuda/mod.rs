//! NVIDIA GPUs. The driver, NVRTC, cuBLAS and cuRAND are all loaded at run time.

mod arguments;
mod cublas;
mod cublaslt;
mod curand;
mod driver;
mod gpu;
mod nvml;
mod nvrtc;
mod ptx;
mod search;

pub use ptx::export_ptx;

use super::backend::{BackEnd, BareDevice};
use super::blas::offered;
use super::compiler::{Compiler, Toolchain};
use super::{
    Blas, Capacity, Chip, Device, DeviceError, DeviceName, DeviceOptions, Identity, Memory, Module,
    Ordinal, Sensors, Staging, Uniform,
};
use cublas::Cublas;
use curand::Curand;
use driver::{Allocation, Context, LoadedModule, Pinned, words};
use gpu::{Driver, Gpu};
use nvrtc::Nvrtc;
use ptx::Exported;
use search::Search;
use std::sync::{Arc, Mutex, PoisonError};

pub(super) const BACK_END: BackEnd = BackEnd {
    maker: "NVIDIA",
    name: DeviceName::Cuda,
    is_fitted: || gpu::is_fitted("/".as_ref()),
    count: |_| Ok(Driver::start()?.gpus),
    open: |ordinal, options| Ok(Box::new(Cuda::open(ordinal, options)?)),
    open_bare,
};

/// Compiles `source` to a cubin for this compute `capability`, with no GPU and no cache.
pub fn compile_with_nvrtc(
    name: &str,
    source: &str,
    capability: u32,
) -> Result<Vec<u8>, DeviceError> {
    let nvrtc = Nvrtc::find(&Search::new(u32::MAX, None), capability)?;
    nvrtc.compile(name, source, &Chip::nvidia(capability).target_of(source))
}

struct Cuda {
    ordinal: usize,
    gpu: Gpu,
    chip: Chip,
    toolchain: Toolchain,
    /// Whether NVRTC is the compiler, and the driver is new enough to read its PTX.
    reads_ptx: bool,
    /// Whether exported PTX stands in for the compiler.
    exported: bool,
    cublas: Result<Cublas, String>,
    /// Looked for on first use, since the quick profile has none.
    curand: Mutex<Option<Result<Curand, String>>>,
    search: Search,
    context: Arc<Context>,
}

fn start(ordinal: usize) -> Result<(Driver, Gpu, Arc<Context>), DeviceError> {
    let driver = Driver::start().map_err(DeviceError::Environment)?;
    if ordinal >= driver.gpus {
        return Err(DeviceError::Environment(format!(
            "there is no cuda:{ordinal}: the last GPU is cuda:{}\n\
                 hint: `ulpwise devices` lists them",
            driver.gpus - 1
        )));
    }
    let unusable = |error| {
        DeviceError::Environment(format!(
            "cannot open cuda:{ordinal}: {}\n\
                 hint: `nvidia-smi` shows whether the GPU is full, in exclusive use or in error",
            words(error)
        ))
    };
    let gpu = driver.gpu(ordinal).map_err(unusable)?;
    let context = Context::retain(gpu.device).map_err(unusable)?;
    Ok((driver, gpu, context))
}

fn open_bare(ordinal: usize, _: &DeviceOptions) -> Result<BareDevice, DeviceError> {
    let (_, Gpu { name: description, capability, facts, .. }, context) = start(ordinal)?;
    let name = DeviceName::Cuda(Ordinal::One(ordinal)).to_string();
    Ok(BareDevice {
        identity: Identity { name, description, facts, ..Identity::default() },
        architecture: Chip::nvidia(capability).architecture,
        allocate: Box::new(move |bytes| Ok(Box::new(Allocation::new(&context, bytes)?))),
    })
}

impl Cuda {
    fn open(ordinal: usize, options: &DeviceOptions) -> Result<Self, DeviceError> {
        let (driver, gpu, context) = start(ordinal)?;
        let search = Search::new(driver.release_for(gpu.capability), options.python.as_deref());
        let mut reads_ptx = false;
        let nvrtc = || {
            Nvrtc::find(&search, gpu.capability)
                .inspect(|nvrtc| reads_ptx = nvrtc.version() <= driver.version)
        };
        let folder = Exported::chosen().filter(|_| options.compiler.is_none());
        let exported = folder.is_some();
        let toolchain = match folder {
            Some(folder) => Toolchain::choose(options, "cu", || Ok(folder)),
            None => Toolchain::choose(options, "cu", nvrtc),
        }?;
        // Exported PTX was made without the vendor's headers.
        let nvrtc = toolchain.library().filter(|_| !exported);
        let chip = Chip::nvidia(gpu.capability).with_vendor_atomics(nvrtc.as_deref());
        let cublas = match Cublas::find(&search, &context) {
            Err(why) if cublas::WANTED.chosen().is_some() => {
                return Err(DeviceError::Environment(why));
            }
            found => found,
        };
        Ok(Self {
            ordinal,
            chip,
            gpu,
            toolchain,
            reads_ptx,
            exported,
            cublas,
            curand: Mutex::new(None),
            search,
            context,
        })
    }
}

impl Device for Cuda {
    fn chip(&self) -> &Chip {
        &self.chip
    }

    fn identity(&self) -> Identity {
        let mut facts = self.gpu.facts.clone();
        facts.extend(self.toolchain.facts());
        facts.extend(self.cublas.iter().flat_map(Cublas::facts));
        Identity {
            name: DeviceName::Cuda(Ordinal::One(self.ordinal)).to_string(),
            description: self.gpu.name.clone(),
            simulated: false,
            facts,
            notices: self.cublas.as_ref().err().into_iter().cloned().collect(),
        }
    }

    fn compile(&self, name: &str, source: &str) -> Result<Box<dyn Module>, DeviceError> {
        let image = self.toolchain.build(name, source, &self.chip.target_of(source))?;
        let image = if self.exported { ptx::unseen(image) } else { image };
        Ok(Box::new(LoadedModule::new(&self.context, name, image)?))
    }

    fn has_driver_compiler(&self) -> bool {
        self.reads_ptx
    }

    fn compile_in_driver(&self, name: &str, source: &str) -> Result<Box<dyn Module>, DeviceError> {
        let ptx = self.toolchain.build(name, source, &ptx::target(&self.chip.target_of(source)))?;
        Ok(Box::new(LoadedModule::new(&self.context, name, ptx::unseen(ptx))?))
    }

    fn uniform(&self, draw: Uniform) -> Result<(), DeviceError> {
        let mut slot = self.curand.lock().unwrap_or_else(PoisonError::into_inner);
        match slot.get_or_insert_with(|| Curand::find(&self.search, &self.context)) {
            Ok(curand) => curand.draw(draw),
            Err(why) if curand::WANTED.chosen().is_some() => {
                Err(DeviceError::Environment(why.clone()))
            }
            Err(why) => Err(DeviceError::Unsupported(why.clone())),
        }
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>, DeviceError> {
        Ok(Box::new(Allocation::new(&self.context, bytes)?))
    }

    fn staging(&self, bytes: usize) -> Staging {
        match Pinned::new(&self.context, bytes) {
            Some(pinned) => Box::new(pinned),
            None => Box::new(vec![0; bytes]),
        }
    }

    fn capacity(&self) -> Result<Capacity, DeviceError> {
        Ok(Capacity { sms: self.gpu.sms, free_bytes: self.context.free_bytes()? })
    }

    fn sensors(&self) -> Result<Sensors, String> {
        nvml::sensors(&self.gpu.facts)
    }

    fn blas(&self) -> Result<&dyn Blas, String> {
        offered(&self.cublas)
    }

    fn blas_lt(&self) -> Result<&dyn Blas, String> {
        self.blas()?;
        Ok(self.cublas.as_ref()?.lt.as_ref()?)
    }
}
