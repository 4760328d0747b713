//! Finds the leader of each partition of a topic, and sends it requests.
//!
//! A client does not follow a partition to another leader. After an error, connect anew.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use itertools::Itertools;
use kafka_protocol::error::{ParseResponseErrorCode, ResponseError};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    FetchRequest, ListOffsetsRequest, MetadataRequest, ProduceRequest, TopicName,
};
use kafka_protocol::protocol::Request;
use ranlake_base::runtime::stop_if_asked;
use ranlake_base::{Error, Result};

use crate::address::TopicAddress;
use crate::batches::{self, Fetched};
use crate::connection::{Connection, TIMEOUT};

const READ_COMMITTED: i8 = 1;
/// How long a broker may wait for records, as when it gets them from its remote storage.
const WAIT: Duration = Duration::from_millis(600);

pub struct TopicClient {
    address: TopicAddress,
    /// Differs once the topic has been deleted and created again. Brokers before Kafka 2.8 give none.
    pub topic_id: Option<String>,
    /// The `HOST:PORT` of each partition's leader, if it has one.
    leaders: BTreeMap<i32, Option<String>>,
    connections: BTreeMap<String, Connection>,
}

impl TopicClient {
    /// Asks the first of the URL's brokers that answers.
    pub fn connect(address: &TopicAddress) -> Result<Self> {
        Self::connect_through(address, [].iter())
    }

