//! Sweeps, matrix-unit probes and filled matrices on the simulator.

use super::subject::Native;
use crate::call::probe::{Huge, Kind, Probe, Sweep, Swept};
use crate::call::{Call, Case, Extreme, Operation, Placement, Step, Subject, Support, Tier};
use crate::check::{Judgement, Profile, Tally, Verdict};
use crate::device::{Chip, Device};
use crate::float::mma::{Model, Unit};
use crate::ops;
use crate::policy::Policy;
use crate::subject::SubjectOptions;
use crate::tensor::DType;
use rstest::rstest;

fn open(chip: Chip, fault: Option<&str>) -> Native {
    let options = SubjectOptions { fault: fault.map(String::from), ..Default::default() };
    Native::on(&options, || <dyn Device>::playing(chip)).unwrap()
}

fn judged(subject: &mut Native, case: &Case) -> Judgement {
    ops::judge(case, &subject.run(&case.steps, Placement::Shared).unwrap(), &Policy::default())
}

fn case(variant: &str, probe: Probe) -> Case {
    Case {
        steps: vec![Step { call: Call::Probe(probe), variant: Some(variant.into()) }],
        lead_in: 0,
    }
}

/// Each sweep, as its variant and a call over `count` operands from `first`.
fn sweeps(first: u64, count: u64) -> Vec<Case> {
    let adds = ["native", "packed", "cas", "native-shared", "packed-shared", "cas-shared"];
    let narrow =
        adds.map(|name| (name, Swept::Add)).into_iter().chain([("convert", Swept::Convert)]);
    let narrow =
        narrow.flat_map(|(name, swept)| [(name, swept, DType::F16), (name, swept, DType::Bf16)]);
    let tf32 = [Swept::Convert, Swept::ConvertAway].map(|swept| ("convert", swept, DType::F32));
    let sweep =
        |(name, swept, dtype)| case(name, Probe::Sweep(Sweep { swept, dtype, first, count }));
    narrow.chain(tf32).map(sweep).collect()
}

/// Zeros and subnormals, ties, the top of each range, infinities and NaNs.
#[test]
fn slices_of_each_sweep_pass() {
    let mut subject = open(Chip::nvidia(90), None);
    for first in [0, 0x3300_7b00, 0x3c01_8f00, 0x477f_ef00, 0x7bff_7b00, 0x7f7f_ff00, 0xfbff_fb00] {
        for case in sweeps(first, 600) {
            assert_eq!(
                judged(&mut subject, &case).verdict,
                Verdict::Pass,
                "{}",
                case.steps[0].call
            );
        }
    }
}

#[test]
fn a_slice_passes_on_an_amd_chip_too() {
    let chip = Chip::simulated().into_iter().find(|chip| chip.architecture == "gfx942").unwrap();
    let (mut subject, mut cases) = (open(chip, None), sweeps(0x3c01_8f00, 600));
    cases.retain(|case| subject.description().variant_for(&case.steps[0]).is_ok());
    assert!(cases.len() >= 10);
    for case in cases {
        assert_eq!(judged(&mut subject, &case).verdict, Verdict::Pass, "{}", case.steps[0].call);
    }
}

#[rstest]
#[case("atomics-one-pair", 0x3a71_3a15, 12)]
#[case("matmul-one-conversion", 0x4049_f0db, 4)]
fn each_sweep_shrinks_to_its_one_wrong_operand(
    #[case] fault: &str,
    #[case] operand: u64,
    #[case] catchers: usize,
) {
    let (mut subject, mut caught) = (open(Chip::nvidia(90), Some(fault)), 0);
    let description = subject.description().clone();
    let mut fails = |case: &Case| {
        judged(&mut subject, case)
            .verdict
            .failure()
            .is_some_and(|failure| failure.rule == "misrounded")
    };
    for mut case in sweeps(operand - 11, 16) {
        if !fails(&case) {
            continue;
        }
        let smaller = |case: &Case| {
            ops::smaller_cases(case, &description).iter().map(|build| build()).collect::<Vec<_>>()
        };
        while let Some(failing) = smaller(&case).into_iter().find(&mut fails) {
            case = failing;
        }
        assert!(
            matches!(case.steps[0].call, Call::Probe(Probe::Sweep(sweep)) if (sweep.first, sweep.count) == (operand, 1))
        );
        caught += 1;
    }
    assert_eq!(caught, catchers);
}

#[test]
fn the_host_sees_a_wrong_reference() {
    let mut subject = open(Chip::nvidia(90), Some("atomics-integer-miscompile"));
    let verdict = judged(&mut subject, &sweeps(0x3c00_2000, 600)[0]).verdict;
    assert_eq!(verdict.failure().unwrap().rule, "sweep-reference");
}

