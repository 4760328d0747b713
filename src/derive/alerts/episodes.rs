//! Episodes: the runs of consecutive samples at which an alert holds.
//!
//! The stored episodes already tell whether the alert holds at each sample that has not changed. So
//! only a changed range is evaluated again, and the episodes at its end are then joined to the
//! stored ones that follow.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use ranlake_base::{RangeSet, Result};
use ranlake_lake::{Draft, Filter, Snapshot};
use ranlake_ledger::table;
use ranlake_spec::HOUR;

use super::detect::Detector;
use super::sliding::Subject;
use crate::reader::LakeReader;
use crate::times;

table! {
    /// A row for each episode of an alert.
    Episode in "alerts" by started {
        /// Depends only on alert, station, object and started
        alert_id: String as String,
        alert: String as String,
        severity: String as String,
        station: String as String,
        /// NULL for an alert of the whole station
        object: Option<String> as String,
        /// The first sample at which the alert holds
        started: i64 as Timestamp,
        /// The first later sample at which it does not; NULL until one arrives
        ended: Option<i64> as Timestamp,
    }
}

/// The times of an episode. `ended` is the first sample after it, or `None` while it is open.
#[derive(Clone, Copy)]
struct EpisodeSpan {
    started: i64,
    ended: Option<i64>,
}

impl EpisodeSpan {
    fn covers(self, time: i64) -> bool {
        self.started <= time && self.ended.is_none_or(|ended| time < ended)
    }
}

/// A change to the table `alerts`.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct EpisodeChanges {
    pub removed: Vec<Episode>,
    pub added: Vec<Episode>,
}

impl Episode {
    fn new(detector: &Detector, (station, object): Subject, span: EpisodeSpan) -> Self {
        let EpisodeSpan { started, ended } = span;
        let identity = serde_json::json!([detector.name(), station, object, started]).to_string();
        let alert_id = format!("{:032x}", twox_hash::XxHash3_128::oneshot(identity.as_bytes()));
        Self {
            alert_id,
            alert: detector.name().into(),
            severity: detector.severity().into(),
            station,
            object,
            started,
            ended,
        }
    }

    pub fn is_open(&self) -> bool {
        self.ended.is_none()
    }

    /// The `wanted` episodes that are open, or that ended at `time` or later.
    pub fn since(
        snapshot: &Snapshot,
        time: i64,
        wanted: impl Fn(&Self) -> bool,
    ) -> Result<Vec<Self>> {
        let is_late = |episode: &Self| episode.ended.is_none_or(|ended| ended >= time);
        Self::filter_since(time, |filter| {
            snapshot.rows(filter, |episode| is_late(episode) && wanted(episode))
        })
    }

    /// Calls `read` with a filter for the episodes that are open, or that ended at `time` or later.
    pub fn filter_since<T>(time: i64, read: impl FnOnce(&Filter) -> T) -> T {
        let later = (time..=i64::MAX).into();
        read(&Filter::AnyOf(&[Filter::Null("ended"), Filter::Numbers("ended", &later)]))
    }
}

impl EpisodeChanges {
    /// The changes that bring the alert's episodes in line with its samples at the `changed` times.
    /// `extent` is all the times at which it may have samples.
    pub fn compute(
        detector: &Detector,
        reader: &LakeReader,
        changed: &RangeSet,
        extent: &RangeSet,
    ) -> Result<Self> {
        let changed = &changed.intersection(&detector.readable(reader.state()));
        let Some(bounds) = times::bounds(changed) else { return Ok(Self::default()) };
        let is_own = |episode: &Episode| episode.alert == detector.name();
        let stored = Episode::since(&reader.snapshot, *bounds.start(), is_own)?;
        let mut walker = EpisodeWalker { detector, reader, extent, spans: BTreeMap::new() };
        for Episode { station, object, started, ended, .. } in stored.iter().cloned() {
            walker.add((station, object), EpisodeSpan { started, ended });
        }
        changed.ranges().try_for_each(|range| walker.recompute(range))?;

        let mut removed: BTreeMap<_, _> =
            stored.into_iter().map(|episode| (episode.alert_id.clone(), episode)).collect();
        let mut added = Vec::new();
        for (subject, spans) in walker.spans {
            for span in spans {
                let episode = Episode::new(detector, subject.clone(), span);
                if removed.get(&episode.alert_id) == Some(&episode) {
                    removed.remove(&episode.alert_id);
                } else {
                    added.push(episode);
                }
            }
        }
        Ok(Self { removed: removed.into_values().collect(), added })
    }

    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }

    pub fn extend(&mut self, other: Self) {
        self.removed.extend(other.removed);
        self.added.extend(other.added);
    }

    pub fn store(self, draft: &mut Draft) -> Result<()> {
        let starts: RangeSet = self.removed.iter().map(|episode| episode.started).collect();
        let removed: HashSet<_> = self.removed.iter().map(|episode| &episode.alert_id).collect();
        let is_bystander = |episode: &Episode| {
            starts.contains(episode.started) && !removed.contains(&episode.alert_id)
        };
        let bystanders = draft.snapshot.rows(&Filter::Numbers("started", &starts), is_bystander)?;
        draft.replace(starts, &[bystanders, self.added].concat())
    }
}

