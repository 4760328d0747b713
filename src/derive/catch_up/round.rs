//! One step of catching up, which computes a bounded part of each target of one stage.

use ranlake_base::Result;
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Draft, Edit, Snapshot};
use ranlake_ledger::TableRow;

use super::backlog::{Backlog, Failures};
use super::remote::Remote;
use super::runner::{Attempt, TargetOutput, TargetRunner, TargetTask, TargetUpdate};
use super::target::{ALERT, Stage, Target};
use crate::alerts::{Episode, EpisodeChanges};
use crate::reporting::Completeness;
use crate::rollup::stored;
use crate::rollup::stored::Replacement;

pub struct Round<'a> {
    pub spec: &'a CompiledSpec,
    pub remote: Option<&'a dyn Remote>,
    pub now: i64,
    /// The round runs the first stage after this one that has work due.
    pub after: Option<Stage>,
    /// The targets that have failed earlier in this command. They are not tried again.
    pub failures: &'a Failures,
}

#[derive(Default)]
pub struct RoundOutcome {
    /// The stage that ran, or `None` if nothing was due.
    pub stage: Option<Stage>,
    pub changed_alerts: bool,
    pub failures: Failures,
}

impl Round<'_> {
    pub fn run(&self, draft: &mut Draft) -> Result<RoundOutcome> {
        let (spec, lake, snapshot) = (self.spec, draft.lake, draft.snapshot.clone());
        if snapshot.state.owner.is_none() {
            return Ok(RoundOutcome::default());
        }
        snapshot.state.check_fit(spec)?;
        let targets = Target::all(spec, &snapshot.state);
        let mut backlog = Backlog::read(&snapshot)?;
        let episodes = withdraw_dropped_alerts(&snapshot, &backlog.drop_all_but(&targets))?;
        backlog.take_changes(spec, &snapshot, &targets)?;

        let tasks = self.plan(&snapshot, &backlog, &targets)?;
        let stage = tasks.first().map(|(target, _)| target.stage());

        let runner =
            TargetRunner { spec, lake, snapshot: &snapshot, backlog: &backlog, now: self.now };
        let attempts = match self.remote {
            Some(remote) => runner.attempt_with(remote, tasks)?,
            None => runner.attempt_all(tasks)?,
        };

        let mut step = RoundResults { draft, backlog, episodes, replacements: Vec::new() };
        let mut failures = Failures::new();
        for Attempt { target: name, times, done } in attempts {
            let Some(target) = targets.iter().find(|target| target.name() == name) else {
                continue;
            };
            match done {
                Ok(done) => step.add(target, done, &targets)?,
                Err(error) => {
                    failures.insert(name, step.backlog.progress_mut(target).fail(&times, &error));
                }
            }
        }
        let changed_alerts = !step.episodes.is_empty();
        step.store(spec, &targets)?;
        Ok(RoundOutcome { stage, changed_alerts, failures })
    }

    fn plan<'a>(
        &self,
        snapshot: &Snapshot,
        backlog: &Backlog,
        targets: &'a [Target<'a>],
    ) -> Result<Vec<TargetTask<'a>>> {
        let mut tasks = Vec::new();
        for target in targets {
            if Some(target.stage()) > self.after && !self.failures.contains_key(&target.name()) {
                tasks.push((target, backlog.due(snapshot, target, targets)?));
            }
        }
        tasks.retain(|(_, due)| !due.is_empty());
        let first = tasks.iter().map(|(target, _)| target.stage()).min();
        tasks.retain(|(target, _)| Some(target.stage()) == first);
        Ok(tasks)
    }
}

/// Collects the results of a round for its step. A step may edit each table only once, and all
/// alerts share one table, so their changes are stored together.
struct RoundResults<'a, 'lake> {
    draft: &'a mut Draft<'lake>,
    backlog: Backlog,
    episodes: EpisodeChanges,
    replacements: Vec<Replacement>,
}

impl RoundResults<'_, '_> {
    fn add(&mut self, target: &Target, done: TargetUpdate, targets: &[Target]) -> Result<()> {
        let progress = self.backlog.progress_mut(target);
        progress.finish(&done.times);
        progress.add(&done.more);
        let mut changed = done.times;
        match done.output {
            TargetOutput::Rollup { rows, long_days, checkpoint } => {
                progress.checkpoint = checkpoint;
                progress.long_days = progress.long_days.difference(&changed).union(&long_days);
                self.replacements.push(rows);
            }
            TargetOutput::Retype(schema) => {
                self.draft.define(&target.name(), schema);
                self.draft.edit(vec![(target.name(), Edit::Recast)])?;
            }
            TargetOutput::Reports(reports) => {
                (changed, self.backlog.reporting) = reports.store(self.draft)?;
            }
            TargetOutput::Inventory(tables) => tables.store(self.draft)?,
            TargetOutput::Episodes(episodes) => self.episodes.extend(episodes),
            TargetOutput::Silences { episodes, overdue } => {
                self.episodes.extend(episodes);
                self.backlog.overdue = overdue;
            }
        }
        for reader in targets.iter().filter(|other| other.reads(target)) {
            let affected = reader.affected(&self.draft.snapshot, &changed)?;
            self.backlog.progress_mut(reader).add(&affected);
        }
        Ok(())
    }

    fn store(self, spec: &CompiledSpec, targets: &[Target]) -> Result<()> {
        stored::replace(self.replacements, self.draft)?;
        self.episodes.store(self.draft)?;
        self.draft.declare(Completeness::TABLE, &Completeness::schema());
        self.backlog.write(spec, targets, &mut self.draft.state)
    }
}

/// Removes the open episodes of alerts that the spec no longer has, since nothing would end them.
fn withdraw_dropped_alerts(snapshot: &Snapshot, dropped: &[String]) -> Result<EpisodeChanges> {
    let alerts: Vec<_> = dropped.iter().filter_map(|name| name.strip_prefix(ALERT)).collect();
    if alerts.is_empty() {
        return Ok(EpisodeChanges::default());
    }
    let is_dropped = |episode: &Episode| alerts.contains(&episode.alert.as_str());
    Ok(EpisodeChanges {
        removed: Episode::since(snapshot, i64::MAX, is_dropped)?,
        added: Vec::new(),
    })
}
