//! Holds the election between a step's fresh files and their stored copies, and drafts its outcome
//! in the table `files`.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_lake::{Draft, Snapshot, StationsByFile};
use ranlake_ledger::{FileRow, LoadStatus, Summary};
use ranlake_settle::copies::SearchKey;
use ranlake_settle::overlaps::{FileRole, Overlap};
use ranlake_settle::{CandidateFile, copies, damaged, overlaps, ranks};

use super::{counters, lookup};
use crate::load::Loaded;
use crate::rows::FileFates;
use crate::running::Job;

/// What a step does to station files. The changes to the other tables follow from it.
#[derive(Default)]
pub struct FileChanges {
    pub fates: FileFates,
    /// The items in the stored files that lose rows. `None` if the ledger does not say, so that any
    /// item may.
    pub retracted_items: Option<BTreeSet<String>>,
    /// By item, where several files may have values for the same samples.
    pub overlaps: BTreeMap<String, Overlap>,
    /// The times for which a station's report comes or goes.
    pub reports: RangeSet,

    /// The fresh files whose quarantine entries are stored. Those of superseded and expired files
    /// are dropped.
    pub loaded_or_rejected: RangeSet,
    /// Stored files whose quarantine entries are removed, and the archives that they came in.
    pub cleared: RangeSet,
    pub cleared_archives: BTreeSet<String>,
}

/// A step's fresh files, and the stored files that may be copies of them.
pub struct CompetingFiles<'a> {
    /// The fresh files, and then a copy of each row of `stored`, which the election may change.
    candidates: Vec<CandidateFile>,
    /// The stored files' rows, unchanged.
    stored: Vec<&'a FileRow>,
    /// The ledger's old rows for files that were read again.
    outdated: Vec<&'a FileRow>,
    /// The stored files that the step set out to read again, whether or not it could.
    wanted: RangeSet,
    /// The files that had lost to a copy, and no longer do.
    to_read: RangeSet,
}

impl<'a> CompetingFiles<'a> {
    pub fn new(
        fresh: Vec<FileRow>,
        found: &'a [FileRow],
        outdated: Vec<&'a FileRow>,
        wanted: RangeSet,
    ) -> Self {
        let gone = ids(outdated.iter().copied());
        let stored = found.iter().filter(|row| !gone.contains(row.file_id)).collect_vec();
        let fresh = fresh.into_iter().map(|row| CandidateFile::new(row, true));
        let candidates =
            fresh.chain(stored.iter().map(|&row| CandidateFile::new(row.clone(), false))).collect();
        Self { candidates, stored, outdated, wanted, to_read: RangeSet::default() }
    }

