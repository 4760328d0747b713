//! Measurement report statistics: a histogram for each measurement and object.

use itertools::Itertools;
use ranlake_base::verdict::{Fault, Reason};

use super::block::Block;
use super::element::Element;
use super::walk::XmlDialect;

#[derive(Default)]
pub struct Mrs {
    /// How many bins the measurement names.
    bins: usize,
    object: String,
}

/// ZTE gives an id under a name of its own.
fn id(element: &Element, zte: &str) -> Result<String, Fault> {
    let id = element.text("id")?;
    if id.is_empty() { element.text(zte) } else { Ok(id) }
}

impl Mrs {
    fn histogram(&self, element: &Element, text: &str, block: &mut Block) -> Result<(), Fault> {
        let (counts, name) = (text.split_ascii_whitespace().count(), block.group.clone());
        if counts != self.bins {
            let detail = format!("`{}` has {counts} counts for {} bins", self.object, self.bins);
            let fault = Reason::BadLength.because(detail).at(element.span.start);
            let group = block.rows.group(&name);
            return block.rows.reject(Some(group), fault.with_evidence(text.as_bytes()));
        }
        block.start_object(element, self.object.clone())?;
        block.named_result(element, &name, &text.split_ascii_whitespace().join(","))?;
        block.finish_object(element, "")
    }
}

impl XmlDialect for Mrs {
    fn open(&mut self, element: &Element, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            (_, "fileHeader") => {
                block.spans(&element.text("startTime")?, &element.text("endTime")?)?
            }
            ("bulkPmMrDataFile", "eNB" | "gNB") => {
                block.station = id(element, "MR.eNBId")?;
                block.rows.header.0.get_or_insert_with(|| block.station.clone());
                block.rows.stations.insert(block.station.clone());
            }
            (_, "measurement") => {
                block.start(element.text("mrName")?);
                self.bins = 0;
                if block.group.is_empty() {
                    let detail = "it has samples of single subscribers (MRO or MRE), which ranlake does not store";
                    return Err(Reason::Unsupported.because(detail));
                }
            }
            ("measurement", "object") => self.object = id(element, "MR.objectId")?,
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, element: &Element, text: &str, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("measurement", "smr") => self.bins = text.split_ascii_whitespace().count(),
            ("object", "v") => self.histogram(element, text, block)?,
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
