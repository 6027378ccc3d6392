//! The whole back end, against a double of AMD's libraries that runs the kernels on the host.

use crate::{checks, ends, host_compiler, in_project, report, ulpwise};
use rstest::rstest;
use serde_json::Value;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use tempfile::TempDir;
use ulpwise::subject::native::embedded_files;

/// The double of ROCm 5, 6 or 7, as the bytes of a shared library.
fn library(release: usize) -> &'static [u8] {
    static BUILT: [OnceLock<Vec<u8>>; 3] = [const { OnceLock::new() }; 3];
    BUILT[release - 5].get_or_init(|| {
        let folder = tempfile::tempdir().unwrap();
        let simulator = embedded_files()["instructions/simulator.h"];
        let text = format!("static const char SIMULATOR_TEXT[] = R\"text({simulator})text\";");
        fs::write(folder.path().join("simulator_text.h"), text).unwrap();
        let mut build = host_compiler();
        // The fibers jump between stacks, which a fortified longjmp refuses.
        build.args(["-O2", "-shared", "-fPIC", "-ffp-contract=off", "-U_FORTIFY_SOURCE"]);
        build.arg(format!("-DRELEASE={release}"));
        build.arg("-I.").arg("-I").arg(in_project("kernels")).current_dir(&folder);
        build.arg(in_project("suites/amd/double/runtime.cpp")).args(["-o", "double.so", "-ldl"]);
        ends(&mut build, 0, &[]);
        fs::read(folder.path().join("double.so")).unwrap()
    })
}

/// An installation of one release of ROCm, which is also the folder that ulpwise runs in.
struct Rocm(TempDir);

impl Rocm {
    fn install(release: usize) -> Self {
        Self::laid_out(release, ["lib"; 2])
    }

    /// With the runtime and hiprtc in the first of two `folders`, and the BLAS libraries in the second.
    fn laid_out(release: usize, folders: [&str; 2]) -> Self {
        let rocm = Self(tempfile::Builder::new().prefix("odd [name]").tempdir().unwrap());
        let runtime = rocm.create(folders[0], &format!("libamdhip64.so.{release}"));
        fs::write(&runtime, library(release)).unwrap();
        // A hard link keeps its own name, in which hipBLAS 1 to 3 go with ROCm 5 to 7.
        let hipblas = format!("libhipblas.so.{}", release - 4);
        let hiprtc = (release > 5).then_some((folders[0], "libhiprtc.so"));
        for (folder, name) in
            [(folders[1], &*hipblas), (folders[1], "libhipblaslt.so")].into_iter().chain(hiprtc)
        {
            fs::hard_link(&runtime, rocm.create(folder, name)).unwrap();
        }
        rocm
    }

    /// Creates `folder`, and returns the path of `name` in it.
    fn create(&self, folder: &str, name: &str) -> PathBuf {
        let folder = self.0.path().join(folder);
        fs::create_dir_all(&folder).unwrap();
        folder.join(name)
    }

    /// At the simulator's pace, since a GPU's number of cases would take the host hours.
    fn ulpwise(&self, arguments: &str) -> Command {
        let mut command = ulpwise(self.0.path(), self.0.path(), arguments);
        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("amd-double");
        command.env("ULPWISE_PACE", "simulated").env("ULPWISE_CACHE", cache);
        command
    }

    fn report(&self) -> Value {
        report(self.0.path())
    }

    /// The last run's checks whose ids end in `suffix`, and whose status is `status`.
    fn checks(&self, suffix: &str, status: &str) -> Vec<Value> {
        checks(self.0.path(), &format!("*{suffix}"), status)
    }
}

