//! Whether an alert holds at each sample. Only event time counts.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use datafusion::common::ScalarValue;
use datafusion::prelude::{DataFrame, col, ident, lit};
use itertools::Itertools;

use super::sliding::{SlidingCount, Subject, Visit};
use crate::derive::formulas::{Evaluator, Every, Scope, items_of};
use crate::derive::reader::{LakeReader, collect};
use crate::derive::reporting::{Completeness, Report};
use crate::derive::rollup::{Grain, Rollup, samples};
use crate::derive::times::{self, DAY};
use crate::error::{Error, Result};
use crate::lake::{RangeSet, Row, item_table};
use crate::spec::time::EVER;
use crate::spec::{
    Alert, Column, Gives, Kind, SECOND, SILENT_STATION, Sleeping, Spec, key_columns,
};

#[derive(Clone, Copy)]
pub enum Detector<'a> {
    Rule(&'a Spec, &'a Alert),
    /// Later hours are not overdue yet.
    Silent {
        overdue: Option<i64>,
    },
    Sleeping(&'a Spec, &'a Sleeping),
}

impl Detector<'_> {
    pub fn name(&self) -> &str {
        match self {
            Self::Rule(_, alert) => &alert.name,
            Self::Silent { .. } => SILENT_STATION,
            Self::Sleeping(_, rule) => &rule.name,
        }
    }

    pub fn severity(&self) -> &str {
        match self {
            Self::Rule(_, alert) => &alert.severity,
            Self::Silent { .. } => "major",
            Self::Sleeping(_, rule) => &rule.severity,
        }
    }

    /// The table whose rows give it samples.
    pub fn table(&self) -> String {
        match self {
            Self::Rule(_, alert) => item_table(&alert.item),
            Self::Silent { .. } => Report::TABLE.into(),
            Self::Sleeping(_, rule) => {
                Rollup::table_of(items_of(&rule.traffic).next().unwrap_or_default(), Grain::Hour)
            }
        }
    }

    /// Visits each subject's first sample in `range`, and then those at which the answer changes.
    /// It may leave out a subject at which the alert never holds, unless that is one of `watched`.
    pub(super) fn visit(
        &self,
        reader: &LakeReader,
        range: &RangeInclusive<i64>,
        watched: Vec<Subject>,
        visit: Visit,
    ) -> Result<()> {
        let (window, count) = if let Self::Rule(_, alert) = self {
            (i64::from(alert.window) * SECOND, alert.count)
        } else {
            (1, 1)
        };
        let times = RangeSet::from(range.start() - window + 1..=*range.end());
        let rows = match *self {
            Self::Rule(spec, alert) => rule(spec, alert, reader, &times, watched)?,
            Self::Silent { overdue } => Some(silent(overdue, reader, &times)?),
            Self::Sleeping(spec, rule) => sleeping(spec, rule, reader, &times)?,
        };
        rows.map_or(Ok(()), |rows| {
            SlidingCount::new(window, count as usize, *range.start(), visit).slide_over(rows)
        })
    }
}

/// Nearly every row is sound, so a first pass finds the few subjects for which the window must slide.
fn rule(
    spec: &Spec,
    alert: &Alert,
    reader: &LakeReader,
    times: &RangeSet,
    mut subjects: Vec<Subject>,
) -> Result<Option<DataFrame>> {
    let rows = samples_for(spec, alert, reader, times)?;
    let object = if alert.per_station {
        lit(ScalarValue::Utf8(None)).alias("object")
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
        Arc::new(StringArray::from_iter(subjects.iter().map(value))) as _
    };
    let subjects = RecordBatch::try_from_iter([
        ("station", column(|subject| Some(&subject.0))),
        ("object", column(|subject| subject.1.as_deref())),
    ])?;
    let same_object = if alert.per_station { "" } else { "and s.object = r.object" };
    let query = format!(
        "select r.* from subjects s right semi join rows r on s.station = r.station {same_object}"
    );
    reader
        .sql(&query, [("rows", rows), ("subjects", reader.session.read_batch(subjects)?)])
        .map(Some)
}

