//! The judge of one scaled_matmul: matmul's for each run of K, and a sum over the runs.

use super::super::expected::Expected;
use super::super::extremes::Extremes;
use super::super::judged::Judged;
use super::super::lines::{Along, Reader};
use super::super::product::{Product, Summands};
use crate::call::Scaling;
use crate::check::{Notes, Seen, Verdict};
use crate::float::{Format, is_power_of_two};
use crate::policy::matmul::scaled::{Fp8Sums, RUN};
use crate::policy::matmul::{Arithmetic, Terms};
use crate::tensor::Tensor;
use rayon::prelude::*;
use std::ops::Range;

/// One operand's scales.
struct Scales {
    values: Vec<f64>,
    columns: usize,
    /// The rows and columns of the operand that share one.
    spans: [Option<usize>; 2],
}

impl Scales {
    fn at(&self, index: [usize; 2]) -> f64 {
        let [row, column] = [0, 1].map(|dim| self.spans[dim].map_or(0, |span| index[dim] / span));
        self.values[row * self.columns + column]
    }

    /// Whether all are powers of two, and near enough to 1 that every element has a rule.
    fn only_shift(both: &[Self; 2], sums: &Fp8Sums) -> bool {
        let [a, b] = both.each_ref().map(|own| Extremes::of(&own.values, |scale| scale));
        both.iter().all(|own| own.values.iter().all(|&scale| is_power_of_two(scale)))
            && sums.keeps_in_range([a.min, b.min])
            && sums.keeps_in_range([a.max, b.max])
    }
}

/// One element's runs so far, each times its scales.
#[derive(Clone, Copy)]
struct Total {
    sum: f64,
    terms: Terms,
    /// What flushing subnormal factors may lose.
    lost: f64,
    /// Whether each run is exact, and has powers of two for scales.
    exact_runs: bool,
    no_rule: Option<&'static str>,
}

impl Total {
    const EMPTY: Self = Self {
        sum: 0.0,
        terms: Terms { magnitude: 0.0, nonzero: 0, quantum: f64::MAX },
        lost: 0.0,
        exact_runs: true,
        no_rule: None,
    };

    fn add(&mut self, sum: f64, run: Result<Summands, Expected>, scales: [f64; 2], sums: &Fp8Sums) {
        let scale = scales[0] * scales[1];
        self.sum += scale * sum;
        if !sums.keeps_in_range(scales) {
            self.no_rule = Some("the scales are so far from 1 that the order of the steps decides");
        }
        match run {
            Err(Expected::Anything(reason)) => self.no_rule = Some(reason),
            Ok(Summands { terms, lost }) if scale * terms.magnitude != 0.0 => {
                self.terms.magnitude += scale.abs() * terms.magnitude;
                self.terms.nonzero += terms.nonzero;
                self.terms.quantum = self.terms.quantum.min(scale.abs() * terms.quantum);
                self.lost += scale.abs() * lost.unwrap_or(0.0);
                self.exact_runs &= lost.is_none()
                    && scales.into_iter().all(is_power_of_two)
                    && Fp8Sums::is_exact_run(terms);
            }
            _ => {}
        }
    }

    fn expected(&self, sums: &Fp8Sums) -> Expected {
        let Self { sum, terms, lost, .. } = *self;
        match self.no_rule {
            Some(reason) => Expected::Anything(reason),
            None if !sum.is_finite() => Expected::NonFinite(sum),
            None if self.exact_runs && sums.is_exact(terms) => {
                Expected::Exactly(sums.tolerance.arithmetic.storage.round(sum))
            }
            None => Expected::near(sum.into(), sums.tolerance.bound(terms, sum, lost)),
        }
    }
}

/// One call, and what came back for it.
struct Scaled<'a> {
    /// The unscaled product of each run.
    runs: Vec<Product>,
    scales: [Scales; 2],
    sums: Fp8Sums,
    /// Whether each run's sums are exact in f64, and the scales only move their exponents a little.
    plainly_exact: bool,
    result: &'a Tensor,
}

