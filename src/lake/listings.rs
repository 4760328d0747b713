//! What a handle knows of the tables' logs: their lists of data files, and where they end. A run
//! saves the lists for the next, which thus need not replay the log of every table that it reads.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use itertools::Itertools;
use ranlake_base::runtime::lock;
use ranlake_base::{Error, Result};
use ranlake_ledger::State;
use ranlake_storage::Storage;

use super::commit::Step;
use super::file_list::FileList;

/// Only a hint. It counts if the lake's notes have its id, so one from another history of the lake,
/// as a restore may leave, does not.
pub const SAVED_LISTINGS: &str = "_steps/listings";

/// How long the lake is taken to be as it was seen. A commit copes with what changes in that time, as
/// it must with what changes after any last look.
pub const MOMENT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Listings {
    lists: Mutex<HashMap<String, FileList>>,
    ends: Mutex<HashMap<String, (LogEnd, Instant)>>,
}

/// The version at which a table's log was seen to end.
#[derive(Clone, Copy, PartialEq)]
pub enum LogEnd {
    /// This handle wrote the entry. An engine that does not check may yet have overwritten it.
    Written(u64),
    Verified(u64),
    Unknown,
}

impl Listings {
    pub(super) fn get(&self, table: &str) -> Option<FileList> {
        lock(&self.lists).get(table).cloned()
    }

    pub(super) fn keep(&self, table: &str, listing: &FileList) {
        lock(&self.lists).insert(table.into(), listing.clone());
    }

    pub(super) fn note_end(&self, table: &str, end: LogEnd) {
        lock(&self.ends).insert(table.into(), (end, Instant::now()));
    }

    /// Where the table's log ended a moment ago.
    pub(super) fn recent_end(&self, table: &str) -> LogEnd {
        let ends = lock(&self.ends);
        ends.get(table)
            .filter(|(_, when)| when.elapsed() < MOMENT)
            .map_or(LogEnd::Unknown, |own| own.0)
    }

    pub(super) fn ended_at(&self, table: &str, version: u64) -> bool {
        [LogEnd::Written(version), LogEnd::Verified(version)].contains(&self.recent_end(table))
    }

    /// Applies a step that this process has committed, so that its tables need not be opened again.
    pub(super) fn follow(&self, step: &Step) {
        let mut listings = lock(&self.lists);
        for (table, _) in step.changes.iter().filter(|(_, change)| change.base.is_none()) {
            listings.insert(table.clone(), FileList::default());
        }
        listings.retain(|table, listing| listing.follow(step, table));
    }

    /// Returns the id for [`ranlake_ledger::Notes::listings`].
    pub fn save(&self, lake: &Storage) -> Result<String> {
        const MOST_FILES: usize = 20_000;
        let (all, mut files) = (lock(&self.lists).clone(), 0);
        let shortest = all.iter().sorted_by_key(|(_, listing)| listing.files.len());
        let saved = shortest.map(|(table, listing)| (table.as_str(), listing)).take_while(
            |(_, listing)| {
                files += listing.files.len();
                files <= MOST_FILES
            },
        );
        let step = FileList::as_step(saved);
        lake.put(SAVED_LISTINGS, step.to_bytes()?).map(|()| step.id.to_string())
    }

    /// Takes over the saved listings of the tables that no step has changed since. A handle that
    /// has listings of its own has no need to.
    pub fn recall(&self, lake: &Storage, state: &State) -> Result<()> {
        if state.notes.listings.is_none() || !lock(&self.lists).is_empty() {
            return Ok(());
        }
        let step = match Step::read(lake, SAVED_LISTINGS) {
            Ok(Some(step)) if state.notes.listings == Some(step.id.to_string()) => step,
            Ok(_) | Err(Error::Damaged(_)) => return Ok(()),
            Err(other) => return Err(other),
        };
        for (table, recorded) in &state.tables {
            let mut listing = FileList::default();
            if listing.follow(&step, table) && listing.is_as_new_as(recorded) && listing.step > 0 {
                self.keep(table, &listing);
            }
        }
        Ok(())
    }
}
