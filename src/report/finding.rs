//! A finding as report.json holds it, and the grouping of sightings into one for each cause.

use super::evidence::Evidence;
use crate::call::{Failure, Operation};
use crate::policy::Behaviour;
use crate::runner::{CheckResult, Finding, Status};
use crate::trigger::{Feature, Symptom, Trigger, is_slight};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The operation in the ids of a burn's phases.
pub(super) const BURN: &str = "burn";
/// A symptom that shows with one trigger in this many separate dtypes or variants has one cause.
const MIN_SCOPES_OF_ONE_CAUSE: usize = 3;

/// One cause of failures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FindingRecord {
    /// What goes wrong and when, in one sentence.
    pub title: String,
    /// The operation, as in a check's id.
    pub operation: String,
    /// The rule that the smallest case breaks.
    pub rule: String,
    /// Every rule that it made a case break.
    pub rules: BTreeSet<String>,
    /// What an input needs for it to show.
    pub trigger: String,
    /// The ids of the checks that met it.
    pub checks: Vec<String>,
    /// Whether the baseline knows it, so that it does not fail the run.
    pub known: bool,
    /// The baseline's reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What to paste where, if the fault is not to be fixed now.
    pub remedies: Remedies,
    /// The smallest case.
    #[serde(flatten)]
    pub evidence: Evidence,
    /// A departure under which that case would pass.
    #[serde(skip)]
    pub(super) departure: Option<Behaviour>,
}

/// Lines to paste.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Remedies {
    /// For a Python subject that is not meant to take such inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supports: Option<String>,
    /// For a policy file, if the subject documents the behaviour.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// For a baseline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<String>,
}

fn title(operation: &str, symptom: &Symptom, trigger: &Trigger) -> String {
    let signatures = Operation::named(operation).map(Operation::signatures);
    let function = if let Some([only]) = signatures { only.function } else { operation };
    let what = match symptom.rule.as_str() {
        Failure::CRASH => "crashes".into(),
        Failure::TIMEOUT => "hangs".into(),
        "raised" if symptom.exception.is_empty() => "raises an error".into(),
        "raised" => format!("raises {}", symptom.exception),
        "guard-overwritten" => "writes outside its tensors".into(),
        "input-changed" => "changes an input".into(),
        rule => format!("returns a wrong result ({rule})"),
    };
    format!("{function} {what}{}", trigger.clause())
}

impl FindingRecord {
    /// The findings that one check met, in its order, naming no files yet.
    pub fn all_of(result: &CheckResult) -> Vec<Self> {
        result
            .findings
            .iter()
            .map(|(finding, rules)| Self::new(finding, &result.id, rules))
            .collect()
    }

    fn new(finding: &Finding, id: &str, rules: &BTreeSet<String>) -> Self {
        let (Finding { cause, example, departures }, operation) =
            (finding, &finding.cause.operation);
        let rule = example.failure.rule.clone();
        Self {
            title: title(operation, &Symptom::of(&example.failure), &cause.trigger),
            operation: operation.into(),
            rules: rules.iter().cloned().chain([rule.clone()]).collect(),
            rule,
            trigger: cause.trigger.to_string(),
            checks: vec![id.into()],
            evidence: Evidence::new(example),
            departure: departures.first().copied(),
            ..Self::default()
        }
    }

    /// A failure in the phase `id` of a burn: `what` went wrong. Those with one `culprit`, such as
    /// "on SM 3", become one finding.
    pub(crate) fn of_burn(id: &str, what: &str, culprit: Option<String>, failure: Failure) -> Self {
        let trigger = culprit.unwrap_or_else(|| format!("in {id}"));
        Self {
            title: format!("{what} {trigger}"),
            operation: BURN.into(),
            rule: failure.rule.clone(),
            rules: [failure.rule.clone()].into(),
            trigger,
            checks: vec![id.into()],
            evidence: Evidence { failure: Some(failure), ..Evidence::default() },
            ..Self::default()
        }
    }

    /// The status of a check that fails so.
    pub(super) fn status(&self) -> Status {
        let status = |failure| Status::of_failure(failure, self.evidence.rate.is_some());
        self.evidence.failure.as_ref().map_or(Status::Fail, status)
    }

