//! A table's data files as of one step. `maintain` stores a copy of each list in `_steps`. With the
//! steps since then, that copy stands in for a damaged log.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use ranlake_base::{Error, Result};
use ranlake_ledger::{State, TableState};
use ranlake_spec::Schema;
use ranlake_storage::Storage;

use crate::commit::{Change, STEPS, Step};
use crate::data_file::DataFile;
use crate::delta::Table;
use crate::stats::Filter;

#[derive(Clone, Default)]
pub struct FileList {
    /// The last step that changed the table. It is 0 before the table exists.
    pub step: u64,
    pub version: u64,
    pub files: Arc<[DataFile]>,
}

impl FileList {
    pub fn from_log(table: &Table, schema: &Schema) -> Result<Self> {
        let (step, version) = (table.marker()?.unwrap_or(0), table.version()?);
        Ok(Self { step, version, files: table.files(schema, &Filter::All)?.into() })
    }

    fn path(table: &str) -> String {
        format!("{STEPS}/tables/{table}")
    }

    pub fn is_as_new_as(&self, recorded: &TableState) -> bool {
        self.step == recorded.step && self.version >= recorded.version
    }

    /// Lists are stored in the form of a step that would create their tables.
    pub fn as_step<'a>(lists: impl IntoIterator<Item = (&'a str, &'a Self)>) -> Step {
        let (mut state, mut changes) = (State::default(), BTreeMap::new());
        for (table, &Self { step, version, ref files }) in lists {
            state
                .tables
                .insert(table.into(), TableState { step, version, ..TableState::default() });
            changes.insert(table.into(), Change { adds: files.to_vec(), ..Change::default() });
        }
        Step::new(state, changes)
    }

    pub fn store(&self, lake: &Storage, table: &str) -> Result<()> {
        lake.put(&Self::path(table), Self::as_step([(table, self)]).to_bytes()?)
    }

    /// The stored copy, or else the empty list.
    pub fn read(lake: &Storage, table: &str) -> Result<Self> {
        let (mut list, path) = (Self::default(), Self::path(table));
        match Step::read(lake, &path)? {
            Some(step) if !list.follow(&step, table) => {
                Err(Error::damaged(format!("{lake}/{path}"), "it is no list of files"))
            }
            _ => Ok(list),
        }
    }

    /// Applies a later step. Returns `false` if that step builds on a version that the list lacks.
    pub fn follow(&mut self, step: &Step, table: &str) -> bool {
        let (Some(change), Some(after)) = (step.changes.get(table), step.state.tables.get(table))
        else {
            return true;
        };
        match change.base {
            _ if after.step <= self.step => return true,
            None => self.files = Arc::default(),
            Some(base) if self.step > 0 && base == self.version => {}
            Some(_) => return false,
        }
        let removed = change.rewrite.iter().flat_map(|rewrite| &rewrite.removes);
        let removed: HashSet<_> = removed.map(|file| &file.path).collect();
        let kept = self.files.iter().filter(|file| !removed.contains(&file.path));
        self.files = kept.chain(change.new_files()).cloned().collect();
        (self.step, self.version) = (after.step, after.version);
        true
    }
}
