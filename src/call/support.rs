//! What a variant declares about itself. Cases are drawn, and shrunk, inside it.

use super::definition::Definition;
use super::extents::{Extent, dimensions, has_free_rank};
use super::probe::{Giant, Kind, Probe};
use super::signature::Type;
use super::{AttentionSupport, Blocking, Call, Operation, Scaling, Shape, WorkerGroup};
use crate::tensor::{Arrangement, DType, Element, LayoutKind, MAX_RANK, Tensor};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What a case costs, which decides how many and how large they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pace {
    /// Thousands of cases go to one launch on a GPU.
    Batched,
    /// Each case is a call into a library, and large ones are cheap.
    PerCall,
    /// Each thread of a kernel costs host time.
    Simulated,
}

/// Whether the same call gives the same bits again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Repeatability {
    /// The bits may depend on timing, as those of contended atomics do.
    Varies,
    /// Usually, so that a change in the bits is worth reporting.
    Expected,
    /// By contract.
    Promised,
}

/// From which profile on a variant gets checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tier {
    /// From `quick` on.
    Usual,
    /// From `full` on.
    Further,
    /// Another setting of some variant. From `full` on, where it is spared the largest cases.
    Setting,
}

/// The inputs that a variant takes, and what it offers beyond the contract.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Support {
    /// The dtypes that get checks.
    pub dtypes: Vec<DType>,
    /// Those of `dtypes` that cannot run here, with the reason. Their checks are skipped.
    pub unavailable: BTreeMap<DType, String>,
    /// The fp8 formats that get checks, in an operation that takes fp8.
    pub fp8: Vec<Element>,
    /// Why those checks are skipped here, if they are.
    pub(crate) fp8_unavailable: Option<String>,
    /// What may share a scale in `scaled_matmul`.
    pub(crate) scalings: Vec<Scaling>,
    /// The features that an operand's layout may have.
    pub layouts: Vec<LayoutKind>,
    /// The ranks that an operand may have.
    pub ranks: Vec<usize>,
    /// The axes that an operation may work along, negative from the end, with `None` for the whole
    /// tensor. An empty list stands for all.
    pub axes: Vec<Option<isize>>,
    /// Every extent but a batch or a number of heads is a multiple of this.
    pub size_multiple: usize,
    /// No extent is larger.
    pub max_size: usize,
    /// If the subject can make giant operands: the most elements that one may have.
    pub(crate) giant_elements: Option<usize>,
    /// What a case costs.
    pub pace: Pace,
    /// For a variant that compiles for each shape: how many shapes a check may use.
    pub shapes: Option<usize>,
    /// The user's own shapes, which get checks of their own.
    pub(crate) users_shapes: Vec<Shape>,
    /// The blocked layouts that an index reduction can be told to use.
    pub blockings: Vec<Blocking>,
    /// The head sizes, masks and heads that attention may have.
    pub attention: AttentionSupport,
    /// Whether the subject has a TF32 switch.
    pub tf32_switch: bool,
    /// Whether `index_add` returns the old value that each add saw.
    pub old_values: bool,
    /// Whether the device can make its cases and screen their outputs.
    pub(crate) screens: bool,
    /// Whether the same call gives the same bits again.
    pub repeatability: Repeatability,
    /// The name of the published algorithm that a generator follows bit for bit.
    pub algorithm: Option<String>,
    /// From which profile on it gets checks.
    pub tier: Tier,
    /// The calls that it takes.
    pub kind: Kind,
    /// For each dtype whose checks need a worker apart from the rest, their group.
    pub(crate) worker_groups: BTreeMap<DType, WorkerGroup>,
    /// For a user's own operation: its name.
    pub(crate) formula: Option<String>,
    /// What that operation computes. Without it the variant gets no checks, only saved cases.
    pub(crate) definition: Option<Definition>,
}

impl Default for Support {
    /// Every input, one library call a case, and nothing beyond the contract.
    fn default() -> Self {
        Self {
            dtypes: DType::ALL.to_vec(),
            unavailable: BTreeMap::new(),
            fp8: Element::FP8.to_vec(),
            fp8_unavailable: None,
            scalings: Scaling::ALL.into(),
            layouts: LayoutKind::ALL.to_vec(),
            ranks: (1..=MAX_RANK).collect(),
            axes: Vec::new(),
            size_multiple: 1,
            max_size: u32::MAX as usize,
            giant_elements: None,
            pace: Pace::PerCall,
            shapes: None,
            users_shapes: Vec::new(),
            blockings: Vec::new(),
            attention: AttentionSupport::default(),
            tf32_switch: false,
            old_values: false,
            screens: false,
            repeatability: Repeatability::Expected,
            algorithm: None,
            tier: Tier::Usual,
            kind: Kind::Ordinary,
            worker_groups: BTreeMap::new(),
            formula: None,
            definition: None,
        }
    }
}

