//! `kpi --print-sql`: a KPI query as one SQL statement over the tables that `ranlake sql` has, to
//! paste into a tool such as Grafana.

use chrono::SecondsFormat;
use datafusion::prelude::Expr;
use datafusion::sql::unparser::expr_to_sql;
use itertools::Itertools;
use ranlake_base::{Error, Result};
use ranlake_derive::formulas::{join_inputs, quoted_columns};
use ranlake_derive::rollup::Rollup;
use ranlake_derive::{LakeReader, times};
use ranlake_formula::CompiledSpec;
use ranlake_spec::{Column, Every, RollUp};

use super::KpiQuery;

fn refuse<T>(what: &str) -> Result<T> {
    Err(Error::Usage(format!("--print-sql cannot give {what}; leave that out")))
}

impl KpiQuery {
    /// The statement gives the KPIs, but no `coverage`.
    pub fn to_sql(&self, spec: &CompiledSpec, reader: &LakeReader) -> Result<String> {
        if self.worst.is_some() || self.compare.is_some() || self.suspect.is_some() {
            return refuse("--worst, --compare or --suspect");
        }
        let kpis = self.kpis(spec, reader)?;
        let extras = self.extra_columns(&kpis);
        let shown = kpis
            .iter()
            .map(|kpi| (&kpi.name, &kpi.formula))
            .chain(extras.iter().map(|own| (&own.0, &own.1)));
        let inputs = shown
            .clone()
            .flat_map(|(_, formula)| &formula.inputs)
            .unique_by(|input| input.name())
            .collect_vec();
        let rollups = Rollup::for_inputs(spec, reader.state(), inputs.iter().copied());
        let mut sources = Vec::new();
        for rollup in &rollups {
            sources.push((rollup.item(), format!("(\n{}\n)", self.groups_in_sql(spec, rollup)?)));
        }
        let rows = join_inputs(&inputs, &self.scope.keys(), &sources);
        let groups = self
            .scope
            .keys()
            .into_iter()
            .map(|key| format!(r#", "{key}" as "{}""#, key.trim_start_matches('@')));
        let values = shown.map(|(name, formula)| {
            Ok(format!(",\n  {} as \"{name}\"", in_sql(&formula.expression)?))
        });
        let (groups, values) = (groups.format(""), values.collect::<Result<String>>()?);
        Ok(format!(
            "select ts{groups}{values}\nfrom (\n{rows}\n) order by {}",
            (1..=1 + self.scope.keys().len()).format(", ")
        ))
    }

    /// The SQL for a row for each time and group. Counters are aggregated over time first, and then
    /// over objects.
    fn groups_in_sql(&self, spec: &CompiledSpec, rollup: &Rollup) -> Result<String> {
        let (zone, keys, object) = (
            spec.zone(),
            quoted_columns(&self.scope.keys()),
            rollup.item().map_or("cell", |_| "object"),
        );
        let hours = times::bounds(&times::whole_hours(&self.range.clone().into(), zone))
            .unwrap_or(self.range.clone());
        let [first, last] = [*hours.start(), hours.end() + 1].map(|time| {
            format!(
                "timestamp with time zone '{}'",
                zone.local(time).to_rfc3339_opts(SecondsFormat::Secs, true)
            )
        });
        let start = match self.every {
            Every::Quarter | Every::BusyHour => return refuse("--every 15m or busy_hour"),
            Every::Hour => "ts".into(),
            Every::All => first.clone(),
            every => format!(
                r#"date_trunc('{}', arrow_cast(ts, 'Timestamp(µs, "{}")'))"#,
                format!("{every:?}").to_lowercase(),
                zone.0
            ),
        };
        let (mut over_time, mut over_objects) = (String::new(), String::new());
        for (column, [in_time, in_objects]) in rollup.counters.rules() {
            let Column { name, .. } = column;
            over_time += &format!(
                r#", {} as "{name}""#,
                aggregate(column, in_time, &format!(r#""_{name}_weight""#))?
            );
            let weight = if let RollUp::AvgBy(weight) = in_objects {
                format!(r#""{weight}""#)
            } else {
                "1".into()
            };
            over_objects +=
                &format!(r#", {} as "{name}""#, aggregate(column, in_objects, &weight)?);
        }
        let conditions =
            self.scope.conditions().iter().map(|own| Ok(format!(" and {}", in_sql(own)?)));
        let attributes = quoted_columns(
            &self.scope.keys().into_iter().filter(|key| key.starts_with('@')).collect_vec(),
        );
        Ok(format!(
            "select slot as ts{keys}{over_objects} from (\n  select {start} as slot, station, {object}{attributes}{over_time}\n  \
             from {} where ts >= {first} and ts < {last}{}\n  group by 1, 2, 3{attributes}\n) group by slot{keys}",
            self.rows_in_sql(spec, rollup)?,
            conditions.collect::<Result<String>>()?,
        ))
    }

    /// The SQL for a roll-up's hourly rows, with the short names and attributes that the scope
    /// uses.
    fn rows_in_sql(&self, spec: &CompiledSpec, rollup: &Rollup) -> Result<String> {
        let has_short_names = rollup.item().is_none();
        let table =
            rollup.item().map_or("measures_hour".into(), |item| format!(r#""{item}_hour""#));
        let [site, cell] =
            if has_short_names { ["r.site", "r.cell"] } else { ["r.station", "r.object"] };
        let (mut columns, mut joins) = (String::new(), Vec::new());
        for column in self.scope.columns() {
            let Some(name) = column.strip_prefix('@') else {
                if column == "object" && has_short_names {
                    return refuse("measures by `object`, where `cell` will do");
                }
                continue;
            };
            if !has_short_names && (spec.is_named() || !spec.settings.names.rules().is_empty()) {
                return refuse("short names or attributes for item.field, where a measure will do");
            }
            let value = match self.scope.list_of(column) {
                None => (if name == "site" { site } else { cell }).into(),
                Some(list)
                    if !spec.analysis.inventories().any(|own| std::ptr::eq(&**own, list)) =>
                {
                    return refuse("--cells");
                }
                Some(list) => {
                    let is_short = |row: &ranlake_spec::InventoryRow| {
                        let names = &spec.settings.names;
                        (
                            names.site(&row.station) == row.station,
                            row.object.iter().all(|object| names.cell(object) == object),
                        )
                    };
                    let (by_site, has_cells) =
                        match list.rows.iter().map(is_short).all_equal_value() {
                            Ok(form) => form,
                            Err(None) => (true, true),
                            Err(Some(_)) => {
                                return refuse(
                                    "attributes from a list that mixes full and short names",
                                );
                            }
                        };
                    if has_short_names && !has_cells {
                        return refuse("attributes of measures from a list of full object names");
                    }
                    let (table, same_object) = if list.has_objects {
                        ("objects", format!(" and objects.object = {cell}"))
                    } else {
                        ("stations", String::new())
                    };
                    joins.push(format!(
                        r#" left join {table} on {table}.station = {}{same_object} and ({table}."from" is null or {table}."from" <= r.ts) and ({table}."to" is null or r.ts <= {table}."to")"#,
                        if by_site { site } else { "r.station" }
                    ));
                    format!(r#"{table}."{name}""#)
                }
            };
            columns += &format!(r#", {value} as "{column}""#);
        }
        Ok(if columns.is_empty() {
            table
        } else {
            format!("(select r.*{columns} from {table} r{})", joins.iter().unique().format(""))
        })
    }
}

fn aggregate(column: &Column, rule: &RollUp, weight: &str) -> Result<String> {
    let value = format!(r#""{}""#, column.name);
    let mean = |of: &str| {
        format!(
            "sum({of} * {weight}) / nullif(sum(case when {value} is not null then {weight} end), 0)"
        )
    };
    Ok(match rule {
        _ if column.array => return refuse(&format!("a KPI over the array `{}`", column.name)),
        RollUp::Last => {
            return refuse(&format!("a KPI over `{}`, whose last value counts", column.name));
        }
        RollUp::Sum => format!("sum(cast({value} as double))"),
        RollUp::Min => format!("min({value})"),
        RollUp::Max => format!("max({value})"),
        RollUp::Avg | RollUp::AvgBy(_) => mean(&value),
        RollUp::AvgDb => format!("10 * log10({})", mean(&format!("power(10.0, {value} / 10)"))),
    })
}

fn in_sql(expression: &Expr) -> Result<String> {
    Ok(expr_to_sql(expression)?.to_string())
}
