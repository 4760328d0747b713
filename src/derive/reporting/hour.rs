//! Computes one hour's reports from what the files cover in it, and from the previous hour's
//! reports.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use itertools::Itertools;
use ranlake_formula::CompiledSpec;
use ranlake_spec::{Inventory, Names, SECOND};

use super::tables::{Report, WEEK};
use crate::times;

/// For each station, the stretches of one hour that its files cover.
pub type HourCoverage = BTreeMap<String, Vec<RangeInclusive<i64>>>;

/// The reports for `hour`, sorted by station. There are none once no station has reported for a
/// week.
pub fn reports(
    hour: i64,
    before: &[Report],
    coverage: &HourCoverage,
    spec: &CompiledSpec,
) -> Vec<Report> {
    let remembered = before.iter().filter_map(|report| {
        Some((report.station.as_str(), report.last_seen.filter(|seen| hour - seen <= WEEK)?))
    });
    let last_seen: BTreeMap<&str, i64> =
        remembered.chain(coverage.keys().map(|station| (station.as_str(), hour))).collect();
    // A station that is no longer expected gets one more row, which ends its episode of silence.
    let formerly =
        before.iter().filter(|report| report.expected).map(|report| report.station.as_str());
    let expected = match &spec.analysis.stations {
        Some(listed) if !last_seen.is_empty() => {
            let known = [last_seen.keys().copied().collect_vec(), formerly.clone().collect()];
            listed_stations(listed, hour, &spec.settings.names, known)
        }
        _ => last_seen.keys().copied().collect(),
    };
    let seconds = |spans: &Vec<_>| times::length(&spans.iter().cloned().collect()) / SECOND;
    let report = |station: &str| Report {
        ts: hour,
        station: station.into(),
        expected: expected.contains(station),
        seconds: coverage.get(station).map_or(0, seconds),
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

/// The stations that the list expects in `hour`.
///
/// A row of the list may name a site rather than a station. It then stands for the site's stations
/// in `known[0]`, which reported within a week. Without any, it stands for those in `known[1]`,
/// which were expected an hour ago. A row that matches neither is expected under its own name.
fn listed_stations<'a>(
    listed: &'a Inventory,
    hour: i64,
    names: &Names,
    known: [Vec<&'a str>; 2],
) -> BTreeSet<&'a str> {
    let mut is_open = listed.rows.iter().map(|row| row.times.contains(&hour)).collect_vec();
    let mut expected = Vec::new();
    for stations in known {
        let was_open = is_open.clone();
        for station in stations {
            for row in listed.rows_of(station, names).filter(|&row| was_open[row]) {
                is_open[row] = false;
                expected.push(station);
            }
        }
    }
    let unheard = listed.rows.iter().zip(is_open).filter(|(_, is_open)| *is_open);
    expected.into_iter().chain(unheard.map(|(row, _)| row.station.as_str())).collect()
}
