//! Which stations reported in each hour, and which should have.
//!
//! Each hour's rows follow from the ledger and the hour before, so a change is carried forward only
//! until an hour comes out as it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use datafusion::prelude::{DataFrame, col, lit};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::reader::{LakeReader, collect};
use super::times::{self, DAY};
use crate::error::Result;
use crate::lake::ledger::FileRow;
use crate::lake::{Draft, Filter, RangeSet, Row, Snapshot, table};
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

/// How far the files reach, as remembered from one step to the next.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Horizon {
    /// The hour of the newest file.
    pub newest: Option<i64>,
    /// The hours in which files start that run on, by how many more hours they touch.
    long_files: BTreeMap<i64, RangeSet>,
    /// A lake of format 1 knows only how far its longest file runs on.
    reach: i64,
}

impl Horizon {
    fn add_long_files(&mut self, starts: RangeInclusive<i64>, reach: i64) {
        if reach > 0 {
            let known = self.long_files.entry((reach + HOUR - 1) / HOUR).or_default();
            *known = known.union(&starts.into());
        }
    }

    /// The times at which a file may start that covers some of `hours`.
    fn starts_for(&self, hours: &RangeInclusive<i64>) -> RangeSet {
        self.long_files.iter().fold(hours.clone().into(), |all, (more, starts)| {
            all.union(&starts.intersection(&(hours.start() - more * HOUR..=*hours.end()).into()))
        })
    }

    /// The later hours that files may cover which start in `hours`.
    fn overrun(&self, hours: &RangeInclusive<i64>) -> RangeSet {
        let ends = self.long_files.iter().filter_map(|(more, starts)| {
            Some(times::bounds(&starts.intersection(&hours.clone().into()))?.end() + more * HOUR)
        });
        ends.map(|end| hours.end() + 1..=end).collect()
    }
}

impl Report {
    pub fn during(reader: &LakeReader, times: &RangeSet) -> Result<DataFrame> {
        reader.during(Self::TABLE, &Self::schema().columns, times)
    }

    pub fn missing(reader: &LakeReader, times: &RangeSet) -> Result<DataFrame> {
        Ok(Self::during(reader, times)?
            .filter(col("expected").and(col("seconds").eq(lit(0))))?
            .sort_by(vec![col("ts"), col("station")])?)
    }
}

/// The files that count as reports: sound, the newest copy, and with rows.
fn sound_files(reader: &LakeReader, starts: &RangeSet) -> Result<DataFrame> {
    let is_sound = col("status")
        .in_list(vec![lit("loaded"), lit("expired")], false)
        .and(col("rows").gt(lit(0)));
    Ok(reader.during(FileRow::TABLE, &FileRow::schema().columns, starts)?.filter(is_sound)?)
}

/// The start of the newest file.
pub fn newest_file(reader: &LakeReader) -> Result<Option<i64>> {
    let (files, zone) = (reader.snapshot.listing(FileRow::TABLE)?, reader.state().zone());
    let spans: RangeSet = files.iter().filter_map(|file| times::span(file, zone)).collect();
    for span in spans.ranges().collect_vec().into_iter().rev() {
        let newest = reader.sql(
            "select max(ts) as ts from files",
            [("files", sound_files(reader, &span.into())?)],
        )?;
        if let [(Some(newest),)] = collect::<(Option<i64>,)>(newest)?[..] {
            return Ok(Some(newest));
        }
    }
    Ok(None)
}

/// The reports of some hours, which are not stored yet.
pub struct NewReports {
    /// The hours that were looked at, and those that must be because of them.
    pub done: RangeSet,
    pub left: RangeSet,
    changed: BTreeMap<i64, Vec<Report>>,
    horizon: Horizon,
}

impl NewReports {
    /// Goes through the newest of `hours`. Then, for up to about `most_rows`, it goes through the
    /// rest and all that follow from them: oldest first, since each needs the one before.
    pub fn of(
        reader: &LakeReader,
        listed: Option<&Inventory>,
        horizon: &Horizon,
        hours: &RangeSet,
        most_rows: usize,
        now: i64,
    ) -> Result<Self> {
        let (done, left, changed) = Default::default();
        let mut new = Self { done, left, changed, horizon: horizon.clone() };
        new.move_horizon(reader)?;

        // A station's clock may be ahead of `now`.
        let last = reader.state().zone().hour(new.horizon.newest.unwrap_or(now).min(now));
        let newest = hours.intersection(&(last - 2 * HOUR..=i64::MAX).into());
        while let Some(range) = first_hours(&newest.difference(&new.done)) {
            new.redo(reader, listed, range)?;
        }
        let mut rows = 0;
        while rows < most_rows
            && let Some(range) = first_hours(&hours.difference(&new.done).union(&new.left))
        {
            rows += new.redo(reader, listed, range)?;
        }
        Ok(new)
    }

