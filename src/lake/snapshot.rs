//! The lake as of one step, and a record of what was read from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use ranlake_base::Result;
use ranlake_base::runtime::{cores, lock, map_in_parallel};
use ranlake_ledger::{State, TableRow};
use ranlake_spec::Column;
use ranlake_storage::Storage;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::commit::{out_of_step, step_path};
use super::data_file::DataFile;
use super::delta::{LogFile, Table, scan};
use super::file_list::FileList;
use super::listings::Listings;
use super::parquet::ParquetReader;
use super::stats::{Filter, OwnedFilter};

/// A listing of up to so many files takes little memory, and is kept even if nobody asks for that.
const ALWAYS_CACHED: usize = 256;

/// The lake as of one step. It records what is read from it, and its clones share that record.
///
/// A table is opened when it is first read, and may by then be ahead of `state`. That does a writer
/// no harm, because the commit compares everything that was read with the lake as it is then.
#[derive(Clone)]
pub struct Snapshot {
    /// The definitions of all tables always count as read. The notes do not: a draft conflicts
    /// with another only over a note that both change.
    pub state: Arc<State>,
    pub storage: Storage,
    /// The listings that all snapshots of one handle share.
    cached: Arc<Listings>,
    read_log: Arc<Mutex<ReadLog>>,
}

#[derive(Default)]
struct ReadLog {
    /// The first listing of each table, kept so that the table looks the same each time it is read.
    listings: HashMap<String, FileList>,
    reads: Reads,
}

/// What was read from a snapshot. It can be sent to the machine that commits.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reads {
    selections: BTreeMap<String, Vec<Arc<FileSelection>>>,
}

/// Some of a table's data files, which were read.
#[derive(Serialize, Deserialize)]
struct FileSelection {
    version: u64,
    /// The filter that chose the files. `None` if they were chosen by their paths.
    filter: Option<OwnedFilter>,
    paths: BTreeSet<String>,
}

impl Snapshot {
    pub(super) fn new(storage: &Storage, state: State, cached: &Arc<Listings>) -> Self {
        let (storage, cached) = (storage.clone(), cached.clone());
        Self { state: Arc::new(state), storage, cached, read_log: Arc::default() }
    }

    /// All of a table's data files, for choosing work. They do not count as read.
    pub fn listing(&self, table: &str) -> Result<Arc<[DataFile]>> {
        Ok(self.cached_listing(table)?.files)
    }

    /// As [`Self::listing`], but does not keep the listing. For callers that go through so many
    /// tables that the listings would take too much memory.
    pub fn listing_uncached(&self, table: &str) -> Result<Arc<[DataFile]>> {
        Ok(self.list(table)?.files)
    }

    /// The data files that may hold rows for `filter`. A table that does not exist has none.
    pub fn files(&self, table: &str, filter: &Filter) -> Result<Vec<DataFile>> {
        if filter.matches_nothing() {
            return Ok(Vec::new());
        }
        Ok(self.select(table, &self.cached_listing(table)?, filter))
    }

    /// As [`Self::files`], but does not keep the table's listing in memory.
    pub fn files_uncached(&self, table: &str, filter: &Filter) -> Result<Vec<DataFile>> {
        Ok(self.select(table, &self.list(table)?, filter))
    }

    /// Counts just these files as read, so that the commit checks that the table still has them.
    pub(super) fn rely_on(&self, table: &str, files: &[DataFile]) {
        let paths: BTreeSet<_> = files.iter().map(|file| file.path.clone()).collect();
        let version = self.state.tables.get(table).map_or(0, |table| table.version);
        self.add(table, FileSelection { version, filter: None, paths });
    }

    pub(super) fn reads(&self) -> Reads {
        lock(&self.read_log).reads.clone()
    }

    /// Counts as read what another snapshot of the same step has read.
    pub(super) fn rely_on_reads(&self, other: Reads) {
        let reads = &mut lock(&self.read_log).reads;
        for (table, selections) in other.selections {
            reads.selections.entry(table).or_default().extend(selections);
        }
    }

    /// Decodes `columns` of the row groups that `filter` cannot rule out.
    pub fn scan(
        &self,
        table: &str,
        filter: &Filter,
        columns: &[Column],
        visit: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let folder = self.storage.child(table)?;
        let files = self.files(table, filter)?;
        files.iter().try_for_each(|file| scan(&folder, file, filter, columns, visit))
    }

