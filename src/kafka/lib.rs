//! Connects to a Kafka topic, for inboxes to read and for alerts to go to.
//!
//! **In:** a `kafka://HOST:PORT/TOPIC` URL, and the `RANLAKE_KAFKA_*` variables for TLS and SASL.
//! **Out:** a client for each partition, from [`TopicAddress::connect`]. Run each request through
//! [`TopicAddress::wait_for`], which sets a time limit and tells whether a failure is temporary.
//!
//! This crate must not know what records hold, or how far a topic has been read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ranlake_base::runtime::block_on;
use ranlake_base::{Error, Result};
use rskafka::BackoffConfig;
use rskafka::client::partition::{PartitionClient, UnknownTopicHandling};
use rskafka::client::{ClientBuilder, Credentials, SaslConfig};
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct TopicAddress {
    broker: String,
    pub topic: String,
}

pub type Partitions = BTreeMap<i32, PartitionClient>;

impl std::fmt::Display for TopicAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "kafka://{}/{}", self.broker, self.topic)
    }
}

impl TopicAddress {
    pub fn from_url(url: &Url) -> Result<Self> {
        let topic = url.path().trim_matches('/');
        match url
            .host_str()
            .filter(|_| !topic.is_empty() && !topic.contains('/') && url.password().is_none())
        {
            Some(host) => Ok(Self {
                broker: format!("{host}:{}", url.port().unwrap_or(9092)),
                topic: topic.into(),
            }),
            None => Err(Error::Usage(
                "write a topic as kafka://HOST:PORT/TOPIC, with its login in the environment"
                    .into(),
            )),
        }
    }

    pub fn connect(&self) -> Result<Partitions> {
        // Without a deadline, rskafka would retry for ever.
        let deadline = Some(Duration::from_secs(3));
        let mut builder = ClientBuilder::new(vec![self.broker.clone()])
            .client_id("ranlake")
            .backoff_config(BackoffConfig { deadline, ..BackoffConfig::default() });
        if let Some(tls) = tls()? {
            builder = builder.tls_config(tls);
        }
        if let Some(sasl) = sasl()? {
            builder = builder.sasl_config(sasl);
        }
        let client = self.wait_for(builder.build())?;
        let topic =
            self.wait_for(client.list_topics())?.into_iter().find(|topic| topic.name == self.topic);
        let topic = topic.ok_or_else(|| Error::TryAgain(format!("there is no topic {self}")))?;
        let open = |number| {
            let partition =
                client.partition_client(&self.topic, number, UnknownTopicHandling::Error);
            Ok((number, self.wait_for(partition)?))
        };
        topic.partitions.into_iter().map(open).collect()
    }

    pub fn wait_for<T>(
        &self,
        request: impl Future<Output = Result<T, rskafka::client::error::Error>>,
    ) -> Result<T> {
        let answer = block_on(async { tokio::time::timeout(TIMEOUT, request).await });
        let answer = answer.map_err(|_| self.failure("it does not answer"))?;
        answer.map_err(|error| self.failure(&error.to_string()))
    }

    /// Tells a temporary failure from a wrong login or certificate, which waiting does not mend.
    /// rskafka shows the difference only in its message.
    fn failure(&self, cause: &str) -> Error {
        let is_refused =
            cause.contains("Sasl handshake failed") && !cause.contains("Request error");
        let advice = if is_refused {
            "check RANLAKE_KAFKA_SASL, RANLAKE_KAFKA_USER and RANLAKE_KAFKA_PASSWORD"
        } else if cause.contains("invalid peer certificate") {
            "name the certificate that signed the broker's in SSL_CERT_FILE"
        } else {
            return Error::TryAgain(format!("cannot reach {self}: {cause}"));
        };
        Error::Failed(format!("cannot connect to {self}: {cause}; {advice}"))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(format!("RANLAKE_KAFKA_{name}")).ok().filter(|value| !value.is_empty())
}

/// The TLS settings, if TLS is on. They trust the system's certificates, or those in
/// `SSL_CERT_FILE`.
fn tls() -> Result<Option<Arc<rustls::ClientConfig>>> {
    match variable("TLS").map(|value| value.to_lowercase()).as_deref() {
        None | Some("false" | "0") => return Ok(None),
        Some("true" | "1") => {}
        Some(_) => return Err(Error::Usage("RANLAKE_KAFKA_TLS is true or false".into())),
    }
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    #[expect(
        deprecated,
        reason = "the build has two providers, and its other connections use this one"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = rustls::ClientConfig::builder_with_provider(provider);
    let builder = builder
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::Failed(error.to_string()))?;
    Ok(Some(Arc::new(builder.with_root_certificates(roots).with_no_client_auth())))
}

fn sasl() -> Result<Option<SaslConfig>> {
    let Some(mechanism) = variable("SASL") else { return Ok(None) };
    let login = variable("USER")
        .zip(variable("PASSWORD"))
        .map(|(user, password)| Credentials::new(user, password));
    Ok(Some(match (mechanism.to_lowercase().as_str(), login) {
        ("plain", Some(login)) => SaslConfig::Plain(login),
        ("scram-sha-256", Some(login)) => SaslConfig::ScramSha256(login),
        ("scram-sha-512", Some(login)) => SaslConfig::ScramSha512(login),
        _ => {
            return Err(Error::Usage(
                "RANLAKE_KAFKA_SASL is plain, scram-sha-256 or scram-sha-512, and needs RANLAKE_KAFKA_USER and RANLAKE_KAFKA_PASSWORD".into(),
            ));
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(url: &str) -> Result<TopicAddress> {
        TopicAddress::from_url(&url.parse().unwrap())
    }

    #[test]
    fn a_url_names_one_broker_and_one_topic() {
        assert_eq!(address("kafka://broker/pm/").unwrap().to_string(), "kafka://broker:9092/pm");
        for url in ["kafka://broker:9092", "kafka://broker/pm/0", "kafka://user:secret@broker/pm"] {
            assert!(matches!(address(url), Err(Error::Usage(_))), "{url}");
        }
    }

    #[test]
    fn only_a_failure_that_waiting_can_mend_is_tried_again() {
        let topic = address("kafka://broker/pm").unwrap();
        for (cause, is_temporary) in [
            ("Connection refused", true),
            ("Sasl handshake failed: Request error: connection reset", true),
            ("Sasl handshake failed: API error", false),
            ("invalid peer certificate: UnknownIssuer", false),
        ] {
            assert_eq!(matches!(topic.failure(cause), Error::TryAgain(_)), is_temporary, "{cause}");
        }
    }
}
