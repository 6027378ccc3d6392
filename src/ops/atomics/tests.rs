mod answers;

use crate::call::{Call, Case, Operation, Output, Pace, Support, Witness};
use crate::check::{Check, Judgement, Profile, Verdict};
use crate::float::{Format, Rounding};
use crate::ops::testing::{checks_of, failures, judged, returning, status};
use crate::policy::{Behaviour, Policy};
use crate::tensor::{DType, LayoutKind, Tensor};
use rstest::rstest;
use std::collections::{BTreeSet, HashSet};

const INFINITY: f64 = f64::INFINITY;

/// One call as a host subject sees it: the whole buffer of `dst`, and each add's cell in it.
struct Machine {
    format: Format,
    memory: Vec<u64>,
    adds: Vec<(usize, u64)>,
    olds: Vec<u64>,
}

type Run = fn(&mut Machine);

impl Machine {
    fn each(&mut self, add: impl Fn(Format, u64, u64) -> u64) {
        for (number, &(cell, value)) in self.adds.iter().enumerate().rev() {
            self.olds[number] = self.memory[cell];
            self.memory[cell] = add(self.format, self.memory[cell], value);
        }
    }

    fn backwards(&mut self) {
        self.each(Format::add);
    }

    /// Sums each cell's values in `accumulator` first, and adds that to the cell.
    fn grouped(&mut self, accumulator: Format) {
        let mut sums = vec![None; self.memory.len()];
        for &(cell, value) in &self.adds {
            let sum = sums[cell].unwrap_or(0.0) + self.format.decode(value);
            sums[cell] = Some(accumulator.round(sum));
        }
        for (bits, sum) in self.memory.iter_mut().zip(sums) {
            *bits = sum.map_or(*bits, |sum| self.format.encode(self.format.decode(*bits) + sum));
        }
    }

    fn wide(&mut self) {
        self.grouped(Format::F64);
    }

    fn flushing(&mut self) {
        self.each(|format, a, b| format.flush(format.add(format.flush(a), format.flush(b))));
    }

    /// Flushes the sums of odd values only.
    fn flushing_at_times(&mut self) {
        self.each(|f, a, b| if b & 1 == 1 { f.flush(f.add(a, b)) } else { f.add(a, b) });
    }

    fn chopping(&mut self) {
        self.each(|f, a, b| f.encode_with(f.decode(a) + f.decode(b), Rounding::TowardZero));
    }

    fn rounding_away(&mut self) {
        self.each(|f, a, b| f.encode_with(f.decode(a) + f.decode(b), Rounding::NearestAway));
    }

    fn saturating(&mut self) {
        self.each(|f, a, b| {
            f.encode((f.decode(a) + f.decode(b)).clamp(-f.max_finite(), f.max_finite()))
        });
    }

    /// Every add reads the cell before any writes it.
    fn racing(&mut self) {
        self.olds = self.adds.iter().map(|&(cell, _)| self.memory[cell]).collect();
        for (&(cell, value), &old) in self.adds.iter().zip(&self.olds) {
            self.memory[cell] = self.format.add(old, value);
        }
    }

    /// Adds `padding` to the other half of each word, unless that is `spared` as a guard.
    fn padded(&mut self, padding: f64, spared: bool) {
        self.backwards();
        let guards = [self.memory[0], self.memory[1], self.memory[2]];
        for &(cell, _) in &self.adds {
            let other = &mut self.memory[cell ^ 1];
            if !(spared && guards.contains(other)) {
                *other = self.format.add(*other, self.format.encode(padding));
            }
        }
    }

    fn returning_new_values(&mut self) {
        self.backwards();
        for (old, &(_, value)) in self.olds.iter_mut().zip(&self.adds) {
            *old = self.format.add(*old, value);
        }
    }
}

fn answer(call: &Call, run: Run, old_values: bool) -> Output {
    let Call::IndexAdd { dst, index, values } = call else { panic!("{call}") };
    let cells = index.map_bits(|cell| dst.layout().cell(&[cell as usize]));
    let mut machine = Machine {
        format: dst.dtype().format().unwrap(),
        memory: (0..dst.cells()).map(|cell| dst.cell_bits(cell)).collect(),
        adds: cells.into_iter().zip(values.bits()).collect(),
        olds: vec![0; values.elements()],
    };
    run(&mut machine);
    let olds = old_values.then(|| Tensor::from_bits(dst.dtype(), values.shape(), &machine.olds));
    let bytes = |bits: &u64| bits.to_le_bytes().into_iter().take(dst.dtype().size());
    let mut output = returning(call, olds);
    output.operands[0] =
        dst.with_buffer(&machine.memory.iter().flat_map(bytes).collect::<Vec<_>>());
    output
}

