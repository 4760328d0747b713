//! Coverage is the seconds that were reported, divided by the seconds that were expected. It keeps
//! a gap in the data from passing for a drop in traffic.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use datafusion::execution::FunctionRegistry;
use datafusion::functions::core::expr_fn::{greatest, least};
use datafusion::prelude::{DataFrame, col, ident, lit};
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_derive::formulas::{Evaluator, ObjectNaming, Scope, covered_seconds, quoted_columns};
use ranlake_derive::rollup::Rollup;
use ranlake_derive::{Report, inventory, reporting, times};
use ranlake_ledger::TableRow;
use ranlake_spec::{Every, HOUR, Kind, SECOND};

use super::{Formulas, joins};

pub struct Coverage<'a> {
    evaluator: Evaluator<'a>,
    rollups: &'a [Rollup],
}

impl<'a> Coverage<'a> {
    pub fn new(evaluator: Evaluator<'a>, rollups: &'a [Rollup]) -> Self {
        Self::out_of(evaluator.times.clone(), evaluator, rollups)
    }

    /// Expects data at `times`, which may be more than `evaluator` reads.
    pub fn out_of(times: RangeSet, evaluator: Evaluator<'a>, rollups: &'a [Rollup]) -> Self {
        let (every, zone, session) =
            (evaluator.every, evaluator.spec.zone(), &evaluator.reader.session);
        let shift = evaluator.shift;
        let seconds_in = move |slot: i64| {
            let around = |time| RangeSet::from(every.period_around(time, zone));
            times::length(&match every {
                _ if every.is_within_an_hour() => around(slot),
                Every::All => times.clone(),
                _ => times.intersection(&shift.earlier(&around(shift.forward(slot, zone)), zone)),
            }) / SECOND
        };
        session.register_udf(times::udf("slot", Kind::Timestamp, evaluator.bucket(every)));
        session.register_udf(times::udf("seconds_in", Kind::Long, seconds_in));
        Self { evaluator, rollups }
    }

    /// The formulas for the seconds that a row's own samples cover. Those give its coverage only if
    /// each row is one cell's. Otherwise, only the stations' reports show what is missing.
    pub fn own_seconds(&self) -> Formulas {
        let counts = |rollup: &&Rollup| self.evaluator.scope.is_by_object() && rollup.is_gapless();
        let rollups = self.rollups.iter().filter(counts).enumerate();
        rollups
            .map(|(number, own)| (format!("_seconds_{number}"), covered_seconds(own.item())))
            .collect()
    }

    /// Adds `coverage` to `rows`, which have [`Self::own_seconds`]. With `adds_silent`, a group that
    /// reported nothing gets a row too.
    pub fn add_to(&self, mut rows: DataFrame, adds_silent: bool) -> Result<DataFrame> {
        let (Evaluator { reader, scope, .. }, keys) = (self.evaluator, self.evaluator.scope.keys());
        let names = rows.schema().fields().iter().map(|field| field.name().clone());
        let values =
            names.filter(|name| name != "ts" && !keys.contains(&name.as_str())).collect_vec();
        let seconds = self.own_seconds().into_iter().map(|(name, _)| ident(name)).collect_vec();
        let has_its_own = !seconds.is_empty();
        if has_its_own {
            let expected = reader.session.udf("seconds_in")?.call(vec![col("ts")]);
            let share = greatest([seconds, vec![lit(0.0)]].concat()) / expected;
            rows = rows.with_column("coverage", least(vec![share, lit(1.0)]))?;
            if !adds_silent {
                return Ok(rows);
            }
        }
        let groups = if has_its_own { self.silent_groups()? } else { self.by_group()? };
        let query = joins::with_coverage(&scope.keys(), &values, has_its_own, adds_silent);
        reader.sql(&query, [("a", rows), ("b", groups)])
    }

    /// Each group's coverage by its stations' reports. The columns are `ts`, the scope's keys and
    /// `coverage`.
    fn by_group(&self) -> Result<DataFrame> {
        let keys = quoted_columns(&self.evaluator.scope.keys());
        let query = format!(
            "select slot(ts) as ts{keys}, sum(seconds) / seconds_in(slot(ts)) as coverage
             from (select ts{keys}, avg(seconds) as seconds from reports group by ts{keys}) group by slot(ts){keys}"
        );
        self.evaluator.reader.sql(&query, [("reports", self.in_scope(self.reports()?)?)])
    }

    /// Like [`Self::by_group`], but only for the groups with a station that sent nothing. Their
    /// `coverage` is 0.
    fn silent_groups(&self) -> Result<DataFrame> {
        let (reader, keys) = (self.evaluator.reader, quoted_columns(&self.evaluator.scope.keys()));
        let query =
            "select slot(ts) as ts, station from reports group by 1, 2 having sum(seconds) = 0";
        let silent = self.in_scope(reader.sql(query, [("reports", self.reports()?)])?)?;
        reader.sql(
            &format!("select distinct ts{keys}, 0.0 as coverage from silent"),
            [("silent", silent)],
        )
    }

    /// The `ts` and `station` of each hour or quarter in which an expected station sent nothing.
    pub fn silent_reports(&self) -> Result<DataFrame> {
        let Evaluator { reader, times, every, .. } = self.evaluator;
        let silent = match every {
            Every::Quarter => self.reports()?.filter(col("seconds").eq(lit(0)))?,
            _ => Report::missing(reader, times)?,
        };
        Ok(silent.select_columns(&["ts", "station"])?)
    }

