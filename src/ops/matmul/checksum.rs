//! Clears the right rows of an exact product in time proportional to its operands.
//!
//! In units of each line's quantum the product is one of integers, so for any weights w, row i of
//! the result satisfies Σ_j c_ij·w_j = Σ_k a_ik·(Σ_j b_kj·w_j) modulo 2^64 (Freivalds' check).
//! Odd weights always show one wrong element, and hashed ones all but always show several.
//! A row that is not cleared is recomputed, so a checksum never fails a result.

use super::lines::{ELEMENTS_PER_TASK, Lines};
use rayon::prelude::*;
use std::ops::Range;
use xxhash_rust::xxh3::xxh3_64;

/// Only integers below this are checked. Modulo 2^64, errors in larger ones would cancel too easily.
const LIMIT: f64 = (1_u64 << 53) as f64;

/// Lines whose quantum lies further from 1 are left alone, so that no scaling here rounds.
const MAX_SCALE: f64 = 1e150;

/// The weighted sum of the columns of one matrix of `b`.
pub(super) struct Checksum {
    /// For each column, the inverse of its quantum and its weight.
    columns: Vec<(f64, i64)>,
    sums: Vec<i64>,
    /// The largest sum of magnitudes that a column can have, in its quanta.
    reach: f64,
}

/// What turns a line into integers, if anything does.
fn inverse_quantum(lines: &Lines, line: usize) -> Option<f64> {
    let profile = &lines.profiles[line];
    let moderate = (1.0 / MAX_SCALE..MAX_SCALE).contains(&profile.quantum);
    (profile.finite && moderate && profile.span() < LIMIT).then(|| 1.0 / profile.quantum)
}

impl Checksum {
    /// `None` if a column cannot be read as integers.
    pub fn new(b: &Lines, lines: Range<usize>) -> Option<Self> {
        let weighted = |line: usize| {
            Some((inverse_quantum(b, line)?, xxh3_64(&(line as u64).to_le_bytes()) as i64 | 1))
        };
        let columns: Vec<_> = lines.clone().map(weighted).collect::<Option<_>>()?;
        let mut sums = vec![0_i64; b.values.line(lines.start).len()];
        let stretch = (ELEMENTS_PER_TASK / columns.len()).max(256);
        let add = |(part, sums): (usize, &mut [i64])| {
            for (line, &(scale, weight)) in lines.clone().zip(&columns) {
                for (sum, value) in sums.iter_mut().zip(&b.values.line(line)[part * stretch..]) {
                    *sum = sum.wrapping_add(weight.wrapping_mul((value * scale) as i64));
                }
            }
        };
        if sums.len() > stretch {
            sums.par_chunks_mut(stretch).enumerate().for_each(add);
        } else {
            add((0, &mut sums));
        }
        let span = lines.map(|line| b.profiles[line].span()).fold(0.0, f64::max);
        Some(Self { columns, reach: span * sums.len() as f64, sums })
    }

    /// Whether `got` is the exact, unrounded product of `row` of `a` with the columns.
    pub fn clears(&self, a: &Lines, row: usize, got: &[f64]) -> bool {
        let Some(row_scale) = inverse_quantum(a, row) else { return false };
        let terms = a.values.line(row).iter().zip(&self.sums);
        let mut rest = terms.fold(0_i64, |rest, (value, sum)| {
            rest.wrapping_add(sum.wrapping_mul((value * row_scale) as i64))
        });
        // No right result is this large.
        let limit = (a.profiles[row].span() * self.reach + 1.0).min(LIMIT);
        for (&value, &(scale, weight)) in got.iter().zip(&self.columns) {
            let scaled = value * (row_scale * scale);
            let integer = scaled as i64;
            if integer as f64 != scaled || scaled.abs() >= limit || (integer == 0) != (value == 0.0)
            {
                return false;
            }
            rest = rest.wrapping_sub(integer.wrapping_mul(weight));
        }
        rest == 0
    }
}

#[cfg(test)]
mod tests {
    use super::super::lines::{Along, Reader};
    use super::*;
    use crate::float::{Format, power_of_two};
    use crate::policy::matmul::Arithmetic;
    use crate::tensor::{DType, Tensor};
    use rstest::rstest;

    fn lines(lines: &[[f64; 3]]) -> Lines {
        let tensor = Tensor::from_values(DType::F64, &[lines.len(), 3], &lines.concat());
        Lines::new(Reader::new(&tensor, Along::Rows), Arithmetic::new(Format::F64, false))
    }

    /// The two results are multiples of 1/2 and of 64.
    #[rstest]
    #[case::right([-4.0, 0.0], true)]
    #[case::one_quantum([-3.5, 0.0], false)]
    #[case::part_of_a_quantum([-4.125, 0.0], false)]
    #[case::vanishes_in_quanta([-4.0, 5e-324], false)]
    #[case::wraps_around([-4.0, power_of_two(70)], false)]
    #[case::swapped_in_quanta([0.0, -512.0], false)]
    fn only_the_exact_row_is_cleared(#[case] got: [f64; 2], #[case] cleared: bool) {
        let checksum = Checksum::new(&lines(&[[0.125, 0.375, 0.625], [16.0; 3]]), 0..2).unwrap();
        assert_eq!(checksum.clears(&lines(&[[4.0, 8.0, -12.0]]), 0, &got), cleared);
    }

    #[test]
    fn errors_in_huge_results_do_not_cancel() {
        let checksum = Checksum::new(&lines(&[[0.0, 1.0, 0.0]; 16]), 0..16).unwrap();
        for other in 1..16 {
            let mut got = [power_of_two(61); 16];
            (got[0], got[other]) = (-got[0], -got[other]);
            assert!(!checksum.clears(&lines(&[[1.0, power_of_two(61), 0.0]]), 0, &got), "{other}");
        }
    }

    #[test]
    fn huge_errors_do_not_cancel() {
        let checksum = Checksum::new(&lines(&[[1.0; 3]; 16]), 0..16).unwrap();
        for other in 1..16 {
            let mut got = [0.0; 16];
            (got[0], got[other]) = (power_of_two(61), power_of_two(61));
            assert!(!checksum.clears(&lines(&[[1.0, -1.0, 0.0]]), 0, &got), "{other}");
        }
    }

    #[rstest]
    #[case([1.0, 0.0, power_of_two(52)], true)]
    #[case([1.0, 0.0, power_of_two(53)], false)]
    #[case([1.0, 0.0, f64::INFINITY], false)]
    #[case([power_of_two(-600); 3], false)]
    #[case([power_of_two(600); 3], false)]
    fn only_lines_of_moderate_integers_have_a_checksum(#[case] line: [f64; 3], #[case] has: bool) {
        assert_eq!(Checksum::new(&lines(&[line]), 0..1).is_some(), has);
    }
}
