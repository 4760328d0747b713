//! KPIs for any range and grouping, with the share of the data that is behind them.

mod coverage;

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use datafusion::prelude::DataFrame;
use itertools::Itertools;

use crate::derive::formulas::{Evaluator, Every, Scope};
use crate::derive::{LakeReader, stale_rollups, times};
use crate::error::{Error, Result};
use crate::lake::{RangeSet, item_table};
use crate::spec::{Better, Formula, Gives, Kind, Kpi, Spec, Zone, suggest};

pub struct Question {
    pub range: RangeInclusive<i64>,
    /// All, if there are none.
    pub kpis: Vec<String>,
    pub every: Every,
    pub scope: Scope,
    pub worst: Option<NonZeroU32>,
    /// What makes an hour busy, in SQL.
    pub traffic: Option<String>,
}

impl Question {
    pub fn query(&self, spec: &Spec, reader: &LakeReader) -> Result<DataFrame> {
        reader.state().check_owner(spec)?;
        let (zone, kpis) = (spec.zone(), self.kpis(spec, reader)?);
        let mut shown = kpis.iter().map(|kpi| (kpi.name.clone(), &kpi.formula)).collect_vec();
        if self.worst.is_some() {
            shown.extend(
                kpis.iter().filter_map(|kpi| Some((volume_column(kpi), kpi.volume.as_ref()?))),
            );
        }
        let traffic =
            (self.every == Every::BusyHour).then(|| self.traffic(spec, &kpis)).transpose()?;
        let mut formulas = shown.clone();
        formulas.extend(traffic.iter().map(|traffic| ("_traffic".into(), traffic)));

        let asked = RangeSet::from(self.range.clone());
        let times =
            &if self.every == Every::Quarter { asked } else { times::whole_hours(&asked, zone) };
        let stale = &stale_rollups(spec, &reader.snapshot, times)?;
        let evaluator =
            Evaluator { spec, reader, times, every: self.every, scope: &self.scope, stale };
        let mut rows = evaluator.compute(formulas)?;

        let keys = self.scope.keys();
        let key_list = keys.iter().map(|key| format!(r#", "{key}""#)).join("");
        let day_of = times::function("day_of", Kind::Timestamp, move |time| zone.day(time));
        reader.session.register_udf(day_of);
        if traffic.is_some() {
            rows = reader.sql(&busiest(&key_list), [("rows", rows)])?;
        }
        if let Some(count) = self.worst {
            let period = if traffic.is_some() { "day_of(ts)" } else { "ts" };
            rows = reader.sql(&worst(&kpis, count, period, &key_list)?, [("rows", rows)])?;
        }
        let coverage = coverage::of(&evaluator, &kpis[0].formula)?;
        let values = shown.iter().map(|(name, _)| name.as_str()).collect_vec();
        reader.sql(&with_coverage(&keys, &values, zone), [("rows", rows), ("coverage", coverage)])
    }

    fn kpis<'a>(&self, spec: &'a Spec, reader: &LakeReader) -> Result<Vec<&'a Kpi>> {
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
            kpis.iter().filter_map(|kpi| Some((kpi, never_seen(spec, reader, &kpi.formula)?)))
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

/// The query for the result: `rows` in order, in local time, each with its `coverage`.
fn with_coverage(keys: &[&str], values: &[&str], zone: Zone) -> String {
    let local = format!(r#"arrow_cast(r.ts, 'Timestamp(µs, "{}")')"#, zone.0);
    let group = |key: &&str| format!(r#", r."{key}" as "{}""#, key.trim_start_matches('@'));
    let groups = keys.iter().map(group).join("");
    let values = values.iter().map(|name| format!(r#", r."{name}""#)).join("");
    // With `is not distinct from`, DataFusion would join on `ts` alone, and then compare all pairs.
    let is_same = |key: &&str| {
        let [r, c] = ["r", "c"].map(|side| format!(r#"{side}."{key}""#));
        format!(" and coalesce({r}, '') = coalesce({c}, '') and ({r} is null) = ({c} is null)")
    };
    let (same_group, order) = (keys.iter().map(is_same).join(""), (1..=1 + keys.len()).join(", "));
    format!(
        "select {local} as ts{groups}{values}, c.coverage
         from rows r left join coverage c on slot(r.ts) = c.ts{same_group} order by {order}"
    )
}

/// The query for the row of each day and group that has the most traffic.
fn busiest(keys: &str) -> String {
    let rank = format!(
        r#"row_number() over (partition by day_of(ts){keys} order by "_traffic" desc, ts)"#
    );
    format!(
        r#"select * from (select *, {rank} as "_busy" from rows where "_traffic" is not null) where "_busy" = 1"#
    )
}

fn volume_column(kpi: &Kpi) -> String {
    format!("{}_volume", kpi.name)
}

/// Where files name their own counters, only the lake can tell a misspelt one.
fn never_seen(spec: &Spec, reader: &LakeReader, formula: &Formula) -> Option<String> {
    formula.inputs.iter().filter(|_| spec.is_named()).find_map(|input| {
        let (item, name) = (input.item.as_deref()?, &input.column.name);
        let Some(table) = reader.state().tables.get(&item_table(item)) else {
            return Some(format!(
                "no file has had the item `{item}`; {}",
                suggest(item, reader.state().items().map(|item| item.0))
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

#[cfg(test)]
mod tests {
    use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
    use datafusion::logical_expr::LogicalPlan;
    use datafusion::prelude::SessionContext;

    use super::*;
    use crate::runtime::block_on;

    /// A condition that is left over is tried on every pair of objects.
    #[test]
    fn coverage_is_joined_by_hashing_the_whole_group() {
        let session = SessionContext::new();
        session.register_udf(times::function("slot", Kind::Timestamp, |time| time));
        for table in ["rows", "coverage"] {
            let columns = "ts timestamp, station varchar, object varchar, coverage double";
            block_on(session.sql(&format!("create table {table} ({columns})"))).unwrap();
        }
        let query = with_coverage(&["station", "object"], &[], Zone(chrono_tz::UTC));
        let plan = block_on(session.sql(&query)).unwrap().into_optimized_plan().unwrap();
        let mut joins = Vec::new();
        plan.apply(|part| {
            if let LogicalPlan::Join(join) = part {
                joins.push((join.on.len(), join.filter.clone()));
            }
            Ok(TreeNodeRecursion::Continue)
        })
        .unwrap();
        assert_eq!(joins, [(5, None)]);
    }
}
