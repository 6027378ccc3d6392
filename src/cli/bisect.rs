//! `ulpwise bisect`.

use super::exit::{Error, Exit};
use super::output::{note, say};
use super::run::{self, require};
use crate::bisect::{
    self, Answer, Bisect, DEFAULT_CONFIDENCE, Event, Folder, History, InPlace, Moves, Pin,
    Repository, Setup, Side, Step,
};
use crate::call::SavedCase;
use crate::report::terminal::{case_failure, printable};
use crate::runner::Selection;
use clap::Parser;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Find {
    /// The first version that fails
    Regression,
    /// The first version that no longer fails
    Fix,
}

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("history").required(true))]
pub(super) struct Arguments {
    /// The git repository whose commits are searched
    #[arg(long, value_name = "DIR", group = "history", requires_all = ["good", "bad"])]
    repo: Option<PathBuf>,
    /// A commit that passes
    #[arg(long, value_name = "REV", conflicts_with = "over")]
    good: Option<String>,
    /// A commit that fails
    #[arg(long, value_name = "REV", conflicts_with = "over")]
    bad: Option<String>,
    /// Search these items, oldest first; {} in the build and the run's arguments is the one tried
    #[arg(long, value_name = "FIRST,...,LAST", group = "history", value_delimiter = ',')]
    over: Vec<String>,
    /// A shell command that builds the version; if it fails, the version is skipped
    #[arg(long, value_name = "COMMAND")]
    build: Option<String>,
    /// Follow this case, in place of the failures of the checks
    #[arg(long, value_name = "FILE")]
    case: Option<PathBuf>,
    /// What to look for
    #[arg(long, value_enum, default_value = "regression")]
    find: Find,
    /// How sure it must be that a version which passes does not have a flaky fault
    #[arg(long, value_name = "P", default_value_t = DEFAULT_CONFIDENCE, value_parser = confidence)]
    confidence: f64,
    /// Check commits out in the repository itself, so that builds are incremental
    #[arg(long, conflicts_with = "over")]
    in_place: bool,
    /// Forget what this bisect has found so far
    #[arg(long)]
    restart: bool,
    /// Resume, but give the versions that were skipped another try
    #[arg(long, conflicts_with = "restart")]
    retry_skipped: bool,
    /// As for `ulpwise run`; relative paths resolve in the checkout being tried
    #[arg(last = true, value_name = "RUN_ARGUMENTS")]
    run: Vec<String>,
}

#[derive(Parser)]
#[command(name = "ulpwise bisect ... --", no_binary_name = true)]
struct RunArguments {
    #[command(flatten)]
    run: run::Arguments,
}

fn confidence(text: &str) -> Result<f64, &'static str> {
    let value = text.parse().ok().filter(|value| (0.5..1.0).contains(value));
    value.ok_or("a confidence is at least 0.5 and below 1, such as 0.999")
}

impl From<bisect::Error> for Error {
    fn from(error: bisect::Error) -> Self {
        let exit = match error {
            bisect::Error::Usage(_) => Exit::BadInput,
            bisect::Error::Environment(_) | bisect::Error::Unusable(_) => Exit::Environment,
            bisect::Error::NothingToJudge(_) => Exit::NothingJudged,
            bisect::Error::Interrupted => Exit::Interrupted,
        };
        Self::new(exit, error)
    }
}

fn environment(error: std::io::Error) -> Error {
    Error::new(Exit::Environment, format!("cannot set up the bisect: {error}"))
}

fn unusable(error: Error) -> bisect::Error {
    bisect::Error::Unusable(error.message)
}

impl Arguments {
    /// The run's arguments for one version.
    fn run_for(&self, version: &str) -> Result<run::Arguments, bisect::Error> {
        let item = if self.repo.is_some() { "{}" } else { version };
        let words = self.run.iter().map(|word| word.replace("{}", item));
        RunArguments::try_parse_from(words).map(|parsed| parsed.run).map_err(|error| {
            let words = error.to_string();
            bisect::Error::Usage(words.strip_prefix("error: ").unwrap_or(&words).into())
        })
    }

    fn setup(&self, version: &str, directory: &Path) -> Result<Setup, bisect::Error> {
        let mut run = self.run_for(version)?;
        // Workers start in `directory`, and this process does not.
        let mut resolved = run.target.clone();
        resolved.resolve_in(directory);
        // For each version, since its build may install a driver.
        require::gpus(&run.require, &resolved).map_err(unusable)?;
        run.target.policy = resolved.policy;
        let (prepared, schedule, required) =
            (run.target.prepare(false), run.schedule(), run.require);
        let mut launch = prepared.map_err(|error| bisect::Error::Usage(error.message))?.launch;
        launch.subject.shapes = run.shapes;
        Ok(Setup {
            launch,
            selection: Selection(run.filters),
            partition: run.partition,
            schedule,
            admits: Box::new(move |subject| {
                require::libraries(&required, subject).map_err(unusable)
            }),
        })
    }

