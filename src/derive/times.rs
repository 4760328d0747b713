//! Arithmetic on sets of times, in microseconds. Hours and days are those of the spec's zone.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::TimestampMicrosecondType;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};
use ranlake_base::{RangeSet, Result};
use ranlake_lake::{DataFile, Snapshot};
use ranlake_ledger::State;
use ranlake_spec::time::EVER;
use ranlake_spec::{Column, HOUR, Kind, Zone};

pub const DAY: i64 = 24 * HOUR;

pub fn hour(start: i64) -> RangeInclusive<i64> {
    start..=start + HOUR - 1
}

/// Widens `times` to the whole hours that they touch.
pub fn whole_hours(times: &RangeSet, zone: Zone) -> RangeSet {
    times
        .ranges()
        .map(|range| zone.hour(*range.start())..=zone.hour(*range.end()) + HOUR - 1)
        .collect()
}

pub fn whole_days(times: &RangeSet, zone: Zone) -> RangeSet {
    // A day has 23 to 25 hours, so 36 hours after its start is always in the next day.
    times
        .ranges()
        .map(|range| zone.day(*range.start())..=zone.day(zone.day(*range.end()) + 36 * HOUR) - 1)
        .collect()
}

/// Widens `times` to whole days, but only on `days`.
pub fn with_whole_days(times: &RangeSet, days: &RangeSet, zone: Zone) -> RangeSet {
    times.union(&whole_days(&times.intersection(days), zone))
}

pub fn bounds(times: &RangeSet) -> Option<RangeInclusive<i64>> {
    Some(*times.ranges().next()?.start()..=*times.ranges().last()?.end())
}

pub fn length(times: &RangeSet) -> i64 {
    times.ranges().map(|range| range.end() + 1 - range.start()).sum()
}

/// The hours after the earlier of two hours, up to and including the later. `None` is before all time.
pub fn hours_between(a: Option<i64>, b: Option<i64>) -> RangeSet {
    let after = |hour: Option<i64>| hour.map_or(*EVER.start(), |hour| hour + HOUR);
    (after(a.min(b))..=after(a.max(b)) - 1).into()
}

/// The times from `first` on, or all times if it is `None`.
pub fn since(first: Option<i64>) -> RangeSet {
    (first.unwrap_or(i64::MIN)..=i64::MAX).into()
}

/// The times whose rows have not expired from `table`.
pub fn unexpired(state: &State, table: &str) -> RangeSet {
    since(state.first_kept_time(table))
}

/// A range that holds the `ts` of all the file's rows, from its statistics or else from its day.
pub fn file_span(file: &DataFile, zone: Zone) -> Option<RangeInclusive<i64>> {
    let start = || file.date.map(|date| zone.first_instant(date.into()));
    file.stats.numbers("ts").or_else(|| start().map(|start| start..=start + DAY + HOUR))
}

/// The hours that `table` may have rows in.
pub fn extent(snapshot: &Snapshot, table: &str) -> Result<RangeSet> {
    let (zone, files) = (snapshot.state.zone(), snapshot.listing(table)?);
    Ok(whole_hours(&files.iter().filter_map(|file| file_span(file, zone)).collect(), zone))
}

pub fn extent_of_all<'a>(
    snapshot: &Snapshot,
    mut tables: impl Iterator<Item = &'a String>,
) -> Result<RangeSet> {
    tables.try_fold(RangeSet::default(), |all, table| Ok(all.union(&extent(snapshot, table)?)))
}

/// Applies `map` to each time. A batch has few distinct times and time-zone look-ups are slow, so
/// the results are cached.
pub fn map_cached<T: Copy>(times: &[i64], map: impl Fn(i64) -> T) -> Vec<T> {
    /// A prime, so that evenly spaced times do not collide in the cache.
    const PLACES: usize = 1021;
    let mut known = [None; PLACES];
    let place = |time: i64| time as usize % PLACES;
    let mapped = |&time: &i64| match &mut known[place(time)] {
        Some((asked, answer)) if *asked == time => *answer,
        slot => slot.insert((time, map(time))).1,
    };
    times.iter().map(mapped).collect()
}

/// Wraps `of_time` as an SQL function that takes a timestamp and returns the type `gives`.
pub fn udf(
    name: &str,
    gives: Kind,
    of_time: impl Fn(i64) -> i64 + Send + Sync + 'static,
) -> ScalarUDF {
    let data_type = |kind| Column::new("", kind).field().data_type().clone();
    let call = move |arguments: &[ColumnarValue]| {
        let times = ColumnarValue::values_to_arrays(arguments)?.swap_remove(0);
        let results =
            map_cached(times.as_primitive::<TimestampMicrosecondType>().values(), &of_time);
        let results = Int64Array::new(results.into(), times.nulls().cloned());
        Ok(ColumnarValue::Array(cast(&results, &data_type(gives))?))
    };
    let takes = vec![data_type(Kind::Timestamp)];
    create_udf(name, takes, data_type(gives), Volatility::Immutable, Arc::new(call))
}
