//! The two families of giant calls.

use crate::call::probe::{Giant, Kind};
use crate::call::rng::{Plan, Property, RngCall};
use crate::call::{Call, Mode, Operation, Section, Shape, Support, Variant};
use crate::check::{Counts, Draw, Family, Profile};
use crate::ops::catalogue::contract;
use crate::tensor::{DType, LayoutKind};
use rand::RngExt;
use std::iter::{once, repeat_n};

/// The rows of a block. It is a prime, so an offset that wraps at a power of two finds other values.
const PERIOD: usize = 13;
/// The same for a vector, whose rows are single elements.
const VECTOR_PERIOD: usize = 4099;
/// The length of a row, and the offset that the last row passes. A hidden size takes a library's
/// vectorised route, and an odd vocabulary its general one.
const SHAPES: [(usize, usize); 3] =
    [(4096, Giant::LIMITS[0]), (4096, Giant::LIMITS[1]), (50_257, Giant::LIMITS[1])];
/// The extent of a product that is neither its rows nor its long one.
const SHORT: usize = 4;
/// A stream reaches 2^32 values in this many draws.
const DRAWS: usize = 64;

const ROWS: Family = Family {
    name: "giant-rows",
    about: "A few rows repeated to more than 2^31 and 2^32 elements: an offset of 32 bits.",
    operations: &[],
    modes: &[],
    profile: Profile::Exhaustive,
    cases: Counts { batched: SHAPES.len(), per_call: SHAPES.len(), simulated: 0 },
    needs: takes_giant_rows,
    generate: rows,
};

const STREAM: Family = Family {
    name: "giant-stream",
    about: "More than 2^32 values, in many draws and in one: a counter or a state of 32 bits.",
    cases: Counts { batched: 2, per_call: 2, simulated: 0 },
    needs: takes_long_extents,
    generate: stream,
    ..ROWS
};

pub(crate) fn is_giant(family: &Family) -> bool {
    [ROWS.name, STREAM.name].contains(&family.name)
}

/// The families that `variant` gets. Their modes follow from it, so they are made here, and never freed.
pub(in crate::ops) fn families(Variant { operation, support, .. }: &Variant) -> &'static [Family] {
    use Section::*;
    let family = match operation.section() {
        _ if support.giant_elements.unwrap_or(0) == 0 => return &[],
        Rng => STREAM,
        Convert | Elementwise => ROWS,
        // Its `c` has no batch.
        Addmm if !support.ranks.contains(&2) => return &[],
        Matmul | Addmm => Family { needs: takes_matrices, ..ROWS },
        Argmax | Sort | Reduce | Softmax => Family { needs: takes_a_last_axis, ..ROWS },
        _ => return &[],
    };
    // Offsets do not depend on the format, but a library's routes for 16 and 32 bits differ.
    let choices: [&[Mode]; 2] = match operation {
        Operation::Rng => [&[Mode::F32, Mode::F64], &[Mode::I64]],
        _ => [&[Mode::F16, Mode::BF16], &[Mode::F32, Mode::F64]],
    };
    let own = (contract(*operation, Kind::Ordinary).families)();
    let first_taken = |modes: &[Mode]| {
        modes.iter().copied().find(|mode| {
            let mut own = own.iter().copied().flatten();
            own.any(|family| family.operations.contains(operation) && family.modes.contains(mode))
                && support.dtypes.contains(&mode.dtype)
                && !support.unavailable.contains_key(&mode.dtype)
        })
    };
    let modes = Vec::from_iter(choices.into_iter().filter_map(first_taken));
    vec![Family { operations: vec![*operation].leak(), modes: modes.leak(), ..family }].leak()
}

fn takes_long_extents(support: &Support, _: Mode) -> Result<(), String> {
    match support.max_size {
        size if size <= 1 << 20 => Err(format!("the subject takes no extent above {size}")),
        _ => Ok(()),
    }
}

