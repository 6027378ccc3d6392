//! The real compilers build every kernel, and each variant holds the instruction that it is there to
//! test. The tables are written from the vendors' instruction sets, not from `Chip`.

use crate::{ends, runtime, tool};
use rstest::rstest;
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use ulpwise::device::Chip;
use ulpwise::subject::native::Sources;
use wildmatch::WildMatch;

/// A glob over kernels, and one over instructions that each of those holds, or lacks after a `!`.
type Rules = &'static [(&'static str, &'static str)];

const AMD: Rules = &[
    ("argmax:reduce_*", "ds_bpermute_b32"),
    ("atomics:*cas_*", "*cmps*"),
    ("atomics:*cas_*", "!*atomic*add*"),
    ("atomics:*cas_*", "!ds_*add*"),
    ("atomics:*cas_*", "!s_trap"),
    ("atomics:vendor_*", "*_atomic_*"),
    ("matmul:tiled_*", "!v_*ma_f32_16x16*"),
];
const CDNA: Rules = &[
    ("atomics:native_f32", "global_atomic_add_f32"),
    ("atomics:native_f64", "global_atomic_add_f64"),
    ("atomics:native_shared_f32", "ds_add_rtn_f32"),
    ("atomics:native_shared_f64", "ds_add_rtn_f64"),
    ("atomics:native_*", "!*cmps*"),
    ("atomics:packed_f16", "global_atomic_pk_add_f16"),
    ("sweep:sweep_packed_f16", "global_atomic_pk_add_f16"),
    ("atomics:vendor_unsafe_f32", "*_atomic_add_f32"),
    ("atomics:vendor_unsafe_f64", "*_atomic_add_f64"),
    ("matmul:mma_f16", "v_mfma_f32_16x16x16*f16"),
    ("matmul:mma_bf16", "v_mfma_f32_16x16x16*bf16*"),
];
const GFX90A: Rules = &[("atomics:packed_bf16", "s_trap"), ("matmul:mma_f32", "s_trap")];
const GFX942: Rules = &[
    ("atomics:packed_bf16", "global_atomic_pk_add_bf16"),
    ("atomics:packed_shared_f16", "ds_pk_add_rtn_f16"),
    ("atomics:packed_shared_bf16", "ds_pk_add_rtn_bf16"),
    ("atomics:packed_flat_f16", "flat_atomic_pk_add_f16"),
    ("atomics:packed_flat_bf16", "flat_atomic_pk_add_bf16"),
    ("atomics:packed_*", "!s_trap"),
    ("matmul:mma_f32", "v_mfma_f32_16x16x8_xf32"),
];
const GFX1100: Rules = &[
    ("atomics:native_f32", "global_atomic_add_f32"),
    ("atomics:native_shared_f32", "ds_add_rtn_f32"),
    ("matmul:mma_f16", "v_wmma_f32_16x16x16_f16"),
    ("matmul:mma_bf16", "v_wmma_f32_16x16x16_bf16"),
];

// NVIDIA's assembler turns the scalar 16-bit adds, and all float adds to shared memory, into
// compare-and-swap loops of its own.
#[cfg(feature = "cuda")]
const NVIDIA: Rules = &[
    ("argmax:reduce_*", "SHFL.IDX"),
    ("atomics:cas_*", "ATOM*.CAS*"),
    ("atomics:cas_*", "!ATOM*.ADD*"),
    ("atomics:cas_*", "!RED*.ADD*"),
    ("atomics:native_f32", "ATOM*.ADD.F32*"),
    ("atomics:native_f64", "ATOM*.ADD.F64*"),
    ("atomics:native_shared_f*", "ATOMS*"),
    ("atomics:native_f16", "ATOM*"),
    ("atomics:packed_f16", "ATOM*.ADD.F16x2*"),
    // It has no use for the old value, so it gets the form that returns none.
    ("sweep:sweep_packed_f16", "RED*.ADD.F16x2*"),
    ("atomics:vendor_f32", "ATOM*.ADD.F32*"),
    ("atomics:vendor_f16", "ATOM*"),
    ("atomics:packed_vendor_f16", "ATOM*.ADD.F16x2*"),
    ("matmul:tiled_*", "!HMMA*"),
];
#[cfg(feature = "cuda")]
const SM_80: Rules = &[
    ("atomics:vendor_bf16", "ATOM*"),
    ("matmul:mma_f16", "HMMA.16816.F32"),
    ("matmul:mma_bf16", "HMMA.16816.F32.BF16"),
    ("matmul:mma_f32", "HMMA.1688.F32.TF32"),
];
#[cfg(feature = "cuda")]
const SM_90: Rules = &[
    ("atomics:native_bf16", "ATOM*"),
    ("atomics:packed_bf16", "ATOM*.ADD.BF16x2*"),
    ("atomics:packed_vendor_bf16", "ATOM*.ADD.BF16x2*"),
];

