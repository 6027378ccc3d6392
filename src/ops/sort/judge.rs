//! Holds the values and indices of a sort or a top-k against the order of each row.

use crate::call::{Broken, Extreme, Failure, Operation, Rule, Witness};
use crate::check::{Notes, Seen, Verdict};
use crate::ops::class::rows::{NAN_KEY, keys_of};
use crate::policy::Behaviour;
use crate::tensor::{DType, Layout};
use rayon::prelude::*;
use std::cmp::{Ordering, Reverse};
use std::ops::Range;

/// The fewest elements that are worth a task of their own.
const TASK_ELEMENTS: usize = 1 << 15;

const OUT_OF_RANGE: Broken = (Rule::definition("out-of-range"), "an index must lie in its row");
const REPEATED: Broken = (Rule::definition("repeated-index"), "no element may be returned twice");
const WRONG_VALUE: Broken =
    (Rule::definition("wrong-value"), "each value must be the element that its index names");
const WRONG_ORDER: Broken =
    (Rule::definition("wrong-order"), "the elements must come in order, with NaN the largest");
const UNSTABLE: Broken = (Rule::convention("unstable"), "equal elements must keep their order");

/// The places of the two results.
const VALUES: usize = 0;
const INDICES: usize = 1;

/// One legal way to order elements. A call must follow one throughout.
#[derive(Clone, Copy)]
struct Order {
    flushed: bool,
    negative_zero_first: bool,
}

/// A call and its answer, in logical row-major order.
struct Answer<'a> {
    seen: &'a Seen<'a>,
    dtype: DType,
    descending: bool,
    x: Vec<u64>,
    values: Vec<u64>,
    indices: Vec<i64>,
    /// The length of a row of `x`, and the layout of the results.
    length: usize,
    results: Layout,
}

impl Answer<'_> {
    fn width(&self) -> usize {
        self.results.shape.last().map_or(1, |&width| width.max(1))
    }

    /// The row of `x` that the result at `position` comes from.
    fn row(&self, position: usize) -> &[u64] {
        &self.x[position / self.width() * self.length..][..self.length]
    }

    fn failure(&self, (rule, message): Broken, result: usize, position: usize) -> Failure {
        let place = ["values", "indices"][result];
        Failure { result, ..Failure::of(rule, message) }.at(place, &self.results.index(position))
    }

    fn show(&self, position: usize, index: usize) -> String {
        format!("index {index}, which holds {}", self.dtype.show(self.row(position)[index]))
    }

    /// The indices that `order` allows at `position`.
    fn allowed_indices(&self, order: Order, position: usize) -> Vec<i64> {
        let (keys, place) = (self.keys(order, self.row(position)), position % self.width());
        let first = self.ranking(&keys)[place];
        let tied = (0..keys.len()).filter(|&index| keys[index] == keys[first]);
        tied.filter(|&index| index == first || !self.must_be_stable())
            .map(|index| index as i64)
            .collect()
    }

    fn must_be_stable(&self) -> bool {
        !self.descending && !self.seen.allowed.has(Behaviour::AnyTiedIndex)
    }

    fn keys(&self, order: Order, row: &[u64]) -> Vec<(i64, bool)> {
        let key = keys_of(self.dtype, Extreme::Max, order.flushed);
        let sign = self.dtype.format().filter(|_| order.negative_zero_first);
        let is_negative = |bits: u64| sign.is_some_and(|format| bits & format.sign_bit() != 0);
        row.iter().map(|&bits| (key(bits), key(bits) != 0 || !is_negative(bits))).collect()
    }

    /// The indices of a row in the order of the results, ties by index.
    fn ranking(&self, keys: &[(i64, bool)]) -> Vec<usize> {
        let mut ranking: Vec<usize> = (0..keys.len()).collect();
        match self.descending {
            true => ranking.sort_by_key(|&index| Reverse(keys[index])),
            false => ranking.sort_by_key(|&index| keys[index]),
        }
        ranking
    }

    /// The results' positions in runs of whole rows, each of which is worth a task of its own.
    fn parts(&self) -> impl IndexedParallelIterator<Item = Range<usize>> {
        let (step, end) =
            (TASK_ELEMENTS.div_ceil(self.length.max(1)) * self.width(), self.indices.len());
        (0..end).into_par_iter().step_by(step).map(move |start| start..end.min(start + step))
    }

    /// Each index in `part` names another element of its row, and each value is that element.
    fn judge_selection(&self, orders: &[Order], part: Range<usize>) -> Result<(), Box<Failure>> {
        let mut taken_at = vec![usize::MAX; self.length];
        for start in part.step_by(self.width()) {
            let (row, positions) = (self.row(start), start..start + self.width());
            for (position, &index) in positions.clone().zip(&self.indices[start..]) {
                let Some(at) = usize::try_from(index).ok().filter(|&at| at < self.length) else {
                    let failure = self.failure(OUT_OF_RANGE, INDICES, position);
                    let indices = self.allowed_under_any(orders, position);
                    let failure =
                        failure.values(format!("0 to {}", self.length - 1), index.to_string());
                    return Err(failure.witness(Witness::OneOf { position, indices }).into());
                };
                let earlier = std::mem::replace(&mut taken_at[at], position);
                if positions.contains(&earlier) {
                    let failure = self.failure(REPEATED, INDICES, position);
                    let got = format!("{index}, as at {:?}", self.results.index(earlier));
                    let witness = Witness::Pair { positions: [earlier, position], same: false };
                    return Err(failure.values("another index", got).witness(witness).into());
                }
                let (element, got) = (row[at], self.values[position]);
                let is_same = |order: &Order| {
                    let key = keys_of(self.dtype, Extreme::Max, order.flushed);
                    key(element) == key(got)
                };
                if element != got && !orders.iter().any(is_same) {
                    let failure = self.failure(WRONG_VALUE, VALUES, position);
                    let failure = failure.values(self.show(position, at), self.dtype.show(got));
                    return Err(failure.witness(self.value_witness(orders, position)).into());
                }
            }
        }
        Ok(())
    }

    fn allowed_under_any(&self, orders: &[Order], position: usize) -> Vec<i64> {
        let mut all: Vec<_> =
            orders.iter().flat_map(|&order| self.allowed_indices(order, position)).collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    /// The test of the value that belongs at `position`, whichever tied element it comes from.
    fn value_witness(&self, orders: &[Order], position: usize) -> Witness {
        let bits = self.row(position)[self.allowed_indices(orders[0], position)[0] as usize];
        match self.dtype.format() {
            Some(_) => Witness::equal(position, self.dtype.decode(bits)),
            None => Witness::Bits { position, patterns: vec![bits] },
        }
    }

    /// Whether `got`, which are different indices, may start the ranking of `keys`. It needs no sort.
    fn is_ranked(&self, keys: &[(i64, bool)], got: &[i64]) -> bool {
        let ahead = if self.descending { Ordering::Greater } else { Ordering::Less };
        let chosen = Vec::from_iter(got.iter().map(|&index| keys[index as usize]));
        let is_stable = self.must_be_stable();
        let in_order =
            chosen.array_windows().zip(got.array_windows()).all(|([one, next], [own, later])| {
                one.cmp(next) == ahead || one == next && (!is_stable || own < later)
            });
        let last = chosen[chosen.len() - 1];
        let before_last =
            |keys: &[(i64, bool)]| keys.iter().filter(|&key| key.cmp(&last) == ahead).count();
        // A result that must be stable is a whole row, so no tie is left out of it.
        in_order && (got.len() == keys.len() || before_last(keys) == before_last(&chosen))
    }

    /// The positions in `part` whose elements `order` puts elsewhere, each with the rule that it breaks.
    fn misplaced(&self, order: Order, part: Range<usize>) -> Vec<(usize, Broken)> {
        let nans_go_anywhere =
            self.dtype.format().is_some() && self.seen.allowed.has(Behaviour::NanOrderUnspecified);
        let mut wrong = Vec::new();
        for start in part.step_by(self.width()) {
            let keys = self.keys(order, self.row(start));
            if nans_go_anywhere && keys.iter().any(|&(key, _)| key == NAN_KEY)
                || self.is_ranked(&keys, &self.indices[start..][..self.width()])
            {
                continue;
            }
            for (position, expected) in (start..start + self.width()).zip(self.ranking(&keys)) {
                let got = self.indices[position] as usize;
                if keys[got] != keys[expected] {
                    wrong.push((position, WRONG_ORDER));
                } else if got != expected && self.must_be_stable() {
                    wrong.push((position, UNSTABLE));
                }
            }
        }
        wrong
    }
}

