//! The families whose cases come in [lots](Lot), and the rule that screens each template's copies.

use super::class::axis::Split;
use super::judge::allowed;
use super::{everyday, sizes};
use crate::call::{Call, Case, Extreme, Lot, Mode, Operation, Pace, ScreenRule, Shape};
use crate::check::{Check, Counts, Draw, Family, Profile};
use crate::policy::matmul::{Arithmetic, Terms, Tolerance};
use crate::policy::{Allowed, Behaviour, Policy};
use crate::tensor::Tensor;
use std::ops::Range;

/// How a family's cases are dealt into lots.
#[derive(Clone, Copy)]
pub(crate) struct Lots {
    templates: usize,
    /// The cases that each template gives, itself included.
    copies: usize,
    resamples: bool,
}

const ON_A_GPU: Lots = Lots { templates: 128, copies: 512, resamples: true };
const SIMULATED: Lots = Lots { templates: 2, copies: 4, resamples: true };

impl Lots {
    /// How the cases of `check` are dealt, if they come in lots.
    ///
    /// It goes by the family's name, since [`Family`] is released and can gain no field.
    pub(crate) fn of(check: &Check) -> Option<Self> {
        if FAMILIES.iter().any(|family| family.name == check.family.name) {
            return Some(Self::resampled(check.variant.support.pace));
        }
        let repeated = Self { templates: 1, copies: sizes::REPEATS_OF_A_CALL, resamples: false };
        sizes::is_repeated(check.family).then_some(repeated)
    }

    fn resampled(pace: Pace) -> Self {
        if pace == Pace::Batched { ON_A_GPU } else { SIMULATED }
    }

    /// The number of cases in one lot.
    pub(crate) const fn size(self) -> usize {
        self.templates * self.copies
    }

    fn holding(self, cases: Range<usize>) -> Lot {
        let first = cases.start - cases.start % self.size();
        let Self { templates, resamples, .. } = self;
        Lot { templates: first..first + templates, cases, resamples, samples: templates }
    }

    /// The lot that runs `cases`, which must not span two. `None` if the host would judge them all.
    pub(crate) fn lot(self, cases: Range<usize>) -> Option<Lot> {
        (cases.len() > 2 * self.templates).then(|| self.holding(cases))
    }
}

const SCREENED: Family = Family {
    name: "screened",
    about: "Small cases by the ten thousand, in the other families' values and layouts, made and screened on the device.",
    operations: &[Operation::Argmax, Operation::Argmin],
    modes: Mode::NUMBERS,
    profile: Profile::Quick,
    cases: Counts { batched: ON_A_GPU.size(), per_call: 0, simulated: SIMULATED.size() },
    needs: Family::NO_NEEDS,
    generate: |draw| copied(draw, varied),
};

const fn like_everyday(everyday: &Family) -> Family {
    Family {
        name: "screened-everyday",
        about: "The extents, values and layouts of `everyday`, made and screened on the device.",
        cases: Counts { batched: 4 * ON_A_GPU.size(), ..SCREENED.cases },
        generate: |draw| copied(draw, everyday::generate),
        ..*everyday
    }
}

/// Sums in f64 are left out, since a device has no wider arithmetic to screen them with.
pub(super) const FAMILIES: &[Family] = &[
    SCREENED,
    Family {
        operations: &[Operation::Atomics],
        modes: &[Mode::F16, Mode::BF16, Mode::F32],
        ..SCREENED
    },
    Family {
        operations: &[Operation::Matmul],
        modes: &[Mode::F16, Mode::BF16, Mode::TF32, Mode::F32],
        ..SCREENED
    },
    like_everyday(&everyday::ARGMAX),
    like_everyday(&everyday::ATOMICS),
    like_everyday(&everyday::MATMUL),
];

