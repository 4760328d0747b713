//! Warns of formulas that name something the lake does not have, or that misread a field.

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;
use datafusion::logical_expr::{BinaryExpr, Operator};
use datafusion::prelude::Expr;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_formula::{
    CompiledSpec, Formula, FormulaInput, ItemColumns, PAIRS, expand_pairs, subexpressions,
};
use ranlake_lake::ParquetReader;
use ranlake_ledger::item_table;
use ranlake_spec::{Column, Kind, RollUp, suggest};

use crate::reader::LakeReader;

/// Warnings about the spec's own KPIs, alerts and measures. Those of packs are left out, since a
/// pack is expected to name many counters that a lake lacks.
pub fn formula_warnings(spec: &CompiledSpec, reader: &LakeReader) -> Result<Vec<String>> {
    let (analysis, items, mut warnings) = (&spec.analysis, reader.fields(), Vec::new());
    let kpis = analysis
        .kpis
        .iter()
        .filter(|kpi| kpi.pack.is_none())
        .map(|kpi| ("KPI", &kpi.name, &kpi.formula));
    let sleeping = analysis
        .sleeping
        .iter()
        .flat_map(|rule| rule.formulas().map(|own| ("alert", &rule.name, own)));
    let of_kpis = analysis.kpi_alerts.iter().map(|rule| ("alert", &rule.name, &rule.kpi.formula));
    for (kind, name, formula) in kpis.chain(sleeping).chain(of_kpis) {
        let own = unseen_input(spec, reader, &items, formula)
            .into_iter()
            .chain(summed_over_period(spec, formula));
        let own = own.chain(missing_pairs(reader, formula, &[])?);
        warnings.extend(own.map(|warning| format!("the {kind} `{name}`: {warning}")));
    }
    for alert in &analysis.alerts {
        let unseen = alert
            .condition
            .inputs
            .iter()
            .find_map(|input| unseen_field(spec, reader, &alert.item, &input.column));
        let own =
            unseen.into_iter().chain(missing_pairs(reader, &alert.condition, &[&alert.item])?);
        warnings.extend(own.map(|warning| format!("the alert `{}`: {warning}", alert.name)));
    }
    for measure in &analysis.measures {
        warnings.extend(measure.warnings(&items));
        let mut own = Vec::new();
        for definition in measure.definitions.iter().filter(|own| own.pack.is_none()) {
            let matching =
                items.iter().map(|own| own.item).filter(|item| definition.items.is_match(item));
            own.extend(missing_pairs(reader, &definition.formula, &matching.collect_vec())?);
        }
        warnings.extend(
            own.iter().map(|warning| format!("the measure `{}`: {warning}", measure.name())),
        );
    }
    Ok(warnings)
}

/// Names an input of `formula` that no file has had, if there is one. Where files name their own
/// counters, only the lake can reveal a misspelt name.
pub fn unseen_input(
    spec: &CompiledSpec,
    reader: &LakeReader,
    items: &[ItemColumns],
    formula: &Formula,
) -> Option<String> {
    formula.inputs.iter().find_map(|FormulaInput { item, column }| match item {
        Some(item) => unseen_field(spec, reader, item, column),
        None => spec.analysis.measure(&column.name)?.unseen_in(items),
    })
}

fn unseen_field(
    spec: &CompiledSpec,
    reader: &LakeReader,
    item: &str,
    Column { name, .. }: &Column,
) -> Option<String> {
    let state = Some(reader.state()).filter(|_| spec.is_named())?;
    let Some(table) = state.tables.get(&item_table(item)) else {
        return Some(format!(
            "no file has had the item `{item}`; {}",
            suggest(item, state.items().map(|item| item.0))
        ));
    };
    let advice = || suggest(name, table.schema.columns.iter().map(|column| column.name.as_str()));
    table
        .schema
        .column(name)
        .is_none()
        .then(|| format!("no file has had `{item}.{name}`; {}", advice()))
}

/// Warns of a formula such as `cell.downtime / cell.period`. Over objects, the counter is summed
/// but `period` is averaged, so the ratio grows with the number of objects.
fn summed_over_period(spec: &CompiledSpec, formula: &Formula) -> Option<String> {
    let inputs = |side: &Expr| {
        let columns = side.column_refs();
        formula
            .inputs
            .iter()
            .filter(|input| columns.iter().any(|own| own.name == input.name()))
            .collect_vec()
    };
    let is_summed = |input: &&FormulaInput| {
        let fields =
            input.item.iter().flat_map(|item| spec.item(item)).flat_map(|item| &item.fields);
        let rule = fields
            .filter(|field| field.name == input.column.name)
            .map(|field| &field.over_objects)
            .next();
        let rule =
            rule.or(spec.analysis.measure(&input.name()).map(|measure| &measure.over_objects));
        input.column.name != "period" && rule.is_none_or(|rule| *rule == RollUp::Sum)
    };
    subexpressions(&formula.expression).into_iter().find_map(|part| {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right }) = part else { return None };
        let [period] = inputs(right)[..] else { return None };
        let summed = inputs(left).into_iter().find(is_summed).filter(|_| period.column.name == "period")?;
        Some(format!(
            "`{}` is summed over objects, and `{}` is averaged; for a share of time, divide by a measure whose expression is `period`",
            summed.name(),
            period.name()
        ))
    })
}

/// Warns of a compressed vector that is read without `pairs`. An input that names no item is looked
/// for in each of `items`.
fn missing_pairs(reader: &LakeReader, formula: &Formula, items: &[&str]) -> Result<Option<String>> {
    let parts = subexpressions(&formula.expression);
    for input in formula.inputs.iter().filter(|input| input.column.array) {
        let is_own = |part: &Expr| part.try_as_col().is_some_and(|own| own.name == input.name());
        let expands = |part: &Expr| matches!(part, Expr::ScalarFunction(call) if call.name() == PAIRS && call.args.iter().any(is_own));
        if parts.iter().filter(|part| is_own(part)).count()
            == parts.iter().filter(|part| expands(part)).count()
        {
            continue;
        }
        for item in input.item.as_deref().into_iter().chain(items.iter().copied()) {
            if looks_compressed(reader, item, &input.column.name)? {
                let name = input.name();
                return Ok(Some(format!(
                    "`{name}` looks like a compressed vector, whose indexes would be added up; write pairs({name})"
                )));
            }
        }
    }
    Ok(None)
}

/// Whether the field's arrays all have the form `n,index,value,…`, in the first row group of each
/// of the newest files.
fn looks_compressed(reader: &LakeReader, item: &str, field: &str) -> Result<bool> {
    const FILES: usize = 8;
    let (table, columns) =
        (item_table(item), [Column { array: true, ..Column::new(field, Kind::Double) }]);
    let (folder, files) =
        (reader.snapshot.storage.child(&table)?, reader.snapshot.listing(&table)?);
    let mut fitting = Vec::new();
    for file in files.iter().sorted_by_key(|file| file.date).rev().take(FILES) {
        for batch in ParquetReader::open(&folder, file)?.decode(0, &columns)? {
            let batch = batch?;
            let vectors =
                batch.column(0).as_list::<i32>().iter().flatten().filter(|vector| vector.len() > 1);
            fitting.extend(vectors.map(|vector| {
                expand_pairs(vector.as_primitive::<Float64Type>().values()).is_some()
            }));
        }
    }
    Ok(!fitting.is_empty() && fitting.iter().all(|fits| *fits))
}
