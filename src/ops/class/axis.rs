//! Shapes, axes and layouts for operations along an axis: all of a call but its values.
//!
//! A *row* is the run of elements along the axis, or the whole tensor if the call has no axis.

use crate::call::signature::{Role, Type};
use crate::call::{Blocking, Call, Mode, Pace, Support};
use crate::check::{Draw, Overlap};
use crate::tensor::{Arrangement, Element, Layout, LayoutKind, Tensor, bulk};
use rayon::prelude::*;
use std::ops::Range;

/// The shapes of a check follow a cycle of this length, so that a few already hold each kind.
const CYCLE: usize = 16;

/// A tensor in logical row-major order, seen as `[outer, length, inner]` whose rows run along `length`.
#[derive(Clone, Copy, Debug)]
pub(in crate::ops) struct Split {
    pub outer: usize,
    pub length: usize,
    pub inner: usize,
}

impl Split {
    pub fn new(shape: &[usize], axis: Option<usize>) -> Self {
        let reduced = axis.map_or(0..shape.len(), |axis| axis..axis + 1);
        Self {
            outer: shape[..reduced.start].iter().product(),
            inner: shape[reduced.end..].iter().product(),
            length: shape[reduced].iter().product(),
        }
    }

    pub fn rows(self) -> usize {
        self.outer * self.inner
    }

    /// The position in the tensor of element `index` of `row`.
    pub fn position(self, row: usize, index: usize) -> usize {
        (row / self.inner * self.length + index) * self.inner + row % self.inner
    }

    /// The row of the element at `position`.
    pub fn row_of(self, position: usize) -> usize {
        position / (self.length * self.inner) * self.inner + position % self.inner
    }

    /// Gives `visit` each row's elements in order, with their index and the state of that row, which
    /// begins as `start`. Returns the last state of each row. `read` gives the elements at some positions.
    pub fn fold<S: Copy + Send, T: Copy>(
        self,
        read: impl Fn(Range<usize>) -> Vec<T> + Sync,
        start: S,
        visit: impl Fn(&mut S, usize, T) + Sync,
    ) -> Vec<S> {
        /// The elements that are read at once, and that are worth a task of their own.
        const PART: usize = 1 << 14;
        let (mut states, Self { length, inner, .. }) = (vec![start; self.rows()], self);
        if self.rows() * length == 0 {
            return states;
        }
        // A task has several whole slabs, or else one slab that it reads in parts.
        let (slabs, indices) = ((PART / (length * inner)).max(1), PART.div_ceil(inner));
        states.par_chunks_mut(slabs * inner).enumerate().for_each(|(task, states)| {
            for first in (0..length).step_by(indices) {
                let (from, count) =
                    ((task * slabs * length + first) * inner, indices.min(length - first));
                let elements = read(from..from + states.len() * count);
                for (states, slab) in states.chunks_mut(inner).zip(elements.chunks(count * inner)) {
                    if let [only] = states {
                        let mut state = *only;
                        slab.iter()
                            .enumerate()
                            .for_each(|(at, &own)| visit(&mut state, first + at, own));
                        *only = state;
                        continue;
                    }
                    for (index, across) in (first..).zip(slab.chunks(inner)) {
                        states
                            .iter_mut()
                            .zip(across)
                            .for_each(|(state, &own)| visit(state, index, own));
                    }
                }
            }
        });
        states
    }

    /// The elements in logical row-major order, given those of each row in turn.
    pub fn interleaved(self, rows: Vec<u64>) -> Vec<u64> {
        let Self { outer, length, inner } = self;
        if inner == 1 {
            return rows;
        }
        let strides = [length * inner, 1, length].map(|stride| stride as isize).into();
        let layout = Layout { shape: vec![outer, length, inner], strides, offset: 0 };
        bulk::collected(rows.len(), |positions| layout.gather(&rows, positions).into_owned())
    }
}

#[derive(Clone)]
pub(in crate::ops) struct Geometry {
    pub shape: Vec<usize>,
    pub axis: Option<usize>,
    pub arrangement: Arrangement,
    /// One of the blocked layouts that the variant declares, if it declares any.
    pub blocking: Option<Blocking>,
}

/// A family's need, where it has shapes of its own: a variant that compiles for each shape runs
/// it in the `chosen` dtype only.
pub(in crate::ops) fn affords_own_shapes(
    support: &Support,
    mode: Mode,
    chosen: Mode,
) -> Result<(), String> {
    let affords =
        support.shapes.is_none() || mode == chosen || !support.dtypes.contains(&chosen.dtype);
    affords.then_some(()).ok_or_else(|| {
        format!("the subject compiles for each shape, so only {chosen} gets these shapes")
    })
}

