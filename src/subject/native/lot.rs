//! Runs a lot: the plans of its templates, again and again on operands that the device makes.
//!
//! A *slot* is the memory of one copy of every template. A *round* fills all slots, runs the plans in
//! each, and screens them. Only the screen's sums come back, and the slots that the host must judge.

use super::batch::{Executor, Offsets, issue, outcome, padded};
use super::plan::Plan;
use super::screen::{Listed, Slots, Sums, Template, blocks_a_slot};
use super::table::{Copies, Table};
use crate::call::{Lot, ScreenRule, Screened};
use crate::device::DeviceError;
use crate::tensor::{Tensor, bulk};
use rayon::prelude::*;
use std::ops::Range;
use std::time::Instant;

/// A round has as many slots as fit these bytes.
const ROUND_BYTES: usize = 512 << 20;
/// The most slots in a round, not counting the one with the planted errors.
const MAX_SLOTS: usize = 64;
/// Once this many bytes have come back for flagged cases, later ones stay unjudged.
const MAX_FLAGGED_BYTES: usize = 32 << 20;

/// Where the parts of a lot lie in the arena. The tables follow them, and then the slots.
struct Places<'a> {
    slots: Slots,
    templates: Vec<Template<'a>>,
    sums: Range<usize>,
}

impl<'a> Places<'a> {
    fn new(
        offsets: &'a Offsets,
        tensors: &'a [Vec<Listed>],
        screens: &[ScreenRule],
        lot: &Lot,
    ) -> Self {
        let copies = lot.cases.len().div_ceil(screens.len());
        let count = 1 + (ROUND_BYTES / offsets.end).clamp(1, MAX_SLOTS).min(copies);
        // The number of a round's first case comes first.
        let slots = Slots { original: padded(size_of::<u64>()), bytes: offsets.end, count };
        let mut end = slots.original + offsets.table;
        let mut take = |bytes: usize| {
            end += bytes.next_multiple_of(size_of::<Sums>());
            end - bytes.next_multiple_of(size_of::<Sums>())
        };
        let lists = |own: &Vec<Listed>| own.iter().map(|it| take(4 * it.cells.len())).collect();
        let lists: Vec<_> = tensors.iter().map(lists).collect();
        let first_sums = take(0);
        let template = |(position, lists): (usize, Vec<usize>)| {
            let (tensors, offsets) = (&tensors[position][..], &offsets.buffers[position][..]);
            let blocks = blocks_a_slot(tensors);
            let sums = take(count * blocks * size_of::<Sums>());
            Template { position, screen: screens[position], tensors, offsets, lists, sums, blocks }
        };
        let templates = lists.into_iter().enumerate().map(template).collect();
        Self { slots, templates, sums: first_sums..padded(end) }
    }

    /// Writes the templates' `contents` and their lists of cells to their places in `staging`.
    fn pack(&self, contents: &[Vec<Option<Tensor>>], staging: &mut [u8]) {
        let mut put =
            |at: usize, bytes: &[u8]| bulk::copy(bytes, &mut staging[at..][..bytes.len()]);
        for (template, contents) in self.templates.iter().zip(contents) {
            for (offset, content) in template.offsets.iter().zip(contents) {
                content.iter().for_each(|it| put(self.slots.original + offset, it.buffer()));
            }
            for (tensor, &list) in template.tensors.iter().zip(&template.lists) {
                put(list, bytemuck::cast_slice(&tensor.cells));
            }
        }
    }
}

/// Tells from the screen's sums which cases are flagged.
#[derive(Default)]
struct Sieve {
    /// The digest of the lot's first case, which its repeats must have too.
    first_digest: Option<u64>,
    /// The digest of all the cases so far, in order.
    digest: u64,
}

impl Sieve {
    /// Whether the copy of `template` in `slot` is flagged, and its digest.
    fn read(&mut self, template: &Template<'_>, slot: usize, staging: &[u8]) -> (bool, u64) {
        let [balance, digest] = template.sums_of(slot, staging);
        let differs = *self.first_digest.get_or_insert(digest) != digest;
        (balance != 0 || template.screen == ScreenRule::SameBits && differs, digest)
    }

