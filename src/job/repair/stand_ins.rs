//! Keeps the rows of items whose files the ledger has lost. Each such file gets a *stand-in*: a row
//! of `files` that is made up from its rows. A file that is read again, or a later correction, then
//! replaces those rows and does not double them.
//!
//! A stand-in may be a correction whose archive has left the inbox. So one whose values all count
//! is dated like the newest such archive, and the file that it corrected does not win again.

use std::collections::BTreeMap;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{Int64Type, TimestampMicrosecondType};
use itertools::{Itertools, izip};
use ranlake_base::{RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Draft, Edit, Filter, Snapshot};
use ranlake_ledger::{
    FileRow, LoadStatus, QuarantineRow, RawRow, TableRow, hidden_table, item_table,
};
use ranlake_spec::{SECOND, key_columns};

use crate::commit::changes;
use crate::load::ItemsFound;
use crate::running::Job;

pub fn is_stand_in(file: &FileRow) -> bool {
    file.archive_id == 0
}

/// What the rows of one file show.
#[derive(Default)]
struct Traces {
    rows: u64,
    is_partly_hidden: bool,
    last_start: Option<i64>,
    times_by_station: BTreeMap<String, RangeSet>,
}

/// Visits the file id, station and times of each row of `table` that has one of `ids`.
fn visit(
    snapshot: &Snapshot,
    table: &str,
    ids: &RangeSet,
    mut visit: impl FnMut(i64, &str, i64, i64),
) -> Result<()> {
    snapshot.scan(
        table,
        &Filter::Numbers(FileRow::KEY, ids),
        &key_columns(false)[1..],
        &mut |rows: RecordBatch| {
            let [files, periods] = [FileRow::KEY, "period"]
                .map(|name| rows[name].as_primitive::<Int64Type>().values());
            let starts = rows["ts"].as_primitive::<TimestampMicrosecondType>().values();
            for (&id, station, &start, period) in
                izip!(files, rows["station"].as_string::<i32>(), starts, periods)
            {
                if ids.contains(id) {
                    visit(
                        id,
                        station.unwrap_or_default(),
                        start,
                        start + period.max(&1) * SECOND - 1,
                    );
                }
            }
            Ok(())
        },
    )
}

/// Removes the rows of these files from every item and hidden table.
fn retractions(draft: &Draft, ids: &RangeSet) -> Vec<(String, Edit)> {
    let tables = draft.state.items().flat_map(|(item, _)| [item_table(item), hidden_table(item)]);
    tables.map(|table| (table, Edit::retract(FileRow::KEY, ids.clone()))).collect()
}

/// Makes the rows and the ledger agree. Rows without a file get a stand-in. Rows of a file that does
/// not count are removed, and so are the entries in `quarantine` of files that the ledger lacks.
pub fn add(spec: &CompiledSpec, draft: &mut Draft, newest_absent: i64) -> Result<()> {
    let (snapshot, mut known, mut void) =
        (draft.snapshot.clone(), RangeSet::default(), RangeSet::default());
    snapshot.visit_rows(&Filter::All, &mut |file: FileRow| {
        known.insert(file.file_id);
        if matches!(file.status, LoadStatus::Superseded | LoadStatus::Rejected) {
            void.insert(file.file_id);
        }
    })?;
    let unknown = RangeSet::from(0..=i64::MAX).difference(&known);
    let (mut found, mut items) = (BTreeMap::<i64, Traces>::new(), ItemsFound::default());
    for (item, _) in snapshot.state.items() {
        for (table, is_hidden) in [(item_table(item), false), (hidden_table(item), true)] {
            visit(&snapshot, &table, &unknown, |id, station, start, last| {
                let file = found.entry(id).or_default();
                (file.rows, file.last_start) = (file.rows + 1, file.last_start.max(Some(start)));
                file.is_partly_hidden |= is_hidden;
                let times = file.times_by_station.entry(station.into()).or_default();
                *times = times.union(&(start..=last).into());
                items.add(id, station, item);
            })?;
        }
    }
    let stand_in = |(id, traces): (_, Traces)| {
        let file = stand_in(id, &traces, draft.state.step);
        let modified = if traces.is_partly_hidden { 0 } else { newest_absent };
        FileRow { items: spec.is_named().then(|| items.per_stretch(&file)), modified, ..file }
    };
    let stand_ins = found.into_iter().map(stand_in).collect_vec();
    draft.insert(&stand_ins)?;

    let is_stray = |entry: &QuarantineRow| {
        !entry.file_ids.is_empty() && entry.file_ids.iter().all(|&id| unknown.contains(id))
    };
    let strays =
        snapshot.rows(&Filter::All, is_stray)?.into_iter().map(|entry| entry.entry_id).collect();
    let mut edits = retractions(draft, &void);
    edits.push((QuarantineRow::TABLE.into(), Edit::retract(QuarantineRow::KEY, strays)));
    edits.push((RawRow::TABLE.into(), Edit::retract(RawRow::KEY, unknown)));
    draft.edit(edits).map(drop)
}

