//! The 8-bit formats: those of the Open Compute Project (OCP), and the `fnuz` ones of AMD's MI300.

use super::format::{Format, power_of_two};
use std::sync::LazyLock;

const SIGN: u64 = 0x80;

/// Which bit patterns are no ordinary numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Specials {
    /// The largest exponent holds the infinities and the NaNs, as in IEEE 754.
    Ieee,
    /// There is no infinity, and the largest magnitude is the NaN.
    AllOnesNan,
    /// There is no infinity, and the pattern of -0 is the only NaN.
    NegativeZeroNan,
}

/// An 8-bit floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fp8 {
    pub fraction_bits: u32,
    bias: i32,
    specials: Specials,
}

impl Fp8 {
    pub const E4M3: Self = Self { fraction_bits: 3, bias: 7, specials: Specials::AllOnesNan };
    pub const E5M2: Self = Self { fraction_bits: 2, bias: 15, specials: Specials::Ieee };
    pub const E4M3FNUZ: Self = Self { bias: 8, specials: Specials::NegativeZeroNan, ..Self::E4M3 };
    pub const E5M2FNUZ: Self = Self { bias: 16, specials: Specials::NegativeZeroNan, ..Self::E5M2 };

    /// A format with the same fraction and a far wider range, and the factor that takes a value of
    /// this format to the one with the same magnitude bits there. That format does the rounding.
    #[inline(always)]
    fn unbounded(self) -> (Format, f64) {
        let format = Format { exponent_bits: 8, fraction_bits: self.fraction_bits };
        (format, power_of_two(self.bias - format.max_exponent()))
    }

    /// The bits of the largest finite value.
    pub const fn max_bits(self) -> u64 {
        match self.specials {
            Specials::Ieee => 0x7f - (1 << self.fraction_bits),
            Specials::AllOnesNan => 0x7e,
            Specials::NegativeZeroNan => 0x7f,
        }
    }

    /// The exponent of the smallest normal value.
    pub const fn min_exponent(self) -> i32 {
        1 - self.bias
    }

    /// The exponent of the largest finite value.
    pub const fn max_exponent(self) -> i32 {
        (self.max_bits() >> self.fraction_bits) as i32 - self.bias
    }

    /// The bits of every infinity and NaN.
    pub fn non_finite(self) -> Vec<u64> {
        (0..2 * SIGN).filter(|&bits| !self.decode(bits).is_finite()).collect()
    }

    /// The exact value of `bits`.
    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        self.values()[usize::from(bits as u8)]
    }

    fn value_of(self, bits: u64) -> f64 {
        let ((format, factor), magnitude) = (self.unbounded(), bits & (SIGN - 1));
        let size = match self.specials {
            Specials::NegativeZeroNan if bits == SIGN => f64::NAN,
            _ if magnitude <= self.max_bits() => format.decode(magnitude) / factor,
            Specials::Ieee if magnitude == self.max_bits() + 1 => f64::INFINITY,
            _ => f64::NAN,
        };
        if bits & SIGN == 0 { size } else { -size }
    }

    /// The value of each bit pattern.
    #[inline]
    pub fn values(self) -> &'static [f64; 256] {
        const ALL: [Fp8; 4] = [Fp8::E4M3, Fp8::E5M2, Fp8::E4M3FNUZ, Fp8::E5M2FNUZ];
        static VALUES: LazyLock<[[f64; 256]; 4]> = LazyLock::new(|| {
            ALL.map(|format| std::array::from_fn(|bits| format.value_of(bits as u64)))
        });
        &VALUES[ALL.iter().position(|&format| format == self).expect("there is no other format")]
    }

    /// The bits of `value`, rounded to nearest even. An overflow gives the infinity, or else a NaN.
    #[inline(always)]
    pub fn encode(self, value: f64) -> u64 {
        let (format, factor) = self.unbounded();
        let magnitude = format.encode(value.abs() * factor);
        let sign = if value.is_sign_negative() { SIGN } else { 0 };
        match self.specials {
            Specials::NegativeZeroNan if magnitude > self.max_bits() => SIGN,
            Specials::NegativeZeroNan if magnitude == 0 => 0,
            _ if value.is_nan() => sign | 0x7f,
            _ => sign | magnitude.min(self.max_bits() + 1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(Fp8::E4M3, 448.0, -9, [0x7f, 0xff].into())]
    #[case(Fp8::E5M2, 57344.0, -16, [0x7d, 0x7e, 0x7f, 0xfd, 0xfe, 0xff].into())]
    #[case(Fp8::E4M3FNUZ, 240.0, -10, [0x80].into())]
    #[case(Fp8::E5M2FNUZ, 57344.0, -17, [0x80].into())]
    fn the_ends_and_the_nans_are_the_published_ones(
        #[case] format: Fp8,
        #[case] largest: f64,
        #[case] lowest_exponent: i32,
        #[case] nans: Vec<u64>,
    ) {
        assert_eq!(format.decode(format.max_bits()), largest);
        assert_eq!(format.decode(1), power_of_two(lowest_exponent));
        assert_eq!(Vec::from_iter((0..256).filter(|&bits| format.decode(bits).is_nan())), nans);
    }

    #[test]
    fn e5m2_is_the_high_byte_of_f16() {
        for bits in 0..256 {
            let (got, half) = (Fp8::E5M2.decode(bits), half::f16::from_bits((bits << 8) as u16));
            assert!(got.to_bits() == half.to_f64().to_bits() || got.is_nan() && half.is_nan());
        }
    }

    #[rstest]
    fn every_gap_rounds_rightly_at_and_beside_its_middle(
        #[values(Fp8::E4M3, Fp8::E5M2, Fp8::E4M3FNUZ, Fp8::E5M2FNUZ)] format: Fp8,
    ) {
        for low in 0..format.max_bits() {
            let middle = (format.decode(low) + format.decode(low + 1)) / 2.0;
            let rounded = [middle.next_down(), middle, middle.next_up()].map(|x| format.encode(x));
            assert_eq!(rounded, [low, low + low % 2, low + 1]);
            assert_eq!(format.encode(-middle.next_up()), SIGN | (low + 1));
        }
    }

    #[rstest]
    #[case(Fp8::E4M3, 464.0, 0x7e)]
    #[case(Fp8::E4M3, -464.1, 0xff)]
    #[case(Fp8::E4M3, -1e-300, 0x80)]
    #[case(Fp8::E5M2, 61440.0, 0x7c)]
    #[case(Fp8::E5M2, f64::NAN, 0x7f)]
    #[case(Fp8::E4M3FNUZ, 248.0, 0x80)]
    #[case(Fp8::E4M3FNUZ, -1e-300, 0)]
    #[case(Fp8::E5M2FNUZ, f64::NEG_INFINITY, 0x80)]
    fn beyond_the_ends(#[case] format: Fp8, #[case] value: f64, #[case] bits: u64) {
        assert_eq!(format.encode(value), bits);
    }
}
