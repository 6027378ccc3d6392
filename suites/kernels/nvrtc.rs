//! NVRTC, found as a run finds it. ULPWISE_NVRTC names a particular one.

use rayon::prelude::*;
use rstest::rstest;
use ulpwise::call::Operation;
use ulpwise::device::{Chip, compile_with_nvrtc};
use ulpwise::subject::native::{Fault, Sources, burn_faults, faults};

fn source(operation: Operation, fault: Option<Fault>, capability: u32) -> String {
    let sources = Sources::new(None, fault).unwrap();
    sources.module(operation, &Chip::nvidia(capability), false).unwrap()
}

fn assert_compiles(name: &str, source: &str, capability: u32) {
    let cubin = compile_with_nvrtc(name, source, capability);
    assert!(cubin.unwrap_or_else(|error| panic!("{error}")).starts_with(b"\x7fELF"));
}

#[test]
#[ignore = "needs NVRTC"]
fn every_module_compiles_for_sm_90() {
    let modules = Sources::new(None, None).unwrap().modules(&Chip::nvidia(90)).unwrap();
    modules.par_iter().for_each(|(name, source)| assert_compiles(name, source, 90));
}

#[test]
#[ignore = "needs NVRTC"]
fn planted_faults_compile_for_sm_90() {
    let step = std::env::var("ULPWISE_FAULT_STRIDE").map_or(1, |text| text.parse().unwrap());
    faults().into_par_iter().step_by(step).for_each(|fault| {
        assert_compiles(&fault.name.clone(), &source(fault.operation, Some(fault), 90), 90);
    });
}

#[test]
#[ignore = "needs NVRTC"]
fn the_faults_of_a_burn_compile_for_sm_90() {
    burn_faults().into_par_iter().for_each(|fault| {
        let sources = Sources::new(None, Some(fault)).unwrap();
        let (name, source) = sources.burn(&Chip::nvidia(90), false).unwrap();
        assert_compiles(&name, &source, 90);
    });
}

#[rstest]
#[ignore = "needs NVRTC"]
fn what_an_older_chip_lacks_still_compiles(
    #[values(Operation::Atomics, Operation::Matmul, Operation::Convert)] operation: Operation,
) {
    assert_compiles(operation.name(), &source(operation, None, 75), 75);
}

#[test]
#[ignore = "needs NVRTC"]
fn an_error_comes_with_the_compilers_words_and_the_files_own_line() {
    let broken = source(Operation::Argmax, None, 90) + "#line 7 \"mine.cu\"\nnonsense x;";
    let error = compile_with_nvrtc("argmax.cu", &broken, 90).unwrap_err().to_string();
    assert!(error.contains("mine.cu(7)") && error.contains("nonsense"), "{error}");
}
