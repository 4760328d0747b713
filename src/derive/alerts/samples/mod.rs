//! Alerts that hold or not at each sample by itself: rules on an item's rows, and silent stations.
//!
//! The stored episodes already tell whether the alert holds at each sample that has not changed. So
//! only a changed range is evaluated again, and the episodes at its end are then joined to the
//! stored ones that follow.

mod detect;
mod sliding;

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

pub use detect::Detector;
use ranlake_base::{RangeSet, Result};
use ranlake_spec::HOUR;

use super::episodes::{Episode, EpisodeChanges, Subject};
use crate::reader::LakeReader;
use crate::times;

impl Detector<'_> {
    /// The changes that bring the alert's episodes in line with its samples at the `changed` times.
    /// `extent` is all the times at which it may have samples.
    pub fn episodes(
        &self,
        reader: &LakeReader,
        changed: &RangeSet,
        extent: &RangeSet,
    ) -> Result<EpisodeChanges> {
        let Some(bounds) = times::bounds(changed) else { return Ok(EpisodeChanges::default()) };
        let is_own = |episode: &Episode| episode.alert == self.name();
        let stored = Episode::since(&reader.snapshot, *bounds.start(), is_own)?;
        let mut walker = EpisodeWalker { detector: self, reader, extent, spans: BTreeMap::new() };
        for Episode { station, object, started, ended, .. } in stored.iter().cloned() {
            walker.add((station, object), EpisodeSpan { started, ended });
        }
        changed.ranges().try_for_each(|range| walker.recompute(range))?;

        let found = walker.spans.into_iter().flat_map(|(subject, spans)| {
            spans.into_iter().map(move |EpisodeSpan { started, ended }| Episode {
                ended,
                ..Episode::new(self.name(), self.severity(), subject.clone(), started)
            })
        });
        Ok(EpisodeChanges::between(stored, found.collect()))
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