/// A family's need: the variant takes [`Geometry::long`] rows.
pub(in crate::ops) fn takes_long_rows(
    support: &Support,
    mode: Mode,
    bits: u32,
) -> Result<(), String> {
    if support.max_size <= 1 << bits {
        return Err(format!("the subject takes no extent above {}", support.max_size));
    }
    let least_rank = support.ranks.iter().copied().filter(|&rank| rank > 1).min().unwrap_or(1);
    if support.size_multiple.saturating_pow(least_rank as u32 - 1) > 1 << (24 - bits) {
        return Err(format!("extents in multiples of {} make it too large", support.size_multiple));
    }
    affords_own_shapes(support, mode, Mode::F32)
}

/// A family's need: the variant takes a tensor with any number of rows.
pub(in crate::ops) fn takes_several_rows(support: &Support) -> Result<(), String> {
    if support.axes == [None] {
        return Err("the subject takes only whole tensors".into());
    }
    let takes = support.ranks.iter().any(|&rank| rank > 1);
    takes.then_some(()).ok_or_else(|| "the subject takes only vectors".into())
}

pub(in crate::ops) fn simulated(draw: &Draw<'_>) -> bool {
    draw.support.pace == Pace::Simulated
}

/// A rank that the variant takes: `wanted` if possible, and none that its size multiple makes huge.
pub(in crate::ops) fn rank(draw: &mut Draw<'_>, wanted: &[usize]) -> usize {
    let support = draw.support;
    let affordable = |&rank: &usize| support.size_multiple.saturating_pow(rank as u32) <= 1 << 12;
    let mut ranks: Vec<usize> = wanted.iter().copied().filter(affordable).collect();
    ranks.retain(|rank| support.ranks.contains(rank));
    if ranks.is_empty() {
        ranks.extend(support.ranks.iter().filter(|&&rank| rank > 0).min());
    }
    draw.rank(&ranks)
}

/// A length from `low` to `high`. Successive shapes spread evenly over the octaves, so that no
/// window of lengths is left out by chance.
fn swept(draw: &mut Draw<'_>, low: usize, high: usize) -> usize {
    const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
    let share =
        (draw.shape_index as f64 * GOLDEN_RATIO + draw.pick_for_shape(0.0..0.02_f64)).fract();
    draw.fit((low as f64 * (high as f64 / low as f64).powf(share)) as usize)
}

/// A shape with `length` along `axis`, whose other extents multiply to about `budget` at most.
fn shape_around(
    draw: &mut Draw<'_>,
    rank: usize,
    (axis, length): (usize, usize),
    mut budget: usize,
) -> Vec<usize> {
    let mut shape = vec![length; rank];
    let mut others: Vec<usize> = (0..rank).filter(|&dim| dim != axis).collect();
    while !others.is_empty() {
        // Leave at least two for each of the dimensions that are still to come.
        let most = (budget >> (others.len() - 1)).max(2);
        let dim = others.swap_remove(draw.pick_for_shape(0..others.len()));
        shape[dim] = draw.extent(most);
        budget /= shape[dim];
    }
    shape
}

/// Extents for `dimensions` dimensions that multiply to at least `count`, and mostly to less than
/// twice that. Often all but one are 1.
fn factors(draw: &mut Draw<'_>, mut count: usize, dimensions: usize) -> Vec<usize> {
    let mut extents = Vec::new();
    for _ in 1..dimensions {
        let most = if draw.pick_for_shape(0..2) == 0 { 1 } else { count.isqrt() };
        extents.push(draw.extent(most));
        count = count.div_ceil(extents[extents.len() - 1]);
    }
    if dimensions > 0 {
        extents.insert(draw.pick_for_shape(0..dimensions), draw.fit(count));
    }
    extents
}

/// Whether the operation has `axis` and the variant takes it. An operation with no `axis`
/// parameter works along the last.
fn is_taken(draw: &Draw<'_>, axis: Option<usize>, rank: usize) -> bool {
    let signature = draw.operation.signature();
    match signature.position(Type::Axis).map(|at| signature.parameters[at].role) {
        None => axis == Some(rank - 1),
        Some(role) => {
            (axis.is_some() || role == Role::Optional) && draw.support.takes_axis(axis, rank)
        }
    }
}

impl Geometry {
    pub fn new(draw: &mut Draw<'_>, shape: Vec<usize>, axis: Option<usize>) -> Self {
        let blockings = &draw.support.blockings;
        let blocking = (!blockings.is_empty()).then(|| {
            let drawn = draw.pick_for_shape(0..blockings.len());
            // A variant with few shapes cannot afford to draw one blocking twice.
            let in_turn = draw.support.shapes.map(|_| draw.shape_index % blockings.len());
            blockings[in_turn.unwrap_or(drawn)]
        });
        let arrangement = draw.arrangement(shape.len(), Overlap::Allowed);
        Self { arrangement, shape, axis, blocking }.along_a_taken_axis(draw)
    }

