//! What goes into loading and what comes out. Both can be sent to another machine.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use indicatif::ProgressBar;
use ranlake_base::RangeSet;
use ranlake_base::verdict::{Reason, Tally};
use ranlake_formula::CompiledSpec;
use ranlake_inbox::{Delivery, Inboxes};
use ranlake_lake::{DataFile, Lake, Written};
use ranlake_ledger::{FileRow, QuarantineRow};
use ranlake_rules::Explain;
use ranlake_spec::{Ignored, Schema};
use serde::{Deserialize, Serialize};

/// The resources that a load uses. They are not sent: each machine opens its own.
pub struct LoadContext<'a> {
    pub spec: &'a CompiledSpec,
    pub lake: &'a Lake,
    pub inboxes: &'a Inboxes,
    pub progress: &'a ProgressBar,
    pub explain: Option<&'a Mutex<Explain>>,
}

/// What one step loads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    pub tasks: Vec<LoadTask>,
    /// If set, only these items are loaded.
    pub only: Option<BTreeSet<String>>,
    /// The schemas of the lake's item tables. A load must keep their names for groups and counters.
    pub stored: BTreeMap<String, Schema>,
    /// The latest start that a file may have: the run's start plus `source.max_ahead`.
    pub latest: i64,
}

/// An archive to read, or a data file of `raw`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoadTask {
    pub origin: Origin,
    pub archive_id: i64,
    /// Whether the ledger has this delivery already.
    pub again: bool,
    /// If set, only these files are read, and they keep their ids. The key is the file's position
    /// in an archive, or its id in `raw`.
    pub wanted: Option<BTreeMap<usize, FileRow>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Origin {
    Inbox(Delivery),
    Raw(DataFile),
}

impl LoadTask {
    pub fn whole(delivery: Delivery, archive_id: i64, again: bool) -> Self {
        Self { origin: Origin::Inbox(delivery), archive_id, again, wanted: None }
    }

    /// The task's delivery, if the task reads all of it and not just some `wanted` files.
    pub fn whole_delivery(&self) -> Option<&Delivery> {
        self.delivery().filter(|_| self.wanted.is_none())
    }

    pub fn delivery(&self) -> Option<&Delivery> {
        match &self.origin {
            Origin::Inbox(delivery) => Some(delivery),
            Origin::Raw(_) => None,
        }
    }

    pub fn size(&self) -> u64 {
        match &self.origin {
            Origin::Inbox(delivery) => delivery.size,
            Origin::Raw(file) => file.size,
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Loaded {
    /// Each task's result, by the task's index in the unit. A task that would have made the step
    /// too large is absent.
    pub readings: BTreeMap<usize, TaskResult>,
    /// The new data files, by table. They hold rows of every file that was read, even from a
    /// damaged archive.
    pub tables: BTreeMap<String, Written>,
    /// For each item and hour, the files that have rows in it.
    pub hours: BTreeMap<String, BTreeMap<i64, RangeSet>>,
}

/// What one task found.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TaskResult {
    pub verdict: ArchiveVerdict,
    /// Each file's status is `loaded` or `rejected`. The commit may yet find it superseded or
    /// expired.
    pub files: Vec<(FileRow, Tally)>,
    pub entries: Vec<QuarantineRow>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum ArchiveVerdict {
    Sound {
        digest: String,
        ignored: Ignored,
    },
    Damaged {
        reason: Reason,
        detail: String,
    },
    /// The delivery was overwritten or removed while it was read.
    #[default]
    Changed,
    Unreadable(String),
    /// The delivery's inbox could not be reached.
    Unreachable(String),
}
