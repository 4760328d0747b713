//! Applies today's spec to files that were read before, a window at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::census::{Window, windows};
use super::load::{Origin, Source};
use super::{Job, Summary, pending, settle};
use crate::error::{Error, Result};
use crate::lake::ledger::{Entry, FileRow, RawRow, Status};
use crate::lake::{
    DataFile, Delivery, Draft, Edit, Filter, Inbox, RangeSet, Row, State, item_table, scan,
};
use crate::spec::{Column, Kind, suggest};
use crate::verdict::Level;

#[derive(Debug, Default)]
pub struct Request {
    /// Of the files' starts.
    pub range: Option<RangeInclusive<i64>>,
    pub items: Option<BTreeSet<String>>,
    /// Only what has an entry in `quarantine`.
    pub quarantined: bool,
    pub retype: bool,
    pub dry_run: bool,
}

/// The lake's note of how far each unfinished request has got.
const CURSORS: &str = "reprocess";

#[derive(Clone, Default, Serialize, Deserialize)]
struct Cursor {
    /// Files up to this time are done.
    done: Option<i64>,
    files_kept: u64,
    kept: Vec<String>,
}

impl Job<'_> {
    /// A dry run counts, as `loaded`, the files that it would read.
    pub fn reprocess(&mut self, inbox: &Inbox, request: &Request) -> Result<()> {
        let mut state = self.lake.existing()?;
        self.check_request(&state, request)?;
        // With raw files to read from, the inbox may well be gone.
        let listing = match inbox.list(&self.spec.settings.source, &self.lake.storage) {
            Err(_)
                if state.tables.contains_key(RawRow::TABLE)
                    && inbox.0.local_path().is_some_and(|path| !path.exists()) =>
            {
                Default::default()
            }
            listing => listing?,
        };
        let present: HashMap<_, _> =
            listing.deliveries.iter().map(|delivery| (delivery.name.as_str(), delivery)).collect();
        if !request.dry_run {
            state = self.lake.write(|draft| {
                draft.verify_tables()?;
                self.retype(draft, request)
                    .and_then(|()| self.adopt(draft))
                    .map(|()| draft.state.clone())
            })?;
        }
        let key = format!(
            "{} {:?} {:?} {}",
            self.spec.hash, request.range, request.items, request.quarantined
        );
        let cursor =
            state.note::<BTreeMap<String, Cursor>>(CURSORS)?.remove(&key).unwrap_or_default();
        self.summary.add(Summary {
            files_kept: cursor.files_kept,
            kept: cursor.kept,
            ..Summary::default()
        });

        for window in self.windows(request, cursor.done)? {
            let mut missing = Summary::default();
            let (state, sources) = self.read_ledger(request, |draft| {
                missing = Summary::default();
                sources(draft, &window, &present, &mut missing)
            })?;
            self.summary.add(missing);
            if request.dry_run {
                self.summary.files.loaded += sources
                    .iter()
                    .flat_map(|source| &source.wanted)
                    .map(|files| files.len() as u64)
                    .sum::<u64>();
                self.summary.bytes += sources.iter().map(Source::size).sum::<u64>();
                continue;
            }
            let cursor = Cursor {
                done: Some(window.last_time),
                files_kept: self.summary.files_kept,
                kept: self.summary.kept.clone(),
            };
            self.load_all(inbox, state, sources, request.items.as_ref(), &|draft| {
                set_cursor(draft, &key, Some(cursor.clone()))
            })?;
        }
        if request.quarantined && request.range.is_none() && request.items.is_none() {
            let (state, sources) =
                self.read_ledger(request, |draft| rejected_archives(draft, &present))?;
            if request.dry_run {
                self.summary.archives.loaded += sources.len() as u64;
            } else {
                self.load_all(inbox, state, sources, None, &|_| Ok(()))?;
            }
        }
        if request.dry_run {
            Ok(())
        } else {
            self.lake.write(|draft| set_cursor(draft, &key, None))
        }
    }

    fn read_ledger<T>(
        &self,
        request: &Request,
        mut read: impl FnMut(&Draft) -> Result<T>,
    ) -> Result<(State, T)> {
        if request.dry_run {
            let draft = self.lake.rehearse()?;
            return Ok((draft.before().clone(), read(&draft)?));
        }
        self.lake.write(|draft| Ok((draft.before().clone(), read(draft)?)))
    }

    fn check_request(&self, state: &State, request: &Request) -> Result<()> {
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

    /// Casts the tables whose types the spec changes. The rows that can be read again then are.
    fn retype(&self, draft: &mut Draft, request: &Request) -> Result<()> {
        self.check_request(&draft.state, request)?;
        let mut edits = Vec::new();
        for item in
            draft.state.retyped(self.spec).into_iter().map(|(item, _)| item).dedup().collect_vec()
        {
            let (table, declared) = (item_table(&item), self.spec.schema(self.spec.item(&item)?));
            let mut schema = draft.state.tables[&table].schema.clone();
            schema.columns.iter_mut().for_each(|column| {
                *column = declared.column(&column.name).unwrap_or(column).clone()
            });
            schema.widen(&declared);
            draft.define(&table, schema);
            edits.push((table, Edit::Recast));
        }
        let recast = draft.edit(edits)?;
        settle::record_hours(self, draft, settle::hours_of(self, &recast).collect())
    }

    fn windows(&self, request: &Request, done: Option<i64>) -> Result<Vec<Window>> {
        let mut quarantined = Vec::new();
        if request.quarantined {
            let in_scope =
                |item: &String| request.items.as_ref().is_none_or(|items| items.contains(item));
            self.lake.snapshot()?.visit_rows(&Filter::All, &mut |entry: Entry| {
                // What an unknown record is may be just what the new spec knows.
                if entry.item.as_ref().is_none_or(in_scope) {
                    quarantined.extend(entry.file_ids.into_iter().collect::<RangeSet>().ranges());
                }
            })?;
        }
        let (quarantined, times): (RangeSet, RangeSet) =
            (quarantined.into_iter().collect(), request.range.clone().into_iter().collect());
        let filters = [
            if request.range.is_some() { Filter::Numbers("ts", &times) } else { Filter::All },
            if request.quarantined {
                Filter::Numbers(FileRow::KEY, &quarantined)
            } else {
                Filter::All
            },
        ];
        windows(self.lake, &Filter::Each(&filters), |row| {
            (row.status == Status::Loaded
                || row.status == Status::Rejected && request.items.is_none())
                && (request.range.is_none() || row.ts.is_some_and(|ts| times.contains(ts)))
                && (!request.quarantined || quarantined.contains(row.file_id))
                && Some(row.ts.unwrap_or(row.modified)) > done
        })
    }
}

