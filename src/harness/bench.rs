//! What all the tests of one process share, and how a check's result becomes a test's.

use super::settings;
use crate::call::Variant;
use crate::check::{Check, Profile, Tally};
use crate::report::{Baseline, CheckRecord, Environment, Folder, terminal};
use crate::runner::{CheckResult, Launch, RunError, Session, Status};
use crate::subject::{SubjectOptions, functions};
use libtest_mimic::{Completion, Failed};
use std::collections::HashMap;

/// Opens the subject when it is first needed, so that a listing need not.
pub(super) struct Bench {
    options: SubjectOptions,
    profile: Profile,
    baseline: Baseline,
    /// The checks that will run, so that the subject can compile for all at once.
    pub selected: Vec<Check>,
    opened: Option<Result<Opened, RunError>>,
}

struct Opened {
    session: Session,
    environment: Environment,
    /// By id. The device decides which of a catalogue's checks exist, and what they declare.
    checks: HashMap<String, Check>,
}

impl Opened {
    fn new(options: &SubjectOptions, profile: Profile) -> Result<Self, RunError> {
        let session = Session::open(&Launch::new(options.clone()))?;
        let environment = Environment {
            seed: options.seed,
            profile,
            ..Environment::new(&session.subject, &session.policy)
        };
        let checks = session.checks(profile).into_iter().map(|check| (check.id(), check)).collect();
        Ok(Self { session, environment, checks })
    }

    /// Says what is tested, and lets the subject compile.
    fn prepare(mut self, selected: &[Check]) -> Result<Self, RunError> {
        eprintln!("\n{}", terminal::heading(&self.environment));
        self.session.subject.notices.iter().for_each(|notice| eprintln!("note: {notice}"));
        self.session.lane.prepare(selected)?;
        Ok(self)
    }

    /// Saves a failure in a folder of its own, since nextest runs tests side by side, and describes it.
    fn explain(&self, result: &CheckResult, options: &SubjectOptions) -> String {
        let device = &self.session.subject.device;
        let path = settings::out().join("tests").join(result.id.replace('/', "_"));
        let flags = settings::replay_flags(options, device);
        match Folder::claim(&path).and_then(|folder| folder.record(result, &flags)) {
            Ok(mut record) => {
                // The command line cannot open a crate's own functions.
                if device == functions::DEVICE {
                    record.replay = Some(self.test_command(&result.id));
                    record.attachments.extend(record.case_file.clone());
                }
                terminal::failed_check(&record, &path)
            }
            Err(error) => {
                format!("{}{error}", terminal::failed_check(&CheckRecord::new(result), &path))
            }
        }
    }

    /// The command that puts the same cases to check `id` again.
    fn test_command(&self, id: &str) -> String {
        let Environment { seed, profile, .. } = self.environment;
        let unusual = profile != Profile::default();
        let profile = unusual.then(|| format!("ULPWISE_PROFILE={} ", profile.name()));
        format!("{}ULPWISE_SEED={seed} cargo test -- --exact {id}", profile.unwrap_or_default())
    }
}

impl Bench {
    pub fn new(options: SubjectOptions, profile: Profile, baseline: Baseline) -> Self {
        Self { options, profile, baseline, selected: Vec::new(), opened: None }
    }

    /// Opens a subject that has no catalogue, and asks it.
    pub fn variants(&mut self) -> Result<Vec<Variant>, String> {
        let opened = Opened::new(&self.options, self.profile).map_err(|error| error.to_string())?;
        let variants = opened.session.subject.variants.clone();
        self.opened = Some(Ok(opened));
        Ok(variants)
    }

    /// Runs the check `id`.
    pub fn test(&mut self, id: &str) -> Result<Completion, Failed> {
        let open = || Opened::new(&self.options, self.profile)?.prepare(&self.selected);
        let opened = self.opened.get_or_insert_with(open).as_mut();
        let opened = opened.map_err(|error| error.to_string())?;
        let Some(check) = opened.checks.get(id) else {
            let device = &opened.session.subject.device;
            return Ok(Completion::ignored_with(format!("not a check on {device}")));
        };
        let cases = 0..check.count(self.profile);
        let result = opened.session.lane.run(check, cases, Tally::default(), &|| ())?;
        match result.status {
            Status::Pass => Ok(Completion::Completed),
            Status::Skip | Status::Inconclusive => Ok(Completion::ignored_with(result.message)),
            _ => {
                let record = CheckRecord::new(&result);
                if self.baseline.knows(&record, &opened.environment) {
                    Ok(Completion::ignored_with(format!("known failure: {}", record.rule())))
                } else {
                    Err(opened.explain(&result, &self.options).into())
                }
            }
        }
    }
}
