//! XML and delimited text, which name their own counters. Each group of counters gets a number, as
//! items have in binary files, and a record's payload is a row of that group's columns.

mod counters;
mod delimited;
mod late;
mod letter_case;
mod rows;
mod sparse;
mod value;
mod xml;

use std::borrow::Cow;

pub use counters::{CounterColumn, ParsedCounters, ParsedGroup};
pub use delimited::has_own_headings;
use ranlake_base::Memory;
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{Format, Spec, WorkbookFault, sheets_as_text};
use rows::RowBuilder;
pub use sparse::Sparse;
pub use value::{Form, is_blank};
pub use xml::KnownMarkup;

use super::{FileParts, Framed, FramedFile, InputFile};

pub(super) fn read(
    input: &InputFile,
    known: &mut KnownMarkup,
    file: &mut FramedFile,
    framed: &mut Framed,
) -> Result<(), Fault> {
    let texts = texts_of(input.bytes, input.spec, input.memory)?;
    let parts = FileParts::from_name(input)?;
    let mut rows = RowBuilder::new(input, framed);
    let read = match &texts[..] {
        [text] if is_xml(text, input) => xml::read(text, &parts, known, &mut rows)
            .map(|scanned| file.scanned = scanned)
            .map_err(|fault| with_line_number(fault, text)),
        tables => delimited::read(tables, &parts, &mut rows),
    };
    (file.station, file.start) = rows.station_and_start();
    file.silent_stations = rows.silent_stations();
    file.identity = parts.identity(file);
    read?;
    rows.finish().map_err(|fault| with_line_number(fault, texts.first().map_or("", |text| text)))
}

fn is_xml(text: &str, input: &InputFile) -> bool {
    text.trim_start().starts_with('<')
        || input.spec.settings.source.format == Format::Xml && !has_own_headings(text)
}

fn is_workbook(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// A file's text or, for a workbook, each sheet as CSV.
pub fn texts_of<'a>(
    bytes: &'a [u8],
    spec: &Spec,
    memory: Memory,
) -> Result<Vec<Cow<'a, str>>, Fault> {
    if !is_workbook(bytes) {
        return Ok(vec![decode(bytes, spec)?]);
    }
    match sheets_as_text(bytes, memory.member_size(spec.settings.limits.member_size.0)) {
        Ok(sheets) => Ok(sheets.into_iter().map(Cow::Owned).collect()),
        Err(fault @ WorkbookFault::TooLarge) => Err(Reason::Limit.because(fault)),
        Err(fault) => Err(Reason::BadSyntax.because(fault)),
    }
}

fn decode<'a>(bytes: &'a [u8], spec: &Spec) -> Result<Cow<'a, str>, Fault> {
    // The tags that ASN.1 files of TS 32.436 start with: a sequence, and in it a header.
    if bytes.first() == Some(&0x30) && bytes.iter().take(7).any(|&byte| byte == 0xA0) {
        return Err(Reason::Unsupported.because("it is ASN.1 BER, which ranlake does not read"));
    }
    let declared = xml::declared_encoding(bytes);
    let (text, encoding, damaged) = declared.unwrap_or(spec.settings.character_set()).decode(bytes);
    if text.bytes().take(8).any(|byte| byte == 0) {
        return Err(Reason::BadSyntax.because(
            "it starts with NUL bytes, as UTF-16 without a byte order mark does; \
             have it saved with the mark, or as UTF-8",
        ));
    }
    if damaged {
        let detail =
            format!("it is not {} text; name its character set with `encoding`", encoding.name());
        let offset = text.find('\u{FFFD}').unwrap_or(0);
        return Err(with_line_number(Reason::BadSyntax.because(detail).at(offset), &text));
    }
    Ok(text)
}

fn with_line_number(mut fault: Fault, text: &str) -> Fault {
    if let Some(offset) = fault.offset {
        let line =
            1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..text.len().min(offset as usize)])
                .count();
        fault.detail = format!("line {line}: {}", fault.detail);
    }
    fault
}
