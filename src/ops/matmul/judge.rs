//! The judge of one product. Every element is judged, at every size.

use super::checksum::Checksum;
use super::judged::Judged;
use super::lines::{Along, Reader};
use super::product::Product;
use super::tf32;
use crate::call::Call;
use crate::check::{Notes, Seen, Verdict};
use crate::policy::Behaviour;
use crate::policy::matmul::Arithmetic;
use std::ops::Range;

/// With an extent below this, a checksum costs about as much as the product.
const CHECKSUM_EXTENT: usize = 16;

/// One matrix of the batch, and what came back for it.
struct Matrix<'a> {
    product: &'a Product,
    result: Reader<'a>,
    number: usize,
    rows: Range<usize>,
    columns: Range<usize>,
    plainly_exact: bool,
    checksum: Option<Checksum>,
}

impl<'a> Matrix<'a> {
    fn new(product: &'a Product, result: Reader<'a>, matrix: usize) -> Self {
        let (rows, columns) = (product.a.of_matrix(matrix), product.b.of_matrix(matrix));
        let plainly_exact = product.is_plainly_exact(matrix);
        let worthwhile =
            plainly_exact && rows.len().min(columns.len()).min(product.depth) >= CHECKSUM_EXTENT;
        let checksum = worthwhile.then(|| Checksum::new(&product.b, columns.clone())).flatten();
        Self { product, result, number: matrix, rows, columns, plainly_exact, checksum }
    }

    fn judge(&self) -> Judged {
        let sizes = [self.columns.len(), self.product.depth];
        Judged::in_bands(self.rows.clone(), sizes, |band| self.judge_band(band))
    }

    /// The rows of `band` that no checksum clears, and their results.
    fn uncleared_rows(&self, band: Range<usize>) -> (Vec<usize>, Vec<f64>) {
        let width = self.columns.len();
        let (mut rows, mut got) = (Vec::with_capacity(band.len()), vec![0.0; band.len() * width]);
        for row in band {
            let got = &mut got[rows.len() * width..][..width];
            self.result.read(row, got, width);
            if !self
                .checksum
                .as_ref()
                .is_some_and(|checksum| checksum.clears(&self.product.a, row, got))
            {
                rows.push(row);
            }
        }
        got.truncate(rows.len() * width);
        (rows, got)
    }

    fn judge_band(&self, band: Range<usize>) -> Judged {
        let tolerance = &self.product.tolerance;
        let (rows, got) = self.uncleared_rows(band.clone());
        let sums = self.product.sums(self.number, &rows);
        let storage = tolerance.arithmetic.storage;
        let right = |(&got, &sum): (&f64, &f64)| got == sum || got == storage.round(sum);
        if self.plainly_exact && got.iter().zip(&sums).all(right) {
            return Judged::having_passed(true);
        }
        let magnitudes = self.product.magnitudes(self.number, &rows);
        let mut judged = Judged::having_passed(rows.len() < band.len());
        let width = self.columns.len();
        for (slot, &row) in rows.iter().enumerate() {
            for (across, column) in self.columns.clone().enumerate() {
                let at = slot * width + across;
                let expected = self.product.expected(row, column, sums[at], magnitudes[at]);
                judged.add(row * width + across, got[at], expected, magnitudes[at], tolerance);
            }
        }
        judged
    }
}

pub(super) fn judge(seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
    let (Call::Matmul { a, b }, Some(result)) = (seen.call, &seen.output.result) else {
        unreachable!("a product's form is judged first")
    };
    if result.elements() == 0 {
        return Verdict::Pass;
    }
    let storage = a.dtype().format().expect("a valid product is of floats");
    let product = Product::new(a, b, Arithmetic::new(storage, seen.tf32), seen.allowed);
    let reader = Reader::new(result, Along::Rows);
    let sizes = [reader.per_matrix * reader.length, product.depth];
    let judged = Judged::in_parts(reader.matrices, sizes, |matrix| {
        Matrix::new(&product, reader, matrix).judge()
    });
    let verdict = judged.verdict(result, product.depth, notes);
    // A split into bf16 is nearer to f32 than to TF32, and would be reported as full precision.
    let may_split = seen.allowed.has(Behaviour::Tf32AsBf16Pairs);
    let shows_tf32 = product.tolerance.arithmetic.is_tf32() && !may_split && judged.has_bounded();
    if shows_tf32 && verdict.failure().is_none() {
        tf32::note(&product, result, notes);
    }
    verdict
}
