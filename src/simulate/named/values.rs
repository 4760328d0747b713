//! Made-up counters in the shape of a real radio node's: wide cell groups with many histograms,
//! many neighbour relations, and mostly small numbers or zeros.

use fastrand::Rng;

use crate::scenario::random;

/// For each group: its name, its number of counters, its objects in each cell, and the share of its
/// counters that are histograms.
const GROUPS: [(&str, usize, u32, f64); 8] = [
    ("LteCell", 700, 1, 0.2),
    ("LteRelation", 40, 24, 0.0),
    ("NrCell", 450, 1, 0.2),
    ("NrRelation", 24, 8, 0.0),
    ("Carrier", 60, 1, 0.3),
    ("RadioUnit", 12, 1, 0.5),
    ("Port", 20, 2, 0.0),
    ("Link", 16, 3, 0.0),
];

const WORDS: &str =
    "Rrc Erab Drb Ho Pdcp Mac Prb Rach Paging Cell Ue Conn Estab Rel Att Succ Fail Vol Time Dl Ul";

pub struct SimulatedGroup {
    pub name: &'static str,
    pub counters: Vec<SimulatedCounter>,
    objects_per_cell: u32,
}

pub struct SimulatedCounter {
    pub name: String,
    /// The mean of each of its bins. A plain counter has one.
    pub means: Vec<f64>,
}

/// One object's numbers for one period: those of its counters, end to end.
pub struct SimulatedSample {
    pub object: String,
    pub numbers: Vec<u64>,
}

/// The groups and their counters. They do not depend on the seed, so all generated files fit one
/// lake.
pub fn groups() -> Vec<SimulatedGroup> {
    let words: Vec<_> = WORDS.split(' ').collect();
    let group =
        |(name, counters, objects_per_cell, histograms): (&'static str, usize, u32, f64)| {
            let random = &mut random(0, name);
            let counter = |number| {
                let name: String = (0..4).map(|_| words[random.usize(..words.len())]).collect();
                let bins = if random.f64() < histograms { random.usize(8..=32) } else { 1 };
                let is_idle = random.f64() < 0.45;
                let mean = if is_idle { 0.0 } else { 10f64.powf(random.f64() * 5.5 - 1.0) };
                let means = (0..bins).map(|_| if random.f64() < 0.15 { 0.0 } else { mean });
                SimulatedCounter { name: format!("pm{name}{number}"), means: means.collect() }
            };
            SimulatedGroup {
                name,
                counters: (0..counters).map(counter).collect(),
                objects_per_cell,
            }
        };
    GROUPS.map(group).into()
}

pub fn station_name(station: u32) -> String {
    format!("site{station:06}")
}

impl SimulatedGroup {
    /// A group without histograms, for a caller that makes up the values itself.
    pub fn with_plain_counters<'a>(
        name: &'static str,
        names: impl Iterator<Item = &'a str>,
    ) -> Self {
        let counters =
            names.map(|name| SimulatedCounter { name: name.into(), means: vec![0.0] }).collect();
        Self { name, counters, objects_per_cell: 1 }
    }

    pub fn samples(&self, seed: u64, station: u32, start: i64) -> Vec<SimulatedSample> {
        let (random, site) =
            (&mut random(seed, (self.name, station, start)), station_name(station));
        let cells = [3, 3, 3, 4, 6, 6, 2, 9][station as usize % 8];
        let sample = |index: u32| {
            let (cell, own) = (index / self.objects_per_cell, index % self.objects_per_cell);
            let load = (0.8 * normal(random)).exp() / f64::from(self.objects_per_cell.pow(2));
            let means = self.counters.iter().flat_map(|counter| &counter.means);
            SimulatedSample {
                object: format!("ManagedElement={site},Cell={site}_{cell},{}={own}", self.name),
                numbers: means.map(|mean| poisson(random, mean * load)).collect(),
            }
        };
        (0..cells * self.objects_per_cell).map(sample).collect()
    }
}

/// A random number from roughly a standard normal distribution.
fn normal(random: &mut Rng) -> f64 {
    2.0 * (random.f64() + random.f64() + random.f64() - 1.5)
}

/// A random count from roughly a Poisson distribution.
pub fn poisson(random: &mut Rng, mean: f64) -> u64 {
    if mean == 0.0 {
        return 0;
    }
    if mean > 10.0 {
        return (mean + mean.sqrt() * normal(random)).round() as u64;
    }
    let (least, mut product) = ((-mean).exp(), 1.0);
    let goes_on = |_: &u64| {
        product *= random.f64();
        product > least
    };
    (0..).take_while(goes_on).count() as u64
}
