//! Real runs, on the simulator.

use crate::Shelf;

const RUN: &str = "ulpwise run argmax/ties/f32 argmax/nans/f32 argmax/close/f32 argmax/limits/f32";
const FAULT: &str = "--fault argmax-later-tie-wave";

#[test]
fn a_fault_is_a_regression_until_a_baseline_knows_it() {
    let shelf = Shelf::new();
    shelf.expect(&format!("NVIDIA_TF32_OVERRIDE=0 CUBLAS_TOKEN=hush {RUN} --out old"), 0, &[]);
    shelf.expect("cat old/*.*", 0, &["NVIDIA_TF32_OVERRIDE", "!hush"]);
    shelf.expect(&format!("{RUN} {FAULT} --out new"), 1, &[]);
    shelf.expect("ulpwise diff old new", 1, &["REGRESSION", "later-tie", "argmax-later-tie-wave"]);
    shelf.expect("ulpwise baseline new --out known.toml --reason planted", 0, &[]);
    let known = format!("{RUN} --baseline known.toml --fail-fast --out new");
    shelf.expect(&format!("{known} {FAULT}"), 0, &["Known failures", "planted", "PASS"]);
    shelf.expect("cat new/junit.xml", 0, &["known failure: planted", "!<failure"]);
    shelf.expect(&known, 0, &["now passing", "argmax/ties/f32/looped"]);
    shelf.expect("ulpwise diff old new && ls new/cases", 0, &["NO CHANGE", "!safetensors"]);
}

#[test]
fn three_shards_give_the_verdicts_and_digests_of_one_run() {
    let shelf = Shelf::new();
    let shards = format!("for n in 1 2 3; do {RUN} {FAULT} --partition hash:$n/3 --out $n; done");
    shelf.expect(
        &format!("{RUN} {FAULT} --out whole; {shards}; ulpwise merge 1 2 3 --out all"),
        1,
        &[],
    );
    let [whole, merged] = ["whole", "all"].map(|name| shelf.report(name));
    assert_eq!((&whole.traits, &whole.selected), (&merged.traits, &merged.selected));
    for check in &whole.checks {
        let twin = merged.checks.iter().find(|twin| twin.id == check.id).unwrap();
        assert_eq!((twin.status, &twin.output_digest), (check.status, &check.output_digest));
    }
    let replay = merged.failures().next().unwrap().replay.clone().unwrap();
    shelf.expect(&format!("rm -r 1 2 3; {replay}"), 1, &["later-tie"]);
}

#[test]
fn each_device_has_a_folder_and_the_top_one_speaks_for_all() {
    let shelf = Shelf::new();
    let run = "ulpwise run argmax/unique/f32/looped --out out";
    shelf.expect(
        &format!("{run} --on sim:all --fault argmax-shuffle-32-lanes"),
        1,
        &["fleet.html"],
    );
    assert_eq!(shelf.report("out/sim-sm_90").failures().count(), 0);
    let failure = shelf.report("out").failures().next().unwrap().clone();
    assert!(failure.failed_on.contains(&"sim-gfx942".into()));
    assert!(shelf.at("out").join(failure.case_file.unwrap()).exists());
    shelf.expect("ulpwise fleet out", 1, &["gfx942", "sm_90"]);
    shelf.expect(&format!("{run} >/dev/null; ls out"), 0, &["report.json", "!sim-", "!fleet"]);
}

#[test]
fn what_is_required_and_absent_is_exit_3() {
    let shelf = Shelf::new();
    shelf.expect(&format!("{RUN} --require gpus=999"), 3, &["999 required"]);
    shelf.expect(&format!("{RUN} --require vendor-blas"), 3, &["vendor-blas is required"]);
    shelf.expect(&format!("{RUN} --require gpus"), 2, &["gpus=N"]);
}
