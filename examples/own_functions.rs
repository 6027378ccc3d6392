//! Every check of argmax as a test of a crate's own function: `cargo run --example own_functions`.
//!
//! In your crate this is a test target with `harness = false`.

use ulpwise::harness::{Answer, Declined, Functions, main_for};
use ulpwise::tensor::{DType, Tensor};

struct Mine;

impl Functions for Mine {
    fn argmax(&mut self, x: &Tensor, axis: Option<usize>) -> Answer {
        if x.dtype() != DType::F32 || axis.is_some() && x.shape().len() > 1 {
            return Err(Declined("only whole f32 tensors".into()).into());
        }
        let values = x.values();
        let beats = |at: usize, best: usize| values[at] > values[best] || values[at].is_nan();
        let best = (0..values.len()).fold(0, |best, at| if beats(at, best) { at } else { best });
        Ok(Tensor::from_bits(DType::I64, &[], &[best as u64]))
    }
}

fn main() -> std::process::ExitCode {
    main_for(|| Ok(Mine))
}
