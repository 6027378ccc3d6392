//! Subjects in C++, CUDA or HIP, and shared libraries, behind `include/ulpwise.h`. The worker itself
//! calls them.

mod frame;
mod functions;
mod reproducer;

use super::SubjectOptions;
use super::declared::Declared;
use super::file::locate;
use crate::call::{
    Attachment, Case, Description, Failure, Outcome, Placement, Step, Subject, SubjectError,
    Variant,
};
use crate::device::plugin::{Build, Plugin, Returned, Space};
use crate::device::{self, BareDevice, DeviceError, DeviceName, Memory, Ordinal};
use frame::Frame;
use functions::Functions;
use reproducer::Origin;
use serde_json::Value;
use std::path::Path;

/// Each buffer starts at a multiple of this, as an allocation of its own would.
const ALIGNMENT: usize = 256;

struct CppSubject {
    plugin: Plugin,
    functions: Functions,
    device: BareDevice,
    description: Description,
    origin: Origin,
}

/// The device that gives the subject's tensors their `space`.
fn open_device(space: Space, options: &SubjectOptions) -> Result<BareDevice, SubjectError> {
    let (first, memory) = match space {
        Space::Host => (DeviceName::Cpu, "host"),
        Space::Cuda => (DeviceName::Cuda(Ordinal::One(0)), "CUDA"),
        Space::Rocm => (DeviceName::Rocm(Ordinal::One(0)), "ROCm"),
    };
    let (subject, on) = (&options.subject, &options.on);
    let name = if *on == DeviceName::Auto { &first } else { on };
    if std::mem::discriminant(name) != std::mem::discriminant(&first) {
        return Err(SubjectError::Usage(format!(
            "{subject} takes {memory} memory, and cannot run on {on}\nhint: pass `--on {first}`"
        )));
    }
    device::open_bare(name, &device::DeviceOptions::with_python(&options.python)).map_err(|error| {
        SubjectError::Environment(format!(
            "{subject} takes {memory} memory, and needs {name}: {error}"
        ))
    })
}

/// Builds the file if it is a source for some `space`, and loads it. Only a worker calls this.
pub(super) fn open(
    options: &SubjectOptions,
    source: Option<Space>,
) -> Result<Box<dyn Subject>, SubjectError> {
    let (name, path) = (options.subject.as_str(), locate(&options.subject)?);
    options.refuse_native_ones()?;
    let (mut device, mut build) = (None, None);
    if let Some(space) = source {
        let target = &device.insert(open_device(space, options)?).architecture;
        let cache = options.private_cache.as_deref();
        build = Some(
            Build::new((name, path.as_ref()), (space, target), cache)
                .map_err(DeviceError::fatal)?,
        );
    }
    let library = build.as_ref().map_or(Path::new(&path), |build| &build.library);
    let plugin = Plugin::load(name, library).map_err(DeviceError::fatal)?;
    let device = device.filter(|_| source == Some(plugin.space));
    let device = device.map_or_else(|| open_device(plugin.space, options), Ok)?;

    let mut identity = device.identity.clone();
    let hash = plugin.hash(build.as_ref().map(|build| (library, build.hash.as_str())));
    identity.facts.insert("subject.hash".into(), hash);
    if let Some(Build { compiler, version, .. }) = &build {
        identity.facts.insert("compiler.path".into(), compiler[0].clone());
        identity.facts.insert("compiler.version".into(), version.clone());
    }
    let refuse = |problem| SubjectError::Usage(format!("{name}: {problem}"));
    let functions = Functions::parse(&plugin.names).map_err(refuse)?;
    let supports = read_supports(&plugin.supports).map_err(refuse)?;
    let declared =
        Declared::new((identity, device.architecture.clone()), functions.0.clone(), supports);
    let mut description = declared.describe(options, Some(path.clone()), "").map_err(refuse)?;
    // A Python file gets skipped checks for the first release's operations that it lacks.
    description.variants.retain(|Variant { operation, name, .. }| {
        let is_its = |function: &str| operation.names().any(|own| own == function);
        functions.0.iter().any(|(function, variant)| is_its(function) && variant == name)
    });
    let origin = Origin { path, space: plugin.space, flags: build.map(|build| build.flags) };
    Ok(Box::new(CppSubject { plugin, functions, device, description, origin }))
}

