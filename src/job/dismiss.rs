//! Clears faults that will not be mended from `status`: archives in `quarantine`, which the table
//! `archives` still lists, and files that could not be read again, which keep their rows.

use std::collections::BTreeSet;

use ranlake_base::verdict::Level;
use ranlake_base::{Error, Result};
use ranlake_lake::{Edit, Filter, Lake};
use ranlake_ledger::{QuarantineRow, TableRow};

/// Dismisses all of `archives`, or none if one of them is not in quarantine.
pub fn dismiss(lake: &Lake, archives: &BTreeSet<String>, stale_files: bool) -> Result<()> {
    lake.existing_state()?;
    lake.write(|draft| {
        if stale_files {
            draft.state.notes.stale_files = Default::default();
        }
        let entries = draft.snapshot.rows(&Filter::Texts("archive", archives), |entry: &QuarantineRow| {
            entry.level == Level::Archive && archives.contains(&entry.archive)
        })?;
        let found: BTreeSet<_> = entries.iter().map(|entry| entry.archive.clone()).collect();
        if let Some(archive) = archives.difference(&found).next() {
            return Err(Error::Usage(format!(
                "quarantine has no damaged archive `{archive}`; list those that it has with\n  ranlake sql \"select archive from quarantine where level = 'archive'\""
            )));
        }
        let ids = entries.iter().map(|entry| entry.entry_id).collect();
        draft.edit(vec![(QuarantineRow::TABLE.into(), Edit::retract(QuarantineRow::KEY, ids))]).map(drop)
    })
}
