//! One field in a roll-up, and the SQL that merges its values.

use crate::spec::{Column, Kind, RollUp};

#[derive(Clone)]
pub struct Counter {
    /// Always of doubles.
    pub column: Column,
    pub over_time: RollUp,
    pub over_objects: RollUp,
}

impl Counter {
    pub fn name(&self) -> &str {
        &self.column.name
    }

    pub fn weights(&self) -> impl Iterator<Item = &str> {
        [&self.over_time, &self.over_objects].into_iter().filter_map(|rule| {
            if let RollUp::AvgBy(weight) = rule { Some(weight.as_str()) } else { None }
        })
    }

    /// The column that weighs a sample in an average over time.
    pub fn time_weight(&self) -> Option<&str> {
        match &self.over_time {
            RollUp::Avg | RollUp::AvgDb => Some("period"),
            RollUp::AvgBy(weight) => Some(weight),
            _ => None,
        }
    }

    pub fn keeps_time(&self) -> bool {
        self.over_time == RollUp::Last || self.over_objects == RollUp::Last
    }

    pub fn helpers(&self) -> impl Iterator<Item = Column> {
        let name = self.name();
        let weight = Column::described(
            &format!("_{name}_weight"),
            Kind::Double,
            &format!("The weight behind the average {name}"),
        );
        let at = Column::described(
            &format!("_{name}_at"),
            Kind::Timestamp,
            &format!("The time of the last {name}"),
        );
        self.time_weight()
            .map(|_| Column { array: self.column.array, ..weight })
            .into_iter()
            .chain(self.keeps_time().then_some(at))
    }

    /// The aggregate for `rule`, as one more column of a query. `weight` is NULL where the value is.
    pub fn merged(&self, rule: &RollUp, weight: &str) -> String {
        let (name, value) = (self.name(), format!(r#""{}""#, self.name()));
        let mean = |value: &str| format!("sum({value} * {weight}) / nullif(sum({weight}), 0)");
        let aggregate = match (rule, self.column.array) {
            // The value breaks ties, so that the order of rows does not.
            (RollUp::Last, _) => format!(
                r#"last_value({value} order by "_{name}_at", {value}) filter (where {value} is not null)"#
            ),
            (RollUp::Sum, false) => format!("sum({value})"),
            (RollUp::Min, false) => format!("min({value})"),
            (RollUp::Max, false) => format!("max({value})"),
            (RollUp::Avg | RollUp::AvgBy(_), false) => mean(&value),
            (RollUp::AvgDb, false) => {
                format!("10 * log10({})", mean(&format!("power(10.0, {value} / 10)")))
            }
            (RollUp::Sum, true) => format!("bins_sum({value}, make_array(1.0))"),
            (RollUp::Min, true) => format!("bins_min({value}, make_array(1.0))"),
            (RollUp::Max, true) => format!("bins_max({value}, make_array(1.0))"),
            (RollUp::Avg | RollUp::AvgBy(_), true) => format!("bins_avg({value}, {weight})"),
            (RollUp::AvgDb, true) => format!("bins_avg_db({value}, {weight})"),
        };
        format!(", {aggregate} as {value}")
    }
}
