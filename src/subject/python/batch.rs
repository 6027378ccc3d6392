//! Steps as Python is sent them, and its answers as outcomes.

use crate::call::probe::Giant;
use crate::call::signature::Role;
use crate::call::{Argument, Blocking, Call, Description, Outcome, Output, Step};
use crate::process::memory;
use crate::tensor::{Element, Layout, Tensor};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::HashMap;
use std::ops::Range;

/// Each buffer starts at a multiple of this, as an allocation of its own would.
const ALIGNMENT: usize = 256;
/// A batch of more steps than this is sent in parts of at most so many.
const PART_STEPS: usize = 512;
/// A part ends once it has this many bytes, so that it can wait whole in the pipe.
const PART_BYTES: usize = 896 << 10;

/// All of a step but its operands' buffers and layouts. Most steps of a batch share theirs, so
/// Python reads and prepares each once. `adapters/ulpwise_worker/plans.py` has the same types.
#[derive(Serialize)]
struct Plan<'a> {
    function: &'static str,
    variant: &'a str,
    /// Name, element type, place among the arguments, and whether the call updates it.
    operands: Vec<(&'static str, Element, usize, bool)>,
    /// The positional arguments, with null in the place of each operand.
    arguments: Vec<Value>,
    keywords: Value,
    /// Name and element type (none for indices). Several results come as a tuple.
    results: Vec<(&'static str, Option<Element>)>,
    giant: Option<Value>,
}

/// What decides a plan: the function, the variant, the arguments, the blocking and the giant call.
type Key<'a> =
    (&'static str, Option<&'a str>, Vec<Argument<Element>>, Option<Blocking>, Option<&'a Giant>);

/// The buffer's start and size in bytes, then shape, strides and offset.
type View<'a> = (usize, usize, &'a [usize], &'a [isize], usize);

#[derive(Serialize)]
pub(super) struct Request<'a> {
    #[serde(flatten)]
    details: Value,
    plans: &'a [Plan<'a>],
    /// Each step's plan, by its position, and its operands.
    steps: &'a [(usize, Vec<View<'a>>)],
    bytes: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Answer {
    /// The type and the shape of each result.
    Done(Vec<(Element, Vec<usize>)>),
    Declined(String),
    Raised(String),
    Malformed(String),
}

/// In the bytes, all the row-major results come first, then the buffer of each changed operand.
#[derive(Deserialize)]
pub(super) struct Reply {
    outcomes: Vec<Answer>,
    /// Positions among the operands of all steps.
    changed: Vec<usize>,
}

/// Steps whose operands lie side by side in one arena.
pub(super) struct Batch<'a> {
    steps: &'a [Step],
    plans: Vec<Plan<'a>>,
    sent: Vec<(usize, Vec<View<'a>>)>,
    /// Each operand, with its step and its position there.
    operands: Vec<(&'a Tensor, usize, usize)>,
    bytes: usize,
}

/// The bytes that `tensor` takes in the arena. No two buffers start at the same place.
fn room_for(tensor: &Tensor) -> usize {
    tensor.buffer().len().max(1).next_multiple_of(ALIGNMENT)
}

/// The ranges of `steps` that go to Python in one request each.
pub(super) fn parts(steps: &[Step]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, mut bytes) = (end, 0);
        while end < steps.len().min(start + PART_STEPS)
            && (bytes < PART_BYTES || steps.len() <= PART_STEPS)
        {
            bytes +=
                steps[end].call.operands().into_iter().map(|(_, x)| room_for(x)).sum::<usize>();
            end += 1;
        }
        (start < end).then_some(start..end)
    })
}

fn attribute(value: Argument<&Tensor>) -> Value {
    match value {
        Argument::Integer(value) => value.into(),
        Argument::Real(value) => f64::from(value).into(),
        Argument::Flag(value) => value.into(),
        Argument::Element(element) => element.name().into(),
        Argument::Tensor(_) | Argument::None => Value::Null,
    }
}

