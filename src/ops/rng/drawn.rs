//! The draws of a case, each with the seeding that it follows.

use crate::call::rng::{Plan, RngCall};
use crate::call::{Call, Failure, Rule};
use crate::check::Seen;
use crate::policy::{Allowed, Behaviour};
use crate::tensor::{DType, Tensor};
use std::ops::RangeInclusive;

/// A rule's verdict on some draws.
pub(super) type Ruling = Result<(), Box<Failure>>;

/// What a draw asks for, its length aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Uniform(DType),
    Randint(u64),
}

impl Kind {
    /// The call that draws `n` such values.
    pub fn call(self, n: usize, plan: Plan) -> Call {
        Call::Rng(match self {
            Self::Uniform(dtype) => RngCall::Uniform { n, dtype, plan },
            Self::Randint(high) => RngCall::Randint { n, high, plan },
        })
    }

    /// The arguments of [`Self::call`], if `call` is a draw.
    pub fn of(call: &Call) -> Option<(Self, usize, Plan)> {
        match *call {
            Call::Rng(RngCall::Uniform { n, dtype, plan }) => Some((Self::Uniform(dtype), n, plan)),
            Call::Rng(RngCall::Randint { n, high, plan }) => Some((Self::Randint(high), n, plan)),
            _ => None,
        }
    }
}

/// One draw and its result.
pub(super) struct Drawn<'a> {
    pub step: usize,
    pub kind: Kind,
    /// How many values were drawn. Of a giant draw, `result` is only a sample.
    pub n: usize,
    pub plan: Plan,
    pub result: &'a Tensor,
    pub allowed: Allowed,
    /// The seed in force, if the case set one.
    pub seed: Option<u64>,
    /// How many draws lie between the seeding and this one.
    pub number: usize,
    /// How many values those drew.
    pub offset: usize,
}

impl<'a> Drawn<'a> {
    /// The draws among `steps`, in order.
    pub fn all(steps: &[Seen<'a>]) -> Vec<Self> {
        let (mut draws, mut seed, mut number, mut offset) = (Vec::new(), None, 0, 0);
        for &Seen { step, call, output, allowed, .. } in steps {
            let (n, call) = (call.elements(), call.giant().map_or(call, |giant| &*giant.block));
            if let &Call::Rng(RngCall::ManualSeed { seed: new }) = call {
                (seed, number, offset) = (Some(new), 0, 0);
            } else if let (Some((kind, _, plan)), Some(result)) = (Kind::of(call), &output.result) {
                draws.push(Self { step, kind, n, plan, result, allowed, seed, number, offset });
                (number, offset) = (number + 1, offset + n);
            }
        }
        draws
    }

    pub fn len(&self) -> usize {
        self.result.elements()
    }

    /// The bits of the seed that the policy holds the subject to.
    pub fn binding_seed(&self) -> Option<u64> {
        let short = self.allowed.has(Behaviour::ShortSeeds);
        self.seed.map(|seed| if short { seed & u64::from(u32::MAX) } else { seed })
    }

    /// The value at `position`, for people.
    pub fn show(&self, position: usize) -> String {
        self.result.dtype().show(self.result.cell_bits(self.result.layout().cell(&[position])))
    }

    /// `failure`, as one of this step with these `wrong` elements.
    pub fn blame(&self, failure: Failure, wrong: &[usize]) -> Ruling {
        let mut failure = failure.wrong(&[self.len()], wrong);
        failure.step = self.step;
        Err(failure.into())
    }
}

/// The failure of a rule that counts.
///
/// `expression` gives the count in NumPy, and `allowed` its range, so that a reproducer can test it.
pub(super) fn miscount(
    (rule, message): (Rule, &str),
    expression: String,
    allowed: RangeInclusive<usize>,
    count: usize,
) -> Failure {
    let (low, high) = allowed.into_inner();
    let expected = if low == high { low.to_string() } else { format!("{low} to {high}") };
    let mut failure = Failure::of(rule, message).values(expected, count.to_string());
    failure.place = expression;
    failure
}
