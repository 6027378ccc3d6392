//! Binds kernels/atomics.cu.

use super::binding::{Binding, Target};
use super::plan::{Fields, Plan};
use crate::call::{Call, Operation, Repeatability, Variant};
use crate::device::{AtomicAdd, Kernel};
use crate::tensor::DType;

/// As in the kernel.
const THREADS: usize = 128;
/// Few, so that blocks contend in small calls too.
const ADDS_A_THREAD: usize = 2;
/// The cells that one block holds in shared memory.
const WINDOW: usize = 512;
/// In shared memory each block reads the whole index. Beyond this many reads a call is declined.
const MOST_INDEX_READS: usize = 1 << 32;
/// Ends the name of a variant that adds in shared memory.
const SHARED: &str = "-shared";

/// One way to add.
struct Method {
    name: &'static str,
    dtypes: &'static [DType],
    /// The instruction that it needs, if any.
    needs: fn(DType) -> Option<AtomicAdd>,
}

const METHODS: [Method; 3] = [
    Method { name: "native", dtypes: DType::FLOATS, needs: |dtype| Some(AtomicAdd::Scalar(dtype)) },
    Method {
        name: "packed",
        dtypes: &[DType::F16, DType::Bf16],
        needs: |dtype| Some(AtomicAdd::Packed(dtype)),
    },
    Method { name: "cas", dtypes: DType::FLOATS, needs: |_| None },
];

pub(super) fn binding() -> Box<dyn Binding> {
    Box::new(Atomics)
}

struct Atomics;

impl Method {
    fn variant(&self, memory: &str, target: &Target<'_>) -> Variant {
        let mut support = target.support(self.dtypes);
        support.old_values = true;
        support.repeatability = Repeatability::Varies;
        for &dtype in self.dtypes {
            if (self.needs)(dtype).is_some_and(|add| !target.chip.has(add)) {
                let (chip, name) = (&target.chip.architecture, self.name);
                support
                    .unavailable
                    .insert(dtype, format!("{chip} has no {name} atomic add of {dtype}"));
            }
        }
        Variant { operation: Operation::Atomics, name: format!("{}{memory}", self.name), support }
    }
}

impl Binding for Atomics {
    fn variants(&self, target: &Target<'_>) -> Vec<Variant> {
        let in_memory = |memory| METHODS.iter().map(move |method| method.variant(memory, target));
        ["", SHARED].into_iter().flat_map(in_memory).collect()
    }

    fn plan(&mut self, call: &Call, variant: &str, plan: &mut Plan<'_>) -> Result<(), String> {
        let Call::IndexAdd { dst, values, .. } = call else {
            return Err("the call is no index_add".into());
        };
        let (dtype, cells, adds) = (dst.dtype(), dst.elements(), values.elements());
        let (blocks, shared_bytes) = if variant.ends_with(SHARED) {
            // Two more cells, since a window may start and end in the middle of a word.
            (cells.div_ceil(WINDOW), (WINDOW + 2) * dtype.size())
        } else {
            (adds.div_ceil(THREADS * ADDS_A_THREAD), 0)
        };
        if shared_bytes > 0 && blocks * adds > MOST_INDEX_READS {
            return Err(format!("{adds} adds to {cells} cells are too many for shared memory"));
        }
        let vectors =
            call.operands().into_iter().fold(Fields::default(), |fields, (name, vector)| {
                fields
                    .with(plan.operand(name))
                    .with(vector.layout().strides[0])
                    .with(vector.elements())
            });
        let fields = vectors.with(plan.result(dtype, &[adds])).with(WINDOW);
        let entry = format!("{}_{dtype}", variant.replace('-', "_"));
        let kernel = Kernel { entry, threads: THREADS as u32, shared_bytes: shared_bytes as u32 };
        plan.launch(kernel, blocks, fields);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::{Outcome, Placement, Step};
    use crate::subject::{SubjectOptions, native};
    use crate::tensor::{Arrangement, Tensor};
    use rstest::rstest;

    /// `adds` ones, all to the last of `cells` zeros that start two bytes into a word.
    fn run(on: &str, variant: &str, cells: usize, adds: usize) -> Outcome {
        let odd = Arrangement { offset: 1, ..Arrangement::row_major(1) };
        let call = Call::IndexAdd {
            dst: Tensor::arranged(DType::F16, &[cells], &odd, &vec![0; cells], &[0x7c01]),
            index: Tensor::from_bits(DType::I64, &[adds], &vec![cells as u64 - 1; adds]),
            values: Tensor::from_bits(DType::F16, &[adds], &vec![0x3c00; adds]),
        };
        let options = SubjectOptions { on: on.parse().unwrap(), ..Default::default() };
        let step = Step { call, variant: Some(variant.into()) };
        native::open(&options).unwrap().run(&[step], Placement::Separate).unwrap().remove(0)
    }

    #[rstest]
    fn each_add_to_a_hot_last_cell_sees_another_count(
        #[values("sim32", "sim64")] on: &str,
        #[values("packed", "cas", "packed-shared")] variant: &str,
    ) {
        let Outcome::Done(output) = run(on, variant, WINDOW + 2, 300) else { panic!("no output") };
        let (mut olds, dst) = (output.result.unwrap().values(), &output.operands[0]);
        olds.sort_by(f64::total_cmp);
        assert_eq!(olds, (0..300).map(f64::from).collect::<Vec<_>>());
        assert_eq!(dst.values()[WINDOW..], [0.0, 300.0]);
        assert_eq!(dst.cell_bits(dst.layout().cell(&[WINDOW + 2])), 0x7c01);
    }

    #[test]
    fn shared_memory_declines_what_would_take_too_long() {
        let outcome = run("sim32", "cas-shared", 1 << 21, (1 << 20) + 1);
        assert!(matches!(outcome, Outcome::Declined(reason) if reason.contains("too many")));
    }
}
