//! Drops whole days that are older than their table's `keep`. Their roll-ups stay, since expiry
//! writes no row to `changes`.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use ranlake_base::{RangeSet, Result};
use ranlake_derive::{not_rolled_up, note_expiry};
use ranlake_lake::{Draft, Edit, Filter, Snapshot};
use ranlake_ledger::{FileRow, LoadStatus, QuarantineRow, TableRow, item_table};

use crate::batches::{FileBatch, batches};
use crate::retention;
use crate::running::Job;

#[derive(Default)]
pub struct Expired {
    pub data_files: u64,
    pub rows: u64,
    pub station_files: u64,
}

type FirstDays = BTreeMap<String, NaiveDate>;

pub fn expire(job: &Job) -> Result<Expired> {
    let (mut expired, days, marked) = job.lake.write(|draft| {
        let days = first_days(job, &draft.snapshot)?;
        let expired = count(&draft.snapshot, &days)?;
        drop_days(job, draft, &days)?;
        Ok((expired, days, draft.state.notes.expired_files_before))
    })?;
    let Some(end) = end_of_files(job, &days) else { return Ok(expired) };
    for batch in due_files(job, marked, end)? {
        expired.station_files += job.lake.write(|draft| mark_expired(draft, &batch.ids, end))?;
    }
    job.lake.write(|draft| {
        draft.state.notes.expired_files_before = Some(end);
        Ok(())
    })?;
    Ok(expired)
}

/// Counts what [`expire`] would do.
pub fn dry_run(job: &Job, snapshot: &Snapshot) -> Result<Expired> {
    let days = first_days(job, snapshot)?;
    let mut expired = count(snapshot, &days)?;
    if let Some(end) = end_of_files(job, &days) {
        let due = due_files(job, snapshot.state.notes.expired_files_before, end)?;
        expired.station_files = due.iter().map(|batch| batch.files as u64).sum();
    }
    Ok(expired)
}

/// The first day that each table keeps. A day that is not yet rolled up is always kept.
fn first_days(job: &Job, snapshot: &Snapshot) -> Result<FirstDays> {
    let (state, not_rolled_up) = (&snapshot.state, not_rolled_up(job.spec, snapshot)?);
    Ok(retention::first_days(job.spec, state, job.started, |item, day| {
        let table = item_table(item);
        let needed = not_rolled_up.get(&table).copied().unwrap_or(NaiveDate::MAX);
        day.min(Some(needed)).max(state.tables[&table].first_day)
    }))
}

/// The tables that lose rows. The table `files` keeps its rows, and marks them as expired.
fn tables_that_drop(days: &FirstDays) -> impl Iterator<Item = (&String, NaiveDate)> {
    days.iter().filter(|(table, _)| *table != FileRow::TABLE).map(|(table, &day)| (table, day))
}

fn count(snapshot: &Snapshot, days: &FirstDays) -> Result<Expired> {
    let mut expired = Expired::default();
    for (table, day) in tables_that_drop(days) {
        let listing = snapshot.listing_uncached(table)?;
        for file in listing.iter().filter(|file| file.date < Some(day)) {
            (expired.data_files, expired.rows) = (expired.data_files + 1, expired.rows + file.rows);
        }
    }
    Ok(expired)
}

fn drop_days(job: &Job, draft: &mut Draft, days: &FirstDays) -> Result<()> {
    for (table, &day) in days {
        let table = draft.state.tables.entry(table.clone()).or_default();
        table.first_day = table.first_day.max(Some(day));
    }
    if !draft.state.has_same_definitions(draft.before()) {
        note_expiry(job.spec, &mut draft.state);
    }
    let advances =
        |(table, day): &(&String, _)| draft.before().tables[*table].first_day < Some(*day);
    let edit = |(table, day): (&String, NaiveDate)| {
        let times = i64::MIN..=job.spec.zone().first_instant(day.into()) - 1;
        (table.clone(), Edit::retract("ts", times.into()))
    };
    draft.edit(tables_that_drop(days).filter(advances).map(edit).collect()).map(drop)
}

/// The time before which station files expire, if all their rows are earlier.
fn end_of_files(job: &Job, days: &FirstDays) -> Option<i64> {
    days.get(FileRow::TABLE).map(|&day| job.spec.zone().first_instant(day.into()))
}

fn is_due(row: &FileRow, end: i64) -> bool {
    matches!(row.status, LoadStatus::Loaded | LoadStatus::Rejected) && row.last_time() < end
}

fn due_files(job: &Job, marked: Option<i64>, end: i64) -> Result<Vec<FileBatch>> {
    let times = RangeSet::from(marked.unwrap_or(i64::MIN)..=end - 1);
    let filters = [Filter::Spans(&times), Filter::Null("ts")];
    batches(job.lake, &Filter::AnyOf(&filters), |row| is_due(row, end))
}

/// Marks the due files among `ids` as expired, and takes them out of quarantine. Returns how many
/// it marked.
fn mark_expired(draft: &mut Draft, ids: &RangeSet, end: i64) -> Result<u64> {
    let mut rows = draft.snapshot.rows(&Filter::Numbers(FileRow::KEY, ids), |row: &FileRow| {
        ids.contains(row.file_id) && is_due(row, end)
    })?;
    rows.iter_mut().for_each(|row| row.status = LoadStatus::Expired);
    let ids: RangeSet = rows.iter().map(|row| row.file_id).collect();
    let archives = rows.iter().map(|row| row.archive.clone()).collect();
    let entries =
        draft.snapshot.rows(&Filter::Texts("archive", &archives), |entry: &QuarantineRow| {
            entry.file_ids.iter().any(|&id| ids.contains(id))
        })?;
    let entry_ids = entries.iter().map(|entry| entry.entry_id).collect();
    let remaining = entries.into_iter().filter_map(|entry| entry.without(|id| ids.contains(id)));
    draft.replace(entry_ids, &remaining.collect::<Vec<_>>())?;
    draft.state.notes.stale_files = draft.state.notes.stale_files.difference(&ids);
    draft.replace(ids, &rows).map(|()| rows.len() as u64)
}
