//! Faults that only a large case shows, and the user's own shapes.

use crate::{Fixture, SOUND};
use rstest::rstest;

/// An argmax in f32 whose result `fault` may change. It sees the `rows` and their length `n`.
fn argmax(fault: &str) -> String {
    format!(
        "SUPPORTS = {{'dtypes': ['f32'], 'axes': [-1]}}
def argmax(x, axis):
    at, n = np.array(np.argmax(x, -1)), x.shape[-1]
    rows = x.size // n
    {fault}
    return at"
    )
}

#[rstest]
#[case::padding_wins("model-sizes", "if n == 50257: at[x.max(-1) < 0] = n")]
#[case::decoding("decode-sizes", "if rows == 8 and n > 100_000: at[:] = at[0]")]
#[case::grid("grid-limits", "at.reshape(-1)[1 << 19:] = 0")]
#[case::many_long_rows("size-pairs", "if rows >= 32 and n >= 128_000: at[-1] = 0")]
#[case::corner_tile("ragged-sizes", "if min(rows, n) > 64 and rows % 32 and n % 64: at[-1] = 0")]
#[case::strides("large-layouts", "if x.size > 60_000 and not x.flags.c_contiguous: at[...] = 0")]
#[case::special("large-values", "if x.size > 60_000: at = np.argmax(np.nan_to_num(x), -1)")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_family_catches_its_kind(#[case] family: &str, #[case] fault: &str) {
    let filter = format!("argmax/{family} --fail-fast");
    Fixture::new(&argmax(fault)).run(&filter).ends(1, &["argmax returns a wrong result"]);
    Fixture::new(&argmax("")).run(&format!("{filter} --cases 4")).ends(0, &["1 passed"]);
}

/// The lanes that pad a long row to a multiple of 8 count as zeros.
const PADDED_LANES: &str = "extra = (n > 8192) * (-n % 8) * mean**2 / n";
const STORED_MEAN: &str = "mean = mean.astype(x.dtype) if n > 256 else mean";
/// The two outer dimensions are merged, with no look at the gap between them.
const MERGED_DIMENSIONS: &str = "if x.ndim == 4 and axis == 3 and x.strides[0] > x[0].nbytes and x[0].flags.c_contiguous: \
    wide = np.lib.stride_tricks.as_strided(x, x.shape, (x[0].nbytes, *x.strides[1:])).astype(float)";

#[rstest]
#[case("long-offset/f16", PADDED_LANES)]
#[case("long-offset/bf16", STORED_MEAN)]
#[case("seams/f32", MERGED_DIMENSIONS)]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_family_of_var_catches_its_kind(#[case] check: &str, #[case] fault: &str) {
    for (fault, code, words) in [(fault, 1, "var returns a wrong result"), ("", 0, "PASS")] {
        let text = format!(
            "def var(x, axis):
    wide, n, extra = x.astype(float), x.size if axis is None else x.shape[axis], 0
    mean = wide.mean(axis, keepdims=True)
    {fault}
    return np.asarray(((wide - mean) ** 2 + extra).mean(axis)).astype(x.dtype)
OPERATIONS = {{'var': var}}"
        );
        Fixture::new(&text).run(&format!("var/{check} --fail-fast")).ends(code, &[words]);
    }
}

#[rstest]
#[case::one_call_is_spoiled("if next(calls) == 9: at[-1] ^= 1", 1, "not-extreme")]
#[case::none_is("", 0, "12 cases")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_repeat_that_differs_is_judged(#[case] fault: &str, #[case] code: i32, #[case] words: &str) {
    let text = format!("import itertools\ncalls = itertools.count()\n{}", argmax(fault));
    Fixture::new(&text).run("argmax/repeats --profile full --cases 12").ends(code, &[words]);
}

const AT_ONE_SIZE: &str = "if (rows, n) == (3, 777): at[-1] = 0";

#[rstest]
#[case::a_flag("", "argmax/shapes --shape rows=3,n=777", 1, "not-extreme")]
#[case::another_size("", "argmax/shapes --shape rows=3,n=778 --shape n=5", 0, "1 passed")]
#[case::a_global("SHAPES = {'argmax': [{'rows': 3, 'n': 777}]}", "argmax/shapes", 1, "not-extreme")]
#[case::wrong_names("", "argmax --shape m=3,n=777", 2, "they have rows,n")]
#[case::too_large("", "argmax --shape rows=99999,n=99999", 2, "rows * n may be 134217728")]
#[case::no_number("", "argmax --shape rows=many", 2, "such as rows=32")]
#[case::filtered_out("", "argmax/limits --shape n=9", 0, "leave out the checks of --shape")]
#[case::not_declared("SUPPORTS['max_size'] = 99", "argmax/shapes --shape n=777", 4, "1 skipped")]
#[case::a_global_of_its_own("SHAPES = [(3, 4)]", "argmax/limits", 0, "SHAPES is ignored")]
#[case::too_many("SHAPES = {'argmax': [{'n': 1}] * 1025}", "argmax/limits", 0, "up to 1024 shapes")]
#[case::an_unknown_key("SHAPES = {'small': [{'n': 1}]}", "argmax/limits", 0, "no such operation")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn the_users_shapes(
    #[case] text: &str,
    #[case] flags: &str,
    #[case] code: i32,
    #[case] words: &str,
) {
    Fixture::new(&format!("{SOUND}\n{}\n{text}", argmax(AT_ONE_SIZE)))
        .run(flags)
        .ends(code, &[words]);
}
