//! The process that opens the device and keeps it busy. It talks to the supervisor alone.

use super::load::{Data, Load, WORD_BYTES};
use super::phase::{Phase, phases};
use super::protocol::{Message, Opened, RERUNS, Round, Settings, WORKER_FLAG};
use super::rig::Rig;
use crate::call::{Description, Pace, SubjectError};
use crate::device::{self, Device, DeviceError, DeviceOptions, Sensors};
use crate::process::worker::{Outbox, connect};
use crate::runner::{Selection, catch_bug};
use crate::subject::native::{Fault, Sources, pace_of};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use std::panic::resume_unwind;
use std::thread;
use std::time::{Duration, Instant};

const ROUND: Duration = Duration::from_millis(100);
/// The lengths of a pulsed phase's rounds, in turn.
const PULSES: [Duration; 4] = [
    Duration::from_millis(10),
    Duration::from_millis(30),
    Duration::from_millis(100),
    Duration::from_millis(300),
];
const MAX_TURN: Duration = Duration::from_secs(10);
const MAX_SIMULATED_TURN: Duration = Duration::from_millis(50);
/// The fewest with which one repeat differs from the one before.
const SIMULATED_REPEATS: usize = 2;
/// The words with which cuBLAS and hipBLAS refuse a format that the chip lacks.
const REFUSALS: [&str; 4] = ["NOT_SUPPORTED", "ARCH_MISMATCH", "not supported", "not built for"];
const HEALTH_INTERVAL: Duration = Duration::from_millis(250);

/// If this process was started as the worker of a burn, does its work and never returns.
pub(crate) fn serve_if_worker() {
    let Some((requests, outbox)) = connect(WORKER_FLAG) else { return };
    let Ok(settings) = requests.recv() else { std::process::exit(1) };
    let served = catch_bug(|| "running a burn".into(), || serve(&settings, &outbox));
    let served = served.map_err(SubjectError::Environment).flatten();
    outbox.send(served.map_or_else(Message::Stopped, |()| Message::Done));
    std::process::exit(0);
}

fn serve(settings: &Settings, outbox: &Outbox) -> Result<(), SubjectError> {
    let target = &settings.target;
    let sources = Sources::new(None, target.fault.as_deref().map(Fault::of_burn).transpose()?)?;
    let python = Some(target.python.clone());
    let options = DeviceOptions { seed: target.seed, python, ..DeviceOptions::default() };
    let device = device::open(&target.on, &options).map_err(DeviceError::fatal)?;
    let (chip, identity) = (device.chip(), device.identity());
    let (name, source) = sources.burn(chip, identity.simulated)?;
    let module = device.compile(&name, &source).map_err(DeviceError::fatal)?;
    let is_small = pace_of(&identity) == Pace::Simulated;
    let mut rig = Rig::new(&*device, module, is_small, settings.memory).map_err(explain)?;

    let phases = select(phases(chip, rig.resources), &settings.filters)?;
    let sensors = device.sensors();
    outbox.send(Message::Opened(opened(&*device, &rig, &phases, &sensors).into()));
    if let Ok(read) = sensors {
        let outbox = outbox.clone();
        thread::spawn(move || {
            loop {
                outbox.send(Message::Health(read()));
                thread::sleep(HEALTH_INTERVAL);
            }
        });
    }
    rotate(&mut rig, phases, settings, outbox).map_err(explain)
}

fn select(mut phases: Vec<Phase>, filters: &[String]) -> Result<Vec<Phase>, SubjectError> {
    let ids = Vec::from_iter(phases.iter().map(|phase| phase.id.as_str()));
    for filter in filters {
        let alone = Selection(vec![filter.clone()]);
        if !ids.iter().any(|id| alone.matches(id)) {
            return Err(SubjectError::Usage(format!(
                "no phase matches `{filter}`\nhint: this device has {}",
                ids.join(", ")
            )));
        }
    }
    let selection = Selection(filters.to_vec());
    phases.retain(|phase| selection.matches(&phase.id));
    Ok(phases)
}

fn explain(error: DeviceError) -> SubjectError {
    match error {
        DeviceError::OutOfMemory(_) => SubjectError::Environment(format!(
            "{error}\nhint: another program may be using the GPU; ask for less with --memory"
        )),
        // The same call has worked before, so the device is at fault.
        DeviceError::Status(words) => SubjectError::Lost(words),
        other => other.fatal(),
    }
}

fn opened(
    device: &dyn Device,
    rig: &Rig<'_>,
    phases: &[Phase],
    sensors: &Result<Sensors, String>,
) -> Opened {
    let mut identity = device.identity();
    identity.notices.extend(sensors.as_ref().err().map(|why| format!("health is left out: {why}")));
    let description = Description {
        subject: "burn".into(),
        device: identity.name,
        device_name: identity.description,
        architecture: device.chip().architecture.clone(),
        simulated: identity.simulated,
        facts: identity.facts,
        notices: identity.notices,
        ..Description::default()
    };
    Opened {
        description,
        sms: rig.capacity.sms,
        free_bytes: rig.capacity.free_bytes,
        taken_bytes: rig.resources.words * WORD_BYTES,
        phases: phases.iter().map(|it| (it.id.clone(), it.load.about().unit.into())).collect(),
    }
}

