//! Evaluates formulas, such as KPIs. Each field or measure is first merged over time, and then over
//! the objects of a group. The formula's expression is applied to the results.

mod finder;
mod inputs;
mod scope;
mod shift;

use std::collections::BTreeMap;

use datafusion::prelude::{DataFrame, ident};
pub use inputs::{join_inputs, quoted_columns};
use itertools::Itertools;
use ranlake_base::runtime::{cores, map_in_parallel};
use ranlake_base::{Error, RangeSet, Result};
use ranlake_formula::{CompiledSpec, Formula, FormulaInput};
use ranlake_ledger::item_table;
use ranlake_spec::{Column, Every, Kind, Suspect};
pub use scope::{ObjectNaming, Scope};
pub use shift::Shift;

use super::reader::LakeReader;
use super::rollup::{Grain, OBJECTS, Rollup, TimeBucket};
use super::times;

/// Computes formulas for some times and objects, in one grouping.
#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub spec: &'a CompiledSpec,
    pub reader: &'a LakeReader,
    pub times: &'a RangeSet,
    pub every: Every,
    pub scope: &'a Scope,
    /// For each roll-up table, the times at which it is out of date. A table that is not in the map
    /// is out of date at all times.
    pub stale: &'a BTreeMap<String, RangeSet>,
    pub suspect: Suspect,
    /// How much earlier `times` are than the times that they are compared with. Days and longer
    /// periods are cut where the later ones are, so that both sides line up.
    pub shift: Shift,
}

/// Which times are read from the daily roll-up, the hourly roll-up and the item's own samples.
struct TimesByGrain {
    days: RangeSet,
    hours: RangeSet,
    samples: RangeSet,
}

/// A formula for the seconds that an item's rows cover. `None` stands for the measures.
pub fn covered_seconds(item: Option<&str>) -> Formula {
    Formula::from_input(FormulaInput {
        item: item.map(String::from),
        column: Column::new("period", Kind::Double),
    })
}

/// As [`covered_seconds`], but for all of a group's objects together, and not for the mean one.
pub fn seconds_of_all(item: Option<&str>) -> Formula {
    let mut formula = covered_seconds(item);
    let objects =
        FormulaInput { item: item.map(String::from), column: Column::new(OBJECTS, Kind::Double) };
    formula.expression = formula.expression * ident(objects.name());
    formula.inputs.push(objects);
    formula
}

fn inputs_of<'f>(formulas: &[(String, &'f Formula)]) -> Vec<&'f FormulaInput> {
    let inputs = formulas.iter().flat_map(|&(_, formula)| &formula.inputs);
    inputs.unique_by(|input| input.name()).collect()
}

