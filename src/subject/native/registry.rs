//! The modules of kernels, each with its binding, its source and its planted faults.

use super::binding::{Binding, Target};
use super::vendor::Usage;
use crate::call::probe::Kind;
use crate::call::{Operation, Section, Tier, Variant};
use crate::device::Chip;

/// Ends the name of a variant whose kernels the driver compiles.
pub(super) const PTX: &str = "-ptx";

/// What stands behind one module.
pub(super) struct Registration {
    /// That of its files in kernels/.
    pub name: &'static str,
    /// The operations that it serves. Its faults are the first one's, unless they name another.
    pub sections: &'static [Section],
    /// An ordinary module also takes the probes that have no module of their own.
    pub kind: Kind,
    /// The files of kernels/ that stand before its own, beyond those that every module gets.
    pub includes: &'static [&'static str],
    /// The name of its variants, if other modules serve the same calls under other names.
    pub variant: Option<&'static str>,
    /// Whether it can be built for a chip; if not, the reason.
    pub needs: fn(&Chip) -> Result<(), String>,
    pub binding: fn() -> Box<dyn Binding>,
    pub kernels: &'static str,
    pub faults: &'static str,
}

impl Registration {
    pub fn file(&self) -> String {
        format!("{}.cu", self.name)
    }

    pub fn first_operation(&self) -> Operation {
        self.sections[0].operations()[0]
    }
}

macro_rules! register {
    ($name:ident: $kind:ident $($section:ident)+ $(, $include:literal)*) => {
        Registration {
            name: stringify!($name),
            sections: &[$(Section::$section),+],
            kind: Kind::$kind,
            includes: &[$($include),*],
            variant: None,
            needs: |_| Ok(()),
            binding: super::$name::binding,
            kernels: include_str!(concat!("../../../kernels/", stringify!($name), ".cu")),
            faults: include_str!(concat!("../../../kernels/faults/", stringify!($name), ".toml")),
        }
    };
}

pub(super) const REGISTERED: &[Registration] = &[
    register!(argmax: Ordinary Argmax),
    register!(atomics: Ordinary Atomics),
    register!(matmul: Ordinary Matmul),
    register!(expm: Ordinary Expm),
    register!(rng: Ordinary Rng),
    register!(sweep: Sweep Atomics Matmul, "atomics.cu"),
    register!(unit: Unit Matmul),
    register!(convert: Ordinary Convert, "views.h", "fp8.h"),
    register!(sort: Ordinary Sort, "views.h"),
    register!(elementwise: Ordinary Elementwise, "views.h"),
    register!(reductions: Ordinary Reduce, "views.h", "reduce.h"),
    register!(softmax: Ordinary Softmax, "views.h", "reduce.h"),
    register!(index_max: Ordinary IndexMax, "views.h"),
    register!(addmm: Ordinary Addmm, "views.h", "product.h", "copy.h"),
    register!(scaled: Ordinary ScaledMatmul, "views.h", "fp8.h", "product.h", "scaled.h", "fp8_tile.h", "copy.h"),
    Registration {
        variant: Some(super::wgmma::NAME),
        needs: super::wgmma::needs,
        ..register!(wgmma: Ordinary ScaledMatmul Matmul, "product.h", "scaled.h", "wgmma.h")
    },
    register!(attention: Ordinary Attention, "views.h"),
    Registration { variant: Some(super::screen::NAME), ..register!(screen: Ordinary Argmax) },
];

/// The place in [`REGISTERED`] of the module for this `kind` of call of `operation`, on `variant`.
pub(super) fn module_for(operation: Operation, kind: Kind, variant: &str) -> Option<usize> {
    let find = |fits: &dyn Fn(&Registration) -> bool| {
        let serves = |entry: &Registration| entry.sections.contains(&operation.section());
        REGISTERED.iter().position(|entry| serves(entry) && fits(entry))
    };
    find(&|entry| entry.variant == Some(variant.trim_end_matches(PTX)))
        .or_else(|| find(&|entry| entry.kind == kind))
        .or_else(|| find(&|entry| entry.kind == Kind::Ordinary))
}

/// The variants on `target`. Where the driver has a compiler, each kernel runs through it too.
pub(super) fn variants(target: &Target<'_>) -> Vec<Variant> {
    let mut all: Vec<_> =
        REGISTERED.iter().flat_map(|entry| (entry.binding)().variants(target)).collect();
    let is_ours = |variant: &Variant| Usage::named(&variant.name, target.chip.vendor).is_none();
    // A library takes one call at a time, which is too slow for a lot's many thousand.
    all.iter_mut().for_each(|variant| variant.support.screens = is_ours(variant));
    let is_kernel = |variant: &&Variant| variant.support.tier == Tier::Usual && is_ours(variant);
    let mut twins: Vec<_> =
        all.iter().filter(is_kernel).filter(|_| target.driver_compiles).cloned().collect();
    for twin in &mut twins {
        twin.name += PTX;
        twin.support.tier = Tier::Setting;
    }
    all.append(&mut twins);
    all
}
