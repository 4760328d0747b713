//! What goes into loading and what comes out. Both can be sent to another machine.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::lake::ledger::{Entry, FileRow};
use crate::lake::{DataFile, Delivery, RangeSet, Written};
use crate::spec::Schema;
use crate::unpack::Ignored;
use crate::verdict::{Reason, Tally};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    pub sources: Vec<Source>,
    /// If set, other items are passed over.
    pub only: Option<BTreeSet<String>>,
    /// The item tables, whose names for groups and counters must be kept.
    pub stored: BTreeMap<String, Schema>,
    /// No file may start later.
    pub latest: i64,
    pub next_id_block: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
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

impl Source {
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
pub struct Outcome {
    /// By the source's place in the unit. A source that would make the step too large is absent.
    pub reads: BTreeMap<usize, Read>,
    /// By table. They hold rows of every file that was read, even from a damaged archive.
    pub tables: BTreeMap<String, Written>,
    /// For each item and hour, the files that have rows in it.
    pub hours: BTreeMap<String, BTreeMap<i64, RangeSet>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Read {
    pub verdict: Verdict,
    /// Each is `loaded` or `rejected` so far.
    pub files: Vec<(FileRow, Tally)>,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Verdict {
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
}
