//! The rule tables `stations.csv` and `objects.csv`, as rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, TimestampMicrosecondArray};

use crate::error::Result;
use crate::lake::{Draft, Edit};
use crate::spec::time::EVER;
use crate::spec::{Column, Inventory, Kind, Listed, Schema, Spec};

/// Each table's name, and what the spec has for it.
pub fn tables(spec: &Spec) -> [(&'static str, Option<&Inventory>); 2] {
    [("stations", spec.analysis.stations.as_ref()), ("objects", spec.analysis.objects.as_ref())]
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
    Schema { description: Some(format!("The rows of {table}.csv")), source: None, columns }
}

pub fn batch(table: &str, inventory: &Inventory) -> Result<RecordBatch> {
    let texts = |value: &dyn Fn(&Listed) -> Option<&str>| {
        Arc::new(StringArray::from_iter(inventory.rows.iter().map(value))) as ArrayRef
    };
    let times = |value: fn(&Listed) -> i64| {
        let times = inventory
            .rows
            .iter()
            .map(|row| Some(value(row)).filter(|time| time != EVER.start() && time != EVER.end()));
        Arc::new(TimestampMicrosecondArray::from_iter(times).with_timezone("UTC")) as ArrayRef
    };
    let mut arrays = vec![texts(&|row| Some(&row.station))];
    arrays.extend((table == "objects").then(|| texts(&|row| row.object.as_deref())));
    arrays.extend([times(|row| *row.times.start()), times(|row| *row.times.end())]);
    arrays.extend(
        (0..inventory.attributes.len()).map(|index| texts(&|row| row.values[index].as_deref())),
    );
    let fields: Vec<_> = schema(table, inventory).columns.iter().map(Column::field).collect();
    Ok(RecordBatch::try_new(Arc::new(arrow::datatypes::Schema::new(fields)), arrays)?)
}

/// Makes the lake's tables equal to the spec's. One that the spec has dropped is left empty.
pub fn store(spec: &Spec, draft: &mut Draft) -> Result<()> {
    for (table, inventory) in tables(spec) {
        draft.edit(vec![(table.into(), Edit::Clear)])?;
        let Some(inventory) = inventory else { continue };
        let (schema, writer) = (Arc::new(schema(table, inventory)), draft.lake.file_writer());
        draft.declare(table, &schema);
        if !inventory.rows.is_empty() {
            writer.write(table, &schema, None, &batch(table, inventory)?)?;
        }
        draft.append(table, writer.finish(1)?.remove(table).unwrap_or_default().files);
    }
    Ok(())
}
