//! Sets of times, in whole hours and days of the spec's zone.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{AsArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, TimestampMicrosecondType};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

use crate::lake::{RangeSet, State};
use crate::spec::{Column, HOUR, Kind, Zone, time::EVER};

pub const DAY: i64 = 24 * HOUR;

pub fn hour(start: i64) -> RangeInclusive<i64> {
    start..=start + HOUR - 1
}

/// The hours that `times` touch.
pub fn whole_hours(times: &RangeSet, zone: Zone) -> RangeSet {
    times
        .ranges()
        .map(|range| zone.hour(*range.start())..=zone.hour(*range.end()) + HOUR - 1)
        .collect()
}

pub fn whole_days(times: &RangeSet, zone: Zone) -> RangeSet {
    // A day has 23 to 25 hours, so 36 after its start is always in the next one.
    times
        .ranges()
        .map(|range| zone.day(*range.start())..=zone.day(zone.day(*range.end()) + 36 * HOUR) - 1)
        .collect()
}

/// The same times on the clock, so many days later or earlier. Near a change of the clocks, an hour more.
pub fn on_other_days(times: &RangeSet, days: RangeInclusive<i64>, zone: Zone) -> RangeSet {
    let shifted = |(range, days): (RangeInclusive<i64>, i64)| {
        let (first, last) = range.into_inner();
        // An hour that comes twice ends at neither of the two times that its start and end give alone.
        let end = (zone.add_days(last, days) + 1).max(zone.add_days(last + 1, days));
        zone.add_days(first, days)..=end - 1
    };
    itertools::iproduct!(times.ranges(), days).map(shifted).collect()
}

pub fn bounds(times: &RangeSet) -> Option<RangeInclusive<i64>> {
    Some(*times.ranges().next()?.start()..=*times.ranges().last()?.end())
}

/// The times that `table` can still hold rows for.
pub fn unexpired(state: &State, table: &str, zone: Zone) -> RangeSet {
    let first_day = state.tables.get(table).and_then(|table| table.first_day);
    (first_day.map_or(*EVER.start(), |day| zone.first(day.into()))..=*EVER.end()).into()
}

/// A function of a time, for SQL. A batch has few different times, so it remembers its answers.
pub fn function(
    name: &str,
    gives: Kind,
    map: impl Fn(i64) -> i64 + Send + Sync + 'static,
) -> ScalarUDF {
    let data_type = |kind| Column::new("", kind).field().data_type().clone();
    let call = move |arguments: &[ColumnarValue]| {
        let mut known = [None; 256];
        let mut mapped = |time: i64| match &mut known
            [((time as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as usize]
        {
            Some((asked, answer)) if *asked == time => *answer,
            slot => slot.insert((time, map(time))).1,
        };
        let times = ColumnarValue::values_to_arrays(arguments)?.swap_remove(0);
        let times: &TimestampMicrosecondArray = times.as_primitive::<TimestampMicrosecondType>();
        let results = arrow::array::Int64Array::new(
            times.values().iter().map(|&time| mapped(time)).collect(),
            arrow::array::Array::nulls(times).cloned(),
        );
        Ok(ColumnarValue::Array(arrow::compute::cast(&results, &data_type(gives))?))
    };
    let result: DataType = data_type(gives);
    create_udf(
        name,
        vec![data_type(Kind::Timestamp)],
        result,
        Volatility::Immutable,
        Arc::new(call),
    )
}
