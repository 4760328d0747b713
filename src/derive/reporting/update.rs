//! Brings the reports of some hours in line with the ledger.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Draft, Filter};
use ranlake_ledger::TableRow;
use ranlake_spec::HOUR;

use super::horizon::{Horizon, newest_data_given, newest_file};
use super::hour::reports;
use super::tables::{Completeness, Report};
use crate::reader::LakeReader;
use crate::times;

/// The reports of some hours, which are not stored yet.
pub struct NewReports {
    /// The hours that were computed. `pending` has the hours that must be computed as a result.
    pub done: RangeSet,
    pub pending: RangeSet,
    changed: BTreeMap<i64, Vec<Report>>,
    horizon: Horizon,
    /// Whether a file starts after the hour of the newest data.
    is_one_ahead: bool,
}

impl NewReports {
    /// Computes the newest of `hours` first. Then it computes the rest, and the later hours that
    /// they affect, until about `most_rows` rows are done. Those go oldest first, since each hour
    /// needs the one before.
    pub fn compute(
        reader: &LakeReader,
        spec: &CompiledSpec,
        horizon: &Horizon,
        hours: &RangeSet,
        most_rows: usize,
        now: i64,
    ) -> Result<Self> {
        let (done, pending, changed) = Default::default();
        let mut new =
            Self { done, pending, changed, horizon: horizon.clone(), is_one_ahead: false };
        new.move_horizon(reader)?;

        // A station's clock may be ahead of `now`.
        let last = reader.state().zone().hour(new.horizon.newest.unwrap_or(now).min(now));
        let newest = hours.intersection(&(last - 2 * HOUR..=i64::MAX).into());
        while let Some(range) = first_hours(&newest.difference(&new.done)) {
            new.recompute(reader, spec, range)?;
        }
        let mut rows = 0;
        while rows < most_rows
            && let Some(range) = first_hours(&hours.difference(&new.done).union(&new.pending))
        {
            rows += new.recompute(reader, spec, range)?;
        }
        Ok(new)
    }

    /// Moves the horizon to the newest data. Reports are kept up to that hour, so the hours that it
    /// gains or loses become pending.
    fn move_horizon(&mut self, reader: &LakeReader) -> Result<()> {
        let (horizon, zone) = (&mut self.horizon, reader.state().zone());
        let last = newest_file(reader)?;
        let newest = last
            .map(|last| newest_data_given(reader, last))
            .transpose()?
            .map(|newest| zone.hour(newest));
        self.is_one_ahead = last.map(|last| zone.hour(last)) > newest;
        let Some(before) = std::mem::replace(&mut horizon.newest, newest) else { return Ok(()) };
        let reach = std::mem::take(&mut horizon.reach);
        horizon.add_long_files(i64::MIN..=before + HOUR - 1, reach);
        if Some(before) < newest {
            self.pending = times::hour(before + HOUR).into();
        } else if Some(before) > newest {
            let beyond = newest.map_or(i64::MIN, |newest| newest + HOUR)..=i64::MAX;
            self.pending =
                times::extent(&reader.snapshot, Report::TABLE)?.intersection(&beyond.into());
        }
        Ok(())
    }

    /// Computes the hours of `range` again, and returns the cost in rows.
    fn recompute(
        &mut self,
        reader: &LakeReader,
        spec: &CompiledSpec,
        range: RangeInclusive<i64>,
    ) -> Result<usize> {
        const COST_OF_AN_HOUR: usize = 100;
        let mut coverage = self.horizon.read_coverage(reader, &range)?;
        let around = RangeSet::from(range.start() - HOUR..=*range.end());
        let is_around = |report: &Report| around.contains(report.ts);
        let stored = reader.snapshot.rows(&Filter::Numbers("ts", &around), is_around)?.into_iter();
        let stored = stored
            .sorted_by(|a, b| a.station.cmp(&b.station))
            .into_group_map_by(|report| report.ts);
        let is_around = |totals: &Completeness| around.contains(totals.ts);
        let totalled = reader.snapshot.rows(&Filter::Numbers("ts", &around), is_around)?;
        let (mut pending, mut cost) = (self.horizon.later_hours_covered(&range), 0);
        for hour in range.clone().step_by(HOUR as usize) {
            let known =
                |hour| self.changed.get(&hour).or(stored.get(&hour)).map_or(&[][..], Vec::as_slice);
            let coverage = coverage.remove(&hour).unwrap_or_default();
            let reports = if coverage.is_empty() && Some(hour) > self.horizon.newest {
                Vec::new()
            } else {
                reports(hour, known(hour - HOUR), &coverage, spec)
            };
            cost += reports.len() + COST_OF_AN_HOUR;
            let had_totals = totalled.iter().any(|totals| totals.ts == hour);
            let is_retotalled =
                self.totals(&reports).is_some() != had_totals && !self.changed.contains_key(&hour);
            if reports != known(hour) || is_retotalled {
                self.changed.insert(hour, reports);
                pending = pending.union(&times::hour(hour + HOUR).into());
            }
        }
        let (range, pending) = (range.into(), times::whole_hours(&pending, reader.state().zone()));
        (self.done, self.pending) =
            (self.done.union(&range), self.pending.union(&pending).difference(&range));
        Ok(cost)
    }

    /// The row of `completeness` for one hour's reports. An hour after the newest data has none if
    /// only one station, whose clock may be fast, has reported it.
    fn totals(&self, reports: &[Report]) -> Option<Completeness> {
        let is_ahead = |totals: &Completeness| {
            Some(totals.ts) > self.horizon.newest
                && totals.received + totals.unexpected == 1
                && self.is_one_ahead
        };
        Completeness::from_reports(reports).filter(|totals| !is_ahead(totals))
    }

    /// Returns the hours whose rows changed, and the horizon to keep in the backlog.
    pub fn store(self, draft: &mut Draft) -> Result<(RangeSet, Horizon)> {
        let hours: RangeSet = self.changed.keys().map(|&hour| times::hour(hour)).collect();
        let totals = self.changed.values().filter_map(|reports| self.totals(reports));
        draft.replace(hours.clone(), &totals.collect_vec())?;
        draft.replace(hours.clone(), &self.changed.into_values().flatten().collect_vec())?;
        Ok((hours, self.horizon))
    }
}

/// The first range of `hours`, cut to the twelve hours that are read at a time.
fn first_hours(hours: &RangeSet) -> Option<RangeInclusive<i64>> {
    let (first, last) = hours.ranges().next()?.into_inner();
    Some(first..=last.min(first + 12 * HOUR - 1))
}
