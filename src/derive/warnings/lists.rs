//! Warns of a list of stations or objects whose names differ from those in the files.

use std::collections::BTreeSet;

use itertools::Itertools;
use ranlake_base::{RangeSet, Result, counted};
use ranlake_formula::CompiledSpec;
use ranlake_ledger::TableRow;
use ranlake_spec::{Inventory, InventoryRow, InventoryScope};

use crate::reader::{LakeReader, collect};
use crate::reporting::{Completeness, Report};
use crate::rollup::{Grain, Rollup};
use crate::{inventory, times};

/// A warning for each list in which most rows match nothing that has reported lately.
pub fn inventory_warnings(spec: &CompiledSpec, reader: &LakeReader) -> Result<Vec<String>> {
    let Some(hours) = times::bounds(&times::extent(&reader.snapshot, Completeness::TABLE)?) else {
        return Ok(Vec::new());
    };
    let (hour, mut warnings) = (spec.zone().hour(*hours.end()), Vec::new());
    for (table, list) in inventory::tables(spec) {
        let Some((list, (file, _))) = list.zip(spec.folder.table(table)) else { continue };
        let reported = if list.has_objects {
            objects(spec, reader, &(hour - times::DAY..=hour).into())?
        } else {
            stations(reader, hour)?
        };
        warnings.extend(
            mismatch(spec, list, &reported, hour).map(|warning| format!("{file}: {warning}")),
        );
    }
    Ok(warnings)
}

/// A station, perhaps an object, and whether that object is the short name of a cell.
type ReportedName = (String, Option<String>, bool);

fn stations(reader: &LakeReader, hour: i64) -> Result<Vec<ReportedName>> {
    let query =
        "select station, cast(null as varchar), false from reports where last_seen is not null";
    collect(reader.sql(query, [("reports", Report::during(reader, &times::hour(hour).into())?)])?)
}

/// The objects that have rows on the days of `times`, in the roll-ups that the spec's formulas read.
fn objects(
    spec: &CompiledSpec,
    reader: &LakeReader,
    times: &RangeSet,
) -> Result<Vec<ReportedName>> {
    let day = times::whole_days(times, spec.zone());
    let inputs = spec.analysis.formulas().flat_map(|formula| &formula.inputs);
    let mut reported = Vec::new();
    for rollup in Rollup::for_inputs(spec, reader.state(), inputs) {
        let query =
            format!("select distinct station, object, {} from days", rollup.item().is_none());
        reported.extend(collect::<ReportedName>(
            reader.sql(&query, [("days", rollup.stored(reader, Grain::Day, &day)?)])?,
        )?);
    }
    Ok(reported)
}

fn mismatch(
    spec: &CompiledSpec,
    list: &Inventory,
    reported: &[ReportedName],
    hour: i64,
) -> Option<String> {
    let (names, mut matched, mut unlisted) = (&spec.settings.names, BTreeSet::new(), None);
    for one in reported {
        match list.find(&one.0, scope_of(one), hour, names) {
            Some(row) => _ = matched.insert(row),
            None => unlisted = unlisted.or(Some(one)),
        }
    }
    let rows = || list.rows.iter().enumerate().filter(|(_, row)| row.times.contains(&hour));
    let (all, (_, InventoryRow { station, object, .. })) =
        (rows().count(), rows().find(|(row, _)| !matched.contains(row))?);
    // If all that has reported is listed, the other rows are right too, and merely silent.
    let (own_station, own_object, _) = unlisted.filter(|_| 2 * matched.len() < all)?;
    Some(format!(
        "{} of its {all} rows match nothing that has reported. It has `{}`, and the files have `{}`, or `{}` for short; mend the list, or set [names] in spec.toml",
        all - matched.len(),
        shown(station, object.as_deref()),
        shown(own_station, own_object.as_deref()),
        shown(names.site(own_station), own_object.as_deref().map(|object| names.cell(object))),
    ))
}

fn scope_of((_, object, is_short): &ReportedName) -> InventoryScope<'_> {
    let scope = if *is_short { InventoryScope::Cell } else { InventoryScope::Object };
    object.as_deref().map_or(InventoryScope::Station, scope)
}

fn shown(station: &str, object: Option<&str>) -> String {
    [Some(station), object].into_iter().flatten().join(" / ")
}

/// Names the rows of a list for `kpi --cells` that match nothing on the days of `times`.
pub fn unmatched_cells(
    spec: &CompiledSpec,
    reader: &LakeReader,
    list: &Inventory,
    times: &RangeSet,
) -> Result<Option<String>> {
    const NAMED: usize = 20;
    let reported = objects(spec, reader, times)?;
    let fitting = reported
        .iter()
        .flat_map(|one| list.fitting_rows(&one.0, scope_of(one), &spec.settings.names));
    let matched: BTreeSet<_> = fitting.map(|(row, _)| row).collect();
    let others = list.rows.iter().enumerate().filter(|(row, _)| !matched.contains(row));
    let others = others.map(|(_, row)| shown(&row.station, row.object.as_deref())).collect_vec();
    Ok((!others.is_empty() && !reported.is_empty()).then(|| {
        let more = if others.len() > NAMED { ", …" } else { "" };
        format!(
            "nothing that reported on these days matches {} of the list: {}{more}",
            counted(others.len(), "row"),
            others.iter().take(NAMED).format(", ")
        )
    }))
}
