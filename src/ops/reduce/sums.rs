//! The families of sum, mean, var and cumsum.

use super::integers::{balanced, cancelling, cancelling_beyond_f16, counts};
use crate::call::Operation::{self, Cumsum, Mean, Sum, Var};
use crate::call::{Call, Mode};
use crate::check::{Draw, Family};
use crate::ops::class::axis::Geometry;
use crate::ops::class::lengths::{AtAnyLength, MANY, long_offset, middling, short, usual};
use crate::ops::class::numbers::{Fill, Row, filled, in_turn, one_call, subnormals};
use crate::ops::class::rows::Guards;

pub(super) struct Sums;

impl AtAnyLength for Sums {
    const OPERATIONS: &[Operation] = &[Sum, Mean, Var, Cumsum];

    fn ordinary_call(draw: &mut Draw<'_>, geometry: &Geometry) -> Call {
        let fills: &[Fill] = match draw.operation {
            Sum | Cumsum => &[balanced, counts, cancelling],
            // A mean divides, and so has no exact cases.
            _ => &[|row| row.sparse(), |row| row.dense()],
        };
        let x = filled(draw, geometry, in_turn(draw, fills), Guards::Finite);
        geometry.call(draw, x)
    }
}

const OVERFLOW: Family = Family {
    name: "overflow",
    about: "Sums and squares beyond 65504, which f16 cannot hold on the way.",
    operations: &[Mean, Var],
    modes: &[Mode::F16],
    generate: |draw| one_call(draw, usual, |row| row.beyond_f16(), Guards::Finite),
    ..Sums::BASE
};

pub(super) const FAMILIES: &[Family] = &[
    Family {
        name: "integers",
        about: "Sums that are exact in every order, which show one lost term and any early rounding.",
        operations: &[Sum, Cumsum],
        cases: MANY,
        ..Sums::BASE
    },
    Family {
        name: "sparse",
        about: "A few terms among zeros, at the places that a tile, a vector or a split could lose.",
        cases: MANY,
        generate: |draw| one_call(draw, usual, |row| row.sparse(), Guards::Finite),
        ..Sums::BASE
    },
    Family {
        name: "dense",
        about: "Full-width values at many scales, with means off 0 that drift, and with outliers.",
        generate: |draw| one_call(draw, usual, |row| row.dense(), Guards::Finite),
        ..Sums::BASE
    },
    Family {
        name: "offset",
        about: "Short rows whose mean is 1,000 times their spread, on which E[x²] − E[x]² cancels.",
        operations: &[Var],
        generate: |draw| one_call(draw, short, |row| row.offset(), Guards::Finite),
        ..Sums::BASE
    },
    long_offset(Family {
        operations: &[Var],
        generate: |draw| one_call(draw, middling, |row| row.offset(), Guards::Finite),
        ..Sums::BASE
    }),
    Family {
        name: "constant",
        about: "Rows of one value or of zeros, whose variance is 0 and never below.",
        operations: &[Var],
        generate: |draw| {
            // The bound of a constant row holds 0 and so is no evidence, but that of zeros is exact.
            let geometry = usual(draw);
            let fill = in_turn(draw, &[|row| row.values.fill(0.0), |row| row.constant()]);
            let x = filled(draw, &geometry, fill, Guards::Finite);
            vec![geometry.call(draw, x)]
        },
        ..Sums::BASE
    },
    OVERFLOW,
    Family {
        operations: &[Sum, Cumsum],
        generate: |draw| one_call(draw, usual, cancelling_beyond_f16, Guards::Finite),
        ..OVERFLOW
    },
    Family {
        name: "subnormals",
        about: "Subnormals of f16, which are normal in the working precision and so must all count.",
        operations: &[Sum, Mean, Cumsum],
        modes: &[Mode::F16],
        generate: |draw| {
            let geometry = usual(draw);
            let x = subnormals(draw, &geometry);
            vec![geometry.call(draw, x)]
        },
        ..Sums::BASE
    },
    Family {
        name: "infinities",
        about: "Infinities of one sign or both, which a compensated sum or a subtraction turns into NaN.",
        operations: &[Sum, Cumsum],
        generate: |draw| one_call(draw, usual, infinities, Guards::Infinite),
        ..Sums::BASE
    },
    Family {
        name: "nans",
        about: "NaNs of either sign in some rows and around the view.",
        generate: |draw| one_call(draw, usual, |row| row.nans(), Guards::Nans),
        ..Sums::BASE
    },
];

fn infinities(row: &mut Row<'_, '_>) {
    balanced(row);
    for _ in 0..row.one_of([1, 1, 2]) {
        let infinity = row.sign() * f64::INFINITY;
        row.sprinkle(|_| infinity);
    }
}
