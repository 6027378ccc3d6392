//! The native subject, open on a device.

use super::batch::{Arena, Executor};
use super::binding::{Binding, Target};
use super::plan::{Plan, Setting};
use super::tf32::Tf32Switch;
use super::{Fault, NAME, REGISTERED, Sources, registered};
use crate::call::{
    Attachment, Call, Case, Description, Failure, Outcome, Output, Pace, Placement, Step, Subject,
    SubjectError, Tier, Variant,
};
use crate::device::{self, Device, DeviceError, DeviceOptions, Library, Module};
use crate::subject::SubjectOptions;
use crate::tensor::DType;
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::time::Duration;

const POLICY: &str = include_str!("../../../kernels/policy.toml");

pub(super) struct Native {
    description: Description,
    setting: Setting,
    sources: Sources,
    /// One for each registered operation, as `modules`.
    bindings: Vec<Box<dyn Binding>>,
    modules: Vec<Option<Box<dyn Module>>>,
    arena: Arena,
    /// The device's time on the last batch.
    busy: Duration,
    device: Box<dyn Device>,
}

fn fatal(error: DeviceError) -> SubjectError {
    match error {
        DeviceError::Usage(words) => SubjectError::Usage(words),
        DeviceError::Lost(words) => SubjectError::Lost(words),
        other => SubjectError::Environment(other.to_string()),
    }
}

fn describe(
    device: &dyn Device,
    bindings: &[Box<dyn Binding>],
    options: &SubjectOptions,
) -> Description {
    let (chip, mut identity) = (device.chip(), device.identity());
    // An emulator that stands in for a GPU is as slow as the simulator.
    let emulated = std::env::var("ULPWISE_PACE").is_ok_and(|pace| pace == "simulated");
    let pace = if identity.simulated || emulated { Pace::Simulated } else { Pace::Batched };
    let target = Target { chip, pace, blas: &|library| library.on(device).map(drop) };
    let edited = options.kernels.as_ref().map(|folder| folder.display().to_string());
    identity.facts.extend(edited.map(|folder| ("kernels.path".into(), folder)));
    identity.facts.extend(options.fault.clone().map(|name| ("kernels.fault".into(), name)));
    identity.facts.extend(device.measure());
    Description {
        subject: NAME.into(),
        device: identity.name,
        device_name: identity.description,
        architecture: chip.architecture.clone(),
        simulated: identity.simulated,
        facts: identity.facts,
        notices: identity.notices,
        variants: bindings.iter().flat_map(|binding| binding.variants(&target)).collect(),
        policy: POLICY.into(),
        workers: 1,
    }
}

impl Native {
    pub(super) fn open(options: &SubjectOptions) -> Result<Self, SubjectError> {
        let fault = options.fault.as_deref().map(Fault::named).transpose()?;
        let behaviour = fault.as_ref().and_then(|fault| fault.behaviour.clone());
        let sources = Sources::new(options.kernels.as_deref(), fault)?;
        let device_options = DeviceOptions {
            seed: options.seed,
            python: Some(options.python.clone()),
            compiler: options.compiler.clone(),
            private_cache: options.private_cache.clone(),
        };
        let device = device::open(&options.on, &device_options).map_err(fatal)?;
        let bindings: Vec<_> = REGISTERED.iter().map(|entry| (entry.binding)()).collect();
        Ok(Self {
            description: describe(device.as_ref(), &bindings, options),
            setting: Setting {
                chip: device.chip().clone(),
                tf32: Tf32Switch::default(),
                behaviour,
            },
            sources,
            bindings,
            modules: REGISTERED.iter().map(|_| None).collect(),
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
        let Self { device, sources, modules, description, .. } = self;
        let missing: Vec<_> = wanted.into_iter().filter(|&at| modules[at].is_none()).collect();
        if missing.is_empty() && libraries.is_empty() {
            return Ok(());
        }
        let compile = |&module: &usize| {
            let operation = REGISTERED[module].operation;
            let source = sources.module(operation, device.chip(), description.simulated)?;
            device.compile(&format!("{operation}.cu"), &source).map_err(fatal)
        };
        let (compiled, started): (Result<Vec<_>, SubjectError>, Result<(), DeviceError>) =
            rayon::join(
                || missing.par_iter().with_max_len(1).map(compile).collect(),
                || {
                    libraries
                        .iter()
                        .flat_map(|library| library.on(device.as_ref()))
                        .try_for_each(|blas| blas.prepare())
                },
            );
        for (module, compiled) in missing.into_iter().zip(compiled?) {
            modules[module] = Some(compiled);
        }
        started.map_err(fatal)
    }
}

impl Subject for Native {
    fn description(&self) -> &Description {
        &self.description
    }

    fn prepare(&mut self, wanted: &[(&Variant, DType)]) -> Result<(), SubjectError> {
        let variants =
            || wanted.iter().map(|(variant, _)| (registered(variant.operation), variant));
        let chip = &self.setting.chip;
        let libraries: Vec<_> = variants()
            .filter_map(|(at, variant)| self.bindings[at].library(&variant.name, chip))
            .collect();
        self.compile(variants().map(|(module, _)| module).collect(), &libraries)
    }

    fn run(&mut self, steps: &[Step], placement: Placement) -> Result<Vec<Outcome>, SubjectError> {
        let operations = steps.iter().filter_map(|step| step.call.operation());
        self.compile(operations.map(registered).collect(), &[])?;
        // `None` stands for the outcome of the next plan.
        let (mut settled, mut plans) = (Vec::with_capacity(steps.len()), Vec::new());
        for step in steps {
            if let Call::AllowTf32 { enabled } = step.call {
                self.setting.tf32.set(enabled);
            }
            let Some(module) = step.call.operation().map(registered) else {
                settled.push(Some(Outcome::Done(Output::default())));
                continue;
            };
            let variant = match &step.variant {
                Some(name) => Ok(name),
                None => self.description.variant_for(step).map(|variant| &variant.name),
            };
            let mut plan = Plan::new(&self.setting, &step.call, module);
            let binding = &mut self.bindings[module];
            let planned = variant.and_then(|variant| binding.plan(&step.call, variant, &mut plan));
            settled.push(planned.map(|()| plans.push(plan)).err().map(Outcome::Declined));
        }
        let mut executor = Executor {
            device: self.device.as_ref(),
            modules: &self.modules,
            arena: &mut self.arena,
            busy: Duration::ZERO,
        };
        let mut ran = executor.run(&plans, placement).map_err(fatal)?.into_iter();
        self.busy = executor.busy;
        Ok(settled.into_iter().filter_map(|outcome| outcome.or_else(|| ran.next())).collect())
    }

    fn device_time(&self) -> Option<Duration> {
        Some(self.busy)
    }

    fn attachments(&mut self, case: &Case, failure: &Failure) -> Vec<Attachment> {
        let Self { description, setting, sources, .. } = self;
        // A reproducer would run the usual variant in place of any other.
        let mut variants = case.steps.iter().flat_map(|step| description.variant_for(step));
        if variants.any(|variant| variant.support.tier != Tier::Usual) {
            return Vec::new();
        }
        Vec::from_iter(super::reproducer::attachment(description, setting, sources, case, failure))
    }
}
