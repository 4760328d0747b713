//! Storage: the inbox, Parquet files, Delta tables, the ledger, and the commit that spans them.
//!
//! This stage carries out changes. Which copy wins, and what is to be retracted, is decided above it.

mod commit;
mod delta;
mod ids;
mod inbox;
pub mod ledger;
mod parquet;
pub mod query;
mod rewrite;
mod rows;
mod state;
mod stats;
mod storage;
mod sweep;
mod writer;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

pub use commit::Draft;
pub use delta::{Table, scan};
pub use ids::{IdSet, Ids};
pub use inbox::{Delivery, Inbox};
pub use parquet::conform;
pub use rewrite::Edit;
use rewrite::Rewritten;
pub(crate) use rows::table;
pub use rows::{Row, from_batch, read_rows};
pub use state::{FORMAT_VERSION, Owner, State, TableState, item_table};
pub use stats::{Filter, Stats};
#[cfg(test)]
pub use storage::Durable;
pub use storage::Storage;
pub use sweep::Swept;
pub use writer::{DataFile, Writer, Written};

use crate::error::{Error, Result};
use crate::runtime::{self, lock};
use crate::spec::{Encoding, Schema, Spec};

/// A file that no commit has named for this long is litter. No step may take half as long.
pub const LITTER_AGE: Duration = Duration::from_secs(24 * 3600);

pub struct Lake {
    pub storage: Storage,
    pub options: Options,
    pub ids: Ids,
    scratch: Mutex<Scratch>,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// For the whole process, in bytes.
    pub memory: usize,
    pub encoding: Encoding,
    pub history: Duration,
}

/// What has been written for the step at hand. It outlasts a lost race.
#[derive(Default)]
struct Scratch {
    files: HashSet<String>,
    rewrites: HashMap<(String, u64), Option<Rewritten>>,
    since: Option<SystemTime>,
}

impl Options {
    pub fn new(spec: Option<&Spec>, memory: usize) -> Self {
        let lake = spec.map(|spec| &spec.settings.lake);
        let history = lake
            .and_then(|lake| lake.history)
            .map_or(Duration::from_secs(7 * 86_400), |span| span.0);
        Self { memory, encoding: lake.map(|lake| lake.encoding).unwrap_or_default(), history }
    }

    /// As many as there are cores, and as the memory can keep busy.
    pub fn threads(&self) -> usize {
        runtime::cores().min(self.memory >> 28).max(1)
    }

    /// What is left once the program's own pages, the spec and the lake's state are resident.
    pub fn spare(&self) -> usize {
        self.memory.saturating_sub(192 << 20)
    }

    /// Each holds one file twice over, as row groups and as a whole, and a decoded batch.
    fn rewriters(&self) -> usize {
        (self.threads() + 1).min(self.spare() / 2 / (2 * self.file_size() + (96 << 20))).max(1)
    }

    /// Of the files that loading writes. Larger ones would make a correction costlier.
    pub fn file_size(&self) -> usize {
        (self.memory / 32).min(64 << 20)
    }
}

impl Lake {
    pub fn new(storage: Storage, options: Options) -> Self {
        Self { ids: Ids::new(&storage, 0), storage, options, scratch: Mutex::default() }
    }

    /// A writer for one table.
    pub fn file_writer(&self) -> Writer {
        Writer::new(
            &self.storage,
            self.options.encoding,
            self.options.file_size(),
            2 * self.options.file_size(),
        )
    }

    /// Notes new files, so that they are deleted if the next step does without them.
    pub fn keep_track(&self, table: &str, files: &[DataFile]) {
        self.start_clock();
        lock(&self.scratch).files.extend(files.iter().map(|file| format!("{table}/{}", file.path)));
    }

    /// Notes that files for the next step may be written from now on.
    pub fn start_clock(&self) {
        lock(&self.scratch).since.get_or_insert_with(SystemTime::now);
    }

    fn lose_track(&self, table: &str, files: &[DataFile]) {
        let mut scratch = lock(&self.scratch);
        files.iter().for_each(|file| _ = scratch.files.remove(&format!("{table}/{}", file.path)));
    }

    /// A writer that was suspended for long may have had its files swept away.
    fn check_scratch_age(&self) -> Result<()> {
        match lock(&self.scratch).since.and_then(|since| since.elapsed().ok()) {
            Some(age) if age > LITTER_AGE / 2 => {
                Err(Error::TryAgain("a step took over 12 hours; run it again".into()))
            }
            _ => Ok(()),
        }
    }

    /// Applies `edit` to one file. A second attempt at a step gets the same answer at no cost, so
    /// that a long correction cannot lose every race.
    fn rewrite(
        &self,
        table: &str,
        schema: &Arc<Schema>,
        file: &DataFile,
        edit: &Edit,
    ) -> Result<Option<Rewritten>> {
        use std::hash::BuildHasher;
        let types: Vec<_> =
            schema.columns.iter().map(|column| (&column.name, column.kind, column.array)).collect();
        let key = (
            format!("{table}/{}", file.path),
            foldhash::quality::FixedState::default().hash_one((edit, types)),
        );
        if let Some(known) = lock(&self.scratch).rewrites.get(&key) {
            return Ok(known.clone());
        }
        let rewritten = edit.apply(self, table, schema, file)?;
        self.keep_track(table, rewritten.as_ref().map_or(&[], |rewritten| &rewritten.files));
        lock(&self.scratch).rewrites.insert(key, rewritten.clone());
        Ok(rewritten)
    }

    /// New files without the rows of the station files `ids`.
    pub fn without(
        &self,
        written: Vec<(String, Written)>,
        ids: &IdSet,
    ) -> Result<Vec<(String, Written)>> {
        let edit = Edit::retract("file_id", ids.clone());
        runtime::side_by_side(
            if ids.is_empty() { 1 } else { self.options.rewriters() },
            written,
            |(table, Written { schema, files })| {
                let (shared, mut kept) = (Arc::new(schema.clone()), Vec::new());
                for file in files {
                    let rewritten = if edit.filter().may_match(&file.stats) {
                        self.rewrite(&table, &shared, &file, &edit)?
                    } else {
                        None
                    };
                    kept.extend(rewritten.map_or(vec![file], |rewritten| rewritten.files));
                }
                Ok((table, Written { schema, files: kept }))
            },
        )
    }
}