    /// The folder of this bisect, which any change to the question would move.
    fn folder(&self, history: &History, case: Option<&SavedCase>) -> Result<Folder, Error> {
        let here = std::env::current_dir().map_err(environment)?;
        let out = self.run_for(&history.old)?.out;
        let named = self.run.iter().any(|word| word == "--out" || word.starts_with("--out="));
        let parent = match &history.repository {
            Some(repository) if !named && here.starts_with(&repository.0) => {
                dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("ulpwise")
            }
            _ => out,
        };
        let case = case.map(SavedCase::to_bytes).transpose().map_err(environment)?;
        let settings = ["ON", "SUBJECT", "PROFILE", "SEED", "PYTHON"]
            .map(|name| std::env::var(format!("ULPWISE_{name}")).ok());
        let place = history.repository.as_ref().map_or(&here, |repository| &repository.0);
        let question = serde_json::json!([
            place.to_string_lossy(),
            history.old,
            history.versions,
            self.find == Find::Fix,
            self.build,
            case.as_deref().map(xxhash_rust::xxh3::xxh3_64),
            self.run,
            settings,
        ]);
        Ok(Folder::claim(&parent, &question.to_string())?)
    }
}

pub(super) fn main(arguments: &Arguments) -> Result<Exit, Error> {
    let repository = arguments.repo.as_deref().map(Repository::find).transpose()?;
    let borrowed = repository.as_ref().filter(|_| arguments.in_place);
    let in_place = borrowed.map(InPlace::borrow).transpose()?;
    let outcome = search(arguments, repository, in_place.as_ref());
    if let Some(Err(error)) = in_place.map(InPlace::give_back) {
        note(&format!("the checkout is not back where it was: {error}"));
    }
    outcome
}

fn search(
    arguments: &Arguments,
    repository: Option<Repository>,
    in_place: Option<&InPlace>,
) -> Result<Exit, Error> {
    let fix = arguments.find == Find::Fix;
    let history = match (repository, &arguments.good, &arguments.bad) {
        (Some(repository), Some(good), Some(bad)) => {
            History::of_repository(repository, [good, bad], fix)?
        }
        _ => {
            History::of_list(&Vec::from_iter(arguments.over.iter().map(|item| item.trim().into())))?
        }
    };
    let case = arguments.case.as_deref().map(SavedCase::load).transpose()?;
    let folder = arguments.folder(&history, case.as_ref())?;
    let earlier = if arguments.restart { None } else { folder.load(&history)? };
    let earlier =
        earlier.map(|state| if arguments.retry_skipped { state.without_skips() } else { state });
    let cancel = Arc::default();
    crate::process::stop_on_signals(&cancel).map_err(environment)?;
    say(&printable(&format!("Logs and state: {}", folder.path.display())));
    if earlier.as_ref().is_some_and(|state| !state.steps.is_empty()) {
        note("resuming; --restart begins again");
    }
    let bisect = Bisect {
        history: &history,
        fix,
        build: arguments.build.as_deref(),
        case: case.as_ref().map(|saved| &saved.case),
        setup: &|version, directory| arguments.setup(version, directory),
        risk: 1.0 - arguments.confidence,
        folder: &folder,
        in_place,
        cancel,
    };
    let seed = arguments.run_for(&history.old)?.target.seed;
    let answer =
        bisect.run(earlier, seed, &mut |event| say(&printable(&progress(&bisect, event))))?;
    say(&evidence(arguments, &bisect, &answer)?);
    say(&printable(&conclusion(&bisect, &answer)));
    Ok(if answer.versions.len() == 1 { Exit::Passed } else { Exit::OnlyARange })
}

