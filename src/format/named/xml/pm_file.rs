//! `PmFile`, in two kinds. Small cells give each object a `Pm`, and a begin and an end. China
//! Mobile's managers give each an `Object`, and a start in a zone and a period in minutes.

use ranlake_base::verdict::Fault;

use super::block::Block;
use super::element::Element;
use super::senders::first_non_empty;
use super::walk::XmlDialect;

#[derive(Default)]
pub struct PmFile {
    begin: String,
    end: String,
    zone: String,
    minutes: String,
    sender: String,
    /// The name of the value that comes next in a `CV`.
    sub_counter: String,
}

impl PmFile {
    fn set_period(&self, block: &mut Block) -> Result<(), Fault> {
        if !self.end.is_empty() || self.minutes.is_empty() {
            return block.spans(&self.begin, &self.end);
        }
        block.starts_at(&format!("{} {}", self.begin, self.zone), &self.minutes)?;
        block.rows.header.1 = block.period.map(|(start, _)| start);
        Ok(())
    }
}

/// A name up to and with its `ManagedElement`.
fn station_in(name: &str) -> &str {
    let end =
        name.rfind("ManagedElement=").and_then(|start| Some(start + name[start..].find(',')?));
    &name[..end.unwrap_or(name.len())]
}

impl XmlDialect for PmFile {
    fn open(&mut self, element: &Element, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("PmFile", "Measurements") => block.start(""),
            ("PmData", "Pm") => {
                let label = element.text("UserLabel")?;
                block.station =
                    first_non_empty(&[&label, &block.senders.in_file_name, &self.sender]).into();
                block.start_object(element, &element.text("Dn")?)?;
            }
            ("PmData", "Object") => {
                let name = element.text("Dn")?;
                block.station = station_in(&name).into();
                block.start_object(element, &name)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, element: &Element, text: &str, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("Pm" | "Object", "V") if block.is_in_object() => block.result(element, "i", text)?,
            ("CV", "SN") => self.sub_counter = text.into(),
            ("CV", "SV") if block.is_in_object() => {
                block.named_result(element, &self.sub_counter, text)?
            }
            ("PmName", "N") => block.counters(element, [(element.position("i")?, text)])?,
            ("PmData", "Pm" | "Object") => block.finish_object(element, text)?,
            ("Measurements", "ObjectType") => block.set_group(text),
            ("FileHeader", "BeginTime" | "StartTime") => self.begin = text.into(),
            ("FileHeader", "TimeZone") => self.zone = text.into(),
            ("FileHeader", "Period") => self.minutes = text.into(),
            ("FileHeader", "EndTime") => self.end = text.into(),
            ("FileHeader", "SenderName") => self.sender = text.into(),
            ("PmFile", "FileHeader") => self.set_period(block)?,
            ("", _) | ("Pm" | "Object", "CV") if text.is_empty() => {}
            _ if matches!(element.section, "FileHeader" | "FileFooter") => {}
            _ => block.unknown(element, text)?,
        }
        Ok(())
    }

    fn scan(&mut self, parent: &str, at: usize, block: &mut Block) -> usize {
        match parent {
            "Pm" | "Object" if block.is_in_object() => block.scan_results(at),
            "PmName" => block.scan_counters(parent, at),
            _ => at,
        }
    }
}
