//! Roll-ups: rows merged by each field's or measure's `over_time` and `over_objects` rules.
//!
//! ```text
//! an item's rows ─ samples ─ periods ─ over time ──────────────── hours ─ over time ─ days
//! each item's rows ─ samples ─ measures ─ periods ─ over time ─ cells ─┘
//! ```
//!
//! The upper line is an item's roll-up, and the lower one is the measures'. `samples` joins the
//! rows of each sample, and `periods` chooses between samples of different lengths.
//!
//! Rows for quarters, hours and days all have the same columns, so any mix of them can be merged.
//! For that, an averaged field `f` has the helper column `_f_weight`, and a field whose last value
//! counts has `_f_at`. In the rows of measures, `object` is the short name of a cell.
//!
//! Each merge is a `Reduction`: the rows are grouped once, and then a plain loop runs down each
//! column. Stored roll-ups and KPI queries use the same reductions.

mod checkpoint;
mod columns;
mod counter;
mod counters;
mod fold;
mod kept;
mod measures;
mod others;
mod periods;
mod plan;
mod reducer;
mod sampler;
pub(crate) mod samples;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use counter::RollupCounter;
pub use counters::{RollupCounters, TimeBucket};
use datafusion::common::ScalarValue;
use datafusion::prelude::{DataFrame, Expr, ident, lit};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use measures::ItemMeasures;
use ranlake_base::{RangeSet, Result};
use ranlake_formula::{CompiledSpec, FormulaInput, Measure};
use ranlake_lake::Snapshot;
use ranlake_ledger::{State, item_table};
use ranlake_spec::{Column, Kind, Names, RollUp, Schema, Suspect, Zone, key_columns};
use reducer::Reduction;
use sampler::{Sampler, item_columns};
use serde_json::{Value, json};

use crate::reader::LakeReader;
use crate::short_names::shorten_column;

/// In rows that are merged over objects, the number of those. It is the weight of the mean `period`.
pub const OBJECTS: &str = "_period_weight";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    Hour,
    Day,
}

/// The roll-up of one item's counters, or of the measures of all items.
#[derive(Clone)]
pub struct Rollup {
    source: RollupSource,
    zone: Zone,
    /// A sampler for each item that the roll-up reads.
    samplers: Vec<Sampler>,
    pub counters: RollupCounters,
}

#[derive(Clone)]
enum RollupSource {
    Item(String),
    Measures {
        names: Names,
        /// All the spec's measures. Each has a stored column, even if no item gives it.
        declared: RollupCounters,
    },
}

impl Rollup {
    /// The roll-up of every numeric field of `item` that is not a key.
    pub fn for_item(spec: &CompiledSpec, state: &State, item: &str) -> Self {
        Self::for_fields(spec, item, item_columns(spec, state, item), |_| true)
    }

    fn for_fields(
        spec: &CompiledSpec,
        item: &str,
        columns: Vec<Column>,
        wanted: impl Fn(&str) -> bool,
    ) -> Self {
        // A field that the spec lists again for other versions takes the rules of its first row.
        let fields = spec.item(item).into_iter().flat_map(|item| item.fields.iter().rev());
        let fields: HashMap<_, _> = fields.map(|field| (&field.name, field)).collect();
        let counter = |column: &Column| {
            let field = fields.get(&column.name);
            let is_number =
                column.is_counter() || column.name == "suspect" && column.kind != Kind::String;
            let (over_time, over_objects) = field
                .map(|field| (field.over_time.clone(), field.over_objects.clone()))
                .unwrap_or_default();
            (is_number && field.is_none_or(|field| !field.key))
                .then(|| RollupCounter::new(column, over_time, over_objects))
        };
        let counters = RollupCounters::new(columns.iter().filter_map(counter)).only(wanted);
        let samplers = vec![Sampler::new(spec, item, columns.into(), counters.clone())];
        Self { source: RollupSource::Item(item.into()), zone: spec.zone(), samplers, counters }
    }

    /// The roll-up of every measure that some item gives.
    pub fn for_measures(spec: &CompiledSpec, state: &State) -> Self {
        let mut rollup = Self::for_some_measures(spec, state, |_| true);
        let own = rollup.samplers.iter().flat_map(|sampler| sampler.counters.measured());
        let given: HashSet<_> = own.map(RollupCounter::name).collect();
        rollup.counters = rollup.counters.only(|name| given.contains(name));
        rollup
    }

