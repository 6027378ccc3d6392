//! AMD's real runtime and compiler.

use crate::{ends, tool, ulpwise};
use std::path::Path;
use ulpwise::device::compile_with_hiprtc;

/// The runtime is asked for its GPUs only after every function has been found in it.
#[test]
#[ignore = "needs ROCm"]
fn every_function_resolves_and_no_device_is_exit_3() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments| {
        let mut command = ulpwise(folder.path(), tool("rocm-6.3"), arguments);
        command.env("HIP_VISIBLE_DEVICES", "-1");
        command
    };
    ends(&mut run("run --on rocm"), 3, &["no device (hipErrorNoDevice)", "hint:", "--on sim32"]);
    ends(&mut run("devices"), 0, &["rocm:0", "no device"]);
}

pub(crate) fn compile(name: &str, source: &str, architecture: &str) -> Result<Vec<u8>, String> {
    let runtime = tool("rocm-6.3/lib/libamdhip64.so");
    compile_with_hiprtc(Path::new(&runtime), name, source, architecture)
        .map_err(|error| error.to_string())
}

#[test]
#[ignore = "needs ROCm"]
fn an_error_comes_with_the_compilers_words_and_the_files_own_line() {
    let error = compile("mine.cu", "#line 7 \"mine.cu\"\nnonsense x;", "gfx942").unwrap_err();
    assert!(error.contains("mine.cu:7") && error.contains("nonsense"), "{error}");
}

#[test]
#[ignore = "needs ROCm"]
fn a_crash_of_the_compiler_is_an_error() {
    let error = compile("empty.cu", "__global__ void empty() {}", "gfx9999").unwrap_err();
    assert!(error.contains("hiprtc cannot compile empty.cu:\nit was killed by SIG"), "{error}");
}
