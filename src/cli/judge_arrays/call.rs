//! Python's arguments as a call, and its arrays as that call's outcome.

use crate::call::rng::RngCall;
use crate::call::signature::{Parameter, Role, Signature, Type};
use crate::call::{Argument, Call, Form, Operation, Outcome, Output};
use crate::cli::check::is_reduced;
use crate::cli::inputs::{fitted, with_broadcast_mask};
use crate::files::refusal;
use crate::subject::{Traced, nearest};
use crate::tensor::file::{Array, MAX_EXTENT_IF_EMPTY};
use crate::tensor::{Element, Layout, MAX_ELEMENTS, MAX_RANK, Tensor, loop_size};
use serde::Deserialize;
use serde_json::Value;
use std::io::{self, Read};

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Named {
    Function(String),
    Formula(Traced),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Given {
    Array(Shaped),
    Other(Value),
}

/// A row-major array.
#[derive(Deserialize)]
pub(super) struct Shaped {
    element: Element,
    shape: Vec<usize>,
    #[serde(skip)]
    bytes: Vec<u8>,
}

impl Shaped {
    pub fn receive(&mut self, input: &mut impl Read) -> io::Result<()> {
        let size = self.shape.iter().copied().fold(self.element.size(), usize::saturating_mul);
        if size > MAX_ELEMENTS * self.element.size() {
            return Err(io::Error::other(format!(
                "an array may have {MAX_ELEMENTS} elements\nhint: judge a part of it"
            )));
        }
        self.bytes = vec![0; size];
        input.read_exact(&mut self.bytes)
    }

    fn tensor(self) -> Result<Tensor, String> {
        let Self { element, shape, bytes } = self;
        if shape.len() > MAX_RANK {
            return Err(format!(
                "an array may have {MAX_RANK} axes, and one has the shape {shape:?}\n\
                 hint: reshape the operands and the result alike"
            ));
        }
        if bytes.is_empty() && loop_size(&shape) > MAX_EXTENT_IF_EMPTY {
            return Err(format!(
                "the other extents of an empty array may multiply to {MAX_EXTENT_IF_EMPTY}, and one \
                 has the shape {shape:?}\nhint: judge a part of it"
            ));
        }
        let tensor = Tensor::of_elements(element, Layout::row_major(&shape), bytes);
        tensor.map_err(|error| error.to_string())
    }
}

/// The value of `parameter`, in a call whose first operand has this `rank`.
fn argument(parameter: &Parameter, given: Option<Given>, rank: usize) -> Result<Argument, String> {
    let Parameter { name, holds, role, .. } = *parameter;
    let value = match given {
        Some(Given::Array(array)) if holds.is_data() => return array.tensor().map(Into::into),
        Some(Given::Array(array)) => {
            let (dtype, shape) = (array.element, array.shape.clone());
            let bits = array.tensor()?.bits();
            let array = Array { name: name.into(), dtype, shape, bits, column_major: false };
            return fitted(parameter, array).map(Into::into);
        }
        None | Some(Given::Other(Value::Null)) if role == Role::Optional => {
            return Ok(Argument::None);
        }
        None if holds == Type::Flag => return Ok(false.into()),
        None => return Err(format!("`{name}` is missing")),
        Some(Given::Other(value)) => value,
    };
    let argument = match (holds, value.as_i64()) {
        (Type::Axis, Some(axis @ ..0)) => {
            let from_start = rank.checked_add_signed(axis as isize);
            Some(
                from_start
                    .ok_or_else(|| format!("an array of rank {rank} has no axis {axis}"))?
                    .into(),
            )
        }
        (Type::Axis | Type::Count | Type::Integer, _) => value.as_u64().map(Argument::Integer),
        (Type::Real, _) => value.as_f64().map(Into::into),
        (Type::Flag, _) => value.as_bool().map(Into::into),
        (Type::Format, _) => value.as_str().and_then(Element::named).map(Into::into),
        _ => None,
    };
    let wanted = if parameter.shape.is_some() { "an array of " } else { "" };
    argument.ok_or_else(|| format!("`{name}` takes {wanted}{}, not {value}", holds.description()))
}

/// One argument for each parameter, as Python would bind them.
fn bind(signature: &Signature, all: Vec<(Option<String>, Given)>) -> Result<Vec<Argument>, String> {
    let parameters = signature.parameters;
    let mut bound = Vec::from_iter(parameters.iter().map(|_| None));
    for (position, (name, given)) in all.into_iter().enumerate() {
        let named = |name| {
            let place = parameters.iter().position(|own| own.name == name);
            place.ok_or_else(|| format!("there is no parameter `{name}`"))
        };
        let place = name.map_or(Ok(position), named)?;
        if bound.get_mut(place).ok_or("there are too many arguments")?.replace(given).is_some() {
            return Err(format!("`{}` is given twice", parameters[place].name));
        }
    }
    let rank = if let Some(Some(Given::Array(x))) = bound.first() { x.shape.len() } else { 0 };
    parameters.iter().zip(bound).map(|(own, given)| argument(own, given, rank)).collect()
}

/// The function called `name`, or the only one of the operation of that name.
fn function(name: &str) -> Result<(Operation, &'static Signature), String> {
    let all = || {
        let functions = |&own: &Operation| own.signatures().iter().map(move |each| (own, each));
        Operation::ALL.iter().flat_map(functions).filter(|(_, own)| own.function != "manual_seed")
    };
    let found = all().find(|(operation, signature)| {
        signature.function == name || operation.name() == name && operation.signatures().len() == 1
    });
    found.ok_or_else(|| {
        let nearest = nearest(name, all().map(|(_, signature)| signature.function));
        format!(
            "`{name}` is no function that returns anything to judge\n\
             hint: the nearest is `{nearest}`; for an operation of your own, pass its reference"
        )
    })
}

fn built_in(operation: Operation, arguments: Vec<Argument>) -> Result<Call, String> {
    Ok(match (operation, &arguments[..]) {
        (Operation::Rng, &[Argument::Integer(n), Argument::Integer(high)]) => {
            Call::Rng(RngCall::randint(n as usize, high))
        }
        (Operation::Rng, &[Argument::Integer(n), Argument::Element(Element::Of(dtype))]) => {
            Call::Rng(RngCall::uniform(n as usize, dtype))
        }
        (Operation::Rng, _) => return Err("a draw takes numbers, and f16, bf16, f32 or f64".into()),
        _ => with_broadcast_mask(Call::new(operation, arguments)),
    })
}

/// The valid call of `operation` with these `arguments`.
pub(super) fn call(
    operation: Named,
    arguments: Vec<(Option<String>, Given)>,
) -> Result<Call, String> {
    let (signature, call) = match operation {
        Named::Function(name) => {
            let (operation, signature) = function(&name)?;
            (signature, bind(signature, arguments).and_then(|all| built_in(operation, all)))
        }
        Named::Formula(traced) => {
            let definition = traced.define_for_one_call()?;
            let of = |all: Vec<Argument>| {
                Call::of_formula(definition, all.into_iter().filter_map(Argument::tensor).collect())
            };
            (definition.signature(), bind(definition.signature(), arguments).map(of))
        }
    };
    let valid = call.and_then(|call| call.validate().map(|()| call));
    valid.map_err(|problem| refusal(problem, &format!("the operation is {signature}")))
}

/// What a subject would have handed back for `call`, had it given `results`. Of a call that works in
/// place, the first is the operand afterwards.
pub(super) fn outcome(call: &Call, results: Vec<Shaped>) -> Result<Outcome, String> {
    let (forms, updated) = (call.forms(), call.updated_operand());
    let most = forms.len() + usize::from(updated.is_some());
    let least = most - forms.iter().filter(|form| form.optional).count();
    if !(least..=most).contains(&results.len()) {
        return Err(format!(
            "{} arrays were given as the result, and the operation has {least}\n\
             hint: pass several as a tuple",
            results.len()
        ));
    }
    let mut results = results.into_iter();
    let after = updated.and_then(|_| results.next()).map(Shaped::tensor).transpose()?;
    let result = |(form, mut array): (Form, Shaped)| {
        if is_reduced(call, &form, &array.shape) {
            array.shape = form.shape;
        }
        array.tensor()
    };
    let results = forms.into_iter().zip(results).map(result).collect::<Result<Vec<_>, _>>()?;
    let mut output = Output::returning(call, results);
    if let Some((place, after)) = updated.zip(after) {
        let (name, before) = call.operands()[place];
        if (after.element(), after.shape()) != (before.element(), before.shape()) {
            return Err(format!(
                "the result is not {name} afterwards, which is {}{:?}\n\
                 hint: pass a copy of {name} from before the call, and {name} itself as the result",
                before.element(),
                before.shape()
            ));
        }
        output.operands[place] = after;
    }
    Ok(Outcome::Done(output))
}
