//! The families of softmax and log_softmax.

use crate::call::{Call, Operation};
use crate::check::{Draw, Family};
use crate::ops::class::axis::Geometry;
use crate::ops::class::lengths::{AtAnyLength, FEWER, MANY, usual};
use crate::ops::class::numbers::{Fill, Row, deviate, filled, in_turn, one_call};
use crate::ops::class::rows::Guards;
use rand::RngExt;

const MASK: f64 = f64::NEG_INFINITY;

pub(super) struct Logits;

impl AtAnyLength for Logits {
    const OPERATIONS: &[Operation] = &[Operation::Softmax, Operation::LogSoftmax];

    fn ordinary_call(draw: &mut Draw<'_>, geometry: &Geometry) -> Call {
        let x =
            filled(draw, geometry, in_turn(draw, &[peaks, flat, dense, shifted]), Guards::Finite);
        geometry.call(draw, x)
    }
}

const DENSE: Family = Family {
    name: "dense",
    about: "Full-width logits, from nearly equal to far apart, some rising or falling along the row.",
    cases: MANY,
    generate: |draw| one_call(draw, usual, dense, Guards::Finite),
    ..Logits::BASE
};

pub(super) const FAMILIES: &[Family] = &[
    DENSE,
    Family {
        name: "peaks",
        about: "A few logits far above the rest, so that a term lost from the sum or the maximum shows.",
        generate: |draw| one_call(draw, usual, peaks, Guards::Finite),
        ..DENSE
    },
    Family {
        name: "shifted",
        about: "Rows far above or below 0, which need their own maximum and no padding of zeros.",
        cases: FEWER,
        generate: |draw| one_call(draw, usual, shifted, Guards::Finite),
        ..DENSE
    },
    Family {
        name: "limits",
        about: "Logits of any magnitude up to the largest, whose softmax must stay from 0 to 1.",
        cases: FEWER,
        generate: |draw| one_call(draw, usual, limits, Guards::Finite),
        ..DENSE
    },
    Family {
        name: "masks",
        about: "-inf in leading blocks, in tails, at random, and in all but a few places.",
        generate: |draw| one_call(draw, usual, masked, Guards::Infinite),
        ..DENSE
    },
    Family {
        name: "masked-rows",
        about: "Rows of only -inf, or with +inf, which have no rule and must not disturb the others.",
        cases: FEWER,
        generate: |draw| one_call(draw, usual, without_rule, Guards::Infinite),
        ..DENSE
    },
    Family {
        name: "nans",
        about: "NaNs of either sign in some rows and around the view.",
        cases: FEWER,
        generate: |draw| one_call(draw, usual, |row| with_nans(row, dense), Guards::Nans),
        ..DENSE
    },
    Family {
        name: "masked-nans",
        about: "NaNs in rows with -inf, where the masked elements become NaN too.",
        cases: FEWER,
        generate: |draw| one_call(draw, usual, masked_nans, Guards::Nans),
        ..DENSE
    },
];

fn dense(row: &mut Row<'_, '_>) {
    let highest = row.one_of([1, 1, 5]);
    let scale = row.power(-3..=highest);
    row.dense_at(scale);
}

/// Equal logits, or nearly so. Their sum is as large as the row is long.
fn flat(row: &mut Row<'_, '_>) {
    let (level, noise) = (row.one_of([0.0, 1.0]) * deviate(row.rng()), row.one_of([0.0, 0.02]));
    row.each_deviate(move |deviate, _| level + noise * deviate);
}

/// Puts a few like logits near 0.
fn raise_few(row: &mut Row<'_, '_>) {
    let level = deviate(row.rng());
    for index in row.few() {
        row.values[index] = level + row.rng().random_range(0.0..0.4);
    }
}

/// The wider gaps are beyond what `exp` can span in f32 and in f64.
fn peaks(row: &mut Row<'_, '_>) {
    let negligible = (row.values.len() as f64).ln() + 6.0;
    let gap = row.one_of([negligible, negligible, 40.0, 120.0, 800.0, 30_000.0]);
    row.each_deviate(move |deviate, _| deviate - gap);
    raise_few(row);
}

fn shifted(row: &mut Row<'_, '_>) {
    row.one_of::<Fill, 2>([dense, peaks])(row);
    // Beyond this, the error of x - m leaves no bound worth having.
    let highest = row.one_of([7, row.format.fraction_bits.max(22) as i32 - 7]);
    let offset = row.power(4..=highest) * row.rng().random_range(1.0..1.8) * row.sign();
    row.values.iter_mut().for_each(|value| *value += offset);
}

fn limits(row: &mut Row<'_, '_>) {
    let (top, sign) = (row.format.max_exponent(), row.sign());
    let anywhere = row.power(top / 8..=top);
    let size = row.one_of([row.format.max_finite(), anywhere]);
    match row.rng().random_range(0..6) {
        0 => row.values.fill(sign * size),
        1 | 2 => row.each(|rng, _| sign * size * rng.random_range(0.5..1.0)),
        3 => row.each(|rng, _| size * rng.random_range(-1.0..1.0)),
        _ => {
            dense(row);
            row.sprinkle(|_| sign * size);
        }
    }
}

/// At least one element stays visible.
fn masked(row: &mut Row<'_, '_>) {
    row.one_of::<Fill, 3>([dense, dense, shifted])(row);
    let (spot, other) = (row.spot(), row.spot());
    let (visible, block) =
        (row.values[spot], 1 << row.rng().random_range(0..=other.max(1).ilog2()));
    match row.rng().random_range(0..8) {
        0 | 1 => row.values[..spot].fill(MASK),
        2 => row.values[spot..].fill(MASK),
        3 => row.values[spot.min(other)..=spot.max(other)].fill(MASK),
        4 => {
            for start in (0..row.values.len()).step_by(block) {
                if row.rng().random() {
                    row.values[start..].iter_mut().take(block).for_each(|value| *value = MASK);
                }
            }
        }
        5 => row.values.fill(MASK),
        _ => {
            row.values.fill(MASK);
            return raise_few(row);
        }
    }
    row.values[spot] = visible;
}

fn without_rule(row: &mut Row<'_, '_>) {
    masked(row);
    match row.rng().random_range(0..8) {
        0..3 => row.values.fill(MASK),
        3 => row.values[row.spot()] = f64::INFINITY,
        _ => {}
    }
}

fn with_nans(row: &mut Row<'_, '_>, fill: Fill) {
    fill(row);
    row.sprinkle(|_| f64::NAN);
}

/// Some rows have only a NaN to show that they are not masked throughout.
fn masked_nans(row: &mut Row<'_, '_>) {
    if row.rng().random_range(0..4) > 0 {
        return with_nans(row, masked);
    }
    row.values.fill(MASK);
    row.values[row.spot()] = f64::NAN;
}
