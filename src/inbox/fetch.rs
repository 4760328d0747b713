//! Fetches a partition's records, so that none is passed over and none holds up those after it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rskafka::client::partition::PartitionClient;
use rskafka::record::RecordAndOffset;

use super::cursor::Mark;
use crate::error::{Error, Result};
use crate::kafka::Address;
use crate::runtime::stop_if_asked;

const USUAL_BYTES: i32 = 4 << 20;
const MOST_BYTES: i32 = 64 << 20;
/// Kafka gives one batch, however little is asked for.
const ONE_BATCH: i32 = 2;
/// Less than the 500 ms that a broker by default waits for its own remote storage.
const WAIT: Duration = Duration::from_millis(400);
const TRIES: usize = 5;

pub struct Fetcher {
    address: Address,
    /// rskafka fails on an answer that has a transaction's marker anywhere in it. Such a topic is
    /// fetched a batch at a time, so that the failure tells where the marker is.
    has_transactions: AtomicBool,
}

impl Fetcher {
    pub fn new(address: Address) -> Self {
        Self { address, has_transactions: AtomicBool::new(false) }
    }

    /// From `offset` on, which is before the partition's end. If there are none, that offset has none.
    pub fn records(
        &self,
        partition: &PartitionClient,
        offset: i64,
    ) -> Result<Vec<RecordAndOffset>> {
        self.up_to(USUAL_BYTES, partition, offset)
    }

    /// Whether another record is now in the place of the one that was read. One that was compacted
    /// away tells nothing.
    pub fn is_replaced(&self, partition: &PartitionClient, read: Mark) -> Result<bool> {
        let records = self.up_to(USUAL_BYTES / 16, partition, read.offset)?;
        Ok(records.first().is_some_and(|now| now.offset == read.offset && Mark::of(now) != read))
    }

    fn up_to(
        &self,
        mut bytes: i32,
        partition: &PartitionClient,
        offset: i64,
    ) -> Result<Vec<RecordAndOffset>> {
        for _ in 0..TRIES {
            stop_if_asked()?;
            if self.has_transactions.load(Ordering::Relaxed) {
                bytes = ONE_BATCH;
            }
            let (asked, wait) = (Instant::now(), WAIT.as_millis() as i32);
            match self.address.wait_for(partition.fetch_records(offset, 1..bytes, wait)) {
                Ok((records, _)) if !records.is_empty() => return Ok(records),
                // A broker answers at once with a batch that compaction has emptied. One that has
                // not found the records answers when the wait is over.
                Ok((none, end)) if offset < end && asked.elapsed() < WAIT * 3 / 4 => {
                    return Ok(none);
                }
                // Brokers other than Kafka may give nothing that is larger than was asked for.
                Ok(_) => bytes = (4 * bytes).min(MOST_BYTES),
                Err(error) if !is_about_a_marker(&error) => return Err(error),
                Err(_) if bytes == ONE_BATCH => return Ok(Vec::new()),
                Err(_) => self.has_transactions.store(true, Ordering::Relaxed),
            }
        }
        let (address, number) = (&self.address, partition.partition());
        Err(Error::TryAgain(format!(
            "{address} does not give record {offset} of partition {number}"
        )))
    }
}

fn is_about_a_marker(error: &Error) -> bool {
    let text = error.to_string();
    text.contains("Unknown control batch record") || text.contains("Expected 1 control record")
}
