//! Simpler versions of a failing case.

use super::catalogue::contract;
use super::class::shrink::cuts;
use super::contract::Candidate;
use crate::call::{Case, Description};

/// Simpler versions of `case`, the boldest first. Some may be invalid, or equal to `case`.
pub fn smaller_cases<'a>(case: &'a Case, subject: &'a Description) -> Vec<Candidate<'a, Case>> {
    let mut candidates: Vec<Candidate<'a, Case>> = Vec::new();
    let whole_lead_in = (case.lead_in > 0).then_some(0..case.lead_in);
    let judged = cuts(case.steps.len() - case.lead_in);
    let judged = judged.into_iter().map(|cut| cut.start + case.lead_in..cut.end + case.lead_in);
    for cut in whole_lead_in.into_iter().chain(cuts(case.lead_in)).chain(judged) {
        candidates.push(Box::new(move || {
            let steps = [&case.steps[..cut.start], &case.steps[cut.end..]].concat();
            let removed = if cut.start < case.lead_in { cut.len() } else { 0 };
            Case { steps, lead_in: case.lead_in - removed }
        }));
    }
    for (number, step) in case.steps.iter().enumerate().rev() {
        let Ok(variant) = subject.variant_for(step) else { continue };
        if case.steps[number + 1..].contains(step) {
            continue;
        }
        for smaller in
            (contract(variant.operation, step.call.kind()).smaller)(&step.call, &variant.support)
        {
            // A call that a case repeats stays one call, since the repetition may be the point.
            candidates.push(Box::new(move || {
                let (call, mut case) = (smaller(), case.clone());
                case.steps
                    .iter_mut()
                    .filter(|other| *other == step)
                    .for_each(|other| other.call = call.clone());
                case
            }));
        }
    }
    candidates
}
