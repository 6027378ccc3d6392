//! What a Python or C++ subject says about itself, and the description that follows from it.

mod formulas;
pub(super) mod names;
mod settings;
mod supports;

pub(crate) use formulas::Traced;

use crate::call::probe::Giant;
use crate::call::signature::{Role, Signature};
use crate::call::{
    Description, Operation, Pace, Repeatability, Shape, Support, Variant, is_operation_name,
};
use crate::device::{DeviceName, Identity};
use crate::files::refusal;
use crate::ops::sizes;
use crate::policy::with_hardware;
use crate::subject::SubjectOptions;
use crate::tensor::{DType, LayoutKind};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use supports::Supports;

/// The most workers for a subject that does not say. Each holds its own copy of the libraries.
const DEFAULT_WORKERS: usize = 8;

#[derive(Default, Deserialize)]
pub(super) struct Declared {
    device: String,
    device_name: String,
    architecture: String,
    facts: BTreeMap<String, String>,
    /// Each function's name, with that of its variant.
    functions: Vec<(String, String)>,
    supports: Value,
    workers: Value,
    /// `SHAPES`: the user's own shapes, by the name of their operation.
    #[serde(default)]
    shapes: BTreeMap<String, Vec<Shape>>,
    /// The layouts that the array type cannot express.
    lacks: Vec<LayoutKind>,
    unavailable: BTreeMap<DType, String>,
    /// Why the array type has no fp8, if it has none.
    #[serde(default)]
    lacks_fp8: Option<String>,
    /// Whether it can make giant operands from a block of rows.
    #[serde(default)]
    makes_giants: bool,
    /// The functions that the file defines and that are not under test.
    #[serde(default)]
    untested: Vec<String>,
    #[serde(default)]
    formulas: Vec<Traced>,
    /// The keys of `OPERATIONS` that name no function.
    #[serde(default)]
    unknown: Vec<String>,
    #[serde(default)]
    notices: Vec<String>,
}

/// The dtypes whose checks go to `function`.
fn dtypes_of(function: &Signature) -> impl Iterator<Item = DType> {
    DType::ALL.iter().copied().filter(|&dtype| function.takes(dtype.into()))
}

fn check_name(variant: &str) -> Result<(), String> {
    let is_safe = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    if variant.contains(|letter: char| letter.is_ascii_alphanumeric())
        && variant.chars().all(is_safe)
    {
        return Ok(());
    }
    Err(format!(
        "the variant name {variant:?} is not shell-safe\nhint: use letters, digits, `-`, `_` and `.`"
    ))
}

impl Declared {
    /// A subject that declares no more than its `functions` and its `SUPPORTS`.
    pub fn new(
        (device, architecture): (Identity, String),
        functions: Vec<(String, String)>,
        supports: Value,
    ) -> Self {
        let Identity { name: device, description: device_name, facts, .. } = device;
        Self { device, device_name, architecture, facts, functions, supports, ..Self::default() }
    }

    /// A user's file has a `path`, and a built-in subject may have a `policy`.
    pub fn describe(
        self,
        options: &SubjectOptions,
        path: Option<String>,
        policy: &str,
    ) -> Result<Description, String> {
        let refuse = |problem| refusal(problem, "fix that declaration in the subject's file");
        let (mut variants, workers) =
            (self.variants().map_err(refuse)?, self.workers().map_err(refuse)?);
        let mut notices = [self.notices(), self.add_shapes(&mut variants)].concat();
        let Self { device, device_name, architecture, mut facts, .. } = self;
        facts.extend(path.map(|path| ("subject.path".into(), path)));
        let simulated = variants.iter().any(|variant| variant.support.pace == Pace::Simulated);
        let has_gpu_arrays = facts.get("subject.arrays").is_some_and(|arrays| arrays != "numpy");
        let fell_back = options.on == DeviceName::Auto && device == "cpu" && has_gpu_arrays;
        let on_the_cpu = "the subject's library has no GPU here, so it runs on the CPU";
        notices.extend(fell_back.then(|| on_the_cpu.into()));
        Ok(Description {
            subject: options.subject.clone(),
            device,
            device_name,
            architecture,
            simulated,
            facts,
            notices,
            variants,
            policy: with_hardware(policy),
            workers,
        })
    }

    fn notices(&self) -> Vec<String> {
        let tested = |function: &str| self.functions.iter().any(|(name, _)| name == function);
        let look_alikes = self.untested.iter().filter_map(|name| names::look_alike(name, tested));
        let unknown = self.unknown.iter().map(|key| names::unknown_key(key));
        self.notices.iter().cloned().chain(unknown).chain(look_alikes).collect()
    }

    /// Gives each entry of `SHAPES` to the variants of its operation, and a notice for each that is
    /// left out. That is no error, since a file may have had a `SHAPES` of its own before ulpwise read one.
    fn add_shapes(&self, variants: &mut [Variant]) -> Vec<String> {
        let entries =
            self.shapes.iter().flat_map(|(key, all)| all.iter().map(move |own| (key, own)));
        let left_out = |(key, shape): (&String, &Shape)| {
            let name = Operation::named(key).map_or(key.as_str(), |own| own.name());
            let mut taken = Err("the subject has no such operation".to_owned());
            for variant in variants.iter_mut().filter(|own| own.operation_name() == name) {
                taken = sizes::takes_shape(variant, shape);
                variant.support.users_shapes.extend(taken.is_ok().then(|| shape.clone()));
            }
            taken.err().map(|problem| format!("{shape} of SHAPES[{key:?}] is ignored: {problem}"))
        };
        entries.filter_map(left_out).collect()
    }

