//! Receives the rows that an edit takes out of their data files, and writes each to its
//! destination: the item table, the hidden table, both or neither.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{take, take_record_batch};
use arrow::datatypes::TimestampMicrosecondType;
use itertools::Itertools;
use ranlake_base::runtime::lock;
use ranlake_base::{RangeSet, Result};
use ranlake_lake::{DataFile, DataFileWriter, Draft, conform};
use ranlake_ledger::{hidden_table, item_table};
use ranlake_settle::values::{CounterSet, RowDestination, RowLocation};
use ranlake_spec::Schema;

use super::fates::{FileFates, Settled};
use super::samples::{KeyColumns, Moves, value_columns};

pub struct Mover<'a> {
    fates: &'a FileFates,
    /// Each item's moves, with the schema of its table.
    moves: BTreeMap<&'a str, (&'a Moves, Arc<Schema>)>,
    writer: DataFileWriter,
    settled: Mutex<Settled>,
}

impl<'a> Mover<'a> {
    pub fn new(draft: &Draft, fates: &'a FileFates, moves: &'a BTreeMap<&str, Moves>) -> Self {
        let moves = moves.iter().filter(|(_, moves)| !moves.is_empty()).map(|(&item, moves)| {
            (item, (moves, Arc::new(draft.state.tables[&item_table(item)].schema.clone())))
        });
        let (moves, writer) = (moves.collect(), draft.lake.file_writer());
        Self { fates, moves, writer, settled: Mutex::default() }
    }

    pub fn take_stored(&self, table: &str, file: &DataFile, rows: RecordBatch) -> Result<()> {
        let Some((folder, item)) = table.split_once('/') else { return Ok(()) };
        let place = if folder == "hidden" { RowLocation::Hidden } else { RowLocation::Shown };
        let Some(shown) = self.write(item, place, file, &rows)? else { return Ok(()) };
        let times = shown["ts"].as_primitive::<TimestampMicrosecondType>().values();
        let times: RangeSet = times.iter().copied().dedup().collect();
        lock(&self.settled)
            .add(Settled { times: [(item_table(item), times)].into(), ..Settled::default() });
        Ok(())
    }

    pub fn take_fresh(&self, table: &str, file: &DataFile, rows: RecordBatch) -> Result<()> {
        let item = table.strip_prefix("items/").unwrap_or(table);
        let shown =
            self.write(item, RowLocation::Fresh, file, &rows)?.map_or(0, |rows| rows.num_rows());
        let (shown, superseded) = (shown as u64, (rows.num_rows() - shown) as u64);
        lock(&self.settled).add(Settled { shown, superseded, ..Settled::default() });
        Ok(())
    }

    /// Writes each of `rows` to its destination, and returns those that went to the item table.
    fn write(
        &self,
        item: &str,
        place: RowLocation,
        file: &DataFile,
        rows: &RecordBatch,
    ) -> Result<Option<RecordBatch>> {
        // If the item has no moves, the rows came only because a newer copy replaces their station,
        // so they are dropped.
        let Some((moves, schema)) = self.moves.get(item) else { return Ok(None) };
        let rows = conform(rows, &schema.stored_columns())?;
        let (keys, mut buffer) = (KeyColumns::new(&rows), Vec::new());
        let (mut shown, mut hidden, unmoved) =
            (Vec::new(), Vec::new(), place.default_destination());
        for row in 0..rows.num_rows() {
            let file_id = keys.file_ids.value(row);
            if !self.fates.keeps(place, file_id, keys.stations.value(row)) {
                continue;
            }
            let destination = moves.destination(keys.sample(row, &mut buffer), file_id, place);
            match destination.unwrap_or(&unmoved) {
                RowDestination::Shown => shown.push((row as u32, None)),
                RowDestination::Trimmed(lost) => {
                    shown.push((row as u32, Some(lost)));
                    hidden.push(row as u32);
                }
                RowDestination::Hidden => hidden.push(row as u32),
                RowDestination::Dropped => {}
            }
        }
        if !hidden.is_empty() {
            let hidden = match hidden.len() == rows.num_rows() {
                true => rows.clone(),
                false => take_record_batch(&rows, &UInt32Array::from(hidden))?,
            };
            self.writer.write(&hidden_table(item), schema, file.date, &hidden)?;
        }
        if shown.is_empty() {
            return Ok(None);
        }
        let shown = trimmed(&rows, &shown, schema)?;
        self.writer.write(&item_table(item), schema, file.date, &shown).map(|()| Some(shown))
    }

    /// Adds the files that were written to their tables, with the `unmoved` files of fresh rows.
    /// Those of expired days are left out.
    pub fn finish(
        self,
        draft: &mut Draft,
        mut unmoved: Vec<(String, Vec<DataFile>)>,
    ) -> Result<Settled> {
        let mut settled = std::mem::take(&mut *lock(&self.settled));
        let item_rows = |table: &str, files: &[DataFile]| -> u64 {
            files.iter().filter(|_| table.starts_with("items/")).map(|file| file.rows).sum()
        };
        settled.shown += unmoved.iter().map(|(table, files)| item_rows(table, files)).sum::<u64>();
        for (table, written) in self.writer.finish(draft.lake.options.memory.threads())? {
            draft.declare(&table, &written.schema);
            draft.lake.track_new_files(&table, &written.files);
            unmoved.push((table, written.files));
        }
        for (table, files) in unmoved {
            let has_expired =
                |file: &DataFile| file.date.is_some_and(|day| draft.state.has_expired(&table, day));
            let (expired, kept): (Vec<_>, Vec<_>) = files.into_iter().partition(has_expired);
            // Only fresh rows can be of an expired day.
            settled.shown -= item_rows(&table, &expired);
            settled.expired += item_rows(&table, &expired);
            draft.append(&table, kept);
        }
        Ok(settled)
    }
}

/// The `chosen` rows, each with nulls for the counters that it loses to a newer file.
fn trimmed(
    rows: &RecordBatch,
    chosen: &[(u32, Option<&CounterSet>)],
    schema: &Schema,
) -> Result<RecordBatch> {
    let (columns, counters) = value_columns(schema);
    let counters: foldhash::HashMap<_, _> =
        columns.iter().map(|column| &column.name).zip(counters).collect();
    let arrays = rows.schema_ref().fields().iter().zip(rows.columns()).map(|(field, array)| {
        let counter = counters.get(field.name());
        let is_lost = |lost: Option<&CounterSet>| {
            lost.zip(counter).is_some_and(|(lost, &counter)| lost.has(counter))
        };
        let places = chosen.iter().map(|&(row, lost)| (!is_lost(lost)).then_some(row));
        take(array, &UInt32Array::from_iter(places), None)
    });
    Ok(RecordBatch::try_new(rows.schema(), arrays.try_collect()?)?)
}
