use crate::call::{Blocking, Call, Case, Extreme, Operation, Output, Pace, Support, Witness};
use crate::check::{Check, Profile};
use crate::ops::class::axis::Split;
use crate::ops::testing::{checks_of, failures, judged, returning};
use crate::policy::{Behaviour, Policy};
use crate::tensor::{Arrangement, DType, LayoutKind, Tensor};
use rstest::rstest;
use std::collections::{BTreeSet, HashSet};

const NAN: f64 = f64::NAN;

/// One row as a host subject sees it.
struct Row {
    dtype: DType,
    bits: Vec<u64>,
    extreme: Extreme,
    blocking: Option<Blocking>,
}

impl Row {
    /// The first index whose value, as `read`, no other beats. A NaN beats any number.
    fn first_by<T: PartialOrd>(&self, read: impl Fn(u64) -> T) -> usize {
        let values: Vec<T> = self.bits.iter().map(|&bits| read(bits)).collect();
        let nan = values.iter().position(|value| value.partial_cmp(value).is_none());
        let beats = |a: &T, b: &T| if self.extreme == Extreme::Max { a > b } else { a < b };
        let better = |best, at| if beats(&values[at], &values[best]) { at } else { best };
        nan.unwrap_or_else(|| (0..values.len()).fold(0, better))
    }

    fn first(&self) -> usize {
        match self.dtype.format() {
            Some(format) => self.first_by(|bits| format.decode(bits)),
            None => self.first_by(|bits| self.dtype.signed(bits)),
        }
    }

    fn first_after(&self, change: impl Fn(f64) -> f64) -> usize {
        self.dtype.format().map_or_else(
            || self.first(),
            |format| self.first_by(|bits| change(format.decode(bits))),
        )
    }

    fn flushed(&self) -> usize {
        let least = self.dtype.format().map_or(0.0, |format| format.min_normal());
        self.first_after(|value| if value.abs() < least { 0.0 } else { value })
    }

    fn last_nan(&self) -> usize {
        let is_nan = |&bits: &u64| self.dtype.decode(bits).is_nan();
        self.bits.iter().rposition(is_nan).unwrap_or_else(|| self.first())
    }

    /// Keeps the later of two equal extremes that lie `distance` apart.
    fn later_at(&self, distance: usize) -> usize {
        let first = self.first();
        if self.bits.get(first + distance) == Some(&self.bits[first]) {
            return first + distance;
        }
        first
    }

    fn nan_as(&self, stand_in: f64) -> usize {
        let stand_in = if self.extreme == Extreme::Max { stand_in } else { -stand_in };
        self.first_after(|value| if value.is_nan() { stand_in } else { value })
    }

    /// Reads one more element, which is `padding`.
    fn padded(&self, padding: f64) -> usize {
        Self { bits: [&self.bits[..], &[self.dtype.encode(padding)]].concat(), ..*self }.first()
    }
}

type Reduce = fn(&Row) -> usize;

fn answer(call: &Call, reduce: Reduce) -> Output {
    let &Call::ArgExtreme { extreme, ref x, axis, blocking } = call else { panic!("{call}") };
    let (split, all) = (Split::new(x.shape(), axis), x.bits());
    let index = |row| {
        let bits = all[split.position(row, 0)..].iter().step_by(split.inner).take(split.length);
        reduce(&Row { dtype: x.dtype(), bits: bits.copied().collect(), extreme, blocking }) as u64
    };
    let indices: Vec<u64> = (0..split.rows()).map(index).collect();
    returning(call, Some(Tensor::from_bits(DType::I64, &call.result_shape().unwrap(), &indices)))
}

fn small(dtypes: &[DType]) -> Support {
    Support { pace: Pace::Simulated, dtypes: dtypes.to_vec(), ..Default::default() }
}

fn both(support: &Support) -> Vec<Check> {
    [Operation::Argmax, Operation::Argmin].map(|op| checks_of(op, support.clone())).concat()
}

fn family(name: &str, support: &Support) -> Vec<Check> {
    both(support).into_iter().filter(|check| check.family.name == name).collect()
}

fn argmax(x: Tensor, axis: Option<usize>) -> Call {
    Call::ArgExtreme { extreme: Extreme::Max, x, axis, blocking: None }
}

