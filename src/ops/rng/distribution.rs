//! Whether values are spread evenly, and finely enough.

use super::drawn::{Kind, Ruling};
use super::pool::{Count, Group, Pool, TICK_BITS};
use crate::call::{Broken, Rule};
use crate::check::Notes;
use crate::float::Format;
use crate::policy::rng::{self as policy, Chance};
use std::cmp::Reverse;

const BIN_BITS: u32 = 10;
/// Scaling a word to a limit with no rejection favours residues, and no interval.
const MODULI: [u64; 3] = [3, 5, 7];

pub(super) fn judge(pool: &Pool<'_>) -> Ruling {
    judge_intervals(pool)?;
    match pool.law.kind {
        Kind::Uniform(_) => Ok(()),
        Kind::Randint(_) => judge_digits(pool),
    }
}

/// The distribution function at the edge of each bin, each bin alone, and ever thinner ends.
fn judge_intervals(pool: &Pool<'_>) -> Ruling {
    let Pool { draws, law, ticks } = pool;
    let shift = law.bin_shift(BIN_BITS);
    let bins = law.bins(shift);
    let (mut counts, mut outermost) = (vec![0; bins.len()], Vec::new());
    for &tick in ticks {
        counts[(tick >> shift) as usize] += 1;
        if tick.min(law.span - 1 - tick) >> shift == 0 {
            outermost.push(tick);
        }
    }
    let mut intervals = Vec::new();
    let mut below = 0;
    for (bin, count) in bins.iter().zip(&counts) {
        below += count;
        intervals.push((0..bin.end, below));
    }
    // The widest gap comes first, since it shows best what is wrong.
    let ideal = |end: u64| (ticks.len() as f64 * end as f64 / law.span as f64) as usize;
    intervals.sort_by_cached_key(|(range, count)| Reverse(ideal(range.end).abs_diff(*count)));
    intervals.extend(bins.into_iter().zip(counts));
    for end in (0..shift).flat_map(|bits| [0..1 << bits, law.span - (1 << bits)..law.span]) {
        let count = outermost.iter().filter(|tick| end.contains(tick)).count();
        intervals.push((end, count));
    }
    let rule = (Rule::definition("distribution"), "values must be spread evenly");
    let group = Group { rule, draws, tests: intervals.len() };
    intervals.into_iter().try_for_each(|(range, events)| {
        let count = Count { events, trials: ticks.len(), chance: law.within(&range) };
        group.test(count, || format!("count({})", law.condition("x", &range)))
    })
}

/// How many of `words` have each bit set.
fn ones(words: impl Iterator<Item = u64>) -> [usize; 64] {
    let mut bytes = [[0; 256]; 8];
    for word in words {
        for (counts, byte) in bytes.iter_mut().zip(word.to_le_bytes()) {
            counts[usize::from(byte)] += 1;
        }
    }
    std::array::from_fn(|bit| {
        (0..256).filter(|byte| byte >> (bit % 8) & 1 == 1).map(|byte| bytes[bit / 8][byte]).sum()
    })
}

/// Each bit of the integers, and their residues.
fn judge_digits(pool: &Pool<'_>) -> Ruling {
    const PERIOD: u64 = MODULI[0] * MODULI[1] * MODULI[2];
    let Pool { draws, law, ticks } = pool;
    let rule = (
        Rule::definition("biased-digit"),
        "every integer below the limit must be as likely as any other",
    );
    let group = Group { rule, draws, tests: 64 + MODULI.iter().sum::<u64>() as usize };
    let count = |events, members: u64| {
        let chance = Chance::around(members as f64 / law.span as f64, law.error);
        Count { events, trials: ticks.len(), chance }
    };
    let ones = ones(ticks.iter().copied());
    for (bit, events) in ones.into_iter().enumerate().take(law.bin_shift(0) as usize) {
        let run = 1_u64 << bit;
        let members = law.span / (2 * run) * run + (law.span % (2 * run)).saturating_sub(run);
        group.test(count(events, members), || format!("count((x >> {bit}) & 1)"))?;
    }
    let mut residues = [0; PERIOD as usize];
    ticks.iter().for_each(|tick| residues[(tick % PERIOD) as usize] += 1);
    for modulus in MODULI {
        for residue in 0..modulus {
            let events = residues[residue as usize..].iter().step_by(modulus as usize).sum();
            let members = law.span.saturating_sub(residue).div_ceil(modulus);
            group.test(count(events, members), || format!("count(x % {modulus} == {residue})"))?;
        }
    }
    Ok(())
}

const GRID_RULE: Broken =
    (Rule::convention("coarse-grid"), "uniform must fill a grid of 2u or finer");

/// Binary grids show in a digit that never changes, and other grids in values that come twice.
pub(super) fn judge_grid(pool: &Pool<'_>, notes: &mut Notes) -> Ruling {
    let Some(format) = pool.draws[0].result.dtype().format() else { return Ok(()) };
    note_grid(pool, notes);
    judge_places(pool, format)?;
    let mut distinct = pool.ticks.clone();
    distinct.sort_unstable();
    distinct.dedup();
    let trials = pool.ticks.len();
    let chance = policy::duplicate(format, trials);
    let group = Group { rule: GRID_RULE, draws: pool.draws, tests: 1 };
    let count = Count { events: trials - distinct.len(), trials, chance };
    group.test(count, || "len(x) - len(unique(x))".into())
}

/// Each half is judged alone, since small floats have digits that the large ones lack.
fn judge_places(pool: &Pool<'_>, format: Format) -> Ruling {
    let Pool { draws, law, ticks } = pool;
    let group = Group { rule: GRID_RULE, draws, tests: 2 * format.fraction_bits as usize };
    for (upper, half) in [(1, law.span / 2..law.span), (0, 0..law.span / 2)] {
        let in_half = |&tick: &u64| tick * u64::from(tick >> (TICK_BITS - 1) == upper);
        let ones = ones(ticks.iter().map(in_half));
        for place in (2..=format.fraction_bits).rev() {
            let events = ones[(TICK_BITS - place) as usize];
            let chance = policy::digit_in_half(format, place);
            group.test(Count { events, trials: ticks.len(), chance }, || {
                format!("count(({}) & (x * 2.0**{place} % 2 >= 1))", law.condition("x", &half))
            })?;
        }
    }
    Ok(())
}

/// Notes the spacing of the values in [1/2, 1), if there are enough to tell.
fn note_grid(pool: &Pool<'_>, notes: &mut Notes) {
    const ENOUGH: usize = 64;
    let upper = pool.law.span / 2..pool.law.span - 1;
    let ticks = pool.ticks.iter().filter(|tick| upper.contains(tick));
    let (seen, bits) =
        ticks.take(ENOUGH).fold((0, 0), |(seen, bits), tick| (seen + 1, bits | tick));
    if seen == ENOUGH {
        notes.behaviour("grid", format!("2^-{}", TICK_BITS - bits.trailing_zeros()));
    }
}
