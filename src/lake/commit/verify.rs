//! Compares the tables' Delta logs with what `_steps` records, since other engines may write to
//! those logs too.

use ranlake_base::runtime::map_in_parallel;
use ranlake_base::{Error, Result};
use ranlake_ledger::{State, TableState};
use ranlake_storage::{REQUESTS, Storage};

use super::step::{HEAD, Step, step_path};
use crate::delta::{LOG, LogFile, Table, step_in_entry};
use crate::handle::Lake;
use crate::listings::LogEnd;

impl Lake {
    /// Updates `state` with the versions that other engines have added to `tables`, and fails if
    /// ranlake can no longer write one of them. Only tables whose logs have changed are opened.
    pub(super) fn verify(&self, state: &mut State, tables: Vec<String>) -> Result<()> {
        let moved = map_in_parallel(REQUESTS, tables, |name| {
            Ok((!self.is_as_recorded(&name, state.tables.get(&name))?).then_some(name))
        })?;
        let moved = moved.into_iter().flatten().collect();
        let versions = map_in_parallel(self.options.memory.threads(), moved, |name| {
            Ok(self.true_version(state, &name)?.map(|version| (name, version)))
        })?;
        for (name, version) in versions.into_iter().flatten() {
            state.tables.entry(name).or_default().version = version;
        }
        Ok(())
    }

    fn is_as_recorded(&self, table: &str, recorded: Option<&TableState>) -> Result<bool> {
        let Some(TableState { version, step, .. }) = recorded else {
            return Ok(!self.storage.exists(&LogFile::Entry(0).path(table))?
                && !self.storage.exists(&LogFile::Hint.path(table))?);
        };
        if self.listings.recent_end(table) == LogEnd::Verified(*version) {
            return Ok(true);
        }
        let last = self.storage.get(&LogFile::Entry(*version).path(table))?;
        let is_same = last.is_some_and(|entry| step_in_entry(&entry) == Some(*step))
            && !self.storage.exists(&LogFile::Entry(version + 1).path(table))?;
        self.listings
            .note_end(table, if is_same { LogEnd::Verified(*version) } else { LogEnd::Unknown });
        Ok(is_same)
    }

    /// The table's real version. `None` if it was a later step of ranlake that changed the table,
    /// and not another engine.
    fn true_version(&self, state: &State, name: &str) -> Result<Option<u64>> {
        let recorded = state.tables.get(name);
        let table = Table::open(&self.storage, name, recorded.map_or(0, |own| own.version))?;
        let (marker, version) = (table.marker()?, table.version()?);
        let restored = match recorded {
            _ if marker > Some(state.step) && self.has_step_after(state.step)? => return Ok(None),
            Some(recorded) if marker == Some(recorded.step) => {
                return table.check_writable(&recorded.schema).map(|()| Some(version));
            }
            Some(recorded) if marker < Some(recorded.step) => self.restore(name, recorded.step)?,
            None if marker.is_none() => {
                return Err(Error::Spec(format!(
                    "{} is another engine's table; use another lake",
                    table.folder
                )));
            }
            _ => None,
        };
        restored.map(Some).ok_or_else(|| out_of_step(&self.storage, name))
    }

    /// Commits `step` to `table` again, because an engine that assumes it is the only writer has
    /// overwritten ranlake's log entry. `None` if `maintain` has deleted the step, or emptied
    /// it as it did up to format 2.
    fn restore(&self, table: &str, step: u64) -> Result<Option<u64>> {
        let path = step_path(step);
        let Some(bytes) = self.storage.get(&path)?.filter(|bytes| !bytes.is_empty()) else {
            return Ok(None);
        };
        let Step { state, mut changes, .. } = Step::parse(&self.storage, &path, &bytes)?;
        let Some(change) = changes.remove(table) else { return Ok(None) };
        let version = self.commit_to_table(table, &state.tables[table], change, false)?;
        tracing::warn!(
            "another engine overwrote a log entry of {table}, which is now restored; let it write only with conditional puts"
        );
        Ok(Some(version))
    }
}

pub fn out_of_step(lake: &Storage, table: &str) -> Error {
    Error::Damaged(format!(
        "{lake}/{HEAD} is missing, or of another time than {lake}/{table}/{LOG}"
    ))
}
