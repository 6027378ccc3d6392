//! An operation of the user's own: its name, its inputs and its formula.

use super::extents::{Dimension, Extent, Extents, dimensions, is_plain};
use super::shape::Shape;
use super::signature::{Parameter, Role, Signature, Type};
use crate::formula::{Formula, FormulaError, Number};
use crate::tensor::MAX_RANK;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::{Mutex, PoisonError};

const MAX_NAME_BYTES: usize = 64;
const MAX_SHAPE_BYTES: usize = 256;

/// What is declared about one input of the formula.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Input {
    /// Names, numbers and multiples, in the language of [`super::extents`].
    pub shape: String,
    /// The lowest and the highest value of a float input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<[Number; 2]>,
    /// For an input of indices: the extent that limits them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<String>,
}

/// All that a subject says of the operation, and all that a case file keeps of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Declaration {
    /// The first part of its checks' ids.
    pub name: String,
    /// One for each of the formula's.
    pub inputs: Vec<Input>,
    pub formula: Formula,
}

/// A declaration that has been checked, with the signature that follows from it.
///
/// Signatures live as long as the process, like the rows of the table. So each distinct
/// declaration is kept once, and this is a reference to it.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Declaration")]
pub(crate) struct Definition {
    declaration: &'static Declaration,
    signature: &'static Signature,
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.declaration, other.declaration)
    }
}

impl Eq for Definition {}

impl Hash for Definition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.declaration.hash(state);
    }
}

impl Serialize for Definition {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.declaration.serialize(serializer)
    }
}

/// Whether `name` can be the first part of an id, and so of a file's name.
pub(crate) fn is_operation_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
}

impl Input {
    pub fn range(&self) -> Option<[f64; 2]> {
        self.range.map(|ends| ends.map(Number::value))
    }

    pub fn rank(&self) -> usize {
        self.shape.split_whitespace().count()
    }

    pub fn dimensions(&'static self) -> Vec<Dimension> {
        dimensions(&self.shape, self.rank()).unwrap_or_default()
    }

    fn check(&self, all: &[Self]) -> Result<(), String> {
        if self.shape.len() > MAX_SHAPE_BYTES || self.rank() > MAX_RANK || !is_plain(&self.shape) {
            return Err(format!(
                "has a shape that is not up to {MAX_RANK} names, numbers and multiples, as in \"m 2*h 3\""
            ));
        }
        // In a built-in signature it stands for an extent that a rule of the operation gives.
        if self.shape.split([' ', '*']).any(|word| word == "_") {
            return Err(
                "has an extent called `_`\nhint: give each extent a name, as in \"m n\"".into()
            );
        }
        let mut words = all.iter().flat_map(|input| input.shape.split([' ', '*']));
        let is_name = |word: &str| word.parse::<usize>().is_err();
        match (&self.index, self.range()) {
            (Some(_), Some(_)) => Err("has both a range and an index".into()),
            (Some(extent), _) if !words.any(|word| word == extent && is_name(word)) => {
                Err("is an index into an extent that no input's shape names".into())
            }
            (_, Some([low, high])) if low.partial_cmp(&high).is_none_or(|order| order.is_gt()) => {
                Err(format!("has the range [{low}, {high}], which holds no number"))
            }
            _ => Ok(()),
        }
    }
}

impl Declaration {
    fn check(&self) -> Result<(), String> {
        if !is_operation_name(&self.name) {
            return Err(format!(
                "a formula's name is a letter, then letters, digits, `-` and `_`, {MAX_NAME_BYTES} at most"
            ));
        }
        let names = self.formula.inputs();
        if names.len() != self.inputs.len() || self.inputs.iter().all(|own| own.index.is_some()) {
            return Err("a formula has a shape for each input, and an input of floats".into());
        }
        names.iter().zip(&self.inputs).try_for_each(|(name, input)| {
            input.check(&self.inputs).map_err(|problem| format!("the input `{name}` {problem}"))
        })
    }

