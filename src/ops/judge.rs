//! The judge of a whole case.

use super::catalogue::contract;
use super::{memory, probes};
use crate::call::probe::{Kind, Probe};
use crate::call::{Call, Case, Failure, Operation, Outcome, Rule, Witness};
use crate::check::{Judgement, Notes, Seen, Verdict};
use crate::policy::{Allowed, Policy};
use std::collections::BTreeSet;

/// Judges the `outcomes` of a case, one for each step. A pure function.
///
/// The first failure decides. Otherwise a case with a declined step is declined, and one in which
/// no step passes, or about which a rule that spans calls is in doubt, is inconclusive.
///
/// Every departure of `policy` counts, whichever subjects and devices it names, so the caller
/// [narrows](Policy::narrowed_to) it first.
///
/// # Panics
/// May panic if a call is not [valid](crate::call::Call::validate).
pub fn judge(case: &Case, outcomes: &[Outcome], policy: &Policy) -> Judgement {
    let mut notes = Notes::default();
    let verdict = judge_steps(case, outcomes, policy, &mut notes);
    Judgement { verdict, notes }
}

fn judge_steps(case: &Case, outcomes: &[Outcome], policy: &Policy, notes: &mut Notes) -> Verdict {
    let (mut seen, mut verdicts) = (Vec::new(), Vec::new());
    let (mut tested, mut promised_from) = (None, None);
    for (number, (step, outcome)) in case.steps.iter().zip(outcomes).enumerate().skip(case.lead_in)
    {
        let (call, operation) = (&step.call, step.call.operation());
        let verdict = match outcome {
            Outcome::Declined(reason) => return Verdict::Declined(reason.clone()),
            Outcome::Raised(words) => {
                let message = format!("a valid call must not raise an error\n{}", words.trim_end());
                Some(
                    Failure::of(Rule::definition("raised"), message)
                        .witness(Witness::Returns)
                        .into(),
                )
            }
            Outcome::Malformed(what) => {
                let forms = call.forms();
                let expected = Vec::from_iter(forms.iter().map(memory::describe)).join(" and ");
                let failure = Failure::of(
                    Rule::definition("wrong-dtype"),
                    "each result must be an array of the expected dtype",
                );
                let shape = forms.into_iter().next().map(|form| form.shape).unwrap_or_default();
                Some(failure.values(expected, what).witness(Witness::Form { shape }).into())
            }
            Outcome::Done(_) if matches!(call, Call::Probe(Probe::Promise { .. })) => {
                promised_from.get_or_insert(seen.len());
                None
            }
            Outcome::Done(output) => {
                let variant = step.variant.as_deref().unwrap_or("default");
                let allowed = allowed(policy, call, variant);
                let this =
                    Seen { step: number, call, output, allowed, tf32: case.tf32_after(number) };
                seen.push(this);
                // A seeding or a switch has no result, and so cannot make a case pass.
                operation.filter(|_| call.dtype().is_some()).map(|operation| {
                    let mut own = Notes::default();
                    let verdict = judge_call(operation, &this, &mut own);
                    if *tested.get_or_insert(operation) == operation {
                        notes.traits.append(&mut own.traits);
                        notes.metrics.append(&mut own.metrics);
                    }
                    verdict
                })
            }
        };
        if let Some(Verdict::Fail(mut failure)) = verdict {
            failure.step = number;
            return Verdict::Fail(failure);
        }
        verdicts.extend(verdict);
    }
    if let Some(failure) = promised_from.and_then(|from| probes::promise::broken(&seen[from..])) {
        return failure.into();
    }
    note_repeatability(&seen, notes);
    for operation in BTreeSet::from_iter(seen.iter().filter_map(|step| step.call.operation())) {
        if let Some(judge_sequence) = contract(operation, Kind::Ordinary).judge_sequence {
            match judge_sequence(&seen, notes) {
                failed @ Verdict::Fail(_) => return failed,
                Verdict::Pass => {}
                doubt => verdicts = vec![doubt],
            }
        }
    }
    if verdicts.contains(&Verdict::Pass) {
        return Verdict::Pass;
    }
    verdicts.into_iter().next().unwrap_or(Verdict::Inconclusive("no step returns anything".into()))
}

