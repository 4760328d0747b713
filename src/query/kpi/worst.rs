//! Ranks the rows of each period, and keeps the worst.

use std::num::NonZeroU32;

use itertools::Itertools;
use ranlake_base::{Error, Result};
use ranlake_derive::formulas::quoted_columns;
use ranlake_formula::{Better, Kpi};

use super::KpiQuery;

/// The column with a row's rank, where 1 is the worst. With several KPIs, it is the lowest of the
/// row's ranks.
pub const RANK: &str = "_rank";

pub fn volume_column(kpi: &Kpi) -> String {
    format!("{}_volume", kpi.name)
}

/// The SQL that keeps the `rows` which are among the `count` worst of their period in any KPI. With
/// a comparison, rows are ranked by the KPI's change and not by its value.
pub fn query(query: &KpiQuery, kpis: &[&Kpi], count: NonZeroU32) -> Result<String> {
    let (period, keys) = (query.period(), quoted_columns(&query.scope.keys()));
    let ending = if query.compare.is_some() { "_change" } else { "" };
    let ranked = |kpi: &&Kpi| {
        let (value, direction) = (
            format!(r#""{}{ending}""#, kpi.name),
            if kpi.better? == Better::High { "asc" } else { "desc" },
        );
        let least = kpi.volume.as_ref().and(kpi.min_volume);
        let has_volume =
            least.map(|least| format!(r#" and "{}" >= {least:?}"#, volume_column(kpi)));
        Some((format!("{value} is not null{}", has_volume.unwrap_or_default()), value, direction))
    };
    let rank =
        |order: String| format!("row_number() over (partition by {period} order by {order}{keys})");
    let ranks = match &kpis.iter().filter_map(ranked).collect_vec()[..] {
        [] => {
            return Err(Error::Usage(
                "to rank a KPI, kpis.csv must say whether `high` or `low` is `better`".into(),
            ));
        }
        [(is_ranked, value, direction)] => format!(
            "{} as {RANK} from rows where {is_ranked}",
            rank(format!("{value} {direction}"))
        ),
        several => {
            let own = several.iter().map(|(is_ranked, value, direction)| {
                let order =
                    format!("case when {is_ranked} then {value} end {direction} nulls last");
                format!("case when {is_ranked} then {} end", rank(order))
            });
            format!("least({}) as {RANK} from rows", own.format(", "))
        }
    };
    Ok(format!("select * from (select *, {ranks}) where {RANK} <= {count}"))
}
