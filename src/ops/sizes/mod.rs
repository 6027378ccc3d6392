//! Production sizes and the user's own shapes, for every operation.
//!
//! An operation names its extents and its generators in a [`Sizes`]. The shapes are derived from
//! the extents, and reach a generator as `draw.given`.

mod families;
mod reach;
mod shapes;
#[cfg(test)]
mod tests;
mod users;

pub(super) use families::{REPEATS_OF_A_CALL, families, in_any_values, is_repeated};
pub(crate) use families::{SHAPES, is_large};
pub(super) use reach::{Reach, Sizes};
pub(crate) use users::{add_shapes, extent_names, has_extents, takes_shape};
