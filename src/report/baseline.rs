//! Baselines: TOML, with one `[[known]]` table for each accepted failure.

use super::finding::{Faults, FindingRecord};
use super::input::{self, InputError};
use super::model::Known;
use super::{CheckRecord, Environment, Report};
use crate::files::check_format;
use crate::runner::Status;
use crate::trigger::Trigger;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::path::Path;
use toml::Spanned;
use wildmatch::WildMatch;

/// Format 1 has only entries that name a check.
const FORMAT: u32 = 2;
const PREAMBLE: &str = "\
# Known failures, for `ulpwise run --baseline`. An entry excuses one fault, wherever it shows.
# `subject` and `architecture` may be globs. `flaky = true` marks what comes and goes.
";
const MAX_SEEN_IN: usize = 8;

/// One accepted failure: a fault, by `operation` and `trigger`, or else a whole `check`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    check: Option<String>,
    operation: Option<String>,
    /// A fault may have several, with commas between them.
    rule: String,
    trigger: Option<Trigger>,
    /// Checks that met the fault. When they pass, it is pointed out as fixed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    seen_in: Vec<String>,
    subject: String,
    architecture: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    flaky: bool,
    reason: String,
}

#[derive(Deserialize)]
struct Version {
    format: Option<Spanned<u32>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tables {
    #[serde(rename = "format", skip_serializing)]
    _format: Option<u32>,
    #[serde(default)]
    known: Vec<Entry>,
}

/// A subject's name without its folder, which differs from one checkout to the next.
fn short_name(subject: &str) -> &str {
    subject.rsplit('/').next().unwrap_or(subject)
}

fn glob_matches(glob: &str, name: &str) -> bool {
    WildMatch::new(glob.trim()).matches(name)
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?'])
}

impl Entry {
    fn new(environment: &Environment, status: Status, reason: String) -> Self {
        let (subject, architecture) =
            (short_name(&environment.subject).into(), environment.architecture.clone());
        Self { subject, architecture, flaky: status == Status::Flaky, reason, ..Self::default() }
    }

    /// The same subject, architecture and reason, for the fault of `finding`.
    fn for_fault(&self, finding: &FindingRecord) -> Option<Self> {
        Some(Self {
            check: None,
            operation: Some(finding.operation.clone()),
            rule: Vec::from_iter(finding.all_rules()).join(", "),
            trigger: Some(finding.parsed_trigger()?),
            seen_in: finding.checks.iter().take(MAX_SEEN_IN).cloned().collect(),
            ..self.clone()
        })
    }

    fn validate(&self) -> Result<(), String> {
        match (&self.check, &self.operation, &self.trigger) {
            (Some(name), None, None) | (None, Some(name), Some(_))
                if self.reason.trim().is_empty() =>
            {
                Err(format!(
                    "the entry for {name} has an empty reason\nhint: say why the failure is accepted"
                ))
            }
            (Some(_), None, None) | (None, Some(_), Some(_)) => Ok(()),
            _ => Err(format!(
                "an entry for the rule {} does not say what it excuses\n\
                 hint: give `operation` and `trigger`, as a finding shows them, or else `check` alone",
                self.rule
            )),
        }
    }

    fn applies_to(&self, environment: &Environment) -> bool {
        let subject = environment.subject.as_str();
        // A run on several kinds of GPU lists their architectures, and so does its baseline.
        let is_named = |own| self.architecture.split(',').any(|glob| glob_matches(glob, own));
        [subject, short_name(subject)].iter().any(|name| glob_matches(&self.subject, name))
            && environment.architecture.split(", ").any(is_named)
    }

    fn known(&self) -> Known {
        Known { reason: self.reason.clone(), flaky: self.flaky }
    }
}

fn text_of(known: Vec<Entry>) -> String {
    toml::to_string(&Tables { known, ..Tables::default() })
        .expect("entries hold only text and flags")
}

/// The table that excuses `finding`, to be pasted into a baseline.
pub(super) fn entry_text(finding: &FindingRecord, environment: &Environment) -> Option<String> {
    let entry = Entry::new(environment, finding.status(), "Why this is accepted".into());
    Some(
        text_of(vec![Entry { seen_in: Vec::new(), ..entry.for_fault(finding)? }]).trim_end().into(),
    )
}

/// Known failures and flakes, with the text of their file.
#[derive(Clone, Debug)]
pub struct Baseline {
    text: String,
    /// Where the text gives its format.
    format: Option<Range<usize>>,
    entries: Vec<Entry>,
    /// The entries that name checks: by id, and those with a glob.
    by_check: HashMap<String, Vec<usize>>,
    globs: Vec<(usize, WildMatch)>,
    faults: Faults,
}

impl Default for Baseline {
    fn default() -> Self {
        Self::parse(&format!("{PREAMBLE}format = {FORMAT}\n")).expect("it is a valid baseline")
    }
}

impl Baseline {
    /// Reads a baseline file.
    pub fn load(path: &Path) -> Result<Self, InputError> {
        input::read(path, Self::parse).map(|(baseline, _)| baseline)
    }

