//! Tar archives, plain or compressed: v7, ustar, GNU and pax.

use std::cell::{Cell, RefCell};
use std::io::{self, Read};

use ranlake_base::verdict::{Fault, Reason};
use tar::Header;

use super::entry::{Body, Entry, EntryKind, VisitEntry};
use super::stray::is_stray;
use super::stream::{Stream, fault_in};
use super::{ByteSums, Halt, Unpacker};

const BLOCK: u64 = 512;
/// The limit on one entry's headers. The tar crate keeps long names and pax records in memory,
/// whatever their size.
const LARGEST_HEADERS: u64 = 1 << 20;

/// Whether `bytes` start with what is, or was before some damage, a tar header.
pub fn starts_like_tar(bytes: &[u8]) -> bool {
    let header = header_in(bytes);
    header.mode().is_ok()
        || header.cksum().is_ok()
        || header.as_bytes()[257..].starts_with(b"ustar")
}

fn header_in(bytes: &[u8]) -> Header {
    let (mut header, length) = (Header::new_old(), bytes.len().min(BLOCK as usize));
    header.as_mut_bytes().fill(0);
    header.as_mut_bytes()[..length].copy_from_slice(&bytes[..length]);
    header
}

/// A stream that the tar crate reads, and that this module also inspects between entries.
struct SharedStream<'a> {
    stream: RefCell<Stream<'a>>,
    packed_size: usize,
    position: Cell<u64>,
    /// Where the current entry ends. Headers, or the end marker, follow.
    entry_end: Cell<u64>,
    /// The next entry's headers must end before this position.
    header_limit: Cell<u64>,
}

impl Read for &SharedStream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.stream.borrow_mut().read(buffer)?;
        self.position.update(|position| position + read as u64);
        if self.position.get() > self.header_limit.get() {
            return Err(io::Error::other(Reason::Limit.because("a member's headers exceed 1 MiB")));
        }
        Ok(read)
    }
}

impl SharedStream<'_> {
    /// Notes that the next header is due in `length` bytes.
    fn expect_header_in(&self, length: u64) {
        self.entry_end.set(self.position.get().saturating_add(length));
        self.header_limit.set(self.entry_end.get().saturating_add(LARGEST_HEADERS));
    }

    /// Reads on after a tar's last entry. Returns the first header of another tar, if one follows.
    /// Otherwise it reads to the end of the stream, which verifies the stream's checksum.
    fn next_tar(&self) -> Result<Option<Vec<u8>>, Fault> {
        let stream = &mut *self.stream.borrow_mut();
        let mut zeros = self.position.get().saturating_sub(self.entry_end.get());
        let mut block = Vec::with_capacity(BLOCK as usize);
        loop {
            block.clear();
            stream.take(BLOCK).read_to_end(&mut block).map_err(fault_in)?;
            if block.is_empty() {
                // A compressed stream proves that it is complete. A plain tar has only its end
                // marker.
                return if zeros >= BLOCK || stream.ended_cleanly() {
                    Ok(None)
                } else {
                    Err(cut_short())
                };
            } else if block.iter().any(|&byte| byte != 0) {
                break;
            }
            zeros += block.len() as u64;
        }
        // One block of zeros may be a header that was wiped. The end marker has two.
        if starts_like_tar(&block) {
            Ok(Some(block))
        } else if zeros >= 2 * BLOCK && is_stray(block.chain(stream)).map_err(fault_in)? {
            Ok(None)
        } else {
            Err(Reason::BadArchive.because("data follows the tar's end, and its header is damaged"))
        }
    }

    /// Finds the real cause of a bad tar header, which is how damaged compressed data or a cut
    /// first shows.
    fn cause_of(&self, fault: Fault) -> Fault {
        let (position, entry_end) = (self.position.get(), self.entry_end.get());
        let is_inside = entry_end > 0 && (position < entry_end || !position.is_multiple_of(BLOCK));
        match io::copy(&mut *self.stream.borrow_mut(), &mut io::sink()) {
            Err(error) => fault_in(error),
            Ok(0) if is_inside => cut_short(),
            Ok(_) => fault,
        }
    }
}

fn cut_short() -> Fault {
    Reason::Truncated.because("the tar data is cut short")
}

