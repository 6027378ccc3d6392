//! The families that put an operation's own generators to large shapes, and to the user's.

use super::reach::{Generate, Sizes};
use super::shapes::{FULL, QUICK};
use crate::call::probe::Kind;
use crate::call::signature::Type;
use crate::call::{Call, Mode, Operation, Pace, Shape, Support, Variant};
use crate::check::{Counts, Draw, Family, Profile};
use crate::ops::catalogue::contract;
use crate::ops::class::axis::affords_own_shapes;
use crate::tensor::{Element, LayoutKind};

/// The name of the family that has the user's shapes.
pub(crate) const SHAPES: &str = "shapes";
/// What all the cases of one check may cost for one of the user's shapes, if they are more than
/// the ordinary ones.
const USERS_BUDGET: usize = 1 << 27;
/// How often each kind of values is put to a user's shape, in another layout each time.
const USERS_ROUNDS: usize = 4;
/// A variant with many thousand cases takes one large shape in this many, until `full`.
const BATCHED_SHARE: usize = 4;
/// The most large shapes in a check of a variant that compiles for each.
const COMPILED_SHAPES: usize = 3;

/// The name of the family that repeats large calls.
const REPEATS: &str = "repeats";
/// How often it makes one call, before it turns to the next.
pub(in crate::ops) const REPEATS_OF_A_CALL: usize = 256;

/// How a family fills its shapes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Filling {
    /// Ordinary values, laid out as a model has them: dense, and along the last axis.
    Dense,
    /// Ordinary values, dense and along any axis. Each extent is drawn from the octave below its own.
    Ragged,
    /// Ordinary values, in any layout.
    Layouts,
    /// The operation's other families, in any layout.
    Values,
}

struct Large {
    name: &'static str,
    about: &'static str,
    profile: Profile,
    shapes: fn(&Sizes) -> Vec<Shape>,
    filling: Filling,
}

const PAIRS: Large = Large {
    name: "size-pairs",
    about: "Each pair of extents large together, with millions of elements.",
    profile: Profile::Quick,
    shapes: |sizes| sizes.in_pairs(QUICK),
    filling: Filling::Dense,
};

const LARGE: &[Large] = &[
    Large {
        name: "model-sizes",
        about: "The hidden sizes and vocabularies of real models, and their halves, quarters and eighths.",
        profile: Profile::Quick,
        shapes: Sizes::of_models,
        filling: Filling::Dense,
    },
    Large {
        name: "decode-sizes",
        about: "One long extent beside others of 1 to 16, as in a model's decoding step.",
        profile: Profile::Quick,
        shapes: Sizes::of_decoding,
        filling: Filling::Dense,
    },
    Large {
        name: "grid-limits",
        about: "Each extent in turn past 2^15, 2^16, 2^19 and 2^21, where launch grids and counters end.",
        profile: Profile::Quick,
        shapes: |sizes| sizes.past_limits(&[15, 16, 19, 21], QUICK),
        filling: Filling::Dense,
    },
    PAIRS,
    Large {
        name: "ragged-sizes",
        about: "Several extents of many tiles each, with a partial tile at every edge, along any axis.",
        profile: Profile::Quick,
        shapes: Sizes::by_octaves,
        filling: Filling::Ragged,
    },
    Large {
        name: "large-layouts",
        about: "Any layout and axis at large sizes, where libraries take other routes.",
        profile: Profile::Quick,
        shapes: Sizes::modest,
        filling: Filling::Layouts,
    },
    Large {
        name: "large-values",
        about: "The values of the other families, special ones among them, at large sizes.",
        profile: Profile::Quick,
        shapes: Sizes::modest,
        filling: Filling::Values,
    },
    Large {
        name: "layer-sizes",
        about: "Pairs of extents as large as a real layer's, and each extent in turn past 2^24.",
        profile: Profile::Full,
        shapes: |sizes| [sizes.in_pairs(FULL / 2), sizes.past_limits(&[24], FULL)].concat(),
        filling: Filling::Dense,
    },
];

impl Large {
    /// That of the family `name`, which may end with an fp8 format.
    fn named(name: &str) -> Option<&'static Self> {
        LARGE.iter().find(|large| name.starts_with(large.name))
    }
}

pub(super) fn sizes(operation: Operation) -> &'static Sizes {
    &contract(operation, Kind::Ordinary).sizes
}

fn own_families(operation: Operation) -> impl Iterator<Item = &'static Family> {
    let families = (contract(operation, Kind::Ordinary).families)().into_iter().flatten();
    families.filter(move |family| family.operations.contains(&operation))
}