impl Scaled<'_> {
    /// Gives `add` each element of `rows`, as its row, its column and its position among them,
    /// with its scales in this `run`.
    fn each_element(&self, run: usize, rows: &[usize], mut add: impl FnMut([usize; 3], [f64; 2])) {
        let width = self.result.shape()[1];
        let of_columns = Vec::from_iter((0..width).map(|at| self.scales[1].at([run * RUN, at])));
        for (slot, &row) in rows.iter().enumerate() {
            let of_row = self.scales[0].at([row, run * RUN]);
            for (column, &of_column) in of_columns.iter().enumerate() {
                add([row, column, slot * width + column], [of_row, of_column]);
            }
        }
    }

    /// The elements of `rows` in f64.
    fn exact(&self, rows: &[usize]) -> Vec<f64> {
        let mut totals = vec![0.0; rows.len() * self.result.shape()[1]];
        for (number, run) in self.runs.iter().enumerate() {
            let sums = run.sums(0, rows);
            self.each_element(number, rows, |[.., at], [a, b]| totals[at] += a * b * sums[at]);
        }
        totals
    }

    fn judge_band(&self, band: Range<usize>) -> Judged {
        let (rows, width) = (Vec::from_iter(band.clone()), self.result.shape()[1]);
        let (mut got, mut judged) = (vec![0.0; rows.len() * width], Judged::default());
        Reader::new(self.result, Along::Rows).read(band.start, &mut got, width);
        let storage = self.sums.tolerance.arithmetic.storage;
        if self.plainly_exact && Judged::are_rounded(&got, &self.exact(&rows), storage) {
            return Judged::having_passed(true);
        }
        let mut totals = vec![Total::EMPTY; got.len()];
        for (number, run) in self.runs.iter().enumerate() {
            let (sums, magnitudes) = (run.sums(0, &rows), run.magnitudes(0, &rows));
            self.each_element(number, &rows, |[row, column, at], scales| {
                let summands = run.summands(row, column, sums[at], magnitudes[at]);
                totals[at].add(sums[at], summands, scales, &self.sums);
            });
        }
        // With K = 0 there are no block scales, but there are scales of a tensor or a row.
        if self.runs.is_empty() && !self.scales[0].values.is_empty() {
            self.each_element(0, &rows, |[.., at], [a, b]| {
                let is_finite = Format::F32.round(a * b).is_finite();
                totals[at].no_rule =
                    (!is_finite).then_some("an empty sum may be multiplied by its scales, or not");
            });
        }
        for ((position, got), total) in (band.start * width..).zip(got).zip(totals) {
            let expected = total.expected(&self.sums);
            judged.add(position, got, expected, total.terms.magnitude, &self.sums.tolerance);
        }
        judged
    }
}

pub(super) fn judge(seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
    let [a, b] = ["a", "b"].map(|name| seen.call.tensor(name));
    let result = seen.output.result.as_ref().expect("a product's form is judged first");
    if result.elements() == 0 {
        return Verdict::Pass;
    }
    let ([rows, depth], width) = ([a.shape()[0], a.shape()[1]], b.shape()[1]);
    let run = |number: usize| {
        let part = number * RUN..depth.min((number + 1) * RUN);
        let (a, b) = (a.narrowed(1, part.clone()), b.narrowed(0, part));
        Product::new(&a, &b, Arithmetic::new(Format::F32, false), seen.allowed)
    };
    let spans = Scaling::of(seen.call).expect("the call is valid").spans();
    let scales = [("scale_a", spans[0]), ("scale_b", spans[1])].map(|(name, spans)| {
        let tensor = seen.call.tensor(name);
        Scales { values: tensor.values(), columns: tensor.shape()[1], spans }
    });
    let format = result.dtype().format().expect("a product's result is a float");
    let runs: Vec<_> = (0..depth.div_ceil(RUN)).into_par_iter().with_min_len(16).map(run).collect();
    let sums = Fp8Sums::new(format, depth, seen.allowed);
    let plainly_exact =
        Scales::only_shift(&scales, &sums) && runs.iter().all(|run| run.is_plainly_exact(0));
    let scaled = Scaled { runs, scales, sums, plainly_exact, result };
    Judged::in_bands(0..rows, [width, depth], |band| scaled.judge_band(band))
        .verdict(result, depth, notes)
}
