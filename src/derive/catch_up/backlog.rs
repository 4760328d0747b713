//! What each target has yet to compute.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use itertools::Itertools;
use ranlake_base::runtime::{cores, map_in_parallel};
use ranlake_base::{RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Filter, Snapshot};
use ranlake_ledger::{ChangeRow, State, item_table};
use ranlake_spec::HOUR;
use serde::{Deserialize, Serialize};

use super::target::{INVENTORY, Target};
use crate::reporting::Horizon;
use crate::rollup::{DayCheckpoint, Grain};
use crate::{inventory, times};

const NOTE: &str = "backlog";

/// The error of each failing target, by the target's name.
pub type Failures = BTreeMap<String, String>;

/// The note `backlog`, which is committed with each round.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Backlog {
    /// The last step whose rows of `changes` have been added to `targets`.
    cursor: u64,
    /// Each target's progress, by the target's name.
    #[serde(rename = "tasks")]
    targets: BTreeMap<String, TargetProgress>,
    pub reporting: Horizon,
    /// The last hour in which a missing station counts as silent.
    pub overdue: Option<i64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetProgress {
    /// The [`Target::definition`] that the stored results were computed with.
    definition: String,
    pub pending: RangeSet,
    /// The pending times that could not be computed. `error` is the last reason.
    failed: RangeSet,
    error: String,
    /// The days that had a period over an hour when they were rolled up.
    pub long_days: RangeSet,
    /// What the last day that was rolled up was merged from.
    #[serde(skip_serializing_if = "Option::is_none", rename = "basis")]
    pub checkpoint: Option<DayCheckpoint>,
}

impl TargetProgress {
    pub fn add(&mut self, times: &RangeSet) {
        self.pending = self.pending.union(times);
    }

    pub fn finish(&mut self, times: &RangeSet) {
        (self.pending, self.failed) =
            (self.pending.difference(times), self.failed.difference(times));
    }

    /// Records that `times` failed, and returns the error as it is stored.
    pub fn fail(&mut self, times: &RangeSet, error: &str) -> String {
        // An error may quote a value of any length, and the notes are written again with each step.
        const LONGEST: usize = 300;
        self.failed = self.failed.union(&times.intersection(&self.pending));
        self.error = error.chars().take_while(|&c| c != '\n').take(LONGEST).collect();
        self.error.clone()
    }
}

impl Backlog {
    pub fn read(snapshot: &Snapshot) -> Result<Self> {
        snapshot.note(NOTE)
    }

    /// Stores the backlog in `state`. That must be the lake after this step's roll-ups were stored,
    /// since a roll-up's definition depends on the columns of its table.
    pub fn write(
        mut self,
        spec: &CompiledSpec,
        targets: &[Target],
        state: &mut State,
    ) -> Result<()> {
        for target in targets {
            self.progress_mut(target).definition = target.definition(spec, state);
        }
        state.set_note(NOTE, &self)
    }

    pub fn progress(&self, target: &Target) -> TargetProgress {
        self.targets.get(&target.name()).cloned().unwrap_or_default()
    }

    pub fn progress_mut(&mut self, target: &Target) -> &mut TargetProgress {
        self.targets.entry(target.name()).or_default()
    }

    /// Forgets every target that is not among `targets`, and returns the names of the forgotten.
    pub fn drop_all_but(&mut self, targets: &[Target]) -> Vec<String> {
        let names: Vec<_> = targets.iter().map(Target::name).collect();
        self.targets.extract_if(.., |name, _| !names.contains(name)).map(|(name, _)| name).collect()
    }

    /// Marks times as pending: those that changed since the cursor, and those that an edit of the
    /// spec affects.
    pub fn take_changes(
        &mut self,
        spec: &CompiledSpec,
        snapshot: &Snapshot,
        targets: &[Target],
    ) -> Result<()> {
        let changes = self.changes(snapshot)?;
        let found = map_in_parallel(cores(), targets.iter().collect(), |target| {
            let read = changes.iter().filter(|(item, _)| target.reads_item(item));
            let changed: RangeSet = read.flat_map(|(_, hours)| hours.ranges()).collect();
            let redefined = self.redefined(spec, snapshot, target)?;
            Ok((target.affected(snapshot, &changed.union(&redefined))?, redefined))
        })?;
        for (target, (affected, redefined)) in targets.iter().zip(found) {
            let progress = self.progress_mut(target);
            if !redefined.is_empty() {
                (progress.failed, progress.checkpoint) = (RangeSet::default(), None);
            }
            progress.add(&affected);
        }
        self.cursor = snapshot.state.note(ChangeRow::LAST_STEP)?;
        Ok(())
    }

    /// The hours of each item that have changed since the cursor.
    fn changes(&self, snapshot: &Snapshot) -> Result<Vec<(String, RangeSet)>> {
        let last = snapshot.state.note(ChangeRow::LAST_STEP)?;
        let steps = RangeSet::from(self.cursor as i64 + 1..=last);
        if steps.is_empty() {
            return Ok(Vec::new());
        }
        let changes = snapshot.rows(&Filter::Numbers("step", &steps), |change: &ChangeRow| {
            steps.contains(change.step as i64)
        })?;
        let by_item = changes
            .into_iter()
            .map(|change| (change.item, times::hour(change.ts)))
            .into_group_map();
        Ok(by_item.into_iter().map(|(item, hours)| (item, hours.into_iter().collect())).collect())
    }

