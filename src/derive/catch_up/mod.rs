//! Keeps the derived tables in line with the item tables and the spec.
//!
//! The hours that each [`Derived`](crate::derived::Derived) table has yet to compute are the
//! backlog, a note in the lake. It is committed in the same step as the computed rows, so a killed
//! process loses nothing, and any later command carries on.
//!
//! A [`Round`] is one step. It adds what is `stale` to the backlog, and has `compute` work off the
//! newest part for each table of one [`Stage`]. A pass gives each stage one round, so that one
//! table's long history keeps no other waiting.

mod compute;
mod expiry;
mod lost;
mod round;
mod stale;

use std::time::{Duration, Instant};

pub use compute::{Attempt, Task, Tasks, compute_tasks};
pub use expiry::note_expiry;
use itertools::Itertools;
pub use lost::note_losses;
use ranlake_base::runtime::stop_if_asked;
use ranlake_base::{Error, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Draft, Lake};
use round::{Failures, Round};
pub use stale::{BacklogSummary, not_rolled_up, stale_rollups};

use crate::alerts::Receiver;
use crate::derived::Stage;

/// How long a command may spend on older hours: the setting `lake.catch_up`, or five minutes.
pub fn time_for_older_work(spec: &CompiledSpec) -> Duration {
    spec.settings.lake.catch_up.map_or(Duration::from_secs(300), |span| span.0)
}

/// Computes the tasks of a round, in this process or elsewhere.
type Execute<'a> = &'a dyn Fn(&mut Draft, Tasks) -> Result<Vec<Attempt>>;

/// Works off the backlog of one lake.
pub struct CatchUp<'a> {
    pub spec: &'a CompiledSpec,
    pub lake: &'a Lake,
    pub execute: Execute<'a>,
    pub now: i64,
}

impl CatchUp<'_> {
    /// Computes the newest hours, and then starts passes over older ones until `time` is up.
    ///
    /// A table that fails holds back only the tables that read it. It is named in the error, which
    /// is returned once all other work is done.
    pub fn run(&self, receivers: &mut [Receiver], time: Duration) -> Result<()> {
        let mut failures = Failures::new();
        let worked = self.pass(receivers, &mut failures).and_then(|mut has_more| {
            let started = Instant::now();
            // Each older pass may move the start of an episode again, so receivers are told only at
            // the end.
            while has_more && started.elapsed() < time {
                has_more = self.pass(&mut [], &mut failures)?;
            }
            Ok(())
        });
        stop_if_asked()?;
        // Alertmanager must be reminded of what is firing, even if nothing could be computed.
        worked.and(self.announce(receivers))?;
        if let Some(damage) = failures.values().find(|error| matches!(error, Error::Damaged(_))) {
            return Err(damage.clone());
        }
        let message =
            failures.iter().map(|(name, error)| format!("{name} fails: {error}")).join("; ");
        if failures.is_empty() { Ok(()) } else { Err(Error::Failed(message)) }
    }

    /// Runs one round for each stage that has work due, and returns whether more may be due.
    fn pass(&self, receivers: &mut [Receiver], failures: &mut Failures) -> Result<bool> {
        let mut after = None;
        while after < Some(Stage::Mutes) {
            let outcome =
                self.lake.write(|draft| Round { catch_up: self, after, failures }.run(draft))?;
            failures.extend(outcome.failures);
            if outcome.has_news {
                self.announce(receivers)?;
            }
            let Some(stage) = outcome.stage else { return Ok(outcome.has_earlier_work) };
            after = Some(stage);
        }
        Ok(true)
    }

    fn announce(&self, receivers: &mut [Receiver]) -> Result<()> {
        if receivers.is_empty() {
            return Ok(());
        }
        let snapshot = self.lake.latest()?;
        receivers.iter_mut().try_for_each(|receiver| receiver.announce(&snapshot, self.now))
    }
}
