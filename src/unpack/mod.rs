//! Archives in, chunks of whole members out, each with the sums that its checksum needs.
//!
//! This stage knows nothing of what members hold. It writes none of them to disk.

mod checksum;
mod chunk;
mod ignored;
#[allow(unsafe_code)]
mod map;
mod stream;
mod tar;

mod zip;

pub use checksum::{ByteSums, Kernel};
pub use chunk::{Chunk, Content, Member};
pub use ignored::Ignored;
pub use map::Map;
use stream::{Stream, fault_in, is_gzip};

use crate::memory::Memory;
use crate::spec::{Packaging, Source, Spec};
use crate::verdict::{Fault, Reason};

/// One archive, to be read into a chunk.
pub struct Archive<'a> {
    /// Given to each [`Member`].
    pub number: usize,
    pub name: &'a str,
    /// Unix seconds.
    pub modified: i64,
    pub bytes: &'a [u8],
}

pub struct Unpacker<'a> {
    source: &'a Source,
    member_size: usize,
    member_count: usize,
}

/// Why an archive was not read to its end.
#[derive(Debug)]
pub enum Halt<E> {
    /// Nothing that came out of it can be trusted.
    Damaged(Fault),
    Caller(E),
}

impl<E> From<Fault> for Halt<E> {
    fn from(fault: Fault) -> Self {
        Self::Damaged(fault)
    }
}

/// Called after every entry, with the number of archive bytes consumed so far. It should empty a
/// chunk that is full.
pub type Progress<'a, E> = &'a mut dyn FnMut(&mut Chunk, usize) -> Result<(), E>;

impl<'a> Unpacker<'a> {
    pub fn new(spec: &'a Spec, memory: Memory) -> Self {
        let (source, limits) = (&spec.settings.source, &spec.settings.limits);
        Self {
            source,
            member_size: memory.member_size(limits),
            member_count: memory.member_count(limits),
        }
    }

    /// Adds the members that the spec wants to `chunk`, and returns the others.
    pub fn unpack<E>(
        &self,
        archive: &Archive,
        chunk: &mut Chunk,
        progress: Progress<E>,
    ) -> Result<Ignored, Halt<E>> {
        if self.source.packaging(archive.name) != Some(Packaging::Archive) {
            // A loose file is its own archive: damage is the archive's fault, and size the file's.
            let content = match self.read_packed(archive.name, archive.bytes, chunk) {
                Err(fault) if fault.reason != Reason::Limit => return Err(fault.into()),
                content => content,
            };
            chunk.members.push(archive.member(0, archive.name.into(), archive.modified, content));
            progress(chunk, archive.bytes.len()).map_err(Halt::Caller)?;
            Ok(Ignored::default())
        } else if archive.bytes.starts_with(b"PK\x03\x04")
            || archive.bytes.starts_with(b"PK\x05\x06")
        {
            self.unzip(archive, chunk, progress)
        } else {
            self.untar(archive, chunk, progress)
        }
    }

    /// Reads a file that may be gzipped on its own.
    fn read_packed(&self, name: &str, bytes: &[u8], chunk: &mut Chunk) -> Result<Content, Fault> {
        let mut stream = Stream::new(bytes, is_gzipped(name, bytes));
        let range = chunk.append(&mut stream, self.member_size).map_err(fault_in)?;
        Ok(Content { range, sums: stream.take_sums() })
    }

    /// Inflates the member that was just appended, if it is gzipped itself.
    fn inflate_member(
        &self,
        name: &str,
        content: Content,
        chunk: &mut Chunk,
    ) -> Result<Content, Fault> {
        if !is_gzipped(name, &chunk.bytes()[content.range.clone()]) {
            return Ok(content);
        }
        let packed = chunk.take_last(content.range.len());
        // The archive around it is sound, so only the file is to blame.
        self.read_packed(name, &packed, chunk).map_err(|fault| match fault.reason {
            Reason::Limit => fault,
            Reason::GzipCrc => Fault { reason: Reason::Checksum, ..fault },
            _ => Fault { reason: Reason::BadFraming, ..fault },
        })
    }

    fn check_count(&self, entries: usize) -> Result<(), Fault> {
        if entries > self.member_count {
            let detail = format!(
                "it has over {} members; raise limits.members, and --memory to 4 KiB for each",
                self.member_count
            );
            return Err(Reason::Limit.because(detail));
        }
        Ok(())
    }
}

fn is_gzipped(name: &str, bytes: &[u8]) -> bool {
    crate::spec::without_gz(name) != name && is_gzip(bytes)
}

impl Archive<'_> {
    fn member(
        &self,
        position: usize,
        name: String,
        modified: i64,
        content: Result<Content, Fault>,
    ) -> Member {
        Member { archive: self.number, position, name, modified, content }
    }
}
