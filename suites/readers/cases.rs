//! Case files, and the judge and the shrinker behind them.

use crate::campaign::{Rng, campaign, refused};
use crate::capped::{Test, tests};
use crate::desk::{self, fixture, taken_apart, ulpwise, write};
use crate::mutate::{self, pick};
use rand::{RngExt, seq::IndexedRandom};
use serde_json::{Value, json};
use std::path::Path;
use ulpwise::call::probe::{Kind, Probe};
use ulpwise::call::{
    Call, Case, CaseFileError, Description, Operation, Outcome, Output, Repeatability, SavedCase,
    Support, Variant,
};
use ulpwise::check::{Digest, Profile};
use ulpwise::policy::Policy;
use ulpwise::subject::{self, SubjectOptions};
use ulpwise::tensor::{DType, Tensor};
use ulpwise::{ops, report::terminal, runner};

pub const TESTS: &[Test] = tests![
    damaged_files_are_refused_or_can_be_judged_and_shrunk,
    damaged_formulas_are_refused_or_can_be_judged_and_shrunk,
    any_views_are_refused_or_can_be_judged_and_shrunk,
    a_header_that_claims_a_huge_tensor,
    strides_that_leave_the_buffer,
    zero_strides_that_claim_enormous_work,
    many_small_steps_that_claim_enormous_work,
    a_wide_gap_does_not_grow_in_shrinking,
    deep_nesting,
    a_newer_format,
    what_a_run_writes_is_within_the_limits,
    a_users_outer_product_is_within_the_limits,
];

/// It compiles every kernel.
pub const SLOW: &[Test] = tests![ignored: whatever_is_accepted_passes_on_the_simulator];

/// A larger case may be legal, but would not fit the cap.
const MAX_ELEMENTS_USED: usize = 5000;

fn load(bytes: Vec<u8>) -> Result<SavedCase, CaseFileError> {
    SavedCase::load(&write("case.safetensors", bytes))
}

/// A file of these `steps`, in which the buffers `0`, `1` and so on have 64 zeros of each of `dtypes`.
pub fn file(steps: &[Value], dtypes: &[&str]) -> Vec<u8> {
    let case = json!({"format": 1, "lead_in": 0, "steps": steps});
    let (mut header, mut end) = (json!({"__metadata__": {"ulpwise": case.to_string()}}), 0);
    for (number, dtype) in dtypes.iter().enumerate() {
        let size = 8 * dtype[1..].parse::<usize>().unwrap();
        let entry = json!({"dtype": dtype, "shape": [64], "data_offsets": [end, end + size]});
        (header[number.to_string()], end) = (entry, end + size);
    }
    desk::safetensors(&header.to_string(), &vec![0; end])
}

pub fn view(buffer: usize, shape: &[i128], strides: &[i128]) -> Value {
    json!({"buffer": buffer.to_string(), "shape": shape, "strides": strides, "offset": 32})
}

pub fn argmax(x: Value) -> Value {
    json!({"call": "arg_extreme", "extreme": "max", "x": x})
}

/// A subject that takes every kind of call.
fn taking_all(support: &Support) -> Description {
    let variants = Operation::ALL.iter().flat_map(|&operation| {
        [Kind::Ordinary, Kind::Sweep, Kind::Unit, Kind::Huge].map(|kind| {
            let mut support = support.clone();
            (support.kind, support.tf32_switch) = (kind, true);
            support.repeatability = Repeatability::Promised;
            support.algorithm = Some("ulpwise-philox".into());
            Variant { operation, name: "default".into(), support }
        })
    });
    Description { variants: variants.collect(), ..Description::default() }
}

/// An answer of the expected form, with zeros or with any bits.
fn answer(rng: &mut Rng, call: &Call) -> Outcome {
    let dtype = match call {
        Call::ArgExtreme { .. } | Call::Probe(Probe::Sweep(_) | Probe::Huge(_)) => Some(DType::I64),
        Call::Probe(Probe::MultiplyAdd { .. }) => Some(DType::F32),
        _ => call.dtype(),
    };
    let mask = pick(rng, &[0, 0, 1, u64::MAX]);
    let result = call.result_shape().zip(dtype).map(|(shape, dtype)| {
        let bits = (0..shape.iter().product()).map(|_: usize| rng.random::<u64>() & mask);
        Tensor::from_bits(dtype, &shape, &Vec::from_iter(bits))
    });
    let operands = call.operands().into_iter().map(|(_, tensor)| tensor.clone()).collect();
    Outcome::Done(Output { result, blank_result: None, operands })
}

