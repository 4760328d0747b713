//! How many rows of an item become one, by each field's `over_time` and `over_objects`.
//!
//! Samples, hours and days all have one shape, so any mix of them can be merged. Beside a field `f`
//! that is averaged, it has `_f_weight`; beside one whose last value counts, `_f_at`.

mod bins;
mod counter;

use std::collections::BTreeSet;

use datafusion::prelude::DataFrame;
use itertools::Itertools;

use super::LakeReader;
use crate::error::Result;
use crate::lake::{RangeSet, State, item_table};
use crate::spec::{Column, Kind, RollUp, Schema, Shape, Spec, key_columns};
use counter::Counter;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    Hour,
    Day,
}

#[derive(Clone)]
pub struct Rollup {
    pub item: String,
    /// Of the item's table.
    stored: Vec<Column>,
    counters: Vec<Counter>,
    /// Whether one object may have several rows at one time, as a list has.
    repeats: bool,
}

impl Rollup {
    /// Of every number in the item that is not a key.
    pub fn of(spec: &Spec, state: &State, item: &str) -> Self {
        let declared = spec.item(item).ok();
        let mut schema = state
            .tables
            .get(&item_table(item))
            .map(|table| table.schema.clone())
            .unwrap_or_default();
        schema.widen(
            &declared.map_or(Schema { columns: key_columns(true), ..Schema::default() }, |item| {
                spec.schema(item)
            }),
        );
        let counter = |column: &Column| {
            let field = declared
                .and_then(|item| item.fields.iter().find(|field| field.name == column.name));
            let is_number =
                column.is_counter() || column.name == "suspect" && column.kind != Kind::String;
            let (over_time, over_objects) = field
                .map(|field| (field.over_time.clone(), field.over_objects.clone()))
                .unwrap_or_default();
            (is_number && field.is_none_or(|field| !field.key)).then(|| Counter {
                column: Column { kind: Kind::Double, ..column.clone() },
                over_time,
                over_objects,
            })
        };
        let repeats = spec.is_named() || declared.is_some_and(|item| item.shape == Shape::List);
        Self {
            item: item.into(),
            counters: schema.columns.iter().filter_map(counter).collect(),
            stored: schema.columns,
            repeats,
        }
    }

    /// Of `columns` and their weights alone. One that no file has had is NULL.
    pub fn only(mut self, columns: &[&Column]) -> Self {
        for &column in columns
            .iter()
            .filter(|column| !self.stored.iter().any(|stored| stored.name == column.name))
            .collect_vec()
        {
            self.stored.push(column.clone());
            self.counters.push(Counter {
                column: column.clone(),
                over_time: RollUp::Sum,
                over_objects: RollUp::Sum,
            });
        }
        let mut needed: BTreeSet<String> =
            columns.iter().map(|column| column.name.clone()).collect();
        // A weight may have a weight of its own.
        while let Some(weight) = self
            .counters
            .iter()
            .filter(|counter| needed.contains(counter.name()))
            .flat_map(Counter::weights)
            .find(|weight| !needed.contains(*weight))
        {
            needed.insert(weight.into());
        }
        self.counters.retain(|counter| needed.contains(counter.name()));
        self
    }

    /// Changes when stored rows must be computed again. A new field that is summed needs no such thing.
    pub fn definition(&self) -> String {
        let special = self.counters.iter().filter(|counter| {
            counter.column.array
                || (&counter.over_time, &counter.over_objects) != (&RollUp::Sum, &RollUp::Sum)
        });
        let rules = special.map(|counter| {
            format!(
                "{} {} {:?} {:?}",
                counter.name(),
                counter.column.type_name(),
                counter.over_time,
                counter.over_objects
            )
        });
        format!("{} {}", self.repeats, rules.format(", "))
    }

    pub fn table(&self, grain: Grain) -> String {
        format!("rollups/{}/{}", if grain == Grain::Hour { "hour" } else { "day" }, self.item)
    }

    pub fn schema(&self) -> Schema {
        let mut columns = key_columns(false);
        columns.retain(|column| column.name != "file_id");
        columns[1].comment = Some("The start of the hour or day".into());
        columns[2].comment = Some("The seconds that its samples cover".into());
        columns.extend(self.counters.iter().map(|counter| counter.column.clone()));
        columns.extend(self.counters.iter().flat_map(Counter::helpers));
        Schema {
            description: Some(format!("{}, rolled up over time", self.item)),
            source: None,
            columns,
        }
    }

