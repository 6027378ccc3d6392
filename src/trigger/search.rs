//! Finds the trigger of a small failing case, by taking its features away one at a time.

use super::condition::{Condition, ELEMENTS, Feature, SMALL, Trigger};
use super::features::Calls;
use super::symptom::is_slight;
use super::{layouts, sizes};
use crate::call::{Case, Description, Failure};
use crate::tensor::{Element, LayoutKind};
use std::time::Instant;

/// A feature is needed only if the case passes without it in this many ways.
const WAYS: usize = 2;
/// Plain values are drawn this many times, and each draw is tried in both orders.
const PLAIN_DRAWS: usize = 4;

/// A search in progress. `fails` runs a case, and says how it failed if it did.
pub(crate) struct Search<'a, F> {
    calls: Calls<'a>,
    fails: F,
    /// When to stop the tries that only sharpen the trigger. Each may make a subject compile again.
    deadline: Instant,
    /// The case to show. It keeps its tidy values where they turn out not to matter.
    pub shown: (Case, Failure),
    /// The case without all that was found not to be needed.
    bare: Case,
    needed: Vec<Condition>,
}

impl<'a, E, F: FnMut(&Case) -> Result<Option<Failure>, E>> Search<'a, F> {
    /// Finds the features that `shown` needs. Its dtypes and its variant are not questioned yet.
    pub fn new(
        operation: &'a str,
        subject: &'a Description,
        shown: (Case, Failure),
        deadline: Instant,
        fails: F,
    ) -> Result<Self, E> {
        use Feature::*;
        let (calls, bare) = (Calls { operation, subject }, shown.0.clone());
        let arguments = calls.steps(&bare).next().map(|step| step.call.arguments());
        let arguments = arguments.unwrap_or_default();
        let has_operands = arguments.iter().any(|(_, value)| value.tensor().is_some());
        let parameters = Vec::from_iter(arguments.iter().map(|(it, _)| (it.name, it.holds)));
        let mut search = Self { calls, fails, deadline, shown, bare, needed: Vec::new() };
        if !has_operands {
            search.needed.push(Unknown.into());
            return Ok(search);
        }
        // Shrinking may have run out of time, and one bold cut then saves many slow tries.
        search.test(Condition::new(LargerThan(SMALL), search.sizes_above(SMALL)))?;
        search.needed.clear();
        for feature in [Empty, Strided, Unaligned, Tf32, Nan, Infinity, Subnormal, NegativeZero]
            .into_iter()
            .chain([EqualValues, Negative, Set, WholeTensor, InnerAxis])
        {
            if matches!(feature, Strided | Unaligned | EqualValues | Set) {
                for &(name, holds) in &parameters {
                    // Moving values by an ulp changes how they round, so a pass would mean nothing.
                    if !(feature == EqualValues && holds.is_data() && is_slight(&search.shown.1)) {
                        search.test(Condition::new(feature, [name]))?;
                    }
                }
            } else {
                search.test(feature.into())?;
            }
        }
        search.narrow_layouts()?;
        search.test_sizes()?;
        let data = parameters.iter().filter(|(_, holds)| holds.is_data());
        search.question_infinities(data.map(|(name, _)| Condition::new(EqualValues, [name])))?;
        search.question_sign()?;
        if search.needed.is_empty() {
            search.test_plain_values()?;
        }
        Ok(search)
    }

    /// The trigger as far as it is known, for the case's own dtypes and variant only.
    pub fn narrow_trigger(&self) -> Trigger {
        let own = |feature| Some(Condition::new(feature, [self.own(feature)?]));
        let scopes = [Feature::InputType, Feature::ResultType, Feature::Variant].map(own);
        self.needed.iter().cloned().chain(scopes.into_iter().flatten()).collect()
    }

