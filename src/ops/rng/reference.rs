//! The values that a declared algorithm must give.

use super::drawn::Kind;
use crate::float::power_of_two;

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw), with word 0 of the key in the low half.
fn philox(counter: [u32; 4], key: u64) -> [u32; 4] {
    let halves = |wide: u64| [wide as u32, (wide >> 32) as u32];
    (0..10).fold(counter, |[a, b, c, d], round: u32| {
        let [key_0, key_1] = halves(key);
        let [low_a, high_a] = halves(0xd251_1f53 * u64::from(a));
        let [low_c, high_c] = halves(0xcd9e_8d57 * u64::from(c));
        [
            high_c ^ b ^ key_0.wrapping_add(round.wrapping_mul(0x9e37_79b9)),
            low_c,
            high_a ^ d ^ key_1.wrapping_add(round.wrapping_mul(0xbb67_ae85)),
            low_a,
        ]
    })
}

/// The bits of the `n` f32 values that cuRAND gives from `offset` on, after a seeding with `seed`.
///
/// Each four values are one block, and the blocks are dealt to 65,536 subsequences in turn.
pub(super) fn curand_answers(seed: u64, offset: usize, n: usize) -> Vec<u64> {
    const SUBSEQUENCES: usize = 1 << 16;
    let block = |index: usize| {
        philox([(index / SUBSEQUENCES) as u32, 0, (index % SUBSEQUENCES) as u32, 0], seed)
    };
    let step = power_of_two(-32) as f32;
    let words = (offset / 4..).flat_map(block).skip(offset % 4).take(n);
    words.map(|word| (word as f32 * step + step / 2.0).to_bits().into()).collect()
}

/// The bits of the `n` values of draw `number` (from 0) after a seeding with `seed`.
pub(super) fn answers(seed: u64, number: u64, kind: Kind, n: usize) -> Vec<u64> {
    let block = |index: usize, attempt: u32| {
        philox([index as u32, attempt, number as u32, (number >> 32) as u32], seed)
    };
    let wide = |at: usize, attempt: u32| {
        let words = &block(at / 2, attempt)[at % 2 * 2..];
        u64::from(words[0]) << 32 | u64::from(words[1])
    };
    match kind {
        Kind::Uniform(dtype) => {
            let precision = dtype.format().map_or(0, |format| format.fraction_bits + 1);
            let value = |word: u64| {
                dtype.encode((word >> (64 - precision)) as f64 * power_of_two(-(precision as i32)))
            };
            if precision > 32 {
                return (0..n).map(|at| value(wide(at, 0))).collect();
            }
            let words = (0..).flat_map(|index| block(index, 0)).take(n);
            words.map(|word| value(u64::from(word) << 32)).collect()
        }
        Kind::Randint(high) => {
            let attempts =
                |at| (0..).map(move |attempt| wide(at, attempt) % high.next_power_of_two());
            (0..n).filter_map(|at| attempts(at).find(|&value| value < high)).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tensor::DType;
    use rstest::rstest;

    /// From Random123's `kat_vectors`.
    #[rstest]
    #[case([0; 4], 0, [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8])]
    #[case([u32::MAX; 4], u64::MAX, [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd])]
    #[case(
        [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344],
        0x299f31d0_a4093822,
        [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
    )]
    fn known_answers(#[case] counter: [u32; 4], #[case] key: u64, #[case] words: [u32; 4]) {
        assert_eq!(philox(counter, key), words);
    }

    #[rstest]
    #[case(Kind::Uniform(DType::Bf16), [0x3ecc, 0x3f61])]
    #[case(Kind::Uniform(DType::F32), [0x3ecc_4fd0, 0x3f61_69c5])]
    #[case(Kind::Uniform(DType::F64), [0x3fd9_89fa_3578_5a70, 0x3fe7_8af5_8993_601b])]
    #[case(Kind::Randint(1 << 40), [0xd5_e169_c58d, 0x4c_9b00_dbd8])]
    fn the_first_values_of_seed_0_come_from_the_first_answer(
        #[case] kind: Kind,
        #[case] bits: [u64; 2],
    ) {
        assert_eq!(answers(0, 0, kind, 2), bits);
    }

    #[test]
    fn curand_rounds_whole_words_and_goes_on_where_it_stopped() {
        assert_eq!(curand_answers(0, 0, 2), [0x3ecc_4fd2, 0x3f61_69c6]);
        assert_eq!(curand_answers(7, 3, 6), curand_answers(7, 0, 9)[3..]);
    }
}
