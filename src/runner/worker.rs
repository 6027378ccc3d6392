//! The process that opens the subject, and generates, runs and judges cases.

use super::error::catch_bug;
use super::execute::Bound;
use super::heap;
use super::pipeline::Pipeline;
use super::protocol::{Order, Reply, Request, WORKER_FLAG};
use crate::call::{Description, Placement, SavedCase, Subject, SubjectError, Variant};
use crate::check::{Check, Profile};
use crate::ops::{self, screened::Lots};
use crate::policy::Policy;
use crate::process::{Heartbeat, worker::connect};
use crate::subject::{SubjectOptions, native};
use crate::tensor::DType;
use std::collections::HashMap;
use std::path::Path;
use std::sync::mpsc;

/// The stack of each thread that generates and judges: as much as a main thread usually has.
const STACK_BYTES: usize = 8 << 20;

/// Opens the subject that the options name.
pub type Opener<'a> = &'a dyn Fn(&SubjectOptions) -> Result<Box<dyn Subject>, SubjectError>;

/// If this process was started as a worker, serves its supervisor and never returns.
pub fn serve_if_worker(open: Opener<'_>) {
    let Some((requests, outbox)) = connect(WORKER_FLAG) else { return };
    // A thread that waits runs other tasks on its own stack. If this fails, a user's program has
    // set up a pool of its own.
    let _ = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build_global();
    let heartbeats = outbox.clone();
    Heartbeat::listen(move |beat| {
        heartbeats.send(Reply::Heartbeat { calls_left: beat.calls_left })
    });
    // A user's Rust functions catch their own panics, so any that gets here is ours.
    let serve = || serve(&requests, &|reply| outbox.send(reply), open);
    let served = catch_bug(|| "serving a request".into(), serve);
    if let Err(error) = served.map_err(SubjectError::Environment).flatten() {
        outbox.send(Reply::Stopped(error));
        std::process::exit(1);
    }
    std::process::exit(0);
}

fn usage(error: impl ToString) -> SubjectError {
    SubjectError::Usage(error.to_string())
}

fn serve(
    requests: &mpsc::Receiver<Request>,
    reply: &(dyn Fn(Reply) + Sync),
    open: Opener<'_>,
) -> Result<(), SubjectError> {
    let Ok(Request::Open(options, policy)) = requests.recv() else { return Ok(()) };
    // Not for Python, which would inherit the setting for huge pages.
    if options.subject == native::NAME {
        heap::suit_cases(true);
    }
    let mut subject = open(&options)?;
    let (mut description, subject) = (subject.description().clone(), subject.as_mut());
    ops::sizes::add_shapes(&mut description, &options.shapes);
    let description = &description;
    let built_in = || Policy::parse(&format!("of {}", description.subject), &description.policy);
    let policy = &policy.map_or_else(built_in, Ok).map_err(usage)?.narrowed_to(description);
    policy.check_names(description).map_err(usage)?;
    reply(Reply::Opened(description.clone().into(), policy.clone()));
    let placement = if options.separate { Placement::Separate } else { Placement::Shared };
    let pipeline = Pipeline { description, policy, seed: options.seed, placement, reply };
    let mut checks = Checks { description, built: HashMap::new() };
    let load =
        |file: &Path| Ok(Bound::new(SavedCase::load(file).map_err(usage)?.case, description));
    for request in requests {
        match request {
            Request::Open(..) => return Err(usage("the subject is open already")),
            Request::Close => break,
            Request::Prepare(ids) => {
                prepare_checks(subject, &checks.named(ids.iter())?)?;
                reply(Reply::Prepared);
            }
            Request::Run(orders, causes) => {
                let checks = checks.named(orders.iter().map(|Order { check, .. }| check))?;
                heap::suit_cases(checks.iter().copied().all(heap::is_small));
                prepare_checks(subject, &checks)?;
                pipeline.run(subject, checks.into_iter().zip(orders).collect(), &causes)?;
            }
            Request::Replay(file) => {
                let bound = load(&file)?;
                let wanted = (bound.case.steps.iter())
                    .filter_map(|it| Some((description.variant_for(it).ok()?, it.call.dtype()?)));
                prepare(subject, wanted)?;
                reply(Reply::Replayed(pipeline.replay(subject, bound)?));
            }
            Request::Excuse(file) => reply(Reply::Excused(pipeline.excuse(subject, load(&file)?)?)),
            Request::Attach(file, failure) => {
                reply(Reply::Attached(subject.attachments(&load(&file)?.admitted(), &failure)));
            }
        }
    }
    Ok(())
}

/// The subject's checks by id. There are thousands, so a variant's are built when it is first named.
struct Checks<'a> {
    description: &'a Description,
    built: HashMap<String, Check>,
}

impl Checks<'_> {
    fn named<'i>(
        &mut self,
        ids: impl Iterator<Item = &'i String> + Clone,
    ) -> Result<Vec<&Check>, SubjectError> {
        for id in ids.clone() {
            if !self.built.contains_key(id) {
                let named = (id.split('/').next(), id.rsplit('/').next());
                let variants = self.description.variants.iter();
                let own =
                    variants.filter(|it| (Some(it.operation_name()), Some(&*it.name)) == named);
                let checks = ops::checks(&Vec::from_iter(own.cloned()), Profile::Exhaustive);
                self.built.extend(checks.into_iter().map(|check| (check.id(), check)));
            }
        }
        let gone =
            |id| usage(format!("the subject no longer offers {id}\nhint: did its file change?"));
        ids.map(|id| self.built.get(id).ok_or_else(|| gone(id))).collect()
    }
}

fn prepare_checks(subject: &mut dyn Subject, checks: &[&Check]) -> Result<(), SubjectError> {
    prepare(subject, checks.iter().map(|check| (&check.variant, check.mode.dtype)))?;
    let is_screened = |check: &&Check| check.variant.support.screens && Lots::of(check).is_some();
    if checks.iter().any(is_screened) { subject.prepare_screen() } else { Ok(()) }
}

fn prepare<'a>(
    subject: &mut dyn Subject,
    wanted: impl Iterator<Item = (&'a Variant, DType)>,
) -> Result<(), SubjectError> {
    let mut seen = std::collections::HashSet::new();
    let new =
        wanted.filter(|(variant, dtype)| seen.insert((variant.operation, &variant.name, *dtype)));
    subject.prepare(&Vec::from_iter(new))
}
