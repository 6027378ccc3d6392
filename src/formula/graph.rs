//! A whole formula, and the limits on its size.

use super::node::{Id, Node};
use super::shape;
use crate::tensor::{MAX_RANK, loop_size};
use serde::{Deserialize, Serialize};

/// The most nodes in a formula, several times what the gradients of attention take.
pub(super) const MAX_NODES: usize = 256;
/// The most inputs, the most results, and the most parts in one concatenation.
const MAX_LIST: usize = 16;
const MAX_NAME_BYTES: usize = 64;
/// The most elements in a node that is larger than every input.
const MAX_INTERMEDIATE: usize = 1 << 26;
/// The most elements that all nodes may read and write together: about a minute on one core.
const MAX_WORK: u128 = 1 << 33;
/// The multiplications of a matrix product that take as long as one element of another node.
const PRODUCTS_PER_ELEMENT: u128 = 16;

/// What is wrong with a formula, or with the shapes of its inputs.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{problem}", node.map(|id| format!("step {id} of the formula: ")).unwrap_or_default())]
pub(crate) struct FormulaError {
    /// The node at fault, if one is.
    pub node: Option<Id>,
    pub problem: String,
}

impl FormulaError {
    pub fn new(node: Option<Id>, problem: impl Into<String>) -> Self {
        Self { node, problem: problem.into() }
    }
}

/// A graph from named inputs to results. It holds no shape and no dtype, so it serves any.
///
/// Each result ends with a rounding to its dtype, for which there is no node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub(crate) struct Formula {
    inputs: Vec<String>,
    nodes: Vec<Node>,
    results: Vec<Id>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Unchecked {
    inputs: Vec<String>,
    nodes: Vec<Node>,
    results: Vec<Id>,
}

impl TryFrom<Unchecked> for Formula {
    type Error = FormulaError;

    fn try_from(Unchecked { inputs, nodes, results }: Unchecked) -> Result<Self, FormulaError> {
        Self::from_nodes(inputs, nodes, results)
    }
}

fn check_count(count: usize, limit: usize, things: &str) -> Result<(), FormulaError> {
    if (1..=limit).contains(&count) {
        return Ok(());
    }
    Err(FormulaError::new(None, format!("a formula has 1 to {limit} {things}, not {count}")))
}

/// Whether `name` can be that of an input or an extent.
pub(crate) fn is_name(name: &str) -> bool {
    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|letter: char| !letter.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}

fn check_node(id: Id, node: &Node, inputs: usize) -> Result<(), String> {
    match node {
        Node::Input(number) if *number >= inputs => Err(format!("there is no input {number}")),
        Node::Concatenate { of, .. } if !(1..=MAX_LIST).contains(&of.len()) => {
            Err(format!("a concatenation has 1 to {MAX_LIST} parts, not {}", of.len()))
        }
        Node::Reduce { axes: Some(axes), .. } if axes.len() > MAX_RANK => {
            Err(format!("a reduction has at most {MAX_RANK} axes"))
        }
        _ if node.operands().into_iter().chain(node.like()).any(|operand| operand >= id) => {
            Err("a step may only read earlier ones".into())
        }
        _ => Ok(()),
    }
}

impl Formula {
    /// A formula whose `nodes` each read only earlier ones.
    pub fn from_nodes(
        inputs: Vec<String>,
        nodes: Vec<Node>,
        results: Vec<Id>,
    ) -> Result<Self, FormulaError> {
        check_count(inputs.len(), MAX_LIST, "inputs")?;
        check_count(nodes.len(), MAX_NODES, "steps")?;
        check_count(results.len(), MAX_LIST, "results")?;
        if (0..inputs.len()).any(|at| !is_name(&inputs[at]) || inputs[..at].contains(&inputs[at])) {
            let rule = format!(
                "each input has a name of its own, of up to {MAX_NAME_BYTES} ASCII letters, digits and `_`"
            );
            return Err(FormulaError::new(None, rule));
        }
        for (id, node) in nodes.iter().enumerate() {
            check_node(id, node, inputs.len()).map_err(|why| FormulaError::new(Some(id), why))?;
        }
        match results.iter().find(|&&result| result >= nodes.len()) {
            Some(result) => Err(FormulaError::new(None, format!("there is no step {result}"))),
            None => Ok(Self { inputs, nodes, results }),
        }
    }

    /// The names of the inputs.
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    pub fn results(&self) -> &[Id] {
        &self.results
    }

    /// The shape of each node, for inputs of these shapes.
    ///
    /// An error if the shapes do not fit together, or if the formula is too much work for them.
    pub fn shapes(&self, inputs: &[&[usize]]) -> Result<Vec<Vec<usize>>, FormulaError> {
        if inputs.len() != self.inputs.len() {
            let (takes, given) = (self.inputs.len(), inputs.len());
            return Err(FormulaError::new(
                None,
                format!("the formula takes {takes} inputs, not {given}"),
            ));
        }
        let limit = inputs.iter().map(|shape| loop_size(shape)).fold(MAX_INTERMEDIATE, usize::max);
        let mut shapes = Vec::with_capacity(self.nodes.len());
        for (id, node) in self.nodes.iter().enumerate() {
            let refusal = |problem| FormulaError::new(Some(id), problem);
            let shape = shape::of(node, &shapes, inputs).map_err(refusal)?;
            if shape.len() > MAX_RANK || loop_size(&shape) > limit {
                return Err(refusal(format!(
                    "a value of shape {shape:?} is beyond the limit of {MAX_RANK} axes and {limit} elements"
                )));
            }
            shapes.push(shape);
        }
        let work: u128 = self.work(&shapes).sum();
        if work > MAX_WORK {
            let problem = format!(
                "for inputs of shapes {inputs:?} the formula's steps come to {work} elements, and the limit is {MAX_WORK}"
            );
            return Err(FormulaError::new(None, problem));
        }
        Ok(shapes)
    }

    /// The work of each node, in elements, given the nodes' `shapes`.
    pub fn work(&self, shapes: &[Vec<usize>]) -> impl Iterator<Item = u128> {
        self.nodes.iter().zip(shapes).map(|(node, shape)| {
            let depth = match *node {
                Node::Matmul(a, _) => shapes[a][shapes[a].len() - 1],
                _ => 0,
            };
            let read = node.operands().into_iter().map(|operand| loop_size(&shapes[operand]));
            read.fold(loop_size(shape), usize::max) as u128
                + loop_size(shape) as u128 * depth as u128 / PRODUCTS_PER_ELEMENT
        })
    }

    /// The shape of each result, for inputs of these shapes.
    pub fn result_shapes(&self, inputs: &[&[usize]]) -> Result<Vec<Vec<usize>>, FormulaError> {
        let shapes = self.shapes(inputs)?;
        Ok(self.results.iter().map(|&result| shapes[result].clone()).collect())
    }
}
