//! The rows of `a` and the columns of `b`, decoded, with what the rules need to know of each.

use super::extremes::Extremes;
use crate::float::{Format, Fp8, power_of_two, vectorised};
use crate::policy::matmul::{Arithmetic, Terms};
use crate::tensor::{DType, Element, Tensor, bulk};
use rayon::prelude::*;
use std::sync::OnceLock;

/// Values that one vector instruction takes. Lines are padded with zeros to a multiple of it.
pub(super) const VECTOR_WIDTH: usize = 4;

/// Lines that are read together where they interleave, so that each cache line is fetched once.
const LINES_TOGETHER: usize = 8;

/// Work on fewer elements than this is not worth sharing among threads.
pub(super) const ELEMENTS_PER_TASK: usize = 1 << 16;

/// One of the two ways through a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Along {
    Rows,
    Columns,
}

/// The lines of a matrix, or those of all the matrices of a batch, one after another.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    tensor: &'a Tensor,
    pub matrices: usize,
    pub per_matrix: usize,
    pub length: usize,
    /// The cells from one matrix, one line and one element to the next.
    strides: [isize; 3],
}

impl<'a> Reader<'a> {
    pub fn new(tensor: &'a Tensor, along: Along) -> Self {
        let (shape, strides) = (tensor.shape(), &tensor.layout().strides);
        let first = shape.len() - 2;
        let (across, within) =
            if along == Along::Rows { (first, first + 1) } else { (first + 1, first) };
        Self {
            tensor,
            matrices: shape[..first].iter().product(),
            per_matrix: shape[across],
            length: shape[within],
            strides: [strides[0], strides[across], strides[within]],
        }
    }

    /// Decodes lines from `first` on, each into the start of the next `pitch` of `values`.
    pub fn read(&self, first: usize, values: &mut [f64], pitch: usize) {
        let lines = (first, values, pitch);
        let single = |bits: u32| f64::from(f32::from_bits(bits));
        match self.tensor.element() {
            Element::Of(DType::F16) => {
                self.gather(lines, |bytes| Format::F16.decode(u16::from_le_bytes(bytes).into()))
            }
            Element::Of(DType::Bf16) => {
                self.gather(lines, |bytes| single(u32::from(u16::from_le_bytes(bytes)) << 16))
            }
            Element::Of(DType::F32) => {
                self.gather(lines, |bytes| single(u32::from_le_bytes(bytes)))
            }
            Element::Of(DType::F64) => self.gather(lines, f64::from_le_bytes),
            other => {
                let values = other.fp8().expect("a product takes floats").values();
                self.gather(lines, |[byte]| values[usize::from(byte)]);
            }
        }
    }

    fn gather<const SIZE: usize>(
        &self,
        (first, values, pitch): (usize, &mut [f64], usize),
        decode: impl Fn([u8; SIZE]) -> f64 + Copy,
    ) {
        let (cells, [of_matrix, of_line, step]) =
            (self.tensor.buffer().as_chunks().0, self.strides);
        let start = |line: usize| {
            let (matrix, line) = (line / self.per_matrix, line % self.per_matrix);
            let distance = matrix as isize * of_matrix + line as isize * of_line;
            self.tensor.layout().offset.wrapping_add_signed(distance)
        };
        let at =
            |start: usize, k: usize| decode(cells[start.wrapping_add_signed(k as isize * step)]);
        if values.len() == LINES_TOGETHER * pitch && of_line.abs() < step.abs() {
            let starts: [usize; LINES_TOGETHER] = std::array::from_fn(|line| start(first + line));
            for k in 0..self.length {
                (0..LINES_TOGETHER).for_each(|line| values[line * pitch + k] = at(starts[line], k));
            }
            return;
        }
        for (line, values) in (first..).zip(values.chunks_mut(pitch)) {
            let (start, values) = (start(line), &mut values[..self.length]);
            match step {
                1 => vectorised!(for (to, &from) in values.iter_mut().zip(&cells[start..]) {
                    *to = decode(from);
                }),
                _ => values.iter_mut().enumerate().for_each(|(k, to)| *to = at(start, k)),
            }
        }
    }
}

/// A summary of one line.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Profile {
    /// The largest finite magnitude.
    pub max: f64,
    /// The largest power of two that divides every finite value; 1 if they are all zero.
    pub quantum: f64,
    /// How many values are not zero.
    pub nonzero: usize,
    /// Where that value is, if there is exactly one.
    pub only: Option<usize>,
    /// Whether the mode must keep every bit of every value.
    pub whole: bool,
    pub finite: bool,
    pub subnormal: bool,
    pub may_round_to_infinity: bool,
}

