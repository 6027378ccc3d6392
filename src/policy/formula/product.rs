//! The error that a legal kernel may make in a matrix product.
//!
//! An element is a sum of t products. Here Σ|terms| counts a subnormal factor as its format's
//! smallest normal, as the rules of matmul do: tensor cores align on that exponent.

use super::arithmetic::{Arithmetic, OWN_UNIT, special_product};
use super::ball::{Ball, Signs, greater};
use super::block::Block;
use super::sum::{Terms, special_sum};
use crate::float::{Format, vectorised};
use crate::policy::matmul::{INEXACT_ADDER_ROUNDINGS, TF32_PRODUCT_ERROR};
use rayon::prelude::*;
use std::ops::Range;

/// Three TF32 passes may stand for an f32 product and lose 22u on it. So many more terms cover that.
const THREE_PASS_TERMS: f64 = 16.0;
/// The columns whose sums are held in registers together.
const WIDTH: usize = 8;
/// The rows that meet a panel of columns while it is in cache.
const BAND: usize = 32;
/// The terms of each sum that are prepared together.
const RUN: usize = 128;
/// The fewest multiplications that are worth a task of their own.
const TASK_WORK: usize = 1 << 22;

/// Finite factors, or sums of their products, with a vector for each field.
///
/// All fields are 0 for an exact zero, and for a factor that is not finite.
struct Factors {
    centre: Vec<f64>,
    radius: Vec<f64>,
    magnitude: Vec<f64>,
    /// 1 if it may be nonzero; or how many of the products may be.
    nonzero: Vec<f64>,
}

impl Factors {
    fn zeros(count: usize) -> Self {
        let [centre, radius, magnitude, nonzero] = [(); 4].map(|()| vec![0.0; count]);
        Self { centre, radius, magnitude, nonzero }
    }

    /// Overwrites the first factors with those of `balls`.
    fn fill(&mut self, balls: &[Ball], errors: Errors) {
        let min_normal = errors.arithmetic.product.storage.min_normal();
        let Self { centre, radius, magnitude, nonzero } = self;
        let places = centre.iter_mut().zip(radius).zip(magnitude).zip(nonzero);
        vectorised!(for ((((centre, radius), magnitude), nonzero), &ball) in places.zip(balls) {
            let counts = errors.is_finite(ball) & (ball.magnitude() > 0.0);
            let kept = |value: f64| if counts { value } else { 0.0 };
            (*centre, *radius) = (kept(ball.centre()), kept(ball.radius()));
            (*magnitude, *nonzero) = (kept(greater(ball.magnitude(), min_normal)), kept(1.0));
        });
    }

    /// Adds the products of a `row` with a `panel` of columns to the sums from `first` on. The row
    /// is 0 but at `places`.
    ///
    /// A product is at most r_a·|b| + |a|·r_b from the product of the centres.
    #[inline(always)]
    fn add(&mut self, first: usize, row: [&[f64]; 4], places: &[usize], panel: [&[f64]; 4]) {
        let mut sums = lanes(self.fields(first..first + WIDTH), 0);
        for &k in places {
            let (centre, radius, magnitude) = (row[0][k], row[1][k], row[2][k]);
            let [centres, radii, magnitudes, nonzero] = lanes(panel, k);
            for j in 0..WIDTH {
                sums[0][j] += centre * centres[j];
                sums[1][j] += radius * magnitudes[j] + magnitude * radii[j];
                sums[2][j] += magnitude * magnitudes[j];
                sums[3][j] += nonzero[j];
            }
        }
        self.centre[first..][..WIDTH].copy_from_slice(&sums[0]);
        self.radius[first..][..WIDTH].copy_from_slice(&sums[1]);
        self.magnitude[first..][..WIDTH].copy_from_slice(&sums[2]);
        self.nonzero[first..][..WIDTH].copy_from_slice(&sums[3]);
    }

    #[inline(always)]
    fn fields(&self, places: Range<usize>) -> [&[f64]; 4] {
        let Self { centre, radius, magnitude, nonzero } = self;
        [
            &centre[places.clone()],
            &radius[places.clone()],
            &magnitude[places.clone()],
            &nonzero[places],
        ]
    }
}

/// Group number `k` of each field.
#[inline(always)]
fn lanes(fields: [&[f64]; 4], k: usize) -> [[f64; WIDTH]; 4] {
    let of = |field: usize| fields[field].as_chunks::<WIDTH>().0[k];
    [of(0), of(1), of(2), of(3)]
}

/// The places where `nonzero` is not 0, at the start of `places`.
fn nonzero_places<'a>((nonzero, places): (&[f64], &'a mut [usize])) -> &'a [usize] {
    let mut count = 0;
    // Without a branch, which zeros at random would mispredict.
    for (k, &own) in nonzero.iter().enumerate() {
        places[count] = k;
        count += usize::from(own > 0.0);
    }
    &places[..count]
}