    /// Moves the rows to an axis that is [taken](is_taken), if they lie along another.
    fn along_a_taken_axis(mut self, draw: &Draw<'_>) -> Self {
        let rank = self.shape.len();
        let mut axes = [self.axis].into_iter().chain((0..rank).rev().map(Some)).chain([None]);
        let taken = axes.find(|&axis| is_taken(draw, axis, rank)).unwrap_or(self.axis);
        let longest = (0..rank).max_by_key(|&dim| self.shape[dim]);
        if let Some((from, to)) = self.axis.or(longest).zip(taken) {
            self.shape.swap(from, to);
        }
        Self { axis: taken, ..self }
    }

    /// A dense tensor that is the same for every seed: `[length, rows]` along axis 0 if possible.
    pub fn fixed(draw: &mut Draw<'_>, length: usize, rows: usize) -> Self {
        let ranks = &draw.support.ranks;
        let rank = [2, 3, 4].into_iter().find(|rank| ranks.contains(rank)).unwrap_or(1);
        let shape = [length, rows, 1, 1][..rank].iter().map(|&extent| draw.fit(extent)).collect();
        let blocking = draw.support.blockings.first().copied();
        let mut geometry =
            Self { shape, axis: Some(0), arrangement: Arrangement::row_major(rank), blocking }
                .along_a_taken_axis(draw);
        if !geometry.arrangement.is_within(&geometry.shape, &draw.support.layouts) {
            geometry.arrangement.order.reverse();
        }
        geometry
    }

    /// The given `rows` of `n` elements, as a matrix if the variant takes one.
    fn given(draw: &mut Draw<'_>) -> Self {
        let ranks = &draw.support.ranks;
        let rank = [2, 3, 4].into_iter().find(|rank| ranks.contains(rank)).unwrap_or(1);
        let mut shape = vec![draw.fit(1); rank];
        shape[0] = draw.given_or("rows", 4);
        shape[rank - 1] = draw.given_or("n", 64);
        let axis = if draw.pick_for_shape(0..3) == 0 { 0 } else { rank - 1 };
        shape.swap(axis, rank - 1);
        let is_whole = draw.given.get("rows") == Some(1) && draw.pick_for_shape(0..3) == 0;
        Self::new(draw, shape, (!is_whole).then_some(axis)).without_ties(draw)
    }

    /// The geometry that most families share. Most are small, unless their extents are given.
    pub fn ordinary(draw: &mut Draw<'_>) -> Self {
        if draw.is_given() {
            return Self::given(draw);
        }
        let (number, turn) = (draw.shape_index, draw.shape_index % CYCLE);
        if turn == 0 {
            return Self::permuted_whole(draw);
        }
        let rank = rank(draw, if number < 3 { &[2] } else { &[1, 2, 2, 2, 3, 3, 4] });
        let (axis, whole) = match number {
            1 => (0, false),
            2 => (rank - 1, false),
            _ => (draw.pick_for_shape(0..rank), draw.pick_for_shape(0..5) == 0),
        };
        let spread = draw.support.size_multiple.pow(rank as u32 - 1);
        let (longest, budget) = if simulated(draw) { (2049, 2048) } else { (8193, 4096) };
        let large_too = match draw.support.pace {
            Pace::Simulated => false,
            Pace::Batched => number / CYCLE % 8 == 1,
            Pace::PerCall => true,
        };
        let (length, budget) = match turn {
            7 if large_too => (swept(draw, 4096, 150_000) / spread, 1 << 16),
            15 if large_too => (swept(draw, 2, 1024), 1 << 17),
            _ if number < 4 * CYCLE && (number < 4 || turn % 2 == 1) => {
                (draw.leading_extent(longest / spread), 2 * budget)
            }
            _ if turn % 4 == 1 => (draw.extent(longest / spread), budget),
            _ => (swept(draw, 2, longest.div_ceil(spread).max(2)), budget),
        };
        let length = draw.fit(length.max(1));
        let most_rows = if simulated(draw) { 40 } else { usize::MAX };
        let shape = shape_around(draw, rank, (axis, length), (budget / length).min(most_rows));
        Self::new(draw, shape, (!whole).then_some(axis))
    }

