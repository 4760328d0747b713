//! Tar archives, plain or gzipped: v7, ustar, GNU and pax.

use std::cell::{Cell, RefCell};
use std::io::{self, Read};

use super::chunk::too_large;
use super::{
    Archive, Chunk, Content, Halt, Ignored, Progress, Stream, Unpacker, fault_in, is_gzip,
};
use crate::verdict::{Fault, Reason};

const TAR_BLOCK: u64 = 512;
/// The tar reader keeps long names and pax records in memory, whatever their size.
const LARGEST_HEADERS: u64 = 1 << 20;

/// Lends the stream to the tar reader, while we still look at it between entries.
struct Shared<'a> {
    stream: RefCell<Stream<'a>>,
    position: Cell<u64>,
    /// Where the entry at hand ends. Headers, or the end marker, follow.
    entry_end: Cell<u64>,
    header_bytes: Cell<u64>,
}

impl Read for &Shared<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.stream.borrow_mut().read(buffer)?;
        let in_headers =
            self.position.replace(self.position.get() + read as u64) >= self.entry_end.get();
        let is_padding =
            || read as u64 <= TAR_BLOCK && buffer[..read].iter().all(|&byte| byte == 0);
        if in_headers && !is_padding() {
            self.header_bytes.update(|bytes| bytes + read as u64);
            if self.header_bytes.get() > LARGEST_HEADERS {
                return Err(io::Error::other(
                    Reason::Limit.because("a member's headers exceed 1 MiB"),
                ));
            }
        }
        Ok(read)
    }
}

impl Unpacker<'_> {
    pub(super) fn untar<E>(
        &self,
        archive: &Archive,
        chunk: &mut Chunk,
        progress: Progress<E>,
    ) -> Result<Ignored, Halt<E>> {
        let gzip = is_gzip(archive.bytes);
        let shared = Shared {
            stream: RefCell::new(Stream::new(archive.bytes, gzip)),
            position: Cell::new(0),
            entry_end: Cell::new(0),
            header_bytes: Cell::new(0),
        };
        let walked = self.walk(archive, &shared, chunk, progress);
        let ended_inside = shared.position.get() < shared.entry_end.get()
            || !shared.position.get().is_multiple_of(TAR_BLOCK);
        // In gzip the CRC-32 vouches for the end. A plain tar has only its marker.
        let unmarked =
            !gzip && shared.position.get() < shared.entry_end.get().saturating_add(TAR_BLOCK);
        let cut_short = || Reason::Truncated.because("the tar data is cut short").into();
        match walked {
            Ok(_) if unmarked => Err(cut_short()),
            Err(Halt::Damaged(fault)) if fault.reason == Reason::BadArchive => {
                // Damaged gzip data first shows as a bad tar header. Name the real cause.
                let drained = io::copy(&mut shared.stream.into_inner(), &mut io::sink());
                let left = drained.map_err(fault_in)?;
                Err(if left == 0 && ended_inside && shared.entry_end.get() > 0 {
                    cut_short()
                } else {
                    fault.into()
                })
            }
            walked => walked,
        }
    }

    fn walk<E>(
        &self,
        archive: &Archive,
        shared: &Shared,
        chunk: &mut Chunk,
        progress: Progress<E>,
    ) -> Result<Ignored, Halt<E>> {
        let mut tar = tar::Archive::new(shared);
        // Reads on to the gzip CRC-32, and through any tar that follows the first.
        tar.set_ignore_zeros(true);
        let mut ignored = Ignored::default();
        for (position, entry) in tar.entries().map_err(fault_in)?.enumerate() {
            let mut entry = entry.map_err(fault_in)?;
            self.check_count(position + 1)?;
            let kind = entry.header().entry_type();
            let stored = if kind.is_gnu_sparse() {
                entry.header().entry_size().map_err(fault_in)?
            } else {
                entry.size()
            };
            let padded = stored.div_ceil(TAR_BLOCK).saturating_mul(TAR_BLOCK);
            shared.entry_end.set(shared.position.get().saturating_add(padded));
            shared.header_bytes.set(0);

            let is_file = kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse();
            let (name, sparse) = if is_file { name_of(&mut entry) } else { Default::default() };
            if is_file && self.source.wants_member(&name) {
                let content = if sparse {
                    Err(Reason::Unsupported.because("it is stored as a sparse file"))
                } else if stored > self.member_size as u64 {
                    Err(too_large(self.member_size))
                } else {
                    let content = self.read_entry(&mut entry, shared, chunk)?;
                    self.inflate_member(&name, content, chunk)
                };
                let modified = entry.header().mtime().map_or(archive.modified, |time| time as i64);
                chunk.members.push(archive.member(position, name, modified, content));
            } else if !kind.is_dir() && !kind.is_pax_global_extensions() {
                ignored.add(&name);
            }
            let consumed = archive.bytes.len() - shared.stream.borrow().remaining();
            progress(chunk, consumed).map_err(Halt::Caller)?;
        }
        Ok(ignored)
    }

    fn read_entry(
        &self,
        entry: &mut tar::Entry<&Shared>,
        shared: &Shared,
        chunk: &mut Chunk,
    ) -> Result<Content, Fault> {
        shared.stream.borrow_mut().take_sums();
        let range = chunk.append(&mut *entry, self.member_size).map_err(fault_in)?;
        if (range.len() as u64) < entry.size() {
            return Err(Reason::Truncated.because("the tar data ends inside a member"));
        }
        Ok(Content { range, sums: shared.stream.borrow_mut().take_sums() })
    }
}

/// A file's name, and whether it is sparse. Pax gives a sparse file's real name in a record.
fn name_of(entry: &mut tar::Entry<&Shared>) -> (String, bool) {
    let mut name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
    let mut sparse = entry.header().entry_type().is_gnu_sparse();
    for record in entry.pax_extensions().into_iter().flatten().flatten().flatten() {
        sparse |= record.key_bytes().starts_with(b"GNU.sparse.");
        if record.key_bytes() == b"GNU.sparse.name" {
            name = String::from_utf8_lossy(record.value_bytes()).into_owned();
        }
    }
    (name, sparse)
}
