//! A tensor of balls, and the ways of moving its elements.

use super::ball::Ball;
use crate::tensor::Layout;
use std::borrow::Cow;
use std::ops::Range;

/// Enough balls to be worth a loop of vector instructions.
const PERIOD: usize = 256;

/// A node's value, or a tile of it, in row-major order.
#[derive(Clone, Debug, Default)]
pub(super) struct Block {
    pub shape: Vec<usize>,
    pub balls: Vec<Ball>,
}

impl Block {
    /// The elements that `layout` picks.
    pub fn gather(&self, layout: &Layout) -> Cow<'_, [Ball]> {
        layout.gather(&self.balls, 0..layout.elements())
    }

    /// Only `range` of `axis`.
    pub fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        let layout = Layout::row_major(&self.shape).narrowed(axis, range);
        Self { balls: self.gather(&layout).into_owned(), shape: layout.shape }
    }

    /// The layout that repeats this block to fill `shape`.
    fn stretched(&self, shape: &[usize]) -> Layout {
        let own = Layout::row_major(&self.shape);
        let mut strides = vec![0; shape.len() - self.shape.len()];
        strides.extend(
            own.shape
                .iter()
                .zip(own.strides)
                .map(|(&extent, stride)| if extent == 1 { 0 } else { stride }),
        );
        Layout { shape: shape.to_vec(), strides, offset: 0 }
    }

    pub fn broadcast(&self, shape: &[usize]) -> Cow<'_, [Ball]> {
        self.gather(&self.stretched(shape))
    }

    /// Balls that, again and again, give [`Self::broadcast`]. One ball alone stays in cache so.
    pub fn period(&self, shape: &[usize]) -> Cow<'_, [Ball]> {
        match self.balls[..] {
            [ball] => vec![ball; shape.iter().product::<usize>().min(PERIOD)].into(),
            _ if self.balls.len() >= PERIOD && shape.ends_with(&self.shape) => {
                self.balls[..].into()
            }
            _ => self.broadcast(shape),
        }
    }

    /// The elements with `axes` moved to the end, so that each row along them is one run.
    pub fn rows(&self, axes: &[usize]) -> Cow<'_, [Ball]> {
        let own = Layout::row_major(&self.shape);
        let order = || {
            (0..self.shape.len()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied())
        };
        let shape = order().map(|axis| own.shape[axis]).collect();
        self.gather(&Layout {
            shape,
            strides: order().map(|axis| own.strides[axis]).collect(),
            offset: 0,
        })
    }

    /// Each row along `axis`, as `change` leaves it.
    pub fn with_rows(&self, axis: usize, change: impl FnMut(&mut [Ball])) -> Vec<Ball> {
        let (length, mut balls) = (self.shape[axis], self.rows(&[axis]).into_owned());
        balls.chunks_mut(length.max(1)).for_each(change);
        let inner: usize = self.shape[axis + 1..].iter().product();
        if inner == 1 {
            return balls;
        }
        let outer = self.shape[..axis].iter().product();
        Self { shape: vec![outer, inner, length], balls }.rows(&[1]).into_owned()
    }

    /// `parts`, joined along `axis`.
    pub fn concatenate(parts: &[&Self], axis: usize) -> Self {
        let mut shape = parts[0].shape.clone();
        shape[axis] = parts.iter().map(|part| part.shape[axis]).sum();
        let (mut balls, outer) =
            (Vec::with_capacity(shape.iter().product()), shape[..axis].iter().product());
        for slab in 0..outer {
            for part in parts {
                let length = part.balls.len() / outer;
                balls.extend_from_slice(&part.balls[slab * length..][..length]);
            }
        }
        Self { shape, balls }
    }

    /// NumPy's `take_along_axis`, whose result has `shape`. An index has no rule unless it is an
    /// exact integer in range.
    pub fn take(&self, indices: &Self, axis: usize, shape: &[usize]) -> Vec<Ball> {
        let (mut starts, length) = (self.stretched(shape), self.shape[axis] as f64);
        let step = std::mem::take(&mut starts.strides[axis]) as usize;
        let mut balls = indices.broadcast(shape).into_owned();
        let mut slots = balls.iter_mut();
        starts.for_each_cell(|start| {
            let Some(slot) = slots.next() else { return };
            let valid =
                slot.is_exact() && slot.low.fract() == 0.0 && (-length..length).contains(&slot.low);
            *slot = if valid {
                self.balls[start + slot.low.rem_euclid(length) as usize * step]
            } else {
                Ball::NO_RULE
            };
        });
        balls
    }
}
