//! Computes the newest pending part of some derived tables. They run in parallel, perhaps on other
//! machines, and share nothing. They write data files, but only the round commits them.

use itertools::Itertools;
use ranlake_base::runtime::{map_in_pool, stop_if_asked};
use ranlake_base::{Error, RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::Draft;
use ranlake_ledger::{Horizon, Progress};
use serde::{Deserialize, Serialize};

use super::expiry;
use crate::alerts::{Due, EpisodeChanges, Mutes};
use crate::derived::{Derived, Method};
use crate::engine::session;
use crate::reader::LakeReader;
use crate::replacement::Replacement;
use crate::reporting::NewReports;
use crate::rollup::{Grain, Rollup};
use crate::{inventory, times};

/// The work on one derived table. It can be sent to another machine.
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub(super) table: String,
    pub(super) due: RangeSet,
    pub(super) progress: Progress,
    pub(super) now: i64,
    /// Whether the table rests on items. Any other is too small to be worth sending.
    pub is_large: bool,
}

/// The tasks of one round.
pub struct Tasks<'a> {
    pub spec: &'a CompiledSpec,
    pub(super) tables: &'a [Derived<'a>],
    pub list: Vec<Task>,
}

/// What became of a task.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub(super) table: String,
    pub(super) progress: Progress,
    pub(super) update: Result<Update>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Update {
    /// The times at which the table's rows have changed, for the tables that read it.
    pub changed: RangeSet,
    pub replacements: Vec<Replacement>,
    pub episodes: EpisodeChanges,
    pub horizon: Option<Horizon>,
}

/// Computes tasks that came from another machine.
pub fn compute_tasks(spec: &CompiledSpec, draft: &Draft, list: Vec<Task>) -> Result<Vec<Attempt>> {
    Tasks { spec, tables: &Derived::all(spec, draft.before()), list }.compute(draft)
}

impl Tasks<'_> {
    pub fn compute(self, draft: &Draft) -> Result<Vec<Attempt>> {
        let Self { spec, tables, list } = self;
        let with_table =
            |task: Task| Some((tables.iter().find(|own| own.name == task.table)?, task));
        let tasks = list.into_iter().filter_map(with_table).collect();
        map_in_pool(draft.lake.options.memory.threads(), tasks, |(table, task)| {
            Computation { spec, draft, table, now: task.now }.attempt(task)
        })
    }
}

struct Computation<'a> {
    spec: &'a CompiledSpec,
    draft: &'a Draft<'a>,
    table: &'a Derived<'a>,
    now: i64,
}

