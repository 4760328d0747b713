//! Works out which stations, times and items each file covers. The ledger records them, so that a
//! commit can find overlapping files without reading their rows.

use std::collections::BTreeSet;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int32Type, Int64Type};
use foldhash::HashMap;
use itertools::Itertools;
use ranlake_format::{Framed, Record};
use ranlake_ledger::FileRow;
use ranlake_spec::SECOND;

/// Sets the stretches of `file` from `records`, which must be all its records. A stretch is a time
/// range that the file covers without a gap for one station.
pub fn note_stretches(file: &mut FileRow, records: &[Record], framed: &Framed) {
    let periods = records.iter().map(|record| (record.station, record.time, record.period)).dedup();
    let periods = periods.map(|(station, time, period)| {
        (framed.names.get(station), time, time + i64::from(period) * SECOND)
    });
    let periods = periods.sorted_unstable().collect_vec();
    file.last_ts = file.last_ts.max(periods.iter().map(|period| period.1).max());
    let stretches = periods.into_iter().coalesce(|a, b| {
        if a.0 == b.0 && b.1 <= a.2 { Ok((a.0, a.1, a.2.max(b.2))) } else { Err((a, b)) }
    });
    (file.stations, file.starts, file.ends) =
        stretches.map(|(station, start, end)| (station.to_string(), start, end)).multiunzip();
    file.end_ts = file.ends.iter().copied().max();
}

/// The items found in each file, by file id.
#[derive(Default)]
pub struct ItemsFound(HashMap<i64, FileItems>);

#[derive(Default)]
struct FileItems {
    by_station: HashMap<String, BTreeSet<String>>,
    /// Items with rejected records. A rejection names no station, so these count for all stations.
    rejected: BTreeSet<String>,
}

impl ItemsFound {
    /// The columns `file_id` and `station` of `rows` must be run-end encoded.
    pub fn add_rows(&mut self, item: &str, rows: &RecordBatch) {
        let [files, stations] = ["file_id", "station"].map(|key| rows[key].as_run::<Int32Type>());
        let (ids, names) =
            (files.values().as_primitive::<Int64Type>(), stations.values().as_string::<i32>());
        let ends = files.run_ends().sliced_values().merge(stations.run_ends().sliced_values());
        for row in ends.dedup().map(|end| end as usize - 1) {
            let station = names.value(stations.get_physical_index(row));
            self.add(ids.value(files.get_physical_index(row)), station, item);
        }
    }

    pub fn add(&mut self, file_id: i64, station: &str, item: &str) {
        let by_station = &mut self.0.entry(file_id).or_default().by_station;
        match by_station.get_mut(station) {
            Some(items) => _ = items.insert(item.into()),
            None => _ = by_station.insert(station.into(), [item.into()].into()),
        }
    }

    pub fn add_rejected(&mut self, file_id: i64, item: &str) {
        self.0.entry(file_id).or_default().rejected.insert(item.into());
    }

    /// The items of each stretch of `file`, separated by spaces as in the ledger.
    pub fn per_stretch(&self, file: &FileRow) -> Vec<String> {
        let of_station = |station: &String| {
            let found = self.0.get(&file.file_id)?;
            let with_rows = found.by_station.get(station).into_iter().flatten();
            Some(with_rows.merge(&found.rejected).dedup().join(" "))
        };
        file.stations.iter().map(|station| of_station(station).unwrap_or_default()).collect()
    }
}
