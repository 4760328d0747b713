//! Storage: the inbox, Parquet files, Delta tables, the ledger, and the commit that spans them.
//!
//! This stage carries out changes. Which copy wins, and what is to be retracted, is decided above it.

mod commit;
mod delta;
mod ids;
mod inbox;
pub mod ledger;
pub mod parquet;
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
pub use ids::{Ids, RangeSet};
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
use crate::memory::Memory;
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
    pub memory: Memory,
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
    pub fn new(spec: Option<&Spec>, memory: Memory) -> Self {
        let lake = spec.map(|spec| &spec.settings.lake);
        let history = lake
            .and_then(|lake| lake.history)
            .map_or(Duration::from_secs(7 * 86_400), |span| span.0);
        Self { memory, encoding: lake.map(|lake| lake.encoding).unwrap_or_default(), history }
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
            self.options.memory.file_size(),
            2 * self.options.memory.file_size(),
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
        ids: &RangeSet,
    ) -> Result<Vec<(String, Written)>> {
        let edit = Edit::retract("file_id", ids.clone());
        runtime::map_in_parallel(
            if ids.is_empty() { 1 } else { self.options.memory.rewriters() },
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
