//! hipBLASLt's matrix product, by one of the algorithms that its heuristic offers.

use super::api::{self, Heuristic, Opaque};
use super::blas::{transpose, types};
use super::context::{Allocation, Context, pointer};
use super::session::Session;
use crate::call::Scaling;
use crate::device::{Blas, Chip, DeviceError, Gemm, Matrix, Memory};
use crate::float::Format;
use crate::tensor::{DType, Element};
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

/// The statuses with which the heuristic reports an error. Any other means that it offers nothing.
const FAILURES: [c_int; 3] = [
    api::HIPBLAS_STATUS_ALLOC_FAILED,
    api::HIPBLAS_STATUS_EXECUTION_FAILED,
    api::HIPBLAS_STATUS_INTERNAL_ERROR,
];

type Set = unsafe extern "C" fn(Opaque, c_int, *const c_void, usize) -> c_int;

/// A description of a product, a matrix or a preference.
struct Descriptor {
    handle: Opaque,
    set: Set,
    destroy: unsafe extern "C" fn(Opaque) -> c_int,
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: it is alive and is not used again. A product that has started needs it no more.
            unsafe { (self.destroy)(self.handle) };
        }
    }
}

pub(super) struct HipblasLt {
    functions: api::Lt,
    pub(super) session: Session,
    has_tf32: bool,
    workspace: OnceLock<Allocation>,
}

impl HipblasLt {
    pub(super) fn find(context: &Arc<Context>, chip: &Chip) -> Result<Self, String> {
        if context.runtime.version()[0] < 6 {
            return Err("hipBLASLt needs ROCm 6 or newer".into());
        }
        let (functions, session) = Session::find(context, chip, ["hipblaslt"; 2], |library| {
            let found @ api::Lt { hipblasLtCreate, hipblasLtDestroy, .. } = api::Lt::load(library)?;
            Ok((found, hipblasLtCreate, hipblasLtDestroy))
        })?;
        // gfx950 has no TF32 instruction, and the library emulates it with three bf16 products.
        let has_tf32 =
            chip.matrix_instruction(Format::TF32).is_some() || chip.architecture == "gfx950";
        Ok(Self { functions, session, has_tf32, workspace: OnceLock::new() })
    }

    fn set<T>(&self, on: &Descriptor, attribute: c_int, value: T) -> Result<(), DeviceError> {
        let value = std::ptr::from_ref(&value).cast();
        // SAFETY: the descriptor is alive, and the call reads no more than the size that it is given.
        let status = unsafe { (on.set)(on.handle, attribute, value, size_of::<T>()) };
        self.session.check("setting an attribute of hipBLASLt", status)
    }

    fn product(&self, gemm: &Gemm) -> Result<Descriptor, DeviceError> {
        let (compute, scale) = match gemm.dtype {
            DType::F64 => (api::HIPBLAS_COMPUTE_64F, api::HIP_R_64F),
            DType::F32 if gemm.tf32 && self.has_tf32 => {
                (api::HIPBLAS_COMPUTE_32F_FAST_TF32, api::HIP_R_32F)
            }
            _ => (api::HIPBLAS_COMPUTE_32F, api::HIP_R_32F),
        };
        let lt = &self.functions;
        let (set, destroy) = (lt.hipblasLtMatmulDescSetAttribute, lt.hipblasLtMatmulDescDestroy);
        let mut product = Descriptor { handle: null_mut(), set, destroy };
        // SAFETY: the call writes one handle.
        let status = unsafe { (lt.hipblasLtMatmulDescCreate)(&mut product.handle, compute, scale) };
        self.session.check("hipblasLtMatmulDescCreate", status)?;
        self.set(&product, api::HIPBLASLT_MATMUL_DESC_TRANSA, transpose(gemm.a))?;
        self.set(&product, api::HIPBLASLT_MATMUL_DESC_TRANSB, transpose(gemm.b))?;
        if let Some(bias) = gemm.bias {
            self.set(&product, api::HIPBLASLT_MATMUL_DESC_EPILOGUE, api::HIPBLASLT_EPILOGUE_BIAS)?;
            self.set(&product, api::HIPBLASLT_MATMUL_DESC_BIAS_POINTER, pointer(bias))?;
        }
        if let Some(factors) = gemm.fp8 {
            if factors.scaling != Scaling::Tensor {
                return Err(DeviceError::Unsupported(
                    "we ask hipBLASLt for tensor scales only".into(),
                ));
            }
            let [of_a, of_b] = factors.scales.map(pointer);
            self.set(&product, api::HIPBLASLT_MATMUL_DESC_A_SCALE_POINTER, of_a)?;
            self.set(&product, api::HIPBLASLT_MATMUL_DESC_B_SCALE_POINTER, of_b)?;
        }
        Ok(product)
    }

