//! One commit across many tables.
//!
//! 1. Let n be one more than the last step, once that is finished.
//! 2. Write and sync the new files, and work out the changes against the tables as they are.
//! 3. Put `_steps/n` if it is absent. This is the commit point, and the only lock: a writer that
//!    loses goes back to 1.
//! 4. Commit once to each table whose marker is below n, with marker n. Anyone may do this for a
//!    writer that died.

mod draft;
mod entry;
mod finish;

use std::collections::BTreeMap;

use bytes::Bytes;
pub use draft::Draft;
pub(super) use entry::is_stored_as;
use serde::{Deserialize, Serialize};

use super::state::FORMAT_VERSION;
use super::{DataFile, Edit, Lake, Scratch, State};
use crate::error::{Error, Result};
use crate::runtime::{lock, map_in_parallel, stop_if_asked};

/// Holds the last finished step. It is only a hint, and may be behind.
const HEAD: &str = "_steps/head";

/// Every add, remove and schema change of one commit.
#[derive(Debug, Serialize, Deserialize)]
struct Step {
    format_version: u32,
    /// Makes the bytes of two writers' steps differ.
    id: uuid::Uuid,
    /// As it is after the step.
    state: State,
    changes: BTreeMap<String, Change>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Change {
    /// The version that this was worked out against. `None` creates the table.
    base: Option<u64>,
    /// Whether the schema or properties change.
    redefines: bool,
    adds: Vec<DataFile>,
    rewrite: Option<Rewrite>,
}

/// An edit, and what it came to at the change's `base`.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Rewrite {
    edit: Edit,
    removes: Vec<DataFile>,
    adds: Vec<DataFile>,
}

fn step_path(number: u64) -> String {
    format!("_steps/{number}")
}

impl Step {
    fn new(state: State, changes: BTreeMap<String, Change>) -> Self {
        Self { format_version: FORMAT_VERSION, id: uuid::Uuid::new_v4(), state, changes }
    }

    fn to_bytes(&self) -> Result<Bytes> {
        Ok(zstd::encode_all(&serde_json::to_vec(self)?[..], 1)?.into())
    }

    fn read(lake: &Lake, path: &str) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }
        let Some(bytes) = lake.storage.get(path)? else { return Ok(None) };
        let damaged = |error: &dyn std::fmt::Display| {
            Error::Failed(format!("{}/{path} is damaged: {error}", lake.storage))
        };
        let json = zstd::decode_all(&bytes[..]).map_err(|error| damaged(&error))?;
        let Versioned { format_version } =
            serde_json::from_slice(&json).map_err(|error| damaged(&error))?;
        if format_version > FORMAT_VERSION {
            return Err(Error::Spec(format!(
                "the lake {} has format version {format_version}, and this ranlake knows only {FORMAT_VERSION}; upgrade ranlake",
                lake.storage
            )));
        }
        serde_json::from_slice(&json).map_err(|error| damaged(&error))
    }
}

impl Lake {
    /// The newest step, and whether it is known to be finished.
    fn last_step(&self) -> Result<(Step, bool)> {
        let hint =
            Step::read(self, HEAD)?.unwrap_or_else(|| Step::new(State::default(), BTreeMap::new()));
        let mut last = hint.state.step;
        while self.storage.exists(&step_path(last + 1))? {
            last += 1;
        }
        let newer = if last > hint.state.step { Step::read(self, &step_path(last))? } else { None };
        Ok(newer.map_or((hint, true), |step| (step, false)))
    }

    /// The state for a reader, which changes nothing. It lists only tables that exist.
    pub fn peek(&self) -> Result<State> {
        let (Step { mut state, changes, .. }, is_finished) = self.last_step()?;
        if !is_finished {
            // The notes must not claim work that the tables do not show yet.
            state.notes =
                Step::read(self, HEAD)?.map(|finished| finished.state.notes).unwrap_or_default();
        }
        for (table, _) in changes.iter().filter(|(_, change)| change.base.is_none()) {
            if !self.storage.exists(&entry::path(table, 0))? {
                state.tables.remove(table);
            }
        }
        Ok(state)
    }

    /// As [`Self::peek`], for a lake that should exist.
    pub fn existing(&self) -> Result<State> {
        let missing = || {
            Error::Usage(format!("there is no lake at {}; `ranlake run` makes one", self.storage))
        };
        Some(self.peek()?).filter(|state| state.step > 0).ok_or_else(missing)
    }

    /// A draft that is only for reading, and is never committed.
    pub fn view(&self) -> Result<Draft<'_>> {
        Ok(Draft::new(self, self.existing()?))
    }

    /// The state for a writer. Finishes the last step, if its own writer has not.
    pub fn head(&self) -> Result<State> {
        let (step, is_finished) = self.last_step()?;
        self.ids.skip_to(step.state.next_id_block);
        if is_finished {
            return Ok(step.state);
        }
        self.storage.sync_folder_of(HEAD)?;
        self.finish(step, false)
    }

    /// Commits what `prepare` drafts, as one step. If another writer gets there first, `prepare`
    /// is called again on what that one left.
    pub fn transact<T>(&self, mut prepare: impl FnMut(&mut Draft) -> Result<T>) -> Result<T> {
        const ATTEMPTS: u64 = 50;
        for attempt in 0..ATTEMPTS {
            stop_if_asked()?;
            let mut draft = Draft::new(self, self.head()?);
            let next = step_path(draft.state.step);
            let drafted = prepare(&mut draft).and_then(|value| Ok((value, draft.into_step()?)));
            match drafted {
                Ok((value, None)) => {
                    return self.discard(self.take_scratch(), &BTreeMap::new()).map(|()| value);
                }
                Ok((value, Some(step))) => {
                    // After an unclear error the step may be committed, so its files must stay.
                    let scratch = self.take_scratch();
                    if self.storage.create(&next, step.to_bytes()?)? {
                        self.discard(scratch, &step.changes)?;
                        return self.finish(step, true).map(|_| value);
                    }
                    *lock(&self.scratch) = scratch;
                }
                Err(error) if !self.storage.exists(&next).unwrap_or(false) => return Err(error),
                // What looked wrong may only have been the other writer's work, half done.
                Err(_) => {}
            }
            std::thread::sleep(std::time::Duration::from_millis(fastrand::u64(..=10 * attempt)));
        }
        Err(Error::TryAgain(format!(
            "other writers kept the lake {} busy; run it again",
            self.storage
        )))
    }

    fn take_scratch(&self) -> Scratch {
        std::mem::take(&mut lock(&self.scratch))
    }

    /// Deletes the files that were written for this step, but are not in it.
    fn discard(&self, mut scratch: Scratch, changes: &BTreeMap<String, Change>) -> Result<()> {
        for (table, change) in changes {
            for file in
                change.adds.iter().chain(change.rewrite.iter().flat_map(|rewrite| &rewrite.adds))
            {
                scratch.files.remove(&format!("{table}/{}", file.path));
            }
        }
        // One that stays is only litter, which `maintain` sweeps.
        let delete = |path: String| Ok(self.storage.delete(&path).ok());
        map_in_parallel(super::storage::REQUESTS, scratch.files.into_iter().collect(), delete)
            .map(drop)
    }
}