fn is_small(case: &Case) -> bool {
    let shapes = case.steps.iter().flat_map(|step| {
        let operands = step.call.operands().into_iter().map(|(_, tensor)| tensor.shape().to_vec());
        operands.chain(step.call.result_shape())
    });
    let extent = |shape: Vec<usize>| shape.iter().map(|&extent| extent.max(1)).product::<usize>();
    shapes.map(extent).all(|extent| extent <= MAX_ELEMENTS_USED)
}

/// Does with a case all that `replay` and `bisect` do, but for running it.
fn consume(rng: &mut Rng, saved: &SavedCase) {
    let case = &saved.case;
    assert_eq!(SavedCase::from_bytes("again", &saved.to_bytes().unwrap()).unwrap(), *saved);
    if !is_small(case) {
        return;
    }
    let outcomes: Vec<_> = case.steps.iter().map(|step| answer(rng, &step.call)).collect();
    if let Some(failure) = ops::judge(case, &outcomes, &Policy::default()).verdict.failure() {
        assert!(terminal::case_failure(case, failure).contains(&failure.rule));
    }
    Digest::of(case, &outcomes);
    let (mut case, subject) = (case.clone(), taking_all(&Support::default()));
    case.steps.iter_mut().for_each(|step| step.variant = None);
    let candidates = ops::smaller_cases(&case, &subject);
    for _ in 0..candidates.len().min(12) {
        let smaller = candidates[rng.random_range(0..candidates.len())]();
        assert!(smaller.bytes() < 64 << 20, "{}", smaller.bytes());
    }
}

/// The fixture, and a small case of each family.
fn samples() -> Vec<Vec<u8>> {
    let mut support = Support::default();
    support.max_size = 6;
    let mut checks = ops::checks(&taking_all(&support).variants, Profile::Exhaustive);
    checks.retain(|check| check.skip_reason().is_none());
    checks.dedup_by_key(|check| check.family.name);
    let cases = checks.iter().map(|check| check.case(0, 1));
    let saved = cases.filter(|case| case.steps.len() < 12).map(|case| bytes_of(&case));
    saved
        .filter(|bytes| bytes.len() < 1 << 14)
        .chain([fixture("cases/format-1.safetensors")])
        .collect()
}

fn bytes_of(case: &Case) -> Vec<u8> {
    SavedCase { case: case.clone(), check: None, rule: None }.to_bytes().unwrap()
}

fn damaged(rng: &mut Rng, samples: &[Vec<u8>]) -> Vec<u8> {
    let (mut header, mut data) = taken_apart(&pick(rng, samples));
    let text = &mut header["__metadata__"]["ulpwise"];
    let case = serde_json::from_str(text.as_str().unwrap()).unwrap();
    match rng.random_range(0..8) {
        0 => header = mutate::json(rng, &header),
        1 => data.iter_mut().for_each(|byte| *byte = rng.random()),
        _ => *text = mutate::json(rng, &case).to_string().into(),
    }
    mutate::bytes(rng, desk::safetensors(&header.to_string(), &data))
}

fn damaged_files_are_refused_or_can_be_judged_and_shrunk() {
    let samples = samples();
    campaign(3000, |rng| load(damaged(rng, &samples)).map(|saved| consume(rng, &saved)));
}

/// A call of a formula with every kind of step.
fn formula() -> Value {
    let nodes = json!([
        {"input": 0},
        {"input": 1},
        {"view": [{"part": {"axis": -1, "part": 1, "parts": 2}}, 0]},
        {"view": [{"slice": {"axis": 1, "start": 1, "stop": null, "step": -1}}, 0]},
        {"concatenate": {"of": [2, 3], "axis": 1}},
        {"view": [{"swap_axes": [0, 1]}, 0]},
        {"matmul": [4, 5]},
        {"scan": {"scan": "sort", "of": 6, "axis": 1}},
        {"sum_groups": {"of": 0, "like": 7, "axis": 1}},
        {"positions": {"like": 8, "axis": 0}},
        {"apply": ["exp", 8]},
        {"where": [9, 7, 10]},
        {"view": [{"new_axis": 1}, 1]},
        {"take": {"of": 11, "indices": 12, "axis": -1}},
        {"view": [{"index": {"axis": 1, "index": 0}}, 13]},
        {"reduce": {"reduction": "mean", "of": 14, "axes": [0], "keep": true}},
        {"extent": {"like": 0, "axis": 1}},
        {"constant": "0.5"},
        {"binary": ["divide", 17, 16]},
        {"unary": ["rounded", 18]},
        {"binary": ["add", 15, 19]},
    ]);
    json!({
        "call": "general",
        "operation": "formula",
        "arguments": [{"tensor": view(0, &[2, 4], &[4, 1])}, {"tensor": view(1, &[2], &[1])}],
        "definition": {
            "name": "own",
            "inputs": [{"shape": "m 2*h", "range": ["0.0", "1.0"]}, {"shape": "m", "index": "h"}],
            "formula": {"inputs": ["x", "at"], "nodes": nodes, "results": [20]},
        },
    })
}

