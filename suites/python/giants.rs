//! Giant calls. `giant_elements` makes them small here, so the planted offsets wrap at 2^20.

use crate::{Fixture, Ran};
use rstest::rstest;

const SMALL: &str = "SUPPORTS = {'dtypes': ['f32'], 'giant_elements': 2**20 + 2**16}";
const GIANTS: &str = "*/giant-* --profile exhaustive";

/// A subject with one `function`, each of whose results `fault` may change as the vector `flat`.
fn planted(name: &str, function: &str, fault: &str) -> String {
    format!(
        "{SMALL}
def function(*arguments):
    results = ({function})(*arguments)
    for result in results if isinstance(results, tuple) else [results]:
        flat, x = result.reshape(-1), arguments[0]
        {fault}
    return results
OPERATIONS = {{'{name}': function}}"
    )
}

const RMS_NORM: &str = "lambda x, w, eps: x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * w";
const SORT: &str = "lambda x: (np.sort(x), np.argsort(x, kind='stable'))";

#[rstest]
#[case::unwritten("rms_norm", RMS_NORM, "flat[2**20:] = 0")]
#[case::read_wraps("add", "np.add", "flat[2**20:] = flat[:max(0, flat.size - 2**20)]")]
#[case::write_wraps("sort", SORT, "flat[:max(0, flat.size - 2**20)] = flat[2**20:]")]
#[case::reduced("argmax", "np.argmax", "if x.ndim == 2 and x.size > 2**20: flat[-1] = flat[0]")]
#[case::product("matmul", "np.matmul", "if x.size > 2**20: result[-1] = result[0]")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn an_offset_that_wraps_is_one_finding(
    #[case] name: &str,
    #[case] function: &str,
    #[case] fault: &str,
) {
    let (fixture, check) = (Fixture::new(&planted(name, function, fault)), format!("{name}/giant"));
    fixture.run(GIANTS).ends(1, &[]);
    let findings = &fixture.report()["findings"];
    assert_eq!(findings.as_array().unwrap().len(), 1, "{findings}");
    assert!(findings[0]["trigger"].as_str().unwrap().ends_with(" > 1048576"), "{findings}");
    let case = fixture.check(&check)["case_file"].as_str().unwrap().to_owned();
    let replay = || Ran::of(fixture.command(&format!("replay ulpwise-out/{case}")));
    replay().ends(1, &["repeated to"]);
    fixture.reproduce(&check).ends(1, &[]);
    fixture.write_subject(&planted(name, function, ""));
    replay().ends(0, &[]);
    fixture.reproduce(&check).ends(0, &[]);
    fixture.run(GIANTS).ends(0, &["1 passed"]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_fault_that_needs_no_size_shrinks_to_an_ordinary_call() {
    let fixture = Fixture::new(&planted("exp", "np.exp", "flat[:] = -1"));
    fixture.run(GIANTS).ends(1, &[]);
    let calls = fixture.check("exp/giant")["calls"].to_string();
    assert!(calls.contains("exp(") && !calls.contains("repeated"), "{calls}");
}

#[rstest]
#[case::more_than_is_free("np.empty(os.sysconf('SC_PHYS_PAGES') * 3000, 'u1')", "MemoryError")]
#[case::a_gpu_is_full("raise RuntimeError('CUDA out of memory. Tried 8 GiB')", "Tried 8 GiB")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_call_that_does_not_fit_is_declined_with_its_size(#[case] fault: &str, #[case] words: &str) {
    // Were there no limit, `empty` would be granted, and the test would fail without using memory.
    let fixture = Fixture::new(&planted("exp", "np.exp", fault));
    fixture.run(GIANTS).ends(4, &[]);
    let message = fixture.check("exp/giant")["message"].to_string();
    assert!(message.starts_with("\"272 rows (0.00891 GB") && message.contains(words), "{message}");
}

/// Values are a hash of their place in a stream that has `period` places.
fn generator(period: &str) -> String {
    format!(
        "SUPPORTS = {{'dtypes': ['f32'], 'giant_elements': 2**16}}
def manual_seed(seed):
    global key, drawn
    key, drawn = seed, 0
def uniform(n, dtype):
    global drawn
    x = np.arange(drawn, drawn + n, dtype='u8') % np.uint64({period}) + np.uint64(key << 32)
    drawn += n
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        x = (x ^ x >> np.uint64(30)) * np.uint64(factor)
    return (x >> np.uint64(40)).astype('f4') / 2**24"
    )
}

#[rstest]
#[case::a_counter("2**22")]
#[case::a_shift_register("2**22 - 1")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_stream_that_comes_again_after_64_draws_is_found(#[case] period: &str) {
    let fixture = Fixture::new(&generator(period));
    fixture.run(GIANTS).ends(1, &["repeated-run"]);
    fixture.reproduce("rng/giant").ends(1, &[]);
    fixture.write_subject(&generator("2**62"));
    fixture.reproduce("rng/giant").ends(0, &[]);
    fixture.run(GIANTS).ends(0, &["1 passed"]);
}
