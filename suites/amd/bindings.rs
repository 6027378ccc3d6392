//! Our declarations against bindings that were generated from AMD's headers. Those crates do not
//! build everywhere, so the check is a package of its own, which passes by compiling.

use crate::{ends, in_project, tool};
use rstest::rstest;
use std::path::Path;
use std::process::Command;

#[rstest]
#[ignore = "needs AMD's headers, and downloads crates"]
fn our_declarations_are_those_of_the_bindings(#[values("rocm-5", "rocm-6", "rocm-7")] of: &str) {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["check", "--locked", "--features", of])
        .current_dir(in_project("suites/amd/bindings"));
    cargo.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("amd-bindings"));
    cargo.env("HIP_PATH", tool("hip-5/usr")).env("HIPBLAS_PATH", tool("hip-5/usr"));
    ends(&mut cargo, 0, &[]);
}
