//! One's-complement sums of any word size and byte order, from one set of totals.

/// The bytes of a stream, added up by their position modulo 4.
///
/// A sum of words is linear in their bytes, so these four totals give the RFC 1071 sum for 16- and
/// 32-bit words in either byte order, and a kernel needs to know neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByteSums {
    pub(super) totals: [u64; 4],
    pub(super) length: usize,
}

impl ByteSums {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        const EVERY_OTHER_BYTE: u64 = 0x00FF_00FF_00FF_00FF;
        let mut sums = Self { totals: [0; 4], length: bytes.len() };
        let (words, tail) = bytes.as_chunks::<8>();
        // The sum of 256 bytes fits a 16-bit lane, and the compiler vectorises plain sums of words.
        for group in words.chunks(256) {
            let words = group.iter().map(|word| u64::from_le_bytes(*word));
            let (even, odd) = words.fold((0, 0), |(even, odd), word| {
                (even + (word & EVERY_OTHER_BYTE), odd + (word >> 8 & EVERY_OTHER_BYTE))
            });
            for position in 0..8 {
                sums.totals[position % 4] +=
                    [even, odd][position % 2] >> (position / 2 * 16) & 0xFFFF;
            }
        }
        for (position, &byte) in tail.iter().enumerate() {
            sums.totals[position % 4] += u64::from(byte);
        }
        sums
    }

    /// Adds the sums of the bytes that follow.
    pub fn append(&mut self, next: Self) {
        for (position, total) in next.totals.into_iter().enumerate() {
            self.totals[(self.length + position) % 4] += total;
        }
        self.length += next.length;
    }

    /// The sums as if `bytes`, which lie at `offset`, were zeros.
    pub fn without(mut self, offset: usize, bytes: &[u8]) -> Self {
        for (position, &byte) in (offset..).zip(bytes) {
            self.totals[position % 4] -= u64::from(byte);
        }
        self
    }

    /// The complement of the end-around-carry sum of words of 2 or 4 bytes.
    pub fn ones_complement(self, word_bytes: usize, big_endian: bool) -> u64 {
        let weigh = |(position, total): (usize, u64)| {
            let place = position % word_bytes;
            u128::from(total) << (8 * if big_endian { word_bytes - 1 - place } else { place })
        };
        let mut sum: u128 = self.totals.into_iter().enumerate().map(weigh).sum();
        let bits = 8 * word_bytes;
        let ones = (1 << bits) - 1;
        while sum > ones {
            sum = (sum & ones) + (sum >> bits);
        }
        (sum ^ ones) as u64
    }
}
