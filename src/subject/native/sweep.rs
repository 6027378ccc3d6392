//! Binds kernels/sweep.cu.

use super::binding::{Binding, Target};
use super::plan::{Fields, Plan};
use crate::call::probe::{Kind, Probe, Sweep, Swept};
use crate::call::{Call, Operation, Support, Variant};
use crate::device::Kernel;
use crate::tensor::DType;

const CONVERT: &str = "convert";

/// As in the kernel.
const THREADS: usize = 256;
const FINDINGS_BYTES: usize = 32;
const WORD_BYTES: usize = 4;
const OPERANDS_A_THREAD: usize = 1024;

pub(super) fn binding() -> Box<dyn Binding> {
    Box::new(Sweeper)
}

struct Sweeper;

impl Binding for Sweeper {
    fn variants(&self, target: &Target<'_>) -> Vec<Variant> {
        let mut variants = super::atomics::binding().variants(target);
        let support = target.support(&[DType::F16, DType::Bf16, DType::F32]);
        variants.push(Variant { operation: Operation::Matmul, name: CONVERT.into(), support });
        let sweeping = |variant: Variant| Variant {
            support: Support { kind: Kind::Sweep, ..variant.support },
            ..variant
        };
        variants.into_iter().map(sweeping).collect()
    }

    fn plan(&mut self, call: &Call, variant: &str, plan: &mut Plan<'_>) -> Result<(), String> {
        let &Call::Probe(Probe::Sweep(Sweep { swept, dtype, first, count })) = call else {
            return Err("the call is no sweep".into());
        };
        let blocks = (count as usize).div_ceil(THREADS * OPERANDS_A_THREAD);
        let fields = Fields::default()
            .with(plan.result(DType::I64, &[Sweep::HEAD + Sweep::SAMPLES]))
            .with(plan.scratch(blocks * FINDINGS_BYTES))
            .with(plan.scratch(blocks * THREADS * WORD_BYTES))
            .with_all([first, count])
            .with_all([blocks, Sweep::SAMPLES]);
        let shared_bytes = (THREADS * (FINDINGS_BYTES + WORD_BYTES)) as u32;
        let kernel = |entry| Kernel { entry, threads: THREADS as u32, shared_bytes };
        let (name, away) =
            (variant.replace('-', "_"), if swept == Swept::ConvertAway { "_away" } else { "" });
        plan.launch(kernel(format!("sweep_{name}{away}_{dtype}")), blocks, fields.clone());
        plan.launch(kernel("conclude_sweep".into()), 1, fields);
        Ok(())
    }
}