/// What the elements of a product may be off by.
#[derive(Clone, Copy)]
struct Errors {
    arithmetic: Arithmetic,
    /// The terms that a sum counts beyond its own.
    more_terms: f64,
    /// The relative error of one product.
    cut: f64,
    /// The smallest factor that the multiplier may get as an infinity, as TF32 rounds it.
    overflow: f64,
}

impl Errors {
    fn new(arithmetic: Arithmetic) -> Self {
        let more_terms = match arithmetic.product.storage {
            Format::F32 => THREE_PASS_TERMS,
            Format::F16 | Format::BF16 if arithmetic.inexact_adder => {
                INEXACT_ADDER_ROUNDINGS as f64
            }
            _ => 0.0,
        };
        let (cut, overflow) = match arithmetic.product.is_tf32() {
            true => (TF32_PRODUCT_ERROR, Format::TF32.overflow_threshold()),
            false => (0.0, f64::INFINITY),
        };
        Self { arithmetic, more_terms, cut, overflow }
    }

    /// Whether the multiplier gets `ball` as a finite factor.
    #[inline(always)]
    fn is_finite(&self, ball: Ball) -> bool {
        ball.magnitude() < self.overflow
    }

    fn all_finite(self, balls: &[Ball]) -> bool {
        vectorised!({
            let mut finite = true;
            for &ball in balls {
                finite &= self.is_finite(ball);
            }
            finite
        })
    }

    /// The places of the factors that are not finite.
    fn specials<'a>(&self, line: impl Iterator<Item = &'a Ball>) -> Vec<usize> {
        line.enumerate().filter(|&(_, &ball)| !self.is_finite(ball)).map(|(k, _)| k).collect()
    }

    /// A factor as the multiplier gets it.
    fn factor(&self, ball: Ball) -> Ball {
        let formats = self.arithmetic.product;
        match ball.is_finite() {
            true if !self.is_finite(ball) => Ball::NO_RULE,
            true if formats.is_tf32() => ball.flushed_below(formats.storage.min_normal()),
            _ => ball,
        }
    }

    /// One element: off as a sum is, and by what its factors and products may lose.
    #[inline(always)]
    fn element(&self, sums: [&[f64]; 4], at: usize, special: Ball) -> Ball {
        let Self { ref arithmetic, more_terms, cut, .. } = *self;
        let (centre, radius, magnitude, nonzero) =
            (sums[0][at], sums[1][at], sums[2][at], sums[3][at]);
        let signs = Signs { negative: nonzero > 0.0, positive: nonzero > 0.0 };
        let unit = 2.0 * arithmetic.unit;
        let relative = unit * more_terms + cut * (1.0 + unit * nonzero) + OWN_UNIT;
        let more = radius + relative * magnitude + nonzero * arithmetic.partial_sums.tiny;
        Terms { ends: Ball::exact(centre), magnitude, nonzero, signs, special }
            .sum(arithmetic, more)
    }
}

/// The right operand of one product, [depth, width].
struct Columns<'a> {
    balls: &'a [Ball],
    depth: usize,
    width: usize,
    /// For each column, the places of the factors that are not finite. It is empty if none has any.
    specials: Vec<Vec<usize>>,
    has_nan: bool,
    errors: Errors,
}

impl<'a> Columns<'a> {
    fn new(balls: &'a [Ball], width: usize, errors: Errors) -> Self {
        let depth = balls.len() / width;
        let finite = errors.all_finite(balls);
        let of_column = |j: usize| errors.specials(balls[j..].iter().step_by(width));
        let specials = if finite { Vec::new() } else { (0..width).map(of_column).collect() };
        let has_nan = !finite && balls.iter().any(|ball| ball.is_nan());
        Self { balls, depth, width, specials, has_nan, errors }
    }

    /// The sum of those products of `row` and column `j`, at these `places`, that are not finite.
    fn special(
        &self,
        row: &[Ball],
        j: usize,
        places: impl Iterator<Item = usize>,
        has_nan: bool,
    ) -> Ball {
        let mut sum = Ball::ZERO;
        for k in places {
            let (a, b) =
                (self.errors.factor(row[k]), self.errors.factor(self.balls[k * self.width + j]));
            if !(a.is_finite() && b.is_finite()) {
                sum = special_sum(sum, special_product(a, b));
            }
            if sum.is_nan() || !sum.has_rule() && !has_nan {
                break;
            }
        }
        sum
    }

    /// Appends these `rows` of some `columns` to `balls`, a panel at a time. Zeros fill the last.
    fn in_panels(&self, rows: &[usize], columns: Range<usize>, balls: &mut Vec<Ball>) {
        for left in columns.step_by(WIDTH) {
            for &k in rows {
                let row = &self.balls[k * self.width..][left..self.width];
                match row.first_chunk::<WIDTH>() {
                    Some(whole) => balls.extend_from_slice(whole),
                    None => balls.extend(row.iter().chain(&[Ball::ZERO; WIDTH][row.len()..])),
                }
            }
        }
    }

