//! The tables that account for everything that was delivered.

use std::ops::RangeInclusive;

use ranlake_base::RangeSet;
use ranlake_base::verdict::{Level, Reason};
use ranlake_spec::{base_name, uncompressed_name};
use serde::{Deserialize, Serialize};

use crate::{TableRow, table};

/// Whether `table` is part of the ledger, to which a step commits only after the tables with the
/// data.
pub fn is_ledger(table: &str) -> bool {
    [ArchiveRow::TABLE, FileRow::TABLE, RunRow::TABLE, ChangeRow::TABLE].contains(&table)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoadStatus {
    #[default]
    Loaded,
    Superseded,
    Rejected,
    Expired,
}

table! {
    /// A row for each delivery of an archive.
    ArchiveRow in "archives" by archive_id {
        archive_id: i64 as Long,
        /// Its path below the inbox
        archive: String as String,
        size: u64 as Long,
        modified: i64 as Timestamp,
        /// loaded or rejected
        status: LoadStatus as String,
        reason: Option<Reason> as String,
        run_id: String as String,
        /// Members that the spec wants
        files: u64 as Long,
        files_rejected: u64 as Long,
        /// Other members, such as links and those that match no pattern
        members_ignored: u64 as Long,
        /// XXH3-128 of its bytes
        digest: Option<String> as String,
        /// Of the settings that found and verified its files
        framing_hash: String as String,
        /// Of the settings that chose its files among its members
        members_hash: Option<String> as String,
    }
}

table! {
    /// A row for each copy of a station's file.
    FileRow in "files" by file_id, on the day of |row| row.first_time(), {
        file_id: i64 as Long,
        archive: String as String,
        member: String as String,
        station: Option<String> as String,
        /// The start of what it covers
        ts: Option<i64> as Timestamp,
        /// The start of its last period
        last_ts: Option<i64> as Timestamp,
        /// loaded, superseded, rejected or expired
        status: LoadStatus as String,
        reason: Option<Reason> as String,
        /// passed, failed or none
        checksum: String as String,
        /// Of the spec that last read it whole
        spec_hash: String as String,
        run_id: String as String,
        size: u64 as Long,
        records: u64 as Long,
        /// Those that loaded when it was last read whole
        rows: u64 as Long,
        /// Its archive's
        modified: i64 as Timestamp,
        archive_id: i64 as Long,
        /// Its place among its archive's entries
        position: u64 as Long,
        /// The step that first recorded it
        step: u64 as Long,
        /// XXH3-64 of its bytes, if it is sound
        digest: Option<String> as String,
        archive_digest: String as String,
        /// The values of source.identity
        identity: Option<String> as String,
        /// With starts and ends: each stretch of time that it covers for a station
        stations: Vec<String> as String [array],
        starts: Vec<i64> as Timestamp [array],
        ends: Vec<i64> as Timestamp [array],
        /// For each stretch, its station's items with spaces between, if the file names its counters
        items: Option<Vec<String>> as String [array],
        /// Those that it names, and has no record of
        silent_stations: Option<Vec<String>> as String [array],
        /// Those whose rows a newer copy has replaced, while the file is loaded for others
        replaced_stations: Option<Vec<String>> as String [array],
        /// The end of what it covers
        end_ts: Option<i64> as Timestamp,
        /// Once a copy has replaced rows of it: numbers for the counters that it had, as JSON
        counters: Option<String> as String,
    }
}

table! {
    /// A row for each thing that was set aside, or for the rest of a flood of them.
    QuarantineRow in "quarantine" by entry_id {
        entry_id: i64 as Long,
        /// archive, file, record or row
        level: Level as String,
        reason: Reason as String,
        /// How many things it stands for
        count: u64 as Long,
        detail: String as String,
        archive: String as String,
        member: Option<String> as String,
        station: Option<String> as String,
        item: Option<String> as String,
        /// Bytes from the start of the member
        offset: Option<u64> as Long,
        /// The first 4 KiB of the record or row
        bytes: Option<Vec<u8>> as Binary,
        /// The start of its file
        ts: Option<i64> as Timestamp,
        file_id: Option<i64> as Long,
        /// Every file that adds to count
        file_ids: Vec<i64> as Long [array],
        /// What each of file_ids adds
        counts: Vec<u64> as Long [array],
        archive_id: i64 as Long,
        run_id: String as String,
    }
}

table! {
    /// A row for each run that came to its end.
    RunRow in "runs" by step {
        run_id: String as String,
        /// run, reprocess, watch, maintain or repair
        command: String as String,
        started: i64 as Timestamp,
        ended: i64 as Timestamp,
        /// done, rejected_data or failed
        outcome: String as String,
        spec_hash: String as String,
        archives_loaded: u64 as Long,
        archives_rejected: u64 as Long,
        files_loaded: u64 as Long,
        files_rejected: u64 as Long,
        records_loaded: u64 as Long,
        records_rejected: u64 as Long,
        rows_loaded: u64 as Long,
        rows_rejected: u64 as Long,
        /// All counts, as JSON
        summary: String as String,
        /// The version of each table that it left, as JSON
        versions: String as String,
        step: u64 as Long,
    }
}

table! {
    /// A row for each item and hour that a step of a run touched.
    ChangeRow in "changes" by step {
        run_id: String as String,
        item: String as String,
        /// The start of the hour
        ts: i64 as Timestamp,
        /// Rises with each commit, so a job downstream can keep it as its cursor
        step: u64 as Long,
    }
}

table! {
    /// A row for each sound copy of a file, while lake.keep_raw is set.
    RawRow in "raw" by file_id, on the day of |row| row.ts, {
        file_id: i64 as Long,
        ts: i64 as Timestamp,
        member: String as String,
        /// The member's own
        modified: i64 as Timestamp,
        content: Vec<u8> as Binary,
    }
}

/// A stretch of time that a file covers for one station, from `start` until just before `end`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct StationStretch<'a> {
    pub station: &'a str,
    pub start: i64,
    pub end: i64,
    /// The station's items in the file, with spaces between. `None` for a binary file, and for any
    /// file that was loaded into a lake of format 1.
    pub items: Option<&'a str>,
}

