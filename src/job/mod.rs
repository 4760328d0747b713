//! The jobs that write item tables: `run`, `reprocess` and `maintain`.
//!
//! Two operations serve them all: [`load`] some archives, which only writes files that no table
//! names yet, and *settle* the outcome, which chooses winners, retracts losers and commits.

mod census;
#[cfg(feature = "cluster")]
pub mod cluster;
mod load;
mod maintain;
mod pending;
mod reprocess;
mod settle;
mod summary;
pub mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use indicatif::ProgressBar;
pub use load::{Context, Loader, Local};
use load::{Source, Unit};
pub use maintain::Upkeep;
pub use reprocess::Request;
pub use summary::{Outcome, Summary};

use crate::error::Result;
use crate::lake::ledger::{ArchiveRow, ChangeRow, Entry, FileRow, RawRow, RunRow};
use crate::lake::{Delivery, Draft, Inbox, Lake, Owner, Row, State, item_table};
use crate::rules::Explain;
use crate::spec::Spec;

/// One run of a command.
pub struct Job<'a> {
    pub spec: &'a Spec,
    pub lake: &'a Lake,
    pub loader: &'a dyn Loader,
    pub summary: Summary,
    pub progress: ProgressBar,
    pub explain: Option<Mutex<Explain>>,
    /// If set, archives that are cut short and were modified after it are left for later.
    pub patient_since: Option<i64>,
    /// Archives that got no verdict, since they seemed to be still arriving.
    pub postponed: Vec<Delivery>,
    pub command: &'static str,
    started: i64,
}

impl<'a> Job<'a> {
    /// `now` is the job's only reading of the clock, but for the time at which it ends.
    pub fn new(command: &'static str, spec: &'a Spec, lake: &'a Lake, now: i64) -> Self {
        let summary = Summary::new(uuid::Uuid::now_v7().to_string());
        let (progress, explain, patient_since, postponed) =
            (ProgressBar::hidden(), None, None, Vec::new());
        Self {
            spec,
            lake,
            loader: &Local,
            summary,
            progress,
            explain,
            patient_since,
            postponed,
            command,
            started: now,
        }
    }

    /// Loads whatever is new or changed in the inbox, and `is_ready`. Says whether anything was.
    pub fn run(
        &mut self,
        inbox: &Inbox,
        is_ready: &mut dyn FnMut(&Delivery) -> bool,
    ) -> Result<bool> {
        let mut listing = inbox.list(&self.spec.settings.source, &self.lake.storage)?;
        listing.deliveries.retain(is_ready);
        self.summary.archives.ignored = listing.ignored;
        self.summary.unreadable = listing.unreadable;
        let (state, pending) = self.lake.write(|draft| {
            draft.state.check_fit(self.spec)?;
            let pending = pending::find(draft, &listing.deliveries, &self.framing_hash())?;
            if !pending.sources.is_empty() {
                draft.verify_tables()?;
            }
            Ok((draft.before().clone(), pending))
        })?;
        let any = !pending.sources.is_empty();
        let left = self.load_all(inbox, state, pending.sources.clone(), None, &|_| Ok(()))?;
        pending.remember(self.lake, &left)?;
        Ok(any)
    }

    /// Loads `sources`, a bounded step at a time, and returns those that got no verdict.
    /// `with_last` adds to the last step.
    fn load_all(
        &mut self,
        inbox: &Inbox,
        mut state: State,
        mut sources: Vec<Source>,
        only: Option<&BTreeSet<String>>,
        with_last: &dyn Fn(&mut Draft) -> Result<()>,
    ) -> Result<Vec<Source>> {
        const STEP_BYTES: u64 = 4 << 30;
        self.progress.inc_length(sources.iter().map(Source::size).sum());
        let mut left = Vec::new();
        while !sources.is_empty() {
            let bytes_before = sources
                .iter()
                .scan(0, |bytes, source| Some(std::mem::replace(bytes, *bytes + source.size())));
            let count = bytes_before.take_while(|&bytes| bytes < STEP_BYTES).count();
            let unit = self.unit(&state, sources.drain(..count).collect(), only);
            self.lake.start_clock();
            let context = Context {
                spec: self.spec,
                lake: self.lake,
                inbox,
                progress: &self.progress,
                explain: self.explain.as_ref(),
            };
            let loading = std::time::Instant::now();
            let outcomes = self.loader.load(&unit, &context)?;
            tracing::debug!(loading_seconds = loading.elapsed().as_secs_f64(), "loaded a unit");
            outcomes
                .iter()
                .flat_map(|outcome| &outcome.tables)
                .for_each(|(table, written)| self.lake.keep_track(table, &written.files));

            let (settled, after) = self.lake.write(|draft| {
                self.adopt(draft)?;
                let settled = settle::settle(self, draft, &unit, &outcomes, true)?;
                if sources.is_empty() && settled.undone.is_empty() {
                    with_last(draft)?;
                }
                Ok((settled, draft.state.clone()))
            })?;
            state = after;
            self.summary.add(settled.summary);
            self.postponed.extend(settled.postponed.iter().filter_map(Source::delivery).cloned());
            left.extend(settled.postponed.into_iter().chain(settled.unreadable));
            sources.splice(..0, settled.undone);
        }
        Ok(left)
    }