fn checks(dtypes: &[DType], old_values: bool) -> Vec<Check> {
    let dtypes = dtypes.to_vec();
    let support = Support { pace: Pace::Simulated, dtypes, old_values, ..Default::default() };
    checks_of(Operation::Atomics, support)
}

/// The family and the rule of each check that fails.
fn failed(
    dtypes: &[DType],
    run: Run,
    old_values: bool,
    declared: &[Behaviour],
) -> Vec<(String, String)> {
    let policy = Policy::allowing(declared, "documented");
    let subject = |call: &Call, _| answer(call, run, old_values);
    let found = failures(&checks(dtypes, old_values), 40, &policy, subject);
    found.into_iter().map(|(id, rule)| (id.split('/').nth(1).unwrap().into(), rule)).collect()
}

const FLUSHES: &[Behaviour] = &[Behaviour::FlushesSubnormals];

#[rstest]
#[case::chained(Machine::backwards, DType::FLOATS, true, &[])]
#[case::unchained(Machine::backwards, DType::FLOATS, false, &[])]
#[case::wide(Machine::wide, DType::FLOATS, false, &[])]
#[case::grouped(|m: &mut Machine| m.grouped(m.format), DType::FLOATS, false, &[])]
#[case::f32_flushes(Machine::flushing, &[DType::F32], true, &[])]
#[case::f32_flushes_at_times(Machine::flushing_at_times, &[DType::F32], true, &[])]
#[case::declared_flush(Machine::flushing, DType::FLOATS, false, FLUSHES)]
#[case::padded(|m: &mut Machine| m.padded(-0.0, true), &[DType::F16], true, &[Behaviour::RewritesNanPayloads])]
fn legal_subjects_pass(
    #[case] run: Run,
    #[case] dtypes: &[DType],
    #[case] old_values: bool,
    #[case] declared: &[Behaviour],
) {
    assert_eq!(failed(dtypes, run, old_values, declared), []);
}

#[rstest]
#[case("single", "wrong-sum", Machine::chopping, false)]
#[case("single", "wrong-sum", Machine::rounding_away, false)]
#[case("single", "broken-chain", Machine::returning_new_values, true)]
#[case("exact", "wrong-sum", Machine::racing, false)]
#[case("exact", "broken-chain", Machine::racing, true)]
#[case("guards", "guard-overwritten", |m: &mut Machine| m.padded(-0.0, false), false)]
#[case("neighbour-zeros", "zero-sign-lost", |m: &mut Machine| m.padded(0.0, true), false)]
#[case("neighbour-nans", "nan-payload-lost", |m: &mut Machine| m.padded(-0.0, true), false)]
#[case("signed-zeros", "wrong-sum", |m: &mut Machine| m.each(|f, a, b| if a == f.sign_bit() { a } else { f.add(a, b) }), false)]
#[case("subnormals", "wrong-sum", Machine::flushing, false)]
#[case("infinities", "wrong-sum", Machine::saturating, false)]
#[case("nans", "wrong-sum", |m: &mut Machine| m.each(|f, a, b| if f.is_nan(b) { a } else { f.add(a, b) }), false)]
#[case("empty", "unnamed-changed", |m: &mut Machine| m.memory[32..35].fill(0), false)]
#[case("rounded", "outside-bound", |m: &mut Machine| m.grouped(Format { fraction_bits: 2, ..m.format }), false)]
#[case("rounded", "broken-chain", Machine::chopping, true)]
#[case("accumulator", "broken-chain", |m: &mut Machine| { m.backwards(); m.wide() }, true)]
fn each_family_catches_a_fault(
    #[case] family: &str,
    #[case] rule: &str,
    #[case] run: Run,
    #[case] old_values: bool,
    #[values(DType::F16, DType::Bf16)] dtype: DType,
) {
    let mut checks = checks(&[dtype], old_values);
    checks.retain(|check| check.family.name == family);
    let broken = (0..checks[0].count(Profile::Quick)).any(|index| {
        let subject = |call: &Call, _| answer(call, run, old_values);
        let verdict = judged(&checks[0].case(0, index), &Policy::default(), subject).verdict;
        verdict.failure().is_some_and(|failure| failure.rule == rule)
    });
    assert!(broken);
}

