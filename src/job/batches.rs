//! Splits the files of a long time range into batches that each fit one step.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use ranlake_base::{RangeSet, Result};
use ranlake_lake::{Filter, Lake};
use ranlake_ledger::FileRow;

/// Station files that lie next to each other in time.
pub struct FileBatch {
    pub ids: RangeSet,
    /// The files' start times. For a file without one, its archive's modification time.
    pub times: RangeSet,
    pub first_time: i64,
    pub last_time: i64,
    pub files: usize,
}

#[derive(Default)]
struct BatchBuilder {
    ids: Vec<RangeInclusive<i64>>,
    times: Vec<i64>,
    files: usize,
    bytes: u64,
}

/// Batches of the `wanted` files, oldest first. Files with the same start are in the same batch.
pub fn batches(
    lake: &Lake,
    filter: &Filter,
    wanted: impl Fn(&FileRow) -> bool,
) -> Result<Vec<FileBatch>> {
    const MOST_BYTES: u64 = 8 << 30;
    let mut by_time: BTreeMap<i64, BatchBuilder> = BTreeMap::new();
    lake.snapshot()?.visit_rows(filter, &mut |row: FileRow| {
        if wanted(&row) {
            by_time.entry(row.first_time()).or_default().add(&row);
        }
    })?;
    let most_files = lake.options.memory.stored_files_in_a_step();
    let mut batches: Vec<BatchBuilder> = Vec::new();
    for (time, more) in by_time {
        match batches.last_mut() {
            Some(last)
                if last.files + more.files <= most_files
                    && last.bytes + more.bytes <= MOST_BYTES =>
            {
                (last.files, last.bytes) = (last.files + more.files, last.bytes + more.bytes);
                last.ids.extend(more.ids);
                last.times.push(time);
            }
            _ => batches.push(BatchBuilder { times: vec![time], ..more }),
        }
    }
    Ok(batches.into_iter().map(BatchBuilder::finish).collect())
}

impl BatchBuilder {
    fn add(&mut self, row: &FileRow) {
        (self.files, self.bytes) = (self.files + 1, self.bytes + row.size);
        match self.ids.last_mut() {
            Some(last) if *last.end() + 1 == row.file_id => *last = *last.start()..=row.file_id,
            _ => self.ids.push(row.file_id..=row.file_id),
        }
    }

    fn finish(self) -> FileBatch {
        FileBatch {
            ids: self.ids.into_iter().collect(),
            first_time: self.times.first().copied().unwrap_or_default(),
            last_time: self.times.last().copied().unwrap_or_default(),
            times: self.times.into_iter().collect(),
            files: self.files,
        }
    }
}
