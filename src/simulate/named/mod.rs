//! A simulated network whose files name their counters. It reads no rule table.

mod dialect;
mod values;
pub mod vendors;

use std::io::Write;
use std::ops::RangeInclusive;

use dialect::Report;
pub use dialect::SimulatedDialect;
use flate2::Compression;
use flate2::write::GzEncoder;
use ranlake_base::runtime::{cores, map_in_parallel, stop_if_asked};
use ranlake_base::{Error, Result};
use ranlake_spec::Zone;
use ranlake_storage::Storage;
use serde::Serialize;
use values::{SimulatedGroup, station_name};

use super::scenario::{Scenario, TarGz};

const PERIOD: u32 = 900;

#[derive(Clone, Copy)]
pub struct Style {
    pub dialect: SimulatedDialect,
    /// If set, each file is gzipped on its own. Otherwise a hundred stations share a `.tar.gz`.
    pub loose: bool,
}

/// What was written, and so what a correct load holds.
#[derive(Default, Serialize)]
pub struct Totals {
    pub archives: u64,
    pub files: u64,
    pub bytes: u64,
    pub unpacked_bytes: u64,
    pub rows: u64,
    /// How many numbers were written, counting each element of a list.
    pub numbers: u64,
    pub sum: u64,
}

pub fn generate(scenario: &Scenario, style: Style, zone: Zone, inbox: &Storage) -> Result<Totals> {
    let groups = values::groups();
    let batches = map_in_parallel(cores(), scenario.archives(PERIOD), |(start, stations)| {
        let local = zone.local(start);
        let stem = format!("{}/A{}", local.format("%F"), local.format("%Y%m%d.%H%M%z"));
        let tar = (!style.loose).then(|| TarGz::new(start, PERIOD, Compression::default()));
        let batch = Batch { inbox, stem, tar, totals: Totals::default() };
        batch.write(&groups, style.dialect, scenario.seed, start, stations)
    })?;
    Ok(batches.into_iter().fold(Totals::default(), |a, b| Totals {
        archives: a.archives + b.archives,
        files: a.files + b.files,
        bytes: a.bytes + b.bytes,
        unpacked_bytes: a.unpacked_bytes + b.unpacked_bytes,
        rows: a.rows + b.rows,
        numbers: a.numbers + b.numbers,
        sum: a.sum + b.sum,
    }))
}

/// The files of some stations for one period.
struct Batch<'a> {
    inbox: &'a Storage,
    /// The start of each file's path.
    stem: String,
    tar: Option<TarGz>,
    totals: Totals,
}

impl Batch<'_> {
    fn write(
        mut self,
        groups: &[SimulatedGroup],
        dialect: SimulatedDialect,
        seed: u64,
        start: i64,
        stations: RangeInclusive<u32>,
    ) -> Result<Totals> {
        let (first, mut by_group) = (*stations.start(), vec![String::new(); groups.len()]);
        for station in stations {
            stop_if_asked()?;
            let samples = groups.iter().map(|group| (group, group.samples(seed, station, start)));
            let (station, groups) = (station_name(station), samples.collect());
            let (report, mut xml) =
                (Report { station, start, period: PERIOD, groups }, String::new());
            let written = match dialect {
                SimulatedDialect::Numbered => report.write_meas(true, &mut xml),
                SimulatedDialect::Positional => report.write_meas(false, &mut xml),
                SimulatedDialect::Mdc => report.write_mdc(&mut xml),
                SimulatedDialect::Omes => report.write_omes(&mut xml),
                SimulatedDialect::Delimited => report.write_delimited(&mut by_group),
            };
            written.map_err(|error| Error::Failed(error.to_string()))?;
            self.count(&report);
            self.add_unless_empty(&format!("{}.xml", report.station), &xml)?;
        }
        for (group, text) in groups.iter().zip(by_group) {
            self.add_unless_empty(&format!("{first:06}_{}.csv", group.name), &text)?;
        }
        if let Some(tar) = self.tar.take() {
            self.deliver(&format!("{}_{first:06}.tar.gz", self.stem), tar.finish()?)?;
        }
        Ok(self.totals)
    }

    fn count(&mut self, report: &Report) {
        for sample in report.groups.iter().flat_map(|(_, samples)| samples) {
            self.totals.rows += 1;
            self.totals.numbers += sample.numbers.len() as u64;
            self.totals.sum += sample.numbers.iter().sum::<u64>();
        }
    }

    fn add_unless_empty(&mut self, name: &str, text: &str) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.totals.files += 1;
        self.totals.unpacked_bytes += text.len() as u64;
        let path = format!("{}_{name}", self.stem);
        if let Some(tar) = &mut self.tar {
            return tar.add(&path, text.as_bytes());
        }
        let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
        gzip.write_all(text.as_bytes())?;
        self.deliver(&format!("{path}.gz"), gzip.finish()?)
    }

    fn deliver(&mut self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.totals.archives += 1;
        self.totals.bytes += bytes.len() as u64;
        self.inbox.put(path, bytes.into())
    }
}
