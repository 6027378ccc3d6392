//! What every back end offers.

use super::{Blas, Chip, DeviceError, DeviceName, Launch, Library, Ordinal, Sensors};
use std::collections::BTreeMap;
use std::ops::DerefMut;
use std::path::{Path, PathBuf};

/// How to open a device.
#[derive(Clone, Debug, Default)]
pub struct DeviceOptions {
    /// What the simulator draws its schedules from.
    pub seed: u64,
    /// An interpreter among whose packages vendor libraries are looked for.
    pub python: Option<PathBuf>,
    /// A shell command, given `{src}`, `{out}` and `{arch}`, that replaces the run-time compiler.
    pub compiler: Option<String>,
    /// A folder that replaces the user's cache of compiled modules.
    pub private_cache: Option<PathBuf>,
}

impl DeviceOptions {
    /// The defaults, with the packages of `python`.
    pub(crate) fn with_python(python: &Path) -> Self {
        Self { python: Some(python.into()), ..Self::default() }
    }
}

/// What an open device says about itself.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// As `--on` names it.
    pub name: String,
    /// For people.
    pub description: String,
    /// Whether it is the simulator.
    pub simulated: bool,
    /// Versions, paths and identifiers, by dotted name.
    pub facts: BTreeMap<String, String>,
    /// Things that the user should know.
    pub notices: Vec<String>,
}

/// How large a device is.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// Its SMs or compute units; on RDNA, its workgroup processors.
    pub sms: usize,
    /// The memory that is free now.
    pub free_bytes: usize,
}

/// A draw of f32 values from the vendor's generator. `P` is a device address, or stands for one.
#[derive(Clone, Copy, Debug)]
pub struct Uniform<P = u64> {
    /// Where the first goes.
    pub first: P,
    /// How many.
    pub count: usize,
    /// The seed with which the stream starts anew before them.
    pub restart: Option<u64>,
}

/// An allocation, aligned to 256 bytes and freed when dropped.
pub trait Memory {
    /// Its first byte, as kernels address it.
    fn address(&self) -> u64;

    /// Its size in bytes.
    fn size(&self) -> usize;

    /// Copies `bytes` to its start.
    ///
    /// # Panics
    /// If they do not fit.
    fn write(&mut self, bytes: &[u8]) -> Result<(), DeviceError>;

    /// Fills `bytes` from `offset` on, once all launches have ended.
    ///
    /// # Panics
    /// If it holds fewer.
    fn read_at(&self, offset: usize, bytes: &mut [u8]) -> Result<(), DeviceError>;

    /// [`Self::read_at`] its start.
    fn read(&self, bytes: &mut [u8]) -> Result<(), DeviceError> {
        self.read_at(0, bytes)
    }
}

/// Host memory that copies to and from a device pass through.
pub type Staging = Box<dyn DerefMut<Target = [u8]>>;

/// Compiled kernels.
///
/// A kernel is the code under test, and may write anywhere: on the simulator, in this process.
/// That is why only a worker opens a device.
pub trait Module: Send + Sync {
    /// Starts a launch after all earlier ones. A fault may show only at the next copy.
    fn launch(&self, launch: Launch<'_>) -> Result<(), DeviceError>;
}

/// A GPU or the simulator.
pub trait Device: Send + Sync {
    /// What kernels can use.
    fn chip(&self) -> &Chip;

    /// What it is.
    fn identity(&self) -> Identity;

    /// Compiles and loads a source that includes nothing. Messages call it `name`.
    fn compile(&self, name: &str, source: &str) -> Result<Box<dyn Module>, DeviceError>;

    /// Whether the driver has a compiler of its own, which [`Self::compile`] does not use.
    fn has_driver_compiler(&self) -> bool {
        false
    }

    /// As [`Self::compile`], with the last step left to that compiler.
    fn compile_in_driver(&self, name: &str, source: &str) -> Result<Box<dyn Module>, DeviceError> {
        self.compile(name, source)
    }

    /// Starts a draw after all earlier launches. The library is loaded on first use, and without
    /// it the draw is [`DeviceError::Unsupported`].
    fn uniform(&self, _draw: Uniform) -> Result<(), DeviceError> {
        Err(DeviceError::Unsupported("the device has no vendor's generator".into()))
    }

    /// Allocates `bytes`, more than 0, with unspecified content.
    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>, DeviceError>;

    /// Allocates a zeroed staging buffer on the host, pinned where the device allows.
    fn staging(&self, bytes: usize) -> Staging {
        Box::new(vec![0; bytes])
    }

    /// The vendor's BLAS, or the reason why there is none.
    fn blas(&self) -> Result<&dyn Blas, String>;

    /// The vendor's Lt library, or the reason why there is none.
    fn blas_lt(&self) -> Result<&dyn Blas, String> {
        self.blas().and(Err("the device has no Lt library".into()))
    }

    /// How large it is.
    fn capacity(&self) -> Result<Capacity, DeviceError> {
        Err(DeviceError::Unsupported("the device does not tell its size".into()))
    }

    /// Its sensors, or the reason why they cannot be read.
    fn sensors(&self) -> Result<Sensors, String> {
        Err("the device has no sensors".into())
    }

    /// Traits of the device that no check measures, by name.
    fn measure(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }
}

impl Library {
    /// The library on `device`, or the reason why it has none.
    pub fn on(self, device: &dyn Device) -> Result<&dyn Blas, String> {
        match self {
            Self::Plain => device.blas(),
            Self::Lt => device.blas_lt(),
        }
    }
}

/// Allocates so many bytes, as [`Device::allocate`] does.
type Allocator = Box<dyn Fn(usize) -> Result<Box<dyn Memory>, DeviceError>>;

/// A GPU or the host, for code that was compiled elsewhere: it needs no compiler and no library.
pub(crate) struct BareDevice {
    pub identity: Identity,
    pub architecture: String,
    pub allocate: Allocator,
}

pub(super) type Opened = Result<Box<dyn Device>, DeviceError>;

/// How to find and open one vendor's GPUs.
pub(super) struct BackEnd {
    pub(super) maker: &'static str,
    pub(super) name: fn(Ordinal) -> DeviceName,
    /// Whether the machine has such a GPU installed, working or not.
    pub(super) is_fitted: fn() -> bool,
    /// How many the driver shows, if at least one; else why not, and the remedy.
    pub(super) count: fn(&DeviceOptions) -> Result<usize, String>,
    pub(super) open: fn(usize, &DeviceOptions) -> Opened,
    pub(super) open_bare: fn(usize, &DeviceOptions) -> Result<BareDevice, DeviceError>,
}
