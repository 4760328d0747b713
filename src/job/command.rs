//! The order in which each command does things. The command line and `tests/proofs` call these.

use std::time::Duration;

use ranlake_base::runtime::{map_in_parallel, stop_if_asked};
use ranlake_base::{Error, RangeSet, Result};
use ranlake_derive::{CatchUp, LakeReader, Receiver, Tasks, warnings};
use ranlake_formula::CompiledSpec;
use ranlake_inbox::Inboxes;
use ranlake_lake::{Draft, SAVED_LISTINGS, Sweep};

use super::intake::TopicExtent;
use super::maintain::MaintenanceSummary;
use super::reprocess::ReprocessRequest;
use super::running::Job;

impl Job<'_> {
    pub fn run(&mut self, inboxes: &Inboxes, receivers: &mut [Receiver]) -> Result<()> {
        let loaded = self.load_new(inboxes, TopicExtent::ToTheEnd, &mut |_| true);
        self.finish_run(loaded.map(drop), receivers).and_then(|()| self.check_outages())
    }

    /// A dry run writes nothing, and counts the files that it would read as `loaded`.
    pub fn reprocess(&mut self, inboxes: &Inboxes, request: &ReprocessRequest) -> Result<()> {
        let loaded = self.load_again(inboxes, request);
        if request.dry_run {
            self.summary.decide_outcome(self.spec.settings.quality.max_rejected, false);
            return loaded;
        }
        self.finish_run(loaded, &mut [])
    }

    pub fn repair(&mut self, inboxes: &Inboxes, receivers: &mut [Receiver]) -> Result<()> {
        if let Ok(state) = self.lake.read_state() {
            state.check_fit(self.spec)?;
        }
        self.summary.damage = self.lake.salvage()?;
        self.lake.storage.delete(SAVED_LISTINGS)?;
        self.summary.damage.iter().for_each(|fault| tracing::warn!("{fault}"));
        self.make_up_for_losses(inboxes)?;
        self.run(inboxes, receivers)
    }

    pub fn maintain(&mut self, dry_run: bool) -> Result<MaintenanceSummary> {
        self.lake.existing_state()?.check_fit(self.spec)?;
        if dry_run {
            return self.dry_run_maintenance();
        }
        // Deleting comes before any write, so that it can make room on a full disk.
        let swept = self.lake.sweep(&self.lake.head()?, Sweep::DataFiles)?;
        self.lake.write(|draft| draft.verify_tables().and_then(|()| self.adopt_spec(draft)))?;
        // A day expires only once it is rolled up, so bring the roll-ups up to date first.
        self.catch_up(&mut [], Duration::MAX)?;
        let summary = self.run_maintenance(swept)?;
        self.record_run(false).map(|()| summary)
    }

    /// After a load, brings the roll-ups and alerts up to date, and records the run.
    pub(super) fn finish_run(
        &mut self,
        loaded: Result<()>,
        receivers: &mut [Receiver],
    ) -> Result<()> {
        self.progress.finish_and_clear();
        match loaded.and_then(|()| self.catch_up(receivers, self.time_for_older_work)) {
            Ok(()) => {
                // Warnings are only advice, so a failure to work them out does not fail the run.
                let warnings = self
                    .warnings()
                    .inspect_err(|error| tracing::debug!("cannot work out the warnings: {error}"));
                self.summary.warnings = warnings.unwrap_or_default();
                self.summary.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
                self.record_run(false).and_then(|()| self.store_inbox_health())
            }
            Err(error @ (Error::Failed(_) | Error::Damaged(_))) => {
                // The cause of the load's error may fail this too. Report the first error.
                _ = self.record_run(true);
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    /// Looks for site lists that do not match the files, and for counters that are lacking.
    /// Both take queries, which a run skips if it has neither new rows nor a new spec.
    fn warnings(&self) -> Result<Vec<String>> {
        let (analysis, has_loaded) = (&self.spec.analysis, !self.hours_loaded.is_empty());
        let checks_lists = analysis.inventories().next().is_some()
            && (has_loaded || self.spec_differs_from_last_run()?);
        let checks_counters = has_loaded && self.spec.is_named() && !analysis.kpis.is_empty();
        let (spec, lake, hours) = (self.spec, self.lake, &self.hours_loaded);
        let lists = |spec: &_, reader: &_, _: &_| warnings::inventory_warnings(spec, reader);
        let mut checks: Vec<fn(&CompiledSpec, &LakeReader, &RangeSet) -> _> = Vec::new();
        if checks_lists {
            checks.push(lists);
        }
        if checks_counters {
            checks.push(warnings::stopped_counters);
            checks.push(warnings::sample_warnings);
        }
        let memory = lake.options.memory;
        let found = map_in_parallel(memory.threads(), checks, |check| {
            check(spec, &LakeReader::new(lake)?, hours)
        })?;
        Ok(found.concat())
    }

    fn spec_differs_from_last_run(&self) -> Result<bool> {
        Ok(self.lake.head()?.notes.last_run.is_none_or(|run| run.spec_hash != self.spec.hash))
    }

    /// Brings the roll-ups and alerts up to date, spending about `time` on older hours. The loaded
    /// rows stay if this fails, so a failure is only a warning, unless the lake is damaged.
    pub(super) fn catch_up(&self, receivers: &mut [Receiver], time: Duration) -> Result<()> {
        let execute = &|draft: &mut Draft, tasks: Tasks| self.executor.derive(draft, tasks);
        let catch_up = CatchUp { spec: self.spec, lake: self.lake, execute, now: (self.clock)() };
        match catch_up.run(receivers, time) {
            Ok(()) => Ok(()),
            Err(damage @ Error::Damaged(_)) => Err(damage),
            Err(error) => {
                stop_if_asked().map(|()| tracing::warn!("the analysis is behind: {error}"))
            }
        }
    }
}
