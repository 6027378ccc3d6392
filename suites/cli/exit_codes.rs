//! What each way of ending says, and that a run is the same whatever the threads.

use crate::Desk;
use rstest::rstest;

#[rstest]
#[case("run argmax/ties/f32 --on sim32", 0, "PASS")]
#[case("run argmax/ties/f32 --on sim32 --separate", 0, "PASS")]
#[case("run argmx/ties --on sim32", 4, "nearest ids are argmax/ties/")]
#[case("run matmul/integers/f32/cublas --on sim32", 4, "NOTHING JUDGED")]
#[case("run argmx --on sim32 --git-exit-codes", 125, "no check matches")]
#[case("run --profil full --git-exit-codes", 128, "--profile")]
#[case("run --git-exit-codes --seed -", 128, "a seed is")]
#[case("run --git-exit-code", 128, "--git-exit-codes")]
#[case("rn --git-exit-codes", 128, "unrecognized subcommand")]
#[case("replay --git-exit-codes", 128, "<CASE_FILE>")]
#[case("run --git-exit-codes --help", 0, "Usage")]
#[case("run --profil full", 2, "--profile")]
#[case("run --on cuda:99", 3, "hint:")]
#[case("run --on gpu", 2, "a device is auto")]
#[case("run --on sim:sm_1", 2, "sim:sm_90")]
#[case("run --on sim32 --fault later-tie", 2, "argmax-later-tie")]
#[case("run --on sim32 --policy missing.toml", 2, "missing.toml")]
#[case("run --seed -", 2, "a seed is")]
#[case("run argmax --on sim32 --compiler 'echo broken >&2; false {src} {out}'", 3, "broken")]
#[case("replay missing.safetensors", 2, "missing.safetensors")]
#[case("list argmax/ties/f16", 0, "argmax/ties/f16/looped\n")]
#[case("list --faults", 0, "\nargmax-missing-barrier ")]
#[case("devices", 0, "sim:gfx942")]
fn endings(#[case] arguments: &str, #[case] code: i32, #[case] words: &str) {
    let ran = Desk::new().ulpwise(arguments).ends(code, &[words]);
    assert!(!ran.stdout.contains('\x1b'), "a pipe gets no colour");
}

const SAVED: &[u8] = include_bytes!("../../fixtures/cases/format-1.safetensors");

#[test]
fn a_truncated_case_file_is_bad_input() {
    let desk = Desk::new();
    std::fs::write(desk.path().join("cut"), &SAVED[..SAVED.len() - 1]).unwrap();
    desk.ulpwise("replay cut").ends(2, &["cut short", "hint:"]);
}

#[test]
fn a_case_file_of_format_1_opens_whole() {
    let saved = ulpwise::call::SavedCase::from_bytes("fixture", SAVED).unwrap();
    let steps = saved.case.steps.iter().map(|step| format!("{:?} {}\n", step.variant, step.call));
    let (check, rule, lead_in) = (saved.check, saved.rule, saved.case.lead_in);
    insta::assert_snapshot!(format!("{check:?} {rule:?} {lead_in}\n{}", steps.collect::<String>()));
    Desk::new()
        .ulpwise("replay $FIXTURES/cases/format-1.safetensors --on sim32")
        .ends(0, &["PASS"]);
}

#[test]
fn a_case_file_of_format_2_opens_whole() {
    let replay = "replay $FIXTURES/cases/format-2.safetensors --on sim32";
    Desk::new().ulpwise(replay).ends(0, &["PASS"]);
    let call = "convert(x: f32[1] = [1.0625], dtype: e4m3)";
    Desk::new().ulpwise(&format!("{replay} --fault convert-ties-away")).ends(1, &[call]);
}

#[test]
fn an_empty_variable_is_unset() {
    let variables = [("ULPWISE_ON", ""), ("ULPWISE_SEED", ""), ("ULPWISE_PROFILE", "FULL")];
    Desk::new()
        .ulpwise_with(&variables, "list matmul/large/f16")
        .ends(0, &["matmul/large/f16/mma"]);
}

#[test]
fn flags_override_the_environment() {
    let desk = Desk::new();
    let variables = [("ULPWISE_ON", "sim32"), ("ULPWISE_SEED", "5")];
    desk.ulpwise_with(&variables, "run argmax/ties/f16/looped --seed 6")
        .ends(0, &["sim:sm_90", "seed 6"]);
}

#[test]
fn cases_depend_on_the_seed_and_not_on_threads_or_workers() {
    let desk = Desk::new();
    let digests = |threads, flags: &str| {
        let arguments = format!("run 'argmax/t*/f32/*' --on sim32 {flags}");
        desk.ulpwise_with(&[("RAYON_NUM_THREADS", threads)], &arguments).ends(0, &[]);
        let digest = |check: &serde_json::Value| {
            ["input_digest", "output_digest"].map(|key| check[key].as_str().unwrap().to_owned())
        };
        desk.report("ulpwise-out")["checks"]
            .as_array()
            .unwrap()
            .iter()
            .map(digest)
            .collect::<Vec<_>>()
    };
    let alone = digests("1", "");
    assert_eq!(alone, digests("7", "--jobs 2"));
    assert_ne!(alone, digests("1", "--seed 1"));
}

#[test]
fn a_time_budget_draws_more_cases() {
    let desk = Desk::new();
    let cases = |flags: &str| {
        desk.ulpwise(&format!("run argmax/ties/f32/looped --on sim32 {flags}")).ends(0, &[]);
        desk.report("ulpwise-out")["checks"][0]["cases"].as_u64().unwrap()
    };
    let once = cases("");
    assert_eq!(cases("--cases 3"), 3);
    assert_eq!(desk.report("ulpwise-out")["environment"]["most_cases"], 3);
    assert_eq!(cases(&format!("--cases {} --for 10m", once + 3)), once + 3);
}
