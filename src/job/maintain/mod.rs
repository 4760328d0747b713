//! `maintain`: expires old days, merges small files, and deletes what history no longer needs.

mod expire;
mod merge;

use std::time::Duration;

use chrono::NaiveDate;
use ranlake_base::Result;
use ranlake_lake::{Sweep, Swept};
use serde::Serialize;

use super::retention::day_ago;
use super::running::Job;

/// What `maintain` did or, in a dry run, would do.
#[derive(Debug, Default, Serialize)]
pub struct MaintenanceSummary {
    pub expired_data_files: u64,
    pub expired_rows: u64,
    /// Station files that are now `expired` in the ledger.
    pub expired_files: u64,
    pub merged_data_files: u64,
    pub merged_into: u64,
    pub deleted: Swept,
}

impl MaintenanceSummary {
    fn new(expired: expire::Expired, merged: merge::Merged, deleted: Swept) -> Self {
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
    /// `swept` is what was deleted beforehand.
    pub(super) fn run_maintenance(&self, swept: Swept) -> Result<MaintenanceSummary> {
        let expired = expire::expire(self)?;
        let merged = self.merge_policy().merge(self)?;
        Ok(MaintenanceSummary::new(
            expired,
            merged,
            swept + self.lake.sweep(&self.lake.head()?, Sweep::Everything)?,
        ))
    }

    pub(super) fn dry_run_maintenance(&self) -> Result<MaintenanceSummary> {
        let snapshot = self.lake.snapshot()?;
        let expired = expire::dry_run(self, &snapshot)?;
        let merged = self.merge_policy().dry_run(&snapshot)?;
        Ok(MaintenanceSummary::new(
            expired,
            merged,
            self.lake.sweep(&snapshot.state, Sweep::DryRun)?,
        ))
    }

    fn merge_policy(&self) -> merge::MergePolicy {
        const SETTLE: Duration = Duration::from_secs(2 * 86_400);
        let settle = self.spec.settings.lake.settle.map_or(SETTLE, |span| span.0);
        let file_size = self.lake.options.memory.merged_file_size();
        let before = day_ago(self.spec, self.started, settle);
        merge::MergePolicy { before, small_bytes: file_size as u64 / 2, min_files: 2, file_size }
    }

    /// Merges the tiny files that frequent small runs leave, even those of today. The merged files
    /// are no larger than a load's, so that a correction can still rewrite them cheaply.
    pub(super) fn merge_tiny_files(&self) -> Result<()> {
        let file_size = self.lake.options.memory.file_size();
        let policy = merge::MergePolicy {
            before: NaiveDate::MAX,
            small_bytes: 1 << 20,
            min_files: 16,
            file_size,
        };
        policy.merge(self).map(drop)
    }
}
