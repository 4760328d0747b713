//! Works out what only `_steps` knew, for a lake that has lost that folder.

use std::collections::{BTreeMap, BTreeSet};

use ranlake_base::Result;
use ranlake_lake::{Draft, Filter};
use ranlake_ledger::{FileRow, Loss, item_table};

use crate::retention;
use crate::running::Job;

pub fn infer_notes(job: &Job, draft: &mut Draft) -> Result<()> {
    note_vanished_items(job, draft)?;
    note_expired_days(job, draft)
}

/// A table that has lost its log too shows only in the spec, or in the files that filled it.
fn note_vanished_items(job: &Job, draft: &mut Draft) -> Result<()> {
    let mut tables = BTreeSet::from_iter(job.spec.items.iter().map(|item| item_table(&item.name)));
    draft.snapshot.visit_rows(&Filter::All, &mut |file: FileRow| {
        file.stretches().for_each(|stretch| tables.extend(stretch.items().map(item_table)));
    })?;
    tables.retain(|table| !draft.snapshot.state.tables.contains_key(table));
    draft.state.notes.losses.extend(tables.iter().map(|table| Loss::everything_in(table)));
    Ok(())
}

/// Takes the days that are past `keep` and before an item's first rows as expired. Otherwise the
/// alerts of those days would be looked for again, in rows that are gone.
fn note_expired_days(job: &Job, draft: &mut Draft) -> Result<()> {
    let mut first_rows = BTreeMap::new();
    for (item, _) in draft.snapshot.state.items() {
        let files = draft.snapshot.listing_uncached(&item_table(item))?;
        first_rows.extend(files.iter().filter_map(|file| file.date).min().map(|day| (item, day)));
    }
    let days = retention::first_days(job.spec, &draft.state, job.started, |item, day| {
        first_rows.get(item).map_or(day, |&first| day.min(Some(first)))
    });
    for (table, day) in days {
        draft.state.tables.entry(table).or_default().first_day = Some(day);
    }
    Ok(())
}
