//! The files that have been written for the next step. They are remembered across plans, so that a
//! plan that turned out stale need not write them again.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use ranlake_base::runtime::lock;
use ranlake_base::{Error, RangeSet, Result};
use ranlake_spec::Schema;

use super::data_file::DataFile;

/// A data file that no commit has named for this long is an orphan, which `maintain` deletes. To
/// stay clear of that, a step may take only half as long.
pub const ORPHAN_AGE: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub struct Scratch(Mutex<ScratchContents>);

#[derive(Default)]
pub struct ScratchContents {
    /// The new files, by their paths in the lake.
    pub files: HashSet<String>,
    rewrites: HashMap<RewriteKey, Option<Rewritten>>,
    since: Option<SystemTime>,
}

/// What takes the place of some data files.
#[derive(Clone, Debug, Default)]
pub struct Rewritten {
    pub files: Vec<DataFile>,
    /// The times of the rows that were removed or changed.
    pub times: RangeSet,
}

impl Scratch {
    pub fn start_clock(&self) {
        lock(&self.0).since.get_or_insert_with(SystemTime::now);
    }

    pub fn add(&self, table: &str, files: &[DataFile]) {
        self.start_clock();
        lock(&self.0).files.extend(files.iter().map(|file| file.path_in_lake(table)));
    }

    pub fn take(&self) -> ScratchContents {
        std::mem::take(&mut lock(&self.0))
    }

    pub fn put_back(&self, contents: ScratchContents) {
        *lock(&self.0) = contents;
    }

    /// Fails if the step began so long ago that its files may soon be swept as orphans, as when the
    /// writer was suspended.
    pub fn check_age(&self) -> Result<()> {
        match lock(&self.0).since.and_then(|since| since.elapsed().ok()) {
            Some(age) if age > ORPHAN_AGE / 2 => {
                Err(Error::TryAgain("a step took over 12 hours; run it again".into()))
            }
            _ => Ok(()),
        }
    }

    /// Calls `rewrite`, unless an earlier plan did the same work, whose result is then reused. So
    /// planning again costs only what has changed, and a long task does not lose every race with
    /// quicker writers.
    pub fn rewrite_once(
        &self,
        task: RewriteKey,
        rewrite: impl FnOnce() -> Result<Option<Rewritten>>,
    ) -> Result<Option<Rewritten>> {
        if let Some(known) = self.recall(&task) {
            return Ok(known);
        }
        self.start_clock();
        rewrite().inspect(|rewritten| self.remember(task, rewritten.clone()))
    }

    pub fn recall(&self, task: &RewriteKey) -> Option<Option<Rewritten>> {
        lock(&self.0).rewrites.get(task).cloned()
    }

    pub fn remember(&self, task: RewriteKey, rewritten: Option<Rewritten>) {
        self.add(&task.table, rewritten.as_ref().map_or(&[], |rewritten| &rewritten.files));
        lock(&self.0).rewrites.insert(task, rewritten);
    }
}

/// Identifies a rewrite: two with equal keys give the same result.
#[derive(PartialEq, Eq, Hash)]
pub struct RewriteKey {
    table: String,
    paths: Vec<String>,
    purpose_and_types: u64,
}

impl RewriteKey {
    pub fn new(table: &str, schema: &Schema, files: &[DataFile], purpose: impl Hash) -> Self {
        let types: Vec<_> =
            schema.columns.iter().map(|column| (&column.name, column.kind, column.array)).collect();
        Self {
            table: table.into(),
            paths: files.iter().map(|file| file.path.clone()).collect(),
            purpose_and_types: foldhash::quality::FixedState::default().hash_one((purpose, types)),
        }
    }
}
