//! Runs of samples at which an alert holds.
//!
//! Stored episodes say whether the alert holds at every sample that has not changed. So a changed
//! range is walked alone, and its last state is then joined to what follows it.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use super::Detector;
use super::window::Subject;
use crate::derive::{LakeReader, times};
use crate::error::Result;

use crate::lake::{Draft, Filter, RangeSet, table};
use crate::spec::HOUR;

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

/// From the start of an episode to its end, if it has one.
type Run = (i64, Option<i64>);

/// A change to the table `alerts`.
#[derive(Default)]
pub struct Revision {
    pub removed: Vec<Episode>,
    pub added: Vec<Episode>,
}

impl Episode {
    fn new(detector: &Detector, (station, object): Subject, (started, ended): Run) -> Self {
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

    /// Those that are open, or ended at `time` or later.
    pub fn since(
        source: &LakeReader,
        time: i64,
        wanted: impl Fn(&Self) -> bool,
    ) -> Result<Vec<Self>> {
        let filters = [Filter::Null("ended"), Filter::Numbers("ended", &(time..=i64::MAX).into())];
        source.rows(&Filter::Any(&filters), |episode: &Self| {
            episode.ended.is_none_or(|ended| ended >= time) && wanted(episode)
        })
    }
}

impl Revision {
    /// Brings the alert's episodes in line with its samples at the `changed` times.
    pub fn of(detector: &Detector, source: &LakeReader, changed: &RangeSet) -> Result<Self> {
        let Some(bounds) = times::bounds(changed) else { return Ok(Self::default()) };
        let stored =
            Episode::since(source, *bounds.start(), |episode| episode.alert == detector.name())?;
        let mut walker = Walker { detector, source, runs: BTreeMap::new() };
        for episode in &stored {
            walker
                .runs
                .entry((episode.station.clone(), episode.object.clone()))
                .or_default()
                .push((episode.started, episode.ended));
        }
        changed.ranges().try_for_each(|range| walker.redo(range))?;
        let episodes = walker.runs.into_iter().flat_map(|(subject, runs)| {
            runs.into_iter().map(move |run| Episode::new(detector, subject.clone(), run))
        });
        let mut removed: BTreeMap<_, _> =
            stored.into_iter().map(|episode| (episode.alert_id.clone(), episode)).collect();
        let is_new = |episode: &Episode| {
            removed.get(&episode.alert_id) != Some(episode)
                || removed.remove(&episode.alert_id).is_none()
        };
        let added = episodes.filter(is_new).collect();
        Ok(Self { removed: removed.into_values().collect(), added })
    }

    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }

    pub fn extend(&mut self, other: Self) {
        self.removed.extend(other.removed);
        self.added.extend(other.added);
    }

    pub fn apply(self, source: &LakeReader, draft: &mut Draft) -> Result<()> {
        let starts: RangeSet = self.removed.iter().map(|episode| episode.started).collect();
        let removed: HashSet<_> = self.removed.iter().map(|episode| &episode.alert_id).collect();
        let is_bystander = |episode: &Episode| {
            starts.contains(episode.started) && !removed.contains(&episode.alert_id)
        };
        let bystanders = source.rows(&Filter::Numbers("started", &starts), is_bystander)?;
        draft.replace(starts, &[bystanders, self.added].concat())
    }
}

struct Walker<'a> {
    detector: &'a Detector<'a>,
    source: &'a LakeReader,
    runs: BTreeMap<Subject, Vec<Run>>,
}

fn covers((started, ended): Run, time: i64) -> bool {
    started <= time && ended.is_none_or(|ended| time < ended)
}

impl Walker<'_> {
    fn redo(&mut self, range: RangeInclusive<i64>) -> Result<()> {
        let (first, last) = range.clone().into_inner();
        // The start of each episode that is open as the walk goes, and the end of each that was open at `last`.
        let (mut open, mut old_ends) = (BTreeMap::new(), BTreeMap::new());
        for (subject, runs) in &mut self.runs {
            for run in
                runs.extract_if(.., |run| run.0 <= last && run.1.is_none_or(|ended| ended >= first))
            {
                open.extend((run.0 < first).then(|| (subject.clone(), run.0)));
                old_ends.extend(covers(run, last).then(|| (subject.clone(), run.1)));
            }
        }
        let mut closed = Vec::new();
        self.detector.visit(
            self.source,
            &range,
            open.keys().cloned().collect(),
            &mut |subject, time, holds| match holds {
                true => _ = open.entry(subject).or_insert(time),
                false => closed
                    .extend(open.remove(&subject).map(|started| (subject, (started, Some(time))))),
            },
        )?;
        closed
            .into_iter()
            .for_each(|(subject, run)| self.runs.entry(subject).or_default().push(run));

        let opened = open.keys().filter(|subject| !old_ends.contains_key(*subject));
        let differing =
            opened.chain(old_ends.keys().filter(|subject| !open.contains_key(*subject)));
        let next = self.next_samples(last, differing.cloned().collect())?;
        for (subject, started) in open {
            let runs = self.runs.entry(subject.clone()).or_default();
            let ended = old_ends.remove(&subject).unwrap_or_else(|| {
                let &next = next.get(&subject)?;
                runs.extract_if(.., |&mut run| covers(run, next))
                    .next()
                    .map_or(Some(next), |run| run.1)
            });
            runs.push((started, ended));
        }
        for (subject, ended) in old_ends {
            let rest =
                next.get(&subject).map(|&next| (next, ended)).filter(|&run| covers(run, run.0));
            self.runs.entry(subject).or_default().extend(rest);
        }
        Ok(())
    }

    /// The time of each subject's first sample after `time`, if it has one.
    fn next_samples(
        &self,
        mut time: i64,
        mut subjects: HashSet<Subject>,
    ) -> Result<BTreeMap<Subject, i64>> {
        let (mut next, mut reach) = (BTreeMap::new(), HOUR);
        let extent = if subjects.is_empty() {
            RangeSet::default()
        } else {
            self.source.extent(&self.detector.table(self.source))?
        };
        while let Some(later) = extent
            .intersection(&(time + 1..=i64::MAX).into())
            .ranges()
            .next()
            .filter(|_| !subjects.is_empty())
        {
            let range = *later.start()..=later.start() + reach - 1;
            self.detector.visit(
                self.source,
                &range,
                subjects.iter().cloned().collect(),
                &mut |subject, time, _| {
                    next.extend(subjects.take(&subject).map(|subject| (subject, time)))
                },
            )?;
            (time, reach) = (*range.end(), (2 * reach).min(times::DAY));
        }
        Ok(next)
    }
}
