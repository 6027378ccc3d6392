//! The state from which a bisect resumes.

use crate::campaign::{campaign, refused};
use crate::capped::{Test, tests};
use crate::cases::{argmax, file, view};
use crate::desk::{fixture_json, ulpwise, write};
use crate::{mutate, python};
use rand::RngExt;
use serde_json::{Value, json};
use std::path::PathBuf;

pub const TESTS: &[Test] = tests![
    damaged_states_are_refused_or_can_be_resumed,
    states_that_no_search_could_have_saved,
    deep_nesting,
    a_newer_format,
];

/// A bisect over the versions of the fixture, of a subject that always raises an exception.
struct Bisect {
    command: String,
    folder: PathBuf,
    state: Value,
}

impl Bisect {
    fn new() -> Self {
        let raised =
            python::line(&json!({"bytes": 0, "outcomes": [{"raised": "no"}], "changed": []}));
        let files = python::line(&json!({"bytes": 0, "files": {}}));
        let declared = python::line(&python::declared(Value::Null));
        python::stand_in(&[declared, raised.repeat(2), files.repeat(2)].concat());
        let mut state = fixture_json("bisect/state-1.json");
        let (over, flags) = ("1.9.3,1.11.3,1.12.0,1.13.0,1.14.1", python::FLAGS);
        let command = format!("bisect --over {over} --find fix -- nothing {flags}");
        let said = ulpwise(&command).unwrap();
        let folder = said.lines().find_map(|line| line.strip_prefix("Logs and state: ")).unwrap();
        for probe in state["targets"][0]["probes"].as_array_mut().unwrap() {
            probe["file"] = "cases/one".into();
            probe["symptom"] = json!({"rule": "raised", "manner": "no"});
        }
        Self { command, folder: folder.into(), state }
    }

    fn resume(&self, state: impl AsRef<[u8]>) -> Result<String, String> {
        write(self.folder.join("cases/one"), file(&[argmax(view(0, &[1], &[1]))], &["F32"]));
        write(self.folder.join("state.json"), state);
        ulpwise(&self.command)
    }

    /// Its state with only the ends tried.
    fn begun(&self) -> Value {
        let mut state = self.state.clone();
        state["steps"].as_array_mut().unwrap().truncate(2);
        state
    }
}

fn damaged_states_are_refused_or_can_be_resumed() {
    let bisect = Bisect::new();
    let said = bisect.resume(bisect.begun().to_string()).unwrap();
    assert!(
        said.ends_with("resuming; --restart begins again\n")
            && said.contains("first fixed: 1.14.1"),
        "{said}"
    );
    campaign(100, |rng| {
        let state = if rng.random_ratio(1, 4) { bisect.begun() } else { bisect.state.clone() };
        let text = mutate::json(rng, &state).to_string();
        bisect.resume(mutate::bytes(rng, text)).map(drop)
    });
}

fn states_that_no_search_could_have_saved() {
    let bisect = Bisect::new();
    for (pointer, value, cause) in [
        ("/targets/0/probes", json!([]), "has no case"),
        ("/targets/0/probes/0/rate/failed", json!(1000), "impossible counts"),
        ("/targets/0/probes/0/rate/runs", json!(u64::MAX), "impossible counts"),
        ("/targets/0/probes/0/replays", json!(u64::MAX), "impossible counts"),
        ("/targets/0/probes/0/replays", json!(0), "impossible counts"),
        ("/targets/0/probes/0/file", json!("/dev/zero"), "outside this folder"),
        ("/steps/1/version", json!("--output=file"), "no version of this bisect"),
    ] {
        let mut state = bisect.begun();
        *state.pointer_mut(pointer).unwrap() = value;
        refused(bisect.resume(state.to_string()), &[cause, "--restart"]);
    }
}

fn deep_nesting() {
    let bisect = Bisect::new();
    let deep = format!(r#""witness":{{"test": "form", "shape": {}}},"later":"#, mutate::nested());
    let text = bisect.state.to_string().replacen(r#""witness":"#, &deep, 1);
    refused(bisect.resume(text), &["recursion limit", "--restart"]);
}

fn a_newer_format() {
    refused(Bisect::new().resume(r#"{"format": 2}"#), &["format 2", "upgrade ulpwise"]);
}
