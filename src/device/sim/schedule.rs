//! Runs the blocks of one job, in an order drawn from a seed.
//!
//! The scheduler picks one wave (warp) of one resident block, and runs its threads one after another,
//! each until it waits. So a kernel that relies on lockstep, or lacks a barrier, goes wrong.

use super::lane::{Entry, Fiber, Wait};
use super::wave::WaveUnit;
use crate::device::Kernel;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use std::cell::RefCell;
use std::ops::Range;

/// Two blocks are enough to interleave, and more would only fill the host's caches.
const RESIDENT_BLOCKS: usize = 2;
/// The chance that a wave which can go on keeps its turn, while its stacks are still in cache.
const KEEPS_TURN: f64 = 0.8;
/// Words after a block's shared memory in which a stray write is noticed.
const SHARED_GUARD: usize = 64;

thread_local! {
    /// The fibers and shared memory of this host thread's earlier jobs.
    static SLOTS: RefCell<[Slot; RESIDENT_BLOCKS]> = RefCell::default();
}

/// What the jobs of one launch have in common.
pub(super) struct Grid<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) entry: Entry,
    pub(super) table: u64,
    pub(super) waves: &'a WaveUnit,
}

/// The fibers and shared memory of one resident block.
#[derive(Default)]
struct Slot {
    fibers: Vec<Fiber>,
    shared: Vec<u128>,
    junk: u128,
    /// Waves that have not ended, and those of them that are at the barrier.
    live: usize,
    at_barrier: Vec<usize>,
}

/// Where a wave stands after its turn.
enum Progress {
    Ready,
    AtBarrier,
    Ended,
}

impl Grid<'_> {
    /// Runs `blocks` of the launch. An error completes the sentence "the kernel ...".
    pub(super) fn run(&self, blocks: Range<u32>, seed: u64) -> Result<(), &'static str> {
        SLOTS.with_borrow_mut(|slots| {
            let ended = self.run_in(slots, blocks, &mut ChaCha8Rng::seed_from_u64(seed));
            if ended.is_err() {
                // Their fibers stopped in the middle of a kernel.
                *slots = Default::default();
            }
            ended
        })
    }

    fn run_in(
        &self,
        slots: &mut [Slot],
        blocks: Range<u32>,
        rng: &mut ChaCha8Rng,
    ) -> Result<(), &'static str> {
        let mut pending: Vec<u32> = blocks.collect();
        pending.shuffle(rng);
        let mut ready = Vec::new();
        let mut admit = |number: usize, slot: &mut Slot, ready: &mut Vec<_>, rng: &mut _| {
            if let Some(block) = pending.pop() {
                slot.start(self, block, rng);
                ready.extend((0..slot.live).map(|wave| (number, wave)));
            }
        };
        slots
            .iter_mut()
            .enumerate()
            .for_each(|(number, slot)| admit(number, slot, &mut ready, rng));
        while !ready.is_empty() {
            let (number, wave) = ready.swap_remove(rng.random_range(0..ready.len()));
            let slot = &mut slots[number];
            match self.turn(&mut slot.fibers[wave * self.waves.lanes..][..self.waves.lanes], rng)? {
                Progress::Ready => ready.push((number, wave)),
                Progress::AtBarrier => slot.at_barrier.push(wave),
                Progress::Ended => slot.live -= 1,
            }
            if slot.live == 0 {
                slot.check_memory(self.kernel)?;
                admit(number, slot, &mut ready, rng);
            } else if slot.at_barrier.len() == slot.live {
                release(&mut slot.fibers[..self.kernel.threads as usize]);
                ready.extend(slot.at_barrier.drain(..).map(|wave| (number, wave)));
            }
        }
        Ok(())
    }

    fn turn(&self, wave: &mut [Fiber], rng: &mut ChaCha8Rng) -> Result<Progress, &'static str> {
        let bit = |wait: Wait| 1_u32 << wait as u32;
        loop {
            // An odd step visits each of a power of two of lanes once.
            let order: u32 = rng.random();
            let (first, step) = (order as usize, (order >> 8) as usize | 1);
            let (mut waits, mut last_live) = (0, Wait::Ended);
            for visit in 0..wave.len() {
                let fiber = &mut wave[(first + visit * step) & (wave.len() - 1)];
                if fiber.wait == Wait::Nothing {
                    fiber.resume();
                }
                if fiber.wait != Wait::Ended {
                    (waits, last_live) = (waits | bit(fiber.wait), fiber.wait);
                }
            }
            match last_live {
                Wait::Ended => return Ok(Progress::Ended),
                _ if waits & bit(Wait::Trap) != 0 => return Err("trapped"),
                _ if waits & bit(Wait::Misaligned) != 0 => return Err("used a misaligned address"),
                _ if waits & bit(Wait::Nothing) != 0 => {}
                _ if waits != bit(last_live) => {
                    return Err("is deadlocked: the lanes of one wave wait for different things");
                }
                Wait::Barrier => return Ok(Progress::AtBarrier),
                together => {
                    self.waves.execute(together, wave)?;
                    release(wave);
                }
            }
            if !rng.random_bool(KEEPS_TURN) {
                return Ok(Progress::Ready);
            }
        }
    }
}

fn release(fibers: &mut [Fiber]) {
    for fiber in fibers.iter_mut().filter(|fiber| fiber.wait != Wait::Ended) {
        fiber.wait = Wait::Nothing;
    }
}

fn shared_words(kernel: &Kernel) -> usize {
    (kernel.shared_bytes as usize).div_ceil(size_of::<u128>())
}

impl Slot {
    fn start(&mut self, grid: &Grid<'_>, block: u32, rng: &mut ChaCha8Rng) {
        let threads = grid.kernel.threads;
        if self.fibers.len() < threads as usize {
            self.fibers.resize_with(threads as usize, Fiber::new);
        }
        self.junk = rng.random();
        self.shared.clear();
        self.shared.resize(shared_words(grid.kernel) + SHARED_GUARD, self.junk);
        self.live = threads as usize / grid.waves.lanes;
        let (shared, random) = (self.shared.as_mut_ptr().cast(), rng.random::<u64>());
        for (thread, fiber) in (0..threads).zip(&mut self.fibers) {
            fiber.wait = Wait::Nothing;
            let lane = fiber.lane();
            (lane.entry, lane.table, lane.shared) = (Some(grid.entry), grid.table, shared);
            lane.shared_bytes = grid.kernel.shared_bytes as usize;
            (lane.thread, lane.threads, lane.block) = (thread, threads, block);
            lane.random = (random | 1).wrapping_mul(2 * u64::from(thread) + 1);
        }
    }

    fn check_memory(&self, kernel: &Kernel) -> Result<(), &'static str> {
        if self.shared[shared_words(kernel)..].iter().any(|&word| word != self.junk) {
            return Err("wrote past the end of its shared memory");
        }
        if self.fibers[..kernel.threads as usize].iter().any(Fiber::overflowed) {
            return Err("needs more than the 32 KiB of stack that a simulated thread has");
        }
        Ok(())
    }
}