fn damaged_formulas_are_refused_or_can_be_judged_and_shrunk() {
    let sound = formula();
    campaign(5000, |rng| {
        load(file(&[mutate::json(rng, &sound)], &["F32", "I64"])).map(|saved| consume(rng, &saved))
    });
}

/// Shapes that fit together, under strides that overlap, repeat or lead far away.
fn any_view(rng: &mut Rng) -> Vec<u8> {
    let [batch, m, n, k] = [(); 4].map(|()| pick(rng, &[0, 1, 1, 2, 2, 3, 5, 17, 1 << 14]));
    let first = rng.random_range(0..2);
    let mut any = |buffer, shape: &[i128]| {
        let stride = |_| pick(rng, &[0, 0, 1, 1, -1, 2, 5, -7, 1 << 28]);
        view(buffer, shape, &Vec::from_iter(shape.iter().map(stride)))
    };
    let steps = [
        json!({"call": "arg_extreme", "extreme": "min", "axis": first, "x": any(0, &[m, n, k, batch])}),
        json!({"call": "index_add", "dst": any(0, &[m]), "index": any(3, &[k]), "values": any(1, &[k])}),
        json!({"call": "matmul", "a": any(0, &[batch, m, k][first..]), "b": any(1, &[batch, k, n][first..])}),
        json!({"call": "matrix_exp", "a": any(0, &[batch, n, n][first..])}),
        json!({"call": "probe", "probe": "multiply_add", "a": any(0, &[m, k]), "b": any(1, &[k, n]), "c": any(2, &[m, n])}),
    ];
    let dtype = pick(rng, &["F16", "F32", "F64"]);
    let (header, mut data) =
        taken_apart(&file(&[pick(rng, &steps)], &[dtype, dtype, "F32", "I64"]));
    let floats = data.len() - 64 * 8;
    data[..floats].iter_mut().for_each(|byte| *byte = pick(rng, &[0, 0x3c, 0x3f, 0x40, 0xbf]));
    desk::safetensors(&header.to_string(), &data)
}

fn any_views_are_refused_or_can_be_judged_and_shrunk() {
    campaign(2000, |rng| load(any_view(rng)).map(|saved| consume(rng, &saved)));
}

/// A file may hold what no generator makes, and a failure of it must still be a proof.
fn whatever_is_accepted_passes_on_the_simulator() {
    let private_cache = Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("readers"));
    let options =
        SubjectOptions { on: "sim32".parse().unwrap(), private_cache, ..Default::default() };
    let (mut native, samples) = (subject::open(&options).unwrap(), samples());
    let policy = Policy::parse("native", &native.description().policy).unwrap();
    campaign(1000, |rng| {
        let bytes = if rng.random() { any_view(rng) } else { damaged(rng, &samples) };
        let mut case = load(bytes)?.case;
        // A sweep or a filled matrix may take the simulator hours.
        if is_small(&case) && case.elements() < 4 * MAX_ELEMENTS_USED {
            for step in &mut case.steps {
                let variants = native.description().variants.iter();
                let takers = Vec::from_iter(variants.filter(|variant| {
                    Some(variant.operation) == step.call.operation()
                        && variant.support.admit(&step.call).is_ok()
                }));
                step.variant = takers.choose(rng).map(|variant| variant.name.clone());
            }
            let (case, outcomes) = runner::execute(native.as_mut(), case).unwrap();
            assert_eq!(ops::judge(&case, &outcomes, &policy).verdict.failure(), None);
        }
        Ok::<_, CaseFileError>(())
    });
}

fn a_header_that_claims_a_huge_tensor() {
    let (mut header, data) = taken_apart(&file(&[argmax(view(0, &[2], &[1]))], &["F32"]));
    header["0"] = json!({"dtype": "F32", "shape": [1_u64 << 40], "data_offsets": [0, 1_u64 << 42]});
    refused(load(desk::safetensors(&header.to_string(), &data)), &["cut short"]);
    refused(load([u64::MAX.to_le_bytes(), *b"{}      "].concat()), &["cut short"]);
    let step = argmax(view(0, &[1 << 32, 1 << 32], &[0, 0]));
    refused(load(file(&[step], &["F32"])), &["step 1", "beyond the limit"]);
}

fn strides_that_leave_the_buffer() {
    for stride in [16, -17, i64::MAX.into(), i64::MIN.into()] {
        let bytes = file(&[argmax(view(0, &[3], &[stride]))], &["F32"]);
        refused(load(bytes), &["step 1", "leaves its buffer of 64 cells"]);
    }
}

