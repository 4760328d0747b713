//! The JSON that each kind of receiver is sent.

use std::collections::HashSet;

use chrono::{DateTime, SecondsFormat};
use ranlake_spec::{HOUR, SECOND};
use serde_json::{Value, json};

use super::episodes::Episode;
use super::outbox::Outbox;

/// How long an open episode fires. Alertmanager ends an alert unless it is sent again, and this is
/// long enough for two hourly runs to be missed.
const FIRING_FOR: i64 = 3 * HOUR + HOUR / 2;
/// How long an episode fires that had ended before it was first sent. Alertmanager notifies only of
/// alerts that are firing, and this is longer than its default `group_interval`.
const BELATED_FOR: i64 = 600 * SECOND;

pub fn notice(episode: &Episode) -> Value {
    let mut notice = json!(episode);
    notice["started"] = rfc3339(episode.started).into();
    notice["ended"] = episode.ended.map(rfc3339).into();
    notice["raised"] = episode.raised.map(rfc3339).into();
    notice["status"] = if episode.is_open() { "firing" } else { "resolved" }.into();
    notice
}

pub fn for_webhook(episodes: &[Episode]) -> Value {
    episodes.iter().map(notice).collect()
}

pub fn for_alertmanager(episodes: &[Episode], outbox: &Outbox, now: i64) -> Value {
    // Alertmanager identifies an alert by its labels, so sending the end of an old episode would
    // also end a newer one.
    let firing: HashSet<_> = outbox.firing().map(labels).collect();
    let is_sent = |episode: &&Episode| episode.is_open() || !firing.contains(&labels(episode));
    let alert = |episode: &Episode| {
        // A station's clock may be ahead, and Alertmanager takes an end in the future for firing.
        let ends = match episode.ended {
            None => now + FIRING_FOR,
            Some(_) if outbox.is_unannounced(episode) => now + BELATED_FOR,
            Some(ended) => ended.min(now),
        };
        let [alert, severity, station, object] = labels(episode);
        let mut message = json!({
            "labels": { "alertname": alert, "severity": severity, "station": station, "object": object },
            "annotations": { "alert_id": episode.alert_id },
            "startsAt": rfc3339(episode.started.min(now)),
            "endsAt": rfc3339(ends),
        });
        let annotations = [
            ("ended", episode.ended.map(rfc3339)),
            ("raised", episode.raised.map(rfc3339)),
            ("value", episode.value.map(|value| value.to_string())),
            ("usual", episode.usual.map(|usual| usual.to_string())),
            ("detail", episode.detail.clone()),
        ];
        for (name, text) in annotations.into_iter().filter_map(|(name, text)| Some((name, text?))) {
            message["annotations"][name] = text.into();
        }
        message
    };
    episodes.iter().filter(is_sent).map(alert).collect()
}

fn labels(episode: &Episode) -> [&str; 4] {
    let object = episode.object.as_deref().unwrap_or_default();
    [&episode.alert, &episode.severity, &episode.station, object]
}

fn rfc3339(time: i64) -> String {
    let time = DateTime::from_timestamp_micros(time).unwrap_or_default();
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}
