//! The URL of a topic.

use ranlake_base::{Error, Result};
use url::Url;

#[derive(Clone)]
pub struct TopicAddress {
    /// Each is `HOST:PORT`. Any one of them is enough to find the others.
    pub(crate) brokers: Vec<String>,
    pub topic: String,
}

impl std::fmt::Display for TopicAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "kafka://{}/{}", self.brokers.join(","), self.topic)
    }
}

impl TopicAddress {
    /// `None` if `text` is no `kafka://` URL. An error never repeats it, since it may hold a password.
    pub fn parse(text: &str) -> Option<Result<Self>> {
        let (_, rest) =
            text.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("kafka"))?;
        let broker = |text: &str| {
            let url = Url::parse(&format!("kafka://{}", text.trim()))
                .ok()
                .filter(|_| !text.contains('@'))?;
            Some(format!("{}:{}", url.host_str()?, url.port().unwrap_or(9092)))
        };
        let address = rest.split_once('/').and_then(|(brokers, topic)| {
            let topic = topic.trim_matches('/');
            let is_name =
                topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
            let brokers = brokers.split(',').map(broker).collect::<Option<_>>()?;
            (is_name && !topic.is_empty()).then(|| Self { brokers, topic: topic.into() })
        });
        let advice = "write a topic as kafka://HOST:PORT/TOPIC or kafka://HOST:PORT,HOST:PORT/TOPIC, with its login in the environment";
        Some(address.ok_or_else(|| Error::Usage(advice.into())))
    }

    /// A URL that names only the first broker, since a `Url` cannot hold more.
    pub fn first_url(&self) -> Result<Url> {
        Ok(format!("kafka://{}/{}", self.brokers[0], self.topic).parse()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_brokers_and_one_topic() {
        let address = |url| TopicAddress::parse(url).unwrap();
        assert_eq!(
            address("KAFKA://a,[::1]:1/pm/").unwrap().to_string(),
            "kafka://a:9092,[::1]:1/pm"
        );
        for url in [
            "kafka://a:9092",
            "kafka://a/pm/0",
            "kafka://user:secret@a/pm",
            "kafka://a,/pm",
            "kafka://a:b/pm",
        ] {
            assert!(matches!(address(url), Err(Error::Usage(_))), "{url}");
        }
    }
}
