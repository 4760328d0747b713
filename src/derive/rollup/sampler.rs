//! Makes one item's own rows into samples of its counters, or of measures, and merges those over
//! time.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::compute::cast;
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use foldhash::HashSet;
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Filter, Snapshot};
use ranlake_ledger::{State, item_table};
use ranlake_spec::{Column, Kind, Schema, Shape, Suspect, Zone, key_columns};

use super::columns::Columns;
use super::counter::{Over, RollupCounter};
use super::counters::{
    OBJECT, OBJECT_AND_TIME, RollupCounters, TimeBucket, during, in_buckets, to_strings,
};
use super::measures::ItemMeasures;
use super::reducer::{Operation, Reduction};
use super::{periods, samples};
use crate::times;

#[derive(Clone)]
pub struct Sampler {
    pub item: String,
    /// The columns of the item's table.
    pub columns: Arc<[Column]>,
    pub counters: RollupCounters,
    /// How to compute the counters, if they are measures.
    pub item_measures: Option<Arc<ItemMeasures>>,
    pub suspect: Suspect,
    pub rows: RowsOfSample,
    /// Whether an object has samples all the time, so that their seconds tell how much is missing.
    pub is_gapless: bool,
    zone: Zone,
}

/// How many rows one object may have at one time.
#[derive(Clone, Copy, PartialEq, serde::Serialize)]
pub enum RowsOfSample {
    One,
    /// The entries of a list, which are merged by the `over_objects` rules.
    List,
    /// One row for each period and each measurement job.
    Jobs,
}

/// The item's columns: those that its table has, and those that the spec declares.
pub fn item_columns(spec: &CompiledSpec, state: &State, item: &str) -> Vec<Column> {
    let stored = state.tables.get(&item_table(item));
    let mut schema = stored.map(|table| table.schema.clone()).unwrap_or_default();
    let keys = |_| Schema { columns: key_columns(true), ..Schema::default() };
    schema.widen(&spec.item(item).map_or_else(keys, |item| spec.schema(item)));
    schema.columns
}

impl Sampler {
    pub fn new(
        spec: &CompiledSpec,
        item: &str,
        columns: Arc<[Column]>,
        counters: RollupCounters,
    ) -> Self {
        let shape = spec.item(item).map(|item| item.shape).ok().filter(|_| !spec.is_named());
        let rows = match shape {
            _ if spec.is_named() => RowsOfSample::Jobs,
            Some(Shape::List) => RowsOfSample::List,
            _ => RowsOfSample::One,
        };
        let (suspect, is_gapless) =
            (spec.settings.quality.suspect, shape.is_none_or(|shape| shape == Shape::Series));
        Self {
            item: item.into(),
            columns,
            counters,
            item_measures: None,
            suspect,
            rows,
            is_gapless,
            zone: spec.zone(),
        }
    }

    /// The columns of the item's table that the sampler reads.
    pub fn inputs(&self) -> Vec<Column> {
        let mut names: HashSet<_> = match &self.item_measures {
            Some(measures) => measures.columns.iter().map(|column| column.name.as_str()).collect(),
            None => self
                .counters
                .all()
                .iter()
                .flat_map(|own| own.weights().chain([own.name()]))
                .collect(),
        };
        names.extend(OBJECT_AND_TIME.into_iter().chain(["period"]));
        names.extend((self.rows == RowsOfSample::Jobs).then_some("file_id"));
        names.extend((self.suspect == Suspect::Exclude).then_some("suspect"));
        self.columns.iter().filter(|own| names.contains(own.name.as_str())).cloned().collect()
    }

    /// The days among `times` on which the item has a period longer than an hour.
    pub fn long_days(&self, snapshot: &Snapshot, times: &RangeSet) -> Result<RangeSet> {
        let (days, long) = (times::whole_days(times, self.zone), periods::LONG.into());
        if self.rows != RowsOfSample::Jobs || days.is_empty() {
            return Ok(RangeSet::default());
        }
        let filters = [Filter::Numbers("ts", &days), Filter::Numbers("period", &long)];
        let columns = [Column::new("ts", Kind::Timestamp), Column::new("period", Kind::Long)];
        let mut starts = BTreeSet::new();
        snapshot.scan(
            &item_table(&self.item),
            &Filter::AllOf(&filters),
            &columns,
            &mut |batch| {
                let times = batch["ts"].as_primitive::<TimestampMicrosecondType>();
                let periods = batch["period"].as_primitive::<Int64Type>();
                let samples = times.values().iter().zip(periods.values());
                starts.extend(
                    samples.filter(|(_, period)| long.contains(**period)).map(|(ts, _)| *ts),
                );
                Ok(())
            },
        )?;
        Ok(times::whole_days(&starts.into_iter().collect(), self.zone).intersection(&days))
    }

    /// Widens `times` to all the rows that [`periods::choose`] must see to decide about them.
    pub fn competing_times(&self, snapshot: &Snapshot, times: &RangeSet) -> Result<RangeSet> {
        Ok(match self.rows {
            RowsOfSample::Jobs => {
                times::whole_hours(times, self.zone).union(&self.long_days(snapshot, times)?)
            }
            RowsOfSample::One | RowsOfSample::List => times.clone(),
        })
    }

    /// Merges the item's rows at `times` over time. Rows at other times only take part in the
    /// choice between periods.
    pub fn over_time(&self, times: RangeSet, bucket: impl TimeBucket) -> Reduction {
        let this = self.clone();
        let merge: Operation = Box::new(move |rows| {
            let samples = during(this.samples(rows)?, &times)?;
            this.counters.merge(&in_buckets(samples, bucket)?, Over::Time, &OBJECT_AND_TIME)
        });
        match self.rows {
            // Each row is a whole sample, so each batch can be merged as it arrives.
            RowsOfSample::One => {
                Reduction { prepare: merge, ..self.counters.over_time(bucket, &[]) }
            }
            RowsOfSample::List | RowsOfSample::Jobs => Reduction {
                keys: to_strings(&OBJECT),
                prepare: Box::new(Ok),
                finish: merge,
                is_repeatable: false,
            },
        }
    }

    /// Turns the item's own rows into one row for each sample, with the columns of a roll-up.
    fn samples(&self, rows: Columns) -> Result<Columns> {
        let mut rows = if self.rows == RowsOfSample::Jobs { samples::join(rows)? } else { rows };
        if self.suspect == Suspect::Exclude
            && let Ok(flags) = rows.doubles("suspect")
        {
            let is_trusted = flags.iter().map(|flag| flag.is_none_or(|flag| flag == 0.0));
            rows = rows.filter(&BooleanArray::from(is_trusted.collect_vec()))?;
        }
        if let Some(measures) = &self.item_measures {
            rows = measures.apply(&rows, self.counters.measured().iter().map(|own| &own.column))?;
        }
        for counter in self.counters.all() {
            let doubles = cast(rows.get(counter.name())?, counter.column.field().data_type())?;
            rows.set(counter.name(), doubles);
            if let Some(time) = counter.time_column() {
                rows.set(&time, rows.get("ts")?.clone());
            }
        }
        match self.rows {
            RowsOfSample::One => self.counters.add_weights(rows, Over::Time),
            RowsOfSample::List => self.counters.within_objects(rows),
            RowsOfSample::Jobs => {
                let measured =
                    self.counters.all().iter().filter(|counter| counter.column.is_counter());
                let names = measured.map(RollupCounter::name).collect_vec();
                periods::choose(self.counters.add_weights(rows, Over::Time)?, &names, self.zone)
            }
        }
    }
}
