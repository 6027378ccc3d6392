//! A view into a buffer of raw bits.

use super::{Arrangement, DType, Element, GUARD_CELLS, Layout, MAX_ELEMENTS, MAX_RANK, bulk};
use crate::float::{Format, vectorised};
use rayon::prelude::*;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

/// Why a buffer and a layout do not make a tensor.
#[derive(Debug, thiserror::Error)]
pub enum TensorError {
    /// Too many dimensions, or not one stride for each.
    #[error(
        "a tensor has {0} extents and {1} strides; it needs as many of each, {MAX_RANK} at most"
    )]
    Rank(usize, usize),
    /// More elements than [`MAX_ELEMENTS`].
    #[error("a tensor of shape {0:?} is beyond the limit of {MAX_ELEMENTS} elements")]
    TooLarge(Vec<usize>),
    /// The view reaches outside the buffer.
    #[error(
        "shape {:?} with strides {:?} at offset {} leaves its buffer of {cells} cells",
        layout.shape, layout.strides, layout.offset
    )]
    OutOfBounds {
        /// The view.
        layout: Layout,
        /// The buffer's length.
        cells: usize,
    },
    /// The buffer ends inside an element.
    #[error("a buffer of {0} bytes holds no whole number of {1} elements")]
    PartialElement(usize, DType),
}

/// A strided view of a shared, immutable buffer. Cells outside the view are its guards.
///
/// ```
/// use ulpwise::tensor::{DType, Tensor};
///
/// let x = Tensor::from_values(DType::F16, &[2, 2], &[1.0, 2.0, 3.0, 4.0]);
/// assert_eq!(x.select(1, &[1]).values(), [2.0, 4.0]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    element: Element,
    layout: Layout,
    buffer: Arc<Vec<u8>>,
}

/// Runs `$body` with `$size` as a constant, so that copies of elements compile to plain moves.
macro_rules! with_element_size {
    ($element:expr, $size:ident => $body:expr) => {
        with_element_size!($element, $size in [1, 2, 4, 8] => $body)
    };
    ($element:expr, $size:ident in [$($bytes:literal),+] => $body:expr) => {
        match $element.size() {
            $($bytes => {
                const $size: usize = $bytes;
                $body
            })+
            other => unreachable!("no element has {other} bytes"),
        }
    };
}

#[inline]
fn load<const SIZE: usize>(buffer: &[u8], cell: usize) -> u64 {
    let mut bytes = [0; 8];
    bytes[..SIZE].copy_from_slice(&buffer[cell * SIZE..][..SIZE]);
    u64::from_le_bytes(bytes)
}

#[inline]
fn store<const SIZE: usize>(buffer: &mut [u8], cell: usize, bits: u64) {
    buffer[cell * SIZE..][..SIZE].copy_from_slice(&bits.to_le_bytes()[..SIZE]);
}

/// Writes `bits`, given in logical row-major order, to their cells.
fn scatter<const SIZE: usize>(layout: &Layout, bits: &[u64], buffer: &mut [u8]) {
    let shared = bits.len() * SIZE >= bulk::SHARED_FROM;
    if let Some(cells) = layout.dense_cells() {
        let cells = &mut buffer.as_chunks_mut::<SIZE>().0[cells];
        let write = |(cell, &bits): (&mut [u8; SIZE], &u64)| store::<SIZE>(cell, 0, bits);
        match shared {
            true => cells.par_iter_mut().zip(bits).with_min_len(1 << 14).for_each(write),
            false => cells.iter_mut().zip(bits).for_each(write),
        }
    } else if let Some(slabs) = shared.then(|| layout.slabs()).flatten() {
        let (extent, inner) = (layout.shape[slabs.dim], layout.shape[slabs.dim + 1..].iter());
        let inner: usize = inner.product();
        // Neighbouring slabs go together, since their elements may share cache lines in `bits`.
        const ABREAST: usize = 8;
        let stretches = buffer[slabs.start * SIZE..].par_chunks_mut(ABREAST * slabs.pitch * SIZE);
        stretches.take(extent.div_ceil(ABREAST)).enumerate().for_each(|(group, stretch)| {
            let places = group * ABREAST..extent.min((group + 1) * ABREAST);
            let reversed = layout.strides[slabs.dim] < 0;
            let first = |place| inner * if reversed { extent - 1 - place } else { place };
            let firsts: Vec<usize> = places.map(first).collect();
            let (mut next, mut left) = (0, inner);
            slabs.one.for_each_cell(|cell| {
                for (slab, first) in firsts.iter().enumerate() {
                    store::<SIZE>(stretch, slab * slabs.pitch + cell, bits[first + next]);
                }
                (next, left) = match left {
                    1 => (next + 1 + (extent - 1) * inner, inner),
                    _ => (next + 1, left - 1),
                };
            });
        });
    } else {
        let mut next = 0;
        layout.for_each_cell(|cell| {
            store::<SIZE>(buffer, cell, bits[next]);
            next += 1;
        });
    }
}

