//! The values of one row, for each class of values.
//!
//! Values are drawn as *levels*: whole numbers that count a dtype's values in the order of the
//! reduction, so that one generator serves both ends of the order, floats and integers.

use super::axis::Geometry;
use crate::call::Extreme;
use crate::check::Draw;
use crate::float::Format;
use crate::tensor::{DType, Tensor, bulk};
use rand::{Rng, RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};
use rayon::prelude::*;

/// A tensor of a given shape is filled on all cores, so many elements from each stream of random bits.
const PART: usize = 1 << 16;

/// The key of every NaN. In an integer tensor it is only the key of the best value.
pub(in crate::ops) const NAN_KEY: i64 = i64::MAX;

/// Gives each element's bits a key that is larger the nearer the element is to `extreme`.
///
/// Both zeros get one key, and so do the subnormals if they are `flushed`.
pub(in crate::ops) fn keys_of(
    dtype: DType,
    extreme: Extreme,
    flushed: bool,
) -> impl Fn(u64) -> i64 + Copy {
    let minimum = extreme == Extreme::Min;
    let float = dtype.format().map(|format| {
        let least = if flushed { format.fraction_mask() + 1 } else { 0 };
        (format.sign_bit(), format.infinity(), least)
    });
    move |bits| {
        let Some((sign, infinity, least)) = float else {
            // The complement reverses the order and, unlike negation, cannot overflow.
            return dtype.signed(bits) ^ -i64::from(minimum);
        };
        let magnitude = bits & !sign;
        let size = if magnitude < least { 0 } else { magnitude as i64 };
        let direction = 1 - 2 * i64::from((bits & sign != 0) != minimum);
        if magnitude > infinity { NAN_KEY } else { size * direction }
    }
}

/// Maps levels to bits. Level 0 is +0 for floats, and a higher level is a better value.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Scale {
    dtype: DType,
    format: Option<Format>,
    extreme: Extreme,
    /// The magnitudes next to zero that have no level: the subnormals.
    skipped: u64,
}

impl Scale {
    pub fn new(dtype: DType, extreme: Extreme) -> Self {
        let format = dtype.format();
        Self { dtype, format, extreme, skipped: format.map_or(0, Format::fraction_mask) }
    }

    /// The level of the best finite value. For floats, the next is an infinity.
    pub fn top(self) -> i64 {
        let largest = u64::MAX >> (65 - 8 * self.dtype.size());
        self.format.map_or(largest, |format| format.infinity() - 1 - self.skipped) as i64
    }

    /// The level of the worst finite value.
    fn bottom(self) -> i64 {
        -self.top() - i64::from(self.format.is_none())
    }

    #[inline]
    pub fn bits(self, level: i64) -> u64 {
        let minimum = self.extreme == Extreme::Min;
        match self.format {
            None => (level ^ -i64::from(minimum)) as u64 & u64::MAX >> (64 - 8 * self.dtype.size()),
            Some(_) if level == 0 => 0,
            Some(format) => {
                let sign = u64::from((level < 0) != minimum) * format.sign_bit();
                sign | (level.unsigned_abs() + self.skipped)
            }
        }
    }

    fn format(self) -> Format {
        self.format.expect("families of special values take floats only")
    }
}

/// A number below `2^bits` whose length in bits is spread evenly.
fn any_magnitude(rng: &mut ChaCha8Rng, bits: u32) -> u64 {
    rng.next_u64() >> 1 >> (63 - rng.random_range(0..=bits.min(63)))
}

/// The winner of a row, and how many levels below it the other elements reach.
#[derive(Clone, Copy)]
struct Band {
    winner: i64,
    depth: u64,
}

/// Fills the rows of one tensor.
pub(in crate::ops) struct Painter<'a> {
    pub rng: &'a mut ChaCha8Rng,
    scale: Scale,
    /// In half of all tensors the rows share a band, so that a tensor can be all negative or small.
    shared: Option<Band>,
    shares: bool,
    /// The place of the row among those of its tensor.
    pub number: usize,
}

impl<'a> Painter<'a> {
    pub fn new(rng: &'a mut ChaCha8Rng, scale: Scale) -> Self {
        Self { shares: rng.random(), rng, scale, shared: None, number: 0 }
    }

    pub fn dtype(&self) -> DType {
        self.scale.dtype
    }

