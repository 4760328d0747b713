//! An inbox on a Kafka topic, whose records are files, or notices of files.
//!
//! A topic is listed a portion at a time, so a large backlog costs time, but no more memory.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use ranlake_base::runtime::{lock, map_in_parallel};
use ranlake_base::verdict::Reason;
use ranlake_base::{Error, Result};
use ranlake_kafka::{Fetched, Record, TopicAddress, TopicClient};
use ranlake_ledger::{AwaitedFile, RecordMark, TopicCursor};
use ranlake_spec::HOUR;
use ranlake_storage::REQUESTS;

use super::backend::{InboxBackend, InboxEntry, ListRequest, Portion};
use super::delivery::{Delivery, DeliveryBytes, Handle, OpenOutcome};
use super::fetch_from::FetchFrom;
use super::notice;

/// How long to wait for a file after its notice.
const LONGEST_WAIT: i64 = HOUR;
/// With this many files awaited no further record is read, since every step stores the whole list.
const MOST_AWAITED: usize = 10_000;
/// A connection is renewed at this age, to find any partitions that the topic has gained.
const CONNECTION_AGE: Duration = Duration::from_secs(300);
const FETCH_BYTES: i32 = 4 << 20;

pub struct Topic {
    address: TopicAddress,
    fetch_from: Arc<FetchFrom>,
    /// With the time until which it may be used.
    client: Mutex<Option<(Instant, TopicClient)>>,
    /// The files of the last portion, or of the last fetch, by partition and offset.
    held: Mutex<HashMap<(i32, i64), Bytes>>,
}

impl Topic {
    pub fn new(address: TopicAddress, fetch_from: Arc<FetchFrom>) -> Self {
        Self { address, fetch_from, client: Mutex::default(), held: Mutex::default() }
    }

    /// `work` is also told whether the client is new. After an error, the next call connects anew,
    /// and so finds any new leader.
    fn with_client<T>(&self, work: impl FnOnce(&mut TopicClient, bool) -> Result<T>) -> Result<T> {
        let mut slot = lock(&self.client);
        let is_new = slot.as_ref().is_none_or(|(until, _)| Instant::now() >= *until);
        let (until, client) = match &mut *slot {
            Some(known) if !is_new => known,
            old => {
                let client = old
                    .as_ref()
                    .map_or_else(|| TopicClient::connect(&self.address), |old| old.1.reconnect())?;
                old.insert((Instant::now() + CONNECTION_AGE, client))
            }
        };
        work(client, is_new).inspect_err(|_| *until = Instant::now())
    }
}

impl InboxBackend for Topic {
    fn list(
        &self,
        request: &ListRequest,
        visit: &mut dyn FnMut(InboxEntry),
    ) -> Result<Option<Portion>> {
        let mut reader = PortionReader {
            topic: self,
            request,
            visit,
            cursor: request.cursor.clone(),
            bytes: 0,
            files: 0,
        };
        lock(&self.held).clear();
        let lag = self.with_client(|client, is_new| reader.read(client, is_new))?;
        let outage = reader.look_for_files()?;
        Ok(Some(Portion { cursor: reader.cursor, lag, outage }))
    }

    fn find(&self, _: &str) -> Result<Option<Delivery>> {
        Ok(None)
    }

    fn open(&self, delivery: &Delivery) -> Result<OpenOutcome> {
        let place @ (partition, offset) = match &delivery.handle {
            Handle::Record { partition, offset } => (*partition, *offset),
            Handle::Announced { place, file, .. } => {
                return self.fetch_from.open(delivery, *place, file);
            }
            Handle::Fault(reason, detail) => {
                return Ok(OpenOutcome::Faulty(*reason, detail.clone()));
            }
            _ => return Err(delivery.wrong_backend()),
        };
        let known = lock(&self.held).get(&place).cloned();
        let fetch = |client: &mut TopicClient, _| {
            if !lock(&self.held).contains_key(&place)
                && client.offsets(partition)?.contains(&offset)
            {
                let records = client.fetch(partition, offset, FETCH_BYTES)?.records.into_iter();
                let mut held = lock(&self.held);
                held.retain(|(other, _), _| *other != partition);
                held.extend(records.filter_map(|own| Some(((partition, own.offset), own.value?))));
            }
            Ok(lock(&self.held).get(&place).cloned())
        };
        let bytes = if known.is_some() { known } else { self.with_client(fetch)? };
        Ok(bytes.map_or(OpenOutcome::Changed, |bytes| {
            OpenOutcome::Open(DeliveryBytes::InMemory(bytes))
        }))
    }
}

fn mark_of(record: &Record, before: Option<&RecordMark>) -> RecordMark {
    RecordMark::new(
        record.offset,
        record.millis,
        record.value.as_deref().unwrap_or_default(),
        before,
    )
}

/// Reads one portion of a topic.
struct PortionReader<'a> {
    topic: &'a Topic,
    request: &'a ListRequest<'a>,
    visit: &'a mut dyn FnMut(InboxEntry),
    cursor: TopicCursor,
    bytes: usize,
    files: usize,
}

