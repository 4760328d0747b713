//! Drafts the table `quarantine`. An entry is removed when the file or archive that it describes
//! loads, is superseded or expires.

use std::collections::BTreeSet;

use itertools::Itertools;
use ranlake_base::Result;
use ranlake_base::verdict::{Level, Reason};
use ranlake_lake::{Draft, Filter};
use ranlake_ledger::{QuarantineRow, Summary, must_equal};

use super::election::FileChanges;
use super::triage::FinishedTask;
use crate::load::ArchiveVerdict;
use crate::running::Job;

pub fn draft(
    job: &Job,
    draft: &mut Draft,
    only: Option<&BTreeSet<String>>,
    finished: &[FinishedTask],
    files: &FileChanges,
    summary: &mut Summary,
) -> Result<()> {
    let in_scope = |entry: &QuarantineRow| {
        only.is_none_or(|only| entry.item.as_ref().is_some_and(|item| only.contains(item)))
    };
    let mut fresh = fresh_entries(job, finished, files);
    let total =
        |level| fresh.iter().filter(|entry| entry.level == level).map(|entry| entry.count).sum();
    must_equal("records in quarantine", total(Level::Record), summary.records.rejected)?;
    must_equal("rows in quarantine", total(Level::Row), summary.rows.rejected)?;
    fresh.retain(in_scope);
    for entry in &mut fresh {
        *summary.reasons.entry(entry.reason).or_default() += entry.count;
        (entry.entry_id, entry.run_id) =
            (draft.lake.ids.take(1)?.start, job.summary.run_id.clone());
        if entry.count > 1 {
            entry.detail += &how_to_list(entry.entry_id);
        }
    }

    let delivered: BTreeSet<_> =
        finished.iter().filter_map(|(task, _)| Some(task.whole_delivery()?.name.clone())).collect();
    let leaves = |entry: &QuarantineRow| match entry.level {
        Level::Archive => delivered.contains(&entry.archive),
        _ => in_scope(entry) && entry.file_ids.iter().any(|&id| files.cleared.contains(id)),
    };
    let old = draft.snapshot.rows(
        &Filter::AnyOf(&[
            Filter::Texts("archive", &delivered),
            Filter::Texts("archive", &files.cleared_archives),
        ]),
        leaves,
    )?;
    let old_ids = old.iter().map(|entry| entry.entry_id).collect();
    let remaining = old
        .into_iter()
        .filter(|entry| entry.level != Level::Archive)
        .filter_map(|entry| entry.without(|id| files.cleared.contains(id)));
    draft.replace(old_ids, &remaining.chain(fresh).collect::<Vec<_>>())
}

fn fresh_entries(job: &Job, finished: &[FinishedTask], files: &FileChanges) -> Vec<QuarantineRow> {
    // A topic may deliver one name twice. Only the later delivery gets an entry if it is damaged.
    let deliveries = finished.iter().filter_map(|(task, _)| task.whole_delivery());
    let newest =
        deliveries.map(|delivery| (&delivery.name, delivery.modified)).into_grouping_map().max();
    // Beside others that have files, an archive without any is no fault.
    let is_any_file = job.summary.files.not_ignored() > 0
        || finished.iter().any(|(_, own)| !own.files.is_empty());
    let mut fresh = Vec::new();
    for (task, result) in finished {
        let (reason, detail) = match &result.verdict {
            ArchiveVerdict::Sound { .. } if is_any_file => {
                let entries = result.entries.iter().cloned();
                fresh.extend(entries.filter_map(|entry| {
                    entry.without(|id| !files.loaded_or_rejected.contains(id))
                }));
                continue;
            }
            ArchiveVerdict::Sound { ignored, .. } => (
                Reason::NoMatch,
                format!("source.members matches none of: {}", ignored.0.keys().format(", ")),
            ),
            ArchiveVerdict::Damaged { reason, detail } => (*reason, detail.clone()),
            _ => continue,
        };
        if let Some(delivery) =
            task.whole_delivery().filter(|own| newest[&own.name] == own.modified)
        {
            let (level, archive, archive_id) =
                (Level::Archive, delivery.name.clone(), task.archive_id);
            fresh.push(QuarantineRow {
                level,
                reason,
                count: 1,
                detail,
                archive,
                archive_id,
                ..QuarantineRow::default()
            });
        }
    }
    fresh
}

/// A hint for an entry that stands for many faults. It does not say how many, since the count falls
/// as files are superseded.
fn how_to_list(entry_id: i64) -> String {
    format!(
        ". This entry stands for many, as its count says. `ranlake inspect` shows each fault of a file, and this lists the files: select archive, member from files where file_id in (select unnest(file_ids) from quarantine where entry_id = {entry_id})"
    )
}
