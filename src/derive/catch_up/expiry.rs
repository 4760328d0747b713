//! Derived rows outlive the items that they came from, and are then the only copy. This remembers
//! where that is so, since raising `keep` makes an expired day look like any other.

use ranlake_base::{RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::Snapshot;
use ranlake_ledger::{Progress, State};

use crate::derived::{Derived, Method};
use crate::times;

/// Notes the first kept days of `state` for every derived table. Call it in the step that moves them.
pub fn note_expiry(spec: &CompiledSpec, state: &mut State) {
    let mut backlog = std::mem::take(&mut state.notes.backlog);
    for table in Derived::all(spec, state) {
        backlog
            .tables
            .entry(table.name.clone())
            .and_modify(|progress| note(state, &table, progress));
    }
    state.notes.backlog = backlog;
}

pub fn note(state: &State, table: &Derived, progress: &mut Progress) {
    raise(table, progress, |item| state.first_kept_time(item));
}

/// For a roll-up whose history is not known: takes the last day on which it has rows, and its items
/// have none, as expired.
pub fn note_rows_that_outlived_items(
    snapshot: &Snapshot,
    table: &Derived,
    progress: &mut Progress,
) -> Result<()> {
    if matches!(table.method, Method::Rollup(..)) && snapshot.state.tables.contains_key(&table.name)
    {
        let stored = times::whole_days(&table.stored_times(snapshot)?, snapshot.state.zone());
        let outlived = times::bounds(&stored.difference(&days_with_rows(snapshot, table)?));
        let end = outlived.map(|days| days.end() + 1);
        progress.expired_before = progress.expired_before.max(end);
        raise(table, progress, |_| end);
    }
    Ok(())
}

fn raise(table: &Derived, progress: &mut Progress, expired_before: impl Fn(&str) -> Option<i64>) {
    let of_items = table.items.iter().filter_map(|item| expired_before(item)).max();
    progress.expired_before = progress.expired_before.max(of_items);
    if let Method::Rollup(rollup, _) = &table.method {
        for (measure, time) in rollup.latest_by_measure(expired_before) {
            let known = progress.measures_expired_before.entry(measure).or_insert(time);
            *known = time.max(*known);
        }
    }
}

/// The part of `times` that can be computed again: all but the expired days that have no rows.
pub fn computable(
    snapshot: &Snapshot,
    table: &Derived,
    progress: &Progress,
    times: &RangeSet,
) -> Result<RangeSet> {
    let expired =
        times.difference(&times::since(progress.expired_before)).difference(&progress.lost);
    if expired.is_empty() {
        return Ok(times.clone());
    }
    Ok(times.difference(&expired.difference(&days_with_rows(snapshot, table)?)))
}

fn days_with_rows(snapshot: &Snapshot, table: &Derived) -> Result<RangeSet> {
    let hours = times::extent_of_all(snapshot, table.items.iter())?;
    Ok(times::whole_days(&hours, snapshot.state.zone()))
}
