//! Nokia's `OMeS`.

use ranlake_base::verdict::Fault;

use super::block::Block;
use super::element::Element;
use super::senders::first_non_empty;
use super::walk::XmlDialect;

#[derive(Default)]
pub struct Omes {
    base: String,
    /// Several `MO`s together name the object.
    objects: Vec<String>,
    /// The offset of the element whose children are counters, while it is open.
    target: Option<usize>,
    /// Whether the element of one of those counters is open.
    in_counter: bool,
}

impl XmlDialect for Omes {
    fn open(&mut self, element: &Element, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            _ if self.target.is_some() => self.in_counter = true,
            ("OMeS", "PMSetup") => {
                block.starts_at(&element.text("startTime")?, &element.text("interval")?)?
            }
            ("PMSetup", "PMMOResult") => (self.base, self.objects) = Default::default(),
            ("PMMOResult", "MO") => {}
            ("PMMOResult", name) => {
                let path = self.objects.first().map_or("", String::as_str);
                let names = [&self.base, station_in(path), &block.senders.in_file_name];
                block.station = first_non_empty(&names).into();
                block.start(first_non_empty(&[&element.text("measurementType")?, name]).into());
                block.start_object(element, self.objects.join(","))?;
                self.target = Some(element.span.start);
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, element: &Element, text: &str, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            (_, name) if self.target == Some(element.parent_offset) => {
                self.in_counter = false;
                block.named_result(element, name, text)?
            }
            _ if self.target == Some(element.span.start) => {
                self.target = None;
                block.finish_object(element, text)?
            }
            _ if self.target.is_some() => block.unknown(element, text)?,
            ("MO", "baseId") if self.base.is_empty() => self.base = text.into(),
            ("MO", "localMoid" | "DN") => self.objects.push(text.into()),
            ("MO", _) => {}
            ("", _) | (_, "PMSetup" | "PMMOResult" | "MO") if text.is_empty() => {}
            _ => block.unknown(element, text)?,
        }
        Ok(())
    }

    fn scan(&mut self, _: &str, at: usize, block: &mut Block) -> usize {
        if self.target.is_some() && !self.in_counter { block.scan_named_results(at) } else { at }
    }
}

/// `PLMN-PLMN/MRBTS-1` for `PLMN-PLMN/MRBTS-1/LNBTS-1`: the path down to the first element below
/// the network.
fn station_in(path: &str) -> &str {
    let depth = usize::from(path.starts_with("PLMN-"));
    path.match_indices('/').nth(depth).map_or(path, |(end, _)| &path[..end])
}