    /// Describes how `matrix` is stored, given the extents with which the product uses it.
    fn layout(
        &self,
        gemm: &Gemm,
        matrix: Matrix,
        element: Element,
        used: [usize; 2],
    ) -> Result<Descriptor, DeviceError> {
        let [rows, columns] = matrix.stored(used);
        let ([_, _, _, batch, ..], lt) = (gemm.int_sizes()?, &self.functions);
        let element = match element {
            Element::E4m3 => api::HIP_R_8F_E4M3,
            Element::E5m2 => api::HIP_R_8F_E5M2,
            Element::E4m3Fnuz => api::HIP_R_8F_E4M3_FNUZ,
            Element::E5m2Fnuz => api::HIP_R_8F_E5M2_FNUZ,
            _ => types(gemm.dtype)?[0],
        };
        let (set, destroy) =
            (lt.hipblasLtMatrixLayoutSetAttribute, lt.hipblasLtMatrixLayoutDestroy);
        let mut layout = Descriptor { handle: null_mut(), set, destroy };
        // SAFETY: the call writes one handle.
        self.session.check("hipblasLtMatrixLayoutCreate", unsafe {
            (lt.hipblasLtMatrixLayoutCreate)(
                &mut layout.handle,
                element,
                rows,
                columns,
                matrix.leading as i64,
            )
        })?;
        if batch > 1 {
            self.set(&layout, api::HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batch)?;
            self.set(
                &layout,
                api::HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                matrix.batch_stride,
            )?;
        }
        Ok(layout)
    }

    fn preference(&self, workspace: usize) -> Result<Descriptor, DeviceError> {
        let lt = &self.functions;
        let (set, destroy) =
            (lt.hipblasLtMatmulPreferenceSetAttribute, lt.hipblasLtMatmulPreferenceDestroy);
        let mut preference = Descriptor { handle: null_mut(), set, destroy };
        // SAFETY: the call writes one handle.
        let status = unsafe { (lt.hipblasLtMatmulPreferenceCreate)(&mut preference.handle) };
        self.session.check("hipblasLtMatmulPreferenceCreate", status)?;
        self.set(&preference, api::HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace as u64)?;
        Ok(preference)
    }

    fn workspace(&self) -> Result<u64, DeviceError> {
        if let Some(workspace) = self.workspace.get() {
            return Ok(workspace.address());
        }
        let made = Allocation::new(&self.session.context, Gemm::MAX_WORKSPACE)?;
        Ok(self.workspace.get_or_init(|| made).address())
    }

    fn multiply(&self, handle: Opaque, gemm: &Gemm) -> Result<(), DeviceError> {
        let (&Gemm { m, n, k, a, b, c, .. }, lt) = (gemm, &self.functions);
        let elements = gemm.elements();
        let descriptors = [
            self.product(gemm)?,
            self.layout(gemm, a, elements[0], [m, k])?,
            self.layout(gemm, b, elements[1], [k, n])?,
            self.layout(gemm, c, elements[2], [m, n])?,
            self.preference(gemm.workspace)?,
        ];
        let [product, of_a, of_b, of_c, preference] = descriptors.each_ref().map(|one| one.handle);
        let mut offers = Vec::from_iter((0..gemm.algorithm.asked()).map(|_| Heuristic::default()));
        let (asked, mut count) = (offers.len() as c_int, 0);
        // SAFETY: the descriptors are alive, and the call writes a count, and as many results at most
        // as it is asked for.
        #[rustfmt::skip]
        let status = unsafe {
            (lt.hipblasLtMatmulAlgoGetHeuristic)(
                handle, product, of_a, of_b, of_c, of_c, preference,
                asked, offers.as_mut_ptr(), &mut count,
            )
        };
        if FAILURES.contains(&status) {
            self.session.check("hipblasLtMatmulAlgoGetHeuristic", status)?;
        }
        // Releases differ in the status that goes with "none".
        if status != api::HIPBLAS_STATUS_SUCCESS {
            self.session.context.synchronize()?;
            return Err(DeviceError::Unsupported(format!(
                "hipBLASLt's heuristic returned {status} for this product"
            )));
        }
        offers.truncate(count.max(0) as usize);
        offers.retain(|offer| offer.state == api::HIPBLAS_STATUS_SUCCESS);
        let chosen = &offers[gemm.chosen(offers.len())?];
        let workspace = pointer(if gemm.workspace == 0 { 0 } else { self.workspace()? });
        let ([alpha, beta], [a, b, c]) =
            (gemm.weights(), [a, b, c].map(|matrix| pointer(matrix.first)));
        // SAFETY: as above, and the scalars are read before the call returns. The other pointers
        // are the device's, which the host never follows.
        #[rustfmt::skip]
        let status = unsafe {
            (lt.hipblasLtMatmul)(
                handle, product, alpha, a, of_a, b, of_b, beta, c, of_c, c, of_c,
                &chosen.algorithm, workspace, gemm.workspace, null_mut(),
            )
        };
        self.session.check("hipblasLtMatmul", status)
    }
}

impl Blas for HipblasLt {
    fn prepare(&self) -> Result<(), DeviceError> {
        self.session.with_handle(|_| Ok(()))
    }

    fn gemm(&self, gemm: &Gemm) -> Result<(), DeviceError> {
        if gemm.is_empty() {
            return Err(DeviceError::Unsupported("hipBLASLt takes no empty matrix".into()));
        }
        self.session.with_handle(|handle| self.multiply(handle, gemm))
    }
}
