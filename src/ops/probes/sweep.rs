//! Sweeps: every operand of an add or a conversion, compared on the device with integer arithmetic.
//!
//! The host trusts neither side. It verifies samples of the device's reference, and the first
//! operand that the device calls wrong.

use crate::call::probe::{Probe, Sweep, Swept};
use crate::call::{Call, Failure, Mode, Operation, Support};
use crate::check::{Counts, Draw, Family, Notes, Profile, Seen, Verdict};
use crate::float::{Format, Rounding};
use crate::ops::{Candidate, Contract};
use crate::policy::Behaviour;
use crate::tensor::DType;

/// The 2^32 operands are shared among this many cases.
const PARTS: usize = 16;

pub(in crate::ops) const CONTRACT: Contract =
    Contract { families: &[FAMILIES], judge, judge_sequence: None, smaller, remark: None };

const EVERY_PAIR: Family = Family {
    name: "every-pair",
    about: "All 2^32 pairs of a cell and a value, in both halves of a word: one wrong sum.",
    operations: &[Operation::Atomics],
    modes: &[Mode::F16, Mode::BF16],
    profile: Profile::Full,
    cases: Counts { batched: PARTS, per_call: PARTS, simulated: 0 },
    needs: Family::NO_NEEDS,
    generate: |draw| part(draw, Swept::Add),
};

const FAMILIES: &[Family] = &[
    EVERY_PAIR,
    Family {
        name: "every-input",
        about: "All 2^32 f32 inputs of a conversion to nearest even: one wrong result.",
        operations: &[Operation::Matmul],
        modes: &[Mode::F16, Mode::BF16, Mode::TF32],
        generate: |draw| part(draw, Swept::Convert),
        ..EVERY_PAIR
    },
    Family {
        name: "every-input-away",
        about: "All 2^32 f32 inputs of the conversion to TF32 that rounds ties away from zero.",
        operations: &[Operation::Matmul],
        modes: &[Mode::TF32],
        generate: |draw| part(draw, Swept::ConvertAway),
        ..EVERY_PAIR
    },
];

fn part(draw: &Draw<'_>, swept: Swept) -> Vec<Call> {
    let count = (1 << 32) / PARTS as u64;
    let first = (draw.index % PARTS) as u64 * count;
    vec![Call::Probe(Probe::Sweep(Sweep { swept, dtype: draw.mode.dtype, first, count }))]
}

/// Of the results. Those of TF32 are its 19 bits.
fn format(sweep: &Sweep) -> Format {
    sweep.dtype.format().filter(|&format| format != Format::F32).unwrap_or(Format::TF32)
}

fn due(sweep: &Sweep, operand: u64) -> u64 {
    let convert = |rounding| format(sweep).encode_with(Format::F32.decode(operand), rounding);
    match sweep.swept {
        Swept::Add => format(sweep).add(operand >> 16, operand & 0xffff),
        Swept::Convert => convert(Rounding::NearestEven),
        Swept::ConvertAway => convert(Rounding::NearestAway),
    }
}

/// The failure of `rule`, unless `got` is right for `operand`.
fn judge_one(
    sweep: &Sweep,
    operand: u64,
    got: u64,
    (rule, message): (&str, &str),
) -> Option<Failure> {
    let (format, due) = (format(sweep), due(sweep, operand));
    let right =
        format.is_nan(got) && format.is_nan(due) || format.decode(got) == format.decode(due);
    (!right || got >= 2 * format.sign_bit()).then(|| {
        let show = |bits: u64| match sweep.dtype {
            DType::F32 => DType::F32.show(bits << 13),
            dtype => dtype.show(bits),
        };
        let mut failure = Failure::new(rule, message).values(show(due), show(got));
        failure.place = match sweep.swept {
            Swept::Add => format!("{} + {}", show(operand >> 16), show(operand & 0xffff)),
            _ => format!("the conversion of {}", DType::F32.show(operand)),
        };
        failure
    })
}

fn meets_subnormal(sweep: &Sweep, operand: u64) -> bool {
    let format = format(sweep);
    format.is_subnormal(due(sweep, operand))
        || match sweep.swept {
            Swept::Add => {
                format.is_subnormal(operand >> 16) || format.is_subnormal(operand & 0xffff)
            }
            _ => Format::F32.is_subnormal(operand),
        }
}

fn judge(seen: &Seen<'_>, _: &mut Notes) -> Verdict {
    let (Call::Probe(Probe::Sweep(sweep)), Some(result)) = (seen.call, &seen.output.result) else {
        return Verdict::Inconclusive("the call is no sweep".into());
    };
    let bits = result.bits();
    let ([tried, wrong, first, got], samples) =
        (std::array::from_fn(|at| bits[at]), &bits[Sweep::HEAD..]);
    let integers =
        ("sweep-reference", "the device's integer arithmetic must agree with the host's");
    let verify = |(number, &got)| judge_one(sweep, sweep.sample(number), got, integers);
    if let Some(failure) = samples.iter().enumerate().find_map(verify) {
        return failure.into();
    }
    if tried != sweep.count {
        let failure =
            Failure::new("sweep-incomplete", "a sweep must try each of its operands once");
        return failure.values(sweep.count.to_string(), tried.to_string()).into();
    }
    if wrong == 0 {
        return Verdict::Pass;
    }
    let first = first & u64::from(u32::MAX);
    if seen.allowed.has(Behaviour::FlushesSubnormals) && meets_subnormal(sweep, first) {
        return Verdict::Inconclusive("a sweep cannot see past subnormals that are flushed".into());
    }
    let message = format!("each result must be correctly rounded, but {wrong} of {tried} are not");
    let unfounded = || {
        let message = format!("{}, but it rejects the right result for {first:#010x}", integers.1);
        Failure::new(integers.0, message)
    };
    judge_one(sweep, first, got, ("misrounded", &message)).unwrap_or_else(unfounded).into()
}

fn smaller<'a>(call: &'a Call, _: &'a Support) -> Vec<Candidate<'a, Call>> {
    let &Call::Probe(Probe::Sweep(sweep @ Sweep { first, count: 2.., .. })) = call else {
        return Vec::new();
    };
    let half = sweep.count / 2;
    let halves = [
        Sweep { count: half, ..sweep },
        Sweep { first: first + half, count: sweep.count - half, ..sweep },
    ];
    halves.map(|half| Box::new(move || Call::Probe(Probe::Sweep(half))) as _).into()
}
