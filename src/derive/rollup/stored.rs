//! Writes the stored roll-ups: hours from the item's rows, and days from hours.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::compute::{SortColumn, lexsort_to_indices, take_record_batch};
use itertools::Itertools;
use ranlake_base::runtime::lock;
use ranlake_base::{RangeSet, Result};
use ranlake_lake::{Edit, Filter, Lake, conform};
use ranlake_ledger::{DayCheckpoint, Progress, State, item_table};
use ranlake_spec::{Column, Schema};

use super::columns::Columns;
use super::counters::during;
use super::reducer::{MergedBatches, Reducer, Reduction};
use super::sampler::Sampler;
use super::{Grain, Rollup, RollupSource, kept};
use crate::reader::LakeReader;
use crate::replacement::Replacement;
use crate::{short_names, times};

impl Rollup {
    /// Computes the rows at `times`, and writes them to new files. `times` must be whole hours or
    /// days, and must include the whole of each of their [`Self::long_days`].
    pub(crate) fn write(
        &self,
        grain: Grain,
        times: &RangeSet,
        progress: &Progress,
        reader: &LakeReader,
        lake: &Lake,
    ) -> Result<Replacement> {
        let (table, mut schema) = (self.table(grain), self.schema());
        let parts = match grain {
            Grain::Day => self.days(reader, times, progress.checkpoint.as_ref())?,
            Grain::Hour if times.difference(&times::since(progress.expired_before)).is_empty() => {
                self.hours(reader, times)?
            }
            Grain::Hour => self.hours_keeping_expired(reader, times, progress, &mut schema)?,
        };
        let (writer, columns, shared) =
            (lake.file_writer(), schema.stored_columns(), Arc::new(schema.clone()));
        // Queries for one cell read the measures, so their row groups are small and hold few
        // stations.
        let group_rows = if self.item().is_some() { 65_536 } else { 8192 };
        lake.start_clock();
        for part in parts {
            for (day, rows) in self.by_day(self.as_stored(part?)?)? {
                for first in (0..rows.num_rows()).step_by(group_rows) {
                    let group = conform(
                        &rows.slice(first, group_rows.min(rows.num_rows() - first)),
                        &columns,
                    )?;
                    writer.write(&table, &shared, Some(self.zone.date(day)), &group)?;
                }
            }
        }
        let files = writer.into_files()?;
        lake.track_new_files(&table, &files);
        Ok(Replacement { table, schema, edit: Edit::retract("ts", times.clone()), files })
    }

    fn hours(&self, reader: &LakeReader, times: &RangeSet) -> Result<MergedBatches> {
        let zone = self.zone;
        let of_item = |sampler: &Sampler| {
            let reduction = sampler.over_time(times.clone(), move |time| zone.hour(time));
            let (source, columns) = ((item_table(&sampler.item), times.clone()), sampler.inputs());
            reduce(reader, &[source], &columns, &columns, reduction)
        };
        let RollupSource::Measures { names, .. } = &self.source else {
            return of_item(&self.samplers[0]);
        };
        let (pool, columns) = (&reader.session.runtime_env().memory_pool, self.columns());
        let mut cells = Reducer::new(Arc::new(self.across_items(Some(names.clone()))), pool);
        for sampler in &self.samplers {
            of_item(sampler)?.try_for_each(|part| {
                cells.push(Columns::from_batch(&conform(&part?, &columns)?))
            })?;
        }
        cells.finish()
    }

    /// As [`Self::hours`], for times at which rows have expired. The stored table's other columns
    /// are kept too, and added to `schema`.
    fn hours_keeping_expired(
        &self,
        reader: &LakeReader,
        times: &RangeSet,
        progress: &Progress,
        schema: &mut Schema,
    ) -> Result<MergedBatches> {
        let (table, mut stored) = (self.table(Grain::Hour), self.stored_columns());
        let mut columns = self.columns();
        let all = reader.state().tables.get(&table).into_iter().flat_map(|own| &own.schema.columns);
        for column in
            all.filter(|column| column.name != "date" && self.stored_name("object") != column.name)
        {
            let is_site = column.name == "site" && self.item().is_none();
            if !is_site && columns.iter().all(|own| own.name != column.name) {
                schema
                    .columns
                    .extend(schema.column(&column.name).is_none().then(|| column.clone()));
                stored.push(column.clone());
                columns.push(column.clone());
            }
        }
        let reduction = self.keeping_expired(&columns, reader.state(), progress);
        let mut reducer =
            Reducer::new(Arc::new(reduction), &reader.session.runtime_env().memory_pool);
        for part in self.hours(reader, times)? {
            reducer.push(kept::marked(Columns::from_batch(&conform(&part?, &columns)?), false)?)?;
        }
        reader.snapshot.scan(&table, &Filter::Numbers("ts", times), &stored, &mut |batch| {
            let rows = Columns::with_names(&batch, columns.iter().map(|own| own.name.clone()));
            reducer.push(kept::marked(during(rows, times)?, true)?)
        })?;
        reducer.finish()
    }

