//! Puts the buffers of some plans on the device, runs their actions and collects the outcomes.

use super::buffer::Buffer;
use super::plan::Plan;
use super::table::{Command, Copies, Table};
use crate::call::{Outcome, Output, Placement};
use crate::device::{Device, DeviceError, Launch, Memory, Module, Staging};
use crate::tensor::{Tensor, bulk};
use rayon::prelude::*;
use std::time::{Duration, Instant};

/// As for an allocation of its own, so that a kernel takes the same path under both placements.
const ALIGNMENT: usize = 256;

/// The most that the arena grows beyond a batch's need, so that the next may fit too.
const MAX_SPARE: usize = 256 << 20;
/// A larger arena is given back after its batch, since other workers share the device.
const MAX_KEPT: usize = 2 << 30;

/// What each buffer of one plan holds before the call; `None` for scratch space.
type Contents = Vec<Option<Tensor>>;

/// The memory that one batch leaves to the next, on the device and on the host.
#[derive(Default)]
pub(super) struct Arena {
    memory: Option<Box<dyn Memory>>,
    staging: Option<Staging>,
}

/// A device, with the module of each registered operation that is needed.
pub(super) struct Executor<'a> {
    pub(super) device: &'a dyn Device,
    pub(super) modules: &'a [Option<Box<dyn Module>>],
    pub(super) arena: &'a mut Arena,
    /// The time so far from each first launch to the end of the last.
    pub(super) busy: Duration,
}

/// Where everything lies in the arena: tensors, then the table, then scratch space.
pub(super) struct Offsets {
    pub buffers: Vec<Vec<usize>>,
    pub table: usize,
    scratch: usize,
    pub end: usize,
}

pub(super) fn padded(bytes: usize) -> usize {
    bytes.next_multiple_of(ALIGNMENT)
}

fn is_scratch(buffer: &Buffer<'_>) -> bool {
    matches!(buffer, Buffer::Scratch(_))
}

fn tensor_bytes(plan: &Plan<'_>) -> usize {
    let tensors = plan.buffers.iter().filter(|buffer| !is_scratch(buffer));
    tensors.map(|buffer| padded(buffer.bytes())).sum()
}

impl Offsets {
    pub fn of(plans: &[Plan<'_>], table_words: usize) -> Self {
        let table = plans.iter().map(tensor_bytes).sum();
        let scratch = table + padded(8 * table_words);
        let (mut next_tensor, mut end) = (0, scratch);
        let mut place = |buffer: &Buffer<'_>| {
            let next = if is_scratch(buffer) { &mut end } else { &mut next_tensor };
            std::mem::replace(next, *next + padded(buffer.bytes()))
        };
        let buffers = plans.iter().map(|plan| plan.buffers.iter().map(&mut place).collect());
        Self { buffers: buffers.collect(), table, scratch, end }
    }

    /// The address of each plan's buffers, where the arena starts at `base`.
    pub fn addresses(&self, base: u64) -> Vec<Vec<u64>> {
        self.buffers.iter().map(|own| own.iter().map(|&at| base + at as u64).collect()).collect()
    }
}

impl Arena {
    /// Device memory of at least `bytes`, and host memory for the first `staged` of them.
    pub fn reserve(
        &mut self,
        device: &dyn Device,
        bytes: usize,
        staged: usize,
    ) -> Result<(&mut dyn Memory, &mut [u8]), DeviceError> {
        let roomy = |bytes: usize| bytes + (bytes / 2).min(MAX_SPARE) + 1;
        let memory = match self.memory.take().filter(|memory| memory.size() >= bytes) {
            Some(memory) => memory,
            None => device.allocate(roomy(bytes)).or_else(|_| device.allocate(bytes))?,
        };
        let staging = self.staging.take().filter(|staging| staging.len() >= staged);
        let staging = staging.unwrap_or_else(|| device.staging(roomy(staged)));
        Ok((self.memory.insert(memory).as_mut(), &mut self.staging.insert(staging)[..staged]))
    }
}

