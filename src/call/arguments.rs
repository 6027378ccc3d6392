//! Any call as a signature and a list of arguments, and what follows from those.

use super::definition::Definition;
use super::extents::Extents;
use super::extreme::Extreme;
use super::general::{Argument, General};
use super::probe::{Giant, Probe};
use super::request::Call;
use super::rng::RngCall;
use super::signature::{Parameter, Role, Signature, Type};
use super::table::{ALLOW_TF32, Operation};
use crate::formula::FormulaError;
use crate::tensor::{DType, Element, Tensor};

/// What one result of a call must look like.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Form {
    pub name: &'static str,
    /// `None` for indices, which may have any integer type.
    pub element: Option<Element>,
    pub shape: Vec<usize>,
    /// Whether a subject may leave it out.
    pub optional: bool,
}

impl From<Giant> for Call {
    fn from(giant: Giant) -> Self {
        Self::Probe(Probe::Giant(giant))
    }
}

impl Call {
    /// The call of `operation` with these `arguments`, in the order of its signature, which
    /// `ulpwise explain` shows. [`Self::validate`] says whether they fit it.
    ///
    /// ```
    /// use ulpwise::call::{Call, Operation};
    /// use ulpwise::tensor::{DType, Tensor};
    ///
    /// let x = Tensor::from_values(DType::F32, &[3], &[1.0, 3.0, 2.0]);
    /// let call = Call::new(Operation::Topk, [x.into(), 2.into()]);
    /// assert_eq!((call.validate(), call.integer("k")), (Ok(()), Some(2)));
    /// ```
    pub fn new(operation: Operation, arguments: impl IntoIterator<Item = Argument>) -> Self {
        use Argument::{Integer, None as Whole, Tensor as Of};
        let arguments = Vec::from_iter(arguments);
        let reduction = |extreme, x: &Tensor, axis: &Argument| {
            let axis = axis.map(|_| ()).integer();
            Self::ArgExtreme { extreme, x: x.clone(), axis, blocking: None }
        };
        match (operation, &arguments[..]) {
            (Operation::Argmax, [Of(x), axis @ (Integer(_) | Whole)]) => {
                reduction(Extreme::Max, x, axis)
            }
            (Operation::Argmin, [Of(x), axis @ (Integer(_) | Whole)]) => {
                reduction(Extreme::Min, x, axis)
            }
            (Operation::Atomics, [Of(dst), Of(index), Of(values)]) => {
                Self::IndexAdd { dst: dst.clone(), index: index.clone(), values: values.clone() }
            }
            (Operation::Matmul, [Of(a), Of(b)]) => Self::Matmul { a: a.clone(), b: b.clone() },
            (Operation::Expm, [Of(a)]) => Self::MatrixExp { a: a.clone() },
            _ => Self::General(General { operation, arguments, definition: None }),
        }
    }

    /// The call of a user's own operation.
    pub(crate) fn of_formula(definition: Definition, operands: Vec<Tensor>) -> Self {
        let arguments = operands.into_iter().map(Argument::Tensor).collect();
        Self::General(General {
            operation: Operation::Formula,
            arguments,
            definition: Some(definition),
        })
    }

    /// The user's own operation that it calls, if it calls one.
    pub(crate) fn definition(&self) -> Option<Definition> {
        if let Self::General(general) = self { general.definition } else { None }
    }

    /// The giant call that it is, if it is one. Its signature and its arguments are its block's.
    pub(crate) fn giant(&self) -> Option<&Giant> {
        if let Self::Probe(Probe::Giant(giant)) = self { Some(giant) } else { None }
    }

