//! The same range of time, so much earlier.

use ranlake_base::RangeSet;
use ranlake_spec::{HOUR, Zone};

use crate::times::DAY;

/// Whole days go by the clock, so that nine in the morning is compared with nine in the morning.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Shift(i64);

impl Shift {
    pub fn is_whole_days(self) -> bool {
        self.0 % DAY == 0
    }

    pub fn back(self, time: i64, zone: Zone) -> i64 {
        Self(-self.0).forward(time, zone)
    }

    pub fn forward(self, time: i64, zone: Zone) -> i64 {
        if self.0 != 0 && self.is_whole_days() {
            zone.add_days(time, self.0 / DAY)
        } else {
            time + self.0
        }
    }

    pub fn earlier(self, times: &RangeSet, zone: Zone) -> RangeSet {
        // The last moment of a repeated hour would otherwise be taken for that of the first.
        let end = |last: i64| (self.back(last, zone) + 1).max(self.back(last + 1, zone)) - 1;
        times.ranges().map(|range| self.back(*range.start(), zone)..=end(*range.end())).collect()
    }
}

impl std::str::FromStr for Shift {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let micros = humantime::parse_duration(text)
            .ok()
            .and_then(|span| i64::try_from(span.as_micros()).ok());
        let fitting =
            micros.filter(|micros| (HOUR..=3660 * DAY).contains(micros) && micros % HOUR == 0);
        fitting.map(Self).ok_or_else(|| "give whole hours, days or weeks, such as 7d".into())
    }
}
