//! Reads a spec: all that ranlake knows of a network's files.
//!
//! A [`SpecFolder`] goes in. A checked [`Spec`] comes out, or else an error that shows every
//! mistake with its file, line and column. The rule tables that hold SQL are read by the crate
//! `formula`.
//!
//! This crate must not know the lake, the inbox or the clock. Nor may it depend on DataFusion,
//! since the readers of files build on it and must compile quickly.
//!
//! | Modules | What they hold |
//! |---|---|
//! | `folder`, `mistakes`, `idle` | The spec's files, and the mistakes found in them |
//! | `settings`, `source`, `binary`, `names`, `toml_text` | `spec.toml` and its sections |
//! | [`tables`] | The readers of `items.csv`, `fields.csv` and the site lists |
//! | `item`, `field`, `layout`, `types`, `inventory`, `spellings` | What those tables declare |
//! | `column` | The columns of a lake's tables, and their names |
//! | `sheet`, `separated`, `workbook`, `number` | Tables and numbers as spreadsheets save them |
//! | [`time`], `timestamp`, `zone`, `every` | Times, the spec's time zone, and the periods of KPIs |
//! | `ignored` | Counts of the files that the spec does not want |

mod binary;
mod column;
mod every;
mod field;
mod folder;
mod idle;
mod ignored;
mod inventory;
mod item;
mod layout;
mod mistakes;
mod names;
mod number;
mod separated;
mod settings;
mod sheet;
mod source;
mod spellings;
pub mod tables;
#[cfg(test)]
mod tests;
pub mod time;
mod timestamp;
mod toml_text;
mod types;
mod workbook;
mod zone;

pub use binary::{Algorithm, Binary, CALENDAR, Checksum, Covers, Part};
pub use column::{Column, Kind, Schema, is_key_column, is_reserved_table, key_columns, safe_name};
pub use every::Every;
pub use field::{Extent, Field, Missing, RollUp};
pub use folder::{SpecFolder, hash, packs};
pub use ignored::Ignored;
pub use inventory::{Inventory, InventoryRow, InventoryScope};
pub use item::{Item, Shape};
pub use layout::{FieldPlace, Layout, Repeat, SPAN_BYTES, SampleExtent};
pub use mistakes::Mistakes;
pub use names::Names;
pub use number::{
    Scale, ascii_digits, ascii_number, has_decimal_comma, is_ambiguous, plain_number,
    without_percent,
};
use ranlake_base::{Error, Result};
pub use separated::{RowReader, column_of, filled_width, find_header, heading, is_total};
pub use settings::{Delimited, Encoding, Limits, OutOfRange, Period, Settings, Suspect, TimeMarks};
pub use sheet::escape_cell;
pub use source::{
    Format, INNER_SEPARATOR, Packaging, Source, Unknown, base_name, uncompressed_name,
};
pub use spellings::{DeclaredValues, Spelling, Spellings};
use tables::ItemSheets;
pub use timestamp::{DateOrder, Timestamp};
pub use types::{ByteOrder, Scalar, Type, Versions};
pub use workbook::{WorkbookFault, sheets_as_text};
pub use zone::{HOUR, SECOND, Zone};

pub struct Spec {
    pub folder: SpecFolder,
    pub settings: Settings,
    pub items: Vec<Item>,
    pub spellings: Spellings,
    /// A digest that changes with any byte of the spec.
    pub hash: String,
    /// A digest of the settings that decide which files are found, and which of them are sound.
    pub framing_hash: String,
}

impl Spec {
    /// Reads `spec.toml`, `items.csv` and `fields.csv`, and fails with every mistake in them.
    pub fn check(folder: &SpecFolder) -> Result<Self> {
        Mistakes::gather(folder, |mistakes| Self::read(folder, mistakes))
    }

    /// As [`Self::check`], for a caller that goes on to the other tables. The spec that it returns
    /// is sound only if `mistakes` stays empty.
    pub fn read(folder: &SpecFolder, mistakes: &Mistakes) -> Option<Self> {
        let (settings, framing) = Settings::read(folder, mistakes)?;
        let items = ItemSheets { folder, settings: &settings, mistakes }.items();
        let (hash, framing_hash) = (folder.hash(), hash(framing.as_bytes()));
        let (folder, spellings) = (folder.clone(), Spellings::new(&items));
        Some(Self { folder, settings, items, spellings, hash, framing_hash })
    }

    /// Reads a list of cells for `kpi --cells`. It has the column `site`, and may have `cell` and
    /// `group`.
    pub fn read_cells(&self, path: &std::path::Path) -> Result<Inventory> {
        let unreadable = |error| Error::Usage(format!("cannot read {}: {error}", path.display()));
        let bytes = std::fs::read(path).map_err(unreadable)?;
        let folder =
            path.parent().map(|folder| folder.to_string_lossy()).filter(|name| !name.is_empty());
        let mistakes = Mistakes::new(folder.as_deref().unwrap_or("."));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let cells =
            tables::read_cells(self, &mistakes, &name, &bytes).filter(|_| mistakes.is_empty());
        cells.ok_or_else(|| Error::Usage(mistakes.render().replacen("the spec", "the list", 1)))
    }

    pub fn zone(&self) -> Zone {
        Zone(self.settings.timezone)
    }

    /// Whether files name their own counters, as XML and delimited text do.
    pub fn is_named(&self) -> bool {
        self.settings.source.format != Format::Binary
    }

    /// The parts that copies of a file share, sorted. `None` if the format's default rule applies.
    pub fn identity(&self) -> Option<Vec<String>> {
        let mut parts = self.settings.source.identity.clone()?;
        parts.sort();
        Some(parts).filter(|parts| self.is_named() || *parts != ["station", "time"])
    }

    /// What to do with groups and counters that the rule tables lack.
    pub fn unknown(&self) -> Unknown {
        let default = if self.items.is_empty() { Unknown::Add } else { Unknown::Quarantine };
        self.settings.source.unknown.unwrap_or(default)
    }

    /// The schema of a declared item's table.
    pub fn schema(&self, item: &Item) -> Schema {
        let columns = [key_columns(self.is_named()), item.columns()].concat();
        let (description, source) = (item.description.clone(), item.source.clone());
        Schema { description, source, columns, ..Schema::default() }
    }

    pub fn item(&self, name: &str) -> Result<&Item> {
        self.items.iter().find(|item| item.name == name).ok_or_else(|| {
            let advice = suggest(name, self.items.iter().map(|item| item.name.as_str()));
            Error::Usage(format!("the spec has no item `{name}`; {advice}"))
        })
    }
}

/// Advice for a misspelt word: the choice that was probably meant, or else a list of the first few.
pub fn suggest<'a>(wrong: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 20;
    let choices: Vec<_> = choices.into_iter().collect();
    let likeness =
        |choice: &str| strsim::jaro_winkler(&wrong.to_lowercase(), &choice.to_lowercase());
    match choices.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 0.8 => format!("did you mean `{nearest}`?"),
        Some(_) if choices.len() > SHOWN => {
            format!("use one such as {}", choices[..SHOWN].join(", "))
        }
        Some(_) => format!("use one of {}", choices.join(", ")),
        None => "there is none".into(),
    }
}
