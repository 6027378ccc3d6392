//! The families of scaled_matmul. Each stands once for each format, or pair of formats, that it has.

use super::super::factors::Factors;
use super::super::families::{LARGE, SKINNY, UNBATCHED_SIZES};
use super::super::shapes::Frame;
use super::super::special;
use super::scales::Scales;
use super::values::{self, Formats, Values};
use crate::call::{Call, Mode, Operation, Scaling, Support};
use crate::check::{Counts, Draw, Family, Profile};
use crate::float::vectorised;
use crate::ops::sizes::Sizes;
use crate::tensor::{Element, Tensor, bulk};
use rand::RngExt;
use std::sync::LazyLock;

const MODES: &[Mode] = &[Mode::F16, Mode::BF16, Mode::F32];

/// The formats of inference, which get every family and the most cases.
const MAIN: &[&str] = &["e4m3", "e4m3fnuz"];
const UNMIXED: &[&str] = &["e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz"];
/// A mixed pair comes in both orders.
const ALL: &[&str] = &["e4m3", "e5m2", "e4m3-e5m2", "e4m3fnuz", "e5m2fnuz", "e4m3fnuz-e5m2fnuz"];

/// Between them these show a lost term, a lost input bit and a narrow sum.
const EXACT: &[Values] = &[
    values::integers,
    values::uneven_runs,
    values::sparse,
    values::every_value,
    values::cancelling,
];

/// `x`, whose f32 cells hold values of the fp8 `element`, in that format. NaNs take each of its codes.
fn narrowed(x: &Tensor, element: Element) -> Tensor {
    let format = element.fp8().expect("the family's name holds fp8 formats");
    let mut nans = format.non_finite();
    nans.retain(|&bits| format.decode(bits).is_nan());
    let singles = x.buffer().as_chunks::<4>().0;
    let cells = bulk::collected(singles.len(), |part| {
        let (mut cells, singles) = (vec![0; part.len()], &singles[part]);
        let all = &mut cells;
        vectorised!(for (cell, &bytes) in all.iter_mut().zip(singles) {
            *cell = format.encode(f32::from_le_bytes(bytes).into()) as u8;
        });
        let pairs = cells.iter_mut().zip(singles.iter().map(|&bytes| f32::from_le_bytes(bytes)));
        for (cell, nan) in pairs.filter(|(_, value)| value.is_nan()) {
            *cell = nans[nan.to_bits() as usize % 251 % nans.len()] as u8;
        }
        cells
    });
    Tensor::of_elements(element, x.layout().clone(), cells).expect("it has as many cells")
}

/// The variant's scalings in turn. Dtypes start at different ones, since a check may have few shapes.
fn scaling(draw: &Draw<'_>) -> Scaling {
    let start = MODES.iter().position(|&mode| mode == draw.mode).unwrap_or(0);
    draw.support.scalings[(start + draw.shape_index) % draw.support.scalings.len()]
}

/// `count` calls with the same factors, each with scales of its own.
fn calls(
    draw: &mut Draw<'_>,
    frame: &Frame,
    scaling: Scaling,
    values: Values,
    count: usize,
) -> Vec<Call> {
    let mut factors = Factors::new(&mut draw.rng, frame, Mode::F32);
    let named = if draw.elements.is_empty() { &draw.support.fp8[..1] } else { &draw.elements };
    let mut elements = [named[0], named[named.len() - 1]];
    elements.rotate_left(draw.rng.random_range(0..2));
    let formats = Formats {
        sides: elements.map(|element| element.fp8().expect("the family's name holds fp8 formats")),
        result: draw.mode.dtype.format().expect("a product's result is a float"),
    };
    let is_empty = [frame.m, frame.n, frame.k].contains(&0);
    let scales =
        if is_empty { Scales::Plain } else { values(&mut draw.rng, &mut factors, formats) };
    elements.rotate_left(factors.a_side());
    let [a, b] = factors.operands(frame);
    let [a, b] = [narrowed(&a, elements[0]), narrowed(&b, elements[1])];
    let call = |_| {
        let [scale_a, scale_b] = scales.draw(draw, &factors, frame, scaling);
        let operands = [a.clone(), b.clone(), scale_a, scale_b].map(Into::into);
        Call::new(Operation::ScaledMatmul, operands.into_iter().chain([draw.mode.dtype.into()]))
    };
    (0..count).map(call).collect()
}

