//! Every kernel that this processor has, against versions too simple to be wrong.

use super::{ByteSums, Kernel};

fn naive_crc(bytes: &[u8]) -> u32 {
    !bytes.iter().fold(!0u32, |crc, &byte| {
        (0..8).fold(crc ^ u32::from(byte), |crc, _| (crc >> 1) ^ ((crc & 1) * 0xEDB8_8320))
    })
}

fn naive_sum(bytes: &[u8], word_bytes: usize, big_endian: bool) -> u64 {
    let ones = (1u64 << (8 * word_bytes)) - 1;
    let mut sum = 0;
    for word in bytes.chunks(word_bytes) {
        let mut word = word.to_vec();
        word.resize(word_bytes, 0);
        if !big_endian {
            word.reverse();
        }
        sum += word.iter().fold(0, |value, &byte| value << 8 | u64::from(byte));
        if sum > ones {
            sum -= ones;
        }
    }
    sum ^ ones
}

const WORDS: [(usize, bool); 4] = [(2, true), (2, false), (4, true), (4, false)];

/// Feeds `bytes` in two pieces, for each of the `splits`.
fn check(bytes: &[u8], splits: impl Iterator<Item = usize> + Clone) {
    let expected = (naive_crc(bytes), WORDS.map(|(size, big)| naive_sum(bytes, size, big)));
    for kernel in Kernel::available() {
        for split in splits.clone() {
            let (mut crc, mut sums) = (0, ByteSums::default());
            kernel.advance(&mut crc, &mut sums, &bytes[..split]);
            kernel.advance(&mut crc, &mut sums, &bytes[split..]);
            let found = (crc, WORDS.map(|(size, big)| sums.ones_complement(size, big)));
            assert_eq!(found, expected, "{}: {} bytes, split at {split}", kernel.name, bytes.len());
        }
    }
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[test]
fn the_example_of_rfc_1071() {
    let sums = ByteSums::from_bytes(&[0x00, 0x01, 0xF2, 0x03, 0xF4, 0xF5, 0xF6, 0xF7]);
    assert_eq!(sums.ones_complement(2, true), 0xFFFF ^ 0xDDF2);
}

#[test]
fn every_length() {
    let bytes = noise(1, 1600);
    (0..=bytes.len()).for_each(|length| check(&bytes[..length], 0..1));
}

#[test]
fn every_alignment() {
    let bytes = noise(2, 2200);
    (0..64).for_each(|start| check(&bytes[start..start + 2100], 0..1));
}

#[test]
fn every_split_point() {
    check(&noise(3, 2400), 0..=2400);
}

#[test]
fn lanes_filled_with_the_largest_and_smallest_bytes() {
    check(&[0xFF; 70_001], [0, 1, 32_768].into_iter());
    check(&[0; 70_001], 0..1);
}

#[test]
fn long_random_input() {
    let mut rng = fastrand::Rng::with_seed(4);
    for seed in 0..12 {
        let bytes = noise(seed, rng.usize(1..100_000));
        check(&bytes, std::iter::once(rng.usize(..bytes.len())));
    }
}

#[test]
fn a_part_can_be_read_as_zero_wherever_it_lies() {
    let bytes = noise(5, 41);
    for offset in 0..=37 {
        let mut zeroed = bytes.clone();
        zeroed[offset..offset + 4].fill(0);
        let without = ByteSums::from_bytes(&bytes).without(offset, &bytes[offset..offset + 4]);
        assert_eq!(without, ByteSums::from_bytes(&zeroed));
    }
}
