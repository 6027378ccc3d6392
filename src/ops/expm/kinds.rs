//! Kinds of matrices. Each is built at a given order and at about a given 1-norm.

use super::matrix::Matrix;
use crate::float::Format;
use Growth::{Bounded, Exponential, Polynomial, Uniform};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, rngs::ChaCha8Rng};

/// How fast a kind's exponential grows with its norm.
#[derive(Clone, Copy)]
enum Growth {
    /// Not at all.
    Bounded,
    /// As the norm to the power n − 1.
    Polynomial,
    /// As e to the norm, and it may also shrink as fast.
    Exponential,
    /// As e to the norm, in every direction.
    Uniform,
}

/// A way to make matrices.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    build: fn(&mut ChaCha8Rng, usize, f64) -> Matrix,
    growth: Growth,
    /// Whether the exponential is cheap to find, and κ known, at any order.
    pub scales: bool,
}

impl Kind {
    /// The largest norm at which the exponential stays clear of overflow.
    pub fn ceiling(self, order: usize, format: Format) -> f64 {
        let room = (format.max_finite() / (8 * order * order) as f64).ln().max(1.0);
        match self.growth {
            Growth::Bounded => f64::INFINITY,
            Growth::Polynomial => (room / order as f64).exp().max(room),
            // Half, so that the ratio of two modes fits as well: overflow there is for `stiff`.
            Growth::Exponential => room / 2.0,
            Growth::Uniform => room,
        }
    }

    pub fn build(self, rng: &mut ChaCha8Rng, order: usize, norm: f64) -> Matrix {
        (self.build)(rng, order, norm)
    }

    /// Blocks of this kind, of order `block`, scattered over the rows and columns of one matrix.
    pub fn scattered(self, rng: &mut ChaCha8Rng, order: usize, block: usize, norm: f64) -> Matrix {
        let mut matrix = Matrix::zero(order);
        for (number, places) in shuffled(rng, order).chunks(block).enumerate() {
            let norm = if number == 0 { norm } else { norm * rng.random_range(0.25..1.0) };
            let block = self.build(rng, places.len(), norm);
            for (&row, entries) in places.iter().zip(block.rows()) {
                places.iter().zip(entries).for_each(|(&column, &x)| matrix[[row, column]] = x);
            }
        }
        matrix
    }
}

const fn kind(growth: Growth, build: fn(&mut ChaCha8Rng, usize, f64) -> Matrix) -> Kind {
    Kind { build, growth, scales: false }
}

fn signed(rng: &mut ChaCha8Rng) -> f64 {
    rng.random_range(-1.0..1.0)
}

fn sign(rng: &mut ChaCha8Rng) -> f64 {
    if rng.random() { 1.0 } else { -1.0 }
}

/// A value spread evenly over the octaves from `low` to `high`.
fn between(rng: &mut ChaCha8Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(rng.random())
}

fn shuffled(rng: &mut ChaCha8Rng, order: usize) -> Vec<usize> {
    let mut places: Vec<usize> = (0..order).collect();
    places.shuffle(rng);
    places
}

fn uniform(rng: &mut ChaCha8Rng, order: usize) -> Matrix {
    Matrix::from_fn(order, |_, _| signed(rng))
}

fn maybe_transposed(rng: &mut ChaCha8Rng, matrix: Matrix) -> Matrix {
    if rng.random() { matrix.transposed() } else { matrix }
}

/// A + `sign`·Aᵀ.
fn mirrored(mut a: Matrix, sign: f64) -> Matrix {
    a.add_multiple(sign, &a.transposed());
    a
}

/// Blocks [[0, `sign`·t], [t, 0]]. Their powers are as large as their norm allows, which is what
/// shows a wrong coefficient or a threshold that is too high.
fn planes(rng: &mut ChaCha8Rng, order: usize, norm: f64, sign: f64) -> Matrix {
    let mut matrix = Matrix::zero(order);
    let mut angle = norm * self::sign(rng);
    for &[first, second] in shuffled(rng, order).as_chunks().0 {
        (matrix[[second, first]], matrix[[first, second]]) = (angle, sign * angle);
        angle = norm * signed(rng);
    }
    matrix
}