fn read_supports(json: &str) -> Result<Value, String> {
    if json.trim().is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_str(json).map_err(|error| {
        format!(
            "the first argument of ULPWISE_SUBJECT is no JSON: {error}\n\
             hint: write SUPPORTS with double quotes, true, false and null"
        )
    })
}

impl CppSubject {
    /// One allocation that holds `buffers` side by side, and where each starts in it.
    fn place(&self, buffers: &[&[u8]]) -> Result<(Box<dyn Memory>, Vec<usize>), DeviceError> {
        let (mut bytes, mut starts) = (Vec::new(), Vec::new());
        for buffer in buffers {
            bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
            starts.push(bytes.len());
            bytes.extend_from_slice(buffer);
        }
        let mut memory = (self.device.allocate)(bytes.len().max(1))?;
        memory.write(&bytes)?;
        // Reading waits for the copy, which a kernel on a non-blocking stream would not.
        memory.read(&mut [])?;
        Ok((memory, starts))
    }

    /// Runs `steps` with at most `per_allocation` of their buffers in each allocation.
    fn run_together(
        &mut self,
        steps: &[Step],
        per_allocation: usize,
    ) -> Result<Vec<Outcome>, DeviceError> {
        let frames = Vec::from_iter(steps.iter().map(|step| Frame::new(step, &self.description)));
        let buffers = frames.iter().flat_map(|frame| &frame.buffers).map(|(_, x)| x.buffer());
        let buffers = Vec::from_iter(buffers);
        let placed = buffers.chunks(per_allocation).map(|together| self.place(together));
        let placed = placed.collect::<Result<Vec<_>, _>>()?;

        let mut addresses = placed.iter().flat_map(|(memory, starts)| {
            starts.iter().map(|&start| memory.address() + start as u64)
        });
        let call = |(step, frame): (&Step, &Frame<'_>)| {
            let own = Vec::from_iter(addresses.by_ref().take(frame.buffers.len()));
            let (arguments, results) = frame.raw(&own);
            let call = |number| self.plugin.call(number, &arguments, &results);
            self.functions.number(step).map_or_else(Returned::Declined, call)
        };
        let returned = Vec::from_iter(steps.iter().zip(&frames).map(call));

        let mut fetched = Vec::from_iter(placed.iter().map(|(memory, _)| vec![0; memory.size()]));
        placed.iter().zip(&mut fetched).try_for_each(|((memory, _), bytes)| memory.read(bytes))?;
        let mut after = (placed.iter().zip(&fetched))
            .flat_map(|((_, starts), bytes)| starts.iter().map(|&start| &bytes[start..]))
            .zip(&buffers)
            .map(|(bytes, before)| &bytes[..before.len()]);
        let outcome = |(frame, returned): (&Frame<'_>, Returned)| {
            let own = Vec::from_iter(after.by_ref().take(frame.buffers.len()));
            match returned {
                Returned::Done => Outcome::Done(frame.output(&own)),
                Returned::Declined(why) => Outcome::Declined(why),
                Returned::Failed(what) => Outcome::Raised(what),
            }
        };
        Ok(frames.iter().zip(returned).map(outcome).collect())
    }
}

impl Subject for CppSubject {
    fn description(&self) -> &Description {
        &self.description
    }

    fn run(&mut self, steps: &[Step], placement: Placement) -> Result<Vec<Outcome>, SubjectError> {
        if placement == Placement::Shared {
            return self.run_together(steps, usize::MAX).map_err(DeviceError::fatal);
        }
        let each = steps.chunks(1).map(|step| self.run_together(step, 1));
        Ok(each.collect::<Result<Vec<_>, _>>().map_err(DeviceError::fatal)?.concat())
    }

    fn attachments(&mut self, case: &Case, failure: &Failure) -> Vec<Attachment> {
        Vec::from_iter(self.origin.reproducer(&self.description, &self.functions, case, failure))
    }
}
