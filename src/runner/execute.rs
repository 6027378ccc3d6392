//! Putting cases to a subject: each step to a variant that admits it.

use crate::call::{Case, Description, Outcome, Placement, Step, Subject, SubjectError};

/// A case whose steps name their variants.
#[derive(Clone)]
pub(super) struct Bound {
    pub case: Case,
    /// For each step, why it will not run, if it will not.
    refusals: Vec<Option<String>>,
}

impl Bound {
    pub fn new(mut case: Case, subject: &Description) -> Self {
        let bind = |step: &mut Step| {
            step.call.operation()?;
            let name = subject.variant_for(step).map(|variant| variant.name.clone());
            name.map(|name| step.variant = Some(name)).err()
        };
        let mut refusals: Vec<_> = case.steps.iter_mut().map(bind).collect();
        // One judged step that cannot run declines the case, so none of it need run.
        if let Some(reason) = refusals[case.lead_in..].iter().flatten().next().cloned() {
            refusals.fill(Some(reason));
        }
        Self { case, refusals }
    }

    /// The steps that reach the subject.
    pub fn admitted(&self) -> Case {
        let steps = self.case.steps.iter().zip(&self.refusals);
        let steps = steps.filter(|(_, refusal)| refusal.is_none()).map(|(step, _)| step.clone());
        let lead_in = self.refusals[..self.case.lead_in].iter().filter(|r| r.is_none()).count();
        Case { steps: steps.collect(), lead_in }
    }
}

/// The steps that the subject gets for a batch of `cases`.
pub(super) fn steps_of(cases: &[Bound]) -> Vec<Step> {
    cases.iter().flat_map(|bound| bound.admitted().into_closed_steps()).collect()
}

/// Runs `cases` as one batch, and returns the outcomes of each.
pub(super) fn run_batch(
    subject: &mut dyn Subject,
    cases: &[Bound],
    placement: Placement,
) -> Result<Vec<Vec<Outcome>>, SubjectError> {
    let (mut steps, mut lengths) = (Vec::new(), Vec::new());
    for bound in cases {
        let mut own = bound.admitted().into_closed_steps();
        lengths.push(own.len());
        steps.append(&mut own);
    }
    let outcomes = if steps.is_empty() { Vec::new() } else { subject.run(&steps, placement)? };
    if outcomes.len() != steps.len() {
        let (asked, answered) = (steps.len(), outcomes.len());
        return Err(SubjectError::Lost(format!("it gave {answered} outcomes for {asked} steps")));
    }
    let mut outcomes = outcomes.into_iter();
    let split = |(bound, length): (&Bound, usize)| {
        let mut own = outcomes.by_ref().take(length).collect::<Vec<_>>().into_iter();
        let outcome = |refusal: &Option<String>| {
            refusal.clone().map(Outcome::Declined).or_else(|| own.next())
        };
        bound.refusals.iter().filter_map(outcome).collect()
    };
    Ok(cases.iter().zip(lengths).map(split).collect())
}

/// Runs one case in this process, with one allocation for each tensor.
///
/// Returns the case with each step's variant named, and one outcome for each step.
pub fn execute(
    subject: &mut dyn Subject,
    case: Case,
) -> Result<(Case, Vec<Outcome>), SubjectError> {
    let batch = [Bound::new(case, subject.description())];
    let outcomes = run_batch(subject, &batch, Placement::Separate)?.concat();
    let [Bound { case, .. }] = batch;
    Ok((case, outcomes))
}
