//! The tables `rollups/reporting` and `completeness`.

use datafusion::prelude::{DataFrame, col, lit};
use ranlake_base::{RangeSet, Result};
use ranlake_ledger::{TableRow, table};

use crate::reader::LakeReader;
use crate::times;
use crate::times::DAY;

pub const WEEK: i64 = 7 * DAY;

table! {
    /// A row for each hour and each station that is expected, or was heard in the week before.
    Report in "rollups/reporting" by ts, on the day of |row| row.ts, {
        ts: i64 as Timestamp,
        station: String as String,
        expected: bool as Boolean,
        /// How much of the hour its files cover
        seconds: i64 as Long,
        /// The last hour in which it reported, if that is within a week
        last_seen: Option<i64> as Timestamp,
    }
}

table! {
    /// A row for each hour up to the newest data.
    Completeness in "completeness" by ts {
        ts: i64 as Timestamp,
        /// Stations in stations.csv or, without it, those that reported within a week
        expected: u64 as Long,
        /// Those of them that reported
        received: u64 as Long,
        missing: u64 as Long,
        /// Stations that reported, and are not in stations.csv
        unexpected: u64 as Long,
        /// Stations that reported within a week
        recent: u64 as Long,
    }
}

impl Report {
    pub fn during(reader: &LakeReader, times: &RangeSet) -> Result<DataFrame> {
        reader.during(Self::TABLE, &Self::schema().columns, times)
    }

    /// The reports of the expected stations that sent nothing at `times`. An hour that only a
    /// station with a fast clock has reached is left out.
    pub fn missing(reader: &LakeReader, times: &RangeSet) -> Result<DataFrame> {
        let reached = times.intersection(&times::extent(&reader.snapshot, Completeness::TABLE)?);
        Ok(Self::during(reader, &reached)?
            .filter(col("expected").and(col("seconds").eq(lit(0))))?
            .sort_by(vec![col("ts"), col("station")])?)
    }
}

impl Completeness {
    pub(super) fn from_reports(reports: &[Report]) -> Option<Self> {
        let count =
            |test: fn(&Report) -> bool| reports.iter().filter(|report| test(report)).count() as u64;
        Some(Self {
            ts: reports.first()?.ts,
            expected: count(|report| report.expected),
            received: count(|report| report.expected && report.seconds > 0),
            missing: count(|report| report.expected && report.seconds == 0),
            unexpected: count(|report| !report.expected && report.seconds > 0),
            recent: count(|report| report.last_seen.is_some()),
        })
    }
}