#[rstest]
#[case(Unit::VOLTA, ["4", "0", "toward-zero", "kept"])]
#[case(Unit::AMPERE, ["8", "1", "toward-zero", "kept"])]
#[case(Unit::HOPPER, ["16", "2", "toward-zero", "kept"])]
#[case(Unit::CDNA2, ["4", "0", "nearest-even", "flushed"])]
#[case(Unit::CDNA3, ["8", "1", "nearest-even", "kept"])]
#[case(Unit { name: "none", block: 8, ..Unit::VOLTA }, ["8", "0", "toward-zero", "kept"])]
fn probes_recover_the_unit_that_the_simulator_plays(
    #[case] unit: Unit,
    #[case] expected: [&str; 4],
) {
    let mut chip = Chip::nvidia(90);
    chip.unit = Some(Model::Unit(unit));
    let mut subject = open(chip, None);
    let mut checks = ops::checks(&subject.description().variants, Profile::Full);
    checks.retain(|check| check.id().starts_with("matmul/unit-"));
    for (dtype, block) in [
        (DType::F16, Some(unit.block)),
        (DType::Bf16, Some(unit.block)),
        (DType::F32, unit.tf32_block),
    ] {
        let (Some(block), mut tally) = (block, Tally::default()) else { continue };
        for check in checks.iter().filter(|check| check.mode.dtype == dtype) {
            for index in 0..check.count(Profile::Full).min(2) {
                let judgement = judged(&mut subject, &check.case(0, index));
                assert_eq!(judgement.verdict.failure(), None, "{}", check.id());
                tally.add(&judgement, Default::default());
            }
        }
        let found = ["block", "extra-bits", "rounding", "subnormals"]
            .map(|name| tally.traits[&format!("unit-{name}")].summary());
        assert_eq!(
            found[0],
            if dtype == DType::F32 { block.to_string() } else { expected[0].into() }
        );
        assert_eq!(found[1..], expected[1..], "{dtype}");
        assert!(tally.traits["unit-model"].0.contains_key(unit.name), "{dtype}");
        assert_eq!(tally.inconclusive == 0, Unit::KNOWN.contains(&unit));
    }
}

#[rstest]
#[case::ada(89, "mma", ["16", "-10", "Ada"])]
#[case::hopper(90, "wgmma", ["32", "-10", "H100, H200"])]
#[case::blackwell(100, "mma", ["32", "2", "B200, RTX 50"])]
fn probes_recover_the_fp8_unit_and_its_products_pass(
    #[case] capability: u32,
    #[case] variant: &str,
    #[case] expected: [&str; 3],
) {
    let (mut subject, mut tally) = (open(Chip::nvidia(capability), None), Tally::default());
    for check in ops::checks(&subject.description().variants, Profile::Full) {
        let is_chosen =
            ["unit-", "promotion", "positive"].map(|own| check.family.name.starts_with(own));
        if check.variant.operation == Operation::ScaledMatmul
            && check.variant.name == variant
            && is_chosen.contains(&true)
        {
            let judgement = judged(&mut subject, &check.case(0, 0));
            assert_eq!(judgement.verdict, Verdict::Pass, "{}", check.id());
            tally.add(&judgement, Default::default());
        }
    }
    let found = ["block", "extra-bits", "model"]
        .map(|name| tally.traits[&format!("unit-{name}")].summary());
    assert_eq!(found, expected);
}

#[rstest]
fn a_filled_matrix_is_the_same_on_the_device_and_on_the_host(
    #[values(Extreme::Max, Extreme::Min)] extreme: Extreme,
) {
    let mut subject = open(Chip::nvidia(90), None);
    for dtype in [DType::F16, DType::F32, DType::I64] {
        let patches = vec![(0, 3), (700, 100), (900, 100), (1500, -100), (2999, 100)];
        let huge = Huge { extreme, dtype, shape: [5, 600], rule: 1, patches };
        let case = case("looped", Probe::Huge(huge));
        let outcomes = subject.run(&case.steps, Placement::Separate).unwrap();
        assert_eq!(ops::judge(&case, &outcomes, &Policy::default()).verdict, Verdict::Pass);
        let mut unpatched = case.clone();
        if let Call::Probe(Probe::Huge(huge)) = &mut unpatched.steps[0].call {
            huge.patches.clear();
        }
        assert!(ops::judge(&unpatched, &outcomes, &Policy::default()).verdict.failure().is_some());
    }
}

#[test]
fn only_usual_variants_and_ordinary_calls_are_in_the_quick_profile() {
    for check in ops::checks(&super::catalogue(), Profile::Quick) {
        let Support { tier, kind, .. } = check.variant.support;
        assert_eq!((tier, kind), (Tier::Usual, Kind::Ordinary), "{}", check.id());
    }
}

#[cfg(feature = "cuda")]
#[rstest]
#[case("sweep.cu", "atomics-one-pair", 90)]
#[case("sweep.cu", "matmul-one-conversion", 80)]
#[case("sweep.cu", "atomics-integer-miscompile", 75)]
#[case("unit.cu", "matmul-unit-short-accumulator", 90)]
#[case("wgmma.cu", "scaled_matmul-never-promoted", 90)]
#[case("scaled.cu", "scaled_matmul-narrow-total", 89)]
#[ignore = "needs NVRTC"]
fn probes_and_their_faults_compile(
    #[case] file: &str,
    #[case] fault: &str,
    #[case] capability: u32,
) {
    let sources = super::Sources::new(None, Some(super::Fault::named(fault).unwrap())).unwrap();
    let modules = sources.modules(&Chip::nvidia(capability)).unwrap();
    let (name, source) = modules.iter().find(|(name, _)| name == file).unwrap();
    crate::device::compile_with_nvrtc(name, source, capability).unwrap();
}
