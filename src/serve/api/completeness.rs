//! Whether the data is there: which hours are due, and which stations have not sent all of them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use datafusion::prelude::DataFrame;
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_derive::formulas::ObjectNaming;
use ranlake_derive::{Completeness, LakeReader, Report, collect, times};
use ranlake_formula::CompiledSpec;
use ranlake_ledger::TableRow;
use ranlake_spec::{Column, HOUR, Kind};

use super::request::{ApiRequest, string_columns};

/// The SQL for a station that has sent less than is due. Stations' clocks jitter by some seconds.
const IS_SHORT: &str = "expected and seconds < due(ts) - 30";

/// How much of each hour the stations should have sent by now.
pub struct Due {
    /// The hours from the lake's first to its newest.
    reached: RangeSet,
    /// The first hour whose files may still come in time.
    open: i64,
    /// For the hours from `open` on, the seconds that half of the stations have sent.
    so_far: BTreeMap<i64, i64>,
}

impl Due {
    pub fn read(spec: &CompiledSpec, reader: &LakeReader) -> Result<Self> {
        let reached = times::extent(&reader.snapshot, Completeness::TABLE)?;
        let delay = spec.settings.alerts.lateness.micros().clamp(HOUR / 2, 3 * HOUR);
        let open = spec.zone().hour(chrono::Utc::now().timestamp_micros() - delay);
        let reports = Report::during(reader, &reached.intersection(&times::since(Some(open))))?;
        let query = "select ts, min(seconds) from (
                         select ts, seconds, ntile(2) over (partition by ts order by seconds desc) as half from reports where expected
                     ) where half = 1 group by ts";
        let so_far = collect::<(i64, i64)>(reader.sql(query, [("reports", reports)])?)?
            .into_iter()
            .collect();
        Ok(Self { reached, open, so_far })
    }

    pub fn seconds(&self, hour: i64) -> i64 {
        if hour < self.open { 3600 } else { self.so_far.get(&hour).copied().unwrap_or(0) }
    }

    /// The times from the lake's first hour to the last that is due as a whole.
    fn whole_hours(&self) -> Option<RangeInclusive<i64>> {
        let early = self.so_far.iter().filter(|own| *own.1 >= 3600).map(|own| own.0 + HOUR);
        Some(*times::bounds(&self.reached)?.start()..=early.fold(self.open, i64::max) - 1)
    }
}

/// The first and last moment that `from` and `to` stand for, and of the whole hours among them that
/// are due. `due_until` ends the due hours, whatever the range. Also checks the request's filters.
pub fn range(request: &ApiRequest) -> Result<DataFrame> {
    let (range, _) = (request.range()?, request.attribute_filters()?);
    let all = Due::read(request.spec, request.reader)?.whole_hours();
    let due_until = all.as_ref().map(|all| *all.end());
    let due = times::bounds(&RangeSet::from_iter(all).intersection(&range.clone().into()));
    let (first_due, last_due) = due.map(RangeInclusive::into_inner).unzip();
    let columns = ["first", "last", "first_due", "last_due", "due_until"]
        .map(|name| Column::new(name, Kind::Timestamp));
    request.rows(&columns, &[(range.start(), range.end(), first_due, last_due, due_until)])
}

/// Plans `query` over `reports`, which are those in the request's range and scope. `due(ts)` gives the
/// seconds of an hour that are due.
fn over_reports(request: &ApiRequest, query: &str) -> Result<DataFrame> {
    let (reader, due) = (request.reader, Due::read(request.spec, request.reader)?);
    let reports = Report::during(reader, &due.reached.intersection(&request.range()?.into()))?;
    reader.session.register_udf(times::udf("due", Kind::Long, move |hour| due.seconds(hour)));
    reader.sql(
        query,
        [("reports", request.scope_of_stations()?.apply(reports, ObjectNaming::Whole)?)],
    )
}

/// The table `completeness`, computed for the stations in scope. `coverage` is the share of their
/// expected seconds that was reported, `due` the share of the hour that they should have sent by now,
/// and `partial` the number that have sent some of that, but not all.
pub fn by_hour(request: &ApiRequest) -> Result<DataFrame> {
    let query = format!(
        "select ts, count(*) filter (where expected) as expected, count(*) filter (where expected and seconds > 0) as received,
                count(*) filter (where expected and seconds = 0) as missing, count(*) filter (where not expected and seconds > 0) as unexpected,
                count(last_seen) as recent, avg(seconds) filter (where expected) / 3600 as coverage,
                count(*) filter (where {IS_SHORT} and seconds > 0) as partial, due(ts) / 3600.0 as due
         from reports group by ts order by ts"
    );
    over_reports(request, &query)
}

/// The stations that sent nothing in some `hours`. With `partly`, also those that sent only a part of
/// some `partial_hours`, and only the hours that are due count.
pub fn missing(request: &ApiRequest) -> Result<DataFrame> {
    let condition = if request.params.parsed("partly")? == Some(true) {
        IS_SHORT
    } else {
        "expected and seconds = 0"
    };
    let query = format!(
        "select station, count(*) filter (where seconds = 0) as hours, min(ts) as first, max(ts) as last, count(*) filter (where seconds > 0)
         from reports where {condition} group by station order by last desc, hours desc, station"
    );
    let found = over_reports(request, &query)?.limit(0, request.params.limit()?)?;
    let found: Vec<(String, i64, i64, i64, i64)> = collect(found)?;
    let (names, directory) =
        (&request.spec.settings.names, request.directory_at(*request.range()?.end())?);
    let rows = found.iter().map(|(station, hours, first, last, partial)| {
        (station, hours, first, last, names.site(station), partial, directory.tag(station, names))
    });
    let [station, site, tag] = string_columns(["station", "site", "tag"]);
    let [hours, partial] = ["hours", "partial_hours"].map(|name| Column::new(name, Kind::Long));
    let [first, last] = ["first", "last"].map(|name| Column::new(name, Kind::Timestamp));
    request.rows(&[station, hours, first, last, site, partial, tag], &rows.collect_vec())
}