impl Computation<'_> {
    fn attempt(&self, Task { table, due, mut progress, .. }: Task) -> Result<Attempt> {
        let part = self.newest_part(&due);
        let (times, mut advanced) = (part.as_ref().map_or(due, Clone::clone), progress.clone());
        let update = part.and_then(|times| self.compute(times, &mut advanced));
        stop_if_asked()?;
        match update {
            Ok(update) => Ok(Attempt { table, progress: advanced, update: Ok(update) }),
            // An outage ends the round, and is not recorded as this table's failure.
            Err(outage @ Error::TryAgain(_)) => Err(outage),
            Err(error) => {
                progress.fail(&times, &error.to_string());
                Ok(Attempt { table, progress, update: Err(error) })
            }
        }
    }

    /// The newest part of `times` that fits in one step. That is the last period with data, and as
    /// many earlier ones as memory allows. Times in the future come from a fast clock: they are
    /// included, but do not count as the last period.
    fn newest_part(&self, times: &RangeSet) -> Result<RangeSet> {
        /// What opening a file costs, in rows.
        const FILE: u64 = 500_000;
        let (zone, mut starts) = (self.spec.zone(), Vec::new());
        for (input, cost) in self.table.inputs.iter().filter(|(_, cost)| *cost > 0) {
            starts.extend(self.draft.snapshot.listing(input)?.iter().filter_map(|file| {
                let wanted =
                    times::bounds(&times.intersection(&times::file_span(file, zone)?.into()))?;
                let period = self.table.reach.period.period_around(*wanted.start(), zone);
                Some((*period.start(), cost * file.rows + FILE))
            }));
        }
        let (mut rows, mut first) = (0, i64::MAX);
        for (start, more) in starts.into_iter().sorted_unstable().rev() {
            rows += more;
            let is_full = rows > self.draft.lake.options.memory.rollup_rows_in_a_step();
            if start < first && first <= self.now && is_full {
                return Ok(times.intersection(&(first..=i64::MAX).into()));
            }
            first = start;
        }
        Ok(times.clone())
    }

    fn reader(&self) -> Result<LakeReader> {
        let memory = self.draft.lake.options.memory;
        let session = session(memory.for_writing_query(memory.threads()), 1)?;
        Ok(LakeReader { snapshot: self.draft.snapshot.clone(), session })
    }

    fn compute(&self, times: RangeSet, progress: &mut Progress) -> Result<Update> {
        let (Self { spec, table, now, .. }, Draft { lake, snapshot, .. }) = (self, self.draft);
        match &table.method {
            Method::Rollup(rollup, grain) => self.roll_up(rollup, *grain, &times, progress),
            Method::SampleAlert(detector) => {
                let changed = expiry::computable(snapshot, table, progress, &times)?;
                let extent = table.reach.whole_periods(&table.input_times(snapshot)?, spec.zone());
                let episodes = detector.episodes(&self.reader()?, &changed, &extent)?;
                progress.finish(&times);
                Ok(Update { episodes, ..Update::default() })
            }
            Method::PeriodAlert(alert) => {
                let inputs = &table.reach.whole_periods(&table.input_times(snapshot)?, spec.zone());
                let before = progress.clone();
                let computable = &|times: &_| expiry::computable(snapshot, table, &before, times);
                let due = Due { times: &times, inputs, computable, now: *now };
                let (episodes, rows) = alert.step(&self.reader()?, lake, &due, progress)?;
                Ok(Update { episodes, replacements: Vec::from_iter(rows), ..Update::default() })
            }
            Method::Mutes => {
                let mutes = Mutes::new(spec, snapshot.state.notes.backlog.horizon.last_hour);
                let since = times::bounds(&times).map_or(i64::MAX, |times| *times.start());
                progress.finish(&times);
                Ok(Update { episodes: mutes.review(snapshot, since)?, ..Update::default() })
            }
            Method::Reporting => {
                let most_rows = lake.options.memory.reports_in_a_step();
                let reports = NewReports::compute(snapshot, spec, &times, most_rows, *now)?;
                progress.finish(&reports.done);
                progress.add(&reports.pending);
                let (changed, horizon) = (reports.changed_hours(), Some(reports.horizon()?));
                Ok(Update {
                    changed,
                    horizon,
                    replacements: reports.write(lake)?,
                    ..Update::default()
                })
            }
            Method::Inventory => {
                progress.finish(&times);
                let changed = inventory::reports_with_other_stations(snapshot, spec)?;
                Ok(Update {
                    changed,
                    replacements: inventory::write(spec, self.draft)?,
                    ..Update::default()
                })
            }
        }
    }

    fn roll_up(
        &self,
        rollup: &Rollup,
        grain: Grain,
        times: &RangeSet,
        progress: &mut Progress,
    ) -> Result<Update> {
        let Draft { lake, snapshot, .. } = self.draft;
        // A step edits a table only once, so a change of column types takes a step of its own.
        if let Some(recast) = rollup.recast(&snapshot.state, grain) {
            return Ok(Update { replacements: vec![recast], ..Update::default() });
        }
        let long_days = match grain {
            Grain::Hour => rollup.long_days(snapshot, times)?,
            Grain::Day => RangeSet::default(),
        };
        // Days that used to have a long period are also computed whole: once that period is
        // withdrawn, the shorter ones that it displaced count again.
        let times =
            times::with_whole_days(times, &long_days.union(&progress.long_days), self.spec.zone());
        let changed = expiry::computable(snapshot, self.table, progress, &times)?;
        let rows = rollup.write(grain, &changed, progress, &self.reader()?, lake)?;
        if grain == Grain::Day {
            progress.checkpoint = rollup.checkpoint(snapshot, &changed)?;
        }
        progress.long_days = progress.long_days.difference(&times).union(&long_days);
        progress.finish(&times);
        Ok(Update { changed, replacements: vec![rows], ..Update::default() })
    }
}
