//! What a damaged table lacks, from when `repair` finds that out until it has brought it back.

use std::ops::RangeInclusive;

use ranlake_spec::time::EVER;
use serde::{Deserialize, Serialize};

use crate::FileRow;

/// Bounds on the rows that a table may have lost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub table: String,
    /// The table has all that was written up to this step. It is 0 if a data file was lost.
    pub after_step: u64,
    pub file_ids: RangeInclusive<i64>,
    pub archive_ids: RangeInclusive<i64>,
    pub times: RangeInclusive<i64>,
}

impl Loss {
    pub fn everything_in(table: &str) -> Self {
        let (file_ids, archive_ids) = (0..=i64::MAX, 0..=i64::MAX);
        Self { table: table.into(), after_step: 0, file_ids, archive_ids, times: EVER }
    }

    /// Whether the lost rows may include some that came from `file`.
    pub fn may_touch(&self, file: &FileRow) -> bool {
        file.step > self.after_step
            && self.file_ids.contains(&file.file_id)
            && self.archive_ids.contains(&file.archive_id)
            && file.first_time() <= *self.times.end()
            && file.last_time() >= *self.times.start()
    }
}
