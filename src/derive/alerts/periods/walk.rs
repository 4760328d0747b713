//! Goes through an alert's periods in order, and turns their verdicts into episodes.

use arrow::array::AsArray;
use arrow::datatypes::TimestampMicrosecondType;
use itertools::{Itertools, izip};
use ranlake_base::{RangeSet, Result};
use ranlake_lake::{Filter, Snapshot};
use ranlake_ledger::TableRow;
use ranlake_spec::{Every, HOUR};

use super::memory::{Memory, Subjects};
use super::past::Past;
use super::readings::{PeriodReadings, doubles};
use super::verdict::{SameTime, Verdict};
use super::{PeriodAlert, PeriodRule};
use crate::alerts::Episode;
use crate::reporting::WEEK;
use crate::times::DAY;

/// An episode with a baseline ends after so long, since the cell has then been changed for good.
const LONGEST_EPISODE: i64 = 28 * DAY;
const ACCEPTED: &str = "After 28 days, the new level counts as usual";
const REMOVED: &str = "After a week without it, the cell counts as removed";

pub struct Walk<'a> {
    alert: &'a PeriodAlert<'a>,
    pub subjects: Subjects,
    /// One for each subject.
    memories: Vec<Memory>,
    /// The subjects in the order of their names.
    sorted: Vec<usize>,
    past: Past,
    pub ended: Vec<Episode>,
}

impl<'a> Walk<'a> {
    /// A walk that goes on from `memories`, which are of one period.
    pub fn new(alert: &'a PeriodAlert, mut memories: Vec<Memory>) -> Self {
        let mut subjects = Subjects::default();
        memories.retain(|memory| {
            let (known, object) = (subjects.len(), memory.object_name.as_deref());
            memory.station.as_ref().is_some_and(|station| subjects.add(station, object) == known)
        });
        Self {
            alert,
            subjects,
            memories,
            sorted: Vec::new(),
            past: Past::default(),
            ended: Vec::new(),
        }
    }

    /// Takes in the subjects that were added since [`Self::new`]. It must come before any period.
    pub fn meet_subjects(&mut self) {
        for subject in self.memories.len()..self.subjects.len() {
            let (station, object_name) = self.subjects.name(subject).clone();
            self.memories.push(Memory { station: Some(station), object_name, ..Memory::default() });
        }
        self.sorted =
            (0..self.subjects.len()).sorted_by_key(|&own| self.subjects.name(own)).collect();
    }

    /// The starts of the periods at the same time of day, on the days before `start`.
    fn same_time(&self, start: i64) -> impl Iterator<Item = i64> + use<> {
        let (zone, period) = (self.alert.spec.zone(), self.alert.period());
        (1..=self.alert.days)
            .map(move |days| period.start(zone.add_days(start, -days), start, zone))
    }

    /// Reads the stored values that the baselines of the periods at `starts` have. `episodes` are the
    /// alert's own that had ended before `first`, where the walk starts.
    pub fn recall(
        &mut self,
        snapshot: &Snapshot,
        starts: &[i64],
        episodes: &[&Episode],
        first: i64,
    ) -> Result<()> {
        let wanted = starts.iter().flat_map(|&start| self.same_time(start));
        let wanted: RangeSet = wanted.filter(|&start| start < first).collect();
        let mut columns = Memory::schema().stored_columns();
        columns.retain(|own| {
            ["ts", "station", "object_name", "value", "carried"].contains(&&*own.name)
        });
        let table = PeriodAlert::table_of(self.alert.name);
        snapshot.scan(&table, &Filter::Numbers("ts", &wanted), &columns, &mut |batch| {
            let [stations, objects] =
                ["station", "object_name"].map(|own| batch[own].as_string::<i32>());
            let times = batch["ts"].as_primitive::<TimestampMicrosecondType>().values();
            let (values, carried) = (doubles(&batch, "value")?, doubles(&batch, "carried")?);
            let rows = izip!(times, stations, objects, values, carried).chunk_by(|row| *row.0);
            for (start, rows) in rows.into_iter().filter(|(start, _)| wanted.contains(*start)) {
                let period = self.past.period_mut(start);
                for (_, station, object, value, carried) in rows {
                    if let Some(subject) = station.and_then(|own| self.subjects.find(own, object)) {
                        period.set(subject, value, carried);
                    }
                }
            }
            Ok(())
        })?;
        for Episode { station, object, started, ended, .. } in
            episodes.iter().filter(|episode| episode.detail.is_none())
        {
            if let Some((subject, ended)) =
                self.subjects.find(station, object.as_deref()).zip(*ended)
            {
                self.past.swap(subject, self.start_of(*started)..self.start_of(ended));
            }
        }
        for subject in 0..self.memories.len() {
            if let Some(started) = self.memories[subject].started {
                self.past.swap(subject, self.start_of(started)..);
            }
        }
        Ok(())
    }

    fn start_of(&self, time: i64) -> i64 {
        self.alert.period().start(time, time, self.alert.spec.zone())
    }