#[rstest]
#[case::first(Row::first, &[], DType::ALL)]
#[case::last_nan(Row::last_nan, &[], &[DType::F16])]
#[case::flushing(Row::flushed, &[Behaviour::FlushesSubnormals], &[DType::F32])]
#[case::keeping(Row::first, &[Behaviour::FlushesSubnormals], &[DType::Bf16])]
#[case::later(|row: &Row| row.later_at(1), &[Behaviour::AnyTiedIndex], &[DType::I32])]
#[case::no_nans(|row: &Row| row.nan_as(0.0), &[Behaviour::NanOrderUnspecified], &[DType::F64])]
fn legal_subjects_pass(
    #[case] reduce: Reduce,
    #[case] declared: &[Behaviour],
    #[case] dtypes: &[DType],
) {
    let policy = Policy::allowing(declared, "documented");
    assert_eq!(failures(&both(&small(dtypes)), 64, &policy, |call, _| answer(call, reduce)), []);
}

#[rstest]
#[case("unique", DType::F16, "out-of-range", |row: &Row| row.padded(0.0))]
#[case("unique", DType::I64, "not-extreme", |row: &Row| row.first_by(|bits| bits as i32))]
#[case("close", DType::I64, "not-extreme", |row: &Row| row.first_by(|bits| bits as i64 as f64))]
#[case("close", DType::F64, "not-extreme", |row: &Row| row.first_by(|bits| f64::from_bits(bits >> 8 << 8)))]
#[case("ties", DType::F32, "later-tie", |row: &Row| row.later_at(1))]
#[case("ties", DType::Bf16, "later-tie", |row: &Row| row.later_at(32))]
#[case("ties", DType::I32, "later-tie", |row: &Row| row.later_at(256))]
#[case("limits", DType::F32, "out-of-range", |row: &Row| row.padded(if row.extreme == Extreme::Max { f32::MIN } else { f32::MAX }.into()))]
#[case("nans", DType::F16, "missed-nan", |row: &Row| row.nan_as(f64::NEG_INFINITY))]
#[case("infinities", DType::F32, "not-extreme", |row: &Row| row.first_after(|value| value.clamp(f32::MIN.into(), f32::MAX.into())))]
#[case("subnormals", DType::F64, "not-extreme", Row::flushed)]
#[case("signed-zeros", DType::F32, "later-tie", |row: &Row| row.first_after(|value| value + 1e-300_f64.copysign(value)))]
#[case("mixed", DType::F64, "missed-nan", |row: &Row| row.nan_as(f64::INFINITY))]
#[case("long", DType::F16, "not-extreme", |row: &Row| row.first() % 65536)]
#[case("duplicates", DType::I32, "later-tie", |row: &Row| row.later_at(16))]
fn each_family_catches_a_fault(
    #[case] name: &str,
    #[case] dtype: DType,
    #[case] rule: &str,
    #[case] reduce: Reduce,
) {
    let checks = family(name, &small(&[dtype]));
    let found = failures(&checks, 64, &Policy::default(), |call, _| answer(call, reduce));
    assert_eq!(found.iter().map(|(_, rule)| rule).collect::<Vec<_>>(), [rule; 2]);
}

#[rstest]
#[case(|row: &Row| row.later_at(1), &["duplicates", "limits", "mixed", "signed-zeros", "ties"])]
#[case(|row: &Row| row.nan_as(0.0), &["mixed", "nans"])]
#[case(Row::flushed, &["mixed", "subnormals"])]
fn a_fault_in_one_class_fails_no_other(#[case] reduce: Reduce, #[case] families: &[&str]) {
    let checks = both(&small(&[DType::F16]));
    let found = failures(&checks, 64, &Policy::default(), |call, _| answer(call, reduce));
    let failed: BTreeSet<_> = found.iter().filter_map(|(id, _)| id.split('/').nth(1)).collect();
    assert!(!failed.is_empty() && failed.iter().all(|name| families.contains(name)), "{failed:?}");
}

#[test]
fn a_result_cached_by_shape_and_sum_is_caught() {
    let mut cache = std::collections::HashMap::new();
    let checks = family("repeated", &small(&[DType::I32]));
    let found = failures(&checks, 3, &Policy::default(), |call, _| {
        let key = call.map(|_, x| (x.layout().clone(), x.bits().iter().sum::<u64>()));
        returning(call, cache.entry(key).or_insert(answer(call, Row::first).result).clone())
    });
    assert_eq!(found.len(), 2);
}

