//! The rows of `measures.csv`. A measure may have several rows, such as one for each vendor.

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray, new_null_array};
use globset::{GlobBuilder, GlobMatcher};
use indexmap::IndexMap;
use itertools::Itertools;
use ranlake_spec::tables::{declared_name, roll_up};
use ranlake_spec::{Column, Kind, RollUp, is_key_column, suggest};

use super::RowWithPack;
use crate::{CompiledSpec, Formula, Measure, MeasureDefinition, ResultType, compile};

pub const COLUMNS: &[&str] = &["over_time", "over_objects", "unit", "description"];

/// `rows` has the spec's own rows first, so their definitions are tried before a pack's.
pub fn read(rows: &[RowWithPack], spec: &CompiledSpec) -> Vec<Measure> {
    let mut by_name: IndexMap<String, Vec<RowWithPack>> = IndexMap::new();
    for &(row, pack) in rows {
        let name = row.require("measure", |text| match declared_name(text)? {
            name if is_key_column(&name)
                || ["site", "cell", "coverage"].contains(&name.as_str()) =>
            {
                Err(format!("the name `{name}` is taken; choose another"))
            }
            name => Ok(name),
        });
        name.into_iter().for_each(|name| by_name.entry(name).or_default().push((row, pack)));
    }
    let measures = by_name.iter().map(|(name, rows)| measure(name, rows, spec)).collect_vec();
    let weights = measures.iter().map(|measure| &measure.column).filter(|column| !column.array);
    let weights = weights.map(|column| column.name.as_str()).collect_vec();
    for (measure, rows) in measures.iter().zip(by_name.values()) {
        for (column, rule) in
            [("over_time", &measure.over_time), ("over_objects", &measure.over_objects)]
        {
            if let RollUp::AvgBy(weight) = rule
                && !weights.contains(&weight.as_str())
            {
                let advice = suggest(weight, weights.iter().copied());
                rows[0].0.mark(column, &format!("no measure `{weight}` can be a weight; {advice}"));
            }
        }
    }
    measures
}

fn measure(name: &str, rows: &[RowWithPack], spec: &CompiledSpec) -> Measure {
    let mut definitions: Vec<MeasureDefinition> = Vec::new();
    for &(row, pack) in rows {
        let Some(items) = row.require("item", |text| item_glob(text, spec, pack)) else { continue };
        definitions.extend(row.require("expression", |sql| {
            let new = definition(items, sql, spec, pack)?;
            match definitions
                .first()
                .filter(|first| first.formula.returns_bins() != new.formula.returns_bins())
            {
                Some(_) => Err(format!(
                    "`{name}` is a number in one row and an array in another; split it"
                )),
                None => Ok(new),
            }
        }));
    }
    let first = |column| rows.iter().find_map(|(row, _)| row.text(column)).map(String::from);
    let column = Column {
        array: definitions.first().is_some_and(|first| first.formula.returns_bins()),
        comment: first("description"),
        unit: first("unit"),
        ..Column::new(name, Kind::Double)
    };
    let [over_time, over_objects] =
        ["over_time", "over_objects"].map(|column| roll_up_rule(rows, column));
    Measure { column, definitions, over_time, over_objects }
}

/// The first roll-up rule that a measure's rows give in `column`, or else `sum`. The spec's own
/// rows must agree with each other, but may overrule a pack's.
fn roll_up_rule(rows: &[RowWithPack], column: &str) -> RollUp {
    let mut given =
        rows.iter().filter_map(|&(row, pack)| Some((row, pack, row.parse(column, roll_up)?)));
    let Some((_, _, first)) = given.next() else { return RollUp::Sum };
    for (row, ..) in given.filter(|(_, pack, rule)| pack.is_none() && *rule != first) {
        row.mark(column, "an earlier row gives another rule; give it once");
    }
    first
}

fn item_glob(text: &str, spec: &CompiledSpec, pack: Option<&str>) -> Result<GlobMatcher, String> {
    let glob = GlobBuilder::new(&text.to_lowercase()).build();
    let items = glob
        .map_err(|error| format!("{error}; write an item, or a glob such as *cell*"))?
        .compile_matcher();
    let names = || spec.items.iter().map(|item| item.name.as_str());
    if pack.is_none() && !spec.finds_counters() && !names().any(|name| items.is_match(name)) {
        return Err(format!("no item matches `{text}`; {}", suggest(text, names())));
    }
    Ok(items)
}

fn definition(
    items: GlobMatcher,
    sql: &str,
    spec: &CompiledSpec,
    pack: Option<&'static str>,
) -> Result<MeasureDefinition, String> {
    let declared = spec.items.iter().filter(|item| pack.is_none() && items.is_match(&item.name));
    let declared = declared.flat_map(|item| spec.schema(item).columns).collect_vec();
    let formula = Formula::plan(sql, ResultType::NumberOrBins, &|item, name| {
        let is_made_up = name.ends_with("_all") || name.ends_with("_list");
        match (item, Column::find(&declared, name)) {
            (Some(item), _) => Err(format!("`{item}.{name}` has a prefix; write `{name}` alone")),
            _ if name == "object" => Ok(Column::new(name, Kind::String)),
            (_, Ok(column)) if column.kind == Kind::Long => {
                Ok(Column { kind: Kind::Double, ..column })
            }
            (_, Err(_)) if pack.is_some() || spec.finds_counters() || is_made_up => {
                Ok(Column::for_found_counter(name))
            }
            (_, found) => found,
        }
    })?;
    Ok(MeasureDefinition {
        items,
        needs_fields: pack.is_some() || is_null_without_fields(&formula),
        formula,
        pack,
    })
}

fn is_null_without_fields(formula: &Formula) -> bool {
    let columns = formula.inputs.iter().map(|input| input.column.clone()).collect_vec();
    let value = |column: &Column| -> ArrayRef {
        match column.name.as_str() {
            "period" => std::sync::Arc::new(Float64Array::from(vec![900.0])),
            "object" => std::sync::Arc::new(StringArray::from(vec![""])),
            _ => new_null_array(column.field().data_type(), 1),
        }
    };
    let is_null = || {
        let sample =
            RecordBatch::try_from_iter(columns.iter().map(|own| (&own.name, value(own)))).ok()?;
        let result = compile(formula.expression.clone(), &columns).ok()?.evaluate(&sample).ok()?;
        Some(result.into_array(1).ok()?.is_null(0))
    };
    let has_fields = columns.iter().any(|column| !is_key_column(&column.name));
    has_fields && is_null().unwrap_or(false)
}

/// The measures that no row declares: one for each `pairs(item.field)` in the spec's formulas.
pub fn implied(spec: &CompiledSpec) -> Vec<Measure> {
    let inputs = spec.analysis.formulas().flat_map(|formula| &formula.inputs);
    let columns = inputs.filter(|input| input.item.is_none()).map(|input| &input.column);
    let measure = |column: &Column| {
        let (item, field) = column.source.as_ref()?.split_once('.')?;
        let (items, sql) = (item_glob(item, spec, None).ok()?, format!(r#"pairs("{field}")"#));
        Some(Measure {
            column: column.clone(),
            definitions: vec![definition(items, &sql, spec, None).ok()?],
            over_time: RollUp::Sum,
            over_objects: RollUp::Sum,
        })
    };
    columns.unique_by(|column| &column.name).filter_map(measure).collect()
}
