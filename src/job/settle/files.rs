//! Settles the table `files`: which fresh copies load, and which stored ones give way.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::elect::{Candidate, elect};
use super::{Judged, must_equal};
use crate::error::Result;
use crate::job::load::{Unit, Verdict};
use crate::job::{Job, Summary};
use crate::lake::ledger::{Entry, FileRow, Status};
use crate::lake::{Draft, Filter, RangeSet, Row};
use crate::verdict::{Level, Tally};

#[derive(Default)]
pub struct Files {
    /// Fresh files whose rows load.
    pub loaded: RangeSet,
    /// Fresh files whose quarantine entries count: those that load, and those that are rejected.
    pub accounted: RangeSet,
    /// Stored files whose rows give way to another copy's.
    pub superseded: RangeSet,
    /// Stored files whose rows give way to their own, read again.
    pub reloaded: RangeSet,
    /// Stored files whose quarantine entries leave, and the archives that they came in.
    pub cleared: RangeSet,
    pub cleared_archives: BTreeSet<String>,
}

impl Files {
    pub fn settle(
        job: &Job,
        draft: &mut Draft,
        unit: &Unit,
        judged: &[Judged],
        summary: &mut Summary,
    ) -> Result<Self> {
        let mut fresh = fresh_files(job, draft, judged, summary)?;
        let stored = stored_files(job, draft, judged, &fresh)?;
        let by_place: HashMap<_, _> =
            stored.iter().map(|row| ((row.archive_id, row.position), row)).collect();
        let earlier = |row: &FileRow| by_place.get(&(row.archive_id, row.position)).copied();

        // A file that is read again takes the place of its old self, unless it is now worse.
        fresh.retain(|(row, _)| match (earlier(row), row.reason) {
            (Some(old), Some(reason)) if old.status == Status::Loaded => {
                summary.keep(old, &format!("today's spec rejects it as {reason}"));
                false
            }
            (Some(old), reason) => {
                old.status == Status::Loaded
                    || unit.only.is_none() && (reason.is_none() || old.status == Status::Rejected)
            }
            (None, _) => unit.only.is_none(),
        });
        let mut gone: Vec<_> = fresh.iter().filter_map(|(row, _)| earlier(row)).collect();
        let reloaded =
            gone.iter().filter(|row| row.status == Status::Loaded).map(|row| row.file_id).collect();
        // A rejected file that the spec no longer wants is no longer waiting.
        let again: HashSet<_> = sound(judged)
            .filter(|(source, _)| source.again && source.wanted.is_none())
            .map(|(source, _)| source.archive_id)
            .collect();
        gone.extend(
            stored
                .iter()
                .filter(|row| row.status == Status::Rejected && again.contains(&row.archive_id)),
        );
        let gone_ids: RangeSet = gone.iter().map(|row| row.file_id).collect();
        fresh
            .iter_mut()
            .for_each(|(row, _)| row.step = earlier(row).map_or(draft.state.step, |old| old.step));

        let (fresh, tallies): (Vec<_>, Vec<_>) = fresh.into_iter().unzip();
        let others: Vec<_> = stored.iter().filter(|row| !gone_ids.contains(row.file_id)).collect();
        let mut candidates: Vec<_> =
            fresh.into_iter().map(|row| Candidate { row, is_fresh: true }).collect();
        candidates
            .extend(others.iter().map(|&row| Candidate { row: row.clone(), is_fresh: false }));
        if unit.only.is_none() {
            elect(&mut candidates, job.spec.is_named());
            supersede_resent(&mut candidates);
        }
        let mut rows: Vec<_> = candidates.into_iter().map(|candidate| candidate.row).collect();
        let changed: Vec<_> = rows
            .split_off(tallies.len())
            .into_iter()
            .zip(others)
            .filter(|(now, before)| now.status != before.status)
            .collect();
        rows.iter().zip(&tallies).for_each(|(row, tally)| count(row, tally, summary));

        let with = |statuses: &[Status]| {
            rows.iter()
                .filter(|row| statuses.contains(&row.status))
                .map(|row| row.file_id)
                .collect()
        };
        let superseded: Vec<_> = changed
            .iter()
            .filter(|(_, before)| before.status == Status::Loaded)
            .map(|(row, _)| row.file_id)
            .collect();
        summary.files_replaced = superseded.len() as u64;
        let cleared = || gone.iter().copied().chain(changed.iter().map(|(_, before)| *before));
        let files = Self {
            loaded: with(&[Status::Loaded]),
            accounted: with(&[Status::Loaded, Status::Rejected]),
            superseded: superseded.into_iter().collect(),
            reloaded,
            cleared: cleared().map(|row| row.file_id).collect(),
            cleared_archives: cleared().map(|row| row.archive.clone()).collect(),
        };
        // Reading only some items says too little of a file to replace its row.
        if unit.only.is_none() {
            rows.extend(changed.into_iter().map(|(row, _)| row));
            rows.sort_by_key(|row| row.file_id);
            draft.replace(files.cleared.clone(), &rows)?;
        }
        Ok(files)
    }
}

fn sound<'a>(judged: &'a [Judged]) -> impl Iterator<Item = &'a Judged<'a>> {
    judged.iter().filter(|(_, read)| matches!(read.verdict, Verdict::Sound { .. }))
}

