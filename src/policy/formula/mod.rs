//! The tolerance of a composite operation, derived from its formula. docs/tolerances.md has the method.
//!
//! The formula is evaluated on balls. Each primitive passes on the uncertainty of its operands and
//! adds the error that a legal kernel may make there, so a result's ball holds every legal answer.
//!
//! | File | Job |
//! |---|---|
//! | `ball.rs` | a ball, and the primitives that make no error |
//! | `arithmetic.rs` | the error of each elementwise primitive |
//! | `sum.rs`, `product.rs` | the errors of sums and of matrix products |
//! | `block.rs` | a tensor of balls, and moving its elements |
//! | `primitive.rs` | one node's balls from its operands' |
//! | `plan.rs`, `evaluate.rs` | cutting a formula into tiles, and evaluating them |
//! | `assess.rs` | holding results against their balls |

mod arithmetic;
mod assess;
mod ball;
mod block;
mod evaluate;
mod plan;
mod primitive;
mod product;
mod sum;
#[cfg(test)]
mod tests;

pub(crate) use arithmetic::Precision;
pub(crate) use assess::{Element, OwnRule};
pub(crate) use ball::Ball;
pub(crate) use evaluate::Bounds;
