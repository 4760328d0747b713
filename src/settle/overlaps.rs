//! Finds, from the ledger alone, where two files may give a value for the same sample. Usually
//! there is no such place, and no data file need be read.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use itertools::Itertools;
use ranlake_base::RangeSet;
use ranlake_ledger::{FileRow, StationStretch};

/// The samples of one item whose values must be settled, and all files that may have rows for them.
#[derive(Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Overlap {
    pub times_by_station: BTreeMap<String, RangeSet>,
    pub files: RangeSet,
}

/// The part that a file plays in a step. One file may be listed with two roles.
#[derive(Clone, Copy, PartialEq)]
pub enum FileRole {
    /// The step adds the file's rows.
    Loads,
    /// The file's rows are already stored, and stay.
    Stays,
    /// The step removes some or all of the file's rows, which may have hidden older values.
    Leaves,
    /// The file's samples must be settled again, as when an identical resend makes the file newer.
    Recheck,
}

/// One station's stretch of a file, with the file's role in the step.
#[derive(Clone)]
struct StretchInStep<'a> {
    role: FileRole,
    file_id: i64,
    stretch: StationStretch<'a>,
}

/// The overlaps among `files`, by item.
pub fn find<'a>(files: impl Iterator<Item = (FileRole, &'a FileRow)>) -> BTreeMap<String, Overlap> {
    let mut by_station: HashMap<&str, Vec<StretchInStep>> = HashMap::default();
    for (role, row) in files {
        for stretch in row.stretches() {
            if role == FileRole::Leaves || !row.is_replaced(stretch.station) {
                let entry = StretchInStep { role, file_id: row.file_id, stretch };
                by_station.entry(entry.stretch.station).or_default().push(entry);
            }
        }
    }
    let mut found: BTreeMap<&str, (BTreeMap<String, RangeSet>, BTreeSet<i64>)> = BTreeMap::new();
    for (station, entries) in &by_station {
        if unsettled(&entries.iter().collect_vec()).is_empty() {
            continue;
        }
        let of_items =
            entries.iter().flat_map(|entry| entry.stretch.items().map(move |item| (item, entry)));
        for (item, entries) in of_items.into_group_map() {
            let times = unsettled(&entries);
            if !times.is_empty() {
                let (stations, files) = found.entry(item).or_default();
                let touching = entries.iter().filter(|entry| times.touches(entry.stretch.times()));
                files.extend(touching.filter(|entry| entry.has_rows()).map(|entry| entry.file_id));
                stations.insert(station.to_string(), times);
            }
        }
    }
    let overlap = |(times_by_station, files): (_, BTreeSet<_>)| Overlap {
        times_by_station,
        files: files.into_iter().collect(),
    };
    found.into_iter().map(|(item, found)| (item.into(), overlap(found))).collect()
}

/// The times whose values must be settled. They are of two kinds: times that two files cover, if a
/// file that is loaded or rechecked covers them; and times that a leaving file shares with a
/// staying one, whose hidden values may show again.
fn unsettled(entries: &[&StretchInStep]) -> RangeSet {
    let with_rows = entries.iter().filter(|entry| entry.has_rows());
    let (mut doubled, mut reach) = (Vec::new(), None);
    for times in with_rows.map(|entry| entry.stretch.times()).sorted_by_key(|times| *times.start())
    {
        if let Some(end) = reach.filter(|end| end >= times.start()) {
            doubled.push(*times.start()..=*times.end().min(&end));
        }
        reach = reach.max(Some(*times.end()));
    }
    let times_of = |roles: &[FileRole]| -> RangeSet {
        let chosen = entries.iter().filter(|entry| roles.contains(&entry.role));
        chosen.map(|entry| entry.stretch.times()).collect()
    };
    let leaving = times_of(&[FileRole::Leaves]);
    if doubled.is_empty() && leaving.is_empty() {
        return RangeSet::default();
    }
    let contested =
        RangeSet::from_iter(doubled).intersection(&times_of(&[FileRole::Loads, FileRole::Recheck]));
    contested.union(&leaving.intersection(&times_of(&[FileRole::Stays])))
}

impl StretchInStep<'_> {
    fn has_rows(&self) -> bool {
        matches!(self.role, FileRole::Loads | FileRole::Stays)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(file_id: i64, station: &str, start: i64, end: i64, items: &str) -> FileRow {
        FileRow {
            file_id,
            stations: vec![station.into()],
            starts: vec![start],
            ends: vec![end],
            items: Some(vec![items.into()]),
            ..FileRow::default()
        }
    }

    #[test]
    fn files_overlap_only_where_they_share_a_station_an_item_and_a_time() {
        let apart =
            [file(1, "A", 0, 10, "p q"), file(2, "B", 0, 10, "p"), file(3, "A", 10, 20, "p")];
        let [other_item, overlapping] = [file(4, "A", 0, 10, "r"), file(4, "A", 5, 12, "q r")];
        let stored = || apart.iter().map(|row| (FileRole::Stays, row));
        assert!(find(stored().chain([(FileRole::Loads, &other_item)])).is_empty());

        let found = find(stored().chain([(FileRole::Loads, &overlapping)]));
        let times_by_station = [("A".into(), (5..=9).into())].into();
        let expected = Overlap { times_by_station, files: [1, 4].into_iter().collect() };
        assert_eq!(found, [("q".into(), expected)].into());
    }

    #[test]
    fn a_file_that_leaves_unsettles_only_those_that_stay() {
        let [old, other] = [1, 2].map(|id| file(id, "A", 0, 10, "p"));
        assert!(find([(FileRole::Leaves, &old), (FileRole::Loads, &other)].into_iter()).is_empty());
        let found = find([(FileRole::Leaves, &old), (FileRole::Stays, &other)].into_iter());
        assert_eq!(found["p"].files, (2..=2).into());
    }
}
