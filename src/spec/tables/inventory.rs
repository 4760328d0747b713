//! Site lists as people keep them: `stations.csv`, `objects.csv`, the lists of `kpi --cells`, and the
//! places and times of `mutes.csv`.

use std::ops::RangeInclusive;

use chrono::Datelike;
use foldhash::HashMap;
use itertools::Itertools;

use super::decode_table;
use super::taken::TakenNames;
use crate::mistakes::SpecText;
use crate::number::has_decimal_comma;
use crate::separated::{find_header, is_total};
use crate::sheet::{Sheet, SheetRow, unescape_cell};
use crate::time::EVER;
use crate::{
    DateOrder, Inventory, InventoryRow, Mistakes, Part, Spec, Timestamp, ascii_digits, safe_name,
    time,
};

/// The headings of the columns that name a list's stations and objects.
#[derive(Clone, Copy)]
struct KeyHeadings {
    station: &'static str,
    object: Option<&'static str>,
}

const STATIONS: [&str; 4] = ["station", "site", "site_name", "site_id"];
const OBJECTS: [&str; 4] = ["object", "cell", "cell_name", "cell_id"];

impl KeyHeadings {
    /// The first of the usual headings that stand in some row of `text`.
    fn find(text: &SpecText, has_objects: bool) -> Option<Self> {
        let objects = if has_objects { OBJECTS.map(Some).into() } else { vec![None] };
        let is_there = |keys: &Self| {
            find_header(&text.text, &Vec::from_iter(keys.all().into_iter().map(String::from)))
                .is_some()
        };
        // `site` goes with `cell`, even in a list that has an `object` too.
        let pairs = STATIONS
            .into_iter()
            .zip(objects.clone())
            .chain(STATIONS.into_iter().cartesian_product(objects));
        pairs.map(|(station, object)| Self { station, object }).find(is_there)
    }

    /// What a mistake asks for.
    fn usual(has_objects: bool) -> Self {
        Self { station: "site", object: has_objects.then_some("cell") }
    }

    fn all(self) -> Vec<&'static str> {
        [self.station].into_iter().chain(self.object).collect()
    }
}

/// Reads `stations.csv` or `objects.csv`. Every column other than the keys, `from` and `to` is an
/// attribute, whose name is added to `names`.
pub fn read_inventory(
    spec: &Spec,
    mistakes: &Mistakes,
    table: &str,
    has_objects: bool,
    names: &mut TakenNames,
) -> Option<Inventory> {
    let (name, bytes) = spec.folder.table(table)?;
    let text = decode_table(name, bytes, &spec.settings, mistakes)?;
    let keys = KeyHeadings::find(&text, has_objects).unwrap_or(KeyHeadings::usual(has_objects));
    let sheet = Sheet::read(text, &keys.all(), None)?;
    let is_attribute =
        |heading: &&str| !keys.all().contains(heading) && !["from", "to"].contains(heading);
    let headings: Vec<_> = sheet.headings().filter(is_attribute).collect();
    let attribute = |heading: &&str| {
        let name = Some(safe_name(heading)).filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| {
            format!("`{heading}` cannot name a column; use letters, digits and `_`")
        });
        let name = name.and_then(|name| names.take(name));
        name.inspect_err(|message| sheet.header().mark(heading, message)).unwrap_or_default()
    };
    let mut inventory = Inventory::new(headings.iter().map(attribute).collect(), has_objects);
    for (row, mut listed) in rows(spec, &sheet, keys, &headings) {
        listed.object = has_objects.then(|| listed.object.unwrap_or_default());
        if !inventory.add(listed) {
            let message =
                "this is listed twice for the same time; give each row its own `from` and `to`";
            row.mark(keys.station, message);
        }
    }
    Some(inventory)
}

/// Reads a list for `kpi --cells`. A row without a cell stands for its whole site. The list's only
/// attribute is `group`.
pub fn read_cells(spec: &Spec, mistakes: &Mistakes, name: &str, bytes: &[u8]) -> Option<Inventory> {
    let text = decode_table(name, bytes, &spec.settings, mistakes)?;
    let keys = KeyHeadings::find(&text, true).or_else(|| KeyHeadings::find(&text, false));
    let keys = keys.unwrap_or(KeyHeadings::usual(true));
    let sheet = Sheet::read(text, &keys.all(), None)?;
    let headings: Vec<_> = sheet.headings().filter(|heading| *heading == "group").collect();
    let mut cells =
        Inventory::new(headings.iter().map(ToString::to_string).collect(), keys.object.is_some());
    let mut seen = std::collections::HashSet::new();
    for (row, listed) in rows(spec, &sheet, keys, &headings) {
        let is_new = seen.insert(listed.clone());
        if is_new && !cells.add(listed) {
            row.mark(
                keys.station,
                "this is in two groups; ask for each group with a list of its own",
            );
        }
    }
    Some(cells)
}

