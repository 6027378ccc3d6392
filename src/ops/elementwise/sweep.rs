//! Every f32 input of a function of one argument, on the device.
//!
//! The device only screens: it compares each result with its own f64 function, and reports the
//! worst of each run of inputs. The host judges those results as it judges any call, and verifies
//! the device's f64 value for each. One more run holds a planted error, which the screen must find.

use super::judge::Elements;
use crate::call::probe::{Inputs, Probe, Screen};
use crate::call::{Call, Failure, Mode, Operation, Rule, Section};
use crate::check::{ByInput, Counts, Family, Notes, Profile, Seen, Verdict};
use crate::float::Format;
use crate::policy::elementwise::{Function, ulps_off};
use crate::policy::{Allowed, Behaviour};
use crate::tensor::{DType, Tensor};
use std::sync::LazyLock;

pub(super) static FAMILIES: LazyLock<[Family; 1]> = LazyLock::new(|| {
    let operations = Section::Elementwise.operations().iter().copied();
    [Family {
        name: "every-input",
        about: "All 2^32 f32 inputs, on the device: shows one wrong result, and the largest error.",
        operations: Vec::from_iter(operations.filter(|&own| Function::of(own).is_unary())).leak(),
        modes: &[Mode::F32],
        profile: Profile::Full,
        cases: Counts { batched: 1, per_call: 1, simulated: 0 },
        needs: Family::NO_NEEDS,
        generate: |draw| {
            let (operation, element) = (draw.operation, DType::F32.into());
            vec![Call::Probe(Probe::Inputs(Inputs {
                operation,
                element,
                first: 0,
                count: 1 << 32,
            }))]
        },
    }]
});

/// What the device says of one run of inputs.
struct Worst {
    tried: u64,
    /// The bits of the input whose result is furthest from the device's reference.
    input: u64,
    x: f64,
    got: f64,
    reference: f64,
}

impl Worst {
    fn read(&[tried, input, got, reference]: &[u64; Screen::COLUMNS]) -> Self {
        let [x, got] = [input, got].map(|bits| f32::from_bits(bits as u32).into());
        Self { tried, input, x, got, reference: f64::from_bits(reference) }
    }
}

/// The verdict on `result` of each of `runs`, as a value of `dtype`.
fn judge_runs(
    (operation, runs): (Operation, &[Worst]),
    (dtype, result): (DType, fn(&Worst) -> f64),
    seen: &Seen<'_>,
) -> Option<Failure> {
    let [x, result] = [|run: &Worst| run.x, result]
        .map(|of| Tensor::from_values(dtype, &[runs.len()], &Vec::from_iter(runs.iter().map(of))));
    let elements = Elements { operation, operands: &[&x], result: &result };
    Some(elements.judge(seen, &mut Notes::default()).failure()?.clone().without_place())
}

pub(super) fn judge(seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
    let (Call::Probe(Probe::Inputs(range)), Some(rows)) = (seen.call, &seen.output.result) else {
        return Verdict::Inconclusive("the call is no sweep".into());
    };
    let runs: Vec<_> = rows.bits().as_chunks().0.iter().map(Worst::read).collect();
    let (planted, runs) = runs.split_last().expect("the last row is that of the planted error");
    for (run, inputs) in runs.iter().zip(range.screen().runs()) {
        if run.tried != inputs.end - inputs.start || !inputs.contains(&run.input) {
            let failure = Failure::of(
                Rule::definition("sweep-incomplete"),
                "a sweep must try each of its inputs",
            );
            let got = format!("{} inputs, {:#x} among them", run.tried, run.input);
            return failure.values(format!("{inputs:#x?}"), got).into();
        }
    }
    let (swept, results) = ((range.operation, runs), (DType::F32, (|run: &Worst| run.got) as _));
    if let Some(failure) = judge_runs(swept, results, seen) {
        return failure.into();
    }
    let strict = &Seen { allowed: Allowed::default(), ..*seen };
    if let Some(failure) = judge_runs(swept, (DType::F64, |run| run.reference), strict) {
        let message =
            "the device's f64 function, which screens a sweep, must agree with the host's";
        return Failure::of(Rule::definition("sweep-reference"), message)
            .values(failure.expected, failure.got)
            .into();
    }
    let found = ulps_off(planted.got, planted.reference, Format::F32);
    if found < Screen::PLANTED_ULPS as f64 / 2.0 {
        let failure = Failure::of(
            Rule::definition("sweep-blind"),
            "a sweep must find the error that is planted in it",
        );
        return failure.values(format!("{} ULPs", Screen::PLANTED_ULPS), format!("{found}")).into();
    }
    // An error that a departure excuses may have been reported in place of a smaller one that none does.
    let excuses = [Behaviour::FlushesSubnormals, Behaviour::ApproximateMath];
    let may_hide = excuses.iter().any(|&excuse| seen.allowed.has(excuse));
    if may_hide && judge_runs(swept, results, strict).is_some() {
        return Verdict::Inconclusive(
            "a sweep cannot see past errors that the policy allows".into(),
        );
    }
    note_errors(Function::of(range.operation), runs, notes);
    Verdict::Pass
}

fn note_errors(function: Function, runs: &[Worst], notes: &mut Notes) {
    let Function::Elementary(function) = function else { return };
    let mut errors = Vec::new();
    for run in runs {
        let reference = (function.reference)(run.x);
        if run.x.is_finite() && reference.is_finite() {
            errors.push((run.input, ulps_off(run.got, reference, Format::F32)));
        }
    }
    let largest = |errors: &[(u64, f64)]| errors.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1));
    for bin in errors.chunk_by(|a, b| ByInput::bin(a.0) == ByInput::bin(b.0)) {
        let (input, ulps) = largest(bin).expect("a chunk is not empty");
        notes.metric(ByInput::METRIC, ulps, input as usize);
    }
    if let Some((input, _)) = largest(&errors) {
        notes.behaviour("worst-input", DType::F32.show(input));
    }
}