/// Entries of both signs, of one sign, all equal, sparse, small integers, or heavy in one line.
fn dense(rng: &mut ChaCha8Rng, order: usize) -> Matrix {
    let (style, heavy, sign) = (rng.random_range(0..8), rng.random_range(0..order), sign(rng));
    let matrix = Matrix::from_fn(order, |row, _| match (style, signed(rng)) {
        (0, entry) => entry.abs() * sign,
        (1, _) => sign,
        (2, entry) if entry.abs() < 0.6 => 0.0,
        (3, entry) => (3.0 * entry).round(),
        (4, entry) if row != heavy => entry / 64.0,
        (_, entry) => entry,
    });
    maybe_transposed(rng, matrix)
}

/// A strict upper triangle: full, or only the ones of a Jordan block.
fn above_diagonal(rng: &mut ChaCha8Rng, order: usize) -> Matrix {
    let jordan = rng.random_bool(0.3);
    Matrix::from_fn(order, |row, column| match jordan {
        true => f64::from(column == row + 1),
        false if column > row => signed(rng),
        false => 0.0,
    })
}

/// `centre`·I, plus a part that is up to `most` in norm and may be absent.
fn near_identity(rng: &mut ChaCha8Rng, order: usize, centre: f64, most: f64) -> Matrix {
    let size = if rng.random_bool(0.3) { 0.0 } else { most * between(rng, 1e-3, 1.0) };
    let mut matrix = uniform(rng, order).with_norm(size);
    matrix.shift(centre);
    matrix
}

/// Rates of decay from about 1 up to `norm`, in any order.
fn rates(rng: &mut ChaCha8Rng, order: usize, norm: f64) -> Vec<f64> {
    let slowest = if rng.random() { 0.0 } else { signed(rng) * norm.min(1.0) };
    let mut rates = vec![norm, slowest];
    rates.resize_with(order, || between(rng, norm.min(1.0) / 4.0, norm));
    rates.shuffle(rng);
    rates
}

/// H·A·H for a random reflection H: the same eigenvalues, in a dense matrix.
fn reflected(rng: &mut ChaCha8Rng, a: &Matrix) -> Matrix {
    let normal: Vec<f64> = (0..a.order).map(|_| sign(rng) * rng.random_range(0.25..1.0)).collect();
    let scale = -2.0 / normal.iter().map(|entry| entry * entry).sum::<f64>();
    let mut mirror = Matrix::from_fn(a.order, |row, column| scale * normal[row] * normal[column]);
    mirror.shift(1.0);
    mirror.times(a).times(&mirror)
}

fn diagonal(entries: &[f64]) -> Matrix {
    Matrix::from_fn(entries.len(), |row, column| if row == column { entries[row] } else { 0.0 })
}

/// Slow and fast modes together: uncoupled, weakly coupled both ways or one way, or mixed.
fn stiff(rng: &mut ChaCha8Rng, order: usize, norm: f64) -> Matrix {
    let mut matrix = diagonal(&rates(rng, order, norm)).map(|rate| -rate);
    let coupling = match rng.random_range(0..5) {
        0 => return matrix,
        1 => return reflected(rng, &matrix),
        2 => mirrored(uniform(rng, order), 1.0),
        3 => above_diagonal(rng, order),
        _ => uniform(rng, order),
    };
    matrix.add_multiple(1.0, &maybe_transposed(rng, coupling).with_norm(norm.min(4.0) / 4.0));
    matrix
}

