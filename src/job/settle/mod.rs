//! Turns the outcomes of loading into a step: chooses winners against the ledger, retracts the
//! losers' rows, and checks that the counts add up. It may be called again after a lost race.

mod elect;
mod files;
mod names;
mod quarantine;

use std::collections::{BTreeMap, BTreeSet};

use files::Files;

use super::load::{Outcome, Read, Source, Unit, Verdict};
use super::{Job, Summary, pending};
use crate::error::{Error, Result};
use crate::lake::ledger::{ArchiveRow, ChangeRow, RawRow, Status};
use crate::lake::{Draft, Edit, RangeSet, Row, Stations, item_table};
use crate::spec::HOUR;
use crate::verdict::Reason;

#[derive(Default)]
pub struct Settled {
    pub summary: Summary,
    /// To be loaded in another step.
    pub undone: Vec<Source>,
    /// Still arriving, or changed while they were read.
    pub postponed: Vec<Source>,
    pub unreadable: Vec<Source>,
}

/// A source that gets its verdict in this step.
type Judged<'a> = (&'a Source, &'a Read);

/// `others_wrote` says whether another writer may have loaded some of the unit's archives too.
pub fn settle(
    job: &Job,
    draft: &mut Draft,
    unit: &Unit,
    outcomes: &[Outcome],
    others_wrote: bool,
) -> Result<Settled> {
    let mut settled = Settled::default();
    let outcomes: Vec<_> =
        outcomes.iter().filter(|outcome| names::accept(job.spec, draft, unit, outcome)).collect();
    let reads: BTreeMap<_, _> = outcomes.iter().flat_map(|outcome| &outcome.reads).collect();
    let judged = judge(job, draft, unit, &reads, others_wrote, &mut settled)?;

    let files = Files::settle(job, draft, unit, &judged, &mut settled.summary)?;
    let read_ids = reads.values().flat_map(|read| &read.files).map(|(file, _)| file.file_id);
    let unloaded: RangeSet = read_ids.filter(|&id| !files.loaded.contains(id)).collect();
    let retracted = retract(job, draft, unit, &files)?;
    append(draft, &outcomes, &unloaded, &mut settled.summary)?;
    record_changes(job, draft, &outcomes, &unloaded, retracted)?;
    quarantine::settle(job, draft, unit, &judged, &files, &mut settled.summary)?;
    record_archives(job, draft, &judged, &mut settled.summary)?;
    Ok(settled)
}

/// Sorts out the sources that get no verdict now.
fn judge<'a>(
    job: &Job,
    draft: &Draft,
    unit: &'a Unit,
    reads: &BTreeMap<&usize, &'a Read>,
    others_wrote: bool,
    settled: &mut Settled,
) -> Result<Vec<Judged<'a>>> {
    let new = unit
        .sources
        .iter()
        .filter(|source| others_wrote && !source.again)
        .filter_map(Source::delivery);
    let recorded = pending::recorded(draft, &new.collect::<Vec<_>>())?;
    let mut judged = Vec::new();
    for (number, source) in unit.sources.iter().enumerate() {
        let delivery = source.delivery();
        let is_young = delivery
            .zip(job.patient_since)
            .is_some_and(|(delivery, since)| delivery.modified > since);
        match reads.get(&number).map(|&read| (read, &read.verdict)) {
            _ if delivery.is_some_and(|delivery| recorded.contains_key(&delivery.name)) => {}
            None => settled.undone.push(source.clone()),
            Some((_, Verdict::Unreadable(message))) => {
                settled.summary.unreadable.push(message.clone());
                settled.unreadable.push(source.clone());
            }
            Some((read, _)) if source.wanted.is_some() => judged.push((source, read)),
            Some((_, Verdict::Changed)) => settled.postponed.push(source.clone()),
            Some((_, Verdict::Damaged { reason: Reason::Truncated, .. })) if is_young => {
                settled.postponed.push(source.clone())
            }
            Some((read, _)) => judged.push((source, read)),
        }
    }
    Ok(judged)
}

/// Takes stored rows out of the tables, and returns their times.
fn retract(
    job: &Job,
    draft: &mut Draft,
    unit: &Unit,
    files: &Files,
) -> Result<BTreeMap<String, RangeSet>> {
    let all = files.superseded.union(&files.reloaded);
    let items = draft
        .state
        .items()
        .map(|(item, _)| item)
        .filter(|item| unit.only.as_ref().is_none_or(|only| only.contains(*item)));
    let mut edits: Vec<_> =
        items.map(|item| (item_table(item), Edit::retract("file_id", all.clone()))).collect();
    let writes_raw = job.spec.settings.lake.keep_raw.is_some() && unit.only.is_none();
    edits.push((
        RawRow::TABLE.into(),
        Edit::retract("file_id", if writes_raw { all } else { files.superseded.clone() }),
    ));
    draft.edit(edits)
}

