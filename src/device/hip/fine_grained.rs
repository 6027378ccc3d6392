//! What the hardware's float add does to fine-grained memory. AMD documents that it may do nothing,
//! so the answer is a trait and never a failure.

use super::api;
use super::context::Context;
use crate::device::{AtomicAdd, Device, DeviceError, Job, Kernel, Launch};
use crate::tensor::DType;
use std::ptr::null_mut;

pub(super) const TRAIT: &str = "atomics/fine-grained-memory/f32/native";

const THREADS: u32 = 64;
/// Each thread adds 1 to a cell of its own.
const SOURCE: &str = concat!(
    include_str!("../../../kernels/types.h"),
    "#line 1 \"instructions/amd.h\"\n",
    include_str!("../../../kernels/instructions/amd.h"),
    "#line 1 \"fine-grained.cu\"\n",
    "ENTRY(add_one, 64, cells) { native_add<GLOBAL>((f32*)cells + thread_id(), 1.0f); }\n"
);

/// What becomes of the adds, if the chip has the instruction.
pub(super) fn measure(device: &dyn Device, context: &Context) -> Option<String> {
    device.chip().has(AtomicAdd::Scalar(DType::F32)).then(|| match added_once(device, context) {
        Ok(cells) if cells.iter().all(|&cell| cell == 1.0) => "adds".into(),
        Ok(cells) if cells.iter().all(|&cell| cell == 0.0) => "does nothing".into(),
        Ok(_) => "adds in part".into(),
        Err(error) => format!("unknown: {}", error.to_string().lines().next().unwrap_or_default()),
    })
}

/// Zeros in the host's coherent memory, after the kernel.
fn added_once(device: &dyn Device, context: &Context) -> Result<Cells, DeviceError> {
    let module = device.compile("fine-grained.cu", &(device.chip().macros() + SOURCE))?;
    let (hip, mut first, flags) = (context.bind()?, null_mut(), api::hipHostMallocCoherent as u32);
    // SAFETY: the call writes one pointer.
    let status = unsafe { (hip.hipHostMalloc)(&mut first, size_of::<Cells>(), flags) };
    context.runtime.check(status).map_err(|(_, name)| DeviceError::Status(name))?;
    let cells = first.cast::<Cells>();
    // SAFETY: the memory is the host's, aligned to a page, and large enough.
    unsafe { cells.write_volatile([0.0; _]) };
    let kernel = &Kernel { entry: "add_one".into(), threads: THREADS, shared_bytes: 0 };
    let (table, jobs) = (first.expose_provenance() as u64, &[Job { blocks: 1, key: 0 }]);
    let ran = module.launch(Launch { kernel, table, jobs }).and_then(|()| context.synchronize());
    // SAFETY: as above; the kernel has ended, and the memory is not used again.
    unsafe {
        let after = cells.read_volatile();
        (hip.hipHostFree)(first);
        ran.map(|_| after)
    }
}

type Cells = [f32; THREADS as usize];
