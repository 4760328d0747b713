//! Records what a step changes, for the derived tables and for users' own jobs: the items and hours
//! in the table `changes`, and the times of stations' reports in a note.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_lake::Draft;
use ranlake_ledger::{ChangeRow, item_table};
use ranlake_spec::HOUR;

use crate::load::Loaded;
use crate::running::Job;

/// The items and hours in which the fresh `files` have rows that load.
pub fn loaded_hours<'a>(
    draft: &Draft,
    loaded: &[&'a Loaded],
    files: &RangeSet,
) -> BTreeSet<(&'a str, i64)> {
    let mut touched = BTreeSet::new();
    for (item, hours) in loaded.iter().flat_map(|loaded| &loaded.hours) {
        let first = draft.state.first_kept_time(&item_table(item));
        let kept =
            hours.iter().filter(|(hour, ids)| Some(**hour) >= first && ids.intersects(files));
        touched.extend(kept.map(|(&hour, _)| (item.as_str(), hour)));
    }
    touched
}

/// Records the items and hours that are `touched`, and those in which stored rows changed. `edited`
/// has the times of the latter, by table.
pub fn record<'a>(
    job: &Job,
    draft: &mut Draft,
    mut touched: BTreeSet<(&'a str, i64)>,
    edited: &'a BTreeMap<String, RangeSet>,
    reports: &RangeSet,
) -> Result<()> {
    let (zone, step) = (job.spec.zone(), draft.state.step);
    for (table, times) in edited {
        let Some(item) = table.strip_prefix("items/") else { continue };
        for times in times.ranges() {
            let hours = (zone.hour(*times.start())..=*times.end()).step_by(HOUR as usize);
            touched.extend(hours.map(|hour| (item, zone.hour(hour))));
        }
    }
    if !touched.is_empty() || !reports.is_empty() {
        let notes = &mut draft.state.notes;
        let is_caught_up = notes.backlog.cursor >= notes.last_change;
        notes.changed_reports =
            if is_caught_up { reports.clone() } else { notes.changed_reports.union(reports) };
        // Two steps that set this note conflict, so none can commit between this step's snapshot
        // and its commit.
        notes.last_change = step;
    }
    let run_id = &job.summary.run_id;
    let row =
        |(item, ts): (&str, i64)| ChangeRow { run_id: run_id.clone(), item: item.into(), ts, step };
    draft.insert(&touched.into_iter().map(row).collect_vec())
}
