//! Columns as a table's log describes them.

use deltalake::kernel::{ArrayType, DataType, MetadataValue, StructField};
use ranlake_spec::{Column, Kind};

const TYPES: [(Kind, DataType); 7] = [
    (Kind::Long, DataType::LONG),
    (Kind::Double, DataType::DOUBLE),
    (Kind::String, DataType::STRING),
    (Kind::Boolean, DataType::BOOLEAN),
    (Kind::Binary, DataType::BINARY),
    (Kind::Date, DataType::DATE),
    (Kind::Timestamp, DataType::TIMESTAMP),
];

pub fn field(column: &Column) -> StructField {
    let element =
        TYPES.into_iter().find(|own| own.0 == column.kind).map_or(DataType::BINARY, |own| own.1);
    let data_type = if column.array { ArrayType::new(element, true).into() } else { element };
    let metadata =
        [("comment", &column.comment), ("unit", &column.unit), ("source", &column.source)];
    StructField::nullable(&column.name, data_type)
        .with_metadata(metadata.into_iter().filter_map(|(key, value)| Some((key, value.clone()?))))
}

/// `None` for a column of a type that only another engine writes.
pub fn column(field: &StructField) -> Option<Column> {
    let (element, array) = match &field.data_type {
        DataType::Array(array) => (&array.element_type, true),
        plain => (plain, false),
    };
    let (kind, _) = TYPES.into_iter().find(|own| own.1 == *element)?;
    let [comment, unit, source] = ["comment", "unit", "source"]
        .map(|key| field.metadata.get(key).map(MetadataValue::to_string));
    Some(Column { name: field.name.clone(), kind, array, comment, unit, source })
}
