//! Reads from the table `files` which times each station has reported.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::HashMap;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_lake::{DataFile, Filter, Snapshot, from_batch, scan};
use ranlake_ledger::{FileRow, TableRow};
use ranlake_spec::HOUR;

use super::hour::HourCoverage;
use super::tables::WEEK;
use crate::times;

/// Visits the rows of one data file of `files`, with only the columns that tell of reports.
fn visit(
    snapshot: &Snapshot,
    file: &DataFile,
    filter: &Filter,
    mut visit: impl FnMut(&FileRow),
) -> Result<()> {
    let needed = "status rows last_ts modified stations starts ends replaced_stations";
    let mut columns = FileRow::schema().columns;
    columns.retain(|column| needed.split(' ').contains(&column.name.as_str()));
    scan(&snapshot.storage.child(FileRow::TABLE)?, file, filter, &columns, &mut |batch| {
        from_batch(&batch).map(|rows: Vec<FileRow>| rows.iter().for_each(&mut visit))
    })
}

/// What each station's files cover in each hour of `range`.
pub fn read_coverage(
    snapshot: &Snapshot,
    range: &RangeInclusive<i64>,
) -> Result<BTreeMap<i64, HourCoverage>> {
    let (zone, times) = (snapshot.state.zone(), range.clone().into());
    let mut hours = BTreeMap::<i64, HourCoverage>::new();
    for file in snapshot.files(FileRow::TABLE, &Filter::Spans(&times))? {
        visit(snapshot, &file, &Filter::Spans(&times), |row| {
            for stretch in row.reported() {
                let (start, end) =
                    (stretch.start.max(*range.start()), (stretch.end - 1).min(*range.end()));
                for hour in (zone.hour(start)..=end).step_by(HOUR as usize) {
                    let covered =
                        hours.entry(hour).or_default().entry(stretch.station.into()).or_default();
                    covered.push(start.max(hour)..=end.min(*times::hour(hour).end()));
                }
            }
        })?;
    }
    Ok(hours)
}

/// How far a station, or the network, has reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct NewestData {
    /// The last hour that is covered.
    pub last_hour: i64,
    /// The start of the newest period.
    pub start: i64,
    delivered: i64,
}

/// How far the network has reported.
///
/// A station that is alone in the last hour does not count, however far ahead it is, if at least two
/// others have delivered files within a week of it. Its clock may be fast, and must not make them
/// look late.
pub fn newest_data(snapshot: &Snapshot) -> Result<Option<NewestData>> {
    let leaders = furthest_stations(snapshot, 1, i64::MIN)?;
    let Some(&first) = leaders.first() else { return Ok(None) };
    if leaders.get(1).is_some_and(|second| second.last_hour == first.last_hour) {
        return Ok(Some(first));
    }
    Ok(Some(match furthest_stations(snapshot, 3, first.delivered.saturating_sub(WEEK))?[..] {
        [_, second, _] => second,
        _ => first,
    }))
}

/// Up to three stations that have reported furthest, the furthest first, in the files that were
/// delivered `since`. It reads the ledger backwards, and stops once it has every station that
/// reaches the hour of the station in place `count`.
fn furthest_stations(snapshot: &Snapshot, count: usize, since: i64) -> Result<Vec<NewestData>> {
    let (zone, listing) = (snapshot.state.zone(), snapshot.listing(FileRow::TABLE)?);
    let recent = (since..=i64::MAX).into();
    let filter = Filter::Numbers("modified", &recent);
    let files = listing.iter().filter(|file| filter.may_match(&file.stats));
    let files = files.filter_map(|file| Some((*file.stats.span()?.end(), file)));
    let (mut stations, mut leaders) = (HashMap::<String, _>::default(), Vec::<NewestData>::new());
    for (end, file) in files.sorted_by_key(|(end, _)| Reverse(*end)) {
        if leaders.get(count - 1).is_some_and(|last| end < last.last_hour) {
            break;
        }
        visit(snapshot, file, &filter, |row| {
            let last_period = row.last_ts.map(|start| row.last_time() + 1 - start);
            for stretch in row.reported().filter(|_| row.modified >= since) {
                let start = last_period
                    .map_or(stretch.start, |period| stretch.start.max(stretch.end - period));
                let own = NewestData {
                    last_hour: zone.hour(stretch.end - 1),
                    start,
                    delivered: row.modified,
                };
                let known = stations.entry(stretch.station.into()).or_insert(own);
                *known = own.max(*known);
            }
        })?;
        leaders = stations.values().copied().k_largest(3).collect();
    }
    Ok(leaders)
}
