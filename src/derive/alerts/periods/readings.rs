//! Reads what an alert judges: a value for each subject and period.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast as cast_array;
use arrow::datatypes::{DataType, Float64Type, TimestampMicrosecondType};
use datafusion::common::ScalarValue;
use datafusion::prelude::{DataFrame, Expr, cast, coalesce, col, concat_ws, ident, lit};
use foldhash::{HashMap, HashSet};
use itertools::{Itertools, izip};
use ranlake_base::{RangeSet, Result};
use ranlake_formula::{KpiAlert, SILENT_CELL};
use ranlake_lake::Filter;
use ranlake_ledger::TableRow;
use ranlake_spec::{Column, Every, Kind};

use super::memory::{Memory, Subjects, stored_memories};
use super::{PeriodAlert, PeriodRule};
use crate::alerts::Subject;
use crate::engine::batches;
use crate::formulas::{Evaluator, Scope, Shift, covered_seconds, seconds_of_all};
use crate::reader::{LakeReader, collect};
use crate::reporting::Report;
use crate::rollup::Grain;

#[derive(Clone, Copy)]
pub struct Reading {
    pub subject: usize,
    /// The start of the period, or of its busy hour.
    pub ts: i64,
    pub value: f64,
    /// How many seconds its samples cover.
    pub seconds: f64,
    pub is_available: bool,
}

/// All that came for one period.
#[derive(Default)]
pub struct PeriodReadings {
    pub readings: Vec<Reading>,
    /// The stations that reported. Only `silent_cell` asks.
    pub stations: HashSet<String>,
}

/// Periods by their starts.
pub type Periods = BTreeMap<i64, PeriodReadings>;