    fn parse(text: &str) -> Result<Self, String> {
        let explain = |error: toml::de::Error| {
            let hint = "hint: `ulpwise baseline REPORT --out FILE` writes a baseline";
            if text.trim_start().starts_with('{') {
                format!("it is JSON, and a baseline is TOML\n{hint}")
            } else {
                format!("{error}{hint}")
            }
        };
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let Version { format } = toml::from_str(text).map_err(explain)?;
        format.iter().try_for_each(|format| check_format(*format.get_ref(), FORMAT))?;
        let Tables { known: entries, .. } = toml::from_str(text).map_err(explain)?;
        let (mut by_check, mut globs, mut faults) =
            (HashMap::<_, Vec<_>>::new(), Vec::new(), Faults::default());
        for (at, entry) in entries.iter().enumerate() {
            entry.validate()?;
            match entry.check.as_deref().map(str::trim) {
                Some(glob) if is_glob(glob) => globs.push((at, WildMatch::new(glob))),
                Some(id) => by_check.entry(id.into()).or_default().push(at),
                None => {}
            }
            if let (Some(operation), Some(trigger)) = (&entry.operation, &entry.trigger) {
                faults.add(
                    at,
                    operation.trim(),
                    entry.rule.split(',').map(str::trim),
                    &trigger.to_string(),
                );
            }
        }
        let format = format.map(|format| format.span());
        Ok(Self { text: text.into(), format, entries, by_check, globs, faults })
    }

    /// The text of its file.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The positions of the entries that name `check`, whatever their rule, in order.
    fn naming(&self, check: &CheckRecord, environment: &Environment) -> Vec<usize> {
        let globs = self.globs.iter().filter(|(_, glob)| glob.matches(&check.id)).map(|(at, _)| at);
        let all = self.by_check.get(&check.id).into_iter().flatten().chain(globs).copied();
        let mut named = Vec::from_iter(all.filter(|&at| self.entries[at].applies_to(environment)));
        named.sort_unstable();
        named
    }

    /// Those of them that excuse its failure.
    fn excusing(&self, check: &CheckRecord, environment: &Environment) -> Vec<usize> {
        let mut named =
            if check.status.is_failure() { self.naming(check, environment) } else { Vec::new() };
        named.retain(|&at| self.entries[at].rule.trim() == check.rule());
        named
    }

    fn fault_of(&self, finding: &FindingRecord, environment: &Environment) -> Option<usize> {
        self.faults.covering(finding).find(|&at| self.entries[at].applies_to(environment))
    }

    /// Whether it excuses the failure of `check`, whose cases met these `findings`.
    pub fn knows(
        &self,
        check: &CheckRecord,
        findings: &[FindingRecord],
        environment: &Environment,
    ) -> bool {
        !self.excusing(check, environment).is_empty()
            || !findings.is_empty()
                && findings.iter().all(|it| self.fault_of(it, environment).is_some())
    }

    /// What the entries for this subject name, where that is none of its checks' `ids`.
    pub fn strays(&self, environment: &Environment, ids: &[String]) -> Vec<&str> {
        let known: HashSet<_> =
            ids.iter().flat_map(|id| [id, id.split('/').next().unwrap_or(id)]).collect();
        let own = self.entries.iter().filter(|entry| entry.applies_to(environment));
        let names = own.filter_map(|entry| entry.check.as_deref().or(entry.operation.as_deref()));
        let is_stray = |name: &&str| {
            let glob = is_glob(name).then(|| WildMatch::new(name));
            glob.map_or(!known.contains(name), |glob| !ids.iter().any(|id| glob.matches(id)))
        };
        names.map(str::trim).filter(is_stray).collect()
    }

    /// Marks the failures that it knows, and the passes of which it expected a failure.
    pub fn apply(&self, report: &mut Report) {
        let Report { checks, findings, environment, .. } = report;
        let faults = Vec::from_iter(findings.iter().map(|it| self.fault_of(it, environment)));
        let mut used: HashSet<_> = faults.iter().flatten().copied().collect();
        for check in checks.iter_mut() {
            let excusing = self.excusing(check, environment);
            let of_findings = check.findings.iter().map(|&number| *faults.get(number)?);
            let of_findings = of_findings.collect::<Option<Vec<_>>>().unwrap_or_default();
            check.known =
                excusing.iter().chain(&of_findings).next().map(|&at| self.entries[at].known());
            used.extend(excusing);
        }
        let is_stale = |&at: &usize| !used.contains(&at) && !self.entries[at].flaky;
        let fixed = (0..self.entries.len()).filter(is_stale).map(|at| &self.entries[at]);
        let fixed = fixed.filter(|entry| entry.applies_to(environment));
        let fixed: HashMap<_, _> =
            fixed.flat_map(|it| it.seen_in.iter().map(move |id| (id, it))).collect();
        for check in checks.iter_mut() {
            let named = || {
                self.naming(check, environment)
                    .into_iter()
                    .rfind(is_stale)
                    .map(|at| &self.entries[at])
            };
            let stale = (check.status == Status::Pass)
                .then(|| fixed.get(&check.id).copied().or_else(named));
            check.now_passes = stale.flatten().map(|entry| entry.reason.clone());
        }
        let known: HashMap<_, _> =
            checks.iter().filter_map(|it| Some((&it.id, &it.known.as_ref()?.reason))).collect();
        for (finding, fault) in findings.iter_mut().zip(faults) {
            let of_checks =
                finding.checks.iter().map(|id| known.get(id).copied()).collect::<Option<Vec<_>>>();
            let reason =
                fault.map(|at| &self.entries[at].reason).or_else(|| of_checks?.first().copied());
            (finding.known, finding.reason) = (reason.is_some(), reason.cloned());
        }
    }

