//! Which stations reported in each hour, and which should have.
//!
//! Each hour's rows follow from the ledger and the hour before, so a change is carried forward only
//! until an hour comes out as it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use datafusion::prelude::{DataFrame, col, lit};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::times::{self, DAY};
use super::{LakeReader, collect};
use crate::error::Result;
use crate::lake::ledger::FileRow;
use crate::lake::{Draft, Filter, RangeSet, Row, table};
use crate::spec::{HOUR, Inventory, SECOND};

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

pub const WEEK: i64 = 7 * DAY;
/// A file that claims more is counted for this long.
const LONGEST_FILE: i64 = 31 * DAY;

/// What is remembered from one step to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The hour of the newest file.
    pub newest: Option<i64>,
    /// How far before an hour a file that covers it may start.
    reach: i64,
}

impl Report {
    pub fn during(source: &LakeReader, times: &RangeSet) -> Result<DataFrame> {
        source.during(Self::TABLE, &Self::schema().columns, times)
    }

    pub fn missing(source: &LakeReader, times: &RangeSet) -> Result<DataFrame> {
        Ok(Self::during(source, times)?
            .filter(col("expected").and(col("seconds").eq(lit(0))))?
            .sort_by(vec![col("ts"), col("station")])?)
    }
}

/// The files that count as reports: sound, the newest copy, and with rows.
fn sound_files(source: &LakeReader, starts: &RangeSet) -> Result<DataFrame> {
    let is_sound = col("status")
        .in_list(vec![lit("loaded"), lit("expired")], false)
        .and(col("rows").gt(lit(0)));
    Ok(source.during(FileRow::TABLE, &FileRow::schema().columns, starts)?.filter(is_sound)?)
}

/// The start of the newest file.
pub fn newest_file(source: &LakeReader) -> Result<Option<i64>> {
    let spans: RangeSet =
        source.files(FileRow::TABLE)?.iter().filter_map(|file| source.span(file)).collect();
    for span in spans.ranges().collect_vec().into_iter().rev() {
        let newest = source.sql(
            "select max(ts) as ts from files",
            [("files", sound_files(source, &span.into())?)],
        )?;
        if let [(Some(newest),)] = collect::<(Option<i64>,)>(newest)?[..] {
            return Ok(Some(newest));
        }
    }
    Ok(None)
}

/// Works off the start of `pending`, up to about `most_rows`. Returns the hours whose rows changed.
pub fn update(
    source: &LakeReader,
    draft: &mut Draft,
    listed: Option<&Inventory>,
    progress: &mut Progress,
    pending: &mut RangeSet,
    most_rows: usize,
) -> Result<RangeSet> {
    let newest = newest_file(source)?.map(|newest| source.zone().hour(newest));
    match std::mem::replace(&mut progress.newest, newest) {
        Some(before) if Some(before) < newest => {
            *pending = pending.union(&times::hour(before + HOUR).into())
        }
        Some(before) if Some(before) > newest => {
            let beyond = source
                .extent(Report::TABLE)?
                .intersection(&(newest.map_or(i64::MIN, |newest| newest + HOUR)..=i64::MAX).into());
            *pending = pending.union(&beyond);
        }
        _ => {}
    }
    let mut changed: BTreeMap<i64, Vec<Report>> = BTreeMap::new();
    while changed.values().map(Vec::len).sum::<usize>() < most_rows {
        let Some(range) = pending.ranges().next() else { break };
        let range = *range.start()..=(*range.end()).min(range.start() + 12 * HOUR - 1);
        let (mut heard, overrun) = heard(source, &range, &mut progress.reach)?;
        let around = RangeSet::from(range.start() - HOUR..=*range.end());
        let stored = source
            .rows(&Filter::Numbers("ts", &around), |report: &Report| around.contains(report.ts))?;
        let mut stored = stored
            .into_iter()
            .sorted_by(|a, b| a.station.cmp(&b.station))
            .into_group_map_by(|report| report.ts);
        *pending = pending
            .union(&times::whole_hours(&overrun, source.zone()))
            .difference(&range.clone().into());
        for hour in range.clone().step_by(HOUR as usize) {
            let before = changed
                .get(&(hour - HOUR))
                .or(stored.get(&(hour - HOUR)))
                .map_or(&[][..], Vec::as_slice);
            let heard = heard.remove(&hour).unwrap_or_default();
            let reports = if heard.is_empty() && Some(hour) > newest {
                Vec::new()
            } else {
                reports(hour, before, &heard, listed)
            };
            if reports != *stored.entry(hour).or_default() {
                changed.insert(hour, reports);
                *pending = pending.union(
                    &RangeSet::from(times::hour(hour + HOUR)).difference(&range.clone().into()),
                );
            }
        }
    }
    let hours: RangeSet = changed.keys().map(|&hour| times::hour(hour)).collect();
    draft.replace(
        hours.clone(),
        &changed.values().filter_map(|reports| Completeness::of(reports)).collect_vec(),
    )?;
    draft.replace(hours.clone(), &changed.into_values().flatten().collect_vec())?;
    Ok(hours)
}

