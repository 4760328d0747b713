//! Finds what is stale: the times at which a derived table's inputs have changed, and all its times
//! once its definition has.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use itertools::Itertools;
use ranlake_base::runtime::{cores, map_in_parallel};
use ranlake_base::{RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::{Filter, Snapshot};
use ranlake_ledger::{Backlog, ChangeRow, FileRow, Progress, TableRow, item_table};
use ranlake_spec::HOUR;
use serde::Serialize;

use super::expiry;
use crate::derived::{Derived, INVENTORY, MUTES, Method};
use crate::rollup::Grain;
use crate::times;

/// The lake's backlog for `tables` alone, in which all that is stale is pending.
pub fn backlog(snapshot: &Snapshot, tables: &[Derived]) -> Result<Backlog> {
    let (notes, changes) = (&snapshot.state.notes, changes(snapshot)?);
    let tables = map_in_parallel(cores(), tables.iter().collect(), |table| {
        let known = notes.backlog.tables.get(&table.name);
        let mut progress = known.cloned().unwrap_or_default();
        let changed = changes.iter().filter(|(input, _)| table.reads(input));
        let changed = changed.flat_map(|(_, hours)| hours.ranges()).collect();
        progress.add(&table.reach.affected(&changed, snapshot.state.zone()));
        progress.add(&redefined(snapshot, table, known)?);
        if progress.definition_hash.is_none() {
            expiry::note_rows_that_outlived_items(snapshot, table, &mut progress)?;
        }
        expiry::note(&snapshot.state, table, &mut progress);
        if progress.definition_hash.as_ref() != Some(&table.definition) {
            (progress.failed, progress.checkpoint, progress.walked_until) = Default::default();
        }
        (progress.definition_hash, progress.cutoff) =
            (Some(table.definition.clone()), table.cutoff);
        Ok((table.name.clone(), progress))
    })?;
    let tables = tables.into_iter().collect();
    Ok(Backlog { cursor: notes.last_change, tables, horizon: notes.backlog.horizon })
}

/// For each table that loads write, the hours that have changed since the backlog's cursor.
fn changes(snapshot: &Snapshot) -> Result<Vec<(String, RangeSet)>> {
    let notes = &snapshot.state.notes;
    let steps = RangeSet::from(notes.backlog.cursor as i64 + 1..=notes.last_change as i64);
    if steps.is_empty() {
        return Ok(Vec::new());
    }
    let is_new = |change: &ChangeRow| steps.contains(change.step as i64);
    let rows = snapshot.rows(&Filter::Numbers("step", &steps), is_new)?.into_iter();
    let by_item = rows.map(|row| (item_table(&row.item), times::hour(row.ts))).into_group_map();
    let items = by_item.into_iter().map(|(item, hours)| (item, hours.into_iter().collect()));
    let reports = times::whole_hours(&notes.changed_reports, snapshot.state.zone());
    Ok(items.chain([(FileRow::TABLE.into(), reports)]).collect())
}

/// The times that are stale because `table` is new, or has another definition or cutoff than the
/// `known` progress.
fn redefined(snapshot: &Snapshot, table: &Derived, known: Option<&Progress>) -> Result<RangeSet> {
    // A walk needs the days before for its baselines, and the mutes concern all stored episodes.
    let reaches_back = matches!(table.method, Method::PeriodAlert(_) | Method::Mutes);
    let first = table.first_kept_time(&snapshot.state).filter(|_| !reaches_back);
    let affected = |hours: &RangeSet| table.reach.affected(hours, snapshot.state.zone());
    let inputs = || table.input_times(snapshot);
    let stale = match known.map(|known| (known.definition_hash.as_ref(), known.cutoff)) {
        Some((Some(hash), cutoff)) if *hash == table.definition => {
            let passed = times::hours_between(cutoff, table.cutoff);
            if passed.is_empty() { passed } else { passed.intersection(&inputs()?) }
        }
        // An older format's results stay where their input is gone, or some of it has expired.
        Some((None, _)) => {
            let last_expired = first.map(|first| first - 1).into_iter().collect();
            affected(&inputs()?).difference(&affected(&last_expired))
        }
        // Stored rows are included, so that those which the new definition does not yield go.
        _ => affected(&inputs()?.union(&table.stored_times(snapshot)?)),
    };
    Ok(stale.intersection(&times::since(first)))
}

/// For each roll-up table, the part of the days of `times` that is out of date. A query must read
/// finer rows for that part.
pub fn stale_rollups(
    spec: &CompiledSpec,
    snapshot: &Snapshot,
    times: &RangeSet,
) -> Result<BTreeMap<String, RangeSet>> {
    let tables = Derived::rollups(spec, &snapshot.state);
    let backlog = backlog(snapshot, &tables)?;
    let stale = |table: Derived| {
        let Progress { pending, long_days, expired_before, .. } = &backlog.tables[&table.name];
        let mut stale = pending.intersection(&times::whole_days(times, spec.zone()));
        if let Method::Rollup(rollup, Grain::Hour) = &table.method {
            let long_days = long_days.union(&rollup.long_days(snapshot, &stale)?);
            stale = times::with_whole_days(&stale, &long_days, spec.zone());
        }
        // Where rows have expired, the roll-up knows more than the rows that are left.
        Ok((table.name, stale.intersection(&times::since(*expired_before))))
    };
    tables.into_iter().map(stale).collect()
}

/// For each item table, the earliest day that is not rolled up yet. Rows from that day on must not
/// expire.
pub fn not_rolled_up(
    spec: &CompiledSpec,
    snapshot: &Snapshot,
) -> Result<BTreeMap<String, NaiveDate>> {
    let tables = Derived::rollups(spec, &snapshot.state);
    let backlog = backlog(snapshot, &tables)?;
    let needed = tables.iter().flat_map(|table| {
        let pending = &backlog.tables[&table.name].pending;
        table.items.iter().filter_map(|item| {
            let pending =
                times::bounds(&pending.intersection(&times::unexpired(&snapshot.state, item)))?;
            Some((item.clone(), spec.zone().date(*pending.start())))
        })
    });
    Ok(needed.into_grouping_map().min().into_iter().collect())
}

/// How far the derived tables are behind the item tables.
#[derive(Serialize)]
pub struct BacklogSummary {
    /// The hours of data that a roll-up, an alert or completeness has yet to take in.
    pub hours: u64,
    /// The error of each table that cannot be computed, by the table's name.
    pub failures: BTreeMap<String, String>,
}

impl BacklogSummary {
    pub fn read(snapshot: &Snapshot) -> Result<Self> {
        let (tables, changes) = (&snapshot.state.notes.backlog.tables, changes(snapshot)?);
        let timed = tables.iter().filter(|(name, _)| ![INVENTORY, MUTES].contains(&name.as_str()));
        let pending = timed.map(|(_, own)| &own.pending).chain(changes.iter().map(|own| &own.1));
        let pending: RangeSet = pending.flat_map(RangeSet::ranges).collect();
        // A rule's window reaches a little past its hours, and that part is not counted as an hour.
        let hours =
            pending.ranges().map(|range| (times::length(&range.into()) / HOUR).max(1) as u64);
        let failing = tables.iter().filter(|(_, progress)| !progress.failed.is_empty());
        let failures = failing.map(|(name, own)| (name.clone(), own.error.clone())).collect();
        Ok(Self { hours: hours.sum(), failures })
    }
}