impl PeriodAlert<'_> {
    pub(super) fn read(
        &self,
        reader: &LakeReader,
        times: &RangeSet,
        subjects: &mut Subjects,
    ) -> Result<Periods> {
        if let PeriodRule::SilentCell { .. } = self.rule {
            return self.read_cells(reader, times, subjects);
        }
        let (mut periods, zone) = (Periods::new(), self.spec.zone());
        for batch in batches(self.values(reader, times, Scope::new(self.spec))?)? {
            let batch = &batch?;
            let [stations, objects] = ["station", "object"].map(|name| texts(batch, name));
            let [values, seconds] = ["value", "seconds"].map(|name| doubles(batch, name));
            let (stations, objects, values, seconds) = (stations?, objects?, values?, seconds?);
            let own_times = batch["ts"].as_primitive::<TimestampMicrosecondType>().values();
            let starts =
                crate::times::map_cached(own_times, |ts| self.period().start(ts, ts, zone));
            for (station, object, &ts, start, value, seconds, available) in izip!(
                stations.as_string_view(),
                objects.as_string_view(),
                own_times,
                starts,
                values,
                seconds,
                batch["available"].as_boolean()
            ) {
                // A cell of which nobody knows whether it is available is not judged.
                let Some(is_available) = available.filter(|_| value.is_finite()) else { continue };
                let subject = subjects.add(station.unwrap_or_default(), object);
                let reading = Reading { subject, ts, value, seconds, is_available };
                periods.entry(start).or_default().readings.push(reading);
            }
        }
        Ok(periods)
    }

    /// The subjects that have some of the objects of `scope` at `times`.
    pub fn subjects_within(
        &self,
        reader: &LakeReader,
        times: &RangeSet,
        scope: Scope,
    ) -> Result<BTreeSet<Subject>> {
        let (scope, stale) = (&self.grouping(scope)?, &self.nothing_stale());
        let times = &times.intersection(&self.readable(reader.state()));
        let evaluator =
            Evaluator { every: Every::Hour, ..self.evaluator(reader, times, scope, stale) };
        let mut subjects = BTreeSet::new();
        for rollup in &self.rollups {
            let rows = evaluator.rows(rollup)?.select(subject_columns(scope))?;
            subjects.extend(collect::<Subject>(rows.distinct()?)?);
        }
        Ok(subjects)
    }

    /// One subject's `value` in each period of `times`. A bad period also has the `usual` value, and
    /// the `limit` beyond which it is bad. `scope` may narrow what is read.
    pub fn course(
        &self,
        reader: &LakeReader,
        times: &RangeSet,
        scope: Scope,
        (station, object): Subject,
    ) -> Result<DataFrame> {
        let periods =
            times.ranges().map(|own| *self.period_around(*own.start()).start()..=*own.end());
        let times = &periods.collect::<RangeSet>().intersection(&self.readable(reader.state()));
        let of_subject = |rows: DataFrame, name: &str| {
            let is_its_object =
                object.as_ref().map_or(col(name).is_null(), |own| col(name).eq(lit(own)));
            rows.filter(col("station").eq(lit(&station)).and(is_its_object))
        };
        let bands = reader.during(&Self::table_of(self.name), &Memory::schema().columns, times)?;
        let (bands, values) = (
            of_subject(bands, "object_name")?,
            of_subject(self.values(reader, times, scope)?, "object")?,
        );
        let (period, zone) = (self.period(), self.spec.zone());
        let start =
            crate::times::udf("start_of", Kind::Timestamp, move |ts| period.start(ts, ts, zone));
        reader.session.register_udf(start);
        let query = r#"select a.ts, a.value, b.usual, b."limit" from a left join b on start_of(a.ts) = b.ts order by 1"#;
        reader.sql(query, [("a", values), ("b", bands)])
    }

    /// The station and short name of each cell that had reported within a week at `time`.
    pub fn known_cells(reader: &LakeReader, time: i64) -> Result<Vec<Subject>> {
        let cells = stored_memories(&reader.snapshot, &Self::table_of(SILENT_CELL), time)?;
        Ok(cells.into_iter().filter_map(|own| Some((own.station?, own.object_name))).collect())
    }

    /// The alert becomes due again whenever an hour that it reads is rolled up.
    fn nothing_stale(&self) -> BTreeMap<String, RangeSet> {
        self.rollups.iter().map(|own| (own.table(Grain::Hour), RangeSet::default())).collect()
    }

    fn evaluator<'e>(
        &'e self,
        reader: &'e LakeReader,
        times: &'e RangeSet,
        scope: &'e Scope,
        stale: &'e BTreeMap<String, RangeSet>,
    ) -> Evaluator<'e> {
        let (spec, every, shift) = (self.spec, self.every, Shift::default());
        let suspect = spec.settings.quality.suspect;
        Evaluator { spec, reader, times, every, scope, stale, suspect, shift }
    }

    /// A row for each subject and each period that has enough data, with the columns `station`,
    /// `object`, `ts`, `value`, `seconds` and `available`.
    fn values(&self, reader: &LakeReader, times: &RangeSet, scope: Scope) -> Result<DataFrame> {
        /// An hour with fewer seconds of samples says too little about its traffic.
        const LEAST_SECONDS: u32 = 1800;
        let (value, other, least_volume) = match self.rule {
            PeriodRule::Sleeping(rule) => (&rule.traffic, rule.available.as_ref(), None),
            PeriodRule::Kpi(KpiAlert { kpi, min_volume, .. }) => {
                (&kpi.formula, kpi.volume.as_ref(), *min_volume)
            }
            PeriodRule::SilentCell { .. } => return Ok(reader.session.read_empty()?),
        };
        let (scope, stale) = (&self.grouping(scope)?, &self.nothing_stale());
        let item = value.inputs.first().and_then(|input| input.item.as_deref());
        // A group lacks files if some of its cells have no row at all.
        let seconds =
            if scope.is_by_object() { covered_seconds(item) } else { seconds_of_all(item) };
        let mut formulas = vec![("value".into(), value), ("seconds".into(), &seconds)];
        formulas.extend(other.map(|formula| ("other".into(), formula)));
        let evaluator = self.evaluator(reader, times, scope, stale);
        let mut rows = evaluator.compute(&formulas)?;
        if self.every == Every::BusyHour {
            rows = evaluator.busiest(rows, "other")?;
        }
        let (value, says_enough, available) = match self.rule {
            PeriodRule::Sleeping(_) => (
                col("value") * lit(3600) / col("seconds"),
                col("seconds").gt_eq(lit(LEAST_SECONDS)),
                other.map_or(lit(true), |_| col("other")),
            ),
            _ => (
                col("value"),
                least_volume.map_or(lit(true), |least| col("other").gt_eq(lit(least))),
                lit(true),
            ),
        };
        let values =
            [col("ts"), value.alias("value"), col("seconds"), available.alias("available")];
        Ok(rows.filter(says_enough)?.select(subject_columns(scope).into_iter().chain(values))?)
    }

    /// A reading for each cell and hour that any of the roll-ups has.
    fn read_cells(
        &self,
        reader: &LakeReader,
        times: &RangeSet,
        subjects: &mut Subjects,
    ) -> Result<Periods> {
        let (names, filter) = (&self.spec.settings.names, Filter::Numbers("ts", times));
        let mut longest = HashMap::<_, f64>::default();
        for rollup in &self.rollups {
            let columns = [
                Column::new("station", Kind::String),
                Column::new(rollup.stored_name("object"), Kind::String),
                Column::new("ts", Kind::Timestamp),
                Column::new("period", Kind::Double),
            ];
            reader.snapshot.scan(&rollup.table(Grain::Hour), &filter, &columns, &mut |batch| {
                let [stations, objects] = [0, 1].map(|own| batch.column(own).as_string::<i32>());
                let own_times = batch["ts"].as_primitive::<TimestampMicrosecondType>().values();
                let rows = izip!(stations, objects, own_times, doubles(&batch, "period")?);
                for (station, object, &ts, seconds) in rows.filter(|row| times.contains(*row.2)) {
                    if let Some(cell) = names.cell_if_any(object.unwrap_or_default()) {
                        let subject = subjects.add(station.unwrap_or_default(), Some(cell));
                        let known = longest.entry((ts, subject)).or_default();
                        *known = seconds.max(*known);
                    }
                }
                Ok(())
            })?;
        }
        let mut periods = Periods::new();
        for ((ts, subject), seconds) in longest {
            let reading = Reading { subject, ts, value: f64::NAN, seconds, is_available: true };
            periods.entry(ts).or_default().readings.push(reading);
        }
        reader.snapshot.visit_rows(&filter, &mut |report: Report| {
            if report.seconds > 0 && times.contains(report.ts) {
                periods.entry(report.ts).or_default().stations.insert(report.station);
            }
        })?;
        Ok(periods)
    }
}

