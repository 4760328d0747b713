//! `measCollecFile` of 3GPP TS 32.435, and `measDataFile` of TS 28.532.

use super::block::{Block, first_of, is_true, parse_time};
use super::{Dialect, Element, Fault, Rows};

#[derive(Default)]
pub struct Meas {
    block: Block,
    prefix: String,
    sender: String,
    /// The station that the file's name gives.
    named: String,
}

impl Meas {
    pub fn new(named: &str) -> Self {
        Self { named: named.into(), ..Self::default() }
    }

    fn set_station(&mut self, own: &str, label: &str) {
        let name = first_of(&[own, &self.sender, label, &self.named]);
        let comma = if self.prefix.is_empty() || name.is_empty() { "" } else { "," };
        self.block.station = format!("{}{comma}{name}", self.prefix);
    }
}

impl Dialect for Meas {
    fn open(&mut self, element: &Element, rows: &mut Rows) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("measInfo", "measValue") => self.block.start_object(element.text("measObjLdn")?),
            ("measInfo", "granPeriod") => {
                self.block.ends_at(&element.text("endTime")?, &element.text("duration")?, rows)?
            }
            ("measData", "measInfo") => {
                self.block.start(element.text("measInfoId")?);
                self.block.period = None;
            }
            ("measData", "managedElement" | "measEntity" | "measuredEntity") => {
                self.set_station(&element.text("localDn")?, &element.text("userLabel")?);
                rows.header.0.get_or_insert_with(|| self.block.station.clone());
            }
            ("measCollecFile" | "measDataFile", "measData") => self.set_station("", ""),
            (_, "fileHeader") => self.prefix = element.text("dnPrefix")?,
            ("fileHeader", "fileSender") => {
                self.sender =
                    first_of(&[&element.text("localDn")?, &element.text("senderName")?]).into();
            }
            ("fileHeader", "measCollec" | "measData") => {
                rows.header.1 = parse_time(&element.text("beginTime")?, 0, rows).ok()
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, element: &Element, text: &str, rows: &mut Rows) -> Result<(), Fault> {
        let (block, words) = (&mut self.block, text.split_ascii_whitespace());
        match (element.parent, element.name) {
            ("measValue", "r") => block.result(element.position("p")?, text, element.offset),
            ("measInfo", "measType") => block.counter(element.position("p")?, text)?,
            ("measValue", "measResults") => {
                words.for_each(|word| block.result(None, word, element.offset))
            }
            ("measInfo", "measTypes") => {
                { words }.try_for_each(|word| block.counter(None, word))?
            }
            ("measValue", "suspect") => block.suspect = is_true(text),
            ("measInfo", "measValue") => block.finish_object(element.offset, rows)?,
            _ => {}
        }
        Ok(())
    }
}
