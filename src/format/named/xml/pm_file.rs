//! `PmFile`, which small cells write.

use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::SECOND;

use super::block::Block;
use super::element::Element;
use super::results::ResultTags;
use super::senders::first_non_empty;
use super::walk::XmlDialect;

const RESULT: ResultTags = ResultTags { numbered: "<V i=\"", bare: "<V>", end: "</V>" };

#[derive(Default)]
pub struct PmFile {
    begin: String,
    end: String,
    sender: String,
    /// The name of the value that comes next in a `CV`.
    sub_counter: String,
}

impl PmFile {
    fn set_period(&self, block: &mut Block) -> Result<(), Fault> {
        let (end, begin) = (block.time(&self.end, 0)?, block.time(&self.begin, 1)?);
        let period = u32::try_from((end - begin) / SECOND).ok().filter(|&period| period > 0);
        let period = period
            .ok_or_else(|| Reason::BadTime.because("its EndTime is not after its BeginTime"))?;
        (block.period, block.rows.header.1) = (Some((begin, period)), Some(begin));
        Ok(())
    }
}

impl XmlDialect for PmFile {
    fn open(&mut self, element: &Element, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("PmFile", "Measurements") => block.start(String::new()),
            ("PmData", "Pm") => {
                let label = element.text("UserLabel")?;
                block.station =
                    first_non_empty(&[&label, &block.senders.in_file_name, &self.sender]).into();
                block.start_object(element, element.text("Dn")?)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, element: &Element, text: &str, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("Pm", "V") if block.is_in_object() => block.result(element, "i", text)?,
            ("CV", "SN") => self.sub_counter = text.into(),
            ("CV", "SV") if block.is_in_object() => {
                block.named_result(element, &self.sub_counter, text)?
            }
            ("PmName", "N") => block.counters(element, [(element.position("i")?, text)])?,
            ("PmData", "Pm") => block.finish_object(element, text)?,
            ("Measurements", "ObjectType") => block.group = text.into(),
            ("FileHeader", "BeginTime") => self.begin = text.into(),
            ("FileHeader", "EndTime") => self.end = text.into(),
            ("FileHeader", "SenderName") => self.sender = text.into(),
            ("PmFile", "FileHeader") => self.set_period(block)?,
            ("", _) | ("Pm", "CV") if text.is_empty() => {}
            _ if matches!(element.section, "FileHeader" | "FileFooter") => {}
            _ => block.unknown(element, text)?,
        }
        Ok(())
    }

    fn scan(&mut self, parent: &str, at: usize, block: &mut Block) -> usize {
        match parent {
            "Pm" if block.is_in_object() => block.scan_results(RESULT, at),
            "PmName" => block.scan_counters(parent, at),
            _ => at,
        }
    }
}