/// Adds the new files, less the rows of those that do not load and of days that have expired.
fn append(
    draft: &mut Draft,
    outcomes: &[&Outcome],
    unloaded: &RangeSet,
    summary: &mut Summary,
) -> Result<()> {
    let edit = Edit::retract_files(unloaded.clone(), Stations::new());
    let written = outcomes.iter().flat_map(|outcome| outcome.tables.clone());
    let edits = written.map(|(table, written)| (table, edit.clone(), written.files)).collect();
    let mut rows = 0;
    for (table, files) in draft.edit_new_files(edits, &|_, _, _| Ok(()))? {
        let (expired, files): (Vec<_>, Vec<_>) = files
            .into_iter()
            .partition(|file| file.date.is_some_and(|date| draft.state.has_expired(&table, date)));
        if table != RawRow::TABLE {
            let expired: u64 = expired.iter().map(|file| file.rows).sum();
            rows += files.iter().map(|file| file.rows).sum::<u64>();
            (summary.rows.loaded, summary.rows.expired) =
                (summary.rows.loaded.wrapping_sub(expired), summary.rows.expired + expired);
        }
        draft.append(&table, files);
    }
    must_equal("rows in new files", rows, summary.rows.loaded)
}

fn must_equal(what: &str, found: u64, counted: u64) -> Result<()> {
    if found != counted {
        return Err(Error::Failed(format!(
            "there are {found} {what}, and should be {counted}. Nothing was committed; this is a bug in ranlake"
        )));
    }
    Ok(())
}

fn record_changes(
    job: &Job,
    draft: &mut Draft,
    outcomes: &[&Outcome],
    unloaded: &RangeSet,
    retracted: BTreeMap<String, RangeSet>,
) -> Result<()> {
    let zone = job.spec.zone();
    let mut touched = BTreeSet::new();
    for (item, hours) in outcomes.iter().flat_map(|outcome| &outcome.hours) {
        let stays = |hour: i64, ids: &RangeSet| {
            !ids.ranges().all(|ids| unloaded.covers(ids))
                && !draft.state.has_expired(&item_table(item), zone.date(hour))
        };
        touched.extend(
            hours
                .iter()
                .filter(|(hour, ids)| stays(**hour, ids))
                .map(|(hour, _)| (item.clone(), *hour)),
        );
    }
    touched.extend(hours_of(job, &retracted));
    record_hours(job, draft, touched)
}

/// The items and hours of rows that were edited.
pub fn hours_of<'a>(
    job: &Job,
    edited: &'a BTreeMap<String, RangeSet>,
) -> impl Iterator<Item = (String, i64)> + use<'a> {
    let zone = job.spec.zone();
    edited
        .iter()
        .filter_map(|(table, times)| Some((table.strip_prefix("items/")?, times)))
        .flat_map(move |(item, times)| {
            let hours = times.ranges().flat_map(move |times| {
                (zone.hour(*times.start())..=*times.end()).step_by(HOUR as usize)
            });
            hours.map(move |hour| (item.to_string(), zone.hour(hour)))
        })
}

pub fn record_hours(job: &Job, draft: &mut Draft, touched: BTreeSet<(String, i64)>) -> Result<()> {
    let (run_id, step) = (&job.summary.run_id, draft.state.step);
    if !touched.is_empty() {
        draft.state.set_note(ChangeRow::LAST_STEP, &step)?;
    }
    draft.insert(
        &touched
            .into_iter()
            .map(|(item, ts)| ChangeRow { run_id: run_id.clone(), item, ts, step })
            .collect::<Vec<_>>(),
    )
}

fn record_archives(
    job: &Job,
    draft: &mut Draft,
    judged: &[Judged],
    summary: &mut Summary,
) -> Result<()> {
    let (mut rows, framing_hash) = (Vec::new(), job.framing_hash());
    summary.bytes = judged.iter().map(|(source, _)| source.size()).sum();
    let whole = || judged.iter().filter(|(source, _)| source.wanted.is_none());
    for (source, read, delivery) in
        whole().filter_map(|(source, read)| Some((source, read, source.delivery()?)))
    {
        let row = ArchiveRow {
            archive_id: source.archive_id,
            archive: delivery.name.clone(),
            size: delivery.size,
            modified: delivery.modified,
            run_id: job.summary.run_id.clone(),
            framing_hash: framing_hash.clone(),
            ..ArchiveRow::default()
        };
        if let Verdict::Sound { digest, ignored } = &read.verdict {
            let rejected = read.files.iter().filter(|(file, _)| file.status == Status::Rejected);
            let (files, files_rejected) = (read.files.len() as u64, rejected.count() as u64);
            rows.push(ArchiveRow {
                files,
                files_rejected,
                members_ignored: ignored.count(),
                digest: Some(digest.clone()),
                ..row
            });
            summary.archives.loaded += 1;
            summary.files.ignored += ignored.count();
        } else if let Verdict::Damaged { reason, .. } = read.verdict {
            rows.push(ArchiveRow { status: Status::Rejected, reason: Some(reason), ..row });
            summary.archives.rejected += 1;
        }
    }
    draft.replace(
        whole().filter(|(source, _)| source.again).map(|(source, _)| source.archive_id).collect(),
        &rows,
    )
}