/// The files of sound archives. One that was to be read again must be the same bytes as before.
fn fresh_files(
    job: &Job,
    draft: &Draft,
    judged: &[Judged],
    summary: &mut Summary,
) -> Result<Vec<(FileRow, Tally)>> {
    let mut fresh = Vec::new();
    for (source, read) in judged {
        let mut wanted: HashMap<_, _> =
            source.wanted.iter().flatten().map(|(_, row)| (row.file_id, row)).collect();
        if let Verdict::Sound { digest, .. } = &read.verdict {
            for (row, tally) in &read.files {
                must_equal(
                    "files whose records or rows do not add up",
                    (!tally.adds_up()).into(),
                    0,
                )?;
                let mut row = FileRow { run_id: job.summary.run_id.clone(), ..row.clone() };
                match wanted.get(&row.file_id) {
                    Some(old)
                        if old.digest.is_some()
                            && row.digest.is_some()
                            && old.digest != row.digest =>
                    {
                        continue;
                    }
                    Some(_) => _ = wanted.remove(&row.file_id),
                    None => row.archive_digest = digest.clone(),
                }
                if row.ts.is_some_and(|ts| {
                    draft.state.has_expired(FileRow::TABLE, job.spec.zone().date(ts))
                }) {
                    row.status = Status::Expired;
                }
                fresh.push((row, *tally));
            }
        }
        for row in wanted.values().filter(|row| row.status == Status::Loaded) {
            summary.keep(
                row,
                "its archive no longer holds it, or source.members no longer matches it",
            );
        }
    }
    Ok(fresh)
}

/// The rows that fresh files could be copies or new readings of.
fn stored_files(
    job: &Job,
    draft: &Draft,
    judged: &[Judged],
    fresh: &[(FileRow, Tally)],
) -> Result<Vec<FileRow>> {
    let paths = |again: bool| -> BTreeSet<_> {
        let whole =
            sound(judged).filter(|(source, _)| source.again == again && source.wanted.is_none());
        whole.filter_map(|(source, _)| Some(source.delivery()?.name.clone())).collect()
    };
    let (new, again) = (paths(false), paths(true));
    if fresh.is_empty() && again.is_empty() {
        return Ok(Vec::new());
    }
    let waiting = draft.snapshot.rows(&Filter::Texts("archive", &new), |entry: &Entry| {
        entry.level == Level::File && new.contains(&entry.archive)
    })?;
    let wanted = judged
        .iter()
        .flat_map(|(source, _)| source.wanted.iter().flatten())
        .map(|(_, row)| row.file_id);
    let ids: RangeSet =
        waiting.into_iter().flat_map(|entry| entry.file_ids).chain(wanted).collect();

    let times: RangeSet = fresh.iter().filter_map(|(row, _)| row.ts).collect();
    let keys: HashSet<_> = fresh.iter().map(|(row, _)| key(row)).collect();
    let copies = if job.spec.settings.source.copies_share_time() {
        Filter::Numbers("ts", &times)
    } else {
        Filter::All
    };
    let filters = [copies, Filter::Texts("archive", &again), Filter::Numbers(FileRow::KEY, &ids)];
    draft.snapshot.rows(&Filter::Any(&filters), |row: &FileRow| {
        keys.contains(&key(row)) || again.contains(&row.archive) || ids.contains(row.file_id)
    })
}

/// What copies share, at least.
fn key(row: &FileRow) -> (Option<&str>, Option<i64>) {
    row.identity
        .as_deref()
        .map_or((row.station.as_deref(), row.ts), |identity| (Some(identity), None))
}

/// A rejected file may be too damaged to tell whose it is. A new delivery of the same member under
/// the same path takes its place.
fn supersede_resent(candidates: &mut [Candidate]) {
    let fresh = candidates.iter().take_while(|candidate| candidate.is_fresh).count();
    let (fresh, stored) = candidates.split_at_mut(fresh);
    let resent: HashMap<_, _> =
        fresh.iter().map(|Candidate { row, .. }| ((&row.archive, &row.member), row)).collect();
    for Candidate { row, .. } in
        stored.iter_mut().filter(|candidate| candidate.row.status == Status::Rejected)
    {
        let is_same_file = |new: &FileRow| {
            row.ts.is_none()
                || row.checksum == "failed" && new.modified >= row.modified && new.size == row.size
                || key(new) == key(row)
        };
        if resent
            .get(&(&row.archive, &row.member))
            .is_some_and(|new| new.step > row.step && is_same_file(new))
        {
            row.status = Status::Superseded;
        }
    }
}

fn count(row: &FileRow, tally: &Tally, summary: &mut Summary) {
    let Summary { files, records, rows, .. } = summary;
    match row.status {
        Status::Loaded | Status::Rejected => {
            *(if row.status == Status::Loaded {
                &mut files.loaded
            } else {
                &mut files.rejected
            }) += 1;
            *(if row.status == Status::Loaded { &mut rows.loaded } else { &mut rows.ignored }) +=
                tally.rows_loaded;
            records.loaded += tally.records_loaded;
            records.rejected += tally.records_rejected;
            records.ignored += tally.records_ignored;
            rows.rejected += tally.rows_rejected;
            summary.rows_warned += tally.rows_warned;
            summary.values_nulled += tally.values_nulled;
        }
        Status::Superseded => {
            (files.superseded, records.superseded, rows.superseded) = (
                files.superseded + 1,
                records.superseded + tally.records,
                rows.superseded + tally.rows,
            );
        }
        Status::Expired => {
            (files.expired, records.expired, rows.expired) =
                (files.expired + 1, records.expired + tally.records, rows.expired + tally.rows)
        }
    }
}
