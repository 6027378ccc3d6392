//! Merges the actions of many calls into few launches, and writes their descriptor table.

use super::plan::{Action, Field, Fields, Plan, Pointer};
use crate::device::{Gemm, Job, Kernel, Uniform};
use std::collections::BTreeMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Words in an `Assignment` of kernels/device.h.
const ROW_WORDS: usize = 2;

/// One thing to ask of the device.
pub(super) enum Command<'a> {
    /// `rows` is the distance in bytes from the table's start to the rows of its blocks.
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

/// The bytes of the table that [`write`] gives.
pub(super) fn size(plans: &[Plan<'_>]) -> usize {
    let words = |action: &Action| match action {
        Action::Launch { blocks, fields, .. } => fields.0.len() + ROW_WORDS * *blocks as usize,
        Action::Gemm(_) => 0,
    };
    8 * plans.iter().flat_map(|plan| &plan.actions).map(words).sum::<usize>()
}

/// Leaves addresses out, so that a job has the same key alone and in a batch.
fn key(fields: &Fields) -> u64 {
    fields.0.iter().fold(0, |key, field| match field {
        Field::Bits(bits) => xxh3_64_with_seed(&bits.to_le_bytes(), key),
        Field::Pointer(_) => key,
    })
}

/// The table that will lie at `base`, and the commands that run `plans`. `buffers` holds, for each
/// plan, the address of each of its buffers.
pub(super) fn write<'a>(
    plans: &'a [Plan<'_>],
    buffers: &[Vec<u64>],
    base: u64,
) -> (Vec<u64>, Vec<Command<'a>>) {
    let (mut words, mut commands) = (Vec::with_capacity(size(plans) / 8), Vec::new());
    let address = |plan: usize, at: Pointer| buffers[plan][at.buffer].wrapping_add_signed(at.bytes);
    commands.extend(plans.iter().enumerate().filter_map(|(plan, own)| {
        let Uniform { first, count, restart } = own.uniform?;
        Some(Command::Uniform {
            plan,
            draw: Uniform { first: address(plan, first), count, restart },
        })
    }));
    for stage in 0..plans.iter().map(|plan| plan.actions.len()).max().unwrap_or(0) {
        let mut launches = BTreeMap::<_, Vec<_>>::new();
        for (number, plan) in plans.iter().enumerate() {
            let address = |at| address(number, at);
            match plan.actions.get(stage) {
                Some(Action::Launch { kernel, blocks, fields }) => {
                    let job = Job { blocks: *blocks, key: key(fields) };
                    let descriptor = base + 8 * words.len() as u64;
                    launches.entry((plan.module, kernel)).or_default().push((job, descriptor));
                    words.extend(fields.0.iter().map(|&field| match field {
                        Field::Bits(bits) => bits,
                        Field::Pointer(pointer) => address(pointer),
                    }));
                }
                Some(Action::Gemm(gemm)) => {
                    commands.push(Command::Gemm { plan: number, gemm: gemm.resolved(address) });
                }
                None => {}
            }
        }
        for ((module, kernel), jobs) in launches {
            let rows = 8 * words.len() as u64;
            for &(job, descriptor) in &jobs {
                let count = u64::from(job.blocks);
                words.extend((0..count).flat_map(|index| [descriptor, index | count << 32]));
            }
            let jobs = jobs.into_iter().map(|(job, _)| job).collect();
            commands.push(Command::Launch { module, kernel, rows, jobs });
        }
    }
    (words, commands)
}
