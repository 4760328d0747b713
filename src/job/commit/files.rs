//! Drafts the table `files`: which fresh copies load, and which stored ones give way.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use ranlake_base::verdict::Tally;
use ranlake_base::{RangeSet, Result};
use ranlake_lake::{Draft, Snapshot, StationsByFile};
use ranlake_ledger::{FileRow, LoadStatus, Summary, TableRow, must_equal};
use ranlake_settle::overlaps::{FileRole, Overlap};
use ranlake_settle::values::RowLocation;
use ranlake_settle::{CandidateFile, CopyRule, copies, damaged, overlaps, ranks};

use super::lookup;
use super::triage::FinishedTask;
use crate::load::ArchiveVerdict;
use crate::running::Job;

/// The name of a lake note. It is set when a file that is read again turns out to have another
/// station, start or set of items. The files that it had superseded may then not be copies of it.
pub const MOVED: &str = "files_moved";

/// What a step does to station files. The changes to the other tables follow from it.
#[derive(Default)]
pub struct FileChanges {
    /// Fresh files that get a row in the ledger.
    pub recorded: RangeSet,
    /// The fresh files whose rows load.
    pub loaded: RangeSet,
    /// The fresh files whose quarantine entries are stored. Those of superseded and expired files
    /// are dropped.
    pub loaded_or_rejected: RangeSet,
    /// For each fresh file, the stations whose rows a newer copy replaces.
    pub fresh_stations_replaced: StationsByFile,

    /// Stored files that lose all their rows, because they are superseded or were read again.
    pub retracted: RangeSet,
    /// For each stored file that stays, the stations whose rows a newer copy replaces.
    pub stations_replaced: StationsByFile,
    /// The items in the files of `retracted` and `stations_replaced`. `None` if the ledger does not
    /// say, so that any item may lose rows.
    pub retracted_items: Option<BTreeSet<String>>,
    /// Stored files that were read again.
    pub read_again: RangeSet,
    /// Stored files whose quarantine entries are removed, and the archives that they came in.
    pub cleared: RangeSet,
    pub cleared_archives: BTreeSet<String>,

    /// By item, where several files may have values for the same samples.
    pub overlaps: BTreeMap<String, Overlap>,
    /// The rank of each competing file, by its id. In an overlap, the highest rank's values win.
    pub ranks: HashMap<i64, usize>,
}

/// A step's fresh files, and the stored files that may be copies of them.
struct CompetingFiles<'a> {
    /// The fresh files, and then a copy of each row of `stored`, which the election may change.
    candidates: Vec<CandidateFile>,
    /// The stored files' rows, unchanged.
    stored: Vec<&'a FileRow>,
    /// The ledger's old rows for files that were read again.
    outdated: Vec<&'a FileRow>,
    /// Stored files whose values are settled again although they are not read.
    reviewed: RangeSet,
}

impl FileChanges {
    /// Drafts `files` for a load. If `only` is set, just those items were read. That tells too
    /// little about a file to compare it with its copies, so no election is held.
    pub fn for_load(
        job: &Job,
        draft: &mut Draft,
        only: Option<&BTreeSet<String>>,
        finished: &[FinishedTask],
        summary: &mut Summary,
    ) -> Result<Self> {
        let fresh = fresh_files(job, draft, finished, summary)?;
        let sound = finished
            .iter()
            .filter(|(_, read)| matches!(read.verdict, ArchiveVerdict::Sound { .. }));
        let again = sound.map(|(task, _)| task).filter(|task| task.again);
        let (again_ids, again_paths): (HashSet<_>, BTreeSet<_>) = again
            .filter_map(|task| Some((task.archive_id, task.whole_delivery()?.name.clone())))
            .unzip();
        let wanted = finished.iter().flat_map(|(task, _)| task.wanted.iter().flatten());
        let wanted: RangeSet = wanted.map(|(_, row)| row.file_id).collect();
        let rows = fresh.iter().map(|(row, _)| row).collect_vec();
        let ids = wanted.union(&lookup::rejected_with_same_name(&draft.snapshot, &rows)?);
        let stored = lookup::copies(job.spec, &draft.snapshot, &rows, &ids, &again_paths)?;

        let by_place: HashMap<_, _> =
            stored.iter().map(|row| ((row.archive_id, row.position), row)).collect();
        let (mut candidates, mut tallies, mut outdated) = (Vec::new(), Vec::new(), Vec::new());
        for (mut row, tally) in fresh {
            match by_place.get(&(row.archive_id, row.position)).copied() {
                // Another writer has meanwhile read the file's archive again, and replaced its row.
                None if wanted.contains(row.file_id) => continue,
                None => row.step = draft.state.step,
                Some(old) if !takes_its_place(&row, old, only.is_some(), summary) => continue,
                Some(old) => {
                    if old.digest.is_some() && only.is_none() && has_moved(old, &row) {
                        draft.state.set_note(MOVED, &true)?;
                    }
                    row = if only.is_some() {
                        with_coverage_of(old, &row)
                    } else {
                        FileRow { step: old.step, ..row }
                    };
                    outdated.push(old);
                }
            }
            candidates.push(CandidateFile { row, is_fresh: true });
            tallies.push(tally);
        }
        // If an archive was read again, drop the rows of all its rejected files. A file that the
        // spec no longer wants then leaves quarantine.
        let is_waiting = |row: &&FileRow| row.status == LoadStatus::Rejected;
        outdated.extend(
            stored.iter().filter(is_waiting).filter(|row| again_ids.contains(&row.archive_id)),
        );

        let mut competing = CompetingFiles::new(candidates, &stored, outdated);
        if only.is_none() {
            competing.elect(job, &draft.snapshot)?;
        }
        competing.fresh().zip(&tallies).for_each(|(row, tally)| count(row, tally, summary));
        competing.draft_changes(job, draft, summary)
    }

