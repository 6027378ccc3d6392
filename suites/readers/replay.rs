//! Nothing that a case file names is ever run: not by `replay`, and not by a reproducer.

use crate::capped::{Test, tests};
use crate::desk::{ended, ulpwise, write};
use crate::python;
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;
use ulpwise::call::{Call, Case, Extreme, Failure, SavedCase, Step, Witness};
use ulpwise::subject::{self, SubjectOptions};
use ulpwise::tensor::{DType, Tensor};

pub const TESTS: &[Test] = tests![
    no_name_reaches_python,
    no_name_reaches_a_compiler_or_a_shell,
    no_name_leaves_its_comment_in_a_native_reproducer,
];

pub const WITH_NUMPY: &[Test] = tests![ignored: no_name_runs_in_python_or_in_a_reproducer];

/// Whatever runs one of [`NAMES`] makes this file.
const TRAP: &str = "trapped";
const NAMES: [&str; 4] = [
    "$(touch trapped)`touch trapped`'; touch trapped; '\"; touch trapped; \"",
    "x\nopen('trapped', 'w')\r#error trapped \\",
    "'+str(open('trapped', 'w'))+'\"+str(open('trapped', 'w'))+\"",
    "./trapped.py",
];

/// A case whose check, rule and variants all have this `name`.
fn named(name: &str) -> SavedCase {
    write("trapped.py", "open('trapped', 'w')");
    let x = Tensor::from_values(DType::F32, &[2], &[1.0, 1.0]);
    let argmax = Call::ArgExtreme { extreme: Extreme::Max, x, axis: None, blocking: None };
    let calls = [Call::AllowTf32 { enabled: false }, argmax];
    let steps = calls.map(|call| Step { call, variant: Some(name.into()) }).into();
    let saved = SavedCase {
        case: Case { steps, lead_in: 0 },
        check: Some(name.into()),
        rule: Some(name.into()),
    };
    saved.save(Path::new("case")).unwrap();
    saved
}

fn no_name_reaches_python() {
    let outcomes = json!([{"done": []}, {"done": [["i64", []]]}]);
    let replies =
        [python::declared(Value::Null), json!({"bytes": 8, "outcomes": outcomes, "changed": []})];
    python::stand_in(&[replies.map(|reply| python::line(&reply)).concat(), vec![0; 8]].concat());
    // This stand-in answers only once it has been asked, so that the requests are on disk by then.
    write(
        "python",
        "#!/bin/sh\nread -r modules; read -r options; head -n 1 replies\nhead -n 1 >requests; tail -n +2 replies\n",
    );
    for name in NAMES {
        named(name);
        let said = ulpwise(&format!("replay case {}", python::FLAGS)).unwrap();
        assert!(said.contains("PASS default"), "{said}");
        let requests = std::fs::read_to_string("requests").unwrap();
        assert!(requests.contains("argmax") && !requests.contains(TRAP), "{requests}");
    }
    assert!(!Path::new(TRAP).exists());
}

/// The compiler here only records what it is given.
fn no_name_reaches_a_compiler_or_a_shell() {
    for name in NAMES {
        named(name);
        let compiler = "(echo {out} {arch} {src}; cat {src}) >given";
        assert!(
            ulpwise(&format!("replay case --on sim32 --compiler '{compiler}'"))
                .unwrap_err()
                .contains("wrote nothing")
        );
        let given = std::fs::read_to_string("given").unwrap();
        assert!(given.contains("argmax") && !given.contains(TRAP));
    }
    assert!(!Path::new(TRAP).exists());
}

fn failure() -> Failure {
    let mut failure =
        Failure::new("later-tie", "").witness(Witness::OneOf { position: 0, indices: vec![0] });
    failure.step = 1;
    failure
}

/// The reproducer that a subject writes for a case, once its calls have been bound to variants.
fn reproducer(options: &SubjectOptions, name: &str) -> String {
    let (mut subject, mut case) = (subject::open(options).unwrap(), named(name).case);
    case.steps[1].variant = Some(subject.description().variants[0].name.clone());
    String::from_utf8(subject.attachments(&case, &failure()).remove(0).content).unwrap()
}

fn no_name_leaves_its_comment_in_a_native_reproducer() {
    let options = SubjectOptions {
        on: "sim32".parse().unwrap(),
        private_cache: Some("cache".into()),
        ..Default::default()
    };
    for name in NAMES {
        let source = reproducer(&options, name);
        let lines = Vec::from_iter(source.split(['\n', '\r']).filter(|line| line.contains(TRAP)));
        let is_comment = |line: &&str| line.trim_start().starts_with("//") && !line.ends_with('\\');
        assert!(!lines.is_empty() && lines.iter().all(is_comment), "{lines:?}");
    }
}

pub fn real_python() -> String {
    std::env::var("ULPWISE_PYTHON").unwrap_or_else(|_| "python3".into())
}

fn no_name_runs_in_python_or_in_a_reproducer() {
    let (subject, python) = ("subject.py".into(), real_python());
    write("subject.py", "def argmax(x, axis):\n    return 1\n\ndef allow_tf32(enabled):\n    pass");
    let options = SubjectOptions {
        subject,
        python: python.clone().into(),
        private_cache: Some("cache".into()),
        ..Default::default()
    };
    for name in NAMES {
        write("reproducer.py", reproducer(&options, name));
        let (code, said) = ended(Command::new(&python).arg("reproducer.py"));
        assert!(code == 1 && said.contains("expected:"), "{said}");
        let said =
            ulpwise(&format!("replay case --subject subject.py --python '{python}'")).unwrap();
        assert!(said.contains("later-tie"), "{said}");
    }
    assert!(!Path::new(TRAP).exists());
}