fn stand_in(id: i64, traces: &Traces, step: u64) -> FileRow {
    let stretches = traces.times_by_station.iter().flat_map(|(station, times)| {
        times.ranges().map(move |range| (station.clone(), *range.start(), range.end() + 1))
    });
    let (stations, starts, ends): (Vec<_>, Vec<_>, Vec<_>) = stretches.multiunzip();
    FileRow {
        file_id: id,
        archive: "an unknown archive".into(),
        member: format!("file {id}"),
        position: id as u64,
        digest: Some(format!("unknown {id}")),
        checksum: "none".into(),
        station: stations.first().cloned(),
        ts: starts.iter().copied().min(),
        last_ts: traces.last_start,
        end_ts: ends.iter().copied().max(),
        records: traces.rows,
        rows: traces.rows,
        step,
        stations,
        starts,
        ends,
        ..FileRow::default()
    }
}

/// Removes the stand-ins whose files have been read again, and returns the ids of the others.
pub fn drop_needless(job: &Job, draft: &mut Draft) -> Result<RangeSet> {
    let snapshot = draft.snapshot.clone();
    let stand_ins = snapshot.rows(&Filter::Numbers("archive_id", &(0..=0).into()), is_stand_in)?;
    let (all, mut shown) =
        (stand_ins.iter().map(|file| file.file_id).collect(), RangeSet::default());
    for (item, _) in snapshot.state.items() {
        visit(&snapshot, &item_table(item), &all, |id, _, _, _| shown.insert(id))?;
    }
    // A binary file replaces only a copy with its own start, which its rows need not show.
    let spans = stand_ins.iter().map(|file| file.first_time()..=file.last_time()).collect();
    let is_binary = |file: &FileRow| {
        !job.spec.is_named() && file.status == LoadStatus::Loaded && !is_stand_in(file)
    };
    let real = snapshot.rows(&Filter::Spans(&spans), is_binary)?;
    let real = real.iter().into_group_map_by(|file| (&file.station, file.rows));
    let is_read_again = |file: &&FileRow| {
        let mut alike = real.get(&(&file.station, file.rows)).into_iter().flatten();
        alike.any(|real| {
            real.first_time() <= file.first_time() && real.last_time() >= file.last_time()
        })
    };
    let left = shown
        .difference(&stand_ins.iter().filter(is_read_again).map(|file| file.file_id).collect());

    let needless = all.difference(&left);
    let edited = draft.edit(retractions(draft, &needless))?;
    draft.replace::<FileRow>(needless, [])?;
    let reports = stand_ins.iter().flat_map(FileRow::stretches).map(|own| own.times()).collect();
    changes::record(job, draft, Default::default(), &edited, &reports)?;
    Ok(left)
}
