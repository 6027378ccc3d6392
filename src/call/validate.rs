//! What makes a call valid. Subjects and judges may assume all of it.

use super::attention::Dims;
use super::extents::{Extent, Extents};
use super::general::Argument;
use super::request::Call;
use super::scaling::Scaling;
use super::signature::{Parameter, Role, Signature, Type};
use super::table::Operation;
use crate::tensor::{DType, MAX_ELEMENTS, Tensor, loop_size};

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint()) }
}

/// `value` is the kind of thing that `parameter` holds.
fn has_type(parameter: &Parameter, value: Argument<&Tensor>) -> Result<(), String> {
    let Parameter { name, holds, shape, role, .. } = *parameter;
    let fits = match value {
        Argument::Tensor(tensor) => shape.is_some() && holds.takes(tensor.element()),
        Argument::Element(element) => holds == Type::Format && holds.takes(element),
        Argument::Integer(_) => matches!(holds, Type::Axis | Type::Count | Type::Integer),
        Argument::Real(value) => holds == Type::Real && f64::from(value).is_finite(),
        Argument::Flag(_) => holds == Type::Flag,
        Argument::None => role == Role::Optional,
    };
    let given = value.element().map(|element| format!(", not {element}"));
    require(fits, || format!("`{name}` takes {}{}", holds.description(), given.unwrap_or_default()))
}

/// The size of the extent that limits `parameter`, if one does.
fn limit(parameter: &Parameter, extents: &Extents) -> Option<usize> {
    extents.size(Extent::Named(parameter.limit?))
}

/// `x` has the `axis`, which is the whole tensor if `None`, and something along it.
fn has_axis(x: &Tensor, axis: Option<usize>) -> Result<(), String> {
    let shape = x.shape();
    require(!shape.is_empty(), || {
        "an operation along an axis needs at least one dimension".into()
    })?;
    let length = match axis {
        None => x.elements(),
        Some(axis) => {
            *shape.get(axis).ok_or_else(|| format!("shape {shape:?} has no axis {axis}"))?
        }
    };
    require(length > 0, || format!("nothing to reduce in shape {shape:?}"))
}

fn overlaps_itself(tensor: &Tensor) -> bool {
    let mut dimensions = tensor.shape().iter().zip(&tensor.layout().strides);
    dimensions.any(|(&extent, &stride)| extent > 1 && stride == 0)
}

impl Call {
    /// Checks that the call is one that its contract covers, or says why it is not.
    pub fn validate(&self) -> Result<(), String> {
        self.validate_form().and_then(|()| self.validate_values())
    }

    /// The part of [`Self::validate`] that reads every element, for a call of a valid form.
    pub(super) fn validate_values(&self) -> Result<(), String> {
        if let Some(giant) = self.giant() {
            return giant.block.validate_values();
        }
        if let Self::MatrixExp { a } = self {
            let infinite = a.values().into_iter().any(f64::is_infinite);
            return require(!infinite, || {
                "matrix_exp has no contract for an infinite input".into()
            });
        }
        let inputs = self.definition().into_iter().flat_map(|definition| definition.inputs());
        for (input, (name, x)) in inputs.zip(self.operands()) {
            let Some([low, high]) = input.range() else { continue };
            require(x.values().iter().all(|value| (low..=high).contains(value)), || {
                format!("`{name}` has a value outside its range [{low}, {high}]")
            })?;
        }
        let extents = self.extents().unwrap_or_default();
        for (parameter, value) in self.arguments() {
            let (Some(index), Some(size)) = (value.tensor(), limit(parameter, &extents)) else {
                continue;
            };
            if let Some(outside) = index.bits().into_iter().find(|&at| at >= size as u64) {
                return Err(format!("index {} is outside an extent of {size}", outside as i64));
            }
        }
        Ok(())
    }

    /// The part of [`Self::validate`] that reads no element.
    pub(super) fn validate_form(&self) -> Result<(), String> {
        match self {
            Self::Rng(call) => call.validate()?,
            Self::Probe(probe) if self.giant().is_some() => return probe.validate(),
            Self::Probe(probe) => probe.validate()?,
            Self::ArgExtreme { blocking: Some(blocking), .. } => {
                require(blocking.is_well_formed(), || {
                    "a blocked layout needs powers of two up to 64 and an order of 0 and 1".into()
                })?
            }
            Self::General(general) => {
                let signature = general.signature();
                let counted = general.arguments.len() == signature.parameters.len();
                let is_formula = general.operation == Operation::Formula;
                let is_known =
                    general.operation.is_general() && is_formula == general.definition.is_some();
                require(counted && is_known, || {
                    format!("the arguments are not those of {signature}")
                })?
            }
            _ => {}
        }
        self.signature().map_or(Ok(()), |signature| self.follows(signature))?;
        self.shapes_by_formula().map_err(|error| error.to_string())?;
        self.validate_product()?;
        Dims::of(self).map_or(Ok(()), |sizes| sizes.validate(self))?;
        self.forms().into_iter().try_for_each(|form| {
            let shape = form.shape;
            require(loop_size(&shape) <= MAX_ELEMENTS, || {
                format!(
                    "a result of shape {shape:?} is beyond the limit of {MAX_ELEMENTS} elements"
                )
            })
        })
    }

