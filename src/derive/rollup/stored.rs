//! Writes the stored roll-ups: hours from the item's rows, and days from hours.

use std::sync::Arc;

use arrow::array::RecordBatch;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::columns::Columns;
use super::reducer::Reducer;
use super::{Grain, Rollup, during};
use crate::derive::reader::LakeReader;
use crate::derive::times;
use crate::error::Result;
use crate::lake::{DataFile, Draft, Edit, Filter, Lake, RangeSet, State, conform, item_table};
use crate::spec::Schema;

/// New files for all the rows of a table at some times.
#[derive(Serialize, Deserialize)]
pub struct Replacement {
    pub table: String,
    schema: Arc<Schema>,
    times: RangeSet,
    pub files: Vec<DataFile>,
}

impl Rollup {
    /// `times` are whole hours or days, and take in all of any of [`Self::long_days`].
    pub fn write(
        &self,
        grain: Grain,
        times: RangeSet,
        reader: &LakeReader,
        lake: &Lake,
    ) -> Result<Replacement> {
        const GROUP_ROWS: usize = 65_536;
        let (zone, table, schema) = (self.zone, self.table(grain), Arc::new(self.schema()));
        let (input, columns, reduction) = match grain {
            Grain::Hour => (
                item_table(&self.item),
                self.inputs(),
                self.of_item_rows(times.clone(), move |time| zone.hour(time)),
            ),
            Grain::Day => (
                self.table(Grain::Hour),
                self.columns(),
                self.over_time(move |time| zone.day(time), &[]),
            ),
        };
        let mut reducer =
            Reducer::new(Arc::new(reduction), &reader.session.runtime_env().memory_pool);
        reader.snapshot.scan(&input, &Filter::Numbers("ts", &times), &columns, &mut |batch| {
            reducer.push(during(Columns::of(&batch), &times)?)
        })?;

        let (writer, columns) = (lake.file_writer(), schema.stored_columns());
        lake.start_clock();
        for part in reducer.finish()? {
            for (day, rows) in self.by_day(&conform(&part?, &columns)?)? {
                for first in (0..rows.num_rows()).step_by(GROUP_ROWS) {
                    let group = rows.slice(first, GROUP_ROWS.min(rows.num_rows() - first));
                    writer.write(&table, &schema, Some(zone.date(day)), &group)?;
                }
            }
        }
        let files = writer.finish(1)?.remove(&table).unwrap_or_default().files;
        lake.keep_track(&table, &files);
        Ok(Replacement { table, schema, times, files })
    }

    fn by_day(&self, rows: &RecordBatch) -> Result<Vec<(i64, RecordBatch)>> {
        let days = times::map(Columns::of(rows).times()?, |time| self.zone.day(time));
        let of_day = |&day: &i64| {
            let times = times::whole_days(&(day..=day).into(), self.zone);
            Ok((day, during(Columns::of(rows), &times)?.into_batch()?))
        };
        days.iter().dedup().unique().map(of_day).collect()
    }

    /// The schema that its table needs first, if a field has become an array or stopped being one.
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

/// All at once, so that the files that lose rows are rewritten side by side.
pub fn replace(replacements: Vec<Replacement>, draft: &mut Draft) -> Result<()> {
    replacements.iter().for_each(|new| draft.declare(&new.table, &new.schema));
    let retraction =
        |new: &Replacement| (new.table.clone(), Edit::retract("ts", new.times.clone()));
    draft.edit(replacements.iter().map(retraction).collect())?;
    replacements.into_iter().for_each(|new| draft.append(&new.table, new.files));
    Ok(())
}
