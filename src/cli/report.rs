//! Prints summaries and the status as text for a person to read.

use bytesize::ByteSize;
use indicatif::HumanCount;
use itertools::Itertools;
use ranlake_base::counted;
use ranlake_derive::Completeness;
use ranlake_job::MaintenanceSummary;
use ranlake_lake::Findings;
use ranlake_ledger::Summary;
use ranlake_query::LakeStatus;
use ranlake_spec::Zone;

use super::output::say;

pub fn summary(summary: &Summary) {
    summary.kept.iter().for_each(|file| say(format!("cannot be read again: {file}")));
    if summary.files_kept > summary.kept.len() as u64 {
        say(format!("and {} more", summary.files_kept - summary.kept.len() as u64));
    }
    summary.unreadable.iter().for_each(|cause| say(format!("unreadable: {cause}")));
    let line = |name: &str, text: String| (!text.is_empty()).then(|| format!("{name:<11}{text}"));
    let counts = |counts: &mut dyn Iterator<Item = (String, u64)>| {
        counts
            .filter(|count| count.1 > 0)
            .map(|(name, count)| format!("{} {name}", HumanCount(count)))
            .join(", ")
    };
    let levels = summary.levels().map(|(name, level)| {
        line(name, counts(&mut level.named().into_iter().map(|(name, count)| (name.into(), count))))
    });
    let notes = [
        (summary.files_replaced, "file", "replaced"),
        (summary.rows_warned, "row", "warned"),
        (summary.values_nulled, "value", "nulled"),
    ];
    let notes = notes.into_iter().filter(|note| note.0 > 0);
    let mut notes =
        notes.map(|(count, noun, verb)| format!("{} {verb}", counted(HumanCount(count), noun)));
    let more = [
        line(
            "repaired",
            if summary.damage.is_empty() {
                String::new()
            } else {
                counted(summary.damage.len(), "fault")
            },
        ),
        line("also", notes.join(", ")),
        line(
            "quarantine",
            counts(&mut summary.reasons.iter().map(|(reason, &count)| (reason.to_string(), count))),
        ),
    ];
    levels.into_iter().chain(more).flatten().for_each(say);
    say(match summary.bytes {
        0 if summary.archives.rejected == 0 => "Nothing to load.".into(),
        bytes => format!("Read {} in {:.1} s.", ByteSize(bytes), summary.seconds),
    });
    summary.problems.iter().for_each(|problem| say(format!("Look at this: {problem}.")));
    if !summary.reasons.is_empty() {
        say("`ranlake status` and the table `quarantine` show what was set aside.");
    }
}

pub fn findings(findings: &Findings) {
    findings.faults.iter().for_each(say);
    say(format!(
        "sound      {}, {}",
        counted(HumanCount(findings.files), "file"),
        ByteSize(findings.bytes)
    ));
    if findings.without_checksums > 0 {
        let files = counted(HumanCount(findings.without_checksums), "file");
        say(format!(
            "unproven   {files} without checksums, from an earlier release or another engine"
        ));
    }
    say(match findings.faults.len() {
        0 => "The lake is sound.".into(),
        faults => format!("Found {}; run `ranlake repair`.", counted(faults, "fault")),
    });
}

pub fn maintenance(summary: &MaintenanceSummary) {
    let MaintenanceSummary {
        expired_data_files,
        expired_rows,
        expired_files,
        merged_data_files,
        merged_into,
        deleted,
    } = summary;
    say(format!(
        "expired  {} rows in {expired_data_files} data files, and {expired_files} station files",
        HumanCount(*expired_rows)
    ));
    say(format!("merged   {merged_data_files} data files into {merged_into}"));
    say(format!(
        "deleted  {} old files of {}, and {} log entries",
        deleted.files,
        ByteSize(deleted.bytes),
        deleted.log_entries
    ));
}

pub fn status(status: &LakeStatus) {
    let time =
        |time: Option<i64>| time.map_or("none".into(), |time| Zone(status.timezone).show(time));
    say(format!(
        "spec          {} ({}), with {}",
        status.spec,
        status.timezone,
        counted(status.items, "item table")
    ));
    say(match &status.last_run {
        Some(run) => format!(
            "last run      {}: {}, {}; {} and {} loaded",
            time(Some(run.ended)),
            run.command,
            run.outcome,
            counted(HumanCount(run.files_loaded), "file"),
            counted(HumanCount(run.rows_loaded), "row")
        ),
        None => "last run      none has ended".into(),
    });
    section(
        "inboxes",
        status.inboxes.iter().map(|inbox| {
            let name =
                if inbox.name.is_empty() { String::new() } else { format!("{}=", inbox.name) };
            let error =
                inbox.error.as_ref().map(|error| format!("; now {error}")).unwrap_or_default();
            format!(
                "{name}{}: lag {}, last success {}{error}",
                inbox.location,
                HumanCount(inbox.lag),
                time(inbox.last_success)
            )
        }),
    );
    say(format!("newest data   {}", time(status.newest_data)));
    say(format!("open alerts   {}", status.open_alerts));
    let behind = &status.analysis_behind;
    section("analysis", {
        let hours = match behind.hours {
            0 => "up to date".into(),
            1 => "1 hour behind".into(),
            hours => format!("{} hours behind", HumanCount(hours)),
        };
        let failures = behind.failures.iter().map(|(name, error)| format!("{name} fails: {error}"));
        std::iter::once(hours).chain(failures)
    });
    section(
        "completeness",
        status.completeness.iter().rev().take(6).map(|hour| {
            let Completeness { received, expected, missing, .. } = hour;
            let start = time(Some(hour.ts));
            format!("{start}: {received} received, {expected} expected, {missing} missing")
        }),
    );
    section("missing", Some(status.missing.join(", ")));
    let ignored = status.ignored_patterns.iter();
    let mut ignored = ignored.map(|(pattern, &count)| format!("{pattern} ({})", HumanCount(count)));
    section("ignored", Some(ignored.join(", ")));
    section("stale", (status.stale_files > 0).then(|| {
        let files = counted(HumanCount(status.stale_files), "file");
        format!("{files} could not be read again; bring back the archives and `reprocess`, or `dismiss --stale`")
    }));
    section("quarantine", status.quarantine.is_empty().then(|| "empty".into()));
    section(
        "quarantine",
        status.quarantine.iter().map(|waiting| {
            let (reason, count) = (waiting.reason, HumanCount(waiting.count));
            format!("{reason} ({}): {count}; {}", waiting.level, reason.remedy())
        }),
    );
}

/// Prints the lines that are not empty, with `label` before the first.
fn section(mut label: &str, lines: impl IntoIterator<Item = String>) {
    for line in lines.into_iter().filter(|line| !line.is_empty()) {
        say(format!("{:<14}{line}", std::mem::take(&mut label)));
    }
}
