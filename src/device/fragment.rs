//! Matrix instructions, and which lane holds which element.
//!
//! The headers in kernels/ give the same layouts as formulas. The simulator goes by these
//! tables, so a mistake in either shows as a wrong product.

use crate::float::Format;

/// How a matrix is spread over a wave (a warp, or wavefront). Each set bit of a lane's number,
/// and of an element's number within the lane, moves the element by some `[rows, columns]`. A bit
/// that moves nothing makes two lanes hold the same elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fragment {
    lane_bits: &'static [[usize; 2]],
    element_bits: &'static [[usize; 2]],
}

impl Fragment {
    /// How many elements a lane holds.
    pub fn per_lane(&self) -> usize {
        1 << self.element_bits.len()
    }

    /// Whether several lanes hold each element.
    pub fn is_repeated(&self) -> bool {
        self.lane_bits.contains(&[0, 0])
    }

    /// Each element's place in a row-major matrix with this many `columns`, lane by lane.
    pub fn positions(&self, columns: usize) -> Vec<usize> {
        let mut positions = vec![0];
        for [down, right] in self.element_bits.iter().chain(self.lane_bits) {
            let moved = positions.iter().map(|position| position + down * columns + right);
            positions.extend(moved.collect::<Vec<_>>());
        }
        positions
    }
}

/// A wave's `c += a * b` with an f32 accumulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixInstruction {
    /// The format of `a` and `b`.
    pub input: Format,
    /// `[m, n, k]`.
    pub shape: [usize; 3],
    /// The left factor.
    pub a: Fragment,
    /// The right factor.
    pub b: Fragment,
    /// The accumulator.
    pub c: Fragment,
}

const fn spread(lane_bits: &'static [[usize; 2]], element_bits: &'static [[usize; 2]]) -> Fragment {
    Fragment { lane_bits, element_bits }
}