#[test]
fn an_empty_result_must_keep_its_shape() {
    let flat = |call: &Call, _| returning(call, Some(Tensor::from_bits(DType::I64, &[1], &[0])));
    let found = failures(&family("empty", &small(&[DType::F32])), 1, &Policy::default(), flat);
    assert_eq!(found.iter().map(|(_, rule)| rule).collect::<Vec<_>>(), ["wrong-shape"; 2]);
}

fn transposed_with_one_peak() -> Tensor {
    let recipe = Arrangement { order: vec![1, 0], ..Arrangement::row_major(2) };
    let bits: Vec<u64> = (0..16).map(|at| DType::F32.encode(f64::from(at == 9) * 5.0)).collect();
    Tensor::arranged(DType::F32, &[4, 4], &recipe, &bits, &[0])
}

fn vector(values: &[f64]) -> Tensor {
    Tensor::from_values(DType::F32, &[values.len()], values)
}

#[rstest]
#[case(transposed_with_one_peak(), 9, 6, "not-extreme")]
#[case(vector(&[NAN, 3.0]), 0, 1, "missed-nan")]
#[case(vector(&[3.0, NAN]), 1, 0, "missed-nan")]
#[case(vector(&[3.0, -NAN]), 1, 0, "missed-nan")]
#[case(vector(&[-0.0, 0.0]), 0, 1, "later-tie")]
#[case(vector(&[-2.0, -1.0, -3.0]), 1, 3, "out-of-range")]
#[case(vector(&[f64::NEG_INFINITY; 2]), 0, -1, "out-of-range")]
#[case(Tensor::from_bits(DType::I64, &[2], &[1 << 53, (1 << 53) + 1]), 1, 0, "not-extreme")]
#[case(Tensor::from_bits(DType::I64, &[2], &[i64::MAX as u64; 2]), 0, 1, "later-tie")]
fn known_cases(#[case] x: Tensor, #[case] right: i64, #[case] wrong: i64, #[case] rule: &str) {
    let case = Case::new([argmax(x, None)]);
    let verdict = |index: i64| {
        let result = Tensor::from_bits(DType::I64, &[], &[index as u64]);
        judged(&case, &Policy::default(), |call, _| returning(call, Some(result.clone()))).verdict
    };
    assert_eq!(verdict(right), crate::check::Verdict::Pass);
    let failure = verdict(wrong).failure().cloned().unwrap();
    assert_eq!(failure.rule, rule);
    assert_eq!(failure.witness, Some(Witness::OneOf { position: 0, indices: vec![right] }));
}

#[rstest]
#[case(Row::first, "the first")]
#[case(Row::last_nan, "not the first")]
fn the_choice_of_nan_is_a_trait(#[case] reduce: Reduce, #[case] value: &str) {
    let case = Case::new([argmax(vector(&[1.0, NAN, NAN]), Some(0))]);
    let notes = judged(&case, &Policy::default(), |call, _| answer(call, reduce)).notes;
    assert_eq!((notes.traits[0].name, notes.traits[0].value.as_str()), ("which-nan", value));
}

#[rstest]
#[case::one_nan([1.0, NAN, NAN, 1.0], &[])]
#[case::tied_numbers([1.0; 4], &[])]
#[case::one_row_differs([NAN; 4], &["not the first"])]
fn the_choice_of_nan_counts_every_row_that_has_one(
    #[case] values: [f64; 4],
    #[case] noted: &[&str],
) {
    let case = Case::new([argmax(Tensor::from_values(DType::F32, &[2, 2], &values), Some(1))]);
    let result = Tensor::from_bits(DType::I64, &[2], &[values[1].is_nan().into(), 0]);
    let judgement =
        judged(&case, &Policy::default(), |call, _| returning(call, Some(result.clone())));
    assert_eq!(judgement.verdict, crate::check::Verdict::Pass);
    assert_eq!(Vec::from_iter(judgement.notes.traits.iter().map(|seen| &seen.value)), noted);
}

