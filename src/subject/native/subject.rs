//! The native subject, open on a device.

use super::batch::{Arena, Executor};
use super::binding::{Binding, Target};
use super::faults::Fault;
use super::plan::{Plan, Setting};
use super::registry::{self, PTX, REGISTERED, Registration, module_for};
use super::screen;
use super::sources::Sources;
use super::tf32::Tf32Switch;
use super::vendor::Usage;
use crate::call::probe::{Kind, Probe};
use crate::call::{
    Attachment, Call, Case, Description, Failure, Lot, Operation, Outcome, Output, Pace, Placement,
    ScreenRule, Screened, Step, Subject, SubjectError, Tier, Variant,
};
use crate::device::{self, Device, DeviceError, DeviceOptions, Library, Module, Vendor};
use crate::policy::with_hardware;
use crate::subject::options::{NATIVE, SubjectOptions};
use crate::tensor::DType;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

const POLICY: &str = include_str!("../../../kernels/policy.toml");

pub(super) struct Native {
    description: Description,
    setting: Setting,
    sources: Sources,
    /// One for each registration.
    bindings: Vec<Box<dyn Binding>>,
    /// One for each registration, then one more for each as the driver compiles it.
    modules: Vec<Option<Box<dyn Module>>>,
    /// The modules that the chip or its toolkit cannot build, or that could not be built and
    /// [may be missing](may_be_missing), with the reason.
    missing: BTreeMap<usize, String>,
    options: SubjectOptions,
    arena: Arena,
    /// The device's time on the last batch.
    busy: Duration,
    device: Box<dyn Device>,
}

/// The place among the modules of what runs a variant's calls.
fn module_of(operation: Operation, kind: Kind, variant: &str) -> Option<usize> {
    Some(
        module_for(operation, kind, variant)?
            + if variant.ends_with(PTX) { REGISTERED.len() } else { 0 },
    )
}

fn screen_module() -> usize {
    module_of(Operation::Argmax, Kind::Ordinary, screen::NAME).expect("the screen is registered")
}

/// Whether the module may be missing without ending the run. A user's compiler, edited kernels or
/// exported PTX may date from a release that did not have it, and must go on working.
fn may_be_missing(entry: &Registration, options: &SubjectOptions) -> bool {
    let lacks_it = |folder: &PathBuf| {
        let has = |name: &str| folder.join(name).exists();
        !has(&entry.file()) && !entry.includes.iter().copied().any(has)
    };
    (entry.first_operation().is_general() || entry.name == screen::NAME)
        && (options.compiler.is_some()
            || options.kernels.as_ref().is_some_and(lacks_it)
            || std::env::var_os("ULPWISE_PTX").is_some_and(|folder| !folder.is_empty()))
}

/// An emulator of a GPU is as slow as the simulator, and the simulator can rehearse a GPU's cases.
pub(crate) fn pace_of(identity: &device::Identity) -> Pace {
    match std::env::var("ULPWISE_PACE").as_deref() {
        Ok("batched") => Pace::Batched,
        Ok("simulated") => Pace::Simulated,
        _ if identity.simulated => Pace::Simulated,
        _ => Pace::Batched,
    }
}

/// As many as the device has memory for, so that none declines a large case because of the others.
fn workers(device: &dyn Device) -> usize {
    const BYTES_EACH: usize = 8 << 30;
    const MAX_WORKERS: usize = 5;
    device.capacity().map_or(1, |it| (it.free_bytes / BYTES_EACH).clamp(1, MAX_WORKERS))
}

fn describe(device: &dyn Device, options: &SubjectOptions, sources: &Sources) -> Description {
    let (chip, mut identity) = (device.chip(), device.identity());
    let target = Target {
        chip,
        pace: pace_of(&identity),
        blas: &|library| library.on(device).map(drop),
        driver_compiles: device.has_driver_compiler(),
        curand: chip.vendor == Vendor::Nvidia && !identity.simulated,
    };
    if let Some(folder) = &options.kernels {
        identity.facts.insert("kernels.path".into(), folder.display().to_string());
        identity.facts.insert("kernels.hash".into(), sources.hash());
    }
    identity.facts.extend(options.fault.clone().map(|name| ("kernels.fault".into(), name)));
    identity.facts.extend(device.measure());
    Description {
        subject: NATIVE.into(),
        device: identity.name,
        device_name: identity.description,
        architecture: chip.architecture.clone(),
        simulated: identity.simulated,
        facts: identity.facts,
        notices: identity.notices,
        variants: registry::variants(&target),
        policy: with_hardware(POLICY),
        workers: workers(device),
    }
}

