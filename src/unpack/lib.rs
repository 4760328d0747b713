//! Unpacks a delivery into chunks of whole files.
//!
//! **In:** the bytes of one [`Archive`], which is a tar, a zip or a loose file, compressed or not.
//! **Out:** the [`Member`]s that the spec wants, in a [`Chunk`]. Each has either its bytes and
//! their [`ByteSums`], from which a file's own checksum follows without a second pass, or a fault.
//! Start at [`Unpacker::unpack`].
//!
//! This crate must not know what members hold, or where deliveries come from. It writes nothing to
//! disk, except that a large archive inside an archive or compressor goes to a temporary file.
//!
//! | Module | Does |
//! |---|---|
//! | `walk` | Decides which entries are wanted, and opens those that are archives themselves |
//! | `tar`, `zip` | Read an archive, and hand out each `entry` |
//! | `stream` | Decompresses and verifies bytes, with `compressor`, `decompressor` and `inflated` |
//! | `checksum` | Computes the CRC-32 and the byte sums in one SIMD pass |
//! | `stray` | Tells harmless bytes after an archive's end from damaged data |
//! | `chunk`, `position` | Hold the members, and number them within their delivery |
//! | `map`, `spool` | Map a file into memory, and hold an inner archive |

mod checksum;
mod chunk;
mod compressor;
mod decompressor;
mod entry;
#[allow(unsafe_code)]
mod inflated;
#[allow(unsafe_code)]
mod map;
mod position;
mod spool;
mod stray;
mod stream;
mod tar;
#[cfg(test)]
mod tests;
mod walk;
mod zip;

pub use checksum::{ByteSums, Kernel};
pub use chunk::{Chunk, Content, Member};
use compressor::Compressor;
pub use map::MappedFile;
pub use position::order;
use ranlake_base::Memory;
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{Format, Ignored, Packaging, Source, Spec, uncompressed_name};
use stream::{Stream, fault_in};
use walk::ArchiveWalker;

/// How many archives may be nested, the delivery included. The same limit holds for compressors
/// around one file.
const MAX_DEPTH: usize = 5;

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
    /// The character set of member names that are not UTF-8.
    encoding: &'static encoding_rs::Encoding,
    member_size: usize,
    member_count: usize,
    /// A gzip stream that gives at most this many bytes is inflated at once.
    room: usize,
}

/// Why an archive was not read to its end.
#[derive(Debug)]
pub enum Halt<E> {
    /// The archive is damaged, so the members that it has already given must be dropped.
    Damaged(Fault),
    Caller(E),
}

impl<E> From<Fault> for Halt<E> {
    fn from(fault: Fault) -> Self {
        Self::Damaged(fault)
    }
}

/// Called after every entry, with how many of the archive's bytes have been read so far. It should
/// empty the chunk if that is full.
pub type OnProgress<'a, E> = &'a mut dyn FnMut(&mut Chunk, usize) -> Result<(), E>;

impl<'a> Unpacker<'a> {
    pub fn new(spec: &'a Spec, memory: Memory) -> Self {
        let (source, limits) = (&spec.settings.source, &spec.settings.limits);
        Self {
            source,
            encoding: spec.settings.character_set().output_encoding(),
            member_size: memory.member_size(limits.member_size.0),
            member_count: memory.member_count(limits.members),
            room: memory.for_inflating(),
        }
    }

    /// Adds the members that the spec wants to `chunk`, and returns a count of the other entries.
    pub fn unpack<E: From<std::io::Error>>(
        &self,
        archive: &Archive,
        chunk: &mut Chunk,
        progress: OnProgress<E>,
    ) -> Result<Ignored, Halt<E>> {
        if self.source.packaging(archive.name) == Some(Packaging::Archive) {
            return ArchiveWalker::run(self, archive, chunk, progress);
        }
        let &Archive { number, name, modified, bytes } = archive;
        let is_compressed = self.is_compressed(name, bytes);
        let stream =
            if is_compressed { Stream::unpacking(bytes, self.room) } else { Stream::plain(bytes) };
        let content = (self.read_stream(stream, chunk))
            .and_then(|content| self.decompress(without_extension(name), content, chunk));
        // A loose file is both a delivery and its only member. Damage is reported for the delivery,
        // and too large a size for the member.
        let content = match content {
            Err(fault) if fault.reason != Reason::Limit => return Err(fault.into()),
            content => content,
        };
        chunk.members.push(Member {
            archive: number,
            position: 0,
            name: name.into(),
            modified,
            content,
        });
        progress(chunk, bytes.len()).map_err(Halt::Caller)?;
        Ok(Ignored::default())
    }

    /// A binary file may start like a compressed one by chance, so its name must also have a
    /// compressor's ending.
    fn is_compressed(&self, name: &str, bytes: &[u8]) -> bool {
        Compressor::detect(bytes).is_some()
            && (self.source.format != Format::Binary || uncompressed_name(name) != name)
    }

    /// If the file that was just appended to `chunk` is compressed, replaces it by its decompressed
    /// bytes.
    fn decompress(
        &self,
        mut name: &str,
        mut content: Content,
        chunk: &mut Chunk,
    ) -> Result<Content, Fault> {
        for _ in 0..MAX_DEPTH {
            if !self.is_compressed(name, &chunk.bytes()[content.range.clone()]) {
                return Ok(content);
            }
            let packed = chunk.take_last(content.range.len());
            content = self.read_stream(Stream::unpacking(&packed, self.room), chunk)?;
            name = without_extension(name);
        }
        chunk.take_last(content.range.len());
        Err(too_deep())
    }

    fn read_stream(&self, mut stream: Stream, chunk: &mut Chunk) -> Result<Content, Fault> {
        let range = chunk.append(&mut stream, self.member_size).map_err(fault_in)?;
        Ok(Content { range, sums: stream.take_sums() })
    }

    fn decode_name(&self, name: &[u8]) -> String {
        let in_own_encoding = |_| self.encoding.decode_without_bom_handling(name).0.into_owned();
        str::from_utf8(name).map_or_else(in_own_encoding, String::from)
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

fn without_extension(name: &str) -> &str {
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// Turns an archive's fault into a file's, for a damaged member of a sound archive.
fn as_file_fault(fault: Fault) -> Fault {
    match fault.reason {
        Reason::GzipCrc => Fault { reason: Reason::Checksum, ..fault },
        Reason::Truncated | Reason::BadArchive => Fault { reason: Reason::BadFraming, ..fault },
        _ => fault,
    }
}

fn too_deep() -> Fault {
    Reason::Unsupported.because(format!(
        "archives or compressors lie too deep inside each other; ranlake opens {MAX_DEPTH} levels"
    ))
}