/// The departures for `call`. One that is declared for any of the call's dtypes counts.
pub(super) fn allowed(policy: &Policy, call: &Call, variant: &str) -> Allowed {
    let Some(name) = call.operation_name() else { return Allowed::default() };
    let held = call.elements_held();
    let dtypes =
        || held.iter().filter_map(|element| element.dtype()).map(Some).chain([call.dtype()]);
    let applying = policy
        .departures
        .iter()
        .filter(|departure| dtypes().any(|dtype| departure.applies(name, dtype, variant)));
    applying.map(|departure| departure.behaviour).collect()
}

fn judge_call(operation: Operation, seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
    let shared = memory::judge_form(seen.call, seen.output)
        .and_then(|()| memory::judge_untouched(seen.call, seen.output));
    match shared {
        Ok(()) => (contract(operation, seen.call.kind()).judge)(seen, notes),
        Err(failure) => Verdict::Fail(failure),
    }
}

/// Where a case makes one call twice in a row, notes whether the bits came out the same.
fn note_repeatability(seen: &[Seen<'_>], notes: &mut Notes) {
    for [first, second] in seen.array_windows() {
        if !first.call.operands().is_empty() && first.call == second.call {
            let bits = |seen: &Seen<'_>| match seen.call.result_shape() {
                Some(_) => seen.output.result.as_ref().map(|result| result.bits()),
                None => seen.output.operands.first().map(|dst| dst.bits()),
            };
            notes.behaviour(
                "repeatability",
                if bits(first) == bits(second) { "repeats" } else { "varies" },
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::Extreme;
    use crate::ops::testing::{judged, returning};
    use crate::tensor::{DType, Tensor};
    use rstest::rstest;

    /// A call to which every index is a right answer.
    fn among_nans(count: usize) -> Call {
        let x = Tensor::from_values(DType::F32, &[count], &vec![f64::NAN; count]);
        Call::ArgExtreme { extreme: Extreme::Max, x, axis: None, blocking: None }
    }

    fn answered(calls: &[Call], indices: &[u64]) -> Judgement {
        let mut indices = indices.iter();
        judged(&Case::new(calls.to_vec()), &Policy::default(), |call, _| {
            let index = |_| Tensor::from_bits(DType::I64, &[], &[*indices.next().unwrap()]);
            returning(call, call.dtype().map(index))
        })
    }

    #[rstest]
    #[case([among_nans(2), among_nans(2)], [1, 1], Some("repeats"))]
    #[case([among_nans(2), among_nans(2)], [0, 1], Some("varies"))]
    #[case([among_nans(2), among_nans(3)], [0, 1], None)]
    #[case([Call::AllowTf32 { enabled: false }, Call::AllowTf32 { enabled: false }], [0, 0], None)]
    fn only_equal_calls_with_operands_show_repeatability(
        #[case] calls: [Call; 2],
        #[case] indices: [u64; 2],
        #[case] value: Option<&str>,
    ) {
        let traits = answered(&calls, &indices).notes.traits;
        let noted = traits.iter().find(|noted| noted.name == "repeatability");
        assert_eq!(noted.map(|noted| noted.value.as_str()), value);
    }

    #[rstest]
    #[case([0, 1, 1], None)]
    #[case([0, 0, 1], Some(("not-repeated", 3)))]
    fn a_promise_binds_the_calls_after_it(
        #[case] indices: [u64; 3],
        #[case] broken: Option<(&str, usize)>,
    ) {
        let promise = Call::Probe(Probe::Promise { operation: Operation::Argmax });
        let calls = [among_nans(2), promise, among_nans(2), among_nans(2)];
        let verdict = answered(&calls, &indices).verdict;
        assert_eq!(verdict.failure().map(|failure| (failure.rule.as_str(), failure.step)), broken);
    }
}