fn set_cursor(draft: &mut Draft, key: &str, cursor: Option<Cursor>) -> Result<()> {
    let mut cursors: BTreeMap<String, Cursor> = draft.state.note(CURSORS)?;
    if cursors.remove(key).is_some() || cursor.is_some() {
        cursors.extend(cursor.map(|cursor| (key.into(), cursor)));
        draft.state.set_note(CURSORS, &cursors)?;
    }
    Ok(())
}

/// Finds the bytes of each file: in its own archive or an identical copy's, or else in `raw`.
fn sources(
    draft: &Draft,
    window: &Window,
    present: &HashMap<&str, &Delivery>,
    missing: &mut Summary,
) -> Result<Vec<Source>> {
    let filters =
        [Filter::Numbers(FileRow::KEY, &window.ids), Filter::Numbers("ts", &window.times)];
    let is_near = |row: &FileRow| {
        window.ids.contains(row.file_id)
            || row.status == Status::Superseded
                && row.ts.is_some_and(|ts| window.times.contains(ts))
    };
    let rows = draft.snapshot.rows(&Filter::Any(&filters), is_near)?;
    let twins = rows
        .iter()
        .filter(|row| row.digest.is_some())
        .into_group_map_by(|row| (&row.digest, &row.station, row.ts));
    let raw = raw_files(draft, &window.ids)?;

    let mut in_archives: BTreeMap<&str, BTreeMap<usize, FileRow>> = BTreeMap::new();
    let mut in_raw: BTreeMap<usize, BTreeMap<usize, FileRow>> = BTreeMap::new();
    for row in rows.iter().filter(|row| {
        window.ids.contains(row.file_id) && matches!(row.status, Status::Loaded | Status::Rejected)
    }) {
        let copies = || {
            std::iter::once(row).chain(
                twins.get(&(&row.digest, &row.station, row.ts)).into_iter().flatten().copied(),
            )
        };
        let unchanged = copies().find(|copy| {
            present
                .get(copy.archive.as_str())
                .is_some_and(|delivery| delivery.modified == copy.modified)
        });
        // An archive with another time may have been restored. The file's digest will tell.
        let restored = || {
            copies()
                .find(|copy| copy.digest.is_some() && present.contains_key(copy.archive.as_str()))
        };
        let kept_raw = raw.iter().position(|(_, ids)| ids.contains(row.file_id));
        match (unchanged.or_else(|| restored().filter(|_| kept_raw.is_none())), kept_raw) {
            (Some(copy), _) => {
                _ = in_archives
                    .entry(&copy.archive)
                    .or_default()
                    .insert(copy.position as usize, row.clone())
            }
            (None, Some(file)) => {
                _ = in_raw.entry(file).or_default().insert(row.file_id as usize, row.clone())
            }
            (None, None) if row.status == Status::Loaded => {
                missing.keep(row, "its archive is no longer in the inbox")
            }
            (None, None) => {}
        }
    }
    let in_archives =
        in_archives.into_iter().map(|(name, files)| (Origin::Inbox(present[name].clone()), files));
    let in_raw = in_raw.into_iter().map(|(file, files)| (Origin::Raw(raw[file].0.clone()), files));
    let sources = in_archives
        .chain(in_raw)
        .sorted_by_key(|(_, files)| files.values().map(|row| row.file_id).min());
    Ok(sources
        .map(|(origin, files)| Source { origin, archive_id: 0, again: true, wanted: Some(files) })
        .collect())
}