    fn days(
        &self,
        reader: &LakeReader,
        times: &RangeSet,
        checkpoint: Option<&DayCheckpoint>,
    ) -> Result<MergedBatches> {
        let zone = self.zone;
        let reduction = self.counters.over_time(move |time| zone.day(time), &[]);
        let merged = self.merged_hours(checkpoint, &reader.snapshot, times)?;
        let sources = [
            (self.table(Grain::Day), times::whole_days(&merged, zone)),
            (self.table(Grain::Hour), times.difference(&merged)),
        ];
        reduce(reader, &sources, &self.stored_columns(), &self.columns(), reduction)
    }

    fn as_stored(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let RollupSource::Measures { names, .. } = &self.source else { return Ok(rows) };
        let keys = ["station", "object", "ts"]
            .map(|key| SortColumn { values: rows[key].clone(), options: None });
        let sorted = take_record_batch(&rows, &lexsort_to_indices(&keys, None)?)?;
        let fields = sorted.schema_ref().fields().iter();
        let stored_names = fields.map(|field| self.stored_name(field.name()).into());
        let mut rows = Columns::with_names(&sorted, stored_names);
        rows.set(
            "site",
            short_names::shorten_column(rows.get("station")?, |station| names.site(station))?,
        );
        rows.into_batch()
    }

    fn by_day(&self, rows: RecordBatch) -> Result<Vec<(i64, RecordBatch)>> {
        let days =
            times::map_cached(Columns::from_batch(&rows).times()?, |time| self.zone.day(time));
        let of_day = |&day: &i64| {
            let times = times::whole_days(&(day..=day).into(), self.zone);
            Ok((day, during(Columns::from_batch(&rows), &times)?.into_batch()?))
        };
        days.iter().dedup().unique().map(of_day).collect()
    }

    /// The change of types that the table needs before any rows are written, if a field has
    /// become an array or has stopped being one.
    pub(crate) fn recast(&self, state: &State, grain: Grain) -> Option<Replacement> {
        let mut schema = state.tables.get(&self.table(grain))?.schema.clone();
        let wanted = self.schema().columns.into_iter().map(|column| (column.name.clone(), column));
        let (mut wanted, mut differs) = (wanted.collect::<foldhash::HashMap<_, _>>(), false);
        for column in &mut schema.columns {
            if let Some(new) = wanted.remove(&column.name).filter(|new| !new.has_type_of(column)) {
                (*column, differs) = (new, true);
            }
        }
        differs.then(|| Replacement {
            table: self.table(grain),
            schema,
            edit: Edit::Recast,
            files: Vec::new(),
        })
    }
}

/// Reduces the rows that each table of `sources` has at the times given with it. The `stored`
/// columns are read, and reach `reduction` under the names of `columns`.
fn reduce(
    reader: &LakeReader,
    sources: &[(String, RangeSet)],
    stored: &[Column],
    columns: &[Column],
    reduction: Reduction,
) -> Result<MergedBatches> {
    let (reduction, pool) = (Arc::new(reduction), &reader.session.runtime_env().memory_pool);
    let reducer = Mutex::new(Reducer::new(reduction.clone(), pool));
    for (table, times) in sources {
        reader.snapshot.scan_in_pool(table, &Filter::Numbers("ts", times), stored, |batch| {
            let rows = Columns::with_names(&batch, columns.iter().map(|own| own.name.clone()));
            let prepared = reduction.prepared(during(rows, times)?)?;
            lock(&reducer).hold(prepared)
        })?;
    }
    reducer.into_inner().unwrap_or_else(PoisonError::into_inner).finish()
}
