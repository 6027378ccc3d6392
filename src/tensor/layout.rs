//! Where each element of a view lies in its buffer.

use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::ops::Range;

/// The most dimensions that a tensor may have.
pub const MAX_RANK: usize = 4;
/// The most elements that a view may have. Strides of 0 let a small file claim any number.
pub const MAX_ELEMENTS: usize = 1 << 28;

/// The size of `shape`, for comparing with a limit. An extent of 0 counts as 1, since loops still
/// span the others, and a reduction may remove it.
pub(crate) fn loop_size(shape: &[usize]) -> usize {
    shape.iter().fold(1, |all, &extent| all.saturating_mul(extent.max(1)))
}

/// A shape with strides and an offset, all counted in elements.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Layout {
    /// The extent of each dimension.
    pub shape: Vec<usize>,
    /// The cells between neighbours along each dimension. May be negative or zero.
    pub strides: Vec<isize>,
    /// The cell of the element whose indices are all 0.
    pub offset: usize,
}

/// A view, cut along its slowest dimension into stretches of its buffer that share no cell.
pub(super) struct Slabs {
    pub dim: usize,
    /// The first cell of the lowest stretch.
    pub start: usize,
    /// The cells from one stretch to the next.
    pub pitch: usize,
    /// Where the elements of one index along `dim` lie in their stretch.
    pub one: Layout,
}

impl Layout {
    /// The dense row-major layout of `shape`, starting at cell 0.
    pub fn row_major(shape: &[usize]) -> Self {
        let mut strides = vec![1_isize; shape.len()];
        for dim in (1..shape.len()).rev() {
            strides[dim - 1] = strides[dim].saturating_mul(shape[dim].max(1) as isize);
        }
        Self { shape: shape.to_vec(), strides, offset: 0 }
    }

    /// The number of elements.
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The cells of the elements, if they lie side by side in logical row-major order.
    pub fn dense_cells(&self) -> Option<Range<usize>> {
        let mut inner = 1;
        for (&extent, &stride) in self.shape.iter().zip(&self.strides).rev() {
            if extent != 1 && stride != inner as isize {
                return None;
            }
            inner *= extent;
        }
        Some(self.offset..self.offset + inner).filter(|cells| !cells.is_empty())
    }

    /// The layout that repeats this one to fill `shape`, as in NumPy; `None` if it does not fit.
    pub(crate) fn broadcast(&self, shape: &[usize]) -> Option<Self> {
        let mut strides = vec![0; shape.len().checked_sub(self.shape.len())?];
        for (&extent, &stride) in self.shape.iter().zip(&self.strides) {
            let fits = extent == shape[strides.len()];
            strides.push((fits || extent == 1).then_some(if fits { stride } else { 0 })?);
        }
        Some(Self { shape: shape.to_vec(), strides, offset: self.offset })
    }

    /// Only `range` of `axis`.
    pub(crate) fn narrowed(mut self, axis: usize, range: Range<usize>) -> Self {
        self.offset = self.offset.wrapping_add_signed(range.start as isize * self.strides[axis]);
        self.shape[axis] = range.len();
        self
    }

    /// The cell of the element at `index`.
    #[inline]
    pub fn cell(&self, index: &[usize]) -> usize {
        let distance: isize = index.iter().zip(&self.strides).map(|(&i, s)| i as isize * s).sum();
        self.offset.wrapping_add_signed(distance)
    }

    /// The indices of the element at `position` in logical row-major order.
    pub fn index(&self, mut position: usize) -> Vec<usize> {
        let mut index = vec![0; self.shape.len()];
        for (slot, &extent) in index.iter_mut().zip(&self.shape).rev() {
            *slot = position % extent.max(1);
            position /= extent.max(1);
        }
        index
    }

    /// Calls `visit` with each element's cell, in logical row-major order.
    #[inline]
    pub fn for_each_cell(&self, mut visit: impl FnMut(usize)) {
        let (mut extents, mut strides) = ([1; MAX_RANK], [0; MAX_RANK]);
        let first = MAX_RANK - self.shape.len();
        extents[first..].copy_from_slice(&self.shape);
        strides[first..].copy_from_slice(&self.strides);
        let advance = |cell: usize, dim: usize, steps: usize| {
            cell.wrapping_add_signed(steps as isize * strides[dim])
        };
        for i in 0..extents[0] {
            for j in 0..extents[1] {
                for k in 0..extents[2] {
                    let row = advance(advance(advance(self.offset, 0, i), 1, j), 2, k);
                    (0..extents[3]).for_each(|l| visit(advance(row, 3, l)));
                }
            }
        }
    }

