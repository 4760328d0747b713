//! How many rows of an item become one, by each field's `over_time` and `over_objects`.
//!
//! ```text
//! item rows ─ samples ─ periods ─┐
//!                                ├─ over time ─ hours ─ over time ─ days
//!             or over a list ────┘
//! ```
//!
//! Quarters, hours and days all have one shape, so any mix of them can be merged. Beside a field `f`
//! that is averaged, it has `_f_weight`; beside one whose last value counts, `_f_at`.
//!
//! Each arrow is a [`Reduction`]: the rows' groups are found once, and then a plain loop runs down each
//! column. Stored roll-ups and KPIs use the same ones.

mod columns;
mod counter;
mod fold;
mod periods;
mod plan;
mod reducer;
pub mod samples;
pub mod stored;

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, TimestampMicrosecondArray};
use arrow::compute::{cast, take};
use arrow::datatypes::Int64Type;
use datafusion::prelude::{DataFrame, ident};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::reader::LakeReader;
use super::times;
use crate::error::Result;
use crate::lake::{Filter, RangeSet, Snapshot, State, item_table};
use crate::spec::{Column, Kind, RollUp, Schema, Shape, Spec, Zone, key_columns};
use columns::Columns;
use counter::{Counter, Over};
use reducer::{Operation, Reduction};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    Hour,
    Day,
}

#[derive(Clone)]
pub struct Rollup {
    pub item: String,
    zone: Zone,
    rows: RowsOfSample,
    /// Of the item's table.
    item_columns: Arc<[Column]>,
    /// `period` is the first.
    counters: Arc<[Counter]>,
}

/// How many rows one object may have at one time.
#[derive(Clone, Copy, PartialEq)]
enum RowsOfSample {
    One,
    /// They count as objects within their object.
    List,
    /// One for each period and each measurement job.
    Jobs,
}

/// Gives the start of the quarter, hour or day that a time is merged into.
pub trait Bucket: Fn(i64) -> i64 + Copy + Send + Sync + 'static {}

impl<F: Fn(i64) -> i64 + Copy + Send + Sync + 'static> Bucket for F {}

const OBJECT: [&str; 2] = ["station", "object"];
const OBJECT_AND_TIME: [&str; 3] = ["ts", "station", "object"];

impl Rollup {
    /// Of every number in the item that is not a key.
    pub fn of(spec: &Spec, state: &State, item: &str) -> Self {
        let declared = spec.item(item).ok();
        let stored = state.tables.get(&item_table(item));
        let mut schema = stored.map(|table| table.schema.clone()).unwrap_or_default();
        schema.widen(
            &declared.map_or(Schema { columns: key_columns(true), ..Schema::default() }, |item| {
                spec.schema(item)
            }),
        );
        // A field that comes again for other versions has the rules of its first row.
        let fields = declared.iter().flat_map(|item| item.fields.iter().rev());
        let fields: HashMap<_, _> = fields.map(|field| (&field.name, field)).collect();
        let counter = |column: &Column| {
            let field = fields.get(&column.name);
            let is_number =
                column.is_counter() || column.name == "suspect" && column.kind != Kind::String;
            let (over_time, over_objects) = field
                .map(|field| (field.over_time.clone(), field.over_objects.clone()))
                .unwrap_or_default();
            (is_number && field.is_none_or(|field| !field.key))
                .then(|| Counter::new(column, over_time, over_objects))
        };
        let period = Counter::new(&Column::new("period", Kind::Long), RollUp::Sum, RollUp::Avg);
        let rows = match declared {
            _ if spec.is_named() => RowsOfSample::Jobs,
            Some(item) if item.shape == Shape::List => RowsOfSample::List,
            _ => RowsOfSample::One,
        };
        Self {
            item: item.into(),
            zone: spec.zone(),
            rows,
            counters: [period]
                .into_iter()
                .chain(schema.columns.iter().filter_map(counter))
                .collect(),
            item_columns: schema.columns.into(),
        }
    }

    /// Of `columns` and their weights alone. One that no file has had is NULL.
    pub fn only(self, columns: &[&Column]) -> Self {
        let is_new = |column: &&Column| self.item_columns.iter().all(|own| own.name != column.name);
        let new = columns.iter().copied().filter(is_new);
        let sums = new.clone().map(|column| Counter::new(column, RollUp::Sum, RollUp::Sum));
        let counters = self.counters.iter().cloned().chain(sums).collect_vec();
        let mut needed: BTreeSet<_> = columns.iter().map(|column| column.name.as_str()).collect();
        needed.insert("period");
        // A weight may have a weight of its own.
        while let Some(weight) = counters
            .iter()
            .filter(|counter| needed.contains(counter.name()))
            .flat_map(Counter::weights)
            .find(|weight| !needed.contains(weight))
        {
            needed.insert(weight);
        }
        Self {
            item_columns: self.item_columns.iter().chain(new).cloned().collect(),
            counters: counters.iter().filter(|own| needed.contains(own.name())).cloned().collect(),
            ..self
        }
    }

