//! The rule tables `stations.csv` and `objects.csv`.

use std::collections::HashMap;

use super::Tables;
use super::analysis::TakenNames;
use crate::spec::time::{self, EVER};
use crate::spec::{Format, Inventory, Listed, Part, safe_name};

/// Every column but `keys`, `from` and `to` is an attribute, and takes one of `names`.
pub fn read(
    tables: &Tables,
    name: &'static str,
    keys: &[&str],
    names: &mut TakenNames,
) -> Option<Inventory> {
    let sheet = tables.open(name, keys, None)?;
    let (settings, mut inventory) = (tables.settings, Inventory::default());
    let headings: Vec<_> = sheet
        .headings()
        .filter(|heading| !keys.contains(heading) && !["from", "to"].contains(heading))
        .collect();
    for heading in &headings {
        let name = Some(safe_name(heading)).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| {
            format!("`{heading}` cannot name a column; use letters, digits and `_`")
        });
        let name = name
            .and_then(|name| names.take(name))
            .inspect_err(|message| sheet.header().mark(heading, message));
        inventory.attributes.push(name.unwrap_or_default());
    }

    // In the lake a number is unpadded decimal, however a spreadsheet shows it.
    let key = |part: Option<&Part>, text: &str| match text.parse::<u64>() {
        Ok(number)
            if settings.source.format == Format::Binary
                && part.is_none_or(|part| part.ty.is_number()) =>
        {
            number.to_string()
        }
        _ => text.to_string(),
    };
    let mut earlier: HashMap<_, Vec<usize>> = HashMap::new();
    for row in sheet.rows() {
        let span = |column| {
            row.parse(column, |text| time::span(text, crate::spec::Zone(settings.timezone)))
        };
        let times = *span("from").unwrap_or(EVER).start()..=*span("to").unwrap_or(EVER).end();
        let Some(station) =
            row.require("station", |text| Ok(key(settings.binary.file_part("station"), text)))
        else {
            continue;
        };
        let object = keys.contains(&"object").then(|| {
            key(Part::find(&settings.binary.record, "object"), row.text("object").unwrap_or(""))
        });
        let namesakes = earlier.entry((station.clone(), object.clone())).or_default();
        let overlaps = |other: &Listed| {
            other.times.start() <= times.end() && times.start() <= other.times.end()
        };
        if times.is_empty() {
            row.mark("to", "`to` is before `from`; swap them");
        } else if namesakes.iter().any(|&other| overlaps(&inventory.rows[other])) {
            row.mark(
                "station",
                "this is listed twice for the same time; give each row its own `from` and `to`",
            );
        } else {
            namesakes.push(inventory.rows.len());
            let values =
                headings.iter().map(|heading| row.text(heading).map(String::from)).collect();
            inventory.rows.push(Listed { station, object, times, values });
        }
    }
    Some(inventory)
}
