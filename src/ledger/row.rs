//! Small tables, read and written as Rust values.

use ranlake_spec::Schema;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A row of one of the lake's own tables. Its fields are the table's columns, except for the
/// partition column `date`. A field whose column was not read has its default.
pub trait TableRow: Serialize + DeserializeOwned {
    const TABLE: &str;
    /// The column, a long or a timestamp, by which rows are replaced.
    const KEY: &str;

    fn schema() -> Schema;

    /// The time whose day is the row's partition. `None` if the table has no partitions.
    fn time(&self) -> Option<i64> {
        None
    }
}

/// Declares a row's struct and its table's columns together. The doc comments are stored in the
/// lake, as the table's description and its column comments.
#[macro_export]
macro_rules! table {
    (
        #[doc = $about:literal]
        $name:ident in $table:literal by $key:ident $(, on the day of |$row:ident| $time:expr,)? {
            $($(#[doc = $comment:literal])? $field:ident: $type:ty as $kind:ident $([$array:ident])?,)*
        }
    ) => {
        #[doc = $about]
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default)]
        pub struct $name {
            $($(#[doc = $comment])? pub $field: $type,)*
        }

        impl $crate::TableRow for $name {
            const TABLE: &str = $table;
            const KEY: &str = stringify!($key);

            fn schema() -> ranlake_spec::Schema {
                use ranlake_spec::{Column, Kind};
                let columns = vec![
                    $({ let _ = stringify!($row); Column::new("date", Kind::Date) },)?
                    $(Column {
                        $(comment: Some($comment.trim().into()),)?
                        $($array: true,)?
                        ..Column::new(stringify!($field), Kind::$kind)
                    },)*
                ];
                ranlake_spec::Schema::described($about.trim().into(), columns)
            }

            $(fn time(&self) -> Option<i64> {
                let $row = self;
                Some($time)
            })?
        }
    };
}
