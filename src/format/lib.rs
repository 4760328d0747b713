//! Splits binary, XML and delimited files into records.
//!
//! **In:** the members of a chunk, and the spec. **Out:** [`Framed`], which has a [`FramedFile`]
//! for each member, and a [`Record`] for each item, object and period. Start at [`Framer`].
//!
//! A fault costs either one record, which becomes a [`Reject`], or the whole file, which then gives
//! no records at all.
//!
//! This crate must not know what a payload means, which tables exist, or anything of the lake. It
//! does no I/O.
//!
//! | Module | Does |
//! |---|---|
//! | [`binary`] | Frames binary files as the spec's `[binary]` says, and verifies their checksums |
//! | `named` | Gathers the values of files that name their counters into columns |
//! | `named::xml` | Reads 3GPP XML and the vendors' dialects |
//! | `named::delimited` | Reads CSV and other delimited text |
//! | `parts` | Reads a file's station, time and period from its name or binary header |

pub mod binary;
mod named;
mod parts;
#[cfg(test)]
mod tests;

use std::ops::Range;

use indexmap::IndexSet;
use named::KnownMarkup;
pub use named::{
    CounterColumn, Form, ParsedCounters, ParsedGroup, Sparse, has_own_headings, is_blank, texts_of,
};
use parts::FileParts;
use ranlake_base::Memory;
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::time::EVER;
use ranlake_spec::{Format, Spec, Zone};
use ranlake_unpack::{Content, Member};

/// The records of some files. The records of one file are adjacent, and in the file's order.
#[derive(Default)]
pub struct Framed {
    pub files: Vec<FramedFile>,
    pub records: Vec<Record>,
    /// Records that are already known to be bad.
    pub rejects: Vec<Reject>,
    pub names: NameTable,
    /// The values of XML and delimited files, which name their own counters.
    pub counters: ParsedCounters,
}

/// What is known of one file. Even a faulty file may tell its station and start.
#[derive(Debug, Default)]
pub struct FramedFile {
    /// The file's offset in the chunk.
    pub at: usize,
    /// A hash of the file's bytes.
    pub digest: u64,
    pub station: Option<String>,
    pub start: Option<i64>,
    /// The stations that the file names, but for which it has no record.
    pub silent_stations: Vec<String>,
    /// The values that the file's copies share, if `source.identity` is set.
    pub identity: Option<String>,
    /// `None` if the file has no checksum, or failed before its checksum was verified.
    pub checksum_holds: Option<bool>,
    pub fault: Option<Fault>,
    /// The file's version, if `source.versions` lacks it. Its records are still returned, and the
    /// rules then find no layout for them.
    pub unknown_version: Option<u64>,
    /// How many bytes of XML the fast scanner read in place of quick-xml.
    pub scanned: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub file: u32,
    pub station: NameId,
    pub object: NameId,
    /// In a binary file, the item's number. Otherwise an index into [`ParsedCounters::groups`].
    pub item: u64,
    pub sub_item: u64,
    pub version: u64,
    pub time: i64,
    /// Seconds.
    pub period: u32,
    /// In a binary file, a range of the chunk's bytes. Otherwise one row of the record's
    /// [`ParsedGroup`].
    pub payload: Range<u32>,
    /// The record's offset in its file.
    pub offset: u32,
    pub suspect: bool,
}

pub struct Reject {
    pub file: u32,
    /// The item and sub-item of the rejected record, if they are known.
    pub item: Option<(u64, u64)>,
    pub fault: Fault,
}

/// The names of stations and objects, each stored once.
#[derive(Default)]
pub struct NameTable(IndexSet<String, foldhash::fast::RandomState>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct NameId(u32);

impl NameTable {
    fn add(&mut self, name: &str) -> NameId {
        NameId(self.0.get_index_of(name).unwrap_or_else(|| self.0.insert_full(name.into()).0) as u32)
    }

    #[inline]
    pub fn get(&self, name: NameId) -> &str {
        &self.0[name.0 as usize]
    }
}

impl Record {
    #[inline]
    pub fn payload(&self) -> Range<usize> {
        self.payload.start as usize..self.payload.end as usize
    }
}

/// One member, as a format's reader sees it.
struct InputFile<'a> {
    spec: &'a Spec,
    memory: Memory,
    member: &'a Member,
    content: &'a Content,
    bytes: &'a [u8],
    /// The file's index in [`Framed::files`].
    number: u32,
    /// No time may be after this.
    latest: i64,
}