    /// A finite level above the bottom: anywhere, or near a value where some conversion breaks.
    fn level(&mut self) -> i64 {
        const LANDMARKS: [f64; 8] =
            [0.0, 1.0, 1.0, 256.0, 65504.0, 16777216.0, 4294967296.0, 9007199254740992.0];
        let Scale { dtype, format, skipped, .. } = self.scale;
        let (top, bottom) = (self.scale.top(), self.scale.bottom());
        let landmark = match self.rng.random_range(0..12) {
            8 => top,
            9.. => return self.rng.random_range(bottom + 1..=top),
            at => dtype.encode(LANDMARKS[at]).saturating_sub(skipped) as i64,
        };
        let reach = format.map_or(4 * dtype.size() as u32, |format| format.fraction_bits + 2);
        let mut signed = |size: i64| if self.rng.random() { size } else { -size };
        let (landmark, direction) = (signed(landmark), signed(1));
        let distance = any_magnitude(self.rng, reach) as i64;
        landmark.saturating_add(direction * distance).clamp(bottom + 1, top)
    }

    fn band(&mut self, depth: impl Fn(&mut Self, i64) -> u64) -> Band {
        let band = self.shared.unwrap_or_else(|| {
            let winner = self.level();
            Band { winner, depth: depth(self, winner) }
        });
        self.shared = self.shares.then_some(band);
        band
    }

    /// A band that reaches the bottom, the winner's negation, or some way down.
    fn wide_band(&mut self) -> Band {
        self.band(|this, winner| match this.rng.random_range(0..4) {
            0 => u64::MAX,
            1 => winner.unsigned_abs().saturating_mul(2),
            2 => winner.unsigned_abs(),
            _ => any_magnitude(this.rng, 8 * this.scale.dtype.size() as u32),
        })
    }

    /// An index below `length`, often at an end, in a tile's tail or at a tile's edge.
    pub fn spot(&mut self, length: usize) -> usize {
        let (last, anywhere) = (length - 1, self.rng.random_range(0..length));
        let tile = 1 << self.rng.random_range(0..=length.ilog2());
        match self.rng.random_range(0..12) {
            0 => 0,
            1 | 2 => last,
            3 => last / tile * tile,
            4 => last - anywhere % tile,
            5 => anywhere / tile * tile,
            6 => (anywhere | (tile - 1)).min(last),
            7 => anywhere % tile,
            _ => anywhere,
        }
    }

    /// Calls `mark` with two or more indices, if the row is that long.
    ///
    /// Threads, waves, blocks and loop iterations each take some bits of an index. So two indices
    /// that differ in one bit meet in one stage of a reduction, whatever its blocking.
    fn tied_spots(&mut self, length: usize, mut mark: impl FnMut(&mut Self, usize)) {
        let first = self.spot(length);
        let bit = 1 << self.rng.random_range(0..=(length - 1).max(1).ilog2());
        let (low, step, count) = match self.rng.random_range(0..10) {
            0..5 if first | bit < length => (first & !bit, bit, 2),
            0..5 => (first.saturating_sub(bit), bit, 2),
            5 => (first % bit, bit, length),
            6 => (first.min(length.saturating_sub(2)), 1, length),
            7 => (0, (length - 1).max(1), 2),
            _ => {
                for _ in 0..self.rng.random_range(1..4) {
                    let other = self.spot(length);
                    mark(self, if other == first { (first + 1) % length } else { other });
                }
                (first, 1, 1)
            }
        };
        (low..length).step_by(step).take(count).for_each(|index| mark(self, index));
    }

    /// Fills `row` with values below the winner: at random, or rising, or falling.
    fn losers(&mut self, row: &mut [u64], scale: Scale, Band { winner, depth }: Band) {
        let depth = depth.clamp(1, winner.abs_diff(scale.bottom()));
        let below = |share: u64| {
            let drop = ((u128::from(share) * u128::from(depth)) >> 64) as u64;
            scale.bits((winner - 1).wrapping_sub_unsigned(drop))
        };
        let step = u64::MAX / row.len() as u64;
        match self.rng.random_range(0..16) {
            0 => row.iter_mut().zip(0..).for_each(|(bits, at)| *bits = below(at * step)),
            1 => row.iter_mut().zip(0..).for_each(|(bits, at)| *bits = below(!(at * step))),
            _ => {
                self.rng.fill(row);
                row.iter_mut().for_each(|bits| *bits = below(*bits));
            }
        }
    }

    /// One winner among losers. Returns its index.
    fn contest(&mut self, row: &mut [u64], scale: Scale, band: Band) -> usize {
        self.losers(row, scale, band);
        let spot = self.spot(row.len());
        row[spot] = scale.bits(band.winner);
        spot
    }