    /// The whole of a dense tensor whose memory order is not its logical order.
    fn permuted_whole(draw: &mut Draw<'_>) -> Self {
        let first = draw.shape_index == 0;
        let rank = rank(draw, if first { &[2] } else { &[2, 3, 4] });
        let most: usize = if first { 8 } else { [2048, 80, 16, 8][rank - 1] };
        let extents: Vec<usize> = (0..rank).map(|_| draw.pick_for_shape(3..=most)).collect();
        let shape = extents.into_iter().map(|extent| draw.fit(extent)).collect();
        let mut geometry = Self::new(draw, shape, None);
        let layouts = &draw.support.layouts;
        geometry.arrangement = Arrangement::row_major(rank);
        if layouts.contains(&LayoutKind::Permuted) {
            geometry.arrangement.order.rotate_left(draw.pick_for_shape(1..rank.max(2)));
        } else if layouts.contains(&LayoutKind::ColumnMajor) {
            geometry.arrangement.order.reverse();
        }
        geometry
    }

    /// A few rows whose indices need more than `bits` bits.
    pub fn long(draw: &mut Draw<'_>, bits: u32) -> Self {
        let least = (1 << bits) + (1 << bits) / 16;
        if draw.shape_index == 0 || draw.support.shapes.is_some() {
            return Self::fixed(draw, least + 1, if bits > 20 { 1 } else { 2 });
        }
        let rank = rank(draw, &[1, 2]);
        let (axis, whole) = (draw.pick_for_shape(0..rank), draw.pick_for_shape(0..3) == 0);
        let length = swept(draw, least, if bits > 20 { least + 4096 } else { least << 4 });
        let mut shape = vec![draw.fit(1); rank];
        shape[axis] = length;
        if whole && rank > 1 {
            let rows = (axis + 1) % rank;
            shape[rows] = draw.extent(1024);
            shape[axis] = draw.fit(length.div_ceil(shape[rows]));
        }
        Self::new(draw, shape, (!whole).then_some(axis))
    }

    /// About so many `rows` of this `length`, in any rank and layout and along any axis.
    pub fn of_rows(draw: &mut Draw<'_>, rows: usize, length: usize) -> Self {
        let rank = rank(draw, if rows == 1 { &[1, 2, 2, 3] } else { &[2, 2, 2, 2, 3, 3, 4] });
        let mut shape = factors(draw, rows, rank - 1);
        // Where a size multiple has made many more rows, they are shorter.
        let longest = (2 * rows * length).max(1 << 20) / shape.iter().product::<usize>();
        let axis = draw.pick_for_shape(0..2 * rank - 1).min(rank - 1);
        shape.insert(axis, draw.fit(length.min(longest).max(1)));
        Self::new(draw, shape, Some(axis))
    }

    /// The whole of a tensor of about `length` elements, if the operation and the variant take that.
    pub fn whole(draw: &mut Draw<'_>, length: usize) -> Option<Self> {
        let rank = rank(draw, &[1, 2, 2, 3, 4]);
        let shape = factors(draw, length, rank);
        is_taken(draw, None, rank).then(|| Self::new(draw, shape, None))
    }

    /// A tensor without elements, whose reduced axis is not empty.
    pub fn empty(draw: &mut Draw<'_>) -> Self {
        if draw.support.shapes.is_some() {
            return Self::fixed(draw, 5, 0);
        }
        let mut ranks = draw.support.ranks.clone();
        ranks.retain(|&rank| rank > 1);
        let rank = draw.rank(&ranks);
        let (axis, length) = (draw.pick_for_shape(0..rank), draw.extent(130));
        let mut shape = shape_around(draw, rank, (axis, length), 16);
        shape[(axis + draw.pick_for_shape(1..rank)) % rank] = 0;
        Self::new(draw, shape, Some(axis))
    }

    /// The same without a broadcast along the rows, which would make all their elements tie.
    pub fn without_ties(mut self, draw: &mut Draw<'_>) -> Self {
        let directions = &self.arrangement.directions;
        if self.axis.map_or(directions.contains(&0), |axis| directions[axis] == 0) {
            self.arrangement = draw.arrangement(self.shape.len(), Overlap::Forbidden);
        }
        self
    }

    pub fn split(&self) -> Split {
        Split::new(&self.shape, self.axis)
    }

    /// The call of an operation that takes `x` and an axis.
    pub fn call(&self, draw: &Draw<'_>, x: Tensor) -> Call {
        Call::new(draw.operation, [x.into(), self.axis.into()])
    }

    /// An operand of this geometry that holds `bits`, which are in logical row-major order.
    pub fn tensor(&self, element: Element, bits: &[u64], guards: &[u64]) -> Tensor {
        Tensor::laid_out(element, &self.shape, &self.arrangement, bits, guards)
    }
}
