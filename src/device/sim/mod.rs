//! The simulator: the kernels' own source, compiled for the host, with each thread a fiber.

mod descriptor;
mod host_compiler;
mod lane;
mod schedule;
mod wave;

use super::compiler::Toolchain;
use super::{
    Blas, Capacity, Chip, Device, DeviceError, DeviceName, DeviceOptions, Identity, Launch, Memory,
    Module,
};
use host_compiler::HostCompiler;
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use rayon::prelude::*;
use schedule::Grid;
use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::io::Write;
use std::ptr::NonNull;
use wave::WaveUnit;

/// The host, playing a chip.
pub(super) struct Simulator {
    chip: Chip,
    seed: u64,
    toolchain: Toolchain,
    notices: Vec<String>,
}

impl Simulator {
    pub(super) fn open(chip: Chip, options: &DeviceOptions) -> Result<Self, DeviceError> {
        let toolchain = Toolchain::choose(options, "cpp", HostCompiler::find)?;
        Ok(Self { chip, seed: options.seed, toolchain, notices: Vec::new() })
    }

    pub(super) fn with_notice(mut self, notice: &str) -> Self {
        self.notices.push(notice.into());
        self
    }

    pub(super) fn describe(chip: &Chip) -> String {
        format!("simulated {} ({} lanes)", chip.architecture, chip.lanes)
    }
}

impl Device for Simulator {
    fn chip(&self) -> &Chip {
        &self.chip
    }

    fn identity(&self) -> Identity {
        Identity {
            name: DeviceName::Sim(self.chip.architecture.clone()).to_string(),
            description: Self::describe(&self.chip),
            simulated: true,
            facts: self.toolchain.facts(),
            notices: self.notices.clone(),
        }
    }

    fn compile(&self, name: &str, source: &str) -> Result<Box<dyn Module>, DeviceError> {
        let image = self.toolchain.build(name, source, &self.chip.architecture)?;
        let library = load(&image).map_err(|error| {
            DeviceError::Environment(format!(
                "cannot load the compiled {name}: {error:#}\n\
                 hint: the compiler must write a shared library, and TMPDIR must allow running one"
            ))
        })?;
        Ok(Box::new(HostModule { library, waves: WaveUnit::of(&self.chip), seed: self.seed }))
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>, DeviceError> {
        allocate(bytes)
    }

    /// kernels/burn.h deals blocks out to as many SMs.
    fn capacity(&self) -> Result<Capacity, DeviceError> {
        Ok(Capacity { sms: 4, free_bytes: 4 << 20 })
    }

    fn blas(&self) -> Result<&dyn Blas, String> {
        Err("the simulator has no vendor library".into())
    }
}

/// Host memory that stands for a device's.
pub(super) fn allocate(bytes: usize) -> Result<Box<dyn Memory>, DeviceError> {
    Ok(Box::new(HostMemory::new(bytes).ok_or_else(|| DeviceError::no_room(bytes))?))
}

fn load(image: &[u8]) -> anyhow::Result<Library> {
    let mut file = tempfile::Builder::new().prefix("ulpwise-").suffix(".so").tempfile()?;
    file.write_all(image)?;
    // SAFETY: the library is the code under test, which this process exists to run. Symbols are
    // bound now, because binding them lazily needs more stack than a fiber has to spare.
    Ok(unsafe { Library::open(Some(file.path()), RTLD_NOW | RTLD_LOCAL) }?)
}

struct HostModule {
    library: Library,
    waves: WaveUnit,
    seed: u64,
}

impl Module for HostModule {
    fn launch(&self, Launch { kernel, table, jobs }: Launch<'_>) -> Result<(), DeviceError> {
        // SAFETY: `ENTRY` in simulator.h gives every exported function this signature.
        let entry = unsafe { self.library.get::<lane::Entry>(kernel.entry.as_str()) };
        let entry = *entry.map_err(|_| DeviceError::no_kernel(kernel))?;
        let first_blocks = jobs.iter().scan(0, |next, job| {
            *next += job.blocks;
            Some(*next - job.blocks)
        });
        let jobs: Vec<_> = jobs.iter().zip(first_blocks).collect();
        let grid = Grid { kernel, entry, table, waves: &self.waves };
        jobs.into_par_iter()
            .with_max_len(1)
            .try_for_each(|(job, first)| grid.run(first..first + job.blocks, self.seed ^ job.key))
            .map_err(|what| DeviceError::Lost(format!("the kernel `{}` {what}", kernel.entry)))
    }
}

/// Device memory, with slack on both sides so that a near miss does not damage the heap.
struct HostMemory {
    allocation: NonNull<u8>,
    layout: Layout,
    start: usize,
    size: usize,
}

impl HostMemory {
    const SLACK: usize = 4096;
    const ALIGNMENT: usize = 256;

    fn new(size: usize) -> Option<Self> {
        // Aligned by hand: asked for no alignment, the allocator can hand out untouched zero pages.
        let layout = Layout::array::<u8>(size.checked_add(2 * Self::SLACK)?).ok()?;
        // SAFETY: the layout's size is not zero.
        let allocation = NonNull::new(unsafe { alloc_zeroed(layout) })?;
        let start = Self::SLACK - allocation.addr().get() % Self::ALIGNMENT;
        Some(Self { allocation, layout, start, size })
    }

    fn first(&self) -> *mut u8 {
        self.allocation.as_ptr().wrapping_add(self.start)
    }
}

impl Memory for HostMemory {
    fn address(&self) -> u64 {
        self.first().expose_provenance() as u64
    }

    fn size(&self) -> usize {
        self.size
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), DeviceError> {
        assert!(bytes.len() <= self.size);
        // SAFETY: the bytes fit, and no reference into the allocation exists.
        unsafe { self.first().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    fn read_at(&self, offset: usize, bytes: &mut [u8]) -> Result<(), DeviceError> {
        assert!(offset <= self.size && bytes.len() <= self.size - offset);
        // SAFETY: the allocation holds that many initialised bytes, and no reference into it exists.
        unsafe { self.first().add(offset).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { dealloc(self.allocation.as_ptr(), self.layout) };
    }
}
