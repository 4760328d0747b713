//! Has other machines compute targets. They read the same step, and say what they read, so that
//! the commit can check it as if it had been read here.

use ranlake_base::{RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Lake, Reads};
use ranlake_ledger::State;
use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::runner::{Attempt, TargetRunner, TargetTask};
use super::target::Target;

pub trait Remote: Sync {
    /// Calls [`RoundContext::carry_out`] for some of the errands at a time, until each has had its turn.
    fn compute(
        &self,
        spec: &CompiledSpec,
        lake: &Lake,
        briefing: RoundContext,
        errands: Vec<RemoteTask>,
    ) -> Result<Vec<RemoteResults>>;
}

/// What all errands of a round share.
#[derive(Serialize, Deserialize)]
pub struct RoundContext {
    state: State,
    backlog: Backlog,
    now: i64,
}

/// A target's name, and the times that are due.
pub type RemoteTask = (String, RangeSet);

#[derive(Serialize, Deserialize)]
pub struct RemoteResults {
    attempts: Vec<Attempt>,
    reads: Reads,
}

impl RoundContext {
    pub fn run_tasks(
        self,
        spec: &CompiledSpec,
        lake: &Lake,
        errands: Vec<RemoteTask>,
    ) -> Result<RemoteResults> {
        let (targets, snapshot) = (Target::all(spec, &self.state), lake.snapshot_of(self.state));
        let task = |(name, due)| Some((targets.iter().find(|target| target.name() == name)?, due));
        let work =
            TargetRunner { spec, lake, snapshot: &snapshot, backlog: &self.backlog, now: self.now };
        let attempts = work.attempt_all(errands.into_iter().filter_map(task).collect())?;
        Ok(RemoteResults { attempts, reads: snapshot.reads() })
    }
}

impl TargetRunner<'_> {
    /// As [`TargetRunner::attempt_all`], but on other machines where that repays the trip.
    pub fn attempt_with(
        &self,
        remote: &dyn Remote,
        tasks: Vec<TargetTask>,
    ) -> Result<Vec<Attempt>> {
        let (far, near): (Vec<_>, _) = tasks.into_iter().partition(|task| task.0.reads_items());
        let mut attempts = self.attempt_all(near)?;
        if far.is_empty() {
            return Ok(attempts);
        }
        let state = State::clone(&self.snapshot.state);
        let briefing = RoundContext { state, backlog: self.backlog.clone(), now: self.now };
        let errands = far.into_iter().map(|(target, due)| (target.name(), due)).collect();
        self.lake.start_clock();
        for computed in remote.compute(self.spec, self.lake, briefing, errands)? {
            self.snapshot.rely_on_reads(computed.reads);
            computed.attempts.iter().for_each(|attempt| attempt.keep_track(self.lake));
            attempts.extend(computed.attempts);
        }
        Ok(attempts)
    }
}
