//! Aggregates of arrays, such as histograms, bin by bin.
//!
//! Each takes the values, and their weights: one for each bin, or one for all.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, ListArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, Volatility, create_udaf};
use datafusion::prelude::SessionContext;

use crate::spec::{Column, Kind};

#[derive(Clone, Copy, Debug)]
struct Rule {
    /// What a value and its weight contribute.
    term: fn(f64, f64) -> f64,
    combine: fn(f64, f64) -> f64,
    /// Of the combined terms, and the total weight.
    result: fn(f64, f64) -> Option<f64>,
}

pub fn register(session: &SessionContext) {
    let sum =
        Rule { term: |value, _| value, combine: |a, b| a + b, result: |total, _| Some(total) };
    let rules = [
        ("bins_sum", sum),
        ("bins_min", Rule { combine: f64::min, ..sum }),
        ("bins_max", Rule { combine: f64::max, ..sum }),
        ("bins_weight", Rule { result: |_, weight| Some(weight), ..sum }),
        (
            "bins_avg",
            Rule {
                term: |value, weight| value * weight,
                result: |total, weight| (weight != 0.0).then(|| total / weight),
                ..sum
            },
        ),
        (
            "bins_avg_db",
            Rule {
                term: |db, weight| 10f64.powf(db / 10.0) * weight,
                result: |total, weight| (weight != 0.0).then(|| 10.0 * (total / weight).log10()),
                ..sum
            },
        ),
    ];
    let list = DataType::List(Column::new("", Kind::Double).element());
    for (name, rule) in rules {
        let pair = vec![list.clone(), list.clone()];
        let start = Arc::new(move |_: datafusion::logical_expr::function::AccumulatorArgs| {
            Ok(Box::new(Bins { rule, bins: None }) as _)
        });
        session.register_udaf(create_udaf(
            name,
            pair.clone(),
            Arc::new(list.clone()),
            Volatility::Immutable,
            start,
            Arc::new(pair),
        ));
    }
}

#[derive(Debug)]
struct Bins {
    rule: Rule,
    /// For each bin that has had a value: its combined terms, and their weight. `None` until there is an array.
    bins: Option<Vec<Option<(f64, f64)>>>,
}

impl Bins {
    fn add(&mut self, arrays: &[ArrayRef], term: fn(f64, f64) -> f64) {
        for (values, weights) in
            arrays[0].as_list::<i32>().iter().zip(arrays[1].as_list::<i32>().iter())
        {
            let Some((values, weights)) = values.zip(weights) else { continue };
            let (values, weights) =
                (values.as_primitive::<Float64Type>(), weights.as_primitive::<Float64Type>());
            let bins = self.bins.get_or_insert_default();
            bins.resize(bins.len().max(values.len()), None);
            for ((bin, value), weight) in bins
                .iter_mut()
                .zip(values)
                .zip(weights.iter().collect::<Vec<_>>().into_iter().cycle())
            {
                let Some((value, weight)) = value.zip(weight) else { continue };
                let term = term(value, weight);
                *bin = Some(bin.map_or((term, weight), |(total, weights)| {
                    ((self.rule.combine)(total, term), weights + weight)
                }));
            }
        }
    }

    fn list(&self, value: impl Fn(f64, f64) -> Option<f64>) -> ScalarValue {
        let values: Float64Array = self
            .bins
            .iter()
            .flatten()
            .map(|bin| bin.and_then(|(total, weight)| value(total, weight)))
            .collect();
        let (offsets, nulls) = (
            OffsetBuffer::from_lengths([values.len()]),
            NullBuffer::from(vec![self.bins.is_some()]),
        );
        ScalarValue::List(Arc::new(ListArray::new(
            Column::new("", Kind::Double).element(),
            offsets,
            Arc::new(values),
            Some(nulls),
        )))
    }
}

impl Accumulator for Bins {
    fn update_batch(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        self.add(arrays, self.rule.term);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.add(states, |total, _| total);
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.list(|total, _| Some(total)), self.list(|_, weight| Some(weight))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.list(self.rule.result))
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.bins.as_ref().map_or(0, |bins| size_of_val(&bins[..]))
    }
}
