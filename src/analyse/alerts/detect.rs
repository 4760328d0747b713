//! Whether an alert holds at each sample. Only event time counts.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use arrow::array::{RecordBatch, StringArray};
use datafusion::prelude::{DataFrame, col, ident, lit};

use super::episodes::Subject;
use crate::analyse::kpi::{Every, Measure, Scope};
use crate::analyse::rollup::{Grain, Rollup};
use crate::analyse::times::{self, DAY};
use crate::analyse::{Completeness, Report, Source, collect, timestamp};
use crate::error::Result;
use crate::lake::{IdSet, Row, item_table};
use crate::spec::{Alert, Kind, SECOND, SILENT_STATION, Schema, Sleeping, Spec, key_columns};

#[derive(Clone, Copy)]
pub enum Detector<'a> {
    Rule(&'a Alert),
    /// Later hours are not overdue yet.
    Silent {
        overdue: Option<i64>,
    },
    Sleeping(&'a Spec, &'a Sleeping),
}

impl Detector<'_> {
    pub fn name(&self) -> &str {
        match self {
            Self::Rule(alert) => &alert.name,
            Self::Silent { .. } => SILENT_STATION,
            Self::Sleeping(_, rule) => &rule.name,
        }
    }

    pub fn severity(&self) -> &str {
        match self {
            Self::Rule(alert) => &alert.severity,
            Self::Silent { .. } => "major",
            Self::Sleeping(_, rule) => &rule.severity,
        }
    }

    /// The table whose rows give it samples.
    pub fn table(&self, source: &Source) -> String {
        match self {
            Self::Rule(alert) => item_table(&alert.item),
            Self::Silent { .. } => Report::TABLE.into(),
            Self::Sleeping(spec, rule) => {
                let item = rule
                    .traffic
                    .inputs
                    .first()
                    .and_then(|input| input.item.as_deref())
                    .unwrap_or_default();
                Rollup::of(spec, &source.state, item).table(Grain::Hour)
            }
        }
    }

    /// `station`, `object`, `ts` and `holds` for the samples in `range`, each subject's in order of time.
    /// It may leave out a subject at which the alert never holds, unless that is one of `watched`.
    pub(super) fn samples(
        &self,
        source: &Source,
        range: &RangeInclusive<i64>,
        watched: Vec<Subject>,
    ) -> Result<Option<DataFrame>> {
        let times = IdSet::from(range.clone());
        match *self {
            Self::Rule(alert) => rule(alert, source, range, watched),
            Self::Silent { overdue } => silent(overdue, source, &times).map(Some),
            Self::Sleeping(spec, rule) => sleeping(spec, rule, source, &times),
        }
    }
}

/// Nearly every row is sound, so a first pass finds the few subjects for which the window must slide.
fn rule(
    alert: &Alert,
    source: &Source,
    range: &RangeInclusive<i64>,
    mut subjects: Vec<Subject>,
) -> Result<Option<DataFrame>> {
    let (table, window) = (item_table(&alert.item), i64::from(alert.window) * SECOND);
    let mut schema =
        source.state.tables.get(&table).map(|table| table.schema.clone()).unwrap_or_default();
    let inputs = alert.condition.inputs.iter().map(|input| input.column.clone());
    schema.widen(&Schema {
        columns: key_columns(false).into_iter().chain(inputs).collect(),
        ..Schema::default()
    });
    let rows = source.during(
        &table,
        &schema.columns,
        &(range.start() - window + 1..=*range.end()).into(),
    )?;
    let object = if alert.per_station {
        lit(datafusion::common::ScalarValue::Utf8(None)).alias("object")
    } else {
        col("object")
    };
    let rows = rows.select([
        col("ts"),
        col("station"),
        object,
        alert.condition.expression.clone().is_true().alias("matches"),
    ])?;
    subjects.extend(collect::<Subject>(
        rows.clone().filter(col("matches"))?.select_columns(&["station", "object"])?.distinct()?,
    )?);
    if subjects.is_empty() {
        return Ok(None);
    }
    let column = |value: fn(&Subject) -> Option<&str>| {
        std::sync::Arc::new(StringArray::from_iter(subjects.iter().map(value))) as _
    };
    let subjects = RecordBatch::try_from_iter([
        ("station", column(|subject| Some(&subject.0))),
        ("object", column(|subject| subject.1.as_deref())),
    ])?;
    let query = format!(
        "select station, object, ts, sum(matches) over (
             partition by station, object order by cast(ts as bigint) range between {} preceding and current row
         ) >= {} as holds
         from (
             select r.station, r.object, r.ts, sum(cast(r.matches as bigint)) as matches
             from subjects s right semi join rows r on s.station = r.station {} group by 1, 2, 3
         )",
        window - 1,
        alert.count,
        if alert.per_station { "" } else { "and s.object = r.object" },
    );
    let samples =
        source.sql(&query, [("rows", rows), ("subjects", source.session.read_batch(subjects)?)])?;
    Ok(Some(samples.filter(col("ts").gt_eq(timestamp(*range.start())))?.sort_by(vec![
        col("station"),
        col("object"),
        col("ts"),
    ])?))
}

