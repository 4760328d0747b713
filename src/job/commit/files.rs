//! Finds the fresh files of a step, and the rows of the ledger that they compete with or replace.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_base::verdict::Tally;
use ranlake_lake::Draft;
use ranlake_ledger::{FileRow, LoadStatus, Summary, TableRow, must_equal};

use super::election::{CompetingFiles, FileChanges, ids};
use super::lookup;
use super::triage::FinishedTask;
use crate::load::{ArchiveVerdict, Loaded};
use crate::running::Job;

/// Drafts `files` for a load. If `only` is set, just those items were read. That tells too little
/// about a file to compare it with its copies, so no election is held.
pub fn draft_load(
    job: &Job,
    draft: &mut Draft,
    only: Option<&BTreeSet<String>>,
    loaded: &[&Loaded],
    finished: &[FinishedTask],
    summary: &mut Summary,
) -> Result<FileChanges> {
    let fresh = fresh_files(job, draft, finished, summary)?;
    let sound =
        finished.iter().filter(|(_, read)| matches!(read.verdict, ArchiveVerdict::Sound { .. }));
    let again = sound.map(|(task, _)| task).filter(|task| task.again);
    let (again_ids, again_paths): (HashSet<_>, BTreeSet<_>) = again
        .filter_map(|task| Some((task.archive_id, task.whole_delivery()?.name.clone())))
        .unzip();
    // A file that is read again may turn out to have another station or start. Its copies under the
    // old ones are looked up too, since it no longer replaces them.
    let as_before =
        || finished.iter().flat_map(|(task, _)| task.wanted.iter().flat_map(BTreeMap::values));
    let (wanted, mut rows) = (ids(as_before()), fresh.iter().map(|(row, _)| row).collect_vec());
    let by_id = wanted.union(&lookup::rejected_with_same_name(&draft.snapshot, &rows)?);
    rows.extend(as_before());
    let (stored, searched) =
        lookup::copies(job.spec, &draft.snapshot, &rows, &by_id, &again_paths)?;

    let by_place: HashMap<_, _> =
        stored.iter().map(|row| ((row.archive_id, row.position), row)).collect();
    let (mut rows, mut tallies, mut outdated) = (Vec::new(), Vec::new(), Vec::new());
    for (row, tally) in fresh {
        let old = by_place.get(&(row.archive_id, row.position)).copied();
        rows.push(match old {
            // Another writer has meanwhile read the file's archive again, and replaced its row.
            None if wanted.contains(row.file_id) => continue,
            None => FileRow { step: draft.state.step, ..row },
            Some(old) if !takes_its_place(&row, old, only.is_some(), summary) => continue,
            Some(old) if only.is_some() => with_coverage_of(old, &row),
            Some(old) => FileRow { step: old.step, ..row },
        });
        outdated.extend(old);
        tallies.push(tally);
    }
    // If an archive was read again, drop the rows of all its rejected files. A file that the spec
    // no longer wants then leaves quarantine.
    let rejected = stored.iter().filter(|row| row.status == LoadStatus::Rejected);
    outdated.extend(rejected.filter(|row| again_ids.contains(&row.archive_id)));

    let mut competing = CompetingFiles::new(rows, &stored, outdated, wanted);
    if only.is_none() {
        competing.elect(job, draft, loaded, &searched)?;
    }
    competing.fresh().zip(&tallies).for_each(|(row, tally)| count(row, tally, summary));
    competing.draft(job, draft, summary)
}

/// Holds the election for stored files again, without reading them.
pub fn draft_review(
    job: &Job,
    draft: &mut Draft,
    rows: &[FileRow],
    summary: &mut Summary,
) -> Result<FileChanges> {
    let (reviewed, rows) = (ids(rows.iter()), rows.iter().collect_vec());
    let (stored, searched) =
        lookup::copies(job.spec, &draft.snapshot, &rows, &reviewed, &BTreeSet::new())?;
    let mut competing = CompetingFiles::new(Vec::new(), &stored, Vec::new(), reviewed);
    competing.elect(job, draft, &[], &searched)?;
    competing.draft(job, draft, summary)
}