impl Native {
    pub(super) fn open(options: &SubjectOptions) -> Result<Self, SubjectError> {
        let device_options = DeviceOptions {
            seed: options.seed,
            python: Some(options.python.clone()),
            compiler: options.compiler.clone(),
            private_cache: options.private_cache.clone(),
        };
        Self::on(options, || device::open(&options.on, &device_options))
    }

    /// Opens the `device` only once the options are known to be in order.
    pub(super) fn on(
        options: &SubjectOptions,
        device: impl FnOnce() -> Result<Box<dyn Device>, DeviceError>,
    ) -> Result<Self, SubjectError> {
        let fault = options.fault.as_deref().map(Fault::named).transpose()?;
        let behaviour = fault.as_ref().and_then(|fault| fault.behaviour.clone());
        let sources = Sources::new(options.kernels.as_deref(), fault)?;
        let device = device().map_err(DeviceError::fatal)?;
        let bindings = REGISTERED.iter().map(|entry| (entry.binding)()).collect();
        Ok(Self {
            description: describe(device.as_ref(), options, &sources),
            setting: Setting {
                chip: device.chip().clone(),
                tf32: Tf32Switch::default(),
                behaviour,
            },
            sources,
            bindings,
            modules: (0..2 * REGISTERED.len()).map(|_| None).collect(),
            missing: BTreeMap::new(),
            options: options.clone(),
            arena: Arena::default(),
            busy: Duration::ZERO,
            device,
        })
    }

    /// Compiles, side by side, those of the `wanted` modules that are not loaded yet.
    fn compile(
        &mut self,
        wanted: BTreeSet<usize>,
        libraries: &[Library],
    ) -> Result<(), SubjectError> {
        let Self { device, sources, modules, description, missing, options, .. } = self;
        let is_new = |at: &usize| modules[*at].is_none() && !missing.contains_key(at);
        let new: Vec<_> = wanted.into_iter().filter(is_new).collect();
        if new.is_empty() && libraries.is_empty() {
            return Ok(());
        }
        let compile = |&module: &usize| {
            let entry = &REGISTERED[module % REGISTERED.len()];
            if let Err(reason) = (entry.needs)(device.chip()) {
                return Ok(Err(reason));
            }
            let (name, source) =
                (entry.file(), sources.joined(entry, device.chip(), description.simulated)?);
            let built = match module < REGISTERED.len() {
                true => device.compile(&name, &source),
                false => device.compile_in_driver(&name, &source),
            };
            match built {
                Err(DeviceError::Unsupported(reason)) => Ok(Err(reason)),
                Err(DeviceError::Environment(reason)) if may_be_missing(entry, options) => {
                    Ok(Err(reason))
                }
                built => built.map(Ok).map_err(DeviceError::fatal),
            }
        };
        let (compiled, started): (Vec<_>, Result<(), DeviceError>) = rayon::join(
            || new.par_iter().with_max_len(1).map(compile).collect(),
            || {
                libraries
                    .iter()
                    .flat_map(|library| library.on(device.as_ref()))
                    .try_for_each(|blas| blas.prepare())
            },
        );
        for (module, compiled) in new.into_iter().zip(compiled) {
            match compiled? {
                Ok(built) => modules[module] = Some(built),
                Err(reason) => drop(missing.insert(module, reason)),
            }
        }
        started.map_err(DeviceError::fatal)
    }

