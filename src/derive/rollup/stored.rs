//! Writes the stored roll-ups: hours from the item's rows, and days from hours.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::compute::{SortColumn, lexsort_to_indices, take_record_batch};
use itertools::Itertools;
use ranlake_base::runtime::lock;
use ranlake_base::{RangeSet, Result};
use ranlake_lake::{DataFile, Draft, Edit, Filter, Lake, conform};
use ranlake_ledger::{State, item_table};
use ranlake_spec::{Column, Schema};
use serde::{Deserialize, Serialize};

use super::columns::Columns;
use super::counters::during;
use super::reducer::{MergedBatches, Reducer, Reduction};
use super::sampler::Sampler;
use super::{DayCheckpoint, Grain, Rollup, RollupSource};
use crate::reader::LakeReader;
use crate::{short_names, times};

/// New files that replace all of a table's rows at `times`.
#[derive(Serialize, Deserialize)]
pub struct Replacement {
    pub table: String,
    schema: Arc<Schema>,
    times: RangeSet,
    pub files: Vec<DataFile>,
}

impl Rollup {
    /// Computes the rows at `times`, and writes them to new files. `times` must be whole hours or
    /// days, and must include the whole of each of their [`Self::long_days`].
    pub fn write(
        &self,
        grain: Grain,
        times: RangeSet,
        checkpoint: &DayCheckpoint,
        reader: &LakeReader,
        lake: &Lake,
    ) -> Result<Replacement> {
        let (table, schema) = (self.table(grain), Arc::new(self.schema()));
        let (writer, columns) = (lake.file_writer(), schema.stored_columns());
        let parts = match grain {
            Grain::Hour => self.hours(reader, &times)?,
            Grain::Day => self.days(reader, &times, checkpoint)?,
        };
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
                    writer.write(&table, &schema, Some(self.zone.date(day)), &group)?;
                }
            }
        }
        let files = writer.into_files()?;
        lake.track_new_files(&table, &files);
        Ok(Replacement { table, schema, times, files })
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

    fn days(
        &self,
        reader: &LakeReader,
        times: &RangeSet,
        checkpoint: &DayCheckpoint,
    ) -> Result<MergedBatches> {
        let zone = self.zone;
        let reduction = self.counters.over_time(move |time| zone.day(time), &[]);
        let merged = checkpoint.merged_hours(self, &reader.snapshot, times)?;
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

    /// The schema that the table must be changed to before any rows are written, if a field has
    /// become an array or has stopped being one.
    pub fn retyped(&self, state: &State, grain: Grain) -> Option<Schema> {
        let mut schema = state.tables.get(&self.table(grain))?.schema.clone();
        let wanted = self.schema().columns.into_iter().map(|column| (column.name.clone(), column));
        let (mut wanted, mut differs) = (wanted.collect::<foldhash::HashMap<_, _>>(), false);
        for column in &mut schema.columns {
            if let Some(new) = wanted.remove(&column.name).filter(|new| !new.has_type_of(column)) {
                (*column, differs) = (new, true);
            }
        }
        differs.then_some(schema)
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

/// Adds all the replacements to `draft` at once, so that the files that lose rows are rewritten in
/// parallel.
pub fn replace(replacements: Vec<Replacement>, draft: &mut Draft) -> Result<()> {
    replacements.iter().for_each(|new| draft.declare(&new.table, &new.schema));
    let retraction =
        |new: &Replacement| (new.table.clone(), Edit::retract("ts", new.times.clone()));
    draft.edit(replacements.iter().map(retraction).collect())?;
    replacements.into_iter().for_each(|new| draft.append(&new.table, new.files));
    Ok(())
}