impl Evaluator<'_> {
    /// A row for each period and group, with `ts`, the scope's keys and a column for each formula.
    pub fn compute(&self, formulas: &[(String, &Formula)]) -> Result<DataFrame> {
        self.evaluate(formulas, self.merge_inputs(formulas)?)
    }

    /// As [`Self::compute`], but each row has the values of all the other groups together.
    pub fn compute_without_each(&self, formulas: &[(String, &Formula)]) -> Result<DataFrame> {
        let (keys, merged) = (self.scope.keys(), self.merge_inputs(formulas)?);
        let mut others = Vec::new();
        for (place, (rollup, own)) in merged.iter().enumerate() {
            // A group that only another roll-up has needs a row in this one too.
            let mut rows = own.clone();
            for (_, (_, further)) in merged.iter().enumerate().filter(|own| own.0 != place) {
                let groups = ["ts"].iter().chain(&keys).map(|&key| ident(key));
                rows = rows.union_by_name(further.clone().select(groups)?)?;
            }
            let rows = rollup.counters.over_other_groups(&keys).apply_to(self.reader, rows)?;
            others.push((rollup.clone(), rows));
        }
        self.evaluate(formulas, others)
    }

    /// Each roll-up that `formulas` read, with a row for each period and group.
    fn merge_inputs(&self, formulas: &[(String, &Formula)]) -> Result<Vec<(Rollup, DataFrame)>> {
        let inputs = inputs_of(formulas);
        let rollups = self.rollups(&inputs)?;
        self.open_tables(&rollups)?;
        let merge = |rollup: Rollup| {
            let mut own = inputs.iter().filter(|input| input.item.as_deref() == rollup.item());
            let rows = self.groups(&rollup, own.any(|input| input.column.name == "period"))?;
            Ok((rollup, rows))
        };
        rollups.into_iter().map(merge).collect()
    }

    fn evaluate(
        &self,
        formulas: &[(String, &Formula)],
        merged: Vec<(Rollup, DataFrame)>,
    ) -> Result<DataFrame> {
        let (keys, (rollups, rows)): (_, (Vec<_>, Vec<_>)) =
            (self.scope.keys(), merged.into_iter().unzip());
        let views = (0..).map(|number| format!("item_{number}"));
        let sources = rollups.iter().map(Rollup::item).zip(views.clone()).collect_vec();
        let query = join_inputs(&inputs_of(formulas), &keys, &sources);
        let values = formulas.iter().map(|(name, formula)| formula.expression.clone().alias(name));
        let columns = ["ts"].iter().chain(&keys).map(|&key| ident(key)).chain(values);
        Ok(self.reader.sql(&query, views.zip(rows))?.select(columns)?)
    }

    /// Keeps the busy hour of each day and group: the row with the greatest `traffic`. `rows` are a
    /// result of [`Self::compute`].
    pub fn busiest(&self, rows: DataFrame, traffic: &str) -> Result<DataFrame> {
        let (zone, keys) = (self.spec.zone(), quoted_columns(&self.scope.keys()));
        self.reader
            .session
            .register_udf(times::udf("day_of", Kind::Timestamp, move |time| zone.day(time)));
        let rank = format!(
            r#"row_number() over (partition by day_of(ts){keys} order by "{traffic}" desc, ts)"#
        );
        let query = format!(
            r#"select * except ("_busy") from (select *, {rank} as "_busy" from rows where "{traffic}" is not null) where "_busy" = 1"#
        );
        self.reader.sql(&query, [("rows", rows)])
    }

    pub fn rollups(&self, inputs: &[&FormulaInput]) -> Result<Vec<Rollup>> {
        if inputs.is_empty() {
            let problem = "the expression reads no field; use a measure, or item.field";
            return Err(Error::Usage(problem.into()));
        }
        let rollups = Rollup::for_inputs(self.spec, self.reader.state(), inputs.iter().copied());
        Ok(rollups.into_iter().map(|rollup| rollup.with_suspect(self.suspect)).collect())
    }

    /// Opens the roll-up tables in parallel. Opening them one by one during planning would take
    /// longer than the query.
    fn open_tables(&self, rollups: &[Rollup]) -> Result<()> {
        let mut tables = Vec::new();
        for rollup in rollups {
            let TimesByGrain { days, hours, .. } = self.times_by_grain(rollup);
            tables.extend((!days.is_empty()).then(|| rollup.table(Grain::Day)));
            tables.extend((!hours.is_empty()).then(|| rollup.table(Grain::Hour)));
        }
        map_in_parallel(cores(), tables, |table| self.reader.snapshot.listing(&table)).map(drop)
    }

    /// Whether the rows read for `rollup` have full names or cells' short names in `object`.
    pub fn object_naming(&self, rollup: &Rollup) -> ObjectNaming {
        if rollup.item().is_some() || self.scope.needs_whole_objects() {
            ObjectNaming::Whole
        } else {
            ObjectNaming::ShortNames
        }
    }

    /// The reason why the stored roll-up cannot answer, if there is one.
    fn needs_samples(&self, rollup: &Rollup) -> Option<&'static str> {
        if self.suspect != self.spec.settings.quality.suspect {
            Some("to take suspect samples otherwise than quality.suspect does")
        } else if rollup.item().is_none() && self.scope.needs_whole_objects() {
            Some("to give measures by object and not by cell")
        } else {
            None
        }
    }

    /// Assigns each time to the coarsest table that is up to date and fine enough.
    fn times_by_grain(&self, rollup: &Rollup) -> TimesByGrain {
        let zone = self.spec.zone();
        let behind = |grain| self.stale.get(&rollup.table(grain)).unwrap_or(self.times);
        let samples = if self.every == Every::Quarter || self.needs_samples(rollup).is_some() {
            self.times.clone()
        } else {
            self.times.intersection(behind(Grain::Hour))
        };
        let mut days = RangeSet::default();
        if !self.every.is_within_an_hour() && self.shift.is_whole_days() {
            let in_part = times::whole_days(self.times, zone).difference(self.times);
            let stale = self.times.intersection(behind(Grain::Day)).union(&samples);
            // A daily row gets the attributes of the day's start, so a day in which one changes is
            // read by the hour.
            let changes =
                self.scope.changes().unique().filter(|&time| zone.day(time) != time).collect();
            days = self
                .times
                .difference(&times::whole_days(&in_part.union(&stale).union(&changes), zone));
        }
        TimesByGrain { hours: self.times.difference(&days).difference(&samples), days, samples }
    }

    /// A row for each object in scope, and each quarter, hour or day that it has.
    pub fn rows(&self, rollup: &Rollup) -> Result<DataFrame> {
        let (reader, TimesByGrain { days, hours, samples }) =
            (self.reader, self.times_by_grain(rollup));
        let is_gone = |item: &&str| {
            !samples.difference(&times::unexpired(reader.state(), &item_table(item))).is_empty()
        };
        if let Some((purpose, item)) = self.needs_samples(rollup).zip(rollup.items().find(is_gone))
        {
            return Err(Error::Usage(format!(
                "it takes the rows of `{item}` {purpose}, and some have expired; ask for later days"
            )));
        }
        let finest = if self.every == Every::Quarter { Every::Quarter } else { Every::Hour };
        let (objects, mut pieces) = (self.object_naming(rollup), Vec::new());
        if !days.is_empty() {
            pieces.push(rollup.stored(reader, Grain::Day, &days)?);
        }
        if !samples.is_empty() {
            pieces.push(rollup.computed(
                reader,
                &samples,
                self.bucket(finest),
                objects == ObjectNaming::Whole,
            )?);
        }
        let first = match pieces.pop_if(|_| hours.is_empty()) {
            Some(piece) => piece,
            None => rollup.stored(reader, Grain::Hour, &hours)?,
        };
        self.scope.apply(pieces.into_iter().try_fold(first, DataFrame::union)?, objects)
    }

    /// A row for each period and group, merged over time and then over objects.
    fn groups(&self, rollup: &Rollup, reads_period: bool) -> Result<DataFrame> {
        let (keys, TimesByGrain { hours, samples, .. }) =
            (self.scope.keys(), self.times_by_grain(rollup));
        let (mut rows, bucket) = (self.rows(rollup)?, self.bucket(self.every));
        let is_merged = self.every.is_within_an_hour()
            || self.every == Every::Day && hours.is_empty() && samples.is_empty();
        if !is_merged && (reads_period || !rollup.counters.are_sums()) {
            let attributes = keys.iter().copied().filter(|key| key.starts_with('@'));
            rows = rollup
                .counters
                .over_time(bucket, &attributes.collect_vec())
                .apply_to(self.reader, rows)?;
        }
        // Names that no group needs are dropped, so that they are not read at all.
        let unused = ["station", "object"]
            .into_iter()
            .chain(self.scope.columns())
            .filter(|name| !keys.contains(name));
        let unused = unused.map(datafusion::common::Column::new_unqualified).collect_vec();
        rollup
            .counters
            .over_objects(bucket, &keys)
            .apply_to(self.reader, rows.drop_columns(&unused)?)
    }

    /// A function from a time to the start of its period.
    pub fn bucket(&self, every: Every) -> impl TimeBucket + use<> {
        let first = times::bounds(self.times).map_or(0, |bounds| *bounds.start());
        let (zone, shift) = (
            self.spec.zone(),
            if every.is_within_an_hour() { Shift::default() } else { self.shift },
        );
        move |time| {
            shift.back(
                every.start(shift.forward(time, zone), shift.forward(first, zone), zone),
                zone,
            )
        }
    }
}
