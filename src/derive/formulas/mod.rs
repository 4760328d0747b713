//! Formulas after roll-up: each field over time, then over objects, then the expression.

mod every;
mod scope;

use std::collections::BTreeMap;

use datafusion::prelude::{DataFrame, ident};
pub use every::Every;
use itertools::Itertools;
pub use scope::Scope;

use super::reader::LakeReader;
use super::rollup::{Bucket, Grain, Rollup};
use super::times;
use crate::error::{Error, Result};
use crate::lake::RangeSet;
use crate::runtime::{cores, map_in_parallel};
use crate::spec::{Formula, Input, Spec};

/// The item of each field that `formula` reads.
pub fn items_of(formula: &Formula) -> impl Iterator<Item = &str> {
    formula.inputs.iter().filter_map(|input| input.item.as_deref())
}

/// Computes formulas for some times and objects, in one grouping.
#[derive(Clone, Copy)]
pub struct Evaluator<'a> {
    pub spec: &'a Spec,
    pub reader: &'a LakeReader,
    pub times: &'a RangeSet,
    pub every: Every,
    pub scope: &'a Scope,
    /// By roll-up table, the times at which it is behind. One that is absent is behind at all times.
    pub stale: &'a BTreeMap<String, RangeSet>,
}

/// The times to be read from each table.
struct Pieces {
    days: RangeSet,
    hours: RangeSet,
    samples: RangeSet,
}