    /// The elements at `positions` in logical row-major order, from among all the `cells`.
    pub(crate) fn gather<'a, T: Copy>(
        &self,
        cells: &'a [T],
        positions: Range<usize>,
    ) -> Cow<'a, [T]> {
        if let Some(view) = self.dense_cells() {
            return cells[view][positions].into();
        }
        let (mut elements, mut index) =
            (Vec::with_capacity(positions.len()), self.index(positions.start));
        let last = self.shape.iter().rposition(|&extent| extent > 1).unwrap_or(0);
        while elements.len() < positions.len() {
            let count = (positions.len() - elements.len()).min(self.shape[last] - index[last]);
            match (self.cell(&index), self.strides[last]) {
                (first, 0) => elements.extend(std::iter::repeat_n(cells[first], count)),
                (first, 1) => elements.extend_from_slice(&cells[first..][..count]),
                (first, step) => elements.extend(
                    (0..count as isize).map(|at| cells[first.wrapping_add_signed(at * step)]),
                ),
            }
            index[last] += count;
            for dim in (1..=last).rev() {
                if index[dim] == self.shape[dim] {
                    (index[dim - 1], index[dim]) = (index[dim - 1] + 1, 0);
                }
            }
        }
        elements.into()
    }

    /// `None` if the dimensions interleave.
    pub(super) fn slabs(&self) -> Option<Slabs> {
        let dims = (0..self.shape.len()).filter(|&dim| self.shape[dim] > 1);
        let dim = dims.max_by_key(|&dim| self.strides[dim].unsigned_abs())?;
        let (pitch, mut one) = (self.strides[dim].unsigned_abs(), self.clone());
        one.shape[dim] = 1;
        let span = one.span().filter(|span| span.len() <= pitch)?;
        one.offset -= span.start;
        Some(Slabs { dim, start: self.span()?.start, pitch, one })
    }

    /// The cells from the lowest that the view uses to the highest.
    ///
    /// `None` if one of them would lie before cell 0 or beyond any buffer.
    pub fn span(&self) -> Option<Range<usize>> {
        let (mut lowest, mut highest) = (self.offset, self.offset);
        for (&extent, &stride) in self.shape.iter().zip(&self.strides) {
            let reach = extent.saturating_sub(1).checked_mul(stride.unsigned_abs())?;
            if stride < 0 {
                lowest = lowest.checked_sub(reach)?;
            } else {
                highest = highest.checked_add(reach)?;
            }
        }
        let end = if self.shape.contains(&0) { lowest } else { highest.checked_add(1)? };
        Some(lowest..end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_follow_strides_in_logical_order() {
        let layout = Layout { shape: vec![2, 3], strides: vec![1, -4], offset: 9 };
        let mut cells = Vec::new();
        layout.for_each_cell(|cell| cells.push(cell));
        assert_eq!(cells, [9, 5, 1, 10, 6, 2]);
        assert_eq!(layout.cell(&layout.index(4)), 6);
        assert_eq!((layout.span(), layout.dense_cells()), (Some(1..11), None));
        let dense = Layout { shape: vec![2, 1, 3], strides: vec![3, 7, 1], offset: 9 };
        assert_eq!(dense.dense_cells(), Some(9..15));
    }

    #[test]
    fn any_stretch_of_a_view_is_gathered() {
        let cells = Vec::from_iter(0..60);
        for strides in [[12, 4, 1, 1], [-1, 2, 6, 9], [20, 5, 1, 0], [0, 7, 0, 3]] {
            let layout = Layout { shape: vec![2, 3, 4, 1], strides: strides.into(), offset: 5 };
            let mut all = Vec::new();
            layout.for_each_cell(|cell| all.push(cell));
            for positions in [0..24, 3..13, 11..12, 24..24] {
                assert_eq!(layout.gather(&cells, positions.clone())[..], all[positions]);
            }
        }
    }

    #[test]
    fn a_view_that_starts_before_its_buffer_has_no_span() {
        assert_eq!(Layout { shape: vec![3], strides: vec![-1], offset: 1 }.span(), None);
    }
}
