//! Zip archives. Each member has a CRC-32 of its own, so damage to one costs only that file.

use std::io::Cursor;

use zip::ZipArchive;
use zip::result::ZipError;

use super::chunk::too_large;
use super::{Archive, ByteSums, Chunk, Content, Halt, Ignored, Progress, Unpacker, fault_in};
use crate::verdict::{Fault, Reason};

type Zip<'a> = ZipArchive<Cursor<&'a [u8]>>;

impl Unpacker<'_> {
    pub(super) fn unzip<E>(
        &self,
        archive: &Archive,
        chunk: &mut Chunk,
        progress: Progress<E>,
    ) -> Result<Ignored, Halt<E>> {
        let mut zip = Zip::new(Cursor::new(archive.bytes)).map_err(|error| {
            Reason::Truncated
                .because(format!("the list of members at its end is missing or damaged: {error}"))
        })?;
        self.check_count(zip.len())?;
        let (mut ignored, mut consumed) = (Ignored::default(), 0usize);
        for position in 0..zip.len() {
            let entry =
                zip.by_index_raw(position).map_err(|error| Reason::BadArchive.because(error))?;
            let (name, is_file, is_folder) =
                (entry.name().replace('\\', "/"), entry.is_file(), entry.is_dir());
            consumed =
                consumed.saturating_add(entry.compressed_size() as usize).min(archive.bytes.len());
            drop(entry);
            if is_file && self.source.wants_member(&name) {
                let content = (self.read_zipped(&mut zip, position, chunk))
                    .and_then(|content| self.inflate_member(&name, content, chunk));
                // Zip keeps only a local time, which cannot tell a repeated hour apart.
                chunk.members.push(archive.member(position, name, archive.modified, content));
            } else if !is_folder {
                ignored.add(&name);
            }
            progress(chunk, consumed).map_err(Halt::Caller)?;
        }
        Ok(ignored)
    }

    fn read_zipped(
        &self,
        zip: &mut Zip,
        position: usize,
        chunk: &mut Chunk,
    ) -> Result<Content, Fault> {
        let entry = zip.by_index(position).map_err(|error| match error {
            ZipError::Io(_) | ZipError::InvalidArchive(_) => Reason::BadFraming.because(error),
            _ => Reason::Unsupported.because(error),
        })?;
        if entry.size() > self.member_size as u64 {
            return Err(too_large(self.member_size));
        }
        let range =
            chunk.append(entry, self.member_size).map_err(fault_in).map_err(|fault| match fault
                .reason
            {
                Reason::Limit => fault,
                _ => Fault { reason: Reason::Checksum, ..fault },
            })?;
        Ok(Content { sums: ByteSums::of(&chunk.bytes()[range.clone()]), range })
    }
}