    /// Hours are recorded up to the newest file.
    fn move_horizon(&mut self, reader: &LakeReader) -> Result<()> {
        let (horizon, zone) = (&mut self.horizon, reader.state().zone());
        let newest = newest_file(reader)?.map(|newest| zone.hour(newest));
        let Some(before) = std::mem::replace(&mut horizon.newest, newest) else { return Ok(()) };
        let reach = std::mem::take(&mut horizon.reach);
        horizon.add_long_files(i64::MIN..=before + HOUR - 1, reach);
        if Some(before) < newest {
            self.left = times::hour(before + HOUR).into();
        } else if Some(before) > newest {
            let beyond = newest.map_or(i64::MIN, |newest| newest + HOUR)..=i64::MAX;
            self.left =
                times::extent(&reader.snapshot, Report::TABLE)?.intersection(&beyond.into());
        }
        Ok(())
    }

    /// Returns what that cost, in rows.
    fn redo(
        &mut self,
        reader: &LakeReader,
        listed: Option<&Inventory>,
        range: RangeInclusive<i64>,
    ) -> Result<usize> {
        const COST_OF_AN_HOUR: usize = 100;
        let mut heard = self.heard(reader, &range)?;
        let around = RangeSet::from(range.start() - HOUR..=*range.end());
        let is_around = |report: &Report| around.contains(report.ts);
        let stored = reader.snapshot.rows(&Filter::Numbers("ts", &around), is_around)?.into_iter();
        let stored = stored
            .sorted_by(|a, b| a.station.cmp(&b.station))
            .into_group_map_by(|report| report.ts);
        let (mut left, mut cost) = (self.horizon.overrun(&range), 0);
        for hour in range.clone().step_by(HOUR as usize) {
            let known =
                |hour| self.changed.get(&hour).or(stored.get(&hour)).map_or(&[][..], Vec::as_slice);
            let heard = heard.remove(&hour).unwrap_or_default();
            let reports = if heard.is_empty() && Some(hour) > self.horizon.newest {
                Vec::new()
            } else {
                reports(hour, known(hour - HOUR), &heard, listed)
            };
            cost += reports.len() + COST_OF_AN_HOUR;
            if reports != known(hour) {
                self.changed.insert(hour, reports);
                left = left.union(&times::hour(hour + HOUR).into());
            }
        }
        let (range, left) = (range.into(), times::whole_hours(&left, reader.state().zone()));
        (self.done, self.left) =
            (self.done.union(&range), self.left.union(&left).difference(&range));
        Ok(cost)
    }

    /// By hour.
    fn heard(
        &mut self,
        reader: &LakeReader,
        range: &RangeInclusive<i64>,
    ) -> Result<BTreeMap<i64, Heard>> {
        let (zone, (first, last)) = (reader.state().zone(), range.clone().into_inner());
        let files = sound_files(reader, &self.horizon.starts_for(range))?
            .select_columns(&["ts", "stations", "starts", "ends"])?;
        let (mut hours, mut spans) = (BTreeMap::<i64, Heard>::new(), BTreeSet::new());
        for (ts, stations, starts, ends) in
            collect::<(i64, Vec<String>, Vec<i64>, Vec<i64>)>(files)?
        {
            for (station, start, end) in itertools::izip!(stations, starts, ends) {
                let end = end.min(ts + LONGEST_FILE) - 1;
                spans.insert((ts, end));
                for hour in (zone.hour(start.max(first))..=end.min(last)).step_by(HOUR as usize) {
                    let heard = hours.entry(hour).or_default().entry(station.clone()).or_default();
                    heard.push(start.max(hour)..=end.min(hour + HOUR - 1));
                }
            }
        }
        for (start, end) in spans.into_iter().map(|(start, end)| (zone.hour(start), zone.hour(end)))
        {
            self.horizon.add_long_files(times::hour(start), end - start);
        }
        Ok(hours)
    }

    /// Returns the hours whose rows changed, and what is to be remembered.
    pub fn store(self, draft: &mut Draft) -> Result<(RangeSet, Horizon)> {
        let hours: RangeSet = self.changed.keys().map(|&hour| times::hour(hour)).collect();
        let totals = self.changed.values().filter_map(|reports| Completeness::of(reports));
        draft.replace(hours.clone(), &totals.collect_vec())?;
        draft.replace(hours.clone(), &self.changed.into_values().flatten().collect_vec())?;
        Ok((hours, self.horizon))
    }
}

/// As many as are read at once.
fn first_hours(hours: &RangeSet) -> Option<RangeInclusive<i64>> {
    let (first, last) = hours.ranges().next()?.into_inner();
    Some(first..=last.min(first + 12 * HOUR - 1))
}

/// For each station, the stretches of one hour that its files cover.
type Heard = BTreeMap<String, Vec<RangeInclusive<i64>>>;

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
    let seconds = |spans: &Vec<_>| times::length(&spans.iter().cloned().collect()) / SECOND;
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
    pub fn watermark(snapshot: &Snapshot, horizon: &Horizon) -> Result<Option<i64>> {
        let Some(newest) = horizon.newest else { return Ok(None) };
        for back in [2 * HOUR, WEEK + HOUR] {
            let times = RangeSet::from(newest - back..=i64::MAX);
            let is_reached = |hour: &Self| {
                times.contains(hour.ts) && 3 * (hour.received + hour.unexpected) > hour.recent
            };
            if let Some(hour) = snapshot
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
