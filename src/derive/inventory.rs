//! Copies the spec's `stations.csv` and `objects.csv` to the tables `stations` and `objects`.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, TimestampMicrosecondArray};
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Draft, Edit, Filter, Snapshot, from_batch};
use ranlake_ledger::TableRow;
use ranlake_spec::time::EVER;
use ranlake_spec::{Column, Inventory, InventoryRow, Kind, Schema};

use crate::replacement::Replacement;
use crate::reporting::Report;
use crate::times;

/// The name of each table, with the spec's list for it if there is one.
pub fn tables(spec: &CompiledSpec) -> [(&'static str, Option<&Inventory>); 2] {
    [("stations", spec.analysis.stations.as_deref()), ("objects", spec.analysis.objects.as_deref())]
}

fn schema(table: &str, inventory: &Inventory) -> Schema {
    let keys = ["station"].into_iter().chain((table == "objects").then_some("object"));
    let times = [
        Column::described(
            "from",
            Kind::Timestamp,
            "The first moment of which the row is true, if there is one",
        ),
        Column::described("to", Kind::Timestamp, "The last such moment, if there is one"),
    ];
    let text = |name| Column::new(name, Kind::String);
    let columns = keys
        .map(text)
        .chain(times)
        .chain(inventory.attributes.iter().map(|name| text(name)))
        .collect();
    Schema::described(format!("The rows of {table}.csv"), columns)
}

pub fn batch(table: &str, inventory: &Inventory) -> Result<RecordBatch> {
    let strings = |value: &dyn Fn(&InventoryRow) -> Option<&str>| {
        Arc::new(StringArray::from_iter(inventory.rows.iter().map(value))) as ArrayRef
    };
    let times = |value: fn(&InventoryRow) -> i64| {
        let times = inventory
            .rows
            .iter()
            .map(|row| Some(value(row)).filter(|time| time != EVER.start() && time != EVER.end()));
        Arc::new(TimestampMicrosecondArray::from_iter(times).with_timezone("UTC")) as ArrayRef
    };
    let mut arrays = vec![strings(&|row| Some(&row.station))];
    arrays.extend((table == "objects").then(|| strings(&|row| row.object.as_deref())));
    arrays.extend([times(|row| *row.times.start()), times(|row| *row.times.end())]);
    arrays.extend(
        (0..inventory.attributes.len()).map(|index| strings(&|row| row.values[index].as_deref())),
    );
    let fields: Vec<_> = schema(table, inventory).columns.iter().map(Column::field).collect();
    Ok(RecordBatch::try_new(Arc::new(arrow::datatypes::Schema::new(fields)), arrays)?)
}

/// Writes both tables anew. One for which the spec has no list any more is emptied.
pub(crate) fn write(spec: &CompiledSpec, draft: &Draft) -> Result<Vec<Replacement>> {
    let write = |(table, list): (&str, Option<&Inventory>)| {
        let schema = list.map(|list| schema(table, list)).unwrap_or_default();
        let writer = draft.lake.file_writer();
        if let Some(list) = list.filter(|list| !list.rows.is_empty()) {
            writer.write(table, &Arc::new(schema.clone()), None, &batch(table, list)?)?;
        }
        Ok(Replacement {
            table: table.into(),
            schema,
            edit: Edit::Clear,
            files: writer.into_files()?,
        })
    };
    let is_needed = |(table, list): &(&str, Option<_>)| {
        list.is_some() || draft.state.tables.contains_key(*table)
    };
    tables(spec).into_iter().filter(is_needed).map(write).collect()
}

/// The hours of reports in which the spec's list and the stored table disagree on which stations
/// exist.
pub(crate) fn reports_with_other_stations(
    snapshot: &Snapshot,
    spec: &CompiledSpec,
) -> Result<RangeSet> {
    let Some(stations) = &spec.analysis.stations else { return Ok(RangeSet::default()) };
    let (columns, mut stored) = (schema("stations", &Inventory::default()).columns, Vec::new());
    snapshot.scan("stations", &Filter::All, &columns, &mut |batch| {
        from_batch::<(String, Option<i64>, Option<i64>)>(&batch).map(|rows| stored.extend(rows))
    })?;
    let mut by_station: BTreeMap<&str, [Vec<_>; 2]> = BTreeMap::new();
    for (station, from, to) in &stored {
        let times = from.unwrap_or(*EVER.start())..=to.unwrap_or(*EVER.end());
        by_station.entry(station).or_default()[0].push(times);
    }
    for InventoryRow { station, times, .. } in &stations.rows {
        by_station.entry(station).or_default()[1].push(times.clone());
    }
    let differences = by_station.into_values().flat_map(|times| {
        let [old, new] = times.map(RangeSet::from_iter);
        old.difference(&new).ranges().chain(new.difference(&old).ranges()).collect_vec()
    });
    Ok(RangeSet::from_iter(differences).intersection(&times::extent(snapshot, Report::TABLE)?))
}
