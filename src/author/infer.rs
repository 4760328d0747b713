//! Rule tables for the groups and counters that sample files name.

use std::path::PathBuf;

use indexmap::IndexMap;
use ranlake_base::{Error, Result};
use ranlake_formula::CompiledSpec;
use ranlake_job::trial::Trial;
use ranlake_spec::{Column, Kind, Schema, SpecFolder, escape_cell, is_key_column};

use super::try_sample;

/// Returns `base` with an `items.csv` and a `fields.csv` for the groups and counters in `files`.
/// They declare the same tables and columns that a run with `base` would make.
pub fn infer(base: &CompiledSpec, trial: &Trial, files: &[PathBuf]) -> Result<CompiledSpec> {
    if !base.is_named() || !base.items.is_empty() {
        return Err(Error::Usage(
            "only a spec without rule tables, for files that name their counters, can infer them"
                .into(),
        ));
    }
    let mut schemas: IndexMap<String, Schema> = IndexMap::new();
    for path in files {
        let report = try_sample(trial, path)?;
        if !report.is_sound() {
            tracing::warn!("{}: {report}", path.display());
        }
        report
            .schemas
            .iter()
            .for_each(|(item, schema)| schemas.entry(item.clone()).or_default().widen(schema));
    }
    if schemas.is_empty() {
        return Err(Error::Usage(
            "the files name no counters; for delimited text, give --spec".into(),
        ));
    }
    let cell =
        |text: &Option<String>| escape_cell(text.as_deref().unwrap_or_default()).into_owned();
    let items = schemas
        .iter()
        .map(|(item, schema)| vec![item.clone(), cell(&schema.source), String::new()]);
    let fields = schemas.iter().flat_map(|(item, schema)| {
        counters(schema).into_values().map(|column| {
            let ty = if column.kind == Kind::String { "text" } else { "f64" };
            let count = if column.array { "any" } else { "" };
            let named =
                [item.clone(), column.name.clone(), ty.into(), count.into(), cell(&column.source)];
            named.into_iter().chain(std::iter::repeat_n(String::new(), 4)).collect()
        })
    });
    let mut folder: SpecFolder = base.folder.clone();
    folder.files.insert("items.csv".into(), csv("item,source,description", items)?);
    folder.files.insert(
        "fields.csv".into(),
        csv("item,field,type,count,source,unit,over_time,over_objects,description", fields)?,
    );
    CompiledSpec::check(&folder)
}

/// One column for each counter. A counter that came in several types has several columns, but can
/// be declared with only one type. The widest wins: text, then a list, then a number.
fn counters(schema: &Schema) -> IndexMap<Option<&str>, &Column> {
    let width = |column: &Column| (column.kind == Kind::String, column.array);
    let mut counters = IndexMap::new();
    for column in schema.columns.iter().filter(|column| !is_key_column(&column.name)) {
        let widest = counters.entry(column.source.as_deref()).or_insert(column);
        if width(column) > width(widest) {
            *widest = column;
        }
    }
    counters
}

pub fn csv(header: &str, rows: impl Iterator<Item = Vec<String>>) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(format!("{header}\n").into_bytes());
    for row in rows {
        writer.write_record(row).map_err(std::io::Error::from)?;
    }
    Ok(writer.into_inner().map_err(csv::IntoInnerError::into_error)?)
}
