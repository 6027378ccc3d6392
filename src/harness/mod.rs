//! Checks as `cargo test` tests.
//!
//! Give a test target `harness = false` in Cargo.toml, and this for its source:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     ulpwise::harness::main()
//! }
//! ```
//!
//! Each check becomes a test with the check's id for its name, under `cargo test` and nextest.
//! A skip shows as ignored. `ULPWISE_ON`, `ULPWISE_SUBJECT`, `ULPWISE_PROFILE`, `ULPWISE_SEED` and
//! `ULPWISE_PYTHON` choose what runs, and failing cases are saved under `ULPWISE_OUT`.

pub(crate) mod settings;

pub use crate::subject::functions::{Answer, Declined, Functions};

use crate::call::{Description, SubjectError, Variant};
use crate::check::{Check, Profile, Tally};
use crate::report::{CheckRecord, Environment, Folder, terminal};
use crate::runner::{CheckResult, Launch, RunError, Session, Status, serve_if_worker};
use crate::subject::functions::{self, FunctionSubject};
use crate::subject::{self, SubjectOptions, native};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, Mutex};

/// Runs the checks that the process's arguments select, as libtest would.
///
/// Call it first in `main`: workers are this same executable.
pub fn main() -> ExitCode {
    serve_if_worker(&subject::open);
    conclude(settings::subject_options().and_then(|options| {
        let catalogue = (options.subject == native::NAME).then(native::catalogue);
        run_tests(options, catalogue)
    }))
}

/// Like [`main`], for your own functions. `open` is called in each worker, never for a listing.
///
/// ```no_run
/// use ulpwise::harness::{Answer, Functions, main_for};
/// use ulpwise::tensor::Tensor;
///
/// struct Mine;
///
/// impl Functions for Mine {
///     fn matmul(&mut self, a: &Tensor, b: &Tensor) -> Answer {
///         // Hand `a.buffer()` and `a.layout()`, or just `a.values()`, to your kernel.
///         # unimplemented!()
///     }
/// }
///
/// fn main() -> std::process::ExitCode {
///     main_for(|| Ok(Mine))
/// }
/// ```
pub fn main_for<F: Functions + 'static>(open: fn() -> Answer<F>) -> ExitCode {
    serve_if_worker(&|_| match open() {
        Ok(functions) => Ok(Box::new(FunctionSubject::new(functions))),
        Err(error) => Err(SubjectError::Environment(error.to_string())),
    });
    conclude(settings::subject_options().and_then(|options| {
        let options = SubjectOptions { subject: std::any::type_name::<F>().into(), ..options };
        run_tests(options, Some(functions::variants::<F>()))
    }))
}

fn conclude(outcome: Result<ExitCode, String>) -> ExitCode {
    outcome.unwrap_or_else(|problem| {
        eprintln!("error: {problem}");
        ExitCode::FAILURE
    })
}

/// What all the tests share. With a `catalogue`, the first test that runs opens the subject.
struct Bench {
    options: SubjectOptions,
    profile: Profile,
    /// The checks that will run, so that the subject can compile for all at once.
    selected: Vec<Check>,
    session: Option<Result<Session, RunError>>,
}

fn run_tests(options: SubjectOptions, catalogue: Option<Vec<Variant>>) -> Result<ExitCode, String> {
    let mut arguments = Arguments::from_args();
    // One worker already uses every core.
    arguments.test_threads = Some(1);
    let profile = settings::profile()?;
    let (variants, session) = match catalogue {
        Some(variants) => (variants, None),
        None => {
            let session =
                Session::open(&Launch::new(options.clone())).map_err(|error| error.to_string())?;
            (session.subject.variants.clone(), Some(Ok(session)))
        }
    };
    let bench = Arc::new(Mutex::new(Bench { options, profile, selected: Vec::new(), session }));
    let (mut trials, mut selected) = (Vec::new(), Vec::new());
    for check in crate::ops::checks(&variants, profile) {
        let (bench, id) = (bench.clone(), check.id());
        let trial = Trial::ignorable_test(check.id(), move || bench.lock()?.test(&id));
        selected.extend((!arguments.is_filtered_out(&trial)).then_some(check));
        trials.push(trial);
    }
    bench.lock().map_err(|error| error.to_string())?.selected = selected;
    Ok(libtest_mimic::run(&arguments, trials).exit_code())
}

impl Bench {
    fn open(&self) -> Result<Session, RunError> {
        let mut session = Session::open(&Launch::new(self.options.clone()))?;
        let environment = Environment {
            seed: self.options.seed,
            profile: self.profile,
            ..Environment::new(&session.subject, &session.policy)
        };
        eprintln!("\n{}", terminal::heading(&environment));
        session.subject.notices.iter().for_each(|notice| eprintln!("note: {notice}"));
        session.lane.prepare(&self.selected)?;
        Ok(session)
    }

    fn test(&mut self, id: &str) -> Result<Completion, Failed> {
        let session = self.session.take().unwrap_or_else(|| self.open());
        let session = self.session.insert(session).as_mut().map_err(|error| error.to_string())?;
        let Some(check) = session.checks(self.profile).into_iter().find(|check| check.id() == id)
        else {
            return Ok(Completion::ignored_with(format!(
                "not a check on {}",
                session.subject.device
            )));
        };
        let result =
            session.lane.run(&check, 0..check.count(self.profile), Tally::default(), &|| ())?;
        match result.status {
            Status::Pass => Ok(Completion::Completed),
            Status::Skip | Status::Inconclusive => Ok(Completion::ignored_with(result.message)),
            _ => Err(explain(&result, &self.options, &session.subject).into()),
        }
    }
}

/// Saves a failure in a folder of its own, since nextest runs tests side by side, and describes it.
fn explain(result: &CheckResult, options: &SubjectOptions, subject: &Description) -> String {
    let root = std::env::var_os("ULPWISE_OUT").map_or("ulpwise-out".into(), PathBuf::from);
    let path = root.join("tests").join(result.id.replace('/', "_"));
    let flags = settings::replay_flags(options, &subject.device);
    match Folder::claim(&path).and_then(|folder| folder.record(result, &flags)) {
        Ok(mut record) => {
            // The command line cannot open a crate's own functions.
            if subject.device == functions::DEVICE {
                record.replay = Some(format!(
                    "ULPWISE_SEED={} cargo test -- --exact {}",
                    options.seed, result.id
                ));
                record.attachments.extend(record.case_file.clone());
            }
            terminal::failed_check(&record, &path)
        }
        Err(error) => {
            format!("{}{error}", terminal::failed_check(&CheckRecord::new(result), &path))
        }
    }
}
