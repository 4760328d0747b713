//! Which of two files is the newer. A file's rank follows from the ledger's rows for its content
//! alone, so the order in which files arrive cannot matter.

use std::collections::BTreeMap;

use itertools::Itertools;
use ranlake_base::RangeSet;
use ranlake_ledger::FileRow;
use ranlake_spec::Spec;

/// Numbers for the counters that have a value in a file, by station. For a binary file they stand
/// for its items, under the station `""`.
pub type FileCounters = BTreeMap<String, RangeSet>;

/// A row of `files`, or one that is about to be.
pub struct CandidateFile {
    pub row: FileRow,
    /// Whether the file was just read, so that its rows are in the step's new data files and not
    /// yet in the tables.
    pub is_fresh: bool,
    /// Whether its stored rows are lost or out of date, so that any twin should take its place.
    pub is_stale: bool,
    /// Known only where they may decide between copies.
    pub counters: Option<FileCounters>,
}

impl CandidateFile {
    pub fn new(row: FileRow, is_fresh: bool) -> Self {
        let counters = row.counters.as_deref().and_then(|json| serde_json::from_str(json).ok());
        Self { row, is_fresh, is_stale: false, counters }
    }
}

/// A key that is equal for files of equal content. Equal bytes are not enough, since a file's name
/// may give its station, start, item or object. `None` if the file is damaged, or has neither an
/// identity nor a station and start.
fn content<'a>(row: &'a FileRow, spec: &Spec) -> Option<impl Eq + std::hash::Hash + use<'a>> {
    let is_placed = row.identity.is_some() || row.station.is_some() && row.ts.is_some();
    let digest = row.digest.as_ref().filter(|_| is_placed)?;
    let parts = ["item", "object"].map(|part| spec.settings.source.name_part(&row.member, part));
    Some((digest, &row.identity, &row.station, row.ts, parts))
}

/// A rank for each candidate, which is greater for a newer file. Files of equal content share one
/// rank, so `candidates` must have all the files of each content.
pub fn ranks(candidates: &[CandidateFile], spec: &Spec) -> Vec<usize> {
    let key = |&place: &usize| content(&candidates[place].row, spec).ok_or(place);
    let contents = (0..candidates.len()).into_group_map_by(key).into_values();
    let oldest_first = contents.sorted_by_cached_key(|twins| {
        newest_delivery(twins.iter().map(|&place| &candidates[place].row).collect())
    });
    let mut ranks = vec![0; candidates.len()];
    for (rank, twins) in oldest_first.enumerate() {
        twins.into_iter().for_each(|place| ranks[place] = rank);
    }
    ranks
}

/// When a content was last delivered. Archives with equal bytes are one delivery, at the earliest
/// of their times, so that restoring an old archive undoes no correction.
fn newest_delivery<'a>(twins: Vec<&'a FileRow>) -> Option<impl Ord> {
    let deliveries = twins.into_iter().into_group_map_by(|row| &row.archive_digest).into_values();
    let time = |rows: Vec<&'a FileRow>| {
        // The step only tells apart two deliveries with the same path and the same time.
        let first = rows.iter().map(|row| (row.modified, &row.archive, row.step)).min();
        (first, rows.iter().map(|row| ranlake_unpack::order(row.position as usize)).max())
    };
    deliveries.map(time).max()
}
