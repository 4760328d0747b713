//! Sends episodes to webhooks, Kafka topics and Alertmanagers, at least once for each change.
//!
//! A notice is stored in the receiver's [`Outbox`] before it is sent, and is removed once the
//! receiver has accepted it.

use std::time::Duration;

use itertools::Itertools;
use ranlake_base::runtime::block_on;
use ranlake_base::{Result, parse_server_url};
use ranlake_kafka::{TopicAddress, TopicClient};
use ranlake_lake::Snapshot;
use ranlake_spec::{SECOND, hash};
use serde_json::Value;
use url::Url;

use super::episodes::Episode;
use super::messages;
use super::outbox::Outbox;

/// A destination for alerts.
pub struct Receiver {
    url: Url,
    kind: ReceiverKind,
    /// When this process last sent an Alertmanager all the episodes that are firing.
    reminded: Option<i64>,
    /// When a delivery last failed. The next try waits a few seconds, so that time-outs do not slow
    /// every step.
    failed: Option<i64>,
}

enum ReceiverKind {
    Webhook,
    Alertmanager,
    Topic(TopicAddress),
}

const BATCH: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(10);

impl Receiver {
    pub fn webhook(text: &str) -> Result<Self> {
        let (url, kind) = match TopicAddress::parse(text).transpose()? {
            // The URL names the outbox, so it stays as it was written where it can.
            Some(topic) => {
                (Url::parse(text).or_else(|_| topic.first_url())?, ReceiverKind::Topic(topic))
            }
            None => (
                parse_server_url(text, "the URL for alerts", &["http", "https", "kafka"])?,
                ReceiverKind::Webhook,
            ),
        };
        Ok(Self { url, kind, reminded: None, failed: None })
    }

    pub fn alertmanager(text: &str) -> Result<Self> {
        let mut url = parse_server_url(text, "the URL for alerts", &["http", "https"])?;
        let base = url.path().trim_end_matches('/').trim_end_matches("/api/v2/alerts");
        url.set_path(&format!("{base}/api/v2/alerts"));
        Ok(Self { url, kind: ReceiverKind::Alertmanager, reminded: None, failed: None })
    }

    /// Sends the notices that are due. Only a failure of the lake is an error: a receiver that is
    /// down gets its notices later.
    pub(crate) fn announce(&mut self, snapshot: &Snapshot, now: i64) -> Result<()> {
        // A URL often holds a secret, so the lake gets only its hash, and the log only its host.
        let path = format!("_steps/announced/{}", hash(self.url.as_str().as_bytes()));
        let save =
            |outbox: &Outbox| snapshot.storage.put(&path, serde_json::to_vec(outbox)?.into());
        let mut outbox = match snapshot.storage.get(&path)? {
            Some(bytes) => serde_json::from_slice(&bytes).unwrap_or_else(|_| {
                tracing::warn!(
                    "{path} is damaged, so the receiver is told of all recent episodes again"
                );
                Outbox::default()
            }),
            None => Outbox::default(),
        };
        if outbox.update(snapshot, now)? {
            save(&outbox)?;
        }
        if self.failed.is_some_and(|failed| now - failed < 5 * SECOND) {
            return Ok(());
        }
        let reminds = matches!(self.kind, ReceiverKind::Alertmanager)
            && self.reminded.is_none_or(|reminded| now - reminded > 60 * SECOND);
        for episodes in outbox.due(reminds).chunks(BATCH) {
            let delivered = match &self.kind {
                ReceiverKind::Webhook => self.post(&messages::for_webhook(episodes)),
                ReceiverKind::Alertmanager => {
                    self.post(&messages::for_alertmanager(episodes, &outbox, now))
                }
                ReceiverKind::Topic(topic) => {
                    produce(topic, episodes).map_err(|error| error.to_string())
                }
            };
            if let Err(cause) = delivered {
                let host = self.url.host_str().unwrap_or_default();
                tracing::warn!("cannot deliver alerts to {host}, and will try again: {cause}");
                self.failed = Some(now);
                return Ok(());
            }
            if outbox.mark_delivered(episodes) {
                save(&outbox)?;
            }
        }
        if reminds {
            self.reminded = Some(now);
        }
        Ok(())
    }

    fn post(&self, message: &Value) -> Result<(), String> {
        let post = async {
            // Following a redirect would turn the POST into a GET, which would seem to succeed.
            let client = reqwest::Client::builder()
                .timeout(TIMEOUT)
                .redirect(reqwest::redirect::Policy::none())
                .build()?;
            let request = client.post(self.url.clone()).header("content-type", "application/json");
            request.body(message.to_string()).send().await
        };
        let status = block_on(post).map_err(|error| root_cause(&error.without_url()))?.status();
        if status.is_success() { Ok(()) } else { Err(format!("it answers {status}")) }
    }
}

/// Sends one record for each episode. The records of one `alert_id` always go to the same
/// partition, and so keep their order.
fn produce(topic: &TopicAddress, episodes: &[Episode]) -> Result<()> {
    let mut client = TopicClient::connect(topic)?;
    let partitions = client.partitions().len().max(1) as u64;
    let record = |episode: &Episode| {
        let partition = twox_hash::XxHash3_64::oneshot(episode.alert_id.as_bytes()) % partitions;
        (
            partition as i32,
            (episode.alert_id.clone().into(), messages::notice(episode).to_string().into()),
        )
    };
    let mut by_partition = episodes.iter().map(record).into_group_map().into_iter();
    by_partition.try_for_each(|(partition, records)| client.produce(partition, records))
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
