//! A failure from end to end: shown, shrunk, saved and replayed.

use crate::Desk;
use rstest::rstest;
use serde_json::Value;

/// Runs to a failure, and returns the records of the checks that failed.
fn failing(desk: &Desk, arguments: &str) -> Vec<Value> {
    desk.ulpwise(&format!("run {arguments}")).ends(1, &["replay"]);
    let mut checks = desk.report("ulpwise-out")["checks"].as_array().unwrap().clone();
    checks.retain(|check| check.get("case_file").is_some());
    checks
}

fn replay_arguments(check: &Value) -> &str {
    check["replay"].as_str().unwrap().strip_prefix("ulpwise ").unwrap()
}

#[test]
fn a_failure_shows_its_evidence_and_replays_only_with_the_fault() {
    let desk = Desk::new();
    let checks = failing(&desk, "argmax/ties/f16/looped --on sim32 --fault argmax-later-tie-wave");
    desk.ulpwise(replay_arguments(&checks[0])).ends(1, &["later-tie", "where", "expected", "got"]);
    let file = checks[0]["case_file"].as_str().unwrap();
    desk.ulpwise(&format!("replay ulpwise-out/{file} --on sim32")).ends(0, &["PASS looped"]);
}

#[rstest]
#[case("thread", 2)]
#[case("wave", 2)]
#[case("block", 2)]
#[case("loop", 2)]
#[ignore = "compiles a kernel for each stage"]
fn a_later_tie_shrinks_to_the_fewest_elements_of_its_stage(
    #[case] stage: &str,
    #[case] fewest: u64,
) {
    let checks = failing(
        &Desk::new(),
        &format!("argmax/ties/f32/looped --on sim32 --fault argmax-later-tie-{stage}"),
    );
    assert_eq!(checks[0]["elements"], fewest);
}

#[test]
#[ignore = "compiles a kernel for each chip"]
fn a_shuffle_of_32_lanes_fails_on_64_only() {
    let desk = Desk::new();
    desk.ulpwise("run argmax --on sim32 --fault argmax-shuffle-32-lanes").ends(0, &[]);
    failing(&desk, "argmax --on sim64 --fault argmax-shuffle-32-lanes --fail-fast");
}

#[test]
fn a_crash_costs_one_check_and_its_case_is_saved() {
    let desk = Desk::new();
    let checks = failing(
        &desk,
        "argmax/ties/f32/looped atomics/single/f32/native --on sim32 --fault argmax-wild-pointer",
    );
    assert_eq!(
        checks.iter().map(|check| check["status"].as_str().unwrap()).collect::<Vec<_>>(),
        ["crash"]
    );
    assert_eq!(desk.report("ulpwise-out")["checks"][1]["status"], "pass");
    desk.ulpwise(replay_arguments(&checks[0])).ends(1, &["crash"]);
}

/// At a GPU's pace a worker runs several checks before the first is judged.
#[rstest]
#[case::crash("argmax-wild-pointer", "argmin/limits/f32/looped", "crash")]
#[case::wrong("argmax-later-tie-wave", "argmin/ties/f32/looped", "fail")]
fn among_checks_that_run_together_only_the_culprit_is_blamed(
    #[case] fault: &str,
    #[case] culprit: &str,
    #[case] status: &str,
) {
    let desk = Desk::new();
    let run = |arguments: &str, code| {
        let command = format!("run --on sim32 --cases 40 --fault {fault} {arguments}");
        desk.ulpwise_with(&[("ULPWISE_PACE", "batched")], &command).ends(code, &[]);
        let mut checks = desk.report("ulpwise-out")["checks"].as_array().unwrap().clone();
        checks.retain(|check| check["status"] != "skip");
        let verdict = |check: &Value| {
            ["id", "status", "cases", "output_digest"].map(|key| check[key].clone())
        };
        checks.iter().map(verdict).collect::<Vec<_>>()
    };
    // An empty result launches nothing, so those checks come before the culprit and pass.
    let others = "argmax/empty/f32 atomics/single/f32/native matmul/integers/f32/tiled";
    let (alone, together) = (run(others, 0), run(&format!("{others} {culprit}"), 1));
    let (blamed, rest): (Vec<_>, Vec<_>) = together.into_iter().partition(|[id, ..]| id == culprit);
    assert_eq!((blamed[0][1].as_str(), rest), (Some(status), alone));
}

#[test]
fn ctrl_c_keeps_what_has_ended_of_checks_that_run_together() {
    const CTRL_C: &str = r#"
        extern "C" int kill(int, int), getppid(), pause();
        DEVICE void ctrl_c(const Draw&, Block) { kill(getppid(), 2); pause(); }
        KERNEL(fill_f64, MOST_THREADS, Draw, ctrl_c)"#;
    let desk = Desk::new();
    let edited = include_str!("../../kernels/rng.cu")
        .replace("KERNEL(fill_f64, MOST_THREADS, Draw, fill<f64>)", CTRL_C);
    std::fs::create_dir(desk.path().join("edited")).unwrap();
    std::fs::write(desk.path().join("edited/rng.cu"), edited).unwrap();
    let command = "run argmax/ties/f* rng/range/f64 --on sim32 --cases 20 --kernels edited";
    desk.ulpwise_with(&[("ULPWISE_PACE", "batched")], command).ends(130, &[]);
    let report = desk.report("ulpwise-out");
    assert_eq!(report["complete"], false);
    assert_eq!(report["checks"][0]["status"], "pass");
}

#[test]
fn a_failure_that_takes_two_calls_is_saved_and_replays() {
    let desk = Desk::new();
    let checks =
        failing(&desk, "'expm/*/tf32/*' --on sim32 --fail-fast --fault expm-switch-left-off");
    let calls = checks[0]["calls"].to_string();
    assert!(calls.contains("matrix_exp(") && calls.contains("matmul("), "{calls}");
    desk.ulpwise(replay_arguments(&checks[0])).ends(1, &["matrix_exp("]);
}

#[test]
fn an_edited_header_that_does_not_compile_ends_the_run() {
    let desk = Desk::new();
    std::fs::create_dir(desk.path().join("edited")).unwrap();
    desk.write("edited/reduce.h", "#error a typo");
    desk.ulpwise("run sum/dense/f32 --on sim32 --kernels edited").ends(3, &["a typo"]);
}

#[test]
#[ignore = "slow"]
fn the_screens_compile_does_not_count_against_the_time_limit() {
    let compiler = "case {src} in *screen*) sleep 21;; esac; \
                    c++ -std=c++17 -shared -fPIC -fno-strict-aliasing {src} -o {out}";
    let run = "run argmax/screened/f32/looped --on sim32 --cases 4 --timeout 20";
    Desk::new().ulpwise(&format!("{run} --compiler '{compiler}'")).ends(0, &["1 passed"]);
}