/// The keys, and the columns that the rule reads. One that no file has had is NULL.
fn samples_for(
    spec: &Spec,
    alert: &Alert,
    reader: &LakeReader,
    times: &RangeSet,
) -> Result<DataFrame> {
    let table = item_table(&alert.item);
    let stored = reader.state().tables.get(&table).map(|table| &table.schema);
    let inputs = alert.condition.inputs.iter().map(|input| input.column.clone());
    let as_stored = |column: Column| {
        stored.and_then(|stored| stored.column(&column.name).cloned()).unwrap_or(column)
    };
    let columns =
        key_columns(false).into_iter().chain(inputs).unique_by(|column| column.name.clone());
    let rows = reader.during(&table, &columns.map(as_stored).collect_vec(), times)?;
    if spec.is_named() { samples::joined().over(reader, rows) } else { Ok(rows) }
}

/// An hour in which no station was heard says that the feed failed, and not that they all did.
fn silent(overdue: Option<i64>, reader: &LakeReader, times: &RangeSet) -> Result<DataFrame> {
    let query = format!(
        "select r.station, cast(null as varchar) as object, r.ts, r.expected and r.seconds = 0 as matches
         from hours h join reports r on h.ts = r.ts
         where not r.expected or r.seconds > 0 or (h.received + h.unexpected > 0 and cast(r.ts as bigint) <= {})",
        overdue.unwrap_or(*EVER.start())
    );
    let hours = reader.during(Completeness::TABLE, &Completeness::schema().columns, times)?;
    reader.sql(&query, [("reports", Report::during(reader, times)?), ("hours", hours)])
}

/// An hour whose usual traffic is too low to judge gives no sample, so an episode lasts through the night.
fn sleeping(
    spec: &Spec,
    rule: &Sleeping,
    reader: &LakeReader,
    times: &RangeSet,
) -> Result<Option<DataFrame>> {
    /// Less of an hour says too little.
    const LEAST_SECONDS: u32 = 1800;
    let zone = spec.zone();
    let earlier =
        times::whole_hours(&times::on_other_days(times, -i64::from(rule.days)..=-1, zone), zone);
    let Some(item) = items_of(&rule.traffic).next() else {
        return Ok(None);
    };
    let period =
        spec.formula(&format!(r#""{item}".period"#), Gives::Number).map_err(Error::Failed)?;
    let formulas: Vec<_> = [("traffic", &rule.traffic), ("seconds", &period)]
        .into_iter()
        .chain(rule.available.iter().map(|formula| ("available", formula)))
        .collect();
    // It waits for the hours that it reads, so none is stale.
    let items = rule.formulas().flat_map(items_of);
    let stale: BTreeMap<_, _> =
        items.map(|item| (Rollup::table_of(item, Grain::Hour), RangeSet::default())).collect();
    let scope = Scope::new(spec, "object")?;
    let hours = |times| -> Result<DataFrame> {
        let evaluator =
            Evaluator { spec, reader, times, every: Every::Hour, scope: &scope, stale: &stale };
        let rows = evaluator
            .compute(formulas.iter().map(|&(name, formula)| (name.into(), formula)).collect())?;
        let rows =
            if rule.available.is_some() { rows } else { rows.with_column("available", lit(true))? };
        Ok(rows.filter(
            ident("seconds").gt_eq(lit(LEAST_SECONDS)).and(ident("traffic").is_not_null()),
        )?)
    };
    let on_the_clock = move |time| zone.local(time).naive_local().and_utc().timestamp_micros();
    reader.session.register_udf(times::function("clock", Kind::Long, on_the_clock));
    let (share, least, reach) = (rule.share, rule.min_traffic, i64::from(rule.days) * DAY);
    let query = format!(
        "select station, object, ts, matches from (
             select *, case
                 when not available or traffic * 3600 / seconds >= {share:?} * greatest(usual, {least:?}) then false
                 when available and days >= 2 and usual >= {least:?} then true
             end as matches
             from (
                 select n.station, n.object, n.ts, n.traffic, n.seconds, n.available,
                        median(e.traffic * 3600 / e.seconds) as usual, count(e.traffic) as days
                 from now n left join (select * from earlier where available) e
                   on n.station = e.station and n.object = e.object and clock(n.ts) % {DAY} = clock(e.ts) % {DAY}
                  and clock(n.ts) - clock(e.ts) between {DAY} and {reach}
                 group by 1, 2, 3, 4, 5, 6
             )
         ) where matches is not null"
    );
    reader.sql(&query, [("now", hours(times)?), ("earlier", hours(&earlier)?)]).map(Some)
}
