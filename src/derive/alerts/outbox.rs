//! What the lake remembers of one receiver: the episodes seen so far, and the notices still to
//! send.

use std::collections::{BTreeMap, BTreeSet};

use ranlake_base::Result;
use ranlake_lake::Snapshot;
use ranlake_ledger::TableRow;
use serde::{Deserialize, Serialize};

use super::episodes::Episode;
use crate::times::DAY;

/// One receiver's state. Episodes are keyed by their `alert_id`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outbox {
    /// The step of the table `alerts` that `known` reflects.
    step: u64,
    /// The episodes that were open at that step, or had just ended.
    known: BTreeMap<String, Episode>,
    /// The episodes whose start or end the receiver has yet to accept.
    owed: BTreeMap<String, Episode>,
    /// The owed or muted episodes that the receiver has never heard of, and that were not withdrawn.
    untold: BTreeSet<String>,
    /// Before baselines were frozen, a lasting fault ended its own episode. Computing those again
    /// reopens them, and the receiver has heard of the ones that started before this time.
    heard_before: Option<i64>,
}

impl Outbox {
    /// Queues a notice for each episode that has started, ended or been withdrawn. Returns whether
    /// the table `alerts` has changed since the last call.
    pub fn update(&mut self, snapshot: &Snapshot, now: i64) -> Result<bool> {
        let step = snapshot.state.tables.get(Episode::TABLE).map_or(0, |table| table.step);
        if step <= self.step {
            return Ok(false);
        }
        let upgraded = if self.step == 0 { i64::MIN } else { now - 3 * DAY };
        let heard_before = *self.heard_before.get_or_insert(upgraded);
        let is_recent = |episode: &Episode| episode.ended.is_none_or(|ended| ended >= now - DAY);
        let was_open = |id: &str| self.known.get(id).is_some_and(Episode::is_open);
        let open = self.known.values().filter(|episode| episode.is_open());
        let earliest = open.map(|known| known.started).fold(now - DAY, i64::min);
        let is_wanted = |episode: &Episode| is_recent(episode) || was_open(&episode.alert_id);
        let episodes = Episode::since(snapshot, earliest, is_wanted)?;

        let mut before = std::mem::take(&mut self.known);
        for episode in episodes {
            let id = episode.alert_id.clone();
            let known = before.remove(&id);
            let is_old = episode.usual.is_some() && episode.started < heard_before;
            if is_old && !known.as_ref().is_some_and(Episode::is_open) {
                self.known.insert(id, episode);
                continue;
            }
            if known.is_none() {
                self.untold.insert(id.clone());
            }
            // A receiver that was told of an episode is told of its end, muted or not.
            let is_unmuted = |known: &Episode| {
                known.muted.is_some() && self.untold.contains(&id) && episode.is_open()
            };
            if episode.muted.is_some() && self.untold.contains(&id) {
                self.owed.remove(&id);
            } else if known.is_none_or(|own| own.is_open() != episode.is_open() || is_unmuted(&own))
            {
                self.owed.insert(id.clone(), episode.clone());
            }
            self.known.insert(id, episode);
        }
        for (id, gone) in before {
            let was_kept_quiet = self.untold.remove(&id) && gone.muted.is_some();
            if gone.is_open() && !was_kept_quiet {
                self.owed.insert(id, Episode { ended: Some(now.max(gone.started)), ..gone });
            }
        }
        self.step = step;
        Ok(true)
    }

    pub fn firing(&self) -> impl Iterator<Item = &Episode> {
        self.known.values().filter(|episode| episode.is_open() && episode.muted.is_none())
    }

    /// The episodes to send, oldest first: the queued ones and, with `reminded`, all open ones.
    pub fn due(&self, reminded: bool) -> Vec<Episode> {
        let reminders = self.firing().filter(|_| reminded);
        let reminders = reminders.filter(|episode| !self.owed.contains_key(&episode.alert_id));
        let mut due: Vec<Episode> = self.owed.values().chain(reminders).cloned().collect();
        due.sort_by_key(|episode| episode.started);
        due
    }

    pub fn is_unannounced(&self, episode: &Episode) -> bool {
        self.untold.contains(&episode.alert_id)
    }

    /// Takes `accepted` off the queue, and returns whether any of them was in it.
    pub fn mark_delivered(&mut self, accepted: &[Episode]) -> bool {
        let owed = self.owed.len();
        for episode in accepted {
            self.owed.remove(&episode.alert_id);
            self.untold.remove(&episode.alert_id);
        }
        self.owed.len() < owed
    }
}
