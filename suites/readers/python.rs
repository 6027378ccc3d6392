//! The replies of the Python worker, from a script that stands in for the interpreter.

use crate::campaign::{Rng, campaign, refused, trials};
use crate::capped::{Test, tests};
use crate::desk::write;
use crate::mutate::{self, pick};
use rand::RngExt;
use serde_json::{Value, json};
use std::os::unix::fs::PermissionsExt;
use ulpwise::call::rng::RngCall;
use ulpwise::call::{Call, Case, Extreme, Subject, SubjectError};
use ulpwise::check::{Digest, Profile};
use ulpwise::policy::Policy;
use ulpwise::subject::{self, SubjectOptions};
use ulpwise::tensor::{DType, Tensor};
use ulpwise::{ops, runner};

pub const TESTS: &[Test] = tests![
    any_declaration_is_refused_or_gives_valid_cases,
    damaged_answers_lose_the_subject_or_can_be_judged,
    an_answer_that_claims_a_huge_tensor,
    a_line_longer_than_memory,
    deep_nesting,
];

/// The flags that name the stand-in.
pub const FLAGS: &str = "--subject subject.py --python ./python";

/// Makes `./python` a program that runs the shell commands of `script`.
fn interpreter(script: &str) {
    write("subject.py", "");
    let path = write("python", format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o700)).unwrap();
}

/// Makes `./python` give `replies`, and copy what it is sent to the file `requests`.
pub fn stand_in(replies: &[u8]) {
    write("replies", replies);
    interpreter("exec 3<&0\ncat <&3 >requests &\nexec cat replies");
}

pub fn line(reply: &Value) -> Vec<u8> {
    format!("@ulpwise {reply}\n").into_bytes()
}

pub fn declared(supports: Value) -> Value {
    let functions =
        ["argmax", "index_add", "matmul", "matrix_exp", "manual_seed", "uniform", "allow_tf32"];
    json!({
        "bytes": 0, "device": "cpu", "device_name": "a stand-in", "architecture": "x86_64",
        "facts": {"subject.arrays": "numpy"}, "functions": functions.map(|name| [name, "default"]),
        "supports": supports, "workers": 1, "lacks": ["reversed"], "unavailable": {"bf16": "none"},
    })
}

fn open() -> Result<Box<dyn Subject>, SubjectError> {
    let (subject, python) = ("subject.py".into(), "./python".into());
    let private_cache = Some("cache".into());
    subject::open(&SubjectOptions { subject, python, private_cache, ..Default::default() })
}

fn any_supports(rng: &mut Rng) -> Value {
    let blocking =
        json!({"per_thread": [1, 2], "threads": [8, 4], "waves": [1, 8], "order": [0, 1]});
    let layouts =
        ["row-major", "column-major", "permuted", "padded", "stepped", "broadcast", "offset"];
    json!({
        "layouts": Vec::from_iter(layouts.into_iter().filter(|_| rng.random_ratio(1, 3))),
        "ranks": [rng.random_range(1..5), rng.random_range(1..5)],
        "size_multiple": pick(rng, &[1, 1, 2, 3, 8]),
        "max_size": pick(rng, &[1, 2, 3, 8, 9, 20]),
        "argmax": {"blockings": [blocking], "shapes": pick(rng, &[json!(null), json!(1), json!(3)])},
        "matmul": {"dtypes": ["f16", "f32"], "shapes": pick(rng, &[json!(null), json!(2)])},
        "index_add": {"old_values": rng.random::<bool>()},
        "simulated": rng.random::<bool>(),
    })
}

fn any_declaration_is_refused_or_gives_valid_cases() {
    campaign(150, |rng| {
        let sound = declared(any_supports(rng));
        let reply = if rng.random() { mutate::json(rng, &sound) } else { sound };
        stand_in(&line(&reply));
        let subject = open()?;
        let mut checks = ops::checks(&subject.description().variants, Profile::Quick);
        // Larger sizes are legal, but their cases would not fit the cap.
        checks.retain(|check| check.skip_reason().is_none() && check.variant.support.max_size < 40);
        for _ in 0..checks.len().min(30) {
            let (check, index) = (pick(rng, &checks), rng.random_range(0..40));
            write("case", format!("{index} of {}", check.id()));
            for step in check.case(0, index).steps {
                assert_eq!(step.call.validate(), Ok(()), "{}", check.id());
            }
        }
        Ok::<_, SubjectError>(())
    });
}