    /// Changes when the stored rows must be computed again. A field that they lack has no say:
    /// it comes with rows of its own, whose hours are computed anyway.
    pub fn definition(&self, state: &State, grain: Grain) -> String {
        let stored = state.tables.get(&self.table(grain)).into_iter();
        let stored: HashSet<_> =
            stored.flat_map(|table| &table.schema.columns).map(|column| &column.name).collect();
        let special = self.counters[1..].iter().filter(|counter| {
            let is_sum = [&counter.over_time, &counter.over_objects] == [&RollUp::Sum; 2];
            stored.contains(&counter.column.name) && (counter.column.array || !is_sum)
        });
        let rules = special.map(|Counter { column, over_time, over_objects }| {
            format!("{} {} {over_time:?} {over_objects:?}", column.name, column.type_name())
        });
        format!("{} {}", self.rows != RowsOfSample::One, rules.format(", "))
    }

    pub fn table(&self, grain: Grain) -> String {
        Self::table_of(&self.item, grain)
    }

    pub fn table_of(item: &str, grain: Grain) -> String {
        format!("rollups/{}/{item}", if grain == Grain::Hour { "hour" } else { "day" })
    }

    pub fn width(&self) -> usize {
        self.counters.len()
    }

    fn schema(&self) -> Schema {
        let mut columns = key_columns(false);
        columns.retain(|column| column.name != "file_id");
        columns[1].comment = Some("The start of the hour or day".into());
        columns[2].comment = Some("The seconds that its samples cover".into());
        columns.extend(self.counters[1..].iter().map(|counter| counter.column.clone()));
        columns.extend(self.counters.iter().flat_map(Counter::helpers));
        Schema {
            description: Some(format!("{}, rolled up over time", self.item)),
            source: None,
            columns,
        }
    }

    /// The columns of the item's table that it reads.
    fn inputs(&self) -> Vec<Column> {
        let counters = self.counters.iter().flat_map(|own| own.weights().chain([own.name()]));
        let file = (self.rows == RowsOfSample::Jobs).then_some("file_id");
        let names: HashSet<_> = counters.chain(OBJECT_AND_TIME).chain(file).collect();
        self.item_columns.iter().filter(|own| names.contains(own.name.as_str())).cloned().collect()
    }

    /// Those of the days of `times` that have a period over an hour. Their hours depend on each other.
    pub fn long_days(&self, snapshot: &Snapshot, times: &RangeSet) -> Result<RangeSet> {
        let (days, long) = (times::whole_days(times, self.zone), periods::LONG.into());
        if self.rows != RowsOfSample::Jobs || days.is_empty() {
            return Ok(RangeSet::default());
        }
        let filters = [Filter::Numbers("ts", &days), Filter::Numbers("period", &long)];
        let columns = [Column::new("ts", Kind::Long), Column::new("period", Kind::Long)];
        let mut starts = BTreeSet::new();
        snapshot.scan(
            &item_table(&self.item),
            &Filter::Each(&filters),
            &columns,
            &mut |batch| {
                let [times, periods] =
                    [0, 1].map(|at| batch.column(at).as_primitive::<Int64Type>());
                let samples = times.values().iter().zip(periods.values());
                starts.extend(
                    samples.filter(|(_, period)| long.contains(**period)).map(|(ts, _)| *ts),
                );
                Ok(())
            },
        )?;
        Ok(times::whole_days(&starts.into_iter().collect(), self.zone).intersection(&days))
    }

    /// The stored columns, with `period` as a double like any counter.
    fn columns(&self) -> Vec<Column> {
        let mut columns = self.schema().stored_columns();
        columns[1].kind = Kind::Double;
        columns
    }

    /// The stored rows at `times`.
    pub fn stored(&self, reader: &LakeReader, grain: Grain, times: &RangeSet) -> Result<DataFrame> {
        reader.during(&self.table(grain), &self.columns(), times)
    }

    /// Rows like the stored ones, from the item's own.
    pub fn computed(
        &self,
        reader: &LakeReader,
        times: &RangeSet,
        bucket: impl Bucket,
    ) -> Result<DataFrame> {
        let rivals = times::whole_hours(times, self.zone);
        let rivals = rivals.union(&self.long_days(&reader.snapshot, times)?);
        let read = if self.rows == RowsOfSample::Jobs { &rivals } else { times };
        let rows = reader.during(&item_table(&self.item), &self.inputs(), read)?;
        let rows = self.of_item_rows(times.clone(), bucket).over(reader, rows)?;
        Ok(rows.select(self.columns().iter().map(|column| ident(&column.name)))?)
    }

