//! The standalone files that go with a native failure.

use crate::Desk;
use rstest::rstest;

/// Runs `arguments`, which must fail, and returns the first reproducer.
fn reproducer(desk: &Desk, arguments: &str, suffix: &str) -> String {
    desk.run(&format!("ulpwise run --fail-fast {arguments}")).ends(1, &[suffix]);
    desk.output(&format!("cat \"$(ls ulpwise-out/cases/*{suffix} | head -n 1)\""))
}

/// `source` with the edits of a planted fault taken back.
fn fixed(source: &str, fault: &str) -> String {
    let (operation, _) = fault.split_once('-').unwrap();
    let file = format!("{}/kernels/faults/{operation}.toml", env!("CARGO_MANIFEST_DIR"));
    let table: toml::Table = std::fs::read_to_string(file).unwrap().parse().unwrap();
    let faults = table["fault"].as_array().unwrap();
    let fault = faults.iter().find(|each| each["name"].as_str() == Some(fault)).unwrap();
    fault["replace"].as_array().unwrap().iter().fold(source.into(), |source, edit| {
        source.replace(edit["new"].as_str().unwrap(), edit["old"].as_str().unwrap())
    })
}

/// The vendor's runtime and instructions are stand-ins; all else in the file is what a GPU runs.
#[rstest]
#[case("argmax-later-tie-wave", "argmax/ties/f16/looped", 32)]
#[case("argmax-shuffle-32-lanes", "argmax/unique/i64", 64)]
#[case("atomics-returns-new", "atomics/rounded/bf16/cas", 32)]
#[case("expm-one-squaring-too-few", "expm/rotation/f64", 32)]
#[case("rng-missing-round", "rng/known", 32)]
#[case("rng-rounds-to-one", "rng/range/bf16", 64)]
#[ignore = "compiles each file twice"]
fn on_the_host_it_exits_with_1_until_the_fault_is_mended(
    #[case] fault: &str,
    #[case] filter: &str,
    #[case] lanes: u32,
) {
    let desk = Desk::new();
    for header in ["cuda_runtime.h", "hip/hip_runtime.h"] {
        desk.write(header, include_str!("runtime.h"));
    }
    for header in ["cuda_bf16.h", "cuda_fp16.h"] {
        desk.write(header, "");
    }
    for vendor in ["nvidia", "amd"] {
        desk.write(&format!("edited/instructions/{vendor}.h"), include_str!("instructions.h"));
    }
    let arguments = format!("{filter} --on sim{lanes} --fault {fault} --kernels edited");
    let source = reproducer(&desk, &arguments, if lanes == 32 { ".cu" } else { ".hip" });
    let (host, case) = (source.split("namespace host\n").next(), source.rsplit("#line").next());
    let lines = host.into_iter().chain(case).flat_map(str::lines).count();
    let is_longer = source.contains("host::chain") || source.contains("Call 2");
    assert!(lines <= 120 || is_longer, "{lines} lines, the kernel aside");
    let run = |source: &str| {
        desk.write("file.cpp", source);
        desk.output(&format!("c++ -std=c++20 -pthread -DWAVE_SIZE={lanes} -I. file.cpp -o file"));
        desk.run("./file 2")
    };
    run(&source).ends(1, &["expected", "got", "WRONG"]);
    run(&fixed(&source, fault)).ends(0, &["RIGHT"]);
}

#[rstest]
#[case("argmax/ties/bf16 --fault argmax-later-tie-block")]
#[case("matmul/switch-off --fault matmul-tf32-stays-on")]
#[case("attention_backward/counting/f16 --fault attention-backward-one-head")]
#[case("atomics/exact/f16/cas --fault atomics-returns-new")]
#[ignore = "needs NVIDIA's compiler, named in ULPWISE_NVCC"]
fn nvcc_builds_it(#[case] arguments: &str) {
    let desk = Desk::new();
    desk.write("file.cu", &reproducer(&desk, arguments, ".cu"));
    desk.output("\"${ULPWISE_NVCC:-nvcc}\" -std=c++17 -arch=sm_90 -c file.cu");
}
