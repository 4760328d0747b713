//! Small tables, read and written as Rust values.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use chrono::NaiveDate;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Draft, Edit, Filter, RangeSet, Table, scan};
use crate::error::Result;
use crate::spec::{Column, Schema};

/// A row of one of the lake's own tables. Its fields are the columns, but for `date`.
pub trait Row: Serialize + DeserializeOwned {
    const TABLE: &str;
    /// The long or time by which rows are replaced.
    const KEY: &str;

    fn schema() -> Schema;

    /// The time whose day is its partition, if the table has a `date`.
    fn time(&self) -> Option<i64> {
        None
    }
}

fn stored_columns(schema: &Schema) -> Vec<Column> {
    schema.columns.iter().filter(|column| column.name != "date").cloned().collect()
}

pub fn from_batch<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    Ok(serde_arrow::from_record_batch(batch)?)
}

/// Visits the rows that `filter` cannot rule out.
pub fn read_rows<T: Row>(table: &Table, filter: &Filter, visit: &mut dyn FnMut(T)) -> Result<()> {
    let schema = T::schema();
    let columns = stored_columns(&schema);
    table.files(&schema, filter)?.iter().try_for_each(|file| {
        scan(&table.folder, file, filter, &columns, &mut |batch| {
            from_batch(&batch).map(|rows| rows.into_iter().for_each(&mut *visit))
        })
    })
}

impl Draft<'_> {
    /// The rows for which `wanted` holds. `filter` must let them all through.
    pub fn rows<T: Row>(&self, filter: &Filter, wanted: impl Fn(&T) -> bool) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        if let Some(table) = self.open(T::TABLE)? {
            read_rows(&table, filter, &mut |row| rows.extend(Some(row).filter(&wanted)))?;
        }
        Ok(rows)
    }

    /// Takes out the rows with these keys, and adds `rows`. It can be done once in a step.
    pub fn replace<T: Row>(&mut self, keys: RangeSet, rows: &[T]) -> Result<()> {
        self.edit(vec![(T::TABLE.into(), Edit::retract(T::KEY, keys))])?;
        self.insert(rows)
    }

    pub fn insert<T: Row>(&mut self, rows: &[T]) -> Result<()> {
        const GROUP_ROWS: usize = 16_384;
        let schema = Arc::new(T::schema());
        self.declare(T::TABLE, &schema);
        let zone = crate::spec::Zone(
            self.state.owner.as_ref().map_or(chrono_tz::UTC, |owner| owner.timezone),
        );
        let mut days: BTreeMap<Option<NaiveDate>, Vec<&T>> = BTreeMap::new();
        rows.iter().for_each(|row| {
            days.entry(row.time().map(|time| zone.date(time))).or_default().push(row)
        });

        let fields: Vec<_> =
            stored_columns(&schema).iter().map(|column| Arc::new(column.field())).collect();
        let writer = self.lake.file_writer();
        for (date, rows) in days {
            for rows in rows.chunks(GROUP_ROWS) {
                writer.write(
                    T::TABLE,
                    &schema,
                    date,
                    &serde_arrow::to_record_batch(&fields, &rows)?,
                )?;
            }
        }
        self.append(T::TABLE, writer.finish(1)?.remove(T::TABLE).unwrap_or_default().files);
        Ok(())
    }
}

/// Declares a row's struct and its table's columns together. Doc comments become column comments.
macro_rules! table {
    (
        #[doc = $about:literal]
        $name:ident in $table:literal by $key:ident $(, on the day of |$row:ident| $time:expr,)? {
            $($(#[doc = $comment:literal])? $field:ident: $type:ty as $kind:ident $([$array:ident])?,)*
        }
    ) => {
        #[doc = $about]
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $name {
            $($(#[doc = $comment])? pub $field: $type,)*
        }

        impl $crate::lake::Row for $name {
            const TABLE: &str = $table;
            const KEY: &str = stringify!($key);

            fn schema() -> $crate::spec::Schema {
                use $crate::spec::{Column, Kind};
                let columns = vec![
                    $({ let _ = stringify!($row); Column::new("date", Kind::Date) },)?
                    $(Column {
                        $(comment: Some($comment.trim().into()),)?
                        $($array: true,)?
                        ..Column::new(stringify!($field), Kind::$kind)
                    },)*
                ];
                $crate::spec::Schema { description: Some($about.trim().into()), source: None, columns }
            }

            $(fn time(&self) -> Option<i64> {
                let $row = self;
                Some($time)
            })?
        }
    };
}

pub(crate) use table;