impl Tensor {
    /// A view of the little-endian `buffer`, checked to stay inside it.
    pub fn new(dtype: DType, layout: Layout, buffer: Vec<u8>) -> Result<Self, TensorError> {
        Self::of_elements(dtype.into(), layout, buffer)
    }

    /// [`Self::new`] for any element type, fp8 among them.
    pub fn of_elements(
        element: Element,
        layout: Layout,
        buffer: Vec<u8>,
    ) -> Result<Self, TensorError> {
        let Layout { shape, strides, .. } = &layout;
        if shape.len() != strides.len() || shape.len() > MAX_RANK {
            return Err(TensorError::Rank(shape.len(), strides.len()));
        }
        let elements =
            shape.iter().try_fold(1_usize, |all, &extent| all.checked_mul(extent.max(1)));
        if elements.is_none_or(|elements| elements > MAX_ELEMENTS) {
            return Err(TensorError::TooLarge(layout.shape));
        }
        if let Some(dtype) = element.dtype().filter(|own| !buffer.len().is_multiple_of(own.size()))
        {
            return Err(TensorError::PartialElement(buffer.len(), dtype));
        }
        let cells = buffer.len() / element.size();
        // An extent of 1 hides its stride from the span, and shrinking would allocate by it.
        let wild_stride = strides.iter().any(|stride| stride.unsigned_abs() > MAX_ELEMENTS);
        if wild_stride || layout.span().is_none_or(|span| span.end > cells) {
            return Err(TensorError::OutOfBounds { layout, cells });
        }
        Ok(Self { element, layout, buffer: Arc::new(buffer) })
    }

    /// Lays `bits`, given in logical row-major order, out among cells that repeat `guards`.
    ///
    /// Along a broadcast dimension the last element wins.
    ///
    /// # Panics
    /// If `bits` does not hold one element for each index of `shape`, or `guards` is empty.
    pub fn arranged(
        dtype: DType,
        shape: &[usize],
        arrangement: &Arrangement,
        bits: &[u64],
        guards: &[u64],
    ) -> Self {
        Self::laid_out(dtype.into(), shape, arrangement, bits, guards)
    }

    /// [`Self::arranged`] for any element type.
    pub(crate) fn laid_out(
        element: Element,
        shape: &[usize],
        arrangement: &Arrangement,
        bits: &[u64],
        guards: &[u64],
    ) -> Self {
        let (layout, cells) = arrangement.lay_out(shape);
        let pattern: Vec<u8> = guards
            .iter()
            .flat_map(|bits| bits.to_le_bytes().into_iter().take(element.size()))
            .collect();
        let buffer = bulk::repeated(&pattern, cells * element.size());
        Self { element, layout, buffer: Arc::new(buffer) }.overwritten(bits)
    }

    /// A row-major tensor of `bits`, between finite guards.
    pub fn from_bits(dtype: DType, shape: &[usize], bits: &[u64]) -> Self {
        Self::from_element_bits(dtype.into(), shape, bits)
    }

    /// [`Self::from_bits`] for any element type, fp8 among them.
    pub fn from_element_bits(element: Element, shape: &[usize], bits: &[u64]) -> Self {
        let arrangement = Arrangement::row_major(shape.len());
        Self::laid_out(element, shape, &arrangement, bits, &element.finite_guards())
    }

