//! Compares rows with those of an earlier range, and with what control cells did meanwhile.

use datafusion::prelude::DataFrame;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_derive::formulas::Evaluator;
use ranlake_derive::times;
use ranlake_formula::Kpi;
use ranlake_spec::{Every, Kind};

use super::joins::same_group;

/// Adds `<kpi>_before`, `<kpi>_change` and `coverage_before` to `rows`. `before` gave `earlier`.
pub fn with_change(
    before: &Evaluator,
    kpis: &[&Kpi],
    rows: DataFrame,
    earlier: DataFrame,
) -> Result<DataFrame> {
    let (zone, shift, reader) = (before.spec.zone(), before.shift, before.reader);
    reader
        .session
        .register_udf(times::udf("back", Kind::Timestamp, move |time| shift.back(time, zone)));
    let columns = |Kpi { name, .. }: &&Kpi| {
        format!(r#", b."{name}" as "{name}_before", a."{name}" - b."{name}" as "{name}_change""#)
    };
    let query = format!(
        "select a.*{}, coalesce(b.coverage, 0) as coverage_before from a left join b on {}{}",
        kpis.iter().map(columns).join(""),
        same_period(before, "back(a.ts)", "b.ts"),
        same_group(&before.scope.keys())
    );
    reader.sql(&query, [("a", rows), ("b", earlier)])
}

/// Adds `<kpi>_control_change`, `<kpi>_effect` and `coverage_control` to a result of [`with_change`].
/// `now` and `then` are the KPIs of all the control cells together.
pub fn with_control(
    before: &Evaluator,
    kpis: &[&Kpi],
    rows: DataFrame,
    now: DataFrame,
    then: DataFrame,
) -> Result<DataFrame> {
    let columns = |Kpi { name, .. }: &&Kpi| {
        let change = format!(r#"(b."{name}" - c."{name}")"#);
        format!(
            r#", {change} as "{name}_control_change", a."{name}_change" - {change} as "{name}_effect""#
        )
    };
    let query = format!(
        "select a.*{}, least(coalesce(b.coverage, 0), coalesce(c.coverage, 0)) as coverage_control
         from a left join b on {} left join c on {}",
        kpis.iter().map(columns).join(""),
        same_period(before, "a.ts", "b.ts"),
        same_period(before, "back(a.ts)", "c.ts"),
    );
    before.reader.sql(&query, [("a", rows), ("b", now), ("c", then)])
}

/// Each group has a busy hour of its own, so those are matched by their days.
fn same_period(evaluator: &Evaluator, one: &str, other: &str) -> String {
    match evaluator.every {
        Every::BusyHour => format!("day_of({one}) = day_of({other})"),
        _ => format!("{one} = {other}"),
    }
}
