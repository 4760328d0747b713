//! The periods that a KPI is given for.

use std::ops::RangeInclusive;

use chrono::{Datelike, NaiveDate, Weekday};

use super::{HOUR, Zone, suggest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Every {
    Quarter,
    Hour,
    Day,
    /// A week starts on Monday.
    Week,
    Month,
    /// The one hour of each day that has the most traffic.
    BusyHour,
    All,
}

impl Every {
    /// The start of the period that `time` is in. [`Self::All`] has one period, starting at
    /// `first`.
    pub fn start(self, time: i64, first: i64, zone: Zone) -> i64 {
        let midnight =
            |date: Option<NaiveDate>| date.map_or(time, |date| zone.first_instant(date.into()));
        match self {
            // Every zone's offset from UTC is a whole number of quarter hours.
            Self::Quarter => time - time.rem_euclid(HOUR / 4),
            Self::Hour | Self::BusyHour => zone.hour(time),
            Self::Day => zone.day(time),
            Self::Week => midnight(zone.date(time).week(Weekday::Mon).checked_first_day()),
            Self::Month => midnight(zone.date(time).with_day(1)),
            Self::All => first,
        }
    }

    /// The whole period that `time` is in.
    pub fn period_around(self, time: i64, zone: Zone) -> RangeInclusive<i64> {
        if self == Self::All {
            return super::zone::EVER;
        }
        let start = self.start(time, time, zone);
        start..=self.start(start + self.longest(), time, zone) - 1
    }

    /// The length of the longest such period, allowing for clock changes. Any two periods together
    /// are longer, so a period's start plus this length lies in the next period.
    pub fn longest(self) -> i64 {
        match self {
            Self::Quarter => HOUR / 4,
            Self::Hour | Self::BusyHour => HOUR,
            Self::Day => 25 * HOUR,
            Self::Week => (7 * 24 + 1) * HOUR,
            Self::Month | Self::All => (31 * 24 + 1) * HOUR,
        }
    }

    /// The period that one row of a result stands for. Busy hours have one row a day.
    pub fn row_period(self) -> Self {
        if self == Self::BusyHour { Self::Day } else { self }
    }

    pub fn is_within_an_hour(self) -> bool {
        matches!(self, Self::Quarter | Self::Hour | Self::BusyHour)
    }
}

impl std::str::FromStr for Every {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let choices = [
            ("15m", Self::Quarter),
            ("hour", Self::Hour),
            ("day", Self::Day),
            ("week", Self::Week),
            ("month", Self::Month),
            ("busy_hour", Self::BusyHour),
            ("all", Self::All),
        ];
        let found = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(text));
        found.map(|choice| choice.1).ok_or_else(|| suggest(text, choices.map(|choice| choice.0)))
    }
}
