//! XML, in whichever dialect its root element names. No DTD, schema or entity is ever loaded.
//!
//! Nine tenths of a file are lists of counters and runs of results, whose markup repeats from object
//! to object and from file to file. Where a dialect expects them, the scanner takes the `lists` and
//! `tags` that it has met before. Elsewhere it takes text and `plain` tags. It leaves anything else to
//! quick-xml at that byte.

mod block;
mod element;
mod lists;
mod mdc;
mod meas;
mod mrs;
mod omes;
mod plain;
mod pm_file;
mod results;
mod senders;
mod tags;
#[cfg(test)]
mod tests;
mod walk;

use block::Block;
pub use block::KnownMarkup;
use quick_xml::events::Event;
use ranlake_base::verdict::{Fault, Reason};
use senders::Senders;
use walk::XmlWalker;

use super::RowBuilder;
use crate::FileParts;

/// The character set that the XML declaration names. A declaration that can be read as ASCII is not
/// in UTF-16, whatever it says, so UTF-8 is returned for that.
pub fn declared_encoding(bytes: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    let Ok(Event::Decl(declaration)) =
        quick_xml::Reader::from_reader(bytes.trim_ascii_start()).read_event()
    else {
        return None;
    };
    declaration.encoder().map(encoding_rs::Encoding::output_encoding)
}

/// Reads an XML file into `rows`. Returns how many bytes the scanner read in place of quick-xml.
pub fn read(
    text: &str,
    parts: &FileParts,
    known: &mut KnownMarkup,
    rows: &mut RowBuilder,
) -> Result<usize, Fault> {
    read_with(XmlWalker::new, text, parts, known, rows)
}

fn read_with(
    walk: fn(&str) -> XmlWalker<'_>,
    text: &str,
    parts: &FileParts,
    known: &mut KnownMarkup,
    rows: &mut RowBuilder,
) -> Result<usize, Fault> {
    let mut senders = Senders::new(parts.station().unwrap_or_default());
    let scanned = documents(walk(text), Block::new(text, &mut senders, known, rows))?;
    if !senders.needs_second_pass() {
        return Ok(scanned);
    }
    rows.reset();
    documents(walk(text), Block::new(text, &mut senders, known, rows))
}

/// Reads each document of the file. There may be several, one after another.
fn documents(mut walk: XmlWalker, mut block: Block) -> Result<usize, Fault> {
    let mut read_all = || {
        let mut root = walk.first_root()?;
        loop {
            match root {
                "measCollecFile" | "measDataFile" => walk.document::<meas::Meas>(&mut block)?,
                "mdc" => walk.document::<mdc::Mdc>(&mut block)?,
                "bulkPmMrDataFile" => walk.document::<mrs::Mrs>(&mut block)?,
                "OMeS" => walk.document::<omes::Omes>(&mut block)?,
                "PmFile" => walk.document::<pm_file::PmFile>(&mut block)?,
                other => {
                    let detail = format!("its root element <{other}> is of no known dialect");
                    return Err(Reason::Unsupported.because(detail));
                }
            }
            let Some(next) = walk.next_root()? else { return Ok(()) };
            root = next;
        }
    };
    read_all().map_err(|fault| fault.at(walk.offset))?;
    block.finish().map(|()| walk.scanned)
}
