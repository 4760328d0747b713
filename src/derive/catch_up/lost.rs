//! Puts the rows that derived tables have lost into the backlog.

use ranlake_base::{RangeSet, Result};
use ranlake_formula::CompiledSpec;
use ranlake_lake::Draft;
use ranlake_ledger::{ChangeRow, Loss, TableRow};
use ranlake_spec::HOUR;

use super::stale;
use crate::alerts::{Episode, PeriodAlert};
use crate::derived::{Derived, Method};
use crate::reporting::Completeness;
use crate::{inventory, times};

/// Returns a sentence for each table that has lost rows for good, since their items have expired.
pub fn note_losses(spec: &CompiledSpec, draft: &mut Draft, losses: &[Loss]) -> Result<Vec<String>> {
    let (snapshot, mut gone) = (&draft.snapshot, Vec::new());
    let (tables, notes) = (Derived::all(spec, &snapshot.state), &snapshot.state.notes);
    let has_unread_changes = notes.backlog.cursor < notes.last_change;
    let mut backlog = stale::backlog(snapshot, &tables)?;
    for table in &tables {
        let progress = backlog.tables.entry(table.name.clone()).or_default();
        let is_stored_in = |name: &str| match table.method {
            Method::SampleAlert(_) | Method::Mutes => name == Episode::TABLE,
            Method::PeriodAlert(ref alert) => {
                name == Episode::TABLE || name == PeriodAlert::table_of(alert.name)
            }
            Method::Inventory => inventory::tables(spec).iter().any(|own| own.0 == name),
            Method::Reporting => name == table.name || name == Completeness::TABLE,
            Method::Rollup(..) => name == table.name,
        };
        for loss in losses {
            let is_own = is_stored_in(&loss.table);
            if !(is_own || has_unread_changes && loss.table == ChangeRow::TABLE) {
                continue;
            }
            let (times, mut inputs) =
                (RangeSet::from(loss.times.clone()), table.input_times(snapshot)?);
            if matches!(table.method, Method::Reporting) {
                // An hour in which no station reported has rows too. They follow from the hour before.
                let known = inputs.union(&table.stored_times(snapshot)?);
                inputs = known.ranges().map(|hours| *hours.start()..=hours.end() + HOUR).collect();
            }
            let periods = table.reach.whole_periods(&times, spec.zone());
            let redone = table.reach.affected(&periods.intersection(&inputs), spec.zone());
            progress.add(&redone);
            progress.checkpoint = None;
            if is_own && loss.after_step == 0 {
                progress.lost = progress.lost.union(&redone);
                let expired =
                    times.difference(&times::since(progress.expired_before)).difference(&inputs);
                if !expired.is_empty() && table.items.iter().any(|item| table.reads(item)) {
                    gone.push(format!(
                        "{} may have lost rows of days that have expired",
                        table.name
                    ));
                }
            }
        }
    }
    gone.dedup();
    draft.state.notes.backlog = backlog;
    Ok(gone)
}
