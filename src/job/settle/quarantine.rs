//! Settles the table `quarantine`. An entry leaves when its subject loads, is superseded or expires.

use std::collections::BTreeSet;

use super::{Files, Judged, must_equal};
use crate::error::Result;
use crate::job::load::{Unit, Verdict};
use crate::job::{Job, Summary};
use crate::lake::ledger::Entry;
use crate::lake::{Draft, Filter};
use crate::verdict::Level;

pub fn settle(
    job: &Job,
    draft: &mut Draft,
    unit: &Unit,
    judged: &[Judged],
    files: &Files,
    summary: &mut Summary,
) -> Result<()> {
    let in_scope = |entry: &Entry| {
        unit.only
            .as_ref()
            .is_none_or(|only| entry.item.as_ref().is_some_and(|item| only.contains(item)))
    };
    let mut fresh = Vec::new();
    for (source, read) in judged {
        match (&read.verdict, source.delivery()) {
            (Verdict::Sound { .. }, _) => {
                fresh.extend(
                    read.entries.iter().filter_map(|entry| {
                        entry.clone().without(|id| !files.accounted.contains(id))
                    }),
                );
            }
            (Verdict::Damaged { reason, detail }, Some(delivery)) if source.wanted.is_none() => {
                let (archive, archive_id) = (delivery.name.clone(), source.archive_id);
                fresh.push(Entry {
                    level: Level::Archive,
                    reason: *reason,
                    count: 1,
                    detail: detail.clone(),
                    archive,
                    archive_id,
                    ..Entry::default()
                });
            }
            _ => {}
        }
    }
    let total =
        |level| fresh.iter().filter(|entry| entry.level == level).map(|entry| entry.count).sum();
    must_equal("records in quarantine", total(Level::Record), summary.records.rejected)?;
    must_equal("rows in quarantine", total(Level::Row), summary.rows.rejected)?;
    fresh.retain(in_scope);
    for entry in &mut fresh {
        *summary.reasons.entry(entry.reason).or_default() += entry.count;
        (entry.entry_id, entry.run_id) =
            (draft.lake.ids.take(1)?.start, job.summary.run_id.clone());
    }

    let whole = judged.iter().filter(|(source, _)| source.wanted.is_none());
    let delivered: BTreeSet<_> =
        whole.filter_map(|(source, _)| Some(source.delivery()?.name.clone())).collect();
    let leaves = |entry: &Entry| match entry.level {
        Level::Archive => delivered.contains(&entry.archive),
        _ => in_scope(entry) && entry.file_ids.iter().any(|&id| files.cleared.contains(id)),
    };
    let old = draft.snapshot.rows(
        &Filter::Any(&[
            Filter::Texts("archive", &delivered),
            Filter::Texts("archive", &files.cleared_archives),
        ]),
        leaves,
    )?;
    let old_ids = old.iter().map(|entry| entry.entry_id).collect();
    let lessened = old
        .into_iter()
        .filter(|entry| entry.level != Level::Archive)
        .filter_map(|entry| entry.without(|id| files.cleared.contains(id)));
    draft.replace(old_ids, &lessened.chain(fresh).collect::<Vec<_>>())
}
