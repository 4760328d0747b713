//! Two writers, or two units, may each have named a new counter without knowing of the other.

use std::collections::HashMap;

use crate::job::load::{Outcome, Unit};
use crate::lake::Draft;
use crate::spec::{Column, Schema, Spec};

/// Widens the tables for `outcome`, unless its names clash with some given since `unit` was made.
/// Then it has to be loaded again.
pub fn accept(spec: &Spec, draft: &mut Draft, unit: &Unit, outcome: &Outcome) -> bool {
    let newer: Vec<_> = draft
        .state
        .items()
        .filter(|(item, table)| spec.is_named() && unit.stored.get(*item) != Some(&table.schema))
        .collect();
    for (table, written) in &outcome.tables {
        let Some(item) = table.strip_prefix("items/") else { continue };
        let declared = spec.item(item).map(|item| item.columns()).ok();
        let clashes = |&(other, stored): &(&str, &crate::lake::TableState)| match (
            other == item,
            &declared,
        ) {
            (true, Some(declared)) => columns_clash(&written.schema, &stored.schema, declared),
            (true, None) => {
                written.schema.source != stored.schema.source
                    || columns_clash(&written.schema, &stored.schema, &[])
            }
            (false, declared) => {
                declared.is_none()
                    && written.schema.source == stored.schema.source
                    && !unit.stored.contains_key(other)
            }
        };
        if newer.iter().any(clashes) {
            return false;
        }
    }
    outcome.tables.iter().for_each(|(table, written)| draft.declare(table, &written.schema));
    true
}

fn columns_clash(ours: &Schema, stored: &Schema, declared: &[Column]) -> bool {
    let counter = |column: &Column| (column.source.clone(), column.kind, column.array);
    let by_name: HashMap<_, _> =
        stored.columns.iter().map(|column| (&column.name, counter(column))).collect();
    let by_counter: HashMap<_, _> =
        stored.columns.iter().map(|column| (counter(column), &column.name)).collect();
    let mut found =
        ours.columns.iter().filter(|column| column.source.is_some() && !declared.contains(column));
    found.any(|column| match by_name.get(&column.name) {
        Some(stored) => *stored != counter(column),
        None => by_counter.contains_key(&counter(column)),
    })
}
