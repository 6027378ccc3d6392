//! One finding for each cause. `ULPWISE_SEEDS=10` repeats the counts on that many seeds.

use crate::{Fixture, Ran};
use rstest::rstest;
use serde_json::Value;

const ARGMAX: &str = "argmax/*/f32/*";

fn faulty() -> Fixture {
    Fixture::new(include_str!("subjects/faulty.py"))
}

fn run(fixture: &Fixture, faults: &str, arguments: &str) -> Ran {
    let mut command = fixture.command(&format!("run --jobs 1 {arguments}"));
    command.env("FAULTS", faults);
    Ran::of(command)
}

fn findings(fixture: &Fixture) -> Vec<Value> {
    fixture.report()["findings"].as_array().unwrap().clone()
}

#[rstest]
#[case("", "argmax/ties/f32", &[])]
#[case("everywhere", ARGMAX, &["n > 1 and the inputs are ordinary"])]
#[case("f16", "argmax/*/f16/* argmax/ties", &["the input is f16"])]
#[case("axis negative", ARGMAX, &["axis is not the last", "an input holds a negative value"])]
#[case("raise narrow", "argmax/infinities/f32 argmax/close", &["an infinity", "the input is f64"])]
#[case("strides nan tie size", ARGMAX, &["x is not contiguous", "a NaN", "x holds equal", "n > 256"])]
#[case("strides lost", "atomics/*/f32/*", &["index is not contiguous", "index holds equal values"])]
#[case("tail flush", "matmul/integers/f32 matmul/subnormals", &["k > 32", "a subnormal"])]
#[case("count nan", "topk/*/f32/* sort/nans", &["k > 32", "a NaN"])]
#[case("padding", "atomics/neighbour-*/f16/*", &["a special value"])]
#[case("blocks", "scaled_matmul/blocks", &["n > 128"])]
#[case("saturate", "convert/*/f32/* convert/*/f64/*", &["the result is f16"])]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn each_fault_is_one_finding(
    #[case] faults: &str,
    #[case] checks: &str,
    #[case] triggers: &[&str],
) {
    let fixture = faulty();
    for seed in 0..std::env::var("ULPWISE_SEEDS").map_or(1, |count| count.parse().unwrap()) {
        let ran = run(&fixture, faults, &format!("{checks} --seed {seed}"));
        let ran = ran.ends(i32::from(!faults.is_empty()), triggers);
        let findings = findings(&fixture);
        assert_eq!(findings.len(), triggers.len(), "{}", ran.all());
        for check in fixture.report()["checks"].as_array().unwrap() {
            let is_named = |it: &Value| it["checks"].as_array().unwrap().contains(&check["id"]);
            assert_eq!(findings.iter().any(is_named), check["status"] == "fail", "{check}");
        }
    }
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_known_fault_is_excused_everywhere_and_hides_no_other() {
    let fixture = faulty();
    run(&fixture, "tie", "argmax/ties/f32 --out old").ends(1, &["1 finding"]);
    Ran::of(fixture.command("baseline old --out known.toml")).ends(0, &["added: 1"]);
    let elsewhere = "argmax/ties/i32 argmax/signed-zeros --seed 5 --baseline known.toml";
    run(&fixture, "tie", elsewhere).ends(0, &["4 known failures"]);
    let again = "argmax/ties/f32 --baseline known.toml";
    run(&fixture, "tie size", again).ends(1, &["1 finding", "n > 256"]);
    Ran::of(fixture.command("diff old ulpwise-out")).ends(1, &["new: argmax"]);
}

#[rstest]
#[case("strides", "supports", "")]
#[case("size", "supports", "")]
#[case("axis", "supports", "")]
#[case("tie", "policy", "--policy pasted.toml")]
#[case("tie", "baseline", "--baseline pasted.toml")]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_pasted_remedy_makes_the_run_pass(
    #[case] fault: &str,
    #[case] remedy: &str,
    #[case] flags: &str,
) {
    let fixture = faulty();
    let ran = run(&fixture, fault, "argmax/ties/f32");
    let lines = findings(&fixture)[0]["remedies"][remedy].as_str().unwrap().to_owned();
    ran.ends(1, &Vec::from_iter(lines.lines()));
    fixture.write("pasted.toml", &lines);
    if flags.is_empty() {
        fixture.write_subject(&format!("{}\n{lines}", include_str!("subjects/faulty.py")));
    }
    run(&fixture, fault, &format!("argmax/ties/f32 {flags}")).ends(0, &["PASS"]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn slight_errors_on_particular_and_on_ordinary_values_are_one_finding() {
    let fixture = faulty();
    run(&fixture, "half", "softmax/dense/f16 --cases 4 --partition hash:1/1")
        .ends(1, &["1 finding"]);
    let mut report = fixture.report();
    std::fs::rename(fixture.path("ulpwise-out"), fixture.path("shard")).unwrap();
    let [mut particular, mut plain] = [0, 0].map(|at| report["findings"][at].clone());
    particular["trigger"] = "an input holds particular values".into();
    plain["trigger"] = "the inputs are ordinary".into();
    for (got, count) in [(plain["failure"]["got"].clone(), 1), ("-103.0".into(), 2)] {
        plain["failure"]["got"] = got;
        report["findings"] = vec![particular.clone(), plain.clone()].into();
        fixture.write("shard/report.json", &report.to_string());
        Ran::of(fixture.command("merge shard --out ulpwise-out")).ends(1, &["ordinary"]);
        assert_eq!(findings(&fixture).len(), count);
    }
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_check_goes_on_past_a_crash() {
    let fixture = faulty();
    // How near the size comes to 256 depends on how many workers can start in the search's time.
    let words = ["2 findings", "crashes when n > ", "when an input holds a NaN"];
    run(&fixture, "crash nan", "argmax/mixed/f32").ends(1, &words);
    let cases = fixture.check("argmax")["cases"].clone();
    run(&fixture, "", "argmax/mixed/f32").ends(0, &[]);
    assert_eq!(cases, fixture.check("argmax")["cases"]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_tuner_is_one_finding_and_the_checks_that_it_holds_up_are_named() {
    let fixture = Fixture::new(include_str!("subjects/tuner.py"));
    let checks = "argmax/nans/f32 atomics/neighbour-*/f16/* rng/mixed/f32 matmul/*/f32/*";
    let mut command = fixture.command(&format!("run --jobs 1 --timeout 2 {checks}"));
    command.env("SECOND", "0.05");
    Ran::of(command)
        .ends(1, &["7 findings", "matmul hangs", "raise --timeout", "not run to its end"]);
    assert_eq!(fixture.check("matmul/integers")["status"], "timeout");
    let last = fixture.check("matmul/positive");
    assert_eq!((&last["status"], &last["cases"]), (&"inconclusive".into(), &0.into()));
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_hang_hides_no_fault_of_the_checks_that_do_not_meet_it() {
    let fixture = Fixture::with_statement(
        "time.sleep(600 * (x.dtype.kind == 'f' and np.isnan(x).any())); assert x.size",
    );
    fixture.run("argmax/nans/f32 argmax/mixed/f32 argmax/empty/f32 --timeout 2").ends(1, &[]);
    let statuses = ["nans", "mixed", "empty"].map(|it| fixture.check(&format!("argmax/{it}")));
    assert_eq!(statuses.map(|it| it["status"].clone()), ["timeout", "inconclusive", "fail"]);
}

#[test]
#[ignore = "needs Python with ci/python-requirements.txt"]
fn a_subject_that_declines_nearly_all_does_not_pass() {
    let fixture = Fixture::with_statement("if x.size > 4: raise NotImplementedError('too big')");
    fixture.run("argmax/ties/f32").ends(4, &["% declined", "1 inconclusive", "too big"]);
}
