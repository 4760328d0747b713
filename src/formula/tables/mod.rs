//! Reads the rule tables that hold SQL, and the site lists. Each is read after the tables that it
//! may refer to: measures before KPIs, and KPIs before alerts.

mod alerts;
mod checks;
mod kpis;
mod measures;

use std::sync::Arc;

use itertools::Itertools;
use ranlake_spec::tables::{ListCells, Sheet, SheetRow, TakenNames, decode_table, read_inventory};
use ranlake_spec::{Mistakes, SpecFolder, packs};

use crate::{CompiledSpec, SILENT_STATION};

/// A row, and the pack that it comes from. The spec's own rows have `None`.
pub type RowWithPack<'a> = (SheetRow<'a>, Option<&'static str>);

pub fn read(spec: &mut CompiledSpec, mistakes: &Mistakes) {
    let taken = packs().filter(|pack| spec.settings.packs.iter().any(|own| own == pack));
    let packs = taken.filter_map(|pack| Some((SpecFolder::built_in(pack).ok()?, Some(pack))));
    let folders = std::iter::once((spec.folder.clone(), None)).chain(packs).collect_vec();
    let open = |spec: &CompiledSpec, table, required: &[&str], optional: &[&str]| {
        let sheets = folders.iter().filter_map(|(folder, pack)| {
            let (name, bytes) = folder.table(table)?;
            let text = decode_table(name, bytes, &spec.settings, mistakes)?;
            Some((Sheet::read(text, required, Some(optional))?, *pack))
        });
        sheets.collect_vec()
    };

    let sheets = open(spec, "checks", &["item", "expression"], checks::COLUMNS);
    spec.checks = checks::read(sheets.iter().flat_map(|(sheet, _)| sheet.rows()), spec);

    // Attributes and KPIs become columns of the same result, so their names must all differ.
    let mut columns =
        TakenNames::new(&["ts", "network", "station", "object", "period", "coverage"]);
    let [stations, objects] =
        [("stations", false), ("objects", true)].map(|(table, has_objects)| {
            read_inventory(spec, mistakes, table, has_objects, &mut columns).map(Arc::new)
        });
    (spec.analysis.stations, spec.analysis.objects) = (stations, objects);

    let sheets = open(spec, "measures", &["measure", "item", "expression"], measures::COLUMNS);
    spec.analysis.measures = measures::read(&rows(&sheets), spec);
    let sheets = open(spec, "kpis", &["kpi", "expression"], kpis::COLUMNS);
    spec.analysis.kpis = kpis::read(&rows(&sheets), spec, &mut columns);

    let names = &mut TakenNames::new(&[SILENT_STATION]);
    let optional = ["window", "count", "per", "severity", "description"];
    let sheets = open(spec, "alerts", &["alert", "item", "where"], &optional);
    spec.analysis.alerts = read_each(&sheets, |row| alerts::row_alert(row, spec, names));
    let optional = ["available", "share", "days", "min_traffic", "for", "severity", "description"];
    let sheets = open(spec, "sleeping", &["alert", "traffic"], &optional);
    spec.analysis.sleeping = read_each(&sheets, |row| alerts::sleeping(row, spec, names));
    let optional = [
        "by",
        "every",
        "above",
        "below",
        "worse_by",
        "unusual",
        "for",
        "min_volume",
        "severity",
        "description",
    ];
    let sheets = open(spec, "kpi_alerts", &["alert", "kpi"], &optional);
    spec.analysis.kpi_alerts = read_each(&sheets, |row| alerts::kpi_alert(row, spec, names));
    let optional = ["alert", "site", "station", "cell", "object", "from", "to", "reason"];
    let sheets = open(spec, "mutes", &[], &optional);
    let cells = ListCells::new(spec, &rows(&sheets).into_iter().map(|own| own.0).collect_vec());
    spec.analysis.mutes = read_each(&sheets, |row| alerts::mute(row, spec, &cells));

    let implied = measures::implied(spec);
    spec.analysis.measures.extend(implied);
}

type Sheets<'a> = [(Sheet<'a>, Option<&'static str>)];

fn rows<'a>(sheets: &'a Sheets) -> Vec<RowWithPack<'a>> {
    sheets.iter().flat_map(|(sheet, pack)| sheet.rows().map(|row| (row, *pack))).collect()
}

fn read_each<T>(sheets: &Sheets, read: impl FnMut(SheetRow) -> Option<T>) -> Vec<T> {
    sheets.iter().flat_map(|(sheet, _)| sheet.rows()).filter_map(read).collect()
}