/// A generator, with the name that it reads its element types from.
type Source = (&'static str, Generate);

fn ordinary(operation: Operation) -> Vec<Source> {
    sizes(operation).ordinary.iter().map(|&generate| ("", generate)).collect()
}

/// Whether all its operands of data are fp8. It is then put to sizes in a variant's first format.
fn needs_fp8(operation: Operation) -> bool {
    operation.signature().position(Type::Fp8).is_some()
}

/// The operation's families that follow a given shape and that the variant takes. Those of other fp8
/// formats are left out, since the id of their checks would have to name the format.
fn borrowed(operation: Operation, support: &Support, mode: Mode) -> Vec<Source> {
    let is_taken = |family: &&Family| {
        let takes = |element: &Element| {
            (element.fp8().is_none()
                || needs_fp8(operation) && support.fp8.first() == Some(element))
                && support.declares(*element)
                && support.lacks(*element).is_none()
        };
        sizes(operation).families.iter().any(|start| family.name.starts_with(start))
            && family.modes.contains(&mode)
            && family.elements().iter().all(takes)
            && (family.needs)(support, mode).is_ok()
    };
    own_families(operation).filter(is_taken).map(|family| (family.name, family.generate)).collect()
}

/// `support`, narrowed to the layouts and axes of `filling`, as far as it allows that.
fn narrowed(mut support: Support, filling: Filling) -> Support {
    let is_dense = matches!(filling, Filling::Dense | Filling::Ragged);
    if is_dense && support.layouts.contains(&LayoutKind::RowMajor) {
        support.layouts = vec![LayoutKind::RowMajor];
    }
    if filling == Filling::Dense && support.takes_axis(Some(1), 2) {
        support.axes = vec![Some(-1)];
    }
    support
}

/// `shape`, with each extent drawn from above half its size.
fn ragged(draw: &mut Draw<'_>, shape: &Shape) -> Shape {
    shape.iter().filter(|&(name, _)| name != "batch").fold(shape.clone(), |shape, (name, size)| {
        let size = draw.pick_for_shape(size / 2 + 1..=size);
        shape.with(name, draw.fit(size))
    })
}

fn filled(draw: &mut Draw<'_>, shape: Shape, source: Source, filling: Filling) -> Vec<Call> {
    let ((name, generate), support) = (source, narrowed(draw.support.clone(), filling));
    let variant = Variant { operation: draw.operation, name: String::new(), support };
    generate(&mut draw.given_shape(shape, name, &variant))
}

/// The case of `draw` at `shape`, in any layout, with the values of one of the operation's families.
pub(in crate::ops) fn in_any_values(draw: &mut Draw<'_>, shape: Shape) -> Vec<Call> {
    let mut sources = borrowed(draw.operation, draw.support, draw.mode);
    sources.extend(ordinary(draw.operation));
    let turn = draw.pick(0..sources.len());
    filled(draw, shape, sources[turn], Filling::Values)
}

fn large(draw: &mut Draw<'_>, &Large { shapes, filling, .. }: &Large) -> Vec<Call> {
    /// A prime above the length of any list, so that a few cases already span it.
    const STRIDE: usize = 7919;
    let (operation, support) = (draw.operation, draw.support);
    let shapes = sizes(operation).fitted(shapes, support);
    // Where a check takes a share of the shapes, each dtype starts at another place.
    let start = draw.mode.dtype as usize * shapes.len().div_ceil(BATCHED_SHARE);
    let turn =
        support.shapes.map_or(draw.index, |most| draw.index % most.clamp(1, COMPILED_SHAPES));
    let shape = &shapes[(start + turn % shapes.len()) * STRIDE % shapes.len()];
    let shape = if filling == Filling::Ragged { ragged(draw, shape) } else { shape.clone() };
    let sources = (filling == Filling::Values).then(|| borrowed(operation, support, draw.mode));
    let sources = sources.filter(|own| !own.is_empty()).unwrap_or_else(|| ordinary(operation));
    let source = sources[(draw.index + draw.index / shapes.len()) % sources.len()];
    // The deeper profiles go through the shapes again, in other layouts.
    filled(draw, shape, source, if draw.index < shapes.len() { filling } else { Filling::Layouts })
}

fn takes_large_shapes(support: &Support, mode: Mode) -> Result<(), String> {
    if support.max_size < 1 << 10 {
        return Err(format!("the subject takes no extent above {}", support.max_size));
    }
    if support.size_multiple > 16 {
        return Err(format!("extents in multiples of {} make it too large", support.size_multiple));
    }
    affords_own_shapes(support, mode, Mode::F32)
}

/// Why the variant cannot take the user's `shape`, if it cannot.
fn objection(support: &Support, shape: &Shape) -> Option<String> {
    let is_taken = |(name, size): (&str, usize)| {
        let is_free = name == "batch" || support.attention.frees(name);
        size <= support.max_size && (is_free || size.is_multiple_of(support.size_multiple))
    };
    (!shape.iter().all(is_taken) || !support.attention.takes_shape(shape))
        .then(|| format!("the subject does not declare the shape {shape}"))
}

/// The user's cases in order. Each shape comes soon.
fn users_cases(
    operation: Operation,
    support: &Support,
    mode: Mode,
) -> Vec<(Shape, Source, Filling)> {
    let (sizes, ordinary) = (sizes(operation), ordinary(operation));
    let sources = [ordinary.clone(), borrowed(operation, support, mode)].concat();
    let mut cases = Vec::new();
    for shape in support.users_shapes.iter().filter(|shape| objection(support, shape).is_none()) {
        let budget = if support.pace == Pace::Simulated { QUICK / 8 } else { USERS_BUDGET };
        let affordable = budget / (sizes.cost)(shape).max(1);
        let sources = if affordable == 0 { &ordinary[..1] } else { &sources };
        let count = affordable.clamp(2, USERS_ROUNDS * sources.len());
        let case = |turn: usize| {
            let filling = [Filling::Dense, Filling::Layouts][(turn + turn / sources.len()) % 2];
            (turn, (shape.clone(), sources[turn % sources.len()], filling))
        };
        cases.extend((0..count).map(case));
    }
    cases.sort_by_key(|(turn, _)| *turn);
    cases.into_iter().map(|(_, case)| case).collect()
}

fn users(draw: &mut Draw<'_>) -> Vec<Call> {
    let mut cases = users_cases(draw.operation, draw.support, draw.mode);
    let (shape, source, filling) = cases.swap_remove(draw.index % cases.len());
    filled(draw, shape, source, filling)
}

fn takes_a_users_shape(support: &Support, _: Mode) -> Result<(), String> {
    let objections = support.users_shapes.iter().map(|shape| objection(support, shape));
    objections.collect::<Option<Vec<_>>>().and_then(|mut all| all.pop()).map_or(Ok(()), Err)
}

/// The families of sizes that `variant` gets.
///
/// How many cases each has follows from the operation and the variant, so they are made here, and
/// never freed.
pub(in crate::ops) fn families(Variant { operation, support, .. }: &Variant) -> &'static [Family] {
    let (operation, sizes) = (*operation, sizes(*operation));
    let fp8 =
        support.fp8.first().filter(|&&own| needs_fp8(operation) && support.lacks(own).is_none());
    if sizes.ordinary.is_empty()
        || support.kind != Kind::Ordinary
        || needs_fp8(operation) && fp8.is_none()
    {
        return &[];
    }
    let mut modes: Vec<Mode> = Vec::new();
    for &mode in own_families(operation).flat_map(|family| family.modes) {
        modes.extend((!modes.contains(&mode)).then_some(mode));
    }
    // A shape that the variant does not take still gives a check, which is skipped.
    let counts = modes.iter().map(|&mode| users_cases(operation, support, mode).len());
    let count = counts.fold(support.users_shapes.len(), usize::max);
    let of_users = Family {
        name: SHAPES,
        about: "The shapes of --shape and SHAPES, with the values and layouts of the other families.",
        operations: vec![operation].leak(),
        modes: modes.leak(),
        profile: Profile::Quick,
        cases: Counts { batched: count, per_call: count, simulated: count },
        needs: takes_a_users_shape,
        generate: users,
    };
    let family = |&Large { name, about, profile, shapes, filling }: &Large| {
        // Layouts and values are drawn, so each shape needs more than one try.
        let tries = if matches!(filling, Filling::Layouts | Filling::Values) { 2 } else { 1 };
        let count = sizes.fitted(shapes, support).len() * tries;
        let per_call =
            support.shapes.map_or(count, |most| count.min(most.clamp(1, COMPILED_SHAPES)));
        let cases = Counts { batched: count.div_ceil(BATCHED_SHARE), per_call, simulated: 0 };
        let generate: Generate =
            |draw| large(draw, Large::named(draw.family()).expect("it has the name of a row"));
        let family =
            Family { name, about, profile, cases, needs: takes_large_shapes, generate, ..of_users };
        fp8.map_or(family, |format| family.with_suffix(format.name(), family.modes.into()))
    };
    let repeats = repeats(family(&PAIRS), support);
    Vec::from_iter(LARGE.iter().map(family).chain(repeats).chain([of_users])).leak()
}

