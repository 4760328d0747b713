//! Ranks the rows of each period, and keeps the worst.

use std::num::NonZeroU32;

use datafusion::prelude::DataFrame;
use itertools::Itertools;
use ranlake_base::{Error, Result};
use ranlake_derive::formulas::{Evaluator, quoted_columns};
use ranlake_formula::{Better, Kpi};

use super::KpiQuery;
use super::joins::same_group;

/// What makes a row one of the worst.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Rank {
    /// Its value or, in a comparison, its change.
    #[default]
    Value,
    /// How much better all the rows of its period would be without it.
    Impact,
}

impl std::str::FromStr for Rank {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "value" => Ok(Self::Value),
            "impact" => Ok(Self::Impact),
            _ => Err("give value or impact"),
        }
    }
}

/// The column with a row's rank, where 1 is the worst. With several KPIs, it is the lowest of the
/// row's ranks.
pub const RANK: &str = "_rank";

pub fn volume_column(kpi: &Kpi) -> String {
    format!("{}_volume", kpi.name)
}

/// Adds `<kpi>_impact` to `rows`, for each KPI that says which way is better.
pub fn with_impact(evaluator: &Evaluator, kpis: &[&Kpi], rows: DataFrame) -> Result<DataFrame> {
    let keys = evaluator.scope.keys();
    if keys.is_empty() {
        return Err(Error::Usage(
            "an impact is that of one group among others; add --by cell".into(),
        ));
    }
    let formulas = kpis.iter().map(|kpi| (kpi.name.clone(), &kpi.formula)).collect_vec();
    let others = evaluator.compute_without_each(&formulas)?;
    let all = Evaluator { scope: &evaluator.scope.ungrouped(), ..*evaluator }.compute(&formulas)?;
    let impact = |Kpi { name, better, .. }: &&Kpi| {
        let [high, low] = if (*better)? == Better::High { ["b", "c"] } else { ["c", "b"] };
        Some(format!(r#", {high}."{name}" - {low}."{name}" as "{name}_impact""#))
    };
    let query = format!(
        "select a.*{} from a left join b on a.ts = b.ts{} left join c on a.ts = c.ts",
        kpis.iter().filter_map(impact).join(""),
        same_group(&keys)
    );
    evaluator.reader.sql(&query, [("a", rows), ("b", others), ("c", all)])
}

/// The SQL that keeps the `rows` which are among the `count` worst of their period in any KPI.
pub fn query(query: &KpiQuery, kpis: &[&Kpi], count: NonZeroU32) -> Result<String> {
    let (period, keys) = (query.period(), quoted_columns(&query.scope.keys()));
    let ending = if query.compare.is_some() { "_change" } else { "" };
    let ranked = |kpi: &&Kpi| {
        let (name, direction) =
            (&kpi.name, if kpi.better? == Better::High { "asc" } else { "desc" });
        // A row with little traffic has little impact, so none is left out for its volume.
        if query.rank == Rank::Impact {
            return Some((
                format!(r#""{name}" is not null"#),
                format!(r#""{name}_impact""#),
                "desc",
            ));
        }
        let value = format!(r#""{name}{ending}""#);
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
            rank(format!("{value} {direction} nulls last"))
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
