//! The table `baselines/<alert>`: what an alert knew of each subject at the end of each period.

use std::hash::{Hash, Hasher};

use arrow::array::{AsArray, BooleanArray};
use arrow::compute::filter_record_batch;
use arrow::datatypes::TimestampMicrosecondType;
use indexmap::{Equivalent, IndexSet};
use ranlake_base::Result;
use ranlake_lake::{Filter, Snapshot, from_batch};
use ranlake_ledger::{TableRow, table};

use super::readings::Reading;
use crate::alerts::{Episode, Subject};

table! {
    /// What an alert knew of a subject after one period. A row without a station marks the period.
    Memory in "baselines" by ts, on the day of |row| row.ts, {
        ts: i64 as Timestamp,
        station: Option<String> as String,
        /// As `object` in `alerts`. Under that name, merged files would be sorted by it and not by time
        object_name: Option<String> as String,
        /// Its value, without what its peers did in that period
        value: Option<f64> as Double,
        /// In an episode, the earlier value that stays in the baseline in place of this one
        carried: Option<f64> as Double,
        /// In a bad period or an episode, the value that was expected
        usual: Option<f64> as Double,
        /// In a bad period or an episode, the value beyond which it is bad
        limit: Option<f64> as Double,
        /// The last period in which it had a value
        last_seen: Option<i64> as Timestamp,
        /// The seconds that its samples cover in a whole period
        seconds: f64 as Double,
        /// The mean size of its values
        level: f64 as Double,
        level_periods: i64 as Long,
        /// The mean distance of its values from the usual ones
        noise: f64 as Double,
        noise_periods: i64 as Long,
        /// Whether it has ever been negative
        is_signed: bool as Boolean,
        /// The bad periods in a row that are too few for an episode so far
        bad_periods: Vec<i64> as Long[array],
        /// The start of its open episode. The next three are that episode's too
        started: Option<i64> as Timestamp,
        raised: Option<i64> as Timestamp,
        raised_value: Option<f64> as Double,
        raised_usual: Option<f64> as Double,
    }
}

impl Memory {
    /// Whether `reading` has nearly the subject's usual seconds, and so lacks no files. A day of 23
    /// hours after one of 25 has enough.
    pub fn is_whole(&self, reading: &Reading) -> bool {
        reading.seconds.is_nan() || reading.seconds >= 0.9 * self.seconds
    }

    /// As [`Self::is_whole`], and learns from it. So a lasting change becomes usual within days.
    pub fn admits(&mut self, reading: &Reading) -> bool {
        let is_whole = self.is_whole(reading);
        self.seconds = rounded(reading.seconds.max(self.seconds * 0.995));
        is_whole
    }

    /// All that a stored episode tells of its subject, while it was open.
    pub fn of_open(episode: &Episode) -> Self {
        Self {
            station: Some(episode.station.clone()),
            object_name: episode.object.clone(),
            last_seen: Some(episode.started),
            started: Some(episode.started),
            raised: episode.raised,
            raised_value: episode.value,
            raised_usual: episode.usual,
            ..Self::default()
        }
    }
}

/// Seven digits are plenty, and are stored in half the space.
pub fn rounded(value: f64) -> f64 {
    f64::from_bits(value.to_bits() & !((1 << 29) - 1))
}

/// The rows of the last stored period at or before `time`.
pub fn stored_memories(snapshot: &Snapshot, table: &str, time: i64) -> Result<Vec<Memory>> {
    let listing = snapshot.listing(table)?;
    let spans = listing.iter().filter_map(|file| file.stats.numbers("ts"));
    // The log's greatest times have a millisecond of slack.
    let certain = spans.map(|own| if *own.end() <= time { own.end() - 999 } else { *own.start() });
    let Some(earliest) = certain.filter(|own| *own <= time).max() else { return Ok(Vec::new()) };
    let (mut last, columns) = (earliest, Memory::schema().stored_columns());
    let candidates = (earliest..=time).into();
    snapshot.scan(table, &Filter::Numbers("ts", &candidates), &columns[..1], &mut |batch| {
        let own = batch["ts"].as_primitive::<TimestampMicrosecondType>().values();
        last = own.iter().copied().filter(|&ts| ts <= time).fold(last, i64::max);
        Ok(())
    })?;
    let mut rows = Vec::new();
    snapshot.scan(
        table,
        &Filter::Numbers("ts", &(last..=last).into()),
        &columns,
        &mut |batch| {
            let own = batch["ts"].as_primitive::<TimestampMicrosecondType>();
            let is_last = BooleanArray::from_unary(own, |ts| ts == last);
            rows.extend(from_batch::<Memory>(&filter_record_batch(&batch, &is_last)?)?);
            Ok(())
        },
    )?;
    Ok(rows)
}

/// Numbers the subjects of an alert.
#[derive(Default)]
pub struct Subjects {
    all: IndexSet<Subject, foldhash::fast::RandomState>,
    last: usize,
}

/// A [`Subject`] that is borrowed.
struct Named<'a>(&'a str, Option<&'a str>);

impl Hash for Named<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0, self.1).hash(state);
    }
}

impl Equivalent<Subject> for Named<'_> {
    fn equivalent(&self, (station, object): &Subject) -> bool {
        (self.0, self.1) == (station, object.as_deref())
    }
}

impl Subjects {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn name(&self, subject: usize) -> &Subject {
        &self.all[subject]
    }

    /// Each stored period has its subjects in the same order, so the next one is tried first.
    pub fn find(&mut self, station: &str, object: Option<&str>) -> Option<usize> {
        let name = Named(station, object);
        let is_next = self.all.get_index(self.last + 1).is_some_and(|next| name.equivalent(next));
        self.last = if is_next { self.last + 1 } else { self.all.get_index_of(&name)? };
        Some(self.last)
    }

    pub fn add(&mut self, station: &str, object: Option<&str>) -> usize {
        self.find(station, object)
            .unwrap_or_else(|| self.all.insert_full((station.into(), object.map(Into::into))).0)
    }
}
