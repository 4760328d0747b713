//! What the tar and zip readers hand out, one entry at a time.

use std::io::Read;

use ranlake_base::verdict::Fault;

use super::{ByteSums, Halt};

pub struct Entry<'a> {
    /// Its place in its own archive. Those of one name in a zip share the place of the first.
    pub index: usize,
    /// Which of those it is, unless it is the last.
    pub duplicate: Option<usize>,
    pub name: String,
    /// Unix seconds, if the archive knows them.
    pub modified: Option<i64>,
    /// How many of the archive's bytes come before it.
    pub offset: usize,
    pub kind: EntryKind<'a>,
}

pub enum EntryKind<'a> {
    /// Or why it cannot be read.
    File(Result<&'a mut dyn Body, Fault>),
    /// A link or a device.
    Special,
    /// A folder, or a record about the archive.
    Structure,
}

/// A file's bytes.
pub trait Body: Read {
    /// As its archive states it.
    fn size(&self) -> u64;

    /// The sums of what was read.
    fn take_sums(&mut self) -> ByteSums;

    /// Whether it has a checksum of its own, so that damage to it spares the rest of its archive.
    fn has_own_checksum(&self) -> bool;
}

pub type VisitEntry<'a, E> = &'a mut dyn FnMut(Entry) -> Result<(), Halt<E>>;
