//! The Python text that is embedded in the binary, and the choice of a subject's.

use crate::call::SubjectError;
use crate::subject::file::locate;
use std::collections::BTreeMap;
use std::path::Path;

macro_rules! adapter {
    ($($part:literal),+) => {
        include_str!(concat!("../../../adapters/", $($part),+))
    };
}

macro_rules! worker_modules {
    ($($name:literal),+) => {
        [$((concat!("ulpwise_worker.", $name), adapter!("ulpwise_worker/", $name, ".py"))),+]
    };
}

/// The program that imports the rest from its standard input.
pub(super) const BOOT: &str = adapter!("boot.py");

/// The name, the text and the policy of each built-in subject.
const BUILT_IN: &[(&str, &str, &str)] = &[
    ("numpy", adapter!("subjects/numpy_subject.py"), ""),
    ("torch", adapter!("subjects/torch_subject.py"), adapter!("policies/torch.toml")),
    ("inductor", adapter!("subjects/inductor_subject.py"), adapter!("policies/torch.toml")),
    ("triton", adapter!("subjects/triton_subject.py"), adapter!("policies/triton.toml")),
    ("cupy", adapter!("subjects/cupy_subject.py"), adapter!("policies/cupy.toml")),
    ("jax", adapter!("subjects/jax_subject.py"), adapter!("policies/jax.toml")),
];

/// The policy of the built-in subject `name`, if there is one of that name.
pub(crate) fn built_in_policy(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(own, ..)| *own == name).map(|&(.., policy)| policy)
}

/// Where a subject comes from.
#[derive(Debug, Default)]
pub(super) struct Source {
    /// The absolute path of a user's file.
    pub path: Option<String>,
    /// The text of a built-in subject.
    text: Option<&'static str>,
    /// Its documented departures.
    pub policy: &'static str,
}

impl Source {
    pub fn find(subject: &str) -> Result<Self, SubjectError> {
        if let Some(&(_, text, policy)) = BUILT_IN.iter().find(|(name, ..)| *name == subject) {
            return Ok(Self { path: None, text: Some(text), policy });
        }
        if Path::new(subject).extension().is_none_or(|extension| extension != "py") {
            let names: Vec<_> = BUILT_IN.iter().map(|(name, ..)| *name).collect();
            return Err(SubjectError::Usage(format!(
                "there is no subject `{subject}`\n\
                 hint: name native, {}, or a file that ends in .py, .cu, .hip, .cpp or .so",
                names.join(", ")
            )));
        }
        let path = locate(subject)?;
        Ok(Self { path: Some(path), ..Self::default() })
    }

    /// The text of each module that Python is sent, by name.
    pub fn modules(&self) -> BTreeMap<&'static str, &'static str> {
        let mut modules = BTreeMap::from(worker_modules![
            "arrays",
            "batch",
            "cupy_arrays",
            "devices",
            "errors",
            "facts",
            "formulas",
            "functions",
            "giants",
            "inlining",
            "jax_arrays",
            "kernels",
            "literals",
            "loading",
            "plans",
            "script",
            "serve",
            "subject",
            "torch_arrays",
            "tracing",
            "witnesses"
        ]);
        modules.insert("ulpwise_worker", adapter!("ulpwise_worker/__init__.py"));
        modules.extend(self.text.map(|text| ("ulpwise_subject", text)));
        modules
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Policy;
    use rstest::rstest;

    #[test]
    fn each_built_in_departure_cites_a_page() {
        let policies = BUILT_IN.iter().map(|(name, _, text)| Policy::parse(name, text).unwrap());
        let departures: Vec<_> = policies.flat_map(|policy| policy.departures).collect();
        assert!(!departures.is_empty());
        assert!(departures.iter().all(|departure| departure.reason.contains("https://")));
    }

    #[rstest]
    #[case("pytorch", "name native, numpy, torch")]
    #[case("no/such.py", "cannot read the subject no/such.py")]
    fn an_unknown_subject_is_a_usage_error(#[case] subject: &str, #[case] words: &str) {
        let error = Source::find(subject).unwrap_err();
        assert!(matches!(&error, SubjectError::Usage(text) if text.contains(words)), "{error}");
    }
}
