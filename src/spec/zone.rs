//! Times are microseconds since 1970 in UTC. The spec's zone turns them into days and hours.

use std::ops::RangeInclusive;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::Tz;

pub const SECOND: i64 = 1_000_000;
pub const HOUR: i64 = 3600 * SECOND;

/// The times that every reader of the lake can show: the years 1900 to 9999, less the last day.
pub const EVER: RangeInclusive<i64> = -2_208_988_800 * SECOND..=253_402_214_400 * SECOND - 1;

#[derive(Clone, Copy, Debug)]
pub struct Zone(pub Tz);

impl Zone {
    pub fn local(self, time: i64) -> DateTime<Tz> {
        DateTime::from_timestamp_micros(time).unwrap_or_default().with_timezone(&self.0)
    }

    pub fn date(self, time: i64) -> NaiveDate {
        self.local(time).date_naive()
    }

    /// The start of the local hour. In a zone such as India's, that is half past in UTC.
    pub fn hour(self, time: i64) -> i64 {
        let offset = i64::from(self.local(time).offset().fix().local_minus_utc()) * SECOND;
        time - (time + offset).rem_euclid(HOUR)
    }

    /// The start of the local day.
    pub fn day(self, time: i64) -> i64 {
        self.first_instant(self.date(time).into())
    }

    /// The same local time of day, `days` later. A negative count goes back.
    pub fn add_days(self, time: i64, days: i64) -> i64 {
        self.first_instant(self.local(time).naive_local() + chrono::TimeDelta::days(days))
    }

    /// The first instant at which the clocks show `local`. If a change to summer time skips
    /// `local`, it is moved on by quarters of an hour until the clocks show it.
    pub fn first_instant(self, local: NaiveDateTime) -> i64 {
        let later =
            (0..).map_while(|n| local.checked_add_signed(chrono::TimeDelta::minutes(15 * n)));
        let mut times = later.filter_map(|local| self.0.from_local_datetime(&local).earliest());
        times.next().map_or(i64::MAX, |time| time.timestamp_micros())
    }

    /// The instant of a local time. When clocks go back, a time happens twice: the second instant
    /// is taken unless it is after `latest`, such as the time at which the file was written.
    pub fn resolve(self, local: NaiveDateTime, latest: i64) -> Result<i64, String> {
        let times = self.0.from_local_datetime(&local).map(|time| time.timestamp_micros());
        let time = times.latest().filter(|&time| time <= latest).or(times.earliest());
        time.ok_or_else(|| format!("the clocks of {} skip {local}", self.0))
    }

    /// Whether the local time of `time` happens twice, because the clocks go back.
    pub fn is_repeated(self, time: i64) -> bool {
        self.0.from_local_datetime(&self.local(time).naive_local()).single().is_none()
    }

    pub fn show(self, time: i64) -> String {
        self.local(time).format("%Y-%m-%d %H:%M:%S %Z").to_string()
    }
}
