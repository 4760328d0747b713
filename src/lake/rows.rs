//! Small tables, read and written as Rust values.

use arrow::array::RecordBatch;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::spec::Schema;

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

pub fn from_batch<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    Ok(serde_arrow::from_record_batch(batch)?)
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