/// For each station, the stretches of one hour that its files cover.
type Heard = BTreeMap<String, Vec<RangeInclusive<i64>>>;

/// By hour. Also returns how far the files that start in `range` run on after it.
fn heard(
    source: &LakeReader,
    range: &RangeInclusive<i64>,
    reach: &mut i64,
) -> Result<(BTreeMap<i64, Heard>, RangeSet)> {
    let (zone, (first, last)) = (source.zone(), range.clone().into_inner());
    let files = sound_files(source, &(first - *reach..=last).into())?
        .select_columns(&["ts", "stations", "starts", "ends"])?;
    let (mut hours, mut overrun): (BTreeMap<i64, Heard>, _) = (BTreeMap::new(), last);
    for (ts, stations, starts, ends) in collect::<(i64, Vec<String>, Vec<i64>, Vec<i64>)>(files)? {
        for (station, start, end) in itertools::izip!(stations, starts, ends) {
            let end = end.min(ts + LONGEST_FILE) - 1;
            *reach = (*reach).max(zone.hour(end) - ts);
            overrun = overrun.max(if ts >= first { end } else { last });
            for hour in (zone.hour(start.max(first))..=end.min(last)).step_by(HOUR as usize) {
                hours
                    .entry(hour)
                    .or_default()
                    .entry(station.clone())
                    .or_default()
                    .push(start.max(hour)..=end.min(hour + HOUR - 1));
            }
        }
    }
    Ok((hours, (last + 1..=overrun).into()))
}

/// In the order of their stations. After a week without any report, there are none.
fn reports(hour: i64, before: &[Report], heard: &Heard, listed: Option<&Inventory>) -> Vec<Report> {
    let remembered = before.iter().filter_map(|report| {
        Some((report.station.as_str(), report.last_seen.filter(|seen| hour - seen <= WEEK)?))
    });
    let last_seen: BTreeMap<&str, i64> =
        remembered.chain(heard.keys().map(|station| (station.as_str(), hour))).collect();
    let expected: BTreeSet<&str> = match listed {
        Some(listed) if !last_seen.is_empty() => listed
            .rows
            .iter()
            .filter(|row| row.times.contains(&hour))
            .map(|row| row.station.as_str())
            .collect(),
        _ => last_seen.keys().copied().collect(),
    };
    // One more row for a station that is no longer expected is what ends its silence.
    let formerly =
        before.iter().filter(|report| report.expected).map(|report| report.station.as_str());
    let seconds = |spans: &Vec<_>| {
        RangeSet::from_iter(spans.iter().cloned())
            .ranges()
            .map(|span| span.end() + 1 - span.start())
            .sum::<i64>()
            / SECOND
    };
    let report = |station: &str| Report {
        ts: hour,
        station: station.into(),
        expected: expected.contains(station),
        seconds: heard.get(station).map_or(0, seconds),
        last_seen: last_seen.get(station).copied(),
    };
    itertools::kmerge([
        last_seen.keys().copied().collect_vec(),
        expected.iter().copied().collect(),
        formerly.collect(),
    ])
    .dedup()
    .map(report)
    .collect()
}

impl Completeness {
    fn of(reports: &[Report]) -> Option<Self> {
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

    /// The last hour that the network has reached: one station with a fast clock does not make the others late.
    pub fn watermark(source: &LakeReader, newest: i64) -> Result<Option<i64>> {
        for back in [2 * HOUR, WEEK + HOUR] {
            let times = RangeSet::from(newest - back..=i64::MAX);
            let is_reached = |hour: &Self| {
                times.contains(hour.ts) && 3 * (hour.received + hour.unexpected) > hour.recent
            };
            if let Some(hour) = source
                .rows(&Filter::Numbers("ts", &times), is_reached)?
                .iter()
                .map(|hour| hour.ts)
                .max()
            {
                return Ok(Some(hour));
            }
        }
        Ok(None)
    }
}
