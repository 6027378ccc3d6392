//! Whether a case meets a condition, and the same case without it.

use super::condition::{Condition, Feature};
use super::{layouts, sizes, values};
use crate::call::extents::Extent;
use crate::call::signature::{Parameter, Role, Type};
use crate::call::{Argument, Call, Case, Description, Step, Support};
use crate::tensor::{Arrangement, Element, Tensor};

/// Whether a parameter holds numbers, as opposed to indices, a mask or an attribute.
fn is_data(parameter: &Parameter, x: &Tensor) -> bool {
    parameter.holds != Type::Index && x.element() != Element::Bool
}

/// The type of a call's first operand.
fn input_type(call: &Call) -> Option<Element> {
    call.arguments().into_iter().find_map(|(_, value)| value.tensor()).map(Tensor::element)
}

/// The type that a call is asked to return, if it takes one.
fn result_type(call: &Call) -> Option<Element> {
    call.arguments().into_iter().find(|(it, _)| it.holds == Type::Format)?.1.element()
}

/// `call` with each operand for which `change` gives another replaced.
fn with_operands(
    call: &Call,
    mut change: impl FnMut(&Parameter, &Tensor) -> Option<Tensor>,
) -> Call {
    call.with_arguments(|parameter, value| change(parameter, value.tensor()?).map(Into::into))
}

/// The calls of one operation in the cases of one subject. Other steps are left as they are.
#[derive(Clone, Copy)]
pub(super) struct Calls<'a> {
    pub operation: &'a str,
    pub subject: &'a Description,
}

impl<'a> Calls<'a> {
    fn is_tested(&self, step: &Step) -> bool {
        step.call.operation_name() == Some(self.operation) && step.call.dtype().is_some()
    }

    /// The judged steps of the operation.
    pub fn steps<'c>(&self, case: &'c Case) -> impl Iterator<Item = &'c Step> {
        case.steps[case.lead_in..].iter().filter(|step| self.is_tested(step))
    }

    /// `case` with each of those calls changed, unless the subject does not declare the result.
    pub fn changed(
        &self,
        case: &Case,
        change: impl Fn(&Call, &Support) -> Option<Call>,
    ) -> Option<Case> {
        let mut case = case.clone();
        for step in case.steps[case.lead_in..].iter_mut().filter(|step| self.is_tested(step)) {
            step.call = change(&step.call, &self.subject.variant_for(step).ok()?.support)?;
            step.call.validate().ok()?;
            self.subject.variant_for(step).ok()?;
        }
        Some(case)
    }

    /// The dtype or the variant that a condition on the scope would name for `step`.
    pub fn scope(feature: Feature, step: &Step) -> Option<String> {
        match feature {
            Feature::InputType => input_type(&step.call).map(|it| it.to_string()),
            Feature::ResultType => result_type(&step.call).map(|it| it.to_string()),
            _ => step.variant.clone(),
        }
    }

    /// `case` in another dtype, or put to another variant. Its values may change only if `rounded`.
    pub fn in_scope(
        &self,
        case: &Case,
        feature: Feature,
        name: &str,
        rounded: bool,
    ) -> Option<Case> {
        if feature == Feature::Variant {
            let mut case = case.clone();
            let own =
                case.steps.iter_mut().filter(|it| it.call.operation_name() == Some(self.operation));
            own.for_each(|step| step.variant = Some(name.into()));
            return self.changed(&case, |call, _| Some(call.clone()));
        }
        let to = Element::named(name)?;
        self.changed(case, |call, _| {
            let (from, mut fits) = (input_type(call)?, true);
            let call = call.with_arguments(|parameter, value| match (feature, value) {
                (Feature::ResultType, _) => (parameter.holds == Type::Format).then(|| to.into()),
                (_, Argument::Tensor(x)) if parameter.holds.is_data() && x.element() == from => {
                    let converted = values::converted(x, to, rounded);
                    fits &= converted.is_some();
                    converted.map(Into::into)
                }
                _ => None,
            });
            fits.then_some(call)
        })
    }

    /// `case` with plain values in plain layouts, or with only its ordinary values replaced.
    pub fn plain(&self, case: &Case, way: usize, only_ordinary_values: bool) -> Option<Case> {
        self.changed(case, |call, _| {
            let mut seed = 0;
            Some(with_operands(call, |parameter, x| {
                seed += 1;
                let dense = || layouts::aligned(&layouts::contiguous(x));
                let x = if only_ordinary_values { x.clone() } else { dense() };
                let plain = || values::plain(&x, seed, way, only_ordinary_values);
                Some(if is_data(parameter, &x) { plain() } else { x.clone() })
            }))
        })
    }

    /// `case` with `change` applied to each of its values.
    pub fn with_values(&self, case: &Case, change: fn(Element, f64) -> f64) -> Option<Case> {
        let changed = |x: &Tensor| {
            let encode = |value| x.element().encode(change(x.element(), value));
            x.with_bits(&Vec::from_iter(x.values().into_iter().map(encode)))
        };
        self.changed(case, |call, _| {
            Some(with_operands(call, |it, x| is_data(it, x).then(|| changed(x))))
        })
    }

    pub fn meets(&self, case: &Case, condition: &Condition) -> bool {
        match condition.feature {
            Feature::Tf32 => (1..case.steps.len()).any(|steps| case.tf32_after(steps)),
            Feature::Plain | Feature::ParticularValues => true,
            Feature::AfterEarlierCalls | Feature::Sometimes | Feature::Unknown => true,
            _ => self.steps(case).any(|step| step_meets(step, condition)),
        }
    }

    /// `case` without the feature of `condition`, if there is such a case that the subject takes.
    /// Each `way` may give another.
    pub fn without(&self, case: &Case, condition: &Condition, way: usize) -> Option<Case> {
        let without = match condition.feature {
            Feature::ParticularValues => return self.plain(case, way, true),
            Feature::Tf32 => {
                let steps =
                    case.steps.iter().filter(|it| !matches!(it.call, Call::AllowTf32 { .. }));
                (case.lead_in == 0).then(|| Case { steps: steps.cloned().collect(), lead_in: 0 })
            }
            _ => self.changed(case, |call, support| call_without(call, support, condition, way)),
        };
        without.filter(|case| !self.meets(case, condition))
    }
}