    fn unit(&self, state: &State, sources: Vec<Source>, only: Option<&BTreeSet<String>>) -> Unit {
        let stored = state.items().filter(|_| self.spec.is_named());
        let max_ahead = self.spec.settings.source.max_ahead.micros();
        Unit {
            sources,
            only: only.cloned(),
            stored: stored.map(|(item, table)| (item.into(), table.schema.clone())).collect(),
            latest: self.started.saturating_add(max_ahead),
            next_id_block: state.next_id_block,
        }
    }

    /// Changes with whatever could make a rejected file sound.
    fn framing_hash(&self) -> String {
        let (memory, limits) = (self.lake.options.memory, &self.spec.settings.limits);
        let (size, count) = (memory.member_size(limits), memory.member_count(limits));
        format!("{}-{size:x}-{count:x}", self.spec.framing_hash)
    }

    /// Claims the lake for the spec, and creates or widens the tables that the spec declares.
    fn adopt(&self, draft: &mut Draft) -> Result<()> {
        draft.state.check_fit(self.spec)?;
        draft.state.owner = Some(Owner::of(self.spec));
        draft.state.spec.set(self.spec);
        for item in &self.spec.items {
            draft.declare(&item_table(&item.name), &self.spec.schema(item));
        }
        fn declare<T: Row>(draft: &mut Draft) {
            draft.declare(T::TABLE, &T::schema());
        }
        let ledger = [
            declare::<ArchiveRow>,
            declare::<FileRow>,
            declare::<Entry>,
            declare::<RunRow>,
            declare::<ChangeRow>,
        ];
        ledger
            .into_iter()
            .chain(self.spec.settings.lake.keep_raw.map(|_| declare::<RawRow> as _))
            .for_each(|declare| declare(draft));
        Ok(())
    }

    /// Adds the run to `runs`, with the versions that it leaves.
    pub fn record(&mut self, ended: i64, failed: bool) -> Result<()> {
        self.progress.finish_and_clear();
        let (summary, max_rejected) = (&mut self.summary, self.spec.settings.quality.max_rejected);
        summary.seconds = (ended - self.started) as f64 / 1e6;
        summary.conclude(max_rejected, failed);
        let summary = &self.summary;
        self.lake.write(|draft| {
            self.adopt(draft)?;
            draft.verify_tables()?;
            let mut versions: BTreeMap<_, _> = draft.versions().collect();
            versions.remove(RunRow::TABLE);
            let run = RunRow {
                run_id: summary.run_id.clone(),
                command: self.command.into(),
                started: self.started,
                ended,
                outcome: summary.outcome.to_string(),
                spec_hash: self.spec.hash.clone(),
                archives_loaded: summary.archives.loaded,
                archives_rejected: summary.archives.rejected,
                files_loaded: summary.files.loaded,
                files_rejected: summary.files.rejected,
                records_loaded: summary.records.loaded,
                records_rejected: summary.records.rejected,
                rows_loaded: summary.rows.loaded,
                rows_rejected: summary.rows.rejected,
                summary: serde_json::to_string(summary)?,
                versions: serde_json::to_string(&versions)?,
                step: draft.state.step,
            };
            draft.state.set_note(RunRow::LAST, &Some(&run))?;
            if summary.outcome != Outcome::Failed {
                draft.state.set_note(RunRow::LAST_SUCCESS, &Some(ended))?;
            }
            draft.insert(&[run])
        })
    }
}
