//! `mdc`, of 3GPP TS 32.401.

use super::block::{Block, first_of, is_true};
use super::{Dialect, Element, Fault, Rows};

#[derive(Default)]
pub struct Mdc {
    block: Block,
    /// What may name the station, the best first: `nedn`, `sn`, `neun` and the file's name.
    names: [String; 4],
    end: String,
    seconds: String,
}

impl Mdc {
    pub fn new(named: &str) -> Self {
        Self { names: ["", "", "", named].map(String::from), ..Self::default() }
    }
}

impl Dialect for Mdc {
    fn open(&mut self, element: &Element, rows: &mut Rows) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("mdc", "md") => [0, 2].into_iter().for_each(|own| self.names[own].clear()),
            ("md", "mi") => {
                self.block.start(String::new());
                self.block.station = first_of(&self.names.each_ref().map(String::as_str)).into();
                (self.block.period, self.end, self.seconds) = Default::default();
            }
            ("mi", "mv") => {
                if self.block.period.is_none() {
                    self.block.ends_at(&self.end, &self.seconds, rows)?;
                }
                self.block.start_object(String::new());
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, element: &Element, text: &str, rows: &mut Rows) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("mv", "r") => self.block.result(element.position("p")?, text, element.offset),
            ("mi", "mt") => self.block.counter(element.position("p")?, text)?,
            ("mv", "moid") => self.block.object = text.into(),
            ("mv", "sf") => self.block.suspect = is_true(text),
            ("mi", "mv") => self.block.finish_object(element.offset, rows)?,
            ("mi", "mts") => self.end = text.into(),
            ("mi", "gp") => self.seconds = text.into(),
            ("neid", "nedn") => self.names[0] = text.into(),
            ("mfh", "sn") => self.names[1] = text.into(),
            ("neid", "neun") => self.names[2] = text.into(),
            _ => {}
        }
        Ok(())
    }
}
