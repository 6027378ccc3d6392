//! The exact rules, and the choice of the statistical ones.

use super::drawn::{Drawn, Kind, Ruling, miscount};
use super::pool::Pool;
use super::{distribution, independence, reference};
use crate::call::rng::{Algorithm, Property};
use crate::call::{Failure, Rule, Witness};
use crate::check::{Notes, Seen, Verdict};
use crate::policy::Behaviour;
use crate::tensor::DType;
use std::collections::{HashMap, HashSet};

pub(super) fn judge_sequence(steps: &[Seen<'_>], notes: &mut Notes) -> Verdict {
    let draws = Drawn::all(steps);
    let (unseeded, seeded) = draws.split_at(draws.partition_point(|draw| draw.seed.is_none()));
    if seeded.is_empty() {
        return Verdict::Inconclusive("no draw follows a seeding".into());
    }
    let ruling = seeded
        .iter()
        .try_for_each(|draw| judge_range(draw).and_then(|()| judge_answers(draw)))
        .and_then(|()| judge_repeats(seeded))
        .and_then(|()| if unseeded.is_empty() { judge_statistics(seeded, notes) } else { Ok(()) });
    ruling.map_or_else(Verdict::Fail, |()| Verdict::Pass)
}

fn positions(wrong: impl IntoIterator<Item = bool>) -> Vec<usize> {
    wrong.into_iter().enumerate().filter(|&(_, wrong)| wrong).map(|(at, _)| at).collect()
}

fn judge_range(draw: &Drawn<'_>) -> Ruling {
    match draw.kind {
        Kind::Uniform(dtype) => judge_unit_interval(draw, dtype),
        Kind::Randint(high) => judge_limit(draw, high),
    }
}

fn judge_unit_interval(draw: &Drawn<'_>, dtype: DType) -> Ruling {
    // Floats from +0 upward are ordered as their bits are; NaNs and negative ones come later.
    let (one, minus_zero) = (dtype.encode(1.0), dtype.encode(-0.0));
    let includes_one =
        draw.plan.property != Property::Range || draw.allowed.has(Behaviour::UniformIncludesOne);
    let largest = one - u64::from(!includes_one);
    let wrong = positions(draw.result.map_bits(|bits| bits > largest && bits != minus_zero));
    let Some(&first) = wrong.first() else { return Ok(()) };
    let bits = draw.result.bits();
    let (rule, at) = match wrong.iter().find(|&&at| bits[at] != one) {
        Some(&at) => (Rule::definition("out-of-range"), at),
        None => (Rule::documented("reaches-one"), first),
    };
    let failure = Failure::of(rule, "uniform must stay in [0, 1)")
        .at("result", &[at])
        .values(format!("0 to {}", dtype.show(largest)), draw.show(at))
        .witness(Witness::within(at, 0.0, dtype.decode(largest)));
    draw.blame(failure, &wrong)
}

fn judge_limit(draw: &Drawn<'_>, high: u64) -> Ruling {
    let wrong = positions(draw.result.map_bits(|bits| bits >= high));
    let Some(&at) = wrong.first() else { return Ok(()) };
    let (step, got) = (draw.step, draw.show(at));
    let message = format!("randint must stay in [0, {high}), but result[{at}] is {got}");
    let expression = format!("count((r[{step}] < 0) | (r[{step}] >= {high}))");
    draw.blame(
        miscount((Rule::definition("out-of-range"), &message), expression, 0..=0, wrong.len()),
        &wrong,
    )
}

/// Where `draw` differs from the bits `expected`, with -0 standing for +0.
fn differences(draw: &Drawn<'_>, expected: &[u64]) -> Vec<usize> {
    let dtype = draw.result.dtype();
    let differ = |(got, &expected): (u64, &u64)| {
        got != expected && (dtype.format().is_none() || dtype.decode(got) != dtype.decode(expected))
    };
    positions(draw.result.bits().into_iter().zip(expected).map(differ))
}

fn judge_answers(draw: &Drawn<'_>) -> Ruling {
    let Property::KnownAnswers(algorithm) = draw.plan.property else { return Ok(()) };
    let Some(seed) = draw.seed.filter(|_| draw.seed == draw.binding_seed()) else { return Ok(()) };
    let expected = match algorithm {
        Algorithm::Philox => reference::answers(seed, draw.number as u64, draw.kind, draw.len()),
        Algorithm::CurandPhilox => reference::curand_answers(seed, draw.offset, draw.len()),
    };
    let wrong = differences(draw, &expected);
    let Some(&at) = wrong.first() else { return Ok(()) };
    let witness = match draw.kind {
        Kind::Uniform(dtype) => Witness::equal(at, dtype.decode(expected[at])),
        Kind::Randint(_) => Witness::OneOf { position: at, indices: vec![expected[at] as i64] },
    };
    let message = format!("the values must be those of {}, bit for bit", algorithm.name());
    let failure = Failure::of(Rule::documented("known-answer"), message)
        .at("result", &[at])
        .values(draw.result.dtype().show(expected[at]), draw.show(at));
    draw.blame(failure.witness(witness), &wrong)
}

/// The same seed and the same calls since give the same values. Other calls need not.
fn judge_repeats(draws: &[Drawn<'_>]) -> Ruling {
    // A history is named by the first draw that ended it.
    let mut firsts = HashMap::new();
    let mut history = 0;
    for (index, draw) in draws.iter().enumerate() {
        let before = (draw.number > 0).then_some(history);
        history = *firsts.entry((draw.seed, before, draw.kind, draw.n)).or_insert(index);
        if history != index {
            judge_repeat(&draws[history], draw)?;
        }
    }
    Ok(())
}

fn judge_repeat(first: &Drawn<'_>, again: &Drawn<'_>) -> Ruling {
    let wrong = differences(again, &first.result.bits());
    let Some(&at) = wrong.first() else { return Ok(()) };
    let (rule, demand) = if first.plan.geometry == again.plan.geometry {
        (Rule::documented("not-repeated"), "the same seed must give the same values again")
    } else {
        (
            Rule::convention("depends-on-geometry"),
            "the same seed must give the same values in any launch geometry",
        )
    };
    let message =
        format!("{demand}, but result[{at}] was {} and is now {}", first.show(at), again.show(at));
    let expression = format!("count(r[{}] != r[{}])", again.step, first.step);
    again.blame(miscount((rule, &message), expression, 0..=0, wrong.len()), &wrong)
}

/// Draws are one sample of independent values if no seed comes twice.
fn judge_statistics(draws: &[Drawn<'_>], notes: &mut Notes) -> Ruling {
    let property = draws[0].plan.property;
    let mut seeds = HashSet::new();
    let fresh = |draw: &Drawn<'_>| draw.number > 0 || seeds.insert(draw.binding_seed());
    if !draws.iter().all(fresh) || draws.iter().any(|draw| draw.plan.property != property) {
        return Ok(());
    }
    let pool = || Pool::new(draws);
    match property {
        Property::Grid => pool().map_or(Ok(()), |pool| distribution::judge_grid(&pool, notes)),
        Property::Distribution => pool().map_or(Ok(()), |pool| distribution::judge(&pool)),
        Property::Independence => independence::judge(draws),
        Property::Repeatability | Property::Range | Property::KnownAnswers(_) => Ok(()),
    }
}