#[rstest]
#[case(Machine::flushing, &["subnormals"])]
#[case(Machine::saturating, &["infinities", "nans"])]
#[case(|m: &mut Machine| m.padded(0.0, true), &["neighbour-nans", "neighbour-zeros"])]
fn a_fault_in_one_class_fails_no_other(#[case] run: Run, #[case] families: &[&str]) {
    let found = failed(&[DType::F16, DType::F64], run, true, &[]);
    let found: BTreeSet<_> = found.iter().map(|(family, _)| family.as_str()).collect();
    assert_eq!(Vec::from_iter(found), families);
}

#[test]
fn an_index_cached_by_its_sum_is_caught() {
    let mut checks = checks(&[DType::F32], false);
    checks.retain(|check| check.family.name == "repeated");
    let mut cache = std::collections::HashMap::new();
    let subject = |call: &Call, _| {
        let Call::IndexAdd { dst, index, values } = call.clone() else { panic!("{call}") };
        let key = (dst.elements(), index.elements(), index.bits().iter().sum::<u64>());
        let index = cache.entry(key).or_insert(index).clone();
        let mut output = answer(&Call::IndexAdd { dst, index, values }, Machine::backwards, false);
        output.operands.truncate(1);
        output
    };
    assert_eq!(failures(&checks, 4, &Policy::default(), subject).len(), 1);
}

fn vector(dtype: DType, values: &[f64]) -> Tensor {
    Tensor::from_values(dtype, &[values.len()], values)
}

/// Judges adds to `cell` that turn `before` into `after`.
fn outcome(
    dtype: DType,
    [before, after]: [&[f64]; 2],
    cell: f64,
    values: &[f64],
    olds: Option<&[f64]>,
) -> Judgement {
    let index = vector(DType::I64, &vec![cell; values.len()]);
    let call = Call::IndexAdd { dst: vector(dtype, before), index, values: vector(dtype, values) };
    judged(&Case::new([call]), &Policy::default(), |call, _| {
        let mut output = returning(call, olds.map(|olds| vector(dtype, olds)));
        output.operands[0] = vector(dtype, after);
        output
    })
}

#[rstest]
#[case(DType::F16, &[2048.0, 3.0], 2052.0, "pass")]
#[case(DType::F16, &[2048.0, 3.0], 2050.0, "wrong-sum")]
#[case(DType::F16, &[-0.0, -0.0], 0.0, "pass")]
#[case(DType::F16, &[1.0, 2.0, 3.0], 5.0, "wrong-sum")]
#[case(DType::F16, &[2048.0, 1.0, 1.0], 2048.0, "pass")]
#[case(DType::F16, &[2048.0, 1.0, 1.0], 2056.0, "outside-bound")]
#[case(DType::F16, &[2048.0, 1.0, 1.0], f64::NAN, "outside-bound")]
#[case(DType::F16, &[6e4, 6e4, -6e4], INFINITY, "pass")]
#[case(DType::F16, &[6e4, 6e4, -6e4], -INFINITY, "outside-bound")]
#[case(DType::F16, &[6e4, 6e4, -6e4, -6e4], f64::NAN, "pass")]
#[case(DType::F16, &[6e4, 6e4, 6e4], 65504.0, "outside-bound")]
#[case(DType::F16, &[-INFINITY, 6e4, 6e4], f64::NAN, "pass")]
#[case(DType::F16, &[-INFINITY, 6e4, 6e4], -INFINITY, "pass")]
#[case(DType::F16, &[-INFINITY, 6e4, 6e4], INFINITY, "outside-bound")]
#[case(DType::F16, &[-INFINITY, 1.0, 1.0], f64::NAN, "wrong-sum")]
#[case(DType::F64, &[1.7e308, 1.7e308, -1.7e308], 1.7e308, "pass")]
#[case(DType::F64, &[1.7e308, 1.7e308, -1.7e308], 1.6e308, "outside-bound")]
#[case(DType::F32, &[1e-40, 1e-40], 0.0, "pass")]
#[case(DType::Bf16, &[1e-39, 1e-39], 0.0, "wrong-sum")]
fn known_sums(
    #[case] dtype: DType,
    #[case] terms: &[f64],
    #[case] got: f64,
    #[case] expected: &str,
) {
    assert_eq!(
        status(&outcome(dtype, [&terms[..1], &[got]], 0.0, &terms[1..], None).verdict),
        expected
    );
}

