//! Finds which counters a file has, from its rows. Only a file that may replace a copy, or be
//! replaced by one, needs that. So the ledger keeps the answer only for a file that loses rows.

use std::sync::Mutex;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use foldhash::HashMap;
use itertools::Itertools;
use ranlake_base::runtime::{lock, map_in_parallel};
use ranlake_base::{RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Draft, Filter, scan};
use ranlake_ledger::{hidden_table, item_table};
use ranlake_settle::{CandidateFile, FileCounters, copies};
use ranlake_spec::{Column, Kind, Schema};

use super::lookup::items_of;
use crate::load::Loaded;
use crate::rows::value_columns;

/// Sets the `counters` that the election between `candidates` needs.
pub fn read(
    spec: &CompiledSpec,
    draft: &Draft,
    loaded: &[&Loaded],
    candidates: &mut [CandidateFile],
) -> Result<()> {
    let places = copies::lacking_counters(candidates, spec);
    if places.is_empty() {
        return Ok(());
    }
    let files = || places.iter().map(|&place| &candidates[place]);
    let [fresh_ids, stored_ids]: [RangeSet; 2] = [true, false].map(|is_fresh| {
        files().filter(|file| file.is_fresh == is_fresh).map(|file| file.row.file_id).collect()
    });
    let wanted = items_of(files().map(|file| &file.row));
    let items = draft
        .state
        .items()
        .filter(|(item, _)| wanted.as_ref().is_none_or(|own| own.contains(*item)));

    let found = Mutex::new(HashMap::default());
    map_in_parallel(
        draft.lake.options.memory.table_openers(),
        items.collect(),
        |(item, table)| {
            let Some(numbering) = Numbering::new(spec, item, &table.schema) else { return Ok(()) };
            let fresh = loaded.iter().filter_map(|loaded| loaded.tables.get(&item_table(item)));
            let mut sources = vec![(
                item_table(item),
                &fresh_ids,
                fresh.flat_map(|own| own.files.clone()).collect(),
            )];
            for table in [item_table(item), hidden_table(item)] {
                let files = draft
                    .snapshot
                    .files_uncached(&table, &Filter::Numbers("file_id", &stored_ids))?;
                sources.push((table, &stored_ids, files));
            }
            for (table, ids, files) in sources {
                let (folder, filter) =
                    (draft.lake.storage.child(&table)?, Filter::Numbers("file_id", ids));
                for file in files.iter().filter(|file| filter.may_match(&file.stats)) {
                    scan(&folder, file, &filter, &numbering.columns, &mut |batch| {
                        numbering.add(&batch, ids, &mut lock(&found));
                        Ok(())
                    })?;
                }
            }
            Ok(())
        },
    )?;
    for &place in &places {
        let file = &mut candidates[place];
        file.counters = Some(lock(&found).remove(&file.row.file_id).unwrap_or_default());
    }
    Ok(())
}

/// Gives each counter of an item a number that is the same for the life of the lake. Neighbours get
/// neighbouring numbers, so that a set of them is a few ranges.
struct Numbering {
    /// `file_id`, and then the columns that tell whether a row has each counter.
    columns: Vec<Column>,
    /// The number of each of the last columns.
    numbers: Vec<i64>,
}

impl Numbering {
    /// A binary item is one counter, numbered by its id. It is `None` if the spec no longer has it.
    fn new(spec: &CompiledSpec, item: &str, schema: &Schema) -> Option<Self> {
        let mut columns = vec![Column::new("file_id", Kind::Long)];
        if !spec.is_named() {
            let item = spec.item(item).ok()?;
            return Some(Self {
                columns,
                numbers: vec![(item.id ^ item.sub_id.unwrap_or(0) << 32) as i64],
            });
        }
        let (values, places) = value_columns(schema);
        columns.extend([Column::new("station", Kind::String)].into_iter().chain(values));
        let first = i64::from(twox_hash::XxHash32::oneshot(0, item.as_bytes())) << 20;
        Some(Self {
            columns,
            numbers: places.into_iter().map(|place| first + place as i64).collect(),
        })
    }

    /// Adds the counters that have a value in `rows` to `found`, for the files in `ids`.
    fn add(&self, rows: &RecordBatch, ids: &RangeSet, found: &mut HashMap<i64, FileCounters>) {
        let files = rows.column(0).as_primitive::<Int64Type>();
        let stations = rows.columns().get(1).map(|names| names.as_string::<i32>());
        let values = &rows.columns()[rows.num_columns() - self.numbers.len()..];
        let owners = (0..rows.num_rows())
            .map(|row| (files.value(row), stations.map_or("", |own| own.value(row))));
        let mut end = 0;
        for (count, (id, station)) in owners.dedup_with_count() {
            end += count;
            if ids.contains(id) {
                let counters = found.entry(id).or_default().entry(station.into()).or_default();
                let given = values
                    .iter()
                    .zip(&self.numbers)
                    .filter(|(own, _)| (end - count..end).any(|row| own.is_valid(row)));
                given.for_each(|(_, &number)| counters.insert(number));
            }
        }
    }
}