    /// Tries the case in other dtypes and on other variants until the deadline, and returns the
    /// whole trigger. It names those on which the case fails only if it passes on another.
    pub fn trigger(&mut self) -> Result<Trigger, E> {
        let (deadline, mut conditions) = (self.deadline, self.needed.clone());
        let variants = self.calls.subject.variants.iter();
        let variants = variants.filter(|variant| variant.operation_name() == self.calls.operation);
        let variants = Vec::from_iter(variants.map(|variant| &*variant.name));
        // Values that another type cannot hold are a reason to name the type only if they matter.
        let rounded = self.needed.contains(&Feature::ParticularValues.into());
        let types = Vec::from_iter(Element::all().map(Element::name));
        for (feature, names) in [
            (Feature::InputType, &types),
            (Feature::ResultType, &types),
            (Feature::Variant, &variants),
        ] {
            let Some(own) = self.own(feature) else { continue };
            let (mut failing, mut some_pass) = (Condition::new(feature, [&own]), false);
            for &name in names.iter().filter(|&&name| name != own && Instant::now() < deadline) {
                let case = self.calls.in_scope(&self.shown.0, feature, name, rounded);
                match case.filter(|case| *case != self.shown.0 && self.keeps_needed(case)) {
                    Some(case) if (self.fails)(&case)?.is_some() => {
                        failing.names.extend([name.into()])
                    }
                    tried => some_pass |= tried.is_some(),
                }
            }
            conditions.extend(some_pass.then_some(failing));
        }
        Ok(conditions.into_iter().collect())
    }

    fn own(&self, scope: Feature) -> Option<String> {
        Calls::scope(scope, self.calls.steps(&self.shown.0).next()?)
    }

    fn keeps_needed(&self, case: &Case) -> bool {
        self.needed.iter().all(|condition| self.calls.meets(case, condition))
    }

