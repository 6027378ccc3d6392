//! The families of the elementwise functions: one for each class of values that a function has,
//! and two that put plain values into shapes and layouts.

use super::inputs::{Inputs, Point};
use super::value_class::Class;
use crate::call::{Call, Mode, Operation, Pace, Section, Support};
use crate::check::{Counts, Draw, Family, Profile};
use crate::float::{Format, power_of_two};
use crate::ops::class::axis::{Geometry, simulated};
use crate::ops::class::elementwise::{self as shapes, holding};
use crate::ops::sizes::Sizes;
use crate::policy::elementwise::Function;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use std::sync::LazyLock;

/// The random values in a case of `normal`.
const SAMPLES: usize = 1 << 16;
/// A case that tries a shape and a layout takes its values from about this many points.
const FEW: usize = 256;
/// The kinds of case in a family of special values follow a cycle of this length.
const CYCLE: usize = 12;
/// Into how many calls sorted values are cut.
const SORTED_PARTS: usize = 16;

const NORMAL: Family = Family {
    name: "normal",
    about: "Every such 16-bit input, or each binade and the thresholds: shows a wrong interval.",
    operations: &[],
    modes: &[],
    profile: Profile::Quick,
    cases: Counts { batched: 4, per_call: 12, simulated: 1 },
    needs: Family::NO_NEEDS,
    generate: |draw| of_class(draw, Class::Normal),
};

const SPECIAL: Family =
    Family { cases: Counts { batched: 8, per_call: CYCLE, simulated: 3 }, ..NORMAL };

macro_rules! special {
    ($($class:ident $name:literal $about:literal)+) => {[$((
        Class::$class,
        Family { name: $name, about: $about, generate: |draw| of_class(draw, Class::$class), ..SPECIAL },
    )),+]};
}

const SPECIALS: [(Class, Family); 11] = special! {
    Tie "ties" "Exact results at or beside the middle between two values of the dtype."
    NearInteger "near-integers" "Quotients at or beside a whole number, which rounding may reach."
    Huge "huge" "Operands from 4096 up, where a short range reduction or a square gives out."
    Overflow "overflow" "Results in the last binade and beyond it."
    Underflow "underflow" "Results below the normal range, from normal operands."
    Subnormal "subnormals" "Subnormal operands, which a kernel may have flushed to zero."
    Zero "signed-zeros" "-0 and +0."
    Pole "poles" "Finite operands whose result is an infinity, of a certain sign."
    OutsideDomain "outside-domain" "Finite operands whose result is a NaN."
    Infinity "infinities" "Both infinities."
    Nan "nans" "NaNs of both signs, quiet and signalling, which a clamp may turn into numbers."
};

const OF_SHAPES: [Family; 2] = [
    Family {
        name: "tails",
        about: "Dense operands of every short length, and of lengths beside those of blocks.",
        cases: Counts { batched: 160, per_call: 160, simulated: 8 },
        needs: |support, _| match support.shapes {
            Some(_) => {
                Err("these cases have many shapes, and the subject compiles for each".into())
            }
            None => Ok(()),
        },
        generate: |draw| plain(draw, shapes::with_tail),
        ..NORMAL
    },
    Family {
        name: "layouts",
        about: "Plain values in every rank and layout, which may differ between the operands.",
        cases: Counts { batched: 48, per_call: 64, simulated: 8 },
        generate: |draw| plain(draw, shapes::any),
        ..NORMAL
    },
];

/// It is apart from `huge`, and not for the simulator, because glibc itself is 14 ULPs off there.
const HARDEST_REDUCTION: Family = Family {
    name: "hardest-reduction",
    about: "The f64 that is nearest to a multiple of π/2, where a range reduction cancels 61 bits.",
    operations: &[Operation::Sin, Operation::Cos, Operation::Tan],
    modes: &[Mode::F64],
    profile: Profile::Full,
    cases: Counts { batched: 1, per_call: 1, simulated: 0 },
    needs: Family::NO_NEEDS,
    generate: |draw| {
        // Muller, "Elementary Functions".
        let x = 6_381_956_970_095_103.0 * power_of_two(797);
        dense_calls(draw, &[[x.to_bits(); 2], [(-x).to_bits(); 2]])
    },
};

pub(super) static FAMILIES: LazyLock<Vec<Family>> = LazyLock::new(|| {
    let (mut families, rng) = (Vec::new(), &mut ChaCha8Rng::seed_from_u64(0));
    for operation in Section::Elementwise.operations() {
        for mode in Mode::FLOATS {
            let inputs = Inputs { function: Function::of(*operation), format: format(*mode), rng };
            let classes =
                Vec::from_iter(inputs.hard_points().into_iter().map(|at| inputs.class(at)));
            let has = |class| classes.contains(&Some(class));
            if !has(Class::Normal) {
                continue;
            }
            // Each case holds every input.
            let twice =
                Family { cases: Counts { batched: 2, per_call: 2, simulated: 1 }, ..NORMAL };
            let normal = if inputs.are_few() { twice } else { NORMAL };
            let specials = SPECIALS.iter().filter(|(class, _)| has(*class)).map(|(_, own)| *own);
            let (operations, modes) = (std::slice::from_ref(operation), std::slice::from_ref(mode));
            let own = [normal].into_iter().chain(OF_SHAPES).chain(specials);
            families.extend(own.map(|family| Family { operations, modes, ..family }));
        }
    }
    families.push(HARDEST_REDUCTION);
    families
});

