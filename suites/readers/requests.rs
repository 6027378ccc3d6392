//! What the commands get beside files: `--shape`, and the requests of the Python package.

use crate::campaign::refused;
use crate::capped::{Test, tests};
use crate::desk::{command, ended, ulpwise, write};
use crate::mutate;
use serde_json::{Value, json};

pub const TESTS: &[Test] = tests![
    a_shape_is_refused_for_the_operation_that_the_filter_names,
    a_request_that_cannot_be_read,
    an_empty_array_that_claims_enormous_work,
    a_missing_list_of_checks,
];

fn a_shape_is_refused_for_the_operation_that_the_filter_names() {
    refused(ulpwise("list sum/shapes --shape rows=99999,n=99999"), &["in sum, rows * n"]);
    refused(ulpwise("list sum/shapes --shape k=3"), &["they have rows,n\n"]);
}

/// A request to judge `exp` of an array of `shape`, without the arrays' bytes.
fn request(shape: Value) -> String {
    let array = json!({"element": "f32", "shape": shape});
    let request = json!({
        "operation": {"function": "exp"}, "arguments": [[null, {"array": array}]], "results": [array],
        "tf32": false, "policy": null, "device": "cpu", "architecture": "",
    });
    format!("{request}\n")
}

fn judge(request: &str) -> Result<String, String> {
    let input = std::fs::File::open(write("request", request)).unwrap();
    let (code, text) = ended(command("judge-arrays").stdin(input));
    if code == 0 { Ok(text) } else { Err(text) }
}

fn a_request_that_cannot_be_read() {
    let whole = request(json!([2]));
    assert!(judge(&(whole.clone() + &"\0".repeat(16))).unwrap().contains("\"fail\""));
    for cut in [&whole[..40], &whole] {
        refused(judge(cut), &["cannot read the request", "assert_conforms"]);
    }
    let deep = format!(r#"{{"arguments": [[null, {{"other": {}}}]]}}"#, mutate::nested());
    refused(judge(&deep), &["recursion limit"]);
    refused(judge(&request(json!([1 << 20, 1 << 20]))), &["268435456 elements", "a part of it"]);
}

fn an_empty_array_that_claims_enormous_work() {
    let answer = judge(&request(json!([1 << 27, 0]))).unwrap();
    assert!(answer.contains("\"refused\"") && answer.contains("an empty array"), "{answer}");
}

fn a_missing_list_of_checks() {
    refused(ulpwise("for-pytest --only absent.txt --on sim32"), &["cannot read absent.txt"]);
}