    /// `None` for a trigger from a later release.
    pub(super) fn parsed_trigger(&self) -> Option<Trigger> {
        self.trigger.clone().try_into().ok()
    }

    fn is_slight(&self) -> bool {
        self.evidence.failure.as_ref().is_some_and(is_slight)
    }

    pub(super) fn all_rules(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.rule)
            .chain(self.rules.iter().filter(|it| **it != self.rule))
            .map(String::as_str)
    }

    /// Adds the checks of `other`, which has the same cause. If its case `is_as_telling`, the smaller
    /// of the two is kept.
    fn absorb(&mut self, mut other: Self, is_as_telling: bool) {
        let size = |it: &Self| (it.evidence.attachments.is_empty(), it.evidence.elements);
        if is_as_telling && size(&other) < size(self) {
            std::mem::swap(&mut self.evidence, &mut other.evidence);
            (self.rule, self.title, self.departure) = (other.rule, other.title, other.departure);
        }
        self.checks.append(&mut other.checks);
        self.rules.append(&mut other.rules);
        self.evidence.failed_on.append(&mut other.evidence.failed_on);
        self.known &= other.known;
        self.reason = self.reason.take().filter(|_| self.known);
    }
}

/// A finding, with what decides whether another has the same cause.
struct Sighting {
    record: FindingRecord,
    trigger: Trigger,
    symptom: Symptom,
    /// How many sightings in separate dtypes or variants it has absorbed, itself included.
    scopes: usize,
}

impl Sighting {
    /// The trigger of both together, if they may have one cause, dtypes and variants aside.
    fn merged_trigger(&self, other: &Self) -> Option<Trigger> {
        let widened = || {
            let both = self.symptom.shows_on_any_special() && other.symptom.shows_on_any_special();
            both.then(|| self.trigger.with_any_special().merged(&other.trigger.with_any_special()))?
        };
        // A kernel that is slightly off on most values is so on some particular ones too.
        let imprecise = |plain: &Self, particular: &Self| {
            let are_slight = plain.record.is_slight() && particular.record.is_slight();
            (are_slight && plain.trigger.shares_scope(&particular.trigger)).then_some(())?;
            plain.trigger.merged(&particular.trigger.on_inputs_of(&plain.trigger)?)
        };
        let merged = (self.trigger.merged(&other.trigger).or_else(widened))
            .or_else(|| imprecise(self, other).or_else(|| imprecise(other, self)));
        merged.filter(|it| it.unites(&self.symptom, &other.symptom))
    }

    fn absorb(&mut self, mut other: Self) {
        let Some(trigger) = self.merged_trigger(&other) else { unreachable!("it was tried") };
        let is_apart = !self.trigger.shares_scope(&other.trigger);
        let scopes =
            if is_apart { self.scopes + other.scopes } else { self.scopes.max(other.scopes) };
        // The case to show is the one that needs least.
        let own = self.trigger.core();
        if own != trigger.core() && !own.covers(&other.trigger.core()) {
            std::mem::swap(self, &mut other);
        }
        let needs_as_much = other.trigger.core().covers(&self.trigger.core());
        // Lines that were made for a narrower trigger would not be enough.
        if trigger != self.trigger {
            self.record.remedies = if trigger == other.trigger {
                other.record.remedies.clone()
            } else {
                Remedies::default()
            };
        }
        self.record.absorb(other.record, needs_as_much);
        // No departure is about all special values.
        self.record.departure.take_if(|_| trigger.has(Feature::Special));
        self.scopes = scopes;
        self.symptom = self.record.evidence.failure.as_ref().map_or(other.symptom, Symptom::of);
        self.record.title = title(&self.record.operation, &self.symptom, &trigger);
        (self.record.trigger, self.trigger) = (trigger.to_string(), trigger);
    }
}

