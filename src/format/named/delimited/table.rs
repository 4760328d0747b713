//! Which lines hold data, and which header governs each.
//!
//! A file may be several exports in a row, each with its own title, header, units and separator.

use csv::StringRecord;
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{Delimited, RowReader, Spec, column_of, filled_width, find_header};

use super::super::value::{MOST_NUMBERS, too_many_numbers};
use super::header::Header;
use super::line::{Line, is_numeric};

pub struct TextTable<'a> {
    text: &'a str,
    pub spec: &'a Spec,
    settings: &'a Delimited,
    /// The headings that every header has.
    required: Vec<String>,
}

/// Called with the offset of each line of data, and with the line or its fault.
pub type VisitLine<'a> = &'a mut dyn FnMut(usize, Result<Line, Fault>) -> Result<(), Fault>;

/// The kind of line that came last.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PreviousLine {
    Header,
    Data,
    /// A line that looks like a header, but lacks a required heading.
    BrokenHeader,
}

enum LineKind {
    Data,
    /// A header's cells, and its separator if that differs from the one before.
    Header(StringRecord, Option<u8>),
    BrokenHeader,
    Units,
    Comment,
    Total,
}

impl<'a> TextTable<'a> {
    pub fn new(
        text: &'a str,
        spec: &'a Spec,
        settings: &'a Delimited,
        required: Vec<String>,
    ) -> Result<Self, Fault> {
        // The CSV reader takes memory for each cell, so a line's cells are counted before any is
        // read.
        let separators = |line: &str| line.matches([',', ';', '\t', '|']).count();
        let is_huge = |line: &str| line.len() > MOST_NUMBERS && separators(line) > MOST_NUMBERS;
        if text.len() > MOST_NUMBERS && text.lines().flat_map(|line| line.split('\r')).any(is_huge)
        {
            return Err(too_many_numbers());
        }
        // DOS ends a file with Ctrl-Z.
        Ok(Self { text: text.trim_end_matches('\x1A'), spec, settings, required })
    }