const MMA_F16: MatrixInstruction = MatrixInstruction {
    input: Format::F16,
    shape: [16, 8, 16],
    a: spread(&[[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], &[[0, 1], [8, 0], [0, 8]]),
    b: spread(&[[2, 0], [4, 0], [0, 1], [0, 2], [0, 4]], &[[1, 0], [8, 0]]),
    c: spread(&[[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], &[[0, 1], [8, 0]]),
};

/// NVIDIA's `mma.sync`, from sm_80 on.
pub(super) const MMA_SYNC: &[MatrixInstruction] = &[
    MMA_F16,
    MatrixInstruction { input: Format::BF16, ..MMA_F16 },
    MatrixInstruction {
        input: Format::TF32,
        shape: [16, 8, 8],
        a: spread(&[[0, 1], [0, 2], [1, 0], [2, 0], [4, 0]], &[[8, 0], [0, 4]]),
        b: spread(&[[1, 0], [2, 0], [0, 1], [0, 2], [0, 4]], &[[4, 0]]),
        ..MMA_F16
    },
];

const MFMA_F16: MatrixInstruction = MatrixInstruction {
    input: Format::F16,
    shape: [16, 16, 16],
    a: spread(&[[1, 0], [2, 0], [4, 0], [8, 0], [0, 4], [0, 8]], &[[0, 1], [0, 2]]),
    b: spread(&[[0, 1], [0, 2], [0, 4], [0, 8], [4, 0], [8, 0]], &[[1, 0], [2, 0]]),
    c: spread(&[[0, 1], [0, 2], [0, 4], [0, 8], [4, 0], [8, 0]], &[[1, 0], [2, 0]]),
};

/// AMD's `v_mfma_f32_16x16x*` on gfx942. gfx90a and gfx950 have the first two.
pub(super) const MFMA: &[MatrixInstruction] = &[
    MFMA_F16,
    MatrixInstruction { input: Format::BF16, ..MFMA_F16 },
    MatrixInstruction {
        input: Format::TF32,
        shape: [16, 16, 8],
        a: spread(&[[1, 0], [2, 0], [4, 0], [8, 0], [0, 2], [0, 4]], &[[0, 1]]),
        b: spread(&[[0, 1], [0, 2], [0, 4], [0, 8], [2, 0], [4, 0]], &[[1, 0]]),
        ..MFMA_F16
    },
];

const WMMA_F16: MatrixInstruction = MatrixInstruction {
    input: Format::F16,
    shape: [16, 16, 16],
    a: spread(&[[1, 0], [2, 0], [4, 0], [8, 0], [0, 0]], &[[0, 1], [0, 2], [0, 4], [0, 8]]),
    b: spread(&[[0, 1], [0, 2], [0, 4], [0, 8], [0, 0]], &[[1, 0], [2, 0], [4, 0], [8, 0]]),
    c: spread(&[[0, 1], [0, 2], [0, 4], [0, 8], [1, 0]], &[[2, 0], [4, 0], [8, 0]]),
};

/// AMD's `v_wmma_f32_16x16x16_*` on gfx11, in waves of 32.
pub(super) const WMMA: &[MatrixInstruction] =
    &[WMMA_F16, MatrixInstruction { input: Format::BF16, ..WMMA_F16 }];

const WMMA_GFX12_F16: MatrixInstruction = MatrixInstruction {
    a: spread(&[[1, 0], [2, 0], [4, 0], [8, 0], [0, 4]], &[[0, 1], [0, 2], [0, 8]]),
    b: spread(&[[0, 1], [0, 2], [0, 4], [0, 8], [4, 0]], &[[1, 0], [2, 0], [8, 0]]),
    c: spread(&[[0, 1], [0, 2], [0, 4], [0, 8], [8, 0]], &[[1, 0], [2, 0], [4, 0]]),
    ..WMMA_F16
};

/// The same instructions on gfx12, where no two lanes hold the same element.
pub(super) const WMMA_GFX12: &[MatrixInstruction] =
    &[WMMA_GFX12_F16, MatrixInstruction { input: Format::BF16, ..WMMA_GFX12_F16 }];

/// Stands for a chip's two fp8 formats, in any pair.
const FP8: Format = Format { exponent_bits: 4, fraction_bits: 3 };

/// NVIDIA's `mma.sync.m16n8k32`, from sm_89 on.
pub(super) const MMA_SYNC_FP8: MatrixInstruction = MatrixInstruction {
    input: FP8,
    shape: [16, 8, 32],
    a: spread(&[[0, 4], [0, 8], [1, 0], [2, 0], [4, 0]], &[[0, 1], [0, 2], [8, 0], [0, 16]]),
    b: spread(&[[4, 0], [8, 0], [0, 1], [0, 2], [0, 4]], &[[1, 0], [2, 0], [16, 0]]),
    ..MMA_F16
};

/// AMD's `v_mfma_f32_16x16x32_fp8_fp8` and its like, on gfx942 and gfx950.
pub(super) const MFMA_FP8: MatrixInstruction = MatrixInstruction {
    input: FP8,
    shape: [16, 16, 32],
    a: spread(&[[1, 0], [2, 0], [4, 0], [8, 0], [0, 8], [0, 16]], &[[0, 1], [0, 2], [0, 4]]),
    b: spread(&[[0, 1], [0, 2], [0, 4], [0, 8], [8, 0], [16, 0]], &[[1, 0], [2, 0], [4, 0]]),
    ..MFMA_F16
};

/// AMD's `v_wmma_f32_16x16x16_fp8_fp8` and its like, on gfx12.
pub(super) const WMMA_GFX12_FP8: MatrixInstruction = MatrixInstruction {
    input: FP8,
    a: spread(&[[1, 0], [2, 0], [4, 0], [8, 0], [0, 8]], &[[0, 1], [0, 2], [0, 4]]),
    b: spread(&[[0, 1], [0, 2], [0, 4], [0, 8], [8, 0]], &[[1, 0], [2, 0], [4, 0]]),
    ..WMMA_GFX12_F16
};

/// One warp's 16 rows of the accumulator of `wgmma.m64n16`.
pub(super) const WGMMA_SUMS: Fragment =
    spread(&[[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], &[[0, 1], [8, 0], [0, 8]]);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_element_is_held_exactly_once_or_by_both_halves() {
        for &MatrixInstruction { shape: [m, n, k], a, b, c, .. } in
            &[MMA_SYNC, MFMA, WMMA, WMMA_GFX12, &[MMA_SYNC_FP8, MFMA_FP8, WMMA_GFX12_FP8]].concat()
        {
            for (fragment, rows, columns) in [(a, m, k), (b, k, n), (c, m, n)] {
                let mut positions = fragment.positions(columns);
                if fragment.is_repeated() {
                    assert_eq!(positions.split_off(positions.len() / 2), positions);
                }
                positions.sort_unstable();
                assert_eq!(positions, (0..rows * columns).collect::<Vec<_>>());
            }
        }
    }

    /// A product is right under any order of k that a and b share, so only this pins the order.
    #[test]
    fn on_gfx12_lane_0_holds_k_0_to_3_and_8_to_11() {
        let a = WMMA_GFX12_F16.a.positions(16);
        assert_eq!(a[..8], [0, 1, 2, 3, 8, 9, 10, 11]);
        assert_eq!(a[16 * 8..][..8], [4, 5, 6, 7, 12, 13, 14, 15]);
    }
}