/// The family that makes the first calls of `pairs` again and again, in the variant's first dtype.
/// Old values differ from one call to the next, so a variant that gives them has no such family.
fn repeats(pairs: Family, support: &Support) -> Option<Family> {
    let takes = |mode: &Mode| {
        support.dtypes.contains(&mode.dtype)
            && support.lacks(mode.dtype.into()).is_none()
            && !mode.tf32
            && takes_large_shapes(support, *mode).is_ok()
    };
    let mode = pairs.modes.iter().position(takes).filter(|_| !support.old_values)?;
    Some(Family {
        name: pairs.name.replacen(PAIRS.name, REPEATS, 1).leak(),
        about: "A few calls with millions of elements, each hundreds of times: a rare race.",
        modes: &pairs.modes[mode..=mode],
        profile: Profile::Full,
        cases: Counts {
            batched: 4 * REPEATS_OF_A_CALL,
            per_call: 3 * REPEATS_OF_A_CALL,
            simulated: 0,
        },
        generate: |draw| large(&mut draw.of_case(draw.index / REPEATS_OF_A_CALL), &PAIRS),
        ..pairs
    })
}

/// Whether `family` is the one that repeats large calls.
pub(in crate::ops) fn is_repeated(family: &Family) -> bool {
    family.name.starts_with(REPEATS)
}

/// Whether `family` is one of those with production sizes.
pub(crate) fn is_large(family: &Family) -> bool {
    Large::named(family.name).is_some()
}
