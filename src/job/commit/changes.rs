//! Drafts the table `changes`: the items and hours that a step touches.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_lake::Draft;
use ranlake_ledger::{ChangeRow, item_table};
use ranlake_spec::HOUR;

use crate::load::Loaded;
use crate::running::Job;

/// Records the items and hours in which the fresh `files` have rows, as `loaded` lists them, and
/// those in which stored rows changed. `edited` has the times of the latter, by table.
pub fn record(
    job: &Job,
    draft: &mut Draft,
    loaded: &[&Loaded],
    files: &RangeSet,
    edited: &BTreeMap<String, RangeSet>,
) -> Result<()> {
    let (zone, mut touched) = (job.spec.zone(), BTreeSet::new());
    for (item, hours) in loaded.iter().flat_map(|loaded| &loaded.hours) {
        for (&hour, ids) in hours {
            let has_expired = draft.state.has_expired(&item_table(item), zone.date(hour));
            if !has_expired && ids.ranges().any(|ids| files.touches(ids)) {
                touched.insert((item.as_str(), hour));
            }
        }
    }
    for (table, times) in edited {
        let Some(item) = table.strip_prefix("items/") else { continue };
        for times in times.ranges() {
            let hours = (zone.hour(*times.start())..=*times.end()).step_by(HOUR as usize);
            touched.extend(hours.map(|hour| (item, zone.hour(hour))));
        }
    }
    // Every step that adds to `changes` sets this note, so two such steps conflict, and none can
    // commit between this step's snapshot and its commit.
    let step = draft.state.step;
    if !touched.is_empty() {
        draft.state.set_note(ChangeRow::LAST_STEP, &step)?;
    }
    let row = |(item, ts): (&str, i64)| ChangeRow {
        run_id: job.summary.run_id.clone(),
        item: item.into(),
        ts,
        step,
    };
    draft.insert(&touched.into_iter().map(row).collect_vec())
}
