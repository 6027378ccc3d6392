//! Tensors as devices see them: raw bits in a buffer, with strides, an offset and guard cells.

mod arrangement;
mod blank;
pub(crate) mod bulk;
mod dtype;
mod element;
pub mod file;
mod layout;
mod strided;

pub use arrangement::{Arrangement, GUARD_CELLS, LayoutKind};
pub(crate) use blank::blank;
pub use dtype::DType;
pub use element::Element;
pub(crate) use layout::loop_size;
pub use layout::{Layout, MAX_ELEMENTS, MAX_RANK};
pub use strided::{Tensor, TensorError};
