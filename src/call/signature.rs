//! What a row of the table of operations is made of.

use crate::tensor::{DType, Element};
use std::fmt;

/// What a parameter holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    /// A tensor of f16, bf16, f32 or f64. All `Float` and `Number` tensors of a call share a dtype.
    Float,
    /// The same, or i32 or i64.
    Number,
    /// A tensor of any float, fp8 or integer type.
    Any,
    /// A tensor of any fp8 format.
    Fp8,
    /// A tensor of f32, whatever the call's dtype is.
    Single,
    /// A tensor of booleans.
    Mask,
    /// Positions in an extent: i64 in an operand, and any integer type in a result.
    Index,
    /// A tensor of i64.
    Long,
    /// A result of the type that the call's `Format` attribute names.
    Named,
    /// An attribute: one of the first operand's dimensions.
    Axis,
    /// An attribute: a number of elements, from 1 up to its limit.
    Count,
    /// An attribute: any whole number below 2^64.
    Integer,
    /// An attribute: any finite number.
    Real,
    /// An attribute: true or false.
    Flag,
    /// An attribute: the name of a float or fp8 type.
    Format,
}

impl Type {
    /// Whether a tensor of this type, or the format that an attribute names, may be `element`.
    pub fn takes(self, element: Element) -> bool {
        match self {
            Self::Float => element.format().is_some(),
            Self::Number => element.dtype().is_some(),
            Self::Any => element != Element::Bool,
            Self::Fp8 => element.fp8().is_some(),
            Self::Single => element == DType::F32.into(),
            Self::Mask => element == Element::Bool,
            Self::Index | Self::Long => element == DType::I64.into(),
            Self::Named | Self::Format => element.is_float(),
            Self::Axis | Self::Count | Self::Integer | Self::Real | Self::Flag => false,
        }
    }

    /// Whether its elements say which types a call computes in. Indices, scales and masks do not.
    pub fn is_data(self) -> bool {
        !matches!(self, Self::Index | Self::Single | Self::Mask)
    }

    /// What it holds, as the end of "`x` takes ...".
    pub const fn description(self) -> &'static str {
        match self {
            Self::Float => "floats",
            Self::Number => "floats or integers",
            Self::Any => "floats, fp8 or integers",
            Self::Fp8 => "fp8",
            Self::Single => "f32",
            Self::Mask => "booleans",
            Self::Index | Self::Long => "i64",
            Self::Named => "the type that is asked for",
            Self::Axis => "an axis",
            Self::Count | Self::Integer => "a whole number",
            Self::Real => "a finite number",
            Self::Flag => "true or false",
            Self::Format => "the name of a float or fp8 type",
        }
    }
}

/// What a call does with a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// An argument that is only read, or a result.
    Plain,
    /// An argument that may be `None`, or a result that a subject need not give.
    Optional,
    /// An operand that the call changes in place.
    Updated,
}

/// An operand, an attribute or a result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Parameter {
    pub name: &'static str,
    pub holds: Type,
    /// For a tensor, its shape in the language of [`super::extents`]. An attribute has none.
    pub shape: Option<&'static str>,
    /// For an `Index` operand or a `Count`: the extent that limits it.
    pub limit: Option<&'static str>,
    pub role: Role,
}

/// One function of a subject.
#[derive(Debug)]
pub(crate) struct Signature {
    pub function: &'static str,
    /// In the order in which a subject is passed them.
    pub parameters: &'static [Parameter],
    pub results: &'static [Parameter],
}

impl Signature {
    /// The parameters that are tensors.
    pub fn operands(&self) -> impl Iterator<Item = &'static Parameter> + Clone + use<> {
        self.parameters.iter().filter(|parameter| parameter.shape.is_some())
    }

    /// The place among the parameters of the first one that holds `wanted`.
    pub fn position(&self, wanted: Type) -> Option<usize> {
        self.parameters.iter().position(|parameter| parameter.holds == wanted)
    }

    /// Whether its [data](Type::is_data) may hold `element`.
    pub fn takes(&self, element: Element) -> bool {
        let mut all = self.parameters.iter().chain(self.results);
        all.any(|parameter| parameter.holds.is_data() && parameter.holds.takes(element))
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        self.shape.map_or(Ok(()), |shape| write!(f, "[{}]", shape.replace(' ', ", ")))?;
        if self.role == Role::Optional { f.write_str(" or None") } else { Ok(()) }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list =
            |all: &[Parameter]| Vec::from_iter(all.iter().map(ToString::to_string)).join(", ");
        write!(f, "{}({})", self.function, list(self.parameters))?;
        if self.results.is_empty() { Ok(()) } else { write!(f, " -> {}", list(self.results)) }
    }
}
