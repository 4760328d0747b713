//! A simulated network for any binary spec. It knows of an item only what the rule tables say.

mod encode;
mod faults;
mod name;
mod traffic;

use faults::{FaultEffect, PlantedFault};
use flate2::Compression;
use ranlake_base::Result;
use ranlake_base::runtime::{cores, map_in_parallel, stop_if_asked};
use ranlake_formula::CompiledSpec;
use ranlake_spec::Part;
use ranlake_storage::Storage;
use serde::Serialize;
use traffic::TrafficModel;

use super::scenario::{Scenario, TarGz, random};

#[derive(Default, Serialize)]
pub struct Generated {
    pub archives: u64,
    pub files: u64,
    pub bytes: u64,
    pub faults: Vec<PlantedFault>,
}

struct Network<'a> {
    spec: &'a CompiledSpec,
    seed: u64,
    /// The seconds that a file covers.
    period: u32,
    /// The version that files are written in: the newest that has a layout.
    version: u64,
    objects: u32,
    /// One model for each item.
    models: Vec<TrafficModel<'a>>,
    faults: Vec<PlantedFault>,
}

pub fn generate(spec: &CompiledSpec, scenario: &Scenario, inbox: &Storage) -> Result<Generated> {
    let layouts = spec.items.iter().flat_map(|item| &item.layouts);
    let version = layouts
        .map(|layout| {
            if *layout.versions.end() == u64::MAX {
                *layout.versions.start()
            } else {
                *layout.versions.end()
            }
        })
        .max();
    let version = version.filter(|_| !spec.items.is_empty()).unwrap_or(0);
    let objects = if Part::find(&spec.settings.binary.record, "object").is_some() { 3 } else { 1 };
    let period = spec.settings.source.period.unwrap_or(3600);
    let models =
        spec.items.iter().map(|item| TrafficModel::new(item, spec.checks_on(&item.name))).collect();
    let mut network =
        Network { spec, seed: scenario.seed, period, version, objects, models, faults: Vec::new() };
    if scenario.faults {
        network.faults = faults::plant(&network, scenario.stations, &scenario.starts(period))?;
    }
    let written = map_in_parallel(cores(), scenario.archives(period), |(start, stations)| {
        let (local, first) = (spec.zone().local(start), *stations.start());
        let (day, time) = (local.format("%F"), local.to_utc().format("%Y%m%dT%H%M%SZ"));
        let (files, bytes) = network.archive(start, stations)?;
        let size = bytes.len() as u64;
        inbox.put(&format!("{day}/{time}-{first:05}.tar.gz"), bytes.into())?;
        Ok((files, size))
    })?;
    let (files, bytes) = (
        written.iter().map(|archive| archive.0).sum(),
        written.iter().map(|archive| archive.1).sum(),
    );
    Ok(Generated { archives: written.len() as u64, files, bytes, faults: network.faults })
}

impl Network<'_> {
    /// Builds one archive, and returns its number of files and its bytes.
    fn archive(&self, start: i64, stations: impl Iterator<Item = u32>) -> Result<(u64, Vec<u8>)> {
        let (mut archive, mut files) = (TarGz::new(start, self.period, Compression::new(2)), 0);
        for station in stations {
            stop_if_asked()?;
            let file = encode::SimulatedFile::new(self, station, start);
            if file.has_fault(&FaultEffect::Silence) {
                continue;
            }
            archive.add(&name::file_name(&file)?, &file.bytes()?)?;
            files += 1;
        }
        Ok((files, archive.finish()?))
    }

    fn random(&self, key: impl std::hash::Hash) -> fastrand::Rng {
        random(self.seed, key)
    }
}