/// The files of sound archives. A file that is read again is left out if its bytes have changed.
fn fresh_files(
    job: &Job,
    draft: &Draft,
    finished: &[FinishedTask],
    summary: &mut Summary,
) -> Result<Vec<(FileRow, Tally)>> {
    let mut fresh = Vec::new();
    for (task, result) in finished {
        let mut wanted: HashMap<_, _> =
            task.wanted.iter().flatten().map(|(_, row)| (row.file_id, row)).collect();
        if let ArchiveVerdict::Sound { digest, .. } = &result.verdict {
            for (row, tally) in &result.files {
                must_equal("files whose counts do not add up", (!tally.adds_up()).into(), 0)?;
                let mut row = FileRow { run_id: job.summary.run_id.clone(), ..row.clone() };
                match wanted.get(&row.file_id) {
                    Some(old) if has_other_bytes(old, &row) => continue,
                    Some(_) => _ = wanted.remove(&row.file_id),
                    None => row.archive_digest = digest.clone(),
                }
                let last_day = job.spec.zone().date(row.last_time());
                if row.ts.is_some() && draft.state.has_expired(FileRow::TABLE, last_day) {
                    row.status = LoadStatus::Expired;
                }
                fresh.push((row, *tally));
            }
        }
        for row in wanted.values().filter(|row| draft.state.notes.needs_rows_of(row)) {
            summary.add_kept_file(
                row,
                "its archive no longer holds it, or source.members no longer matches it",
            );
        }
    }
    Ok(fresh)
}

fn has_other_bytes(old: &FileRow, new: &FileRow) -> bool {
    old.digest.as_ref().zip(new.digest.as_ref()).is_some_and(|(old, new)| old != new)
}

/// Whether `new`, from reading a file again, replaces the file's `old` row. A file that had loaded
/// and is now rejected keeps its old rows, and the summary says so.
fn takes_its_place(new: &FileRow, old: &FileRow, is_partial: bool, summary: &mut Summary) -> bool {
    match (old.status, new.reason) {
        (LoadStatus::Loaded, Some(reason)) => {
            summary.add_kept_file(old, &format!("today's spec rejects it as {reason}"));
            false
        }
        (LoadStatus::Loaded, None) => true,
        (status, reason) => !is_partial && (reason.is_none() || status == LoadStatus::Rejected),
    }
}

/// Returns `old` with the stations, times and items of `partial` added. `partial` comes from
/// reading only some items of the same file.
fn with_coverage_of(old: &FileRow, partial: &FileRow) -> FileRow {
    if old.items.is_none() {
        return old.clone();
    }
    let mut stretches: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for stretch in old.stretches().chain(partial.stretches()) {
        let key = (stretch.station.to_string(), stretch.start, stretch.end);
        stretches.entry(key).or_default().extend(stretch.items());
    }
    let items = Some(stretches.values().map(|items| items.iter().join(" ")).collect());
    let (stations, starts, ends) = stretches.into_keys().multiunzip();
    let (last_ts, end_ts) = (old.last_ts.max(partial.last_ts), old.end_ts.max(partial.end_ts));
    FileRow { stations, starts, ends, items, last_ts, end_ts, ..old.clone() }
}

fn count(row: &FileRow, tally: &Tally, summary: &mut Summary) {
    let Summary { files, records, rows, .. } = summary;
    match row.status {
        LoadStatus::Superseded => {
            files.superseded += 1;
            records.superseded += tally.records;
            rows.superseded += tally.rows;
            return;
        }
        LoadStatus::Expired => {
            files.expired += 1;
            records.expired += tally.records;
            rows.expired += tally.rows;
            return;
        }
        LoadStatus::Loaded => {
            files.loaded += 1;
            rows.loaded += tally.rows_loaded;
        }
        LoadStatus::Rejected => {
            files.rejected += 1;
            rows.ignored += tally.rows_loaded;
        }
    }
    records.loaded += tally.records_loaded;
    records.rejected += tally.records_rejected;
    records.ignored += tally.records_ignored;
    rows.rejected += tally.rows_rejected;
    summary.rows_warned += tally.rows_warned;
    summary.values_nulled += tally.values_nulled;
}
