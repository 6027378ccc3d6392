//! The contract applied to one call: what is expected at each element of its result.

use super::expected::Expected;
use super::lines::{Along, Lines, Profile, Reader};
use super::reference::{dots, wide_dot};
use crate::float::quantum;
use crate::float::{Format, wide::DoubleDouble};
use crate::policy::Allowed;
use crate::policy::matmul::{Arithmetic, Terms, Tolerance};
use crate::tensor::Tensor;

/// The products of one element that has a rule and finite factors.
#[derive(Clone, Copy, Debug)]
pub(super) struct Summands {
    pub terms: Terms,
    /// What their sum may lose to flushing or splitting; `None` if each factor is kept whole.
    pub lost: Option<f64>,
}

/// The operands of one call, and its tolerance.
pub(super) struct Product {
    pub a: Lines,
    pub b: Lines,
    pub depth: usize,
    pub tolerance: Tolerance,
}

impl Product {
    pub fn new(a: &Tensor, b: &Tensor, arithmetic: Arithmetic, allowed: Allowed) -> Self {
        let (rows, columns) = (Reader::new(a, Along::Rows), Reader::new(b, Along::Columns));
        Self {
            a: Lines::new(rows, arithmetic),
            b: Lines::new(columns, arithmetic),
            depth: rows.length,
            tolerance: Tolerance::new(arithmetic, rows.length, allowed),
        }
    }

    /// Whether the lines' profiles alone show that one matrix of the batch has exact sums.
    ///
    /// The f64 reference is then exact too, and a result that equals it needs no other rule.
    pub fn is_plainly_exact(&self, matrix: usize) -> bool {
        let extremes = |lines: &Lines| {
            lines.profiles[lines.of_matrix(matrix)].iter().try_fold(
                (0.0, 0),
                |(span, nonzero), line| {
                    (line.whole && line.finite)
                        .then(|| (line.span().max(span), line.nonzero.max(nonzero)))
                },
            )
        };
        let (Some((a_span, a_nonzero)), Some((b_span, b_nonzero))) =
            (extremes(&self.a), extremes(&self.b))
        else {
            return false;
        };
        let terms = a_nonzero.min(b_nonzero);
        terms <= 1 && a_span.min(b_span) <= 1.0
            || a_span * b_span * terms as f64
                <= (1_u64 << self.tolerance.arithmetic.exact_bits()) as f64
    }

    /// The pairs of factors of one element.
    pub fn factors(&self, row: usize, column: usize) -> impl Iterator<Item = (f64, f64)> {
        self.a.values.line(row).iter().copied().zip(self.b.values.line(column).iter().copied())
    }

    /// For some `rows` of one `matrix` of the batch, row by row: each element's f64 dot product.
    pub fn sums(&self, matrix: usize, rows: &[usize]) -> Vec<f64> {
        dots(&self.a.values, rows, &self.b.values, self.b.of_matrix(matrix))
    }

    /// The same for each element's S.
    pub fn magnitudes(&self, matrix: usize, rows: &[usize]) -> Vec<f64> {
        dots(self.a.magnitudes(), rows, self.b.magnitudes(), self.b.of_matrix(matrix))
    }

    /// What is expected where `row` of `a` meets `column` of `b`, given their f64 dot product and S.
    #[inline]
    pub fn expected(&self, row: usize, column: usize, sum: f64, magnitude: f64) -> Expected {
        let Summands { terms, lost } = match self.summands(row, column, sum, magnitude) {
            Ok(summands) => summands,
            Err(settled) => return settled,
        };
        if lost.is_none()
            && let Some(ends) = self.tolerance.exact_results(terms, sum)
        {
            return Expected::between(ends);
        }
        let exact = self.exact(row, column, sum);
        Expected::near(exact, self.tolerance.bound(terms, exact.high, lost.unwrap_or(0.0)))
    }