/// Two of `sightings` that have one cause, the earlier one first.
fn same_cause(sightings: &[Sighting]) -> Option<(usize, usize)> {
    let alike = |one: usize| {
        let fits = move |&other: &usize| sightings[one].merged_trigger(&sightings[other]).is_some();
        (one + 1..sightings.len()).filter(fits).map(move |other| (one, other))
    };
    let overlap = |&(one, other): &(usize, usize)| {
        sightings[one].trigger.shares_scope(&sightings[other].trigger)
    };
    let is_widespread = |&one: &usize| {
        let others: usize = alike(one).map(|(_, other)| sightings[other].scopes).sum();
        others > 0 && others + sightings[one].scopes >= MIN_SCOPES_OF_ONE_CAUSE
    };
    let all = 0..sightings.len();
    all.clone()
        .flat_map(alike)
        .find(overlap)
        .or_else(|| alike(all.clone().find(is_widespread)?).next())
}

/// One finding for each cause, from the findings of single checks, shards or GPUs.
pub(super) fn group(findings: Vec<FindingRecord>) -> Vec<FindingRecord> {
    let mut distinct = BTreeMap::<_, FindingRecord>::new();
    for finding in findings {
        let symptom = finding.evidence.failure.as_ref().map(Symptom::of);
        let exception = symptom.map(|it| it.exception);
        let key =
            (finding.operation.clone(), finding.trigger.clone(), finding.rule.clone(), exception);
        match distinct.get_mut(&key) {
            Some(earlier) => earlier.absorb(finding, true),
            None => drop(distinct.insert(key, finding)),
        }
    }
    let (mut by_operation, mut grouped) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for record in distinct.into_values() {
        match record.parsed_trigger().zip(record.evidence.failure.as_ref().map(Symptom::of)) {
            Some((trigger, symptom)) => by_operation
                .entry(record.operation.clone())
                .or_default()
                .push(Sighting { record, trigger, symptom, scopes: 1 }),
            None => grouped.push(record),
        }
    }
    for mut sightings in by_operation.into_values() {
        while let Some((one, other)) = same_cause(&sightings) {
            let other = sightings.remove(other);
            sightings[one].absorb(other);
        }
        grouped.extend(sightings.into_iter().map(|sighting| sighting.record));
    }
    for FindingRecord { checks, evidence, .. } in &mut grouped {
        for names in [checks, &mut evidence.failed_on] {
            names.sort();
            names.dedup();
        }
    }
    grouped
}

/// Faults that a baseline or an earlier run knows, by position, for looking findings up.
#[derive(Clone, Debug, Default)]
pub(super) struct Faults {
    rules: HashMap<usize, Vec<String>>,
    by_text: HashMap<(String, String), Vec<usize>>,
    by_operation: HashMap<String, Vec<(usize, Trigger)>>,
}

impl Faults {
    pub fn add<'a>(
        &mut self,
        at: usize,
        operation: &str,
        rules: impl Iterator<Item = &'a str>,
        trigger: &str,
    ) {
        self.rules.insert(at, rules.map(Into::into).collect());
        self.by_text.entry((operation.into(), trigger.into())).or_default().push(at);
        let parsed = Trigger::try_from(trigger.to_owned()).ok().map(|trigger| (at, trigger));
        self.by_operation.entry(operation.into()).or_default().extend(parsed);
    }

    /// Those that share a rule with `finding`, and whose trigger holds wherever its own does.
    /// Equal triggers come first, and cost no search.
    pub fn covering(&self, finding: &FindingRecord) -> impl Iterator<Item = usize> {
        let equal = self.by_text.get(&(finding.operation.clone(), finding.trigger.clone()));
        let (own, faults) = (finding.parsed_trigger(), self.by_operation.get(&finding.operation));
        let is_slight = finding.is_slight();
        let covers = move |fault: &Trigger| {
            let own = own.as_ref()?;
            Some(
                fault.covers(own.on_inputs_of(fault).filter(|_| is_slight).as_ref().unwrap_or(own)),
            )
        };
        let wider = faults.into_iter().flatten().filter(move |(_, it)| covers(it) == Some(true));
        let all = equal.into_iter().flatten().copied().chain(wider.map(|&(at, _)| at));
        all.filter(|at| finding.all_rules().any(|rule| self.rules[at].iter().any(|it| it == rule)))
    }
}
