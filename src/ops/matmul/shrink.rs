//! Simpler products.

use crate::call::{Call, Support};
use crate::ops::Candidate;
use crate::ops::shrink::{cuts, plainer_layouts, plainer_values, without};
use crate::tensor::Tensor;

/// Cuts that are tried along each dimension where every new shape costs a compilation.
const CUTS_WHEN_COMPILING: usize = 3;

/// Products without some matrices, rows, columns or steps of K.
fn smaller_shapes<'a>(a: &'a Tensor, b: &'a Tensor, support: &Support) -> Vec<Candidate<'a, Call>> {
    let (rows, columns) = (a.shape().len() - 2, a.shape().len() - 1);
    let multiple = support.size_multiple;
    // The axis of each operand that a dimension runs along, its extent and its smallest step.
    let batch = (rows == 1).then(|| (Some(0), Some(0), a.shape()[0], 1));
    let dimensions = batch.into_iter().chain([
        (Some(rows), None, a.shape()[rows], multiple),
        (None, Some(columns), b.shape()[columns], multiple),
        (Some(columns), Some(rows), b.shape()[rows], multiple),
    ]);
    let most = if support.shapes.is_some() { CUTS_WHEN_COMPILING } else { usize::MAX };
    let mut ranked: Vec<(usize, Candidate<'a, Call>)> = Vec::new();
    for (of_a, of_b, extent, step) in dimensions {
        for cut in cuts(extent / step).into_iter().take(most) {
            let cut = cut.start * step..cut.end * step;
            let fineness = extent / cut.len();
            let trim = move |tensor: &Tensor, axis: Option<usize>| {
                axis.map_or_else(|| tensor.clone(), |axis| without(tensor, axis, &cut))
            };
            ranked.push((
                fineness,
                Box::new(move || Call::Matmul { a: trim(a, of_a), b: trim(b, of_b) }),
            ));
        }
    }
    ranked.sort_by_key(|(fineness, _)| *fineness);
    ranked.into_iter().map(|(_, candidate)| candidate).collect()
}

pub(super) fn smaller<'a>(call: &'a Call, support: &'a Support) -> Vec<Candidate<'a, Call>> {
    let Call::Matmul { a, b } = call else { return Vec::new() };
    let mut candidates = smaller_shapes(a, b, support);
    if let [1, _, _] = a.shape() {
        candidates.insert(0, Box::new(|| Call::Matmul { a: a.squeeze(0), b: b.squeeze(0) }));
    }
    for plainer in [plainer_layouts, plainer_values] {
        for build in plainer(a) {
            candidates.push(Box::new(move || Call::Matmul { a: build(), b: b.clone() }));
        }
        for build in plainer(b) {
            candidates.push(Box::new(move || Call::Matmul { a: a.clone(), b: build() }));
        }
    }
    candidates
}
