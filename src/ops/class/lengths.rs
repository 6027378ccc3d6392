//! The lengths of row at which reductions, scans, softmax and norms meet each class of values, and
//! the families that they all have. Production sizes come from `ops/sizes`.

use super::axis::{Geometry, affords_own_shapes, simulated, takes_long_rows, takes_several_rows};
use super::seams;
use crate::call::{Call, Mode, Operation};
use crate::check::{Counts, Draw, Family, Profile};

const LONGEST: usize = 1 << 18;

/// The cases of a family of ordinary values, and of one that is about a class of special values.
pub(in crate::ops) const MANY: Counts = Counts { batched: 96, per_call: 128, simulated: 12 };
pub(in crate::ops) const FEWER: Counts = Counts { batched: 40, per_call: 56, simulated: 6 };

/// A number from `low` to `high`, each octave as likely as any other.
fn any_octave(draw: &mut Draw<'_>, low: usize, high: usize) -> usize {
    (low as f64 * (high as f64 / low as f64).powf(draw.pick_for_shape(0.0..1.0))) as usize
}

/// A length from `low` to `high`, which are powers of two: any, or one at or beside such a power.
fn long_length(draw: &mut Draw<'_>, low: usize, high: usize) -> usize {
    let length = any_octave(draw, low, high);
    match draw.pick_for_shape(0..8_usize) {
        offset @ 0..3 => (length.next_power_of_two() + offset - 1).min(high),
        _ => length,
    }
}

/// Rows of `length` with at most about `budget` elements in all, or now and then a whole tensor of
/// that length. Two rows are always afforded.
fn few_rows(draw: &mut Draw<'_>, length: usize, budget: usize) -> Geometry {
    let rows = draw.pick_for_shape(1..=(budget / length).clamp(2, 16));
    let whole = if draw.pick_for_shape(0..4) == 0 { Geometry::whole(draw, length) } else { None };
    whole.unwrap_or_else(|| Geometry::of_rows(draw, rows, length)).without_ties(draw)
}

/// Whether a family must keep to the shapes that all share: they are given, or each costs a compile.
fn shares_shapes(draw: &Draw<'_>) -> bool {
    draw.is_given() || draw.support.shapes.is_some()
}

/// The geometry of a family that is about values. Most are small, but every class of values also
/// meets rows that kernels split, where libraries take other routes.
pub(in crate::ops) fn usual(draw: &mut Draw<'_>) -> Geometry {
    if shares_shapes(draw) {
        return Geometry::ordinary(draw).without_ties(draw);
    }
    let (number, small) = (draw.shape_index % 128, simulated(draw));
    // The squares: even a short check has a long row, and a long check is not slowed by many.
    if number > 0 && number.isqrt().pow(2) == number {
        let length = long_length(draw, 1 << 11, if small { 1 << 13 } else { 1 << 17 });
        return few_rows(draw, length, if small { 0 } else { 1 << 16 });
    }
    // Each check starts at a place of its own in the cycle of shapes.
    draw.shape_index += draw.pick_for_shape(0..64_usize);
    Geometry::ordinary(draw)
}

/// Up to 64 rows of 8 to 128 elements.
pub(in crate::ops) fn short(draw: &mut Draw<'_>) -> Geometry {
    if shares_shapes(draw) {
        return usual(draw);
    }
    let (rows, length) = (draw.count(64), any_octave(draw, 8, 129));
    Geometry::of_rows(draw, rows, length).without_ties(draw)
}

/// A few rows of 1,024 to 65,536 elements: long enough to be split, with bounds that are still tight.
pub(in crate::ops) fn middling(draw: &mut Draw<'_>) -> Geometry {
    let length = any_octave(draw, 1 << 10, 1 << 16);
    few_rows(draw, length, 1 << 15)
}

/// The family that puts a large mean to [`middling`] rows. `base` has its operations and generator.
pub(in crate::ops) const fn long_offset(base: Family) -> Family {
    Family {
        name: "long-offset",
        about: "Long rows whose mean is far above their spread, where one padded lane swamps the variance.",
        cases: Counts { batched: 16, per_call: 32, simulated: 0 },
        needs: |support, mode| takes_long_rows(support, mode, 12),
        ..base
    }
}

fn long(draw: &mut Draw<'_>) -> Geometry {
    let length = match draw.shape_index % 3 {
        0 if simulated(draw) => long_length(draw, 1 << 14, 1 << 15),
        0 => {
            // Enough rows for each kind of values, so that one shape will do.
            let length = draw.pick_for_shape(LONGEST / 3..LONGEST / 2);
            return Geometry::of_rows(draw, 4, length).without_ties(draw);
        }
        1 => draw.pick_for_shape(LONGEST / 2 + 1..=LONGEST),
        _ => long_length(draw, 1 << 12, LONGEST),
    };
    few_rows(draw, length, LONGEST)
}

/// Operations along an axis that take the same kinds of values.
pub(in crate::ops) trait AtAnyLength {
    const OPERATIONS: &[Operation];

    /// A call of any `geometry`, whose rows go through the kinds of ordinary values in turn.
    fn ordinary_call(draw: &mut Draw<'_>, geometry: &Geometry) -> Call;

    /// What their families start from.
    const BASE: Family = Family {
        name: "",
        about: "",
        operations: Self::OPERATIONS,
        modes: Mode::FLOATS,
        profile: Profile::Quick,
        cases: FEWER,
        needs: Family::NO_NEEDS,
        generate: |draw| Self::one_call(draw, usual),
    };

    /// The families that are about length, layout and state, and not about values.
    const SHARED: &[Family] = &[
        Family {
            name: "long",
            about: "A few rows of 4,096 to 262,144 elements, whose sums and counts are beyond f16.",
            cases: Counts { batched: 6, per_call: 18, simulated: 1 },
            // A variant that compiles for each shape gets the production sizes in f32 alone.
            needs: |support, mode| {
                takes_long_rows(support, Mode::F32, 12)?;
                affords_own_shapes(support, mode, Mode::F16)
            },
            generate: |draw| Self::one_call(draw, long),
            ..Self::BASE
        },
        Family {
            name: "seams",
            about: "Ranks 3 and 4, dense but for one gap or swap: shows dimensions that are wrongly merged.",
            cases: Counts { batched: seams::CASES, per_call: seams::CASES, simulated: 4 },
            needs: seams::needs,
            generate: |draw| Self::one_call(draw, seams::geometry),
            ..Self::BASE
        },
        Family {
            name: "repeated",
            about: "One call twice, then the same shape with other values, which shows stale state.",
            cases: Counts { batched: 8, per_call: 8, simulated: 1 },
            generate: |draw| {
                let geometry = usual(draw);
                let first = Self::ordinary_call(draw, &geometry);
                let other = Self::ordinary_call(draw, &geometry).tensor("x").clone();
                vec![first.clone(), first.clone(), first.with("x", other)]
            },
            ..Self::BASE
        },
        Family {
            name: "empty",
            about: "Tensors with no rows.",
            profile: Profile::Full,
            cases: Counts { batched: 8, per_call: 8, simulated: 2 },
            needs: |support, mode| {
                takes_several_rows(support).and(affords_own_shapes(support, mode, Mode::F32))
            },
            generate: |draw| Self::one_call(draw, Geometry::empty),
            ..Self::BASE
        },
    ];

    fn one_call(draw: &mut Draw<'_>, geometry: fn(&mut Draw<'_>) -> Geometry) -> Vec<Call> {
        let geometry = geometry(draw);
        vec![Self::ordinary_call(draw, &geometry)]
    }
}
