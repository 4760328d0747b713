//! The order in which each command does things. The command line and the proofs both call these.

use std::time::Duration;

use ranlake_base::runtime::stop_if_asked;
use ranlake_base::{Error, Result};
use ranlake_derive::{CatchUp, LakeReader, Receiver, doubts};
use ranlake_inbox::Inboxes;

use super::intake::Reach;
use super::maintain::Upkeep;
use super::reprocess::Request;
use super::running::Job;

impl Job<'_> {
    pub fn run(&mut self, inboxes: &Inboxes, receivers: &mut [Receiver]) -> Result<()> {
        let loaded = self.load_new(inboxes, Reach::ItsEnd, &mut |_| true);
        self.conclude(loaded.map(drop), receivers).and_then(|()| self.check_outages())
    }

    /// A dry run counts, as `loaded`, the files that it would read.
    pub fn reprocess(&mut self, inboxes: &Inboxes, request: &Request) -> Result<()> {
        let loaded = self.load_again(inboxes, request);
        if request.dry_run {
            self.summary.conclude(self.spec.settings.quality.max_rejected, false);
            return loaded;
        }
        self.conclude(loaded, &mut [])
    }

    pub fn maintain(&mut self, dry_run: bool) -> Result<Upkeep> {
        self.lake.existing()?.check_fit(self.spec)?;
        if dry_run {
            return self.rehearse_upkeep();
        }
        self.lake.write(|draft| draft.verify_tables().and_then(|()| self.adopt(draft)))?;
        // Only days that have reached the roll-ups expire.
        self.derive(&mut [], Duration::MAX)?;
        let upkeep = self.do_upkeep()?;
        self.record(false).map(|()| upkeep)
    }

    /// Follows a load with roll-ups and alerts, and records the run.
    pub(super) fn conclude(
        &mut self,
        loaded: Result<()>,
        receivers: &mut [Receiver],
    ) -> Result<()> {
        self.progress.finish_and_clear();
        match loaded {
            Ok(()) => {
                self.derive(receivers, self.time_for_older_work)?;
                // They are advice, so failing to find them fails no run.
                let doubts = self
                    .doubts()
                    .inspect_err(|error| tracing::debug!("no doubts were looked for: {error}"));
                self.summary.warnings = doubts.unwrap_or_default();
                self.summary.warnings.iter().for_each(|doubt| tracing::warn!("{doubt}"));
                self.record(false).and_then(|()| self.report_inboxes())
            }
            Err(error @ Error::Failed(_)) => {
                // Whatever failed the load may fail this too, and is the better thing to report.
                _ = self.record(true);
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    fn doubts(&self) -> Result<Vec<String>> {
        let may_stop = self.spec.is_named()
            && !self.spec.analysis.kpis.is_empty()
            && !self.hours_loaded.is_empty();
        if !may_stop && self.spec.analysis.inventories().next().is_none() {
            return Ok(Vec::new());
        }
        let reader = LakeReader::of(self.lake)?;
        let mut doubts = doubts::of_lists(self.spec, &reader)?;
        if may_stop {
            doubts.extend(doubts::stopped_counters(self.spec, &reader, &self.hours_loaded)?);
        }
        Ok(doubts)
    }

    /// A failure here undoes no load, so it is only a warning.
    pub(super) fn derive(&self, receivers: &mut [Receiver], time: Duration) -> Result<()> {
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
