//! Computes the newest part of each target. Targets run in parallel and share nothing. They may
//! write data files, but only the round commits them.

use ranlake_base::runtime::{map_in_pool, stop_if_asked};
use ranlake_base::{Error, RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Lake, Snapshot};
use ranlake_ledger::TableRow;
use ranlake_spec::{HOUR, Schema};
use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::target::Target;
use crate::alerts::{Detector, EpisodeChanges};
use crate::engine::session;
use crate::inventory::InventoryFiles;
use crate::reader::LakeReader;
use crate::reporting::{Completeness, NewReports, Report};
use crate::rollup::stored::Replacement;
use crate::rollup::{DayCheckpoint, Grain, Rollup};
use crate::times;

pub struct TargetRunner<'a> {
    pub spec: &'a CompiledSpec,
    pub lake: &'a Lake,
    pub snapshot: &'a Snapshot,
    pub backlog: &'a Backlog,
    pub now: i64,
}

/// A target, and the times that are due.
pub type TargetTask<'a> = (&'a Target<'a>, RangeSet);

/// The outcome of one task.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub target: String,
    pub times: RangeSet,
    /// The result, or the text of the error.
    pub done: Result<TargetUpdate, String>,
}

impl Attempt {
    pub fn keep_track(&self, lake: &Lake) {
        if let Ok(TargetUpdate { output: TargetOutput::Rollup { rows, .. }, .. }) = &self.done {
            lake.track_new_files(&rows.table, &rows.files);
        }
    }
}

/// What one task computed, and how that changes the target's backlog.
#[derive(Serialize, Deserialize)]
pub struct TargetUpdate {
    /// The times that are no longer pending.
    pub times: RangeSet,
    /// The times that have become pending as a result.
    pub more: RangeSet,
    pub output: TargetOutput,
}

#[derive(Serialize, Deserialize)]
pub enum TargetOutput {
    Rollup {
        rows: Replacement,
        /// The computed days that have a period longer than an hour.
        long_days: RangeSet,
        checkpoint: Option<DayCheckpoint>,
    },
    /// The table's new schema. A step edits a table only once, so a change of column types takes a
    /// step of its own.
    Retype(Schema),
    #[serde(skip)]
    Reports(NewReports),
    #[serde(skip)]
    Inventory(InventoryFiles),
    Episodes(EpisodeChanges),
    Silences {
        episodes: EpisodeChanges,
        /// The last hour that is now overdue.
        overdue: Option<i64>,
    },
}

impl TargetUpdate {
    fn new(times: RangeSet, output: TargetOutput) -> Self {
        Self { times, more: RangeSet::default(), output }
    }
}