fn takes_giant_rows(support: &Support, mode: Mode) -> Result<(), String> {
    takes_long_extents(support, mode)?;
    if !support.layouts.contains(&LayoutKind::RowMajor) {
        return Err("the subject does not declare row-major operands".into());
    }
    // Each dimension of the block but its last has at least that size.
    let dimensions = matrix_rank(support).map_or(1, |rank| rank as u32 - 1);
    if support.size_multiple.pow(dimensions) > 64 {
        return Err(format!("extents in multiples of {} make it too large", support.size_multiple));
    }
    Ok(())
}

/// The rank in which a variant gets a matrix, if it takes one.
fn matrix_rank(support: &Support) -> Option<usize> {
    support.ranks.iter().copied().filter(|&rank| rank > 1).min()
}

fn takes_matrices(support: &Support, mode: Mode) -> Result<(), String> {
    takes_giant_rows(support, mode)?;
    matrix_rank(support).map(drop).ok_or_else(|| "the subject takes only vectors".into())
}

fn takes_a_last_axis(support: &Support, mode: Mode) -> Result<(), String> {
    takes_matrices(support, mode)?;
    let rank = matrix_rank(support).filter(|&rank| support.takes_axis(Some(rank - 1), rank));
    rank.map(drop).ok_or_else(|| "the subject does not declare the last axis".into())
}

/// `block` with rows up to just past the element offset `limit`, or as many as the variant takes.
pub(super) fn past(limit: usize, block: Call, support: &Support) -> Giant {
    let giant = Giant::new(block, 0);
    let (length, step) = (giant.row_length(), support.size_multiple);
    // One wrong row may have the right result by luck, so several lie past the limit.
    let wanted = ((limit + 4096).div_ceil(length) + 2 * Giant::SAMPLED_ROWS).next_multiple_of(step);
    Giant { rows: wanted.min(support.giant_rows(length) / step * step).max(step), ..giant }
}

fn rows(draw: &mut Draw<'_>) -> Vec<Call> {
    let (operation, turn) = (draw.operation, draw.index % SHAPES.len());
    let (length, limit, is_last) = (draw.fit(SHAPES[turn].0), SHAPES[turn].1, turn == 2);
    let step = draw.support.size_multiple;
    let mut support = Support { layouts: vec![LayoutKind::RowMajor], ..draw.support.clone() };
    support.axes = vec![Some(-1)];
    let shape = match operation.section() {
        Section::Matmul | Section::Addmm => {
            // First `a` is giant, and then the result.
            let [k, n] =
                if is_last { [draw.fit(SHORT), length] } else { [length, draw.fit(SHORT)] };
            let rows = if support.ranks.contains(&2) { "m" } else { "batch" };
            Shape::default().with("m", step).with(rows, PERIOD * step).with("k", k).with("n", n)
        }
        Section::Elementwise | Section::Convert
            if support.ranks.contains(&1) && (is_last || matrix_rank(&support).is_none()) =>
        {
            support.ranks = vec![1];
            Shape::default().with("n", VECTOR_PERIOD * step)
        }
        _ => Shape::default().with("rows", PERIOD * step).with("n", length),
    };
    let variant = Variant { operation, name: String::new(), support };
    let generate = contract(operation, Kind::Ordinary).sizes.ordinary[0];
    let blocks = generate(&mut draw.given_shape(shape, "", &variant));
    blocks.into_iter().map(|block| past(limit, block, draw.support).into()).collect()
}

/// The last of many draws starts 2^32 values after the first. One draw passes 2^32 by itself.
fn stream(draw: &mut Draw<'_>) -> Vec<Call> {
    let (n, plan) = (draw.fit(4096), Plan { property: Property::Independence, geometry: None });
    let block = Call::Rng(match draw.mode.dtype {
        DType::I64 => RngCall::Randint { n, high: 1 << 31, plan },
        dtype => RngCall::Uniform { n, dtype, plan },
    });
    let mut giant = past(Giant::LIMITS[1], block, draw.support);
    let draws = if draw.index.is_multiple_of(2) { DRAWS + 1 } else { 1 };
    if draws > 1 {
        giant.rows = giant.rows.min(draw.fit(Giant::LIMITS[1] / DRAWS));
    }
    let seed = draw.rng.random::<u32>().into();
    once(Call::Rng(RngCall::ManualSeed { seed })).chain(repeat_n(giant.into(), draws)).collect()
}