    /// Judges the period that begins at `start`, and returns the rows to store for it.
    pub fn advance(&mut self, start: i64, period: &PeriodReadings) -> Vec<Memory> {
        let mut readings = vec![None; self.memories.len()];
        for reading in &period.readings {
            readings[reading.subject] = Some(reading);
        }
        for (subject, reading) in readings.iter().enumerate() {
            self.accept_if_lasting(subject, reading.map_or(start, |own| own.ts));
        }
        let earlier = self.same_time(start).map(|start| self.past.period(start)).collect_vec();
        // The values that drop out of the baselines with this period.
        let oldest = earlier.last().copied().flatten();
        let leaving = (0..readings.len()).map(|subject| oldest?.value(subject)).collect_vec();
        let periods_in_a_day = (DAY / self.alert.period().longest()).max(1);
        let same_time =
            SameTime { periods: earlier.into_iter().flatten().collect(), periods_in_a_day };
        let verdicts = self.alert.rule.judge(start, period, &same_time, &mut self.memories);

        for (subject, (reading, verdict, leaving)) in izip!(readings, verdicts, leaving).enumerate()
        {
            let (ts, value) = reading.map_or((start, f64::NAN), |own| (own.ts, own.value));
            if reading.is_none() && verdict.is_bad == Some(false) {
                self.end(subject, ts, Some(REMOVED));
            }
            self.apply(subject, ts, value, verdict);
            let memory = &mut self.memories[subject];
            let is_open = memory.started.is_some();
            let is_shown = is_open || verdict.is_bad == Some(true);
            (memory.ts, memory.last_seen) = (start, reading.map(|_| start).or(memory.last_seen));
            (memory.value, memory.carried) = (verdict.kept, leaving.filter(|_| is_open));
            [memory.usual, memory.limit] =
                [verdict.usual, verdict.limit].map(|own| own.filter(|_| is_shown));
            if self.alert.days > 0 {
                let [own, carried] =
                    [memory.value, memory.carried].map(|own| own.unwrap_or(f64::NAN));
                self.past.period_mut(start).set(subject, own, carried);
                if is_open {
                    self.past.swap(subject, start..=start);
                }
            }
        }
        self.rows_to_store(start)
    }

    fn accept_if_lasting(&mut self, subject: usize, now: i64) {
        let started = self.memories[subject].started.filter(|_| self.alert.days > 0);
        if let Some(started) = started.filter(|started| now - started >= LONGEST_EPISODE) {
            self.end(subject, now, Some(ACCEPTED));
            self.past.swap(subject, self.start_of(started)..);
            forget(&mut self.memories[subject]);
        }
    }

    fn apply(&mut self, subject: usize, ts: i64, value: f64, verdict: Verdict) {
        // The bad periods that start an episode may have a night without a verdict between them.
        let (count, longest) = (self.alert.in_a_row, self.alert.period().longest());
        let reach = (count as i64 - 1) * longest + longest.max(12 * HOUR);
        let memory = &mut self.memories[subject];
        memory.bad_periods.retain(|&first| ts - first <= reach);
        match verdict.is_bad {
            Some(false) => self.end(subject, ts, None),
            Some(true) if memory.started.is_none() => {
                memory.bad_periods.push(ts);
                if memory.bad_periods.len() == count {
                    let started = std::mem::take(&mut memory.bad_periods)[0];
                    (memory.started, memory.raised) = (Some(started), Some(ts));
                    memory.raised_value = Some(value).filter(|value| !value.is_nan());
                    memory.raised_usual = verdict.usual;
                    self.past.swap(subject, self.start_of(started)..);
                }
            }
            _ => {}
        }
    }

    fn end(&mut self, subject: usize, ts: i64, detail: Option<&str>) {
        let (ended, detail) = (Some(ts), detail.map(String::from));
        self.ended.extend(self.episode(subject).map(|open| Episode { ended, detail, ..open }));
        let memory = &mut self.memories[subject];
        (memory.started, memory.raised, memory.raised_value, memory.raised_usual) =
            Default::default();
        memory.bad_periods.clear();
    }

    /// The subject's open episode.
    fn episode(&self, subject: usize) -> Option<Episode> {
        let (PeriodAlert { name, severity, .. }, memory) = (self.alert, &self.memories[subject]);
        let (raised, value, usual) = (memory.raised, memory.raised_value, memory.raised_usual);
        let started = memory.started?;
        let episode = Episode::new(name, severity, self.subjects.name(subject).clone(), started);
        Some(Episode { raised, value, usual, ..episode })
    }

    pub fn open_episodes(&self) -> impl Iterator<Item = Episode> {
        (0..self.memories.len()).filter_map(|subject| self.episode(subject))
    }

    /// The memories that a later period may need. The others are forgotten here too, so that it
    /// makes no difference where a walk starts.
    fn rows_to_store(&mut self, start: i64) -> Vec<Memory> {
        let remembered_for = match self.alert.rule {
            PeriodRule::SilentCell { .. } => WEEK + HOUR,
            _ if self.alert.days > 0 => self.alert.days * DAY + Every::Day.longest(),
            _ => 0,
        };
        let mut rows = vec![Memory { ts: start, ..Memory::default() }];
        for &subject in &self.sorted {
            let memory = &mut self.memories[subject];
            let is_recent = memory.last_seen.is_some_and(|seen| start - seen < remembered_for);
            if is_recent || memory.started.is_some() || !memory.bad_periods.is_empty() {
                rows.push(memory.clone());
            } else {
                forget(memory);
            }
        }
        rows
    }
}

fn forget(memory: &mut Memory) {
    let (station, object_name) = (memory.station.take(), memory.object_name.take());
    *memory = Memory { station, object_name, ..Memory::default() };
}
