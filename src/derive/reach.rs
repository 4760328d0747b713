//! How far in time a changed hour of input matters to what is derived from it.

use ranlake_base::RangeSet;
use ranlake_spec::{Every, Zone};

#[derive(Clone, Copy)]
pub struct Reach {
    /// The period that is computed as a whole.
    pub period: Every,
    /// How long a sample stays in a sliding window.
    pub later: i64,
}

impl Reach {
    /// A changed hour matters only to its own period. A method whose results follow from those of
    /// the period before carries a change forward itself, as far as it makes a difference.
    pub fn within(period: Every) -> Self {
        Self { period, later: 0 }
    }

    pub fn whole_periods(self, times: &RangeSet, zone: Zone) -> RangeSet {
        let around = |time: &i64| self.period.period_around(*time, zone);
        let whole =
            times.ranges().map(|own| *around(own.start()).start()..=*around(own.end()).end());
        whole.collect()
    }

    /// The times whose results may change when the input changes in `hours`.
    pub fn affected(self, hours: &RangeSet, zone: Zone) -> RangeSet {
        let periods = self.whole_periods(hours, zone);
        periods.ranges().map(|range| *range.start()..=range.end() + self.later).collect()
    }
}
