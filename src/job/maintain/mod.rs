//! Upkeep: expires old days, merges small files, and sweeps away what history no longer needs.

mod expire;
mod merge;

use std::time::Duration;

use chrono::NaiveDate;
use ranlake_base::Result;
use ranlake_lake::Swept;
use serde::Serialize;

use super::retention::day_ago;
use super::running::Job;

/// What `maintain` did or, in a dry run, would do.
#[derive(Debug, Default, Serialize)]
pub struct Upkeep {
    pub expired_data_files: u64,
    pub expired_rows: u64,
    /// Station files that are now `expired` in the ledger.
    pub expired_files: u64,
    pub merged_data_files: u64,
    pub merged_into: u64,
    pub deleted: Swept,
}

impl Upkeep {
    fn of(expired: expire::Expired, merged: merge::Merged, deleted: Swept) -> Self {
        Self {
            expired_data_files: expired.data_files,
            expired_rows: expired.rows,
            expired_files: expired.station_files,
            merged_data_files: merged.data_files,
            merged_into: merged.into,
            deleted,
        }
    }
}

impl Job<'_> {
    pub(super) fn do_upkeep(&self) -> Result<Upkeep> {
        let expired = expire::expire(self)?;
        let merged = self.merge_policy().merge(self)?;
        Ok(Upkeep::of(expired, merged, self.lake.sweep(&self.lake.head()?, false)?))
    }

    pub(super) fn rehearse_upkeep(&self) -> Result<Upkeep> {
        let snapshot = self.lake.snapshot()?;
        let expired = expire::rehearse(self, &snapshot)?;
        let merged = self.merge_policy().rehearse(&snapshot)?;
        Ok(Upkeep::of(expired, merged, self.lake.sweep(&snapshot.state, true)?))
    }

    fn merge_policy(&self) -> merge::Policy {
        const SETTLE: Duration = Duration::from_secs(2 * 86_400);
        let settle = self.spec.settings.lake.settle.map_or(SETTLE, |span| span.0);
        let file_size = self.lake.options.memory.merged_file_size();
        let before = day_ago(self.spec, self.started, settle);
        merge::Policy { before, small: file_size as u64 / 2, least: 2, file_size }
    }

    /// Merges the crumbs that frequent small runs leave, of any day, into files that are still
    /// cheap to correct.
    pub(super) fn tidy(&self) -> Result<()> {
        let file_size = self.lake.options.memory.file_size();
        let policy = merge::Policy { before: NaiveDate::MAX, small: 1 << 20, least: 16, file_size };
        policy.merge(self).map(drop)
    }
}