    pub fn fresh(&self) -> impl Iterator<Item = &FileRow> {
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

    pub fn elect(
        &mut self,
        job: &Job,
        draft: &Draft,
        loaded: &[&Loaded],
        searched: &HashSet<SearchKey>,
    ) -> Result<()> {
        for file in self.candidates.iter_mut().filter(|file| !file.is_fresh) {
            file.is_stale = draft.state.notes.stale_files.contains(file.row.file_id);
        }
        counters::read(job.spec, draft, loaded, &mut self.candidates)?;
        self.to_read = copies::elect(&mut self.candidates, searched, job.spec);
        let resends = damaged::resends(&self.candidates);
        let unsure = resends.iter().filter(|resend| !resend.is_certain);
        let unsure = unsure.map(|resend| &self.candidates[resend.copy].row).collect_vec();
        let recurring = lookup::recurring_names(&draft.snapshot, &unsure)?;
        for resend in resends {
            let row = &mut self.candidates[resend.damaged].row;
            if resend.is_certain || !recurring.contains(row.base_name()) {
                row.status = LoadStatus::Superseded;
            }
        }
        Ok(())
    }

    pub fn draft(
        mut self,
        job: &Job,
        draft: &mut Draft,
        summary: &mut Summary,
    ) -> Result<FileChanges> {
        let (superseded, partly_replaced): (Vec<_>, Vec<_>) =
            self.changed().partition(|(_, now)| now.status == LoadStatus::Superseded);
        let cleared = || self.outdated.iter().copied().chain(superseded.iter().map(|row| row.0));
        let is_loaded = |row: &&FileRow| row.status == LoadStatus::Loaded;
        let leaving = cleared()
            .filter(is_loaded)
            .chain(partly_replaced.iter().map(|row| row.0))
            .collect_vec();
        summary.files_replaced =
            superseded.iter().map(|row| row.0).filter(is_loaded).count() as u64;

        let reports = self
            .fresh()
            .filter(is_loaded)
            .chain(leaving.iter().copied())
            .flat_map(FileRow::reported);
        let is_kept =
            |row: &&FileRow| matches!(row.status, LoadStatus::Loaded | LoadStatus::Rejected);
        let mut changes = FileChanges {
            fates: FileFates {
                recorded: ids(self.fresh()),
                loaded: ids(self.fresh().filter(is_loaded)),
                fresh_stations_replaced: replaced_stations(self.fresh()),
                retracted: ids(cleared().filter(is_loaded)),
                stations_replaced: replaced_stations(partly_replaced.iter().map(|row| row.1)),
                read_again: ids(self.outdated.iter().copied()),
                ..FileFates::default()
            },
            retracted_items: lookup::items_of(leaving.iter().copied()),
            reports: reports.map(|stretch| stretch.times()).dedup().collect(),
            loaded_or_rejected: ids(self.fresh().filter(is_kept)),
            cleared: ids(cleared()),
            cleared_archives: cleared().map(|row| row.archive.clone()).collect(),
            ..FileChanges::default()
        };
        let rewritten = changes.cleared.union(&ids(partly_replaced.iter().map(|row| row.0)));
        let rows = self.fresh().chain(self.changed().map(|row| row.1));
        draft.replace(rewritten, rows.sorted_by_key(|row| row.file_id))?;

        let notes = &mut draft.state.notes;
        let kept = summary.kept_ids.iter().copied().collect();
        notes.stale_files = notes.stale_files.difference(&changes.cleared).union(&kept);
        let tried = self.wanted.union(&changes.fates.recorded).union(&notes.stale_files);
        notes.files_to_read = notes.files_to_read.union(&self.to_read).difference(&tried);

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
            |file: &CandidateFile| file.is_fresh || self.wanted.contains(file.row.file_id);
        let seeds = self.candidates.iter().filter(|file| is_seed(file)).map(|file| &file.row);
        let known = ids(self.stored.iter().chain(&self.outdated).copied());
        let files = seeds.chain(leaving.iter().copied()).collect_vec();
        let neighbours = lookup::neighbours(job.spec, snapshot, &files, &known)?;
        self.candidates.extend(neighbours.into_iter().map(|row| CandidateFile::new(row, false)));

        let mut roles = leaving.iter().map(|&row| (FileRole::Leaves, row)).collect_vec();
        for file @ CandidateFile { row, is_fresh, .. } in &self.candidates {
            if row.status == LoadStatus::Loaded {
                roles.push((if *is_fresh { FileRole::Loads } else { FileRole::Stays }, row));
            }
            if is_seed(file) && !(*is_fresh && row.status == LoadStatus::Loaded) {
                roles.push((FileRole::Recheck, row));
            }
        }
        changes.overlaps = overlaps::find(roles.into_iter());
        if !changes.overlaps.is_empty() {
            let ids = self.candidates.iter().map(|file| file.row.file_id);
            changes.fates.ranks = ids.zip(ranks(&self.candidates, job.spec)).collect();
        }
        Ok(())
    }
}

pub fn ids<'a>(rows: impl Iterator<Item = &'a FileRow>) -> RangeSet {
    rows.map(|row| row.file_id).collect()
}

fn replaced_stations<'a>(rows: impl Iterator<Item = &'a FileRow>) -> StationsByFile {
    let stations = |row: &FileRow| Some(row.replaced_stations.as_ref()?.iter().cloned().collect());
    rows.filter_map(|row| Some((row.file_id, stations(row)?))).collect()
}
