//! What is to be simulated, and the archives that it comes in.

use std::ops::RangeInclusive;

use flate2::Compression;
use flate2::write::GzEncoder;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_spec::SECOND;

pub struct Scenario {
    pub stations: u32,
    /// The times within which the files start.
    pub range: RangeInclusive<i64>,
    pub faults: bool,
    pub seed: u64,
}

impl Scenario {
    pub(super) fn starts(&self, period: u32) -> Vec<i64> {
        self.range.clone().step_by(period as usize * SECOND as usize).collect()
    }

    /// The start and the stations of each archive.
    pub(super) fn archives(&self, period: u32) -> Vec<(i64, RangeInclusive<u32>)> {
        const IN_EACH: u32 = 100;
        let firsts = (1..=self.stations).step_by(IN_EACH as usize);
        let stations =
            firsts.map(|first| first..=first.saturating_add(IN_EACH - 1).min(self.stations));
        self.starts(period).into_iter().cartesian_product(stations).collect()
    }
}

/// A generator whose numbers depend only on `seed` and `key`, and not on what else is generated.
pub fn random(seed: u64, key: impl std::hash::Hash) -> fastrand::Rng {
    use std::hash::BuildHasher;
    fastrand::Rng::with_seed(foldhash::quality::FixedState::with_seed(seed).hash_one(key))
}

pub struct TarGz {
    tar: tar::Builder<GzEncoder<Vec<u8>>>,
    /// The modification time of the members, in Unix seconds.
    modified: u64,
}

impl TarGz {
    /// An empty archive, whose members are dated one second after their period ends.
    pub fn new(start: i64, period: u32, level: Compression) -> Self {
        let modified = (start / SECOND + i64::from(period) + 1).max(0) as u64;
        Self { tar: tar::Builder::new(GzEncoder::new(Vec::new(), level)), modified }
    }

    pub fn add(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(self.modified);
        Ok(self.tar.append_data(&mut header, name, bytes)?)
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        Ok(self.tar.into_inner()?.finish()?)
    }
}