    /// A row-major tensor of `values`, each rounded to `dtype`, between finite guards.
    pub fn from_values(dtype: DType, shape: &[usize], values: &[f64]) -> Self {
        let bits: Vec<u64> = values.iter().map(|&value| dtype.encode(value)).collect();
        Self::from_bits(dtype, shape, &bits)
    }

    /// Ordinary values of both signs, for guards that belong to no special class.
    pub fn finite_guards(dtype: DType) -> Vec<u64> {
        Element::from(dtype).finite_guards()
    }

    /// The element type.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The element type of a tensor that is known to hold a dtype.
    ///
    /// # Panics
    /// If it holds fp8 or booleans, which only operations that name those hand out.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.element.dtype().expect("fp8 and booleans are no dtypes: ask for `element()`")
    }

    /// Shape, strides and offset.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The extent of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The number of elements in the view.
    pub fn elements(&self) -> usize {
        self.layout.elements()
    }

    /// The whole buffer, guards included, little-endian.
    pub fn buffer(&self) -> &[u8] {
        &self.buffer
    }

    /// The number of cells in the buffer, guards included.
    pub fn cells(&self) -> usize {
        self.buffer.len() / self.element.size()
    }

    /// The bits in one cell of the buffer.
    #[inline]
    pub fn cell_bits(&self, cell: usize) -> u64 {
        with_element_size!(self.element, SIZE => load::<SIZE>(&self.buffer, cell))
    }

    /// The elements' bytes in logical row-major order, with nothing between them.
    pub fn dense_bytes(&self) -> Cow<'_, [u8]> {
        let size = self.element.size();
        if let Some(cells) = self.layout.dense_cells() {
            return self.buffer[cells.start * size..cells.end * size].into();
        }
        with_element_size!(self.element, SIZE => {
            let part = |positions| self.cells_at::<SIZE>(positions).into_owned();
            bulk::collected(self.elements(), part).into_flattened().into()
        })
    }

    fn cells_at<const SIZE: usize>(&self, positions: Range<usize>) -> Cow<'_, [[u8; SIZE]]> {
        self.layout.gather(self.buffer.as_chunks().0, positions)
    }

    /// `convert` of the bits at `positions`, where an element has `SIZE` bytes.
    fn converted<const SIZE: usize, T: Copy + Default>(
        &self,
        positions: Range<usize>,
        convert: impl Fn(u64) -> T,
    ) -> Vec<T> {
        let (mut all, cells) =
            (vec![T::default(); positions.len()], self.cells_at::<SIZE>(positions));
        vectorised!({
            for (own, cell) in all.iter_mut().zip(&*cells) {
                *own = convert(load::<SIZE>(cell, 0));
            }
            all
        })
    }

    /// `convert` of the bits at `positions` in logical row-major order.
    pub(crate) fn map_bits_at<T: Copy + Default>(
        &self,
        positions: Range<usize>,
        convert: impl Fn(u64) -> T,
    ) -> Vec<T> {
        with_element_size!(self.element, SIZE => self.converted::<SIZE, T>(positions, convert))
    }

    /// The bits at `positions` in logical row-major order.
    pub(crate) fn bits_at(&self, positions: Range<usize>) -> Vec<u64> {
        self.map_bits_at(positions, |bits| bits)
    }

    /// The values at `positions` in logical row-major order.
    pub(crate) fn values_at(&self, positions: Range<usize>) -> Vec<f64> {
        match self.element {
            Element::Of(DType::F16) => {
                self.converted::<2, _>(positions, |bits| Format::F16.decode(bits))
            }
            Element::Of(DType::Bf16) => {
                self.converted::<2, _>(positions, |bits| Format::BF16.decode(bits))
            }
            Element::Of(DType::F32) => {
                self.converted::<4, _>(positions, |bits| f32::from_bits(bits as u32).into())
            }
            Element::Of(DType::F64) => self.converted::<8, _>(positions, f64::from_bits),
            other => self.bits_at(positions).into_iter().map(|bits| other.decode(bits)).collect(),
        }
    }

    /// `convert` of each element's bits, in logical row-major order.
    #[inline]
    pub fn map_bits<T>(&self, mut convert: impl FnMut(u64) -> T) -> Vec<T> {
        let bytes = self.dense_bytes();
        with_element_size!(self.element, SIZE => {
            bytes.as_chunks::<SIZE>().0.iter().map(|cell| convert(load::<SIZE>(cell, 0))).collect()
        })
    }

    /// Each element's bits, in logical row-major order.
    pub fn bits(&self) -> Vec<u64> {
        bulk::collected(self.elements(), |positions| self.bits_at(positions))
    }

    /// Each element's value, in logical row-major order.
    pub fn values(&self) -> Vec<f64> {
        bulk::collected(self.elements(), |positions| self.values_at(positions))
    }

    /// Whether no element is a NaN or an infinity.
    pub(crate) fn is_finite(&self) -> bool {
        const PART: usize = 1 << 13;
        (0..self.elements()).into_par_iter().step_by(PART).with_min_len(16).all(|first| {
            let values = self.values_at(first..self.elements().min(first + PART));
            values.iter().fold(true, |all, value| all & value.is_finite())
        })
    }

    /// The same view of `buffer`, as a subject left it. Shares the old one if nothing changed.
    ///
    /// # Panics
    /// If the buffers differ in length.
    pub fn with_buffer(&self, buffer: &[u8]) -> Self {
        assert_eq!(buffer.len(), self.buffer.len(), "a buffer keeps its length");
        let unchanged = bulk::equal(buffer, self.buffer());
        let buffer = if unchanged { self.buffer.clone() } else { Arc::new(bulk::copied(buffer)) };
        Self { element: self.element, layout: self.layout.clone(), buffer }
    }

    /// The same layout and guards, with other elements.
    ///
    /// # Panics
    /// If `bits` does not hold one element for each index.
    pub fn with_bits(&self, bits: &[u64]) -> Self {
        self.clone().overwritten(bits)
    }

    fn overwritten(mut self, bits: &[u64]) -> Self {
        assert_eq!(bits.len(), self.elements(), "one element for each index");
        let buffer = Arc::make_mut(&mut self.buffer).as_mut_slice();
        with_element_size!(self.element, SIZE => scatter::<SIZE>(&self.layout, bits, buffer));
        self
    }

    /// A tensor with this one's element type and kind of guards, and everything else as given.
    pub fn rebuilt(&self, shape: &[usize], arrangement: &Arrangement, bits: &[u64]) -> Self {
        let leading = self.layout.span().map_or(0, |span| span.start.min(GUARD_CELLS));
        let guards = match leading {
            0 => self.element.finite_guards(),
            _ => (0..leading).map(|cell| self.cell_bits(cell)).collect(),
        };
        // A gap that a file claimed for a few steps may now come after every element.
        let mut recipe = arrangement.clone();
        if recipe.lay_out(shape).1 > 16 * (self.cells() + bits.len()) + (1 << 16) {
            recipe.gaps.iter_mut().for_each(|gap| *gap = (*gap).min(1));
        }
        Self::laid_out(self.element, shape, &recipe, bits, &guards)
    }

    /// Only the indices `kept` along `axis`, in the same kind of layout.
    pub fn select(&self, axis: usize, kept: &[usize]) -> Self {
        let (bits, mut shape) = (self.bits(), self.shape().to_vec());
        let inner: usize = shape[axis + 1..].iter().product();
        let mut selected = Vec::new();
        for slab in bits.chunks((inner * shape[axis]).max(1)) {
            kept.iter().for_each(|index| selected.extend(&slab[index * inner..][..inner]));
        }
        shape[axis] = kept.len();
        self.rebuilt(&shape, &Arrangement::of(&self.layout), &selected)
    }

    /// Only `range` of `axis`, as a view of the same buffer.
    pub(crate) fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        Self { layout: self.layout.clone().narrowed(axis, range), ..self.clone() }
    }

    /// The tensor without `axis`.
    ///
    /// # Panics
    /// If that axis has more elements than one.
    pub fn squeeze(&self, axis: usize) -> Self {
        let mut shape = self.shape().to_vec();
        shape.remove(axis);
        self.rebuilt(&shape, &Arrangement::of(&self.layout).without(axis), &self.bits())
    }

    /// The cells whose bits differ in `after`, which is the same view at a later time.
    pub fn changed_cells(&self, after: &Self) -> Vec<usize> {
        if Arc::ptr_eq(&self.buffer, &after.buffer) {
            return Vec::new();
        }
        let cells = 0..self.cells().min(after.cells());
        cells.filter(|&cell| self.cell_bits(cell) != after.cell_bits(cell)).collect()
    }

    /// The guard cells among [`Self::changed_cells`].
    pub fn changed_guards(&self, after: &Self) -> Vec<usize> {
        if let Some(view) = self.layout.dense_cells() {
            let guards = (0..view.start).chain(view.end..self.cells().min(after.cells()));
            return guards.filter(|&cell| self.cell_bits(cell) != after.cell_bits(cell)).collect();
        }
        let restored = after.with_bits(&self.bits());
        if restored.buffer == self.buffer { Vec::new() } else { self.changed_cells(&restored) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    fn transposed() -> Tensor {
        let recipe = Arrangement { order: vec![1, 0], offset: 1, ..Arrangement::row_major(2) };
        Tensor::arranged(DType::I32, &[2, 3], &recipe, &[1, 2, 3, 4, 5, 6], &[9])
    }

    #[test]
    fn selecting_keeps_the_kind_of_layout_and_the_guards() {
        let narrow = transposed().select(1, &[0, 2]);
        assert_eq!(narrow.bits(), [1, 3, 4, 6]);
        assert_eq!(narrow.layout().strides, [1, 2]);
        assert_eq!((narrow.layout().offset, narrow.cell_bits(GUARD_CELLS)), (GUARD_CELLS + 1, 9));
        assert_eq!(narrow.select(0, &[1]).squeeze(0).bits(), [4, 6]);
    }

    #[rstest]
    fn a_large_tensor_holds_its_elements_in_any_layout(
        #[values([0, 1, 2], [2, 0, 1], [1, 2, 0])] order: [usize; 3],
        #[values([1, 1, 1], [-1, -1, -1])] directions: [isize; 3],
        #[values([0, 0, 0], [3, 1, 2])] gaps: [usize; 3],
    ) {
        let shape = [5, 171, 161];
        let (order, gaps, directions) = (order.into(), gaps.into(), directions.into());
        let recipe = Arrangement { order, gaps, directions, offset: 3 };
        let bits: Vec<u64> = (1..=shape.iter().product::<usize>() as u64).collect();
        assert!(size_of_val(&bits[..]) >= bulk::SHARED_FROM);
        let tensor = Tensor::arranged(DType::I64, &shape, &recipe, &bits, &[0]);
        assert!(tensor.bits() == bits);
        let written = (0..tensor.cells()).filter(|&cell| tensor.cell_bits(cell) != 0);
        assert_eq!(written.count(), bits.len());
    }

    #[rstest]
    fn guards_are_told_from_elements(
        #[values(transposed(), transposed().select(0, &[0]).squeeze(0))] before: Tensor,
    ) {
        let mut buffer = before.buffer().to_vec();
        buffer[4 * GUARD_CELLS] ^= 1;
        buffer[4 * (GUARD_CELLS + 1)] ^= 1;
        let after = before.with_buffer(&buffer);
        assert_eq!(before.changed_cells(&after), [GUARD_CELLS, GUARD_CELLS + 1]);
        assert_eq!(before.changed_guards(&after), [GUARD_CELLS]);
    }

    #[rstest]
    #[case(&[5], &[1], 0, "leaves its buffer")]
    #[case(&[2], &[-1], 0, "leaves its buffer")]
    #[case(&[3], &[isize::MAX], 0, "leaves its buffer")]
    #[case(&[1], &[1], usize::MAX, "leaves its buffer")]
    #[case(&[1 << 20, 1 << 20], &[0, 0], 0, "beyond the limit")]
    #[case(&[usize::MAX, 0], &[0, 0], 0, "beyond the limit")]
    #[case(&[1, 1], &[1], 0, "2 extents and 1 strides")]
    fn bad_views_are_refused(
        #[case] shape: &[usize],
        #[case] strides: &[isize],
        #[case] offset: usize,
        #[case] message: &str,
    ) {
        let layout = Layout { shape: shape.to_vec(), strides: strides.to_vec(), offset };
        let error = Tensor::new(DType::F32, layout, vec![0; 16]).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