impl<'a> Plan<'a> {
    fn new(step: &'a Step, function: &'static str, subject: &Description) -> Self {
        let (call, arguments) = (&step.call, step.call.arguments());
        let support = subject.variant_for(step).ok().map(|variant| &variant.support);
        let keywords = match call.giant().map_or(call, |giant| &giant.block) {
            Call::ArgExtreme { blocking, .. } => support
                .and_then(|support| support.blockings.first())
                .map(|first| json!({"blocking": blocking.unwrap_or(*first)})),
            _ => None,
        };
        let operands = arguments.iter().enumerate().filter_map(|(place, (parameter, value))| {
            let is_updated = parameter.role == Role::Updated;
            Some((parameter.name, value.tensor()?.element(), place, is_updated))
        });
        let results = call.forms().into_iter();
        let results =
            results.filter(|form| !form.optional || support.is_some_and(|own| own.old_values));
        let giant = |giant: &Giant| {
            json!({
                "rows": giant.rows,
                "repeated": Vec::from_iter(giant.repeated().into_iter().map(|(name, _)| name)),
                "sample": Vec::from_iter(giant.sample().into_iter().map(|it| [it.start, it.end])),
                "needed": giant.bytes(),
                // The other half is left to whatever else the machine runs.
                "allowed": memory::free() / 2,
            })
        };
        Self {
            function,
            variant: step.variant.as_deref().unwrap_or("default"),
            operands: operands.collect(),
            arguments: arguments.iter().map(|&(_, value)| attribute(value)).collect(),
            keywords: keywords.unwrap_or_else(|| json!({})),
            results: results.map(|form| (form.name, form.element)).collect(),
            giant: call.giant().map(giant),
        }
    }
}

impl<'a> Batch<'a> {
    pub fn new(steps: &'a [Step], subject: &Description) -> Self {
        let (mut plans, mut sent, mut operands, mut bytes) = (vec![], vec![], vec![], 0);
        let mut known = HashMap::<Key<'a>, usize>::new();
        for (number, step @ Step { call, variant }) in steps.iter().enumerate() {
            // No Python subject declares the probes that have no signature.
            let function = call.signature().map_or("probe", |signature| signature.function);
            let (mut arguments, mut views) = (Vec::new(), Vec::new());
            for (_, value) in call.arguments() {
                arguments.push(value.map(|tensor| tensor.element()));
                let Some(tensor) = value.tensor() else { continue };
                let Layout { shape, strides, offset } = tensor.layout();
                operands.push((tensor, number, views.len()));
                views.push((bytes, tensor.buffer().len(), &shape[..], &strides[..], *offset));
                bytes += room_for(tensor);
            }
            let blocking =
                if let Call::ArgExtreme { blocking, .. } = call { *blocking } else { None };
            let key = (function, variant.as_deref(), arguments, blocking, call.giant());
            let plan = known.entry(key).or_insert_with(|| {
                plans.push(Plan::new(step, function, subject));
                plans.len() - 1
            });
            sent.push((*plan, views));
        }
        Self { steps, plans, sent, operands, bytes }
    }

    /// A request about these steps, with the fields of `details`.
    pub fn request(&self, details: Value) -> Request<'_> {
        Request { details, plans: &self.plans, steps: &self.sent, bytes: self.bytes }
    }

    /// The arena, piece by piece.
    pub fn pieces(&self) -> Vec<&'a [u8]> {
        let padded = |&(tensor, ..): &(&'a Tensor, usize, usize)| {
            [tensor.buffer(), &[0; ALIGNMENT][..room_for(tensor) - tensor.buffer().len()]]
        };
        self.operands.iter().flat_map(padded).collect()
    }

    /// `None` if the reply does not fit the steps.
    pub fn outcomes(&self, reply: Reply, mut bytes: &[u8]) -> Option<Vec<Outcome>> {
        if reply.outcomes.len() != self.steps.len() {
            return None;
        }
        let answered = self.steps.iter().zip(reply.outcomes);
        let outcomes = answered.map(|(step, answer)| outcome(&step.call, answer, &mut bytes));
        let mut outcomes = outcomes.collect::<Option<Vec<_>>>()?;
        for changed in reply.changed {
            let &(before, step, position) = self.operands.get(changed)?;
            let buffer = bytes.split_off(..before.buffer().len())?;
            if let Outcome::Done(output) = &mut outcomes[step] {
                output.operands[position] = before.with_buffer(buffer);
            }
        }
        bytes.is_empty().then_some(outcomes)
    }
}

