//! Kernels as GPUs run them, in f32: the legal ones pass, and the faulty ones fail.

use super::*;
use crate::formula::standard::{gelu, layer_norm, rms_norm};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use std::f32::consts::LOG2_E;

const EPS: f32 = 1e-5;

fn half(value: f32) -> f32 {
    half::f16::from_f32(value).to_f32()
}

fn forwards(terms: &[f32]) -> f32 {
    terms.iter().sum()
}

fn pairwise(terms: &[f32]) -> f32 {
    let (left, right) = terms.split_at(terms.len() / 2);
    if left.is_empty() { forwards(right) } else { pairwise(left) + pairwise(right) }
}

fn truncating(terms: &[f32]) -> f32 {
    let chop =
        |sum: f64| crate::float::Format::F32.round_with(sum, crate::float::Rounding::TowardZero);
    terms.iter().rev().fold(0.0, |sum, &term| chop(sum + f64::from(term))) as f32
}

fn in_f16(terms: &[f32]) -> f32 {
    terms.iter().fold(0.0, |sum, term| half(sum + term))
}

fn without_the_tail(terms: &[f32]) -> f32 {
    forwards(&terms[..terms.len() - terms.len() % 4 * usize::from(terms.len() > 4)])
}

fn each(row: &[f32], map: impl Fn(f32) -> f32) -> Vec<f32> {
    row.iter().copied().map(map).collect()
}

fn largest(row: &[f32]) -> f32 {
    row.iter().copied().fold(f32::NEG_INFINITY, f32::max)
}

fn two_pass(row: &[f32], sum: fn(&[f32]) -> f32) -> Vec<f32> {
    let max = largest(row);
    let e = each(row, |x| (x - max).exp());
    let reciprocal = 1.0 / sum(&e);
    each(&e, |e| e * reciprocal)
}

/// The maximum and the sum of exponentials in one pass over blocks, with log2(e) folded in.
fn online(row: &[f32], block: usize, rescales: bool) -> (f32, f32) {
    row.chunks(block).fold((f32::MIN / 2.0, 0.0), |(old, sum), block| {
        let max = old.max(largest(block) * LOG2_E);
        let kept = if rescales { (old - max).exp2() } else { 1.0 };
        (max, sum * kept + pairwise(&each(block, |x| x.mul_add(LOG2_E, -max).exp2())))
    })
}

fn online_softmax(row: &[f32], block: usize, rescales: bool) -> Vec<f32> {
    let (max, sum) = online(row, block, rescales);
    each(row, |x| (x * LOG2_E - max).exp2() / sum)
}

fn log_sum_exp(row: &[f32]) -> f32 {
    let (max, sum) = online(row, 32, true);
    (max + sum.log2()) / LOG2_E
}

fn welford(row: &[f32]) -> [f32; 2] {
    let [mean, squares] = row.iter().zip(1..).fold([0.0; 2], |[mean, squares], (&x, count)| {
        let next = mean + (x - mean) / count as f32;
        [next, squares + (x - mean) * (x - next)]
    });
    [mean, squares / row.len() as f32]
}

fn mean(row: &[f32]) -> f32 {
    pairwise(row) / row.len() as f32
}

fn scaled(row: &[f32], [mean, variance]: [f32; 2]) -> Vec<f32> {
    let scale = 1.0 / (variance + EPS).sqrt();
    each(row, |x| x.mul_add(scale, -mean * scale))
}

