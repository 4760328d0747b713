//! One field in a roll-up, and the helper columns that let its merged values be merged again.

use std::sync::Arc;

use arrow::array::{AsArray, Float64Array};
use arrow::compute::take;
use ranlake_base::Result;
use ranlake_spec::{Column, Kind, RollUp};

use super::columns::{Columns, Groups};
use super::fold::{GroupedNumbers, last_rows, weights_by_bin};

#[derive(Clone)]
pub struct RollupCounter {
    /// The counter's column, whose values are always doubles here.
    pub column: Column,
    pub over_time: RollUp,
    pub over_objects: RollUp,
}

/// Which of a counter's two rules applies.
#[derive(Clone, Copy, PartialEq)]
pub enum Over {
    Time,
    Objects,
}

/// The counter that a column of a roll-up belongs to: itself, or the one that it is a helper of.
pub fn owner_of(column: &str) -> &str {
    let helper = column.strip_prefix('_');
    helper
        .and_then(|name| name.strip_suffix("_weight").or(name.strip_suffix("_at")))
        .unwrap_or(column)
}

impl RollupCounter {
    pub fn new(column: &Column, over_time: RollUp, over_objects: RollUp) -> Self {
        Self { column: Column { kind: Kind::Double, ..column.clone() }, over_time, over_objects }
    }

    pub fn name(&self) -> &str {
        &self.column.name
    }

    pub fn is_sum(&self) -> bool {
        [&self.over_time, &self.over_objects] == [&RollUp::Sum; 2]
    }

    fn rule(&self, over: Over) -> &RollUp {
        if over == Over::Time { &self.over_time } else { &self.over_objects }
    }

    /// The other fields that its averages are weighted by.
    pub fn weights(&self) -> impl Iterator<Item = &str> {
        [&self.over_time, &self.over_objects].into_iter().filter_map(|rule| {
            if let RollUp::AvgBy(weight) = rule { Some(weight.as_str()) } else { None }
        })
    }

    fn weight_column(&self) -> String {
        format!("_{}_weight", self.name())
    }

    pub fn time_column(&self) -> Option<String> {
        let keeps_time = self.over_time == RollUp::Last || self.over_objects == RollUp::Last;
        keeps_time.then(|| format!("_{}_at", self.name()))
    }

    /// The columns stored with the counter: the weight behind an average over time, and the time of
    /// a last value.
    pub fn helper_columns(&self) -> impl Iterator<Item = Column> {
        let name = self.name();
        let weight = self.over_time.is_mean().then(|| {
            let about = format!("The weight behind the average {name}");
            let weight = Column::described(&self.weight_column(), Kind::Double, &about);
            Column { array: self.column.array, ..weight }
        });
        let time = self.time_column().map(|time| {
            Column::described(&time, Kind::Timestamp, &format!("The time of the last {name}"))
        });
        weight.into_iter().chain(time)
    }

    /// The columns that [`Self::merge`] adds over time, in its order.
    pub fn names_merged_over_time(&self) -> impl Iterator<Item = String> {
        let weight = self.over_time.is_mean().then(|| self.weight_column());
        [self.time_column(), weight, Some(self.name().into())].into_iter().flatten()
    }

    /// If the rule is an average, adds the column with each row's initial weight.
    pub fn add_weights(&self, rows: &mut Columns, over: Over) -> Result<()> {
        let weights = match (self.rule(over), over) {
            (RollUp::AvgBy(weight), _) => rows.doubles(weight)?,
            (RollUp::Avg | RollUp::AvgDb, Over::Time) => rows.doubles("period")?,
            (RollUp::Avg | RollUp::AvgDb, Over::Objects) => {
                Float64Array::from_value(1.0, rows.times()?.len())
            }
            _ => return Ok(()),
        };
        let weights = match rows.get(self.name())?.as_list_opt() {
            // Weights over time are stored and merged further, and an array has one for each bin.
            Some(arrays) if over == Over::Time => weights_by_bin(arrays, &weights),
            _ => Arc::new(weights),
        };
        rows.set(&self.weight_column(), weights);
        Ok(())
    }

    /// Merges the counter in each group, and adds its column and its helper columns to `merged`.
    pub fn merge(
        &self,
        rows: &Columns,
        groups: &Groups,
        over: Over,
        merged: &mut Columns,
    ) -> Result<()> {
        let (name, values) = (self.name(), rows.get(self.name())?);
        if let Some(time) = self.time_column() {
            let lasts = last_rows(values, rows.get(&time)?, groups)?;
            merged.set(&time, take(rows.get(&time)?, &lasts, None)?);
            if *self.rule(over) == RollUp::Last {
                merged.set(name, take(values, &lasts, None)?);
            }
        }
        let (numbers, weight) = (|| GroupedNumbers::new(values, groups), self.weight_column());
        let (power, decibels) =
            (|db: f64| 10f64.powf(db / 10.0), |power: f64| 10.0 * power.log10());
        let mut keep_weights = |(means, weights)| {
            merged.set(&weight, weights);
            means
        };
        let values = match self.rule(over) {
            RollUp::Last => return Ok(()),
            RollUp::Sum => numbers().sum(),
            RollUp::Min => numbers().min(),
            RollUp::Max => numbers().max(),
            RollUp::Avg | RollUp::AvgBy(_) => {
                keep_weights(numbers().mean(rows.get(&weight)?, |value| value, |mean| mean)?)
            }
            RollUp::AvgDb => keep_weights(numbers().mean(rows.get(&weight)?, power, decibels)?),
        };
        merged.set(name, values);
        Ok(())
    }
}