    fn workers(&self) -> Result<usize, String> {
        match &self.workers {
            Value::Null => Ok(DEFAULT_WORKERS),
            other => (other.as_u64().filter(|&count| count > 0))
                .map(|count| count as usize)
                .ok_or_else(|| format!("WORKERS must be a positive integer, not {other}")),
        }
    }

    fn has(&self, function: &str, variant: &str) -> bool {
        self.functions.iter().any(|(name, own)| name == function && own == variant)
    }

    /// The names of an operation's variants. If the subject lacks an operation that is not general,
    /// that has the variant `default`, whose checks are skipped: older reports have those records.
    fn names(&self, operation: Operation) -> Vec<&str> {
        let mut names = Vec::new();
        for (function, variant) in &self.functions {
            // The plain `manual_seed` may only serve the other variants.
            let is_shared = function == "manual_seed" && variant == "default";
            let is_own = operation.signatures().iter().any(|own| own.function == function);
            let is_formula = self.formulas.iter().any(|formula| formula.name == *function);
            if is_own && !is_formula && !is_shared && !names.contains(&variant.as_str()) {
                names.push(variant.as_str());
            }
        }
        if names.is_empty() && !operation.is_general() { vec!["default"] } else { names }
    }

    fn variants(&self) -> Result<Vec<Variant>, String> {
        let definitions: Vec<_> =
            self.formulas.iter().map(Traced::define).collect::<Result<_, _>>()?;
        let definition = |name: &str| definitions.iter().copied().find(|own| own.name() == name);
        let named = |&operation: &Operation| {
            self.names(operation)
                .into_iter()
                .map(move |variant| (operation, operation.name(), variant))
        };
        let mut all: Vec<_> = Operation::ALL.iter().flat_map(named).collect();
        let own =
            self.functions.iter().map(|(name, variant)| (Operation::Formula, &**name, &**variant));
        all.extend(own.clone().filter(|(_, name, _)| definition(name).is_some()));
        all.iter().try_for_each(|(.., variant)| check_name(variant))?;
        let names = Vec::from_iter(all.iter().map(|&(_, name, variant)| (name, variant)));
        let supports = Supports::parse(&self.supports, &names)?;
        // A saved case brings its formula along, so a function with none can still answer it.
        all.extend(own.filter(|&(_, name, variant)| {
            self.unknown.iter().any(|key| key == name)
                && is_operation_name(name)
                && check_name(variant).is_ok()
        }));
        let variant = |&(operation, name, variant): &(Operation, &str, &str)| {
            let mut support = supports.of(operation, name, variant)?;
            if operation == Operation::Formula {
                (support.formula, support.definition) = (Some(name.into()), definition(name));
            }
            Ok(Variant {
                operation,
                name: variant.into(),
                support: self.narrowed(support, operation, variant),
            })
        };
        all.iter().map(variant).collect()
    }

    /// `support`, less what the subject's functions and its array type lack.
    fn narrowed(&self, mut support: Support, operation: Operation, variant: &str) -> Support {
        support.layouts.retain(|kind| !self.lacks.contains(kind));
        support.fp8_unavailable = self.lacks_fp8.clone();
        let giant_elements = support.giant_elements.unwrap_or(Giant::MAX_ELEMENTS);
        support.giant_elements = self.makes_giants.then_some(giant_elements);
        support.tf32_switch = self.has("allow_tf32", "default");
        // Contended updates come in any order.
        if operation.signature().operands().any(|operand| operand.role == Role::Updated) {
            support.repeatability = Repeatability::Varies;
        }
        if operation == Operation::Formula {
            support.dtypes.retain(|dtype| DType::FLOATS.contains(dtype));
            return Support { unavailable: self.unavailable.clone(), ..support };
        }
        let declared = std::mem::take(&mut support.dtypes);
        for signature @ Signature { function, .. } in operation.signatures() {
            for dtype in dtypes_of(signature).filter(|dtype| declared.contains(dtype)) {
                let missing = || format!("the subject has no `{function}`");
                let reason = (!self.has(function, variant)).then(missing);
                let reason = reason.or_else(|| self.unavailable.get(&dtype).cloned());
                support.dtypes.push(dtype);
                support.unavailable.extend(reason.map(|reason| (dtype, reason)));
            }
        }
        support
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(functions: &[(&str, &str)]) -> Declared {
        let functions = functions.iter().map(|&(name, variant)| (name.into(), variant.into()));
        Declared { functions: functions.collect(), ..Declared::default() }
    }

    #[test]
    fn a_missing_function_makes_its_dtypes_unavailable() {
        let variants = with(&[("manual_seed", "default"), ("uniform", "fast")]).variants().unwrap();
        assert_eq!(variants[0].support.unavailable[&DType::F32], "the subject has no `argmax`");
        let generators: Vec<_> =
            variants.iter().filter(|variant| variant.operation == Operation::Rng).collect();
        let [generator] = generators[..] else { panic!("{generators:?}") };
        assert_eq!(generator.name, "fast");
        assert_eq!(Vec::from_iter(generator.support.unavailable.keys()), [&DType::I64]);
    }

    #[test]
    fn a_variant_name_must_be_shell_safe() {
        for name in ["", "..", "a b", "a/b", "$x", "é"] {
            assert!(with(&[("argmax", name)]).variants().unwrap_err().contains("shell-safe"));
        }
    }
}
