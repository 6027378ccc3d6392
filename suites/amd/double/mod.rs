//! The whole back end, against a double of AMD's libraries that runs the kernels on the host.

use crate::{ends, host_compiler, in_project, ulpwise};
use rstest::rstest;
use serde_json::Value;
use std::fs;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;
use ulpwise::subject::native::embedded_files;

/// An installation of one release of ROCm, which is also the folder that ulpwise runs in.
struct Rocm(TempDir);

impl Rocm {
    fn install(release: u32, minor: u32) -> Self {
        let rocm = Self(tempfile::Builder::new().prefix("odd [name]").tempdir().unwrap());
        let (lib, runtime) = (rocm.0.path().join("lib"), format!("libamdhip64.so.{release}"));
        fs::create_dir(&lib).unwrap();
        let simulator = embedded_files()["instructions/simulator.h"];
        let text = format!("static const char SIMULATOR_TEXT[] = R\"text({simulator})text\";");
        fs::write(lib.join("simulator_text.h"), text).unwrap();
        let mut build = host_compiler();
        // The fibers jump between stacks, which a fortified longjmp refuses.
        build.args(["-O2", "-shared", "-fPIC", "-ffp-contract=off", "-U_FORTIFY_SOURCE"]);
        build.args([format!("-DRELEASE={release}"), format!("-DMINOR={minor}")]);
        build.arg("-I.").arg("-I").arg(in_project("kernels")).current_dir(&lib);
        build.arg(in_project("suites/amd/double/runtime.cpp")).args(["-o", &runtime, "-ldl"]);
        ends(&mut build, 0, &[]);
        // A hard link keeps its own name, in which hipBLAS 1 to 3 go with ROCm 5 to 7.
        let hipblas = format!("libhipblas.so.{}", release - 4);
        fs::hard_link(lib.join(&runtime), lib.join(hipblas)).unwrap();
        let hiprtc = (release > 5).then_some("libhiprtc.so");
        for name in ["libhipblaslt.so"].into_iter().chain(hiprtc) {
            std::os::unix::fs::symlink(&runtime, lib.join(name)).unwrap();
        }
        rocm
    }

    /// At the simulator's pace, since a GPU's number of cases would take the host hours.
    fn ulpwise(&self, arguments: &str) -> Command {
        let mut command = ulpwise(self.0.path(), self.0.path(), arguments);
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("amd-double");
        command.env("ULPWISE_PACE", "simulated").env("ULPWISE_CACHE", cache);
        command
    }

    fn report(&self) -> Value {
        let text = fs::read(self.0.path().join("ulpwise-out/report.json")).unwrap();
        serde_json::from_slice(&text).unwrap()
    }

    /// The last run's checks whose ids end in `suffix`, and whose status is `status`.
    fn checks(&self, suffix: &str, status: &str) -> Vec<Value> {
        let mut checks = self.report()["checks"].as_array().unwrap().clone();
        checks.retain(|check| check["id"].as_str().unwrap().ends_with(suffix));
        checks.retain(|check| check["status"] == status);
        checks
    }
}

#[test]
#[ignore = "runs the whole quick profile"]
fn the_quick_profile_passes_on_the_second_gpu() {
    let rocm = Rocm::install(6, 3);
    ends(&mut rocm.ulpwise("run --on rocm:1"), 0, &["Test double 1"]);
    let variants = [
        "bf16/packed",
        "bf16/packed-flat",
        "f16/packed-cas-shared",
        "f32/vendor",
        "f64/vendor-unsafe",
        "tf32/mma",
        "f64/hipblas",
        "bf16/hipblas",
    ];
    for variant in variants {
        assert!(rocm.checks(variant, "pass").len() >= 5, "{variant}");
    }
    let passed = rocm.checks("", "pass");
    for operation in ["argmax/", "argmin/", "atomics/", "matmul/", "expm/", "rng/"] {
        let of_it = |check: &&Value| check["id"].as_str().unwrap().starts_with(operation);
        assert!(passed.iter().filter(of_it).count() >= 10, "{operation}");
    }
    assert!(
        rocm.report().to_string().contains(r#""atomics/fine-grained-memory/f32/native":"adds""#)
    );
}

#[test]
#[ignore = "compiles kernels for the host"]
fn a_planted_fault_fails_and_its_case_replays() {
    let (rocm, fault) = (Rocm::install(6, 3), "--fault atomics-pad-plus-zero");
    let run = format!("run atomics/neighbour-zeros/bf16/packed-flat --on rocm {fault}");
    ends(&mut rocm.ulpwise(&run), 1, &["zero-sign-lost"]);
    let failed = rocm.checks("", "fail");
    let replay =
        format!("replay ulpwise-out/{} --on rocm", failed[0]["case_file"].as_str().unwrap());
    ends(&mut rocm.ulpwise(&format!("{replay} {fault}")), 1, &["zero-sign-lost"]);
    ends(&mut rocm.ulpwise(&replay), 0, &[]);
}

/// The double's hipBLASLt has no algorithm for f64.
#[rstest]
#[case::rocm_5(5, 7, "gfx90a:sramecc+:xnack-", [5, 0, 2])]
#[case::rocm_6(6, 3, "gfx942:sramecc+:xnack-", [5, 4, 4])]
#[case::rocm_7_unlisted_chip(7, 1, "gfx1030", [5, 4, 0])]
#[ignore = "compiles kernels for the host"]
fn each_release_multiplies_in_the_modes_that_it_has(
    #[case] release: u32,
    #[case] minor: u32,
    #[case] target: &str,
    #[case] modes: [usize; 3],
) {
    let (rocm, variants) = (Rocm::install(release, minor), ["/hipblas", "/hipblaslt", "/mma"]);
    let filters = variants.map(|variant| format!("matmul/integers/*{variant}")).join(" ");
    let mut run = rocm.ulpwise(&format!("run {filters} --on rocm --profile full"));
    ends(run.env("DOUBLE_TARGET", target), 0, &[]);
    assert_eq!(variants.map(|variant| rocm.checks(variant, "pass").len()), modes);
}

#[test]
fn gpus_are_listed_and_what_goes_wrong_is_explained() {
    let rocm = Rocm::install(6, 3);
    ends(&mut rocm.ulpwise("devices"), 0, &["rocm:1", "Test double 1 (gfx942)"]);
    ends(&mut rocm.ulpwise("run --on rocm:2"), 3, &["the last GPU is rocm:1"]);
    ends(rocm.ulpwise("run --on rocm").env("DOUBLE_INIT", "100"), 3, &["no device", "hint:"]);
    // A module that another test left in the shared cache would need no compiler.
    let mut uncached = rocm.ulpwise("run rng --on rocm");
    uncached.env("ULPWISE_CACHE", rocm.0.path().join("empty-cache"));
    ends(uncached.env("CXX", "false"), 3, &["hiprtc cannot compile rng"]);
    let mut missing = ulpwise(rocm.0.path(), "/nowhere", "run --on rocm");
    ends(&mut missing, 3, &["correct or unset ULPWISE_HIP"]);
    ends(&mut Rocm::install(5, 6).ulpwise("run --on rocm"), 3, &["HIP 5.6, which is too old"]);
}