/// Rates between states, each row or each column summing to zero.
fn markov(rng: &mut ChaCha8Rng, order: usize, norm: f64) -> Matrix {
    let (slowest, linked) = (between(rng, 1e-4, 1.0), rng.random_range(0.4..1.4));
    let mut matrix = Matrix::from_fn(order, |row, column| {
        if row != column && rng.random::<f64>() < linked { between(rng, slowest, 1.0) } else { 0.0 }
    });
    for (at, row) in matrix.entries.chunks_exact_mut(order).enumerate() {
        row[at] = -row.iter().sum::<f64>();
    }
    maybe_transposed(rng, matrix).with_norm(norm)
}

/// A triangle whose diagonal entries are unrelated, close together or equal.
fn triangular(rng: &mut ChaCha8Rng, order: usize, norm: f64) -> Matrix {
    let mut matrix = above_diagonal(rng, order);
    let (centre, spread) = match rng.random_range(0..4) {
        0 => (signed(rng), 0.0),
        1 => (signed(rng), between(rng, 1e-2, 1.0)),
        _ => (0.0, 1.0),
    };
    (0..order).for_each(|at| matrix[[at, at]] = centre + spread * signed(rng));
    maybe_transposed(rng, matrix).with_norm(norm)
}

/// A matrix that a careless test would take for diagonal, triangular, symmetric or defective.
fn perturbed(rng: &mut ChaCha8Rng, order: usize, norm: f64) -> Matrix {
    let kinds = [DIAGONAL, TRIANGULAR, SYMMETRIC, SKEW, NILPOTENT];
    let mut matrix = kinds[rng.random_range(0..kinds.len())].build(rng, order, norm);
    let noise = if rng.random() { uniform(rng, order) } else { diagonal(&rates(rng, order, 1.0)) };
    matrix.add_multiple(norm * between(rng, 1e-13, 1e-2), &noise.with_norm(1.0));
    matrix
}

/// Matrices that the literature uses to defeat one method or another, row by row.
const CLASSICS: &[&[f64]] = &[
    // The terms of the series cancel.
    &[-49.0, 24.0, -64.0, 31.0],
    // The norm rises before it decays.
    &[-0.97, 25.0, 0.0, -0.3],
    // Nearly defective, and defective: the eigenvectors are useless.
    &[1.00001, 1.0, 0.0, 0.99999],
    &[4.0, 2.0, 0.0, 1.0, 4.0, 1.0, 1.0, 1.0, 4.0],
    &[0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 1e-4, 0.0, 0.0],
    // The norm asks for far more squarings than the eigenvalues do.
    &[1.0, 1e3, 0.0, -1.0],
    &[0.0, 6.0, 0.0, 0.0, 0.0, 0.0, 6.0, 0.0, 0.0, 0.0, 0.0, 6.0, 0.0, 0.0, 0.0, 0.0],
    // Eigenvalues −1, −2 and −20 behind entries in the hundreds.
    &[-131.0, 19.0, 18.0, -390.0, 56.0, 54.0, -387.0, 57.0, 52.0],
    // Badly scaled.
    &[0.0, 1e-2, 0.0, -1e2, -1.0, 1e2, 0.0, 1e-2, -2.0],
];

/// A classic, repeated along the diagonal: as it is from a `norm` of 1 up, and below that times it.
fn classic(rng: &mut ChaCha8Rng, order: usize, norm: f64) -> Matrix {
    let fitting: Vec<_> =
        CLASSICS.iter().filter(|entries| entries.len() <= order * order).collect();
    let entries = fitting.choose(rng).map_or(CLASSICS[0], |entries| **entries);
    let size = entries.len().isqrt();
    let matrix = Matrix::from_fn(order, |row, column| {
        let inside = row / size == column / size && (row / size + 1) * size <= order.max(size);
        if inside { entries[row % size * size + column % size] * norm.min(1.0) } else { 0.0 }
    });
    maybe_transposed(rng, matrix)
}

/// Dense and normal at any order: with a random first row, or all entries equal.
fn circulant(rng: &mut ChaCha8Rng, order: usize, norm: f64) -> Matrix {
    let constant = rng.random_bool(0.2).then(|| sign(rng));
    let row: Vec<f64> = (0..order).map(|_| constant.unwrap_or_else(|| signed(rng))).collect();
    let scale = norm / row.iter().map(|entry| entry.abs()).sum::<f64>();
    Matrix::circulant(&row).map(|entry| entry * scale)
}