    pub fn line_at(&self, offset: usize) -> &'a str {
        let rest = &self.text[offset..];
        &rest[..memchr::memchr2(b'\r', b'\n', rest.as_bytes()).unwrap_or(rest.len())]
    }

    /// Returns whether it passed over any line of totals.
    pub fn walk(&self, visit: VisitLine) -> Result<bool, Fault> {
        const MOST_REMARKS: usize = 20;
        let (mut cells, mut reader) =
            find_header(self.text, &self.required).ok_or_else(|| self.no_header())?;
        let mut header = Header::new(&cells, reader.offset(), self.spec, self.settings)?;
        let mut below = PreviousLine::Header;
        // Lines that look like a title are held back, up to as many as the first title had, and so
        // are remarks. They are rejected if data follows. At the end, only remarks are dropped.
        let title_length = cells.position().map_or(0, |position| position.record() as usize);
        let (mut held, mut has_totals) = (Vec::new(), false);
        self.visit_data_in_title(&header, title_length, reader.separator, visit)?;
        while let Some(offset) = self.read_line(&mut reader, &mut cells, header.width())? {
            let line = Line { header: &header, cells: &cells, offset };
            let is_remark =
                line.looks_like_remark(|| offset + self.line_at(offset).len() < self.text.len());
            let checked = match self.kind_of(line, below) {
                LineKind::Comment => continue,
                LineKind::Total => {
                    has_totals = true;
                    continue;
                }
                LineKind::Header(cells, separator) => {
                    if let Some(separator) = separator {
                        reader = RowReader::new(self.text, reader.offset(), separator);
                    }
                    header = Header::new(&cells, reader.offset(), self.spec, self.settings)?;
                    below = PreviousLine::Header;
                    held.clear();
                    continue;
                }
                LineKind::Units => {
                    header.take_units(&cells);
                    below = PreviousLine::Data;
                    continue;
                }
                LineKind::Data if below != PreviousLine::BrokenHeader => {
                    below = PreviousLine::Data;
                    line.check_length()
                }
                LineKind::Data | LineKind::BrokenHeader => {
                    below = PreviousLine::BrokenHeader;
                    Err(self.broken_header())
                }
            };
            if held.len() < title_length && line.looks_like_title()
                || held.len() < MOST_REMARKS && is_remark
            {
                let no_time = || Reason::BadTime.because("the line has no time");
                held.push((offset, checked.err().unwrap_or_else(no_time), is_remark));
            } else {
                held.drain(..).try_for_each(|(offset, fault, _)| visit(offset, Err(fault)))?;
                visit(offset, checked.map(|()| line))?;
            }
        }
        held.retain(|(.., is_remark)| !is_remark);
        held.into_iter().try_for_each(|(offset, fault, _)| visit(offset, Err(fault)))?;
        Ok(has_totals)
    }

    /// Rejects any data above the first header. A file whose start is cut off has data where a
    /// title would be.
    fn visit_data_in_title(
        &self,
        header: &Header,
        length: usize,
        separator: u8,
        visit: VisitLine,
    ) -> Result<(), Fault> {
        let (mut reader, mut cells) =
            (RowReader::new(self.text, 0, separator), StringRecord::new());
        for _ in 0..length {
            let offset = reader.offset();
            if reader.read(&mut cells) && (Line { header, cells: &cells, offset }).looks_like_data()
            {
                visit(
                    offset,
                    Err(Reason::BadValue.because("the line lies above the first header")),
                )?;
            }
        }
        Ok(())
    }

    /// Reads the next line that is not blank or a comment, and returns where it starts.
    fn read_line(
        &self,
        reader: &mut RowReader<'a>,
        cells: &mut StringRecord,
        width: usize,
    ) -> Result<Option<usize>, Fault> {
        const BYTE_ORDER_MARK: &str = "\u{FEFF}";
        let separator = reader.separator;
        loop {
            let offset = reader.offset();
            let text = self.line_at(offset);
            let is_comment =
                text.starts_with('#') && text.split(char::from(separator)).count() < width;
            if text.starts_with(BYTE_ORDER_MARK) {
                *reader = RowReader::new(self.text, offset + BYTE_ORDER_MARK.len(), separator);
            } else if is_comment && text.contains('"') {
                // Skip the comment unparsed, or an open quote in it would swallow the lines below.
                *reader = RowReader::new(self.text, offset + text.len(), separator);
            } else if !reader.read(cells) {
                return Ok(None);
            } else if !is_comment && filled_width(cells) > 0 {
                let row = &self.text[offset..reader.offset()];
                if has_open_quote(row, cells, char::from(separator), width) {
                    return Err(Reason::BadSyntax.because("a quote is not closed").at(offset));
                }
                return Ok(Some(offset));
            }
        }
    }

    fn kind_of(&self, line: Line, below: PreviousLine) -> LineKind {
        let (fits, has_time) = (line.check_length().is_ok(), line.has_time());
        if line.is_total() && !self.is_header(line.cells, line.header) {
            return LineKind::Total;
        }
        if fits && has_time == Some(true) {
            return LineKind::Data;
        }
        if self.is_header(line.cells, line.header) {
            return LineKind::Header(line.cells.clone(), None);
        }
        // A header with another separator does not split into the right cells, so try the other
        // separators.
        let rewritten = (!fits).then(|| find_header(self.line_at(line.offset), &self.required));
        let has_heading = |name: &String| column_of(name, line.cells).is_some();
        match rewritten.flatten().filter(|(cells, _)| self.is_header(cells, line.header)) {
            Some((cells, reader)) => LineKind::Header(cells, Some(reader.separator)),
            None if line.is_padded_comment() => LineKind::Comment,
            None if below == PreviousLine::Header && line.looks_like_units() => LineKind::Units,
            None if fits && has_time.is_none() => LineKind::Data,
            None if line.looks_like_headings() || self.required.iter().any(has_heading) => {
                LineKind::BrokenHeader
            }
            None => LineKind::Data,
        }
    }

    fn is_header(&self, cells: &StringRecord, above: &Header) -> bool {
        let name = match &self.required[..] {
            [] => above.likeliest_heading(),
            [only] => only,
            several => return several.iter().all(|name| column_of(name, cells).is_some()),
        };
        // A single heading may also occur as a value. So it must be in its old column, or in a line
        // without numbers.
        column_of(name, cells).is_some_and(|index| {
            above.headings.get(index).is_some_and(|heading| heading == name)
                || !cells.iter().any(is_numeric)
        })
    }

    fn no_header(&self) -> Fault {
        Reason::BadHeader.because(format!(
            "no line names the columns {}; map them in [delimited]",
            self.required.join(", ")
        ))
    }

    fn broken_header(&self) -> Fault {
        Reason::BadValue.because(format!(
            "this line or one above it looks like a further header, but does not name all of {}",
            self.required.join(", ")
        ))
    }
}

/// Whether a quoted cell has swallowed the rows below it, or runs on to the end of the file.
fn has_open_quote(row: &str, cells: &StringRecord, separator: char, width: usize) -> bool {
    let lines = row.trim_end_matches(['\r', '\n']);
    let has_more_lines = memchr::memchr2(b'\r', b'\n', lines.as_bytes()).is_some();
    let is_row = |line: &str| width > 1 && line.split(separator).count() >= width;
    let holds_row = |cell: &str| cell.split(['\r', '\n']).skip(1).any(is_row);
    let before_last = row.strip_suffix(&cells[cells.len() - 1]);
    let is_cut = (before_last.and_then(|before| before.strip_suffix('"')))
        .is_some_and(|before| before.ends_with(separator) && row.matches('"').count() % 2 == 1);
    is_cut || (has_more_lines && cells.iter().any(holds_row))
}
