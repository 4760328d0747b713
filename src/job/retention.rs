//! Which days the spec keeps.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::NaiveDate;
use ranlake_formula::CompiledSpec;
use ranlake_ledger::{FileRow, RawRow, State, TableRow, hidden_table, item_table};

/// The day that it was `age` before `now`. Every earlier day ended more than `age` ago.
pub fn day_ago(spec: &CompiledSpec, now: i64, age: Duration) -> NaiveDate {
    spec.zone().date(now.saturating_sub(age.as_micros().try_into().unwrap_or(i64::MAX)))
}

/// The first day that each table is to keep. Tables that keep every day are absent. `adjust` gets
/// each item with the day that its `keep` gives, and returns the day to use.
pub fn first_days(
    spec: &CompiledSpec,
    state: &State,
    now: i64,
    adjust: impl Fn(&str, Option<NaiveDate>) -> Option<NaiveDate>,
) -> BTreeMap<String, NaiveDate> {
    let lake = &spec.settings.lake;
    let (mut days, mut of_items) = (BTreeMap::new(), Vec::new());
    for (item, _) in state.items() {
        let keep = spec.item(item).ok().and_then(|item| item.keep).or(lake.keep.map(|span| span.0));
        let day = adjust(item, keep.map(|keep| day_ago(spec, now, keep)));
        days.extend([(item_table(item), day), (hidden_table(item), day)]);
        of_items.push(day);
    }
    // A station file expires once all item tables have dropped its days.
    days.insert(FileRow::TABLE.into(), of_items.into_iter().min().flatten());
    days.insert(RawRow::TABLE.into(), lake.keep_raw.map(|span| day_ago(spec, now, span.0)));
    days.retain(|table, _| state.tables.contains_key(table));
    days.into_iter().filter_map(|(table, day)| Some((table, day?))).collect()
}

/// Lets expired days take rows again, if `spec` keeps them for longer than the last spec did.
pub fn reopen_kept_days(spec: &CompiledSpec, state: &mut State, now: i64) {
    let days = first_days(spec, state, now, |_, day| day);
    for (name, table) in &mut state.tables {
        let day = days.get(name).copied();
        if day < table.first_day {
            (table.first_day, state.notes.expired_files_before) = (day, None);
        }
    }
}