/// Gives each phase one short round, which shows whether it can run. Then they share the time equally.
fn rotate(
    rig: &mut Rig<'_>,
    phases: Vec<Phase>,
    settings: &Settings,
    outbox: &Outbox,
) -> Result<(), DeviceError> {
    let (start, mut running) = (Instant::now(), Vec::new());
    for (position, phase) in phases.into_iter().enumerate() {
        outbox.send(Message::Turn(position));
        let mut phase = Running::new(phase, settings.target.seed);
        match phase.round(rig, outbox) {
            Ok(()) => running.push((position, phase)),
            Err(DeviceError::Unsupported(why)) => outbox.send(Message::Skipped(why)),
            Err(DeviceError::Status(why)) if REFUSALS.iter().any(|it| why.contains(it)) => {
                outbox.send(Message::Skipped(why));
            }
            Err(error) => return Err(error),
        }
    }
    let (begun, count) = (start.elapsed(), running.len());
    let left = settings.duration.saturating_sub(begun);
    let longest = if rig.resources.is_small { MAX_SIMULATED_TURN } else { MAX_TURN };
    let cycles = (left.div_duration_f64(longest) / count.max(1) as f64).ceil() as usize;
    let turns = cycles.saturating_mul(count);
    for turn in (0..turns).take_while(|_| start.elapsed() < settings.duration) {
        let end = left.div_f64(turns as f64 / (turn + 1) as f64).saturating_add(begun);
        let (position, phase) = &mut running[turn % count];
        outbox.send(Message::Turn(*position));
        phase.round(rig, outbox)?;
        while start.elapsed() < end {
            phase.round(rig, outbox)?;
        }
    }
    Ok(())
}

/// A phase between two rounds.
struct Running {
    phase: Phase,
    /// The data of the next round, and the seed that it was drawn from.
    data: Data,
    seed: u64,
    rounds: usize,
    /// What one repeat took in the last round, overheads included.
    repeat_time: Duration,
    has_failed: bool,
}

fn draw(load: &dyn Load, seed: u64) -> Data {
    load.draw(&mut ChaCha8Rng::seed_from_u64(seed))
}

impl Running {
    fn new(phase: Phase, seed: u64) -> Self {
        let data = draw(&*phase.load, seed);
        Self { phase, data, seed, rounds: 0, repeat_time: Duration::MAX, has_failed: false }
    }

    /// As many as fill the next round's time.
    fn repeats(&self) -> usize {
        let length = if self.phase.is_pulsed { PULSES[self.rounds % PULSES.len()] } else { ROUND };
        let max_repeats = self.phase.load.about().max_repeats;
        (length.div_duration_f64(self.repeat_time) as usize).clamp(1, max_repeats)
    }

    fn round(&mut self, rig: &mut Rig<'_>, outbox: &Outbox) -> Result<(), DeviceError> {
        let (start, load) = (Instant::now(), &*self.phase.load);
        let repeats = if rig.resources.is_small { SIMULATED_REPEATS } else { self.repeats() };
        let (seed, next_seed) = (self.seed, self.seed.wrapping_add(1));
        // The next round's data is drawn meanwhile, so that the device does not wait for it.
        let (outcome, next) = thread::scope(|scope| {
            let next = scope.spawn(|| draw(load, next_seed));
            (rig.run(load, &self.data, [self.rounds, repeats]), next.join())
        });
        let (outcome, next) = (outcome?, next.unwrap_or_else(|panic| resume_unwind(panic)));
        if self.phase.is_pulsed {
            thread::sleep(outcome.busy.min(PULSES[PULSES.len() - 1]));
        }
        let took = outcome.timed.unwrap_or_else(|| start.elapsed());
        let work = load.about().work * repeats as f64;
        let timed = (self.rounds > 0).then_some([work, took.as_secs_f64()]);
        let is_first_failure = outcome.problem.is_some() && !self.has_failed;
        outbox.send(Message::Round(Round {
            seed,
            timed,
            sms: outcome.sms,
            problem: outcome.problem,
        }));
        self.rounds += 1;
        self.repeat_time = outcome.busy / repeats as u32;
        if is_first_failure {
            let mut failed = 0;
            for _ in 0..RERUNS {
                let again = rig.run(load, &self.data, [self.rounds, repeats])?;
                failed += usize::from(again.problem.is_some());
                self.rounds += 1;
            }
            outbox.send(Message::Rerun(failed));
            self.has_failed = true;
        }
        (self.data, self.seed) = (next, next_seed);
        Ok(())
    }
}