fn zero_strides_that_claim_enormous_work() {
    let flat = |buffer, shape: &[i128]| view(buffer, shape, &vec![0; shape.len()]);
    let (side, all) = (1 << 14, 1 << 28);
    for step in [
        argmax(flat(0, &[all])),
        json!({"call": "arg_extreme", "extreme": "max", "axis": 1, "x": flat(0, &[0, all])}),
        json!({"call": "index_add", "dst": flat(0, &[1]), "index": flat(2, &[all]), "values": flat(1, &[all])}),
        json!({"call": "matmul", "a": flat(0, &[side, side]), "b": flat(1, &[side, side])}),
        json!({"call": "matmul", "a": flat(0, &[side, 1]), "b": flat(1, &[1, side])}),
        json!({"call": "matrix_exp", "a": flat(0, &[side, side])}),
        json!({"call": "matrix_exp", "a": flat(0, &[2048, 2048])}),
    ] {
        write("tiny", file(&[step], &["F64", "F64", "I64"]));
        refused(ulpwise("replay tiny --on sim32"), &["does not hold", "beyond the limit"]);
    }
}

fn many_small_steps_that_claim_enormous_work() {
    let draw = json!({"call": "rng", "function": "uniform", "n": 1 << 24, "dtype": "f64"});
    assert!(load(file(&vec![draw.clone(); 2], &[])).is_ok());
    refused(load(file(&vec![draw; 1000], &[])), &["does not hold"]);
    let steps = Vec::from_iter((0..100).map(|buffer| argmax(view(buffer, &[1 << 24], &[0]))));
    refused(load(file(&steps, &["F32"; 100])), &["does not hold"]);
}

/// An extent of 1 or 0 lets a stride be far longer than the buffer.
fn a_wide_gap_does_not_grow_in_shrinking() {
    for shape in [[1, 8], [0, 8]] {
        let mut step = argmax(view(0, &shape, &[1 << 28, 1]));
        step["axis"] = 1.into();
        let case = load(file(&[step], &["F64"])).unwrap().case;
        let subject = taking_all(&Support::default());
        let sizes = ops::smaller_cases(&case, &subject).into_iter().map(|build| build().bytes());
        assert!(sizes.max().unwrap() < 1 << 12);
    }
}

fn deep_nesting() {
    let case =
        format!(r#"{{"format": 1, "lead_in": 0, "steps": [{{"x": {}}}]}}"#, mutate::nested());
    let inside = json!({"__metadata__": {"ulpwise": case}}).to_string();
    for header in [inside, format!(r#"{{"a": {}}}"#, mutate::nested())] {
        refused(load(desk::safetensors(&header, &[])), &["recursion limit"]);
    }
}

fn a_newer_format() {
    let header = json!({"__metadata__": {"ulpwise": r#"{"format": 3, "steps": "of a new kind"}"#}});
    refused(load(desk::safetensors(&header.to_string(), &[])), &["format 3", "upgrade ulpwise"]);
    let header = json!({"__metadata__": {"ulpwise-burn": r#"{"format": 2, "novelty": 1}"#}});
    write("burn", desk::safetensors(&header.to_string(), &[]));
    refused(ulpwise("replay burn --on sim32"), &["format 2", "upgrade ulpwise"]);
}

/// Of the first cases of each family, also behind a lead-in of all the others.
fn what_a_run_writes_is_within_the_limits() {
    let mut support = Support::default();
    support.dtypes = vec![DType::F32];
    let checks = ops::checks(&taking_all(&support).variants, Profile::Quick);
    let mut all = Case::new([]);
    for check in checks.iter().filter(|check| check.skip_reason().is_none()) {
        for case in (1..3).map(|index| check.case(0, index)) {
            assert_eq!(load(bytes_of(&case)).unwrap().case, case, "{}", check.id());
            // A run limits the bytes of a lead-in too.
            if case.bytes() < 1 << 16 {
                all.lead_in = all.steps.len();
                all.steps.extend(case.steps);
            }
        }
    }
    assert!(all.lead_in > 100 && load(bytes_of(&all)).unwrap().case == all);
}

fn a_users_outer_product_is_within_the_limits() {
    let ones = |shape: [usize; 2]| Tensor::from_values(DType::F16, &shape, &[1.0; 1 << 14]);
    let product = Call::Matmul { a: ones([1 << 14, 1]), b: ones([1, 1 << 14]) };
    let case = Case::new([Call::AllowTf32 { enabled: true }, product]);
    assert_eq!(load(bytes_of(&case)).unwrap().case, case);
}
