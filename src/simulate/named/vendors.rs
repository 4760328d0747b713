//! The demo's small LTE network. Its two vendors' counters are known to the packs, and it has a few
//! faults to find.

use flate2::Compression;
use itertools::Itertools;
use ranlake_base::runtime::{cores, map_in_parallel};
use ranlake_base::{Error, Result};
use ranlake_spec::{HOUR, SECOND};
use ranlake_storage::Storage;

use super::dialect::Report;
use super::values::{SimulatedGroup, SimulatedSample, poisson};
use crate::scenario::{TarGz, random};

pub const DAYS: i64 = 9;
pub const SITES: u32 = 12;
const CELLS: u32 = 3;

/// The planted faults, in words. Their times count back from the end of the data.
pub const FAULTS: [&str; 3] = [
    "since a day ago, S04 drops ten times as many bearers",
    "since five hours ago, the cell S06-1 is up, and carries no traffic",
    "since three hours ago, the cell E03-2 is down",
];

/// Each of a cell's counters, under Ericsson's name and under 3GPP's. An empty name means that the
/// vendor has no such counter.
const COUNTERS: [[&str; 2]; 23] = [
    ["pmRrcConnEstabAtt", "RRC.ConnEstabAtt.sum"],
    ["pmRrcConnEstabSucc", "RRC.ConnEstabSucc.sum"],
    ["pmErabEstabAttInit", "ERAB.EstabInitAttNbr.sum"],
    ["pmErabEstabSuccInit", "ERAB.EstabInitSuccNbr.sum"],
    ["pmErabRelAbnormalEnbAct", "ERAB.RelActNbr.sum"],
    ["pmErabRelAbnormalMmeAct", ""],
    ["pmErabRelAbnormalEnb", ""],
    ["pmErabRelNormalEnb", ""],
    ["pmErabRelMme", ""],
    ["pmSessionTimeUe", "ERAB.SessionTimeUE"],
    ["pmPdcpVolDlDrb", "DRB.IPVolDl.sum"],
    ["pmPdcpVolDlDrbLastTTI", ""],
    ["pmUeThpTimeDl", "DRB.IPTimeDl.sum"],
    ["", "DRB.PdcpSduBitrateDl.sum"],
    ["pmPrbUsedDlDtch", ""],
    ["pmPrbAvailDl", ""],
    ["", "RRU.PrbTotDl"],
    ["pmRrcConnLevSum", ""],
    ["pmRrcConnLevSamp", ""],
    ["", "RRC.ConnMean"],
    ["pmCellDowntimeAuto", "RRU.CellUnavailableTime.sum"],
    ["pmCellDowntimeMan", ""],
    ["pmPagReceived", "PAG.ReceivedNbr"],
];

fn vendor(site: u32) -> usize {
    usize::from(site.is_multiple_of(2))
}

fn site_name(site: u32) -> String {
    format!("{}{site:02}", ["E", "S"][vendor(site)])
}

/// The text of the network's `stations.csv`.
pub fn site_list() -> String {
    let row = |site: u32| {
        let (region, vendor) = (
            if site <= SITES / 2 { "south" } else { "north" },
            ["ericsson", "other"][vendor(site)],
        );
        let place = &mut random(0, site);
        let (latitude, longitude) = (48.0 + f64::from(site) / 3.0, 8.0 + 4.0 * place.f64());
        format!("{},{region},{vendor},{latitude:.4},{longitude:.4}\n", site_name(site))
    };
    format!("station,region,vendor,latitude,longitude\n{}", (1..=SITES).map(row).join(""))
}

/// Writes one archive for each of the [`DAYS`] days before `end`. The last day has files of 15
/// minutes, and the earlier days have files of an hour.
pub fn generate(end: i64, inbox: &Storage) -> Result<()> {
    let groups = [0, 1].map(|vendor| {
        let names = COUNTERS.iter().map(|names| names[vendor]).filter(|name| !name.is_empty());
        SimulatedGroup::with_plain_counters(
            ["PM=1,PmGroup=EUtranCellFDD", "LteCell"][vendor],
            names,
        )
    });
    let day = |days_ago: i64| {
        let (first, period) = (end - days_ago * 24 * HOUR, if days_ago == 1 { 900 } else { 3600 });
        let mut tar = TarGz::new(first, 24 * 3600, Compression::fast());
        let starts = (first..first + 24 * HOUR).step_by(period as usize * SECOND as usize);
        for (start, site) in starts.cartesian_product(1..=SITES) {
            let station = format!("SubNetwork=Demo,MeContext={},ManagedElement=1", site_name(site));
            let samples = (1..=CELLS).map(|cell| sample(site, cell, start, period, end)).collect();
            let (groups, mut xml) = (vec![(&groups[vendor(site)], samples)], String::new());
            let written =
                Report { station, start, period, groups }.write_meas(vendor(site) == 0, &mut xml);
            written.map_err(|error| Error::Failed(error.to_string()))?;
            tar.add(&format!("A{}_{}.xml", start / SECOND, site_name(site)), xml.as_bytes())?;
        }
        inbox.put(&format!("day-{}.tar.gz", DAYS + 1 - days_ago), tar.finish()?.into())
    };
    map_in_parallel(cores(), (1..=DAYS).collect(), day).map(drop)
}

fn sample(site: u32, cell: u32, start: i64, period: u32, end: i64) -> SimulatedSample {
    let (size, random) = (0.5 + random(0, (site, cell)).f64(), &mut random(0, (site, cell, start)));
    let has = |place, hours: i64| (site, cell) == place && start >= end - hours * HOUR;
    let (is_down, drop_share) = (has((3, 2), 3), if has((4, cell), 24) { 0.04 } else { 0.004 });
    let hour = (start / HOUR % 24) as f64;
    let load = size * (0.6 - 0.4 * ((hour - 4.0) / 24.0 * std::f64::consts::TAU).cos());
    let (load, seconds) = (if is_down || has((6, 1), 5) { 0.0 } else { load }, f64::from(period));

    let mut some = |mean: f64| poisson(random, mean);
    let attempts = some(2.0 * load * seconds);
    let connections = attempts.saturating_sub(some(0.003 * attempts as f64));
    let bearers = connections.saturating_sub(some(0.002 * connections as f64));
    let drops = some(drop_share * bearers as f64).min(bearers);
    let (kbit, users) = (some(12_000.0 * load * seconds), some(40.0 * load));
    let (busy_ms, percent) =
        ((kbit as f64 / (45.0 - 15.0 * load)) as u64, some(45.0 * load).min(100));
    let (session, seconds) = (some(30.0 * load * seconds), u64::from(period));
    let values: [u64; COUNTERS.len()] = [
        attempts,
        connections,
        connections,
        bearers,
        drops,
        0,
        drops,
        bearers - drops,
        0,
        session,
        kbit,
        0,
        busy_ms,
        kbit / seconds,
        1000 * seconds * percent,
        100_000 * seconds,
        percent,
        users * seconds / 5,
        seconds / 5,
        users,
        u64::from(is_down) * seconds,
        0,
        3 * attempts,
    ];
    let own = COUNTERS.iter().zip(values).filter(|(names, _)| !names[vendor(site)].is_empty());
    let object =
        format!("ManagedElement=1,ENodeBFunction=1,EUtranCellFDD={}-{cell}", site_name(site));
    SimulatedSample { object, numbers: own.map(|(_, value)| value).collect() }
}
