//! Measurement report statistics: a histogram for each measurement and object.

use std::borrow::Cow;

use ranlake_base::verdict::{Fault, Reason};

use super::block::Block;
use super::element::Element;
use super::walk::XmlDialect;

#[derive(Default)]
pub struct Mrs {
    /// How many bins the measurement names.
    bins: usize,
}

/// ZTE gives an id under a name of its own.
fn id<'a>(element: &'a Element, zte: &str) -> Result<Cow<'a, str>, Fault> {
    let id = element.text("id")?;
    if id.is_empty() { element.text(zte) } else { Ok(id) }
}

/// Counts where the words of a trimmed text start. Unlike `split_ascii_whitespace`, the compiler
/// vectorises that.
fn count_words(text: &str) -> usize {
    let is_space = |byte: u8| (byte == b' ') | (byte.wrapping_sub(b'\t') < 5) & (byte != 0x0B);
    let (bytes, mut count) = (text.as_bytes(), usize::from(!text.is_empty()));
    for (these, next) in bytes.chunks(255).zip(bytes[count..].chunks(255)) {
        let starts = these.iter().zip(next).map(|(&a, &b)| u8::from(is_space(a) & !is_space(b)));
        count += usize::from(starts.sum::<u8>());
    }
    count
}

impl XmlDialect for Mrs {
    fn open(&mut self, element: &Element, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            (_, "fileHeader") => {
                block.spans(&element.text("startTime")?, &element.text("endTime")?)?
            }
            ("bulkPmMrDataFile", "eNB" | "gNB") => {
                block.station = id(element, "MR.eNBId")?.into();
                block.rows.header.0.get_or_insert_with(|| block.station.clone());
                block.rows.stations.insert(block.station.clone());
            }
            (_, "measurement") => {
                let name = element.text("mrName")?;
                block.start(&name);
                self.bins = 0;
                if name.is_empty() {
                    let detail = "it has samples of single subscribers (MRO or MRE), which ranlake does not store";
                    return Err(Reason::Unsupported.because(detail));
                }
            }
            ("measurement", "object") => {
                id(element, "MR.objectId")?.as_ref().clone_into(&mut block.object)
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, element: &Element, text: &str, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("measurement", "smr") => self.bins = count_words(text),
            ("object", "v") => block.histogram(element, text, self.bins)?,
            ("", _) | (_, "fileHeader" | "eNB" | "gNB" | "measurement" | "object")
                if text.is_empty() => {}
            _ => block.unknown(element, text)?,
        }
        Ok(())
    }

    fn scan(&mut self, _: &str, at: usize, _: &mut Block) -> usize {
        at
    }
}