fn verdict(bisect: &Bisect<'_>, step: &Step) -> &'static str {
    match step.side {
        Side::Unknown => "skipped",
        side if (side == Side::Old) == bisect.fix => "bad",
        _ => "good",
    }
}

fn progress(bisect: &Bisect<'_>, event: Event<'_>) -> String {
    match event {
        Event::Trying { version, left } => {
            let left = left.map(|(suspects, steps)| {
                format!(" ({suspects} suspects; steps left: about {steps})")
            });
            format!("trying {}{}", bisect.history.title(version), left.unwrap_or_default())
        }
        Event::Tried { step, earlier } => {
            let which = earlier.then(|| format!("tried {}\n", bisect.history.title(&step.version)));
            let detail = match &step.code {
                Some(code) if step.side != Side::Unknown => format!("code {}", code.hash),
                _ => format!("see {}", step.log),
            };
            format!(
                "{}  {}: {}; {detail}",
                which.unwrap_or_default(),
                verdict(bisect, step),
                step.note
            )
        }
    }
}

/// The smallest case, how it failed, and its files.
fn evidence(arguments: &Arguments, bisect: &Bisect<'_>, answer: &Answer) -> Result<String, Error> {
    let Some((target, form)) = answer.smallest_case() else { return Ok(String::new()) };
    let (Bisect { history, folder, .. }, version) = (bisect, &form.evidence.version);
    let path = |name: &String| folder.path.join(name).display().to_string();
    let mut run = arguments.run_for(version)?;
    run.target.seed = answer.state.seed;
    // Relative paths were resolved in a checkout of ours, and are now to name the user's files.
    let home = history.repository.as_ref().map(|repository| &repository.0);
    home.inspect(|home| run.target.resolve_in(home));
    // Today's checkout may lack the policy, so it is named and not read.
    let policy = run.target.policy.take();
    let launch = run.target.prepare(false)?.launch;
    run.target.policy = policy;
    let flags = run.target.replay_flags(&launch, &run.target.on.to_string());
    let words = ["ulpwise".into(), "replay".into(), path(&form.file)].into_iter().chain(flags);
    let replay = shlex::try_join(words.collect::<Vec<_>>().iter().map(String::as_str));
    // A compiler is a shell command, in which we cannot tell the paths.
    let folder_needed =
        home.filter(|_| run.target.compiler.is_some()).map(|home| home.to_string_lossy());
    let change_folder =
        folder_needed.and_then(|home| Some(format!("cd {} && ", shlex::try_quote(&home).ok()?)));
    let files = form.evidence.files.iter().map(|name| format!("  file      {}\n", path(name)));
    let own = if bisect.case.is_some() { "your case for the variant " } else { "" };
    Ok(format!(
        "\n{}{}{}",
        printable(&format!("On {}, {own}{} fails:\n", history.label(version), target.name)),
        case_failure(&folder.case(&form.file)?, &form.evidence.failure),
        printable(&format!(
            "  replay    {}{}\n{}",
            change_folder.unwrap_or_default(),
            replay.unwrap_or_default(),
            String::from_iter(files)
        ))
    ))
}

fn moved_pins(repository: &Repository, commit: &str) -> String {
    let Moves { pins, nothing_else } = Moves::of(repository, commit);
    let only = if nothing_else { "only" } else { "also" };
    let line = |Pin { path, llvm, from, to }: Pin| {
        let what = if llvm { "the pinned LLVM revision" } else { "the submodule" };
        format!(
            "This commit {only} moves {what} ({path}): {from}..{to}\n\
             To go on, bisect that repository between these two.\n"
        )
    };
    pins.into_iter().map(line).collect()
}

/// The answer. Scripts read its last line.
fn conclusion(bisect: &Bisect<'_>, answer: &Answer) -> String {
    let (history, sought) = (bisect.history, if bisect.fix { "fixed" } else { "bad" });
    let mut text = String::from("\n");
    for step in answer.state.steps.iter().filter(|step| !step.dissent.is_empty()) {
        let names = Vec::from_iter(BTreeSet::from_iter(step.dissent.iter().map(String::as_str)));
        text += &format!(
            "On {}, which counted as {}, cases of these checks said otherwise, and may have \
             another cause: {}\n\n",
            history.label(&step.version),
            verdict(bisect, step),
            names.join(", ")
        );
    }
    let in_full = |version: &String| match &history.repository {
        Some(repository) => format!("{version} {}\n", repository.subject_line(version)),
        None => format!("{version}\n"),
    };
    match (&answer.versions[..], &history.repository) {
        ([item], None) => text + &format!("first {sought}: {item}"),
        ([commit], Some(repository)) => {
            let (title, pins) = (in_full(commit), moved_pins(repository, commit));
            text + &format!("commit {title}{pins}first {sought}: {commit}")
        }
        (versions, _) => format!(
            "{text}Skipped versions hide the answer; --retry-skipped tries them again.\n\
             The first {sought} version is one of these {}:\n{}",
            versions.len(),
            versions.iter().map(in_full).collect::<String>()
        ),
    }
}
