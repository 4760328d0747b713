//! Chooses between samples of different periods that overlap, so that a counter that comes both by
//! the quarter and by the hour counts once. Samples that do not overlap all count.
//!
//! For each counter and object, the periods are taken from the shortest up. Where a period's samples
//! overlap those chosen so far, the side that covers more seconds wins, and a tie goes to the shorter
//! periods. So four quarters beat one hourly sample, and three lose to it. A daily sample loses to
//! 24 hourly samples, and beats 23.
//!
//! A sample competes within the hour in which it starts or, if it is longer than an hour, within
//! that day.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, BooleanArray, Float64Array};
use arrow::compute::nullif;
use foldhash::HashSet;
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_spec::{Every, HOUR, SECOND, Zone};

use super::columns::Columns;
use crate::times;
use crate::times::DAY;

/// The periods that are over an hour, in seconds.
pub const LONG: RangeInclusive<i64> = HOUR / SECOND + 1..=i64::MAX;

/// Sets the values of `counters` to NULL where their period lost, and drops a sample if all its
/// values did. Each remaining sample's `period` becomes the seconds that no shorter sample covers.
///
/// `samples` must have one row for each sample. It must have all the samples of an object's hour,
/// or of its day if any period is longer than an hour.
pub fn choose(mut samples: Columns, counters: &[&str], zone: Zone) -> Result<Columns> {
    let mut seconds = samples.doubles("period")?.values().to_vec();
    if seconds.iter().all_equal() {
        return Ok(samples);
    }
    let mut contests = contests(&samples, &seconds, zone)?;
    let (mut has_lost, mut has_won) = (vec![false; seconds.len()], vec![false; seconds.len()]);
    for counter in counters {
        let (values, mut is_lost) = (samples.get(counter)?, vec![false; seconds.len()]);
        for contest in &mut contests {
            contest.losers(values).iter().for_each(|&row| is_lost[row] = true);
        }
        for row in (0..values.len()).filter(|&row| values.is_valid(row)) {
            (if is_lost[row] { &mut has_lost } else { &mut has_won })[row] = true;
        }
        let used = nullif(values, &BooleanArray::from(is_lost))?;
        samples.set(counter, used);
    }
    let is_used = has_won.iter().zip(has_lost).map(|(&won, lost)| won || !lost).collect_vec();
    contests.iter().for_each(|contest| contest.set_own_seconds(&is_used, &mut seconds));
    samples.set("period", Arc::new(Float64Array::from(seconds)));
    samples.filter(&is_used.into())
}

/// A sample, with its times in microseconds.
#[derive(Clone, Copy)]
struct Span {
    row: usize,
    period: i64,
    start: i64,
    /// The last moment at which it competes.
    last: i64,
}

impl Span {
    /// Stations' clocks jitter, so times that differ by this little count as equal.
    fn slack(&self) -> i64 {
        (self.period / 100).min(30 * SECOND)
    }
}

/// The samples of one object in one hour or day, which have several periods. The shortest come first.
struct Contest {
    spans: Vec<Span>,
    /// The rows that had a value of the last counter, and those of them that lost. Most counters
    /// have values in the same rows as the one before.
    last: (Vec<usize>, Vec<usize>),
}

fn contests(samples: &Columns, seconds: &[f64], zone: Zone) -> Result<Vec<Contest>> {
    let (starts, objects) =
        (samples.times()?, samples.group_by(&["station", "object"])?.group_of_row);
    let around = |every: Every| {
        times::map_cached(starts, |time| every.period_around(time, zone).into_inner())
    };
    let (hours, days) = (around(Every::Hour), around(Every::Day));
    let is_long = |row: usize| LONG.contains(&(seconds[row] as i64));
    let long_days: HashSet<_> = (0..starts.len())
        .filter(|&row| is_long(row))
        .map(|row| (objects[row], days[row]))
        .collect();
    let span = |row: usize| {
        let (start, period) = (starts[row], seconds[row] as i64 * SECOND);
        let (first, last) = if is_long(row) { days[row] } else { hours[row] };
        // A daily sample covers its whole day, even one of 25 hours.
        let last =
            if (start, period) == (first, DAY) { last } else { last.min(start + period - 1) };
        let scope =
            if long_days.contains(&(objects[row], days[row])) { days[row] } else { hours[row] };
        ((objects[row], scope), Span { row, period, start, last })
    };
    let groups = (0..starts.len()).map(span).into_group_map().into_values();
    let mixed = groups.filter(|spans| !spans.iter().map(|span| span.period).all_equal());
    let contest = |mut spans: Vec<Span>| {
        spans.sort_by_key(|span| span.period);
        Contest { spans, last: Default::default() }
    };
    Ok(mixed.map(contest).collect())
}

