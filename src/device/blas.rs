//! A vendor's matrix product.

use super::DeviceError;
use crate::tensor::DType;

/// A batch of column-major matrices, as BLAS takes them. `P` is a device address, or stands for one.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<P = u64> {
    /// The first element.
    pub first: P,
    /// Whether the product uses the transpose of what is stored. Never set for the result.
    pub transposed: bool,
    /// Elements from one stored column to the next: at least its length, and at least 1.
    pub leading: usize,
    /// Elements from one matrix of the batch to the next.
    pub batch_stride: i64,
}

/// `c = op(a) * op(b) + beta * c` for each matrix of a batch, in BLAS's column-major terms.
///
/// Sums are f64 for f64, and f32 otherwise.
#[derive(Clone, Copy, Debug)]
pub struct Gemm<P = u64> {
    /// The floating-point dtype of all three.
    pub dtype: DType,
    /// Rows of `c`.
    pub m: usize,
    /// Columns of `c`.
    pub n: usize,
    /// Products in each sum.
    pub k: usize,
    /// Matrices in the batch. With 1, the library's unbatched function is called.
    pub batch: usize,
    /// The left factor.
    pub a: Matrix<P>,
    /// The right factor.
    pub b: Matrix<P>,
    /// The result.
    pub c: Matrix<P>,
    /// The weight of the old result.
    pub beta: f64,
    /// Whether f32 inputs may be cut to TF32.
    pub tf32: bool,
    /// Whether partial sums may be kept in a 16-bit dtype.
    pub narrow_reduction: bool,
}

impl<P: Copy> Gemm<P> {
    /// The same product, with each pointer turned into its address.
    pub fn resolved(&self, address: impl Fn(P) -> u64) -> Gemm {
        let [a, b, c] = [self.a, self.b, self.c].map(|matrix| {
            let Matrix { first, transposed, leading, batch_stride } = matrix;
            Matrix { first: address(first), transposed, leading, batch_stride }
        });
        let Self { dtype, m, n, k, batch, beta, tf32, narrow_reduction, .. } = *self;
        Gemm { dtype, m, n, k, batch, a, b, c, beta, tf32, narrow_reduction }
    }
}

/// A vendor's BLAS.
pub trait Blas: Send + Sync {
    /// Does the slow part of starting the library, which the first product would do otherwise.
    fn prepare(&self) -> Result<(), DeviceError>;

    /// Starts a product after all earlier launches. A refusal is [`DeviceError::Status`].
    fn gemm(&self, gemm: &Gemm) -> Result<(), DeviceError>;
}
