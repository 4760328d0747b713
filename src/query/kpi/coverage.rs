//! The share of the expected reports that is behind a KPI, so that a gap does not pass for a drop in traffic.

use datafusion::prelude::DataFrame;
use itertools::Itertools;

use crate::derive::formulas::{Evaluator, Every, Scope, items_of};
use crate::derive::{Report, inventory, times};
use crate::error::Result;
use crate::lake::RangeSet;
use crate::spec::{Formula, HOUR, Kind};

/// Has `ts`, the scope's keys and `coverage`. The function `slot` gives the `ts` for a time.
pub fn of(evaluator: &Evaluator, formula: &Formula) -> Result<DataFrame> {
    let Evaluator { spec, reader, scope, .. } = *evaluator;
    let (zone, times) = (spec.zone(), times::whole_hours(evaluator.times, spec.zone()));
    let mut reports = reader.sql(
        "select ts, station, seconds from reports where expected or seconds > 0",
        [("reports", Report::during(reader, &times)?)],
    )?;
    if scope.tells_objects_apart(spec) {
        let query = "select r.*, o.object from objects o join reports r on o.station = r.station";
        reports =
            reader.sql(query, [("reports", reports), ("objects", objects(evaluator, formula)?)])?;
    }
    let every = if evaluator.every == Every::Quarter { Every::Hour } else { evaluator.every };
    reader.session.register_udf(times::function("slot", Kind::Timestamp, evaluator.bucket(every)));
    let hours_in_slot = move |slot: i64| {
        let slot = match every {
            Every::Day => {
                times.intersection(&times::whole_days(&RangeSet::from(slot..=slot), zone))
            }
            Every::All => times.clone(),
            _ => return 1,
        };
        times::length(&slot) / HOUR
    };
    reader.session.register_udf(times::function("hours_in", Kind::Long, hours_in_slot));
    let keys = scope.keys().iter().map(|key| format!(r#", "{key}""#)).join("");
    let query = format!(
        "select slot(ts) as ts{keys}, sum(share) / hours_in(slot(ts)) as coverage
         from (select ts{keys}, avg(seconds) / 3600 as share from reports group by ts{keys}) group by slot(ts){keys}"
    );
    reader.sql(&query, [("reports", scope.apply(spec, reader, reports)?)])
}

/// Those that are listed, and those that the formula's first item has rows of.
fn objects(evaluator: &Evaluator, formula: &Formula) -> Result<DataFrame> {
    let Evaluator { spec, reader, .. } = *evaluator;
    let item = items_of(formula).next().unwrap_or_default();
    let (times, scope) = (times::whole_days(evaluator.times, spec.zone()), Scope::default());
    let by_day = Evaluator { times: &times, every: Every::Day, scope: &scope, ..*evaluator };
    let mut objects = by_day.objects(item)?;
    if let Some(listed) = &spec.analysis.objects {
        objects = objects.union(
            reader
                .session
                .read_batch(inventory::batch("objects", listed)?)?
                .select_columns(&["station", "object"])?,
        )?;
    }
    Ok(objects.distinct()?)
}
