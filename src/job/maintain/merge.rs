//! Merges a day's small files, sorted so that one station's query reads few row groups.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::compute::concat_batches;
use chrono::NaiveDate;
use datafusion::prelude::ident;
use itertools::Itertools;

use super::Upkeep;
use crate::error::Result;
use crate::job::Job;
use crate::lake::ledger::RawRow;
use crate::lake::{DataFile, Filter, Row, Table, Writer, conform, query};
use crate::runtime::block_on;
use crate::spec::Schema;

pub struct Policy {
    /// Later days are left alone.
    pub before: NaiveDate,
    /// Files under this size are merged, if a day has at `least` so many.
    pub small: u64,
    pub least: usize,
    pub file_size: usize,
}

struct Merged {
    table: String,
    removes: Vec<DataFile>,
    adds: Vec<DataFile>,
}

impl Job<'_> {
    pub(super) fn merge(&self, policy: &Policy, dry_run: bool, upkeep: &mut Upkeep) -> Result<()> {
        const STEP_BYTES: u64 = 1 << 30;
        let state = if dry_run { self.lake.existing()? } else { self.lake.head()? };
        let mut waiting: Vec<Merged> = Vec::new();
        // Raw files are large as it is, and their order tells nothing.
        for (name, stored) in state.tables.iter().filter(|(name, _)| *name != RawRow::TABLE) {
            let table = Table::open(&self.lake.storage, name)?;
            let files = table.files(&stored.schema, &Filter::All)?.into_iter();
            let small =
                files.filter(|file| file.size < policy.small && file.date < Some(policy.before));
            let days = small
                .into_group_map_by(|file| file.date)
                .into_iter()
                .filter(|(_, files)| files.len() >= policy.least);
            for (date, removes) in days.sorted_by_key(|day| day.0) {
                upkeep.merged_data_files += removes.len() as u64;
                if dry_run {
                    upkeep.merged_into += removes
                        .iter()
                        .map(|file| file.size)
                        .sum::<u64>()
                        .div_ceil(policy.file_size as u64);
                    continue;
                }
                self.lake.start_clock();
                let adds = self.sorted(&table, &stored.schema, date, &removes, policy.file_size)?;
                self.lake.keep_track(name, &adds);
                upkeep.merged_into += adds.len() as u64;
                waiting.push(Merged { table: name.clone(), removes, adds });
                if waiting.iter().flat_map(|merged| &merged.adds).map(|file| file.size).sum::<u64>()
                    > STEP_BYTES
                {
                    self.commit_merged(&std::mem::take(&mut waiting))?;
                }
            }
        }
        if waiting.is_empty() { Ok(()) } else { self.commit_merged(&waiting) }
    }

    fn sorted(
        &self,
        table: &Table,
        schema: &Schema,
        date: Option<NaiveDate>,
        files: &[DataFile],
        file_size: usize,
    ) -> Result<Vec<DataFile>> {
        const GROUP_BYTES: usize = 16 << 20;
        let order: &[&str] = match table.name.as_str() {
            _ if schema.column("object").and(schema.column("ts")).is_some() => {
                &["station", "object", "ts"]
            }
            _ => &["archive_id", "step", "ts", "started", "station", "file_id", "entry_id"],
        };
        let order = order
            .iter()
            .filter(|name| schema.column(name).is_some())
            .map(|name| ident(*name).sort(true, true));
        let session = query::session(self.lake.options.memory.for_writing_query(2), 1)?;
        let rows = session
            .read_table(block_on(table.provider(&session, Some(files)))?)?
            .sort(order.collect())?;

        // A station's day should be a small part of the day, even in a small network.
        let group_rows = (files.iter().map(|file| file.rows as usize).sum::<usize>() / 200)
            .clamp(8192, 128 << 10);
        let columns: Vec<_> =
            schema.columns.iter().filter(|column| column.name != "date").cloned().collect();
        let (writer, schema) = (
            Writer::new(&self.lake.storage, self.lake.options.encoding, file_size, 2 * file_size),
            Arc::new(schema.clone()),
        );
        let mut group = Vec::new();
        let flush = |group: &mut Vec<arrow::array::RecordBatch>| match group
            .first()
            .map(|batch| batch.schema())
        {
            Some(fields) => writer.write(
                &table.name,
                &schema,
                date,
                &concat_batches(&fields, &std::mem::take(group))?,
            ),
            None => Ok(()),
        };
        query::batches(rows)?.try_for_each(|batch| {
            group.push(conform(&batch?, &columns)?);
            let (rows, bytes) = group.iter().fold((0, 0), |sum, batch| {
                (sum.0 + batch.num_rows(), sum.1 + batch.get_array_memory_size())
            });
            if rows >= group_rows || bytes >= GROUP_BYTES { flush(&mut group) } else { Ok(()) }
        })?;
        flush(&mut group)?;
        Ok(writer.finish(1)?.remove(&table.name).unwrap_or_default().files)
    }

    /// A merge whose files a correction has replaced in the meantime is dropped.
    fn commit_merged(&self, merged: &[Merged]) -> Result<()> {
        self.lake.transact(|draft| {
            for days in merged.chunk_by(|a, b| a.table == b.table) {
                let table = Table::open(&self.lake.storage, &days[0].table)?;
                let live: HashSet<_> = table
                    .files(&Schema::default(), &Filter::All)?
                    .into_iter()
                    .map(|file| file.path)
                    .collect();
                let intact = || {
                    days.iter()
                        .filter(|day| day.removes.iter().all(|file| live.contains(&file.path)))
                };
                if intact().next().is_some() {
                    draft.merge(
                        &table,
                        intact().flat_map(|day| day.removes.clone()).collect(),
                        intact().flat_map(|day| day.adds.clone()).collect(),
                    )?;
                }
            }
            Ok(())
        })
    }
}