pub(super) fn judge(seen: &Seen<'_>, notes: &mut Notes) -> Verdict {
    let (x, results) = (seen.call.tensor("x"), seen.output.results(seen.call));
    let answer = Answer {
        seen,
        dtype: x.dtype(),
        descending: seen.call.operation() == Some(Operation::Topk),
        x: x.bits(),
        values: results[VALUES].bits(),
        indices: results[INDICES].map_bits(|bits| results[INDICES].dtype().signed(bits)),
        length: x.shape()[x.shape().len() - 1],
        results: Layout::row_major(results[VALUES].shape()),
    };
    let format = x.dtype().format();
    let has_negative_zero = format.is_some_and(|format| answer.x.contains(&format.sign_bit()));
    let may_flush = format.is_some() && seen.allowed.has(Behaviour::FlushesSubnormals);
    let mut orders = vec![Order { flushed: false, negative_zero_first: false }];
    orders.extend(has_negative_zero.then_some(Order { flushed: false, negative_zero_first: true }));
    if may_flush {
        orders
            .extend([false, true].map(|first| Order { flushed: true, negative_zero_first: first }));
    }
    if let Some(failure) =
        answer.parts().find_map_first(|part| answer.judge_selection(&orders, part).err())
    {
        return Verdict::Fail(failure);
    }
    let misplaced =
        |&order| answer.parts().flat_map_iter(|part| answer.misplaced(order, part)).collect();
    let misplaced: Vec<Vec<_>> = orders.iter().map(misplaced).collect();
    if has_negative_zero && misplaced[0].is_empty() != misplaced[1].is_empty() {
        notes
            .behaviour("signed-zeros", if misplaced[0].is_empty() { "tie" } else { "-0 is lower" });
    }
    // The order that the answer comes nearest to explains it best.
    let nearest = (0..orders.len()).min_by_key(|&at| misplaced[at].len()).unwrap_or_default();
    let wrong = &misplaced[nearest];
    let Some(&(position, rule)) = wrong.iter().min_by_key(|(_, rule)| *rule == UNSTABLE) else {
        return Verdict::Pass;
    };
    let expected = answer.allowed_indices(orders[nearest], position)[0] as usize;
    let (got, indices) = (answer.indices[position], answer.allowed_under_any(&orders, position));
    let mut failure = answer
        .failure(rule, INDICES, position)
        .values(answer.show(position, expected), answer.show(position, got as usize))
        .wrong(&answer.results.shape, &Vec::from_iter(wrong.iter().map(|&(position, _)| position)));
    // An answer that mixes two legal orders has no one element that is wrong under both.
    failure.witness = (!indices.contains(&got)).then_some(Witness::OneOf { position, indices });
    failure.into()
}