    /// Goes on with the first of `cases` that fails. False if none does.
    fn adopt_failing(&mut self, cases: Vec<Case>, is_tidy: bool) -> Result<bool, E> {
        for case in cases {
            if let Some(failure) = (self.fails)(&case)? {
                if is_tidy && self.bare == self.shown.0 || failure.rule != self.shown.1.rule {
                    self.shown = (case.clone(), failure);
                }
                self.bare = case;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Notes `condition` as needed if the case passes without it. True if it still fails.
    fn test(&mut self, condition: Condition) -> Result<bool, E> {
        if !self.calls.meets(&self.bare, &condition) {
            return Ok(false);
        }
        let cases = (0..WAYS).filter_map(|way| self.calls.without(&self.bare, &condition, way));
        // A removal that takes a needed feature with it says nothing about this one.
        let mut cases = Vec::from_iter(cases.filter(|case| self.keeps_needed(case)));
        cases.dedup();
        let is_testable = !cases.is_empty();
        let is_tidy = !matches!(condition.feature, Feature::EqualValues | Feature::Negative);
        let still_fails = self.adopt_failing(cases, is_tidy)?;
        self.needed.extend((is_testable && !still_fails).then_some(condition));
        Ok(still_fails)
    }

    /// A kernel that ignores strides fails on gaps. One that passes there gets its own kind named.
    fn narrow_layouts(&mut self) -> Result<(), E> {
        for at in 0..self.needed.len() {
            let Condition { feature: Feature::Strided, names } = self.needed[at].clone() else {
                continue;
            };
            let with_gaps = |is_stepped: bool| {
                self.calls.changed(&self.bare, |call, _| {
                    Some(call.map(|name, x| match x.shape().len().saturating_sub(1) {
                        _ if !names.contains(name) => x.clone(),
                        last => layouts::with_gaps(x, if is_stepped { last } else { 0 }),
                    }))
                })
            };
            let operands = self.calls.steps(&self.bare).flat_map(|step| step.call.operands());
            let has_gaps = (operands.filter(|(name, _)| names.contains(*name)))
                .any(|(_, x)| layouts::has(x, &[LayoutKind::Stepped, LayoutKind::Padded]));
            let gapped = with_gaps(true).or_else(|| with_gaps(false));
            if has_gaps || gapped.map(|case| (self.fails)(&case)).transpose()?.flatten().is_some() {
                continue;
            }
            let kinds = [Feature::Reversed, Feature::Broadcast, Feature::Transposed];
            let mut kinds = kinds.into_iter().map(|feature| Condition::new(feature, &names));
            if let Some(kind) = kinds.find(|kind| self.calls.meets(&self.bare, kind)) {
                self.needed[at] = kind;
            }
        }
        Ok(())
    }

    fn size(&self, name: &str) -> usize {
        self.calls.steps(&self.bare).map(|step| sizes::size(&step.call, name)).max().unwrap_or(0)
    }

    fn sizes_above(&self, size: usize) -> Vec<&'static str> {
        let names = self.calls.steps(&self.bare).next().map(|step| sizes::names(&step.call));
        names.into_iter().flatten().filter(|name| self.size(name) > size).collect()
    }

    /// Thresholds are powers of two, so that they are the same from one seed to the next.
    fn test_sizes(&mut self) -> Result<(), E> {
        let before = self.needed.len();
        for name in self.sizes_above(SMALL) {
            let own = self.needed.len();
            self.test(Condition::new(Feature::LargerThan(SMALL), [name]))?;
            while self.size(name) > 2 * SMALL
                && Instant::now() < self.deadline
                && self.test(self.threshold(name))?
            {}
            // The higher threshold says more.
            self.needed.drain(own..self.needed.len().saturating_sub(1).max(own));
        }
        // Several large extents can be traded for each other, so only their product is reliable.
        if self.needed.len() > before + 1 {
            self.needed.truncate(before);
            self.needed.push(self.threshold(ELEMENTS));
        }
        Ok(())
    }

    fn threshold(&self, name: &str) -> Condition {
        Condition::new(Feature::LargerThan(self.size(name).next_power_of_two() / 2), [name])
    }

    /// Whether every draw of plain values fails in one of its orders, once `change` has had it.
    fn plain_values_fail(&mut self, change: impl Fn(Case) -> Option<Case>) -> Result<bool, E> {
        let bare = self.bare.clone();
        for draw in 0..PLAIN_DRAWS {
            let orders =
                [2 * draw, 2 * draw + 1].map(|way| change(self.calls.plain(&bare, way, false)?));
            if !self.adopt_failing(orders.into_iter().flatten().collect(), false)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Breaking `ties` and dropping signs both change infinities, so a run of `-inf` seems to need
    /// all three features. The largest finite values have the same ties and signs: if the case
    /// passes on those, only the infinities are to blame.
    fn question_infinities(&mut self, ties: impl Iterator<Item = Condition>) -> Result<(), E> {
        let implied = Vec::from_iter(ties.chain([Feature::Negative.into()]));
        let finite = |element: Element, value: f64| {
            let largest = element.decode(element.max_bits());
            if value.is_infinite() { largest.copysign(value) } else { value }
        };
        if self.needed.contains(&Feature::Infinity.into())
            && implied.iter().any(|it| self.needed.contains(it))
            && let Some(case) = self.calls.with_values(&self.bare, finite)
            && (self.fails)(&case)?.is_none()
        {
            self.needed.retain(|it| !implied.contains(it));
        }
        Ok(())
    }

    /// A fault that needs particular values often passes without its negative ones too. So the sign
    /// is to blame only if plain negative values fail.
    fn question_sign(&mut self) -> Result<(), E> {
        let (calls, negative) = (self.calls, Feature::Negative.into());
        if self.needed.contains(&negative)
            && (self.needed.len() == 1 || is_slight(&self.shown.1))
            && !self.plain_values_fail(|case| calls.with_values(&case, |_, value| -value))?
        {
            self.needed.retain(|it| *it != negative);
        }
        Ok(())
    }

    /// No feature is needed, so the fault shows either on plain values or on particular ones.
    fn test_plain_values(&mut self) -> Result<(), E> {
        if self.plain_values_fail(Some)? {
            let several = self.sizes_above(1).into_iter();
            self.needed.extend(several.map(|name| Condition::new(Feature::LargerThan(1), [name])));
            self.needed.push(Feature::Plain.into());
        } else {
            self.needed.push(Feature::ParticularValues.into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::{Call, Extreme, Operation, Support, Variant};
    use crate::tensor::{DType, Tensor};
    use rstest::rstest;
    use std::convert::Infallible;

    #[rstest]
    #[case::a_masked_row(|x: &[f64]| x == [f64::NEG_INFINITY; 2], "an input holds an infinity")]
    #[case::a_tie(|x: &[f64]| x[0] == x[1], "an input holds an infinity and x holds equal values")]
    fn a_tie_of_infinities_is_named_only_if_a_finite_tie_fails_too(
        #[case] is_wrong: fn(&[f64]) -> bool,
        #[case] trigger: &str,
    ) {
        let support = Support::default();
        let variant = Variant { operation: Operation::Argmax, name: "any".into(), support };
        let subject = Description { variants: vec![variant], ..Default::default() };
        let x = Tensor::from_values(DType::F32, &[2], &[f64::NEG_INFINITY; 2]);
        let call = Call::ArgExtreme { extreme: Extreme::Max, x, axis: Some(0), blocking: None };
        let failure = Failure::new("rule", "");
        let fails = |case: &Case| {
            let x = case.steps[0].call.operands()[0].1.values();
            Ok::<_, Infallible>(is_wrong(&x).then(|| failure.clone()))
        };
        let first = (Case::new([call]), failure.clone());
        let search = Search::new("argmax", &subject, first, Instant::now(), fails).unwrap();
        assert_eq!(search.narrow_trigger().core().to_string(), trigger);
    }
}
