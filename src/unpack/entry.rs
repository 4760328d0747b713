//! What the tar and zip readers hand out, one entry at a time.

use std::io::Read;

use ranlake_base::verdict::Fault;

use super::{ByteSums, Halt};

pub struct Entry<'a> {
    /// The entry's index in the archive that holds it. A zip may hold several entries of one name,
    /// and they all have the index of the first.
    pub index: usize,
    /// Numbers the entries of one name from 0. `None` for the last of them, or the only one.
    pub duplicate: Option<usize>,
    pub name: String,
    /// Unix seconds, if the archive knows them.
    pub modified: Option<i64>,
    /// How many of the archive's bytes come before the entry.
    pub offset: usize,
    pub kind: EntryKind<'a>,
}

pub enum EntryKind<'a> {
    /// A file's bytes, or why they cannot be read.
    File(Result<&'a mut dyn Body, Fault>),
    /// A link or a device.
    Special,
    /// A folder, or a record about the archive.
    Structure,
}

/// A file's bytes.
pub trait Body: Read {
    /// The size that the archive states for the file.
    fn size(&self) -> u64;

    /// The sums of the bytes that have been read.
    fn take_sums(&mut self) -> ByteSums;

    /// Whether the file has its own checksum, as in a zip. Damage to it then spares the rest of its
    /// archive.
    fn has_own_checksum(&self) -> bool;
}

pub type VisitEntry<'a, E> = &'a mut dyn FnMut(Entry) -> Result<(), Halt<E>>;
