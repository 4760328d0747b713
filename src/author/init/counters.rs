//! Decides how each column of an export is rolled up, and gives it a KPI if no pack does.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_formula::{CompiledSpec, ResultType};
use ranlake_spec::{Column, SpecFolder, escape_cell, heading};

use super::headings::Meaning;
use crate::infer::csv;

/// More would slow every command, and nobody would look at them all.
const MOST_KPIS: usize = 200;

/// A column of numbers in an export.
pub struct Counter<'a> {
    pub item: &'a str,
    column: &'a Column,
    /// As the file spells it.
    heading: &'a str,
    is_percent: bool,
}

impl<'a> Counter<'a> {
    pub fn new(
        item: &'a str,
        column: &'a Column,
        headings: &'a IndexMap<String, (String, bool)>,
    ) -> Self {
        let source = column.source.as_deref().unwrap_or(&column.name);
        let seen = headings.get(source).filter(|_| heading(source) == source);
        let (heading, has_sign) = seen.map_or((source, false), |(own, has_sign)| (own, *has_sign));
        let is_percent = has_sign || heading.contains('%') || column.unit.as_deref() == Some("%");
        Self { item, column, heading, is_percent }
    }

    fn rule(&self) -> &'static str {
        let is = |meaning: Meaning| meaning.fits(self.heading);
        match () {
            () if is(Meaning::Count) && !self.is_percent => "sum",
            () if is(Meaning::Maximum) => "max",
            () if is(Meaning::Minimum) && !is(Meaning::Duration) => "min",
            () if is(Meaning::Average) || self.is_percent => "avg",
            () => "sum",
        }
    }

    fn unit(&self) -> String {
        if self.is_percent { "%".into() } else { self.column.unit.clone().unwrap_or_default() }
    }
}

/// Writes `fields.csv` for the counters that are not summed. Returns their headings by their rule.
pub fn write_rules<'a>(
    counters: &[Counter<'a>],
    folder: &mut SpecFolder,
) -> Result<BTreeMap<&'static str, Vec<&'a str>>> {
    let special = counters.iter().filter(|own| own.rule() != "sum").collect_vec();
    let row = |own: &&Counter| {
        let (source, unit) = (escape_cell(own.heading), own.unit());
        [own.item, &own.column.name, &source, own.rule(), own.rule(), &escape_cell(&unit)]
            .map(String::from)
            .into()
    };
    if !special.is_empty() {
        let table = csv("item,field,source,over_time,over_objects,unit", special.iter().map(row))?;
        folder.files.insert("fields.csv".into(), table);
    }
    Ok(special
        .into_iter()
        .map(|own| (own.rule(), own.heading))
        .into_group_map()
        .into_iter()
        .collect())
}

/// Writes `kpis.csv`, with a KPI for each of `counters`. `spec` tells which names are taken.
pub fn write_kpis<'a>(
    counters: impl Iterator<Item = &'a Counter<'a>>,
    spec: &CompiledSpec,
    folder: &mut SpecFolder,
) -> Result<Vec<String>> {
    let counters = counters.filter(|own| {
        ![Meaning::Identifier, Meaning::Station, Meaning::Object]
            .iter()
            .any(|meaning| meaning.fits(own.heading))
    });
    let (mut names, mut rows) = (Vec::<String>::new(), Vec::new());
    for own @ Counter { item, column: Column { name, .. }, heading, .. } in counters.take(MOST_KPIS)
    {
        let is_taken = ["network", "coverage", "site", "cell"].contains(&name.as_str())
            || names.contains(name)
            || spec.analysis.kpi(name).is_ok()
            || spec.analysis.measure(name).is_some();
        names.push(if is_taken { format!("{item}_{name}") } else { name.clone() });
        // A name may be one of SQL's own words.
        let plain = Some(format!("{item}.{name}"))
            .filter(|sql| spec.formula(sql, ResultType::Number).is_ok());
        let expression = plain.unwrap_or_else(|| format!(r#""{item}"."{name}""#));
        let better = [(Meaning::Bad, "low"), (Meaning::Good, "high")]
            .into_iter()
            .find(|(meaning, _)| meaning.fits(heading));
        let cells = [
            names[names.len() - 1].as_str(),
            &expression,
            &own.unit(),
            better.map_or("", |own| own.1),
            heading,
        ];
        rows.push(cells.map(|cell: &str| escape_cell(cell).into_owned()).into());
    }
    if !rows.is_empty() {
        folder
            .files
            .insert("kpis.csv".into(), csv("kpi,expression,unit,better,title", rows.into_iter())?);
    }
    Ok(names)
}