    fn signature(&'static self) -> Signature {
        let operand = |(name, input): (&'static String, &'static Input)| Parameter {
            name,
            holds: if input.index.is_some() { Type::Index } else { Type::Float },
            shape: Some(&input.shape),
            limit: input.index.as_deref(),
            role: Role::Plain,
        };
        // A result's shape comes from the formula.
        let result = |name| Parameter {
            name,
            holds: Type::Float,
            shape: None,
            limit: None,
            role: Role::Plain,
        };
        let results = match self.formula.results().len() {
            1 => vec![result("result")],
            count => (0..count).map(|at| result(format!("result[{at}]").leak())).collect(),
        };
        let parameters =
            Vec::from_iter(self.formula.inputs().iter().zip(&self.inputs).map(operand));
        Signature { function: &self.name, parameters: parameters.leak(), results: results.leak() }
    }
}

impl TryFrom<Declaration> for Definition {
    type Error = String;

    fn try_from(declaration: Declaration) -> Result<Self, String> {
        static KNOWN: Mutex<BTreeMap<&str, Vec<Definition>>> = Mutex::new(BTreeMap::new());
        declaration.check()?;
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let mut namesakes = known.get(declaration.name.as_str()).into_iter().flatten();
        if let Some(&same) = namesakes.find(|own| *own.declaration == declaration) {
            return Ok(same);
        }
        let declaration = &*Box::leak(Box::new(declaration));
        let new = Self { declaration, signature: Box::leak(Box::new(declaration.signature())) };
        known.entry(&declaration.name).or_default().push(new);
        Ok(new)
    }
}

impl Definition {
    pub fn name(self) -> &'static str {
        &self.declaration.name
    }

    pub fn inputs(self) -> &'static [Input] {
        &self.declaration.inputs
    }

    pub fn formula(self) -> &'static Formula {
        &self.declaration.formula
    }

    pub fn signature(self) -> &'static Signature {
        self.signature
    }

    /// The dimensions of all its inputs.
    pub fn dimensions(self) -> impl Iterator<Item = Dimension> {
        self.inputs().iter().flat_map(Input::dimensions)
    }

    /// The names of its extents, in the order in which the inputs first have them.
    pub fn extents(self) -> Vec<&'static str> {
        let mut names = Vec::new();
        for (_, extent) in self.dimensions() {
            names.extend(match extent {
                Extent::Named(name) if !names.contains(&name) => Some(name),
                _ => None,
            });
        }
        names
    }

    /// The shape of each input, where [`Self::extents`] have these `sizes`.
    pub fn input_shapes(self, sizes: &[usize]) -> Vec<Vec<usize>> {
        let mut extents = Extents::default();
        self.extents().into_iter().zip(sizes).for_each(|(name, &size)| extents.name(name, size));
        self.inputs().iter().map(|input| extents.shape(&input.shape, None)).collect()
    }

    /// The shape of each node of the formula, for those inputs.
    pub fn node_shapes(self, sizes: &[usize]) -> Result<Vec<Vec<usize>>, FormulaError> {
        let inputs = self.input_shapes(sizes);
        self.formula().shapes(&Vec::from_iter(inputs.iter().map(Vec::as_slice)))
    }

    /// Checks that the formula suits `shape`, with no input of over `most` elements.
    pub fn takes(self, shape: &Shape, most: usize) -> Result<(), String> {
        let others = self.unrelated_sizes().map_err(|error| error.problem)?;
        let size = |(name, other)| shape.get(name).unwrap_or(other).min(most + 1);
        let sizes = Vec::from_iter(self.extents().into_iter().zip(others).map(size));
        let elements = |shape: &Vec<usize>| shape.iter().copied().fold(1, usize::saturating_mul);
        if self.input_shapes(&sizes).iter().any(|shape| elements(shape) > most) {
            return Err(format!("an input may have {most} elements at most"));
        }
        self.node_shapes(&sizes).map(drop).map_err(|error| error.problem)
    }

    /// Sizes of its extents that suit the formula although no two have a common factor. So an
    /// error shows that the formula needs more of its inputs' shapes than they declare.
    pub fn unrelated_sizes(self) -> Result<Vec<usize>, FormulaError> {
        let from = |least: usize| {
            let primes = (least..).filter(|&n| (2..n).all(|divisor| n % divisor != 0));
            let sizes = Vec::from_iter(primes.take(self.extents().len()));
            self.node_shapes(&sizes).map(|_| sizes)
        };
        // A constant index or slice may need a longer axis.
        from(5)
            .or_else(|error| [37, 257].into_iter().find_map(|least| from(least).ok()).ok_or(error))
    }
}
