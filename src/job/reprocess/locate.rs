//! Finds the bytes of files that are to be read again.

use std::collections::{BTreeMap, HashMap};

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use itertools::Itertools;
use ranlake_base::verdict::Level;
use ranlake_base::{RangeSet, Result};
use ranlake_inbox::Delivery;
use ranlake_lake::{DataFile, Filter, Lake, Snapshot, scan};
use ranlake_ledger::{FileRow, LoadStatus, QuarantineRow, RawRow, TableRow};
use ranlake_spec::{Column, Kind};

use crate::batches::FileBatch;
use crate::load::{LoadTask, Origin};
use crate::pending;

/// The deliveries in the inboxes, by name. Only a topic can have several with one name.
#[derive(Default)]
pub struct InboxContents(HashMap<String, Vec<Delivery>>);

impl InboxContents {
    pub fn add(&mut self, delivery: Delivery) {
        self.0.entry(delivery.name.clone()).or_default().push(delivery);
    }

    /// The delivery with this name and time, or else the newest with this name.
    pub fn get(&self, name: &str, modified: Option<i64>) -> Option<&Delivery> {
        self.0.get(name)?.iter().max_by_key(|own| (Some(own.modified) == modified, own.modified))
    }
}

/// Returns the tasks that read the batch's files again, and the needed files that cannot be found.
/// A file is read from its own archive, from the archive of an identical copy, or from `raw`.
pub fn files(
    snapshot: &Snapshot,
    batch: &FileBatch,
    contents: &InboxContents,
) -> Result<(Vec<LoadTask>, Vec<FileRow>)> {
    let filters = [Filter::Numbers(FileRow::KEY, &batch.ids), Filter::Numbers("ts", &batch.times)];
    let rows = snapshot.rows(&Filter::AnyOf(&filters), |row: &FileRow| {
        batch.ids.contains(row.file_id)
            || row.status == LoadStatus::Superseded
                && row.ts.is_some_and(|ts| batch.times.contains(ts))
    })?;
    let sound = rows.iter().filter(|row| row.digest.is_some());
    let twins = sound.into_group_map_by(|row| (&row.digest, &row.station, row.ts));
    let raw = raw_files(snapshot, &batch.ids)?;

    let mut in_archives: HashMap<&Delivery, BTreeMap<usize, FileRow>> = HashMap::new();
    let mut in_raw: BTreeMap<usize, BTreeMap<usize, FileRow>> = BTreeMap::new();
    let mut lost = Vec::new();
    // One member can be read for only one file, so superseded files choose last.
    let wanted = rows.iter().filter(|row| batch.ids.contains(row.file_id));
    for row in wanted.sorted_by_key(|row| row.status == LoadStatus::Superseded) {
        let twins = twins.get(&(&row.digest, &row.station, row.ts)).into_iter().flatten().copied();
        let is_free = |(copy, now): &(&FileRow, &Delivery)| {
            in_archives.get(now).is_none_or(|taken| !taken.contains_key(&(copy.position as usize)))
        };
        let copies = std::iter::once(row).chain(twins);
        let mut copies = copies
            .filter_map(|copy| Some((copy, contents.get(&copy.archive, Some(copy.modified))?)))
            .filter(is_free);
        let unchanged = copies.clone().find(|(copy, now)| copy.modified == now.modified);
        // An archive with another modification time may have been restored from a backup. The
        // file's digest will show whether it is the same.
        let restored = copies.find(|(copy, _)| copy.digest.is_some());
        let kept_raw = raw.iter().position(|(_, ids)| ids.contains(row.file_id));
        match (unchanged, kept_raw, restored) {
            (Some((copy, now)), ..) | (None, None, Some((copy, now))) => {
                let members = in_archives.entry(now).or_default();
                members.insert(copy.position as usize, row.clone());
            }
            (None, Some(file), _) => {
                in_raw.entry(file).or_default().insert(row.file_id as usize, row.clone());
            }
            (None, None, None) => {
                lost.extend(snapshot.state.notes.needs_rows_of(row).then(|| row.clone()))
            }
        }
    }
    let in_archives =
        in_archives.into_iter().map(|(delivery, files)| (Origin::Inbox(delivery.clone()), files));
    let in_raw = in_raw.into_iter().map(|(file, files)| (Origin::Raw(raw[file].0.clone()), files));
    let tasks = in_archives
        .chain(in_raw)
        .sorted_by_cached_key(|(_, files)| files.values().map(|row| row.file_id).min())
        .map(|(origin, files)| LoadTask {
            origin,
            archive_id: 0,
            again: true,
            wanted: Some(files),
        });
    Ok((tasks.collect(), lost))
}

/// The files of `raw` that may hold `ids`, each with the ids that it does hold.
fn raw_files(snapshot: &Snapshot, ids: &RangeSet) -> Result<Vec<(DataFile, RangeSet)>> {
    let folder = snapshot.storage.child(RawRow::TABLE)?;
    let filter = Filter::Numbers(RawRow::KEY, ids);
    let with_ids = |file: DataFile| {
        let mut held = Vec::new();
        scan(&folder, &file, &filter, &[Column::new(RawRow::KEY, Kind::Long)], &mut |batch| {
            held.extend(batch.column(0).as_primitive::<Int64Type>().iter().flatten());
            Ok(())
        })?;
        Ok((file, held.into_iter().collect()))
    };
    snapshot.files(RawRow::TABLE, &filter)?.into_iter().map(with_ids).collect()
}

/// The tasks that read the archives in quarantine again. The file of a topic's notice that was
/// refused is not in `archives`, and needs a new id. It gets a task only if `lake` is given.
pub fn rejected_archives(
    snapshot: &Snapshot,
    contents: &InboxContents,
    lake: Option<&Lake>,
) -> Result<Vec<LoadTask>> {
    let entries = snapshot
        .rows(&Filter::Null("file_id"), |entry: &QuarantineRow| entry.level == Level::Archive)?;
    let deliveries = entries
        .iter()
        .filter_map(|entry| contents.get(&entry.archive, None))
        .unique()
        .collect_vec();
    let (recorded, mut tasks) = (pending::recorded(snapshot, &deliveries)?, Vec::new());
    for delivery in deliveries {
        match (recorded.get(delivery), lake.filter(|_| delivery.is_from_a_topic())) {
            (Some(row), _) => tasks.push(LoadTask::whole(delivery.clone(), row.archive_id, true)),
            (None, Some(lake)) => {
                tasks.push(LoadTask::whole(delivery.clone(), lake.ids.take(1)?.start, false))
            }
            (None, None) => {}
        }
    }
    Ok(tasks)
}
