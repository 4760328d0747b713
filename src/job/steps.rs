//! Loads archives and commits them, in steps of bounded size.

use std::collections::BTreeSet;
use std::time::Instant;

use ranlake_base::{Error, Result};
use ranlake_derive::times;
use ranlake_inbox::Inboxes;
use ranlake_ledger::State;

use super::commit;
use super::cursors::Cursors;
use super::load::{LoadContext, LoadTask, Loaded, Unit};
use super::running::Job;

const STEP_BYTES: u64 = 4 << 30;

impl Job<'_> {
    /// Loads and commits `tasks`, and returns those that are left to a later run. If `only` is set,
    /// only those items are loaded. `cursors` are stored in the last step.
    pub(super) fn load_all(
        &mut self,
        inboxes: &Inboxes,
        state: &State,
        mut tasks: Vec<LoadTask>,
        only: Option<&BTreeSet<String>>,
        cursors: &Cursors,
    ) -> Result<Vec<LoadTask>> {
        self.progress.inc_length(tasks.iter().map(LoadTask::size).sum());
        let (mut state, mut left) = (state.clone(), Vec::new());
        while !tasks.is_empty() {
            let unit = self.plan_unit(&state, &mut tasks, only);
            let loaded = self.execute_unit(inboxes, &unit)?;
            let committing = Instant::now();
            let (step, after) = self.lake.write(|draft| {
                self.adopt_spec(draft)?;
                draft.verifies_all_tables = true;
                draft.cuts.clone_from(&self.later_batches);
                let step = commit::draft_load(self, draft, &unit, &loaded)?;
                if tasks.is_empty() && step.unread.is_empty() {
                    cursors.store(
                        draft,
                        inboxes,
                        &Vec::from_iter(left.iter().chain(step.left_for_later())),
                        self.started,
                    );
                }
                Ok((step, draft.state.clone()))
            })?;
            tracing::debug!(seconds = committing.elapsed().as_secs_f64(), "committed a unit");
            state = after;
            let hours =
                loaded.iter().flat_map(|loaded| loaded.hours.values()).flat_map(|item| item.keys());
            self.hours_loaded = self.hours_loaded.union(&hours.copied().map(times::hour).collect());
            left.extend(step.left_for_later().cloned());
            for (task, cause) in step.unreachable {
                let inbox =
                    task.delivery().map(|delivery| inboxes.for_delivery(delivery).name.clone());
                self.outages.insert(inbox.unwrap_or_default(), Error::TryAgain(cause));
            }
            self.summary.add(step.summary);
            self.postponed.extend(step.postponed.iter().filter_map(LoadTask::delivery).cloned());
            tasks.splice(..0, step.unread);
        }
        Ok(left)
    }

    /// Removes as many tasks from the front of `tasks` as one step may load.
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
        }
    }

    fn execute_unit(&self, inboxes: &Inboxes, unit: &Unit) -> Result<Vec<Loaded>> {
        let Self { spec, lake, progress, explain, .. } = self;
        let context = LoadContext { spec, lake, inboxes, progress, explain: explain.as_ref() };
        lake.start_clock();
        let loading = Instant::now();
        let loaded = self.executor.load(unit, &context)?;
        tracing::debug!(loading_seconds = loading.elapsed().as_secs_f64(), "loaded a unit");
        for (table, written) in loaded.iter().flat_map(|loaded| &loaded.tables) {
            lake.track_new_files(table, &written.files);
        }
        Ok(loaded)
    }
}
