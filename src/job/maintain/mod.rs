//! Upkeep: expires old days, merges small files, and sweeps away what history no longer needs.

mod expire;
mod merge;

use std::time::Duration;

use chrono::NaiveDate;
use serde::Serialize;

use super::Job;
use crate::error::Result;
use crate::lake::Swept;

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

impl Job<'_> {
    pub fn maintain(&self, dry_run: bool) -> Result<Upkeep> {
        self.lake.existing()?.check_fit(self.spec)?;
        let mut upkeep = Upkeep::default();
        if !dry_run {
            self.lake.write(|draft| draft.verify_tables().and_then(|()| self.adopt(draft)))?;
        }
        self.expire(dry_run, &mut upkeep)?;
        let settle =
            self.spec.settings.lake.settle.map_or(Duration::from_secs(2 * 86_400), |span| span.0);
        let file_size = self.lake.options.memory.merged_file_size();
        let policy = merge::Policy {
            before: self.day_ago(settle),
            small: file_size as u64 / 2,
            least: 2,
            file_size,
        };
        match dry_run {
            true => policy.rehearse(&self.lake.snapshot()?, &mut upkeep)?,
            false => policy.merge(self.lake, &mut upkeep)?,
        }
        upkeep.deleted = self
            .lake
            .sweep(&if dry_run { self.lake.existing()? } else { self.lake.head()? }, dry_run)?;
        Ok(upkeep)
    }

    /// Merges the crumbs that frequent small runs leave, of any day, into files that are still
    /// cheap to correct.
    pub fn tidy(&self) -> Result<()> {
        let policy = merge::Policy {
            before: NaiveDate::MAX,
            small: 1 << 20,
            least: 16,
            file_size: self.lake.options.memory.file_size(),
        };
        policy.merge(self.lake, &mut Upkeep::default())
    }

    /// Every day before this one ended more than `age` ago.
    fn day_ago(&self, age: Duration) -> NaiveDate {
        self.spec
            .zone()
            .date(self.started.saturating_sub(age.as_micros().try_into().unwrap_or(i64::MAX)))
    }
}