pub(super) const SIZES: Sizes = Sizes {
    ordinary: &[|draw| plain(draw, shapes::any)],
    families: &[
        "normal", "ties", "near", "huge", "over", "under", "sub", "signed", "poles", "outside",
        "inf", "nans",
    ],
    ..Sizes::ELEMENTS
};

fn format(mode: Mode) -> Format {
    mode.dtype.format().expect("the modes are floats")
}

fn inputs<'a>(draw: &'a mut Draw<'_>) -> Inputs<'a> {
    Inputs { function: Function::of(draw.operation), format: format(draw.mode), rng: &mut draw.rng }
}

/// For each operand of `operation`, its bits in `points`.
fn columns(operation: Operation, points: &[Point]) -> impl Iterator<Item = Vec<u64>> {
    let count = operation.signature().operands().count();
    (0..count).map(|operand| points.iter().map(|point| point[operand]).collect())
}

fn dense_calls(draw: &Draw<'_>, points: &[Point]) -> Vec<Call> {
    let element = draw.mode.dtype.into();
    let operands = columns(draw.operation, points).map(|bits| holding(draw, element, &bits));
    let operands: Vec<_> = operands.collect();
    let call =
        |at: usize| Call::new(draw.operation, operands.iter().map(|own| own[at].clone().into()));
    (0..operands[0].len()).map(call).collect()
}

/// Calls that hold all the points of `class`, or those among so many `samples`.
fn by_value(draw: &mut Draw<'_>, class: Class, samples: usize) -> Vec<Call> {
    let samples = if simulated(draw) { samples / 4 } else { samples };
    let mut inputs = inputs(draw);
    let mut points =
        if inputs.are_few() { inputs.all_of(class) } else { inputs.of(class, samples) };
    if draw.index.is_multiple_of(2) {
        points.shuffle(&mut draw.rng);
        return dense_calls(draw, &points);
    }
    // A kernel may take a short cut where a whole vector, warp or tensor lies in one range.
    points.sort_unstable();
    let parts = points.chunks(points.len().div_ceil(SORTED_PARTS).max(FEW));
    parts.flat_map(|part| dense_calls(draw, part)).collect()
}

fn of_class(draw: &mut Draw<'_>, class: Class) -> Vec<Call> {
    let Support { pace, shapes, size_multiple, .. } = *draw.support;
    let geometry = match draw.index % CYCLE {
        _ if draw.is_given() => shapes::any(draw),
        _ if class == Class::Normal => return by_value(draw, class, SAMPLES),
        0 | 7 => return by_value(draw, class, SAMPLES / 2),
        // Libraries take other routes through large operands, so each class meets one.
        1 if (pace, shapes, size_multiple) == (Pace::PerCall, None, 1) => {
            Geometry::fixed(draw, 70_001, 2)
        }
        _ => shapes::any(draw),
    };
    let (specials, count) = (inputs(draw).of(class, FEW), geometry.shape.iter().product());
    let geometries = geometries(draw, geometry);
    let broadcast =
        |own: &Geometry| Vec::from_iter(own.arrangement.directions.iter().map(|&way| way == 0));
    // Broadcasts that differ would pair the operands of different points, and so leave the class.
    if geometries.iter().any(|own| broadcast(own) != broadcast(&geometries[0])) {
        let points = vec![pick(&specials, &mut draw.rng); count];
        return laid_out(draw, &geometries, &points);
    }
    // The rest are ones, which even an inaccurate kernel gets right. The last element is in the tail.
    let (share, one) = ([1.0, 0.5, 0.01][draw.index % 3], [draw.mode.dtype.encode(1.0); 2]);
    let point = |at: usize| match at + 1 == count || draw.rng.random_bool(share) {
        true => pick(&specials, &mut draw.rng),
        false => one,
    };
    let points = Vec::from_iter((0..count).map(point));
    laid_out(draw, &geometries, &points)
}

fn plain(draw: &mut Draw<'_>, geometry: fn(&mut Draw<'_>) -> Geometry) -> Vec<Call> {
    let geometry = geometry(draw);
    let count: usize = geometry.shape.iter().product();
    let (geometries, few) = (geometries(draw, geometry), inputs(draw).plain(count.min(FEW)));
    let points = Vec::from_iter((0..count).map(|_| pick(&few, &mut draw.rng)));
    laid_out(draw, &geometries, &points)
}

fn pick(points: &[Point], rng: &mut ChaCha8Rng) -> Point {
    *points.choose(rng).expect("a family's class has points")
}

/// One geometry for each operand, of which one is `drawn`.
fn geometries(draw: &mut Draw<'_>, drawn: Geometry) -> Vec<Geometry> {
    if Function::of(draw.operation).is_unary() {
        vec![drawn]
    } else {
        shapes::pair(draw, drawn).into()
    }
}

fn laid_out(draw: &Draw<'_>, geometries: &[Geometry], points: &[Point]) -> Vec<Call> {
    let element = draw.mode.dtype.into();
    let operands = columns(draw.operation, points).zip(geometries);
    let operands = operands.map(|(bits, own)| own.tensor(element, &bits, &element.finite_guards()));
    vec![Call::new(draw.operation, operands.map(Into::into))]
}
