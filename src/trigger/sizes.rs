//! A call's sizes by name, and the same call with other sizes.

use super::condition::ELEMENTS;
use crate::call::extents::{Extent, dimensions};
use crate::call::probe::Giant;
use crate::call::signature::Type;
use crate::call::{Argument, Call, Support, scaling};
use crate::tensor::{Arrangement, Tensor};

/// The extents of `call` with their sizes. A count, such as topk's `k`, is one too.
pub(super) fn extents(call: &Call) -> Vec<(Extent, usize)> {
    let arguments = call.arguments();
    let is_other_attribute = |extent| {
        arguments.iter().any(|(it, _)| Extent::Named(it.name) == extent && it.holds != Type::Count)
    };
    let mut sizes = call.extents().unwrap_or_default().sizes;
    sizes.retain(|&(extent, _)| !is_other_attribute(extent));
    sizes
}

/// The call's axis: `None` if it takes none, and `Some(None)` for the whole tensor.
pub(super) fn axis(call: &Call) -> Option<Option<usize>> {
    let found = call.arguments().into_iter().find(|(it, _)| it.holds == Type::Axis);
    found.map(|(_, value)| value.integer())
}

/// The name under which a trigger knows `extent`. Dimensions that the signature leaves unnamed
/// make up `n`, along which the call works, and `rows`.
fn name(call: &Call, extent: Extent) -> &'static str {
    let has_named = || extents(call).iter().any(|(it, _)| matches!(it, Extent::Named(_)));
    match (extent, axis(call).flatten()) {
        (Extent::Named(name), _) => name,
        (Extent::Leading(dim), Some(axis)) if dim != axis => "rows",
        (_, None) if has_named() => "rows",
        _ => "n",
    }
}

/// The names of the call's sizes.
pub(super) fn names(call: &Call) -> Vec<&'static str> {
    let mut names = Vec::from_iter(extents(call).into_iter().map(|(it, _)| name(call, it)));
    names.sort_unstable();
    names.dedup();
    names
}

fn parts(call: &Call, wanted: &str) -> impl Iterator<Item = (Extent, usize)> {
    extents(call).into_iter().filter(move |&(it, _)| wanted == ELEMENTS || name(call, it) == wanted)
}

/// The size `name`. [`ELEMENTS`] is that of the largest operand.
pub(super) fn size(call: &Call, name: &str) -> usize {
    match name {
        ELEMENTS if call.giant().is_some() => call.elements(),
        ELEMENTS => call.operands().iter().map(|(_, x)| x.elements()).max().unwrap_or(0),
        _ => parts(call, name).map(|(_, size)| size).product(),
    }
}

/// `call` with the size `name` cut to at most `max`, if the variant takes one so small.
pub(super) fn cut(
    call: &Call,
    (name, max): (&str, usize),
    keeps_end: bool,
    support: &Support,
) -> Option<Call> {
    let mut call = call.clone();
    while let now = size(&call, name)
        && now > max
    {
        let (extent, old) = parts(&call, name).max_by_key(|&(_, size)| size)?;
        let step = support.step(extent);
        let new = ((old as u128 * max as u128 / now as u128) as usize).max(step) / step * step;
        (new < old).then_some(())?;
        call = resized(&call, extent, new, keeps_end);
    }
    Some(call)
}

/// `call` with `extent` cut to `new`, or repeated up to it.
pub(super) fn resized(call: &Call, extent: Extent, new: usize, keeps_end: bool) -> Call {
    if let Some(giant) = call.giant().filter(|giant| giant.extent() == Some(extent)) {
        return Giant { rows: new, ..giant.clone() }.into();
    }
    let resized = call.with_arguments(|parameter, value| {
        let is_limited = parameter.limit.is_some_and(|limit| Extent::Named(limit) == extent);
        let Argument::Tensor(x) = value else {
            let count = value.integer()?;
            let is_own = Extent::Named(parameter.name) == extent;
            return Some(if is_own || is_limited && count > new { new } else { count }.into());
        };
        let mut x = x.clone();
        for (dim, (factor, own)) in
            dimensions(parameter.shape?, x.shape().len())?.into_iter().enumerate()
        {
            if own == extent {
                x = resized_dimension(&x, dim, factor, new, keeps_end);
            }
        }
        if is_limited {
            x = x.with_bits(&x.map_bits(|index| index % new as u64));
        }
        Some(x.into())
    });
    resized.with_arguments(|parameter, value| {
        let shape = scaling::shape_after(call, &resized, parameter.name)?.into_iter().enumerate();
        let resize = |x, (dim, new)| resized_dimension(&x, dim, 1, new, keeps_end);
        Some(shape.fold(value.tensor()?.clone(), resize).into())
    })
}

/// A dimension that is `factor` times the extent has that many stretches, and each is resized.
fn resized_dimension(x: &Tensor, dim: usize, factor: usize, new: usize, keeps_end: bool) -> Tensor {
    let old = x.shape()[dim] / factor;
    if x.elements() == 0 {
        let mut shape = x.shape().to_vec();
        shape[dim] = factor * new;
        let zeros = vec![0; shape.iter().product()];
        return x.rebuilt(&shape, &Arrangement::row_major(shape.len()), &zeros);
    }
    let skipped = if keeps_end { old.saturating_sub(new) } else { 0 };
    let kept = (0..factor * new).map(|at| at / new * old + (skipped + at % new) % old);
    x.select(dim, &Vec::from_iter(kept))
}