    /// The hours that `target` must compute again because it is new, or its definition has changed.
    fn redefined(
        &self,
        spec: &CompiledSpec,
        snapshot: &Snapshot,
        target: &Target,
    ) -> Result<RangeSet> {
        let Some(progress) = self.targets.get(&target.name()) else {
            return target.extent(snapshot);
        };
        if progress.definition == target.definition(spec, &snapshot.state) {
            return Ok(RangeSet::default());
        }
        let old_list_is_stored = Target::had_comparable_list(&progress.definition, spec)
            && self.progress(&Target::Inventory).pending.is_empty();
        match (target, &spec.analysis.stations) {
            (Target::Reporting, Some(stations)) if old_list_is_stored => {
                let changed = inventory::times_with_other_stations(snapshot, stations)?;
                let reported = changed.intersection(&target.extent(snapshot)?);
                Ok(times::whole_hours(&reported, spec.zone()))
            }
            // One hour is enough, since computing it also finds the hours that the new lateness
            // makes overdue.
            (Target::Silent, _) => Ok(self.reporting.newest.map(times::hour).into_iter().collect()),
            _ => target.extent(snapshot),
        }
    }

    /// The pending times that `target` computes next. Their input must be up to date. Times that
    /// have failed before are tried only when nothing else is ready, so that one bad hour does not
    /// hold back the others.
    pub fn due(&self, snapshot: &Snapshot, target: &Target, all: &[Target]) -> Result<RangeSet> {
        let TargetProgress { pending: mut ready, failed, .. } = self.progress(target);
        for input in all.iter().filter(|other| target.reads(other)) {
            if !ready.is_empty() {
                ready =
                    ready.difference(&target.affected(snapshot, &self.progress(input).pending)?);
            }
        }
        let untried = ready.difference(&failed);
        Ok(if untried.is_empty() { ready } else { untried })
    }

    /// The roll-ups, and their backlog with the latest changes added, as the next writer will see
    /// it.
    fn for_rollups<'a>(
        spec: &'a CompiledSpec,
        snapshot: &Snapshot,
    ) -> Result<(Self, Vec<Target<'a>>)> {
        let (mut backlog, targets) =
            (Self::read(snapshot)?, Target::rollups(spec, &snapshot.state));
        backlog.take_changes(spec, snapshot, &targets)?;
        Ok((backlog, targets))
    }
}

/// How far the files reach in time, as of the last update of `completeness`.
pub fn horizon(snapshot: &Snapshot) -> Result<Horizon> {
    Ok(Backlog::read(snapshot)?.reporting)
}

/// For each roll-up table, the part of the days of `times` that is out of date. A query must read
/// finer rows for that part.
pub fn stale_rollups(
    spec: &CompiledSpec,
    snapshot: &Snapshot,
    times: &RangeSet,
) -> Result<BTreeMap<String, RangeSet>> {
    let (backlog, targets) = Backlog::for_rollups(spec, snapshot)?;
    let stale = |target: &Target| {
        let TargetProgress { pending, long_days, .. } = backlog.progress(target);
        let mut stale = pending.intersection(&times::whole_days(times, spec.zone()));
        if let Target::Rollup(rollup, Grain::Hour) = target {
            let long_days = long_days.union(&rollup.long_days(snapshot, &stale)?);
            stale = times::with_whole_days(&stale, &long_days, spec.zone());
        }
        Ok((target.name(), stale.intersection(&target.unexpired(&snapshot.state))))
    };
    targets.iter().map(stale).collect()
}

/// For each item table, the earliest day that is not rolled up yet. Rows from that day on must not
/// expire.
pub fn not_rolled_up(
    spec: &CompiledSpec,
    snapshot: &Snapshot,
) -> Result<BTreeMap<String, NaiveDate>> {
    let (backlog, targets) = Backlog::for_rollups(spec, snapshot)?;
    let mut earliest = Vec::new();
    for target in &targets {
        let pending =
            backlog.progress(target).pending.intersection(&target.unexpired(&snapshot.state));
        if let (Target::Rollup(rollup, _), Some(pending)) = (target, times::bounds(&pending)) {
            earliest.extend(
                rollup.items().map(|item| (item_table(item), spec.zone().date(*pending.start()))),
            );
        }
    }
    Ok(earliest.into_iter().into_grouping_map().min().into_iter().collect())
}

/// How far the derived tables are behind the item tables.
#[derive(Serialize)]
pub struct BacklogSummary {
    /// The hours of data that a roll-up, an alert or completeness has yet to take in.
    pub hours: u64,
    pub failures: Failures,
}

impl BacklogSummary {
    pub fn read(snapshot: &Snapshot) -> Result<Self> {
        let backlog = Backlog::read(snapshot)?;
        let changes = backlog.changes(snapshot)?;
        let timed = backlog.targets.iter().filter(|(name, _)| *name != INVENTORY);
        let pending =
            timed.map(|(_, progress)| &progress.pending).chain(changes.iter().map(|item| &item.1));
        let pending: RangeSet = pending.flat_map(RangeSet::ranges).collect();
        // A rule's window reaches a little past its hours, and that part is not counted as an hour.
        let hours =
            pending.ranges().map(|range| (times::length(&range.into()) / HOUR).max(1) as u64);
        let failing = backlog.targets.iter().filter(|(_, progress)| !progress.failed.is_empty());
        let failures =
            failing.map(|(name, progress)| (name.clone(), progress.error.clone())).collect();
        Ok(Self { hours: hours.sum(), failures })
    }
}
