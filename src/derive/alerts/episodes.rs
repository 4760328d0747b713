//! The table `alerts`. An episode is a stretch of time in which an alert holds for one subject.

use std::collections::{BTreeMap, HashSet};

use ranlake_base::{RangeSet, Result};
use ranlake_lake::{Draft, Filter, Snapshot};
use ranlake_ledger::table;

/// What an episode is about: a station, and perhaps one of its objects.
pub type Subject = (String, Option<String>);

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
        /// The start of the bad period that made it an episode
        raised: Option<i64> as Timestamp,
        /// The KPI or the traffic in that period
        value: Option<f64> as Double,
        /// Its baseline then; NULL for an alert with a threshold
        usual: Option<f64> as Double,
        /// The reason of the mute that it lies within. It is then not delivered
        muted: Option<String> as String,
        /// Why it ended, if not by recovery
        detail: Option<String> as String,
    }
}

/// A change to the table `alerts`.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct EpisodeChanges {
    pub removed: Vec<Episode>,
    pub added: Vec<Episode>,
}

impl Episode {
    /// An open episode, raised at its start.
    pub(super) fn new(
        alert: &str,
        severity: &str,
        (station, object): Subject,
        started: i64,
    ) -> Self {
        let identity = serde_json::json!([alert, station, object, started]).to_string();
        let alert_id = format!("{:032x}", twox_hash::XxHash3_128::oneshot(identity.as_bytes()));
        let (alert, severity, raised) = (alert.into(), severity.into(), Some(started));
        Self { alert_id, alert, severity, station, object, started, raised, ..Self::default() }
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
    /// Replaces `stored` by `found`. An episode that is in both stays, and so does its mute.
    pub(super) fn between(
        stored: impl IntoIterator<Item = Episode>,
        mut found: Vec<Episode>,
    ) -> Self {
        let mut removed: BTreeMap<_, _> =
            stored.into_iter().map(|episode| (episode.alert_id.clone(), episode)).collect();
        found.retain_mut(|new| {
            new.muted = removed.get(&new.alert_id).and_then(|old| old.muted.clone());
            removed.get(&new.alert_id) != Some(new) || removed.remove(&new.alert_id).is_none()
        });
        Self { removed: removed.into_values().collect(), added: found }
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