    /// Merges each object's rows that have the same `bucket(ts)`, and the same `attributes`.
    pub fn over_time(&self, bucket: impl Bucket, attributes: &[&str]) -> Reduction {
        let keys = [&OBJECT_AND_TIME[..], attributes].concat();
        let merge = self.merging(Over::Time, &keys);
        Reduction {
            keys: owned(&OBJECT),
            prepare: Box::new(move |rows| merge(in_buckets(rows, bucket)?)),
            finish: self.merging(Over::Time, &keys),
            is_repeatable: true,
        }
    }

    /// Merges the rows that have the same `keys`, which include `ts`.
    pub fn over_objects(&self, keys: &[&str]) -> Reduction {
        let (this, merge) = (self.clone(), self.merging(Over::Objects, keys));
        Reduction {
            keys: owned(keys),
            prepare: Box::new(move |rows| merge(this.weigh(rows, Over::Objects)?)),
            finish: self.merging(Over::Objects, keys),
            is_repeatable: true,
        }
    }

    fn merging(&self, over: Over, keys: &[&str]) -> Operation {
        let (this, keys) = (self.clone(), owned(keys));
        Box::new(move |rows| this.merge(&rows, over, &keys))
    }

    /// Merges the item's own rows at `times` over time. Other rows only compete with them.
    fn of_item_rows(&self, times: RangeSet, bucket: impl Bucket) -> Reduction {
        let this = self.clone();
        let merge: Operation = Box::new(move |rows| {
            let samples = during(this.samples(rows)?, &times)?;
            this.merge(&in_buckets(samples, bucket)?, Over::Time, &OBJECT_AND_TIME)
        });
        match self.rows {
            // No row needs another, so each batch can shrink as it comes.
            RowsOfSample::One => Reduction { prepare: merge, ..self.over_time(bucket, &[]) },
            RowsOfSample::List | RowsOfSample::Jobs => Reduction {
                keys: owned(&OBJECT),
                prepare: Box::new(Ok),
                finish: merge,
                is_repeatable: false,
            },
        }
    }

    /// From the item's own rows, one for each sample, in the shape of a roll-up.
    fn samples(&self, rows: Columns) -> Result<Columns> {
        let mut rows = if self.rows == RowsOfSample::Jobs { samples::join(rows)? } else { rows };
        for counter in &*self.counters {
            let doubles = cast(rows.get(counter.name())?, counter.column.field().data_type())?;
            rows.set(counter.name(), doubles);
            if let Some(time) = counter.time_column() {
                rows.set(&time, rows.get("ts")?.clone());
            }
        }
        if self.rows == RowsOfSample::List {
            rows =
                self.merge(&self.weigh(rows, Over::Objects)?, Over::Objects, &OBJECT_AND_TIME)?;
        }
        let rows = self.weigh(rows, Over::Time)?;
        if self.rows != RowsOfSample::Jobs {
            return Ok(rows);
        }
        let measured = self.counters.iter().filter(|counter| counter.column.is_counter());
        periods::choose(rows, &measured.map(Counter::name).collect_vec(), self.zone)
    }

    fn weigh(&self, mut rows: Columns, over: Over) -> Result<Columns> {
        self.counters.iter().try_for_each(|counter| counter.weigh(&mut rows, over))?;
        Ok(rows)
    }

    fn merge(&self, rows: &Columns, over: Over, keys: &[impl AsRef<str>]) -> Result<Columns> {
        let (groups, mut merged) = (rows.group_by(keys)?, Columns::default());
        for key in keys.iter().map(AsRef::as_ref) {
            merged.set(key, take(rows.get(key)?, &groups.examples, None)?);
        }
        for counter in &*self.counters {
            counter.merge(rows, &groups, over, &mut merged)?;
        }
        Ok(merged)
    }
}

fn owned(names: &[&str]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

fn in_buckets(mut rows: Columns, bucket: impl Bucket) -> Result<Columns> {
    let starts = TimestampMicrosecondArray::from(times::map(rows.times()?, bucket));
    rows.set("ts", Arc::new(starts.with_timezone("UTC")));
    Ok(rows)
}

fn during(rows: Columns, times: &RangeSet) -> Result<Columns> {
    let is_wanted = BooleanArray::from(times::map(rows.times()?, |time| times.contains(time)));
    rows.filter(&is_wanted)
}