impl Support {
    /// Checks that `call` lies inside what is declared, or says where it does not.
    pub fn admit(&self, call: &Call) -> Result<(), String> {
        if let Some(giant) = call.giant() {
            return self.admit_giant(giant);
        }
        if call.kind() != self.kind {
            return Err("the subject does not declare this kind of call".into());
        }
        if matches!(call, Call::Probe(Probe::Promise { .. }))
            && self.repeatability != Repeatability::Promised
        {
            return Err("the subject does not promise the same bits again".into());
        }
        if let Some((own, asked)) = self.definition.zip(call.definition())
            && own.inputs().len() != asked.inputs().len()
        {
            return Err(format!("the subject has {}, not {}", own.signature(), asked.signature()));
        }
        let Some(dtype) = call.dtype() else { return Ok(()) };
        if !matches!(call, Call::General(_)) {
            self.admit_element(dtype.into())?;
        }
        if let Call::Rng(call) = call {
            return call.admit(self.algorithm.as_deref());
        }
        if let Call::Probe(Probe::MultiplyAddFp8 { a, b, .. }) = call {
            return [a, b].into_iter().try_for_each(|factor| self.admit_element(factor.element()));
        }
        call.elements_held().into_iter().try_for_each(|element| self.admit_element(element))?;
        if call.operation() == Some(Operation::ScaledMatmul)
            && !self.scalings.iter().any(|scaling| scaling.fits(call))
        {
            return Err("the subject does not declare this scaling".into());
        }
        let arguments = call.arguments();
        for &(parameter, value) in &arguments {
            if let (Some(pattern), Some(tensor)) = (parameter.shape, value.tensor()) {
                self.admit_operand(parameter.name, pattern, tensor)?;
            } else if let (Type::Axis, Some(x)) = (parameter.holds, arguments[0].1.tensor())
                && !self.takes_axis(value.integer(), x.shape().len())
            {
                return Err("the subject does not declare this axis".into());
            }
        }
        self.attention.admit(call)
    }

    /// Whether the variant gets checks that involve `element`.
    pub(crate) fn declares(&self, element: Element) -> bool {
        match element {
            Element::Of(dtype) => self.dtypes.contains(&dtype),
            Element::Bool => true,
            format => self.fp8.contains(&format),
        }
    }

    /// Why the checks that involve `element` cannot run here, if they cannot.
    pub(crate) fn lacks(&self, element: Element) -> Option<&String> {
        match element.dtype() {
            Some(dtype) => self.unavailable.get(&dtype),
            None => element.fp8().and(self.fp8_unavailable.as_ref()),
        }
    }

    /// Whether it works along `axis` of an operand of `rank`. `None` is the whole tensor.
    pub(crate) fn takes_axis(&self, axis: Option<usize>, rank: usize) -> bool {
        let from_start = axis.map(|axis| axis as isize);
        let spellings = [from_start, from_start.map(|axis| axis - rank as isize)];
        self.axes.is_empty() || spellings.iter().any(|axis| self.axes.contains(axis))
    }

    /// The most rows of `length` elements in a giant call.
    pub(crate) fn giant_rows(&self, length: usize) -> usize {
        let rows = self.giant_elements.unwrap_or(0) / length;
        // The default size stands for no limit.
        if self.max_size < u32::MAX as usize { rows.min(self.max_size) } else { rows }
    }

    fn admit_giant(&self, giant: &Giant) -> Result<(), String> {
        self.admit(&giant.block)?;
        let (rows, length) = (giant.rows, giant.row_length());
        if rows > self.giant_rows(length) || !rows.is_multiple_of(self.size_multiple) {
            return Err(format!("the subject does not declare {rows} rows of {length} elements"));
        }
        Ok(())
    }

    fn admit_element(&self, element: Element) -> Result<(), String> {
        match self.lacks(element) {
            Some(reason) => Err(reason.clone()),
            None if self.declares(element) => Ok(()),
            None => Err(format!("the subject does not declare {element}")),
        }
    }

    fn admit_operand(&self, name: &str, pattern: &'static str, x: &Tensor) -> Result<(), String> {
        let shape = x.shape();
        if has_free_rank(pattern) && !self.ranks.contains(&shape.len()) {
            return Err(format!("the subject does not declare rank {}", shape.len()));
        }
        let mut extents = shape.iter().zip(dimensions(pattern, shape.len()).unwrap_or_default());
        if !extents.all(|(&size, (_, extent))| {
            size <= self.max_size && size.is_multiple_of(self.step(extent))
        }) {
            return Err(format!("the subject does not declare the shape {shape:?}"));
        }
        if self.layouts != LayoutKind::ALL
            && !Arrangement::of(x.layout()).is_within(shape, &self.layouts)
        {
            return Err(format!("the subject does not declare the layout of `{name}`"));
        }
        Ok(())
    }

    /// `extent`, moved to a multiple that the variant takes and within its largest size.
    pub(crate) fn fit(&self, extent: usize) -> usize {
        let multiple = self.size_multiple;
        extent.next_multiple_of(multiple).min(self.max_size / multiple * multiple)
    }

    /// What the size of `extent` must be a multiple of.
    pub(crate) fn step(&self, extent: Extent) -> usize {
        match extent {
            Extent::Named("batch") | Extent::Fixed | Extent::Derived => 1,
            Extent::Named(name) if self.attention.frees(name) => 1,
            _ => self.size_multiple,
        }
    }
}
