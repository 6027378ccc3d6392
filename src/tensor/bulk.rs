//! Buffers made, copied and compared on all cores once they are large.

use rayon::prelude::*;
use std::ops::Range;

/// One core is quicker on fewer bytes than this.
pub(crate) const SHARED_FROM: usize = 1 << 20;
const TASK_BYTES: usize = 1 << 18;
const BLOCK: usize = 1024;

/// `length` items, which `fill` writes block by block, given each block's start.
fn built<T: Copy + Default + Send>(length: usize, fill: impl Fn(usize, &mut [T]) + Sync) -> Vec<T> {
    let block = |number: usize| {
        let (mut block, start) = ([T::default(); BLOCK], number * BLOCK);
        fill(start, &mut block[..BLOCK.min(length - start)]);
        block
    };
    let blocks = (0..length.div_ceil(BLOCK)).into_par_iter();
    let blocks: Vec<_> =
        blocks.with_min_len(TASK_BYTES / size_of::<[T; BLOCK]>()).map(block).collect();
    let mut items = blocks.into_flattened();
    items.truncate(length);
    items
}

/// `length` items, of which `part` gives any stretch.
pub(crate) fn collected<T: Copy + Default + Send>(
    length: usize,
    part: impl Fn(Range<usize>) -> Vec<T> + Sync,
) -> Vec<T> {
    if length * size_of::<T>() < SHARED_FROM {
        return part(0..length);
    }
    built(length, |start, block| block.copy_from_slice(&part(start..start + block.len())))
}

/// `length` zeros.
pub(crate) fn zeros<T: Copy + Default + Send>(length: usize) -> Vec<T> {
    if length * size_of::<T>() < SHARED_FROM {
        return vec![T::default(); length];
    }
    // Not by blocks: those of a large type would overflow the stack as tasks nest.
    rayon::iter::repeat_n(T::default(), length).with_min_len(TASK_BYTES / size_of::<T>()).collect()
}

/// `pattern` again and again, up to `length` bytes.
pub(crate) fn repeated(pattern: &[u8], length: usize) -> Vec<u8> {
    if length < SHARED_FROM {
        let mut bytes = pattern.repeat(length.div_ceil(pattern.len()));
        bytes.truncate(length);
        return bytes;
    }
    let stock = pattern.repeat(BLOCK / pattern.len() + 2);
    built(length, |start, block| {
        block.copy_from_slice(&stock[start % pattern.len()..][..block.len()]);
    })
}

pub(crate) fn copied(bytes: &[u8]) -> Vec<u8> {
    if bytes.len() < SHARED_FROM {
        return bytes.to_vec();
    }
    built(bytes.len(), |start, block| block.copy_from_slice(&bytes[start..][..block.len()]))
}

/// Copies between buffers of one length.
pub(crate) fn copy(from: &[u8], to: &mut [u8]) {
    if from.len() < SHARED_FROM {
        return to.copy_from_slice(from);
    }
    let tasks = to.par_chunks_mut(TASK_BYTES).zip_eq(from.par_chunks(TASK_BYTES));
    tasks.for_each(|(to, from)| to.copy_from_slice(from));
}

pub(crate) fn equal(one: &[u8], other: &[u8]) -> bool {
    if one.len() < SHARED_FROM || one.len() != other.len() {
        return one == other;
    }
    one.par_chunks(TASK_BYTES).zip(other.par_chunks(TASK_BYTES)).all(|(one, other)| one == other)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    fn all_cores_give_what_one_gives(
        #[values(1, SHARED_FROM - 1, SHARED_FROM, SHARED_FROM + BLOCK + 5)] length: usize,
    ) {
        let expected: Vec<u8> = [3, 1, 4, 1, 5, 9].into_iter().cycle().take(length).collect();
        assert!(
            repeated(&expected[..6.min(length)], length) == expected
                && copied(&expected) == expected
        );
        assert!(collected(length, |part| expected[part].to_vec()) == expected);
        let mut other = zeros(length);
        assert!(other == vec![0; length]);
        copy(&expected, &mut other);
        assert!(other == expected && equal(&expected, &other) && !equal(&expected, &other[1..]));
        other[length - 1] ^= 1;
        assert!(!equal(&expected, &other));
    }
}
