//! The rows of `checks.csv`.

use std::collections::BTreeMap;

use ranlake_spec::Item;
use ranlake_spec::tables::SheetRow;

use crate::{Action, Check, CompiledSpec, Formula};

pub const COLUMNS: &[&str] = &["check", "action", "description"];

/// The checks of each item that has any.
pub fn read<'a>(
    rows: impl Iterator<Item = SheetRow<'a>>,
    spec: &CompiledSpec,
) -> BTreeMap<String, Vec<Check>> {
    let mut by_item: BTreeMap<String, Vec<Check>> = BTreeMap::new();
    for row in rows {
        let item = row.require("item", |name| {
            spec.item(&name.to_lowercase()).map_err(|_| spec.unknown_item(name))
        });
        if let Some(item) = item {
            let checks = by_item.entry(item.name.clone()).or_default();
            checks.extend(check(row, item, checks));
        }
    }
    by_item
}

fn check(row: SheetRow, item: &Item, earlier: &[Check]) -> Option<Check> {
    let actions = [("reject", Action::Reject), ("warn", Action::Warn)];
    let action = row.choice("action", &actions).unwrap_or_default();
    let name = row.text("check").or(row.text("expression")).unwrap_or_default().to_string();
    if earlier.iter().any(|check| check.name == name) {
        row.mark("check", &format!("the check `{name}` comes twice for this item; rename one"));
    }
    let columns = item.columns();
    row.require("expression", |sql| {
        let fails = Formula::condition(sql, &columns)?.compile_failure(&columns)?;
        Ok(Check { name, sql: sql.into(), fails, action })
    })
}
