//! Chooses which small data files to merge, and merges them in steps of bounded size.

use std::sync::Arc;

use chrono::NaiveDate;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_lake::{DataFile, Merge, Snapshot};
use ranlake_ledger::{RawRow, TableRow};

use crate::running::Job;

pub struct MergePolicy {
    /// Only days before this one are merged.
    pub before: NaiveDate,
    /// Files under this size are merged, if a day has at least `min_files` of them.
    pub small_bytes: u64,
    pub min_files: usize,
    pub file_size: usize,
}

#[derive(Default)]
pub struct Merged {
    pub data_files: u64,
    pub into: u64,
}

/// A table and a day. Merging goes through them in ascending order.
type TableDay = (String, Option<NaiveDate>);

fn table_day(merge: &Merge) -> TableDay {
    (merge.table.clone(), merge.files[0].date)
}

impl MergePolicy {
    pub fn merge(&self, job: &Job) -> Result<Merged> {
        let (mut done, mut merged) = (None, Merged::default());
        loop {
            let (merges, written) = job.lake.write(|draft| {
                let merges = self.plan(&draft.snapshot, &done, job.executor.bytes_to_merge())?;
                job.executor.merge(job.spec, draft, &merges).map(|written| (merges, written))
            })?;
            let Some(last) = merges.last() else { return Ok(merged) };
            done = Some(table_day(last));
            merged.data_files += merges.iter().map(|merge| merge.files.len() as u64).sum::<u64>();
            merged.into += written as u64;
        }
    }

    /// Counts what [`Self::merge`] would do.
    pub fn dry_run(&self, snapshot: &Snapshot) -> Result<Merged> {
        let mut merged = Merged::default();
        for table in snapshot.state.tables.keys() {
            for merge in self.days(snapshot, table)?.into_iter().flatten() {
                merged.data_files += merge.files.len() as u64;
                merged.into += 1;
            }
        }
        Ok(merged)
    }

    /// The merges for one step: whole days after `done`, until they reach `most_bytes`.
    fn plan(
        &self,
        snapshot: &Snapshot,
        done: &Option<TableDay>,
        most_bytes: u64,
    ) -> Result<Vec<Merge>> {
        let first = done.as_ref().map(|done| done.0.clone()).unwrap_or_default();
        let (mut merges, mut bytes) = (Vec::new(), 0);
        for (table, _) in snapshot.state.tables.range(first..) {
            for day in self.days(snapshot, table)? {
                if bytes >= most_bytes {
                    return Ok(merges);
                }
                if day.first().map(table_day) > *done {
                    bytes += day.iter().map(Merge::size).sum::<u64>();
                    merges.extend(day);
                }
            }
        }
        Ok(merges)
    }

    /// The merges of each day that has enough small files.
    fn days(&self, snapshot: &Snapshot, table: &str) -> Result<Vec<Vec<Merge>>> {
        // The files of `raw` are large already, and sorting their rows would help no query.
        if table == RawRow::TABLE {
            return Ok(Vec::new());
        }
        let listing = snapshot.listing_uncached(table)?;
        let small = listing
            .iter()
            .filter(|file| file.size < self.small_bytes && file.date < Some(self.before));
        let days = small.cloned().into_group_map_by(|file| file.date).into_iter();
        let days =
            days.filter(|(_, files)| files.len() >= self.min_files).sorted_by_key(|day| day.0);
        let schema = Arc::new(snapshot.state.tables[table].schema.clone());
        let merge = |files| Merge {
            table: table.into(),
            schema: schema.clone(),
            files,
            file_size: self.file_size,
        };
        Ok(days.map(|(_, files)| self.bundles(files).into_iter().map(merge).collect()).collect())
    }

    /// Groups files that follow each other in time into bundles that each fill one merged file. A
    /// merged file of a large table then holds only a few hours, so a query or a correction of
    /// other hours does not touch it.
    fn bundles(&self, mut files: Vec<DataFile>) -> Vec<Vec<DataFile>> {
        files.sort_by_key(|file| file.stats.numbers("ts").map(|times| *times.start()));
        let (mut bundles, mut bytes) = (Vec::<Vec<_>>::new(), 0);
        for file in files {
            bytes += file.size;
            match bundles.last_mut().filter(|_| bytes <= self.file_size as u64) {
                Some(bundle) => bundle.push(file),
                None => {
                    bytes = file.size;
                    bundles.push(vec![file]);
                }
            }
        }
        bundles.retain(|bundle| bundle.len() > 1);
        bundles
    }
}