    pub fn unique(&mut self, row: &mut [u64]) {
        let band = self.wide_band();
        self.contest(row, self.scale, band);
    }

    /// Like [`Self::unique`], with the winner in the last thirty-second of the row.
    pub fn late(&mut self, row: &mut [u64]) {
        let band = self.wide_band();
        let (spot, length) = (self.contest(row, self.scale, band), row.len());
        row.swap(spot, length - 1 - self.spot(length.div_ceil(32)));
    }

    /// Rows of which two already show padding that can win and a tail that is left out. The first
    /// is all worse than zero, and the second ends with its winner. No winner comes first.
    pub fn at_the_ends(&mut self, row: &mut [u64]) {
        let (turn, last) = (self.number % 4, row.len() - 1);
        let size = self.rng.random_range(1..=self.scale.top() / 2);
        let band = Band { winner: if turn % 2 == 0 { -size } else { size }, depth: u64::MAX };
        let spot = self.contest(row, self.scale, band);
        let late = last - self.spot(row.len().div_ceil(32));
        row.swap(spot, [late, last, spot.max(last.min(1)), late][turn]);
    }

    pub fn close(&mut self, row: &mut [u64]) {
        let bits = 4 * self.scale.dtype.size() as u32;
        let band =
            self.band(|this, _| any_magnitude(this.rng, bits) >> this.rng.random_range(0..8));
        self.contest(row, self.scale, band);
    }

    fn tie(&mut self, row: &mut [u64], bits: u64) {
        self.tied_spots(row.len(), |_, index| row[index] = bits);
    }

    pub fn ties(&mut self, row: &mut [u64]) {
        let band = self.wide_band();
        self.losers(row, self.scale, band);
        self.tie(row, self.scale.bits(band.winner));
    }

    /// Rows of the values that reductions start from and pad with.
    pub fn limits(&mut self, row: &mut [u64]) {
        let scale = self.scale;
        let infinite = i64::from(scale.format.is_some() && self.rng.random());
        let (worst, best) = (scale.bottom() - infinite, scale.top() + infinite);
        row.fill(scale.bits(worst));
        match self.rng.random_range(0..6) {
            0 => row.fill(scale.bits(best)),
            1 => self.tie(row, scale.bits(best)),
            2 => self.tie(row, scale.bits(worst + 1)),
            _ => {}
        }
    }

    /// A NaN of either sign: the usual one, all ones, the smallest signalling one, or any.
    pub fn nan(&mut self) -> u64 {
        let format = self.scale.format();
        let any = self.rng.random_range(1..=format.fraction_mask());
        let payloads = [format.quiet_nan(), format.quiet_nan(), format.fraction_mask(), 1, any];
        format.infinity() | payloads[self.rng.random_range(0..payloads.len())] | self.zero()
    }

    /// A zero of either sign.
    pub fn zero(&mut self) -> u64 {
        u64::from(self.rng.random::<bool>()) * self.scale.format().sign_bit()
    }

    /// An infinity of either sign.
    pub fn infinity(&mut self) -> u64 {
        self.scale.format().infinity() | self.zero()
    }

    /// A subnormal of either sign.
    pub fn subnormal(&mut self) -> u64 {
        any_magnitude(self.rng, self.scale.format().fraction_bits).max(1) | self.zero()
    }

    /// The lowest or the highest finite value.
    pub fn limit(&mut self) -> u64 {
        self.scale.bits(if self.rng.random() { self.scale.top() } else { self.scale.bottom() })
    }

    /// Ordinary values, of which one, a few, half or all are replaced by a `special` one each.
    pub fn among_others(&mut self, row: &mut [u64], special: impl Fn(&mut Self) -> u64) {
        self.unique(row);
        match self.rng.random_range(0..8) {
            0 => row.iter_mut().for_each(|bits| *bits = special(self)),
            1 | 2 => (0..row.len())
                .for_each(|_| row[self.rng.random_range(0..row.len())] = special(self)),
            3..6 => self.tied_spots(row.len(), |this, index| row[index] = special(this)),
            _ => row[self.spot(row.len())] = special(self),
        }
    }

    pub fn nans(&mut self, row: &mut [u64]) {
        self.unique(row);
        match self.rng.random_range(0..8) {
            0 => {}
            1 | 2 => self.tied_spots(row.len(), |this, index| row[index] = this.nan()),
            _ => row[self.spot(row.len())] = self.nan(),
        }
    }

