//! An inbox on a Kafka topic, whose records are files, or notices of files.
//!
//! A topic is listed a portion at a time, so a large backlog costs time, but no more memory.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::try_join_all;
use ranlake_base::Result;
use ranlake_base::runtime::{lock, map_in_parallel};
use ranlake_base::verdict::Reason;
use ranlake_kafka::{Partitions, TopicAddress};
use ranlake_ledger::{AwaitedFile, TopicCursor};
use ranlake_spec::HOUR;
use ranlake_storage::REQUESTS;
use rskafka::client::partition::{OffsetAt, PartitionClient};
use rskafka::record::RecordAndOffset;

use super::backend::{InboxBackend, InboxEntry, ListRequest, Portion};
use super::delivery::{Delivery, DeliveryBytes, Handle, OpenOutcome};
use super::fetch::{Fetched, Fetcher, mark_of};
use super::fetch_from::FetchFrom;
use super::notice;

/// How long to wait for a file after its notice.
const LONGEST_WAIT: i64 = HOUR;
/// With this many files awaited no further record is read, since every step stores the whole list.
const MOST_AWAITED: usize = 10_000;
/// A connection is renewed at this age, to find any partitions that the topic has gained.
const CONNECTION_AGE: Duration = Duration::from_secs(300);

pub struct Topic {
    address: TopicAddress,
    fetcher: Fetcher,
    fetch_from: Arc<FetchFrom>,
    connection: Mutex<Option<(Instant, Arc<Partitions>)>>,
    /// The files of the last portion, or of the last fetch, by partition and offset.
    held: Mutex<HashMap<(i32, i64), Bytes>>,
}

impl Topic {
    pub fn new(address: TopicAddress, fetch_from: Arc<FetchFrom>) -> Self {
        let fetcher = Fetcher::new(address.clone());
        Self { address, fetcher, fetch_from, connection: Mutex::default(), held: Mutex::default() }
    }

    fn partitions(&self) -> Result<Arc<Partitions>> {
        let mut connection = lock(&self.connection);
        match connection.as_ref().filter(|(since, _)| since.elapsed() < CONNECTION_AGE) {
            Some((_, partitions)) => Ok(partitions.clone()),
            None => {
                Ok(connection.insert((Instant::now(), Arc::new(self.address.connect()?))).1.clone())
            }
        }
    }

    fn offsets(&self, partitions: &Partitions, at: OffsetAt) -> Result<Vec<i64>> {
        self.address
            .wait_for(try_join_all(partitions.values().map(|partition| partition.get_offset(at))))
    }

    fn read_portion(
        &self,
        request: &ListRequest,
        visit: &mut dyn FnMut(InboxEntry),
    ) -> Result<Portion> {
        let is_newly_connected = lock(&self.connection).is_none();
        let partitions = self.partitions()?;
        let (firsts, ends) = (
            self.offsets(&partitions, OffsetAt::Earliest)?,
            self.offsets(&partitions, OffsetAt::Latest)?,
        );
        let mut reader = PortionReader {
            topic: self,
            request,
            visit,
            is_newly_connected,
            cursor: request.cursor.clone(),
            bytes: 0,
            files: 0,
        };
        for (partition, &first, &end) in itertools::izip!(partitions.values(), &firsts, &ends) {
            reader.start_within(partition, first..end)?;
        }
        lock(&self.held).clear();

        // Fetch from each partition in turn, so that none waits for the backlog of another.
        let mut turns: Vec<_> = partitions.iter().zip(&ends).collect();
        fastrand::shuffle(&mut turns);
        let mut turns = VecDeque::from(turns);
        while let Some(turn @ ((&number, partition), &end)) =
            turns.pop_front().filter(|_| !reader.is_full())
        {
            let next = reader.cursor.offsets[&number];
            if next >= end {
                continue;
            }
            reader.take_all(number, self.fetcher.fetch_next(partition, next..end)?);
            turns.push_back(turn);
        }
        reader.look_for_files()?;
        let behind = partitions
            .keys()
            .zip(&ends)
            .map(|(number, end)| (end - reader.cursor.offsets[number]).max(0));
        Ok(Portion { lag: behind.sum::<i64>() as u64, cursor: reader.cursor })
    }
}

impl InboxBackend for Topic {
    fn list(
        &self,
        request: &ListRequest,
        visit: &mut dyn FnMut(InboxEntry),
    ) -> Result<Option<Portion>> {
        self.read_portion(request, visit).map(Some).inspect_err(|_| *lock(&self.connection) = None)
    }

    fn find(&self, _: &str) -> Result<Option<Delivery>> {
        Ok(None)
    }

    fn open(&self, delivery: &Delivery) -> Result<OpenOutcome> {
        let (number, offset) = match &delivery.handle {
            Handle::Record { partition, offset } => (*partition, *offset),
            Handle::Announced { place, file, .. } => {
                return self.fetch_from.open(delivery, *place, file);
            }
            Handle::Fault(reason, detail) => {
                return Ok(OpenOutcome::Faulty(*reason, detail.clone()));
            }
            _ => return Err(delivery.wrong_backend()),
        };
        let mut held = lock(&self.held);
        if !held.contains_key(&(number, offset)) {
            let partitions = self.partitions()?;
            let Some(partition) = partitions.get(&number) else { return Ok(OpenOutcome::Changed) };
            if offset < self.address.wait_for(partition.get_offset(OffsetAt::Earliest))? {
                return Ok(OpenOutcome::Changed);
            }
            held.retain(|(other, _), _| *other != number);
            let records = self.fetcher.fetch_again(partition, offset)?.into_iter();
            held.extend(
                records.filter_map(|own| Some(((number, own.offset), own.record.value?.into()))),
            );
        }
        Ok(held.get(&(number, offset)).map_or(OpenOutcome::Changed, |bytes| {
            OpenOutcome::Open(DeliveryBytes::InMemory(bytes.clone()))
        }))
    }
}

