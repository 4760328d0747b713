//! `PmFile`, which small cells write.

use super::block::{Block, first_of, parse_time};
use super::{Dialect, Element, Fault, Reason, Rows};
use crate::spec::SECOND;

#[derive(Default)]
pub struct PmFile {
    block: Block,
    begin: String,
    end: String,
    sender: String,
    /// The name of the value that comes next in a `CV`.
    sub_counter: String,
    named: String,
}

impl PmFile {
    pub fn new(named: &str) -> Self {
        Self { named: named.into(), ..Self::default() }
    }

    fn set_period(&mut self, rows: &mut Rows) -> Result<(), Fault> {
        let end = parse_time(&self.end, 0, rows)?;
        let begin = parse_time(&self.begin, 1, rows)?;
        let period = u32::try_from((end - begin) / SECOND).ok().filter(|&period| period > 0);
        let period = period
            .ok_or_else(|| Reason::BadTime.because("its EndTime is not after its BeginTime"))?;
        (self.block.period, rows.header.1) = (Some((begin, period)), Some(begin));
        Ok(())
    }
}

impl Dialect for PmFile {
    fn open(&mut self, element: &Element, _: &mut Rows) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("PmFile", "Measurements") => self.block.start(String::new()),
            ("PmData", "Pm") => {
                self.block.station =
                    first_of(&[&element.text("UserLabel")?, &self.named, &self.sender]).into();
                self.block.start_object(element.text("Dn")?);
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, element: &Element, text: &str, rows: &mut Rows) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("Pm", "V") => self.block.result(element.position("i")?, text, element.offset),
            ("CV", "SN") => self.sub_counter = text.into(),
            ("CV", "SV") => self.block.named_result(&self.sub_counter, text, element.offset),
            ("PmName", "N") => self.block.counter(element.position("i")?, text)?,
            ("PmData", "Pm") => self.block.finish_object(element.offset, rows)?,
            ("Measurements", "ObjectType") => self.block.group = text.into(),
            ("FileHeader", "BeginTime") => self.begin = text.into(),
            ("FileHeader", "EndTime") => self.end = text.into(),
            ("FileHeader", "SenderName") => self.sender = text.into(),
            ("PmFile", "FileHeader") => self.set_period(rows)?,
            _ => {}
        }
        Ok(())
    }
}