    /// Appends `entries`. The text before them stays as it is, but for its format.
    fn append(&mut self, entries: Vec<Entry>) -> Result<usize, String> {
        let (mut text, count) = (self.text.clone(), entries.len());
        match self.format.clone() {
            _ if entries.iter().all(|entry| entry.check.is_some()) => {}
            Some(place) => text.replace_range(place, &FORMAT.to_string()),
            None => text.insert_str(0, &format!("format = {FORMAT}\n")),
        }
        if count > 0 {
            *self = Self::parse(&format!("{}\n\n{}", text.trim_end(), text_of(entries)))?;
        }
        Ok(count)
    }

    /// Appends an entry for each finding of `report` that has none, and says how many. A report
    /// without findings gets one for each failed check. `report` is marked as by `apply`.
    pub fn accept(&mut self, report: &mut Report, reason: Option<&str>) -> Result<usize, String> {
        let reason =
            |about: &str| reason.map_or_else(|| format!("Unexplained. {about}"), Into::into);
        self.apply(report);
        let new = report.findings.iter().filter(|finding| !finding.known);
        let faults = new.filter_map(|it| {
            Entry::new(&report.environment, it.status(), reason(&it.title)).for_fault(it)
        });
        let faults = self.append(faults.collect())?;
        self.apply(report);
        let entry = |check: &CheckRecord| Entry {
            check: Some(check.id.clone()),
            rule: check.rule().into(),
            ..Entry::new(&report.environment, check.status, reason(check.headline()))
        };
        Ok(faults + self.append(report.failures().map(entry).collect())?)
    }

    /// The entries that excuse whole checks of `report`, each with the findings that it is about.
    fn broad_entries<'a>(
        &self,
        report: &'a Report,
    ) -> BTreeMap<usize, BTreeMap<usize, &'a FindingRecord>> {
        let mut broad = BTreeMap::<_, BTreeMap<_, _>>::new();
        for check in &report.checks {
            let findings = check
                .findings
                .iter()
                .filter_map(|&number| Some((number, report.findings.get(number)?)));
            let findings = Vec::from_iter(
                findings.filter(|(_, it)| it.all_rules().any(|rule| rule == check.rule())),
            );
            for at in self
                .excusing(check, &report.environment)
                .into_iter()
                .filter(|_| !findings.is_empty())
            {
                broad.entry(at).or_default().extend(findings.iter().copied());
            }
        }
        broad
    }

    /// How many entries [`Self::narrow`] would replace.
    pub fn narrowable(&self, report: &Report) -> usize {
        self.broad_entries(report).len()
    }

    /// Turns the entries that excuse whole checks of `report` into comments, and appends entries for
    /// the faults that they are about, with the same reasons. Says how many it replaced.
    pub fn narrow(&mut self, report: &Report) -> Result<usize, String> {
        let (broad, mut text, mut tables) = (self.broad_entries(report), String::new(), 0_usize);
        for line in self.text.lines() {
            let code = line.split('#').next().unwrap_or_default().replace(char::is_whitespace, "");
            tables += usize::from(code == "[[known]]");
            let is_replaced =
                !code.is_empty() && tables.checked_sub(1).is_some_and(|at| broad.contains_key(&at));
            text.extend([if is_replaced { "# " } else { "" }, line, "\n"]);
        }
        if tables != self.entries.len() {
            return Err(
                "its entries are not all plain tables\nhint: start each with a line `[[known]]`"
                    .into(),
            );
        }
        let mut seen = HashSet::new();
        let entries = &self.entries;
        let faults = broad
            .iter()
            .flat_map(|(&at, findings)| findings.iter().map(move |it| (&entries[at], it)));
        let faults = faults.filter(|(entry, (number, _))| {
            seen.insert((**number, &entry.subject, &entry.architecture))
        });
        let faults = faults.filter_map(|(entry, (_, finding))| entry.for_fault(finding)).collect();
        let mut narrowed = Self::parse(&text)?;
        narrowed.append(faults)?;
        *self = narrowed;
        Ok(broad.len())
    }
}
