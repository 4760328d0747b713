//! A checksum within a small file, such as a log entry, at a place that other readers pass over.

/// How a seal is written: a marker, the CRC-32 of the rest of the file in hex, and an ending.
pub struct Seal {
    marker: &'static [u8],
    ending: &'static [u8],
}

#[derive(Debug, PartialEq)]
pub enum SealState {
    Intact,
    Broken,
    /// Another engine or an earlier release wrote the file.
    Absent,
}

const DIGITS: usize = 8;

impl Seal {
    /// The first member of a JSON object.
    pub const JSON: Self = Self { marker: br#""ranlakeCrc32":""#, ending: br#"","# };
    /// A skippable frame of zstd.
    pub const ZSTD: Self = Self { marker: &[0x50, 0x2a, 0x4d, 0x18, 8, 0, 0, 0], ending: b"" };
    /// Bytes that nothing points to, between a Parquet file's pages and its footer.
    pub const GAP: Self = Self { marker: b"ranlake.crc32=", ending: b"" };

    fn digits(parts: &[&[u8]]) -> String {
        let mut crc = crc32fast::Hasher::new();
        parts.iter().for_each(|part| crc.update(part));
        format!("{:08x}", crc.finalize())
    }

    pub fn insert(&self, bytes: &[u8], place: usize) -> Vec<u8> {
        let (before, after) = bytes.split_at(place.min(bytes.len()));
        let digits = Self::digits(&[before, self.ending, after]);
        [before, self.marker, digits.as_bytes(), self.ending, after].concat()
    }

    /// Where the seal starts, if its marker is anywhere in `bytes`, or else if it ends at `end`.
    pub fn find(&self, bytes: &[u8], end: usize) -> usize {
        let marked = memchr::memmem::rfind(bytes, self.marker);
        marked.unwrap_or(end.saturating_sub(self.marker.len() + DIGITS + self.ending.len()))
    }

    /// A seal counts as there if its marker or its digits are right. So damage to one of them does
    /// not pass for a file without a seal.
    pub fn check(&self, bytes: &[u8], place: usize) -> SealState {
        let digits = place + self.marker.len();
        let Some(after) = bytes.get(digits + DIGITS..) else { return SealState::Absent };
        let has_digits =
            Self::digits(&[&bytes[..place], after]).as_bytes() == &bytes[digits..][..DIGITS];
        match (bytes[place..].starts_with(self.marker), has_digits) {
            (true, true) => SealState::Intact,
            (false, false) => SealState::Absent,
            _ => SealState::Broken,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_bit_breaks_a_seal_and_the_json_stays_valid() {
        let plain = br#"{"version":7,"size":123456789,"parts":1}"#;
        let sealed = Seal::JSON.insert(plain, 1);
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&sealed).unwrap()["version"], 7);
        assert_eq!(Seal::JSON.check(plain, 1), SealState::Absent);
        assert_eq!(Seal::JSON.check(&sealed, 1), SealState::Intact);
        for bit in 0..8 * sealed.len() {
            let mut flipped = sealed.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Seal::JSON.check(&flipped, 1), SealState::Broken, "bit {bit}");
        }
    }
}
