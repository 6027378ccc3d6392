//! Chips as data: what kernels may use, and what the simulator must play.

use super::fragment::{MFMA, MMA_SYNC, MatrixInstruction};
use crate::float::{Format, mma::Unit};
use crate::tensor::DType;

/// Whose instructions a chip runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// PTX.
    Nvidia,
    /// AMDGCN.
    Amd,
}

/// A floating-point atomic add that is one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicAdd {
    /// Of one element.
    Scalar(DType),
    /// Of the two 16-bit elements of a word.
    Packed(DType),
}

/// An instruction set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chip {
    /// As compilers name it: `sm_90`, `gfx942`.
    pub architecture: String,
    /// Who makes it.
    pub vendor: Vendor,
    /// Threads in a wave.
    pub lanes: u32,
    /// Its atomic adds, in global and in shared memory.
    pub atomics: Vec<AtomicAdd>,
    /// Whether an instruction rounds f32 to bf16.
    pub converts_bf16: bool,
    /// The matrix instructions that our kernels use.
    pub matrix: &'static [MatrixInstruction],
    /// How those add, where that is known.
    pub unit: Option<Unit>,
}

/// Each atomic add, and the first NVIDIA architecture that has it.
const NVIDIA_ATOMICS: [(AtomicAdd, u32); 6] = [
    (AtomicAdd::Scalar(DType::F16), 70),
    (AtomicAdd::Scalar(DType::Bf16), 90),
    (AtomicAdd::Scalar(DType::F32), 20),
    (AtomicAdd::Scalar(DType::F64), 60),
    (AtomicAdd::Packed(DType::F16), 60),
    (AtomicAdd::Packed(DType::Bf16), 90),
];

impl Chip {
    /// The NVIDIA chip of this compute `capability`, given as in `sm_90`.
    pub fn nvidia(capability: u32) -> Self {
        let has = |&(add, first)| (capability >= first).then_some(add);
        Self {
            architecture: format!("sm_{capability}"),
            vendor: Vendor::Nvidia,
            lanes: 32,
            atomics: NVIDIA_ATOMICS.iter().filter_map(has).collect(),
            converts_bf16: capability >= 80,
            matrix: if capability >= 80 { MMA_SYNC } else { &[] },
            unit: match capability {
                70 => Some(Unit::VOLTA),
                80 | 89 => Some(Unit::AMPERE),
                90 | 100 => Some(Unit::HOPPER),
                _ => None,
            },
        }
    }

    /// The chip of the AMD MI300 series.
    pub fn gfx942() -> Self {
        let scalar = [DType::F32, DType::F64].map(AtomicAdd::Scalar);
        let packed = [DType::F16, DType::Bf16].map(AtomicAdd::Packed);
        Self {
            architecture: "gfx942".into(),
            vendor: Vendor::Amd,
            lanes: 64,
            atomics: [scalar, packed].concat(),
            converts_bf16: false,
            matrix: MFMA,
            unit: Some(Unit::CDNA3),
        }
    }

    /// The chips that the simulator plays. The first is its default.
    pub fn simulated() -> Vec<Self> {
        vec![Self::nvidia(90), Self::gfx942()]
    }

    /// Whether `add` is one instruction here.
    pub fn has(&self, add: AtomicAdd) -> bool {
        self.atomics.contains(&add)
    }

    /// The matrix instruction for inputs of this format, if there is one.
    pub fn matrix_instruction(&self, input: Format) -> Option<&'static MatrixInstruction> {
        self.matrix.iter().find(|instruction| instruction.input == input)
    }

    /// The macros through which kernels/device.h learns all this.
    pub fn macros(&self) -> String {
        let mut flags = vec![
            ("NVIDIA".to_owned(), self.vendor == Vendor::Nvidia),
            ("AMD".to_owned(), self.vendor == Vendor::Amd),
            ("HAS_CONVERT_BF16".to_owned(), self.converts_bf16),
        ];
        for (add, _) in NVIDIA_ATOMICS {
            let name = match add {
                AtomicAdd::Scalar(dtype) => format!("HAS_ADD_{dtype}"),
                AtomicAdd::Packed(dtype) => format!("HAS_PACKED_ADD_{dtype}"),
            };
            flags.push((name.to_uppercase(), self.has(add)));
        }
        for (name, input) in [("F16", Format::F16), ("BF16", Format::BF16), ("TF32", Format::TF32)]
        {
            flags.push((format!("HAS_MMA_{name}"), self.matrix_instruction(input).is_some()));
        }
        let lines = flags.iter().map(|(name, set)| format!("#define {name} {}\n", u8::from(*set)));
        format!("#define LANES {}\n{}", self.lanes, lines.collect::<String>())
    }
}
