//! The fused loop, written once for every vector width.
//!
//! ```text
//! folds = the first four vectors, with the CRC so far mixed into the first
//! for each later vector v, taking the folds in turn:
//!     fold  = fold * x^(bits in four vectors) mod P  xor  v      (carry-less)
//!     words = words + v                                          (16-bit lanes, wrapping)
//!     highs = highs + (v >> 8)
//! crc = CRC-32 of the folds, then of the bytes left over
//! ```
//!
//! Folding shortens a message without changing its remainder, so crc32fast can finish the job.
//!
//! The lanes are emptied every 256 vectors. By then a lane's high bytes add up to at most
//! 256 * 255, which fits, and so do its low bytes: `words - (highs << 8)` gives them back exactly,
//! however often `words` wrapped.

use super::{ByteSums, crc32, two_passes};

/// A SIMD register.
///
/// # Safety
///
/// Every method needs the processor features of the implementing type.
pub(super) trait Vector: Copy {
    /// At most [`WIDEST`], and a multiple of 16.
    const BYTES: usize;

    /// Reads the start of `bytes`, which must hold [`Self::BYTES`].
    unsafe fn load(bytes: &[u8]) -> Self;
    /// Writes the start of `bytes`, which must hold [`Self::BYTES`].
    unsafe fn store(self, bytes: &mut [u8]);
    /// A vector with `low` and `high` as the two halves of every 128-bit lane.
    unsafe fn pairs(low: u64, high: u64) -> Self;
    unsafe fn xor(self, other: Self) -> Self;
    /// In each 128-bit lane: `low * keys.low ^ high * keys.high`, carry-less.
    unsafe fn multiply(self, keys: Self) -> Self;
    unsafe fn add_words(self, other: Self) -> Self;
    unsafe fn high_bytes(self) -> Self;
}

const WIDEST: usize = 64;
const FOLDS: usize = 4;
const VECTORS_PER_LANE_FILL: usize = 256;

/// `x^power mod P`, bit-reflected and shifted as the carry-less product needs it.
const fn key(power: usize) -> u64 {
    const REFLECTED_POLYNOMIAL: u32 = 0xEDB8_8320;
    let (mut remainder, mut done) = (1u32 << 31, 0);
    while done < power {
        remainder = (remainder >> 1) ^ ((remainder & 1) * REFLECTED_POLYNOMIAL);
        done += 1;
    }
    (remainder as u64) << 1
}

/// Continues `crc` over `bytes`, and returns it with the sums of those bytes.
///
/// # Safety
///
/// The processor must have the features of `V`.
#[inline(always)]
pub(super) unsafe fn pass<V: Vector>(crc: u32, bytes: &[u8]) -> (u32, ByteSums) {
    let stride = FOLDS * V::BYTES;
    if bytes.len() < 4 * stride {
        return two_passes(crc, bytes);
    }
    let (body, tail) = bytes.split_at(bytes.len() / stride * stride);
    let mut sums = ByteSums { totals: [0; 4], length: body.len() };
    let mut folded = [0; FOLDS * WIDEST];
    folded[..4].copy_from_slice(&(!crc).to_le_bytes());

    // SAFETY: the caller vouches for the features. Every slice given to `load` or `store` is a
    // chunk of exactly `V::BYTES`, or an array of at least `WIDEST` bytes.
    unsafe {
        let keys = V::pairs(
            const { key(8 * FOLDS * V::BYTES + 32) },
            const { key(8 * FOLDS * V::BYTES - 32) },
        );
        let zero = V::pairs(0, 0);
        let mut folds = [zero; FOLDS];
        let mut carried = V::load(&folded);
        for group in body.chunks(VECTORS_PER_LANE_FILL * V::BYTES) {
            let (mut words, mut highs) = (zero, zero);
            for round in group.chunks_exact(stride) {
                for (fold, vector) in folds.iter_mut().zip(round.chunks_exact(V::BYTES)) {
                    let vector = V::load(vector);
                    *fold = fold.multiply(keys).xor(vector);
                    words = words.add_words(vector);
                    highs = highs.add_words(vector.high_bytes());
                }
                folds[0] = folds[0].xor(std::mem::replace(&mut carried, zero));
            }
            let (mut word_lanes, mut high_lanes) = ([0; WIDEST], [0; WIDEST]);
            words.store(&mut word_lanes);
            highs.store(&mut high_lanes);
            empty_lanes(&word_lanes[..V::BYTES], &high_lanes[..V::BYTES], &mut sums.totals);
        }
        for (fold, place) in folds.into_iter().zip(folded.chunks_exact_mut(V::BYTES)) {
            fold.store(place);
        }
    }

    sums.append(ByteSums::from_bytes(tail));
    // The CRC so far is already mixed into the folds, so start from a zero register. crc32fast
    // inverts its initial value, hence `!0`.
    (crc32(crc32(!0, &folded[..stride]), tail), sums)
}

#[inline(always)]
fn empty_lanes(words: &[u8], highs: &[u8], totals: &mut [u64; 4]) {
    let lanes = words.as_chunks().0.iter().zip(highs.as_chunks().0);
    for (lane, (&word, &high)) in lanes.enumerate() {
        let (word, high) = (u16::from_le_bytes(word), u16::from_le_bytes(high));
        totals[lane % 2 * 2] += u64::from(word.wrapping_sub(high << 8));
        totals[lane % 2 * 2 + 1] += u64::from(high);
    }
}
