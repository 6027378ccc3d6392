//! NVRTC, found as a run finds it. ULPWISE_NVRTC names a particular one.

use rayon::prelude::*;
use rstest::rstest;
use ulpwise::call::Operation;
use ulpwise::device::{Chip, compile_with_nvrtc};
use ulpwise::subject::native::{Fault, Sources, faults};

fn source(operation: Operation, fault: Option<Fault>, capability: u32) -> String {
    let sources = Sources::new(None, fault).unwrap();
    sources.module(operation, &Chip::nvidia(capability), false).unwrap()
}

fn assert_compiles(name: &str, source: &str, capability: u32) {
    let cubin = compile_with_nvrtc(name, source, capability);
    assert!(cubin.unwrap_or_else(|error| panic!("{error}")).starts_with(b"\x7fELF"));
}

#[rstest]
#[case::argmax(Operation::Argmax)]
#[case::atomics(Operation::Atomics)]
#[case::matmul(Operation::Matmul)]
#[case::expm(Operation::Expm)]
#[case::rng(Operation::Rng)]
#[ignore = "needs NVRTC"]
fn kernels_and_their_faults_compile_for_sm_90(#[case] operation: Operation) {
    let sound = source(operation, None, 90);
    assert_compiles(operation.name(), &sound, 90);
    faults().into_par_iter().filter(|fault| fault.operation == operation).for_each(|fault| {
        let (name, faulty) = (fault.name.clone(), source(operation, Some(fault), 90));
        if faulty != sound {
            assert_compiles(&name, &faulty, 90);
        }
    });
}

#[rstest]
#[ignore = "needs NVRTC"]
fn what_an_older_chip_lacks_still_compiles(
    #[values(Operation::Atomics, Operation::Matmul)] operation: Operation,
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
