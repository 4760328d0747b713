//! Decides whether an alert holds at each sample. Only the samples' own times count, and never the
//! time at which they arrived.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::prelude::{DataFrame, col, lit, try_cast};
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_formula::{Alert, CompiledSpec, SILENT_STATION};
use ranlake_ledger::{TableRow, item_table};
use ranlake_spec::time::EVER;
use ranlake_spec::{Column, SECOND, Suspect, key_columns};

use super::sliding::{SampleVisitor, SlidingCount};
use crate::alerts::Subject;
use crate::reader::{LakeReader, collect};
use crate::reporting::{Completeness, Report};
use crate::rollup::samples;

/// A rule on an item's samples, or the alert for silent stations.
pub enum Detector<'a> {
    Rule(&'a CompiledSpec, &'a Alert),
    /// `overdue` is the last hour in which a missing station counts as silent.
    Silent {
        overdue: Option<i64>,
    },
}

impl Detector<'_> {
    pub fn name(&self) -> &str {
        match self {
            Self::Rule(_, alert) => &alert.name,
            Self::Silent { .. } => SILENT_STATION,
        }
    }

    pub fn severity(&self) -> &str {
        match self {
            Self::Rule(_, alert) => &alert.severity,
            Self::Silent { .. } => "major",
        }
    }

    /// Visits each subject's first sample in `range`, and then each sample at which the alert
    /// starts or stops holding. A subject for which the alert never holds may be left out, unless
    /// it is one of `watched`.
    pub(super) fn visit(
        &self,
        reader: &LakeReader,
        range: &RangeInclusive<i64>,
        watched: Vec<Subject>,
        visit: SampleVisitor,
    ) -> Result<()> {
        let (first, last) = range.clone().into_inner();
        match self {
            Self::Rule(spec, alert) => {
                let window = i64::from(alert.window) * SECOND;
                let rows = rule_matches(
                    spec,
                    alert,
                    reader,
                    &(first - window + 1..=last).into(),
                    watched,
                )?;
                rows.map_or(Ok(()), |rows| {
                    SlidingCount::new(window, alert.count as usize, first, visit).slide_over(rows)
                })
            }
            Self::Silent { overdue } => {
                let rows = silence_matches(*overdue, reader, &range.clone().into())?;
                SlidingCount::new(1, 1, first, visit).slide_over(rows)
            }
        }
    }
}

/// The rule's samples, with `matches` for its condition. Few rows match, so a first pass finds the
/// subjects that have enough matches. Only their rows and those of `subjects` are returned, or `None`
/// if there is no such subject.
fn rule_matches(
    spec: &CompiledSpec,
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
    let query = format!(
        "select station, object from rows where matches group by 1, 2 having count(*) >= {}",
        alert.count
    );
    subjects.extend(collect::<Subject>(reader.sql(&query, [("rows", rows.clone())])?)?);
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

/// Reads the item's keys, and the columns of the rule's condition. A column that no file has had is
/// NULL.
fn samples_for(
    spec: &CompiledSpec,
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
    let excludes = spec.settings.quality.suspect == Suspect::Exclude;
    let suspect = stored.and_then(|stored| stored.column("suspect")).filter(|_| excludes);
    let columns = key_columns(false).into_iter().chain(inputs).chain(suspect.cloned());
    let columns = columns.unique_by(|column| column.name.clone()).map(as_stored).collect_vec();
    let mut rows = reader.during(&table, &columns, times)?;
    if spec.is_named() {
        rows = samples::one_row_per_sample().apply_to(reader, rows)?;
    }
    let is_trusted = try_cast(col("suspect"), DataType::Float64).not_eq(lit(0.0)).is_not_true();
    Ok(if suspect.is_some() { rows.filter(is_trusted)? } else { rows })
}

/// A row for each station and hour, in which `matches` says that the station is silent.
///
/// Two cases raise no alert. If no station at all reported in an hour, the feed has failed. And if
/// most of the listed stations have not reported within a week, the list's names are probably
/// wrong, so only stations that did report in that week can be silent.
fn silence_matches(
    overdue: Option<i64>,
    reader: &LakeReader,
    times: &RangeSet,
) -> Result<DataFrame> {
    let query = format!(
        "select r.station, cast(null as varchar) as object, r.ts,
                r.expected and r.seconds = 0 and (r.last_seen is not null or 2 * k.known >= h.expected) as matches
         from hours h join (select ts, count(last_seen) filter (where expected) as known from reports group by ts) k on h.ts = k.ts
         join reports r on h.ts = r.ts
         where not r.expected or r.seconds > 0 or (h.received + h.unexpected > 0 and cast(r.ts as bigint) <= {})",
        overdue.unwrap_or(*EVER.start())
    );
    let hours = reader.during(Completeness::TABLE, &Completeness::schema().columns, times)?;
    reader.sql(&query, [("reports", Report::during(reader, times)?), ("hours", hours)])
}
