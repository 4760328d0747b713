//! Chooses between periods, so that a counter that comes both by the quarter and by the hour counts
//! once.
//!
//! For each counter, object and hour, only the period whose samples cover the most seconds is used.
//! In a tie the shorter period wins. For example, four quarters beat one hourly sample, but three
//! quarters lose to it.
//!
//! A period longer than an hour is compared over the whole day, with the winners of all the day's
//! hours together. So a daily sample loses to 24 hourly samples, and beats 23.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array};
use arrow::compute::nullif;
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_spec::{HOUR, SECOND, Zone};

use super::columns::{Columns, Groups};
use crate::times;

/// The periods that are over an hour, in seconds.
pub const LONG: RangeInclusive<i64> = HOUR / SECOND + 1..=i64::MAX;

/// Sets the values of `counters` to NULL where their period lost, and drops a sample if all its
/// values did. Each remaining sample's `period` becomes the seconds that no shorter sample covers.
///
/// `samples` must have one row for each sample. It must have all the samples of an object's hour,
/// or of its day if any period is longer than an hour.
pub fn choose(mut samples: Columns, counters: &[&str], zone: Zone) -> Result<Columns> {
    let periods = samples.doubles("period")?.values().iter().map(|&time| time as i64).collect_vec();
    if periods.iter().all_equal() {
        return Ok(samples);
    }
    let contest = PeriodContest::new(&samples, periods, zone)?;
    let rows = contest.periods.len();
    let (mut has_lost, mut has_won) = (vec![false; rows], vec![false; rows]);
    for counter in counters {
        let values = samples.get(counter)?;
        let losers = contest.losers(values);
        for row in (0..rows).filter(|&row| values.is_valid(row)) {
            (if losers.value(row) { &mut has_lost } else { &mut has_won })[row] = true;
        }
        let used = nullif(values, &losers)?;
        samples.set(counter, used);
    }
    let is_used = has_won.iter().zip(has_lost).map(|(&won, lost)| won || !lost).collect_vec();
    let seconds = contest.own_seconds(samples.times()?, &is_used);
    samples.set("period", Arc::new(seconds));
    samples.filter(&is_used.into())
}

struct PeriodContest {
    /// The period of each sample, in seconds.
    periods: Vec<i64>,
    /// The samples grouped by object and hour. `days` groups them by object and day.
    hours: Groups,
    days: Groups,
    candidate_of_row: Vec<u32>,
    candidates: Vec<PeriodCandidate>,
}

/// An object's samples of one period in one hour or, if the period is long, in one day.
struct PeriodCandidate {
    period: i64,
    hour: usize,
    day: usize,
    /// The length of that hour or day in seconds, which is the most that the samples can cover.
    capacity: i64,
}

impl PeriodContest {
    fn new(samples: &Columns, periods: Vec<i64>, zone: Zone) -> Result<Self> {
        let (starts, objects) = (samples.times()?, samples.group_by(&["station", "object"])?);
        let objects = objects.group_of_row.iter().map(|&object| i64::from(object)).collect_vec();
        let hours = times::map_cached(starts, |time| zone.hour(time));
        let days = times::map_cached(starts, |time| zone.day(time));
        let contested = itertools::izip!(&periods, &hours, &days)
            .map(|(period, &hour, &day)| if LONG.contains(period) { day } else { hour })
            .collect_vec();
        let group_by = |keys: &[&Vec<i64>]| {
            let array = |key: &&Vec<i64>| Arc::new(Int64Array::from(key.to_vec())) as ArrayRef;
            Groups::from_keys(&keys.iter().map(array).collect_vec())
        };
        let candidates = group_by(&[&objects, &contested, &periods])?;
        let (hours, days) = (group_by(&[&objects, &hours])?, group_by(&[&objects, &days])?);
        let candidate = |&row: &u32| {
            let (row, period) = (row as usize, periods[row as usize]);
            let whole_day = || times::whole_days(&(starts[row]..=starts[row]).into(), zone);
            let room = if LONG.contains(&period) { times::length(&whole_day()) } else { HOUR };
            let (hour, day) = (hours.group_of_row[row] as usize, days.group_of_row[row] as usize);
            PeriodCandidate { period, hour, day, capacity: room / SECOND }
        };
        let (candidate_of_row, candidates) = (
            candidates.group_of_row,
            candidates.representatives.values().iter().map(candidate).collect(),
        );
        Ok(Self { periods, hours, days, candidate_of_row, candidates })
    }

    /// The rows in which one counter's `values` are not used.
    fn losers(&self, values: &ArrayRef) -> BooleanArray {
        let mut covered = vec![0; self.candidates.len()];
        for row in (0..values.len()).filter(|&row| values.is_valid(row)) {
            covered[self.candidate_of_row[row] as usize] += self.periods[row];
        }
        let score = |(candidate, covered): (&PeriodCandidate, i64)| {
            (covered.min(candidate.capacity), Reverse(candidate.period))
        };
        let scores = self.candidates.iter().zip(covered).map(score).collect_vec();
        let scored = || self.candidates.iter().zip(scores.iter().copied());

        let mut best_of_hour = vec![(0, Reverse(i64::MAX)); self.hours.count()];
        for (candidate, score) in
            scored().filter(|(candidate, _)| !LONG.contains(&candidate.period))
        {
            best_of_hour[candidate.hour] = score.max(best_of_hour[candidate.hour]);
        }
        // The winners of a day's hours compete together, and win a tie like the shortest period.
        const HOURS: Reverse<i64> = Reverse(0);
        let mut best_of_day = vec![(0, HOURS); self.days.count()];
        for (&row, best) in self.hours.representatives.values().iter().zip(&best_of_hour) {
            best_of_day[self.days.group_of_row[row as usize] as usize].0 += best.0;
        }
        for (candidate, score) in scored().filter(|(candidate, _)| LONG.contains(&candidate.period))
        {
            best_of_day[candidate.day] = score.max(best_of_day[candidate.day]);
        }
        let wins = |(candidate, score): (&PeriodCandidate, _)| match LONG
            .contains(&candidate.period)
        {
            true => score == best_of_day[candidate.day],
            false => score == best_of_hour[candidate.hour] && best_of_day[candidate.day].1 == HOURS,
        };
        let winners = scored().map(wins).collect_vec();
        self.candidate_of_row
            .iter()
            .map(|&candidate| !winners[candidate as usize])
            .collect_vec()
            .into()
    }

    /// For each sample, the seconds that no shorter sample in use covers.
    fn own_seconds(&self, starts: &[i64], is_used: &[bool]) -> Float64Array {
        let span = |row: usize| starts[row]..=starts[row] + self.periods[row] * SECOND - 1;
        let used_in = |groups: &Groups| {
            let used = (0..starts.len()).filter(|&row| is_used[row]);
            used.into_group_map_by(|&row| groups.group_of_row[row])
        };
        let (in_hour, in_day) = (used_in(&self.hours), used_in(&self.days));
        let own = |(row, period): (usize, &i64)| {
            let rivals = match LONG.contains(period) {
                true => in_day.get(&self.days.group_of_row[row]),
                false => in_hour.get(&self.hours.group_of_row[row]),
            };
            let shorter = rivals.into_iter().flatten().filter(|&&row| self.periods[row] < *period);
            let covered = shorter.map(|&row| span(row)).collect();
            (times::length(&RangeSet::from(span(row)).difference(&covered)) / SECOND) as f64
        };
        self.periods.iter().enumerate().map(own).collect_vec().into()
    }
}
