//! An exponential that vectorises, and is all but correctly rounded.

use super::wide::DoubleDouble;
use std::array::from_fn;
use std::f64::consts::{LN_2, LOG2_E};
use std::iter::successors;
use std::sync::LazyLock;

/// The steps into which each binade is divided.
const STEPS: usize = 1024;
/// What f64 drops of ln 2.
const LN_2_LOW: f64 = 2.319_046_813_846_299_6e-17;
/// 2^(1/1024).
const STEP: DoubleDouble =
    DoubleDouble { high: 1.000_677_130_693_066_4, low: -5.115_123_297_685_667_6e-17 };

/// The powers of [`STEP`], as their high and their low parts.
pub(crate) struct Exp([[f64; STEPS]; 2]);

impl Exp {
    pub fn get() -> &'static Self {
        static POWERS: LazyLock<Exp> = LazyLock::new(|| {
            let powers = successors(Some(DoubleDouble::from(1.0)), |&power| Some(power * STEP));
            let powers = Vec::from_iter(powers.take(STEPS));
            Exp([from_fn(|step| powers[step].high), from_fn(|step| powers[step].low)])
        });
        &POWERS
    }

    /// e^x to within 2^-53 + 2^-62 of itself, plus 2^-1042.
    ///
    /// It is a power of the table times e^rest, with |rest| below 2^-11.5. So each of the four
    /// errors before the last rounding is at most 2^-64.5 of the result.
    #[inline(always)]
    pub fn of(&self, x: f64) -> f64 {
        /// A sum with this is rounded to an integer, which its last bits then hold.
        const SHIFT: f64 = (3_u64 << 51) as f64;
        // Leaving out what underflows altogether keeps slow subnormals away.
        let (underflows, overflows) = (x < -723.0, x > 710.0);
        let x = if underflows | overflows { 0.0 } else { x };
        let shifted = x.mul_add(LOG2_E * STEPS as f64, SHIFT);
        let binades = (SHIFT - shifted) / STEPS as f64;
        let rest = binades.mul_add(LN_2_LOW, binades.mul_add(LN_2, x));
        let series =
            rest.mul_add(1.0 / 120.0, 1.0 / 24.0).mul_add(rest, 1.0 / 6.0).mul_add(rest, 0.5);
        let growth = series.mul_add(rest * rest, rest);
        let steps = shifted.to_bits().wrapping_sub(SHIFT.to_bits()) as i64;
        let (high, low) = (self.0[0][steps as usize % STEPS], self.0[1][steps as usize % STEPS]);
        // In two halves, since the power of two may lie beyond the range.
        let exponent = steps >> STEPS.ilog2();
        let power = |exponent: i64| f64::from_bits((exponent.wrapping_add(1023) as u64) << 52);
        let value = (high + high.mul_add(growth, low))
            * power(exponent >> 1)
            * power(exponent - (exponent >> 1));
        let value = if underflows { 0.0 } else { value };
        if overflows { f64::INFINITY } else { value }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::float::power_of_two;
    use dashu_float::FBig;
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

    #[test]
    fn it_keeps_its_stated_error() {
        let big = |value: f64| <FBig>::try_from(value).unwrap().with_precision(100).value();
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for trial in 0..30_000 {
            let x =
                rng.random_range(-750.0..709.7) * power_of_two(rng.random_range(-20..20).min(0));
            let got = Exp::get().of(x);
            // Where it is correctly rounded, it is within 2^-53.
            if got != pxfm::f_exp(x) || trial < 200 {
                let exact = big(x).exp();
                let limit =
                    &exact * big(power_of_two(-53) + power_of_two(-62)) + big(power_of_two(-1042));
                assert!(&exact - &limit <= big(got) && big(got) <= exact + limit, "{x}");
            }
        }
    }

    #[test]
    fn the_ends_follow_annex_f() {
        let inputs = [f64::NEG_INFINITY, -1e300, 0.0, 709.79, 1e300, f64::INFINITY];
        let infinite = f64::INFINITY;
        assert_eq!(inputs.map(|x| Exp::get().of(x)), [0.0, 0.0, 1.0, infinite, infinite, infinite]);
        assert!(Exp::get().of(f64::NAN).is_nan());
    }
}
