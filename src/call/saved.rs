//! Case files: safetensors, with each operand's whole buffer as a tensor and the steps as metadata.

use super::{Case, Step, work};
use crate::files::{check_format, refusal};
use crate::tensor::{Element, Layout, Tensor};
use safetensors::{SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Format 2 adds the general operations and giant calls. A file with neither is written in
/// format 1, which every release reads.
const FORMAT: u32 = 2;
const METADATA_KEY: &str = "ulpwise";
const MAX_FILE_BYTES: u64 = 4 << 30;

/// A case file that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the case file {}: {problem}", path.display())]
pub struct CaseFileError {
    path: PathBuf,
    problem: String,
}

impl CaseFileError {
    fn new(path: impl Into<PathBuf>, (problem, remedy): Problem) -> Self {
        Self { path: path.into(), problem: refusal(problem, remedy) }
    }
}

/// What is wrong with a file, and the remedy.
type Problem = (String, &'static str);

fn damaged(problem: impl ToString) -> Problem {
    (problem.to_string(), "copy the file again, or repeat the run that wrote it")
}

/// A case with where it came from. Nothing in it names a device, a subject or a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SavedCase {
    /// The steps.
    pub case: Case,
    /// The id of the check that generated it, if one did.
    pub check: Option<String>,
    /// The rule that it broke when it was saved, if it broke one.
    pub rule: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct View {
    buffer: String,
    #[serde(flatten)]
    layout: Layout,
}

#[derive(Serialize, Deserialize)]
struct Metadata {
    format: u32,
    check: Option<String>,
    rule: Option<String>,
    lead_in: usize,
    steps: Vec<Step<View>>,
}

/// The first key in `given` that `understood`, the same document written again, does not have.
///
/// serde's own `deny_unknown_fields` does not work through flattened fields.
fn unknown_key<'a>(given: &'a Value, understood: &Value) -> Option<&'a str> {
    match given {
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(at, item)| unknown_key(item, &understood[at]))
        }
        Value::Object(fields) => fields.iter().find_map(|(key, value)| match understood.get(key) {
            Some(known) => unknown_key(value, known),
            None => (!value.is_null()).then_some(key.as_str()),
        }),
        _ => None,
    }
}

fn read_metadata(bytes: &[u8]) -> Result<Metadata, Problem> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let (_, header) = SafeTensors::read_metadata(bytes)
        .map_err(|error| damaged(format!("it is cut short, or no safetensors file ({error})")))?;
    let text = header.metadata().as_ref().and_then(|map| map.get(METADATA_KEY)).ok_or((
        "it holds tensors but no case".to_owned(),
        "take one from the cases/ folder of a report, or make one with `ulpwise case`",
    ))?;
    let Version { format } = serde_json::from_str(text).map_err(damaged)?;
    check_format(format, FORMAT).map_err(damaged)?;
    let metadata: Metadata = serde_json::from_str(text).map_err(damaged)?;
    let given: Value = serde_json::from_str(text).map_err(damaged)?;
    match unknown_key(&given, &serde_json::to_value(&metadata).map_err(damaged)?) {
        Some(key) => {
            Err((format!("it has the unknown field `{key}`"), "remove it, or upgrade ulpwise"))
        }
        None => Ok(metadata),
    }
}