/// Reads one portion of a topic.
struct PortionReader<'a> {
    topic: &'a Topic,
    request: &'a ListRequest<'a>,
    visit: &'a mut dyn FnMut(InboxEntry),
    is_newly_connected: bool,
    cursor: TopicCursor,
    bytes: usize,
    files: usize,
}

impl PortionReader<'_> {
    fn is_full(&self) -> bool {
        self.bytes >= self.request.most_bytes
            || self.files >= self.request.most_files
            || self.cursor.waiting.len() >= MOST_AWAITED
    }

    fn report(&mut self, name: String, modified: i64, reason: Reason, detail: String) {
        (self.visit)(InboxEntry::File(Delivery::new(
            name,
            0,
            modified,
            Handle::Fault(reason, detail),
        )));
    }

    /// Reports that the cursor jumps from offset `from` to `to`, so that records may be lost.
    fn report_loss(&mut self, partition: i32, from: i64, to: i64, detail: &str) {
        let name = format!("{}/{partition}/{from}", self.topic.address.topic);
        self.report(name, to, Reason::LostRecords, format!("partition {partition}: {detail}"));
    }

    /// Moves the cursor to the partition's first record if its next record has expired, or the
    /// topic was made anew. Either is reported as a loss.
    fn start_within(&mut self, partition: &PartitionClient, has: Range<i64>) -> Result<()> {
        let (number, Range { start: first, end }) = (partition.partition(), has);
        let next = *self.cursor.offsets.entry(number).or_insert(first);
        // Checking the mark fetches its whole batch again, since a broker gives no less. A
        // connection outlives a topic that is made anew, so an earlier check proves nothing.
        // `watch` lists all the time, and skips the check while there is nothing to read.
        let is_due = next < end || self.is_newly_connected;
        let is_replaced = match self.cursor.marks.get(&number) {
            _ if next > end => true,
            Some(&read) if (first..end).contains(&read.offset) && is_due => {
                self.topic.fetcher.is_replaced(partition, read)?
            }
            _ => false,
        };
        let detail = if is_replaced {
            format!("it was read up to {next}, and has been made anew; all that it has is read")
        } else if next < first {
            format!("the records {next} to {} expired before they were read", first - 1)
        } else {
            return Ok(());
        };
        self.report_loss(number, next, first, &detail);
        self.cursor.offsets.insert(number, first);
        self.cursor.marks.remove(&number);
        Ok(())
    }

    fn take_all(&mut self, partition: i32, Fetched { missing, records, next }: Fetched) {
        if !missing.is_empty() {
            let (first, last) = (missing.start, missing.end - 1);
            let detail = format!(
                "the broker gives nothing for the records {first} to {last}; compaction may have removed them"
            );
            self.report_loss(partition, missing.start, missing.end, &detail);
        }
        self.cursor.marks.extend(records.last().map(|last| (partition, mark_of(last))));
        self.cursor.offsets.insert(partition, next);
        records.into_iter().for_each(|record| self.take(partition, record));
    }

    fn take(&mut self, partition: i32, RecordAndOffset { record, offset }: RecordAndOffset) {
        let Some(value) = record.value else { return };
        // Kafka's times are milliseconds, so the offset tells apart the records of one millisecond.
        let modified = record.timestamp.timestamp_micros() + offset % 1000;
        self.files += 1;
        if let Some(key) = record.key.filter(|key| !key.is_empty() && !notice::is_notice(&value)) {
            let (name, size) = (String::from_utf8_lossy(&key).into(), value.len());
            lock(&self.topic.held).insert((partition, offset), value.into());
            self.bytes += size;
            return (self.visit)(InboxEntry::File(Delivery::new(
                name,
                size as u64,
                modified,
                Handle::Record { partition, offset },
            )));
        }
        let own_name = format!("{}/{partition}/{offset}", self.topic.address.topic);
        let announced = notice::read(&value).unwrap_or_else(|problem| {
            self.report(own_name, modified, Reason::BadNotice, problem.into());
            Vec::new()
        });
        for notice::AnnouncedFile { location, size } in announced {
            if self.topic.fetch_from.locate(&location).is_some() {
                self.cursor
                    .waiting
                    .entry(location)
                    .or_insert(AwaitedFile { since: self.request.now, size })
                    .size = size;
            } else {
                self.report(location, modified, Reason::BadNotice, NOT_ALLOWED.into());
            }
        }
    }

    /// Visits the awaited files that are there in full. The others are awaited for a while longer.
    fn look_for_files(&mut self) -> Result<()> {
        let (fetch_from, waiting) =
            (&self.topic.fetch_from, std::mem::take(&mut self.cursor.waiting));
        let find = |location: &String| match fetch_from.locate(location) {
            Some((place, path)) => fetch_from.find(location, place, &path),
            None => Ok(None),
        };
        let found = map_in_parallel(REQUESTS, waiting.keys().collect(), find)?;
        for ((location, awaited), found) in waiting.into_iter().zip(found) {
            let is_overdue = self.request.now - awaited.since > LONGEST_WAIT;
            match found {
                Some(file) if Some(file.size) >= awaited.size || is_overdue => {
                    (self.visit)(InboxEntry::File(file))
                }
                None if is_overdue => {
                    let detail = "its file has not come within an hour of its notice".into();
                    self.report(location, awaited.since, Reason::BadNotice, detail);
                }
                _ => _ = self.cursor.waiting.insert(location, awaited),
            }
        }
        Ok(())
    }
}

const NOT_ALLOWED: &str = "a notice names this file, which is below no --fetch-from URL";
