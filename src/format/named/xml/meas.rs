//! `measCollecFile` of 3GPP TS 32.435, and `measDataFile` of TS 28.532.

use ranlake_base::verdict::Fault;

use super::block::{Block, is_true};
use super::element::Element;
use super::senders::first_non_empty;
use super::walk::XmlDialect;

#[derive(Default)]
pub struct Meas {
    prefix: String,
    sender: String,
}

impl Meas {
    fn set_station(&self, own: &str, label: &str, block: &mut Block) {
        let name = block.senders.station(own, label, &self.sender);
        let comma = if self.prefix.is_empty() || name.is_empty() { "" } else { "," };
        block.station = format!("{}{comma}{name}", self.prefix);
    }
}

impl XmlDialect for Meas {
    fn open(&mut self, element: &Element, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("measInfo", "measValue") => {
                block.start_object(element, &element.text("measObjLdn")?)?
            }
            ("measInfo", "granPeriod") => {
                block.ends_at(&element.text("endTime")?, &element.text("duration")?)?
            }
            ("measData", "measInfo") => {
                block.start(&element.text("measInfoId")?);
                block.period = None;
            }
            ("measData", "managedElement" | "measEntity" | "measuredEntity") => {
                self.set_station(&element.text("localDn")?, &element.text("userLabel")?, block);
                block.rows.header.0.get_or_insert_with(|| block.station.clone());
                block.rows.stations.insert(block.station.clone());
            }
            ("measCollecFile" | "measDataFile", "measData") => self.set_station("", "", block),
            (_, "fileHeader") => self.prefix = element.text("dnPrefix")?.into(),
            ("fileHeader", "fileSender") => {
                self.sender =
                    first_non_empty(&[&element.text("localDn")?, &element.text("senderName")?])
                        .into();
            }
            ("fileHeader", "measCollec" | "measData") => {
                block.rows.header.1 = block.time(&element.text("beginTime")?, 0).ok()
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, element: &Element, text: &str, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("measInfo", "measValue") => block.finish_object(element, text),
            ("measValue", "r") if block.is_in_object() => block.result(element, "p", text),
            ("measValue", "measResults") if block.is_in_object() => {
                block.results_in_order(element, text)
            }
            ("measValue", "suspect") => {
                block.suspect = is_true(text);
                Ok(())
            }
            ("measInfo", "measType") => block.counters(element, [(element.position("p")?, text)]),
            ("measInfo", "measTypes") => {
                block.counters(element, text.split_ascii_whitespace().map(|name| (None, name)))
            }
            ("measInfo", "job" | "jobId" | "granPeriod" | "repPeriod")
            | ("measValue", "exceptionCode")
            | ("measData", "managedElement" | "measEntity" | "measuredEntity") => Ok(()),
            ("", _) | (_, "measData" | "measInfo") if text.is_empty() => Ok(()),
            _ if matches!(element.section, "fileHeader" | "fileFooter") => Ok(()),
            _ => block.unknown(element, text),
        }
    }

    fn scan(&mut self, parent: &str, at: usize, block: &mut Block) -> usize {
        match parent {
            "measValue" if block.is_in_object() => block.scan_results(at),
            "measInfo" => block.scan_counters(parent, at),
            _ => at,
        }
    }
}
