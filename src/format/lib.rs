//! Members in, records out: each the payload of one item and object, with its station and time.
//!
//! This stage frames and verifies files. It does not know which items exist, or what is in a
//! payload. A file that fails here gives no records at all.

pub mod binary;
mod named;
mod parts;
#[cfg(test)]
mod tests;

use std::ops::Range;

use indexmap::IndexSet;
use named::KnownLists;
pub use named::{CounterColumn, Form, ParsedCounters, ParsedGroup, Sparse, is_blank};
use parts::FileParts;
use ranlake_base::Memory;
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::time::EVER;
use ranlake_spec::{Format, Spec, Zone};
use ranlake_unpack::{Content, Member};

/// The records of some files. Those of one file lie together, in the file's order.
#[derive(Default)]
pub struct Framed {
    pub files: Vec<FramedFile>,
    pub records: Vec<Record>,
    /// Records that are already known to be bad.
    pub rejects: Vec<Reject>,
    pub names: NameTable,
    /// What files that name their counters hold.
    pub counters: ParsedCounters,
}

/// What is known of a member. A faulty one may still tell its station and start.
#[derive(Debug, Default)]
pub struct FramedFile {
    /// Where it starts in the chunk.
    pub at: usize,
    /// Of its bytes.
    pub digest: u64,
    pub station: Option<String>,
    pub start: Option<i64>,
    /// Those that it names, and has no record of.
    pub silent_stations: Vec<String>,
    /// What its copies share, if `source.identity` is set.
    pub identity: Option<String>,
    /// `None` if it has no checksum, or failed before that was read.
    pub checksum_holds: Option<bool>,
    pub fault: Option<Fault>,
    /// Its records go on to the joins, which find no layout for them.
    pub unknown_version: Option<u64>,
    /// The bytes of XML that needed no events.
    pub scanned: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub file: u32,
    pub station: NameId,
    pub object: NameId,
    /// The file's number for the item, or the reader's number for a named group.
    pub item: u64,
    pub sub_item: u64,
    pub version: u64,
    pub time: i64,
    /// Seconds.
    pub period: u32,
    /// Bytes of the chunk, or one row of its [`ParsedGroup`].
    pub payload: Range<u32>,
    /// From the start of the file.
    pub offset: u32,
    pub suspect: bool,
}

pub struct Reject {
    pub file: u32,
    /// The item that it would have been, if that is known.
    pub item: Option<(u64, u64)>,
    pub fault: Fault,
}

/// Stations and objects, each kept once.
#[derive(Default)]
pub struct NameTable(IndexSet<String, foldhash::fast::RandomState>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct NameId(u32);

impl NameTable {
    fn add(&mut self, name: &str) -> NameId {
        NameId(self.0.get_index_of(name).unwrap_or_else(|| self.0.insert_full(name.into()).0) as u32)
    }

    pub fn get(&self, name: NameId) -> &str {
        &self.0[name.0 as usize]
    }
}

impl Record {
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
    /// Its place in [`Framed::files`].
    number: u32,
}

/// Reads the first of `members`: as many as give a handy number of records, and at least one.
/// Nothing may start after `latest`.
pub fn read(spec: &Spec, memory: Memory, chunk: &[u8], members: &[Member], latest: i64) -> Framed {
    const ENOUGH_RECORDS: usize = 200_000;
    let (mut framed, mut lists) = (Framed::default(), KnownLists::default());
    for (number, member) in (0..).zip(members) {
        let (mut file, before) =
            (FramedFile::default(), (framed.records.len(), framed.rejects.len()));
        framed.counters.start_file();
        let read = member.content.as_ref().map_err(Fault::clone).and_then(|content| {
            file.at = content.range.start;
            let bytes = &chunk[content.range.clone()];
            // This comes first, since it brings the file into the cache faster than a reader would.
            file.digest = twox_hash::XxHash3_64::oneshot(bytes);
            let input = InputFile { spec, memory, member, content, bytes, number };
            match spec.settings.source.format {
                Format::Binary => binary::read(&input, &mut file, &mut framed)?,
                _ => named::read(&input, &mut lists, &mut file, &mut framed)?,
            }
            let times = framed.records[before.0..].iter().map(|record| record.time);
            let mut times = file.start.into_iter().chain(times);
            times.try_for_each(|time| check_time(time, latest, spec.zone()))
        });
        if let Err(fault) = read {
            framed.records.truncate(before.0);
            framed.rejects.truncate(before.1);
            framed.counters.drop_file();
            lists.clear();
            file.start = file.start.filter(|start| EVER.contains(start));
            (file.fault, file.unknown_version) = (Some(fault), None);
        }
        framed.files.push(file);
        if framed.records.len() + framed.rejects.len() >= ENOUGH_RECORDS
            || framed.counters.bytes >= memory.enough_parsed_values()
        {
            break;
        }
    }
    tracing::debug!(
        files = framed.files.len(),
        scanned_bytes = framed.files.iter().map(|file| file.scanned).sum::<usize>(),
        "framed some files"
    );
    framed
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
    fn check_record_count(&self, count: usize) -> Result<(), Fault> {
        let limit = self.spec.settings.limits.records;
        if count > limit {
            return Err(
                Reason::Limit.because(format!("it has over {limit} records; raise limits.records"))
            );
        }
        Ok(())
    }

    /// The latest time at which a period can have started, if the file was written after it.
    fn latest_start(&self, period: u32) -> i64 {
        self.member.modified.saturating_sub(period.into()).saturating_mul(ranlake_spec::SECOND)
    }
}
