//! Merges a day's small files, sorted so that one station's query reads few row groups.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use chrono::NaiveDate;
use datafusion::prelude::ident;
use itertools::Itertools;

use crate::error::Result;
use crate::lake::ledger::RawRow;
use crate::lake::{DataFile, Lake, Row, Snapshot, Writer, conform, query};
use crate::spec::Schema;

#[cfg(test)]
thread_local! {
    /// A fault for the proofs to find: the merge takes its schemas from outside its snapshot.
    pub static MERGES_WITH_STALE_SCHEMA: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

pub struct Policy {
    /// Later days are left alone.
    pub before: NaiveDate,
    /// Files under this size are merged, if a day has at least `least` of them.
    pub small: u64,
    pub least: usize,
    pub file_size: usize,
}

#[derive(Default)]
pub struct Merged {
    pub data_files: u64,
    pub into: u64,
}

/// The small files of one table and day.
struct MergeTask {
    table: String,
    files: Vec<DataFile>,
}

/// A table and a day. Tasks are done in this order.
type Position = (String, Option<NaiveDate>);

impl MergeTask {
    fn position(&self) -> Position {
        (self.table.clone(), self.files[0].date)
    }

    fn size(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }
}

impl Policy {
    pub fn merge(&self, lake: &Lake) -> Result<Merged> {
        let (mut done, mut merged) = (None, Merged::default());
        #[cfg(test)]
        let stale = MERGES_WITH_STALE_SCHEMA.get().then(|| lake.head()).transpose()?;
        loop {
            let (tasks, written) = lake.write(|draft| {
                let (snapshot, mut written) = (draft.snapshot.clone(), 0);
                let tasks = self.plan(&snapshot, &done)?;
                for MergeTask { table, files } in &tasks {
                    written += draft.merge(table, files.clone(), |schema, files| {
                        #[cfg(test)]
                        let schema = stale
                            .as_ref()
                            .and_then(|state| state.tables.get(table))
                            .map_or(schema, |table| &table.schema);
                        self.write_sorted(lake, &snapshot, table, schema, files)
                    })?;
                }
                Ok((tasks, written))
            })?;
            let Some(last) = tasks.last() else { return Ok(merged) };
            done = Some(last.position());
            merged.data_files += tasks.iter().map(|task| task.files.len() as u64).sum::<u64>();
            merged.into += written as u64;
        }
    }

    /// Counts what [`Self::merge`] would do.
    pub fn rehearse(&self, snapshot: &Snapshot) -> Result<Merged> {
        let mut merged = Merged::default();
        for table in snapshot.state.tables.keys() {
            for task in self.tasks(snapshot, table)? {
                merged.data_files += task.files.len() as u64;
                merged.into += task.size().div_ceil(self.file_size as u64);
            }
        }
        Ok(merged)
    }

    /// The tasks after `done` that make one step.
    fn plan(&self, snapshot: &Snapshot, done: &Option<Position>) -> Result<Vec<MergeTask>> {
        const STEP_BYTES: u64 = 1 << 30;
        let first = done.as_ref().map(|done| done.0.clone()).unwrap_or_default();
        let (mut tasks, mut bytes) = (Vec::new(), 0);
        for (table, _) in snapshot.state.tables.range(first..) {
            for task in self.tasks(snapshot, table)? {
                if bytes >= STEP_BYTES {
                    return Ok(tasks);
                }
                if Some(task.position()) > *done {
                    bytes += task.size();
                    tasks.push(task);
                }
            }
        }
        Ok(tasks)
    }

    fn tasks(&self, snapshot: &Snapshot, table: &str) -> Result<Vec<MergeTask>> {
        // Raw files are large as it is, and their order tells nothing.
        if table == RawRow::TABLE {
            return Ok(Vec::new());
        }
        let listing = snapshot.listing_in_passing(table)?;
        let small =
            listing.iter().filter(|file| file.size < self.small && file.date < Some(self.before));
        let days = small.cloned().into_group_map_by(|file| file.date).into_values();
        let tasks = days.filter(|files| files.len() >= self.least);
        Ok(tasks
            .map(|files| MergeTask { table: table.into(), files })
            .sorted_by_key(MergeTask::position)
            .collect())
    }

    fn write_sorted(
        &self,
        lake: &Lake,
        snapshot: &Snapshot,
        table: &str,
        schema: &Schema,
        files: &[DataFile],
    ) -> Result<Vec<DataFile>> {
        const GROUP_BYTES: usize = 16 << 20;
        let order: &[&str] = match schema.column("object").and(schema.column("ts")) {
            Some(_) => &["station", "object", "ts"],
            None => {
                &["level", "archive_id", "step", "ts", "started", "station", "file_id", "entry_id"]
            }
        };
        let order = order.iter().filter(|name| schema.column(name).is_some());
        let session = query::session(lake.options.memory.for_writing_query(2), 1)?;
        let rows = snapshot.frame_of(&session, table, &schema.columns, files.to_vec())?;
        let rows = rows.sort(order.map(|name| ident(*name).sort(true, true)).collect())?;

        // A station's day should be a small part of the day, even in a small network.
        let all_rows: usize = files.iter().map(|file| file.rows as usize).sum();
        let group_rows = (all_rows / 200).clamp(8192, 128 << 10);
        let (columns, schema) = (schema.stored_columns(), Arc::new(schema.clone()));
        let writer =
            Writer::new(&lake.storage, lake.options.encoding, self.file_size, 2 * self.file_size);
        let write_group = |group: Vec<RecordBatch>| {
            let Some(first) = group.first() else { return Ok(()) };
            writer.write(
                table,
                &schema,
                files[0].date,
                &concat_batches(first.schema_ref(), &group)?,
            )
        };
        let mut group = Vec::new();
        for batch in query::batches(rows)? {
            group.push(conform(&batch?, &columns)?);
            if group.iter().map(RecordBatch::num_rows).sum::<usize>() >= group_rows
                || group.iter().map(RecordBatch::get_array_memory_size).sum::<usize>()
                    >= GROUP_BYTES
            {
                write_group(std::mem::take(&mut group))?;
            }
        }
        write_group(group)?;
        Ok(writer.finish(1)?.remove(table).unwrap_or_default().files)
    }
}
