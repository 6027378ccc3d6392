//! The balls of one node, from those of its operands.

use super::arithmetic::{Arithmetic, row_of};
use super::ball::Ball;
use super::block::Block;
use super::product::matmul;
use super::sum::{LANES, Terms};
use crate::float::vectorised;
use crate::formula::{Binary, Function, Node, Reduction, Scan, Unary, resolved};
use std::borrow::Cow;

/// `$balls`, with each `$x` replaced by `$each`.
macro_rules! map {
    ($balls:ident, |$x:ident| $each:expr) => {
        vectorised!({
            for ball in &mut $balls {
                let $x = *ball;
                *ball = $each;
            }
            $balls
        })
    };
}

/// The same, where `$b` goes through `$period` again and again.
macro_rules! zip {
    ($balls:ident, $period:ident, |$a:ident, $b:ident| $each:expr) => {
        vectorised!({
            for run in $balls.chunks_mut($period.len().max(1)) {
                for (ball, &$b) in run.iter_mut().zip($period) {
                    let $a = *ball;
                    *ball = $each;
                }
            }
            $balls
        })
    };
}

/// The balls of `node`, which has this `shape`, a `first` operand and perhaps `others`.
///
/// Elementwise work overwrites a first operand that it owns.
pub(super) fn primitive(
    node: &Node,
    first: Cow<'_, Block>,
    others: &[&Block],
    shape: &[usize],
    arithmetic: &Arithmetic,
) -> Vec<Ball> {
    let balls = |first: Cow<'_, Block>| match first.shape == shape {
        true => first.into_owned().balls,
        false => first.broadcast(shape).into_owned(),
    };
    match *node {
        Node::Unary(operation, _) => unary(operation, balls(first), *arithmetic),
        Node::Apply(function, _) => apply(function, balls(first), *arithmetic),
        Node::Binary(Binary::Multiply, a, b) if a == b => square(balls(first), *arithmetic),
        Node::Binary(operation, ..) => {
            binary(operation, balls(first), &others[0].period(shape), *arithmetic)
        }
        Node::Where(..) => select(balls(first), [0, 1].map(|at| others[at].broadcast(shape))),
        _ => mixing(node, &first, others, shape, arithmetic),
    }
}

fn unary(operation: Unary, mut balls: Vec<Ball>, arithmetic: Arithmetic) -> Vec<Ball> {
    match operation {
        Unary::Negate => map!(balls, |x| x.negated()),
        Unary::Abs => map!(balls, |x| x.abs()),
        Unary::Floor => map!(balls, |x| x.floor()),
        Unary::Rounded => map!(balls, |x| arithmetic.rounded(x)),
    }
}

fn apply(function: Function, mut balls: Vec<Ball>, arithmetic: Arithmetic) -> Vec<Ball> {
    if function == Function::Exp {
        arithmetic.exp(&mut balls);
    } else {
        let function = row_of(function);
        balls.iter_mut().for_each(|x| *x = arithmetic.apply(function, *x));
    }
    balls
}

fn square(mut balls: Vec<Ball>, arithmetic: Arithmetic) -> Vec<Ball> {
    if all_finite(&balls) {
        return map!(balls, |x| arithmetic.square_finite(x));
    }
    balls.into_iter().map(|x| arithmetic.square(x)).collect()
}

fn all_finite(balls: &[Ball]) -> bool {
    vectorised!({
        let mut finite = true;
        for ball in balls {
            finite &= ball.is_finite();
        }
        finite
    })
}

/// The balls of a result, from those of the node that gives it.
pub(super) fn result(mut balls: Vec<Ball>, arithmetic: Arithmetic) -> Vec<Ball> {
    map!(balls, |x| arithmetic.result(x))
}

fn binary(
    operation: Binary,
    mut balls: Vec<Ball>,
    period: &[Ball],
    arithmetic: Arithmetic,
) -> Vec<Ball> {
    let is_finite = || all_finite(period) && all_finite(&balls);
    let one_by_one = |balls: Vec<Ball>, each: fn(&Arithmetic, Ball, Ball) -> Ball| {
        balls
            .into_iter()
            .zip(period.iter().cycle())
            .map(|(a, &b)| each(&arithmetic, a, b))
            .collect()
    };
    match operation {
        Binary::Add => zip!(balls, period, |a, b| arithmetic.add(a, b)),
        Binary::Subtract => zip!(balls, period, |a, b| arithmetic.add(a, b.negated())),
        Binary::Multiply if is_finite() => {
            zip!(balls, period, |a, b| arithmetic.multiply_finite(a, b))
        }
        Binary::Multiply => one_by_one(balls, Arithmetic::multiply),
        Binary::Divide if is_finite() => zip!(balls, period, |a, b| arithmetic.divide_finite(a, b)),
        Binary::Divide => one_by_one(balls, Arithmetic::divide),
        Binary::Maximum => zip!(balls, period, |a, b| a.maximum(b)),
        Binary::Minimum => zip!(balls, period, |a, b| a.minimum(b)),
        Binary::Less => zip!(balls, period, |a, b| a.less(b)),
        Binary::LessEqual => zip!(balls, period, |a, b| a.less_equal(b)),
        Binary::Equal => zip!(balls, period, |a, b| a.equal(b)),
        Binary::Provided => {
            zip!(balls, period, |a, guard| if guard.has_rule() { a } else { guard })
        }
    }
}

