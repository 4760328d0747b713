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

/// What a unit is loaded with. Each machine has its own.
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
    /// If set, other items are passed over.
    pub only: Option<BTreeSet<String>>,
    /// The item tables, whose names for groups and counters must be kept.
    pub stored: BTreeMap<String, Schema>,
    /// No file may start later.
    pub latest: i64,
    pub next_id_block: i64,
}

/// An archive to read, or a data file of `raw`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoadTask {
    pub origin: Origin,
    pub archive_id: i64,
    /// Whether the ledger has this delivery already.
    pub again: bool,
    /// If set, only these files are read, and they keep their ids. By their position in an
    /// archive, or by their ids in `raw`.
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

    /// Its delivery, if all of that is read.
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
    /// By the task's place in the unit. A task that would make the step too large is absent.
    pub readings: BTreeMap<usize, TaskResult>,
    /// By table. They hold rows of every file that was read, even from a damaged archive.
    pub tables: BTreeMap<String, Written>,
    /// For each item and hour, the files that have rows in it.
    pub hours: BTreeMap<String, BTreeMap<i64, RangeSet>>,
}

/// What one task found.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TaskResult {
    pub verdict: ArchiveVerdict,
    /// Each is `loaded` or `rejected` so far.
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
    /// It was overwritten or removed while it was read.
    #[default]
    Changed,
    Unreadable(String),
    /// Its inbox could not be reached.
    Unreachable(String),
}