impl Evaluator<'_> {
    /// Has `ts`, the scope's keys, and a column for each formula.
    pub fn compute(&self, formulas: Vec<(String, &Formula)>) -> Result<DataFrame> {
        let inputs = formulas.iter().flat_map(|(_, formula)| &formula.inputs);
        let inputs = inputs.unique_by(|input| input.name()).collect_vec();
        let rollups = self.rollups(&inputs)?;
        self.open_tables(&rollups)?;

        let keys = ["ts"].into_iter().chain(self.scope.keys()).collect_vec();
        let key_list = keys.iter().map(|key| format!(r#""{key}""#)).join(", ");
        let (mut views, mut selects) = (Vec::new(), Vec::new());
        for (number, rollup) in rollups.iter().enumerate() {
            // Text that no group needs is then not read.
            let unused = ["station", "object"].into_iter().filter(|name| !keys.contains(name));
            let rows = self.rows(rollup)?.drop_columns(&unused.collect_vec())?;
            let rows = rollup.over_objects(&keys).over(self.reader, rows)?;
            views.push((format!("item_{number}"), rows));
            let values = inputs.iter().map(|input| own_or_null(input, &rollup.item)).join("");
            selects.push(format!("select {key_list}{values} from item_{number}"));
        }
        // Each item gives a group at most one row, so this is a full outer join of them all, in one pass.
        let query = match &selects[..] {
            [only] => only.clone(),
            _ => format!(
                "select {key_list}{} from ({}) group by {key_list}",
                inputs.iter().map(|input| only_value(input)).join(""),
                selects.join(" union all ")
            ),
        };
        let values = formulas.iter().map(|(name, formula)| formula.expression.clone().alias(name));
        let columns = keys.iter().map(|&key| ident(key)).chain(values);
        Ok(self.reader.sql(&query, views)?.select(columns)?)
    }

    /// One for each item, of the fields that are read.
    fn rollups(&self, inputs: &[&Input]) -> Result<Vec<Rollup>> {
        let fields = inputs.iter().filter_map(|input| Some((input.item.as_ref()?, &input.column)));
        let items: BTreeMap<_, _> = fields.into_group_map().into_iter().collect();
        if items.is_empty() {
            let problem = "the expression reads no field; use one such as item.field";
            return Err(Error::Usage(problem.into()));
        }
        let state = self.reader.state();
        Ok(items
            .iter()
            .map(|(item, fields)| Rollup::of(self.spec, state, item).only(fields))
            .collect())
    }

    /// Opening them one by one, as each is planned, would take longer than the query.
    fn open_tables(&self, rollups: &[Rollup]) -> Result<()> {
        let mut tables = Vec::new();
        for rollup in rollups {
            let Pieces { days, hours, .. } = self.pieces(rollup);
            tables.extend((!days.is_empty()).then(|| rollup.table(Grain::Day)));
            tables.extend((!hours.is_empty()).then(|| rollup.table(Grain::Hour)));
        }
        map_in_parallel(cores(), tables, |table| self.reader.snapshot.listing(&table)).map(drop)
    }

    /// The coarsest that are up to date and fine enough.
    fn pieces(&self, rollup: &Rollup) -> Pieces {
        let zone = self.spec.zone();
        let behind = |grain| self.stale.get(&rollup.table(grain)).unwrap_or(self.times);
        let samples = if self.every == Every::Quarter {
            self.times.clone()
        } else {
            self.times.intersection(behind(Grain::Hour))
        };
        let mut days = RangeSet::default();
        if matches!(self.every, Every::Day | Every::All) && !self.scope.uses_attributes() {
            let in_part = times::whole_days(self.times, zone).difference(self.times);
            let stale = self.times.intersection(behind(Grain::Day)).union(&samples);
            days = self.times.difference(&times::whole_days(&in_part.union(&stale), zone));
        }
        Pieces { hours: self.times.difference(&days).difference(&samples), days, samples }
    }

    /// The `station` and `object` of each row that `item` has in each period.
    pub fn objects(&self, item: &str) -> Result<DataFrame> {
        let rows = self.rows(&Rollup::of(self.spec, self.reader.state(), item).only(&[]))?;
        Ok(rows.select_columns(&["station", "object"])?)
    }

    /// A row for each period and object in scope.
    fn rows(&self, rollup: &Rollup) -> Result<DataFrame> {
        let (reader, Pieces { days, hours, samples }) = (self.reader, self.pieces(rollup));
        let finest = if self.every == Every::Quarter { Every::Quarter } else { Every::Hour };
        let mut pieces = Vec::new();
        if !days.is_empty() {
            pieces.push(rollup.stored(reader, Grain::Day, &days)?);
        }
        if !samples.is_empty() {
            pieces.push(rollup.computed(reader, &samples, self.bucket(finest))?);
        }
        let first = match pieces.pop_if(|_| hours.is_empty()) {
            Some(piece) => piece,
            None => rollup.stored(reader, Grain::Hour, &hours)?,
        };
        let rows = pieces.into_iter().try_fold(first, DataFrame::union)?;
        let rows = self.scope.apply(self.spec, reader, rows)?;
        let is_merged = match self.every {
            Every::Quarter | Every::Hour | Every::BusyHour => true,
            Every::Day => hours.is_empty() && samples.is_empty(),
            Every::All => false,
        };
        if is_merged {
            return Ok(rows);
        }
        let attributes = self.scope.keys().into_iter().filter(|key| key.starts_with('@'));
        rollup.over_time(self.bucket(self.every), &attributes.collect_vec()).over(reader, rows)
    }

    /// Gives the start of the period that a time is in.
    pub fn bucket(&self, every: Every) -> impl Bucket + use<> {
        let first = times::bounds(self.times).map_or(0, |bounds| *bounds.start());
        let zone = self.spec.zone();
        move |time| every.start(time, first, zone)
    }
}

/// One more column for a query over the rows of `item`.
fn own_or_null(input: &Input, item: &str) -> String {
    let value = match input.column.array {
        _ if input.item.as_deref() == Some(item) => format!(r#""{}""#, input.column.name),
        true => "cast(null as double[])".into(),
        false => "cast(null as double)".into(),
    };
    format!(r#", {value} as "{}""#, input.name())
}

/// One more column for a query over groups, in each of which one row at most has a value.
fn only_value(input: &Input) -> String {
    let name = format!(r#""{}""#, input.name());
    match input.column.array {
        true => format!(", first_value({name}) filter (where {name} is not null) as {name}"),
        false => format!(", sum({name}) as {name}"),
    }
}
