//! Finds the archives of which `archives`, `files` or `quarantine` lack rows.

use std::collections::{BTreeMap, HashMap};

use ranlake_base::{RangeSet, Result};
use ranlake_lake::{Filter, Snapshot};
use ranlake_ledger::{ArchiveRow, FileRow, LoadStatus, Loss, QuarantineRow, TableRow};

use super::stand_ins::is_stand_in;
use crate::load::LoadTask;
use crate::reprocess::locate::InboxContents;

pub struct IncompleteArchives {
    /// To read those that are in the inbox again.
    pub tasks: Vec<LoadTask>,
    /// The names of the first few others that `files` lacks rows of.
    pub absent: Vec<String>,
    /// The modification time of the newest of all those others, or 0.
    pub newest_absent: i64,
}

pub fn incomplete(
    snapshot: &Snapshot,
    losses: &[Loss],
    contents: &InboxContents,
) -> Result<IncompleteArchives> {
    const NAMED: usize = 100;
    let losses_of = |table| losses.iter().filter(move |loss| loss.table == table);
    let lost_ids = |table| {
        losses_of(table).filter(|loss| loss.after_step == 0).map(|loss| loss.archive_ids.clone())
    };
    let (counted, lacking_entries): (RangeSet, RangeSet) =
        (lost_ids(FileRow::TABLE).collect(), lost_ids(QuarantineRow::TABLE).collect());
    let entries_until =
        losses_of(QuarantineRow::TABLE).map(|loss| loss.after_step).filter(|&step| step > 0).min();

    let (mut tasks, mut absent, mut newest_absent) = (BTreeMap::new(), Vec::new(), 0);
    let mut read_again = |id, name: &str, modified| {
        let delivery = contents.get(name, Some(modified)).filter(|own| own.modified == modified);
        delivery.map(|delivery| {
            _ = tasks.entry(id).or_insert_with(|| LoadTask::whole(delivery.clone(), id, true))
        })
    };
    let mut recorded = RangeSet::default();
    snapshot
        .visit_rows(&Filter::All, &mut |archive: ArchiveRow| recorded.insert(archive.archive_id))?;

    // A step records all files of an archive at once. So they need counting only if a data file of
    // the ledger was lost.
    let (mut with_files, mut counts) = (RangeSet::default(), HashMap::<i64, u64>::new());
    snapshot.visit_rows(&Filter::All, &mut |file: FileRow| {
        with_files.insert(file.archive_id);
        if counted.contains(file.archive_id) {
            *counts.entry(file.archive_id).or_default() += 1;
        }
        let lacks_rows = !recorded.contains(file.archive_id)
            || entries_until.is_some_and(|step| file.step > step);
        if lacks_rows && !is_stand_in(&file) {
            read_again(file.archive_id, &file.archive, file.modified);
        }
    })?;
    snapshot.visit_rows(&Filter::All, &mut |archive: ArchiveRow| {
        let id = archive.archive_id;
        let lacks_files = archive.files
            > if with_files.contains(id) { *counts.get(&id).unwrap_or(&u64::MAX) } else { 0 };
        let lacks_entries = lacking_entries.contains(id)
            || entries_until.is_some() && archive.status == LoadStatus::Rejected;
        let is_absent = (lacks_files || lacks_entries)
            && read_again(id, &archive.archive, archive.modified).is_none();
        if is_absent && lacks_files {
            newest_absent = archive.modified.max(newest_absent);
            absent.extend((absent.len() < NAMED).then_some(archive.archive));
        }
    })?;
    Ok(IncompleteArchives { tasks: tasks.into_values().collect(), absent, newest_absent })
}
