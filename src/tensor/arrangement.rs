//! A recipe for a layout that holds for any shape, so that shrinking a tensor keeps its kind.

use super::Layout;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// Guard cells before and after a generated view. In every dtype they fill a multiple of 64
/// bytes, so a view is aligned unless its arrangement has an offset.
pub const GUARD_CELLS: usize = 32;

/// A feature of a layout, which a subject may or may not support.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LayoutKind {
    /// The last dimension varies fastest.
    RowMajor,
    /// The first dimension varies fastest.
    ColumnMajor,
    /// Any order of dimensions.
    Permuted,
    /// Unused cells between rows.
    Padded,
    /// Unused cells between neighbouring elements.
    Stepped,
    /// A negative stride.
    Reversed,
    /// A stride of 0.
    Broadcast,
    /// A start that is aligned to one element only.
    Offset,
}

impl LayoutKind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::RowMajor,
        Self::ColumnMajor,
        Self::Permuted,
        Self::Padded,
        Self::Stepped,
        Self::Reversed,
        Self::Broadcast,
        Self::Offset,
    ];
}

/// How a tensor of a given rank lies in its buffer, whatever its extents.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arrangement {
    /// The dimensions, from the slowest in memory to the fastest.
    pub order: Vec<usize>,
    /// For each dimension, the unused cells after each step along it.
    pub gaps: Vec<usize>,
    /// For each dimension, the sign of its stride: 1, -1 (reversed) or 0 (broadcast).
    pub directions: Vec<isize>,
    /// Cells between the leading guard and the view.
    pub offset: usize,
}

impl Arrangement {
    /// Dense, aligned and row-major.
    pub fn row_major(rank: usize) -> Self {
        Self {
            order: (0..rank).collect(),
            gaps: vec![0; rank],
            directions: vec![1; rank],
            offset: 0,
        }
    }

    /// The recipe that `layout` follows. Dimensions that overlap are moved apart.
    pub fn of(layout: &Layout) -> Self {
        let Layout { shape, strides, .. } = layout;
        let mut recipe = Self::row_major(shape.len());
        recipe.order.sort_by_key(|&dim| {
            (strides[dim] != 0, Reverse((strides[dim].unsigned_abs(), shape[dim] > 1)))
        });
        recipe.directions = strides.iter().map(|stride| stride.signum()).collect();
        recipe.offset = layout.span().map_or(0, |span| span.start % GUARD_CELLS);
        let mut inner = 1;
        for &dim in recipe.order.iter().rev().filter(|&&dim| strides[dim] != 0) {
            recipe.gaps[dim] = strides[dim].unsigned_abs().saturating_sub(inner);
            inner = (inner + recipe.gaps[dim]).saturating_mul(shape[dim].max(1));
        }
        recipe
    }

    /// The layout of `shape`, and the cells that its buffer needs, guards included.
    pub fn lay_out(&self, shape: &[usize]) -> (Layout, usize) {
        let mut strides = vec![0; shape.len()];
        let mut offset = GUARD_CELLS + self.offset;
        let mut inner = 1;
        for &dim in self.order.iter().rev().filter(|&&dim| self.directions[dim] != 0) {
            let distance = inner + self.gaps[dim];
            strides[dim] = distance as isize * self.directions[dim];
            if self.directions[dim] < 0 {
                offset += distance * shape[dim].saturating_sub(1);
            }
            inner = distance * shape[dim].max(1);
        }
        (Layout { shape: shape.to_vec(), strides, offset }, self.offset + inner + 2 * GUARD_CELLS)
    }

    /// Whether a tensor of `shape`, so arranged, needs only the features in `kinds`.
    pub fn is_within(&self, shape: &[usize], kinds: &[LayoutKind]) -> bool {
        let has = |kind| kinds.contains(&kind);
        let stored = || self.order.iter().copied().filter(|&dim| self.directions[dim] != 0);
        let ordered = || stored().filter(|&dim| shape[dim] > 1);
        let order_allowed = has(LayoutKind::Permuted)
            || has(LayoutKind::ColumnMajor) && ordered().rev().is_sorted()
            || (has(LayoutKind::RowMajor) || !has(LayoutKind::ColumnMajor))
                && ordered().is_sorted();
        let fastest = stored().next_back();
        let gap_kind =
            |dim| if Some(dim) == fastest { LayoutKind::Stepped } else { LayoutKind::Padded };
        order_allowed
            && stored().all(|dim| self.gaps[dim] == 0 || has(gap_kind(dim)))
            && (!self.directions.contains(&-1) || has(LayoutKind::Reversed))
            && (!self.directions.contains(&0) || has(LayoutKind::Broadcast))
            && (self.offset == 0 || has(LayoutKind::Offset))
    }

    /// The recipe for the same tensor without dimension `removed`.
    pub fn without(&self, removed: usize) -> Self {
        let mut recipe = self.clone();
        recipe.order.retain(|&dim| dim != removed);
        recipe.order.iter_mut().filter(|dim| **dim > removed).for_each(|dim| *dim -= 1);
        recipe.gaps.remove(removed);
        recipe.directions.remove(removed);
        recipe
    }

    /// Plainer recipes, the plainest first; each drops at least one feature.
    pub fn simpler(&self) -> Vec<Self> {
        let plain = Self::row_major(self.order.len());
        let mut recipes = vec![
            plain.clone(),
            Self { order: plain.order, ..self.clone() },
            Self { gaps: plain.gaps, ..self.clone() },
            Self { directions: plain.directions, ..self.clone() },
            Self { offset: 0, ..self.clone() },
            Self { gaps: self.gaps.iter().map(|&gap| gap.min(1)).collect(), ..self.clone() },
            Self { offset: self.offset.min(1), ..self.clone() },
        ];
        recipes.retain(|recipe| recipe != self);
        recipes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use LayoutKind::*;

    fn odd() -> Arrangement {
        Arrangement { order: vec![1, 0], gaps: vec![1, 3], directions: vec![-1, 1], offset: 5 }
    }

    #[test]
    fn a_recipe_is_recovered_from_its_layout() {
        let (layout, cells) = odd().lay_out(&[3, 4]);
        assert_eq!(layout, Layout { shape: vec![3, 4], strides: vec![-2, 9], offset: 41 });
        assert!(layout.span().unwrap().end + GUARD_CELLS <= cells);
        assert_eq!(Arrangement::of(&layout), odd());
    }

    #[test]
    fn each_feature_is_needed() {
        let needed = [ColumnMajor, Padded, Stepped, Reversed, Offset];
        assert!(odd().is_within(&[3, 4], &needed));
        for missing in needed {
            let rest: Vec<_> = needed.into_iter().filter(|&kind| kind != missing).collect();
            assert!(!odd().is_within(&[3, 4], &rest), "{missing:?}");
        }
    }
}
