//! How far a topic has been read. The cursor is stored in the same step as the data from the
//! records that it has passed.

use std::collections::BTreeMap;

use rskafka::record::RecordAndOffset;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::delivery::{Delivery, Handle};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TopicCursor {
    /// The offset of the next record in each partition.
    pub(super) offsets: BTreeMap<i32, i64>,
    /// The last record that was read from each partition. Offsets alone cannot show that a topic
    /// was deleted and created again.
    pub(super) marks: BTreeMap<i32, RecordMark>,
    /// The files whose notices have been read, but which are not loaded yet, by their URLs.
    pub(super) waiting: BTreeMap<String, AwaitedFile>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AwaitedFile {
    /// When the file was first looked for.
    pub since: i64,
    /// The size that the notice gave.
    pub size: Option<u64>,
}

/// Identifies a record by its offset, and by a hash of its time and value.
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
    /// Makes the next listing show a delivery again. This is for one that the cursor has passed,
    /// but that was neither loaded nor quarantined.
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

    /// Merges in the cursor that another writer has stored meanwhile. A delivery that both have
    /// loaded is in the ledger only once.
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
