//! The adders of NVIDIA's tensor cores and of AMD's CDNA matrix cores.

use super::block::{
    AMD_NAN, COLUMNS, MAX_BLOCK, NO_EXPONENT, Products, Terms, chop, exponent_of, flush, round_down,
};
use crate::float::{Format, Rounding, power_of_two, vectorised};

/// Fraction bits that the two-stage adder keeps of the products' sum when it meets the accumulator.
const SECOND_STAGE_BITS: i32 = 32;
/// Fraction bits that it keeps of their total, before that is rounded to f32.
const NORMALISED_BITS: i32 = 31;
const NAN: u32 = 0x7fff_ffff;

#[inline]
fn f32_bits(value: f64, rounding: Rounding) -> u32 {
    // Unlike IEEE rounding toward zero, a unit overflows to infinity.
    let rounding = if value.abs() < power_of_two(128) { rounding } else { Rounding::NearestEven };
    if value.is_nan() { NAN } else { Format::F32.encode_with(value, rounding) as u32 }
}

impl Products<'_> {
    /// For each column, the largest exponent among its products and `floor`.
    fn largest_exponents(&self, mut floor: [i16; COLUMNS]) -> [i16; COLUMNS] {
        for (a, b) in self.a.exponents.iter().zip(self.b) {
            floor = std::array::from_fn(|column| floor[column].max(a + b.exponents[column]));
        }
        floor
    }

    /// For each column, the sum of `start` and the products, each cut to `bits` below `top`.
    fn cut_sums(&self, start: [f64; COLUMNS], top: [i16; COLUMNS], bits: i32) -> [f64; COLUMNS] {
        let scale = top.map(|top| power_of_two(bits - i32::from(top)));
        vectorised!({
            let mut sums = [0.0; COLUMNS];
            (0..COLUMNS).for_each(|i| sums[i] += chop(start[i] * scale[i]));
            for (a, b) in self.a.values.iter().zip(self.b) {
                for i in 0..COLUMNS {
                    sums[i] += chop(a * b.values[i] * scale[i]);
                }
            }
            std::array::from_fn(|column| sums[column] / scale[column])
        })
    }

    pub fn add_truncating(&self, c: &Terms<COLUMNS>, bits: i32, floor: i16) -> [u32; COLUMNS] {
        let top = self.largest_exponents(c.exponents.map(|exponent| exponent.max(floor)));
        let sums = self.cut_sums(c.values, top, bits);
        // A negative sum that underflows loses its sign too.
        sums.map(|sum| if sum.abs() < Format::F32.min_subnormal() { 0.0 } else { sum })
            .map(|sum| f32_bits(sum, Rounding::TowardZero))
    }

    /// The sum of the products of `column` that are too large for f32, each as an infinity.
    fn overflowed(&self, column: usize) -> f64 {
        let products = self.a.values.iter().zip(self.b).map(|(a, b)| a * b.values[column]);
        products
            .filter(|product| product.abs() >= power_of_two(128))
            .map(|p| p * f64::INFINITY)
            .sum()
    }

    pub fn add_in_two_stages(&self, c: &Terms<COLUMNS>, bits: i32) -> [u32; COLUMNS] {
        let top = self.largest_exponents([NO_EXPONENT; COLUMNS]);
        let sums = self.cut_sums([0.0; COLUMNS], top, bits);
        let lowest = Format::F32.min_exponent();
        std::array::from_fn(|column| {
            let overflowed = if top[column] >= 127 { self.overflowed(column) } else { 0.0 };
            let top = i32::from(top[column].max(c.exponents[column])).max(lowest);
            let sum = round_down(sums[column], top - SECOND_STAGE_BITS)
                + round_down(c.values[column], top - bits)
                + overflowed;
            if sum.is_nan() {
                return AMD_NAN;
            }
            let normalised = round_down(sum, exponent_of(sum).clamp(lowest, 512) - NORMALISED_BITS);
            f32_bits(normalised + 0.0, Rounding::NearestEven)
        })
    }

    pub fn add_pairwise(&self, c: &Terms<COLUMNS>, input: Format) -> [u32; COLUMNS] {
        let round = |value: f64| flush(Format::F32.round(value), Format::F32);
        std::array::from_fn(|column| {
            let mut terms = [0.0; MAX_BLOCK];
            for ((term, &a), b) in terms.iter_mut().zip(&self.a.values).zip(self.b) {
                *term = round(flush(a, input) * flush(b.values[column], input));
            }
            let mut left = self.b.len().next_power_of_two();
            while left > 1 {
                left /= 2;
                (0..left).for_each(|i| terms[i] = round(terms[2 * i] + terms[2 * i + 1]));
            }
            f32_bits(round(round(c.values[column]) + terms[0]), Rounding::NearestEven)
        })
    }
}