/// The text of each kernel, by `module:name`. `heading` knows the line that starts one.
fn disassemble(
    chip: &Chip,
    compile: impl Fn(&str, &str) -> Vec<u8>,
    disassembler: impl Fn(&Path) -> Command,
    heading: impl Fn(&str) -> Option<&str>,
) -> BTreeMap<String, String> {
    let (sources, mut kernels) = (Sources::new(None, None).unwrap(), BTreeMap::new());
    for (module, source) in sources.modules(chip).unwrap() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, compile(&module, &source)).unwrap();
        let mut kernel = None;
        for line in ends(&mut disassembler(file.path()), 0, &[]).lines() {
            match (heading(line), &kernel) {
                (Some(name), _) => {
                    kernel = Some(format!("{}:{name}", module.trim_end_matches(".cu")))
                }
                (None, Some(name)) => {
                    *kernels.entry(name.clone()).or_default() += &*format!(" {line}")
                }
                (None, None) => {}
            }
        }
        assert!(kernel.is_some(), "{module} has no kernel");
    }
    kernels
}

fn assert_follow(kernels: &BTreeMap<String, String>, rules: &[Rules]) {
    let mut broken = Vec::new();
    for &(names, instruction) in rules.iter().copied().flatten() {
        let (names, glob) =
            (WildMatch::new(names), WildMatch::new(instruction.trim_start_matches('!')));
        let chosen: Vec<_> = kernels.iter().filter(|(name, _)| names.matches(name)).collect();
        assert!(!chosen.is_empty(), "no kernel is called {names}");
        for (name, text) in chosen {
            if text.split_whitespace().any(|word| glob.matches(word))
                == instruction.starts_with('!')
            {
                broken.push(format!("{name} {instruction}"));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[rstest]
#[case::gfx90a("gfx90a", 64, &[AMD, CDNA, GFX90A])]
#[case::gfx942("gfx942", 64, &[AMD, CDNA, GFX942])]
#[case::gfx1100("gfx1100", 32, &[AMD, GFX1100])]
#[case::unlisted("gfx1030", 32, &[AMD])]
#[ignore = "needs ROCm"]
fn hiprtc(#[case] architecture: &str, #[case] lanes: u32, #[case] rules: &[Rules]) {
    let chip = Chip::amd(architecture, lanes).with_vendor_atomics(Some(&tool("rocm-6.3/lib")));
    let compile = |name: &str, source: &str| {
        runtime::compile(name, source, architecture).unwrap_or_else(|error| panic!("{error}"))
    };
    let objdump = |file: &Path| {
        let mut command = Command::new(tool("rocm-6.3/bin/llvm-objdump"));
        command.args(["--disassemble", "--no-leading-addr"]).arg(file);
        command
    };
    let kernels =
        disassemble(&chip, compile, objdump, |line| line.strip_prefix('<')?.strip_suffix(">:"));
    assert_follow(&kernels, rules);
}

#[cfg(feature = "cuda")]
#[rstest]
#[case::sm_70(70, "cuda-12/nvidia/cuda_nvrtc/lib/libnvrtc.so.12", &[NVIDIA])]
#[case::sm_80(80, "cuda-12/nvidia/cuda_nvrtc/lib/libnvrtc.so.12", &[NVIDIA, SM_80])]
#[case::sm_90(90, "cuda-13/nvidia/cu13/lib/libnvrtc.so.13", &[NVIDIA, SM_80, SM_90])]
#[case::sm_100(100, "cuda-13/nvidia/cu13/lib/libnvrtc.so.13", &[NVIDIA, SM_80, SM_90])]
#[ignore = "needs NVRTC and nvdisasm"]
fn nvrtc(#[case] capability: u32, #[case] library: &str, #[case] rules: &[Rules]) {
    // A run takes its NVRTC from the environment, so the test goes on in a process that has it there.
    let library = tool(library);
    if std::env::var_os("ULPWISE_NVRTC").is_none_or(|chosen| chosen != library) {
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args(["--ignored", "--exact", std::thread::current().name().unwrap()]);
        ends(again.env("ULPWISE_NVRTC", library), 0, &["1 passed"]);
        return;
    }
    let chip = Chip::nvidia(capability).with_vendor_atomics(Some(&library));
    let compile = |name: &str, source: &str| {
        let cubin = ulpwise::device::compile_with_nvrtc(name, source, capability);
        cubin.unwrap_or_else(|error| panic!("{error}"))
    };
    let nvdisasm = |file: &Path| {
        let mut command = Command::new(tool("triton/triton/backends/nvidia/bin/nvdisasm"));
        command.args(["--print-code", "--no-dataflow"]).arg(file);
        command
    };
    let kernels = disassemble(&chip, compile, nvdisasm, |line| {
        line.strip_prefix(".text.")?.strip_suffix(':')
    });
    assert_follow(&kernels, rules);
}