    /// The products of that element; or what is expected, if it has no rule or is not finite.
    #[inline]
    pub fn summands(
        &self,
        row: usize,
        column: usize,
        sum: f64,
        magnitude: f64,
    ) -> Result<Summands, Expected> {
        let (a, b, tolerance) = (&self.a.profiles[row], &self.b.profiles[column], &self.tolerance);
        let mut terms = a.terms_with(b, magnitude);
        let may_be_infinite = |line: &Profile| {
            line.may_round_to_infinity || tolerance.may_split_to_infinity(line.max)
        };
        if tolerance.may_overflow(terms) || may_be_infinite(a) || may_be_infinite(b) {
            return Err(Expected::OVERFLOWING);
        }
        if !(a.finite && b.finite) {
            return Err(self.non_finite(row, column, sum));
        }
        if let Some(k) = a.only.or(b.only) {
            match (self.a.values.line(row)[k], self.b.values.line(column)[k]) {
                (0.0, _) | (_, 0.0) => {
                    return Ok(Summands { terms: Terms { nonzero: 0, ..terms }, lost: None });
                }
                (left, right) => terms.quantum = quantum(left) * quantum(right),
            }
        }
        let flushable = self.flushable(row, column, [a, b]);
        let split = tolerance.lost_by_split([a.quantum, b.quantum], [a.span(), b.span()]);
        let whole = a.whole && b.whole && flushable.is_none() && split.is_none();
        let lost = (!whole).then(|| flushable.unwrap_or(0.0) + split.unwrap_or(0.0) * magnitude);
        Ok(Summands { terms, lost })
    }

    /// That element in more precision than the subject has, given its f64 dot product.
    #[inline]
    pub fn exact(&self, row: usize, column: usize, sum: f64) -> DoubleDouble {
        match self.tolerance.arithmetic.storage {
            Format::F64 => wide_dot(self.a.values.line(row), self.b.values.line(column)),
            _ => sum.into(),
        }
    }

    /// With no finite overflow, IEEE arithmetic gives the same NaN or infinity in every order.
    fn non_finite(&self, row: usize, column: usize, sum: f64) -> Expected {
        let may_vanish = (self.tolerance.flushes || self.tolerance.arithmetic.is_tf32())
            && (self.a.profiles[row].subnormal || self.b.profiles[column].subnormal);
        let meet = |(a, b): (f64, f64)| {
            a.is_infinite() && self.b.is_subnormal(b) || b.is_infinite() && self.a.is_subnormal(a)
        };
        if may_vanish && !sum.is_nan() && self.factors(row, column).any(meet) {
            Expected::Anything("an infinity meets a subnormal that may be read as zero")
        } else {
            Expected::NonFinite(sum)
        }
    }

    /// The sum of |a||b| over the products that flushing may remove, if it may remove any.
    fn flushable(&self, row: usize, column: usize, profiles: [&Profile; 2]) -> Option<f64> {
        if !self.tolerance.flushes || !profiles.iter().any(|line| line.subnormal) {
            return None;
        }
        let at_risk = self
            .factors(row, column)
            .filter(|&(a, b)| self.a.is_subnormal(a) || self.b.is_subnormal(b));
        at_risk.map(|(a, b)| (a * b).abs()).reduce(|sum, term| sum + term)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::DType;
    use rstest::rstest;

    #[rstest]
    #[case::at_2_to_the_22([1.0, 1024.0], [1.0, 2048.0], true)]
    #[case::just_above([1.0, 1024.0], [1.0, 2049.0], false)]
    #[case::full_width_times_a_power_of_two([0.0, 16_777_215.0], [4.0, 4.0], true)]
    #[case::full_width_times_3([0.0, 16_777_215.0], [3.0, 3.0], false)]
    #[case::two_full_width_terms([1.0, 16_777_215.0], [4.0, 4.0], false)]
    fn f32_is_plainly_exact_up_to_22_bits_or_one_shifted_term(
        #[case] a: [f64; 2],
        #[case] b: [f64; 2],
        #[case] exact: bool,
    ) {
        let [a, b] = [([1, 2], a), ([2, 1], b)]
            .map(|(shape, values)| Tensor::from_values(DType::F32, &shape, &values));
        let product = Product::new(&a, &b, Arithmetic::new(Format::F32, false), Allowed::default());
        assert_eq!(product.is_plainly_exact(0), exact);
    }
}