    /// The sums of the finite products of some `rows` of the left operand, in rows that lie `pitch` apart.
    fn sums(&self, rows: &[Ball], pitch: usize) -> Factors {
        let Self { depth, width, errors, .. } = *self;
        let (height, most) = (rows.len() / depth, depth.min(RUN));
        let (mut sums, mut left) = (Factors::zeros(height * pitch), Factors::zeros(height * most));
        let mut right = Factors::zeros((most * pitch).min(RUN * WIDTH));
        let (mut balls, mut places) = (Vec::new(), vec![0; height * most]);
        for first in (0..depth).step_by(RUN) {
            // Masks and sparse operands leave out most terms.
            let is_used =
                |&k: &usize| rows[k..].iter().step_by(depth).any(|&own| own != Ball::ZERO);
            let used = Vec::from_iter((first..depth.min(first + RUN)).filter(is_used));
            if used.is_empty() {
                continue;
            }
            balls.clear();
            rows.chunks(depth).for_each(|row| balls.extend(used.iter().map(|&k| row[k])));
            left.fill(&balls, errors);
            let (length, lines) = (used.len(), left.nonzero[..balls.len()].chunks(used.len()));
            let places = &Vec::from_iter(lines.zip(places.chunks_mut(length)).map(nonzero_places));
            for start in (0..width).step_by(RUN / length * WIDTH) {
                balls.clear();
                self.in_panels(&used, start..width.min(start + RUN / length * WIDTH), &mut balls);
                right.fill(&balls, errors);
                let (sums, left, right, size) = (&mut sums, &left, &right, length * WIDTH);
                let panels = balls.len() / size;
                vectorised!(for number in 0..panels {
                    let panel = right.fields(number * size..(number + 1) * size);
                    for (i, places) in places.iter().enumerate() {
                        let row = left.fields(i * length..(i + 1) * length);
                        sums.add(i * pitch + start + number * WIDTH, row, places, panel);
                    }
                });
            }
        }
        sums
    }

    /// Writes the products of some `rows` of the left operand to `out`.
    fn multiply(&self, rows: &[Ball], out: &mut [Ball]) {
        let (errors, pitch) = (self.errors, self.width.next_multiple_of(WIDTH));
        let sums = &self.sums(rows, pitch);
        let lines = out.chunks_mut(self.width);
        vectorised!(for (i, line) in lines.enumerate() {
            let sums = sums.fields(i * pitch..i * pitch + line.len());
            for (j, ball) in line.iter_mut().enumerate() {
                *ball = errors.element(sums, j, Ball::ZERO);
            }
        });
        if self.specials.is_empty() && errors.all_finite(rows) {
            return;
        }
        let sums = sums.fields(0..sums.centre.len());
        for (i, row) in rows.chunks(self.depth).enumerate() {
            let own = errors.specials(row.iter());
            let has_nan = self.has_nan || own.iter().any(|&k| row[k].is_nan());
            for j in 0..self.width {
                let special = match (&own[..], self.specials.get(j).map_or(&[][..], Vec::as_slice))
                {
                    ([], []) => continue,
                    (places, []) | ([], places) => {
                        self.special(row, j, places.iter().copied(), has_nan)
                    }
                    _ => self.special(row, j, 0..self.depth, has_nan),
                };
                out[i * self.width + j] = errors.element(sums, i * pitch + j, special);
            }
        }
    }
}

/// The matrix of an operand of `shape` that matrix number `matrix` of the result's `batch` reads.
fn source(mut matrix: usize, batch: &[usize], shape: &[usize]) -> usize {
    let (mut source, mut stride) = (0, 1);
    for (&extent, &own) in batch.iter().rev().zip(shape.iter().rev().skip(2)) {
        source += matrix % extent / (extent / own) * stride;
        (matrix, stride) = (matrix / extent, stride * own);
    }
    source
}

/// The product of `a` and `b`, which has `shape`.
pub(super) fn matmul(a: &Block, b: &Block, shape: &[usize], arithmetic: &Arithmetic) -> Vec<Ball> {
    let mut out = vec![Ball::ZERO; shape.iter().product()];
    let ([batch @ .., height, width], [.., depth]) = (shape, &a.shape[..]) else {
        unreachable!("a product's operands are matrices")
    };
    if out.is_empty() || *depth == 0 {
        return out;
    }
    let mut last: Option<(usize, Columns<'_>)> = None;
    for (matrix, out) in out.chunks_mut(height * width).enumerate() {
        let (left, right) = (source(matrix, batch, &a.shape), source(matrix, batch, &b.shape));
        last.take_if(|(known, _)| *known != right);
        let (_, columns) = last.get_or_insert_with(|| {
            let balls = &b.balls[right * depth * width..][..depth * width];
            (right, Columns::new(balls, *width, Errors::new(*arithmetic)))
        });
        let rows = a.balls[left * height * depth..][..height * depth].par_chunks(BAND * depth);
        let bands = rows.zip(out.par_chunks_mut(BAND * width));
        let bands = bands.with_min_len(TASK_WORK.div_ceil(BAND * depth * width));
        bands.for_each(|(rows, out)| columns.multiply(rows, out));
    }
    out
}