    pub fn infinities(&mut self, row: &mut [u64]) {
        let (scale, band) = (self.scale, self.wide_band());
        let spot = self.contest(row, scale, band);
        let (winner, worst) = (row[spot], scale.bits(scale.bottom() - 1));
        match self.rng.random_range(0..3) {
            0 => row.fill(worst),
            1 => self.tie(row, worst),
            _ => {}
        }
        row[spot] = match self.rng.random_range(0..4) {
            0 if row.iter().all(|&bits| bits == worst) => scale.bits(scale.bottom()),
            0 | 1 => winner,
            _ => {
                row[self.spot(row.len())] = scale.bits(scale.top());
                scale.bits(scale.top() + 1)
            }
        };
    }

    pub fn subnormals(&mut self, row: &mut [u64]) {
        let bits = self.scale.format().fraction_bits;
        let size = any_magnitude(self.rng, bits) as i64;
        let winner = *[size, size + 1, -size, 1 << bits].choose(self.rng).expect("not empty");
        let band = Band { winner, depth: any_magnitude(self.rng, bits + 1) };
        self.contest(row, Scale { skipped: 0, ..self.scale }, band);
    }

    pub fn signed_zeros(&mut self, row: &mut [u64]) {
        let (sign, depth) = (self.scale.format().sign_bit(), self.wide_band().depth);
        if self.rng.random_bool(0.2) {
            self.rng.fill(row);
            row.iter_mut().for_each(|bits| *bits &= sign);
            if self.rng.random() {
                row[self.spot(row.len())] = self.scale.bits(1);
            }
            return;
        }
        self.losers(row, self.scale, Band { winner: 0, depth });
        let mut zero = self.zero();
        self.tied_spots(row.len(), |_, index| {
            row[index] = zero;
            zero ^= sign;
        });
    }

    /// One class of values with a few members of the others thrown in.
    pub fn mixed(&mut self, row: &mut [u64]) {
        let classes = [Self::ties, Self::limits, Self::infinities, Self::signed_zeros];
        classes[self.rng.random_range(0..classes.len())](self, row);
        let format = self.scale.format();
        for _ in 0..self.rng.random_range(1..5) {
            let magnitudes = [0, 1, format.infinity() - 1, format.infinity(), self.nan()];
            row[self.spot(row.len())] = magnitudes[self.rng.random_range(0..5)] ^ self.zero();
        }
    }
}

/// What surrounds a view. Some of it would win if it were read.
#[derive(Clone, Copy)]
pub(in crate::ops) enum Guards {
    Finite,
    Infinite,
    Zeros,
    Nans,
}

/// Fills one row with a class of values.
pub(in crate::ops) type Paint = fn(&mut Painter<'_>, &mut [u64]);

/// An operand whose rows `paint` fills, for an operation that looks for the `extreme`.
pub(in crate::ops) fn painted(
    draw: &mut Draw<'_>,
    geometry: &Geometry,
    extreme: Extreme,
    paint: impl Fn(&mut Painter<'_>, &mut [u64]) + Sync,
    guards: Guards,
) -> Tensor {
    let (split, dtype) = (geometry.split(), draw.mode.dtype);
    let scale = Scale::new(dtype, extreme);
    let paint_rows = |painter: &mut Painter<'_>, first: usize, rows: &mut [u64]| {
        for (number, row) in (first..).zip(rows.chunks_mut(split.length)) {
            painter.number = number;
            paint(painter, row);
        }
    };
    let per_part = if draw.is_given() { PART.div_ceil(split.length) } else { split.rows() };
    let mut painter = Painter::new(&mut draw.rng, scale);
    let mut rows = bulk::zeros(split.rows() * split.length);
    let (first, others) = rows.split_at_mut(per_part.min(split.rows()) * split.length);
    paint_rows(&mut painter, 0, first);
    if !others.is_empty() {
        let seed = painter.rng.random();
        others.par_chunks_mut(first.len()).enumerate().for_each(|(part, rows)| {
            let mut rng = ChaCha8Rng::from_seed(seed);
            rng.set_stream(part as u64);
            paint_rows(&mut Painter { rng: &mut rng, ..painter }, (part + 1) * per_part, rows);
        });
    }
    let best = scale.bits(scale.top());
    let guards = match guards {
        Guards::Finite => [best, best, scale.bits(scale.top() - 1)],
        Guards::Infinite => [scale.bits(scale.top() + 1); 3],
        Guards::Zeros => [dtype.encode(-0.0), best, dtype.encode(-0.0)],
        Guards::Nans => [(); 3].map(|()| painter.nan()),
    };
    geometry.tensor(dtype.into(), &split.interleaved(rows), &guards)
}
