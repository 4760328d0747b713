//! Applies today's spec to files that were read before, a batch at a time.

pub mod locate;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use itertools::Itertools;
use locate::InboxContents;
use ranlake_base::{Error, RangeSet, Result};
use ranlake_inbox::Inboxes;
use ranlake_lake::{Draft, Edit, Filter, Snapshot};
use ranlake_ledger::{
    FileRow, LoadStatus, QuarantineRow, RawRow, ReprocessProgress, State, Summary, TableRow,
    hidden_table, item_table,
};
use ranlake_spec::suggest;

use super::batches::{FileBatch, batches};
use super::commit;
use super::commit::changes;
use super::cursors::Cursors;
use super::load::LoadTask;
use super::running::Job;

#[derive(Debug, Default)]
pub struct ReprocessRequest {
    /// If set, only files that cover any of this range are read.
    pub range: Option<RangeInclusive<i64>>,
    pub items: Option<BTreeSet<String>>,
    /// Read only the files and archives that have an entry in `quarantine`.
    pub quarantined: bool,
    pub retype: bool,
    pub dry_run: bool,
}

impl Job<'_> {
    pub(super) fn load_again(
        &mut self,
        inboxes: &Inboxes,
        request: &ReprocessRequest,
    ) -> Result<()> {
        let state = self.lake.existing_state()?;
        self.check_request(&state, request)?;
        let contents = self.list_inboxes(inboxes, &state)?;
        if !request.dry_run {
            self.lake.write(|draft| {
                draft.verify_tables()?;
                self.retype(draft, request).and_then(|()| self.adopt_spec(draft))
            })?;
        }
        let ReprocessRequest { range, items, quarantined, .. } = request;
        let key = format!("{} {range:?} {items:?} {quarantined}", self.spec.hash);
        let ReprocessProgress { done, files_kept, kept } =
            state.notes.reprocess.get(&key).cloned().unwrap_or_default();
        self.summary.add(Summary { files_kept, kept, ..Summary::default() });

        let batches = self.batches(request, done)?;
        for (number, batch) in batches.iter().enumerate() {
            self.later_batches =
                batches[number + 1..].iter().map(|later| later.first_time).collect();
            self.load_batch(inboxes, request, batch, &contents)?;
            if let Some(next) = batches.get(number + 1).filter(|_| !request.dry_run) {
                let (files_kept, kept) = (self.summary.files_kept, &self.summary.kept);
                let progress = ReprocessProgress {
                    done: Some(next.first_time - 1),
                    files_kept,
                    kept: kept.clone(),
                };
                self.store_progress(&key, Some(&progress))?;
            }
        }
        if *quarantined && range.is_none() && items.is_none() {
            let snapshot = self.snapshot_for(request)?;
            let tasks = locate::rejected_archives(
                &snapshot,
                &contents,
                (!request.dry_run).then_some(self.lake),
            )?;
            match request.dry_run {
                true => self.summary.archives.loaded += tasks.len() as u64,
                false => self.load_tasks(inboxes, &snapshot.state, tasks, None)?,
            }
        }
        if request.dry_run {
            return Ok(());
        }
        self.load_reinstated(inboxes)?;
        self.store_progress(&key, None)
    }

    /// Progress under any other spec is dropped, since no command can go on from there.
    fn store_progress(&self, key: &str, progress: Option<&ReprocessProgress>) -> Result<()> {
        self.lake.write(|draft| {
            let all = &mut draft.state.notes.reprocess;
            all.retain(|other, _| other != key && other.starts_with(&self.spec.hash));
            all.extend(progress.map(|progress| (key.into(), progress.clone())));
            Ok(())
        })
    }

    /// Reads the files that had lost to a copy, and no longer do. Returns whether there were any.
    pub(super) fn load_reinstated(&mut self, inboxes: &Inboxes) -> Result<bool> {
        let mut tried = RangeSet::default();
        loop {
            let state = self.lake.head()?;
            let ids = state.notes.files_to_read.difference(&tried);
            if ids.is_empty() {
                return Ok(!tried.is_empty());
            }
            let (contents, filter) =
                (self.list_inboxes(inboxes, &state)?, Filter::Numbers(FileRow::KEY, &ids));
            for batch in batches(self.lake, &filter, |row| ids.contains(row.file_id))? {
                self.load_batch(inboxes, &ReprocessRequest::default(), &batch, &contents)?;
            }
            tried = tried.union(&ids);
        }
    }

    fn snapshot_for(&self, request: &ReprocessRequest) -> Result<Snapshot> {
        if request.dry_run { self.lake.snapshot() } else { self.lake.latest() }
    }

    pub(super) fn list_inboxes(&self, inboxes: &Inboxes, state: &State) -> Result<InboxContents> {
        let (mut contents, start) = (InboxContents::default(), Default::default());
        for inbox in inboxes.iter() {
            // A lake that keeps `raw` can be reprocessed even if its inbox folder is gone.
            let is_gone = inbox.url.scheme() == "file"
                && inbox.url.to_file_path().is_ok_and(|path| !path.exists());
            if !(is_gone && state.tables.contains_key(RawRow::TABLE)) {
                inbox.list_all(
                    &self.spec.settings.source,
                    &self.list_request(inboxes, &start),
                    &mut |delivery| {
                        contents.add(delivery);
                        true
                    },
                )?;
            }
        }
        Ok(contents)
    }

    /// Fails if an inbox is down, so that no batch counts as done without its files.
    pub(super) fn load_tasks(
        &mut self,
        inboxes: &Inboxes,
        state: &State,
        tasks: Vec<LoadTask>,
        only: Option<&BTreeSet<String>>,
    ) -> Result<()> {
        self.load_all(inboxes, state, tasks, only, &Cursors::default())?;
        self.check_outages()
    }

    fn load_batch(
        &mut self,
        inboxes: &Inboxes,
        request: &ReprocessRequest,
        batch: &FileBatch,
        contents: &InboxContents,
    ) -> Result<()> {
        let snapshot = self.snapshot_for(request)?;
        let (tasks, lost) = locate::files(&snapshot, batch, contents)?;
        if request.dry_run {
            self.summary.add_lost_files(&lost);
            let files = tasks.iter().flat_map(|task| &task.wanted).map(BTreeMap::len);
            self.summary.files.loaded += files.sum::<usize>() as u64;
            self.summary.bytes += tasks.iter().map(LoadTask::size).sum::<u64>();
            return Ok(());
        }
        self.load_tasks(inboxes, &snapshot.state, tasks, request.items.as_ref())?;
        if !lost.is_empty() {
            let reviewed = self.lake.write(|draft| commit::draft_lost(self, draft, &lost))?;
            self.summary.add(reviewed);
        }
        Ok(())
    }

    fn check_request(&self, state: &State, request: &ReprocessRequest) -> Result<()> {
        let known = || {
            self.spec
                .items
                .iter()
                .map(|item| item.name.as_str())
                .chain(state.items().map(|(item, _)| item))
        };
        if let Some(item) =
            request.items.iter().flatten().find(|item| !known().contains(item.as_str()))
        {
            return Err(Error::Usage(format!(
                "there is no item `{item}`; {}",
                suggest(item, known())
            )));
        }
        let is_chosen = |item: &String| {
            request.retype && request.items.as_ref().is_none_or(|items| items.contains(item))
        };
        if state.retyped(self.spec).iter().all(|(item, _)| is_chosen(item)) {
            state.check_owner(self.spec)
        } else {
            state.check_fit(self.spec)
        }
    }

    /// Casts the stored columns whose types the spec changes. Rows whose files can be read again
    /// are replaced afterwards.
    fn retype(&self, draft: &mut Draft, request: &ReprocessRequest) -> Result<()> {
        self.check_request(&draft.state, request)?;
        let mut edits = Vec::new();
        for item in draft.state.retyped(self.spec).into_iter().map(|(item, _)| item).dedup() {
            let declared = self.spec.schema(self.spec.item(&item)?);
            for table in [item_table(&item), hidden_table(&item)] {
                let Some(stored) = draft.state.tables.get(&table) else { continue };
                let mut schema = stored.schema.clone();
                for column in &mut schema.columns {
                    *column = declared.column(&column.name).unwrap_or(column).clone();
                }
                schema.widen(&declared);
                draft.define(&table, schema);
                edits.push((table, Edit::Recast));
            }
        }
        let recast = draft.edit(edits)?;
        changes::record(self, draft, BTreeSet::new(), &recast, &RangeSet::default())
    }

    /// The files that `request` asks for, and that start after the time that is `done`.
    fn batches(&self, request: &ReprocessRequest, done: Option<i64>) -> Result<Vec<FileBatch>> {
        let snapshot = self.lake.snapshot()?;
        let ids = request.quarantined.then(|| quarantined(&snapshot, request)).transpose()?;
        let times = request.range.clone().map(RangeSet::from);
        let filters = [
            ids.as_ref().map_or(Filter::All, |ids| Filter::Numbers(FileRow::KEY, ids)),
            times.as_ref().map_or(Filter::All, Filter::Spans),
        ];
        let may_load = |row: &FileRow| match row.status {
            LoadStatus::Loaded => true,
            _ if request.items.is_some() => false,
            LoadStatus::Rejected => true,
            // Today's spec may find that a superseded file is not a copy, or keep an expired day.
            _ => {
                !snapshot.state.has_expired(FileRow::TABLE, self.spec.zone().date(row.last_time()))
            }
        };
        batches(self.lake, &Filter::AllOf(&filters), |row| {
            may_load(row)
                && times.as_ref().is_none_or(|times| row.covers_any(times))
                && ids.as_ref().is_none_or(|ids| ids.contains(row.file_id))
                && Some(row.first_time()) > done
        })
    }
}

/// The files that have an entry in `quarantine`.
fn quarantined(snapshot: &Snapshot, request: &ReprocessRequest) -> Result<RangeSet> {
    let in_scope = |item: &String| request.items.as_ref().is_none_or(|items| items.contains(item));
    let mut ids = Vec::new();
    snapshot.visit_rows(&Filter::All, &mut |entry: QuarantineRow| {
        // An entry without an item, such as an unknown record, may be of a requested item.
        if entry.item.as_ref().is_none_or(in_scope) {
            ids.extend(RangeSet::from_iter(entry.file_ids).ranges());
        }
    })?;
    Ok(ids.into_iter().collect())
}
