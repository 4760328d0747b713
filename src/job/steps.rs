//! Loads archives and commits them, a bounded step at a time.

use std::collections::BTreeSet;
use std::time::Instant;

use super::commit;
use super::load::{Context, LoadTask, Loaded, Unit};
use super::pending::Pending;
use super::running::Job;
use crate::derive::times;
use crate::error::Result;
use crate::inbox::{Delivery, Inbox};
use crate::lake::State;

const STEP_BYTES: u64 = 4 << 30;

impl Job<'_> {
    /// Loads whatever is new or changed in the inbox, and `is_ready`. Says whether anything was.
    pub(super) fn load_new(
        &mut self,
        inbox: &Inbox,
        is_ready: &mut dyn FnMut(&Delivery) -> bool,
    ) -> Result<bool> {
        let mut pending = Pending::new(self.lake, self.framing_hash())?;
        let passed_over =
            inbox.list(&self.spec.settings.source, Some(&self.lake.storage), &mut |delivery| {
                if is_ready(&delivery) {
                    pending.add(delivery);
                }
            })?;
        self.summary.archives.ignored = passed_over.ignored.count();
        self.summary.ignored_patterns.merge(&passed_over.ignored);
        self.summary.unreadable = passed_over.unreadable;
        let snapshot = self.lake.latest()?;
        snapshot.state.check_fit(self.spec)?;
        let tasks = pending.take_tasks(self.lake, &snapshot)?;

        let any = !tasks.is_empty();
        if any {
            // A table that cannot be written should not cost a load first.
            self.lake.write(|draft| draft.verify_tables())?;
        } else if snapshot.state.step > 0 && !snapshot.state.spec.is(self.spec) {
            // Roll-ups and alerts are about to follow this spec, which older writers must notice.
            self.lake.write(|draft| self.adopt(draft))?;
        }
        let left = self.load_all(inbox, &snapshot.state, tasks, None)?;
        pending.remember(self.lake, &left)?;
        Ok(any)
    }

    /// Returns the tasks that got no verdict. If `only` is set, other items are passed over.
    pub(super) fn load_all(
        &mut self,
        inbox: &Inbox,
        state: &State,
        mut tasks: Vec<LoadTask>,
        only: Option<&BTreeSet<String>>,
    ) -> Result<Vec<LoadTask>> {
        self.progress.inc_length(tasks.iter().map(LoadTask::size).sum());
        let (mut state, mut left) = (state.clone(), Vec::new());
        while !tasks.is_empty() {
            let unit = self.plan_unit(&state, &mut tasks, only);
            let loaded = self.execute_unit(inbox, &unit)?;
            let committing = Instant::now();
            let (step, after) = self.lake.write(|draft| {
                self.adopt(draft)?;
                draft.cuts.clone_from(&self.later_batches);
                Ok((commit::draft_load(self, draft, &unit, &loaded)?, draft.state.clone()))
            })?;
            tracing::debug!(seconds = committing.elapsed().as_secs_f64(), "committed a unit");
            state = after;
            let hours =
                loaded.iter().flat_map(|loaded| loaded.hours.values()).flat_map(|item| item.keys());
            self.hours_loaded = self.hours_loaded.union(&hours.copied().map(times::hour).collect());
            self.summary.add(step.summary);
            self.postponed.extend(step.postponed.iter().filter_map(LoadTask::delivery).cloned());
            left.extend(step.postponed.into_iter().chain(step.unreadable));
            tasks.splice(..0, step.undone);
        }
        Ok(left)
    }

    /// Takes the first of `tasks`.
    fn plan_unit(
        &self,
        state: &State,
        tasks: &mut Vec<LoadTask>,
        only: Option<&BTreeSet<String>>,
    ) -> Unit {
        let (mut count, mut bytes) = (0, 0);
        let most = tasks.len().min(self.lake.options.memory.files_in_a_step());
        while count < most && bytes < STEP_BYTES {
            (count, bytes) = (count + 1, bytes + tasks[count].size());
        }
        let stored = state.items().filter(|_| self.spec.is_named());
        let max_ahead = self.spec.settings.source.max_ahead.micros();
        Unit {
            tasks: tasks.drain(..count).collect(),
            only: only.cloned(),
            stored: stored.map(|(item, table)| (item.into(), table.schema.clone())).collect(),
            latest: self.started.saturating_add(max_ahead),
            next_id_block: state.next_id_block,
        }
    }

    fn execute_unit(&self, inbox: &Inbox, unit: &Unit) -> Result<Vec<Loaded>> {
        let Self { spec, lake, progress, explain, .. } = self;
        let context = Context { spec, lake, inbox, progress, explain: explain.as_ref() };
        lake.start_clock();
        let loading = Instant::now();
        let loaded = self.executor.load(unit, &context)?;
        tracing::debug!(loading_seconds = loading.elapsed().as_secs_f64(), "loaded a unit");
        for (table, written) in loaded.iter().flat_map(|loaded| &loaded.tables) {
            lake.keep_track(table, &written.files);
        }
        Ok(loaded)
    }
}
