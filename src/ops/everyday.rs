//! The cases that a plain test loop draws: plain layouts and values, every extent from 1 to 64
//! as likely as any other. They cover small shapes densely, and bench/ runs the same ones both ways.

use crate::call::{Argument, Call, Causal, Extreme, Mode, Operation, Shape, Support};
use crate::check::{Counts, Draw, Family, Profile};
use crate::tensor::{DType, LayoutKind, Tensor};
use rand::{Rng, RngExt};

/// The name of these families.
pub(crate) const EVERYDAY: &str = "everyday";
const LARGEST_EXTENT: usize = 64;
const HEAD_SIZE: usize = 64;

const fn family(
    operations: &'static [Operation],
    modes: &'static [Mode],
    about: &'static str,
    generate: fn(&mut Draw<'_>) -> Vec<Call>,
) -> Family {
    let cases = Counts { batched: 4096, per_call: 256, simulated: 4 };
    Family {
        name: EVERYDAY,
        about,
        operations,
        modes,
        profile: Profile::Quick,
        cases,
        needs: takes_plain_matrices,
        generate,
    }
}

pub(super) const ARGMAX: Family = Family {
    needs: |support, mode| takes_matrices_along(0, support, mode),
    ..family(
        &[Operation::Argmax],
        &[Mode::F32],
        "An m by n matrix of 0 to 7, along axis 0.",
        argmax,
    )
};

pub(super) const ATOMICS: Family = Family {
    needs: takes_plain_operands,
    ..family(
        &[Operation::Atomics],
        &[Mode::F16],
        "m·n values from -1 to 1, added to m cells.",
        index_add,
    )
};

pub(super) const MATMUL: Family = family(
    &[Operation::Matmul],
    &[Mode::TF32],
    "m by n times n by m, with values from -1 to 1.",
    matmul,
);

pub(super) const FAMILIES: &[Family] = &[
    ARGMAX,
    ATOMICS,
    MATMUL,
    family(
        &[Operation::Expm],
        &[Mode::F32],
        "A matrix of order 1 to 17, with values from -1 to 1.",
        matrix_exp,
    ),
    Family {
        needs: |support, mode| takes_matrices_along(1, support, mode),
        ..family(
            &[Operation::Softmax],
            &[Mode::F32],
            "An m by n matrix from -1 to 1, along its rows.",
            softmax,
        )
    },
    Family {
        needs: takes_plain_heads,
        ..family(
            &[Operation::Attention],
            &[Mode::F16],
            "One head of size 64, with m queries and n keys, and values from -1 to 1.",
            attention,
        )
    },
];

/// A case of the family of `draw`'s operation.
pub(super) fn generate(draw: &mut Draw<'_>) -> Vec<Call> {
    let family = FAMILIES.iter().find(|family| family.operations.contains(&draw.operation));
    (family.expect("the operation has an everyday family").generate)(draw)
}

fn takes_plain_operands(support: &Support, _: Mode) -> Result<(), String> {
    let row_major = [LayoutKind::RowMajor, LayoutKind::Permuted]
        .iter()
        .any(|kind| support.layouts.contains(kind));
    if support.shapes.is_some() {
        Err("these cases have thousands of shapes, and the subject compiles for each".into())
    } else if !row_major {
        Err("the subject does not declare row-major operands".into())
    } else {
        Ok(())
    }
}

fn takes_plain_matrices(support: &Support, mode: Mode) -> Result<(), String> {
    takes_plain_operands(support, mode)?;
    support
        .ranks
        .contains(&2)
        .then_some(())
        .ok_or_else(|| "the subject does not declare rank 2".into())
}

fn takes_matrices_along(axis: usize, support: &Support, mode: Mode) -> Result<(), String> {
    match support.takes_axis(Some(axis), 2) {
        true => takes_plain_matrices(support, mode),
        false => Err(format!("the subject does not declare axis {axis}")),
    }
}

fn takes_plain_heads(support: &Support, mode: Mode) -> Result<(), String> {
    takes_plain_operands(support, mode)?;
    let shape = Shape::default().with("d", HEAD_SIZE).with("m", LARGEST_EXTENT).with("n", 1);
    let is_taken = support.fit(HEAD_SIZE) == HEAD_SIZE
        && support.attention.takes_shape(&shape)
        && support.attention.causal != Causal::Always;
    is_taken
        .then_some(())
        .ok_or_else(|| format!("the subject does not declare unmasked calls of {shape}"))
}

fn extent(draw: &mut Draw<'_>) -> usize {
    let extent = draw.rng.random_range(1..=LARGEST_EXTENT);
    draw.fit(extent)
}

/// A row-major tensor whose elements `element` makes from 32 random bits each.
fn filled(
    draw: &mut Draw<'_>,
    dtype: DType,
    shape: &[usize],
    element: impl Fn(u32) -> u64,
) -> Tensor {
    let bits: Vec<u64> =
        (0..shape.iter().product()).map(|_: usize| element(draw.rng.next_u32())).collect();
    Tensor::from_bits(dtype, shape, &bits)
}

/// A value from -1 to 1 that is neither zero nor subnormal in any dtype.
fn spread(random: u32) -> f32 {
    let value = random as i32 as f32 / i32::MAX as f32;
    value.abs().max(1.0 / 1024.0).copysign(value)
}

fn single(value: f32) -> u64 {
    value.to_bits().into()
}

fn argmax(draw: &mut Draw<'_>) -> Vec<Call> {
    let shape = [extent(draw), extent(draw)];
    let x = filled(draw, DType::F32, &shape, |random| single((random % 8) as f32));
    let blockings = &draw.support.blockings;
    let blocking = blockings.get(draw.index % blockings.len().max(1)).copied();
    vec![Call::ArgExtreme { extreme: Extreme::Max, x, axis: Some(0), blocking }]
}

fn index_add(draw: &mut Draw<'_>) -> Vec<Call> {
    let cells = extent(draw);
    let adds = cells * extent(draw);
    let adds = draw.fit(adds);
    // Multiples of 2^-14, so that no sum is subnormal.
    let half = |random| DType::F16.encode(f64::from((spread(random) * 16384.0) as i32) / 16384.0);
    let dst = filled(draw, DType::F16, &[cells], |_| 0);
    let index =
        filled(draw, DType::I64, &[adds], |random| (u64::from(random) * cells as u64) >> 32);
    vec![Call::IndexAdd { dst, index, values: filled(draw, DType::F16, &[adds], half) }]
}

fn matmul(draw: &mut Draw<'_>) -> Vec<Call> {
    let (m, n) = (extent(draw), extent(draw));
    let [a, b] = [[m, n], [n, m]]
        .map(|shape| filled(draw, DType::F32, &shape, |random| single(spread(random))));
    vec![Call::Matmul { a, b }]
}

fn matrix_exp(draw: &mut Draw<'_>) -> Vec<Call> {
    let order = extent(draw) / 4 + 1;
    let order = draw.fit(order);
    vec![Call::MatrixExp {
        a: filled(draw, DType::F32, &[order, order], |random| single(spread(random))),
    }]
}

fn softmax(draw: &mut Draw<'_>) -> Vec<Call> {
    let shape = [extent(draw), extent(draw)];
    let x = filled(draw, DType::F32, &shape, |random| single(spread(random)));
    vec![Call::new(Operation::Softmax, [x.into(), Some(1_usize).into()])]
}

fn attention(draw: &mut Draw<'_>) -> Vec<Call> {
    let (m, n) = (extent(draw), extent(draw));
    let half = |random| DType::F16.encode(spread(random).into());
    let [q, k, v] =
        [m, n, n].map(|length| filled(draw, DType::F16, &[1, 1, length, HEAD_SIZE], half).into());
    let (mask, scale) = (Argument::from(None::<Tensor>), (HEAD_SIZE as f64).sqrt().recip());
    vec![Call::new(Operation::Attention, [q, k, v, mask, false.into(), scale.into()])]
}
