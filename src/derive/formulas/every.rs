//! The periods that a KPI is given for.

use crate::spec::{HOUR, Zone, suggest};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Every {
    Quarter,
    Hour,
    Day,
    /// The one hour of each day that has the most traffic.
    BusyHour,
    All,
}

impl Every {
    /// The start of the period that `time` is in. A range that is taken whole starts at `first`.
    pub fn start(self, time: i64, first: i64, zone: Zone) -> i64 {
        match self {
            // Every zone is a whole number of quarters from UTC.
            Self::Quarter => time - time.rem_euclid(HOUR / 4),
            Self::Hour | Self::BusyHour => zone.hour(time),
            Self::Day => zone.day(time),
            Self::All => first,
        }
    }
}

impl std::str::FromStr for Every {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let choices = [
            ("15m", Self::Quarter),
            ("hour", Self::Hour),
            ("day", Self::Day),
            ("busy_hour", Self::BusyHour),
            ("all", Self::All),
        ];
        let found = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(text));
        found.map(|choice| choice.1).ok_or_else(|| suggest(text, choices.map(|choice| choice.0)))
    }
}