fn layer(x: Expr<'_>) -> Expr<'_> {
    layer_norm([x, x.select(1.0, 1.0), x.select(0.0, 0.0)], EPS.into())
}

fn rms(x: Expr<'_>) -> Expr<'_> {
    rms_norm([x, x.select(1.0, 1.0)], EPS.into())
}

/// Rows of many lengths: centred, wide, tiny, far from 0, and rising.
fn rows(dtype: DType) -> Vec<Vec<f64>> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut rows = Vec::new();
    for length in [1, 2, 3, 3, 7, 7, 33, 127, 1001, 5003] {
        for [offset, spread, slope] in [
            [0.0, 1.0, 0.0],
            [0.0, 30.0, 0.0],
            [0.0, 2e-3, 0.0],
            [100.0, 0.1, 0.0],
            [-9.0, 0.1, 9.0],
        ] {
            let value = |at| {
                offset + spread * rng.random_range(-1.0..1.0) + slope * at as f64 / length as f64
            };
            rows.push(
                (0..length).map(value).map(|value| dtype.decode(dtype.encode(value))).collect(),
            );
        }
    }
    rows
}

type Kernel = fn(&[f32]) -> Vec<f32>;

fn assessments(define: Define, kernel: Kernel, dtype: DType) -> Vec<Assessment> {
    let assess = |row: &Vec<f64>| {
        let got = kernel(&row.iter().map(|&x| x as f32).collect::<Vec<_>>());
        assessed(define, dtype, row, &got.into_iter().map(f64::from).collect::<Vec<_>>()).0
    };
    rows(dtype).iter().map(assess).collect()
}

fn variance(x: Expr<'_>) -> Expr<'_> {
    var(x, None).view(View::NewAxis(0))
}

#[rstest]
#[case(f(|x| x.sum(0)), |row: &[f32]| vec![truncating(row)])]
#[case(f(|x| x.mean(0)), |row: &[f32]| vec![welford(row)[0]])]
#[case(variance, |row: &[f32]| vec![welford(row)[1]])]
#[case(f(|x| softmax(x, 0)), |row: &[f32]| two_pass(row, forwards))]
#[case(f(|x| softmax(x, 0)), |row: &[f32]| two_pass(row, pairwise))]
#[case(f(|x| softmax(x, 0)), |row: &[f32]| two_pass(row, truncating))]
#[case(f(|x| softmax(x, 0)), |row: &[f32]| online_softmax(row, 1, true))]
#[case(f(|x| softmax(x, 0)), |row: &[f32]| online_softmax(row, 32, true))]
#[case(f(|x| log_softmax(x, 0)), |row: &[f32]| { let all = log_sum_exp(row); each(row, |x| x - all) })]
#[case(layer, |row: &[f32]| scaled(row, welford(row)))]
#[case(rms, |row: &[f32]| scaled(row, [0.0, mean(&each(row, |x| x * x))]))]
#[case(silu, |row: &[f32]| each(row, |x| x / (1.0 + (-x * LOG2_E).exp2())))]
#[case(gelu, |row: &[f32]| each(row, |x| 0.5 * x * (1.0 + pxfm::f_erff(x * 0.5_f32.sqrt()))))]
fn a_legal_kernel_passes(#[case] define: Define, #[case] kernel: Kernel) {
    for dtype in [F32, F16, Bf16] {
        let all = assessments(define, kernel, dtype);
        assert!(
            all.iter().all(|one| one.miss.is_none()),
            "{dtype}: {:?}",
            all.iter().find_map(|one| one.miss.as_ref())
        );
        assert!(all.iter().filter(|one| one.doubt().is_none()).count() > all.len() / 2, "{dtype}");
    }
}

#[rstest]
#[case::a_16_bit_accumulator(f(|x| x.sum(0)), |row: &[f32]| vec![in_f16(row)])]
#[case::a_lost_tail(f(|x| softmax(x, 0)), |row: &[f32]| two_pass(row, without_the_tail))]
#[case::no_rescaling(f(|x| softmax(x, 0)), |row: &[f32]| online_softmax(row, 32, false))]
#[case::no_shift(f(|x| softmax(x, 0)), |row: &[f32]| { let sum = forwards(&each(row, f32::exp)); each(row, |x| x.exp() / sum) })]
#[case::a_chopped_result(silu, |row: &[f32]| each(row, |x| f32::from_bits((x / (1.0 + (-x).exp())).to_bits() & !0xffff)))]
#[case::the_sample_variance(variance, |row: &[f32]| vec![welford(row)[1] * row.len() as f32 / (row.len().max(2) - 1) as f32])]
#[case::eps_outside_the_root(rms, |row: &[f32]| { let root = mean(&each(row, |x| x * x)).sqrt(); each(row, |x| x / (root + EPS)) })]
#[case::padding_counted(layer, |row: &[f32]| scaled(row, welford(&[row, &[0.0]].concat())))]
fn a_faulty_kernel_fails(#[case] define: Define, #[case] kernel: Kernel) {
    for dtype in [F32, F16, Bf16] {
        assert!(assessments(define, kernel, dtype).iter().any(|one| one.miss.is_some()), "{dtype}");
    }
}

#[rstest]
fn a_difference_of_squares_is_no_variance(#[values(F32, F16)] dtype: DType) {
    let kernel: Kernel = |row| vec![mean(&each(row, |x| x * x)) - mean(row) * mean(row)];
    assert!(assessments(variance, kernel, dtype).iter().any(|one| one.miss.is_some()));
}

#[test]
fn f64_passes_in_f64_and_fails_in_f32() {
    for row in rows(F64) {
        let max = row.iter().copied().fold(-INF, f64::max);
        let e: Vec<_> = row.iter().map(|x| ((x - max) * std::f64::consts::LOG2_E).exp2()).collect();
        let sum: f64 = e.iter().sum();
        let got: Vec<_> = e.iter().map(|e| e / sum).collect();
        assert!(assessed(|x| softmax(x, 0), F64, &row, &got).0.miss.is_none());
    }
    let in_f32 = assessments(|x| softmax(x, 0), |row| two_pass(row, pairwise), F64);
    assert!(in_f32[5..].iter().all(|one| one.miss.is_some()));
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    CausalEdge,
    WrongHead,
}

/// Causal attention and its gradients as FlashAttention computes them: o, dq, dk and dv.
fn flash(inputs: &[Tensor; 4], scale: f32, fault: Fault) -> [Tensor; 4] {
    let (dtype, &[_, heads, m, d], &[_, kv_heads, n, _]) =
        (inputs[0].dtype(), inputs[0].shape(), inputs[1].shape())
    else {
        unreachable!()
    };
    let round = |value: f32| dtype.decode(dtype.encode(value.into())) as f32;
    let [q, k, v, grad] =
        inputs.each_ref().map(|input| input.map_bits(|bits| dtype.decode(bits) as f32));
    let dot = |a: &[f32], b: &[f32]| a[..d].iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let add = |sums: &mut [f32], weight: f32, row: &[f32]| {
        sums[..d].iter_mut().zip(row).for_each(|(sum, x)| *sum += weight * x)
    };
    let [mut o, mut dq, mut dk, mut dv] = [&q, &q, &k, &k].map(|like| vec![0.0; like.len()]);
    for (head, query) in (0..heads).flat_map(|head| (0..m).map(move |query| (head, query))) {
        let kv_head =
            if fault == Fault::WrongHead { head % kv_heads } else { head / (heads / kv_heads) };
        let visible = n.min(query + 1 + usize::from(fault == Fault::CausalEdge));
        let (row, keys) = ((head * m + query) * d, (0..visible).map(|key| (kv_head * n + key) * d));
        let scores: Vec<_> = keys.clone().map(|key| dot(&q[row..], &k[key..]) * scale).collect();
        let ((max, sum), all) = (online(&scores, 8, true), log_sum_exp(&scores));
        for (key, score) in keys.clone().zip(&scores) {
            add(&mut o[row..], round(score.mul_add(LOG2_E, -max).exp2()), &v[key..]);
        }
        o[row..row + d].iter_mut().for_each(|o| *o = round(*o / sum));
        let delta = dot(&grad[row..], &o[row..]);
        for (key, score) in keys.zip(&scores) {
            let p = (score - all).exp();
            let ds = round(p * (dot(&grad[row..], &v[key..]) - delta)) * scale;
            add(&mut dq[row..], ds, &k[key..]);
            add(&mut dk[key..], ds, &q[row..]);
            add(&mut dv[key..], round(p), &grad[row..]);
        }
    }
    [(o, 0), (dq, 0), (dk, 1), (dv, 1)].map(|(values, like)| {
        Tensor::from_values(
            dtype,
            inputs[like].shape(),
            &values.into_iter().map(f64::from).collect::<Vec<_>>(),
        )
    })
}

#[rstest]
fn attention_and_each_gradient_tell_a_legal_kernel_from_a_faulty_one(
    #[values(F32, F16, Bf16)] dtype: DType,
) {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let inputs = [[1, 4, 70, 16], [1, 2, 67, 16], [1, 2, 67, 16], [1, 4, 70, 16]].map(|shape| {
        let values: Vec<_> =
            (0..shape.iter().product()).map(|_| rng.random_range(-2.0..2.0)).collect();
        Tensor::from_values(dtype, &shape, &values)
    });
    for fault in [Fault::None, Fault::CausalEdge, Fault::WrongHead] {
        for (number, result) in flash(&inputs, 0.25, fault).iter().enumerate() {
            let formula = Formula::new(["q", "k", "v", "grad"], |[q, k, v, grad]| {
                let attention =
                    Attention { q, k, v, visible: Visible::Causal, scale: 0.25, scales_q: false };
                [if number == 0 {
                    attention.output()
                } else {
                    attention.gradients(grad)[number - 1]
                }]
            });
            let assessment = Bounds::new(&formula, &inputs.each_ref(), precision(dtype, &[]))
                .unwrap()
                .assess(&[result], |_, _, _| None);
            assert_eq!(
                assessment.miss.is_none(),
                fault == Fault::None,
                "{fault:?}, result {number}"
            );
            assert!(fault != Fault::None || assessment.evidence() > 0.25, "{assessment:?}");
        }
    }
}