/// The files of `raw` that may hold `ids`, each with the ids that it does hold.
fn raw_files(draft: &Draft, ids: &RangeSet) -> Result<Vec<(DataFile, RangeSet)>> {
    let folder = draft.lake.storage.child(RawRow::TABLE)?;
    let filter = Filter::Numbers(RawRow::KEY, ids);
    let with_ids = |file: DataFile| {
        let mut held = Vec::new();
        scan(&folder, &file, &filter, &[Column::new(RawRow::KEY, Kind::Long)], &mut |batch| {
            held.extend(batch.column(0).as_primitive::<Int64Type>().iter().flatten());
            Ok(())
        })?;
        Ok((file, held.into_iter().collect()))
    };
    draft.snapshot.files(RawRow::TABLE, &filter)?.into_iter().map(with_ids).collect()
}

fn rejected_archives(draft: &Draft, present: &HashMap<&str, &Delivery>) -> Result<Vec<Source>> {
    let entries = draft
        .snapshot
        .rows(&Filter::Null("file_id"), |entry: &Entry| entry.level == Level::Archive)?;
    let deliveries: Vec<_> =
        entries.iter().filter_map(|entry| present.get(entry.archive.as_str()).copied()).collect();
    let recorded = pending::recorded(draft, &deliveries)?;
    let again = |delivery: &Delivery| {
        let archive_id = recorded.get(&delivery.name)?.archive_id;
        Some(Source {
            origin: Origin::Inbox(delivery.clone()),
            archive_id,
            again: true,
            wanted: None,
        })
    };
    Ok(deliveries.into_iter().filter_map(again).collect())
}
