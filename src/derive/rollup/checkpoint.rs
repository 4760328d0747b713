//! Remembers which hours the stored rows of one day were merged from. While those hours stay
//! unchanged, a new hour is merged into the day's rows, and the other hours are not read again.

use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_lake::{DataFile, Filter, Snapshot};
use ranlake_ledger::DayCheckpoint;
use ranlake_spec::hash;

use super::{Grain, Rollup};
use crate::times;

impl Rollup {
    /// The checkpoint for the last of `days`, once that day is merged from its present hours.
    pub fn checkpoint(
        &self,
        snapshot: &Snapshot,
        days: &RangeSet,
    ) -> Result<Option<DayCheckpoint>> {
        let Some(end) = times::bounds(days).map(|days| *days.end()) else { return Ok(None) };
        let files =
            self.hour_files(snapshot, &times::whole_days(&(end..=end).into(), self.zone))?;
        let spans = files.iter().filter_map(|file| times::file_span(file, self.zone)).collect();
        Ok(Some(DayCheckpoint {
            hours: times::whole_hours(&spans, self.zone),
            files: hash_paths(&files),
        }))
    }

    /// The hours that need not be read again, because the day's stored rows already include them.
    /// It is empty if their files have changed, or if the day is not among `days`.
    pub(super) fn merged_hours(
        &self,
        checkpoint: Option<&DayCheckpoint>,
        snapshot: &Snapshot,
        days: &RangeSet,
    ) -> Result<RangeSet> {
        Ok(match checkpoint.filter(|own| own.hours.difference(days).is_empty()) {
            Some(own) if hash_paths(&self.hour_files(snapshot, &own.hours)?) == own.files => {
                own.hours.clone()
            }
            _ => RangeSet::default(),
        })
    }

    fn hour_files(&self, snapshot: &Snapshot, times: &RangeSet) -> Result<Vec<DataFile>> {
        snapshot.files(&self.table(Grain::Hour), &Filter::Numbers("ts", times))
    }
}

fn hash_paths(files: &[DataFile]) -> String {
    hash(files.iter().map(|file| &file.path).sorted().join(" ").as_bytes())
}
