//! Formulas after roll-up: each field over time, then over objects, then the expression.

use std::collections::BTreeMap;

use datafusion::prelude::{DataFrame, ident};
use itertools::Itertools;

use super::{Every, Scope};
use crate::derive::rollup::{Grain, Rollup};
use crate::derive::{LakeReader, times};
use crate::error::{Error, Result};
use crate::lake::RangeSet;
use crate::runtime::{cores, map_in_parallel};
use crate::spec::{Formula, Input, Kind, Spec};

#[derive(Clone, Copy)]
pub struct Measure<'a> {
    pub spec: &'a Spec,
    pub source: &'a LakeReader,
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

impl Measure<'_> {
    /// Has `ts`, the scope's keys, and a column for each formula.
    pub fn of(&self, formulas: Vec<(String, &Formula)>) -> Result<DataFrame> {
        let inputs: Vec<&Input> = formulas
            .iter()
            .flat_map(|(_, formula)| &formula.inputs)
            .unique_by(|input| input.name())
            .collect();
        let items = inputs
            .iter()
            .filter_map(|input| Some((input.item.as_deref()?, &input.column)))
            .into_group_map();
        let rollups: Vec<_> = items
            .iter()
            .sorted_by_key(|item| item.0)
            .map(|(item, columns)| Rollup::of(self.spec, &self.source.state, item).only(columns))
            .collect();
        if rollups.is_empty() {
            return Err(Error::Usage(
                "the expression reads no field; use one such as item.field".into(),
            ));
        }
        let tables = rollups.iter().flat_map(|rollup| {
            let Pieces { days, hours, .. } = self.pieces(rollup);
            [(days, Grain::Day), (hours, Grain::Hour)]
                .into_iter()
                .filter(|piece| !piece.0.is_empty())
                .map(|piece| rollup.table(piece.1))
        });
        map_in_parallel(cores(), tables.collect(), |table| self.source.files(&table))?;

        let keys: Vec<_> = ["ts"].into_iter().chain(self.scope.keys()).collect();
        let key_list = keys.iter().map(|key| format!(r#""{key}""#)).join(", ");
        let (mut views, mut selects) = (Vec::new(), Vec::new());
        for (number, rollup) in rollups.iter().enumerate() {
            let value = |input: &&Input| match input.item.as_ref() == Some(&rollup.item) {
                true => format!(r#", "{}" as "{}""#, input.column.name, input.name()),
                false => format!(
                    r#", cast(null as double{}) as "{}""#,
                    if input.column.array { "[]" } else { "" },
                    input.name()
                ),
            };
            selects.push(format!(
                "select {key_list}{} from item_{number}",
                inputs.iter().map(value).join("")
            ));
            views.push((
                format!("item_{number}"),
                rollup.over_objects(self.source, self.rows(rollup)?, &keys)?,
            ));
        }
        // Each item gives a group at most one row, so this is a full outer join of them all, in one pass.
        let only_value = |input: &&Input| match (input.name(), input.column.array) {
            (name, true) => format!(
                r#", first_value("{name}") filter (where "{name}" is not null) as "{name}""#
            ),
            (name, false) => format!(r#", sum("{name}") as "{name}""#),
        };
        let query = format!(
            "select {key_list}{} from ({}) group by {key_list}",
            inputs.iter().map(only_value).join(""),
            selects.join(" union all ")
        );
        let values = formulas.iter().map(|(name, formula)| formula.expression.clone().alias(name));
        Ok(self
            .source
            .sql_over(&query, views)?
            .select(keys.iter().map(|&key| ident(key)).chain(values))?)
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
            days = self.times.difference(&times::whole_days(
                &in_part.union(&self.times.intersection(behind(Grain::Day))).union(&samples),
                zone,
            ));
        }
        Pieces { hours: self.times.difference(&days).difference(&samples), days, samples }
    }

    /// A row for each period and object in scope.
    pub(super) fn rows(&self, rollup: &Rollup) -> Result<DataFrame> {
        let (source, Pieces { days, hours, samples }) = (self.source, self.pieces(rollup));
        let is_stored_so = samples.is_empty()
            && (matches!(self.every, Every::Hour | Every::BusyHour)
                || self.every == Every::Day && hours.is_empty());
        let mut pieces = Vec::new();
        for (grain, times) in
            [(Grain::Day, days), (Grain::Hour, hours)].iter().filter(|piece| !piece.1.is_empty())
        {
            pieces.push(rollup.stored_rows(source, *grain, times)?);
        }
        let first = if pieces.is_empty() || !samples.is_empty() {
            rollup.samples(source, &samples)?
        } else {
            pieces.remove(0)
        };
        let rows = self.scope.apply(
            self.spec,
            source,
            pieces.into_iter().try_fold(first, DataFrame::union)?,
        )?;
        if is_stored_so {
            return Ok(rows);
        }
        self.register_period("bucket", self.every);
        rollup.over_time(
            source,
            rows,
            &self.scope.keys().into_iter().filter(|key| key.starts_with('@')).collect_vec(),
        )
    }

    pub(super) fn register_period(&self, name: &str, every: Every) {
        let (zone, first) =
            (self.spec.zone(), times::bounds(self.times).map_or(0, |bounds| *bounds.start()));
        self.source.session.register_udf(times::function(name, Kind::Timestamp, move |time| {
            every.start(time, first, zone)
        }));
    }
}
