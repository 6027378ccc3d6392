//! A failure's script exits 1 while the fault is there, and 0 once it is gone.

use crate::Fixture;
use rstest::rstest;

const SOUND: &str = include_str!("../../adapters/subjects/numpy_subject.py");

/// In each fault, `sound` is the right function of the same name.
#[rstest]
#[case::later_tie(
    "argmax/ties/bf16",
    "later-tie",
    "def argmax(x, axis): return sound(x, axis) if axis is None else x.shape[axis] - 1 - sound(np.flip(x, axis), axis)"
)]
#[case::memory_order(
    "argmax/unique/i64",
    "not-extreme",
    "def argmax(x, axis): return sound(x.ravel('K') if axis is None else x, axis)"
)]
#[case::negative_nan(
    "argmax/nans/f16",
    "",
    "def argmax(x, axis): return sound(np.where(np.isnan(x) & np.signbit(x), 0, x), axis)"
)]
#[case::too_large_to_list(
    "argmax/long/f32",
    "",
    "def argmax(x, axis): return sound(x, axis) % 65536"
)]
#[case::reads_a_guard(
    "argmax/limits/f32",
    "",
    "def argmax(x, axis): return x.size if x.base[-1] > x.max() else sound(x, axis)"
)]
#[case::writes_a_guard(
    "argmax/limits/f64",
    "guard-overwritten",
    "def argmax(x, axis): x.base[-1] = 5; return sound(x, axis)"
)]
#[case::lost_add(
    "atomics/exact/f32",
    "",
    "def index_add(dst, index, values): dst[index] += values"
)]
#[case::neighbour_zero(
    "atomics/neighbour-zeros/f16",
    "",
    "def index_add(dst, index, values): dst += 0; sound(dst, index, values)"
)]
#[case::nan_lost("matmul/nans/f32", "", "def matmul(a, b): return np.nan_to_num(sound(a, b))")]
#[case::under_the_switch("matmul/integers/tf32", "", "def matmul(a, b): return sound(a, b) + on")]
#[case::norm("expm/rotation/f64", "", "def matrix_exp(a): return sound(a) * (1 + 1e-9)")]
#[case::seed_ignored("rng/repeat/f32", "not-repeated", "def manual_seed(seed): pass")]
#[case::narrow_integers(
    "rng/distribution/i64",
    "",
    "def randint(n, high): return sound(n, high) // 2"
)]
#[case::bits(
    "convert/subnormal-to-e4m3/f32",
    "zero-sign",
    "def convert(x, dtype): return sound(np.where(abs(x) < 2**-10, 0, x), dtype)"
)]
#[case::from_fp8(
    "convert/nan-e5m2-to-bf16/",
    "nan-lost",
    "def convert(x, dtype): y = sound(x, 'f32'); return sound(np.where(y == y, y, 1), dtype)"
)]
#[case::two_overflows(
    "convert/overflow-to-e4m3/f16",
    "mixed-overflow",
    "def convert(x, dtype): return sound(np.where(abs(x) > 999, x, x.clip(-448, 448)), dtype)"
)]
#[case::second_result(
    "sort/ties/i64",
    "unstable",
    "def sort(x): return np.sort(x), x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind='stable')"
)]
#[case::first_result(
    "topk/spread/i64",
    "wrong-value",
    "def topk(x, k): values, indices = sound(x, k); return values ^ 1, indices"
)]
#[case::repeated_index(
    "topk/ties/f16",
    "repeated-index",
    "def topk(x, k): values, _ = sound(x, k); return values, (x[..., None, :] == values[..., None]).argmax(-1)"
)]
#[case::second_form(
    "topk/ties/f32",
    "wrong-dtype",
    "def topk(x, k): return sound(x, k)[0], sound(x, k)[0]"
)]
#[case::mask_ignored(
    "attention/pointer/bf16",
    "wrong-key",
    "def attention(q, k, v, mask, causal, scale): return sound(q, k, v, None, causal, scale)"
)]
#[case::third_result(
    "attention_backward/counting/f32",
    "dv[",
    "def attention_backward(*all): dq, dk, dv = sound(*all); return dq, dk, dv * np.float32(1.01)"
)]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_script_follows_its_fault(#[case] check: &str, #[case] rule: &str, #[case] fault: &str) {
    let name = &fault["def ".len()..fault.find('(').unwrap()];
    let sound = format!("{SOUND}\ndef allow_tf32(enabled): global on; on = enabled\n");
    let fixture = Fixture::new(&format!(
        "{sound}sound = OPERATIONS[{name:?}]\n{fault}\nOPERATIONS[{name:?}] = {name}"
    ));
    fixture.run(check).ends(1, &[rule]);
    fixture.reproduce(check).ends(1, &[rule, "expected:", "got:"]);
    let script = std::fs::read_to_string(fixture.script(check)).unwrap();
    let is_small = script.matches("cells = ").count() <= 3 && !script.contains("r[");
    assert!(!is_small || script.lines().count() <= 40, "{script}");
    fixture.write_subject(&sound);
    fixture.reproduce(check).ends(0, &["expected:", "got:"]);
}

#[rstest]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn wrong_old_values_get_a_script_and_cost_no_other_check(
    #[values("exact/f32", "rounded/bf16", "infinities/f16", "subnormals/f64")] family: &str,
) {
    let subject = |seen: &str| {
        format!(
            "{SOUND}\nSUPPORTS = {{'index_add': {{'old_values': True}}}}
def index_add(dst, index, values):
    first, olds = dst.copy(), np.empty(len(index), dst.dtype)
    for add, cell in enumerate(index):
        olds[add] = {seen}[cell]
        dst[cell] += values[add]
    return olds
OPERATIONS['index_add'] = index_add"
        )
    };
    let (check, fixture) = (format!("atomics/{family}"), Fixture::new(&subject("first")));
    fixture.run(&format!("{check} matmul/ties/f16 --cases 60")).ends(1, &["broken-chain"]);
    assert_eq!(fixture.check("matmul")["status"], "pass");
    fixture.reproduce(&check).ends(1, &["no such trail"]);
    fixture.write_subject(&subject("dst"));
    fixture.reproduce(&check).ends(0, &["such a trail"]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_jax_subject_returns_dst() {
    let subject = |result: &str| {
        format!(
            "ARRAYS = 'jax'\nSUPPORTS = {{'shapes': 1}}\ndef index_add(dst, index, values): return {result}"
        )
    };
    let (check, sound) = ("atomics/single/f64", subject("dst.at[index].add(values)"));
    for fault in ["dst.at[index].add(2 * values)", "dst.astype('float32')"] {
        let fixture = Fixture::new(&subject(fault));
        fixture.run(check).ends(1, &[]);
        fixture.reproduce(check).ends(1, &["expected:"]);
        fixture.write_subject(&sound);
        fixture.reproduce(check).ends(0, &[]);
    }
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_case_too_large_for_a_script_keeps_its_case_file() {
    // Only the first call of all fails, so nothing can be shrunk.
    let fixture = Fixture::new(
        "OPERATIONS = {'sum': lambda x, axis: np.asarray(x.sum(axis) + 1e9 * is_first(), x.dtype)}
def is_first():
    return not os.path.exists('called') and open('called', 'w').close() is None",
    );
    fixture.run("sum/shapes/f64 --shape rows=1024,n=10000 --cases 1").ends(1, &["1 finding"]);
    let check = fixture.check("sum");
    assert!(check["case_file"].is_string(), "{check}");
    fixture.reproduce("sum").ends(2, &["too large", "ulpwise replay"]);
}
