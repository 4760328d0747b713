//! Tells whether the bytes after the end of a stream or a tar are harmless, or more data whose
//! start is damaged.
//!
//! A transfer may leave a line end, padding or a short message there, and these stray bytes are
//! ignored. Any sign of data makes the archive damaged, since ignoring data would be a silent loss.

use std::io::{self, BufReader, Read};

use itertools::Itertools;
use memchr::memmem;

use super::compressor::Compressor;

/// More bytes than this are taken for data. A run of one repeated byte is padding, and counts as
/// one.
const MOST_BYTES: usize = 16 << 10;

/// The signatures of the streams, archives and files that may have been appended.
const SIGNATURES: [&[u8]; 7] =
    [b"\x1F\x8B\x08", b"1AY&SY", b"7zXZ", b"\x28\xB5\x2F\xFD", b"PK\x03\x04", b"ustar", b"<?xml"];

/// Whether `rest` holds no data.
pub fn is_stray(rest: impl Read) -> io::Result<bool> {
    let bytes = BufReader::new(rest).bytes();
    let bytes: Vec<_> =
        bytes.process_results(|bytes| bytes.dedup().take(MOST_BYTES + 1).collect())?;
    Ok(bytes.len() <= MOST_BYTES
        && SIGNATURES.iter().all(|sign| memmem::find(&bytes, sign).is_none()))
}

/// As [`is_stray`], but `rest` must not look like a damaged stream of `compressor` either.
pub fn is_stray_after(compressor: Compressor, rest: &[u8]) -> bool {
    let magic = compressor.magic();
    let same = magic.iter().zip(rest).filter(|(ours, theirs)| ours == theirs).count();
    let starts_like_stream = magic.starts_with(rest) || 2 * same > magic.len();
    let ends_like_stream = match compressor {
        Compressor::Gzip => ends_with_own_length(rest),
        Compressor::Xz => rest.ends_with(b"YZ"),
        Compressor::Bzip2 | Compressor::Zstd => false,
    };
    !starts_like_stream && !ends_like_stream && is_stray(rest).unwrap_or(false)
}

/// Whether `rest` ends like a gzip stream: in a length that deflate could have packed into this
/// many bytes.
fn ends_with_own_length(rest: &[u8]) -> bool {
    const SMALLEST_STREAM: usize = 20;
    const BEST_RATIO: usize = 1032;
    let plausible = rest.len() / 4..=rest.len() * BEST_RATIO;
    let length = rest.last_chunk().map_or(0, |&length| u32::from_le_bytes(length) as usize);
    rest.len() >= SMALLEST_STREAM && plausible.contains(&length)
}
