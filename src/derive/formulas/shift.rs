//! Moves times back, to compare a range with an earlier one.

use ranlake_base::RangeSet;
use ranlake_spec::{HOUR, Zone};

use crate::times::DAY;

/// A distance in microseconds. A shift of whole days follows the local clock, so that 09:00 is
/// compared with 09:00 even if the clocks have changed in between.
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
        // When the clocks go back, an hour comes twice. The later end covers both of them.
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
