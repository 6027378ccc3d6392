//! What a binding writes down for one call.

use super::buffer::Buffer;
use super::tf32::Tf32Switch;
use crate::call::Call;
use crate::device::{Chip, Gemm, Kernel, Uniform};
use crate::tensor::{Arrangement, Element, Layout, Tensor};

/// A place in one of a call's buffers. It gets an address once the batch is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pointer {
    pub(super) buffer: usize,
    pub(super) bytes: i64,
}

/// One field of a job's descriptor.
#[derive(Clone, Copy, Debug)]
pub(super) enum Field {
    Bits(u64),
    Pointer(Pointer),
}

/// The fields of a kernel's `Job` struct, in order. Each has 8 bytes.
#[derive(Clone, Debug, Default)]
pub(super) struct Fields(pub(super) Vec<Field>);

/// What can be a field: `i64` in the kernel for the integers and `bool`, or a pointer.
pub(super) trait IntoField {
    fn into_field(self) -> Field;
}

macro_rules! integer_fields {
    ($($integer:ty),*) => {$(
        impl IntoField for $integer {
            fn into_field(self) -> Field {
                Field::Bits(self as u64)
            }
        }
    )*};
}

integer_fields!(bool, i32, u32, i64, u64, isize, usize);

impl IntoField for Pointer {
    fn into_field(self) -> Field {
        Field::Pointer(self)
    }
}

/// `None` is 0, or a null pointer.
impl<T: IntoField> IntoField for Option<T> {
    fn into_field(self) -> Field {
        self.map_or(Field::Bits(0), T::into_field)
    }
}

impl Fields {
    pub(super) fn with(mut self, field: impl IntoField) -> Self {
        self.0.push(field.into_field());
        self
    }

    pub(super) fn with_all(self, fields: impl IntoIterator<Item: IntoField>) -> Self {
        fields.into_iter().fold(self, Self::with)
    }
}

/// One piece of a call's work.
pub(super) enum Action {
    Launch { kernel: Kernel, blocks: u32, fields: Fields },
    Gemm(Box<Gemm<Pointer>>),
}

/// What is the same for all of a subject's calls.
pub(super) struct Setting {
    pub(super) chip: Chip,
    pub(super) tf32: Tf32Switch,
    /// The host-side behaviour of the planted fault.
    pub(super) behaviour: Option<String>,
}

/// The buffers and the work of one call. Actions run in order, each after the last has ended.
pub(super) struct Plan<'a> {
    setting: &'a Setting,
    pub(super) call: &'a Call,
    /// The place of the call's operation among the registered ones.
    pub(super) module: usize,
    /// The operands come first, in their order.
    pub(super) buffers: Vec<Buffer<'a>>,
    pub(super) actions: Vec<Action>,
    /// A draw from the vendor's generator. Those of a batch run in order.
    pub(super) uniform: Option<Uniform<Pointer>>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(setting: &'a Setting, call: &'a Call, module: usize) -> Self {
        let operands = call.operands().into_iter().map(|(_, tensor)| Buffer::Operand(tensor));
        Self {
            setting,
            call,
            module,
            buffers: operands.collect(),
            actions: Vec::new(),
            uniform: None,
        }
    }

    /// A plan with no buffers yet, for work that another `module` does about the same call.
    pub(super) fn beside(&self, module: usize) -> Self {
        Self { module, buffers: Vec::new(), actions: Vec::new(), uniform: None, ..*self }
    }

    /// What each buffer holds before the call; `None` for scratch space.
    pub(super) fn contents(&self) -> Vec<Option<Tensor>> {
        self.buffers.iter().map(Buffer::content).collect()
    }

    pub(super) fn chip(&self) -> &'a Chip {
        &self.setting.chip
    }

    /// The subject's switch, as the steps before this one left it.
    pub(super) fn tf32(&self) -> &'a Tf32Switch {
        &self.setting.tf32
    }

    /// Whether the planted fault has this `behaviour`.
    pub(super) fn planted(&self, behaviour: &str) -> bool {
        self.setting.behaviour.as_deref() == Some(behaviour)
    }

    /// The element whose indices are all 0, of the operand that [`Call::operands`] calls `name`.
    /// Its buffer is on the device, guards included, and comes back after the call.
    pub(super) fn operand(&self, name: &str) -> Pointer {
        let place = self.call.operands().iter().position(|(operand, _)| *operand == name);
        self.first_element(place.expect("the call has this operand"))
    }

    /// Adds the buffer of the next result: dense, row-major, and full of NaNs between guards.
    pub(super) fn result(&mut self, element: impl Into<Element>, shape: &[usize]) -> Pointer {
        let (layout, cells) = Arrangement::row_major(shape.len()).lay_out(shape);
        self.padded_result(element, layout, cells)
    }

    /// [`Self::result`] in a buffer of so many `cells`, where guards may also follow each row.
    pub(super) fn padded_result(
        &mut self,
        element: impl Into<Element>,
        layout: Layout,
        cells: usize,
    ) -> Pointer {
        self.add(Buffer::Result(element.into(), layout, cells))
    }

    /// Adds scratch memory, which is aligned to 256 bytes and not initialised.
    pub(super) fn scratch(&mut self, bytes: usize) -> Pointer {
        self.add(Buffer::Scratch(bytes))
    }

    /// Queues `blocks` blocks of a kernel of this operation's file; nothing if there are none.
    ///
    /// Calls whose actions have the same number and an equal `kernel` share one launch.
    pub(super) fn launch(&mut self, kernel: Kernel, blocks: usize, fields: Fields) {
        let Kernel { threads, shared_bytes, .. } = kernel;
        assert!(
            (1..=Kernel::MAX_THREADS).contains(&threads)
                && threads.is_multiple_of(self.chip().lanes)
                && shared_bytes <= Kernel::MAX_SHARED_BYTES,
            "{kernel:?} is beyond a block's limits"
        );
        if blocks > 0 {
            let blocks = u32::try_from(blocks).expect("no more blocks than elements");
            self.actions.push(Action::Launch { kernel, blocks, fields });
        }
    }

    /// Queues a product by the vendor's BLAS. If that returns an error, the call has raised it.
    pub(super) fn gemm(&mut self, gemm: Gemm<Pointer>) {
        self.actions.push(Action::Gemm(gemm.into()));
    }

    fn add(&mut self, buffer: Buffer<'a>) -> Pointer {
        self.buffers.push(buffer);
        self.first_element(self.buffers.len() - 1)
    }

    fn first_element(&self, buffer: usize) -> Pointer {
        Pointer { buffer, bytes: self.buffers[buffer].first_element() as i64 }
    }
}
