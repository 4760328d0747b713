//! Remembers which hours the stored rows of one day were merged from. While those hours stay
//! unchanged, a new hour is merged into the day's rows, and the other hours are not read again.

use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_lake::{DataFile, Filter, Snapshot};
use ranlake_spec::hash;
use serde::{Deserialize, Serialize};

use super::{Grain, Rollup};
use crate::times;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DayCheckpoint {
    hours: RangeSet,
    /// A hash of the paths of the hours' files. Any change to an hour's rows changes its files.
    files: String,
}

impl DayCheckpoint {
    /// The checkpoint for the last of `days`, once that day is merged from its present hours.
    pub fn for_last_day(rollup: &Rollup, snapshot: &Snapshot, days: &RangeSet) -> Result<Self> {
        let Some(end) = times::bounds(days).map(|days| *days.end()) else {
            return Ok(Self::default());
        };
        let files =
            hour_files(rollup, snapshot, &times::whole_days(&(end..=end).into(), rollup.zone))?;
        let spans = files.iter().filter_map(|file| times::file_span(file, rollup.zone)).collect();
        Ok(Self { hours: times::whole_hours(&spans, rollup.zone), files: hash_paths(&files) })
    }

    /// The hours that need not be read again, because the day's stored rows already include them.
    /// It is empty if their files have changed, or if the day is not among `days`.
    pub fn merged_hours(
        &self,
        rollup: &Rollup,
        snapshot: &Snapshot,
        days: &RangeSet,
    ) -> Result<RangeSet> {
        let stands = self.hours.difference(days).is_empty()
            && hash_paths(&hour_files(rollup, snapshot, &self.hours)?) == self.files;
        Ok(if stands { self.hours.clone() } else { RangeSet::default() })
    }
}

fn hour_files(rollup: &Rollup, snapshot: &Snapshot, times: &RangeSet) -> Result<Vec<DataFile>> {
    snapshot.files(&rollup.table(Grain::Hour), &Filter::Numbers("ts", times))
}

fn hash_paths(files: &[DataFile]) -> String {
    hash(files.iter().map(|file| &file.path).sorted().join(" ").as_bytes())
}
