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
    /// The id that the brokers gave the topic, if they give one.
    pub topic_id: Option<String>,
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
    /// Its own time, and the modification time that it was given.
    #[serde(default)]
    times: Option<(i64, i64)>,
}

impl RecordMark {
    /// `before` is the mark of the last record that was read from the partition.
    pub fn new(offset: i64, millis: i64, value: &[u8], before: Option<&Self>) -> Self {
        // Kafka's times are milliseconds, so the offset orders the records of one millisecond.
        let earlier = before.filter(|mark| mark.offset < offset).and_then(|mark| mark.times);
        let least = earlier
            .filter(|earlier| earlier.0 <= millis)
            .map_or(i64::MIN, |earlier| earlier.1.saturating_add(1));
        let modified = millis.saturating_mul(1000).saturating_add(offset % 1000).max(least);
        Self {
            offset,
            hash: XxHash3_64::oneshot_with_seed(millis as u64, value),
            times: Some((millis, modified)),
        }
    }

    pub fn modified(&self) -> i64 {
        self.times.map_or(0, |times| times.1)
    }

    pub fn is_of_same_record(&self, other: &Self) -> bool {
        (self.offset, self.hash) == (other.offset, other.hash)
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
