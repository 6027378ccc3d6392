//! Tensors of rank 3 and 4 that are dense but for one *seam*: a gap, or two dimensions swapped.
//!
//! Libraries merge neighbouring dimensions where the strides allow it. A drawn layout seldom has
//! just one seam, in the place and beside the axis that a wrong merge needs.

use super::axis::{Geometry, affords_own_shapes};
use crate::call::{Mode, Support};
use crate::check::Draw;
use crate::tensor::Arrangement;

/// Each axis or none, beside each seam, in both ranks.
pub(super) const CASES: usize = 4 * (3 + 2) + 5 * (4 + 3);

/// Each axis with each arrangement that the variant takes.
fn seams(support: &Support) -> Vec<(Option<usize>, Arrangement)> {
    let mut seams = Vec::new();
    for rank in [3, 4].into_iter().filter(|rank| support.ranks.contains(rank)) {
        let mut own = vec![Arrangement::row_major(rank); 2 * rank - 1];
        (0..rank).for_each(|dim| own[dim].gaps[dim] = 3);
        (1..rank).for_each(|dim| own[rank - 1 + dim].order.swap(dim - 1, dim));
        own.retain(|it| it.is_within(&vec![2; rank], &support.layouts));
        for axis in (0..rank).map(Some).chain([None]) {
            seams.extend(own.iter().map(|it| (axis, it.clone())));
        }
    }
    seams
}

pub(super) fn needs(support: &Support, mode: Mode) -> Result<(), String> {
    if seams(support).is_empty() {
        return Err("the subject takes no gaps or swapped dimensions at rank 3 or 4".into());
    }
    if support.size_multiple > 8 {
        return Err(format!("extents in multiples of {} make it too large", support.size_multiple));
    }
    affords_own_shapes(support, mode, Mode::F32)
}

pub(super) fn geometry(draw: &mut Draw<'_>) -> Geometry {
    /// A prime above their number, so that a few cases already span them.
    const STRIDE: usize = 79;
    const _: () = assert!(STRIDE > CASES);
    let mut seams = seams(draw.support);
    let turn = if draw.support.shapes.is_some() { draw.shape_index } else { draw.index };
    let (axis, arrangement) = seams.swap_remove(turn * STRIDE % seams.len());
    let extents = Vec::from_iter(arrangement.order.iter().map(|_| draw.pick_for_shape(2..8_usize)));
    let shape = extents.into_iter().map(|extent| draw.fit(extent)).collect();
    Geometry { arrangement, ..Geometry::new(draw, shape, axis) }
}