/// Gathers the records of one file after another.
pub struct Framer<'a> {
    spec: &'a Spec,
    memory: Memory,
    latest: i64,
    framed: Framed,
    known: KnownMarkup,
}

impl<'a> Framer<'a> {
    /// A file with a time after `latest` is faulty.
    pub fn new(spec: &'a Spec, memory: Memory, latest: i64) -> Self {
        Self { spec, memory, latest, framed: Framed::default(), known: KnownMarkup::default() }
    }

    /// Reads a member of `chunk`. The records of a binary file point into the chunk, so they must be
    /// taken before it is cleared. Those of other files hold their values themselves.
    pub fn add(&mut self, member: &Member, chunk: &[u8]) {
        let Self { spec, memory, latest, ref mut framed, ref mut known } = *self;
        let (mut file, number) = (FramedFile::default(), framed.files.len() as u32);
        let (records_before, rejects_before) = (framed.records.len(), framed.rejects.len());
        framed.counters.start_file(number);
        let read = member.content.as_ref().map_err(Fault::clone).and_then(|content| {
            file.at = content.range.start;
            let bytes = &chunk[content.range.clone()];
            // This comes first, since it brings the file into the cache faster than a reader would.
            file.digest = twox_hash::XxHash3_64::oneshot(bytes);
            let input = InputFile { spec, memory, member, content, bytes, number, latest };
            match spec.settings.source.format {
                Format::Binary => binary::read(&input, &mut file, framed)?,
                _ => named::read(&input, known, &mut file, framed)?,
            }
            let times = framed.records[records_before..].iter().map(|record| record.time);
            let mut times = file.start.into_iter().chain(times);
            times.try_for_each(|time| check_time(time, latest, spec.zone()))
        });
        if let Err(fault) = read {
            framed.records.truncate(records_before);
            framed.rejects.truncate(rejects_before);
            framed.counters.drop_file();
            file.start = file.start.filter(|start| EVER.contains(start));
            (file.fault, file.unknown_version) = (Some(fault), None);
        }
        framed.files.push(file);
    }

    /// Whether so much has gathered that it should be taken.
    pub fn is_full(&self) -> bool {
        const ENOUGH_FILES: usize = 16_384;
        const ENOUGH_RECORDS: usize = 200_000;
        let Framed { files, records, rejects, counters, .. } = &self.framed;
        files.len() >= ENOUGH_FILES
            || records.len() + rejects.len() >= ENOUGH_RECORDS
            || counters.bytes >= self.memory.enough_parsed_values()
    }

    /// All that was added since the last call.
    pub fn take(&mut self) -> Framed {
        let next = Framed { counters: self.framed.counters.successor(), ..Framed::default() };
        let mut framed = std::mem::replace(&mut self.framed, next);
        framed.counters.mark_case_sensitive(&framed.records);
        tracing::debug!(
            files = framed.files.len(),
            scanned_bytes = framed.files.iter().map(|file| file.scanned).sum::<usize>(),
            "framed some files"
        );
        framed
    }

    /// Takes back what [`Self::take`] gave, to use its memory again.
    pub fn give_back(&mut self, Framed { mut records, counters, .. }: Framed) {
        if counters.bytes < 2 * self.memory.enough_parsed_values() && self.framed.files.is_empty() {
            records.clear();
            self.framed.records = records;
            self.framed.counters.reuse_memory_of(counters);
        }
    }
}

fn check_time(time: i64, latest: i64, zone: Zone) -> Result<(), Fault> {
    if !EVER.contains(&time) {
        Err(Reason::BadTime.because("its time is outside the years 1900 to 9999"))
    } else if time > latest {
        Err(Reason::BadTime
            .because(format!("{} is further ahead than source.max_ahead", zone.show(time))))
    } else {
        Ok(())
    }
}

impl InputFile<'_> {
    /// The object that the file's name gives, for records that name none themselves.
    fn default_object(&self) -> &str {
        self.spec.settings.source.name_part(&self.member.name, "object").unwrap_or_default()
    }

    fn check_record_count(&self, count: usize) -> Result<(), Fault> {
        let limit = self.spec.settings.limits.records;
        if count > limit {
            return Err(
                Reason::Limit.because(format!("it has over {limit} records; raise limits.records"))
            );
        }
        Ok(())
    }

    /// The latest start of a period that had ended when the file was written. It decides between
    /// the two readings of a local time when the clocks go back.
    fn latest_start(&self, period: u32) -> i64 {
        self.member.modified.saturating_sub(period.into()).saturating_mul(ranlake_spec::SECOND)
    }
}
