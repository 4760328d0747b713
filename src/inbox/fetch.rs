//! Fetches a partition's records, and reports the offsets for which the broker gives nothing.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use ranlake_base::runtime::stop_if_asked;
use ranlake_base::{Error, Result};
use ranlake_kafka::TopicAddress;
use ranlake_ledger::RecordMark;
use rskafka::client::partition::PartitionClient;
use rskafka::record::RecordAndOffset;

const USUAL_BYTES: i32 = 4 << 20;
const MOST_BYTES: i32 = 64 << 20;
/// A size in bytes that fetches exactly one batch, since Kafka gives one however little is asked
/// for.
const ONE_BATCH: i32 = 2;
/// How long a broker may wait for records. It is less than the 500 ms that a broker by default
/// waits for its own remote storage.
const WAIT: Duration = Duration::from_millis(400);
const TRIES: usize = 5;
/// How many offsets in a row may give nothing. A batch that compaction has emptied is unlikely to
/// have had more records.
const MOST_MISSING: usize = 10_000;

pub struct Fetcher {
    address: TopicAddress,
    /// rskafka fails on an answer that has a transaction's marker anywhere in it. Such a topic is
    /// fetched a batch at a time, so that the failure tells where the marker is.
    has_transactions: AtomicBool,
}

pub struct Fetched {
    /// The broker gives nothing for these first offsets, though it gives what follows them.
    pub missing: Range<i64>,
    pub records: Vec<RecordAndOffset>,
    /// Where the next fetch starts.
    pub next: i64,
}

enum FetchAnswer {
    /// The records from the offset on, or from the first that compaction has left.
    Records(Vec<RecordAndOffset>),
    /// The offset is that of a transaction's marker.
    Marker,
    /// Every try got an empty answer without delay. A batch that compaction has emptied looks like
    /// this through rskafka, but so does a faulty broker.
    Nothing,
}

impl Fetcher {
    pub fn new(address: TopicAddress) -> Self {
        Self { address, has_transactions: AtomicBool::new(false) }
    }

    /// Fetches the first records of `unread`, which must end where the partition does.
    pub fn fetch_next(&self, partition: &PartitionClient, unread: Range<i64>) -> Result<Fetched> {
        for offset in unread.clone().take(MOST_MISSING + 1) {
            let records = match self.fetch(USUAL_BYTES, partition, offset)? {
                FetchAnswer::Records(records) => records,
                FetchAnswer::Marker => Vec::new(),
                FetchAnswer::Nothing => continue,
            };
            let next = records.last().map_or(offset, |last| last.offset) + 1;
            return Ok(Fetched { missing: unread.start..offset, records, next });
        }
        Err(self.withheld(partition, unread.start))
    }

    /// Fetches some records from `offset` on, for a reader that has listed them before.
    pub fn fetch_again(
        &self,
        partition: &PartitionClient,
        offset: i64,
    ) -> Result<Vec<RecordAndOffset>> {
        Ok(match self.fetch(USUAL_BYTES, partition, offset)? {
            FetchAnswer::Records(records) => records,
            FetchAnswer::Marker | FetchAnswer::Nothing => Vec::new(),
        })
    }

    /// Whether the offset of `read` now holds another record, which means that the topic was made
    /// anew. A record that compaction has removed proves nothing, and gives `false`.
    pub fn is_replaced(&self, partition: &PartitionClient, read: RecordMark) -> Result<bool> {
        let differs = |now: &RecordAndOffset| now.offset == read.offset && mark_of(now) != read;
        Ok(match self.fetch(USUAL_BYTES / 16, partition, read.offset)? {
            FetchAnswer::Records(records) => records.first().is_some_and(differs),
            FetchAnswer::Marker | FetchAnswer::Nothing => false,
        })
    }

    fn fetch(
        &self,
        mut bytes: i32,
        partition: &PartitionClient,
        offset: i64,
    ) -> Result<FetchAnswer> {
        let mut is_behind = false;
        for _ in 0..TRIES {
            stop_if_asked()?;
            if self.has_transactions.load(Ordering::Relaxed) {
                bytes = ONE_BATCH;
            }
            let (asked, wait) = (Instant::now(), WAIT.as_millis() as i32);
            match self.address.wait_for(partition.fetch_records(offset, 1..bytes, wait)) {
                Ok((records, _)) if !records.is_empty() => {
                    return Ok(FetchAnswer::Records(records));
                }
                Ok((_, end)) => {
                    // A broker that has not found the records yet answers when the wait is over.
                    is_behind |= end <= offset || asked.elapsed() > WAIT * 3 / 4;
                    // Brokers other than Kafka may give nothing that is larger than was asked for.
                    bytes = (4 * bytes).min(MOST_BYTES);
                }
                Err(error) if !is_about_a_marker(&error) => return Err(error),
                Err(_) if bytes == ONE_BATCH => return Ok(FetchAnswer::Marker),
                Err(_) => self.has_transactions.store(true, Ordering::Relaxed),
            }
        }
        if is_behind { Err(self.withheld(partition, offset)) } else { Ok(FetchAnswer::Nothing) }
    }

    fn withheld(&self, partition: &PartitionClient, offset: i64) -> Error {
        let (address, number) = (&self.address, partition.partition());
        Error::TryAgain(format!("{address} does not give record {offset} of partition {number}"))
    }
}

fn is_about_a_marker(error: &Error) -> bool {
    let text = error.to_string();
    text.contains("Unknown control batch record") || text.contains("Expected 1 control record")
}

pub fn mark_of(RecordAndOffset { record, offset }: &RecordAndOffset) -> RecordMark {
    let value = record.value.as_deref().unwrap_or_default();
    RecordMark::new(*offset, record.timestamp.timestamp_millis(), value)
}
