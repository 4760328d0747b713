//! Keeps roll-ups, completeness and alerts in line with the item tables, by following `changes`.
//!
//! Each roll-up table and each alert is a [`Target`](target::Target). The hours that the targets
//! have yet to compute are the backlog, a note in the lake. It is committed in the same step as the
//! computed rows, so a killed process loses nothing, and any later command carries on.
//!
//! A [`Round`] is one step. It computes the newest pending part of each target of one [`Stage`]. A
//! pass gives each stage one round, so that one target's long history keeps no other waiting.

mod backlog;
mod remote;
mod round;
mod runner;
mod target;

use std::time::{Duration, Instant};

use backlog::Failures;
pub use backlog::{BacklogSummary, horizon, not_rolled_up, stale_rollups};
use itertools::Itertools;
use ranlake_base::runtime::stop_if_asked;
use ranlake_base::{Error, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::Lake;
pub use remote::{Remote, RemoteResults, RemoteTask, RoundContext};
use round::Round;
use target::Stage;

use super::alerts::Receiver;

/// How long a command may spend on older hours: the setting `lake.catch_up`, or five minutes.
pub fn time_for_older_work(spec: &CompiledSpec) -> Duration {
    spec.settings.lake.catch_up.map_or(Duration::from_secs(300), |span| span.0)
}

/// Works off the backlog of one lake.
#[derive(Clone, Copy)]
pub struct CatchUp<'a> {
    pub spec: &'a CompiledSpec,
    pub lake: &'a Lake,
    pub remote: Option<&'a dyn Remote>,
    pub now: i64,
}

impl CatchUp<'_> {
    /// Computes the newest hours, and then starts passes over older ones until `time` is up.
    ///
    /// A target that fails holds back only the targets that read it. It is named in the error,
    /// which is returned once all other work is done.
    pub fn run(self, receivers: &mut [Receiver], time: Duration) -> Result<()> {
        let mut passes = Passes { catch_up: self, failures: Failures::new() };
        let worked = passes.newest_then_older(receivers, time);
        stop_if_asked()?;
        // Alertmanager must be reminded of what is firing, even if nothing could be computed.
        worked.and(passes.announce(receivers))?;
        if passes.failures.is_empty() {
            return Ok(());
        }
        let mut failures =
            passes.failures.iter().map(|(name, error)| format!("{name} fails: {error}"));
        Err(Error::Failed(failures.join("; ")))
    }
}

struct Passes<'a> {
    catch_up: CatchUp<'a>,
    failures: Failures,
}

impl Passes<'_> {
    fn newest_then_older(&mut self, receivers: &mut [Receiver], time: Duration) -> Result<()> {
        let mut has_worked = self.pass(receivers)?;
        let started = Instant::now();
        while has_worked && started.elapsed() < time {
            // Each older pass may move the start of an episode again, so receivers are told only at
            // the end.
            has_worked = self.pass(&mut [])?;
        }
        Ok(())
    }

    /// Runs one round for each stage that has work due, and returns whether any had.
    fn pass(&mut self, receivers: &mut [Receiver]) -> Result<bool> {
        let mut after = None;
        while after < Some(Stage::LAST) {
            let CatchUp { spec, lake, remote, now } = self.catch_up;
            let round = Round { spec, remote, now, after, failures: &self.failures };
            let outcome = lake.write(|draft| round.run(draft))?;
            self.failures.extend(outcome.failures);
            if outcome.changed_alerts {
                self.announce(receivers)?;
            }
            let Some(stage) = outcome.stage else { break };
            after = Some(stage);
        }
        Ok(after.is_some())
    }

    fn announce(&self, receivers: &mut [Receiver]) -> Result<()> {
        if receivers.is_empty() {
            return Ok(());
        }
        let snapshot = self.catch_up.lake.latest()?;
        receivers
            .iter_mut()
            .try_for_each(|receiver| receiver.announce(&snapshot, self.catch_up.now))
    }
}