impl TargetRunner<'_> {
    /// Computes the newest part of each task.
    pub fn attempt_all(&self, tasks: Vec<TargetTask>) -> Result<Vec<Attempt>> {
        let memory = self.lake.options.memory;
        map_in_pool(memory.threads(), tasks, |(target, due)| {
            let part =
                target.newest_part(self.snapshot, &due, memory.rollup_rows_in_a_step(), self.now);
            let times = part.as_ref().map_or(due, Clone::clone);
            let done = part.and_then(|times| self.compute(target, times));
            stop_if_asked()?;
            let done = match done {
                // An outage ends the round, and is not recorded as this target's failure.
                Err(outage @ Error::TryAgain(_)) => return Err(outage),
                done => done.map_err(|error| error.to_string()),
            };
            Ok(Attempt { target: target.name(), times, done })
        })
    }

    fn compute(&self, target: &Target, times: RangeSet) -> Result<TargetUpdate> {
        let (spec, memory) = (self.spec, self.lake.options.memory);
        let session = session(memory.for_writing_query(memory.threads()), 1)?;
        let reader = &LakeReader { snapshot: self.snapshot.clone(), session };
        let episodes = |detector: Detector| {
            let changes =
                EpisodeChanges::compute(&detector, reader, &self.unexpired(target, &times))?;
            Ok(TargetUpdate::new(times.clone(), TargetOutput::Episodes(changes)))
        };
        match target {
            Target::Rule(alert) => episodes(Detector::Rule(spec, alert)),
            Target::Period(rule) => episodes(Detector::Period(rule)),
            Target::Silent => self.silences(reader, &times),
            Target::Rollup(rollup, grain) => self.roll_up(reader, target, rollup, *grain, &times),
            Target::Reporting => self.reports(reader, &times),
            Target::Inventory => Ok(TargetUpdate::new(
                times,
                TargetOutput::Inventory(InventoryFiles::write(spec, self.lake)?),
            )),
        }
    }

    fn unexpired(&self, target: &Target, times: &RangeSet) -> RangeSet {
        times.intersection(&target.unexpired(&self.snapshot.state))
    }

    fn roll_up(
        &self,
        reader: &LakeReader,
        target: &Target,
        rollup: &Rollup,
        grain: Grain,
        times: &RangeSet,
    ) -> Result<TargetUpdate> {
        if let Some(schema) = rollup.retyped(reader.state(), grain) {
            return Ok(TargetUpdate::new(RangeSet::default(), TargetOutput::Retype(schema)));
        }
        let long_days = match grain {
            Grain::Hour => rollup.long_days(self.snapshot, times)?,
            Grain::Day => RangeSet::default(),
        };
        // Days that used to have a long period are also computed whole: once that period is
        // withdrawn, the shorter ones that it displaced count again.
        let progress = self.backlog.progress(target);
        let times =
            times::with_whole_days(times, &long_days.union(&progress.long_days), self.spec.zone());
        let written = self.unexpired(target, &times);
        let checkpoint = (grain == Grain::Day)
            .then(|| DayCheckpoint::for_last_day(rollup, self.snapshot, &written))
            .transpose()?;
        let rows = rollup.write(
            grain,
            written,
            &progress.checkpoint.unwrap_or_default(),
            reader,
            self.lake,
        )?;
        Ok(TargetUpdate::new(times, TargetOutput::Rollup { rows, long_days, checkpoint }))
    }

    fn reports(&self, reader: &LakeReader, times: &RangeSet) -> Result<TargetUpdate> {
        let most_rows = self.lake.options.memory.reports_in_a_step();
        let reports = NewReports::compute(
            reader,
            self.spec,
            &self.backlog.reporting,
            times,
            most_rows,
            self.now,
        )?;
        let (times, more) = (reports.done.clone(), reports.pending.clone());
        Ok(TargetUpdate { times, more, output: TargetOutput::Reports(reports) })
    }

    /// Finds the silent stations at `times`. If the last overdue hour has moved, the hours that it
    /// passed are evaluated again too.
    fn silences(&self, reader: &LakeReader, times: &RangeSet) -> Result<TargetUpdate> {
        let (zone, before) = (self.spec.zone(), self.backlog.overdue);
        let lateness = self.spec.settings.alerts.lateness.micros();
        let overdue = Completeness::watermark(self.snapshot, self.backlog.reporting.newest)?
            .map(|hour| hour.saturating_sub(lateness));
        let end = |hour: Option<i64>| hour.map_or(i64::MIN, |hour| hour + HOUR);
        let between = end(before.min(overdue))..end(before.max(overdue));
        let mut more = RangeSet::default();
        if !between.is_empty() {
            let reported = times::extent(self.snapshot, Report::TABLE)?;
            let between = RangeSet::from(between.start..=between.end - 1);
            more = times::whole_hours(&reported.intersection(&between), zone);
        }

        // Only the last day of those hours is evaluated now. The rest waits for a later step.
        let recent = overdue.map_or(i64::MAX, |hour| zone.hour(hour) - times::DAY);
        let times = times.union(&more.intersection(&(recent..=i64::MAX).into()));
        let episodes = EpisodeChanges::compute(&Detector::Silent { overdue }, reader, &times)?;
        let more = more.difference(&times);
        Ok(TargetUpdate { times, more, output: TargetOutput::Silences { episodes, overdue } })
    }
}
