//! Binds kernels/screen.cu, which makes the cases of a lot and screens their outputs.

use super::binding::{Binding, Target};
use super::buffer::Buffer;
use super::plan::{Fields, Plan, Pointer};
use crate::call::{Call, Lot, ScreenRule, Variant};
use crate::device::Kernel;
use crate::tensor::Tensor;

/// The module's name in the registry.
pub(super) const NAME: &str = "screen";

/// As in the kernel.
const THREADS: usize = 128;
const TEST_WORDS: usize = 8;
/// The cells of one case that a block takes.
const CELLS_A_BLOCK: usize = 1 << 14;

/// What one block found: its share of the balance, which is zero if the case passes, and of the digest.
pub(super) type Sums = [u64; 2];

pub(super) fn binding() -> Box<dyn Binding> {
    Box::new(NoCalls)
}

/// The module serves other modules' variants.
struct NoCalls;

impl Binding for NoCalls {
    fn variants(&self, _: &Target<'_>) -> Vec<Variant> {
        Vec::new()
    }

    fn plan(&mut self, _: &Call, _: &str, _: &mut Plan<'_>) -> Result<(), String> {
        Err("a screen answers no call".into())
    }
}

/// An operand or a result of a template.
pub(super) struct Listed {
    /// Its place among the plan's buffers.
    buffer: usize,
    /// The cells of its elements in row-major order, and then its guards.
    pub cells: Vec<u32>,
    /// The rest of a `Buffer` of the kernel.
    form: [usize; 6],
}

impl Listed {
    /// The tensors of `plan`, given what each of its buffers holds before the call.
    pub fn of(plan: &Plan<'_>, contents: &[Option<Tensor>]) -> Vec<Self> {
        let listed = |(buffer, content): (usize, &Option<Tensor>)| {
            let tensor = content.as_ref()?;
            let (mut cells, mut is_guard) = (Vec::new(), vec![true; tensor.cells()]);
            tensor.layout().for_each_cell(|cell| {
                cells.push(cell as u32);
                is_guard[cell] = false;
            });
            cells.extend((0..).zip(is_guard).filter_map(|(cell, is)| is.then_some(cell)));
            let format = tensor.element().dtype().and_then(|dtype| dtype.format());
            let is_operand = matches!(plan.buffers[buffer], Buffer::Operand(_));
            let form = [
                tensor.elements(),
                cells.len(),
                tensor.element().size(),
                format.map_or(0, |format| format.fraction_bits as usize),
                is_operand.into(),
                (!is_operand || plan.call.updated_operand() == Some(buffer)).into(),
            ];
            Some(Self { buffer, cells, form })
        };
        contents.iter().enumerate().filter_map(listed).collect()
    }
}

/// How many blocks fill and screen one copy of `tensors`.
pub(super) fn blocks_a_slot(tensors: &[Listed]) -> usize {
    tensors.iter().map(|tensor| tensor.cells.len()).sum::<usize>().div_ceil(CELLS_A_BLOCK)
}

/// The slots of a lot.
pub(super) struct Slots {
    /// Where the arena holds one as the host made it.
    pub original: usize,
    /// The size of each.
    pub bytes: usize,
    /// The last of them gets the planted errors.
    pub count: usize,
}

/// One template, and where its own parts lie in the arena.
pub(super) struct Template<'a> {
    pub position: usize,
    pub screen: ScreenRule,
    pub tensors: &'a [Listed],
    /// Of each of its plan's buffers, within a slot.
    pub offsets: &'a [usize],
    /// Of each tensor's list of cells.
    pub lists: Vec<usize>,
    pub sums: usize,
    /// Those that fill and screen one of its copies.
    pub blocks: usize,
}

/// The kernel of `screen`, the shared memory that it needs of its own, and its numbers.
fn test_of(screen: ScreenRule) -> (&'static str, usize, Vec<u64>) {
    match screen {
        ScreenRule::SameBits => ("screen_same_bits", 0, Vec::new()),
        ScreenRule::Extreme { minimum, length, inner } => {
            ("screen_extreme", 0, vec![minimum.into(), length as u64, inner as u64])
        }
        ScreenRule::Chain { keeps_payloads } => ("screen_chain", 0, vec![keeps_payloads.into()]),
        ScreenRule::Product { extents, cut_bits, exact_bits, bound } => {
            let bits = [cut_bits, exact_bits].map(u64::from);
            let numbers = [&extents.map(|size| size as u64)[..], &bits, &bound.map(f64::to_bits)];
            (
                "screen_product",
                2 * size_of::<f32>() * ScreenRule::MAX_EXTENT.pow(2),
                numbers.concat(),
            )
        }
    }
}

impl Template<'_> {
    /// What the screen's blocks found in one `slot`, together, as it was read to `staging`.
    pub fn sums_of(&self, slot: usize, staging: &[u8]) -> Sums {
        let bytes = self.blocks * size_of::<Sums>();
        let blocks = staging[self.sums + slot * bytes..][..bytes].chunks(size_of::<Sums>());
        blocks.map(bytemuck::pod_read_unaligned).fold([0; 2], |sums: Sums, block: Sums| {
            std::array::from_fn(|word| sums[word].wrapping_add(block[word]))
        })
    }

    /// Two empty plans, with the work that comes before the kernels under test and after them.
    /// Their buffers are the arena, which starts with the number of a round's first case, and the slots.
    pub fn plans<'p>(
        &self,
        lot: &Lot,
        slots: &Slots,
        [mut before, mut after]: [Plan<'p>; 2],
    ) -> (Plan<'p>, Plan<'p>) {
        let at = |bytes: usize| Pointer { buffer: 0, bytes: bytes as i64 };
        let first_slot = Pointer { buffer: 1, bytes: 0 };
        let blocks = self.blocks;
        let (entry, own_bytes, mut numbers) = test_of(self.screen);
        numbers.resize(TEST_WORDS, 0);
        let fields = Fields::default()
            .with_all([at(0), at(slots.original), first_slot, at(self.sums)])
            .with_all([slots.bytes, slots.count - 1, blocks])
            .with_all([self.position, lot.templates.len(), lot.first_resampled()])
            .with_all(numbers)
            .with(self.tensors.len());
        let fields = self.tensors.iter().zip(&self.lists).fold(fields, |fields, (own, &list)| {
            fields.with(self.offsets[own.buffer]).with(at(list)).with_all(own.form)
        });
        let kernel = |entry: &str, shared_bytes: usize| Kernel {
            entry: entry.into(),
            threads: THREADS as u32,
            shared_bytes: shared_bytes as u32,
        };
        before.launch(kernel("fill", 0), slots.count * blocks, fields.clone());
        after.launch(kernel("plant", 0), 1, fields.clone());
        let shared_bytes = THREADS * size_of::<Sums>() + own_bytes;
        after.launch(kernel(entry, shared_bytes), slots.count * blocks, fields);
        (before, after)
    }
}
