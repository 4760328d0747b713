//! Turns what was loaded into a draft of one step. It reads the ledger, lets `settle` choose
//! between copies, and drafts the ledger's tables. The rows are left to the executor. If another
//! writer changes anything that was read, the step is drafted again.
//!
//! A *fresh* file or row is one that this step has read. A *stored* one is in the lake already.
//! The modules below come in groups, and none imports from a later group.

mod lookup;
mod triage;

mod counters;

mod election;

mod files;

pub mod changes;
mod quarantine;

use std::collections::{BTreeMap, BTreeSet};

use election::FileChanges;
use ranlake_base::Result;
use ranlake_lake::Draft;
use ranlake_ledger::{
    ArchiveRow, FileRow, LoadStatus, RawRow, Summary, TableRow, item_table, must_equal,
};
use ranlake_settle::names;
use triage::FinishedTask;
pub use triage::StepReport;

use super::load::{ArchiveVerdict, Loaded, Unit};
use super::rows::TableWork;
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

    let mut files = files::draft_load(job, draft, only, &accepted, &finished, summary)?;
    let read = readings.values().flat_map(|result| &result.files);
    files.fates.read = read.map(|(file, _)| file.file_id).collect();
    // The executors of a cluster take their ids themselves.
    draft.lake.ids.stay_above(files.fates.read.ranges().last().map_or(0, |ids| *ids.end()));
    draft_rows(job, draft, only, &accepted, &mut files, summary)?;
    quarantine::draft(job, draft, only, &finished, &files, summary)?;
    record_archives(job, draft, &finished, summary)?;
    Ok(step)
}

/// Records that the files of `rows` cannot be read again. It also chooses again between their
/// copies and values, since an older release may have left two rows for one sample.
pub fn draft_lost(job: &Job, draft: &mut Draft, rows: &[FileRow]) -> Result<Summary> {
    let mut summary = Summary::default();
    summary.add_lost_files(rows);
    let mut files = files::draft_review(job, draft, rows, &mut summary)?;
    draft_rows(job, draft, None, &[], &mut files, &mut summary)?;
    quarantine::draft(job, draft, None, &[], &files, &mut summary)?;
    Ok(summary)
}

/// Has the executor settle the rows of the item tables and `raw`, and records what that changed.
fn draft_rows(
    job: &Job,
    draft: &mut Draft,
    only: Option<&BTreeSet<String>>,
    loaded: &[&Loaded],
    files: &mut FileChanges,
    summary: &mut Summary,
) -> Result<()> {
    let work = |table: String, loses_rows, overlap| {
        let fresh = loaded.iter().filter_map(|loaded| loaded.tables.get(&table));
        let fresh = fresh.flat_map(|written| written.files.clone()).collect();
        TableWork { table, fresh, loses_rows, overlap }
    };
    let items = draft.state.items().map(|(item, _)| item);
    let items = items.filter(|item| only.is_none_or(|only| only.contains(*item))).map(|item| {
        let loses_rows = files.retracted_items.as_ref().is_none_or(|items| items.contains(item));
        work(item_table(item), loses_rows, files.overlaps.remove(item))
    });
    let keeps_raw = job.spec.settings.lake.keep_raw.is_some() && only.is_none();
    let tables =
        Vec::from_iter(items.chain(keeps_raw.then(|| work(RawRow::TABLE.into(), true, None))));
    let settled = job.executor.settle(job.spec, draft, &files.fates, &tables)?;

    let rows = &mut summary.rows;
    must_equal(
        "rows in new files",
        settled.shown + settled.expired + settled.superseded,
        rows.loaded,
    )?;
    rows.loaded = settled.shown;
    rows.expired += settled.expired;
    rows.superseded += settled.superseded + settled.emptied;
    let touched = changes::loaded_hours(draft, loaded, &files.fates.loaded);
    changes::record(job, draft, touched, &settled.times, &files.reports)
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
            members_hash: Some(job.spec.settings.source.members_hash()),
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
    if !rows.is_empty() {
        draft.state.notes.last_loading_run = Some(job.summary.run_id.clone());
    }
    draft.replace(read_again.into_iter().collect(), &rows)
}
