//! Every planted fault is caught by its own operation, in the quick profile unless it names a
//! deeper one, and its case replays.
//!
//! Each fault costs a compile, so these tests are ignored unless asked for:
//! `cargo test --test faults -- --ignored`. They run on the first simulated chip on which the
//! fault shows, or on the device that `ULPWISE_ON` names.
//!
//! With `ULPWISE_FAULT_STRIDE=N`, as in CI, only every Nth fault of each operation runs.

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use std::collections::HashMap;
use std::num::NonZero;
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Duration;
use ulpwise::device::{Chip, DeviceName};
use ulpwise::runner::{Event, Launch, Schedule, Session, Status, serve_if_worker};
use ulpwise::subject::native::{Fault, faults};
use ulpwise::subject::{self, SubjectOptions};

/// Enough for any batch on a busy machine; a fault that hangs costs it twice.
const HANG_LIMIT: Duration = Duration::from_secs(5);
/// Their checks are too large for the simulator.
const GPU_ONLY: [&str; 9] = [
    "argmax-32-bit-offsets",
    "argmax-rare-race",
    "atomics-integer-miscompile",
    "atomics-one-pair",
    "convert-one-input",
    "elementwise-one-input",
    "matmul-one-conversion",
    "softmax-short-row-index",
    "sort-short-index",
];

fn catch(fault: &Fault) -> Result<Completion, Failed> {
    let chips: Vec<_> = Chip::simulated().into_iter().filter(|chip| fault.shows_on(chip)).collect();
    let on = match (std::env::var("ULPWISE_ON"), chips.first(), &fault.seen_only_by) {
        (_, _, Some(tool)) => return Ok(Completion::ignored_with(format!("only {tool} sees it"))),
        (Ok(name), ..) => name.parse()?,
        (_, Some(chip), _) => DeviceName::Sim(chip.architecture.clone()),
        (_, None, _) => return Err("it shows on no simulated chip".into()),
    };
    let seed = std::env::var("ULPWISE_SEED").map_or(Ok(0), |seed| seed.parse())?;
    let options =
        SubjectOptions { on, seed, fault: Some(fault.name.clone()), ..Default::default() };
    let mut launch = Launch::new(options);
    if fault.status.as_deref() == Some("timeout") {
        launch.timeout = HANG_LIMIT;
    }
    let mut session = Session::open(&launch)?;
    if !chips.iter().any(|chip| chip.architecture == session.subject.architecture) {
        return Ok(Completion::ignored_with(format!(
            "not known to show on {}",
            session.subject.architecture
        )));
    }
    let mut checks = session.checks(fault.profile);
    checks.retain(|check| {
        check.variant.operation == fault.operation && check.family.name.starts_with(&fault.family)
    });
    if session.subject.simulated && GPU_ONLY.contains(&fault.name.as_str()) {
        return Ok(Completion::ignored_with(format!("only a GPU runs `{}`", fault.family)));
    }
    let mut failed = None;
    let outcome =
        session.run(&checks, Schedule { profile: fault.profile, ..Default::default() }, |event| {
            match event {
                Event::Found(_) => ControlFlow::Break(()),
                Event::Finished(result) if result.status.is_failure() => {
                    failed.get_or_insert(result);
                    ControlFlow::Break(())
                }
                _ => ControlFlow::Continue(()),
            }
        });
    outcome?;
    let result = failed.ok_or("no check failed")?;
    let example = result.example.as_ref().ok_or("the failure has no case")?;
    eprintln!(
        "{} {}, {} elements: {}",
        result.status.name(),
        result.id,
        example.case.elements(),
        example.failure.rule
    );
    // On real hardware a race need not show every time.
    if result.status == Status::Flaky && !session.subject.simulated {
        return Ok(Completion::Completed);
    }
    if result.status.name() != fault.status.as_deref().unwrap_or("fail") {
        return Err(
            format!("{} ended as {}: {}", result.id, result.status.name(), result.message).into()
        );
    }
    let again = Session::open(&Launch { cancel: Default::default(), ..launch })?
        .slot
        .replay(&example.case)?;
    match again.failure() {
        Some(failure) if failure.rule == example.failure.rule => Ok(Completion::Completed),
        _ => Err(format!("the case of {} replays as {again:?}", result.id).into()),
    }
}

fn main() -> ExitCode {
    serve_if_worker(&subject::open);
    let mut arguments = Arguments::from_args();
    // One worker already uses every core.
    arguments.test_threads.get_or_insert(1);
    let trial = |fault: Fault| {
        Trial::ignorable_test(fault.name.clone(), move || catch(&fault)).with_ignored_flag(true)
    };
    let stride = std::env::var("ULPWISE_FAULT_STRIDE")
        .map_or(Ok(NonZero::<usize>::MIN), |text| text.parse());
    let stride = stride.expect("ULPWISE_FAULT_STRIDE must be a whole number from 1 up");
    let mut seen = HashMap::new();
    let is_sampled = |fault: &Fault| {
        let earlier = seen.entry(fault.operation).and_modify(|count| *count += 1).or_insert(0);
        *earlier % stride == 0
    };
    libtest_mimic::run(&arguments, faults().into_iter().filter(is_sampled).map(trial).collect())
        .exit_code()
}
