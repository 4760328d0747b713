//! A lake's status in the Prometheus text format. No label holds text from a file.

use itertools::Itertools;
use ranlake_base::verdict::Reason;
use ranlake_lake::Health;
use ranlake_ledger::Summary;

use super::LakeStatus;

/// The metrics with this prefix describe the command that wrote the file, not the lake.
const EXIT_METRICS_PREFIX: &str = "ranlake_last_exit_";

/// Renders the file for node_exporter's textfile collector. `status` is `None` if the lake could
/// not be read, and then the lake's metrics are copied from `old`, the previous file.
pub fn render_textfile(status: Option<&LakeStatus>, old: &str, exit_code: u8, now: i64) -> String {
    let carried = || {
        old.lines()
            .filter(|line| !line.contains(EXIT_METRICS_PREFIX))
            .map(|line| format!("{line}\n"))
            .collect()
    };
    let own = [
        unlabelled_gauge("last_exit_code", "The exit code of the last command", exit_code.into()),
        unlabelled_gauge(
            "last_exit_timestamp_seconds",
            "When the last command ended",
            seconds(Some(now)),
        ),
    ];
    status.map_or_else(carried, |status| render(status, now)) + &own.concat()
}

pub fn render(status: &LakeStatus, now: i64) -> String {
    let run = status.last_run.clone().unwrap_or_default();
    let summary: Summary = serde_json::from_str(&run.summary).unwrap_or_default();
    let hour = status.completeness.last().cloned().unwrap_or_default();
    let counts = summary.levels().into_iter().flat_map(|(level, counts)| {
        counts
            .named()
            .map(|(outcome, count)| (format!("{{level=\"{level}\",outcome=\"{outcome}\"}}"), count))
    });
    let by_reason = |count: &dyn Fn(Reason) -> u64| {
        Reason::ALL.map(|reason| (format!("{{reason=\"{reason}\"}}"), count(reason)))
    };
    let waiting = |reason| {
        status
            .quarantine
            .iter()
            .filter(|waiting| waiting.reason == reason)
            .map(|waiting| waiting.count)
            .sum()
    };
    let outcomes = ["done", "rejected_data", "failed"]
        .map(|outcome| (format!("{{outcome=\"{outcome}\"}}"), u64::from(run.outcome == outcome)));
    let stations =
        [("expected", hour.expected), ("received", hour.received), ("missing", hour.missing)];
    let of_inboxes = |value: fn(&Health) -> f64| {
        status
            .inboxes
            .iter()
            .map(move |inbox| (format!("{{inbox=\"{}\"}}", inbox.name), value(inbox)))
    };
    let failing = status.analysis_behind.failures.keys();
    let failing = failing.map(|name| (format!("{{name=\"{name}\"}}"), 1));
    [
        unlabelled_gauge(
            "last_success_timestamp_seconds",
            "When the last run ended that did not fail",
            seconds(status.last_success),
        ),
        unlabelled_gauge(
            "last_run_timestamp_seconds",
            "When the last run ended",
            seconds(Some(run.ended)),
        ),
        unlabelled_gauge(
            "last_run_duration_seconds",
            "How long the last run took",
            summary.seconds,
        ),
        unlabelled_gauge(
            "last_run_read_bytes",
            "The size of the archives that the last run read",
            summary.bytes as f64,
        ),
        gauge("last_run_outcome", "1 for how the last run ended", outcomes),
        gauge(
            "last_run_things",
            "What became of the archives, files, records and rows of the last run",
            counts,
        ),
        gauge(
            "last_run_rejections",
            "What the last run set aside",
            by_reason(&|reason| summary.reasons.get(&reason).copied().unwrap_or(0)),
        ),
        gauge("quarantine_things", "What waits in quarantine", by_reason(&waiting)),
        unlabelled_gauge(
            "stale_files",
            "Files that could not be read again",
            status.stale_files as f64,
        ),
        unlabelled_gauge(
            "newest_data_timestamp_seconds",
            "The start of the newest period",
            seconds(status.newest_data),
        ),
        unlabelled_gauge(
            "data_age_seconds",
            "How long ago the newest period started, when this was written",
            seconds(status.newest_data.map(|newest| now - newest)),
        ),
        gauge(
            "stations",
            "Stations in the newest hour",
            stations.map(|(state, count)| (format!("{{state=\"{state}\"}}"), count)),
        ),
        gauge(
            "inbox_up",
            "1 if the last look at the inbox succeeded",
            of_inboxes(|own| f64::from(own.error.is_none())),
        ),
        gauge(
            "inbox_lag",
            "Records and archives of the inbox that are not loaded yet",
            of_inboxes(|own| own.lag as f64),
        ),
        gauge(
            "inbox_last_success_timestamp_seconds",
            "When the inbox was last listed",
            of_inboxes(|own| seconds(own.last_success)),
        ),
        unlabelled_gauge(
            "open_alerts",
            "Alert episodes that have not ended",
            status.open_alerts as f64,
        ),
        unlabelled_gauge(
            "analysis_behind_hours",
            "Hours of data that roll-ups, completeness or alerts have yet to take in",
            status.analysis_behind.hours as f64,
        ),
        gauge("analysis_failing", "1 for each rule or roll-up that cannot be computed", failing),
    ]
    .concat()
}

fn seconds(micros: Option<i64>) -> f64 {
    micros.unwrap_or(0) as f64 / 1e6
}

fn unlabelled_gauge(name: &str, help: &str, value: f64) -> String {
    gauge(name, help, [(String::new(), value)])
}

fn gauge<T: std::fmt::Display>(
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (String, T)>,
) -> String {
    let samples = samples
        .into_iter()
        .map(|(labels, value)| format!("ranlake_{name}{labels} {value}\n"))
        .join("");
    format!("# HELP ranlake_{name} {help}.\n# TYPE ranlake_{name} gauge\n{samples}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_old_metrics_of_an_unreadable_lake_stay_beside_the_new_exit_code() {
        let old = "ranlake_open_alerts 3\n".to_string() + &render_textfile(None, "", 0, 1_000_000);
        let new = render_textfile(None, &old, 75, 2_000_000);
        assert_eq!(
            new.lines().filter(|line| !line.starts_with('#')).collect_vec(),
            [
                "ranlake_open_alerts 3",
                "ranlake_last_exit_code 75",
                "ranlake_last_exit_timestamp_seconds 2"
            ]
        );
    }
}