impl Contest {
    /// The rows in which one counter's `values` are not used.
    fn losers(&mut self, values: &dyn Array) -> &[usize] {
        let present = || self.spans.iter().filter(|span| values.is_valid(span.row));
        if !present().map(|span| &span.row).eq(&self.last.0) {
            let spans = present().copied().collect_vec();
            self.last = (spans.iter().map(|span| span.row).collect(), losers(&spans));
        }
        &self.last.1
    }

    /// Sets the `seconds` of each sample in use to those that no shorter sample in use covers.
    fn set_own_seconds(&self, is_used: &[bool], seconds: &mut [f64]) {
        let (mut covered, whole) =
            (RangeSet::default(), |own: &Span| own.start..=own.start + own.period - 1);
        for spans in self.spans.chunk_by(|a, b| a.period == b.period) {
            let used = || spans.iter().filter(|span| is_used[span.row]);
            for span in used() {
                let own = RangeSet::from(whole(span)).difference(&covered);
                seconds[span.row] = (times::length(&own) / SECOND) as f64;
            }
            covered = covered.union(&used().map(whole).collect());
        }
    }
}

/// The rows of the samples that lose. `spans` must be sorted by period.
fn losers(spans: &[Span]) -> Vec<usize> {
    let covered =
        |spans: &[Span]| times::length(&spans.iter().map(|own| own.start..=own.last).collect());
    let (mut chosen, mut lost) = (Vec::new(), Vec::new());
    for longer in spans.chunk_by(|a, b| a.period == b.period) {
        let all = chosen.drain(..).chain(longer.iter().copied());
        let (all, mut reach) =
            (all.sorted_by_key(|own: &Span| own.start + own.slack()).collect_vec(), i64::MIN);
        let overlapping = all.chunk_by(|before, next| {
            reach = reach.max(before.last - before.slack());
            next.start + next.slack() <= reach
        });
        for rivals in overlapping {
            let (long, short): (Vec<_>, Vec<_>) =
                rivals.iter().partition(|own| own.period == longer[0].period);
            let short_wins =
                !short.is_empty() && covered(&short) + longer[0].slack() >= covered(&long);
            let (winners, losers) = if short_wins { (short, long) } else { (long, short) };
            chosen.extend(winners);
            lost.extend(losers.iter().map(|span| span.row));
        }
    }
    lost
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each sample is its period and its start, in seconds. Returns the indexes of those that lose.
    fn lost(samples: &[(i64, i64)]) -> Vec<usize> {
        let span = |(row, &(period, start)): (usize, &(i64, i64))| {
            let [period, start] = [period, start].map(|seconds| seconds * SECOND);
            Span { row, period, start, last: start + period - 1 }
        };
        losers(&samples.iter().enumerate().map(span).collect_vec()).into_iter().sorted().collect()
    }

    #[test]
    fn only_samples_that_overlap_compete() {
        assert!(lost(&[(300, 1800), (300, 2100), (900, 0), (900, 902)]).is_empty());
        assert_eq!(lost(&[(300, 900), (300, 1800), (900, 0), (900, 900)]), [0]);
    }

    #[test]
    fn shorter_periods_win_together_if_they_cover_as_much() {
        assert_eq!(lost(&[(900, 0), (900, 900), (1800, 1800), (3600, 0)]), [3]);
        assert_eq!(lost(&[(900, 0), (1800, 1800), (3600, 0)]), [0, 1]);
        assert_eq!(lost(&[(600, 0), (600, 600), (600, 1200), (900, 0), (900, 900)]), [3, 4]);
    }
}