    pub fn for_review(
        job: &Job,
        draft: &mut Draft,
        rows: &[FileRow],
        summary: &mut Summary,
    ) -> Result<Self> {
        let (rows, reviewed) = (rows.iter().collect_vec(), ids(rows.iter()));
        let stored = lookup::copies(job.spec, &draft.snapshot, &rows, &reviewed, &BTreeSet::new())?;
        let mut competing =
            CompetingFiles { reviewed, ..CompetingFiles::new(Vec::new(), &stored, Vec::new()) };
        competing.elect(job, &draft.snapshot)?;
        competing.draft_changes(job, draft, summary)
    }

    /// Whether the rows of this file and station survive the step, or else give way to a newer
    /// copy.
    pub fn keeps(&self, place: RowLocation, file_id: i64, station: &str) -> bool {
        let (stays, replaced) = match place {
            RowLocation::Fresh => (self.loaded.contains(file_id), &self.fresh_stations_replaced),
            _ => (!self.retracted.contains(file_id), &self.stations_replaced),
        };
        stays && replaced.get(&file_id).is_none_or(|stations| !stations.contains(station))
    }
}

impl<'a> CompetingFiles<'a> {
    fn new(
        mut candidates: Vec<CandidateFile>,
        found: &'a [FileRow],
        outdated: Vec<&'a FileRow>,
    ) -> Self {
        let gone = ids(outdated.iter().copied());
        let stored = found.iter().filter(|row| !gone.contains(row.file_id)).collect_vec();
        candidates
            .extend(stored.iter().map(|&row| CandidateFile { row: row.clone(), is_fresh: false }));
        Self { candidates, stored, outdated, reviewed: RangeSet::default() }
    }

    fn fresh(&self) -> impl Iterator<Item = &FileRow> {
        self.candidates.iter().take_while(|file| file.is_fresh).map(|file| &file.row)
    }

    /// The stored files whose ledger row the election has changed: the row before, and the row
    /// after.
    fn changed(&self) -> impl Iterator<Item = (&'a FileRow, &FileRow)> {
        let now = self.candidates.iter().filter(|file| !file.is_fresh).map(|file| &file.row);
        self.stored.iter().copied().zip(now).filter(|(before, now)| {
            (before.status, &before.replaced_stations) != (now.status, &now.replaced_stations)
        })
    }

    fn elect(&mut self, job: &Job, snapshot: &Snapshot) -> Result<()> {
        copies::elect(&mut self.candidates, CopyRule::from_spec(job.spec));
        let resends = damaged::resends(&self.candidates);
        let unsure = resends.iter().filter(|resend| !resend.is_certain);
        let unsure = unsure.map(|resend| &self.candidates[resend.copy].row).collect_vec();
        let recurring = lookup::recurring_names(snapshot, &unsure)?;
        for resend in resends {
            let row = &mut self.candidates[resend.damaged].row;
            if resend.is_certain || !recurring.contains(row.base_name()) {
                row.status = LoadStatus::Superseded;
            }
        }
        Ok(())
    }

