//! Each kernel that runs here. The last is crc32fast followed by a vectorised sum.

use std::hint::black_box;
use std::time::Instant;

use ranlake_unpack::{ByteSums, Kernel};

pub fn run() {
    const TOTAL: usize = 1 << 30;
    let mut bytes = vec![0; TOTAL];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    for (place, length, block) in [
        ("in cache", 16 << 10, 16 << 10),
        ("out of cache", TOTAL, 16 << 10),
        ("out of cache, whole", TOTAL, TOTAL),
    ] {
        let mut answers = Vec::new();
        for kernel in Kernel::available() {
            let pass = || {
                let (start, mut crc, mut sums) = (Instant::now(), 0, ByteSums::default());
                for _ in 0..TOTAL / length {
                    bytes[..length]
                        .chunks(block)
                        .for_each(|block| kernel.advance(&mut crc, &mut sums, black_box(block)));
                }
                (start.elapsed(), (crc, sums.ones_complement(2, true)))
            };
            let (elapsed, answer) = (0..5).map(|_| pass()).min().unwrap();
            println!(
                "{place:<20} {:<26} {:>6.1} GB/s",
                kernel.name,
                TOTAL as f64 / elapsed.as_secs_f64() / 1e9
            );
            answers.push(answer);
        }
        assert!(answers.iter().all(|answer| *answer == answers[0]));
    }
}