    /// A row of `ts`, `station` and `seconds` for each hour or quarter of an hour in which a
    /// station reported, or should have.
    fn reports(&self) -> Result<DataFrame> {
        let Evaluator { spec, reader, times, every, .. } = self.evaluator;
        let hours = times::whole_hours(times, spec.zone());
        let query = "select ts, station, seconds from reports where expected or seconds > 0";
        let reports = reader.sql(query, [("reports", Report::during(reader, &hours)?)])?;
        if every != Every::Quarter {
            return Ok(reports);
        }
        // A complete hour has four complete quarters, and an empty hour has none. For a partial
        // hour, the ledger says which quarters came.
        let query = format!(
            "select q.ts, q.station, case when q.seconds = 3600 then 900 else coalesce(p.seconds, 0) end as seconds
             from parts p right join (
                 select arrow_cast(cast(ts as bigint) + n * {}, 'Timestamp(µs, \"UTC\")') as ts, station, seconds
                 from (values (0), (1), (2), (3)) as numbers (n) cross join reports
             ) q on p.ts = q.ts and p.station = q.station where is_asked(q.ts)",
            HOUR / 4
        );
        let (parts, last) = self.quarters(&hours)?;
        // A quarter that no station has reported yet does not count as missing.
        let asked = times.intersection(&(i64::MIN..=last).into());
        let is_asked = move |start: i64| asked.touches(start..=start + HOUR / 4 - 1).into();
        reader.session.register_udf(times::udf("is_asked", Kind::Boolean, is_asked));
        reader.sql(&query, [("reports", reports), ("parts", parts)])
    }

    /// Returns `ts`, `station` and `seconds` for each quarter of the hours that are reported in
    /// part, and the last moment that any station has reported.
    fn quarters(&self, hours: &RangeSet) -> Result<(DataFrame, i64)> {
        let mut last = i64::MIN;
        let (reader, mut quarters) = (self.evaluator.reader, BTreeMap::new());
        let stored = hours.intersection(&times::extent(&reader.snapshot, Report::TABLE)?);
        for range in stored.ranges().flat_map(|range| {
            range
                .clone()
                .step_by(6 * HOUR as usize)
                .map(move |first| first..=(first + 6 * HOUR - 1).min(*range.end()))
        }) {
            for (hour, heard) in reporting::read_coverage(&reader.snapshot, &range)? {
                last = heard.values().flatten().map(|span| *span.end()).fold(last, i64::max);
                let covered =
                    heard.into_iter().map(|(station, spans)| (station, RangeSet::from_iter(spans)));
                for (station, covered) in
                    covered.filter(|(_, covered)| times::length(covered) < HOUR)
                {
                    for start in times::hour(hour).step_by(HOUR as usize / 4) {
                        let own = covered.intersection(&(start..=start + HOUR / 4 - 1).into());
                        quarters.insert((start, station.clone()), times::length(&own) / SECOND);
                    }
                }
            }
        }
        let times = TimestampMicrosecondArray::from_iter_values(quarters.keys().map(|key| key.0));
        let parts = RecordBatch::try_from_iter([
            ("ts", Arc::new(times.with_timezone("UTC")) as ArrayRef),
            ("station", Arc::new(StringArray::from_iter_values(quarters.keys().map(|key| &key.1)))),
            ("seconds", Arc::new(Int64Array::from_iter_values(quarters.into_values()))),
        ])?;
        Ok((reader.session.read_batch(parts)?, last))
    }

    /// Applies the scope to rows of stations. If the scope tells objects apart, a station's row is
    /// first repeated for each of its objects.
    pub fn in_scope(&self, stations: DataFrame) -> Result<DataFrame> {
        let Evaluator { reader, scope, .. } = self.evaluator;
        if !scope.tells_objects_apart() {
            return scope.apply(stations, ObjectNaming::Whole);
        }
        let (objects, form) = self.objects()?;
        let query =
            "select s.*, o.object from objects o right join stations s on o.station = s.station";
        scope.apply(reader.sql(query, [("stations", stations), ("objects", objects)])?, form)
    }

    /// The objects that are expected: those with rows on the queried days or the day before, and
    /// those that a binary spec lists.
    fn objects(&self) -> Result<(DataFrame, ObjectNaming)> {
        let Evaluator { spec, reader, times, .. } = self.evaluator;
        let days = times.ranges().map(|range| range.start() - times::DAY..=*range.end()).collect();
        let days = times::whole_days(&days, spec.zone());
        let is_short = self
            .rollups
            .iter()
            .all(|own| self.evaluator.object_naming(own) == ObjectNaming::ShortNames);
        let scope = Scope::new(spec).grouped(if is_short { "network" } else { "object" })?;
        let suspect = spec.settings.quality.suspect;
        let by_day =
            Evaluator { times: &days, every: Every::Day, scope: &scope, suspect, ..self.evaluator };
        let of_items = self.rollups.iter().any(|rollup| rollup.item().is_some());
        let mut all = Vec::new();
        for rollup in self.rollups.iter().filter(|rollup| rollup.item().is_some() == of_items) {
            // The full names of a measure's objects are only in the items' own rows. Those of the
            // day before may have expired, so only the queried times are read.
            let evaluator =
                if of_items || is_short { by_day } else { Evaluator { times, ..by_day } };
            all.push(evaluator.rows(rollup)?);
        }
        if let Some(list) = spec.analysis.objects.as_ref().filter(|_| !spec.is_named()) {
            all.push(reader.session.read_batch(inventory::batch("objects", list)?)?);
        }
        let mut all: Vec<_> = all
            .into_iter()
            .map(|rows| rows.select_columns(&["station", "object"]))
            .try_collect()?;
        let first = all.swap_remove(0);
        let objects = all.into_iter().try_fold(first, DataFrame::union)?.distinct()?;
        Ok((objects, if is_short { ObjectNaming::ShortNames } else { ObjectNaming::Whole }))
    }
}
