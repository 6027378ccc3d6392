//! `FORMULAS`: operations of the user's own, from the reference to the reproducer.

use crate::{Fixture, Ran};
use rstest::rstest;

const SWIGLU: &str = include_str!("../../examples/formulas/swiglu.py");
const ROPE: &str = include_str!("../../examples/formulas/rope.py");
const CROSS_ENTROPY: &str = include_str!("../../examples/formulas/cross_entropy.py");
const ADD_RMS_NORM: &str = include_str!("../../examples/formulas/add_rms_norm.py");
const REFERENCES: &str = include_str!("references.py");

/// Two formulas. `double` is right, and `triple` is wrong in the last of 5 or more columns.
const PAIR: &str = "
def triple(x):
    y = x * 3
    y[:, 4:][:, -1:] = 0
    return y
OPERATIONS = {'double': lambda x: x + x, 'triple': {'bad': triple, 'good': lambda x: x * 3}}
FORMULAS = {
    'double': {'reference': lambda x: x * 2, 'inputs': {'x': 'm n'}},
    'triple': {'reference': lambda data: data * 3, 'inputs': {'data': 'm n'}},
}";

#[rstest]
#[case::swiglu(SWIGLU, "swiglu/")]
#[case::rope(ROPE, "rope/")]
#[case::cross_entropy(CROSS_ENTROPY, "cross_entropy/")]
#[case::add_rms_norm(ADD_RMS_NORM, "add_rms_norm/")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn an_example_passes_every_check(#[case] example: &str, #[case] filter: &str) {
    Fixture::new(example).run(filter).ends(0, &["56 passed"]);
}

