//! Tells webhooks and Alertmanagers of episodes, at least once for each change.
//!
//! What a receiver is owed is stored before it is sent, and struck off once it is accepted.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use chrono::{DateTime, SecondsFormat};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::Episode;
use crate::derive::LakeReader;
use crate::derive::times::DAY;
use crate::error::{Error, Result};
use crate::lake::{Row, Storage};
use crate::runtime::block_on;
use crate::spec::{HOUR, SECOND};

pub struct Receiver {
    url: Url,
    is_alertmanager: bool,
    /// When this process last reminded it of all that is firing.
    reminded: Option<i64>,
    /// When it last failed. It is then left alone for a while, so that its time-outs do not slow each step.
    failed: Option<i64>,
}

/// What the lake remembers of one receiver, by `alert_id`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Account {
    /// The step that had last changed `alerts` when `known` was brought up to date.
    step: u64,
    /// The episodes that were open or had just ended then.
    known: BTreeMap<String, Episode>,
    owed: BTreeMap<String, Episode>,
}

const BATCH: usize = 1000;
const TIMEOUT: Duration = Duration::from_secs(10);
/// Alertmanager ends an alert that it is not reminded of. This outlasts two missed hourly runs.
const FIRING_FOR: i64 = 3 * HOUR + HOUR / 2;

impl Receiver {
    pub fn webhook(url: Url) -> Self {
        Self { url, is_alertmanager: false, reminded: None, failed: None }
    }

    pub fn alertmanager(mut url: Url) -> Self {
        url.set_path(&format!(
            "{}/api/v2/alerts",
            url.path().trim_end_matches('/').trim_end_matches("/api/v2/alerts")
        ));
        Self { is_alertmanager: true, ..Self::webhook(url) }
    }

    /// Fails only if the lake does. A receiver that is down is told later.
    pub(in crate::derive) fn announce(
        &mut self,
        source: &LakeReader,
        lake: &Storage,
        now: i64,
    ) -> Result<()> {
        // A URL often holds a secret, so neither the lake nor a log gets more than its hash or its host.
        let path = format!(
            "_steps/announced/{:016x}",
            twox_hash::XxHash3_64::oneshot(self.url.as_str().as_bytes())
        );
        let mut account: Account = lake
            .get(&path)?
            .map(|bytes| serde_json::from_slice(&bytes))
            .transpose()?
            .unwrap_or_default();
        let save = |account: &Account| lake.put(&path, serde_json::to_vec(account)?.into());
        let step = source.state.tables.get(Episode::TABLE).map_or(0, |table| table.step);
        if account.step < step {
            account.catch_up(source, step, now)?;
            save(&account)?;
        }
        let reminds = self.is_alertmanager
            && self.reminded.is_none_or(|reminded| now - reminded > 60 * SECOND);
        let firing = account.known.values().filter(|episode| episode.ended.is_none());
        let reminders = firing
            .clone()
            .filter(|episode| reminds && !account.owed.contains_key(&episode.alert_id));
        let mut due: Vec<Episode> = account.owed.values().chain(reminders).cloned().collect();
        due.sort_by_key(|episode| episode.started);
        let firing: HashSet<_> = firing.map(|episode| labels(episode).to_string()).collect();
        if self.failed.is_some_and(|failed| now - failed < 5 * SECOND) {
            return Ok(());
        }
        for batch in due.chunks(BATCH) {
            if let Err(error) = self.send(batch, &firing, now) {
                tracing::warn!(
                    "cannot deliver alerts to {}, and will try again: {error}",
                    self.url.host_str().unwrap_or_default()
                );
                self.failed = Some(now);
                return Ok(());
            }
            if batch.iter().filter_map(|episode| account.owed.remove(&episode.alert_id)).count() > 0
            {
                save(&account)?;
            }
        }
        self.reminded = if reminds { Some(now) } else { self.reminded };
        Ok(())
    }

    fn send(&self, episodes: &[Episode], firing: &HashSet<String>, now: i64) -> Result<()> {
        let body: Vec<Value> = match self.is_alertmanager {
            // It knows an alert by its labels, so the end of an old episode would end a newer one.
            true => episodes
                .iter()
                .filter(|episode| {
                    episode.ended.is_none() || !firing.contains(&labels(episode).to_string())
                })
                .map(|episode| alert(episode, now))
                .collect(),
            false => episodes.iter().map(notice).collect(),
        };
        let body = serde_json::to_vec(&body)?;
        let post = async {
            // Following a redirect would turn the POST into a GET, which would seem to succeed.
            let client = reqwest::Client::builder()
                .timeout(TIMEOUT)
                .redirect(reqwest::redirect::Policy::none())
                .build()?;
            client
                .post(self.url.clone())
                .header("content-type", "application/json")
                .body(body)
                .send()
                .await
        };
        match block_on(post).map(|response| response.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => Err(Error::Failed(format!("it answers {status}"))),
            Err(error) => {
                let error = error.without_url();
                let cause =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
                        error.source()
                    })
                    .last();
                Err(Error::Failed(cause.map(ToString::to_string).unwrap_or_default()))
            }
        }
    }
}

impl Account {
    fn catch_up(&mut self, source: &LakeReader, step: u64, now: i64) -> Result<()> {
        let is_recent = |episode: &Episode| episode.ended.is_none_or(|ended| ended >= now - DAY);
        let was_firing =
            |id: &String| self.known.get(id).is_some_and(|known| known.ended.is_none());
        let earliest = self
            .known
            .values()
            .filter(|known| known.ended.is_none())
            .map(|known| known.started)
            .fold(now - DAY, i64::min);
        let episodes = Episode::since(source, earliest, |episode| {
            is_recent(episode) || was_firing(&episode.alert_id)
        })?;
        let mut before = std::mem::take(&mut self.known);
        for episode in episodes {
            if before
                .remove(&episode.alert_id)
                .is_none_or(|known| known.ended.is_none() != episode.ended.is_none())
            {
                self.owed.insert(episode.alert_id.clone(), episode.clone());
            }
            self.known.insert(episode.alert_id.clone(), episode);
        }
        let withdrawn = before.into_iter().filter(|(_, known)| known.ended.is_none());
        self.owed.extend(
            withdrawn
                .map(|(id, known)| (id, Episode { ended: Some(now.max(known.started)), ..known })),
        );
        self.step = step;
        Ok(())
    }
}

fn rfc3339(time: i64) -> String {
    DateTime::from_timestamp_micros(time)
        .unwrap_or_default()
        .to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

fn notice(episode: &Episode) -> Value {
    let mut notice = json!(episode);
    notice["started"] = rfc3339(episode.started).into();
    notice["ended"] = episode.ended.map(rfc3339).into();
    notice["status"] = if episode.ended.is_some() { "resolved" } else { "firing" }.into();
    notice
}

fn labels(episode: &Episode) -> Value {
    let object = episode.object.as_deref().unwrap_or_default();
    json!({ "alertname": episode.alert, "severity": episode.severity, "station": episode.station, "object": object })
}

fn alert(episode: &Episode, now: i64) -> Value {
    // A station's clock may be ahead, and an end in the future means firing.
    let (starts, ends) =
        (episode.started.min(now), episode.ended.map_or(now + FIRING_FOR, |ended| ended.min(now)));
    json!({ "labels": labels(episode), "annotations": { "alert_id": episode.alert_id }, "startsAt": rfc3339(starts), "endsAt": rfc3339(ends) })
}
