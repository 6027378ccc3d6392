//! The odd ones among the reports of many GPUs.

mod roster;
mod vote;

pub use roster::Roster;

use super::Conclusion;
use super::findings::{Findings, Table, Tone, Verdict, plural};
use crate::runner::Status;
use roster::Member;
use std::collections::BTreeMap;
use vote::{Dissent, Group, Topic};

/// How a group differs from the usual: for each topic a count, and the first instance.
fn oddity(dissents: &[Dissent<'_>]) -> String {
    let topics = dissents.chunk_by(|a, b| a.question.topic == b.question.topic).map(|same| {
        let Dissent { question, answer, usual } = same[0];
        let (name, checks) = (question.name, plural(same.len(), "check"));
        let usual = usual.map_or("no majority".into(), |usual| format!("usually {usual}"));
        match question.topic {
            Topic::Verdict => format!("another verdict in {checks} ({name}: {answer}, {usual})"),
            Topic::Bits => format!("other bits in {checks} ({name}: {answer}, {usual})"),
            Topic::Cases => format!("not comparable in {checks}, which ran other cases"),
            Topic::Trait => {
                format!("{} ({name}: {answer}, {usual})", plural(same.len(), "other trait"))
            }
        }
    });
    topics.reduce(|all, next| format!("{all}; {next}")).unwrap_or_default()
}

/// The report, the host and the GPU.
fn whereabouts(Member { path, environment, .. }: &Member) -> [String; 3] {
    let gpu = format!("{} {}", environment.device, environment.uuid().unwrap_or_default());
    [path.display().to_string(), environment.host.clone(), gpu.trim_end().into()]
}

/// The rows of the tables on groups and outliers.
#[derive(Default)]
struct Rows {
    groups: Vec<[String; 4]>,
    outliers: Vec<[String; 5]>,
}

impl Rows {
    fn add(&mut self, model: &str, groups: &[Group<'_>]) {
        let typical = &groups[0].members[0].environment;
        for Group { dissents, members } in groups {
            let number = (self.groups.len() + 1).to_string();
            let results = match oddity(dissents) {
                odd if !odd.is_empty() => odd,
                _ if groups.len() > 1 => "the usual".into(),
                _ if members.len() > 1 => "all agree".into(),
                _ => "alone, so compared with none".into(),
            };
            self.groups.push([number.clone(), model.into(), members.len().to_string(), results]);
            for member in members.iter().filter(|_| !dissents.is_empty()) {
                let differences = member.environment.differences(typical);
                let telling = differences
                    .iter()
                    .filter(|each| each.is_of_the_stack() || each.is_of_firmware());
                let telling: Vec<_> = telling.map(ToString::to_string).collect();
                let [report, host, gpu] = whereabouts(member);
                self.outliers.push([report, host, gpu, number.clone(), telling.join("; ")]);
            }
        }
    }
}

/// Each failure that no baseline knows, with the number of GPUs that have it.
fn failures(members: &[Member]) -> Table {
    let mut counts = BTreeMap::<_, usize>::new();
    for member in members {
        let lines = member.results.checks.iter();
        for line in lines.filter(|line| line.status.is_failure() && line.known.is_none()) {
            *counts
                .entry([&line.id, vote::verdict(line), member.environment.model()])
                .or_default() += 1;
        }
    }
    let rows = counts.into_iter().map(|([check, rule, model], count)| {
        [check.into(), rule.into(), model.into(), count.to_string()]
    });
    Table::new("Failures", Tone::Bad, ["check", "rule", "model", "GPUs"], rows)
}

/// The runs that say nothing of their GPU, or not all.
fn unfinished(roster: &Roster) -> Table {
    let unreadable = roster
        .unreadable
        .iter()
        .map(|error| [error.name.clone(), error.problem.lines().next().unwrap_or_default().into()]);
    let stopped = roster.members.iter().filter_map(|member| {
        let is_judged =
            |line: &roster::Line| line.status == Status::Pass || line.status.is_failure();
        let problem = match &member.stopped {
            Some(why) => format!("incomplete: {why}"),
            None if member.results.checks.iter().any(is_judged) => return None,
            None => "nothing was judged".into(),
        };
        Some([member.path.display().to_string(), problem])
    });
    Table::new("Unfinished runs", Tone::Bad, ["report", "problem"], unreadable.chain(stopped))
}

/// Groups the GPUs of `roster`, and names the odd ones and those that only `earlier` has.
pub fn survey(roster: &Roster, earlier: Option<&Roster>) -> Findings {
    let mut models = BTreeMap::<_, Vec<_>>::new();
    for member in &roster.members {
        let environment = &member.environment;
        models
            .entry(format!("{} on {}", environment.subject, environment.model()))
            .or_default()
            .push(member);
    }
    let mut rows = Rows::default();
    models.iter().for_each(|(model, members)| rows.add(model, &vote::groups(members)));
    let only_in = |title, tone, sets: Option<(&Roster, &Roster)>| {
        let members = sets.into_iter().flat_map(|(one, other)| one.without(other));
        Table::new(title, tone, ["report", "host", "GPU"], members.map(whereabouts))
    };
    let columns = ["report", "host", "GPU", "group", "its stack against the usual"];
    let problems = [
        (Table::new("Outliers", Tone::Bad, columns, rows.outliers), "outlier"),
        (only_in("Missing", Tone::Bad, earlier.map(|earlier| (earlier, roster))), "missing GPU"),
        (unfinished(roster), "unfinished run"),
        (failures(&roster.members), "failing check"),
    ];
    let mut sentence = format!(
        "{} in {}",
        plural(roster.members.len(), "GPU"),
        plural(rows.groups.len(), "group")
    );
    let mut conclusion = Conclusion::Passed;
    for (table, word) in problems.iter().filter(|(table, _)| !table.rows.is_empty()) {
        sentence += &format!(", {}", plural(table.rows.len(), word));
        conclusion = Conclusion::Failed;
    }
    let mut verdict = Verdict::new(conclusion, ["PASS", "FAIL"], sentence);
    if roster.members.iter().any(|member| member.environment.for_seconds.is_some()) {
        let remark = "Under --for, bits are compared only where GPUs ran the same number of cases.";
        verdict.remarks.push(remark.into());
    }
    let groups =
        Table::new("Groups", Tone::Plain, ["group", "model", "GPUs", "results"], rows.groups);
    let added = only_in("New", Tone::Plain, earlier.map(|earlier| (roster, earlier)));
    let tables =
        [groups.short()].into_iter().chain(problems.map(|(table, _)| table)).chain([added]);
    Findings { conclusion, title: "Fleet".into(), verdict, tables: tables.collect() }
}