    fn draft_changes(
        mut self,
        job: &Job,
        draft: &mut Draft,
        summary: &mut Summary,
    ) -> Result<FileChanges> {
        let (superseded, partly_replaced): (Vec<_>, Vec<_>) =
            self.changed().partition(|(_, now)| now.status == LoadStatus::Superseded);
        let cleared = || self.outdated.iter().copied().chain(superseded.iter().map(|row| row.0));
        let had_rows = |row: &&FileRow| row.status == LoadStatus::Loaded;
        let leaving =
            cleared().filter(had_rows).chain(partly_replaced.iter().map(|row| row.0)).collect_vec();
        summary.files_replaced = superseded.iter().map(|row| row.0).filter(had_rows).count() as u64;

        let with = |statuses: &[LoadStatus]| {
            ids(self.fresh().filter(|row| statuses.contains(&row.status)))
        };
        let mut changes = FileChanges {
            recorded: ids(self.fresh()),
            loaded: with(&[LoadStatus::Loaded]),
            loaded_or_rejected: with(&[LoadStatus::Loaded, LoadStatus::Rejected]),
            fresh_stations_replaced: replaced_stations(self.fresh()),
            retracted: ids(cleared().filter(had_rows)),
            stations_replaced: replaced_stations(partly_replaced.iter().map(|row| row.1)),
            retracted_items: items_of(&leaving),
            read_again: ids(self.outdated.iter().copied()),
            cleared: ids(cleared()),
            cleared_archives: cleared().map(|row| row.archive.clone()).collect(),
            ..FileChanges::default()
        };
        let rewritten = changes.cleared.union(&ids(partly_replaced.iter().map(|row| row.0)));
        let rows = self.fresh().chain(self.changed().map(|row| row.1));
        draft.replace(rewritten, rows.sorted_by_key(|row| row.file_id))?;
        if job.spec.is_named() {
            self.find_overlaps(job, &draft.snapshot, &leaving, &mut changes)?;
        }
        Ok(changes)
    }

    fn find_overlaps(
        &mut self,
        job: &Job,
        snapshot: &Snapshot,
        leaving: &[&FileRow],
        changes: &mut FileChanges,
    ) -> Result<()> {
        let is_seed =
            |file: &CandidateFile| file.is_fresh || self.reviewed.contains(file.row.file_id);
        let seeds = self.candidates.iter().filter(|file| is_seed(file)).map(|file| &file.row);
        let known = ids(self.stored.iter().chain(&self.outdated).copied());
        let files = seeds.chain(leaving.iter().copied()).collect_vec();
        let neighbours = lookup::neighbours(job.spec, snapshot, &files, &known)?;
        self.candidates
            .extend(neighbours.into_iter().map(|row| CandidateFile { row, is_fresh: false }));

        let mut roles = leaving.iter().map(|&row| (FileRole::Leaves, row)).collect_vec();
        for file @ CandidateFile { row, is_fresh } in &self.candidates {
            if row.status == LoadStatus::Loaded {
                roles.push((if *is_fresh { FileRole::Loads } else { FileRole::Stays }, row));
            }
            if is_seed(file) && !(*is_fresh && row.status == LoadStatus::Loaded) {
                roles.push((FileRole::Recheck, row));
            }
        }
        changes.overlaps = overlaps::find(roles.into_iter());
        if !changes.overlaps.is_empty() {
            let ranks = ranks(&self.candidates, CopyRule::from_spec(job.spec));
            changes.ranks =
                self.candidates.iter().map(|file| file.row.file_id).zip(ranks).collect();
        }
        Ok(())
    }
}

fn ids<'a>(rows: impl Iterator<Item = &'a FileRow>) -> RangeSet {
    rows.map(|row| row.file_id).collect()
}

fn replaced_stations<'a>(rows: impl Iterator<Item = &'a FileRow>) -> StationsByFile {
    let stations = |row: &FileRow| Some(row.replaced_stations.as_ref()?.iter().cloned().collect());
    rows.filter_map(|row| Some((row.file_id, stations(row)?))).collect()
}

fn items_of(rows: &[&FileRow]) -> Option<BTreeSet<String>> {
    let lists: Vec<_> = rows.iter().map(|row| row.items.as_ref()).collect::<Option<_>>()?;
    let items = lists.into_iter().flatten().dedup().flat_map(|items| items.split_whitespace());
    Some(items.unique().map_into().collect())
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
        for row in wanted.values().filter(|row| row.status == LoadStatus::Loaded) {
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

fn has_moved(old: &FileRow, new: &FileRow) -> bool {
    (&old.identity, old.ts, &old.station, &old.stations)
        != (&new.identity, new.ts, &new.station, &new.stations)
        || old.items.is_some() && old.items != new.items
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
    FileRow { stations, starts, ends, items, ..old.clone() }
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
