//! Merges over time and over objects, on rows that are built by hand.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float64Array, ListArray, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow::compute::cast;
use arrow::datatypes::Float64Type;
use datafusion::execution::memory_pool::MemoryPool;
use itertools::Itertools;
use ranlake_lake::{conform, from_batch};
use ranlake_spec::{Column, HOUR, Kind, RollUp};
use serde::de::DeserializeOwned;

use super::columns::Columns;
use super::counter::{Over, RollupCounter};
use super::counters::RollupCounters;
use super::reducer::{Reducer, Reduction};
use super::rollup_columns;
use crate::engine::QueryPool;

/// One hour's sample: its hour, its object and its value.
type Sample = (i64, u32, f64);

fn value_column() -> Column {
    Column::new("value", Kind::Double)
}

fn counters(column: &Column, rule: RollUp) -> RollupCounters {
    RollupCounters::new([RollupCounter::new(column, rule.clone(), rule)])
}

fn rows(samples: &[Sample]) -> Columns {
    let times = TimestampMicrosecondArray::from_iter_values(samples.iter().map(|own| own.0 * HOUR));
    let objects = samples.iter().map(|own| own.1.to_string());
    let mut rows = Columns::default();
    rows.set("ts", Arc::new(times.with_timezone("UTC")));
    rows.set("station", Arc::new(StringArray::from(vec!["a"; samples.len()])));
    rows.set("object", Arc::new(StringArray::from_iter_values(objects)));
    rows.set("period", Arc::new(Float64Array::from_value(3600.0, samples.len())));
    rows.set("value", Arc::new(Float64Array::from_iter_values(samples.iter().map(|own| own.2))));
    rows.set("_value_at", rows.get("ts").unwrap().clone());
    rows
}

fn reduce(reduction: Reduction, pool: usize, batches: Vec<Columns>) -> Vec<RecordBatch> {
    let pool: Arc<dyn MemoryPool> = Arc::new(QueryPool::new(pool));
    let mut reducer = Reducer::new(Arc::new(reduction), &pool);
    batches.into_iter().for_each(|rows| reducer.push(rows).unwrap());
    reducer.finish().unwrap().map(Result::unwrap).collect()
}

fn values<T: DeserializeOwned>(batches: &[RecordBatch], column: Column) -> Vec<T> {
    let columns = [column];
    let read = |batch| from_batch::<(T,)>(&conform(batch, &columns).unwrap());
    batches.iter().flat_map(|batch| read(batch).unwrap()).map(|row| row.0).collect()
}

#[test]
fn batches_of_one_hour_and_of_several_merge_by_each_rule() {
    let batches: [&[Sample]; 3] = [&[(3, 1, 3.0)], &[(0, 1, 2.0), (1, 1, 6.0)], &[(2, 1, 1.0)]];
    let rules = [
        (RollUp::Sum, 12.0),
        (RollUp::Avg, 3.0),
        (RollUp::Min, 1.0),
        (RollUp::Max, 6.0),
        (RollUp::Last, 3.0),
    ];
    for (rule, expected) in rules {
        let counters = counters(&value_column(), rule.clone());
        let batches =
            batches.map(|samples| counters.add_weights(rows(samples), Over::Time).unwrap());
        let merged = reduce(counters.over_time(|_| 0, &[]), 1 << 20, batches.into());
        assert_eq!(values::<f64>(&merged, value_column()), [expected], "{rule:?}");
    }
}

#[test]
fn a_mean_of_arrays_keeps_every_bin_from_the_stored_hours_to_the_day() {
    let column = Column { array: true, ..value_column() };
    let counters = counters(&column, RollUp::Avg);
    let stored_hour = |(hour, bins): (i64, [f64; 2])| {
        let bins = ListArray::from_iter_primitive::<Float64Type, _, _>([Some(bins.map(Some))]);
        let bins: ArrayRef = cast(&bins, column.field().data_type()).unwrap();
        let mut rows = rows(&[(hour, 1, 0.0)]);
        rows.set("value", bins);
        let rows = counters.within_objects(rows).unwrap().into_batch().unwrap();
        let mut columns = rollup_columns(&counters);
        columns
            .iter_mut()
            .filter(|own| own.name == "period")
            .for_each(|own| own.kind = Kind::Double);
        Columns::from_batch(&conform(&rows, &columns).unwrap())
    };
    let hours = [(0, [1.0, 10.0]), (1, [3.0, 30.0])].map(stored_hour);
    let day = reduce(counters.over_time(|_| 0, &[]), 1 << 20, hours.into());
    assert_eq!(values::<Vec<Option<f64>>>(&day, column), [[Some(2.0), Some(20.0)]]);
}

#[test]
fn rows_spill_only_if_they_do_not_fit_and_give_the_same_sums() {
    const OBJECTS: usize = 40_000;
    let hour = |hour| rows(&(0..OBJECTS as u32).map(|object| (hour, object, 1.0)).collect_vec());
    for (pool, spills) in [(1 << 30, false), (0, true)] {
        let reduction = counters(&value_column(), RollUp::Sum).over_time(|_| 0, &[]);
        let merged = reduce(reduction, pool, vec![hour(0), hour(1)]);
        assert_eq!(merged.len() > 1, spills);
        assert_eq!(values::<f64>(&merged, value_column()), vec![2.0; OBJECTS]);
    }
}
