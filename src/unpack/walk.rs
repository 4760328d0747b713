//! Walks the entries of one delivery, and of the archives inside it.

use std::io::{self, Read};

use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{INNER_SEPARATOR, Ignored, Packaging, base_name};

use super::chunk::too_large;
use super::compressor::Compressor;
use super::entry::{Body, Entry, EntryKind, VisitEntry};
use super::spool::Spool;
use super::stream::{Stream, fault_in};
use super::tar::starts_like_tar;
use super::zip::{ends_like_zip, starts_like_zip};
use super::{
    Archive, Chunk, Content, Halt, MAX_DEPTH, Member, OnProgress, Unpacker, as_file_fault,
    position, too_deep,
};

pub struct ArchiveWalker<'a, E> {
    unpacker: &'a Unpacker<'a>,
    archive: &'a Archive<'a>,
    chunk: &'a mut Chunk,
    progress: OnProgress<'a, E>,
    ignored: Ignored,
    /// How many entries have been seen, those of inner archives included.
    entries: usize,
    /// How many of the delivery's bytes have been read.
    consumed: usize,
}

/// Where an archive or a file lies.
#[derive(Clone)]
struct EntryLocation {
    /// `None` for the delivery itself.
    position: Option<usize>,
    /// The path, after the names of any inner archives around it.
    name: String,
    modified: i64,
    /// How many archives are around it.
    depth: usize,
}

/// The outer error halts the whole delivery. The inner fault costs only one member.
type MemberResult<T, E> = Result<Result<T, Fault>, Halt<E>>;

impl<'a, E: From<io::Error>> ArchiveWalker<'a, E> {
    pub fn run(
        unpacker: &'a Unpacker,
        archive: &'a Archive,
        chunk: &'a mut Chunk,
        progress: OnProgress<'a, E>,
    ) -> Result<Ignored, Halt<E>> {
        let ignored = Ignored::default();
        let mut walk =
            Self { unpacker, archive, chunk, progress, ignored, entries: 0, consumed: 0 };
        let location = EntryLocation {
            position: None,
            name: archive.name.into(),
            modified: archive.modified,
            depth: 0,
        };
        match walk.strip_compressors(archive.bytes)?? {
            Some(spool) => walk.read_spooled(&spool, &location)?,
            None => unpacker.visit(archive.bytes, archive.name, &mut |entry| {
                walk.consumed = entry.offset;
                walk.read_entry(entry, &location)
            })?,
        }
        Ok(walk.ignored)
    }

    fn read_spooled(&mut self, spool: &Spool, location: &EntryLocation) -> Result<(), Halt<E>> {
        self.unpacker.visit(spool.bytes(), &location.name, &mut |entry| {
            spool.release();
            self.read_entry(entry, location)
        })
    }

    fn read_entry(&mut self, entry: Entry, outer: &EntryLocation) -> Result<(), Halt<E>> {
        self.count(1)?;
        let packaging = self.unpacker.source.packaging_of_member(&entry.name);
        match (entry.kind, packaging) {
            (EntryKind::Structure, _) => {}
            (EntryKind::Special, _) | (_, None) => self.ignored.add(&entry.name),
            (EntryKind::File(body), Some(packaging)) => {
                let position = position::for_entry(outer.position, entry.index, entry.duplicate);
                let location = EntryLocation {
                    position: Some(position.ok_or_else(too_deep)?),
                    name: match outer.position {
                        Some(_) => format!("{}{INNER_SEPARATOR}{}", outer.name, entry.name),
                        None => entry.name,
                    },
                    modified: entry.modified.unwrap_or(outer.modified),
                    depth: outer.depth + 1,
                };
                let limit = self.unpacker.member_size;
                let content = match (body, packaging) {
                    (Err(fault), _) => Some(Err(fault)),
                    (Ok(body), _) if body.size() > limit as u64 => Some(Err(too_large(limit))),
                    (Ok(body), Packaging::Loose) => Some(self.read_file(body, &location.name)?),
                    (Ok(body), Packaging::Archive) => {
                        self.read_inner(body, &location)?.err().map(Err)
                    }
                };
                let EntryLocation { position, name, modified, .. } = location;
                let (archive, position) = (self.archive.number, position.unwrap_or(0));
                let member = |content| Member { archive, position, name, modified, content };
                self.chunk.members.extend(content.map(member));
            }
        }
        (self.progress)(self.chunk, self.consumed).map_err(Halt::Caller)
    }