impl<'a> StationStretch<'a> {
    pub fn times(&self) -> RangeInclusive<i64> {
        self.start..=self.start.max(self.end - 1)
    }

    pub fn items(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.items.into_iter().flat_map(str::split_whitespace)
    }
}

impl FileRow {
    pub fn stretches(&self) -> impl Iterator<Item = StationStretch<'_>> {
        let mut items = self.items.iter().flatten().map(String::as_str);
        itertools::izip!(&self.stations, &self.starts, &self.ends).map(
            move |(station, &start, &end)| StationStretch {
                station,
                start,
                end,
                items: items.next(),
            },
        )
    }

    /// The file's start or, if that is unknown, its archive's time.
    pub fn first_time(&self) -> i64 {
        self.ts.unwrap_or(self.modified)
    }

    /// A time after which the file has no row.
    pub fn last_time(&self) -> i64 {
        let last_covered = self.ends.iter().max().map(|end| end - 1);
        self.last_ts.max(last_covered).unwrap_or(self.modified)
    }

    /// Whether the file starts at one of `times`, or has a station's stretch that touches one.
    pub fn covers_any(&self, times: &RangeSet) -> bool {
        self.ts.is_some_and(|start| times.contains(start))
            || self.stretches().any(|own| times.touches(own.times()))
    }

    pub fn base_name(&self) -> &str {
        uncompressed_name(base_name(&self.member))
    }

    /// Every station that the file names, with or without records. A station may come more than
    /// once.
    pub fn named_stations(&self) -> impl Iterator<Item = &str> {
        let silent = self.silent_stations.iter().flatten();
        self.station.iter().chain(&self.stations).chain(silent).map(String::as_str)
    }

    /// The stretches that count as a station's report: those of a sound file with rows, which no
    /// newer copy has replaced. Expiry does not undo a report.
    pub fn reported(&self) -> impl Iterator<Item = StationStretch<'_>> {
        let counts =
            matches!(self.status, LoadStatus::Loaded | LoadStatus::Expired) && self.rows > 0;
        self.stretches().filter(move |stretch| counts && !self.is_replaced(stretch.station))
    }

    /// Whether a newer copy has replaced this file's rows for `station`.
    pub fn is_replaced(&self, station: &str) -> bool {
        let sorted = self.replaced_stations.as_deref().unwrap_or_default();
        sorted.binary_search_by(|other| other.as_str().cmp(station)).is_ok()
    }
}

impl QuarantineRow {
    /// The row without the counts of the files whose ids are `gone`. `None` if nothing is left.
    pub fn without(mut self, gone: impl Fn(i64) -> bool) -> Option<Self> {
        if self.file_id.is_some_and(&gone) {
            // The row's example came from a file that has gone, though other files may still count.
            (self.member, self.station, self.offset, self.bytes, self.file_id) = Default::default();
        }
        let shares = self.file_ids.iter().copied().zip(self.counts.iter().copied());
        (self.file_ids, self.counts) = shares.filter(|share| !gone(share.0)).unzip();
        self.count = if self.level == Level::Archive { 1 } else { self.counts.iter().sum() };
        (self.count > 0).then_some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quarantine_row_shrinks_as_its_files_go() {
        let row = QuarantineRow {
            level: Level::Record,
            count: 5,
            member: Some("a.xml".into()),
            file_id: Some(1),
            file_ids: vec![1, 2],
            counts: vec![2, 3],
            ..QuarantineRow::default()
        };
        let left = |gone: i64| {
            let row = row.clone().without(|id| id == gone).unwrap();
            (row.count, row.file_ids, row.member)
        };
        assert_eq!(left(1), (3, vec![2], None));
        assert_eq!(left(2), (2, vec![1], Some("a.xml".into())));
        assert_eq!(row.without(|_| true), None);
    }

    #[test]
    fn a_table_with_partitions_starts_with_a_date_that_is_not_stored() {
        let schema = FileRow::schema();
        assert_eq!(schema.columns[0].name, "date");
        assert_eq!(schema.stored_columns()[0].name, FileRow::KEY);
        let without_start = FileRow { modified: 7, ..FileRow::default() };
        assert_eq!(without_start.time(), Some(7));
        assert_eq!(ChangeRow::default().time(), None);
    }
}