    /// As [`Self::scan`], but batches come in any order, and text comes as string views. Idle
    /// threads of the caller's rayon pool help to decode.
    pub fn scan_in_pool(
        &self,
        table: &str,
        filter: &Filter,
        columns: &[Column],
        visit: impl Fn(RecordBatch) -> Result<()> + Sync,
    ) -> Result<()> {
        let folder = self.storage.child(table)?;
        for file in self.files(table, filter)? {
            let reader = ParquetReader::open(&folder, &file)?.with_views()?;
            let groups = reader.groups_for(filter).into_par_iter();
            groups.try_for_each(|group| reader.visit_group(group, columns, &visit))?;
        }
        Ok(())
    }

    /// Visits the rows that `filter` cannot rule out.
    pub fn visit_rows<T: TableRow>(&self, filter: &Filter, visit: &mut dyn FnMut(T)) -> Result<()> {
        self.scan(T::TABLE, filter, &T::schema().stored_columns(), &mut |batch| {
            from_batch(&batch).map(|rows| rows.into_iter().for_each(&mut *visit))
        })
    }

    /// The rows for which `wanted` holds. `filter` must let them all through.
    pub fn rows<T: TableRow>(
        &self,
        filter: &Filter,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.visit_rows(filter, &mut |row| rows.extend(Some(row).filter(&wanted)))?;
        Ok(rows)
    }

    /// Whether everything that was read from this snapshot is the same in `later`. A draft may
    /// commit only if it is.
    pub(super) fn is_unchanged_in(&self, later: &State) -> Result<bool> {
        if !self.state.has_same_definitions(later) {
            return Ok(false);
        }
        let mut moved = self.reads().selections;
        moved.retain(|table, selections| {
            let version = later.tables.get(table).map(|table| table.version);
            selections.retain(|selection| version > Some(selection.version));
            !selections.is_empty()
        });
        let unchanged =
            map_in_parallel(cores(), moved.into_iter().collect(), |(name, selections)| {
                let table = Table::open(&self.storage, &name, later.tables[&name].version)?;
                let files = table.files(&later.tables[&name].schema, &Filter::All)?;
                Ok(selections.iter().all(|selection| selection.paths_in(&files) == selection.paths))
            })?;
        Ok(unchanged.into_iter().all(|unchanged| unchanged))
    }

    fn select(&self, table: &str, listing: &FileList, filter: &Filter) -> Vec<DataFile> {
        let files = listing.files.iter().filter(|file| filter.may_match(&file.stats));
        let files: Vec<_> = files.cloned().collect();
        let paths = files.iter().map(|file| file.path.clone()).collect();
        let filter = Some(filter.to_owned_filter());
        self.add(table, FileSelection { version: listing.version, filter, paths });
        files
    }

    fn add(&self, table: &str, selection: FileSelection) {
        let selections = &mut lock(&self.read_log).reads.selections;
        selections.entry(table.into()).or_default().push(Arc::new(selection));
    }

    fn cached_listing(&self, table: &str) -> Result<FileList> {
        let listing = self.list(table)?;
        self.cached.keep(table, &listing);
        Ok(lock(&self.read_log).listings.entry(table.into()).or_insert(listing).clone())
    }

    fn list(&self, table: &str) -> Result<FileList> {
        let Some(stored) = self.state.tables.get(table) else { return Ok(FileList::default()) };
        if let Some(listing) = lock(&self.read_log).listings.get(table) {
            return Ok(listing.clone());
        }
        if let Some(listing) = self.cached.get(table)
            && listing.is_as_new_as(stored)
            && (self.cached.ended_at(table, listing.version)
                || !self.storage.exists(&LogFile::Entry(listing.version + 1).path(table))?)
        {
            return Ok(listing);
        }
        let opened = Table::open(&self.storage, table, stored.version)?;
        // A table may be ahead of the snapshot, but never of the lake's last step.
        if opened.version()? > stored.version
            && opened.marker()? > Some(self.state.step)
            && !self.storage.exists(&step_path(self.state.step + 1))?
            && !self.storage.exists(&step_path(opened.marker()?.unwrap_or(0)))?
        {
            return Err(out_of_step(&self.storage, table));
        }
        let files = opened.files(&stored.schema, &Filter::All)?.into();
        let listing = FileList { step: stored.step, version: opened.version()?, files };
        if listing.files.len() <= ALWAYS_CACHED {
            self.cached.keep(table, &listing);
        }
        Ok(listing)
    }
}

impl FileSelection {
    fn paths_in(&self, files: &[DataFile]) -> BTreeSet<String> {
        let is_chosen = |file: &&DataFile| match &self.filter {
            Some(filter) => filter.may_match(&file.stats),
            None => self.paths.contains(&file.path),
        };
        files.iter().filter(is_chosen).map(|file| file.path.clone()).collect()
    }
}

/// The rows of `batch` as Rust values.
pub fn from_batch<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    Ok(serde_arrow::from_record_batch(batch)?)
}