impl SavedCase {
    /// The file's bytes.
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut buffers = Vec::new();
        let mut steps = Vec::new();
        for (number, step) in self.case.steps.iter().enumerate() {
            let key = |name| format!("{number}.{name}");
            for (name, tensor) in step.call.operands() {
                let dtype = tensor.element().in_safetensors();
                let view = TensorView::new(dtype, vec![tensor.cells()], tensor.buffer());
                buffers.push((key(name), view.map_err(io::Error::other)?));
            }
            let call = step
                .call
                .map(|name, tensor| View { buffer: key(name), layout: tensor.layout().clone() });
            steps.push(Step { call, variant: step.variant.clone() });
        }
        let (check, rule, lead_in) = (self.check.clone(), self.rule.clone(), self.case.lead_in);
        let mut operations = self.case.steps.iter().filter_map(|step| step.call.operation());
        let has_giant = self.case.steps.iter().any(|step| step.call.giant().is_some());
        let is_new = has_giant || operations.any(|own| own.is_general());
        let format = if is_new { FORMAT } else { 1 };
        let text = serde_json::to_string(&Metadata { format, check, rule, lead_in, steps })?;
        let metadata = HashMap::from([(METADATA_KEY.to_owned(), text)]);
        safetensors::serialize(buffers, Some(metadata)).map_err(io::Error::other)
    }

    /// Writes the file, whole or not at all.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        crate::files::write_atomically(path, |file| file.write_all(&self.to_bytes()?))
    }

    /// Reads and validates a case file of at most 4 GiB.
    pub fn load(path: &Path) -> Result<Self, CaseFileError> {
        let bytes = crate::files::read_bytes(path, MAX_FILE_BYTES);
        let bytes =
            bytes.map_err(|error| (error.to_string(), "name one .safetensors file of a case"));
        let parsed = bytes.and_then(|bytes| Self::parse(&bytes));
        parsed.map_err(|problem| CaseFileError::new(path, problem))
    }

    /// Reads and validates the bytes of a case file, which errors call `name`.
    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<Self, CaseFileError> {
        Self::parse(bytes).map_err(|problem| CaseFileError::new(name, problem))
    }

    fn parse(bytes: &[u8]) -> Result<Self, Problem> {
        let Metadata { check, rule, lead_in, steps: saved, .. } = read_metadata(bytes)?;
        let file = SafeTensors::deserialize(bytes).map_err(damaged)?;
        // Each buffer serves one operand, so that a small file cannot ask for many copies.
        let mut buffers: HashMap<_, _> = file.iter().collect();
        let in_step = |number: usize, problem| damaged(format!("step {}: {problem}", number + 1));
        let mut steps = Vec::new();
        for (number, step) in saved.into_iter().enumerate() {
            let call = step.call.try_map(|_, View { buffer, layout }| {
                let stored = buffers.remove(buffer.as_str());
                let stored = stored.ok_or_else(|| format!("the buffer `{buffer}` is missing"))?;
                let element = Element::of_safetensors(stored.dtype());
                let element = element.ok_or_else(|| format!("`{buffer}` has an unknown dtype"))?;
                Tensor::of_elements(element, layout.clone(), stored.data().to_vec())
                    .map_err(|e| e.to_string())
            });
            let call = call.and_then(|call| call.validate_form().map(|()| call));
            let call = call.map_err(|problem| in_step(number, problem))?;
            steps.push(Step { call, variant: step.variant });
        }
        if lead_in >= steps.len() {
            return Err(damaged("it has no step to judge"));
        }
        let case = Case { steps, lead_in };
        work::check(&case).map_err(|problem| {
            (problem, "store each element in a cell of its own, or make the case smaller")
        })?;
        for (number, step) in case.steps.iter().enumerate() {
            step.call.validate_values().map_err(|problem| in_step(number, problem))?;
        }
        Ok(Self { case, check, rule })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::{Call, Operation, rng::RngCall};
    use crate::tensor::{Arrangement, DType};

    fn sample() -> SavedCase {
        let recipe = Arrangement { directions: vec![-1, 1], ..Arrangement::row_major(2) };
        let a = Tensor::arranged(DType::Bf16, &[2, 2], &recipe, &[1, 0x7fc1, 0x8000, 4], &[0xffff]);
        let mut case = Case::new([
            Call::AllowTf32 { enabled: true },
            Call::Rng(RngCall::ManualSeed { seed: u64::MAX }),
            Call::Matmul { a: a.clone(), b: a },
        ]);
        case.steps[2].variant = Some("mma".into());
        case.lead_in = 1;
        SavedCase { case, check: Some("matmul/exact/bf16/mma".into()), rule: None }
    }

    fn edited(from: &str, to: &str) -> String {
        assert_eq!(from.len(), to.len());
        let mut bytes = sample().to_bytes().unwrap();
        let at = bytes.windows(from.len()).position(|text| text == from.as_bytes()).unwrap();
        bytes[at..at + to.len()].copy_from_slice(to.as_bytes());
        SavedCase::from_bytes("edited", &bytes).unwrap_err().to_string()
    }

    #[test]
    fn a_case_comes_back_bit_for_bit() {
        let bytes = sample().to_bytes().unwrap();
        assert_eq!(SavedCase::from_bytes("sample", &bytes).unwrap(), sample());
    }

    #[test]
    fn only_what_an_older_release_would_misread_is_of_format_2() {
        let format = |bytes: Vec<u8>| read_metadata(&bytes).unwrap().format;
        assert_eq!(format(sample().to_bytes().unwrap()), 1);
        let x = Tensor::from_element_bits(Element::E4m3Fnuz, &[2], &[0x80, 1]);
        let case = Case::new([Call::new(Operation::Convert, [x.into(), Element::E5m2.into()])]);
        let general = SavedCase { case, check: None, rule: None };
        let bytes = general.to_bytes().unwrap();
        assert_eq!((SavedCase::parse(&bytes).unwrap(), format(bytes)), (general, 2));
    }

    #[test]
    fn every_truncation_is_refused() {
        let bytes = sample().to_bytes().unwrap();
        for length in 0..bytes.len() {
            let error = SavedCase::from_bytes("cut", &bytes[..length]).unwrap_err();
            assert!(error.to_string().contains("cut short"), "{error}");
        }
    }

    #[test]
    fn edits_that_break_it_are_named() {
        assert!(edited(r#"format\":1"#, r#"format\":3"#).contains("upgrade ulpwise"));
        assert!(edited(r#"variant\":\"mma"#, r#"varient\":\"mma"#).contains("field `varient`"));
        assert!(edited(r#"offset\":34"#, r#"offset\":99"#).contains("leaves its buffer"));
        assert!(edited(r#"lead_in\":1"#, r#"lead_in\":3"#).contains("no step to judge"));
    }
}
