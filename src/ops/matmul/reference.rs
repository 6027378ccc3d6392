//! Sums of products on the host, in loops that the compiler vectorises.
//!
//! Up to f32 the products are exact in f64, and their sum errs by γ_K·S built on 2^-53: 2^-30 of
//! what the subject may. An f64 element that is not exact takes [`wide_dot`].

use super::lines::{Table, VECTOR_WIDTH};
use crate::float::wide::{DoubleDouble, two_sum};
use multiversion::multiversion;
use std::array;
use std::ops::Range;

/// The rows and columns whose sums are held in registers together.
const TILE: [usize; 2] = [2, 4];

#[inline(always)]
fn tile(rows: [&[f64]; TILE[0]], columns: [&[f64]; TILE[1]]) -> [[f64; TILE[1]]; TILE[0]] {
    let steps = rows[0].len() / VECTOR_WIDTH;
    let rows = rows.map(|row| &row.as_chunks::<VECTOR_WIDTH>().0[..steps]);
    let columns = columns.map(|column| &column.as_chunks::<VECTOR_WIDTH>().0[..steps]);
    let mut sums = [[[0.0; VECTOR_WIDTH]; TILE[1]]; TILE[0]];
    for step in 0..steps {
        for (row, sums) in rows.iter().zip(&mut sums) {
            for (column, sums) in columns.iter().zip(sums) {
                *sums = array::from_fn(|lane| sums[lane] + row[step][lane] * column[step][lane]);
            }
        }
    }
    // Without this the compiler pairs lanes of different sums, and shuffles at every step.
    let (sums, mut totals) = (std::hint::black_box(&mut sums), [[0.0; TILE[1]]; TILE[0]]);
    for (total, [a, b, c, d]) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
        *total = (a + b) + (c + d);
    }
    totals
}

/// The f64 dot product of each of `rows` of `a` with each of `columns` of `b`, row by row.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn dots(a: &Table, rows: &[usize], b: &Table, columns: Range<usize>) -> Vec<f64> {
    let width = columns.len();
    let mut sums = vec![0.0; rows.len() * width];
    for left in (0..width).step_by(TILE[1]) {
        // A tile that hangs over the edge repeats the last line.
        let across: [_; TILE[1]] = array::from_fn(|j| (left + j).min(width - 1));
        let mut lines = [&[][..]; TILE[1]];
        lines.iter_mut().zip(across).for_each(|(line, j)| *line = b.line(columns.start + j));
        for top in (0..rows.len()).step_by(TILE[0]) {
            let down: [_; TILE[0]] = array::from_fn(|i| (top + i).min(rows.len() - 1));
            for (i, row) in
                down.into_iter().zip(tile([a.line(rows[down[0]]), a.line(rows[down[1]])], lines))
            {
                across.into_iter().zip(row).for_each(|(j, sum)| sums[i * width + j] = sum);
            }
        }
    }
    sums
}

/// The leading 26 bits of `value`, and the rest. Masking cannot overflow, as Veltkamp's split can.
fn split(value: f64) -> (f64, f64) {
    let head = f64::from_bits(value.to_bits() & u64::MAX << 27);
    (head, value - head)
}

/// The dot product of two finite lines, wider than f64.
///
/// The products of the heads are exact and are added without error. All that is rounded is the
/// tail, whose terms come to (2^-24 + K·2^-53)·S at most; so the result is within 2^-21 of γ_K·S,
/// and within one and a half subnormals a term if products underflow.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn wide_dot(row: &[f64], column: &[f64]) -> DoubleDouble {
    let (mut heads, mut tails) = ([0.0; VECTOR_WIDTH], [0.0; VECTOR_WIDTH]);
    for (a, b) in row.as_chunks::<VECTOR_WIDTH>().0.iter().zip(column.as_chunks::<VECTOR_WIDTH>().0)
    {
        for lane in 0..VECTOR_WIDTH {
            let ((a_head, a_rest), (b_head, b_rest)) = (split(a[lane]), split(b[lane]));
            let sum = two_sum(heads[lane], a_head * b_head);
            heads[lane] = sum.high;
            tails[lane] += sum.low + (a_head * b_rest + a_rest * b[lane]);
        }
    }
    let (heads, tails) = std::hint::black_box((heads, tails));
    let (mut head, mut tail) = (0.0, 0.0);
    for lane in 0..VECTOR_WIDTH {
        let sum = two_sum(head, heads[lane]);
        (head, tail) = (sum.high, tail + (sum.low + tails[lane]));
    }
    two_sum(head, tail)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::float::power_of_two;
    use dashu_float::FBig;
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    #[test]
    fn the_wide_dot_product_keeps_its_promise() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let big = |value: f64| <FBig>::try_from(value).unwrap().with_precision(1000).value();
        for depth in [2, 2, 2, 4, 10, 64, 1000] {
            let mut line = |scale: i32| -> Vec<f64> {
                let value =
                    |_| rng.random_range(-1.0..1.0) * power_of_two(scale + rng.random_range(0..9));
                let mut values: Vec<f64> = (0..depth).map(value).collect();
                values.resize(usize::next_multiple_of(depth, VECTOR_WIDTH), 0.0);
                values
            };
            let (row, column) = (line(1010), line(-900));
            let pairs = || row.iter().zip(&column);
            let DoubleDouble { high, low } = wide_dot(&row, &column);
            let error = pairs().fold(big(high) + big(low), |rest, (&a, &b)| rest - big(a) * big(b));
            let magnitude: f64 = pairs().map(|(a, b)| (a * b).abs()).sum();
            assert!(
                error.to_f64().value().abs() <= depth as f64 * power_of_two(-53 - 21) * magnitude
            );
        }
    }
}
