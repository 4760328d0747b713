//! Small values that commit with a step, such as how far each job has got.

use std::collections::BTreeMap;

use ranlake_base::RangeSet;
use serde::{Deserialize, Serialize};

use crate::{Backlog, FileRow, LoadStatus, Loss, RunRow, TopicCursor};

/// Declares [`Notes`], and the merge that goes through each of its fields.
macro_rules! notes {
    ($($(#[$about:meta])+ $note:ident: $type:ty,)*) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Notes {
            $($(#[$about])+ pub $note: $type,)*
        }

        impl Notes {
            /// Combines what two writers have made of the notes in `base`. `None` if both changed
            /// the same note, so that the later writer must plan again.
            pub fn merge(base: &Self, ours: &Self, theirs: &Self) -> Option<Self> {
                Some(Self { $($note: changed(&base.$note, &ours.$note, &theirs.$note)?.clone(),)* })
            }
        }
    };
}

notes! {
    /// The row of the last run.
    last_run: Option<RunRow>,
    /// The end of the last run that did not fail.
    last_success: Option<i64>,
    /// How far each topic has been read, by the inbox's name and the topic.
    topics: BTreeMap<String, TopicCursor>,
    /// The last step that changed rows of an item, or what stations have reported.
    last_change: u64,
    /// The times for which stations' files have come or gone since [`Backlog::cursor`].
    changed_reports: RangeSet,
    /// What the derived tables have yet to compute.
    backlog: Backlog,
    /// How far each unfinished `reprocess` has got, by its spec and its request.
    reprocess: BTreeMap<String, ReprocessProgress>,
    /// The ids of files that had lost to a copy, and no longer do. Their rows are not stored, so
    /// they must be read again.
    files_to_read: RangeSet,
    /// The ids of files that should have been read again, and could not be.
    stale_files: RangeSet,
    /// The time before which `files` has no row left to mark as expired.
    expired_files_before: Option<i64>,
    /// The id of the last run that added to `archives`.
    last_loading_run: Option<String>,
    /// The id of the lists of data files that the last loading run saved for the next.
    listings: Option<String>,
    /// What `repair` has yet to bring back. Until it has, no other command uses the lake.
    losses: Vec<Loss>,
}

impl Notes {
    /// Whether the tables should have rows of `file`, so that it matters if it cannot be read again.
    pub fn needs_rows_of(&self, file: &FileRow) -> bool {
        file.status == LoadStatus::Loaded || self.files_to_read.contains(file.file_id)
    }
}

fn changed<'a, T: PartialEq>(base: &T, ours: &'a T, theirs: &'a T) -> Option<&'a T> {
    if ours == base { Some(theirs) } else { (theirs == base).then_some(ours) }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReprocessProgress {
    /// Files that start up to this time are done.
    pub done: Option<i64>,
    /// What the summary said so far of files that could not be read again.
    pub files_kept: u64,
    pub kept: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_writers_may_change_different_notes_but_not_the_same_even_alike() {
        let base = Notes::default();
        let loaded = Notes { last_change: 2, ..base.clone() };
        let ended = Notes { last_success: Some(7), ..base.clone() };
        let both = Notes { last_change: 2, ..ended.clone() };
        assert_eq!(Notes::merge(&base, &loaded, &ended), Some(both));
        assert_eq!(Notes::merge(&base, &loaded, &loaded), None);
    }
}
