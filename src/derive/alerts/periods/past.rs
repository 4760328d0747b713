//! The values of earlier periods, from which a baseline is taken.
//!
//! A baseline is the subject's values at the same time on the last so many days. In an episode, each
//! period's own value is hidden, and the one that would drop out of the baseline takes its place. So
//! the baseline stays as it was, however long the episode lasts.

use std::collections::BTreeMap;
use std::ops::RangeBounds;

use foldhash::HashMap;

#[derive(Default)]
pub struct Past(BTreeMap<i64, PastPeriod>);

#[derive(Default)]
pub struct PastPeriod {
    /// For each subject, the value that counts in baselines, or NaN.
    values: Vec<f64>,
    /// For the subjects that are in an episode, the other of its own value and the carried one.
    others: HashMap<usize, f64>,
}

impl PastPeriod {
    pub fn value(&self, subject: usize) -> Option<f64> {
        self.values.get(subject).copied().filter(|value| !value.is_nan())
    }

    /// Sets the subject's own value, and the one that takes its place once it is hidden.
    pub fn set(&mut self, subject: usize, own: f64, carried: f64) {
        if self.values.len() <= subject {
            self.values.resize(subject + 1, f64::NAN);
        }
        self.values[subject] = own;
        if !carried.is_nan() {
            self.others.insert(subject, carried);
        }
    }
}

impl Past {
    pub fn period(&self, start: i64) -> Option<&PastPeriod> {
        self.0.get(&start)
    }

    pub fn period_mut(&mut self, start: i64) -> &mut PastPeriod {
        self.0.entry(start).or_default()
    }

    /// Hides the subject's own values in `periods`, or brings them back if they are hidden.
    pub fn swap(&mut self, subject: usize, periods: impl RangeBounds<i64>) {
        for (_, PastPeriod { values, others }) in self.0.range_mut(periods) {
            if let Some(value) = values.get_mut(subject) {
                std::mem::swap(value, others.entry(subject).or_insert(f64::NAN));
            }
        }
    }
}

/// `None` if there are no values.
pub fn median(values: &mut [f64]) -> Option<f64> {
    let middle = values.len().checked_sub(1)? / 2;
    let is_even = values.len().is_multiple_of(2);
    let (_, &mut low, above) = values.select_nth_unstable_by(middle, f64::total_cmp);
    let high = above.iter().copied().reduce(f64::min).filter(|_| is_even);
    Some(high.map_or(low, |high| low.midpoint(high)))
}