    /// What the signatures of the products leave unsaid.
    fn validate_product(&self) -> Result<(), String> {
        let Self::General(general) = self else { return Ok(()) };
        match general.operation {
            Operation::Addmm => {
                require(self.real("alpha") != 0.0, || "addmm has no contract for alpha = 0".into())
            }
            Operation::ScaledMatmul => match self.element("dtype").dtype() {
                Some(DType::F16 | DType::Bf16 | DType::F32) => Scaling::of(self).map(drop),
                _ => Err(format!("`dtype` takes f16, bf16 or f32, not {}", self.element("dtype"))),
            },
            _ => Ok(()),
        }
    }

    /// The types, shapes and attributes are as `signature` has them.
    fn follows(&self, signature: &Signature) -> Result<(), String> {
        let (arguments, operands) = (self.arguments(), self.operands());
        arguments.iter().try_for_each(|&(parameter, value)| has_type(parameter, value))?;
        let sharing =
            arguments.iter().filter(|(own, _)| matches!(own.holds, Type::Float | Type::Number));
        let shared: Vec<_> = sharing.filter_map(|(_, value)| value.element()).collect();
        if let Some([first, second]) =
            shared.array_windows().find(|[first, second]| first != second)
        {
            return Err(format!("the operands must share a dtype, not {first} and {second}"));
        }
        let extents = self.extents().ok_or_else(|| {
            let wanted =
                Vec::from_iter(signature.operands().map(Parameter::to_string)).join(" by ");
            let given = Vec::from_iter(operands.iter().map(|(_, x)| format!("{:?}", x.shape())));
            format!("{} takes {wanted}, not {}", signature.function, given.join(" by "))
        })?;
        arguments.into_iter().try_for_each(|(parameter, value)| match (parameter.holds, value) {
            (Type::Axis, _) => has_axis(operands[0].1, value.integer()),
            (Type::Count, Argument::Integer(count)) => {
                let most = limit(parameter, &extents).unwrap_or(MAX_ELEMENTS) as u64;
                require((1..=most).contains(&count), || {
                    format!("`{}` must be from 1 to {most}, not {count}", parameter.name)
                })
            }
            (_, Argument::Tensor(x)) if parameter.role == Role::Updated => {
                require(!overlaps_itself(x), || format!("{} overlaps itself", parameter.name))
            }
            _ => Ok(()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::Extreme;
    use crate::tensor::{DType, Element};
    use rstest::rstest;

    fn filled(dtype: DType, shape: &[usize], value: f64) -> Tensor {
        Tensor::from_values(dtype, shape, &vec![value; shape.iter().product()])
    }

    fn ones(shape: &[usize]) -> Tensor {
        filled(DType::F32, shape, 1.0)
    }

    fn argmax(shape: &[usize], axis: Option<usize>) -> Call {
        Call::ArgExtreme { extreme: Extreme::Max, x: ones(shape), axis, blocking: None }
    }

    fn add_at(cell: f64) -> Call {
        Call::IndexAdd {
            dst: ones(&[2]),
            index: filled(DType::I64, &[1], cell),
            values: ones(&[1]),
        }
    }

    #[rstest]
    #[case(argmax(&[2], Some(1)), "no axis 1")]
    #[case(argmax(&[2, 0], Some(1)), "nothing to reduce")]
    #[case(add_at(2.0), "index 2 is outside")]
    #[case(add_at(-1.0), "index -1 is outside")]
    #[case(Call::Matmul { a: ones(&[2, 3]), b: ones(&[2, 3]) }, "not [2, 3] by [2, 3]")]
    #[case(Call::Matmul { a: ones(&[1 << 20, 0]), b: ones(&[0, 1 << 20]) }, "beyond the limit")]
    #[case(Call::MatrixExp { a: filled(DType::I32, &[1, 1], 1.0) }, "takes floats")]
    #[case(Call::MatrixExp { a: filled(DType::F32, &[1, 1], f64::INFINITY) }, "infinite")]
    #[case(Call::Matmul { a: ones(&[1, 1]), b: filled(DType::F16, &[1, 1], 1.0) }, "share a dtype")]
    #[case(Call::MatrixExp { a: Tensor::from_element_bits(Element::E4m3, &[1, 1], &[0]) }, "not e4m3")]
    #[case(Call::new(Operation::Topk, [ones(&[2]).into(), 3.into()]), "from 1 to 2, not 3")]
    #[case(Call::new(Operation::Topk, [ones(&[2]).into(), Argument::None]), "`k` takes a whole")]
    #[case(Call::new(Operation::Topk, [ones(&[2]).into()]), "not those of topk(x[..., n], k)")]
    #[case(Call::new(Operation::Matmul, [ones(&[2]).into(), 1.into()]), "not those of matmul")]
    #[case(Call::new(Operation::Sort, [ones(&[]).into()]), "sort takes x[..., n], not []")]
    #[case(Call::new(Operation::Convert, [ones(&[1]).into(), DType::I32.into()]), "not i32")]
    fn invalid_calls_say_why(#[case] call: Call, #[case] reason: &str) {
        let complaint = call.validate().unwrap_err();
        assert!(complaint.contains(reason), "{complaint}");
    }

    #[rstest]
    #[case(argmax(&[2, 0], Some(0)))]
    #[case(add_at(1.0))]
    #[case(Call::Matmul { a: ones(&[2, 0]), b: ones(&[0, 3]) })]
    fn edge_cases_are_valid(#[case] call: Call) {
        assert_eq!(call.validate(), Ok(()));
    }
}