impl Profile {
    fn of(values: &[f64], arithmetic: Arithmetic, min_normal: f64) -> Self {
        let Extremes { count, max, min, quantum, any_bits, not_finite } =
            Extremes::of(values, |value| value);
        let (nonzero, inputs) = (count + not_finite, arithmetic.inputs);
        Self {
            max,
            quantum: if max == 0.0 { 1.0 } else { quantum },
            nonzero,
            only: (nonzero == 1).then(|| values.iter().position(|&value| value != 0.0)).flatten(),
            whole: any_bits.trailing_zeros() >= 52 - inputs.fraction_bits
                && quantum >= power_of_two(inputs.min_exponent() - inputs.fraction_bits as i32),
            finite: not_finite == 0,
            subnormal: min < min_normal,
            may_round_to_infinity: arithmetic.may_round_to_infinity(max),
        }
    }

    /// The products of this line and `other`, whose S is `magnitude`.
    #[inline]
    pub fn terms_with(&self, other: &Self, magnitude: f64) -> Terms {
        let nonzero = self.nonzero.min(other.nonzero);
        Terms { magnitude, nonzero, quantum: self.quantum * other.quantum }
    }

    /// The largest magnitude, in quanta.
    pub fn span(&self) -> f64 {
        self.max / self.quantum
    }
}

/// Lines of equal length, side by side in memory.
pub(super) struct Table {
    values: Vec<f64>,
    pitch: usize,
}

impl Table {
    /// One line, with its padding.
    pub fn line(&self, line: usize) -> &[f64] {
        &self.values[line * self.pitch..][..self.pitch]
    }
}

/// An operand, as the lines that run along K.
pub(super) struct Lines {
    pub values: Table,
    pub profiles: Vec<Profile>,
    pub per_matrix: usize,
    min_normal: f64,
    magnitudes: OnceLock<Table>,
}

impl Lines {
    pub fn new(reader: Reader<'_>, arithmetic: Arithmetic) -> Self {
        let count = reader.matrices * reader.per_matrix;
        let fp8 = reader.tensor.element().fp8().map(Fp8::min_exponent);
        let min_normal = power_of_two(fp8.unwrap_or(arithmetic.storage.min_exponent()));
        let pitch = reader.length.max(1).next_multiple_of(VECTOR_WIDTH);
        let (mut values, mut profiles) = (bulk::zeros(count * pitch), bulk::zeros(count));
        let read = |(group, (values, profiles)): (usize, (&mut [f64], &mut [Profile]))| {
            if reader.length > 0 {
                reader.read(group * LINES_TOGETHER, values, pitch);
            }
            let lines = profiles.iter_mut().zip(values.chunks(pitch));
            lines.for_each(|(profile, values)| {
                *profile = Profile::of(values, arithmetic, min_normal)
            });
        };
        if values.len() > ELEMENTS_PER_TASK {
            let groups = values.par_chunks_mut(LINES_TOGETHER * pitch);
            groups.zip(profiles.par_chunks_mut(LINES_TOGETHER)).enumerate().for_each(read);
        } else {
            let groups = values.chunks_mut(LINES_TOGETHER * pitch);
            groups.zip(profiles.chunks_mut(LINES_TOGETHER)).enumerate().for_each(read);
        }
        Self {
            values: Table { values, pitch },
            profiles,
            per_matrix: reader.per_matrix,
            min_normal,
            magnitudes: OnceLock::new(),
        }
    }

    /// The numbers of the lines of one matrix of the batch.
    pub fn of_matrix(&self, matrix: usize) -> std::ops::Range<usize> {
        matrix * self.per_matrix..(matrix + 1) * self.per_matrix
    }

    pub fn is_subnormal(&self, value: f64) -> bool {
        value != 0.0 && value.abs() < self.min_normal
    }

    /// What each value counts for in S: nothing if it is not finite, and no less than a normal.
    pub fn magnitudes(&self) -> &Table {
        let counted = |value: &f64| {
            let size = value.abs();
            let raised = if size < self.min_normal { self.min_normal } else { size };
            if size > 0.0 && size < f64::INFINITY { raised } else { 0.0 }
        };
        self.magnitudes.get_or_init(|| Table {
            values: self.values.values.iter().map(counted).collect(),
            pitch: self.values.pitch,
        })
    }
}
