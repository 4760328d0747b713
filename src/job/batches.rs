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
    pub files: usize,
}

#[derive(Default)]
struct BatchBuilder {
    ids: Vec<RangeInclusive<i64>>,
    times: Vec<i64>,
    files: usize,
    /// A file counts for more than one if its row in the ledger is large.
    weight: usize,
    bytes: u64,
}

/// Batches of the `wanted` files, oldest first. Files with the same start are in the same batch if
/// they fit.
pub fn batches(
    lake: &Lake,
    filter: &Filter,
    wanted: impl Fn(&FileRow) -> bool,
) -> Result<Vec<FileBatch>> {
    let most_files = lake.options.memory.stored_files_in_a_step();
    let mut by_time: BTreeMap<i64, Vec<BatchBuilder>> = BTreeMap::new();
    lake.snapshot()?.visit_rows(filter, &mut |row: FileRow| {
        if wanted(&row) {
            BatchBuilder::of_file(&row)
                .add_to(by_time.entry(row.first_time()).or_default(), most_files);
        }
    })?;
    let mut batches = Vec::new();
    by_time.into_values().flatten().for_each(|more| more.add_to(&mut batches, most_files));
    Ok(batches.into_iter().map(BatchBuilder::finish).collect())
}

impl BatchBuilder {
    fn of_file(row: &FileRow) -> Self {
        let texts = [&row.archive, &row.member]
            .into_iter()
            .chain(&row.stations)
            .chain(row.items.iter().flatten());
        let weight = 1 + texts.map(|text| text.len() + 48).sum::<usize>() / 1024;
        Self {
            ids: vec![row.file_id..=row.file_id],
            times: vec![row.first_time()],
            files: 1,
            weight,
            bytes: row.size,
        }
    }

    /// Adds these files to the last of `batches` if they fit there, or else as a batch of their own.
    fn add_to(self, batches: &mut Vec<Self>, most_files: usize) {
        const MOST_BYTES: u64 = 8 << 30;
        let fits = |last: &&mut Self| {
            last.weight + self.weight <= most_files && last.bytes + self.bytes <= MOST_BYTES
        };
        let Some(last) = batches.last_mut().filter(fits) else { return batches.push(self) };
        (last.files, last.weight, last.bytes) =
            (last.files + self.files, last.weight + self.weight, last.bytes + self.bytes);
        for ids in self.ids {
            match last.ids.last_mut() {
                Some(before) if before.end() + 1 == *ids.start() => {
                    *before = *before.start()..=*ids.end()
                }
                _ => last.ids.push(ids),
            }
        }
        let known = last.times.last().copied();
        last.times.extend(self.times.into_iter().filter(|&time| Some(time) != known));
    }

    fn finish(self) -> FileBatch {
        FileBatch {
            ids: self.ids.into_iter().collect(),
            first_time: self.times.first().copied().unwrap_or_default(),
            times: self.times.into_iter().collect(),
            files: self.files,
        }
    }
}
