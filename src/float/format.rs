//! One description of a binary format, and the one routine that rounds to it.

/// Which neighbour a value takes when a format cannot hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// The nearest; on a tie, the one whose last bit is 0.
    NearestEven,
    /// The nearest; on a tie, the one further from zero.
    NearestAway,
    /// The one nearer to zero: chopping.
    TowardZero,
    /// The lower one.
    Down,
}

/// An IEEE 754 style binary format no wider than f64, so that an `f64` holds each of its values.
///
/// ```
/// use ulpwise::float::Format;
///
/// assert_eq!(Format::F16.encode(1.0), 0x3c00);
/// assert_eq!(Format::BF16.round(257.0), 256.0);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// Width of the exponent field.
    pub exponent_bits: u32,
    /// Width of the fraction field, without the leading bit.
    pub fraction_bits: u32,
}

/// 2 to the power `exponent`, exactly, subnormals included; 0 or infinity outside the range of f64.
#[inline]
pub fn power_of_two(exponent: i32) -> f64 {
    match exponent {
        ..-1074 => 0.0,
        -1074..-1022 => f64::from_bits(1 << (exponent + 1074)),
        -1022..1024 => f64::from_bits(((exponent + 1023) as u64) << 52),
        _ => f64::INFINITY,
    }
}

/// The value of the lowest set bit of a finite `value`, or 0 if it has none.
#[inline]
pub(crate) fn quantum(value: f64) -> f64 {
    let bits = value.abs().to_bits();
    let higher =
        if bits & Format::F64.fraction_mask() == 0 { 0 } else { bits & bits.wrapping_sub(1) };
    value.abs() - f64::from_bits(higher)
}

/// Whether `value` is a power of two of either sign.
#[inline]
pub(crate) fn is_power_of_two(value: f64) -> bool {
    value.is_normal() && value.to_bits() & Format::F64.fraction_mask() == 0
}

impl Format {
    /// IEEE half precision.
    pub const F16: Self = Self { exponent_bits: 5, fraction_bits: 10 };
    /// bfloat16.
    pub const BF16: Self = Self { exponent_bits: 8, fraction_bits: 7 };
    /// TensorFloat-32. Its 19 bits are the top 19 of the f32 with the same value.
    pub const TF32: Self = Self { exponent_bits: 8, fraction_bits: 10 };
    /// IEEE single precision.
    pub const F32: Self = Self { exponent_bits: 8, fraction_bits: 23 };
    /// IEEE double precision.
    pub const F64: Self = Self { exponent_bits: 11, fraction_bits: 52 };

    /// `work` of this format, compiled once for each usual one so that its constants fold.
    #[inline(always)]
    pub(crate) fn specialised<T>(self, work: impl FnOnce(Self) -> T) -> T {
        match self {
            Self::F16 => work(Self::F16),
            Self::BF16 => work(Self::BF16),
            Self::F32 => work(Self::F32),
            other => work(other),
        }
    }

