//! Drafts the item tables, their hidden tables and `raw`.

use std::collections::{BTreeMap, BTreeSet};

use ranlake_base::{RangeSet, Result};
use ranlake_lake::{DataFile, Draft, Edit, StationsByFile};
use ranlake_ledger::{RawRow, Summary, TableRow, hidden_table, item_table, must_equal};
use ranlake_settle::values::RowLocation;

use super::files::FileChanges;
use super::mover::{Mover, has_expired};
use super::samples::{Moves, plan_moves};
use crate::load::Loaded;
use crate::running::Job;

/// Adds the fresh rows, and removes or moves the stored rows that they replace. Returns the times
/// at which stored rows changed, by table.
pub fn draft(
    job: &Job,
    draft: &mut Draft,
    only: Option<&BTreeSet<String>>,
    loaded: &[&Loaded],
    changes: &FileChanges,
    summary: &mut Summary,
) -> Result<BTreeMap<String, RangeSet>> {
    let mut fresh: BTreeMap<&str, Vec<DataFile>> = BTreeMap::new();
    for (table, written) in loaded.iter().flat_map(|loaded| &loaded.tables) {
        fresh.entry(table).or_default().extend(written.files.iter().cloned());
    }
    let is_read = |item: &str| only.is_none_or(|only| only.contains(item));
    let mut moves = BTreeMap::new();
    for (item, overlap) in changes.overlaps.iter().filter(|(item, _)| is_read(item)) {
        let files = fresh.get(item_table(item).as_str()).map_or(&[][..], Vec::as_slice);
        moves.insert(item.as_str(), plan_moves(draft, item, files, overlap, changes)?);
    }
    let mover = Mover::new(draft, changes, &moves);

    let mut edits = Vec::new();
    for (item, _) in draft.state.items().filter(|(item, _)| is_read(item)) {
        let loses_rows = changes.retracted_items.as_ref().is_none_or(|items| items.contains(item));
        if loses_rows || moves.contains_key(item) {
            for (table, place) in
                [(item_table(item), RowLocation::Shown), (hidden_table(item), RowLocation::Hidden)]
            {
                let stations = stations_to_move(&changes.stations_replaced, moves.get(item), place);
                edits.push((table, Edit::retract_files(changes.retracted.clone(), stations)));
            }
        }
    }
    if job.spec.settings.lake.keep_raw.is_some() && only.is_none() {
        edits.push((RawRow::TABLE.into(), Edit::retract(RawRow::KEY, changes.read_again.clone())));
    }
    let mut edited =
        draft.edit_taking(edits, &|table, file, rows| mover.take_stored(table, file, rows))?;

    // The new data files hold rows of every file that was read, even from a damaged archive. Take
    // out the rows that do not load.
    let readings = loaded.iter().flat_map(|loaded| loaded.readings.values());
    let read = readings.flat_map(|result| &result.files).map(|(file, _)| file.file_id).collect();
    let edits = fresh.into_iter().map(|(table, files)| {
        (table.to_string(), edit_of_fresh(table, &read, changes, &moves), files)
    });
    let left = draft.edit_new_files(edits.collect(), &|table, file, rows| {
        mover.take_fresh(table, file, rows)
    })?;
    let (kept, expired) = append_unexpired(draft, left);

    let moved = mover.finish(draft)?;
    let (shown, expired) = (kept + moved.fresh_shown, expired + moved.fresh_expired);
    let rows = &mut summary.rows;
    must_equal("rows in new files", shown + expired + moved.fresh_superseded, rows.loaded)?;
    (rows.loaded, rows.expired) = (shown, rows.expired + expired);
    rows.superseded +=
        moved.fresh_superseded + moves.values().map(|moves| moves.emptied).sum::<u64>();
    for (table, times) in moved.times {
        let known = edited.entry(table).or_default();
        *known = known.union(&times);
    }
    Ok(edited)
}

/// The files and stations whose rows an edit hands to the mover: those in `replaced`, and those
/// that have a move from `place`.
fn stations_to_move(
    replaced: &StationsByFile,
    moves: Option<&Moves>,
    place: RowLocation,
) -> StationsByFile {
    let mut lifted = replaced.clone();
    for (file_id, stations) in
        moves.and_then(|moves| moves.stations.get(&place)).into_iter().flatten()
    {
        lifted.entry(*file_id).or_default().extend(stations.iter().cloned());
    }
    lifted
}

fn edit_of_fresh(
    table: &str,
    read: &RangeSet,
    changes: &FileChanges,
    moves: &BTreeMap<&str, Moves>,
) -> Edit {
    match table.strip_prefix("items/") {
        Some(item) => Edit::retract_files(
            read.difference(&changes.loaded),
            stations_to_move(&changes.fresh_stations_replaced, moves.get(item), RowLocation::Fresh),
        ),
        // A superseded copy stays in `raw`, since a mended spec may find that it is not a copy.
        None => Edit::retract(RawRow::KEY, read.difference(&changes.recorded)),
    }
}

/// Adds the data files to their tables, except those of expired days. Returns how many item rows
/// were added, and how many were left out.
fn append_unexpired(draft: &mut Draft, tables: Vec<(String, Vec<DataFile>)>) -> (u64, u64) {
    let (mut kept_rows, mut expired_rows) = (0, 0);
    for (table, files) in tables {
        let (expired, kept): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|file| has_expired(draft, &table, file));
        if table != RawRow::TABLE {
            kept_rows += kept.iter().map(|file| file.rows).sum::<u64>();
            expired_rows += expired.iter().map(|file| file.rows).sum::<u64>();
        }
        draft.append(&table, kept);
    }
    (kept_rows, expired_rows)
}