/// One alert's episodes by subject, while changed ranges are evaluated again.
struct EpisodeWalker<'a> {
    detector: &'a Detector<'a>,
    reader: &'a LakeReader,
    extent: &'a RangeSet,
    spans: BTreeMap<Subject, Vec<EpisodeSpan>>,
}

impl EpisodeWalker<'_> {
    fn add(&mut self, subject: Subject, span: EpisodeSpan) {
        self.spans.entry(subject).or_default().push(span);
    }

    fn recompute(&mut self, range: RangeInclusive<i64>) -> Result<()> {
        let (first, last) = range.clone().into_inner();
        // `open` has the start of each episode that is open at the current point of the walk.
        // `old_ends` has the stored end of each episode that covered `last`.
        let (mut open, mut old_ends) = (BTreeMap::new(), BTreeMap::new());
        let is_touched = |span: &mut EpisodeSpan| {
            span.started <= last && span.ended.is_none_or(|ended| ended >= first)
        };
        for (subject, spans) in &mut self.spans {
            for span in spans.extract_if(.., is_touched) {
                if span.started < first {
                    open.insert(subject.clone(), span.started);
                }
                if span.covers(last) {
                    old_ends.insert(subject.clone(), span.ended);
                }
            }
        }
        let (detector, reader, watched) =
            (self.detector, self.reader, open.keys().cloned().collect());
        detector.visit(reader, &range, watched, &mut |subject, time, holds| {
            if holds {
                open.entry(subject).or_insert(time);
            } else if let Some(started) = open.remove(&subject) {
                self.add(subject, EpisodeSpan { started, ended: Some(time) });
            }
        })?;
        self.join_to_later(last, open, old_ends)
    }

    /// Joins the recomputed range, which ends at `last`, to the stored episodes after it. `open`
    /// has the episodes that now cover `last`, and `old_ends` those that did before.
    fn join_to_later(
        &mut self,
        last: i64,
        open: BTreeMap<Subject, i64>,
        mut old_ends: BTreeMap<Subject, Option<i64>>,
    ) -> Result<()> {
        let opened = open.keys().filter(|subject| !old_ends.contains_key(*subject));
        let closed = old_ends.keys().filter(|subject| !open.contains_key(*subject));
        let next_samples = self.next_samples(last, opened.chain(closed).cloned().collect())?;
        for (subject, started) in open {
            let ended = match (old_ends.remove(&subject), next_samples.get(&subject)) {
                (Some(ended), _) => ended,
                (None, Some(&next)) => self.take_end(&subject, next),
                (None, None) => None,
            };
            self.add(subject, EpisodeSpan { started, ended });
        }
        // The alert no longer holds at `last`, so the rest of the old episode becomes a new one.
        for (subject, ended) in old_ends {
            let rest = next_samples.get(&subject).map(|&started| EpisodeSpan { started, ended });
            if let Some(rest) = rest.filter(|rest| rest.covers(rest.started)) {
                self.add(subject, rest);
            }
        }
        Ok(())
    }

    /// The end of an episode that is open until the sample at `next`. If a stored episode covers
    /// that sample, the two become one: the stored one is removed, and its end is returned.
    fn take_end(&mut self, subject: &Subject, next: i64) -> Option<i64> {
        let spans = self.spans.entry(subject.clone()).or_default();
        match spans.iter().position(|span| span.covers(next)) {
            Some(place) => spans.remove(place).ended,
            None => Some(next),
        }
    }

    /// The time of each subject's first sample after `time`, if it has one.
    fn next_samples(
        &self,
        time: i64,
        mut subjects: HashSet<Subject>,
    ) -> Result<BTreeMap<Subject, i64>> {
        let mut next = BTreeMap::new();
        let (mut later, mut reach) =
            (self.extent.intersection(&(time + 1..=i64::MAX).into()), HOUR);
        while !subjects.is_empty()
            && let Some(bounds) = times::bounds(&later)
        {
            let range = *bounds.start()..=bounds.start() + reach - 1;
            let watched = subjects.iter().cloned().collect();
            self.detector.visit(self.reader, &range, watched, &mut |subject, time, _| {
                if subjects.remove(&subject) {
                    next.insert(subject, time);
                }
            })?;
            (later, reach) = (later.difference(&range.into()), (2 * reach).min(times::DAY));
        }
        Ok(next)
    }
}
