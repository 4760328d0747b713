//! Reads and writes one Kafka topic, for inboxes and for alerts.
//!
//! **In:** a `kafka://HOST:PORT,HOST:PORT/TOPIC` URL, and the `RANLAKE_KAFKA_*` variables for TLS and
//! SASL. **Out:** a [`TopicClient`], which gives a partition's offsets and its committed records.
//!
//! This crate must not know what records hold, or how far a topic has been read.
//!
//! `kafka-protocol` encodes the messages, and this crate has only the few exchanges that a reader
//! without a consumer group needs. librdkafka would add a C build and OpenSSL to every machine that
//! builds ranlake, and rskafka hides which transactions were aborted.
//!
//! | Module | Holds |
//! |---|---|
//! | `address` | The URL |
//! | `security` | The settings for TLS and SASL |
//! | `connection` | Requests to one broker |
//! | `batches` | Which records of an answer count |
//! | `client` | The topic's partitions, and the requests to their leaders |

mod address;
mod batches;
mod security;

mod connection;

mod client;

pub use address::TopicAddress;
pub use batches::{Fetched, Record};
pub use client::TopicClient;
