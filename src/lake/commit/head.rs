//! Finds the newest step.

use std::collections::BTreeMap;

use ranlake_base::runtime::lock;
use ranlake_base::{Error, Result};
use ranlake_ledger::State;

use super::step::{HEAD, STEPS, Step, step_path};
use crate::delta::LogFile;
use crate::handle::Lake;
use crate::listings::MOMENT;
use crate::snapshot::Snapshot;

impl Lake {
    /// The newest step, and whether it is known to be finished, which means that every table has
    /// it.
    fn last_step(&self) -> Result<(Step, bool)> {
        let found = self.find_last_step()?;
        self.ids.stay_above(found.0.state.greatest_id);
        if found.0.state.notes.losses.is_empty() || self.is_repairing.get().is_some() {
            return Ok(found);
        }
        Err(Error::Damaged(format!("the repair of {} has not ended", self.storage)))
    }

    fn find_last_step(&self) -> Result<(Step, bool)> {
        let hint = self.hint()?;
        let mut last = hint.state.step;
        while self.has_step_after(last)? {
            last += 1;
        }
        // `maintain` deletes old steps, oldest first. So no later one is missing while this exists.
        if last == hint.state.step && !self.storage.exists(&step_path(last))? {
            last = self.storage.child(STEPS)?.list_numbered()?.into_keys().fold(last, u64::max);
        }
        if last == hint.state.step {
            return Ok((hint, true));
        }
        Ok(Step::read(&self.storage, &step_path(last))?.map_or((hint, true), |step| (step, false)))
    }

    /// The step in [`HEAD`]. If that file is absent or torn, it is the step before the first.
    fn hint(&self) -> Result<Step> {
        match self.storage.get(HEAD)?.map(|bytes| Step::parse(&self.storage, HEAD, &bytes)) {
            None | Some(Err(Error::Damaged(_))) => Ok(Step::new(State::default(), BTreeMap::new())),
            Some(step) => step,
        }
    }

    pub(crate) fn has_step_after(&self, step: u64) -> Result<bool> {
        self.storage.exists(&step_path(step + 1))
    }

    /// The state for a reader. This writes nothing, so the last step may be unfinished: tables that
    /// it has yet to create are left out.
    pub fn read_state(&self) -> Result<State> {
        if let Some(state) = self.recent_head()? {
            return Ok(state);
        }
        let (Step { mut state, changes, .. }, is_finished) = self.last_step()?;
        if !is_finished {
            // The notes must not claim work that the tables do not show yet.
            state.notes = self.hint()?.state.notes;
        }
        for (table, change) in changes {
            match change.base {
                Some(base) => state.tables.entry(table).or_default().version = base,
                None if self.storage.exists(&LogFile::Entry(0).path(&table))? => {}
                None => _ = state.tables.remove(&table),
            }
        }
        Ok(state)
    }

    /// As [`Self::read_state`], but fails if there is no lake.
    pub fn existing_state(&self) -> Result<State> {
        let missing = || {
            Error::Usage(format!("there is no lake at {}; `ranlake run` makes one", self.storage))
        };
        Some(self.read_state()?).filter(|state| state.step > 0).ok_or_else(missing)
    }

    /// The state for a writer. First finishes the last step, if the writer of that step has not.
    pub fn head(&self) -> Result<State> {
        if let Some(state) = self.recent_head()? {
            return Ok(state);
        }
        let (step, is_finished) = self.last_step()?;
        self.check_spec(&step.state)?;
        if is_finished {
            return Ok(self.remember_head(step.state));
        }
        self.storage.sync_folder_of(HEAD)?;
        self.finish(step, false)
    }

    /// The state that this handle saw a moment ago, if no step has followed. That takes one request,
    /// but is misled by a lake that was put back or swept since. A commit therefore makes sure that
    /// the state's own step is still there.
    fn recent_head(&self) -> Result<Option<State>> {
        let last = lock(&self.last_head).clone().filter(|(seen, _)| seen.elapsed() < MOMENT);
        match last {
            Some((_, state)) if state.step > 0 && !self.has_step_after(state.step)? => {
                Ok(Some(state))
            }
            _ => Ok(None),
        }
    }

    /// As [`Self::head`], for a writer that is about to commit the next step.
    pub(super) fn certain_head(&self) -> Result<State> {
        if let Some(state) = self.recent_head()?
            && self.storage.exists(&step_path(state.step))?
        {
            return Ok(state);
        }
        *lock(&self.last_head) = None;
        self.head()
    }

    /// A snapshot for a reader. Fails if there is no lake.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Ok(self.snapshot_of(self.existing_state()?))
    }

    /// A snapshot for a reader that may start before the first run. It is empty if there is no
    /// lake.
    pub fn snapshot_or_empty(&self) -> Result<Snapshot> {
        Ok(self.snapshot_of(self.read_state()?))
    }

    /// A snapshot for a writer, of the state that [`Self::head`] gives.
    pub fn latest(&self) -> Result<Snapshot> {
        Ok(self.snapshot_of(self.head()?))
    }
}
