//! The checksums of files and records.

use std::ops::Range;

use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{Algorithm, Binary, ByteOrder, Checksum, Covers, Part, Scalar};
use ranlake_unpack::ByteSums;

/// Verifies a file's checksum. `None` if the spec has none. `sums` must cover all of `bytes`, and
/// save a second pass over them.
pub fn verify_file(
    binary: &Binary,
    bytes: &[u8],
    sums: ByteSums,
    body: Range<usize>,
) -> Option<Result<(), Fault>> {
    verify(binary.checksum?, [&binary.header, &binary.trailer], bytes, body, || sums)
}

pub fn verify_record(
    binary: &Binary,
    bytes: &[u8],
    payload: Range<usize>,
) -> Option<Result<(), Fault>> {
    let sections = [&binary.record[..], &binary.record_trailer];
    verify(binary.record_checksum?, sections, bytes, payload, || ByteSums::from_bytes(bytes))
}

fn verify(
    checksum: Checksum,
    sections: [&[Part]; 2],
    bytes: &[u8],
    payload: Range<usize>,
    sums_of_all: impl Fn() -> ByteSums,
) -> Option<Result<(), Fault>> {
    let (scalar, computed) = compute(checksum, sections, bytes, payload, sums_of_all)?;
    Some(match scalar.raw(bytes) {
        stored if stored == computed => Ok(()),
        stored => {
            let detail =
                format!("its checksum is {stored:#06x}, and its bytes give {computed:#06x}");
            Err(Reason::Checksum.because(detail).at(scalar.bytes().start))
        }
    })
}

/// Where the checksum of a file or record lies, and what it should be.
pub fn compute(
    checksum: Checksum,
    [header, trailer]: [&[Part]; 2],
    bytes: &[u8],
    payload: Range<usize>,
    sums_of_all: impl Fn() -> ByteSums,
) -> Option<(Scalar, u64)> {
    let in_trailer = || Some(Part::find(trailer, "checksum")?.scalar.offset_by(8 * payload.end));
    let scalar = Part::find(header, "checksum").map(|part| part.scalar).or_else(in_trailer)?;
    let (own, stored) = (scalar.bytes(), scalar.raw(bytes));
    let covered = match checksum.covers {
        Covers::All => [&bytes[..own.start], &bytes[own.end..]],
        Covers::Payload => [&bytes[payload], &[]],
    };
    let each_byte = || covered.into_iter().flatten().map(|&byte| u64::from(byte));
    let computed = match checksum.algorithm {
        Algorithm::None => return None,
        Algorithm::Sum => each_byte().sum(),
        Algorithm::Xor => each_byte().fold(0, |sum, byte| sum ^ byte),
        Algorithm::Crc32 => {
            let mut crc = crc32fast::Hasher::new();
            covered.iter().for_each(|bytes| crc.update(bytes));
            crc.finalize().into()
        }
        Algorithm::OnesComplement => {
            let sums = match checksum.covers {
                Covers::All => sums_of_all().without(own.start, &bytes[own.clone()]),
                Covers::Payload => ByteSums::from_bytes(covered[0]),
            };
            let bits = checksum.word_bits.unwrap_or(16);
            match sums.ones_complement(bits / 8, scalar.order == ByteOrder::Big) {
                // One's complement has two zeros, and some writers store all ones in place of 0.
                0 if stored == (1 << bits) - 1 => stored,
                sum => sum,
            }
        }
    };
    Some((scalar, computed & scalar.mask()))
}
