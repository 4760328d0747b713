//! Computes targets on other machines. Those read the same step, and report what they read, so that
//! the commit can check for conflicts as if this process had read it.

use ranlake_base::{RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Lake, Reads};
use ranlake_ledger::State;
use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::runner::{Attempt, TargetRunner, TargetTask};
use super::target::Target;

/// A cluster that can compute targets.
pub trait Remote: Sync {
    /// Divides the tasks among calls of [`RoundContext::run_tasks`], and returns all their results.
    fn compute(
        &self,
        spec: &CompiledSpec,
        lake: &Lake,
        context: RoundContext,
        remote_tasks: Vec<RemoteTask>,
    ) -> Result<Vec<RemoteResults>>;
}

/// What all the remote tasks of a round share.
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
        remote_tasks: Vec<RemoteTask>,
    ) -> Result<RemoteResults> {
        let (targets, snapshot) = (Target::all(spec, &self.state), lake.snapshot_of(self.state));
        let task = |(name, due)| Some((targets.iter().find(|target| target.name() == name)?, due));
        let runner =
            TargetRunner { spec, lake, snapshot: &snapshot, backlog: &self.backlog, now: self.now };
        let attempts = runner.attempt_all(remote_tasks.into_iter().filter_map(task).collect())?;
        Ok(RemoteResults { attempts, reads: snapshot.reads() })
    }
}

impl TargetRunner<'_> {
    /// As [`TargetRunner::attempt_all`], but targets that read items go to `remote`. The others are
    /// too small to be worth sending.
    pub fn attempt_with(
        &self,
        remote: &dyn Remote,
        tasks: Vec<TargetTask>,
    ) -> Result<Vec<Attempt>> {
        let (remote_part, local_part): (Vec<_>, _) =
            tasks.into_iter().partition(|task| task.0.reads_items());
        let mut attempts = self.attempt_all(local_part)?;
        if remote_part.is_empty() {
            return Ok(attempts);
        }
        let state = State::clone(&self.snapshot.state);
        let context = RoundContext { state, backlog: self.backlog.clone(), now: self.now };
        let remote_tasks =
            remote_part.into_iter().map(|(target, due)| (target.name(), due)).collect();
        self.lake.start_clock();
        for results in remote.compute(self.spec, self.lake, context, remote_tasks)? {
            self.snapshot.rely_on_reads(results.reads);
            results.attempts.iter().for_each(|attempt| attempt.keep_track(self.lake));
            attempts.extend(results.attempts);
        }
        Ok(attempts)
    }
}
