//! What a table's log records of one Parquet file.

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use crate::stats::Stats;

/// A Parquet file of a table. It belongs to the table only once a commit names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    /// The path below the table's folder.
    pub path: String,
    pub date: Option<NaiveDate>,
    pub size: u64,
    pub rows: u64,
    pub stats: Stats,
}

impl DataFile {
    /// The file's path below the lake's folder, such as `items/x/date=2026-01-31/….parquet`.
    pub(crate) fn path_in_lake(&self, table: &str) -> String {
        format!("{table}/{}", self.path)
    }
}
