//! Reads `items.csv` and `fields.csv` into items, and the site lists into inventories. The public
//! helpers let the crate `formula` read the tables that hold SQL in the same way.

mod fields;
mod inventory;
mod taken;

pub use fields::{finite_number, roll_up};
use indexmap::IndexMap;
pub(crate) use inventory::read_cells;
pub use inventory::{ListCells, read_inventory};
pub use taken::TakenNames;

pub use super::column::declared_name;
use super::mistakes::SpecText;
pub use super::sheet::{Sheet, SheetRow};
use super::toml_text::Span;
use super::{
    Column, Format, Item, Layout, Mistakes, Part, RollUp, Settings, Shape, SpecFolder, number,
    sheets_as_text, suggest,
};
pub use crate::number::{Ratio, integer};

pub(crate) struct ItemSheets<'a> {
    pub folder: &'a SpecFolder,
    pub settings: &'a Settings,
    pub mistakes: &'a Mistakes,
}

impl<'a> ItemSheets<'a> {
    pub fn items(&self) -> Vec<Item> {
        read_items(self)
    }

    /// Reads a table, if the spec has it. If `optional` is `None`, any further column is allowed.
    fn open(&self, table: &str, required: &[&str], optional: Option<&[&str]>) -> Option<Sheet<'a>> {
        let (name, bytes) = self.folder.table(table)?;
        Sheet::read(decode_table(name, bytes, self.settings, self.mistakes)?, required, optional)
    }
}

/// Decodes a rule table, which is a workbook or text.
pub fn decode_table<'a>(
    name: &'a str,
    bytes: &[u8],
    settings: &Settings,
    mistakes: &'a Mistakes,
) -> Option<SpecText<'a>> {
    if name.to_lowercase().ends_with(".xlsx") {
        let sheets = sheets_as_text(bytes, settings.limits.member_size.as_u64() as usize);
        let sheets = sheets.map_err(|fault| mistakes.in_file(name, &fault.to_string())).ok()?;
        let text = sheets.into_iter().find(|sheet| !sheet.trim().is_empty()).unwrap_or_default();
        return Some(SpecText { name, text, mistakes });
    }
    let advice = "name its character set with `encoding` in spec.toml";
    mistakes.decode(name, bytes, settings.character_set(), advice)
}

/// An item, with the rows that declare it, so that later mistakes can point to them.
struct DeclaredItem<'a> {
    item: Item,
    row: SheetRow<'a>,
    field_rows: Vec<SheetRow<'a>>,
    /// One of its fields is wrong, so checks of the whole item would only give false alarms.
    has_mistake: bool,
}

type DeclaredItems<'a> = IndexMap<String, DeclaredItem<'a>>;

fn read_items(tables: &ItemSheets) -> Vec<Item> {
    let ItemSheets { folder, settings, mistakes } = *tables;
    let binary = settings.source.format == Format::Binary;
    for table in
        ["items", "fields"].into_iter().filter(|table| binary && folder.table(table).is_none())
    {
        mistakes.in_file(&format!("{table}.csv"), &format!("a binary spec needs {table}.csv"));
    }
    let item_sheet = tables.open(
        "items",
        &["item"],
        Some(&["id", "sub_id", "source", "shape", "interval", "keep", "description"]),
    );
    let field_sheet = tables.open("fields", &["item", "field"], Some(fields::COLUMNS));

    let mut items = DeclaredItems::new();
    for row in item_sheet.iter().flat_map(Sheet::rows) {
        add_item(&mut items, row, settings);
    }
    for row in field_sheet.iter().flat_map(Sheet::rows) {
        // Without `items.csv`, the fields declare their items.
        if item_sheet.is_none()
            && !row.text("item").is_some_and(|name| items.contains_key(&name.to_lowercase()))
        {
            items.extend(named_item(row).map(|declared| (declared.item.name.clone(), declared)));
        }
        let Some(declared) = item_of(row, &mut items) else { continue };
        let before = mistakes.count();
        if let Some(field) = fields::read(row, &declared.item, binary) {
            declared.item.fields.push(field);
            declared.field_rows.push(row);
        }
        declared.has_mistake |= mistakes.count() > before;
    }
    if field_sheet.is_some() {
        items
            .values_mut()
            .filter(|declared| !declared.has_mistake)
            .for_each(|declared| declared.finish(settings));
    }
    items.into_values().map(|declared| declared.item).collect()
}

fn item_of<'a, 'b>(
    row: SheetRow,
    items: &'b mut DeclaredItems<'a>,
) -> Option<&'b mut DeclaredItem<'a>> {
    let index = row.require("item", |name| {
        let unknown = || {
            format!("unknown item `{name}`; {}", suggest(name, items.keys().map(String::as_str)))
        };
        items.get_index_of(&name.to_lowercase()).ok_or_else(unknown)
    })?;
    Some(&mut items[index])
}

