//! Two writers, or two units, may each have chosen a column or table name for a new counter without
//! knowing of the other.

use std::collections::{BTreeMap, HashMap};

use ranlake_ledger::State;
use ranlake_spec::{Column, Schema, Spec};

/// Whether the names that a load chose conflict with those that the lake has taken since. If so,
/// the load must be repeated.
///
/// `written` has the load's tables and their schemas, `known` has the items' schemas as they were
/// when the load began, and `state` is the lake now. There is a conflict if one name stands for two
/// different counters or groups, or if one counter or group has two names.
pub fn clash<'a>(
    spec: &Spec,
    known: &BTreeMap<String, Schema>,
    mut written: impl Iterator<Item = (&'a str, &'a Schema)>,
    state: &State,
) -> bool {
    if !spec.is_named() {
        return false;
    }
    let is_changed = |(item, table): &(&str, &Schema)| known.get(*item) != Some(table);
    let changed: Vec<_> =
        state.items().map(|(item, table)| (item, &table.schema)).filter(is_changed).collect();
    written.any(|(table, ours)| {
        let Some(item) = table.strip_prefix("items/") else { return false };
        let declared = spec.item(item).map(|item| item.columns()).ok();
        changed.iter().any(|&(other, stored)| match (other == item, &declared) {
            (true, Some(declared)) => columns_clash(ours, stored, declared),
            (true, None) => ours.source != stored.source || columns_clash(ours, stored, &[]),
            (false, Some(_)) => false,
            (false, None) => ours.source == stored.source && !known.contains_key(other),
        })
    })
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