fn case() -> Case {
    let ones = |shape: &[usize]| {
        Tensor::from_values(DType::F32, shape, &vec![1.0; shape.iter().product()])
    };
    let index = Tensor::from_bits(DType::I64, &[2], &[0, 0]);
    Case::new([
        Call::ArgExtreme { extreme: Extreme::Max, x: ones(&[2, 2]), axis: Some(0), blocking: None },
        Call::IndexAdd { dst: ones(&[1]), index, values: ones(&[2]) },
        Call::Matmul { a: ones(&[2, 1]), b: ones(&[1, 2]) },
        Call::MatrixExp { a: ones(&[1, 1]) },
        Call::Rng(RngCall::ManualSeed { seed: 1 }),
        Call::Rng(RngCall::uniform(2, DType::F32)),
    ])
}

/// A reply to [`case`], whose bytes are all that follows it.
fn answered() -> Value {
    let outcomes = [
        json!([["i64", [2]]]),
        json!([["f32", [2]]]),
        json!([["f32", [2, 2]]]),
        json!([["f32", [1, 1]]]),
        json!([]),
        json!([["f32", [2]]]),
    ];
    let outcomes = outcomes.map(|results| json!({"done": results}));
    json!({"bytes": 16 + 8 + 16 + 4 + 8 + 260, "outcomes": outcomes, "changed": [1]})
}

/// Judges [`case`] from each step on, by what the stand-in says in `reply`, or says how it was lost.
fn judge(reply: &[u8]) -> Result<(), String> {
    stand_in(&[&line(&declared(json!({"old_values": true}))), reply].concat());
    let (mut case, outcomes) = match runner::execute(open().unwrap().as_mut(), case()) {
        Err(SubjectError::Lost(how)) => return Err(how),
        ran => ran.unwrap(),
    };
    Digest::of(&case, &outcomes);
    for lead_in in 0..case.steps.len() {
        case.lead_in = lead_in;
        ops::judge(&case, &outcomes, &Policy::default());
    }
    Ok(())
}

fn damaged_answers_lose_the_subject_or_can_be_judged() {
    trials(200, |rng| {
        let reply =
            if rng.random_ratio(3, 4) { mutate::json(rng, &answered()) } else { answered() };
        let mask = pick(rng, &[0, 0xff]);
        let bytes = (0..312).map(|_| rng.random::<u8>() & mask);
        let reply = Vec::from_iter(line(&reply).into_iter().chain(bytes));
        let judged = judge(&mutate::bytes(rng, reply));
        judged.inspect_err(|how| assert!(how.starts_with("Python"), "{how}")).is_ok()
    });
}

fn an_answer_that_claims_a_huge_tensor() {
    let mut reply = answered();
    reply["outcomes"][0]["done"][0][1] = json!([1_u64 << 40]);
    assert!(judge(&[line(&reply), vec![0; 312]].concat()).unwrap_err().contains("does not fit"));
    reply["bytes"] = u64::MAX.into();
    assert!(judge(&line(&reply)).unwrap_err().contains("Python exited"));
}

fn a_line_longer_than_memory() {
    interpreter("exec 3<&0\ncat <&3 >/dev/null &\nexec head -c 600000000 /dev/zero");
    let error = open().err().unwrap().to_string();
    assert!(error.contains("--python must name a working Python") && error.len() < 10_000);
}

fn deep_nesting() {
    let reply = declared(json!("deep")).to_string().replace("\"deep\"", &mutate::nested());
    stand_in(format!("@ulpwise {reply}\n").as_bytes());
    refused(open(), &["garbled", "recursion limit"]);
}