fn step_meets(step: &Step, Condition { feature, names }: &Condition) -> bool {
    let (feature, call, arguments) = (*feature, &step.call, step.call.arguments());
    let mut operands = arguments.iter().filter_map(|&(it, value)| Some((it, value.tensor()?)));
    let mut named = operands.clone().filter(|(it, _)| names.contains(it.name));
    match feature {
        _ if feature.is_scope() => {
            Calls::scope(feature, step).is_some_and(|it| names.contains(&it))
        }
        _ if feature.is_layout() => named.any(|(_, x)| layouts::has(x, layouts::kinds(feature))),
        Feature::EqualValues => named.any(|(_, x)| values::has_equal(x)),
        Feature::Set => {
            arguments.iter().any(|&(it, value)| names.contains(it.name) && is_set(it, value))
        }
        Feature::WholeTensor => sizes::axis(call) == Some(None),
        Feature::InnerAxis => (sizes::axis(call).flatten())
            .is_some_and(|axis| operands.next().is_some_and(|(_, x)| axis + 1 < x.shape().len())),
        Feature::Empty => operands.any(|(_, x)| x.elements() == 0),
        Feature::LargerThan(size) => names.iter().any(|name| sizes::size(call, name) > size),
        class => operands.any(|(it, x)| is_data(it, x) && values::has(x, class)),
    }
}

fn is_set(parameter: &Parameter, value: Argument<&Tensor>) -> bool {
    value == Argument::Flag(true) || parameter.role == Role::Optional && value.tensor().is_some()
}

fn call_without(call: &Call, support: &Support, condition: &Condition, way: usize) -> Option<Call> {
    let (feature, names) = (condition.feature, &condition.names);
    let each_named = |call: &Call, change: &dyn Fn(&Parameter, &Tensor) -> Tensor| {
        with_operands(call, |it, x| names.contains(it.name).then(|| change(it, x)))
    };
    let along_axis = |axis: usize, change: &dyn Fn(&Tensor) -> Tensor| {
        call.with_arguments(|parameter, value| match parameter.holds {
            Type::Axis => Some(axis.into()),
            _ => {
                value.tensor().filter(|_| parameter.shape == Some("...")).map(|x| change(x).into())
            }
        })
    };
    Some(match feature {
        Feature::Unaligned => each_named(call, &|_, x| layouts::aligned(x)),
        _ if feature.is_layout() => each_named(call, &|_, x| layouts::contiguous(x)),
        Feature::EqualValues => {
            each_named(&with_room_for(call, condition), &|it, x| match it.holds {
                Type::Index => {
                    let x = layouts::contiguous(x);
                    x.with_bits(&Vec::from_iter(0..x.elements() as u64))
                }
                _ => values::distinct(x, way),
            })
        }
        Feature::Set => call.with_arguments(|it, value| {
            let unset = if it.holds == Type::Flag { Argument::Flag(false) } else { Argument::None };
            (names.contains(it.name) && is_set(it, value)).then_some(unset)
        }),
        Feature::WholeTensor => {
            along_axis(0, &|x| x.rebuilt(&[x.elements()], &Arrangement::row_major(1), &x.bits()))
        }
        Feature::InnerAxis => {
            let (axis, rank) = (sizes::axis(call)??, call.operands().first()?.1.shape().len());
            along_axis(rank - 1, &|x| layouts::axis_last(x, axis))
        }
        Feature::Empty => {
            let empty = sizes::extents(call).into_iter().filter(|&(_, size)| size == 0);
            let grow = |call, (it, _)| sizes::resized(&call, it, support.step(it), false);
            empty.fold(call.clone(), grow)
        }
        Feature::LargerThan(max) => names.iter().try_fold(call.clone(), |call, name| {
            sizes::cut(&call, (name, max), !way.is_multiple_of(2), support)
        })?,
        class => with_operands(call, |it, x| {
            (is_data(it, x) && values::has(x, class)).then(|| values::without(x, class, way))
        }),
    })
}

/// `call` with a cell for each index of the operands that `condition` names.
fn with_room_for(call: &Call, condition: &Condition) -> Call {
    let grow = |grown: Call, (parameter, value): (&Parameter, Argument<&Tensor>)| match (
        parameter.limit.filter(|_| condition.names.contains(parameter.name)),
        value.tensor(),
    ) {
        (Some(limit), Some(x)) if sizes::size(&grown, limit) < x.elements() => {
            sizes::resized(&grown, Extent::Named(limit), x.elements(), false)
        }
        _ => grown,
    };
    call.arguments().into_iter().fold(call.clone(), grow)
}
