//! A subject's `FORMULAS`, as Python has traced them. docs/formulas.md describes them.

use crate::call::{Declaration, Definition, Input, Operation, Shape};
use crate::formula::{Formula, FormulaError, Id, Node};
use crate::tensor::MAX_ELEMENTS;
use serde::Deserialize;

#[derive(Clone, Deserialize)]
pub(crate) struct Traced {
    pub name: String,
    /// The inputs' names.
    parameters: Vec<String>,
    inputs: Vec<Input>,
    nodes: Vec<Node>,
    results: Vec<Id>,
    /// For each node, the line of the reference that made it.
    lines: Vec<String>,
}

impl Traced {
    /// The operation, or what is wrong with it and where.
    pub fn define(&self) -> Result<Definition, String> {
        let checked = self.clone().checked(true);
        checked.map_err(|problem| format!("FORMULAS[{:?}]: {problem}", self.name))
    }

    /// The operation for a call that is already made, and whose sizes alone the formula must suit.
    pub fn define_for_one_call(self) -> Result<Definition, String> {
        self.checked(false)
    }

    fn checked(self, for_any_size: bool) -> Result<Definition, String> {
        let Self { name, parameters, inputs, nodes, results, lines } = self;
        // A formula may take the place of a general operation, so that no new one breaks a file.
        let is_taken = Operation::named(&name).is_some_and(|own| !own.is_general())
            || name == Operation::Formula.name();
        if is_taken && for_any_size {
            return Err("ulpwise uses that name itself\nhint: choose another".into());
        }
        let located = |FormulaError { node, problem }| match node.and_then(|id| lines.get(id)) {
            Some(line) => format!("{problem}\n{line}"),
            None => problem,
        };
        let formula = Formula::from_nodes(parameters, nodes, results).map_err(located)?;
        let definition = Definition::try_from(Declaration { name, inputs, formula })?;
        if !for_any_size {
            return Ok(definition);
        }
        let too_large = |problem| {
            format!(
                "{} is too large: {problem}\n\
                 hint: give a long extent a name in place of its number, and put its size in SHAPES",
                definition.signature(),
            )
        };
        definition.unrelated_sizes().map_err(|error| {
            // Only the limit on work blames no step.
            if error.node.is_none() {
                return too_large(error.problem);
            }
            format!(
                "the reference does not suit every size of {}: {}\n\
                 hint: give extents that must be equal one name, and write \"2*h\" for one that must be even",
                definition.signature(),
                located(error),
            )
        })?;
        definition.takes(&Shape::default(), MAX_ELEMENTS / 2).map_err(too_large)?;
        Ok(definition)
    }
}
