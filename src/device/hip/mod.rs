//! AMD GPUs. HIP's runtime, hiprtc, hipBLAS and hipBLASLt are all loaded at run time.

mod api;
mod blas;
mod blaslt;
mod context;
mod fine_grained;
mod hiprtc;
mod hwmon;
mod runtime;
mod search;
mod session;

use super::backend::{BackEnd, BareDevice};
use super::blas::offered;
use super::compiler::{Compiler, Toolchain};
use super::library::{constants, functions};
use super::{
    Blas, Capacity, Chip, Device, DeviceError, DeviceName, DeviceOptions, Identity, Memory, Module,
    Ordinal, Sensors,
};
use blas::Hipblas;
use blaslt::HipblasLt;
use context::{Allocation, Context, LoadedModule};
use hiprtc::Hiprtc;
use runtime::{Gpu, Runtime};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

pub(super) const BACK_END: BackEnd = BackEnd {
    maker: "AMD",
    name: DeviceName::Rocm,
    is_fitted: || super::fitted::has_amd_gpu("/".as_ref()),
    count: |options| Runtime::find(options.python.as_deref())?.start(),
    open: |ordinal, options| Ok(Box::new(Hip::open(ordinal, options)?)),
    open_bare,
};

/// Compiles `source` with the hiprtc beside the file `runtime`, with no GPU and no cache.
pub fn compile_with_hiprtc(
    runtime: &Path,
    name: &str,
    source: &str,
    architecture: &str,
) -> Result<Vec<u8>, DeviceError> {
    Hiprtc::of(runtime)?.compile(name, source, architecture)
}

struct Hip {
    gpu: Gpu,
    chip: Chip,
    toolchain: Toolchain,
    hipblas: Result<Hipblas, String>,
    hipblaslt: Result<HipblasLt, String>,
    context: Arc<Context>,
}

fn start(ordinal: usize, python: Option<&Path>) -> Result<(Gpu, Arc<Context>), DeviceError> {
    let runtime = Runtime::find(python).map_err(DeviceError::Environment)?;
    let gpus = runtime.start().map_err(DeviceError::Environment)?;
    if ordinal >= gpus {
        return Err(DeviceError::Environment(format!(
            "there is no rocm:{ordinal}: the last GPU is rocm:{}\n\
                 hint: `ulpwise devices` lists them",
            gpus - 1
        )));
    }
    let unusable = |why: String| {
        DeviceError::Environment(format!(
            "cannot open rocm:{ordinal}: {why}\n\
                 hint: `rocm-smi` shows whether the GPU is full or in error"
        ))
    };
    let context = Arc::new(Context { runtime, ordinal: ordinal as i32 });
    let gpu = context.runtime.gpu(context.ordinal).map_err(unusable)?;
    context.synchronize().map_err(|error| unusable(error.to_string()))?;
    Ok((gpu, context))
}

fn open_bare(ordinal: usize, options: &DeviceOptions) -> Result<BareDevice, DeviceError> {
    let (Gpu { name: description, architecture, lanes, facts, .. }, context) =
        start(ordinal, options.python.as_deref())?;
    let name = DeviceName::Rocm(Ordinal::One(ordinal)).to_string();
    Ok(BareDevice {
        identity: Identity { name, description, facts, ..Identity::default() },
        architecture: Chip::amd(&architecture, lanes).architecture,
        allocate: Box::new(move |bytes| Ok(Box::new(Allocation::new(&context, bytes)?))),
    })
}

impl Hip {
    fn open(ordinal: usize, options: &DeviceOptions) -> Result<Self, DeviceError> {
        let (gpu, context) = start(ordinal, options.python.as_deref())?;
        let toolchain = Toolchain::choose(options, "hip", || Hiprtc::of(&context.runtime.file))?;
        let chip = Chip::amd(&gpu.architecture, gpu.lanes);
        let chip = chip.with_vendor_atomics(toolchain.library().as_deref());
        let (hipblas, hipblaslt) =
            (Hipblas::find(&context, &chip), HipblasLt::find(&context, &chip));
        Ok(Self { hipblas, hipblaslt, gpu, chip, toolchain, context })
    }

    fn notices(&self) -> Vec<String> {
        let unlisted = self.chip.matrix.is_empty().then(|| {
            let chip = &self.chip.architecture;
            format!(
                "ulpwise does not know the instructions of {chip}, and runs its portable kernels"
            )
        });
        unlisted.into_iter().chain(self.hipblas.as_ref().err().cloned()).collect()
    }
}

impl Device for Hip {
    fn chip(&self) -> &Chip {
        &self.chip
    }

    fn identity(&self) -> Identity {
        let mut facts = self.gpu.facts.clone();
        facts.extend(self.toolchain.facts());
        facts.extend(self.hipblas.iter().flat_map(|library| library.session.facts()));
        facts.extend(self.hipblaslt.iter().flat_map(|library| library.session.facts()));
        Identity {
            name: DeviceName::Rocm(Ordinal::One(self.context.ordinal as usize)).to_string(),
            description: self.gpu.name.clone(),
            simulated: false,
            facts,
            notices: self.notices(),
        }
    }

    fn compile(&self, name: &str, source: &str) -> Result<Box<dyn Module>, DeviceError> {
        let image = self.toolchain.build(name, source, &self.chip.architecture)?;
        Ok(Box::new(LoadedModule::new(&self.context, name, image)?))
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>, DeviceError> {
        Ok(Box::new(Allocation::new(&self.context, bytes)?))
    }

    fn capacity(&self) -> Result<Capacity, DeviceError> {
        Ok(Capacity { sms: self.gpu.compute_units, free_bytes: self.context.free_bytes()? })
    }

    fn sensors(&self) -> Result<Sensors, String> {
        let address = self.gpu.facts.get("gpu.pci").ok_or("HIP gives no PCI address")?;
        hwmon::sensors(runtime::PCI_DEVICES.as_ref(), address)
    }

    fn blas(&self) -> Result<&dyn Blas, String> {
        offered(&self.hipblas)
    }

    fn blas_lt(&self) -> Result<&dyn Blas, String> {
        offered(&self.hipblaslt)
    }

    fn measure(&self) -> BTreeMap<String, String> {
        // A user's command compiles the kernels under test and nothing else.
        let measured =
            self.toolchain.library().and_then(|_| fine_grained::measure(self, &self.context));
        measured.map(|what| (fine_grained::TRAIT.into(), what)).into_iter().collect()
    }
}
