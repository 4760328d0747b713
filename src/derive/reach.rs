//! How far in time a changed hour of input matters to what is derived from it.

use ranlake_base::{RangeSet, Result};
use ranlake_spec::{Every, Zone};

use crate::times;

#[derive(Clone, Copy)]
pub struct Reach {
    /// The period that is computed as a whole.
    pub period: Every,
    /// How long a sample stays in a sliding window.
    pub later: i64,
    /// On how many following days a period is part of the baseline.
    pub days: u32,
    /// How far back a period may complete a run of bad periods.
    pub earlier: i64,
}

impl Reach {
    /// A changed hour matters only to its own period.
    pub fn within(period: Every) -> Self {
        Self { period, later: 0, days: 0, earlier: 0 }
    }

    pub fn whole_periods(self, times: &RangeSet, zone: Zone) -> RangeSet {
        let around = |time: &i64| self.period.period_around(*time, zone);
        let whole =
            times.ranges().map(|own| *around(own.start()).start()..=*around(own.end()).end());
        whole.collect()
    }

    /// The times whose results may change when the input changes in `hours`. `input_times` gives
    /// the times that have any input, since no other period has a result.
    pub fn affected(
        self,
        hours: &RangeSet,
        zone: Zone,
        input_times: impl FnOnce() -> Result<RangeSet>,
    ) -> Result<RangeSet> {
        let stretched = |times: &RangeSet, before: i64, after: i64| -> RangeSet {
            times.ranges().map(|range| range.start() - before..=range.end() + after).collect()
        };
        let mut periods = self.whole_periods(hours, zone);
        if !hours.is_empty() && (self.days, self.earlier) != (0, 0) {
            let inputs = self.whole_periods(&input_times()?, zone);
            let with_input =
                |times: RangeSet| self.whole_periods(&times.intersection(&inputs), zone);
            let following = times::on_other_days(hours, 1..=self.days.into(), zone);
            periods = periods.union(&with_input(times::whole_hours(&following, zone)));
            periods = periods.union(&with_input(stretched(&periods, self.earlier, 0)));
        }
        Ok(stretched(&periods, 0, self.later))
    }
}

#[cfg(test)]
mod tests {
    use ranlake_spec::HOUR;

    use super::*;

    #[test]
    fn an_hour_reaches_the_baselines_and_the_runs_that_it_is_in_where_they_have_input() {
        let hours = |hours: &[i64]| hours.iter().map(|hour| times::hour(hour * HOUR)).collect();
        let zone = ranlake_ledger::State::default().zone();
        let reach = Reach { days: 2, earlier: HOUR, ..Reach::within(Every::Hour) };
        let affected = reach.affected(&hours(&[5]), zone, || Ok(hours(&[3, 4, 28, 29, 52, 77])));
        assert_eq!(affected.unwrap(), hours(&[4, 5, 28, 29]));
    }
}