    pub fn stored_rows(
        &self,
        source: &LakeReader,
        grain: Grain,
        times: &RangeSet,
    ) -> Result<DataFrame> {
        source.during(&self.table(grain), &self.schema().columns, times)
    }

    /// The item's own rows, one for each object and time, in the shape of a roll-up.
    pub fn samples(&self, source: &LakeReader, times: &RangeSet) -> Result<DataFrame> {
        let rows =
            self.lift(source, source.during(&item_table(&self.item), &self.stored, times)?)?;
        if !self.repeats {
            return Ok(rows);
        }
        self.lift(source, self.over_objects(source, rows, &["ts", "station", "object"])?)
    }

    fn lift(&self, source: &LakeReader, rows: DataFrame) -> Result<DataFrame> {
        let values = self.counters.iter().map(|counter| {
            let name = counter.name();
            format!(
                r#", cast("{name}" as double{}) as "{name}""#,
                if counter.column.array { "[]" } else { "" }
            )
        });
        let helpers = self.counters.iter().flat_map(|counter| {
            let name = counter.name();
            let weight = counter.time_weight().map(|weight| {
                format!(r#"case when "{name}" is not null then cast("{weight}" as double) end"#)
            });
            let weight = weight.map(|weight| {
                if counter.column.array { format!("make_array({weight})") } else { weight }
            });
            let at = counter.keeps_time().then(|| {
                format!(r#", case when "{name}" is not null then ts end as "_{name}_at""#)
            });
            weight.map(|weight| format!(r#", {weight} as "_{name}_weight""#)).into_iter().chain(at)
        });
        source.sql(
            &format!(
                "select ts, cast(period as bigint) as period, station, object{} from rows",
                values.chain(helpers).join("")
            ),
            [("rows", rows)],
        )
    }

    /// Merges each object's rows that have the same `bucket(ts)`, and the same values in the columns `more`.
    pub fn over_time(
        &self,
        source: &LakeReader,
        rows: DataFrame,
        more: &[&str],
    ) -> Result<DataFrame> {
        bins::register(&source.session);
        let values = self.counters.iter().map(|counter| {
            counter.merged(&counter.over_time, &format!(r#""_{}_weight""#, counter.name()))
        });
        let helpers = self.counters.iter().flat_map(|counter| {
            let name = counter.name();
            let total = if counter.column.array {
                format!(r#"bins_weight("{name}", "_{name}_weight")"#)
            } else {
                format!(r#"sum("_{name}_weight")"#)
            };
            let at =
                counter.keeps_time().then(|| format!(r#", max("_{name}_at") as "_{name}_at""#));
            counter
                .time_weight()
                .map(|_| format!(r#", {total} as "_{name}_weight""#))
                .into_iter()
                .chain(at)
        });
        let (columns, more) = (
            values.chain(helpers).join(""),
            more.iter().map(|name| format!(r#", "{name}""#)).join(""),
        );
        let query = format!(
            "select bucket(ts) as ts, sum(period) as period, station, object{columns}{more} from rows group by bucket(ts), station, object{more}"
        );
        source.sql(&query, [("rows", rows)])
    }

    /// Merges the rows that have the same `keys`, which include `ts`.
    pub fn over_objects(
        &self,
        source: &LakeReader,
        rows: DataFrame,
        keys: &[&str],
    ) -> Result<DataFrame> {
        bins::register(&source.session);
        let values = self.counters.iter().map(|counter| {
            let weight = if let RollUp::AvgBy(weight) = &counter.over_objects {
                format!(r#""{weight}""#)
            } else {
                "1.0".into()
            };
            let weight = if counter.column.array {
                format!("make_array({weight})")
            } else {
                format!(r#"case when "{}" is not null then {weight} end"#, counter.name())
            };
            counter.merged(&counter.over_objects, &weight)
        });
        let keys = keys.iter().map(|key| format!(r#""{key}""#)).join(", ");
        source.sql(
            &format!(
                "select {keys}, avg(period) as period{} from rows group by {keys}",
                values.format("")
            ),
            [("rows", rows)],
        )
    }
}
