//! Our own arithmetic rounds outwards: in 200 bits, every exact result of a primitive on values in
//! its operands' balls, moved by the whole of the allowed error, lies in its ball.

use super::super::arithmetic::{Arithmetic, row_of};
use super::super::block::Block;
use super::super::product::matmul;
use super::super::sum::Terms;
use super::*;
use crate::float::power_of_two;
use crate::policy::elementary::tests::{big, exact};
use crate::policy::elementary::{FUNCTIONS, Fast};
use dashu_float::FBig;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

struct Trials {
    rng: ChaCha8Rng,
    arithmetic: Arithmetic,
    /// The largest exponent of a ball's centre, and minus the smallest.
    reach: i32,
    held: usize,
}

fn size(value: &FBig) -> FBig {
    if *value < big(0.0) { -value } else { value.clone() }
}

fn exp(arithmetic: Arithmetic, mut ball: Ball) -> Ball {
    arithmetic.exp(std::slice::from_mut(&mut ball));
    ball
}

impl Trials {
    /// Runs `trial` on balls of ordinary size, and on balls from all the range of `dtype`.
    fn run(dtype: DType, count: usize, mut trial: impl FnMut(&mut Self)) {
        let arithmetic = Arithmetic::new(precision(dtype, &[]));
        let mut trials = Self { rng: ChaCha8Rng::seed_from_u64(1), arithmetic, reach: 0, held: 0 };
        for number in 0..count {
            trials.reach = if number % 4 == 0 { dtype.format().unwrap().max_exponent() } else { 3 };
            trial(&mut trials);
        }
        assert!(trials.held > count / 4, "only {} trials had a rule", trials.held);
    }

    /// A ball that is exact, narrow or wide, and one of its ends or a value between.
    fn ball(&mut self) -> (Ball, FBig) {
        let rng = &mut self.rng;
        let centre =
            rng.random_range(-1.0..1.0) * power_of_two(rng.random_range(-self.reach..self.reach));
        let width = [0.0, 1e-15, 1e-6, 2.0][rng.random_range(0..4)] * rng.random_range(-1.0..1.0);
        let ball = Ball::spanning(centre, centre + centre * width);
        (ball, big([ball.low, ball.high, ball.centre()][rng.random_range(0..3)]))
    }

    /// `units` times u.
    fn units(&self, units: f64) -> FBig {
        big(units) * big(self.arithmetic.unit)
    }

    #[track_caller]
    fn expect(&mut self, ball: Ball, legal: impl FnOnce(&Self) -> [FBig; 2]) {
        if ball.is_finite() {
            let [value, error] = legal(self);
            assert!(
                big(ball.low) <= &value - &error && value + error <= big(ball.high),
                "{ball:?}"
            );
            self.held += 1;
        }
    }
}

#[rstest]
fn arithmetic_encloses_every_legal_result(#[values(F32, F64)] dtype: DType) {
    Trials::run(dtype, 4000, |trials| {
        let ((a, x), (b, y), arithmetic) = (trials.ball(), trials.ball(), trials.arithmetic);
        trials.expect(arithmetic.add(a, b), |t| [&x + &y, t.units(2.0) * (size(&x) + size(&y))]);
        trials.expect(arithmetic.multiply(a, b), |t| [&x * &y, t.units(2.0) * size(&(&x * &y))]);
        trials.expect(arithmetic.square(a), |t| [&x * &x, t.units(2.0) * &x * &x]);
        trials.expect(arithmetic.divide(a, b), |t| [&x / &y, t.units(5.0) * size(&(&x / &y))]);
        trials.expect(arithmetic.rounded(a), |t| [x.clone(), t.units(1.0) * size(&x)]);
    });
}

#[rstest]
fn functions_enclose_every_legal_result(#[values(F32, F64)] dtype: DType) {
    for function in FUNCTIONS {
        Trials::run(dtype, 150, |trials| {
            // Past that, an exponential has an exponent that the multi-precision type cannot hold.
            trials.reach = trials.reach.min(10);
            let (ball, x) = trials.ball();
            let [ulps, units] = match function.fast {
                Fast::Usual(error) => error(x.to_f64().value().abs()),
                _ => [function.max_ulps, 0.0],
            };
            let legal = |t: &Trials| {
                let value = exact(function.name, &x);
                [value.clone(), t.units(2.0 * ulps) * size(&value) + t.units(units)]
            };
            trials.expect(trials.arithmetic.apply(function, ball), legal);
            if function.name == "exp" {
                trials.expect(exp(trials.arithmetic, ball), legal);
            }
        });
    }
}

#[rstest]
fn the_two_forms_of_exp_agree_at_the_ends(#[values(F32, F64)] dtype: DType) {
    let arithmetic = Arithmetic::new(precision(dtype, &[]));
    let exact = [f64::NEG_INFINITY, -1e9, 0.0, 89.0, 1e9, f64::INFINITY, f64::NAN].map(Ball::exact);
    for x in exact.into_iter().chain([Ball::NO_RULE, Ball::spanning(-1e9, 1e9)]) {
        let both = [exp(arithmetic, x), arithmetic.apply(row_of(Function::Exp), x)];
        assert_eq!(format!("{:?}", both[0]), format!("{:?}", both[1]));
    }
}

#[rstest]
fn sums_and_products_enclose_every_legal_result(#[values(F32, F64)] dtype: DType) {
    Trials::run(dtype, 400, |trials| {
        let (length, arithmetic) =
            ([1, 2, 3, 3, 40, 150][trials.rng.random_range(0..6)], trials.arithmetic);
        let [(a, x), (b, y)] =
            [(); 2].map(|()| (0..length).map(|_| trials.ball()).unzip::<_, _, Vec<_>, Vec<_>>());
        let legal = |terms: &[FBig], count: usize, trials: &Trials| {
            let total = |terms: Vec<FBig>| terms.into_iter().fold(big(0.0), |sum, term| sum + term);
            [
                total(terms.to_vec()),
                trials.units(2.0 * count as f64) * total(terms.iter().map(size).collect()),
            ]
        };
        let terms = Terms::of(&a);
        trials.expect(terms.sum(&arithmetic, 0.0), |t| legal(&x, length, t));
        trials.expect(terms.mean(&arithmetic, length), |t| {
            legal(&x, length, t).map(|part| part / big(length as f64))
        });
        let (a, b) = (
            Block { shape: vec![1, length], balls: a },
            Block { shape: vec![length, 1], balls: b },
        );
        let products: Vec<_> = x.iter().zip(&y).map(|(x, y)| x * y).collect();
        let count = length + if dtype == F32 { 16 } else { 0 };
        trials.expect(matmul(&a, &b, &[1, 1], &arithmetic)[0], |t| legal(&products, count, t));
    });
}