fn select(mut conditions: Vec<Ball>, [chosen, other]: [Cow<'_, [Ball]>; 2]) -> Vec<Ball> {
    vectorised!({
        for (ball, (&chosen, &other)) in conditions.iter_mut().zip(chosen.iter().zip(&*other)) {
            *ball = ball.select(chosen, other);
        }
        conditions
    })
}

/// The balls of a `node` that combines or moves the elements of `x`.
fn mixing(
    node: &Node,
    x: &Block,
    others: &[&Block],
    shape: &[usize],
    arithmetic: &Arithmetic,
) -> Vec<Ball> {
    let rank = x.shape.len();
    match *node {
        Node::Reduce { reduction, ref axes, .. } => {
            let named = |axes: &Vec<isize>| axes.iter().map(|&axis| resolved(axis, rank)).collect();
            let axes: Vec<usize> = axes.as_ref().map_or_else(|| (0..rank).collect(), named);
            reduce(reduction, &x.rows(&axes), shape, arithmetic)
        }
        Node::SumGroups { axis, .. } => {
            let axis = resolved(axis, rank);
            let groups = shape[..=axis].iter().product();
            let members = x.shape[axis] / shape[axis].max(1);
            let grouped = vec![groups, members, shape[axis + 1..].iter().product()];
            let grouped = Block { shape: grouped, balls: x.balls.clone() };
            reduce(Reduction::Sum, &grouped.rows(&[1]), shape, arithmetic)
        }
        Node::Scan { scan: Scan::Cumsum, axis, .. } => x.with_rows(resolved(axis, rank), |row| {
            let mut terms = Terms::default();
            for ball in row {
                terms = terms.with(*ball);
                *ball = terms.sum(arithmetic, 0.0);
            }
        }),
        Node::Scan { scan: Scan::Sort, axis, .. } => x.with_rows(resolved(axis, rank), sort),
        Node::Matmul(..) => matmul(x, others[0], shape, arithmetic),
        Node::View(view, _) => {
            x.gather(&view.layout(&x.shape).expect("shape inference has tried it")).into_owned()
        }
        Node::Concatenate { axis, .. } => {
            Block::concatenate(&[&[x], others].concat(), resolved(axis, rank)).balls
        }
        Node::Take { axis, .. } => x.take(others[0], resolved(axis, rank), shape),
        _ => unreachable!("it is elementwise, or has no operands"),
    }
}

/// One ball for each of the equal runs in `rows`, as many as `shape` has elements.
fn reduce(
    reduction: Reduction,
    rows: &[Ball],
    shape: &[usize],
    arithmetic: &Arithmetic,
) -> Vec<Ball> {
    let count: usize = shape.iter().product();
    let length = rows.len() / count.max(1);
    let of_row = |row: &[Ball]| {
        let max = || maximum(row);
        match reduction {
            Reduction::Sum => Terms::of(row).sum(arithmetic, 0.0),
            Reduction::Mean => Terms::of(row).mean(arithmetic, length),
            Reduction::Max => max(),
            Reduction::Min => row.iter().copied().reduce(Ball::minimum).unwrap_or(Ball::NO_RULE),
            Reduction::Shift => Some(max())
                .filter(|max| max.has_rule())
                .map_or(Ball::NO_RULE, |max| Ball::exact(max.centre())),
        }
    };
    (0..count).map(|row| of_row(&rows[row * length..][..length])).collect()
}

fn maximum(row: &[Ball]) -> Ball {
    let Some(&first) = row.first() else { return Ball::NO_RULE };
    if row.len() < LANES {
        return row.iter().copied().fold(first, Ball::maximum);
    }
    vectorised!({
        let (mut lanes, mut width) = ([first; LANES], LANES);
        for part in row.chunks(LANES) {
            for (lane, &ball) in lanes.iter_mut().zip(part) {
                *lane = lane.maximum(ball);
            }
        }
        while width > 1 {
            width /= 2;
            let (kept, others) = lanes.split_at_mut(width);
            for (lane, &ball) in kept.iter_mut().zip(&*others) {
                *lane = lane.maximum(ball);
            }
        }
        lanes[0]
    })
}

/// The k-th smallest value lies between the k-th smallest of the lower and of the upper ends.
fn sort(row: &mut [Ball]) {
    if !row.iter().all(|ball| ball.has_rule()) {
        return row.fill(Ball::NO_RULE);
    }
    let sorted = |end: fn(&Ball) -> f64| {
        // A NaN of either sign goes last.
        let mut ends: Vec<_> =
            row.iter().map(|ball| if ball.is_nan() { f64::NAN.abs() } else { end(ball) }).collect();
        ends.sort_by(f64::total_cmp);
        ends
    };
    let ends = sorted(|ball| ball.low).into_iter().zip(sorted(|ball| ball.high));
    row.iter_mut().zip(ends).for_each(|(ball, (low, high))| *ball = Ball { low, high });
}
