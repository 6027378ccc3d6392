//! The files that people edit: policies, baselines and metric files.

use crate::campaign::{Rng, campaign, refused};
use crate::capped::{Test, tests};
use crate::desk::{fixture, fixture_text, write};
use crate::mutate::{self, pick};
use crate::reports::show;
use rand::RngExt;
use std::path::Path;
use ulpwise::call::{Description, Operation};
use ulpwise::policy::Policy;
use ulpwise::report::metrics::{self, Source};
use ulpwise::report::{Baseline, Report};

pub const TESTS: &[Test] = tests![
    damaged_policies_are_refused_or_can_be_applied,
    damaged_baselines_are_refused_or_can_be_applied,
    damaged_metric_files_are_refused_or_can_be_compared,
    a_metric_file_of_millions_of_lines,
    a_refusal_does_not_quote_a_long_line_whole,
    a_file_that_never_ends,
    a_trigger_of_too_many_conditions,
    deep_nesting,
    a_newer_format,
];

fn damaged_toml(rng: &mut Rng, text: &str) -> Vec<u8> {
    let values = mutate::json(rng, &toml::from_str(text).unwrap());
    let by_value = toml::to_string(&values).ok().filter(|_| rng.random());
    let text = by_value.unwrap_or_else(|| mutate::text(rng, text));
    mutate::bytes(rng, text)
}

fn damaged_policies_are_refused_or_can_be_applied() {
    let sample = fixture_text("policy/format-1.toml");
    let subject =
        Description { subject: "subject.py".into(), device: "cpu".into(), ..Default::default() };
    campaign(2000, |rng| {
        Policy::load(&write("policy.toml", damaged_toml(rng, &sample))).map(|policy| {
            assert!(policy.departures.iter().all(|departure| !departure.reason.trim().is_empty()));
            // A worker gets it as JSON.
            assert_eq!(
                serde_json::from_value::<Policy>(serde_json::json!(policy)).unwrap(),
                policy
            );
            policy.narrowed_to(&subject).allowed(Operation::Argmax, None, "default");
        })
    });
}

fn damaged_baselines_are_refused_or_can_be_applied() {
    let samples = ["reports/baseline-1.toml", "reports/baseline-2.toml"].map(fixture_text);
    let mut report = Report::load(&write("report.json", fixture("reports/report-1.json"))).unwrap();
    campaign(1000, |rng| {
        let sample = samples[usize::from(rand::RngExt::random::<bool>(rng))].clone();
        Baseline::load(&write("baseline.toml", damaged_toml(rng, &sample))).map(|mut baseline| {
            baseline.strays(&report.environment, &["argmax/ties/f32/looped".into()]);
            if baseline.accept(&mut report, None).is_ok() {
                Baseline::load(&write("more.toml", baseline.text())).unwrap().apply(&mut report);
                assert_eq!(report.failures().count(), 0);
            }
        })
    });
}

fn damaged_metric_files_are_refused_or_can_be_compared() {
    let rows = fixture_text("reports/metrics-1.csv");
    let (sound, _) = Source::load(&write("sound.csv", &rows)).unwrap();
    campaign(1000, |rng| {
        let above =
            pick(rng, &["", "Nightly\nname,metric,value,noise (%)\n", "value,\"metric\",name\n"]);
        let text = format!("{above}{rows}").replace(',', pick(rng, &[",", ";", "\t", " | "]));
        let text = mutate::text(rng, &text);
        let wide = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let bytes = if rng.random_ratio(1, 8) { wide } else { text.into_bytes() };
        Source::load(&write("metrics.csv", mutate::bytes(rng, bytes))).map(|(source, _)| {
            for sources in [[&sound, &source], [&source, &sound]] {
                metrics::compare(String::new(), sources, Some(0.1)).iter().for_each(show);
            }
        })
    });
}

fn a_metric_file_of_millions_of_lines() {
    refused(Source::load(&write("metrics.csv", "a\n".repeat(8 << 20))), &["1000000 lines"]);
}

fn a_refusal_does_not_quote_a_long_line_whole() {
    let long = "x".repeat(500_000);
    let toml = write("long.toml", format!("format = '{long}'"));
    refused(Policy::load(&toml), &["line 1", "expected u32"]);
    refused(Baseline::load(&toml), &["line 1", "expected u32"]);
    refused(
        Source::load(&write("long.csv", format!("a,b,1\na,c,{long}"))),
        &["line 2", "not a number"],
    );
}

fn a_file_that_never_ends() {
    let endless = Path::new("/dev/zero");
    refused(Policy::load(endless), &["beyond the limit of 1048576 bytes"]);
    refused(Baseline::load(endless), &["beyond the limit of 33554432 bytes"]);
    refused(Source::load(endless), &["beyond the limit of 33554432 bytes"]);
}

fn a_trigger_of_too_many_conditions() {
    let long = Vec::from_iter((0..10_000).map(|n| format!("x{n} is set"))).join(" and ");
    let text = fixture_text("reports/baseline-2.toml").replace("n > 256", &long);
    refused(Baseline::load(&write("long.toml", text)), &["line 6", "at most 256 conditions"]);
}

fn deep_nesting() {
    let (keys, tables) = (["a"; 100_000].join("."), "{a=".repeat(100_000));
    for text in [format!("a = {}", mutate::nested()), format!("a = {tables}"), format!("[{keys}]")]
    {
        let file = write("deep.toml", text);
        refused(Policy::load(&file), &["recurs"]);
        refused(Baseline::load(&file), &["recurs"]);
    }
}

fn a_newer_format() {
    let file = write("new.toml", "format = 99\n[[novelty]]");
    refused(Policy::load(&file), &["format 99", "upgrade ulpwise"]);
    refused(Baseline::load(&file), &["format 99", "upgrade ulpwise"]);
}