/// One call, whose values come from each of `values` in turn.
fn one_call(
    draw: &mut Draw<'_>,
    frame: fn(&mut Draw<'_>) -> Frame,
    values: &[Values],
) -> Vec<Call> {
    let frame = frame(draw);
    calls(draw, &frame, scaling(draw), values[draw.index % values.len()], 1)
}

/// The [`Values`] that fill the factors by `$fill`, and take these scales.
macro_rules! with_scales {
    ($scales:ident, |$rng:ident, $factors:ident, $formats:pat_param| $fill:expr) => {
        &[|$rng, $factors, $formats| {
            $fill;
            Scales::$scales
        }]
    };
}

fn has_blocks(support: &Support, _: Mode) -> Result<(), String> {
    let declared = support.scalings.contains(&Scaling::Block);
    declared.then_some(()).ok_or_else(|| "the subject does not declare block scales".into())
}

/// A family of the quick profile, with its cases in a main format on a device and on the simulator.
const fn quick(
    name: &'static str,
    about: &'static str,
    [cases, simulated]: [usize; 2],
    generate: fn(&mut Draw<'_>) -> Vec<Call>,
) -> Family {
    Family {
        name,
        about,
        operations: &[Operation::ScaledMatmul],
        modes: MODES,
        profile: Profile::Quick,
        cases: Counts { batched: cases, per_call: cases, simulated },
        needs: Family::NO_NEEDS,
        generate,
    }
}

/// Each family, and what follows its name.
#[rustfmt::skip]
const TABLE: &[(&[&str], Family)] = &[
    (ALL, quick(
        "integers",
        "Dense integers whose sums are exact, in every kind of shape, layout and scaling.",
        [170, 12],
        |draw| {
            let values = [values::integers, values::crowded, values::integers, values::cancelling];
            one_call(draw, Frame::usual, &[&values[..], &values[..1]].concat())
        },
    )),
    (ALL, quick(
        "every-value",
        "One product an element, of any two normal values: each is read rightly and keeps its bits.",
        [36, 4],
        |draw| one_call(draw, Frame::usual, &[values::every_value]),
    )),
    (ALL, Family { needs: has_blocks, ..quick(
        "blocks",
        "Exact products with several blocks of scales along n and K, the last often partial.",
        [24, 2],
        |draw| {
            let frame = Frame::blocks(draw);
            let values = [values::integers, values::sparse, values::every_value][draw.index % 3];
            calls(draw, &frame, Scaling::Block, values, 1)
        },
    )}),
    (UNMIXED, quick(
        "promotion",
        "Runs of 128 products of very different sizes: each run's sum is promoted to f32 by itself.",
        [24, 3],
        |draw| one_call(draw, Frame::deep, &[values::uneven_runs]),
    )),
    (MAIN, quick(
        "sparse",
        "Mostly zeros, with sums that are exact even where they are never promoted.",
        [18, 2],
        |draw| one_call(draw, Frame::usual, &[values::sparse]),
    )),
    (MAIN, quick(
        "edges",
        "Exact products in which m, n or k lies on or beside a likely tile or dispatch size.",
        [120, 9],
        |draw| one_call(draw, Frame::edge, &[values::integers]),
    )),
    (MAIN, quick(
        "long-k",
        "Exact products with few outputs and a long K, which libraries split.",
        [20, 2],
        |draw| one_call(draw, Frame::deep, EXACT),
    )),
    (MAIN, quick(
        "tiles",
        "Exact products that span several tiles in every dimension.",
        [16, 2],
        |draw| one_call(draw, Frame::tiled, EXACT),
    )),
    (MAIN, quick("empty", "K, m or n is 0; an empty sum is zero.", [14, 6], |draw| {
        one_call(draw, Frame::empty, &[values::integers])
    })),
    (MAIN, quick(
        "repeated",
        "The same factors twice, with other scales: nothing is left over from an earlier call.",
        [12, 1],
        |draw| {
            let frame = Frame::usual(draw);
            calls(draw, &frame, scaling(draw), values::integers, 2)
        },
    )),
    (MAIN, quick(
        "scales",
        "Full-width scales on one to three products, where the bound shows a scale that was rounded.",
        [18, 2],
        |draw| one_call(draw, Frame::shallow, &[values::dense::<false>]),
    )),
    (MAIN, quick("signed-scales", "Scales that are negative or 0.", [18, 2], |draw| {
        let values: &[Values] = with_scales!(Signed, |rng, factors, formats| values::integers(rng, factors, formats));
        one_call(draw, Frame::usual, values)
    })),
    (&["e4m3", "e5m2"], quick(
        "signed-zeros",
        "Zeros of both signs. The bits of -0 are the NaN of the fnuz formats.",
        [12, 2],
        |draw| one_call(draw, Frame::usual, with_scales!(Plain, |rng, factors, _| special::signed_zeros(rng, factors))),
    )),
    (ALL, quick("subnormals", "Subnormal factors: they count.", [18, 2], |draw| {
        one_call(draw, Frame::usual, &[values::subnormals])
    })),
    (MAIN, Family { modes: &[Mode::F16], ..quick(
        "underflow",
        "Scales that make the results subnormal: they are not flushed.",
        [18, 2],
        |draw| one_call(draw, Frame::usual, with_scales!(Underflowing, |rng, factors, formats| values::integers(rng, factors, formats))),
    )}),
    (MAIN, Family { modes: &[Mode::F16], ..quick(
        "overflow",
        "Scales that take the results beyond 65504: they become infinite.",
        [18, 2],
        |draw| one_call(draw, Frame::usual, with_scales!(Overflowing, |rng, factors, formats| values::crowded(rng, factors, formats))),
    )}),
    (&["e5m2"], quick(
        "infinities",
        "Infinities that meet numbers, zeros and each other, and that lie in the guard cells.",
        [72, 8],
        |draw| one_call(draw, Frame::usual, with_scales!(Plain, |rng, factors, _| special::infinities(rng, factors))),
    )),
    (ALL, quick(
        "nans",
        "NaNs among the factors, the scales and the guard cells: each reaches only its own elements.",
        [36, 4],
        |draw| one_call(draw, Frame::usual, &[values::nans]),
    )),
    (ALL, quick(
        "random",
        "Any values of both signs with full-width scales, held to the bound; the source of the metrics.",
        [24, 2],
        |draw| one_call(draw, Frame::usual, &[values::dense::<true>]),
    )),
    (MAIN, quick(
        "positive",
        "Positive values over a long K, held to the bound; their mean error shows what truncation loses.",
        [10, 1],
        |draw| one_call(draw, Frame::deep, &[values::dense::<false>]),
    )),
    (MAIN, Family { profile: Profile::Full, ..quick(
        "large",
        "Exact products up to 4096 cubed.",
        [6, 0],
        |draw| one_call(draw, |draw| Frame::listed(draw, LARGE), EXACT),
    )}),
    (MAIN, Family { profile: Profile::Full, ..quick(
        "skinny",
        "Exact products with K up to 65,536, or with one very long side.",
        [SKINNY.len(), 0],
        |draw| one_call(draw, |draw| Frame::listed(draw, SKINNY), EXACT),
    )}),
];

pub(super) const SIZES: Sizes = Sizes {
    ordinary: &[|draw| one_call(draw, Frame::usual, &[values::thinned])],
    families: &["integers", "every-value", "sparse", "subnormals", "nans", "random"],
    ..UNBATCHED_SIZES
};

/// The other formats share their kernels' loops with a main one, and get a third of its cases.
fn in_format(family: Family, suffix: &str) -> Family {
    let share = if MAIN.contains(&suffix) { 1 } else { 3 };
    let Counts { batched, per_call, simulated } = family.cases;
    let [batched, per_call, simulated] =
        [batched, per_call, simulated].map(|all| all.div_ceil(share));
    Family {
        cases: Counts { batched, per_call, simulated },
        ..family.with_suffix(suffix, family.modes.into())
    }
}

pub(super) static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(|| {
    let each = |&(suffixes, family): &(&'static [&str], Family)| {
        suffixes.iter().map(move |suffix| in_format(family, suffix))
    };
    TABLE.iter().flat_map(each).collect()
});
