//! Drops whole days past their `keep`. Roll-ups stay, since no row of `changes` tells of it.

use std::collections::BTreeMap;

use chrono::NaiveDate;

use super::Upkeep;
use crate::derive::not_rolled_up;
use crate::error::Result;
use crate::job::Job;
use crate::job::census::windows;
use crate::lake::ledger::{Entry, FileRow, RawRow, Status};
use crate::lake::{Draft, Edit, Filter, RangeSet, Row, Snapshot, item_table};

/// The lake's note of the time before which `files` has no row left to mark as expired.
const MARKED: &str = "expired_files_before";

impl Job<'_> {
    pub(super) fn expire(&self, dry_run: bool, upkeep: &mut Upkeep) -> Result<()> {
        let view = self.lake.rehearse()?;
        let first_days = self.first_days(&view.snapshot)?;
        for (name, &day) in first_days.iter().filter(|(name, _)| *name != FileRow::TABLE) {
            let table = crate::lake::Table::open(&self.lake.storage, name)?;
            for file in table
                .files(&view.before().tables[name].schema, &Filter::All)?
                .iter()
                .filter(|file| file.date < Some(day))
            {
                (upkeep.expired_data_files, upkeep.expired_rows) =
                    (upkeep.expired_data_files + 1, upkeep.expired_rows + file.rows);
            }
        }
        if !dry_run {
            self.lake.write(|draft| self.drop_days(draft))?;
        }
        let Some(&day) = first_days.get(FileRow::TABLE) else { return Ok(()) };
        let (start, end) = (
            view.before().note::<Option<i64>>(MARKED)?.unwrap_or(i64::MIN),
            self.spec.zone().first(day.into()),
        );
        let times: RangeSet = [start..=end - 1].into_iter().collect();
        let is_due = |row: &FileRow| {
            matches!(row.status, Status::Loaded | Status::Rejected)
                && row.last_ts.unwrap_or(row.modified) < end
        };
        let due = windows(
            self.lake,
            &Filter::Any(&[Filter::Numbers("ts", &times), Filter::Null("ts")]),
            is_due,
        )?;
        for window in due {
            upkeep.expired_files += window.files as u64;
            if !dry_run {
                self.lake.write(|draft| mark_expired(draft, &window.ids))?;
            }
        }
        // A file that starts before the day and ends in it is due next time. Few span a month.
        let oldest_left = end.saturating_sub(31 * 24 * crate::spec::HOUR);
        if dry_run {
            Ok(())
        } else {
            self.lake.write(|draft| draft.state.set_note(MARKED, &Some(oldest_left)))
        }
    }

    /// The first day that each table keeps. A station file expires once all item tables have dropped its day.
    fn first_days(&self, snapshot: &Snapshot) -> Result<BTreeMap<String, NaiveDate>> {
        let (lake, state) = (&self.spec.settings.lake, &snapshot.state);
        let not_rolled_up = not_rolled_up(self.spec, snapshot)?;
        let first_day = |table: String, keep: Option<_>| {
            let needed = not_rolled_up.get(&table).copied().unwrap_or(NaiveDate::MAX);
            let day = keep.map(|keep| self.day_ago(keep).min(needed));
            let day = day.max(state.tables.get(&table)?.first_day)?;
            Some((table, day))
        };
        let keep = |item| {
            self.spec.item(item).ok().and_then(|item| item.keep).or(lake.keep.map(|span| span.0))
        };
        let mut days: BTreeMap<_, _> =
            state.items().filter_map(|(item, _)| first_day(item_table(item), keep(item))).collect();
        let of_files = days.values().min().copied().filter(|_| days.len() == state.items().count());
        days.extend(of_files.map(|day| (FileRow::TABLE.into(), day)));
        days.extend(first_day(RawRow::TABLE.into(), lake.keep_raw.map(|span| span.0)));
        Ok(days)
    }

    fn drop_days(&self, draft: &mut Draft) -> Result<()> {
        let mut edits = Vec::new();
        for (table, day) in self.first_days(&draft.snapshot)? {
            let advanced = draft
                .state
                .tables
                .get_mut(&table)
                .is_some_and(|table| table.first_day.replace(day) != Some(day));
            if advanced && table != FileRow::TABLE {
                edits.push((
                    table,
                    Edit::retract(
                        "ts",
                        [i64::MIN..=self.spec.zone().first(day.into()) - 1].into_iter().collect(),
                    ),
                ));
            }
        }
        draft.edit(edits).map(drop)
    }
}

fn mark_expired(draft: &mut Draft, ids: &RangeSet) -> Result<()> {
    let mut rows = draft
        .snapshot
        .rows(&Filter::Numbers(FileRow::KEY, ids), |row: &FileRow| ids.contains(row.file_id))?;
    rows.iter_mut().for_each(|row| row.status = Status::Expired);
    let archives = rows.iter().map(|row| row.archive.clone()).collect();
    let entries = draft.snapshot.rows(&Filter::Texts("archive", &archives), |entry: &Entry| {
        entry.file_ids.iter().any(|&id| ids.contains(id))
    })?;
    let entry_ids = entries.iter().map(|entry| entry.entry_id).collect();
    draft.replace(
        entry_ids,
        &entries
            .into_iter()
            .filter_map(|entry| entry.without(|id| ids.contains(id)))
            .collect::<Vec<_>>(),
    )?;
    draft.replace(ids.clone(), &rows)
}