fn named_item(row: SheetRow<'_>) -> Option<DeclaredItem<'_>> {
    let name = row.require("item", declared_name)?;
    if super::is_reserved_table(&name) {
        row.mark("item", &format!("`{name}` is one of the lake's own tables; choose another name"));
    }
    Some(DeclaredItem {
        item: Item { name, ..Item::default() },
        row,
        field_rows: Vec::new(),
        has_mistake: false,
    })
}

fn add_item<'a>(items: &mut DeclaredItems<'a>, row: SheetRow<'a>, settings: &Settings) {
    let Some(mut declared) = named_item(row) else { return };
    let item = &mut declared.item;
    let shapes = [("series", Shape::Series), ("partial", Shape::Partial), ("list", Shape::List)];
    item.shape = row.choice("shape", &shapes).unwrap_or_default();
    item.description = row.text("description").map(String::from);
    item.keep = row.parse("keep", |text| Span::try_from(text.to_lowercase())).map(|span| span.0);
    item.interval = row.number("interval", |text| {
        let interval = u32::try_from(number::integer(text)?).ok().filter(|&interval| interval > 0);
        match (interval, settings.source.period) {
            (None, _) => Err("this is no interval; give the seconds between samples".into()),
            (Some(interval), Some(period)) if period % interval != 0 => {
                Err(format!("{interval} does not divide the period; use a divisor of {period}"))
            }
            (Some(interval), _) => Ok(interval),
        }
    });

    let others = || items.values().map(|other| &other.item);
    let twin = if settings.source.format == Format::Binary {
        let has_ids = Part::find(&settings.binary.record, "item").is_some();
        if !has_ids && !items.is_empty() {
            row.mark("item", "records have no `item`, so there can be only one; give a part of binary.record that name");
        } else if has_ids && row.text("id").is_none() {
            row.mark("id", "`id` is blank; give the item's number in the file");
        }
        let id = row.number("id", |text| parse_id("item", text, settings)).filter(|_| has_ids);
        (item.id, item.sub_id) =
            (id.unwrap_or(0), row.number("sub_id", |text| parse_id("sub_item", text, settings)));
        let shares_sub_id =
            |other: &Item| other.sub_id.zip(item.sub_id).is_none_or(|(a, b)| a == b);
        others().find(|other| Some(other.id) == id && shares_sub_id(other))
    } else {
        item.source = row
            .text("source")
            .or(row.text("id"))
            .map(|cell| super::sheet::unescape_cell(cell).into());
        others().find(|other| other.source.is_some() && other.source == item.source)
    };
    if items.contains_key(&item.name) {
        return row
            .mark("item", &format!("the item `{}` comes twice; remove or rename one", item.name));
    } else if let Some(twin) = twin {
        row.mark("id", &format!("`{}` has the same id; give each item its own", twin.name));
    }
    items.insert(item.name.clone(), declared);
}

/// Parses an item's `id` or `sub_id`, which must fit the record header's part named `role`.
fn parse_id(role: &str, text: &str, settings: &Settings) -> Result<u64, String> {
    let part = Part::find(&settings.binary.record, role);
    if part.is_none() && role == "sub_item" {
        return Err("records have no `sub_item`; give a part of binary.record that name".into());
    }
    let (id, range) = (
        number::integer(text)?,
        part.filter(|part| part.add == 0).and_then(|part| part.ty.range()),
    );
    let fitting = u64::try_from(id).ok().filter(|_| range.is_none_or(|range| range.contains(&id)));
    fitting.ok_or_else(|| {
        format!("{text} does not fit the part `{role}`; mend the number, or the part's type")
    })
}

impl DeclaredItem<'_> {
    fn finish(&mut self, settings: &Settings) {
        let item = &mut self.item;
        if item.columns().len() > settings.limits.columns {
            self.row.mark("item", "the item has too many fields; raise limits.columns");
        }
        let weights: Vec<_> = item
            .columns()
            .into_iter()
            .filter(|column| column.is_counter() && !column.array)
            .collect();
        for (field, row) in item.fields.iter().zip(&self.field_rows) {
            for (column, rule) in
                [("over_time", &field.over_time), ("over_objects", &field.over_objects)]
            {
                if let RollUp::AvgBy(weight) = rule {
                    row.parse(column, |_| Column::find(&weights, weight));
                }
            }
        }
        if settings.source.format != Format::Binary {
            return;
        }
        if item.fields.is_empty() {
            self.row.mark("item", "the item has no fields; add them to fields.csv");
        }
        match Layout::all(&item.fields, &settings.source.versions, settings.binary.byte_order) {
            Ok(layouts) => item.layouts = layouts,
            Err((field, column, message)) => self.field_rows[field].mark(column, &message),
        }
        let is_open_ended =
            item.shape == Shape::Partial || item.layouts.iter().any(Layout::takes_the_rest);
        if is_open_ended && Part::find(&settings.binary.record, "length").is_none() {
            let message = "nothing says where a record with `rest`, or a partial one, ends; give binary.record a `length`";
            self.row.mark("item", message);
        }
    }
}
