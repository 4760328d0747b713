//! A workbook's first sheet as separated text, so that it is read like any other table.

use std::io::Cursor;

use calamine::{Data, Reader, Xlsx};

/// Converts the first sheet to CSV. Row n becomes line n, so that a mistake is reported where the
/// user will find it.
pub fn as_text(bytes: &[u8]) -> Result<String, String> {
    let unreadable = |error: calamine::XlsxError| {
        format!("this is not a workbook ({error}); save it as .xlsx or .csv")
    };
    let mut book = Xlsx::new(Cursor::new(bytes)).map_err(unreadable)?;
    let sheet =
        book.worksheet_range_at(0).ok_or("the workbook has no sheet")?.map_err(unreadable)?;
    let mut text = "\n".repeat(sheet.start().map_or(0, |(row, _)| row as usize));
    for row in sheet.rows() {
        let cells = row.iter().map(|cell| format!("\"{}\"", cell_text(cell).replace('"', "\"\"")));
        text += &(cells.collect::<Vec<_>>().join(",") + "\n");
    }
    Ok(text)
}

fn cell_text(cell: &Data) -> String {
    match cell {
        // Midnight is written as a bare date, which means the whole day, as it does in CSV.
        Data::DateTime(time) => match time.as_datetime() {
            Some(time) if time.time() == chrono::NaiveTime::MIN => time.date().to_string(),
            Some(time) => time.format("%FT%R").to_string(),
            None => time.to_string(),
        },
        other => other.to_string(),
    }
}