impl Unpacker<'_> {
    /// Visits the entries of the tar in `bytes`, and of any that follow it.
    pub(super) fn untar<E>(&self, bytes: &[u8], visit: VisitEntry<E>) -> Result<(), Halt<E>> {
        let shared = SharedStream {
            stream: RefCell::new(Stream::unpacking(bytes, self.room)),
            packed_size: bytes.len(),
            position: Cell::new(0),
            entry_end: Cell::new(0),
            header_limit: Cell::new(0),
        };
        match self.visit_tars(&shared, visit) {
            Err(Halt::Damaged(fault)) if fault.reason == Reason::BadArchive => {
                Err(shared.cause_of(fault).into())
            }
            visited => visited,
        }
    }

    fn visit_tars<E>(&self, shared: &SharedStream, visit: VisitEntry<E>) -> Result<(), Halt<E>> {
        let (mut next, mut indexes) = (Some(Vec::new()), 0..);
        while let Some(first_header) = next {
            shared.expect_header_in(0);
            let mut tar = tar::Archive::new(first_header.chain(shared));
            for (entry, index) in tar.entries().map_err(fault_in)?.zip(&mut indexes) {
                self.visit_entry(entry.map_err(fault_in)?, index, shared, visit)?;
            }
            next = shared.next_tar()?;
        }
        Ok(())
    }

    fn visit_entry<E>(
        &self,
        mut entry: tar::Entry<impl Read>,
        index: usize,
        shared: &SharedStream,
        visit: VisitEntry<E>,
    ) -> Result<(), Halt<E>> {
        let kind = entry.header().entry_type();
        let stored = if kind.is_gnu_sparse() {
            entry.header().entry_size().map_err(fault_in)?
        } else {
            entry.size()
        };
        shared.expect_header_in(stored.div_ceil(BLOCK).saturating_mul(BLOCK));
        let is_file = kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse();
        let (name, is_sparse) = self.name_of(&mut entry, is_file);
        let modified = entry.header().mtime().ok().map(|time| time as i64);
        let offset = shared.packed_size - shared.stream.borrow().remaining();

        shared.stream.borrow_mut().take_sums();
        let mut body = TarBody { entry, shared, unread: stored };
        let kind = if is_sparse {
            EntryKind::File(Err(Reason::Unsupported.because("it is stored as a sparse file")))
        } else if is_file {
            EntryKind::File(Ok(&mut body))
        } else if kind.is_dir() || kind.is_pax_global_extensions() {
            EntryKind::Structure
        } else {
            EntryKind::Special
        };
        visit(Entry { index, duplicate: None, name, modified, offset, kind })
    }

    /// An entry's name, and whether it is a sparse file. Pax keeps a sparse file's real name in a
    /// record.
    fn name_of(&self, entry: &mut tar::Entry<impl Read>, is_file: bool) -> (String, bool) {
        let mut name = self.decode_name(&entry.path_bytes());
        let mut is_sparse = entry.header().entry_type().is_gnu_sparse();
        // For an entry that is itself a pax header, this call would read all of it into memory.
        let records = is_file.then(|| entry.pax_extensions().ok().flatten()).flatten();
        for record in records.into_iter().flatten().flatten() {
            is_sparse |= record.key_bytes().starts_with(b"GNU.sparse.");
            if record.key_bytes() == b"GNU.sparse.name" {
                name = self.decode_name(record.value_bytes());
            }
        }
        (name, is_sparse)
    }
}

struct TarBody<'e, 'a, 'b, R: Read> {
    entry: tar::Entry<'e, R>,
    shared: &'a SharedStream<'b>,
    unread: u64,
}

impl<R: Read> Read for TarBody<'_, '_, '_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.entry.read(buffer)?;
        self.unread -= read as u64;
        if read == 0 && self.unread > 0 && !buffer.is_empty() {
            let fault = Reason::Truncated.because("the tar data ends inside a member");
            return Err(io::Error::other(fault));
        }
        Ok(read)
    }
}

impl<R: Read> Body for TarBody<'_, '_, '_, R> {
    fn size(&self) -> u64 {
        self.entry.size()
    }

    fn take_sums(&mut self) -> ByteSums {
        self.shared.stream.borrow_mut().take_sums()
    }

    fn has_own_checksum(&self) -> bool {
        false
    }
}