impl PortionReader<'_> {
    /// Returns how many records are left after the portion.
    fn read(&mut self, client: &mut TopicClient, is_newly_connected: bool) -> Result<u64> {
        let is_other_topic = self
            .cursor
            .topic_id
            .as_ref()
            .zip(client.topic_id.as_ref())
            .is_some_and(|(old, new)| old != new);
        self.cursor.topic_id.clone_from(&client.topic_id);
        let mut ends = Vec::new();
        for partition in client.partitions() {
            let has = client.offsets(partition)?;
            let next = self.cursor.offsets.get(&partition).copied().filter(|&next| next > 0);
            // Checking the mark fetches its whole batch again, since a broker gives no less. A
            // connection outlives a topic that is made anew, so an earlier check proves nothing.
            // `watch` lists all the time, and skips the check while there is nothing to read.
            let mark = self.cursor.marks.get(&partition).filter(|mark| has.contains(&mark.offset));
            let is_replaced = match (next, mark) {
                (Some(next), _) if is_other_topic || next > has.end => true,
                (Some(next), Some(mark)) if next < has.end || is_newly_connected => {
                    let now = client.fetch(partition, mark.offset, FETCH_BYTES / 16)?;
                    let is_same = now
                        .records
                        .first()
                        .is_some_and(|own| mark_of(own, None).is_of_same_record(mark));
                    !is_same && !now.removed.contains(mark.offset)
                }
                _ => false,
            };
            self.start_within(partition, has.start, is_replaced);
            ends.push((partition, has.end));
        }

        // Fetch from each partition in turn, so that none waits for the backlog of another.
        fastrand::shuffle(&mut ends);
        let mut turns = VecDeque::from(ends.clone());
        while let Some(turn @ (partition, end)) = turns.pop_front().filter(|_| !self.is_full()) {
            let next = self.cursor.offsets[&partition];
            if next < end {
                self.take_all(partition, client.fetch(partition, next, FETCH_BYTES)?);
                turns.push_back(turn);
            }
        }
        Ok(ends
            .iter()
            .map(|(partition, end)| (end - self.cursor.offsets[partition]).max(0) as u64)
            .sum())
    }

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
    fn start_within(&mut self, number: i32, first: i64, is_replaced: bool) {
        let next = *self.cursor.offsets.entry(number).or_insert(first);
        let detail = if is_replaced {
            format!("it was read up to {next}, and has been made anew; all that it has is read")
        } else if next < first {
            format!("the records {next} to {} expired before they were read", first - 1)
        } else {
            return;
        };
        self.report_loss(number, next, first, &detail);
        self.cursor.offsets.insert(number, first);
        self.cursor.marks.remove(&number);
    }

    fn take_all(&mut self, partition: i32, Fetched { removed, records, next }: Fetched) {
        if let Some((first, last)) = removed.ranges().next().zip(removed.ranges().last()) {
            let (count, first, last) = (removed.count(), *first.start(), *last.end());
            let detail = format!(
                "compaction removed {count} of the records {first} to {last} before they were read"
            );
            self.report_loss(partition, first, last + 1, &detail);
        }
        self.cursor.offsets.insert(partition, next);
        records.into_iter().for_each(|record| self.take(partition, record));
    }

    fn take(&mut self, partition: i32, record: Record) {
        let mark = mark_of(&record, self.cursor.marks.get(&partition));
        self.cursor.marks.insert(partition, mark);
        let (Some(value), offset, modified) = (record.value, record.offset, mark.modified()) else {
            return;
        };
        self.files += 1;
        if let Some(key) = record.key.filter(|key| !key.is_empty() && !notice::is_notice(&value)) {
            let (name, size) = (String::from_utf8_lossy(&key).into(), value.len());
            lock(&self.topic.held).insert((partition, offset), value);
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
    /// Returns the error of a server that could not be asked.
    fn look_for_files(&mut self) -> Result<Option<Error>> {
        let (fetch_from, waiting) =
            (&self.topic.fetch_from, std::mem::take(&mut self.cursor.waiting));
        let find = |location: &String| match fetch_from.locate(location) {
            Some((place, path)) => fetch_from.find(location, place, &path),
            None => Ok(None),
        };
        let (found, mut outage) =
            (map_in_parallel(REQUESTS, waiting.keys().collect(), |own| Ok(find(own)))?, None);
        for ((location, awaited), found) in waiting.into_iter().zip(found) {
            let is_overdue = self.request.now - awaited.since > LONGEST_WAIT;
            match found {
                Ok(Some(file)) if Some(file.size) >= awaited.size || is_overdue => {
                    (self.visit)(InboxEntry::File(file))
                }
                Ok(None) if is_overdue => {
                    let detail = "its file has not come within an hour of its notice".into();
                    self.report(location, awaited.since, Reason::BadNotice, detail);
                }
                absent => {
                    outage = outage.or(absent.err());
                    self.cursor.waiting.insert(location, awaited);
                }
            }
        }
        Ok(outage)
    }
}

const NOT_ALLOWED: &str = "a notice names this file, which is below no --fetch-from URL";