#[rstest]
#[case::sampled("gfx942:sramecc+:xnack-", "*/f32/* */bf16/packed* */bf16/mma")]
#[case::gfx942_not_in_ci("gfx942:sramecc+:xnack-", "*")]
#[case::gfx950_not_in_ci("gfx950:sramecc+:xnack-", "*")]
#[case::gfx1201_not_in_ci("gfx1201", "*")]
#[ignore = "runs the quick profile"]
fn the_quick_profile_passes_on_the_second_gpu(#[case] target: &str, #[case] filters: &str) {
    let rocm = Rocm::install(6);
    let mut run = rocm.ulpwise(&format!("run {filters} --on rocm:1"));
    ends(run.env("DOUBLE_TARGET", target), 0, &["Test double 1"]);
    let variants =
        ["packed", "packed-flat", "packed-cas-shared", "vendor", "vendor-unsafe", "mma", "hipblas"];
    let operations = [
        "argmax",
        "argmin",
        "atomics",
        "matmul",
        "expm",
        "rng",
        "convert",
        "sort",
        "topk",
        "addmm",
        "scaled_matmul",
    ];
    let globs = variants
        .map(|name| format!("/{name}"))
        .into_iter()
        .chain(operations.map(|name| format!("{name}/*")));
    for glob in globs {
        assert!(rocm.checks(&glob, "pass").len() >= 5, "{glob}");
    }
    assert!(
        rocm.report().to_string().contains(r#""atomics/fine-grained-memory/f32/native":"adds""#)
    );
}

/// Each has a decoy: an older release, or the BLAS wheel of another family of chips.
#[rstest]
#[case::rocm_6(6, "ROCM_PATH", ["lib"; 2], "lib64/libamdhip64.so.5")]
#[case::rocm_7_14(7, "ROCM_PATH", ["core-7.14/lib"; 2], "core-7.9/lib/libamdhip64.so.7")]
#[case::rocm_10(7, "ULPWISE_HIP", ["core-10.0/lib"; 2], "core-7.14/lib/libamdhip64.so.7")]
#[case::wheels(7, "VIRTUAL_ENV", ["_rocm_sdk_core/lib", "_rocm_sdk_libraries/lib"], "_rocm_sdk_libraries_gfx950_dcgpu/lib/libhipblas.so.3")]
#[case::wheels_of_one_family(7, "VIRTUAL_ENV", ["_rocm_sdk_core/lib", "_rocm_sdk_libraries_gfx94X_dcgpu/lib"], "_rocm_sdk_libraries_gfx950_dcgpu/lib/libhipblas.so.3")]
fn the_libraries_are_found_where_each_release_puts_them(
    #[case] release: usize,
    #[case] variable: &str,
    #[case] folders: [&str; 2],
    #[case] decoy: &str,
) {
    // The wheels come last, after a ROCm that the machine itself has.
    if variable == "VIRTUAL_ENV"
        && ["/dev/kfd", "/opt/rocm"].iter().any(|path| Path::new(path).exists())
    {
        return;
    }
    let site = if variable == "VIRTUAL_ENV" { "lib/python3.12/site-packages/" } else { "" };
    let [core, blas] = folders.map(|folder| format!("{site}{folder}"));
    let rocm = Rocm::laid_out(release, [&core, &blas]);
    let (decoy_folder, decoy) = decoy.rsplit_once('/').unwrap();
    fs::write(rocm.create(&format!("{site}{decoy_folder}"), decoy), library(release)).unwrap();
    rocm.create(&format!("{site}{decoy_folder}/rocblas/library/gfx950"), "");
    rocm.create(&format!("{blas}/rocblas/library/gfx942"), "");

    let mut run = rocm.ulpwise("run matmul/repeated/f32/hipblas --on rocm");
    ends(run.env_remove("ULPWISE_HIP").env(variable, rocm.0.path()), 0, &[]);
    let facts = &rocm.report()["environment"]["facts"];
    for (fact, folder) in
        [("driver", &core), ("compiler", &core), ("hipblas", &blas), ("hipblaslt", &blas)]
    {
        let file = Path::new(facts[format!("{fact}.path")].as_str().expect(fact));
        assert!(file.parent().unwrap().ends_with(folder), "{file:?}");
    }
}

#[test]
fn gpus_are_counted_by_the_wheels_of_the_named_python() {
    // The wheels come last, after a ROCm that the machine itself has.
    if ["/dev/kfd", "/opt/rocm"].iter().any(|path| Path::new(path).exists()) {
        return;
    }
    let rocm = Rocm::laid_out(7, ["site/_rocm_sdk_core/lib"; 2]);
    let python = rocm.create("bin", "python");
    fs::write(&python, "#!/bin/sh\necho $PWD; echo \"$PWD/site\"").unwrap();
    fs::set_permissions(&python, fs::Permissions::from_mode(0o700)).unwrap();
    let mut run = rocm.ulpwise("run --on rocm --require gpus=9 --python bin/python");
    ends(run.env_remove("ULPWISE_HIP"), 3, &["9 required, 2 usable"]);

    // A bisect takes the Python of each checkout.
    let commit = "git -c user.name=test -c user.email=test@example.com commit -q --allow-empty";
    let script = format!("git init -q && git add bin && {commit} -m a && {commit} -m b; rm -r bin");
    ends(Command::new("sh").args(["-c", &script]).current_dir(&rocm.0), 0, &[]);
    let mut bisect = rocm.ulpwise(
        "bisect --repo . --good HEAD~ --bad HEAD -- --out out --on rocm --require gpus=9 --python bin/python",
    );
    ends(bisect.env_remove("ULPWISE_HIP"), 3, &["9 required, 2 usable"]);
}

#[test]
#[ignore = "compiles kernels for the host"]
fn a_planted_fault_fails_and_its_case_replays() {
    let (rocm, fault) = (Rocm::install(6), "--fault atomics-pad-plus-zero");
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
#[case::rocm_5(5, "gfx90a:sramecc+:xnack-", [5, 0, 2])]
#[case::rocm_6(6, "gfx942:sramecc+:xnack-", [5, 4, 4])]
#[case::gfx950(7, "gfx950:sramecc+:xnack-", [5, 4, 2])]
#[case::gfx1100(7, "gfx1100", [5, 4, 2])]
#[case::gfx1201(7, "gfx1201", [5, 4, 2])]
#[case::unlisted_chip(7, "gfx1030", [5, 4, 0])]
#[ignore = "compiles kernels for the host"]
fn each_release_multiplies_in_the_modes_that_it_has(
    #[case] release: usize,
    #[case] target: &str,
    #[case] modes: [usize; 3],
) {
    let (rocm, variants) = (Rocm::install(release), ["/hipblas", "/hipblaslt", "/mma"]);
    let filters = variants.map(|variant| format!("matmul/integers/*{variant}")).join(" ");
    let mut run = rocm.ulpwise(&format!("run {filters} --on rocm --profile full"));
    let said = ends(run.env("DOUBLE_TARGET", target), 0, &[]);
    assert_eq!(said.contains("runs its portable kernels"), target == "gfx1030", "{said}");
    assert_eq!(variants.map(|variant| rocm.checks(variant, "pass").len()), modes);
}

#[rstest]
#[case::fnuz("gfx942:sramecc+:xnack-")]
#[case::ocp("gfx1201")]
#[ignore = "compiles kernels for the host"]
fn hipblaslt_adds_a_bias_and_scales_fp8(#[case] target: &str) {
    let rocm = Rocm::install(7);
    let filters = "addmm/integers/bf16/ addmm/unread-c/f32/ scaled_matmul/integers*/f32/*";
    let mut run = rocm.ulpwise(&format!("run {filters} --on rocm --profile full"));
    ends(run.env("DOUBLE_TARGET", target), 0, &[]);
    assert_eq!(rocm.checks("/hipblaslt", "pass").len(), 5);
}

/// The double splits as the library does there, which only the declared departure allows.
#[test]
#[ignore = "compiles kernels for the host"]
fn on_gfx950_hipblaslt_is_asked_for_tf32() {
    let rocm = Rocm::install(7);
    fs::write(rocm.0.path().join("none.toml"), "").unwrap();
    let mut run = rocm
        .ulpwise("run matmul/integers/tf32/hipblaslt --on rocm --profile full --policy none.toml");
    ends(run.env("DOUBLE_TARGET", "gfx950:sramecc+:xnack-"), 1, &["not-exact"]);
}

#[test]
fn gpus_are_listed_and_what_goes_wrong_is_explained() {
    let rocm = Rocm::install(6);
    ends(&mut rocm.ulpwise("devices"), 0, &["rocm:1", "Test double 1 (gfx942)"]);
    ends(&mut rocm.ulpwise("run --on rocm:2"), 3, &["the last GPU is rocm:1"]);
    ends(rocm.ulpwise("run --on rocm").env("DOUBLE_INIT", "100"), 3, &["no device", "hint:"]);
    // A module that another test left in the shared cache would need no compiler.
    let mut uncached = rocm.ulpwise("run rng --on rocm");
    uncached.env("ULPWISE_CACHE", rocm.0.path().join("empty-cache"));
    ends(uncached.env("CXX", "false"), 3, &["hiprtc cannot compile rng"]);
    let mut missing = ulpwise(rocm.0.path(), "/nowhere", "run --on rocm");
    ends(&mut missing, 3, &["correct or unset ULPWISE_HIP"]);
    let old = Rocm::install(5);
    ends(old.ulpwise("run --on rocm").env("DOUBLE_MINOR", "6"), 3, &["HIP 5.6, which is too old"]);
}

/// The double's BLAS is the only one at hand, so this also covers the large products of every vendor.
#[rstest]
#[case::gfx942("gfx942:sramecc+:xnack-", 20)]
#[case::gfx1100("gfx1100", 15)]
#[case::gfx950_not_in_ci("gfx950:sramecc+:xnack-", 18)]
#[case::gfx1201_not_in_ci("gfx1201", 17)]
fn a_burn_passes_every_phase_on_both_gpus(#[case] target: &str, #[case] phases: usize) {
    let rocm = Rocm::install(7);
    let mut burn = rocm.ulpwise("burn --for 1ms --on rocm:all");
    let passed = format!("{phases} passed, 0 failed, 0 skipped");
    ends(burn.env("DOUBLE_TARGET", target), 0, &["rocm:1:", "4 of 4", "Comparison of", &passed]);
}

#[test]
fn a_burn_checks_each_product_of_a_library() {
    let rocm = Rocm::install(7);
    let mut burn = rocm.ulpwise("burn */hipblas* --on rocm --for 1ms --fault burn-blind-checker");
    ends(&mut burn, 1, &["noticed 0 of 2", "0 passed, 9 failed"]);
}

/// The double's device memory is the host's, so a host function can stand in for a launch.
#[test]
fn a_users_library_gets_the_gpu_that_is_named() {
    let rocm = Rocm::install(6);
    ends(&mut rocm.ulpwise("init add --arrays cpp"), 0, &[]);
    let mut build = host_compiler();
    build.args(["-DULPWISE_MEMORY=ULPWISE_ROCM", "-shared", "-fPIC", "mine.cpp", "-o", "mine.so"]);
    ends(build.current_dir(&rocm.0), 0, &[]);
    let mut run = rocm.ulpwise("run add/*/f16/* --cases 2 --subject mine.so --on rocm:1");
    ends(&mut run, 0, &["Test double 1"]);
}