    fn connect_through<'a>(
        address: &'a TopicAddress,
        others: impl Iterator<Item = &'a String>,
    ) -> Result<Self> {
        let mut client = Self {
            address: address.clone(),
            topic_id: None,
            leaders: BTreeMap::new(),
            connections: BTreeMap::new(),
        };
        let mut failures = Vec::new();
        for broker in address.brokers.iter().chain(others).unique() {
            match client.find_leaders(broker) {
                Err(Error::TryAgain(cause)) => failures.push(cause),
                other => return other.map(|()| client),
            }
        }
        Err(Error::TryAgain(failures.join("; ")))
    }

    /// A new client, which may also ask any leader that this one knows of.
    pub fn reconnect(&self) -> Result<Self> {
        Self::connect_through(&self.address, self.leaders.values().flatten())
    }

    fn name(&self) -> TopicName {
        TopicName(self.address.topic.clone().into())
    }

    /// An error code of the broker's. Waiting mends most of them.
    fn check(&self, code: i16) -> Result<()> {
        let address = &self.address;
        match code.err() {
            None => Ok(()),
            Some(ResponseError::UnknownTopicOrPartition) => {
                Err(Error::TryAgain(format!("there is no topic {address}")))
            }
            Some(error) if error.is_retriable() || error == ResponseError::OffsetOutOfRange => {
                Err(Error::TryAgain(format!("cannot reach {address}: {error}")))
            }
            Some(error) => Err(Error::Failed(format!("{address} refuses a request: {error}"))),
        }
    }

    /// The one entry of an answer that was asked for.
    fn only<T>(&self, entries: impl IntoIterator<Item = T>) -> Result<T> {
        entries
            .into_iter()
            .next()
            .ok_or_else(|| Error::TryAgain(format!("{} gives an empty answer", self.address)))
    }

    fn call<R: Request>(
        &mut self,
        broker: &str,
        newest: i16,
        build: impl FnOnce(i16) -> R,
    ) -> Result<R::Response> {
        stop_if_asked()?;
        let connection = match self.connections.entry(broker.into()) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(none) => none.insert(Connection::open(broker)?),
        };
        connection.call(newest, build).inspect_err(|_| _ = self.connections.remove(broker))
    }

    fn call_leader<R: Request>(
        &mut self,
        partition: i32,
        newest: i16,
        request: R,
    ) -> Result<R::Response> {
        let none = || {
            Error::TryAgain(format!(
                "cannot reach {}: partition {partition} has no leader",
                self.address
            ))
        };
        let leader = self.leaders.get(&partition).cloned().flatten().ok_or_else(none)?;
        self.call(&leader, newest, |_| request)
    }

    fn find_leaders(&mut self, broker: &str) -> Result<()> {
        let request = MetadataRequest::default()
            .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(self.name()))]));
        // Before version 4, only the broker's own settings decide whether it creates the topic.
        let cluster =
            self.call(broker, 12, |version| request.with_allow_auto_topic_creation(version < 4))?;
        let topic = self.only(cluster.topics)?;
        self.check(topic.error_code)?;
        let address = |id| {
            let node = cluster.brokers.iter().find(|node| node.node_id == id)?;
            Some(if node.host.contains(':') {
                format!("[{}]:{}", node.host, node.port)
            } else {
                format!("{}:{}", node.host, node.port)
            })
        };
        self.topic_id = (!topic.topic_id.is_nil()).then(|| topic.topic_id.to_string());
        self.leaders = topic
            .partitions
            .iter()
            .map(|own| (own.partition_index, address(own.leader_id)))
            .collect();
        Ok(())
    }

    pub fn partitions(&self) -> Vec<i32> {
        self.leaders.keys().copied().collect()
    }

    /// The offsets that can be read. They end before any transaction that is still open.
    pub fn offsets(&mut self, partition: i32) -> Result<Range<i64>> {
        const EARLIEST: i64 = -2;
        const LATEST: i64 = -1;
        let mut offset = |time| {
            let wanted = ListOffsetsPartition::default()
                .with_partition_index(partition)
                .with_timestamp(time);
            let topic =
                ListOffsetsTopic::default().with_name(self.name()).with_partitions(vec![wanted]);
            let request = ListOffsetsRequest::default()
                .with_replica_id((-1).into())
                .with_isolation_level(READ_COMMITTED);
            let answer = self.call_leader(partition, 2, request.with_topics(vec![topic]))?;
            let found = self.only(answer.topics.into_iter().flat_map(|topic| topic.partitions))?;
            self.check(found.error_code).map(|()| found.offset)
        };
        Ok(offset(EARLIEST)?..offset(LATEST)?)
    }

    /// About `bytes` of committed records, and at least one batch. `from` must be within
    /// [`Self::offsets`].
    pub fn fetch(&mut self, partition: i32, from: i64, mut bytes: i32) -> Result<Fetched> {
        for _ in 0..5 {
            let wanted = FetchPartition::default()
                .with_partition(partition)
                .with_fetch_offset(from)
                .with_partition_max_bytes(bytes);
            let topic = FetchTopic::default().with_topic(self.name()).with_partitions(vec![wanted]);
            let request = FetchRequest::default()
                .with_max_wait_ms(WAIT.as_millis() as i32)
                .with_min_bytes(1)
                .with_max_bytes(bytes);
            // Version 10 is the first that may carry zstd.
            let answer = self.call_leader(
                partition,
                10,
                request.with_isolation_level(READ_COMMITTED).with_topics(vec![topic]),
            )?;
            self.check(answer.error_code)?;
            let found =
                self.only(answer.responses.into_iter().flat_map(|topic| topic.partitions))?;
            self.check(found.error_code)?;
            let aborted = found
                .aborted_transactions
                .into_iter()
                .flatten()
                .map(|own| (own.first_offset, own.producer_id.0));
            let fetched =
                batches::committed(found.records.unwrap_or_default(), from, aborted.collect());
            let fetched = fetched.map_err(|cause| {
                Error::Failed(format!(
                    "cannot decode partition {partition} of {}, {cause}",
                    self.address
                ))
            })?;
            if fetched.next > from {
                return Ok(fetched);
            }
            // Brokers other than Kafka may give nothing that is larger than was asked for.
            bytes = (4 * bytes).min(64 << 20);
        }
        Err(Error::TryAgain(format!(
            "{} does not give record {from} of partition {partition}",
            self.address
        )))
    }

    /// Sends each `(key, value)`, and waits until all replicas have it.
    pub fn produce(&mut self, partition: i32, records: Vec<(Bytes, Bytes)>) -> Result<()> {
        let batch = batches::encode(records, SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64)
            .map_err(Error::Failed)?;
        let data = PartitionProduceData::default().with_index(partition).with_records(Some(batch));
        let topic =
            TopicProduceData::default().with_name(self.name()).with_partition_data(vec![data]);
        let request =
            ProduceRequest::default().with_acks(-1).with_timeout_ms(TIMEOUT.as_millis() as i32);
        let answer = self.call_leader(partition, 7, request.with_topic_data(vec![topic]))?;
        self.check(
            self.only(answer.responses.into_iter().flat_map(|topic| topic.partition_responses))?
                .error_code,
        )
    }
}