fn rows<'a>(
    spec: &Spec,
    sheet: &'a Sheet,
    keys: KeyHeadings,
    headings: &[&str],
) -> Vec<(SheetRow<'a>, InventoryRow)> {
    let rows: Vec<_> = sheet.rows().filter(|row| !is_row_of_sums(*row, keys)).collect();
    let are_decimal: Vec<_> =
        headings.iter().map(|heading| has_decimal_commas(&rows, heading)).collect();
    let cells = ListCells::new(spec, &rows);
    // `SOUTH` is the `south` of an earlier row.
    let mut spellings = HashMap::default();
    let listed = |row: SheetRow<'a>| {
        let (times, station) =
            (cells.times(row), row.require(keys.station, |text| Ok(cells.station(text))));
        let (times, station) = (times?, station?);
        let object = keys.object.and_then(|column| row.text(column)).map(|text| cells.object(text));
        let value = |(column, heading): (usize, &&str)| {
            let text = row.text(heading)?;
            let text =
                *spellings.entry((column, ascii_digits(text).to_lowercase())).or_insert(text);
            Some(if are_decimal[column] { text.replace(',', ".") } else { text.into() })
        };
        let values = headings.iter().enumerate().map(value).collect();
        Some((row, InventoryRow { station, object, times, values }))
    };
    rows.iter().copied().filter_map(listed).collect()
}

/// Reads the cells of a list that say where and when a row applies.
pub struct ListCells<'a> {
    spec: &'a Spec,
    order: Option<DateOrder>,
}

impl<'a> ListCells<'a> {
    pub fn new(spec: &'a Spec, rows: &[SheetRow]) -> Self {
        let dates = rows.iter().flat_map(|row| ["from", "to"].map(|column| row.text(column)));
        Self { spec, order: DateOrder::fitting(dates.flatten()).into_iter().exactly_one().ok() }
    }

    /// The times from `from` to `to`. `None` after a mistake.
    pub fn times(&self, row: SheetRow) -> Option<RangeInclusive<i64>> {
        let span = |text: &str| match Timestamp::parse(text, self.order)? {
            // Databases write such dates for "no start" and "no end".
            time if !(1901..9999).contains(&time.local.year()) => Ok(EVER),
            time => time::span_of(&time, self.spec.zone()),
        };
        let span = |column| row.parse(column, span).unwrap_or(EVER);
        let times = *span("from").start()..=*span("to").end();
        if times.is_empty() {
            row.mark("to", "`to` is before `from`; swap them");
        }
        (!times.is_empty()).then_some(times)
    }

    pub fn station(&self, text: &str) -> String {
        self.key(self.spec.settings.binary.file_part("station"), text)
    }

    pub fn object(&self, text: &str) -> String {
        self.key(Part::find(&self.spec.settings.binary.record, "object"), text)
    }

    /// The lake stores a numeric station or object without padding, so `0017` must become `17`.
    fn key(&self, part: Option<&Part>, text: &str) -> String {
        let is_number = !self.spec.is_named() && part.is_none_or(|part| part.ty.is_number());
        let text = &*ascii_digits(text);
        let number = text.parse::<u64>().ok().filter(|_| is_number);
        number.map_or_else(|| unescape_cell(text).into(), |number| number.to_string())
    }
}

fn is_row_of_sums(row: SheetRow, keys: KeyHeadings) -> bool {
    row.text(keys.station).map_or_else(|| row.cell_texts().any(is_total), is_total)
}

/// Whether the column holds only numbers whose commas are decimal marks, as in `1,5`. A cell such
/// as `800,1800` is taken for a list, except in a column of latitudes or longitudes.
fn has_decimal_commas(rows: &[SheetRow], heading: &str) -> bool {
    let is_angle = ["lat", "lon", "lng"].iter().any(|start| heading.starts_with(start));
    let is_list =
        |text: &str| text.split_once(',').is_some_and(|(a, b)| a.len() > 2 && b.len() > 2);
    let is_number = |text: &str| text.replacen(',', ".", 1).parse::<f64>().is_ok();
    let texts = || rows.iter().filter_map(|row| row.text(heading));
    texts().all(is_number) && (is_angle || texts().any(has_decimal_comma) && !texts().any(is_list))
}