    fn for_some_measures(
        spec: &CompiledSpec,
        state: &State,
        wanted: impl Fn(&str) -> bool,
    ) -> Self {
        let (all, names) = (&spec.analysis.measures, spec.settings.names.clone());
        let counter = |own: &Measure| {
            RollupCounter::new(&own.column, own.over_time.clone(), own.over_objects.clone())
        };
        let declared = RollupCounters::new(all.iter().map(counter));
        let counters = declared.only(wanted);
        let measures = counters
            .measured()
            .iter()
            .filter_map(|own| spec.analysis.measure(own.name()))
            .collect_vec();
        let sampler = |(item, _)| {
            measures
                .iter()
                .flat_map(|measure| &measure.definitions)
                .find(|definition| definition.items.is_match(item))?;
            let columns = item_columns(spec, state, item);
            let given = ItemMeasures::new(item, &columns, measures.iter().copied())?;
            let own =
                counters.only(|name| given.measures.iter().any(|measure| measure.name() == name));
            let mut sampler = Sampler::new(spec, item, columns.into(), own);
            sampler.item_measures = Some(Arc::new(given));
            Some(sampler)
        };
        let samplers = state.items().filter_map(sampler).collect();
        Self {
            source: RollupSource::Measures { names, declared },
            zone: spec.zone(),
            samplers,
            counters,
        }
    }

