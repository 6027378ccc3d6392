//! Binds kernels/matmul.cu.

use super::binding::{Binding, Target};
use super::plan::Plan;
use crate::call::{Call, Variant};

pub(super) fn binding() -> Box<dyn Binding> {
    Box::new(Matmul)
}

struct Matmul;

impl Binding for Matmul {
    fn variants(&self, _target: &Target<'_>) -> Vec<Variant> {
        Vec::new()
    }

    fn plan(&mut self, _call: &Call, _variant: &str, _plan: &mut Plan<'_>) -> Result<(), String> {
        Err("the operation has no kernel".into())
    }
}
