//! The counters that are rolled up together, and the ways in which their rows merge.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, TimestampMicrosecondArray};
use arrow::compute::{max, min, take};
use arrow::datatypes::TimestampMicrosecondType;
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_spec::{Column, Kind, RollUp};

use super::columns::{Columns, Groups};
use super::counter::{Over, RollupCounter};
use super::reducer::{Operation, Reduction};
use crate::times;

pub const OBJECT: [&str; 2] = ["station", "object"];
pub const OBJECT_AND_TIME: [&str; 3] = ["ts", "station", "object"];

/// A function from a time to the start of the quarter, hour or day that it is merged into.
pub trait TimeBucket: Fn(i64) -> i64 + Copy + Send + Sync + 'static {}

impl<F: Fn(i64) -> i64 + Copy + Send + Sync + 'static> TimeBucket for F {}

/// The counters of one roll-up. The first is always `period`, which is merged like a counter.
#[derive(Clone)]
pub struct RollupCounters(Arc<[RollupCounter]>);

impl RollupCounters {
    pub(super) fn new(measured: impl IntoIterator<Item = RollupCounter>) -> Self {
        let period =
            RollupCounter::new(&Column::new("period", Kind::Long), RollUp::Sum, RollUp::Avg);
        Self([period].into_iter().chain(measured).collect())
    }

    pub(super) fn all(&self) -> &[RollupCounter] {
        &self.0
    }

    /// All the counters but `period`.
    pub(super) fn measured(&self) -> &[RollupCounter] {
        &self.0[1..]
    }

    /// Keeps the `wanted` counters, and the counters that those are weighted by.
    pub(super) fn only(&self, wanted: impl Fn(&str) -> bool) -> Self {
        let mut needed: BTreeSet<_> =
            self.0.iter().map(RollupCounter::name).filter(|name| wanted(name)).collect();
        // A weight may have a weight of its own.
        while let Some(weight) = (self.0.iter().filter(|counter| needed.contains(counter.name())))
            .flat_map(RollupCounter::weights)
            .find(|weight| !needed.contains(weight))
        {
            needed.insert(weight);
        }
        Self::new(self.measured().iter().filter(|own| needed.contains(own.name())).cloned())
    }

    /// Each counter's column, with its `over_time` and `over_objects` rules.
    pub fn rules(&self) -> impl Iterator<Item = (&Column, [&RollUp; 2])> {
        self.0.iter().map(|own| (&own.column, [&own.over_time, &own.over_objects]))
    }

    /// Whether every counter but `period` is a plain sum. Times and objects can then be merged at
    /// once, unless `period` is read.
    pub fn are_sums(&self) -> bool {
        self.measured().iter().all(RollupCounter::is_sum)
    }

    /// Merges each object's rows that have the same `bucket(ts)`, and the same `attributes`.
    pub fn over_time(&self, bucket: impl TimeBucket, attributes: &[&str]) -> Reduction {
        let keys = [&OBJECT_AND_TIME[..], attributes].concat();
        let merge = self.merging(Over::Time, &keys);
        let mut merged_names = to_strings(&keys);
        merged_names.extend(self.0.iter().flat_map(RollupCounter::names_merged_over_time));
        let prepare = move |rows: Columns| {
            // A batch of one hour or one day has each object once, so grouping would not shrink it.
            let has_one_time = rows.times()?.iter().all_equal();
            let rows = in_buckets(rows, bucket)?;
            if has_one_time { rows.select(&merged_names) } else { merge(rows) }
        };
        Reduction {
            keys: to_strings(&OBJECT),
            prepare: Box::new(prepare),
            finish: self.merging(Over::Time, &keys),
            is_repeatable: true,
        }
    }

    /// Merges the rows that have the same `bucket(ts)`, and the same `keys`.
    pub fn over_objects(&self, bucket: impl TimeBucket, keys: &[&str]) -> Reduction {
        let with_time = [&["ts"], keys].concat();
        let (this, merge) = (self.clone(), self.merging(Over::Objects, &with_time));
        Reduction {
            keys: to_strings(if keys.is_empty() { &with_time } else { keys }),
            prepare: Box::new(move |rows| {
                merge(this.add_weights(in_buckets(rows, bucket)?, Over::Objects)?)
            }),
            finish: self.merging(Over::Objects, &with_time),
            is_repeatable: true,
        }
    }

    fn merging(&self, over: Over, keys: &[&str]) -> Operation {
        let (this, keys) = (self.clone(), to_strings(keys));
        Box::new(move |rows| this.merge(&rows, over, &keys))
    }

    /// Merges the rows that one object has at one time, by the `over_objects` rules. The result has
    /// the weights for merging over time.
    pub(super) fn within_objects(&self, rows: Columns) -> Result<Columns> {
        let merged =
            self.merge(&self.add_weights(rows, Over::Objects)?, Over::Objects, &OBJECT_AND_TIME)?;
        self.add_weights(merged, Over::Time)
    }

    pub(super) fn add_weights(&self, mut rows: Columns, over: Over) -> Result<Columns> {
        self.0.iter().try_for_each(|counter| counter.add_weights(&mut rows, over))?;
        Ok(rows)
    }

    pub(super) fn merge(
        &self,
        rows: &Columns,
        over: Over,
        keys: &[impl AsRef<str>],
    ) -> Result<Columns> {
        self.merge_groups(rows, &rows.group_by(keys)?, over, keys)
    }

    pub(super) fn merge_groups(
        &self,
        rows: &Columns,
        groups: &Groups,
        over: Over,
        keys: &[impl AsRef<str>],
    ) -> Result<Columns> {
        let mut merged = Columns::default();
        for key in keys.iter().map(AsRef::as_ref) {
            merged.set(key, take(rows.get(key)?, &groups.representatives, None)?);
        }
        for counter in &*self.0 {
            counter.merge(rows, groups, over, &mut merged)?;
        }
        Ok(merged)
    }
}

pub fn to_strings(names: &[&str]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

pub fn in_buckets(mut rows: Columns, bucket: impl TimeBucket) -> Result<Columns> {
    let starts = TimestampMicrosecondArray::from(times::map_cached(rows.times()?, bucket));
    rows.set("ts", Arc::new(starts.with_timezone("UTC")));
    Ok(rows)
}

pub fn during(rows: Columns, times: &RangeSet) -> Result<Columns> {
    let own = rows.get("ts")?.as_primitive::<TimestampMicrosecondType>();
    if min(own).zip(max(own)).is_some_and(|(first, last)| times.covers(first..=last)) {
        return Ok(rows);
    }
    let is_wanted =
        BooleanArray::from(times::map_cached(own.values(), |time| times.contains(time)));
    rows.filter(&is_wanted)
}