#[rstest]
#[case::exp_overflows_f16(SWIGLU, "np.exp(-wide)", "np.exp(-x)", "swiglu/magnitudes/f16")]
#[case::a_table_read_as_dense(
    ROPE,
    "sin.astype(wide)",
    "sin.ravel('K').reshape(sin.shape).astype(wide)",
    "rope/random/bf16"
)]
#[case::no_rescaling(
    CROSS_ENTROPY,
    "total * np.exp(top - higher)",
    "total",
    "cross_entropy/peaks/f32"
)]
#[case::a_leading_mask(
    CROSS_ENTROPY,
    "np.finfo(x.dtype).min",
    "x.dtype.type('-inf')",
    "cross_entropy/masks/f32"
)]
#[case::eps_outside_the_root(
    ADD_RMS_NORM,
    "x.shape[1] + EPS)",
    "x.shape[1]) + EPS",
    "add_rms_norm/magnitudes/f32"
)]
#[case::the_second_result(
    ADD_RMS_NORM,
    "[:, None]).astype(x.dtype) * weight, total",
    "[:, None]).astype(x.dtype) * weight, x",
    "add_rms_norm/sparse/f16"
)]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_planted_fault_is_caught_and_its_script_follows_the_fix(
    #[case] example: &str,
    #[case] right: &str,
    #[case] wrong: &str,
    #[case] check: &str,
) {
    assert_eq!(example.matches(right).count(), 1);
    let fixture = Fixture::new(&example.replace(right, wrong));
    fixture.run(check).ends(1, &[]);
    fixture.reproduce(check).ends(1, &["expected:"]);
    fixture.write_subject(example);
    fixture.reproduce(check).ends(0, &[]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn every_step_means_what_it_means_to_numpy() {
    let fixture = Fixture::new(REFERENCES);
    let formulas =
        "arithmetic powers functions choices reductions products movements awkward_names";
    let filters = formulas
        .split(' ')
        .map(|name| format!("{name}/random {name}/integers {name}/nans {name}/infinities "));
    fixture.run(&String::from_iter(filters)).ends(0, &["32 passed"]);
    for name in formulas.split(' ') {
        let evidence = &fixture.check(&format!("{name}/random"))["metrics"]["evidence"];
        assert!(evidence["mean"].as_f64().unwrap() > 0.95, "{name}: {evidence}");
    }
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_saved_case_is_shrunk_and_brings_its_formula_to_another_subject() {
    let fixture = Fixture::new(PAIR);
    fixture
        .run("*le/random/f32/*")
        .ends(1, &["2 passed", "triple(data: f32[1, 5]", "result[0, 4]", "the largest term"]);
    fixture.reproduce("triple/random/f32/bad").ends(1, &[]);
    let replay = "replay ulpwise-out/cases/triple_random_f32_bad.safetensors";
    Ran::of(fixture.command(replay)).ends(1, &["outside-bound"]);
    for (operations, code) in [
        ("{'triple': lambda x: x * 3}", 0),
        ("{'triple': lambda x: x}", 1),
        ("{'double': lambda x: x * 3}", 4),
    ] {
        fixture.write_subject(&format!("OPERATIONS = {operations}"));
        Ran::of(fixture.command(replay)).ends(code, &[]);
    }
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn supports_and_baselines_go_by_a_formulas_name() {
    let supports = |name| format!("{PAIR}\nSUPPORTS = {{'{name}': {{'max_size': 4}}}}");
    Fixture::new(&supports("triple")).run("triple/random/f32").ends(0, &["2 passed"]);
    let fixture = Fixture::new(&supports("double"));
    fixture.run("triple/random/f32").ends(1, &["triple returns a wrong result"]);
    assert_eq!(fixture.report()["findings"][0]["operation"], "triple");
    Ran::of(fixture.command("baseline ulpwise-out --out known.toml")).ends(0, &[]);
    fixture.run("triple/random/f32 --baseline known.toml").ends(0, &["1 known"]);
}

#[rstest]
#[case("shifted", 0, "allowed narrow-intermediates")]
#[case("other", 1, "outside-bound")]
#[case("shiftde", 2, "unknown operation `shiftde`")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_policy_goes_by_a_formulas_name(#[case] name: &str, #[case] code: i32, #[case] words: &str) {
    let fixture = Fixture::new(
        "OPERATIONS = {'shifted': lambda x: x + 8 - 8, 'other': abs}\n\
         FORMULAS = {name: {'reference': f, 'inputs': {'x': 'n'}} for name, f in OPERATIONS.items()}",
    );
    let departure = "[[departure]]\nbehaviour = 'narrow-intermediates'\nreason = 'unfused'";
    fixture.write("policy.toml", &format!("{departure}\noperations = ['{name}']"));
    fixture.run("shifted/random/f16 --policy policy.toml").ends(code, &[words]);
}

#[rstest]
#[case("", "triple/shapes/f32 --shape m=3,n=4", 0, "2 passed")]
#[case("", "triple/shapes/f32 --shape n=5", 1, "result[0, 4]")]
#[case("SHAPES = {'triple': [{'n': 5}]}", "*le/shapes/f32/*", 1, "1 passed, 1 failed")]
#[case("", "triple --shape rows=5", 2, "they have m,n")]
#[case("", "triple --shape m=99999,n=99999", 2, "134217728 elements at most")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_shape_names_a_formulas_own_extents(
    #[case] text: &str,
    #[case] arguments: &str,
    #[case] code: i32,
    #[case] words: &str,
) {
    Fixture::new(&format!("{PAIR}\n{text}")).run(arguments).ends(code, &[words]);
}

#[rstest]
#[case("m _", "an extent called `_`")]
#[case("m 100000000", "134217728 elements at most")]
#[case("100000000 100000000", "put its size in SHAPES")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_shape_that_no_case_can_have_is_refused(#[case] shape: &str, #[case] words: &str) {
    let formula = format!("{{'reference': abs, 'inputs': {{'x': '{shape}'}}}}");
    let text = format!("OPERATIONS = {{'own': abs}}\nFORMULAS = {{'own': {formula}}}");
    Fixture::new(&text).run("own/random/f32").ends(2, &[words]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn bisect_follows_one_formula_of_several() {
    let fixture = Fixture::new("");
    for version in 1..=4 {
        let text = if version < 3 {
            PAIR.replace("'bad': triple", "'bad': lambda x: 3 * x")
        } else {
            PAIR.into()
        };
        fixture.write(&format!("v{version}.py"), &text);
    }
    let bisect = "bisect --over 1,2,3,4 -- --subject v{}.py --jobs 1 *le/random/f32/*";
    Ran::of(fixture.command(bisect)).ends(0, &["first bad: 3"]);
}

/// The reference's body is on line 4 of the subject.
#[rstest]
#[case("return np.linalg.norm(x)", "'m n'", &["no `norm`", "subject.py:4: return np.linalg", "may use arithmetic"])]
#[case("return x if x.sum() > 0 else -x", "'m n'", &["np.where", "subject.py:4"])]
#[case("return x[:, : x.shape[1] // 2]", "'m n'", &["np.split", "subject.py:4"])]
#[case("return x * np.arange(4)", "'m 4'", &["make a table an input", "subject.py:4"])]
#[case("return x.astype(np.float16)", "'m n'", &["a cast is", "subject.py:4"])]
#[case("return x.reshape(-1)", "'m n'", &["`.reshape`", "subject.py:4"])]
#[case("return x > 0", "'m n'", &["must return floats", "subject.py:3"])]
#[case("return x + x.T", "'m n'", &["do not broadcast", "subject.py:4"])]
#[case("return np.split(x, 2)[0]", "'n'", &["2 equal parts", "subject.py:4", "\"2*h\""])]
#[case("return x.sum(2)", "'m n'", &["no axis 2", "subject.py:4"])]
#[case("return sum(x * k for k in range(9999))", "'n'", &["1 to 256 steps"])]
#[case("return x", "'m, n'", &["the input `x` has a shape"])]
#[case("return x", "{'shape': 'n', 'rnage': [0, 1]}", &["the input 'x'", "\"range\": [0, 1]"])]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn what_cannot_be_a_formula_is_refused_with_its_line(
    #[case] body: &str,
    #[case] input: &str,
    #[case] words: &[&str],
) {
    let formulas =
        format!("FORMULAS = {{'own': {{'reference': reference, 'inputs': {{'x': {input}}}}}}}");
    let subject = format!("def reference(x):\n    {body}\nOPERATIONS = {{'own': abs}}\n{formulas}");
    Fixture::new(&subject).run("own").ends(2, words);
}

#[rstest]
#[case::a_global_of_its_own(
    "FORMULAS = ['a + b']\nOPERATIONS = {'argmax': np.argmax}",
    "argmax/empty/f32",
    0,
    "FORMULAS is ignored"
)]
#[case::not_listed(
    "FORMULAS = {'own': OWN}\nOPERATIONS = {'argmax': np.argmax}",
    "argmax/empty/f32",
    0,
    "`own`, which is not under test"
)]
#[case::too_few_parameters(
    "FORMULAS = {'own': OWN}\nOPERATIONS = {'own': lambda: 0}",
    "own",
    2,
    "called as own(x)"
)]
#[case::in_place_of_a_general_one(
    "FORMULAS = {'topk': OWN}\nOPERATIONS = {'topk': abs}",
    "topk/*/f32/*",
    0,
    "14 passed"
)]
#[case::a_released_name(
    "FORMULAS = {'matmul': OWN}\nOPERATIONS = {'matmul': abs}",
    "matmul",
    2,
    "choose another"
)]
#[case::a_path(
    "FORMULAS = {'../own': OWN}\nOPERATIONS = {'../own': abs}",
    "",
    2,
    "a formula's name is"
)]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_file_is_told_what_became_of_its_formulas(
    #[case] text: &str,
    #[case] filter: &str,
    #[case] code: i32,
    #[case] words: &str,
) {
    let subject = format!("OWN = {{'reference': abs, 'inputs': {{'x': '7'}}}}\n{text}");
    Fixture::new(&subject).run(filter).ends(code, &[words]);
}
