//! hipBLAS's matrix product, and its names for types.

use super::api::{self, Opaque};
use super::context::{Context, pointer};
use super::search::version_in_name;
use super::session::Session;
use crate::device::{Blas, Chip, DeviceError, Gemm, Matrix};
use crate::tensor::DType;
use std::ffi::c_int;
use std::path::Path;
use std::sync::Arc;

/// The `hipDataType` of the elements, and the `hipblasComputeType_t` with TF32 off.
pub(super) fn types(dtype: DType) -> Result<[c_int; 2], DeviceError> {
    Ok(match dtype {
        DType::F16 => [api::HIP_R_16F, api::HIPBLAS_COMPUTE_32F],
        DType::Bf16 => [api::HIP_R_16BF, api::HIPBLAS_COMPUTE_32F],
        DType::F32 => [api::HIP_R_32F, api::HIPBLAS_COMPUTE_32F],
        DType::F64 => [api::HIP_R_64F, api::HIPBLAS_COMPUTE_64F],
        other => return Err(DeviceError::Status(format!("hipBLAS has no product of {other}"))),
    })
}

/// Whether the hipBLAS in `file` is older than 3.0, which came with ROCm 7. A distribution may pair
/// it with a runtime of another `release`, so that decides only where the file bears no version.
fn takes_older_types(file: &Path, release: c_int) -> bool {
    let major = version_in_name(file).and_then(|version| version.split('.').next()?.parse().ok());
    major.map_or(release < 7, |major: u32| major < 3)
}

/// What [`types`] gives, as such a hipBLAS names it.
fn older_types([element, _]: [c_int; 2]) -> [c_int; 2] {
    match element {
        api::HIP_R_16F => [api::HIPBLAS_R_16F, api::HIPBLAS_R_32F],
        api::HIP_R_16BF => [api::HIPBLAS_R_16B, api::HIPBLAS_R_32F],
        api::HIP_R_32F => [api::HIPBLAS_R_32F; 2],
        _ => [api::HIPBLAS_R_64F; 2],
    }
}

pub(super) fn transpose(matrix: Matrix) -> c_int {
    if matrix.transposed { api::HIPBLAS_OP_T } else { api::HIPBLAS_OP_N }
}

/// It never asks for TF32, which AMD offers through hipBLASLt.
pub(super) struct Hipblas {
    functions: api::Blas,
    pub(super) session: Session,
    takes_older_types: bool,
}

impl Hipblas {
    pub(super) fn find(context: &Arc<Context>, chip: &Chip) -> Result<Self, String> {
        let (functions, session) =
            Session::find(context, chip, ["hipblas", "rocblas"], |library| {
                let found @ api::Blas { hipblasCreate, hipblasDestroy, .. } =
                    api::Blas::load(library)?;
                Ok((found, hipblasCreate, hipblasDestroy))
            })?;
        let takes_older_types = takes_older_types(&session.file, context.runtime.version()[0]);
        Ok(Self { functions, session, takes_older_types })
    }

    fn multiply(&self, handle: Opaque, gemm: &Gemm) -> Result<(), DeviceError> {
        let &Gemm { a, b, c, .. } = gemm;
        let ([m, n, k, batch, lda, ldb, ldc], [alpha, beta]) = (gemm.int_sizes()?, gemm.weights());
        let types = types(gemm.dtype)?;
        let [element, compute] = if self.takes_older_types { older_types(types) } else { types };
        let [first_a, first_b, first_c] = [a, b, c].map(|matrix| pointer(matrix.first));
        let (hipblas, algorithm) = (&self.functions, api::HIPBLAS_GEMM_DEFAULT);
        // SAFETY: the handle is alive, and the scalars are read before each call returns. The
        // other pointers are the device's, which the host never follows.
        #[rustfmt::skip]
        let (function, status) = unsafe {
            if batch == 1 {
                ("hipblasGemmEx", (hipblas.hipblasGemmEx)(
                    handle, transpose(a), transpose(b), m, n, k,
                    alpha, first_a, element, lda, first_b, element, ldb,
                    beta, first_c, element, ldc, compute, algorithm,
                ))
            } else {
                ("hipblasGemmStridedBatchedEx", (hipblas.hipblasGemmStridedBatchedEx)(
                    handle, transpose(a), transpose(b), m, n, k,
                    alpha, first_a, element, lda, a.batch_stride,
                    first_b, element, ldb, b.batch_stride,
                    beta, first_c, element, ldc, c.batch_stride, batch, compute, algorithm,
                ))
            }
        };
        self.session.check(function, status)
    }
}

impl Blas for Hipblas {
    fn prepare(&self) -> Result<(), DeviceError> {
        self.session.with_handle(|_| Ok(()))
    }

    fn gemm(&self, gemm: &Gemm) -> Result<(), DeviceError> {
        self.session.with_handle(|handle| self.multiply(handle, gemm))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("libhipblas.so.2.4.60404", 7, true)]
    #[case("libhipblas.so.3", 6, false)]
    #[case("libhipblas.so", 6, true)]
    #[case("libhipblas.so", 7, false)]
    fn the_librarys_own_version_decides_its_types(
        #[case] file: &str,
        #[case] release: c_int,
        #[case] older: bool,
    ) {
        assert_eq!(takes_older_types(file.as_ref(), release), older);
    }
}
