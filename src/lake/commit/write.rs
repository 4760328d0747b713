//! From a plan to the commit point.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use ranlake_base::runtime::{map_in_parallel, stop_if_asked};
use ranlake_base::{Error, Result};
use ranlake_ledger::{Notes, State, TableState};
use ranlake_storage::REQUESTS;

use super::draft::Draft;
use super::step::{Change, Step, step_path};
use crate::handle::Lake;
use crate::scratch::ScratchContents;

const ATTEMPTS: u64 = 50;

impl Lake {
    /// Commits what `plan` drafts, as one step.
    ///
    /// Other writers may commit while `plan` runs. If they change something that it read, `plan` is
    /// called again with a newer snapshot. Otherwise its draft commits after theirs.
    pub fn write<T>(&self, mut plan: impl FnMut(&mut Draft) -> Result<T>) -> Result<T> {
        for attempt in 0..ATTEMPTS {
            stop_if_asked()?;
            let mut draft = Draft::new(self, self.latest()?);
            match plan(&mut draft) {
                Ok(value) if self.commit(&draft)? => return Ok(value),
                // The plan's error counts only if its snapshot is not stale. Otherwise another
                // writer's commit may have caused it.
                Err(error) if !self.is_stale(&draft).unwrap_or(false) => return Err(error),
                _ => back_off(attempt),
            }
        }
        Err(self.busy())
    }

    fn is_stale(&self, draft: &Draft) -> Result<bool> {
        Ok(!draft.snapshot.is_unchanged_in(&self.certain_head()?)?)
    }

    /// Returns `false` if the draft is stale.
    fn commit(&self, draft: &Draft) -> Result<bool> {
        let snapshot = &draft.snapshot;
        for attempt in 0..ATTEMPTS {
            stop_if_asked()?;
            let mut state = if draft.is_empty() { self.head()? } else { self.certain_head()? };
            let others = state.tables.keys().filter(|_| draft.verifies_all_tables);
            let tables = others.merge(draft.changes.keys()).dedup().cloned().collect();
            if let Err(refusal) = self.verify(&mut state, tables) {
                return self.discard(self.scratch.take(), &BTreeMap::new()).and(Err(refusal));
            }
            match Notes::merge(&snapshot.state.notes, &draft.state.notes, &state.notes) {
                Some(notes) if snapshot.is_unchanged_in(&state)? => state.notes = notes,
                _ => return Ok(false),
            }
            if draft.is_empty() {
                return self.discard(self.scratch.take(), &BTreeMap::new()).map(|()| true);
            }
            if self.put(self.step_after(state, draft))? {
                return Ok(true);
            }
            back_off(attempt);
        }
        Err(self.busy())
    }

    /// The step that applies the draft's changes to `state`, which must have the same definitions
    /// as the draft's snapshot.
    fn step_after(&self, mut state: State, draft: &Draft) -> Step {
        let mut changes = draft.changes.clone();
        state.step += 1;
        state.greatest_id = state.greatest_id.max(self.ids.greatest());
        (state.owner, state.spec) = (draft.state.owner.clone(), draft.state.spec.clone());
        for (name, drafted) in &draft.state.tables {
            let stored = state.tables.get(name);
            let base = stored.map(|stored| stored.version.max(drafted.version));
            let (version, step) = match changes.get_mut(name) {
                Some(change) => {
                    change.base = base;
                    (base.map_or(0, |base| base + 1), state.step)
                }
                None => (base.unwrap_or(0), stored.map_or(0, |stored| stored.step)),
            };
            state.tables.insert(name.clone(), TableState { version, step, ..drafted.clone() });
        }
        Step::new(state, changes)
    }

    /// Returns `false` if another writer got the step's number first.
    pub(crate) fn put(&self, step: Step) -> Result<bool> {
        self.scratch.check_age()?;
        // If `create` fails, the step may still have committed. Taking its files out of the scratch
        // first makes sure that nothing deletes them.
        let scratch = self.scratch.take();
        if !self.storage.create(&step_path(step.state.step), step.to_bytes()?)? {
            self.scratch.put_back(scratch);
            return Ok(false);
        }
        self.discard(scratch, &step.changes)?;
        self.listings.follow(&step);
        self.finish(step, true).map(|_| true)
    }

    /// Deletes the files that were written for this step, but are not in it.
    fn discard(
        &self,
        mut scratch: ScratchContents,
        changes: &BTreeMap<String, Change>,
    ) -> Result<()> {
        for (table, change) in changes {
            change.new_files().for_each(|file| _ = scratch.files.remove(&file.path_in_lake(table)));
        }
        // A file that cannot be deleted is only an orphan, which `maintain` sweeps later.
        let delete = |path: String| Ok(self.storage.delete(&path).ok());
        map_in_parallel(REQUESTS, scratch.files.into_iter().collect(), delete).map(drop)
    }

    pub(crate) fn busy(&self) -> Error {
        Error::TryAgain(format!("other writers kept the lake {} busy; run it again", self.storage))
    }
}

fn back_off(attempt: u64) {
    std::thread::sleep(Duration::from_millis(fastrand::u64(..=10 * attempt)));
}