    fn read_file(&mut self, body: &mut dyn Body, name: &str) -> MemberResult<Content, E> {
        let range = self.chunk.append(&mut *body, self.unpacker.member_size).map_err(fault_in);
        let content = blame(range, body)?.map(|range| Content { range, sums: body.take_sums() });
        let content =
            content.and_then(|content| self.unpacker.decompress(name, content, self.chunk));
        Ok(content.map_err(as_file_fault))
    }

    /// Reads an inner archive. If it is damaged it gives no members, but the rest of the delivery
    /// still loads.
    fn read_inner(&mut self, body: &mut dyn Body, location: &EntryLocation) -> MemberResult<(), E> {
        if location.depth >= MAX_DEPTH {
            return Ok(Err(too_deep()));
        }
        let spool = self.spool(&mut *body)?;
        let spool = match blame(spool, body)? {
            Ok(spool) => {
                self.strip_compressors(spool.bytes())?.map(|unwrapped| unwrapped.unwrap_or(spool))
            }
            Err(fault) => Err(fault),
        };
        let verified = match spool {
            Ok(spool) => self.verify(&spool, &location.name)?.map(|()| spool),
            Err(fault) => Err(fault),
        };
        match verified {
            Ok(spool) => self.read_spooled(&spool, location).map(Ok),
            Err(fault) => Ok(Err(as_file_fault(fault))),
        }
    }

    /// Reads an inner archive to its end without taking any member. That must come first, since
    /// members that have been handed on cannot be taken back.
    fn verify(&mut self, spool: &Spool, name: &str) -> MemberResult<(), E> {
        let (unpacker, mut entries) = (self.unpacker, 0);
        let visited = unpacker.visit::<E>(spool.bytes(), name, &mut |_| {
            spool.release();
            entries += 1;
            Ok(unpacker.check_count(self.entries + entries)?)
        });
        match visited {
            Err(Halt::Damaged(fault)) => self.count(entries).map(|()| Err(fault)),
            visited => visited.map(Ok),
        }
    }

    /// Removes the compressors that cannot be read as a stream: all around a zip, and all but the
    /// innermost around a tar. `None` if there was nothing to remove.
    fn strip_compressors(&self, bytes: &[u8]) -> MemberResult<Option<Spool>, E> {
        let mut unwrapped: Option<Spool> = None;
        for _ in 0..MAX_DEPTH {
            let bytes = unwrapped.as_ref().map_or(bytes, Spool::bytes);
            if !has_outer_compressor(bytes) {
                return Ok(Ok(unwrapped));
            }
            match self.spool(Stream::unpacking(bytes, 0))? {
                Ok(spool) => unwrapped = Some(spool),
                Err(fault) => return Ok(Err(fault)),
            }
        }
        Ok(Err(too_deep()))
    }

    fn spool(&self, reader: impl Read) -> MemberResult<Spool, E> {
        Spool::from_reader(reader, self.unpacker.member_size)
            .map_err(|error| Halt::Caller(error.into()))
    }

    fn count(&mut self, entries: usize) -> Result<(), Halt<E>> {
        self.entries += entries;
        Ok(self.unpacker.check_count(self.entries)?)
    }
}

impl Unpacker<'_> {
    /// Visits the entries of a zip or a tar. The bytes tell which it is, and the name counts only
    /// if they leave a doubt.
    fn visit<E>(&self, bytes: &[u8], name: &str, visit: VisitEntry<E>) -> Result<(), Halt<E>> {
        // A tar whose last member is a zip also ends like one.
        let may_be_tar = || {
            Compressor::detect(bytes).is_some()
                || starts_like_tar(bytes)
                || base_name(name).to_lowercase().ends_with(".tar")
        };
        if starts_like_zip(bytes) || !may_be_tar() && ends_like_zip(bytes) {
            self.unzip(bytes, visit)
        } else {
            self.untar(bytes, visit)
        }
    }
}

/// Whether `bytes` decompress to a zip, or to another compressed file.
fn has_outer_compressor(bytes: &[u8]) -> bool {
    let mut start = Vec::new();
    Compressor::detect(bytes).is_some()
        && Stream::unpacking(bytes, 0).take(8).read_to_end(&mut start).is_ok()
        && (starts_like_zip(&start) || Compressor::detect(&start).is_some())
}

/// Charges a fault in reading `body` to the member if that has its own checksum, and else to the
/// whole archive.
fn blame<T, E>(read: Result<T, Fault>, body: &dyn Body) -> MemberResult<T, E> {
    match read {
        Err(fault) if !body.has_own_checksum() => Err(fault.into()),
        Err(fault) if matches!(fault.reason, Reason::BadArchive | Reason::Truncated) => {
            Ok(Err(Fault { reason: Reason::Checksum, ..fault }))
        }
        read => Ok(read),
    }
}
