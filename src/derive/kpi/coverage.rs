//! The share of the expected reports that is behind a KPI, so that a gap does not pass for a drop in traffic.

use datafusion::prelude::DataFrame;
use itertools::Itertools;

use super::{Every, Measure, Scope};
use crate::derive::rollup::Rollup;
use crate::derive::{Report, inventory, times};
use crate::error::Result;
use crate::lake::RangeSet;
use crate::spec::{Formula, HOUR, Kind};

/// Has `ts`, the scope's keys and `coverage`. The function `slot` gives the `ts` for a time.
pub fn of(measure: &Measure, formula: &Formula) -> Result<DataFrame> {
    let Measure { spec, source, scope, .. } = *measure;
    let (zone, times) = (spec.zone(), times::whole_hours(measure.times, spec.zone()));
    let mut reports = source.sql(
        "select ts, station, seconds from reports where expected or seconds > 0",
        [("reports", Report::during(source, &times)?)],
    )?;
    if scope.tells_objects_apart(spec) {
        let query = "select r.*, o.object from objects o join reports r on o.station = r.station";
        reports =
            source.sql(query, [("reports", reports), ("objects", objects(measure, formula)?)])?;
    }
    let every = if measure.every == Every::Quarter { Every::Hour } else { measure.every };
    measure.register_period("slot", every);
    let hours_in_slot = move |slot: i64| {
        let slot = match every {
            Every::Day => {
                times.intersection(&times::whole_days(&RangeSet::from(slot..=slot), zone))
            }
            Every::All => times.clone(),
            _ => return 1,
        };
        slot.ranges().map(|range| range.end() + 1 - range.start()).sum::<i64>() / HOUR
    };
    source.session.register_udf(times::function("hours_in", Kind::Long, hours_in_slot));
    let keys = scope.keys().iter().map(|key| format!(r#", "{key}""#)).join("");
    let query = format!(
        "select slot(ts) as ts{keys}, sum(share) / hours_in(slot(ts)) as coverage
         from (select ts{keys}, avg(seconds) / 3600 as share from reports group by ts{keys}) group by slot(ts){keys}"
    );
    source.sql(&query, [("reports", scope.apply(spec, source, reports)?)])
}

/// Those that are listed, and those that the formula's first item has rows of.
fn objects(measure: &Measure, formula: &Formula) -> Result<DataFrame> {
    let Measure { spec, source, .. } = *measure;
    let item = formula.inputs.first().and_then(|input| input.item.as_deref()).unwrap_or_default();
    let (times, scope) = (times::whole_days(measure.times, spec.zone()), Scope::default());
    let by_day = Measure { times: &times, every: Every::Day, scope: &scope, ..*measure };
    let mut objects = by_day
        .rows(&Rollup::of(spec, &source.state, item).only(&[]))?
        .select_columns(&["station", "object"])?;
    if let Some(listed) = &spec.analysis.objects {
        objects = objects.union(
            source
                .session
                .read_batch(inventory::batch("objects", listed)?)?
                .select_columns(&["station", "object"])?,
        )?;
    }
    Ok(objects.distinct()?)
}