    /// Plans `steps` and hands the plans to `work`. Also returns the outcome of each step that needs
    /// no work, and `None` for each that has a plan.
    fn execute<T>(
        &mut self,
        steps: &[Step],
        work: impl FnOnce(&mut Executor<'_>, &[Plan<'_>]) -> Result<T, DeviceError>,
    ) -> Result<(Vec<Option<Outcome>>, T), SubjectError> {
        // A step that names no variant gets a usual one.
        let module = |step: &Step| {
            let variant = step.variant.as_deref().unwrap_or_default();
            let works = !matches!(step.call, Call::Probe(Probe::Promise { .. }));
            module_of(step.call.operation().filter(|_| works)?, step.call.kind(), variant)
        };
        self.compile(steps.iter().filter_map(module).collect(), &[])?;
        let (mut settled, mut plans) = (Vec::with_capacity(steps.len()), Vec::new());
        for step in steps {
            if let Call::AllowTf32 { enabled } = step.call {
                self.setting.tf32.set(enabled);
            }
            let Some(module) = module(step) else {
                settled.push(Some(Outcome::Done(Output::default())));
                continue;
            };
            let variant = match (self.missing.get(&module), &step.variant) {
                (Some(reason), _) => Err(reason.clone()),
                (None, Some(name)) => Ok(name),
                (None, None) => self.description.variant_for(step).map(|variant| &variant.name),
            };
            let mut plan = Plan::new(&self.setting, &step.call, module);
            let binding = &mut self.bindings[module % REGISTERED.len()];
            let planned = variant.and_then(|variant| {
                binding.plan(&step.call, variant.trim_end_matches(PTX), &mut plan)
            });
            settled.push(planned.map(|()| plans.push(plan)).err().map(Outcome::Declined));
        }
        let mut executor = Executor {
            device: self.device.as_ref(),
            modules: &self.modules,
            arena: &mut self.arena,
            busy: Duration::ZERO,
        };
        let ran = work(&mut executor, &plans).map_err(DeviceError::fatal)?;
        self.busy = executor.busy;
        Ok((settled, ran))
    }
}

impl Subject for Native {
    fn description(&self) -> &Description {
        &self.description
    }

    fn prepare(&mut self, wanted: &[(&Variant, DType)]) -> Result<(), SubjectError> {
        let libraries = wanted
            .iter()
            .filter_map(|(variant, _)| Usage::named(&variant.name, self.setting.chip.vendor));
        let libraries: Vec<_> = libraries.map(|usage| usage.library).collect();
        let modules = wanted.iter().filter_map(|(variant, _)| {
            module_of(variant.operation, variant.support.kind, &variant.name)
        });
        self.compile(modules.collect(), &libraries)
    }

    fn prepare_screen(&mut self) -> Result<(), SubjectError> {
        self.compile([screen_module()].into(), &[])
    }

    fn run(&mut self, steps: &[Step], placement: Placement) -> Result<Vec<Outcome>, SubjectError> {
        let (settled, ran) =
            self.execute(steps, |executor, plans| executor.run(plans, placement))?;
        let mut ran = ran.into_iter();
        Ok(settled.into_iter().filter_map(|outcome| outcome.or_else(|| ran.next())).collect())
    }

    fn screen(
        &mut self,
        lot: &Lot,
        steps: &[Step],
        rules: &[ScreenRule],
    ) -> Result<Option<Screened>, SubjectError> {
        self.prepare_screen()?;
        let module = screen_module();
        let missing = self.missing.get(&module).cloned();
        let (settled, screened) = self.execute(steps, |executor, plans| {
            if missing.is_some() || plans.len() < rules.len() {
                return Ok(
                    Err(missing.unwrap_or_else(|| "the variant declines a template".into())),
                );
            }
            match executor.run_lot(lot, plans, rules, module) {
                Err(full @ DeviceError::OutOfMemory(_)) => Ok(Err(full.to_string())),
                screened => screened.map(Ok),
            }
        })?;
        Ok(Some(screened.unwrap_or_else(|reason| {
            let own = settled.into_iter().flatten().find(|it| matches!(it, Outcome::Declined(_)));
            let declined = own.unwrap_or(Outcome::Declined(reason));
            Screened { returned: vec![(lot.cases.start, Some(declined))], digest: 0 }
        })))
    }

    fn device_time(&self) -> Option<Duration> {
        Some(self.busy)
    }

    fn attachments(&mut self, case: &Case, failure: &Failure) -> Vec<Attachment> {
        let Self { description, setting, sources, .. } = self;
        // A reproducer would run the usual variant in place of any other.
        let mut variants = case.steps.iter().flat_map(|step| description.variant_for(step));
        if variants.any(|variant| {
            (variant.support.tier, variant.support.kind) != (Tier::Usual, Kind::Ordinary)
        }) {
            return Vec::new();
        }
        Vec::from_iter(super::reproducer::attachment(description, setting, sources, case, failure))
    }
}