    /// The exponent of the largest finite value.
    pub const fn max_exponent(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// The exponent of the smallest normal value.
    pub const fn min_exponent(self) -> i32 {
        1 - self.max_exponent()
    }

    /// The sign bit alone, which is also the bits of -0.
    pub const fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The bits of the fraction field.
    pub const fn fraction_mask(self) -> u64 {
        (1 << self.fraction_bits) - 1
    }

    /// The bits of positive infinity.
    pub const fn infinity(self) -> u64 {
        ((1 << self.exponent_bits) - 1) << self.fraction_bits
    }

    /// The bits of the positive quiet NaN with no payload.
    pub const fn quiet_nan(self) -> u64 {
        self.infinity() | 1 << (self.fraction_bits - 1)
    }

    /// The largest relative error of rounding to nearest in the normal range: *u*.
    #[inline]
    pub fn unit_roundoff(self) -> f64 {
        power_of_two(-(self.fraction_bits as i32) - 1)
    }

    /// The smallest magnitude that rounds to an infinity.
    pub(crate) fn overflow_threshold(self) -> f64 {
        self.max_finite() + power_of_two(self.max_exponent()) * self.unit_roundoff()
    }

    /// The largest finite value.
    pub fn max_finite(self) -> f64 {
        self.decode(self.infinity() - 1)
    }

    /// The smallest positive normal value.
    #[inline]
    pub fn min_normal(self) -> f64 {
        power_of_two(self.min_exponent())
    }

    /// The smallest positive value.
    #[inline]
    pub fn min_subnormal(self) -> f64 {
        self.decode(1)
    }

    /// Whether `bits` are a NaN of either sign.
    pub const fn is_nan(self, bits: u64) -> bool {
        bits & !self.sign_bit() > self.infinity()
    }

    /// Whether `bits` are a nonzero value below the normal range.
    pub const fn is_subnormal(self, bits: u64) -> bool {
        bits & self.infinity() == 0 && bits & self.fraction_mask() != 0
    }

    /// `bits`, with a subnormal replaced by the zero of its sign.
    pub const fn flush(self, bits: u64) -> u64 {
        if self.is_subnormal(bits) { bits & self.sign_bit() } else { bits }
    }

    /// The exact value of `bits`. A NaN keeps its sign only.
    #[inline(always)]
    pub fn decode(self, bits: u64) -> f64 {
        if self == Self::F64 {
            return f64::from_bits(bits);
        }
        let magnitude = bits & (self.sign_bit() - 1);
        let rebias = ((1023 - self.max_exponent()) as u64) << 52;
        let normal =
            |magnitude: u64| f64::from_bits((magnitude << (52 - self.fraction_bits)) + rebias);
        let value = if magnitude > self.infinity() {
            f64::NAN
        } else if magnitude == self.infinity() {
            f64::INFINITY
        } else if magnitude <= self.fraction_mask() {
            normal(magnitude | 1 << self.fraction_bits) - self.min_normal()
        } else {
            normal(magnitude)
        };
        f64::from_bits(value.to_bits() | u64::from(bits & self.sign_bit() != 0) << 63)
    }

    /// The bits of `value`, rounded to nearest even.
    #[inline(always)]
    pub fn encode(self, value: f64) -> u64 {
        self.encode_with(value, Rounding::NearestEven)
    }

    /// The bits of `value`, rounded once as `rounding` says.
    #[inline(always)]
    pub fn encode_with(self, value: f64, rounding: Rounding) -> u64 {
        let bits = value.to_bits();
        if self == Self::F64 {
            return bits;
        }
        let negative = value.is_sign_negative();
        let sign = if negative { self.sign_bit() } else { 0 };
        if !value.is_finite() {
            return sign | if value.is_nan() { self.quiet_nan() } else { self.infinity() };
        }
        let field = (bits >> 52 & 0x7ff) as i32;
        let significand = bits & Self::F64.fraction_mask() | u64::from(field != 0) << 52;
        let exponent = field.max(1) - 1023;
        let kept_exponent = exponent.max(self.min_exponent());
        let dropped = (52 - self.fraction_bits + (kept_exponent - exponent) as u32).min(63);
        let kept = significand >> dropped;
        let (rest, half) = (significand & ((1 << dropped) - 1), 1 << (dropped - 1));
        let (away, saturates) = match rounding {
            Rounding::NearestEven => (rest + (kept & 1) > half, false),
            Rounding::NearestAway => (rest >= half, false),
            Rounding::TowardZero => (false, true),
            Rounding::Down => (negative && rest != 0, !negative),
        };
        // The leading bit of `kept` and any carry out of it land in the exponent field.
        let binade = ((kept_exponent - self.min_exponent()) as u64) << self.fraction_bits;
        sign | (binade + kept + u64::from(away)).min(self.infinity() - u64::from(saturates))
    }

    /// The value of this format nearest to `value`, ties to even.
    #[inline(always)]
    pub fn round(self, value: f64) -> f64 {
        self.decode(self.encode(value))
    }

    /// `value`, rounded once to this format as `rounding` says.
    #[inline]
    pub fn round_with(self, value: f64, rounding: Rounding) -> f64 {
        self.decode(self.encode_with(value, rounding))
    }

    /// The bits of `a + b`, correctly rounded to nearest even.
    ///
    /// Rounding first to f64 is harmless, since 53 bits are at least twice the narrower
    /// precision plus two (Figueroa, "When is double rounding innocuous?").
    #[inline]
    pub fn add(self, a: u64, b: u64) -> u64 {
        self.encode(self.decode(a) + self.decode(b))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
    use rstest::rstest;

    #[test]
    fn every_16_bit_pattern_decodes_as_the_half_crate_does() {
        for bits in 0..=u16::MAX {
            for (format, expected) in [
                (Format::F16, half::f16::from_bits(bits).to_f64()),
                (Format::BF16, half::bf16::from_bits(bits).to_f64()),
            ] {
                let got = format.decode(bits.into());
                assert_eq!(format.is_nan(bits.into()), expected.is_nan());
                assert!(got.to_bits() == expected.to_bits() || got.is_nan() && expected.is_nan());
            }
        }
    }

    #[rstest]
    fn every_gap_rounds_rightly_at_and_beside_its_middle(
        #[values(Format::F16, Format::BF16, Format::TF32)] format: Format,
    ) {
        for low in 0..format.infinity() - 1 {
            let (below, high) = (format.decode(low), low + 1);
            let middle = (below + format.decode(high)) / 2.0;
            assert_eq!(format.encode(below), low);
            assert_eq!(format.encode(middle.next_down()), low);
            assert_eq!(format.encode(middle), low + (low & 1));
            assert_eq!(format.encode(middle.next_up()), high);
            assert_eq!(format.encode_with(middle, Rounding::NearestAway), high);
            assert_eq!(format.encode_with(middle.next_down(), Rounding::NearestAway), low);
            assert_eq!(format.encode_with(middle.next_up(), Rounding::TowardZero), low);
            assert_eq!(format.encode_with(middle.next_up(), Rounding::Down), low);
            let negative = format.sign_bit();
            assert_eq!(format.encode_with(-below, Rounding::Down), negative | low);
            assert_eq!(format.encode_with(-below.next_up(), Rounding::Down), negative | high);
        }
    }

    #[test]
    fn f32_rounding_and_addition_match_the_processor() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..200_000 {
            let wide = rng.random_range(-2.0..2.0) * power_of_two(rng.random_range(-160..135));
            assert_eq!(Format::F32.encode(wide), u64::from((wide as f32).to_bits()));
            let (a, b) = (wide as f32, (wide * rng.random_range(-3.0..3.0)) as f32);
            let sum = Format::F32.add(a.to_bits().into(), b.to_bits().into());
            assert!(sum == u64::from((a + b).to_bits()) || (a + b).is_nan());
        }
    }

    #[rstest]
    #[case(65519.99, Rounding::NearestEven, 0x7bff)]
    #[case(65520.0, Rounding::NearestEven, 0x7c00)]
    #[case(1e300, Rounding::TowardZero, 0x7bff)]
    #[case(1e300, Rounding::Down, 0x7bff)]
    #[case(-1e300, Rounding::Down, 0xfc00)]
    #[case(f64::INFINITY, Rounding::TowardZero, 0x7c00)]
    #[case(-5e-324, Rounding::NearestEven, 0x8000)]
    #[case(-5e-324, Rounding::Down, 0x8001)]
    #[case(f64::NAN, Rounding::NearestEven, 0x7e00)]
    fn the_ends_of_f16(#[case] value: f64, #[case] rounding: Rounding, #[case] bits: u64) {
        assert_eq!(Format::F16.encode_with(value, rounding), bits);
        let expected = half::f16::from_bits(bits as u16).to_f64();
        assert_eq!(Format::F16.round_with(value, rounding).to_bits(), expected.to_bits());
    }

    #[test]
    fn limits_match_the_standard_library() {
        assert_eq!(Format::F32.max_finite(), f64::from(f32::MAX));
        assert_eq!(Format::F32.min_normal(), f64::from(f32::MIN_POSITIVE));
        assert_eq!(Format::F64.unit_roundoff(), f64::EPSILON / 2.0);
        assert_eq!(Format::F64.min_subnormal(), power_of_two(-1074));
        assert_eq!(Format::F16.flush(0x83ff), 0x8000);
        assert_eq!(Format::F16.flush(0x0400), 0x0400);
    }

    #[test]
    fn every_f16_pattern_is_subnormal_where_the_half_crate_says_so() {
        for bits in 0..=u16::MAX {
            let expected = half::f16::from_bits(bits).classify() == std::num::FpCategory::Subnormal;
            assert_eq!(Format::F16.is_subnormal(bits.into()), expected, "{bits:#x}");
        }
    }

    #[rstest]
    #[case(1, 0.5)]
    #[case(-1, 2.0)]
    fn powers_of_two_follow_the_processor_to_zero_and_to_infinity(
        #[case] step: i32,
        #[case] divisor: f64,
    ) {
        let mut expected = 1.0;
        for exponent in (0..1100).map(|steps| steps * step) {
            assert_eq!(power_of_two(exponent), expected, "2^{exponent}");
            expected /= divisor;
        }
    }
}
