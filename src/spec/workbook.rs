//! A workbook's sheets as separated text, so that they are read like any other table.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Read};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx, XlsxError};
use chrono::{SubsecRound, Timelike};

/// The text of each cell that is not blank, by row and column.
type Cells = BTreeMap<(u32, u32), String>;

pub enum WorkbookFault {
    Unreadable(String),
    /// Unpacked, it takes more than the bytes that were allowed.
    TooLarge,
}

/// Converts each visible sheet to CSV, with the cells as the sheet shows them. Row n becomes line
/// n, so that a mistake is reported where the user will find it.
pub fn sheets_as_text(bytes: &[u8], most_bytes: usize) -> Result<Vec<String>, WorkbookFault> {
    check_unpacked_size(bytes, most_bytes as u64)?;
    let mut book = Xlsx::new(Cursor::new(bytes))?;
    let (mut texts, mut room) = (Vec::new(), most_bytes);
    for sheet in book.sheets_metadata().to_vec() {
        if (sheet.typ, sheet.visible) == (SheetType::WorkSheet, SheetVisible::Visible) {
            texts.push(as_text(&cells_of(&mut book, &sheet.name, most_bytes)?, &mut room)?);
        }
    }
    Ok(texts)
}

/// calamine holds all of a workbook's strings in memory, however many there are.
fn check_unpacked_size(bytes: &[u8], mut room: u64) -> Result<(), WorkbookFault> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes)).map_err(XlsxError::Zip)?;
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(XlsxError::Zip)?.take(room + 1);
        let size = std::io::copy(&mut part, &mut std::io::sink()).map_err(XlsxError::Io)?;
        room = room.checked_sub(size).ok_or(WorkbookFault::TooLarge)?;
    }
    Ok(())
}

fn cells_of(
    book: &mut Xlsx<Cursor<&[u8]>>,
    sheet: &str,
    mut room: usize,
) -> Result<Cells, WorkbookFault> {
    let mut cells = Cells::new();
    // A shared string or a merged cell is stored once, and may fill any number of cells.
    let mut add = |cells: &mut Cells, place, text: String| {
        spend(&mut room, text.len() + size_of::<String>()).map(|()| cells.insert(place, text))
    };
    let mut reader = book.worksheet_cells_reader(sheet)?;
    while let Some((cell, style)) = reader.next_cell_with_style_id()? {
        let format = reader.styles().get(style).and_then(|style| style.number_format.as_ref());
        let text = shown(cell.get_value(), format.map_or("", |format| &format.format_code));
        if !text.is_empty() {
            add(&mut cells, cell.get_position(), text)?;
        }
    }
    drop(reader);
    let last_row = cells.last_key_value().map_or(0, |((row, _), _)| *row);
    for merged in book.merge_cells_by_sheet_name(sheet)? {
        let Some(text) = cells.get(&merged.start).cloned() else { continue };
        for row in merged.start.0..=merged.end.0.min(last_row) {
            add(&mut cells, (row, merged.start.1), text.clone())?;
        }
    }
    Ok(cells)
}

/// Columns without any cell are left out, so that a stray cell far to the right costs nothing.
fn as_text(cells: &Cells, room: &mut usize) -> Result<String, WorkbookFault> {
    let columns: BTreeSet<_> = cells.keys().map(|place| place.1).collect();
    let rows: BTreeSet<_> = cells.keys().map(|place| place.0).collect();
    let (mut text, mut line) = (String::new(), 0);
    for row in rows {
        spend(room, (row - line) as usize + columns.len())?;
        text.extend((line..row).map(|_| '\n'));
        line = row;
        for &column in &columns {
            if let Some(cell) = cells.get(&(row, column)) {
                spend(room, cell.len())?;
                text.extend(["\"", &cell.replace('"', "\"\""), "\""]);
            }
            text.push(',');
        }
        text.pop();
    }
    Ok(text + "\n")
}

fn spend(room: &mut usize, bytes: usize) -> Result<(), WorkbookFault> {
    room.checked_sub(bytes).map(|left| *room = left).ok_or(WorkbookFault::TooLarge)
}

/// A number keeps all its digits, whatever its format rounds it to.
fn shown(value: &DataRef, format: &str) -> String {
    let is_padded = !format.is_empty() && format.bytes().all(|byte| byte == b'0');
    // A quoted or escaped `%` is only a label, and does not multiply.
    let is_percent = format.replace("\\%", "").split('"').step_by(2).any(|part| part.contains('%'));
    match value {
        // Moving the exponent is exact, where `0.9512 * 100.0` is not.
        DataRef::Float(number) if is_percent => {
            format!("{}%", format!("{number}e2").parse().unwrap_or(f64::NAN))
        }
        DataRef::Float(number) if is_padded && number.fract() == 0.0 => {
            format!("{number:0width$}", width = format.len())
        }
        DataRef::DateTime(time) => shown_time(time),
        other => calamine::Data::from(other.clone()).to_string(),
    }
}

fn shown_time(cell: &ExcelDateTime) -> String {
    let seconds = (cell.as_f64() * 86_400.0).round() as i64;
    match cell.as_datetime().map(|time| time.round_subsecs(0)) {
        _ if cell.is_duration() || cell.as_f64() < 1.0 => {
            format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
        // Midnight is written as a bare date, which in a list means the whole day, as in CSV.
        Some(time) if time.time() == chrono::NaiveTime::MIN => time.date().to_string(),
        Some(time) => time.format(if time.second() == 0 { "%FT%R" } else { "%FT%T" }).to_string(),
        None => cell.to_string(),
    }
}

impl From<XlsxError> for WorkbookFault {
    fn from(error: XlsxError) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl std::fmt::Display for WorkbookFault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unreadable(error) => {
                write!(f, "this is not a workbook ({error}); save it as .xlsx or .csv")
            }
            Self::TooLarge => write!(
                f,
                "the workbook is too large once unpacked; save it as .csv, or raise limits.member_size and --memory"
            ),
        }
    }
}
