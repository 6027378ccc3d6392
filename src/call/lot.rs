//! Many cases that a subject makes from a few templates, and of which only some come back.
//!
//! The host makes the copies here and the device in kernels/screen.cu, both with the same bits.

use super::{Case, Outcome, Output};
use crate::tensor::Tensor;
use std::ops::Range;

/// Consecutive cases of a check. The first few are the templates, and the others are copies of
/// them in turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lot {
    /// The numbers of the templates among the check's cases.
    pub(crate) templates: Range<usize>,
    /// The numbers of the cases that are to run.
    pub(crate) cases: Range<usize>,
    /// Whether a copy has values of its own. If not, it repeats its template.
    pub(crate) resamples: bool,
    /// The host judges this many first cases even if the screen passes them. If the lot resamples,
    /// it judges as many last ones too.
    pub(crate) samples: usize,
}

/// What the outputs of a template's copies are held to on the device. Inputs and guard cells must
/// keep their bits besides.
///
/// A screen passes nothing that the host's judge would fail by value. What it flags may still be legal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScreenRule {
    /// The same bits as the lot's first case, which the host judges.
    SameBits,
    /// The index of the first extreme of each row. A row has `length` elements, `inner` apart.
    Extreme { minimum: bool, length: usize, inner: usize },
    /// The old values of a cell's adds must be its first value and all but the last of their sums.
    Chain {
        /// Whether a NaN that no index names must keep its payload.
        keeps_payloads: bool,
    },
    /// The product, rounded to nearest even where every order of summation is exact, and else
    /// within a bound.
    Product {
        /// m, k and n, none above [`Self::MAX_EXTENT`].
        extents: [usize; 3],
        /// The low bits of an f32 that a factor may lose.
        cut_bits: u32,
        /// A sum is exact if its terms are multiples of 2 to minus this power times their total size.
        exact_bits: u32,
        /// The bound: a share of the sum of |a||b|, a share of the sum's size, and a constant.
        bound: [f64; 3],
    },
}

impl ScreenRule {
    /// The factors of a product with these extents fit a block's shared memory.
    pub(crate) const MAX_EXTENT: usize = 64;
}

/// What came back from a lot. The screen has passed every other case.
#[derive(Debug, Default)]
pub struct Screened {
    /// The samples and the flagged cases, in order, each with the outcome of its last step. Where
    /// too many were flagged, the later ones have none.
    pub(crate) returned: Vec<(usize, Option<Outcome>)>,
    /// A hash of the results of all the cases.
    pub(crate) digest: u64,
}

/// The output function of SplitMix64 (Steele, Lea and Flood, 2014).
fn mix(bits: u64) -> u64 {
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// `template` with each element drawn anew from its own. The layout, the guards and the class of
/// values stay. A cell's draw depends on `key` and the cell alone, so any thread can make it.
fn resampled(template: &Tensor, key: u64) -> Tensor {
    let (palette, key) = (template.bits(), mix(key));
    let mut bits = Vec::with_capacity(palette.len());
    template.layout().for_each_cell(|cell| {
        let random = mix(key.wrapping_add(cell as u64)) >> 32;
        bits.push(palette[((random * palette.len() as u64) >> 32) as usize]);
    });
    template.with_bits(&bits)
}

impl Lot {
    /// The most operands and results of a call.
    const MAX_TENSORS: usize = 8;

    /// The position among the templates of the one that case `index` copies.
    pub(crate) fn template_of(&self, index: usize) -> usize {
        (index - self.templates.start) % self.templates.len()
    }

    /// The number of the first case whose values are drawn anew.
    pub(crate) fn first_resampled(&self) -> usize {
        if self.resamples { self.templates.end } else { usize::MAX }
    }

    /// Case `index`, as the host makes it from its `template`.
    pub(crate) fn case(&self, template: &Case, index: usize) -> Case {
        let mut case = template.clone();
        for step in case.steps.iter_mut().filter(|_| index >= self.first_resampled()) {
            let mut key = (index * Self::MAX_TENSORS) as u64;
            step.call = step.call.map(|_, operand| {
                key += 1;
                resampled(operand, key)
            });
        }
        case
    }

    /// The outcomes of a `case` that came back with only its `last`. Any earlier step sets a switch.
    pub(crate) fn outcomes(case: &Case, last: Outcome) -> Vec<Outcome> {
        let mut outcomes = vec![Outcome::Done(Output::default()); case.steps.len() - 1];
        outcomes.push(last);
        outcomes
    }

    /// Whether case `index` is one of the samples.
    pub(crate) fn is_sample(&self, index: usize) -> bool {
        index < self.cases.start + self.samples
            || self.resamples && index + self.samples >= self.cases.end
    }
}
