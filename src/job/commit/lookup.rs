//! Finds the rows of the table `files` that a step may affect. A usual hour's load affects none.

use std::collections::BTreeSet;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use ranlake_base::runtime::{cores, map_in_parallel};
use ranlake_base::verdict::Level;
use ranlake_base::{RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Filter, Snapshot};
use ranlake_ledger::{FileRow, LoadStatus, QuarantineRow, TableRow, item_table};
use ranlake_settle::copies::SearchKey;
use ranlake_spec::{Column, HOUR, Kind, base_name, uncompressed_name};

use crate::load::ItemsFound;

/// The stored files that could be copies of `files`, or have one of `ids`, or came in `archives`.
/// Also returns the keys for which all copies were found.
pub fn copies(
    spec: &CompiledSpec,
    snapshot: &Snapshot,
    files: &[&FileRow],
    ids: &RangeSet,
    archives: &BTreeSet<String>,
) -> Result<(Vec<FileRow>, HashSet<SearchKey>)> {
    let starts: RangeSet = files.iter().filter_map(|row| row.ts).collect();
    let keys: HashSet<_> = files.iter().flat_map(|row| SearchKey::all(row)).collect();
    let at_any_time = !spec.settings.source.copies_share_time() && !files.is_empty();
    let filters = [
        if at_any_time { Filter::All } else { Filter::Numbers("ts", &starts) },
        Filter::Numbers(FileRow::KEY, ids),
        Filter::Texts("archive", archives),
    ];
    let rows = snapshot.rows(&Filter::AnyOf(&filters), |row: &FileRow| {
        ids.contains(row.file_id)
            || archives.contains(&row.archive)
            || SearchKey::all(row).any(|key| keys.contains(&key))
    })?;
    Ok((with_items(spec, snapshot, rows)?, keys))
}

/// The sound stored files that overlap one of `files` in time for the same station, except those
/// whose ids are in `known`.
pub fn neighbours(
    spec: &CompiledSpec,
    snapshot: &Snapshot,
    files: &[&FileRow],
    known: &RangeSet,
) -> Result<Vec<FileRow>> {
    let spans: RangeSet = files.iter().filter_map(|row| Some(row.ts?..=row.last_ts?)).collect();
    if snapshot.files(FileRow::TABLE, &Filter::Spans(&spans))?.is_empty() {
        return Ok(Vec::new());
    }
    let stretches = files.iter().flat_map(|row| row.stretches());
    let by_station = stretches.map(|stretch| (stretch.station, stretch.times())).into_group_map();
    let by_station: HashMap<_, RangeSet> = by_station
        .into_iter()
        .map(|(station, times)| (station, times.into_iter().collect()))
        .collect();
    let rows = snapshot.rows(&Filter::Spans(&spans), |row: &FileRow| {
        row.digest.is_some()
            && !known.contains(row.file_id)
            && row.stretches().any(|stretch| {
                by_station.get(stretch.station).is_some_and(|times| times.touches(stretch.times()))
            })
    })?;
    with_items(spec, snapshot, rows)
}

/// The items in `files`. `None` if the ledger does not say for one of them.
pub fn items_of<'a>(files: impl Iterator<Item = &'a FileRow>) -> Option<BTreeSet<String>> {
    let lists: Vec<_> = files.map(|row| row.items.as_ref()).collect::<Option<_>>()?;
    let items = lists.into_iter().flatten().dedup().flat_map(|items| items.split_whitespace());
    Some(items.unique().map_into().collect())
}

/// Fills in the items of rows that lack them. Version 1 of the lake's format did not record a
/// file's items, so they are looked up in the item tables.
fn with_items(
    spec: &CompiledSpec,
    snapshot: &Snapshot,
    mut rows: Vec<FileRow>,
) -> Result<Vec<FileRow>> {
    let lacks_items = |row: &FileRow| row.status == LoadStatus::Loaded && row.items.is_none();
    let ids: RangeSet = rows.iter().filter(|row| lacks_items(row)).map(|row| row.file_id).collect();
    if !spec.is_named() || ids.is_empty() {
        return Ok(rows);
    }
    let filter = Filter::Numbers(FileRow::KEY, &ids);
    let keys = [Column::new(FileRow::KEY, Kind::Long), Column::new("station", Kind::String)];
    let items = snapshot.state.items().map(|(item, _)| item).collect();
    let by_item = map_in_parallel(cores(), items, |item| {
        let mut found = HashSet::default();
        snapshot.scan(&item_table(item), &filter, &keys, &mut |batch| {
            let files = batch.column(0).as_primitive::<Int64Type>().iter().flatten();
            let pairs = files.zip(batch.column(1).as_string::<i32>().iter().flatten()).dedup();
            let wanted = pairs.filter(|(id, _)| ids.contains(*id));
            found.extend(wanted.map(|(id, station)| (id, station.to_string())));
            Ok(())
        })?;
        Ok((item, found))
    })?;
    let mut items = ItemsFound::default();
    for (item, found) in by_item {
        found.iter().for_each(|(id, station)| items.add(*id, station, item));
    }
    rows.iter_mut()
        .filter(|row| lacks_items(row))
        .for_each(|row| row.items = Some(items.per_stretch(row)));
    Ok(rows)
}

/// The ids of the rejected files that may have the name of one of `files`.
pub fn rejected_with_same_name(snapshot: &Snapshot, files: &[&FileRow]) -> Result<RangeSet> {
    if files.is_empty() {
        return Ok(RangeSet::default());
    }
    let names: HashSet<_> = files.iter().map(|row| row.base_name()).collect();
    let level = [Level::File.to_string()].into();
    let entries = snapshot.rows(&Filter::Texts("level", &level), |entry: &QuarantineRow| {
        // An entry that stands for many files has only the first one's name, so it may match any.
        let only_name = entry.member.as_deref().filter(|_| entry.count == 1);
        entry.level == Level::File
            && only_name.is_none_or(|member| names.contains(uncompressed_name(base_name(member))))
    })?;
    Ok(entries.into_iter().flat_map(|entry| entry.file_ids).collect())
}

/// The names among `files` that files of other periods also have, such as a fixed `pm.csv`.
pub fn recurring_names(snapshot: &Snapshot, files: &[&FileRow]) -> Result<BTreeSet<String>> {
    let starts: HashMap<_, _> = files.iter().map(|row| (row.base_name(), row.ts)).collect();
    let mut recurring = BTreeSet::new();
    // Searching the nearest hours is much cheaper than searching a day, and usually enough.
    for reach in [2 * HOUR, 26 * HOUR] {
        let open = starts.iter().filter(|(name, _)| !recurring.contains(**name));
        let around: RangeSet =
            open.filter_map(|(_, &ts)| Some(ts? - reach..=ts? + reach)).collect();
        snapshot.visit_rows(&Filter::Numbers("ts", &around), &mut |row: FileRow| {
            if row.digest.is_some() && starts.get(row.base_name()).is_some_and(|&ts| ts != row.ts) {
                recurring.insert(row.base_name().to_string());
            }
        })?;
    }
    Ok(recurring)
}
