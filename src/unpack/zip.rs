//! Zip archives. Each member has a CRC-32 of its own, so damage to one costs only that file.

use std::io::{self, Read};

use indexmap::IndexMap;
use ranlake_base::verdict::{Fault, Reason};
use rawzip::extra_fields::ExtraFieldId;
use rawzip::{CompressionMethod, ZipArchive, ZipFileHeaderRecord, ZipSliceArchive};

use super::decompressor::Decompressor;
use super::entry::{Body, Entry, EntryKind, VisitEntry};
use super::stream::Stream;
use super::{ByteSums, Halt, Unpacker};

type Zip<'a> = ZipSliceArchive<&'a [u8]>;

const MEMBER_START: &[u8] = b"PK\x03\x04";

pub fn starts_like_zip(bytes: &[u8]) -> bool {
    bytes.starts_with(MEMBER_START) || bytes.starts_with(b"PK\x05\x06")
}

/// Whether `bytes` end as a zip does, whatever comes before it.
pub fn ends_like_zip(bytes: &[u8]) -> bool {
    ZipArchive::from_slice(bytes).is_ok()
}

fn open(bytes: &[u8]) -> Result<Zip<'_>, Fault> {
    let zip = ZipArchive::from_slice(bytes).map_err(bad_directory)?;
    // If other bytes come before the zip, rawzip adjusts the offsets of a 32-bit directory, but not
    // those of Zip64. So open it again from its first member.
    match (zip.entries().next(), memchr::memmem::find(bytes, MEMBER_START)) {
        (Some(Err(_)), Some(start @ 1..)) => open(&bytes[start..]),
        _ => Ok(zip),
    }
}

fn bad_directory(cause: impl std::fmt::Display) -> Fault {
    Reason::Truncated
        .because(format!("the list of members at its end is missing or damaged: {cause}"))
}

impl Unpacker<'_> {
    /// Visits no entry unless the whole directory is sound.
    pub(super) fn unzip<E>(&self, bytes: &[u8], visit: VisitEntry<E>) -> Result<(), Halt<E>> {
        let zip = open(bytes)?;
        let mut names = self.count_names(&zip)?;
        let mut offset = 0usize;
        for record in zip.entries().flatten() {
            let same_name = names.entry(record.file_path().as_bytes());
            let (index, SameNameEntries { count, visited }) =
                (same_name.index(), same_name.or_default());
            let duplicate = Some(*visited).filter(|visited| visited + 1 < *count);
            *visited += 1;

            let name = self.name_in(&record).replace('\\', "/");
            let mut body = ZipBody::open(&zip, &record);
            let kind = match &mut body {
                _ if name.ends_with('/') => EntryKind::Structure,
                _ if record.mode().is_symlink() => EntryKind::Special,
                Ok(body) => EntryKind::File(Ok(body)),
                Err(fault) => EntryKind::File(Err(fault.clone())),
            };
            // Zip keeps only a local time, which cannot tell a repeated hour apart.
            visit(Entry { index, duplicate, name, modified: None, offset, kind })?;
            offset = offset.saturating_add(record.compressed_size_hint() as usize).min(bytes.len());
        }
        Ok(())
    }

    /// Checks the directory, and returns its names in the order in which they first come.
    fn count_names<'a>(&self, zip: &'a Zip) -> Result<IndexMap<&'a [u8], SameNameEntries>, Fault> {
        let mut names = IndexMap::<_, SameNameEntries>::new();
        let (mut count, mut first_member) = (0, zip.directory_offset());
        for record in zip.entries() {
            let record = record.map_err(bad_directory)?;
            count += 1;
            self.check_count(count)?;
            names.entry(record.file_path().as_bytes()).or_default().count += 1;
            first_member = first_member.min(record.local_header_offset());
        }
        if (count as u64) < zip.entries_hint() {
            Err(bad_directory(format!("it has {count} of {}", zip.entries_hint())))
        } else if first_member > 0 && zip.get_ref().starts_with(MEMBER_START) {
            // This happens when two zips were joined, or one was cut just after a zip inside it.
            Err(bad_directory("it leaves out the first"))
        } else {
            Ok(names)
        }
    }

    fn name_in(&self, record: &ZipFileHeaderRecord) -> String {
        let stored = record.file_path().as_bytes();
        // A version and a CRC-32 come before the name.
        let unicode = (record.extra_fields())
            .find(|(id, _)| *id == ExtraFieldId::INFO_ZIP_UNICODE_PATH)
            .and_then(|(_, field)| str::from_utf8(field.get(5..)?).ok());
        match unicode.or(str::from_utf8(stored).ok()) {
            Some(name) => name.into(),
            // CP437 is the zip format's own character set.
            None if self.encoding == encoding_rs::UTF_8 => oem_cp::decode_string_complete_table(
                stored,
                &oem_cp::code_table::DECODING_TABLE_CP437,
            ),
            None => self.decode_name(stored),
        }
    }
}

/// Counts a zip's entries that share one name.
#[derive(Default)]
struct SameNameEntries {
    count: usize,
    visited: usize,
}

/// A zip member's bytes. The decompressor starts at the first read, so an ignored member costs
/// nothing.
struct ZipBody<'a> {
    data: &'a [u8],
    record: &'a ZipFileHeaderRecord<'a>,
    stream: Option<Stream<'a>>,
}

impl<'a> ZipBody<'a> {
    fn open(zip: &'a Zip, record: &'a ZipFileHeaderRecord<'a>) -> Result<Self, Fault> {
        if record.flags().is_encrypted() {
            return Err(Reason::Unsupported.because("it is encrypted"));
        }
        let entry = zip.get_entry(record.wayfinder());
        let data = entry.map_err(|error| Reason::BadFraming.because(error))?.data();
        Ok(Self { data, record, stream: None })
    }

    fn start(&self) -> Result<Stream<'a>, Fault> {
        const LZMA_MARKS_ITS_END: u16 = 2;
        let mut data = self.data;
        let decompressor = match self.record.compression_method() {
            _ if data.is_empty() => Decompressor::Store,
            CompressionMethod::STORE => Decompressor::Store,
            CompressionMethod::DEFLATE => Decompressor::deflate(),
            CompressionMethod::DEFLATE64 => Decompressor::deflate64(),
            CompressionMethod::BZIP2 => Decompressor::bzip2(),
            CompressionMethod::XZ => Decompressor::xz()?,
            CompressionMethod::ZSTD | CompressionMethod::ZSTD_DEPRECATED => Decompressor::zstd()?,
            CompressionMethod::LZMA => {
                // A version and a length come before the five bytes of properties.
                let header = data.split_off(..9).unwrap_or(&[0xFF; 9]);
                let is_unmarked = self.record.flags().bits() & LZMA_MARKS_ITS_END == 0;
                Decompressor::lzma(&header[4..], is_unmarked.then(|| self.size()))?
            }
            other => {
                return Err(
                    Reason::Unsupported.because(format!("it is packed by zip method {other}"))
                );
            }
        };
        Ok(Stream::zipped(data, decompressor, self.record.crc32()))
    }
}

impl Read for ZipBody<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.stream {
            Some(stream) => stream.read(buffer),
            None => self.stream.insert(self.start().map_err(io::Error::other)?).read(buffer),
        }
    }
}

impl Body for ZipBody<'_> {
    fn size(&self) -> u64 {
        self.record.uncompressed_size_hint()
    }

    fn take_sums(&mut self) -> ByteSums {
        self.stream.as_mut().map(Stream::take_sums).unwrap_or_default()
    }

    fn has_own_checksum(&self) -> bool {
        true
    }
}
