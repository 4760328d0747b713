//! How far the network's files reach in time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use datafusion::prelude::{DataFrame, col, lit};
use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_ledger::{FileRow, TableRow};
use ranlake_spec::HOUR;
use serde::{Deserialize, Serialize};

use super::hour::HourCoverage;
use super::tables::WEEK;
use crate::reader::{LakeReader, collect};
use crate::times;
use crate::times::DAY;

/// A file that claims to cover a longer time is counted only for this long.
const LONGEST_FILE: i64 = 31 * DAY;

/// How far the files reach, as remembered from one step to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Horizon {
    /// The hour of [`newest_data`].
    pub newest: Option<i64>,
    /// Where the files start that run on past their first hour. The key is how many more hours they
    /// touch, and the value is the hours in which such files start.
    long_files: BTreeMap<i64, RangeSet>,
    /// How far the longest file runs on. A lake of format 1 has this in place of `long_files`.
    pub(super) reach: i64,
}

impl Horizon {
    pub(super) fn add_long_files(&mut self, starts: RangeInclusive<i64>, reach: i64) {
        if reach > 0 {
            let known = self.long_files.entry((reach + HOUR - 1) / HOUR).or_default();
            *known = known.union(&starts.into());
        }
    }

    /// The times at which a file may start if it covers any of `hours`.
    pub(super) fn starts_for(&self, hours: &RangeInclusive<i64>) -> RangeSet {
        self.long_files.iter().fold(hours.clone().into(), |all, (more, starts)| {
            all.union(&starts.intersection(&(hours.start() - more * HOUR..=*hours.end()).into()))
        })
    }

    /// Reads what each station's files cover in each hour of `range`, and remembers the long files.
    pub fn read_coverage(
        &mut self,
        reader: &LakeReader,
        range: &RangeInclusive<i64>,
    ) -> Result<BTreeMap<i64, HourCoverage>> {
        let (zone, (first, last)) = (reader.state().zone(), range.clone().into_inner());
        let files = reporting_files(reader, &self.starts_for(range))?
            .select_columns(&["ts", "stations", "starts", "ends"])?;
        let (mut hours, mut spans) = (BTreeMap::<i64, HourCoverage>::new(), BTreeSet::new());
        for (ts, stations, starts, ends) in
            collect::<(i64, Vec<String>, Vec<i64>, Vec<i64>)>(files)?
        {
            for (station, start, end) in itertools::izip!(stations, starts, ends) {
                let end = end.min(ts + LONGEST_FILE) - 1;
                spans.insert((ts, end));
                for hour in (zone.hour(start.max(first))..=end.min(last)).step_by(HOUR as usize) {
                    let covered =
                        hours.entry(hour).or_default().entry(station.clone()).or_default();
                    covered.push(start.max(hour)..=end.min(hour + HOUR - 1));
                }
            }
        }
        for (start, end) in spans.into_iter().map(|(start, end)| (zone.hour(start), zone.hour(end)))
        {
            self.add_long_files(times::hour(start), end - start);
        }
        Ok(hours)
    }

    /// The hours after `hours` that may be covered by files which start within `hours`.
    pub(super) fn later_hours_covered(&self, hours: &RangeInclusive<i64>) -> RangeSet {
        let ends = self.long_files.iter().filter_map(|(more, starts)| {
            Some(times::bounds(&starts.intersection(&hours.clone().into()))?.end() + more * HOUR)
        });
        ends.map(|end| hours.end() + 1..=end).collect()
    }
}

/// The files that count as a station's report: valid, the newest copy, and not empty.
fn reporting_files(reader: &LakeReader, starts: &RangeSet) -> Result<DataFrame> {
    let is_sound = col("status")
        .in_list(vec![lit("loaded"), lit("expired")], false)
        .and(col("rows").gt(lit(0)));
    Ok(reader.during(FileRow::TABLE, &FileRow::schema().columns, starts)?.filter(is_sound)?)
}

/// The time of the newest data, which is usually the start of the newest file.
///
/// If one station alone has reached that hour, and at least two others have reported within a week,
/// it is the newest start among those others. The one station's clock may be fast, and must not
/// make them look late.
pub fn newest_data(reader: &LakeReader) -> Result<Option<i64>> {
    newest_file(reader)?.map(|newest| newest_data_given(reader, newest)).transpose()
}

/// As [`newest_data`], for a caller that already knows the start of the newest file.
pub fn newest_data_given(reader: &LakeReader, newest: i64) -> Result<i64> {
    let (zone, mut lasts) = (reader.state().zone(), Vec::new());
    let query = "select max(ts) as ts from (select ts, unnest(stations) as station from files)
                 group by station order by 1 desc limit 3";
    for back in [0, 2 * HOUR, DAY, WEEK] {
        let files = reporting_files(reader, &(zone.hour(newest) - back..=newest).into())?;
        lasts = collect::<(i64,)>(reader.sql(query, [("files", files)])?)?;
        if lasts.len() == 3 || lasts.get(1).is_some_and(|second| second.0 >= zone.hour(newest)) {
            break;
        }
    }
    Ok(match lasts[..] {
        [_, (second,), _] if second < zone.hour(newest) => second,
        _ => newest,
    })
}

pub fn newest_file(reader: &LakeReader) -> Result<Option<i64>> {
    let (files, zone) = (reader.snapshot.listing(FileRow::TABLE)?, reader.state().zone());
    let spans: RangeSet = files.iter().filter_map(|file| times::file_span(file, zone)).collect();
    for span in spans.ranges().collect_vec().into_iter().rev() {
        let newest = reader.sql(
            "select max(ts) as ts from files",
            [("files", reporting_files(reader, &span.into())?)],
        )?;
        if let [(Some(newest),)] = collect::<(Option<i64>,)>(newest)?[..] {
            return Ok(Some(newest));
        }
    }
    Ok(None)
}