#[rstest]
#[case(6, "index 6, which holds 0.0 (0x00000000)")]
#[case(16, "index 16, of 16 elements")]
fn a_failure_shows_what_each_index_names(#[case] index: u64, #[case] got: &str) {
    let case = Case::new([argmax(transposed_with_one_peak(), None)]);
    let subject =
        |call: &Call, _| returning(call, Some(Tensor::from_bits(DType::I64, &[], &[index])));
    let verdict = judged(&case, &Policy::default(), subject).verdict;
    let failure = verdict.failure().unwrap();
    assert_eq!([&failure.expected, &failure.got], ["index 9, which holds 5.0 (0x40a00000)", got]);
}

fn blocking(per_thread: u32, threads: [u32; 2]) -> Blocking {
    Blocking { per_thread: [per_thread, 1], threads, waves: [1, 8], order: [0, 1] }
}

fn calls(checks: &[Check], most: usize) -> impl Iterator<Item = Call> {
    let cases = checks.iter().flat_map(move |check| {
        (0..most.min(check.count(Profile::Quick))).map(|index| check.case(3, index))
    });
    cases.flat_map(|case| case.steps).map(|step| step.call)
}

#[rstest]
#[case(Support { ranks: vec![1], layouts: vec![LayoutKind::RowMajor], ..Default::default() })]
#[case(Support { ranks: vec![2], layouts: vec![LayoutKind::ColumnMajor], size_multiple: 16, max_size: 100, ..Default::default() })]
#[case(Support { ranks: vec![3, 4], layouts: vec![LayoutKind::Broadcast, LayoutKind::Stepped], max_size: 7, ..Default::default() })]
#[case(Support { size_multiple: 8, max_size: 512, shapes: Some(5), ..Default::default() })]
fn cases_stay_inside_what_is_declared(#[case] support: Support) {
    let support = Support { dtypes: vec![DType::F16], ..support };
    for call in calls(&checks_of(Operation::Argmin, support.clone()), 40) {
        assert_eq!(call.validate().and(support.admit(&call)), Ok(()), "{call}");
    }
}

#[test]
fn a_variant_that_compiles_gets_few_shapes_and_a_permuted_whole() {
    let support =
        Support { shapes: Some(3), dtypes: vec![DType::F16, DType::F32], ..Default::default() };
    let forms: HashSet<_> = calls(&checks_of(Operation::Argmax, support), 6)
        .map(|call| call.map(|_, x| x.layout().clone()))
        .collect();
    assert!(forms.len() <= 3 + 3 + 2, "{forms:?}");
    assert!(forms.iter().any(
        |form| matches!(form, Call::ArgExtreme { x, axis: None, .. } if x.strides[0] < x.strides[1])
    ));
}

#[test]
fn the_reported_matrix_meets_each_reported_blocking() {
    let reported = vec![blocking(2, [16, 4]), blocking(1, [32, 2]), blocking(1, [64, 1])];
    let other = Blocking { waves: [4, 1], ..reported[0] };
    let support = Support { blockings: [&[other], &reported[..]].concat(), ..small(&[DType::I64]) };
    let checks = family("duplicates", &support);
    let seen = calls(&checks[..1], 3).map(|call| {
        let Call::ArgExtreme { x, axis, blocking, .. } = call else { panic!("{call}") };
        assert_eq!((x.shape(), axis), (&[1028, 1028][..], Some(0)));
        assert_eq!(x.bits().into_iter().max(), Some(7));
        blocking.unwrap()
    });
    assert_eq!(seen.collect::<Vec<_>>(), reported);
}

#[test]
fn a_later_tie_shrinks_to_the_blocking_that_shows_it_soonest() {
    let across_iterations: Reduce = |row| row.later_at(row.blocking.unwrap().tile()[0]);
    let blockings = vec![blocking(1, [64, 1]), blocking(2, [2, 16]), blocking(2, [16, 4])];
    let support = Support { blockings, ..small(&[DType::F32]) };
    let fails = |call: &Call| {
        let case = Case::new([call.clone()]);
        let judgement =
            judged(&case, &Policy::default(), |call, _| answer(call, across_iterations));
        judgement.verdict.failure().is_some()
    };
    let failing = Vec::from_iter(calls(&family("ties", &support), 64).filter(fails).take(4));
    assert!(!failing.is_empty());
    for mut call in failing {
        let simpler = |call: &Call| {
            let candidates = super::shrink::smaller(call, &support);
            candidates.iter().map(|build| build()).find(|next| next != call && fails(next))
        };
        while let Some(next) = simpler(&call) {
            call = next;
        }
        assert_eq!(call.elements(), 5, "{call}");
    }
}