#[rstest]
#[case::any_order(&[1.0, 2.0], &[2.0, 0.0], 3.0, "pass")]
#[case::through_a_loop(&[1.0, 5.0, -1.0], &[5.0, 0.0, 6.0], 5.0, "pass")]
#[case::nans_are_one(&[f64::NAN, 1.0], &[0.0, -f64::NAN], f64::NAN, "pass")]
#[case::lost_update(&[1.0, 2.0], &[0.0, 0.0], 2.0, "broken-chain")]
#[case::right_sum_wrong_olds(&[1.0, 2.0], &[0.0, 0.0], 3.0, "broken-chain")]
#[case::detached_loop(&[1.0, 5.0, -1.0], &[7.0, 0.0, 8.0], 5.0, "broken-chain")]
fn known_chains(
    #[case] values: &[f64],
    #[case] olds: &[f64],
    #[case] got: f64,
    #[case] expected: &str,
) {
    assert_eq!(
        status(&outcome(DType::F32, [&[0.0], &[got]], 0.0, values, Some(olds)).verdict),
        expected
    );
}

#[rstest]
fn a_neighbour_stays_minus_zero(#[values(DType::F16, DType::Bf16)] dtype: DType) {
    let (before, mut after) = ([-0.0; 8], [-0.0; 8]);
    after[2] = 1.0;
    assert_eq!(outcome(dtype, [&before, &after], 2.0, &[1.0], None).verdict, Verdict::Pass);
    after[3] = 0.0;
    let verdict = outcome(dtype, [&before, &after], 2.0, &[1.0], None).verdict;
    let failure = verdict.failure().unwrap();
    assert_eq!((failure.rule.as_str(), failure.place.as_str()), ("zero-sign-lost", "dst[3]"));
    assert_eq!(failure.witness, Some(Witness::CellKept { operand: "dst".into(), cell: 35 }));
}

#[rstest]
#[case(DType::Bf16, &[0.0], &[1.0; 1000], 256.0, "inconclusive", "the dtype")]
#[case(DType::Bf16, &[0.0], &[1.0; 1000], 1000.0, "inconclusive", "wider or grouped")]
#[case(DType::F32, &[1e-40], &[1e-40], 0.0, "pass", "flushed")]
#[case(DType::F64, &[1e-320], &[1e-320], 2e-320, "pass", "kept")]
fn legal_differences_are_traits(
    #[case] dtype: DType,
    #[case] before: &[f64],
    #[case] values: &[f64],
    #[case] got: f64,
    #[case] expected: &str,
    #[case] value: &str,
) {
    let Judgement { verdict, notes } = outcome(dtype, [before, &[got]], 0.0, values, None);
    assert_eq!((status(&verdict), notes.traits[0].value.as_str()), (expected, value));
}

fn calls(support: &Support) -> Vec<Call> {
    let support = Support { dtypes: vec![DType::Bf16], ..support.clone() };
    let checks = checks_of(Operation::Atomics, support);
    let cases = checks.iter().flat_map(|check| (0..24).map(|index| check.case(5, index)));
    cases.flat_map(|case| case.steps).map(|step| step.call).collect()
}

#[rstest]
#[case(Support { layouts: vec![LayoutKind::RowMajor], max_size: 3, ..Default::default() })]
#[case(Support { layouts: vec![LayoutKind::Broadcast], size_multiple: 16, max_size: 100, ..Default::default() })]
#[case(Support { layouts: vec![LayoutKind::Stepped, LayoutKind::Offset], size_multiple: 2, ..Default::default() })]
fn cases_stay_inside_what_is_declared(#[case] support: Support) {
    for call in calls(&support) {
        assert_eq!(call.validate().and(support.admit(&call)), Ok(()), "{call}");
    }
}

#[test]
fn a_variant_that_compiles_gets_few_shapes() {
    let calls = calls(&Support { shapes: Some(3), ..Default::default() });
    let (empty, others): (HashSet<_>, HashSet<_>) = calls
        .iter()
        .map(|call| call.map(|_, tensor| tensor.layout().clone()))
        .partition(|form| form.operands()[1].1.elements() == 0);
    assert_eq!((empty.len(), others.len()), (1, 3));
}

#[test]
fn a_lost_update_shrinks_to_two_adds_to_one_cell() {
    let fails = |call: &Call| {
        let subject = |call: &Call, _| answer(call, Machine::racing, true);
        judged(&Case::new([call.clone()]), &Policy::default(), subject).verdict.failure().is_some()
    };
    let support = Support { pace: Pace::Simulated, ..Default::default() };
    let failing = Vec::from_iter(calls(&support).into_iter().filter(fails).take(6));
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
