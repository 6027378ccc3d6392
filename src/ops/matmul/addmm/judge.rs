//! The judge of one addmm: matmul's, with the weights and `c` in each element's sum.

use super::super::expected::Expected;
use super::super::judged::Judged;
use super::super::lines::{Along, Reader};
use super::super::product::{Product, Summands};
use crate::check::{Notes, Seen, Verdict};
use crate::float::wide::DoubleDouble;
use crate::policy::matmul::Arithmetic;
use crate::policy::matmul::addmm::{Dot, Epilogue};
use crate::tensor::Tensor;
use std::ops::Range;

/// `a * b` without error, over all of the range of f64 but its lowest binades.
fn exact_product(a: f64, b: f64) -> DoubleDouble {
    DoubleDouble { high: a * b, low: a.mul_add(b, -(a * b)) }
}

/// One call, and what came back for it.
struct Addmm<'a> {
    product: Product,
    epilogue: Epilogue,
    /// Whether the dot products are exact in f64, and the weights only move their exponents.
    plainly_exact: bool,
    c: &'a Tensor,
    result: &'a Tensor,
}

impl Addmm<'_> {
    /// The elements of `c` that belong to these `rows` of the result.
    fn c(&self, rows: Range<usize>) -> Vec<f64> {
        let width = self.product.b.per_matrix;
        match self.c.shape().len() {
            1 => self.c.values().repeat(rows.len()),
            _ => self.c.values_at(rows.start * width..rows.end * width),
        }
    }

    /// What is expected where `row` meets `column`, given their dot product and S, and the `c` that counts.
    fn expected(
        &self,
        [row, column]: [usize; 2],
        (sum, magnitude): (f64, f64),
        c: f64,
    ) -> Expected {
        let Self { product, epilogue, .. } = self;
        let (&Epilogue { alpha, beta, .. }, arithmetic) = (epilogue, product.tolerance.arithmetic);
        let (a, b) = (&product.a.profiles[row], &product.b.profiles[column]);
        let (terms, summands) =
            (a.terms_with(b, magnitude), product.summands(row, column, sum, magnitude));
        if epilogue.may_overflow(terms, a.max.max(b.max), c) {
            return Expected::OVERFLOWING;
        }
        let loses_infinity = |(a, b): (f64, f64)| {
            a.is_infinite() && epilogue.may_vanish(b) || b.is_infinite() && epilogue.may_vanish(a)
        };
        let Summands { terms, lost } = match summands {
            Ok(summands) => summands,
            Err(Expected::NonFinite(sum))
                if sum.is_infinite()
                    && epilogue.may_vanish(a.quantum.min(b.quantum))
                    && product.factors(row, column).any(loses_infinity) =>
            {
                return Expected::Anything("alpha may turn an infinity's other factor into zero");
            }
            Err(Expected::NonFinite(sum)) => return Expected::NonFinite(alpha * sum + beta * c),
            Err(no_rule) => return no_rule,
        };
        let underflows = [(a, b), (b, a)]
            .map(|(own, other)| epilogue.lost_to_underflow(own.quantum, other.max, terms.nonzero));
        let losses = underflows.into_iter().chain([lost.map(|lost| lost * alpha.abs())]);
        let (lost, dot) = (losses.flatten().reduce(|sum, loss| sum + loss), Dot { sum, terms });
        // Under TF32 a kernel may treat c as one more product, and cut it too.
        let is_whole = lost.is_none() && c.is_finite() && arithmetic.inputs.round(c) == c;
        if is_whole && let Some([once, twice]) = epilogue.exact_results(dot, c) {
            let ends = [once[0].min(twice[0]), once[1].max(twice[1])];
            let two_values = once[0] == once[1] && twice[0] == twice[1] && ends[0] != ends[1];
            let is_flushable = product.tolerance.results(ends) != ends;
            return if two_values && !is_flushable {
                Expected::Either(ends)
            } else {
                Expected::between(ends)
            };
        }
        // That infinity absorbs a finite c, or cancels an infinite one.
        if c != 0.0 && !c.is_nan() && epilogue.may_round_to_infinity(dot) {
            return Expected::Anything("the product may round to infinity before c is added");
        }
        if !c.is_finite() {
            return Expected::NonFinite(beta * c);
        }
        let DoubleDouble { high, low } = product.exact(row, column, sum);
        let exact = exact_product(alpha, high) + exact_product(beta, c) + alpha * low;
        Expected::near(exact, epilogue.bound(dot, c, exact.high, lost.unwrap_or(0.0)))
    }

    fn judge_band(&self, band: Range<usize>) -> Judged {
        let Epilogue { alpha, beta, ref tolerance, .. } = self.epilogue;
        let (width, mut judged) = (self.product.b.per_matrix, Judged::default());
        let mut got = vec![0.0; band.len() * width];
        Reader::new(self.result, Along::Rows).read(band.start, &mut got, width);
        let rows = Vec::from_iter(band.clone());
        let sums = self.product.sums(0, &rows);
        let c = if beta == 0.0 { vec![0.0; got.len()] } else { self.c(band.clone()) };
        if self.plainly_exact {
            let exact = Vec::from_iter(sums.iter().zip(&c).map(|(sum, c)| alpha * sum + beta * c));
            if Judged::are_rounded(&got, &exact, tolerance.arithmetic.storage) {
                return Judged::having_passed(true);
            }
        }
        let sums = sums.into_iter().zip(self.product.magnitudes(0, &rows));
        for (((position, got), sums), c) in (band.start * width..).zip(got).zip(sums).zip(c) {
            let (row, column) = (position / width, position % width);
            let magnitude = alpha.abs() * sums.1 + (beta * c).abs();
            judged.add(position, got, self.expected([row, column], sums, c), magnitude, tolerance);
        }
        judged
    }
}

pub(super) fn judge(seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
    let [c, a, b] = ["c", "a", "b"].map(|name| seen.call.tensor(name));
    let result = seen.output.result.as_ref().expect("a product's form is judged first");
    if result.elements() == 0 {
        return Verdict::Pass;
    }
    let storage = a.dtype().format().expect("a valid product is of floats");
    let arithmetic = Arithmetic::new(storage, seen.tf32);
    let product = Product::new(a, b, arithmetic, seen.allowed);
    let (depth, width) = (product.depth, product.b.per_matrix);
    let weights = ["alpha", "beta"].map(|name| seen.call.real(name));
    let epilogue = Epilogue::new(arithmetic, depth, seen.allowed, weights);
    if !epilogue.has_normal_weights() {
        return Verdict::Inconclusive("alpha or beta is beyond the range of the sums".into());
    }
    let plainly_exact = epilogue.shifts && product.is_plainly_exact(0);
    let addmm = Addmm { product, epilogue, plainly_exact, c, result };
    let judged = Judged::in_bands(0..a.shape()[0], [width, depth], |band| addmm.judge_band(band));
    let was_read = |at: usize| {
        epilogue.beta == 0.0 && !addmm.c(at / width..at / width + 1)[at % width].is_finite()
    };
    match judged.verdict(result, depth, notes) {
        Verdict::Fail(mut failure)
            if failure.rule == "spurious-nan" && judged.first_wrong().is_some_and(was_read) =>
        {
            failure.rule = "read-c".into();
            failure.message =
                "with beta = 0, a NaN or an infinity in c must not reach the result".into();
            Verdict::Fail(failure)
        }
        verdict => verdict,
    }
}
