//! Brings back what a salvaged lake has lost, by ordinary loads and by the backlog of the derived
//! tables. Each part can be done twice, so a repair that is killed just starts again.

mod archives;
mod stand_ins;
mod steps;

use std::time::Duration;

use ranlake_base::{RangeSet, Result};
use ranlake_inbox::Inboxes;
use ranlake_lake::Filter;
use ranlake_ledger::{FileRow, LoadStatus, Loss, RawRow, State, TableRow};

use super::batches::batches;
use super::intake::TopicExtent;
use super::pending::SEEN;
use super::reprocess::locate::{self, InboxContents};
use super::running::Job;

impl Job<'_> {
    pub(super) fn make_up_for_losses(&mut self, inboxes: &Inboxes) -> Result<()> {
        if self.lake.head()?.notes.losses.is_empty() {
            return Ok(());
        }
        self.lake.storage.delete(SEEN)?;
        self.lake.write(|draft| {
            let has_lost_steps = draft.state.owner.is_none();
            self.adopt_spec(draft)?;
            if has_lost_steps { steps::infer_notes(self, draft) } else { Ok(()) }
        })?;

        let state = self.lake.head()?;
        let (losses, contents) = (&state.notes.losses, self.list_inboxes(inboxes, &state)?);
        let incomplete = archives::incomplete(&self.lake.latest()?, losses, &contents)?;
        self.lake.write(|draft| stand_ins::add(self.spec, draft, incomplete.newest_absent))?;
        self.load_tasks(inboxes, &self.lake.head()?, incomplete.tasks, None)?;
        let lost = self.read_files_again(inboxes, losses, &contents)?;
        self.load_new(inboxes, TopicExtent::ToTheEnd, &mut |_| true)?;
        self.check_outages()?;

        let left = self.lake.write(|draft| {
            let left = stand_ins::drop_needless(self, draft)?;
            let notes = &mut draft.state.notes;
            notes.stale_files = notes.stale_files.union(&lost).union(&left);
            Ok(left.count())
        })?;
        if left > 0 {
            let named = incomplete
                .absent
                .iter()
                .map(|archive| format!("{archive} is no longer in the inbox"));
            self.summary.lost.extend(named);
            self.summary
                .lost
                .push(format!("the ledger has lost {left} of its files; their rows stay"));
        }
        let gone =
            self.lake.write(|draft| ranlake_derive::note_losses(self.spec, draft, losses))?;
        self.summary.lost.extend(gone);
        self.catch_up(&mut [], Duration::MAX)?;
        self.lake.write(|draft| {
            draft.state.notes.losses.clear();
            Ok(())
        })
    }

    /// Reads the files of which an item, its hidden table or `raw` may have lost rows. Returns those
    /// that an item needs, and that cannot be found.
    fn read_files_again(
        &mut self,
        inboxes: &Inboxes,
        losses: &[Loss],
        contents: &InboxContents,
    ) -> Result<RangeSet> {
        let (state, mut lost) = (self.lake.head()?, RangeSet::default());
        let lacks_rows =
            |file: &FileRow, folder| losses.iter().any(|loss| has_lost(&state, loss, folder, file));
        let is_wanted = |file: &FileRow| {
            let lacks_bytes = |loss: &Loss| {
                loss.table == RawRow::TABLE && file.digest.is_some() && loss.may_touch(file)
            };
            let lacks_any = lacks_rows(file, "items/")
                || lacks_rows(file, "hidden/")
                || losses.iter().any(lacks_bytes);
            lacks_any && file.status != LoadStatus::Expired && !stand_ins::is_stand_in(file)
        };
        for batch in batches(self.lake, &Filter::All, is_wanted)? {
            let snapshot = self.lake.latest()?;
            let (tasks, mut absent) = locate::files(&snapshot, &batch, contents)?;
            self.load_tasks(inboxes, &snapshot.state, tasks, None)?;
            absent.retain(|file| lacks_rows(file, "items/"));
            for file in &absent {
                self.summary.add_kept_file(file, "it has left the inbox, and rows of it are lost");
            }
            lost = lost.union(&absent.iter().map(|file| file.file_id).collect());
        }
        Ok(lost)
    }
}

/// Whether `loss` is of an item's table in `folder`, and may include rows of `file`.
fn has_lost(state: &State, loss: &Loss, folder: &str, file: &FileRow) -> bool {
    let Some(item) = loss.table.strip_prefix(folder) else { return false };
    let has_item =
        || file.items.is_none() || file.stretches().any(|own| own.items().any(|own| own == item));
    let is_kept = Some(file.last_time()) >= state.first_kept_time(&loss.table);
    file.status == LoadStatus::Loaded
        && file.rows > 0
        && loss.may_touch(file)
        && is_kept
        && has_item()
}
