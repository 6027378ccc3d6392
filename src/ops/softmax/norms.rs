//! The families of layer_norm and rms_norm.

use crate::call::{Argument, Call, Mode, Operation};
use crate::check::{Draw, Family};
use crate::ops::class::axis::Geometry;
use crate::ops::class::lengths::{AtAnyLength, FEWER, MANY, long_offset, middling, short, usual};
use crate::ops::class::numbers::{Fill, Row, deviate, filled, in_turn, subnormals};
use crate::ops::class::rows::Guards;
use crate::tensor::Tensor;
use proptest::sample::select;
use rand::RngExt;

/// Those that models use, and a few that show an eps which is ignored, rounded or replaced.
const EPSILONS: &[f64] = &[1e-5, 1e-5, 1e-6, 1e-6, 1e-8, 1e-12, 1e-3, 0.3, 0.0];

pub(super) struct Norms;

impl AtAnyLength for Norms {
    const OPERATIONS: &[Operation] = &[Operation::LayerNorm, Operation::RmsNorm];

    fn ordinary_call(draw: &mut Draw<'_>, geometry: &Geometry) -> Call {
        call(draw, geometry, |draw, eps| {
            let plain = in_turn(draw, &[|row| row.sparse(), |row| row.dense()]);
            let fill = |row: &mut Row<'_, '_>| match row.rng().random_range(0..6) {
                0 => near_eps(row, eps),
                _ => plain(row),
            };
            filled(draw, geometry, fill, Guards::Finite)
        })
    }
}

const DENSE: Family = Family {
    name: "dense",
    about: "Full-width values at many scales, with means off 0 that drift, and with outliers.",
    cases: MANY,
    generate: |draw| one_call(draw, usual, |row| row.dense(), Guards::Finite),
    ..Norms::BASE
};

const SUBNORMALS: Family = Family {
    name: "subnormals",
    about: "Subnormal rows, which the norm scales up.",
    operations: &[Operation::RmsNorm],
    cases: FEWER,
    generate: |draw| {
        let geometry = usual(draw);
        vec![call(draw, &geometry, |draw, _| subnormals(draw, &geometry))]
    },
    ..DENSE
};

pub(super) const FAMILIES: &[Family] = &[
    DENSE,
    Family {
        name: "sparse",
        about: "A few terms among zeros, at the places that a tile, a vector or a split could lose.",
        generate: |draw| one_call(draw, usual, |row| row.sparse(), Guards::Finite),
        ..DENSE
    },
    Family {
        name: "eps",
        about: "Rows so small that eps matters, from far below its root to a little above.",
        cases: FEWER,
        generate: |draw| {
            let geometry = usual(draw);
            vec![call(draw, &geometry, |draw, eps| {
                filled(draw, &geometry, |row| near_eps(row, eps), Guards::Finite)
            })]
        },
        ..DENSE
    },
    Family {
        name: "offset",
        about: "Short rows whose mean is 1,000 times their spread, on which E[x²] − E[x]² cancels.",
        operations: &[Operation::LayerNorm],
        cases: FEWER,
        generate: |draw| one_call(draw, short, |row| row.offset(), Guards::Finite),
        ..DENSE
    },
    long_offset(Family {
        operations: &[Operation::LayerNorm],
        generate: |draw| one_call(draw, middling, |row| row.offset(), Guards::Finite),
        ..DENSE
    }),
    Family {
        name: "constant",
        about: "Rows of one value or of zeros, whose variance is 0 and never below.",
        cases: FEWER,
        generate: |draw| one_call(draw, usual, |row| row.constant(), Guards::Finite),
        ..DENSE
    },
    Family {
        name: "overflow",
        about: "Values whose squares and sums are beyond 65504, which f16 cannot hold on the way.",
        modes: &[Mode::F16],
        cases: FEWER,
        generate: |draw| one_call(draw, usual, |row| row.beyond_f16(), Guards::Finite),
        ..DENSE
    },
    SUBNORMALS,
    // In the other dtypes the mean is an intermediate that a GPU may flush.
    Family { operations: &[Operation::LayerNorm], modes: &[Mode::F16], ..SUBNORMALS },
    Family {
        name: "nans",
        about: "NaNs of either sign in some rows and around the view.",
        cases: FEWER,
        generate: |draw| one_call(draw, usual, |row| row.nans(), Guards::Nans),
        ..DENSE
    },
];

fn one_call(
    draw: &mut Draw<'_>,
    geometry: fn(&mut Draw<'_>) -> Geometry,
    fill: Fill,
    guards: Guards,
) -> Vec<Call> {
    let geometry = geometry(draw);
    vec![call(draw, &geometry, |draw, _| filled(draw, &geometry, fill, guards))]
}

/// The call of the `x` that is made for an eps. A compiler takes that for a part of the shape.
fn call(
    draw: &mut Draw<'_>,
    geometry: &Geometry,
    x: impl FnOnce(&mut Draw<'_>, f64) -> Tensor,
) -> Call {
    let eps = draw.pick_for_shape(select(EPSILONS));
    let mut arguments: Vec<Argument> = vec![x(draw, eps).into()];
    let vectors: &[Fill] = match draw.operation {
        Operation::LayerNorm => &[weight, bias],
        _ => &[weight],
    };
    for &fill in vectors {
        let vector = Geometry::new(draw, vec![geometry.split().length], Some(0));
        arguments.push(filled(draw, &vector, fill, Guards::Finite).into());
    }
    Call::new(draw.operation, arguments.into_iter().chain([eps.into()]))
}

/// Near 1, as after training, or of both signs and many sizes.
fn weight(row: &mut Row<'_, '_>) {
    let (centre, spread) = row.one_of([(1.0, 0.1), (0.0, 1.0)]);
    row.each_deviate(move |deviate, _| centre + spread * deviate);
}

/// Many elements are small or 0, since a bias of 1 would hide the mean of a sparse row.
fn bias(row: &mut Row<'_, '_>) {
    row.each(|rng, _| [1.0, 1.0, 0.01, 0.0][rng.random_range(0..4)] * deviate(rng));
}

fn near_eps(row: &mut Row<'_, '_>, eps: f64) {
    let scale = eps.max(1e-12).sqrt() * row.power(-6..=3);
    row.dense_at(scale.max(4.0 * row.format.min_normal()));
}
