//! Carries out for the rows what the ledger has decided for their files: adds the fresh rows that
//! count, and removes or hides the stored rows that they replace. It needs nothing but a draft, so
//! it runs the same way in this process and, table by table, on a cluster.
//!
//! A *fresh* file or row is one that this step has read. A *stored* one is in the lake already.

mod fates;

mod samples;

mod mover;

use std::collections::BTreeMap;

pub use fates::{FileFates, Settled, TableWork};
use mover::Mover;
use ranlake_base::Result;
use ranlake_lake::{Draft, Edit, StationsByFile};
use ranlake_ledger::{RawRow, TableRow, hidden_table};
use ranlake_settle::values::RowLocation;
pub use samples::value_columns;
use samples::{Moves, plan_moves};

/// Drafts the changes to `tables`, and to their hidden tables.
pub fn settle(draft: &mut Draft, fates: &FileFates, tables: &[TableWork]) -> Result<Settled> {
    let mut moves = BTreeMap::new();
    for work in tables {
        if let Some((item, overlap)) = work.item().zip(work.overlap.as_ref()) {
            moves.insert(item, plan_moves(draft, item, &work.fresh, overlap, fates)?);
        }
    }
    let (mut stored_edits, mut fresh_edits) = (Vec::new(), Vec::new());
    for work in tables {
        let (table, fresh) = (work.table.clone(), work.fresh.clone());
        let Some(item) = work.item() else {
            // A superseded copy stays in `raw`, since a mended spec may find that it is not a copy.
            let edit = |ids| Edit::retract(RawRow::KEY, ids);
            stored_edits
                .extend(work.loses_rows.then(|| (table.clone(), edit(fates.read_again.clone()))));
            fresh_edits.push((table, edit(fates.read.difference(&fates.recorded)), fresh));
            continue;
        };
        let edit = |ids, replaced, place| {
            Edit::retract_files(ids, stations_to_move(replaced, moves.get(item), place))
        };
        if work.loses_rows || work.overlap.is_some() {
            let edit = |place| edit(fates.retracted.clone(), &fates.stations_replaced, place);
            stored_edits.push((table.clone(), edit(RowLocation::Shown)));
            stored_edits.push((hidden_table(item), edit(RowLocation::Hidden)));
        }
        // The new data files hold rows of every file that was read, even from a damaged archive.
        let unloaded = fates.read.difference(&fates.loaded);
        fresh_edits.push((
            table,
            edit(unloaded, &fates.fresh_stations_replaced, RowLocation::Fresh),
            fresh,
        ));
    }
    fresh_edits.retain(|(.., files)| !files.is_empty());

    let mover = Mover::new(draft, fates, &moves);
    let times = draft
        .edit_taking(stored_edits, &|table, file, rows| mover.take_stored(table, file, rows))?;
    let unmoved = draft
        .edit_new_files(fresh_edits, &|table, file, rows| mover.take_fresh(table, file, rows))?;
    let mut settled = mover.finish(draft, unmoved)?;
    let emptied = moves.values().map(|moves| moves.emptied).sum();
    settled.add(Settled { times, emptied, ..Settled::default() });
    Ok(settled)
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
