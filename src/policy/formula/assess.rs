//! Holding results against their balls.

use super::arithmetic::Term;
use super::ball::Ball;
use super::evaluate::{Bounds, Errors, Piece};
use crate::call::{Broken, Failure, Rule, Witness};
use crate::float::vectorised;
use crate::tensor::Tensor;

/// A ball whose radius is a larger share of its value still fails what lies outside it, but a
/// result inside it is no evidence: a kernel that is plainly wrong could be there too.
const MAX_EVIDENT_RADIUS: f64 = 0.25;

/// A case in which a smaller share of the elements gives evidence is inconclusive. A convention.
const MIN_EVIDENCE: f64 = 0.01;

/// One element of one result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Element {
    pub result: usize,
    /// In logical row-major order.
    pub position: usize,
}

/// The rule that `got` breaks by lying outside the formula's `ball`.
fn broken_rule(ball: Ball, got: f64) -> Broken {
    match ball.low {
        low if low.is_nan() => (Rule::ieee("lost-nan"), "the formula gives NaN here"),
        low if ball.is_exact() && low.is_infinite() => {
            (Rule::ieee("lost-infinity"), "the formula gives this infinity")
        }
        _ if got.is_nan() => {
            (Rule::ieee("spurious-nan"), "nothing on the way to this element overflows or is a NaN")
        }
        _ if got.is_infinite() && ball.is_finite() => {
            (Rule::ieee("spurious-infinity"), "nothing on the way to this element overflows")
        }
        _ if ball.is_exact() => (Rule::ieee("not-exact"), "the formula gives this element exactly"),
        _ => (
            Rule::convention("outside-bound"),
            "the error is larger than any legal evaluation of the formula can make it",
        ),
    }
}

/// Whether the element is still a number, if a wrong one. A result that is lost altogether is
/// shown first, so that a kernel's small errors do not hide it.
fn is_mild((rule, _): Broken) -> bool {
    !matches!(rule.name, "spurious-nan" | "spurious-infinity" | "spurious-zero")
}

/// An operation's own rules. From an element, its ball and its value, they may give a rule and a ball
/// to stand in for the formula's.
pub(crate) trait OwnRule: Fn(Element, Ball, f64) -> Option<(Broken, Ball)> + Sync {}

impl<F: Fn(Element, Ball, f64) -> Option<(Broken, Ball)> + Sync> OwnRule for F {}

/// The wrong element to show: the first of the gravest.
#[derive(Clone, Debug)]
pub(crate) struct Miss {
    pub element: Element,
    /// The right values.
    pub ball: Ball,
    pub broken: Broken,
    /// The kind of error that alone gives the widest ball, and that ball's share of the whole.
    pub largest_term: Option<(Term, f64)>,
    /// The positions of all the wrong elements of this result, in no order.
    pub wrong: Vec<usize>,
    /// The tile that holds the element, and its place in that tile's piece.
    place: [usize; 2],
}

/// What results showed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Assessment {
    pub elements: usize,
    /// How many have a rule.
    pub ruled: usize,
    /// How many are right, in a ball that is narrow enough to be evidence.
    pub evident: usize,
    /// Among those, the largest distance from a ball's centre, as a share of its radius.
    pub share_of_bound: Option<f64>,
    pub miss: Option<Miss>,
}

impl Assessment {
    /// The share of the elements that gave evidence.
    pub fn evidence(&self) -> f64 {
        self.evident as f64 / self.elements as f64
    }

    /// Why results with no wrong element are no pass either, if they are not.
    pub fn doubt(&self) -> Option<&'static str> {
        (self.evidence() < MIN_EVIDENCE).then_some(match self.ruled {
            0 => "the formula reaches overflow or a pole on the way to every element",
            _ => "the bounds of nearly all elements are too wide to be evidence",
        })
    }

    fn merged(self, other: Self) -> Self {
        let miss = match (self.miss, other.miss) {
            (Some(one), Some(other)) => {
                let rank = |it: &Miss| (it.element.result, is_mild(it.broken), it.element);
                let [mut first, mut later] =
                    if rank(&one) < rank(&other) { [one, other] } else { [other, one] };
                if first.element.result == later.element.result {
                    first.wrong.append(&mut later.wrong);
                }
                Some(first)
            }
            (one, other) => one.or(other),
        };
        Self {
            elements: self.elements + other.elements,
            ruled: self.ruled + other.ruled,
            evident: self.evident + other.evident,
            share_of_bound: self
                .share_of_bound
                .into_iter()
                .chain(other.share_of_bound)
                .reduce(f64::max),
            miss,
        }
    }
}

impl Miss {
    /// The proof, for the element's `result`, which people know by this `name`.
    pub fn failure(&self, name: &str, result: &Tensor) -> Failure {
        let (ball, position, dtype) = (self.ball, self.element.position, result.dtype());
        let index = result.layout().index(position);
        let (rule, mut message) = (self.broken.0, self.broken.1.to_owned());
        if let Some((term, share)) = self.largest_term {
            message += &format!(
                "\nthe largest term of the bound is {term}, at {:.0}% of it",
                100.0 * share
            );
        }
        let (expected, witness) = if ball.is_nan() {
            ("NaN".into(), Witness::IsNan { position })
        } else {
            let expected = match ball.is_finite() {
                _ if ball.is_exact() => dtype.show(dtype.encode(ball.low)),
                true => format!("{:?} ± {:.3e}", ball.centre(), ball.radius()),
                false => format!("{:?} to {:?}", ball.low, ball.high),
            };
            (expected, Witness::within(position, ball.low, ball.high))
        };
        Failure { result: self.element.result, ..Failure::of(rule, message) }
            .at(name, &index)
            .values(expected, dtype.show(result.cell_bits(result.layout().cell(&index))))
            .witness(witness)
            .wrong(result.shape(), &self.wrong)
    }
}

