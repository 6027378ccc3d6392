//! What a subject's file may say, and what happens when it or its surroundings are wrong.

use crate::{Fixture, NARROW, SOUND};
use rstest::rstest;

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_five_line_subject_passes_and_what_it_lacks_is_skipped() {
    let fixture = Fixture::new(SOUND);
    fixture.run("argmax/limits matmul/integers/f32").ends(0, &["the subject has no `matmul`"]);
    let check = fixture.check("argmax/limits/bf16");
    assert_eq!((&check["status"], &check["declined"]), (&"pass".into(), &0.into()));
    assert_eq!(fixture.check("matmul")["status"], "skip");
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn operands_are_writable_views_in_every_layout() {
    let fixture = Fixture::new(
        "
def argmax(x, axis):
    assert x.flags.writeable and x.base.dtype == x.dtype and x.base.ctypes.data % 256 == 0
    kinds = {'reversed': min(x.strides) < 0, 'broadcast': 0 in x.strides, 'offset': x.ctypes.data % 16}
    with open('seen', 'a') as seen:
        print(*(kind for kind in kinds if kinds[kind]), file=seen)
    return np.argmax(x, axis)",
    );
    fixture.run("argmax/ties/f32").ends(0, &[]);
    let seen = std::fs::read_to_string(fixture.path("seen")).unwrap();
    assert!(["reversed", "broadcast", "offset"].iter().all(|kind| seen.contains(kind)));
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn cases_stay_inside_supports_for_each_variant() {
    let fixture = Fixture::new(
        "
def tiled(x, axis):
    assert x.flags.c_contiguous and x.ndim == 2 and x.dtype == np.float32
    assert all(size % 8 == 0 and size <= 64 for size in x.shape)
    return x.argmax(axis)
VARIANTS = {'argmax': {'tiled': tiled, 'plain': np.argmax}}
SUPPORTS = {'dtypes': {np.float32, 'fp16'}, 'argmax/tiled': {
    'dtypes': [np.dtype('f4')], 'layouts': 'contiguous', 'ranks': range(2, 3),
    'size_multiple': np.array([2, 8]), 'max_size': np.float32(64), 'simulated': np.False_}}",
    );
    fixture.run("argmax/limits").ends(0, &["3 passed"]);
    assert_eq!(fixture.check("argmax/limits/f32/tiled")["declined"], 0);
}

#[rstest]
#[case::python_lists("np.argmax(x, axis).tolist()")]
#[case::unsigned("np.argmax(x, axis).astype(np.uint32)")]
#[case::big_endian("np.asarray(np.argmax(x, axis)).astype('>i4')")]
#[case::one_reused_buffer("reused(np.argmax(x, axis))")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn indices_may_come_in_any_form(#[case] result: &str) {
    let subject = format!(
        "
workspace = np.empty(1 << 20, np.int64)
def reused(indices):
    workspace[:indices.size] = indices.ravel()
    return workspace[:indices.size].reshape(indices.shape)
def argmax(x, axis):
    return {result}"
    );
    Fixture::new(&subject).run(NARROW).ends(0, &["1 passed"]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_refusal_declines_and_a_run_of_refusals_is_no_pass() {
    let fixture = Fixture::with_statement("if x.ndim == 2: raise NotImplementedError");
    fixture.run(NARROW).ends(0, &[]);
    assert!(fixture.check(NARROW)["declined"].as_u64().unwrap() > 0);
    Fixture::with_statement("raise NotImplementedError('not today')")
        .run(NARROW)
        .ends(4, &["not today"]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn the_hash_follows_a_file_beside_the_subject_and_not_the_folder() {
    let hash = |fixture: &Fixture, helper: &str| {
        fixture.write("helper.py", &format!("from numpy import argmax # {helper}"));
        fixture.run("argmax/empty/f32").ends(0, &[]);
        fixture.report()["environment"]["facts"]["subject.hash"].as_str().unwrap().to_owned()
    };
    let [here, there] = [(); 2].map(|()| Fixture::new("from helper import argmax"));
    assert_eq!(hash(&here, "one"), hash(&there, "one"));
    assert_ne!(hash(&here, "two"), hash(&there, "one"));
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_file_named_after_a_library_does_not_shadow_it() {
    let fixture = Fixture::new("");
    fixture.write("scipy.py", "import scipy.linalg\nfrom numpy import argmax");
    fixture.run(&format!("{NARROW} --subject scipy.py")).ends(0, &["1 passed"]);
}

#[rstest]
#[case::ml_dtypes("ml_dtypes", 4, "pip install ml_dtypes")]
#[case::numpy("numpy", 3, "pip install numpy")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_missing_package_comes_with_its_remedy(
    #[case] package: &str,
    #[case] code: i32,
    #[case] remedy: &str,
) {
    let fixture = Fixture::new(SOUND);
    std::fs::create_dir(fixture.path("hiding")).unwrap();
    fixture.write(&format!("hiding/{package}.py"), "raise ImportError('hidden')");
    let mut command = fixture.command("run argmax/limits/bf16");
    command.env("PYTHONPATH", fixture.path("hiding"));
    crate::Ran::of(command).ends(code, &[remedy]);
}

#[rstest]
#[case("import no_such_library", "", 3, "install no_such_library")]
#[case("def argmax(:", "", 3, "SyntaxError")]
#[case("sys.exit(0)", "", 3, "does not import")]
#[case("ctypes.string_at(0)", "", 3, "SIGSEGV")]
#[case("ARRAYS = 'jax'", "--on xpu", 3, "pass `--on cpu`")]
#[case("ARRAYS = 'tensorflow'", "", 2, "ARRAYS must be one of")]
#[case("SUPPORTS = {'dtypes': ['f8']}", "", 2, "\"f8\" is none of")]
#[case("SUPPORTS = {'ranks': range(10**12)}", "", 2, "['ranks'] has over 65536 items")]
#[case("SUPPORTS = {'max_size': 10**400}", "", 2, "['max_size'] has a number beyond 64 bits")]
#[case("SUPPORTS = {}; SUPPORTS['argmax'] = SUPPORTS", "", 2, "nested over 16 deep")]
#[case("VARIANTS = {'argmax': {'a b': max}}", "", 2, "not shell-safe")]
#[case("VARIANTS = {'softmax': {'a': max}}", "", 2, "'softmax', which is none of")]
#[case("argmax = 3", "", 2, "must be a function")]
#[case("WORKERS = 0", "", 2, "WORKERS must be")]
#[case("", "--on cuda", 2, "NumPy arrays live on the host")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_bad_subject_is_told_from_a_bad_environment(
    #[case] subject: &str,
    #[case] flags: &str,
    #[case] code: i32,
    #[case] words: &str,
) {
    Fixture::new(subject).run(flags).ends(code, &[words]);
}

#[rstest]
#[case("--subject pytorch", 2, "there is no subject `pytorch`")]
#[case("--subject absent.py", 2, "cannot read the subject absent.py")]
#[case("--fault argmax-later-tie", 2, "--fault")]
#[case("--on sim32", 2, "applies to our own kernels")]
#[case("--python /no/such/python", 3, "cannot start Python")]
#[case("--python false", 3, "Python exited with status 1")]
fn these_mistakes_need_no_python(#[case] flags: &str, #[case] code: i32, #[case] words: &str) {
    Fixture::new(SOUND).run(flags).ends(code, &[words]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_policy_file_allows_only_what_it_declares() {
    let fixture =
        Fixture::with_statement("if axis is None: return x.size - 1 - x.ravel()[::-1].argmax()");
    fixture.write("policy.toml", include_str!("../../fixtures/policy/format-1.toml"));
    fixture.run("argmax/ties/f32 argmax/ties/f64 --policy policy.toml").ends(1, &["1 passed"]);
    assert_eq!(fixture.check("argmax/ties/f32")["status"], "pass");
    assert!(fixture.report()["environment"]["policy"].to_string().contains("Our manual"));
}
