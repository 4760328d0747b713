//! Tells webhooks and Alertmanagers of episodes, at least once for each change.
//!
//! What a receiver is owed is stored before it is sent, and struck off once it is accepted.

use std::time::Duration;

use serde_json::Value;
use url::Url;

use super::account::Account;
use super::messages;
use crate::error::Result;
use crate::lake::Snapshot;
use crate::runtime::block_on;
use crate::spec::{SECOND, hash};

pub struct Receiver {
    url: Url,
    is_alertmanager: bool,
    /// When this process last reminded it of all that is firing.
    reminded: Option<i64>,
    /// When it last failed. It is then left alone for a while, so that its time-outs do not slow each step.
    failed: Option<i64>,
}

const BATCH: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(10);

impl Receiver {
    pub fn webhook(url: Url) -> Self {
        Self { url, is_alertmanager: false, reminded: None, failed: None }
    }

    pub fn alertmanager(mut url: Url) -> Self {
        let base = url.path().trim_end_matches('/').trim_end_matches("/api/v2/alerts");
        url.set_path(&format!("{base}/api/v2/alerts"));
        Self { is_alertmanager: true, ..Self::webhook(url) }
    }

    /// Fails only if the lake does. A receiver that is down is told later.
    pub(in crate::derive) fn announce(&mut self, snapshot: &Snapshot, now: i64) -> Result<()> {
        // A URL often holds a secret, so neither the lake nor a log gets more than its hash or its host.
        let path = format!("_steps/announced/{}", hash(self.url.as_str().as_bytes()));
        let save =
            |account: &Account| snapshot.storage.put(&path, serde_json::to_vec(account)?.into());
        let mut account = match snapshot.storage.get(&path)? {
            Some(bytes) => serde_json::from_slice(&bytes)?,
            None => Account::default(),
        };
        if account.update(snapshot, now)? {
            save(&account)?;
        }
        if self.failed.is_some_and(|failed| now - failed < 5 * SECOND) {
            return Ok(());
        }
        let reminds = self.is_alertmanager
            && self.reminded.is_none_or(|reminded| now - reminded > 60 * SECOND);
        for episodes in account.due(reminds).chunks(BATCH) {
            let message = match self.is_alertmanager {
                true => messages::for_alertmanager(episodes, &account, now),
                false => messages::for_webhook(episodes),
            };
            if let Err(cause) = self.post(&message) {
                let host = self.url.host_str().unwrap_or_default();
                tracing::warn!("cannot deliver alerts to {host}, and will try again: {cause}");
                self.failed = Some(now);
                return Ok(());
            }
            if account.strike_off(episodes) {
                save(&account)?;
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

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
