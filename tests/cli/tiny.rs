//! Files for the spec in `testdata/tiny`, written without any of ranlake's code.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

pub const SPEC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/tiny");
/// 2026-03-02 00:00 in the spec's zone.
pub const MIDNIGHT: i64 = 1_772_406_000;

/// One station's hour, with one cell.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    pub station: u16,
    /// From [`MIDNIGHT`].
    pub hour: i64,
    /// For each quarter.
    pub attempts: [u16; 4],
    pub drops: [u16; 4],
    pub load: [u8; 4],
}

pub fn report(station: u16, hour: i64) -> Report {
    Report { station, hour, attempts: [100; 4], drops: [1; 4], load: [50; 4] }
}

impl Report {
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = [
            &self.station.to_be_bytes()[..],
            &((MIDNIGHT + 3600 * self.hour) as u32).to_be_bytes(),
            &[0, 0],
            &[1, 0, 0, 20],
        ]
        .concat();
        for quarter in 0..4 {
            bytes.extend(
                [
                    &self.attempts[quarter].to_be_bytes()[..],
                    &self.drops[quarter].to_be_bytes(),
                    &[self.load[quarter]],
                ]
                .concat(),
            );
        }
        bytes.extend([2, 0, 0, 2, 0, 123]);
        sealed(bytes)
    }

    pub fn member(&self) -> (String, Vec<u8>) {
        (format!("{}-{}.bin", self.station, self.hour), self.bytes())
    }
}

/// With its RFC 1071 checksum filled in.
pub fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes[6..8].fill(0);
    let mut sum: u64 = bytes
        .chunks(2)
        .map(|word| u64::from(word[0]) << 8 | u64::from(*word.get(1).unwrap_or(&0)))
        .sum();
    while sum > 0xFFFF {
        sum = (sum & 0xFFFF) + (sum >> 16);
    }
    bytes[6..8].copy_from_slice(&(!(sum as u16)).to_be_bytes());
    bytes
}

pub fn tar(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        archive.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn archive(reports: &[Report]) -> Vec<u8> {
    gzip(&tar(&reports.iter().map(Report::member).collect::<Vec<_>>()))
}

/// Writes a file whole, as modified `order` seconds after the other files' common start.
pub fn land(path: &Path, bytes: &[u8], order: u64) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap()).unwrap();
    file.write_all(bytes).unwrap();
    file.as_file()
        .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(MIDNIGHT as u64 + order))
        .unwrap();
    file.persist(path).unwrap();
}
