//! The table of rng's families.

use super::cases;
use crate::call::rng::Algorithm;
use crate::call::{Call, Mode, Operation, Support};
use crate::check::{Counts, Draw, Family, Profile};

/// `uniform` in each floating-point dtype, and `randint`.
const EVERY_MODE: &[Mode] = &[Mode::F16, Mode::BF16, Mode::F32, Mode::F64, Mode::I64];

const fn family(
    name: &'static str,
    about: &'static str,
    [batched, per_call, simulated]: [usize; 3],
    generate: fn(&mut Draw<'_>) -> Vec<Call>,
) -> Family {
    Family {
        name,
        about,
        operations: &[Operation::Rng],
        modes: EVERY_MODE,
        profile: Profile::Quick,
        cases: Counts { batched, per_call, simulated },
        needs: Family::NO_NEEDS,
        generate,
    }
}

fn needs_algorithm(support: &Support, _: Mode) -> Result<(), String> {
    let name = support.algorithm.as_deref().ok_or("the subject declares no algorithm")?;
    Algorithm::named(name).map(drop).ok_or_else(|| format!("there is no reference for `{name}`"))
}

fn needs_geometry(support: &Support, mode: Mode) -> Result<(), String> {
    match support.algorithm.as_deref().and_then(Algorithm::named) {
        Some(Algorithm::CurandPhilox) => Err("cuRAND chooses its own launch".into()),
        _ => needs_algorithm(support, mode),
    }
}

pub(super) const FAMILIES: &[Family] = &[
    family(
        "repeat",
        "A seed and some draws, twice, with other draws between: a seeding that misses the device \
         or does not rewind.",
        [200, 56, 16],
        cases::repeat,
    ),
    Family {
        needs: needs_algorithm,
        ..family(
            "known-answers",
            "Successive draws against the declared algorithm, bit for bit.",
            [200, 60, 80],
            cases::known_answers,
        )
    },
    Family {
        needs: needs_geometry,
        ..family(
            "geometry",
            "One seed and one draw in several launch geometries, which must give the same values.",
            [60, 20, 24],
            cases::geometry,
        )
    },
    family(
        "range",
        "Draws of many lengths and limits: a uniform value rounded up to 1, or an integer at its limit.",
        [160, 100, 16],
        cases::range,
    ),
    family("empty", "A draw of no values, between two others.", [2, 2, 1], cases::empty),
    family(
        "distribution",
        "Long draws: a skew, a hole, a missing end, a stuck bit.",
        [12, 12, 4],
        cases::distribution,
    ),
    Family {
        modes: Mode::FLOATS,
        ..family(
            "grid",
            "Uniform draws whose last digits are examined: a grid coarser than 2u.",
            [12, 12, 2],
            cases::grid,
        )
    },
    Family {
        modes: &[Mode::I64],
        ..family(
            "large-limits",
            "randint below large limits that are no power of two: modulo bias and lost low bits.",
            [48, 48, 6],
            cases::large_limits,
        )
    },
    family(
        "independence",
        "One or two long draws: correlation at many lags, repeated blocks, a short period.",
        [4, 4, 2],
        cases::independence,
    ),
    family(
        "successive",
        "Many draws of one length after one seed: an offset that advances too little, an unwritten \
         tail, a fault at some lengths only.",
        [80, 48, 8],
        cases::successive,
    ),
    family(
        "mixed",
        "Draws of two dtypes or limits in turn, which must not replay one stream.",
        [8, 8, 2],
        cases::mixed,
    ),
    family(
        "seeds",
        "Neighbouring seeds below 2^32: an ignored bit, streams that are shifts of each other, \
         related first values.",
        [8, 8, 4],
        cases::seeds,
    ),
    family(
        "wide-seeds",
        "Seeds that differ only in their high 32 bits.",
        [8, 8, 4],
        cases::wide_seeds,
    ),
    Family {
        modes: &[Mode::F32],
        profile: Profile::Full,
        ..family(
            "range-large",
            "2^29 draws: a wider value rounded to nearest, which is 1 once in 2^25 draws.",
            [128, 128, 0],
            cases::range_large,
        )
    },
    Family {
        profile: Profile::Full,
        ..family(
            "independence-large",
            "Two draws of millions of values, beyond one pass of any launch grid.",
            [2, 2, 0],
            cases::independence_large,
        )
    },
];
