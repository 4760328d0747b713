//! A table as a spreadsheet saves it: any separator, a title above the header, empty rows.

use std::ops::Range;

use super::mistakes::SpecText;
use super::number::{has_decimal_comma, plain_number, without_percent};
use super::separated::{find_header, heading};

pub struct Sheet<'a> {
    text: SpecText<'a>,
    headings: Vec<String>,
    header: Vec<SheetCell>,
    rows: Vec<Vec<SheetCell>>,
    decimal_commas: bool,
}

struct SheetCell {
    text: String,
    span: Range<usize>,
}

#[derive(Clone, Copy)]
pub struct SheetRow<'a> {
    sheet: &'a Sheet<'a>,
    cells: &'a [SheetCell],
}

impl<'a> Sheet<'a> {
    pub fn read(text: SpecText<'a>, required: &[&str], optional: Option<&[&str]>) -> Option<Self> {
        let with = |names: &[&str]| {
            find_header(&text.text, &names.iter().map(ToString::to_string).collect::<Vec<_>>())
        };
        // If no column is required, any known one tells the header from a title.
        let mut marks = optional.filter(|_| required.is_empty()).unwrap_or_default().chunks(1);
        let Some((header, reader)) = marks.find_map(with).or_else(|| with(required)) else {
            text.mark(
                0..0,
                &format!("no row is a header; one must name the columns {}", required.join(", ")),
            );
            return None;
        };
        let header = cells_of(&header, &text.text);
        let rows = reader.map(|row| cells_of(&row, &text.text));
        let rows: Vec<_> =
            rows.filter(|row| row.iter().any(|cell| !cell.text.is_empty())).collect();
        let headings: Vec<_> = header.iter().map(|cell| heading(&cell.text)).collect();

        let known = || required.iter().chain(optional.unwrap_or_default()).copied();
        for (index, (name, cell)) in headings.iter().zip(&header).enumerate() {
            if name.is_empty() || name.starts_with('#') {
                continue;
            } else if optional.is_some() && !known().any(|known| known == name) {
                let advice = super::suggest(name, known());
                text.mark(
                    cell.span.clone(),
                    &format!("unknown column `{name}` (one of notes starts with #); {advice}"),
                );
            } else if headings[..index].contains(name) {
                text.mark(
                    cell.span.clone(),
                    &format!("the column `{name}` comes twice; remove one"),
                );
            }
        }
        let is_stray = |(index, cell): &(usize, &SheetCell)| {
            !cell.text.is_empty() && headings.get(*index).is_none_or(String::is_empty)
        };
        for (_, cell) in rows.iter().filter_map(|row| row.iter().enumerate().find(is_stray)) {
            text.mark(
                cell.span.clone(),
                "this cell is under no column; put quotes around text that holds the separator",
            );
        }
        let is_numeric = |name: &String| {
            let numeric = "scale offset min max missing min_volume min_traffic share above below worse_by unusual";
            numeric.split(' ').any(|own| own == name)
        };
        let mut cells = rows.iter().flat_map(|row| headings.iter().zip(row));
        let decimal_commas = cells
            .any(|(name, cell)| is_numeric(name) && has_decimal_comma(without_percent(&cell.text)));
        Some(Self { text, headings, header, rows, decimal_commas })
    }

    /// The headings, without blank ones and those that start with `#`, which marks a column of
    /// notes.
    pub fn headings(&self) -> impl Iterator<Item = &str> {
        self.headings
            .iter()
            .map(String::as_str)
            .filter(|name| !name.is_empty() && !name.starts_with('#'))
    }

    pub fn header(&self) -> SheetRow<'_> {
        SheetRow { sheet: self, cells: &self.header }
    }

    pub fn rows(&self) -> impl Iterator<Item = SheetRow<'_>> {
        self.rows.iter().map(|cells| SheetRow { sheet: self, cells })
    }
}

/// Finds each cell's span in `text`. The CSV reader gives only the row's position, so each cell is
/// searched for after the one before it.
fn cells_of(row: &csv::StringRecord, text: &str) -> Vec<SheetCell> {
    let start =
        text.floor_char_boundary(row.position().map_or(0, |position| position.byte() as usize));
    let mut at = text.len() - text[start..].trim_start_matches(['\r', '\n']).len();
    let cell = |cell: &str| {
        let line = text[at..].split('\n').next().unwrap_or_default();
        let span = line.find(cell).map_or(at..at, |found| at + found..at + found + cell.len());
        at = text.ceil_char_boundary(span.end + usize::from(span.end < at + line.len()));
        SheetCell { text: cell.trim().into(), span }
    };
    row.iter().map(cell).collect()
}

impl<'a> SheetRow<'a> {
    fn cell(self, column: &str) -> Option<&'a SheetCell> {
        self.cells.get(self.sheet.headings.iter().position(|name| name == column)?)
    }

    /// The text of the cell in `column`, or `None` if it is blank.
    pub fn text(self, column: &str) -> Option<&'a str> {
        self.cell(column).map(|cell| cell.text.as_str()).filter(|text| !text.is_empty())
    }

    pub fn cell_texts(self) -> impl Iterator<Item = &'a str> {
        self.cells.iter().map(|cell| cell.text.as_str())
    }

    pub fn mark(self, column: &str, message: &str) {
        let cell = self.cell(column).or(self.cells.first());
        self.sheet.text.mark(cell.map_or(0..0, |cell| cell.span.clone()), message);
    }

    /// Parses the cell in `column`. `None` if it is blank, or if it is wrong, which marks a
    /// mistake.
    pub fn parse<T>(
        self,
        column: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        parse(self.text(column)?).map_err(|message| self.mark(column, &message)).ok()
    }

    pub fn require<T>(
        self,
        column: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        if self.text(column).is_none() {
            self.mark(column, &format!("`{column}` is blank; fill it in"));
        }
        self.parse(column, parse)
    }

    /// As [`Self::parse`], but first rewrites a number such as `1.234,5` to `1234.5`.
    pub fn number<T>(
        self,
        column: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        self.parse(column, |text| {
            let number = without_percent(text);
            let sign = if number == text { "" } else { "%" };
            parse(&(plain_number(number, self.sheet.decimal_commas)? + sign))
        })
    }

    pub fn choice<T: Copy>(self, column: &str, choices: &[(&str, T)]) -> Option<T> {
        self.parse(column, |text| {
            let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
            found.map(|choice| choice.1).ok_or_else(|| {
                format!(
                    "unknown {column} `{text}`; {}",
                    super::suggest(text, choices.iter().map(|choice| choice.0))
                )
            })
        })
    }
}

/// What a spreadsheet takes for the start of a formula.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// Puts an apostrophe before `text` if a spreadsheet would otherwise run it as a formula. A number
/// such as `-3` stays as it is.
pub fn escape_cell(text: &str) -> std::borrow::Cow<'_, str> {
    if text.starts_with(FORMULA_STARTS) && text.parse::<f64>().is_err() {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

/// Undoes [`escape_cell`].
pub(super) fn unescape_cell(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|text| text.starts_with(FORMULA_STARTS)).unwrap_or(cell)
}