/// The fewest plans that a thread takes. Small batches stay on this one, since waking others costs
/// more than their copies.
fn plans_a_task(plans: &[Plan<'_>], bytes: usize) -> usize {
    if bytes < 2 * bulk::SHARED_FROM { plans.len() } else { plans.len() / 16 + 1 }
}

/// Writes each plan's tensors into its stretch of `staging`.
fn pack(plans: &[Plan<'_>], mut staging: &mut [u8]) -> Vec<Contents> {
    let fewest = plans_a_task(plans, staging.len());
    let stretch = |plan| staging.split_off_mut(..tensor_bytes(plan)).expect("it was measured");
    let stretches: Vec<&mut [u8]> = plans.iter().map(stretch).collect();
    let fill = |(plan, stretch): (&Plan<'_>, &mut [u8])| {
        let contents = plan.contents();
        let mut next = 0;
        for bytes in contents.iter().flatten().map(Tensor::buffer) {
            let (cells, gap) = stretch[next..][..padded(bytes.len())].split_at_mut(bytes.len());
            bulk::copy(bytes, cells);
            gap.fill(0xff);
            next += padded(bytes.len());
        }
        contents
    };
    plans.par_iter().zip(stretches).with_min_len(fewest).map(fill).collect()
}

/// The outcome of a plan, given what `after` says that each of its tensors now holds.
pub(super) fn outcome(
    plan: &Plan<'_>,
    contents: &[Option<Tensor>],
    stopped: Option<Outcome>,
    after: impl Fn(usize, &Tensor) -> Tensor,
) -> Outcome {
    let mut output = Output::default();
    for (number, (buffer, before)) in plan.buffers.iter().zip(contents).enumerate() {
        match (buffer, before) {
            (Buffer::Operand(_), Some(before)) => output.operands.push(after(number, before)),
            (_, Some(blank)) if output.result.is_some() => {
                output.operands.push(after(number, blank))
            }
            (_, Some(blank)) => {
                output.result = Some(after(number, blank));
                output.blank_result = Some(blank.clone());
            }
            (_, None) => {}
        }
    }
    stopped.unwrap_or(Outcome::Done(output))
}

impl Executor<'_> {
    /// One outcome for each plan. A call that does not fit the device on its own is declined.
    pub(super) fn run(
        &mut self,
        plans: &[Plan<'_>],
        placement: Placement,
    ) -> Result<Vec<Outcome>, DeviceError> {
        let attempt = match (plans, placement) {
            ([], _) => return Ok(Vec::new()),
            ([plan], Placement::Separate) => self.run_alone(plan).map(|outcome| vec![outcome]),
            (_, Placement::Separate) => return self.run_in_halves(plans, placement),
            (_, Placement::Shared) => self.run_together(plans),
        };
        self.arena.memory.take_if(|memory| memory.size() > MAX_KEPT);
        match attempt {
            Err(DeviceError::OutOfMemory(_)) if plans.len() > 1 => {
                self.run_in_halves(plans, placement)
            }
            Err(full @ DeviceError::OutOfMemory(_)) => {
                Ok(vec![Outcome::Declined(full.to_string())])
            }
            other => other,
        }
    }

    fn run_in_halves(
        &mut self,
        plans: &[Plan<'_>],
        placement: Placement,
    ) -> Result<Vec<Outcome>, DeviceError> {
        let (first, second) = plans.split_at(plans.len() / 2);
        let mut outcomes = self.run(first, placement)?;
        outcomes.append(&mut self.run(second, placement)?);
        Ok(outcomes)
    }

    fn run_together(&mut self, plans: &[Plan<'_>]) -> Result<Vec<Outcome>, DeviceError> {
        let words = Table::words(plans, Copies::ONE);
        let offsets = Offsets::of(plans, words);
        let (memory, staging) = self.arena.reserve(self.device, offsets.end, offsets.scratch)?;
        let mut table = Table::at(memory.address() + offsets.table as u64, words);
        table.add(plans, &offsets.addresses(memory.address()), Copies::ONE);
        let (tensors, rest) = staging.split_at_mut(offsets.table);
        let contents = pack(plans, tensors);
        table.pack(rest);

        memory.write(staging)?;
        let start = Instant::now();
        let stopped = issue(self.device, self.modules, &table, plans.len())?;
        memory.read(&mut [])?;
        self.busy += start.elapsed();
        memory.read(&mut staging[..offsets.table])?;

        let finished = (plans, contents, stopped, offsets.buffers).into_par_iter();
        let unpack = |(plan, contents, stopped, offsets): (_, Contents, _, Vec<usize>)| {
            outcome(plan, &contents, stopped, |number, before| {
                before.with_buffer(&staging[offsets[number]..][..before.buffer().len()])
            })
        };
        Ok(finished.with_min_len(plans_a_task(plans, offsets.table)).map(unpack).collect())
    }

    fn run_alone(&mut self, plan: &Plan<'_>) -> Result<Outcome, DeviceError> {
        let plans = std::slice::from_ref(plan);
        let contents = plan.contents();
        let mut memories = Vec::new();
        for (buffer, content) in plan.buffers.iter().zip(&contents) {
            let mut memory = self.device.allocate(buffer.bytes().max(1))?;
            memory.write(content.as_ref().map_or(&[], Tensor::buffer))?;
            memories.push(memory);
        }
        let addresses = memories.iter().map(|memory| memory.address()).collect();
        let words = Table::words(plans, Copies::ONE);
        let (mut memory, mut bytes) = (self.device.allocate(8 * words + 1)?, vec![0; 8 * words]);
        let mut table = Table::at(memory.address(), words);
        table.add(plans, &[addresses], Copies::ONE);
        table.pack(&mut bytes);
        memory.write(&bytes)?;
        let start = Instant::now();
        let stopped = issue(self.device, self.modules, &table, 1)?.remove(0);
        memory.read(&mut [])?;
        self.busy += start.elapsed();

        let mut buffers = Vec::new();
        for (memory, content) in memories.iter().zip(&contents) {
            let mut bytes = vec![0; content.as_ref().map_or(0, |tensor| tensor.buffer().len())];
            memory.read(&mut bytes)?;
            buffers.push(bytes);
        }
        Ok(outcome(plan, &contents, stopped, |number, before| before.with_buffer(&buffers[number])))
    }
}

/// Issues the commands of `table`. Returns the outcome of each plan that a library failed or declined.
pub(super) fn issue(
    device: &dyn Device,
    modules: &[Option<Box<dyn Module>>],
    table: &Table<'_>,
    plans: usize,
) -> Result<Vec<Option<Outcome>>, DeviceError> {
    let mut stopped = vec![None; plans];
    for command in &table.commands {
        let (plan, started) = match command {
            Command::Launch { module, kernel, rows, jobs } => {
                let module = modules[*module].as_ref().expect("a plan's module is compiled first");
                module.launch(Launch { kernel, table: *rows, jobs })?;
                continue;
            }
            Command::Gemm { plan, gemm } => {
                (plan, gemm.library.on(device).map_err(DeviceError::Environment)?.gemm(gemm))
            }
            Command::Uniform { plan, draw } => (plan, device.uniform(*draw)),
        };
        match started {
            Err(DeviceError::Status(words)) => stopped[*plan] = Some(Outcome::Raised(words)),
            Err(DeviceError::Unsupported(words)) => stopped[*plan] = Some(Outcome::Declined(words)),
            other => other?,
        }
    }
    Ok(stopped)
}
