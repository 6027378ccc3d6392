//! Runs an operation's checks against a host function, to test its generators and its judge.

use super::class::axis::Split;
use super::{checks, judge, sizes};
use crate::call::{Call, Case, Operation, Outcome, Output, Support, Variant};
use crate::check::{Check, Judgement, Profile, Verdict};
use crate::policy::Policy;
use crate::tensor::Tensor;

/// The quick checks that a variant of `operation` gets, less those that are skipped or large.
pub fn checks_of(operation: Operation, support: Support) -> Vec<Check> {
    let variant = Variant { operation, name: "default".into(), support };
    let mut checks = checks(&[variant], Profile::Quick);
    checks.retain(|check| check.skip_reason().is_none() && !sizes::is_large(check.family));
    checks
}

/// The output of a call that returns `result` and touches nothing else.
pub fn returning(call: &Call, result: Option<Tensor>) -> Output {
    Output::returning(call, result)
}

/// Judges `case` as answered by `subject`, which is also told whether the TF32 switch is on.
pub fn judged(
    case: &Case,
    policy: &Policy,
    mut subject: impl FnMut(&Call, bool) -> Output,
) -> Judgement {
    let answer = |(number, step): (usize, &crate::call::Step)| {
        assert_eq!(step.call.validate(), Ok(()), "{}", step.call);
        Outcome::Done(match step.call {
            Call::AllowTf32 { .. } => Output::default(),
            _ => subject(&step.call, case.tf32_after(number)),
        })
    };
    judge(case, &case.steps.iter().enumerate().map(answer).collect::<Vec<_>>(), policy)
}

/// The id and the broken rule of each check that `subject` fails within its first `cases` cases.
pub fn failures(
    checks: &[Check],
    cases: usize,
    policy: &Policy,
    mut subject: impl FnMut(&Call, bool) -> Output,
) -> Vec<(String, String)> {
    let first_failure = |check: &Check| {
        (0..cases.min(check.count(Profile::Quick))).find_map(|index| {
            let verdict = judged(&check.case(0, index), policy, &mut subject).verdict;
            verdict.failure().map(|failure| (check.id(), failure.rule.clone()))
        })
    };
    checks.iter().filter_map(first_failure).collect()
}

/// The output of a call along an axis, whose result `kernel` makes row by row. It is told the row's number.
pub fn by_rows(call: &Call, kernel: impl Fn(usize, &[f64]) -> Vec<f64>) -> Output {
    let (x, shape) = (call.tensor("x"), call.result_shape().unwrap());
    let has_axis = call.arguments().iter().any(|(own, _)| own.name == "axis");
    let axis = if has_axis { call.integer("axis") } else { Some(shape.len() - 1) };
    let (split, values) = (Split::new(x.shape(), axis), x.values());
    let mut result = vec![0.0; shape.iter().product()];
    for number in 0..split.rows() {
        let row = Vec::from_iter((0..split.length).map(|at| values[split.position(number, at)]));
        let answer = kernel(number, &row);
        let split = Split { length: answer.len(), ..split };
        (0..answer.len()).for_each(|at| result[split.position(number, at)] = answer[at]);
    }
    returning(call, Some(Tensor::from_values(x.dtype(), &shape, &result)))
}

/// The rule that `subject` breaks in the quick check `OPERATION/FAMILY/DTYPE`, if any.
pub fn broken_in(id: &str, policy: &Policy, subject: impl Fn(&Call) -> Output) -> Option<String> {
    let operation = Operation::named(id.split('/').next().unwrap()).unwrap();
    let variant = Variant { operation, name: "default".into(), support: Support::default() };
    let mut checks = checks(&[variant], Profile::Quick);
    checks.retain(|check| check.id() == format!("{id}/default"));
    assert_eq!(checks.len(), 1, "{id}");
    failures(&checks, usize::MAX, policy, |call, _| subject(call)).pop().map(|(_, rule)| rule)
}

/// The rule that is broken; or else `pass`, or `inconclusive` where there is no rule.
pub fn status(verdict: &Verdict) -> &str {
    match verdict {
        Verdict::Fail(failure) => &failure.rule,
        Verdict::Pass => "pass",
        _ => "inconclusive",
    }
}