fn texts(batch: &RecordBatch, name: &str) -> Result<ArrayRef> {
    Ok(cast_array(&batch[name], &DataType::Utf8View)?)
}

/// A column's numbers, with NaN for NULL.
pub fn doubles(batch: &RecordBatch, name: &str) -> Result<Vec<f64>> {
    let column = cast_array(&batch[name], &DataType::Float64)?;
    Ok(column.as_primitive::<Float64Type>().iter().map(|own| own.unwrap_or(f64::NAN)).collect())
}

/// The keys of `scope` that name a subject's object, and those that name its site or group.
pub fn subject_keys(scope: &Scope) -> (Vec<&str>, Vec<&str>) {
    let is_object = |key: &&str| scope.is_by_object() && ["object", "@cell"].contains(key);
    scope.keys().into_iter().partition(is_object)
}

/// The `station` and `object` of an episode. An alert by cell has the site and the cell. An alert
/// by a larger group, such as a region, has the group's name and NULL.
fn subject_columns(scope: &Scope) -> [Expr; 2] {
    let text = |key: &str| cast(ident(key), DataType::Utf8);
    let (objects, groups) = subject_keys(scope);
    let names = groups.into_iter().map(|key| coalesce(vec![text(key), lit("")])).collect_vec();
    let station = if names.is_empty() { lit("network") } else { concat_ws(lit(", "), names) };
    let object = objects.last().map_or(lit(ScalarValue::Utf8(None)), |key| text(key));
    [station.alias("station"), object.alias("object")]
}
