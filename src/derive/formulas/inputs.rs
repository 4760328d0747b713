//! Writes the SQL that brings inputs from several roll-ups together, as the columns of one query.

use itertools::Itertools;
use ranlake_formula::FormulaInput;

/// Quotes names to continue a select list: `["a", "b"]` gives `, "a", "b"`.
pub fn quoted_columns(names: &[&str]) -> String {
    names.iter().map(|name| format!(r#", "{name}""#)).join("")
}

/// A query with the columns `ts`, `keys` and `inputs`. Each source is an item, or `None` for the
/// measures, and the SQL to put after `from`. That SQL must give one row for each time and group.
pub fn join_inputs(
    inputs: &[&FormulaInput],
    keys: &[&str],
    sources: &[(Option<&str>, String)],
) -> String {
    let keys = format!("ts{}", quoted_columns(keys));
    let select = |(item, rows): &(Option<&str>, String)| {
        let values = inputs.iter().map(|input| own_or_null(input, *item)).join("");
        format!("select {keys}{values} from {rows}")
    };
    let all = sources.iter().map(select).join("\nunion all\n");
    if sources.len() == 1 {
        return all;
    }
    // Grouping the union is a full outer join of all the sources, in one pass.
    let values = inputs.iter().map(|input| only_value(input)).join("");
    format!("select {keys}{values} from (\n{all}\n) group by {keys}")
}

/// Selects `input` from the rows of `item`, or NULL if the input belongs to another source.
fn own_or_null(input: &FormulaInput, item: Option<&str>) -> String {
    let value = match input.column.array {
        _ if input.item.as_deref() == item => format!(r#""{}""#, input.column.name),
        true => "cast(null as double[])".into(),
        false => "cast(null as double)".into(),
    };
    format!(r#", {value} as "{}""#, input.name())
}

/// Selects the value of `input` in a group, where at most one row has a value.
fn only_value(input: &FormulaInput) -> String {
    let name = format!(r#""{}""#, input.name());
    match input.column.array {
        true => format!(", first_value({name}) filter (where {name} is not null) as {name}"),
        false => format!(", sum({name}) as {name}"),
    }
}