    /// The name of its operation, as in a check's id. Users' formulas differ only by this.
    pub(crate) fn operation_name(&self) -> Option<&'static str> {
        self.definition().map(Definition::name).or(self.operation().map(Operation::name))
    }

    /// The shapes of its formula's results. There are none if it has no formula.
    pub(super) fn shapes_by_formula(&self) -> Result<Vec<Vec<usize>>, FormulaError> {
        self.definition().map_or(Ok(Vec::new()), |definition| {
            let inputs = Vec::from_iter(self.operands().into_iter().map(|(_, x)| x.shape()));
            definition.formula().result_shapes(&inputs)
        })
    }

    /// The function that a subject answers it with. Of the probes, only a giant call has one.
    pub(crate) fn signature(&self) -> Option<&'static Signature> {
        let [uniform, randint, manual_seed] = Operation::Rng.signatures() else {
            unreachable!("the table gives the generator three functions")
        };
        match self {
            Self::Probe(Probe::Giant(giant)) => giant.block.signature(),
            Self::Probe(_) => None,
            Self::AllowTf32 { .. } => Some(&ALLOW_TF32),
            Self::Rng(RngCall::Uniform { .. }) => Some(uniform),
            Self::Rng(RngCall::Randint { .. }) => Some(randint),
            Self::Rng(RngCall::ManualSeed { .. }) => Some(manual_seed),
            Self::General(general) => Some(general.signature()),
            _ => self.operation().map(Operation::signature),
        }
    }

    /// Each parameter of its signature, with its value.
    pub(crate) fn arguments(&self) -> Vec<(&'static Parameter, Argument<&Tensor>)> {
        let values: Vec<_> = match *self {
            Self::Probe(Probe::Giant(ref giant)) => {
                let mut arguments = giant.block.arguments();
                if giant.is_draw() {
                    arguments[0].1 = giant.rows.into();
                }
                return arguments;
            }
            Self::General(ref general) => {
                general.arguments.iter().map(|own| own.map(|x| x)).collect()
            }
            Self::ArgExtreme { ref x, axis, .. } => vec![Argument::Tensor(x), axis.into()],
            Self::AllowTf32 { enabled } => vec![Argument::Flag(enabled)],
            Self::Rng(RngCall::Uniform { n, dtype, .. }) => vec![n.into(), dtype.into()],
            Self::Rng(RngCall::Randint { n, high, .. }) => vec![n.into(), Argument::Integer(high)],
            Self::Rng(RngCall::ManualSeed { seed }) => vec![Argument::Integer(seed)],
            _ => self.operands().into_iter().map(|(_, tensor)| Argument::Tensor(tensor)).collect(),
        };
        self.signature().into_iter().flat_map(|own| own.parameters).zip(values).collect()
    }

    /// The same call, with each argument that `change` gives another for replaced. It is for
    /// operations that take tensors: any other call stays as it is.
    pub(crate) fn with_arguments(
        &self,
        mut change: impl FnMut(&'static Parameter, Argument<&Tensor>) -> Option<Argument>,
    ) -> Self {
        if let Some(giant) = self.giant() {
            return Giant::new(giant.block.with_arguments(change), giant.rows).into();
        }
        let arguments = self.arguments().into_iter();
        let arguments =
            arguments.map(|(own, old)| change(own, old).unwrap_or(old.map(|&x| x.clone())));
        match *self {
            Self::General(ref general) => {
                Self::General(General { arguments: arguments.collect(), ..general.clone() })
            }
            Self::Rng(_) | Self::Probe(_) | Self::AllowTf32 { .. } => self.clone(),
            _ => match (Self::new(self.operation().expect("it is no switch"), arguments), self) {
                (Self::ArgExtreme { extreme, x, axis, .. }, &Self::ArgExtreme { blocking, .. }) => {
                    Self::ArgExtreme { extreme, x, axis, blocking }
                }
                (changed, _) => changed,
            },
        }
    }

    /// The same call with another value for the parameter `name`.
    pub(crate) fn with(&self, name: &str, value: impl Into<Argument>) -> Self {
        let mut value = Some(value.into());
        self.with_arguments(|parameter, _| value.take_if(|_| parameter.name == name))
    }

    fn argument(&self, name: &str) -> Argument<&Tensor> {
        let found = self.arguments().into_iter().find(|(parameter, _)| parameter.name == name);
        found.map_or(Argument::None, |(_, value)| value)
    }

    /// The operand `name`.
    ///
    /// # Panics
    /// If the call has none of that name.
    pub fn tensor(&self, name: &str) -> &Tensor {
        self.optional_tensor(name).unwrap_or_else(|| panic!("the call has no operand `{name}`"))
    }

    /// The operand `name`, which may be left out, as a mask may.
    pub fn optional_tensor(&self, name: &str) -> Option<&Tensor> {
        self.argument(name).tensor()
    }

    /// The number `name`, such as `eps`.
    ///
    /// # Panics
    /// If the call has none of that name.
    pub fn real(&self, name: &str) -> f64 {
        match self.argument(name) {
            Argument::Real(value) => value.into(),
            _ => panic!("the call has no number `{name}`"),
        }
    }

    /// Whether the flag `name` is set.
    pub fn flag(&self, name: &str) -> bool {
        matches!(self.argument(name), Argument::Flag(true))
    }

    /// The count or the axis `name`. It is `None` for an axis that is the whole tensor.
    pub fn integer(&self, name: &str) -> Option<usize> {
        self.argument(name).integer()
    }

    /// The type that the attribute `name` asks for, or that the operand `name` holds.
    ///
    /// # Panics
    /// If the call has neither.
    pub fn element(&self, name: &str) -> Element {
        self.argument(name).element().unwrap_or_else(|| panic!("the call has no type `{name}`"))
    }

    /// The types of its [data](Type::is_data), operands first.
    pub(crate) fn elements_held(&self) -> Vec<Element> {
        let data = self.arguments().into_iter().filter(|(own, _)| own.holds.is_data());
        data.filter_map(|(_, value)| value.element()).collect()
    }

    /// The dtype that the call computes in; `None` for a call that only changes a setting.
    ///
    /// With fp8 operands it is the result's dtype, or f32 if that is fp8 too.
    pub fn dtype(&self) -> Option<DType> {
        match self {
            Self::Rng(call) => call.draws().map(|(dtype, _)| dtype),
            Self::Probe(probe) => probe.dtype(),
            Self::General(_) => Some(
                self.elements_held().into_iter().find_map(Element::dtype).unwrap_or(DType::F32),
            ),
            _ => self.operands().first().and_then(|(_, tensor)| tensor.element().dtype()),
        }
    }

    /// What the words of its signature's shapes stand for; `None` if its operands contradict them.
    pub(crate) fn extents(&self) -> Option<Extents> {
        let mut extents = Extents::default();
        for (parameter, value) in self.arguments() {
            match (parameter.shape, value) {
                (Some(shape), Argument::Tensor(x)) => {
                    extents.bind(shape, x.shape()).then_some(())?
                }
                _ => {
                    value.integer().into_iter().for_each(|size| extents.name(parameter.name, size))
                }
            }
        }
        if let Some(giant) = self.giant() {
            let own =
                extents.sizes.iter_mut().filter(|(extent, _)| Some(*extent) == giant.extent());
            own.for_each(|(_, size)| *size = giant.rows);
        }
        Some(extents)
    }

    /// What a valid call returns. Of a giant call's results, that is the sample.
    pub(crate) fn forms(&self) -> Vec<Form> {
        if let Some(giant) = self.giant() {
            let mut forms = giant.block.forms();
            let rows = giant.sample().iter().map(ExactSizeIterator::len).sum();
            forms.iter_mut().for_each(|form| form.shape[0] = rows);
            return forms;
        }
        let Some(signature) = self.signature() else {
            let form = if let Self::Probe(probe) = self { probe.result() } else { None };
            let named = |(element, shape)| Form { name: "result", element, shape, optional: false };
            return Vec::from_iter(form.map(named));
        };
        let (arguments, extents) = (self.arguments(), self.extents().unwrap_or_default());
        let value = |holds| signature.position(holds).and_then(|at| Some(arguments.get(at)?.1));
        let mut by_formula = self.shapes_by_formula().unwrap_or_default().into_iter();
        let form = |result: &Parameter| Form {
            name: result.name,
            element: match result.holds {
                Type::Index => None,
                Type::Long => Some(DType::I64.into()),
                Type::Named => value(Type::Format).and_then(Argument::element),
                _ => self.dtype().map(Element::Of),
            },
            shape: by_formula.next().unwrap_or_else(|| {
                extents.shape(
                    result.shape.unwrap_or_default(),
                    value(Type::Axis).and_then(Argument::integer),
                )
            }),
            optional: result.role == Role::Optional,
        };
        signature.results.iter().map(form).collect()
    }

    /// The shape of a valid call's result, or of its first; `None` if it need not return any.
    pub fn result_shape(&self) -> Option<Vec<usize>> {
        self.forms().into_iter().next().filter(|form| !form.optional).map(|form| form.shape)
    }

    /// The place among its operands of the one that it changes in place, if it has one.
    pub(crate) fn updated_operand(&self) -> Option<usize> {
        self.signature()?.operands().position(|operand| operand.role == Role::Updated)
    }

    /// Roughly the bytes that the call's operands and results occupy.
    pub fn bytes(&self) -> usize {
        let operands = self.operands().into_iter().map(|(_, tensor)| tensor.buffer().len());
        let results = self.forms().into_iter().filter(|form| !form.optional);
        let filled = match self {
            Self::Probe(Probe::Huge(huge)) => huge.elements() * huge.dtype.size(),
            Self::Probe(Probe::Giant(giant)) => giant.bytes(),
            _ => 0,
        };
        let results = results.map(|form| 8 * form.shape.iter().product::<usize>());
        operands.chain(results).sum::<usize>() + filled
    }
}
