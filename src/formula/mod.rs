//! Formulas: what a composite operation computes, as plain data.
//!
//! A formula runs nothing. It knows the shapes that follow from its inputs' shapes, and
//! `policy::formula` derives a tolerance from it. `standard.rs` has the usual ones, and shows how
//! to write another.

mod build;
mod display;
mod graph;
mod node;
mod shape;
pub(crate) mod standard;
#[cfg(test)]
mod tests;

pub(crate) use build::Expr;
pub(crate) use graph::{Formula, FormulaError, is_name};
pub(crate) use node::{Binary, Function, Id, Node, Number, Reduction, Scan, Unary, View, resolved};
