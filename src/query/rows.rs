//! Small steps that several answers share.

use arrow::datatypes::{DataType, FieldRef, TimeUnit};
use datafusion::prelude::{DataFrame, cast, col};
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_derive::LakeReader;
use ranlake_spec::{Column, Zone};
use serde::Serialize;

/// Makes a data frame of Rust values: tuples, or structs whose fields are `columns`.
pub fn frame(
    reader: &LakeReader,
    columns: &[Column],
    rows: &[impl Serialize],
) -> Result<DataFrame> {
    let fields: Vec<FieldRef> = columns.iter().map(|column| column.field().into()).collect();
    Ok(reader.session.read_batch(serde_arrow::to_record_batch(&fields, &rows)?)?)
}

/// Casts every timestamp column to `zone`, so that times are written with its offset.
pub fn in_zone(rows: DataFrame, zone: Zone) -> Result<DataFrame> {
    let local = DataType::Timestamp(TimeUnit::Microsecond, Some(zone.0.name().into()));
    let columns =
        rows.schema().iter().map(|(table, field)| match (col((table, field)), field.data_type()) {
            (column, DataType::Timestamp(..)) => cast(column, local.clone()).alias(field.name()),
            (column, _) => column,
        });
    Ok(rows.clone().select(columns.collect_vec())?)
}
