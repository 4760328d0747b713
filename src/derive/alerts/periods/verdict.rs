//! Whether a period is bad, by each kind of rule.

use ranlake_formula::{Better, KpiAlert, Sleeping, Threshold};
use ranlake_spec::{HOUR, SECOND};

use super::PeriodRule;
use super::memory::Memory;
use super::past::{PastPeriod, median};
use super::readings::{PeriodReadings, Reading};
use super::unusual::Unusual;
use crate::reporting::WEEK;

/// What a rule makes of one subject in one period.
#[derive(Clone, Copy, Default)]
pub struct Verdict {
    /// `None` if the period is not judged, so that it neither starts an episode nor ends one.
    pub is_bad: Option<bool>,
    /// What later baselines take from this period.
    pub kept: Option<f64>,
    pub usual: Option<f64>,
    pub limit: Option<f64>,
}

/// The periods at the same time of day as the one that is judged.
pub struct SameTime<'a> {
    pub periods: Vec<&'a PastPeriod>,
    pub periods_in_a_day: i64,
}

/// One subject's values at the same time of day.
#[derive(Clone, Copy)]
pub struct Baseline {
    pub usual: f64,
    pub least: f64,
    pub greatest: f64,
    pub days: usize,
}

impl SameTime<'_> {
    pub fn baseline(&self, subject: usize) -> Option<Baseline> {
        let (mut buffer, mut days) = ([0.0; 32], 0);
        for (place, value) in
            buffer.iter_mut().zip(self.periods.iter().filter_map(|own| own.value(subject)))
        {
            (*place, days) = (value, days + 1);
        }
        let values = &mut buffer[..days];
        let (usual, all) = (median(values)?, values.iter().copied());
        Some(Baseline {
            usual,
            least: all.clone().reduce(f64::min)?,
            greatest: all.reduce(f64::max)?,
            days,
        })
    }
}

impl Baseline {
    /// One day's value may itself be a fault.
    pub fn is_enough(&self) -> bool {
        self.days >= 2
    }
}

impl PeriodRule<'_> {
    /// A verdict for each subject of `memories`, in the period that starts at `start`.
    pub fn judge(
        self,
        start: i64,
        period: &PeriodReadings,
        past: &SameTime,
        memories: &mut [Memory],
    ) -> Vec<Verdict> {
        let mut verdicts = vec![Verdict::default(); memories.len()];
        let mut each = |judge: &mut dyn FnMut(&Reading) -> Verdict| {
            period.readings.iter().for_each(|own| verdicts[own.subject] = judge(own))
        };
        match self {
            Self::Sleeping(rule) => {
                each(&mut |own| sleeping(rule, own, past.baseline(own.subject)))
            }
            Self::Kpi(KpiAlert { bad, kpi, .. }) => {
                let worse = if kpi.better == Some(Better::High) { -1.0 } else { 1.0 };
                match *bad {
                    Threshold::Above(limit) => each(&mut |own| beyond(limit, own.value > limit)),
                    Threshold::Below(limit) => each(&mut |own| beyond(limit, own.value < limit)),
                    // A sum is too small while files are lacking, and a ratio is not.
                    Threshold::WorseBy(by) => {
                        let is_ratio = kpi.formula.is_ratio();
                        each(&mut |own| match is_ratio || memories[own.subject].admits(own) {
                            true => worse_by(by, worse, own.value, past.baseline(own.subject)),
                            false => Verdict::default(),
                        })
                    }
                    Threshold::Unusual(sensitivity) => {
                        let rule =
                            Unusual::new(sensitivity, worse, &period.readings, past, memories);
                        each(&mut |own| rule.judge(own, &mut memories[own.subject]))
                    }
                }
            }
            Self::SilentCell { overdue } => {
                each(&mut |own| {
                    memories[own.subject].seconds = own.seconds.max(3600.0);
                    Verdict { is_bad: Some(false), ..Verdict::default() }
                });
                for (verdict, memory) in verdicts.iter_mut().zip(memories) {
                    let is_due =
                        |station| Some(start) <= overdue && period.stations.contains(station);
                    verdict.is_bad = verdict.is_bad.or_else(|| is_silent(start, memory, is_due));
                }
            }
        }
        verdicts
    }
}

fn beyond(limit: f64, is_bad: bool) -> Verdict {
    Verdict { is_bad: Some(is_bad), limit: Some(limit), ..Verdict::default() }
}

/// `worse` is 1 if a higher value is worse, and -1 if a lower one is.
fn worse_by(by: f64, worse: f64, value: f64, baseline: Option<Baseline>) -> Verdict {
    let usual = baseline.filter(Baseline::is_enough).map(|baseline| baseline.usual);
    let is_bad = usual.map(|usual| worse * (value - usual) > by);
    Verdict { is_bad, kept: Some(value), usual, limit: usual.map(|usual| usual + worse * by) }
}

fn sleeping(rule: &Sleeping, reading: &Reading, baseline: Option<Baseline>) -> Verdict {
    let usual = baseline.map(|baseline| baseline.usual);
    let limit = rule.share * rule.min_traffic.max(usual.unwrap_or(f64::MIN));
    // An hour whose usual traffic is too low has no verdict, so an episode lasts through the night.
    let is_busy = baseline.is_some_and(|own| own.is_enough() && own.usual >= rule.min_traffic);
    let is_good = !reading.is_available || reading.value >= limit;
    Verdict {
        is_bad: (is_good || is_busy).then_some(!is_good),
        kept: reading.is_available.then_some(reading.value),
        usual,
        limit: Some(limit),
    }
}

/// The verdict on a cell that has no row in `hour`. `is_due` says whether a station has reported
/// that hour, and should be complete by now.
fn is_silent<'a>(hour: i64, cell: &'a Memory, is_due: impl Fn(&'a String) -> bool) -> Option<bool> {
    let (since, period) = (hour - cell.last_seen?, cell.seconds as i64 * SECOND);
    if since > WEEK {
        return Some(false);
    }
    // A cell that reports by the day is missed only once the whole next day is over.
    (since + HOUR >= 2 * period && is_due(cell.station.as_ref()?)).then_some(true)
}