/// Counts of elements, as in an [`Assessment`].
#[derive(Clone, Copy, Default)]
struct Counts {
    ruled: usize,
    evident: usize,
    wrong: usize,
    /// The bits of the largest share, plus 1; or 0 if there is none. A maximum of floats would not vectorise.
    share: i64,
}

impl Counts {
    #[inline(always)]
    fn add(&mut self, ball: Ball, got: f64) {
        let (is_right, is_plain) = (ball.holds(got), ball.is_exact() | ball.is_nan());
        let is_narrow =
            ball.is_finite() & (ball.radius() <= MAX_EVIDENT_RADIUS * ball.centre().abs());
        self.ruled += usize::from(ball.has_rule());
        self.wrong += usize::from(!is_right);
        self.evident += usize::from(is_right & (is_plain | is_narrow));
        let share = ((got - ball.centre()) / ball.radius()).abs().to_bits() as i64;
        let counts = is_right & is_narrow & !is_plain;
        self.share = self.share.max(if counts { share + 1 } else { 0 });
    }
}

fn assess_piece(
    tile: usize,
    Piece { result, share, block }: Piece,
    tensor: &Tensor,
    own_rule: &impl OwnRule,
) -> Assessment {
    let (shape, elements) = (tensor.shape(), block.balls.len());
    // A piece is runs of neighbouring positions, which lie `pitch` apart.
    let (values, first, length, pitch) = match share {
        Some((axis, range)) => {
            let inner: usize = shape[axis + 1..].iter().product();
            let (first, length) = (range.start * inner, range.len() * inner);
            (tensor.narrowed(axis, range).values(), first, length, shape[axis] * inner)
        }
        None => (tensor.values(), 0, elements, 0),
    };
    let (mut counts, mut found) = (Counts::default(), None::<Miss>);
    let runs = block.balls.chunks(length.max(1)).zip(values.chunks(length.max(1)));
    for (run, (balls, values)) in runs.enumerate() {
        let element = move |at: usize| Element { result, position: first + run * pitch + at };
        counts = vectorised!({
            let mut counts = Counts { wrong: 0, ..counts };
            for (at, (&ball, &got)) in balls.iter().zip(values).enumerate() {
                counts.add(own_rule(element(at), ball, got).map_or(ball, |(_, own)| own), got);
            }
            counts
        });
        if counts.wrong == 0 {
            continue;
        }
        for (at, (&ball, &got)) in balls.iter().zip(values).enumerate() {
            let (element, place) = (element(at), [tile, run * length + at]);
            let (broken, ball) =
                own_rule(element, ball, got).unwrap_or((broken_rule(ball, got), ball));
            if !ball.holds(got) {
                let miss = |wrong| Miss { element, ball, broken, largest_term: None, wrong, place };
                let shown = found.get_or_insert_with(|| miss(Vec::new()));
                if is_mild(shown.broken) && !is_mild(broken) {
                    *shown = miss(std::mem::take(&mut shown.wrong));
                }
                shown.wrong.push(element.position);
            }
        }
    }
    let Counts { ruled, evident, share, .. } = counts;
    let share_of_bound = (share > 0).then(|| f64::from_bits(share as u64 - 1));
    Assessment { elements, ruled, evident, share_of_bound, miss: found }
}

impl Bounds<'_> {
    /// Holds every element of `results` against its ball, or against the one that `own_rule` gives.
    ///
    /// # Panics
    /// If the results have not the formula's shapes.
    pub fn assess(&self, results: &[&Tensor], own_rule: impl OwnRule) -> Assessment {
        let shapes = self.formula.results().iter().map(|&id| &self.shapes[id][..]);
        assert!(
            shapes.eq(results.iter().map(|result| result.shape())),
            "a result's form is judged first"
        );
        let pieces = self.for_each_piece(Errors::All, None, |tile, piece| {
            let tensor = results[piece.result];
            assess_piece(tile, piece, tensor, &own_rule)
        });
        let mut assessment = pieces.into_iter().fold(Assessment::default(), Assessment::merged);
        if let Some(miss) =
            assessment.miss.as_mut().filter(|miss| miss.broken.0.name == "outside-bound")
        {
            miss.largest_term = self.largest_term(miss);
        }
        assessment
    }

    /// Evaluates the tile of `miss` again for each kind of error, with no other allowed.
    fn largest_term(&self, miss: &Miss) -> Option<(Term, f64)> {
        let [tile, at] = miss.place;
        let radius = |errors| {
            let pick = |_, piece: Piece| {
                (piece.result == miss.element.result).then(|| piece.block.balls[at])
            };
            self.for_each_piece(errors, Some(tile), pick)
                .into_iter()
                .flatten()
                .next()
                .map_or(0.0, Ball::radius)
        };
        let mut terms = vec![Term::Roundings];
        for term in self.formula.nodes().iter().filter_map(Term::of) {
            if !terms.contains(&term) {
                terms.push(term);
            }
        }
        let shares =
            terms.into_iter().map(|term| (term, radius(Errors::Only(term)) / miss.ball.radius()));
        shares.filter(|(_, share)| share.is_finite()).max_by(|one, other| one.1.total_cmp(&other.1))
    }
}
