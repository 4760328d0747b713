//! Parses the inboxes of the command line, and makes a backend for each.

use std::collections::HashMap;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use ranlake_base::{Error, Result, parse_server_url};
use ranlake_kafka::TopicAddress;
use ranlake_storage::Storage;
use serde::{Deserialize, Serialize};
use url::Url;

use super::backend::InboxBackend;
use super::bucket::CloudBucket;
use super::fetch_from::{FetchFrom, Place};
use super::folder::LocalFolder;
use super::sftp::Sftp;
use super::ssh::{Login, SshServer};
use super::topic::Topic;

type Backend = Arc<dyn InboxBackend>;

/// Where deliveries come from. It holds no secret, and can be sent to another machine.
#[derive(Clone, Serialize, Deserialize)]
pub struct Locations {
    /// The name and URL of each inbox. One of the names may be empty.
    inboxes: Vec<(String, String)>,
    fetch_from: Vec<Url>,
}

impl Locations {
    /// Each of `inboxes` is `URL` or `NAME=URL`.
    pub fn parse(inboxes: &[String], fetch_from: &[String]) -> Result<Self> {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        let mut named: Vec<(String, String)> = Vec::new();
        for text in inboxes {
            let split = text
                .split_once('=')
                .filter(|(name, _)| is_name(name) && !std::path::Path::new(text).exists());
            let (name, location) = split.unwrap_or(("", text));
            if named.iter().any(|(other, _)| other == name) {
                return Err(Error::Usage(
                    "two inboxes have one name; give each its own, as in --inbox north=URL".into(),
                ));
            }
            let url = match TopicAddress::parse(location) {
                Some(topic) => topic?.to_string(),
                None => url_of(location)?.into(),
            };
            named.push((name.into(), url));
        }
        Ok(Self {
            inboxes: named,
            fetch_from: fetch_from.iter().map(|text| url_of(text)).collect::<Result<_>>()?,
        })
    }

    /// The name, URL and backend of each inbox, in order. None connects yet.
    pub(super) fn backends(&self) -> Result<Vec<(String, Url, Backend)>> {
        let mut servers = HashMap::new();
        let fetch_from = self
            .fetch_from
            .iter()
            .map(|url| Ok(Place::new(url.clone(), file_backend(url, &mut servers)?)));
        let fetch_from = Arc::new(FetchFrom(fetch_from.collect::<Result<_>>()?));
        let backend = |(name, url): &(String, String)| match TopicAddress::parse(url).transpose()? {
            Some(topic) => Ok((
                name.clone(),
                topic.first_url()?,
                Arc::new(Topic::new(topic, fetch_from.clone())) as Backend,
            )),
            None => Ok((name.clone(), url.parse()?, file_backend(&url.parse()?, &mut servers)?)),
        };
        self.inboxes.iter().map(backend).collect()
    }
}

/// Parses a path or URL. An error never repeats the URL, which may hold a password.
fn url_of(location: &str) -> Result<Url> {
    let Some((scheme, rest)) = location.split_once("://") else {
        return Ok(Storage::open(location)?.url);
    };
    let has_password = rest
        .split_once('@')
        .is_some_and(|(login, _)| login.contains(':') && !login.starts_with('/'));
    match (scheme.to_lowercase().as_str(), Url::parse(location)) {
        (_, parsed) if has_password && !parsed.as_ref().is_ok_and(|url| url.password().is_none() && url.host().is_some()) => {
            Err(Error::Usage("a URL must hold no password; give it in the environment, as in RANLAKE_SFTP_PASSWORD".into()))
        }
        (scheme @ "sftp", _) => {
            let mut url = parse_server_url(location, &format!("this {scheme}:// URL"), &[scheme])?;
            url.set_query(None);
            Ok(url)
        }
        ("file" | "s3" | "s3a" | "az" | "abfs" | "abfss", _) => Ok(Storage::open(location)?.url),
        _ => Err(Error::Usage(format!(
            "cannot use this {scheme}:// inbox; give a path, or a file://, s3://, az://, sftp:// or kafka:// URL"
        ))),
    }
}

fn file_backend(url: &Url, servers: &mut HashMap<Login, Arc<SshServer>>) -> Result<Backend> {
    if url.scheme() != "sftp" {
        let storage = Storage::open(url.as_str())?;
        return Ok(storage
            .local_path()
            .map_or(Arc::new(CloudBucket(storage)), |path| Arc::new(LocalFolder(path))));
    }
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let host = url.host_str().filter(|_| !url.username().is_empty());
    let host = host
        .ok_or_else(|| Error::Usage(format!("{url} lacks a part; write sftp://USER@HOST/PATH")))?;
    let login = Login {
        user: decoded(url.username()),
        host: host.trim_matches(['[', ']']).into(),
        port: url.port().unwrap_or(22),
    };
    let server =
        servers.entry(login.clone()).or_insert_with(|| Arc::new(SshServer::new(login))).clone();
    let path = decoded(url.path().trim_end_matches('/'));
    let root = path.strip_prefix("/~").map_or(path.clone(), |below_home| format!(".{below_home}"));
    Ok(Arc::new(Sftp::new(server, root)))
}
