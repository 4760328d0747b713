//! The order in which each command does things. The command line and the proofs both call these.

use std::time::Duration;

use ranlake_base::runtime::stop_if_asked;
use ranlake_base::{Error, Result};
use ranlake_derive::{CatchUp, LakeReader, Receiver, warnings};
use ranlake_inbox::Inboxes;

use super::intake::TopicExtent;
use super::maintain::MaintenanceSummary;
use super::reprocess::ReprocessRequest;
use super::running::Job;

impl Job<'_> {
    pub fn run(&mut self, inboxes: &Inboxes, receivers: &mut [Receiver]) -> Result<()> {
        let loaded = self.load_new(inboxes, TopicExtent::ToTheEnd, &mut |_| true);
        self.finish_run(loaded.map(drop), receivers).and_then(|()| self.check_outages())
    }

    /// A dry run counts, as `loaded`, the files that it would read.
    pub fn reprocess(&mut self, inboxes: &Inboxes, request: &ReprocessRequest) -> Result<()> {
        let loaded = self.load_again(inboxes, request);
        if request.dry_run {
            self.summary.decide_outcome(self.spec.settings.quality.max_rejected, false);
            return loaded;
        }
        self.finish_run(loaded, &mut [])
    }

    pub fn maintain(&mut self, dry_run: bool) -> Result<MaintenanceSummary> {
        self.lake.existing_state()?.check_fit(self.spec)?;
        if dry_run {
            return self.dry_run_maintenance();
        }
        self.lake.write(|draft| draft.verify_tables().and_then(|()| self.adopt_spec(draft)))?;
        // Only days that have reached the roll-ups expire.
        self.catch_up(&mut [], Duration::MAX)?;
        let upkeep = self.run_maintenance()?;
        self.record_run(false).map(|()| upkeep)
    }

    /// Follows a load with roll-ups and alerts, and records the run.
    pub(super) fn finish_run(
        &mut self,
        loaded: Result<()>,
        receivers: &mut [Receiver],
    ) -> Result<()> {
        self.progress.finish_and_clear();
        match loaded {
            Ok(()) => {
                self.catch_up(receivers, self.time_for_older_work)?;
                // They are advice, so failing to find them fails no run.
                let doubts = self
                    .warnings()
                    .inspect_err(|error| tracing::debug!("no doubts were looked for: {error}"));
                self.summary.warnings = doubts.unwrap_or_default();
                self.summary.warnings.iter().for_each(|doubt| tracing::warn!("{doubt}"));
                self.record_run(false).and_then(|()| self.store_inbox_health())
            }
            Err(error @ Error::Failed(_)) => {
                // Whatever failed the load may fail this too, and is the better thing to report.
                _ = self.record_run(true);
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    fn warnings(&self) -> Result<Vec<String>> {
        let may_stop = self.spec.is_named()
            && !self.spec.analysis.kpis.is_empty()
            && !self.hours_loaded.is_empty();
        if !may_stop && self.spec.analysis.inventories().next().is_none() {
            return Ok(Vec::new());
        }
        let reader = LakeReader::new(self.lake)?;
        let mut doubts = warnings::inventory_warnings(self.spec, &reader)?;
        if may_stop {
            doubts.extend(warnings::stopped_counters(self.spec, &reader, &self.hours_loaded)?);
        }
        Ok(doubts)
    }

    /// A failure here undoes no load, so it is only a warning.
    pub(super) fn catch_up(&self, receivers: &mut [Receiver], time: Duration) -> Result<()> {
        let (spec, lake, remote) = (self.spec, self.lake, self.executor.remote());
        if let Err(error) =
            (CatchUp { spec, lake, remote, now: (self.clock)() }).run(receivers, time)
        {
            stop_if_asked()?;
            tracing::warn!("the analysis is behind: {error}");
        }
        Ok(())
    }
}
