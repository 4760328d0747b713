//! Files that name their own counters. Each group gets a number, as items have in binary files,
//! and a record's payload is a row of text cells.

mod cell;
mod delimited;
mod rows;
mod xml;

pub use cell::{Cell, Form, is_blank};
use indexmap::{IndexMap, IndexSet};
use rows::Rows;

use super::{File, Framed, Input, Parts};
use crate::spec::Format;
use crate::verdict::{Fault, Reason};

type Hasher = foldhash::fast::RandomState;

#[derive(Default)]
pub struct Counters {
    /// A record's `item` is its place here.
    pub groups: IndexMap<String, Group, Hasher>,
    pub cells: Vec<Cell>,
    /// The text of all cells.
    pub text: String,
}

#[derive(Default)]
pub struct Group {
    /// A cell's `counter` is its place here.
    pub counters: IndexSet<String, Hasher>,
}

impl Counters {
    pub fn text_of(&self, cell: &Cell) -> &str {
        &self.text[cell.start as usize..cell.end as usize]
    }
}

pub(super) fn read(input: &Input, file: &mut File, framed: &mut Framed) -> Result<(), Fault> {
    let settings = &input.spec.settings;
    let declared = xml::declared_encoding(input.bytes);
    let (text, encoding, damaged) =
        declared.unwrap_or(settings.character_set()).decode(input.bytes);
    // The tags that ASN.1 files of TS 32.436 start with: a sequence, and in it a header.
    if input.bytes.first() == Some(&0x30) && input.bytes.iter().take(7).any(|&byte| byte == 0xA0) {
        return Err(Reason::Unsupported.because("it is ASN.1 BER, which ranlake does not read"));
    }
    if damaged {
        let detail =
            format!("it is not {} text; name its character set with `encoding`", encoding.name());
        return Err(on_its_line(
            Reason::BadSyntax.because(detail).at(text.find('\u{FFFD}').unwrap_or(0)),
            &text,
        ));
    }
    let parts = Parts::of_name(input)?;
    let mut rows = Rows::new(input, framed);
    let read = if text.trim_start().starts_with('<') || settings.source.format == Format::Xml {
        xml::read(&text, &parts, &mut rows)
    } else {
        delimited::read(&text, &parts, &mut rows)
    };
    (file.station, file.start) = rows.identity();
    file.identity = parts.identity(file);
    read.and_then(|()| rows.finish()).map_err(|fault| on_its_line(fault, &text))
}

fn on_its_line(mut fault: Fault, text: &str) -> Fault {
    if let Some(offset) = fault.offset {
        let line =
            1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..text.len().min(offset as usize)])
                .count();
        fault.detail = format!("line {line}: {}", fault.detail);
    }
    fault
}
