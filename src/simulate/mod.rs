//! A simulated network for any binary spec. It knows of an item only what the rule tables say.

mod encode;
mod faults;
mod name;
mod traffic;

use std::ops::RangeInclusive;

use flate2::Compression;
use flate2::write::GzEncoder;
use itertools::Itertools;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::lake::Storage;
use crate::runtime::{cores, map_in_parallel, stop_if_asked};
use crate::spec::{Part, SECOND, Spec};
use faults::{Effect, Planted};
use traffic::Model;

pub struct Scenario {
    pub stations: u32,
    /// Of the files' starts.
    pub range: RangeInclusive<i64>,
    pub faults: bool,
    pub seed: u64,
}

#[derive(Default, Serialize)]
pub struct Generated {
    pub archives: u64,
    pub files: u64,
    pub bytes: u64,
    pub faults: Vec<Planted>,
}

struct Network<'a> {
    spec: &'a Spec,
    seed: u64,
    /// The seconds that a file covers.
    period: u32,
    /// The newest that has a layout.
    version: u64,
    objects: u32,
    /// One for each item.
    models: Vec<Model<'a>>,
    faults: Vec<Planted>,
}

const STATIONS_IN_AN_ARCHIVE: usize = 100;

pub fn generate(spec: &Spec, scenario: &Scenario, inbox: &Storage) -> Result<Generated> {
    if spec.is_named() {
        return Err(Error::Usage(
            "only binary files can be generated; use a spec whose source.format is `binary`".into(),
        ));
    }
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
    let models = spec.items.iter().map(Model::of).collect();
    let mut network =
        Network { spec, seed: scenario.seed, period, version, objects, models, faults: Vec::new() };
    let starts: Vec<_> =
        scenario.range.clone().step_by(period as usize * SECOND as usize).collect();
    if scenario.faults {
        network.faults = faults::plant(&network, scenario.stations, &starts)?;
    }
    let firsts = (1..=scenario.stations).step_by(STATIONS_IN_AN_ARCHIVE);
    let written = map_in_parallel(
        cores(),
        starts.into_iter().cartesian_product(firsts).collect(),
        |(start, first)| {
            let (files, bytes) =
                network.archive(start, (first..=scenario.stations).take(STATIONS_IN_AN_ARCHIVE))?;
            let local = spec.zone().local(start);
            let size = bytes.len() as u64;
            inbox.put(
                &format!(
                    "{}/{}-{first:05}.tar.gz",
                    local.format("%F"),
                    local.to_utc().format("%Y%m%dT%H%M%SZ")
                ),
                bytes.into(),
            )?;
            Ok((files, size))
        },
    )?;
    let (files, bytes) = (
        written.iter().map(|archive| archive.0).sum(),
        written.iter().map(|archive| archive.1).sum(),
    );
    Ok(Generated { archives: written.len() as u64, files, bytes, faults: network.faults })
}

impl Network<'_> {
    /// Returns the count of its files, and its bytes.
    fn archive(&self, start: i64, stations: impl Iterator<Item = u32>) -> Result<(u64, Vec<u8>)> {
        let (mut archive, mut files) =
            (tar::Builder::new(GzEncoder::new(Vec::new(), Compression::new(2))), 0);
        for station in stations {
            stop_if_asked()?;
            let file = encode::File::new(self, station, start);
            if file.suffers(&Effect::Silence) {
                continue;
            }
            let (bytes, mut header) = (file.bytes()?, tar::Header::new_gnu());
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            header.set_mtime((start / SECOND + i64::from(self.period) + 1).max(0) as u64);
            archive.append_data(&mut header, name::of(&file)?, &bytes[..])?;
            files += 1;
        }
        Ok((files, archive.into_inner()?.finish()?))
    }

    /// The same numbers for the same `key`, whatever else is generated.
    fn random(&self, key: impl std::hash::Hash) -> fastrand::Rng {
        use std::hash::BuildHasher;
        fastrand::Rng::with_seed(foldhash::quality::FixedState::with_seed(self.seed).hash_one(key))
    }
}
