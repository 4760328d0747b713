//! The rule that needs no threshold. It judges a subject against its own past at that time of day,
//! against what its peers did in the same period, and by its own noise.
//!
//! Distances are logarithms of ratios, so that a tenth less means the same for a large cell and a
//! small one.

use itertools::Itertools;

use super::memory::{Memory, rounded};
use super::past::median;
use super::readings::Reading;
use super::verdict::{Baseline, SameTime, Verdict};

/// How many days the baseline has.
pub const DAYS: i64 = 14;

/// Where low values are bad, a time of day with less than this share of the subject's level is its
/// night, and says too little.
const NIGHT: f64 = 0.5;
/// With fewer, a subject's own fault would pass for what its peers did.
const FEWEST_PEERS: usize = 3;
/// Peers that all fall to under a tenth have an outage, and no holiday.
const GREATEST_SHIFT: f64 = std::f64::consts::LN_10;
/// One distance counts in the noise as at most this, so that a short outage does not deafen an alert.
const GREATEST_NOISE: f64 = 1.0;
/// To start an episode, a value must be beyond the worst of its baseline by twice the noise, or else
/// by this. Otherwise offices would raise one each weekend, and carriers whenever they sleep.
const BEYOND_THE_WORST: f64 = 0.43;

/// The rule for one period.
pub struct Unusual {
    sensitivity: f64,
    /// 1 if a higher value is worse, and -1 if a lower one is.
    worse: f64,
    baselines: Vec<Option<Baseline>>,
    /// The median level of all subjects.
    common_level: f64,
    /// The median distance of the sound subjects from their usual values.
    shift: f64,
    /// How many periods the level and the noise are means of.
    memory: i64,
}

impl Unusual {
    pub fn new(
        sensitivity: f64,
        worse: f64,
        readings: &[Reading],
        past: &SameTime,
        memories: &[Memory],
    ) -> Self {
        let baselines = (0..memories.len()).map(|subject| past.baseline(subject)).collect();
        let known = memories.iter().filter(|memory| memory.level_periods > 0);
        let common_level = median(&mut known.map(|own| own.level).collect_vec()).unwrap_or(0.0);
        let memory = DAYS * past.periods_in_a_day;
        let mut rule = Self { sensitivity, worse, baselines, common_level, shift: 0.0, memory };
        let distance = |reading: &Reading| {
            let (memory, usual) =
                (&memories[reading.subject], rule.baselines[reading.subject]?.usual);
            let is_peer = memory.started.is_none() && memory.is_whole(reading) && usual != 0.0;
            is_peer.then(|| rule.scale(reading, memory).distance(reading.value, usual))
        };
        let mut distances = readings.iter().filter_map(distance).collect_vec();
        if distances.len() >= FEWEST_PEERS {
            rule.shift =
                median(&mut distances).unwrap_or(0.0).clamp(-GREATEST_SHIFT, GREATEST_SHIFT);
        }
        rule
    }

    fn scale(&self, reading: &Reading, memory: &Memory) -> Scale {
        match memory.level.max(f64::MIN_POSITIVE.sqrt()) {
            level if memory.is_signed || reading.value < 0.0 => Scale::Linear { unit: level },
            level if self.worse < 0.0 => Scale::Ratio { offset: level / 500.0 },
            // Failures are mostly 0, and one more than none must not be infinitely many.
            level => Scale::Ratio { offset: level.max(self.common_level) },
        }
    }

    fn worst_of(&self, one: f64, other: f64) -> f64 {
        self.worse * (self.worse * one).max(self.worse * other)
    }

    /// Judges `reading`, and learns from it unless it is bad or in an episode.
    pub fn judge(&self, reading: &Reading, memory: &mut Memory) -> Verdict {
        if !memory.admits(reading) {
            return Verdict::default();
        }
        let (scale, baseline) = (self.scale(reading, memory), self.baselines[reading.subject]);
        let value = scale.moved(reading.value, -self.shift);
        let is_night = |own: &Baseline| {
            self.worse < 0.0
                && matches!(scale, Scale::Ratio { .. })
                && own.usual <= NIGHT * memory.level
        };
        let baseline = baseline.filter(|own| !is_night(own));
        let mut verdict = Verdict { kept: Some(value), ..Verdict::default() };
        if let Some(baseline) = baseline.filter(|own| own.is_enough() && memory.noise_periods > 0) {
            let noise = noise_of(memory);
            let mut limit = scale.moved(baseline.usual, self.worse * self.sensitivity * noise);
            if memory.started.is_none() {
                let worst = if self.worse < 0.0 { baseline.least } else { baseline.greatest };
                let new = scale.moved(worst, self.worse * BEYOND_THE_WORST.min(2.0 * noise));
                limit = self.worst_of(limit, new);
            }
            // However well its peers do, a subject is bad only if it has itself gone half the way.
            let halfway = scale.moved(baseline.usual, scale.distance(limit, baseline.usual) / 2.0);
            let limit = self.worst_of(halfway, scale.moved(limit, self.shift));
            verdict.is_bad = Some(self.worse * (reading.value - limit) > 0.0);
            verdict.usual = Some(scale.moved(baseline.usual, self.shift));
            verdict.limit = Some(limit);
        }
        if !verdict.is_bad.unwrap_or(memory.started.is_some()) {
            memory.is_signed |= value < 0.0;
            learn(&mut memory.level, &mut memory.level_periods, value.abs(), self.memory / 2);
            if let Some(baseline) = baseline {
                let distance = scale.distance(value, baseline.usual).abs().min(GREATEST_NOISE);
                learn(&mut memory.noise, &mut memory.noise_periods, distance, self.memory);
            }
        }
        verdict
    }
}

/// The standard deviation that the mean distance stands for, with a margin where it rests on few
/// periods. A steady subject gets up to twice its own, since slight lasting shifts are no faults.
fn noise_of(memory: &Memory) -> f64 {
    let deviation = 1.25 * memory.noise * (1.0 + 1.0 / memory.noise_periods as f64).sqrt();
    deviation.max((2.0 * deviation).clamp(0.01, 0.05))
}

/// Adds `value` to a mean. Past `most` periods, the older ones fade.
fn learn(mean: &mut f64, periods: &mut i64, value: f64, most: i64) {
    *periods = most.min(*periods + 1);
    *mean = rounded(*mean + (value - *mean) / *periods as f64);
}

/// How the distance between two values of one subject is measured.
#[derive(Clone, Copy)]
enum Scale {
    Ratio {
        offset: f64,
    },
    /// For values that may be negative, such as decibels.
    Linear {
        unit: f64,
    },
}

impl Scale {
    fn distance(self, value: f64, from: f64) -> f64 {
        match self {
            Self::Ratio { offset } => ((value + offset) / (from + offset)).ln(),
            Self::Linear { unit } => (value - from) / unit,
        }
    }

    fn moved(self, value: f64, distance: f64) -> f64 {
        match self {
            _ if distance == 0.0 => value,
            Self::Ratio { offset } => ((value + offset) * distance.exp() - offset).max(0.0),
            Self::Linear { unit } => value + distance * unit,
        }
    }
}
