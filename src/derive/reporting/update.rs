//! Brings the reports of some hours in line with the ledger.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Edit, Filter, Lake, Snapshot};
use ranlake_ledger::{Horizon, TableRow};
use ranlake_spec::HOUR;

use super::hour::reports;
use super::ledger::{newest_data, read_coverage};
use super::tables::{Completeness, Report, WEEK};
use crate::replacement::Replacement;
use crate::times;

/// The reports of some hours, which are not stored yet.
pub struct NewReports<'a> {
    snapshot: &'a Snapshot,
    spec: &'a CompiledSpec,
    /// The hours that were computed. `pending` has the hours that must be computed as a result.
    pub done: RangeSet,
    pub pending: RangeSet,
    changed: BTreeMap<i64, Vec<Report>>,
    /// The last hour that has a row in `completeness`.
    last_hour: Option<i64>,
}

impl<'a> NewReports<'a> {
    /// Computes the newest of `hours` first. Then it computes the rest, and the later hours that
    /// they affect, until about `most_rows` rows are done. Those go oldest first, since each hour
    /// needs the one before.
    pub fn compute(
        snapshot: &'a Snapshot,
        spec: &'a CompiledSpec,
        hours: &RangeSet,
        most_rows: usize,
        now: i64,
    ) -> Result<Self> {
        let before = snapshot.state.notes.backlog.horizon.last_hour;
        let last_hour = newest_data(snapshot)?.map(|newest| newest.last_hour);
        // Of the hours that the horizon passes, the others follow from the first and the stored.
        let first = before.map(|hour| times::hour(hour + HOUR)).into_iter().collect();
        let stored = times::extent(snapshot, Report::TABLE)?;
        let pending = times::hours_between(before, last_hour).intersection(&stored.union(&first));
        let (done, changed) = Default::default();
        let mut new = Self { snapshot, spec, done, pending, changed, last_hour };

        // A station's clock may be ahead of `now`.
        let last = spec.zone().hour(last_hour.unwrap_or(now).min(now));
        let newest = hours.intersection(&(last - 2 * HOUR..=i64::MAX).into());
        while let Some(range) = first_hours(&newest.difference(&new.done)) {
            new.recompute(range)?;
        }
        let mut rows = 0;
        while rows < most_rows
            && let Some(range) = first_hours(&hours.difference(&new.done).union(&new.pending))
        {
            rows += new.recompute(range)?;
        }
        Ok(new)
    }

    /// Computes the hours of `range` again, and returns the cost in rows.
    fn recompute(&mut self, range: RangeInclusive<i64>) -> Result<usize> {
        const COST_OF_AN_HOUR: usize = 100;
        let mut coverage = read_coverage(self.snapshot, &range)?;
        let around = RangeSet::from(range.start() - HOUR..=*range.end());
        let is_around = |report: &Report| around.contains(report.ts);
        let stored = self.snapshot.rows(&Filter::Numbers("ts", &around), is_around)?.into_iter();
        let stored = stored
            .sorted_by(|a, b| a.station.cmp(&b.station))
            .into_group_map_by(|report| report.ts);
        let (totals, mut cost) = (self.totals_during(&range.clone().into())?, 0);
        for hour in range.clone().step_by(HOUR as usize) {
            let known =
                |hour| self.changed.get(&hour).or(stored.get(&hour)).map_or(&[][..], Vec::as_slice);
            let reports = match coverage.remove(&hour) {
                None if Some(hour) > self.last_hour => Vec::new(),
                covered => {
                    reports(hour, known(hour - HOUR), &covered.unwrap_or_default(), self.spec)
                }
            };
            cost += reports.len() + COST_OF_AN_HOUR;
            let has_other_totals = self.totals(&reports).as_ref() != totals.get(&hour);
            if reports != known(hour) || has_other_totals {
                self.changed.insert(hour, reports);
                self.pending = self.pending.union(&times::hour(hour + HOUR).into());
            }
        }
        let range = range.into();
        (self.done, self.pending) = (self.done.union(&range), self.pending.difference(&range));
        Ok(cost)
    }

    /// The row of `completeness` for one hour's reports.
    fn totals(&self, reports: &[Report]) -> Option<Completeness> {
        Completeness::from_reports(reports).filter(|totals| Some(totals.ts) <= self.last_hour)
    }

    /// The rows of `completeness` at `times`, as they will be once these reports are stored.
    fn totals_during(&self, times: &RangeSet) -> Result<BTreeMap<i64, Completeness>> {
        let stays =
            |own: &Completeness| times.contains(own.ts) && !self.changed.contains_key(&own.ts);
        let stored = self.snapshot.rows(&Filter::Numbers("ts", times), stays)?;
        let changed = self.changed.iter().filter(|(hour, _)| times.contains(**hour));
        let changed = changed.filter_map(|(_, reports)| self.totals(reports));
        Ok(stored.into_iter().chain(changed).map(|totals| (totals.ts, totals)).collect())
    }

    /// The watermark is searched for in the week before the last hour.
    pub fn horizon(&self) -> Result<Horizon> {
        let mut horizon = Horizon { last_hour: self.last_hour, watermark: None };
        for back in [2 * HOUR, WEEK + HOUR] {
            let Some(last) = self.last_hour.filter(|_| horizon.watermark.is_none()) else { break };
            let mut hours = self.totals_during(&(last - back..=last).into())?.into_values();
            let reached = hours.rfind(|hour| 3 * (hour.received + hour.unexpected) > hour.recent);
            horizon.watermark = reached.map(|hour| hour.ts);
        }
        Ok(horizon)
    }

    pub fn changed_hours(&self) -> RangeSet {
        self.changed.keys().map(|&hour| times::hour(hour)).collect()
    }

    pub fn write(&self, lake: &Lake) -> Result<Vec<Replacement>> {
        let totals = self.changed.values().filter_map(|reports| self.totals(reports)).collect_vec();
        Ok(vec![
            self.replacement(lake, &totals)?,
            self.replacement(lake, self.changed.values().flatten())?,
        ])
    }

    fn replacement<'r, T: TableRow + 'r>(
        &self,
        lake: &Lake,
        rows: impl IntoIterator<Item = &'r T>,
    ) -> Result<Replacement> {
        let (edit, files) =
            (Edit::retract(T::KEY, self.changed_hours()), lake.write_rows(rows, self.spec.zone())?);
        Ok(Replacement { table: T::TABLE.into(), schema: T::schema(), edit, files })
    }
}

/// The first range of `hours`, cut to the twelve hours that are read at a time.
fn first_hours(hours: &RangeSet) -> Option<RangeInclusive<i64>> {
    let (first, last) = hours.ranges().next()?.into_inner();
    Some(first..=last.min(first + 12 * HOUR - 1))
}
