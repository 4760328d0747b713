//! `mdc`, of 3GPP TS 32.401.

use ranlake_base::verdict::Fault;

use super::block::{Block, is_true};
use super::element::Element;
use super::walk::XmlDialect;

#[derive(Default)]
pub struct Mdc {
    name: String,
    label: String,
    sender: String,
    end: String,
    seconds: String,
}

impl XmlDialect for Mdc {
    fn open(&mut self, element: &Element, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("mdc", "md") => (self.name, self.label) = Default::default(),
            ("md", "mi") => {
                block.start("");
                block.station = block.senders.station(&self.name, &self.label, &self.sender);
                (block.period, self.end, self.seconds) = Default::default();
            }
            ("mi", "mv") => {
                if block.period.is_none() {
                    block.ends_at(&self.end, &self.seconds)?;
                }
                block.start_object(element, "")?;
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, element: &Element, text: &str, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("mv", "r") if block.is_in_object() => block.result(element, "p", text)?,
            ("mi", "mt") => block.counters(element, [(element.position("p")?, text)])?,
            ("mv", "moid") => text.clone_into(&mut block.object),
            ("mv", "sf") => block.suspect = is_true(text),
            ("mi", "mv") => block.finish_object(element, text)?,
            ("mi", "mts") => self.end = text.into(),
            ("mi", "gp") => self.seconds = text.into(),
            ("neid", "nedn") => self.name = text.into(),
            ("neid", "neun") => self.label = text.into(),
            ("md", "neid") => {
                let station = block.senders.station(&self.name, &self.label, &self.sender);
                block.rows.stations.insert(station);
            }
            ("mfh", "sn") => self.sender = text.into(),
            ("mi", "jobid" | "rp") | ("neid", _) => {}
            ("", _) if text.is_empty() => {}
            _ if matches!(element.section, "mfh" | "mff") => {}
            _ => block.unknown(element, text)?,
        }
        Ok(())
    }

    fn scan(&mut self, parent: &str, at: usize, block: &mut Block) -> usize {
        match parent {
            "mv" if block.is_in_object() => block.scan_results(at),
            "mi" => block.scan_counters(parent, at),
            _ => at,
        }
    }
}
