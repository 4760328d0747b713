//! How far a topic has been read. The cursor is stored in the same step as the data from the
//! records that it has passed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TopicCursor {
    /// The offset of the next record in each partition.
    pub offsets: BTreeMap<i32, i64>,
    /// The last record that was read from each partition. Offsets alone cannot show that a topic
    /// was deleted and created again.
    pub marks: BTreeMap<i32, RecordMark>,
    /// The files whose notices have been read, but which are not loaded yet, by their URLs.
    pub waiting: BTreeMap<String, AwaitedFile>,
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
pub struct RecordMark {
    pub offset: i64,
    hash: u64,
}

impl RecordMark {
    pub fn new(offset: i64, millis: i64, value: &[u8]) -> Self {
        Self { offset, hash: XxHash3_64::oneshot_with_seed(millis as u64, value) }
    }
}

impl TopicCursor {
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
