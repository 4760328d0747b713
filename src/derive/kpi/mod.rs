//! KPIs for any range and grouping, with the share of the data that is behind them.

mod coverage;
mod every;
mod measure;
mod scope;

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use datafusion::prelude::DataFrame;
use itertools::Itertools;

pub use every::Every;
pub use measure::Measure;
pub use scope::Scope;

use super::{LakeReader, follow, times};
use crate::error::{Error, Result};
use crate::lake::{RangeSet, item_table};
use crate::spec::{Better, Formula, Gives, Kind, Kpi, Spec, suggest};

pub struct Request {
    pub range: RangeInclusive<i64>,
    /// All, if there are none.
    pub kpis: Vec<String>,
    pub every: Every,
    pub by: String,
    /// In SQL.
    pub condition: Option<String>,
    pub worst: Option<NonZeroU32>,
    /// What makes an hour busy, in SQL.
    pub traffic: Option<String>,
}

impl Request {
    pub fn plan(&self, spec: &Spec, source: &LakeReader) -> Result<DataFrame> {
        self.plan_within(
            spec,
            source,
            &Scope::new(spec, &self.by)?.narrowed(spec, self.condition.as_deref())?,
        )
    }

    /// With `scope` in the place of `by` and `condition`.
    pub fn plan_within(
        &self,
        spec: &Spec,
        source: &LakeReader,
        scope: &Scope,
    ) -> Result<DataFrame> {
        source.state.check_owner(spec)?;
        let (zone, kpis) = (spec.zone(), self.kpis(spec, source)?);
        let volumes = kpis
            .iter()
            .filter(|_| self.worst.is_some())
            .filter_map(|kpi| Some((volume_column(kpi), kpi.volume.as_ref()?)));
        let shown: Vec<_> =
            kpis.iter().map(|kpi| (kpi.name.clone(), &kpi.formula)).chain(volumes).collect();
        let traffic =
            (self.every == Every::BusyHour).then(|| self.traffic(spec, &kpis)).transpose()?;
        let formulas = shown
            .iter()
            .cloned()
            .chain(traffic.iter().map(|traffic| ("_traffic".into(), traffic)))
            .collect();
        let asked = RangeSet::from(self.range.clone());
        let times =
            if self.every == Every::Quarter { asked } else { times::whole_hours(&asked, zone) };
        let measure = Measure {
            spec,
            source,
            times: &times,
            every: self.every,
            scope,
            stale: &follow::stale(spec, source)?,
        };
        let mut rows = measure.of(formulas)?;

        let keys = scope.keys().iter().map(|key| format!(r#", "{key}""#)).join("");
        source
            .session
            .register_udf(times::function("day_of", Kind::Timestamp, move |time| zone.day(time)));
        if traffic.is_some() {
            let ranked = format!(
                r#"select *, row_number() over (partition by day_of(ts){keys} order by "_traffic" desc, ts) as "_busy" from rows where "_traffic" is not null"#
            );
            rows = source
                .sql(&format!(r#"select * from ({ranked}) where "_busy" = 1"#), [("rows", rows)])?;
        }
        if let Some(count) = self.worst {
            rows = source.sql(
                &worst(&kpis, count, if traffic.is_some() { "day_of(ts)" } else { "ts" }, &keys)?,
                [("rows", rows)],
            )?;
        }

        let coverage = coverage::of(&measure, &kpis[0].formula)?;
        let same_group = scope
            .keys()
            .iter()
            .map(|key| format!(r#" and (r."{key}" is not distinct from c."{key}")"#))
            .join("");
        let groups = scope
            .keys()
            .iter()
            .map(|key| format!(r#", r."{key}" as "{}""#, key.trim_start_matches('@')))
            .join("");
        let values = shown.iter().map(|(name, _)| format!(r#", r."{name}""#)).join("");
        let (local, order) = (
            format!(r#"arrow_cast(r.ts, 'Timestamp(µs, "{}")')"#, zone.0),
            (1..=1 + scope.keys().len()).join(", "),
        );
        let query = format!(
            "select {local} as ts{groups}{values}, c.coverage from rows r left join coverage c on slot(r.ts) = c.ts{same_group} order by {order}"
        );
        source.sql(&query, [("rows", rows), ("coverage", coverage)])
    }

    fn kpis<'a>(&self, spec: &'a Spec, source: &LakeReader) -> Result<Vec<&'a Kpi>> {
        let all = &spec.analysis.kpis;
        let find = |name: &String| {
            let unknown = || {
                Error::Usage(format!(
                    "there is no KPI `{name}`; {}",
                    suggest(name, all.iter().map(|kpi| kpi.name.as_str()))
                ))
            };
            all.iter().find(|kpi| kpi.name.eq_ignore_ascii_case(name)).ok_or_else(unknown)
        };
        let kpis: Vec<_> = if self.kpis.is_empty() {
            all.iter().collect()
        } else {
            self.kpis.iter().map(find).try_collect()?
        };
        for (kpi, problem) in
            kpis.iter().filter_map(|kpi| Some((kpi, never_seen(spec, source, &kpi.formula)?)))
        {
            match self.kpis.is_empty() {
                true => tracing::warn!("{} is empty: {problem}", kpi.name),
                false => return Err(Error::Usage(format!("{}: {problem}", kpi.name))),
            }
        }
        if kpis.is_empty() {
            return Err(Error::Usage("the spec has no KPIs; add them to its kpis.csv".into()));
        }
        Ok(kpis.into_iter().unique_by(|kpi| &kpi.name).collect())
    }

    fn traffic(&self, spec: &Spec, kpis: &[&Kpi]) -> Result<Formula> {
        let volume =
            || kpis.iter().copied().chain(&spec.analysis.kpis).find_map(|kpi| kpi.volume.clone());
        match &self.traffic {
            Some(sql) => spec
                .formula(sql, Gives::Number)
                .map_err(|message| Error::Usage(format!("--traffic: {message}"))),
            None => volume().ok_or_else(|| {
                Error::Usage(
                    "no KPI has a volume that says which hour is busy; give --traffic item.field"
                        .into(),
                )
            }),
        }
    }
}

fn volume_column(kpi: &Kpi) -> String {
    format!("{}_volume", kpi.name)
}

/// Where files name their own counters, only the lake can tell a misspelt one.
fn never_seen(spec: &Spec, source: &LakeReader, formula: &Formula) -> Option<String> {
    formula.inputs.iter().filter(|_| spec.is_named()).find_map(|input| {
        let (item, name) = (input.item.as_deref()?, &input.column.name);
        let Some(table) = source.state.tables.get(&item_table(item)) else {
            return Some(format!(
                "no file has had the item `{item}`; {}",
                suggest(item, source.state.items().map(|item| item.0))
            ));
        };
        let advice =
            || suggest(name, table.schema.columns.iter().map(|column| column.name.as_str()));
        table
            .schema
            .column(name)
            .is_none()
            .then(|| format!("no file has had `{item}.{name}`; {}", advice()))
    })
}

/// The query for the rows that are among the `count` worst of their `period` in any KPI.
fn worst(kpis: &[&Kpi], count: NonZeroU32, period: &str, keys: &str) -> Result<String> {
    let is_among = |kpi: &&Kpi| {
        let direction = if kpi.better? == Better::High { "asc" } else { "desc" };
        let has_volume = kpi
            .volume
            .as_ref()
            .and(kpi.min_volume)
            .map(|least| format!(r#" and "{}" >= {least:?}"#, volume_column(kpi)));
        let is_ranked = format!(r#""{}" is not null{}"#, kpi.name, has_volume.unwrap_or_default());
        let rank = format!(
            r#"row_number() over (partition by {period} order by case when {is_ranked} then "{}" end {direction} nulls last{keys})"#,
            kpi.name
        );
        Some(format!("({is_ranked} and {rank} <= {count})"))
    };
    match kpis.iter().filter_map(is_among).join(" or ") {
        tests if tests.is_empty() => Err(Error::Usage(
            "to rank a KPI, kpis.csv must say whether `high` or `low` is `better`".into(),
        )),
        tests => {
            Ok(format!(r#"select * from (select *, {tests} as "_worst" from rows) where "_worst""#))
        }
    }
}