/// The case of `draw`: a copy of the template that `generate` makes.
fn copied(draw: &Draw<'_>, generate: fn(&mut Draw<'_>) -> Vec<Call>) -> Vec<Call> {
    let lots = Lots::resampled(draw.support.pace);
    let lot = lots.holding(draw.index..draw.index + 1);
    let number = draw.index / lots.size() * lots.templates + lot.template_of(draw.index);
    let template = Case::new(generate(&mut draw.of_case(number)).into_iter().take(1));
    lot.case(&template, draw.index).steps.into_iter().map(|step| step.call).collect()
}

/// A small case of one of the operation's families.
fn varied(draw: &mut Draw<'_>) -> Vec<Call> {
    const SIDE: usize = ScreenRule::MAX_EXTENT;
    let largest: &[(&str, usize)] = match draw.operation {
        Operation::Atomics => &[("n", SIDE), ("adds", 2048)],
        Operation::Matmul => &[("batch", 1), ("m", SIDE), ("k", SIDE), ("n", SIDE)],
        _ => &[("rows", 8), ("n", 2048)],
    };
    let add = |shape: Shape, &(name, max): &(&str, usize)| shape.with(name, draw.extent(max));
    let shape = largest.iter().fold(Shape::default(), add);
    loop {
        let calls = sizes::in_any_values(draw, shape.clone());
        if !may_overflow(&calls[0]) {
            return calls;
        }
    }
}

/// Whether `call` is a product whose copies' sums may overflow. Any result would be legal there, so
/// no error could be planted.
fn may_overflow(call: &Call) -> bool {
    let Call::Matmul { a, b } = call else { return false };
    let largest = |x: &Tensor| {
        x.values().into_iter().filter(|value| value.is_finite()).map(f64::abs).fold(0.0, f64::max)
    };
    largest(a) * largest(b) * ScreenRule::MAX_EXTENT as f64 >= f64::from(f32::MAX) / 2.0
}

/// The rule for the copies of `template`, which belongs to `lot`.
pub(crate) fn rule(lot: &Lot, template: &Case, policy: &Policy) -> ScreenRule {
    let step = template.steps.last().expect("a template has a call");
    let allowed = allowed(policy, &step.call, step.variant.as_deref().unwrap_or_default());
    match &step.call {
        _ if !lot.resamples => ScreenRule::SameBits,
        Call::ArgExtreme { extreme, x, axis, .. } => {
            let Split { length, inner, .. } = Split::new(x.shape(), *axis);
            ScreenRule::Extreme { minimum: *extreme == Extreme::Min, length, inner }
        }
        Call::IndexAdd { .. } => {
            ScreenRule::Chain { keeps_payloads: !allowed.has(Behaviour::RewritesNanPayloads) }
        }
        Call::Matmul { a, b } => product_rule(a, b, template.tf32_after(template.steps.len())),
        other => unreachable!("no family resamples {other}"),
    }
}

/// It ignores departures. They only allow more, and the host applies them to what is flagged.
fn product_rule(a: &Tensor, b: &Tensor, tf32: bool) -> ScreenRule {
    /// Keeps the device's bound inside the host's, although the two round differently.
    const INSIDE: f64 = 1.0 - 1.0 / (1 << 20) as f64;
    let (&[.., m, k], &[.., n]) = (a.shape(), b.shape()) else { unreachable!("they are matrices") };
    let arithmetic = Arithmetic::new(a.dtype().format().expect("a product is of floats"), tf32);
    let tolerance = Tolerance::new(arithmetic, k, Allowed::default());
    // The bound is linear in both arguments.
    let bound = |magnitude: f64, sum: f64| {
        let terms = Terms { magnitude, nonzero: k, quantum: 0.0 };
        INSIDE * tolerance.bound(terms, sum, 0.0).expect("so short a sum has a bound")
    };
    let constant = bound(0.0, 0.0);
    ScreenRule::Product {
        extents: [m, k, n],
        cut_bits: arithmetic.storage.fraction_bits - arithmetic.inputs.fraction_bits,
        exact_bits: arithmetic.exact_bits(),
        bound: [bound(1.0, 0.0) - constant, bound(0.0, 1.0) - constant, constant],
    }
}
