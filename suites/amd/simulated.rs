//! What differs on the chips that the simulator plays beside its two usual ones.

use crate::{ends, ulpwise};
use rstest::rstest;
use std::path::Path;

fn run(folder: &Path, arguments: &str, code: i32, words: &[&str]) {
    ends(&mut ulpwise(folder, "", &format!("run {arguments}")), code, words);
}

#[rstest]
#[ignore = "compiles kernels for the host"]
fn the_chips_own_branches_pass(#[values("gfx90a", "gfx1100")] chip: &str) {
    let filters = "matmul/*f16/mma atomics/*f16/packed* argmax/ties/f32";
    let folder = tempfile::tempdir().unwrap();
    run(
        folder.path(),
        &format!("{filters} --on sim:{chip}"),
        0,
        &["has no packed atomic add of bf16"],
    );
}

#[test]
#[ignore = "compiles kernels for the host"]
fn the_mi250_needs_its_declared_departure() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("none.toml"), "").unwrap();
    run(folder.path(), "matmul/subnormals/f16/mma --on sim:gfx90a --policy none.toml", 1, &[]);
}
