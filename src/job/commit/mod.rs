//! Turns what was loaded into a draft of one step. It reads the ledger, lets `settle` choose
//! between copies and values, and drafts the changes to each table. If another writer changes
//! anything that it read, the step is drafted again.
//!
//! A *fresh* file or row is one that this step has read. A *stored* one is in the lake already.
//! The modules below come in groups, and none imports from a later group.

mod triage;

mod files;
mod lookup;

mod mover;
mod rows;
mod samples;

pub mod changes;
mod quarantine;

use std::collections::BTreeMap;

use files::FileChanges;
pub use files::MOVED;
use ranlake_base::{RangeSet, Result};
use ranlake_lake::Draft;
use ranlake_ledger::{ArchiveRow, FileRow, LoadStatus, Summary};
use ranlake_settle::names;
use triage::FinishedTask;
pub use triage::StepReport;

use super::load::{ArchiveVerdict, Loaded, Unit};
use super::running::Job;

pub fn draft_load(
    job: &Job,
    draft: &mut Draft,
    unit: &Unit,
    loaded: &[Loaded],
) -> Result<StepReport> {
    let mut accepted = Vec::new();
    for loaded in loaded {
        let schemas = loaded.tables.iter().map(|(table, written)| (&**table, &written.schema));
        if !names::clash(job.spec, &unit.stored, schemas, &draft.state) {
            loaded.tables.iter().for_each(|(table, written)| draft.declare(table, &written.schema));
            accepted.push(loaded);
        }
    }
    let readings: BTreeMap<_, _> = accepted.iter().flat_map(|loaded| &loaded.readings).collect();
    let (finished, mut step) = triage::triage(job, &draft.snapshot, unit, &readings)?;
    let (summary, only) = (&mut step.summary, unit.only.as_ref());

    let files = FileChanges::for_load(job, draft, only, &finished, summary)?;
    let edited = rows::draft(job, draft, only, &accepted, &files, summary)?;
    changes::record(job, draft, &accepted, &files.loaded, &edited)?;
    quarantine::draft(job, draft, only, &finished, &files, summary)?;
    record_archives(job, draft, &finished, summary)?;
    Ok(step)
}

/// Chooses again between the copies and values of stored files, without reading the files. An older
/// release may have left two rows for one sample.
pub fn draft_review(job: &Job, draft: &mut Draft, rows: &[FileRow]) -> Result<Summary> {
    let mut summary = Summary::default();
    let files = FileChanges::for_review(job, draft, rows, &mut summary)?;
    let edited = rows::draft(job, draft, None, &[], &files, &mut summary)?;
    changes::record(job, draft, &[], &RangeSet::default(), &edited)?;
    quarantine::draft(job, draft, None, &[], &files, &mut summary)?;
    Ok(summary)
}

fn record_archives(
    job: &Job,
    draft: &mut Draft,
    finished: &[FinishedTask],
    summary: &mut Summary,
) -> Result<()> {
    let (mut rows, mut read_again, framing_hash) = (Vec::new(), Vec::new(), job.framing_hash());
    for (task, result) in finished {
        summary.bytes += task.size();
        let Some(delivery) = task.whole_delivery() else { continue };
        read_again.extend(task.again.then_some(task.archive_id));
        let row = ArchiveRow {
            archive_id: task.archive_id,
            archive: delivery.name.clone(),
            size: delivery.size,
            modified: delivery.modified,
            run_id: job.summary.run_id.clone(),
            framing_hash: framing_hash.clone(),
            ..ArchiveRow::default()
        };
        if let ArchiveVerdict::Sound { digest, ignored } = &result.verdict {
            let rejected =
                result.files.iter().filter(|(file, _)| file.status == LoadStatus::Rejected);
            rows.push(ArchiveRow {
                files: result.files.len() as u64,
                files_rejected: rejected.count() as u64,
                members_ignored: ignored.count(),
                digest: Some(digest.clone()),
                ..row
            });
            summary.archives.loaded += 1;
            summary.files.ignored += ignored.count();
            summary.ignored_patterns.merge(ignored);
        } else if let ArchiveVerdict::Damaged { reason, .. } = result.verdict {
            rows.push(ArchiveRow { status: LoadStatus::Rejected, reason: Some(reason), ..row });
            summary.archives.rejected += 1;
        }
    }
    draft.replace(read_again.into_iter().collect(), &rows)
}
