//! Merges the actions of many calls into few launches, and writes their descriptor table.

use super::plan::{Action, Field, Fields, Plan, Pointer};
use crate::device::{Gemm, Job, Kernel, Uniform};
use std::collections::BTreeMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Words in an `Assignment` of kernels/device.h.
const ROW_WORDS: usize = 2;

/// One thing to ask of the device.
pub(super) enum Command<'a> {
    /// `rows` is the address of the rows of its blocks.
    Launch {
        module: usize,
        kernel: &'a Kernel,
        rows: u64,
        jobs: Vec<Job>,
    },
    Gemm {
        plan: usize,
        gemm: Gemm,
    },
    Uniform {
        plan: usize,
        draw: Uniform,
    },
}

/// How often each plan runs, and how far its buffers lie from those of the copy before.
#[derive(Clone, Copy)]
pub(super) struct Copies {
    pub count: usize,
    pub bytes_apart: usize,
}

impl Copies {
    pub const ONE: Self = Self { count: 1, bytes_apart: 0 };

    fn shifts(self) -> impl Iterator<Item = u64> {
        (0..self.count).map(move |copy| (copy * self.bytes_apart) as u64)
    }
}

/// The descriptors of some plans' jobs, and the commands that run them.
pub(super) struct Table<'a> {
    /// The address at which the words will lie.
    base: u64,
    words: Vec<u64>,
    pub commands: Vec<Command<'a>>,
}

/// Leaves addresses out, so that a job has the same key alone and in a batch.
fn key(fields: &Fields) -> u64 {
    fields.0.iter().fold(0, |key, field| match field {
        Field::Bits(bits) => xxh3_64_with_seed(&bits.to_le_bytes(), key),
        Field::Pointer(_) => key,
    })
}

impl<'a> Table<'a> {
    /// How many words of 8 bytes `plans` take.
    pub fn words(plans: &[Plan<'_>], copies: Copies) -> usize {
        let words = |action: &Action| match action {
            Action::Launch { blocks, fields, .. } => fields.0.len() + ROW_WORDS * *blocks as usize,
            Action::Gemm(_) => 0,
        };
        copies.count * plans.iter().flat_map(|plan| &plan.actions).map(words).sum::<usize>()
    }

    /// An empty table that will lie at `base`, with room for so many `words`.
    pub fn at(base: u64, words: usize) -> Self {
        Self { base, words: Vec::with_capacity(words), commands: Vec::new() }
    }

    /// Writes the table to the start of `staging`.
    pub fn pack(&self, staging: &mut [u8]) {
        staging[..8 * self.words.len()].copy_from_slice(bytemuck::cast_slice(&self.words));
    }

    fn next_address(&self) -> u64 {
        self.base + 8 * self.words.len() as u64
    }

    /// Adds `plans`, to run after all earlier ones. `buffers` holds, for each plan, the address of
    /// each of its buffers.
    pub fn add(&mut self, plans: &'a [Plan<'_>], buffers: &[Vec<u64>], copies: Copies) {
        let address =
            |plan: usize, at: Pointer| buffers[plan][at.buffer].wrapping_add_signed(at.bytes);
        self.commands.extend(plans.iter().enumerate().filter_map(|(plan, own)| {
            let Uniform { first, count, restart } = own.uniform?;
            let draw = Uniform { first: address(plan, first), count, restart };
            Some(Command::Uniform { plan, draw })
        }));
        for stage in 0..plans.iter().map(|plan| plan.actions.len()).max().unwrap_or(0) {
            let mut launches = BTreeMap::<_, Vec<_>>::new();
            for (plan, own) in plans.iter().enumerate() {
                match own.actions.get(stage) {
                    Some(Action::Launch { kernel, blocks, fields }) => {
                        let job = Job { blocks: *blocks, key: key(fields) };
                        let jobs = launches.entry((own.module, kernel)).or_default();
                        for shift in copies.shifts() {
                            jobs.push((Job { key: job.key ^ shift, ..job }, self.next_address()));
                            self.words.extend(fields.0.iter().map(|&field| match field {
                                Field::Bits(bits) => bits,
                                Field::Pointer(at) => address(plan, at) + shift,
                            }));
                        }
                    }
                    Some(Action::Gemm(gemm)) => {
                        self.commands.extend(copies.shifts().map(|shift| Command::Gemm {
                            plan,
                            gemm: gemm.resolved(|at| address(plan, at) + shift),
                        }))
                    }
                    None => {}
                }
            }
            for ((module, kernel), jobs) in launches {
                let rows = self.next_address();
                for &(job, descriptor) in &jobs {
                    let count = u64::from(job.blocks);
                    self.words
                        .extend((0..count).flat_map(|index| [descriptor, index | count << 32]));
                }
                let jobs = jobs.into_iter().map(|(job, _)| job).collect();
                self.commands.push(Command::Launch { module, kernel, rows, jobs });
            }
        }
    }
}
