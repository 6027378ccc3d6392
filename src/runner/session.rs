//! An open subject, as the command line, the harness and bisect use it.

use super::capacity::default_slots;
use super::error::RunError;
use super::event::Event;
use super::launch::Launch;
use super::scheduler::{self, Schedule};
use super::slot::WorkerSlot;
use crate::call::{Case, Description, Step};
use crate::check::{Check, Profile};
use crate::policy::Policy;
use std::ops::ControlFlow;

/// A subject, open in a worker.
pub struct Session {
    /// What the subject says about itself.
    pub subject: Description,
    /// The departures that apply to it on this device.
    pub policy: Policy,
    /// The first worker, which also runs single cases.
    pub slot: WorkerSlot,
}

impl Session {
    /// Starts a worker and waits until it has opened the subject.
    pub fn open(launch: &Launch) -> Result<Self, RunError> {
        let mut slot = WorkerSlot::new(launch)?;
        let (subject, policy) = slot.start()?;
        Ok(Self { subject, policy, slot })
    }

    /// The subject's checks under `profile`.
    pub fn checks(&self, profile: Profile) -> Vec<Check> {
        crate::ops::checks(&self.subject.variants, profile)
    }

    /// Runs `checks`, and calls `observe` as things happen.
    ///
    /// It may return `Break` to stop the run, which is then no error. A run that stops early, for
    /// any reason, sets [`Launch::cancel`].
    pub fn run(
        &mut self,
        checks: &[Check],
        schedule: Schedule,
        mut observe: impl FnMut(Event) -> ControlFlow<()> + Send,
    ) -> Result<(), RunError> {
        let slots =
            schedule.jobs.unwrap_or_else(|| default_slots(&self.subject, schedule.profile, 1));
        scheduler::run(&mut self.slot, slots, &self.subject, checks, schedule, &mut observe)
    }

    /// The ways to put a saved case to this subject, each with the name of the variant under test:
    /// as saved, if the subject has that variant, and otherwise once for each that it has.
    pub fn bindings(&self, case: &Case) -> Vec<(String, Case)> {
        let variants = || self.subject.variants.iter();
        let is_known = |step: &Step| {
            variants()
                .any(|own| own.answers(&step.call) && Some(&own.name) == step.variant.as_ref())
        };
        let judged =
            || case.steps[case.lead_in..].iter().filter(|step| step.call.operation().is_some());
        let Some(tested) = judged().find(|step| step.variant.is_some()).or_else(|| judged().next())
        else {
            return Vec::new();
        };
        let operation = tested.call.operation_name();
        let bind = |name: &String| {
            let mut case = case.clone();
            for step in case.steps.iter_mut().filter(|step| !is_known(step)) {
                step.variant = (step.call.operation_name() == operation).then(|| name.clone());
            }
            (name.clone(), case)
        };
        let mut seen = std::collections::HashSet::new();
        let names = variants()
            .filter(|variant| variant.answers(&tested.call))
            .map(|variant| &variant.name)
            .filter(|name| seen.insert(*name));
        names
            .filter(|&name| !is_known(tested) || tested.variant.as_ref() == Some(name))
            .map(bind)
            .collect()
    }
}
