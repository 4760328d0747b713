//! The compressors of whole files, and how their streams start.

use ranlake_base::verdict::{Fault, Reason};

use super::decompressor::Decompressor;
use super::inflated::Inflated;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compressor {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Compressor {
    /// The compressor whose signature `bytes` start with.
    pub fn detect(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            // Text may start with `BZh` too, so the signature of a block, or of the stream's end,
            // must follow.
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, ..]
            | [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, 0x45, ..] => Some(Self::Bzip2),
            [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // The second pattern is a skippable frame, with which `pzstd` starts.
            [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// The bytes with which nearly all streams of this compressor start.
    pub fn magic(self) -> &'static [u8] {
        match self {
            Self::Gzip => b"\x1F\x8B\x08",
            Self::Bzip2 => b"BZh91AY&SY",
            Self::Xz => b"\xFD7zXZ\0",
            Self::Zstd => b"\x28\xB5\x2F\xFD",
        }
    }

    /// A decompressor for the stream that `input` starts with. Advances `input` past a gzip header,
    /// which the decompressor does not read. It may hold up to `room` bytes.
    pub fn start(self, input: &mut &[u8], room: usize) -> Result<Decompressor, Fault> {
        match self {
            Self::Gzip => {
                *input = after_gzip_header(input)?;
                // A gzip file ends with its length. Only the slower inflater tells what is damaged.
                let length = input.last_chunk().map(|&length| u32::from_le_bytes(length) as usize);
                let fits = input.len() < room && length.is_some_and(|length| length <= room);
                let whole = fits.then(|| Inflated::new(input, room)).flatten();
                Ok(whole.map_or_else(Decompressor::deflate, |all| Decompressor::Inflated(all, 0)))
            }
            Self::Bzip2 => Ok(Decompressor::bzip2()),
            Self::Xz => Decompressor::xz(),
            Self::Zstd => Decompressor::zstd(),
        }
    }
}

/// Skips the header of RFC 1952. flate2 parses one only when it makes a new inflater, and inflaters
/// are reused here.
fn after_gzip_header(input: &[u8]) -> Result<&[u8], Fault> {
    const CRC: u8 = 2;
    const EXTRA: u8 = 4;
    const NAME: u8 = 8;
    const COMMENT: u8 = 16;
    let cut_short = || Reason::Truncated.because("it ends inside a gzip header");
    let (&[_, _, method, flags, ..], mut rest) =
        input.split_first_chunk::<10>().ok_or_else(cut_short)?;
    if method != 8 || flags >= 2 * COMMENT {
        return Err(Reason::BadArchive.because("what should be a gzip header is not one"));
    }
    for field in [EXTRA, NAME, COMMENT, CRC].into_iter().filter(|field| flags & field != 0) {
        let length = match field {
            EXTRA => rest.first_chunk().map(|&length| 2 + usize::from(u16::from_le_bytes(length))),
            CRC => Some(2),
            _ => memchr::memchr(0, rest).map(|end| end + 1),
        };
        rest = length.and_then(|length| rest.get(length..)).ok_or_else(cut_short)?;
    }
    Ok(rest)
}