    /// The roll-ups that `inputs` need: one for each item that they name, and one for their
    /// measures. Each has only the inputs and their weights. A field that no file has had is NULL.
    pub fn for_inputs<'i>(
        spec: &CompiledSpec,
        state: &State,
        inputs: impl Iterator<Item = &'i FormulaInput>,
    ) -> Vec<Self> {
        let by_item = inputs.map(|input| (input.item.as_deref(), &input.column)).into_group_map();
        let rollup = |(item, read): (Option<&str>, Vec<&Column>)| {
            let is_read = |name: &str| read.iter().any(|column| column.name == name);
            let Some(item) = item else { return Self::for_some_measures(spec, state, is_read) };
            let mut columns = item_columns(spec, state, item);
            for &column in read.iter().filter(|column| column.name != OBJECTS) {
                columns.extend(
                    columns.iter().all(|own| own.name != column.name).then(|| column.clone()),
                );
            }
            Self::for_fields(spec, item, columns, is_read)
        };
        by_item.into_iter().sorted_by_key(|(item, _)| *item).map(rollup).collect()
    }

    /// Sets how suspect samples are treated when rows are computed from the items' own rows.
    pub fn with_suspect(mut self, suspect: Suspect) -> Self {
        self.samplers.iter_mut().for_each(|sampler| sampler.suspect = suspect);
        self
    }

    /// The item that is rolled up, or `None` for the measures.
    pub fn item(&self) -> Option<&str> {
        if let RollupSource::Item(item) = &self.source { Some(item) } else { None }
    }

    /// The items that the roll-up reads.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.samplers.iter().map(|sampler| sampler.item.as_str())
    }

    /// The table of each item that the roll-up reads, and the number of counters taken from it.
    pub fn widths(&self) -> impl Iterator<Item = (String, u64)> {
        self.samplers.iter().map(|own| (item_table(&own.item), own.counters.all().len() as u64))
    }

    pub fn width(&self) -> u64 {
        self.counters.all().len() as u64
    }

    /// Whether objects have samples all the time, so that `period` tells how much was reported.
    pub fn is_gapless(&self) -> bool {
        self.samplers.iter().all(|sampler| sampler.is_gapless)
    }

    /// All that `spec` says about how the rows are computed. A field that is simply summed is left
    /// out: a new one arrives with new rows, whose hours are computed anyway.
    pub fn definition(&self, spec: &CompiledSpec) -> Value {
        let Some(item) = self.item() else {
            let measure = |Measure { column, definitions, over_time, over_objects }: &Measure| {
                let texts =
                    definitions.iter().map(|own| (own.items.glob().glob(), &own.formula.sql));
                json!([column.name, column.array, over_time, over_objects, texts.collect_vec()])
            };
            return json!([
                spec.analysis.measures.iter().map(measure).collect_vec(),
                spec.settings.names.rules()
            ]);
        };
        let fields = spec.item(item).into_iter().flat_map(|item| &item.fields);
        let rules = fields.map(|own| (&own.name, own.key, [&own.over_time, &own.over_objects]));
        let special = rules.filter(|(_, is_key, rules)| *is_key || *rules != [&RollUp::Sum; 2]);
        json!([self.samplers[0].rows, special.collect_vec()])
    }

    /// For each measure, the latest `time_of` the item tables that give it, if any has one.
    pub fn latest_by_measure(
        &self,
        time_of: impl Fn(&str) -> Option<i64>,
    ) -> BTreeMap<String, i64> {
        let samplers = self.samplers.iter().filter(|_| self.item().is_none());
        let timed = samplers.filter_map(|own| Some((own, time_of(&item_table(&own.item))?)));
        let oldest_first = timed.sorted_by_key(|(_, time)| *time);
        let of_item = oldest_first.flat_map(|(sampler, time)| {
            sampler.counters.measured().iter().map(move |measure| (measure.name().into(), time))
        });
        of_item.collect()
    }

    pub fn table(&self, grain: Grain) -> String {
        let grain = if grain == Grain::Hour { "hour" } else { "day" };
        self.item()
            .map_or_else(|| format!("measures/{grain}"), |item| format!("rollups/{grain}/{item}"))
    }

    fn schema(&self) -> Schema {
        let (what, counters) = match &self.source {
            RollupSource::Item(item) => (item.as_str(), &self.counters),
            RollupSource::Measures { declared, .. } => ("The measures of each cell", declared),
        };
        let mut columns = rollup_columns(counters);
        columns[1].comment = Some("The start of the hour or day".into());
        columns[2].comment = Some("The seconds that its samples cover".into());
        if self.item().is_none() {
            let site = Column::described("site", Kind::String, "The short name of the station");
            let cell = Column::described(
                self.stored_name("object"),
                Kind::String,
                "The short name of the cell",
            );
            let (period, station) = (columns[2].clone(), columns[3].clone());
            columns.splice(2..5, [site, cell, station, period]);
        }
        Schema::described(format!("{what}, rolled up over time"), columns)
    }

    /// The columns that rows have while they are merged. `period` is a double like any counter.
    fn columns(&self) -> Vec<Column> {
        let mut columns = rollup_columns(&self.counters).split_off(1);
        columns[1].kind = Kind::Double;
        columns
    }

    /// The name that one of [`Self::columns`] has in the stored table. Only one differs: measures
    /// store their `object` as `cell`.
    pub(crate) fn stored_name<'a>(&self, name: &'a str) -> &'a str {
        if name == "object" && self.item().is_none() { "cell" } else { name }
    }

    /// [`Self::columns`], in the same order, under their stored names.
    fn stored_columns(&self) -> Vec<Column> {
        let rename = |own: Column| Column { name: self.stored_name(&own.name).into(), ..own };
        self.columns().into_iter().map(rename).collect()
    }

    /// The days among `times` that have a period longer than an hour. The hours of such a day
    /// depend on each other, so they must be computed together.
    pub fn long_days(&self, snapshot: &Snapshot, times: &RangeSet) -> Result<RangeSet> {
        let add =
            |all: RangeSet, sampler: &Sampler| Ok(all.union(&sampler.long_days(snapshot, times)?));
        self.samplers.iter().try_fold(RangeSet::default(), add)
    }

    /// The stored rows at `times`.
    pub fn stored(&self, reader: &LakeReader, grain: Grain, times: &RangeSet) -> Result<DataFrame> {
        let stored = self.stored_columns();
        let names = stored
            .iter()
            .zip(self.columns())
            .map(|(stored, own)| ident(&stored.name).alias(own.name));
        Ok(reader.during(&self.table(grain), &stored, times)?.select(names)?)
    }

    /// Computes rows like the stored ones from the items' own rows. With `keeps_objects`, measures
    /// stay with their objects, and are not merged into cells.
    pub fn computed(
        &self,
        reader: &LakeReader,
        times: &RangeSet,
        bucket: impl TimeBucket,
        keeps_objects: bool,
    ) -> Result<DataFrame> {
        let mut all: Option<DataFrame> = None;
        for sampler in &self.samplers {
            let read = sampler.competing_times(&reader.snapshot, times)?;
            let rows = reader.during(&item_table(&sampler.item), &sampler.inputs(), &read)?;
            let rows =
                self.padded(sampler.over_time(times.clone(), bucket).apply_to(reader, rows)?)?;
            all = Some(all.into_iter().try_fold(rows, DataFrame::union)?);
        }
        match (all, &self.source) {
            (None, _) => self.stored(reader, Grain::Hour, &RangeSet::default()),
            (Some(rows), RollupSource::Item(_)) => Ok(rows),
            (Some(rows), RollupSource::Measures { names, .. }) => {
                let names = (!keeps_objects).then(|| names.clone());
                self.padded(self.across_items(names).apply_to(reader, rows)?)
            }
        }
    }

    /// Gives `rows` exactly the roll-up's columns. A column that they lack is NULL.
    fn padded(&self, rows: DataFrame) -> Result<DataFrame> {
        let column = |column: Column| -> Result<Expr> {
            Ok(match rows.schema().has_column_with_unqualified_name(&column.name) {
                true => ident(column.name),
                false => lit(ScalarValue::try_from(column.field().data_type())?).alias(column.name),
            })
        };
        let columns: Vec<_> = self.columns().into_iter().map(column).try_collect()?;
        Ok(rows.select(columns)?)
    }

    /// Merges what several items give for one object or, with `names`, for one cell.
    fn across_items(&self, names: Option<Names>) -> Reduction {
        let counters = self.counters.clone();
        let prepare = move |mut rows: columns::Columns| {
            if let Some(names) = &names {
                let cells = shorten_column(rows.get("object")?, |object| names.cell(object))?;
                rows.set("object", cells);
            }
            Ok(rows)
        };
        Reduction {
            keys: vec!["station".into()],
            prepare: Box::new(prepare),
            finish: Box::new(move |rows| counters.within_objects(rows)),
            is_repeatable: false,
        }
    }
}

/// `date`, `ts`, `period`, `station` and `object`, and then the counters and their helpers.
fn rollup_columns(counters: &RollupCounters) -> Vec<Column> {
    let mut columns = key_columns(false);
    columns.retain(|column| column.name != "file_id");
    columns.extend(counters.measured().iter().map(|counter| counter.column.clone()));
    columns.extend(counters.all().iter().flat_map(RollupCounter::helper_columns));
    columns
}
