//! What the derived tables have yet to compute, and what they remember from one step to the next.

use std::collections::BTreeMap;

use ranlake_base::RangeSet;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Backlog {
    /// The last step whose changes have been added to `tables`.
    pub cursor: u64,
    /// The progress of each derived table and each alert, by its name.
    #[serde(rename = "tasks")]
    pub tables: BTreeMap<String, Progress>,
    #[serde(rename = "reporting")]
    pub horizon: Horizon,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// A hash of the definition that the stored rows follow, apart from those that are `pending`.
    /// Formats 1 and 2 have none.
    pub definition_hash: Option<String>,
    /// The last hour for which the stored rows were final.
    pub cutoff: Option<i64>,
    pub pending: RangeSet,
    /// The pending times that could not be computed. `error` is the last reason.
    pub failed: RangeSet,
    pub error: String,
    /// The pending times whose stored rows were lost. They are computed even if items have expired.
    pub lost: RangeSet,
    /// Before this time, rows of some input have expired. It stays when `keep` is raised.
    pub expired_before: Option<i64>,
    /// The same for each measure that was ever stored, since items may expire at different ages.
    pub measures_expired_before: BTreeMap<String, i64>,
    /// The days that had a period over an hour when they were rolled up.
    pub long_days: RangeSet,
    /// For an alert that walks through its periods: the start of the last one that it has stored
    /// under its present definition.
    pub walked_until: Option<i64>,
    #[serde(rename = "basis")]
    pub checkpoint: Option<DayCheckpoint>,
}

/// How far in time the network has reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Horizon {
    /// The last hour that files cover. A lone station whose clock is ahead does not count.
    #[serde(rename = "newest")]
    pub last_hour: Option<i64>,
    /// The last hour in which over a third of the recently seen stations have reported.
    pub watermark: Option<i64>,
}

/// The hours that the stored rows of one day were merged from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DayCheckpoint {
    pub hours: RangeSet,
    /// A hash of the paths of the hours' files. Any change to an hour's rows changes its files.
    pub files: String,
}

impl Progress {
    pub fn add(&mut self, times: &RangeSet) {
        self.pending = self.pending.union(times);
    }

    pub fn finish(&mut self, times: &RangeSet) {
        self.pending = self.pending.difference(times);
        self.failed = self.failed.difference(times);
        self.lost = self.lost.difference(times);
    }

    pub fn fail(&mut self, times: &RangeSet, error: &str) {
        // An error may quote a value of any length, and the notes are written again with each step.
        const LONGEST: usize = 300;
        self.failed = self.failed.union(&times.intersection(&self.pending));
        self.error = error.chars().take_while(|&c| c != '\n').take(LONGEST).collect();
    }
}