/// Small blocks scattered over a matrix of any order. It is normal, and not symmetric.
fn blocks(rng: &mut ChaCha8Rng, order: usize, norm: f64) -> Matrix {
    let block = kind(Exponential, |rng, order, norm| {
        let kind = if rng.random() { SKEW } else { SYMMETRIC };
        kind.build(rng, order, norm)
    });
    block.scattered(rng, order, 3, norm)
}

/// A tiny diagonal, with all the norm in one entry of it or in one plane, often at an edge.
fn concentrated(rng: &mut ChaCha8Rng, order: usize, norm: f64) -> Matrix {
    let place = |rng: &mut ChaCha8Rng| match rng.random_range(0..4) {
        0 => 0,
        1 => order - 1,
        2 => order - 1 - rng.random_range(0..order.min(4)),
        _ => rng.random_range(0..order),
    };
    let first = place(rng);
    let second = if rng.random() { first } else { place(rng) };
    let faint = |at| if at == first || at == second { 0.0 } else { signed(rng) / 64.0 };
    let mut matrix = diagonal(&(0..order).map(faint).collect::<Vec<_>>());
    matrix[[second, first]] = norm;
    matrix[[first, second]] = -norm;
    matrix
}

pub(super) const CONCENTRATED: Kind = Kind { scales: true, ..kind(Bounded, concentrated) };
pub(super) const ROTATION: Kind = kind(Bounded, |rng, n, norm| planes(rng, n, norm, -1.0));
pub(super) const HYPERBOLIC: Kind = kind(Exponential, |rng, n, norm| planes(rng, n, norm, 1.0));
pub(super) const DENSE: Kind = kind(Exponential, |rng, n, norm| dense(rng, n).with_norm(norm));
pub(super) const SYMMETRIC: Kind =
    kind(Exponential, |rng, n, norm| mirrored(dense(rng, n), 1.0).with_norm(norm));
pub(super) const SKEW: Kind =
    kind(Bounded, |rng, n, norm| mirrored(uniform(rng, n), -1.0).with_norm(norm));
pub(super) const DIAGONAL: Kind = kind(Exponential, |rng, n, norm| {
    diagonal(&(0..n).map(|_| signed(rng)).collect::<Vec<_>>()).with_norm(norm)
});
pub(super) const NILPOTENT: Kind = kind(Polynomial, |rng, n, norm| {
    let upper = above_diagonal(rng, n);
    maybe_transposed(rng, upper).with_norm(norm)
});
pub(super) const TRIANGULAR: Kind = kind(Exponential, triangular);
pub(super) const PERTURBED: Kind = kind(Exponential, perturbed);
pub(super) const MARKOV: Kind = kind(Bounded, markov);
pub(super) const STIFF: Kind = kind(Bounded, stiff);
pub(super) const NEGATIVE: Kind =
    kind(Bounded, |rng, n, norm| near_identity(rng, n, -norm, norm.min(64.0) / 4.0));
pub(super) const POSITIVE: Kind =
    kind(Uniform, |rng, n, norm| near_identity(rng, n, norm, norm.min(4.0) / 4.0));
pub(super) const CLASSIC: Kind = kind(Bounded, classic);
pub(super) const ROTATED_JORDAN: Kind = kind(Polynomial, |rng, n, norm| {
    let mut jordan = Matrix::from_fn(n, |row, column| norm * f64::from(column == row + 1));
    jordan.shift(-rng.random::<f64>());
    reflected(rng, &jordan)
});
pub(super) const CIRCULANT: Kind = Kind { scales: true, ..kind(Exponential, circulant) };
pub(super) const BLOCKS: Kind = Kind { scales: true, ..kind(Exponential, blocks) };