/// An hour in which no station was heard says that the feed failed, and not that they all did.
fn silent(overdue: Option<i64>, source: &Source, times: &IdSet) -> Result<DataFrame> {
    let query = format!(
        "select r.station, cast(null as varchar) as object, r.ts, r.expected and r.seconds = 0 as holds
         from hours h join reports r on h.ts = r.ts
         where not r.expected or r.seconds > 0 or (h.received + h.unexpected > 0 and cast(r.ts as bigint) <= {}) order by r.ts",
        overdue.unwrap_or(*crate::spec::time::EVER.start())
    );
    let hours = source.during(Completeness::TABLE, &Completeness::schema().columns, times)?;
    source.sql(&query, [("reports", Report::during(source, times)?), ("hours", hours)])
}

/// An hour whose usual traffic is too low to judge gives no sample, so an episode lasts through the night.
fn sleeping(
    spec: &Spec,
    rule: &Sleeping,
    source: &Source,
    times: &IdSet,
) -> Result<Option<DataFrame>> {
    /// Less of an hour says too little.
    const LEAST_SECONDS: u32 = 1800;
    let zone = spec.zone();
    let earlier =
        times::whole_hours(&times::on_other_days(times, -i64::from(rule.days)..=-1, zone), zone);
    let Some(item) = rule.traffic.inputs.first().and_then(|input| input.item.as_deref()) else {
        return Ok(None);
    };
    let period = spec
        .formula(&format!(r#""{item}".period"#), crate::spec::Gives::Number)
        .map_err(crate::error::Error::Failed)?;
    let formulas: Vec<_> = [("traffic", &rule.traffic), ("seconds", &period)]
        .into_iter()
        .chain(rule.available.iter().map(|formula| ("available", formula)))
        .collect();
    let items = formulas
        .iter()
        .flat_map(|(_, formula)| &formula.inputs)
        .filter_map(|input| input.item.as_deref());
    let stale: BTreeMap<_, _> = items
        .map(|item| (Rollup::of(spec, &source.state, item).table(Grain::Hour), IdSet::default()))
        .collect();
    let scope = Scope::new(spec, "object")?;
    let hours = |times| -> Result<DataFrame> {
        let measure =
            Measure { spec, source, times, every: Every::Hour, scope: &scope, stale: &stale };
        let rows =
            measure.of(formulas.iter().map(|&(name, formula)| (name.into(), formula)).collect())?;
        let rows =
            if rule.available.is_some() { rows } else { rows.with_column("available", lit(true))? };
        Ok(rows.filter(
            ident("seconds").gt_eq(lit(LEAST_SECONDS)).and(ident("traffic").is_not_null()),
        )?)
    };
    let on_the_clock = move |time| zone.local(time).naive_local().and_utc().timestamp_micros();
    source.session.register_udf(times::function("clock", Kind::Long, on_the_clock));
    let (share, least, reach) = (rule.share, rule.min_traffic, i64::from(rule.days) * DAY);
    let query = format!(
        "select station, object, ts, holds from (
             select *, case
                 when not available or traffic * 3600 / seconds >= {share:?} * greatest(usual, {least:?}) then false
                 when available and days >= 2 and usual >= {least:?} then true
             end as holds
             from (
                 select n.station, n.object, n.ts, n.traffic, n.seconds, n.available,
                        median(e.traffic * 3600 / e.seconds) as usual, count(e.traffic) as days
                 from now n left join (select * from earlier where available) e
                   on n.station = e.station and n.object = e.object and clock(n.ts) % {DAY} = clock(e.ts) % {DAY}
                  and clock(n.ts) - clock(e.ts) between {DAY} and {reach}
                 group by 1, 2, 3, 4, 5, 6
             )
         ) where holds is not null order by ts"
    );
    source.sql(&query, [("now", hours(times)?), ("earlier", hours(&earlier)?)]).map(Some)
}
