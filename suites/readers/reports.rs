//! Reports, and all that is made of them: pages, diffs, merges, fleets, baselines and CSV.

use crate::campaign::{campaign, refused};
use crate::capped::{Test, tests};
use crate::desk::{fixture_json, ulpwise, write};
use crate::mutate;
use rand::RngExt;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use ulpwise::report::fleet::{self, Fleet};
use ulpwise::report::merge::Shards;
use ulpwise::report::metrics::{self, Source};
use ulpwise::report::{self, Baseline, Comparison, Folder, Report, html, terminal};

pub const TESTS: &[Test] = tests![
    damaged_reports_are_refused_or_can_be_compared,
    damaged_shards_are_refused_or_can_be_merged,
    ids_that_claim_a_huge_matrix,
    too_many_findings,
    many_metrics_of_many_variants_make_a_page_in_proportion,
    shards_that_make_no_whole_run,
    a_file_beyond_the_limit_is_not_read,
    deep_nesting,
    a_newer_format,
];

/// The fixture, with the fields that it lacks.
fn sample() -> Value {
    let mut report = fixture_json("reports/report-1.json");
    report["stopped"] = "interrupted".into();
    report["environment"]["for_seconds"] = 1.5.into();
    let failed = &mut report["checks"][2];
    failed["unshrunk_map"] = json!({"shape": [2, 3], "wrong": 2, "grid": [".#.", "..#"]});
    (failed["rate"], failed["failed_on"]) = (json!([1, 30]), json!(["cuda-0"]));
    failed["attachments"] = json!(["cases/reproducer.cu"]);
    report
}

/// The shard `shard` of `of`, with these `checks`.
pub fn shard([shard, of]: [u64; 2], checks: Value) -> String {
    let environment = json!({"partition": {"shard": shard, "of": of}});
    json!({"format": 1, "environment": environment, "checks": checks}).to_string()
}

/// Asserts that nothing in a file became markup, or a command to the terminal.
fn assert_inert(page: &str, text: &str) {
    assert!(!page.contains("<img") && !text.contains("\u{1b}[2J"));
}

pub fn show(comparison: &Comparison) {
    for verbose in [false, true] {
        assert_inert(&html::comparison(comparison), &terminal::comparison(comparison, verbose));
    }
}

fn damaged_reports_are_refused_or_can_be_compared() {
    let sample = sample();
    let sound = write("sound.json", sample.to_string());
    let old = Report::load(&sound).unwrap();
    campaign(1000, |rng| {
        let text = mutate::json(rng, &sample).to_string();
        let path = write("report.json", mutate::bytes(rng, text));
        let (all, one) =
            (Fleet::load(&[path.clone(), sound.clone()]), Fleet::load(std::slice::from_ref(&path)));
        show(&fleet::compare(&all, Some(&one)));
        let mut new = Report::load(&path)?;
        for runs in [[&old, &new], [&new, &old]] {
            show(&report::diff(String::new(), runs, 0.1));
        }
        let source = Source::Report(new.clone().into());
        metrics::compare(String::new(), [&source; 2], None).iter().for_each(show);
        metrics::to_csv(&metrics::rows_of(&new, 0.1));
        Baseline::default().accept(&mut new, None).unwrap();
        Ok::<_, report::InputError>(())
    });
}

fn damaged_shards_are_refused_or_can_be_merged() {
    let mut sample = sample();
    sample["environment"]["partition"] = json!({"shard": 1, "of": 1});
    sample["selected"] = Value::Null;
    campaign(300, |rng| {
        let mut shard = mutate::json(rng, &sample);
        if rng.random() {
            shard = mutate::json(rng, &shard);
        }
        let shards = Shards::load(&[write("shard/report.json", shard.to_string())])?;
        let out = Folder::claim(Path::new("out")).unwrap();
        let (report, _) = shards.join(&out).unwrap();
        let page = std::fs::read_to_string(out.finish(&report).unwrap()).unwrap();
        assert_inert(&page, &terminal::summary(&report, out.path(), rng.random()));
        assert_eq!(Report::load(out.path()).unwrap().checks, report.checks);
        Ok::<_, String>(())
    });
}

fn ids_that_claim_a_huge_matrix() {
    let checks = (0..20_000).map(|n| json!({"id": format!("{n}/family/{n}/v"), "status": "pass"}));
    write("shard.json", shard([1, 1], checks.collect()));
    refused(ulpwise("merge shard.json --out out"), &["256 operations or dtypes"]);
    let long = json!([{"id": format!("rng/range/f32/{}", "v".repeat(1 << 20)), "status": "pass"}]);
    refused(Report::load(&write("long.json", shard([1, 1], long))), &["4096 bytes"]);
}

fn too_many_findings() {
    let mut report = sample();
    let finding = |n| json!({"operation": "sum", "trigger": format!("x{n} is set")});
    report["findings"] = (0..1025).map(finding).collect();
    refused(Report::load(&write("report.json", report.to_string())), &["1025 findings of sum"]);
}

fn many_metrics_of_many_variants_make_a_page_in_proportion() {
    let metric = json!({"count": 1, "max": 1.0, "mean": 1.0, "by_size": [{"size": 1, "max": 1.0}]});
    let check = |n| json!({"id": format!("expm/a/f32/{n}"), "status": "pass", "metrics": {format!("{n}"): metric}});
    write("shard.json", shard([1, 1], (0..1000).map(check).collect()));
    ulpwise("merge shard.json --out out").unwrap();
    assert!(std::fs::metadata("out/report.html").unwrap().len() < 1000 * 4096);
}

fn shards_that_make_no_whole_run() {
    let merged = |shares: &[[u64; 2]]| {
        let checks = json!([{"id": "rng/range/f32/default", "status": "pass"}]);
        let file =
            |&share: &[u64; 2]| write(format!("{}.json", share[0]), shard(share, checks.clone()));
        Shards::load(&shares.iter().map(file).collect::<Vec<PathBuf>>())
    };
    refused(merged(&[[5, 0]]), &["not a shard"]);
    refused(merged(&[[1, u64::MAX]]), &["shards are missing"]);
    refused(merged(&[[1, 2], [2, 2]]), &["two records of rng/range"]);
}

fn a_file_beyond_the_limit_is_not_read() {
    std::fs::File::create("sparse").unwrap().set_len(1 << 30).unwrap();
    for file in ["sparse", "/dev/zero"] {
        refused(Report::load(Path::new(file)), &["beyond the limit of 33554432 bytes"]);
    }
}

fn deep_nesting() {
    let witness = format!(r#"{{"test": "form", "shape": {}}}"#, mutate::nested());
    let text = sample().to_string().replacen(
        r#""witness":"#,
        &format!(r#""witness":{witness},"later":"#),
        1,
    );
    refused(Report::load(&write("report.json", text)), &["recursion limit"]);
    // A field that a later release may add is passed over, however deep.
    let text =
        sample().to_string().replacen('{', &format!(r#"{{"later":{},"#, mutate::nested()), 1);
    assert_eq!(Report::load(&write("report.json", text)).unwrap().checks.len(), 5);
}

fn a_newer_format() {
    write("new.json", r#"{"format": 2, "checks": "of a new kind"}"#);
    for command in ["diff new.json", "merge --out out", "fleet", "baseline", "export"] {
        refused(ulpwise(&format!("{command} new.json")), &["format 2", "upgrade ulpwise"]);
    }
}
