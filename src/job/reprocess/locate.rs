//! Finds the bytes of files that are to be read again.

use std::collections::{BTreeMap, HashMap};

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use itertools::Itertools;

use crate::error::Result;
use crate::inbox::Delivery;
use crate::job::batches::FileBatch;
use crate::job::load::{LoadTask, Origin};
use crate::job::pending;
use crate::lake::ledger::{Entry, FileRow, RawRow, Status};
use crate::lake::{DataFile, Filter, RangeSet, Row, Snapshot, scan};
use crate::spec::{Column, Kind};
use crate::verdict::Level;

/// What the inbox holds, by its paths.
pub type Present = HashMap<String, Delivery>;

/// Each file is in its own archive or an identical copy's, or else in `raw`. Also returns the loaded
/// files that are nowhere.
pub fn files(
    snapshot: &Snapshot,
    batch: &FileBatch,
    present: &Present,
) -> Result<(Vec<LoadTask>, Vec<FileRow>)> {
    let filters = [Filter::Numbers(FileRow::KEY, &batch.ids), Filter::Numbers("ts", &batch.times)];
    let rows = snapshot.rows(&Filter::Any(&filters), |row: &FileRow| {
        batch.ids.contains(row.file_id)
            || row.status == Status::Superseded && row.ts.is_some_and(|ts| batch.times.contains(ts))
    })?;
    let sound = rows.iter().filter(|row| row.digest.is_some());
    let twins = sound.into_group_map_by(|row| (&row.digest, &row.station, row.ts));
    let raw = raw_files(snapshot, &batch.ids)?;

    let mut in_archives: BTreeMap<&str, BTreeMap<usize, FileRow>> = BTreeMap::new();
    let mut in_raw: BTreeMap<usize, BTreeMap<usize, FileRow>> = BTreeMap::new();
    let mut lost = Vec::new();
    // A member is read for one file only, so a superseded twin comes last.
    let wanted = rows.iter().filter(|row| batch.ids.contains(row.file_id));
    for row in wanted.sorted_by_key(|row| row.status == Status::Superseded) {
        let twins = twins.get(&(&row.digest, &row.station, row.ts)).into_iter().flatten().copied();
        let is_free = |copy: &&FileRow| {
            let taken = in_archives.get(copy.archive.as_str());
            taken.is_none_or(|taken| !taken.contains_key(&(copy.position as usize)))
        };
        let copies = std::iter::once(row).chain(twins).filter(is_free);
        let mut copies = copies.filter_map(|copy| Some((copy, present.get(&copy.archive)?)));
        let unchanged = copies.clone().find(|(copy, now)| copy.modified == now.modified);
        // An archive with another time may have been restored. The file's digest will tell.
        let restored = copies.find(|(copy, _)| copy.digest.is_some());
        let kept_raw = raw.iter().position(|(_, ids)| ids.contains(row.file_id));
        match (unchanged, kept_raw, restored) {
            (Some((copy, _)), ..) | (None, None, Some((copy, _))) => {
                let members = in_archives.entry(&copy.archive).or_default();
                members.insert(copy.position as usize, row.clone());
            }
            (None, Some(file), _) => {
                in_raw.entry(file).or_default().insert(row.file_id as usize, row.clone());
            }
            (None, None, None) => lost.extend((row.status == Status::Loaded).then(|| row.clone())),
        }
    }
    let in_archives =
        in_archives.into_iter().map(|(name, files)| (Origin::Inbox(present[name].clone()), files));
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

pub fn rejected_archives(snapshot: &Snapshot, present: &Present) -> Result<Vec<LoadTask>> {
    let entries =
        snapshot.rows(&Filter::Null("file_id"), |entry: &Entry| entry.level == Level::Archive)?;
    let deliveries = entries.iter().filter_map(|entry| present.get(&entry.archive)).collect_vec();
    let recorded = pending::recorded(snapshot, &deliveries)?;
    let again = |delivery: &Delivery| {
        Some(LoadTask::whole(delivery.clone(), recorded.get(&delivery.name)?.archive_id, true))
    };
    Ok(deliveries.into_iter().filter_map(again).collect())
}