fn outcome(call: &Call, answer: Answer, bytes: &mut &[u8]) -> Option<Outcome> {
    let forms = match answer {
        Answer::Done(forms) => forms,
        Answer::Declined(reason) => return Some(Outcome::Declined(reason)),
        Answer::Raised(words) => return Some(Outcome::Raised(words)),
        Answer::Malformed(what) => return Some(Outcome::Malformed(what)),
    };
    let read = |(element, shape): (Element, Vec<usize>)| {
        let size =
            shape.iter().try_fold(element.size(), |size, &extent| size.checked_mul(extent))?;
        let buffer = bytes.split_off(..size)?.to_vec();
        Tensor::of_elements(element, Layout::row_major(&shape), buffer).ok()
    };
    let results = forms.into_iter().map(read).collect::<Option<Vec<_>>>()?;
    Some(Outcome::Done(Output::returning(call, results)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::DType;
    use rstest::rstest;

    /// What becomes of `answer` to the exponential of one f32 between 64 guards.
    fn read(answer: Value, changed: &[usize], bytes: &[u8]) -> Option<Vec<Outcome>> {
        let a = Tensor::from_values(DType::F32, &[1, 1], &[0.0]);
        let steps = [Call::MatrixExp { a }.into()];
        let reply =
            serde_json::from_value(json!({"outcomes": answer, "changed": changed})).unwrap();
        Batch::new(&steps, &Description::default()).outcomes(reply, bytes)
    }

    #[test]
    fn a_result_comes_before_the_operands_that_changed() {
        let bytes = [1.0_f32.to_le_bytes().to_vec(), 2.0_f32.to_le_bytes().repeat(65)].concat();
        let answer = json!([{"done": [["f32", [1, 1]]]}]);
        let outcomes = read(answer, &[0], &bytes).unwrap();
        let [Outcome::Done(output)] = &outcomes[..] else { panic!("{outcomes:?}") };
        assert_eq!(output.result.as_ref().unwrap().values(), [1.0]);
        assert_eq!(output.operands[0].values(), [2.0]);
    }

    #[rstest]
    #[case::a_small_batch(512, 64, &[512])]
    #[case::by_steps(1100, 1, &[512, 1024, 1100])]
    #[case::by_bytes(520, 32, &[211, 422, 520])]
    fn a_large_batch_goes_in_parts(#[case] steps: usize, #[case] n: usize, #[case] ends: &[usize]) {
        let a = Tensor::from_bits(DType::F32, &[n, n], &vec![0; n * n]);
        let steps = vec![Step::from(Call::MatrixExp { a }); steps];
        assert_eq!(Vec::from_iter(parts(&steps).map(|part| part.end)), ends);
        assert!(parts(&steps).flatten().eq(0..steps.len()));
    }

    #[rstest]
    #[case(json!([]), &[])]
    #[case(json!([{"done": [["f32", [1]]]}]), &[])]
    #[case(json!([{"done": [["f32", [3]]]}]), &[])]
    #[case(json!([{"done": [["f32", [u64::MAX, 2]]]}]), &[])]
    #[case(json!([{"done": [["f32", [1, 1, 1, 1, 1]]]}]), &[])]
    #[case(json!([{"done": []}]), &[0])]
    #[case(json!([{"done": []}]), &[1])]
    fn a_reply_that_does_not_fit_is_refused(#[case] answer: Value, #[case] changed: &[usize]) {
        assert_eq!(read(answer, changed, &[0; 8]), None);
    }
}
