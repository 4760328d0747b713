//! How far a topic has been read. It is stored in the step that loads what it has passed.

use std::collections::BTreeMap;

use rskafka::record::RecordAndOffset;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::backend::{Delivery, Handle};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TopicCursor {
    /// The next record of each partition.
    pub(super) offsets: BTreeMap<i32, i64>,
    /// The last record that was read of each. Offsets alone cannot tell that a topic was made anew.
    pub(super) marks: BTreeMap<i32, RecordMark>,
    /// The files whose notices have been passed, and that are not loaded yet. By their URLs.
    pub(super) waiting: BTreeMap<String, AwaitedFile>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AwaitedFile {
    /// When it was first looked for.
    pub since: i64,
    /// As its notice gave it.
    pub size: Option<u64>,
}

/// What a record is known by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RecordMark {
    pub offset: i64,
    hash: u64,
}

impl RecordMark {
    pub fn new(RecordAndOffset { record, offset }: &RecordAndOffset) -> Self {
        let seed = record.timestamp.timestamp_millis() as u64;
        let hash = XxHash3_64::oneshot_with_seed(seed, record.value.as_deref().unwrap_or_default());
        Self { offset: *offset, hash }
    }
}

impl TopicCursor {
    /// Makes a delivery come again, which it has passed and which got no verdict.
    pub fn redeliver(&mut self, delivery: &Delivery, now: i64) {
        match &delivery.handle {
            Handle::Announced { url, .. } => {
                _ = self.waiting.insert(url.clone(), AwaitedFile { since: now, size: None })
            }
            Handle::Record { partition, offset } => {
                self.offsets.entry(*partition).and_modify(|next| *next = (*next).min(*offset));
            }
            _ => {}
        }
    }

    /// Takes in what another writer has got to meanwhile. What both have loaded is in the ledger once.
    pub fn merge(&mut self, other: &Self) {
        for (&partition, &offset) in &other.offsets {
            if self.offsets.get(&partition) < Some(&offset) {
                self.offsets.insert(partition, offset);
                self.marks.extend(other.marks.get_key_value(&partition));
            }
        }
        self.waiting.extend(other.waiting.clone());
    }
}