    /// The cases in `slot` that the host must judge. The slot starts with case `first` of `lot`.
    fn wanted(
        &mut self,
        (lot, templates): (&Lot, &[Template<'_>]),
        [slot, first]: [usize; 2],
        staging: &[u8],
    ) -> Vec<usize> {
        let cases = (first..).zip(templates).filter(|(index, _)| lot.cases.contains(index));
        let wanted = |(index, template): (usize, _)| {
            let (is_flagged, digest) = self.read(template, slot, staging);
            // Each case's digest is a hash already, so any odd factor keeps their order apart.
            self.digest = self.digest.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(digest);
            (is_flagged || lot.is_sample(index)).then_some(index)
        };
        cases.filter_map(wanted).collect()
    }

    /// An error if the screen has passed the wrong output in the `planted` slot.
    fn check(
        &mut self,
        template: &Template<'_>,
        planted: usize,
        staging: &[u8],
    ) -> Result<(), DeviceError> {
        // The planted slot is a copy of slot 0. If that is wrong, the planted error may cancel its own.
        if [0, planted].into_iter().any(|slot| self.read(template, slot, staging).0) {
            return Ok(());
        }
        Err(DeviceError::Environment(
            "the screen on the device passed an output that was spoiled on purpose, so its passes \
             prove nothing\n\
             hint: the device or its compiler gets screen.cu wrong; run other families by name to \
             learn how"
                .into(),
        ))
    }
}

impl Executor<'_> {
    /// Runs the cases of `lot`, whose templates have these `plans` and `screens`, with the kernels
    /// of the screen's `module`.
    pub(super) fn run_lot(
        &mut self,
        lot: &Lot,
        plans: &[Plan<'_>],
        screens: &[ScreenRule],
        module: usize,
    ) -> Result<Screened, DeviceError> {
        let offsets = Offsets::of(plans, 0);
        let contents: Vec<_> = plans.par_iter().map(Plan::contents).collect();
        let listed = |(plan, contents): (_, &Vec<_>)| Listed::of(plan, contents);
        let tensors: Vec<_> = plans.par_iter().zip(&contents).map(listed).collect();
        let places = Places::new(&offsets, &tensors, screens, lot);
        let Places { slots, templates, sums } = &places;
        let own_plans = templates.iter().zip(plans).map(|(template, plan)| {
            template.plans(lot, slots, [plan.beside(module), plan.beside(module)])
        });
        let (before, after): (Vec<_>, Vec<_>) = own_plans.unzip();
        let each_slot = Copies { count: slots.count, bytes_apart: slots.bytes };
        let stages = [(&before[..], Copies::ONE), (plans, each_slot), (&after[..], Copies::ONE)];
        let words: usize = stages.iter().map(|&(plans, copies)| Table::words(plans, copies)).sum();
        let first_slot = sums.end + padded(8 * words);

        let end = first_slot + slots.count * slots.bytes;
        let (memory, staging) = self.arena.reserve(self.device, end, first_slot)?;
        let address = |offset: usize| memory.address() + offset as u64;
        let of_screen = vec![vec![address(0), address(first_slot)]; plans.len()];
        let of_calls = offsets.addresses(address(first_slot));
        let mut table = Table::at(address(sums.end), words);
        for ((plans, copies), buffers) in
            stages.into_iter().zip([&of_screen, &of_calls, &of_screen])
        {
            table.add(plans, buffers, copies);
        }
        places.pack(&contents, staging);
        table.pack(&mut staging[sums.end..]);
        memory.write(staging)?;

        let (mut returned, mut sieve, mut fetched) = (Vec::new(), Sieve::default(), 0);
        let (planted, start) =
            (slots.count - 1, lot.cases.start - lot.template_of(lot.cases.start));
        for first in (start..lot.cases.end).step_by(planted * plans.len()) {
            let began = Instant::now();
            memory.write(&(first as u64).to_le_bytes())?;
            let stopped = issue(self.device, self.modules, &table, plans.len())?;
            memory.read_at(sums.start, &mut staging[sums.clone()])?;
            self.busy += began.elapsed();
            templates.iter().try_for_each(|template| sieve.check(template, planted, staging))?;
            for slot in 0..planted {
                let wanted =
                    sieve.wanted((lot, templates), [slot, first + slot * plans.len()], staging);
                let has_sample = wanted.iter().any(|&index| lot.is_sample(index));
                if !has_sample && (wanted.is_empty() || fetched >= MAX_FLAGGED_BYTES) {
                    returned.extend(wanted.into_iter().map(|index| (index, None)));
                    continue;
                }
                fetched += if has_sample { 0 } else { offsets.table };
                let bytes = &mut staging[slots.original..][..offsets.table];
                memory.read_at(first_slot + slot * slots.bytes, bytes)?;
                let unpack = |index: usize| {
                    let own = lot.template_of(index);
                    let after = |buffer: usize, before: &Tensor| {
                        before.with_buffer(
                            &bytes[offsets.buffers[own][buffer]..][..before.buffer().len()],
                        )
                    };
                    (index, Some(outcome(&plans[own], &contents[own], stopped[own].clone(), after)))
                };
                returned.par_extend(wanted.into_par_iter().map(unpack));
            }
        }
        Ok(Screened { returned, digest: sieve.digest })
    }
}
