//! Nokia's `OMeS`.

use ranlake_base::verdict::Fault;

use super::block::Block;
use super::element::Element;
use super::senders::first_non_empty;
use super::walk::XmlDialect;

#[derive(Default)]
pub struct Omes {
    base: String,
    /// The names in all the `MO`s, which together name the object.
    object: String,
    /// The length of the first of them.
    first: Option<usize>,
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
            ("PMSetup", "PMMOResult") => {
                self.base.clear();
                self.object.clear();
                self.first = None;
            }
            ("PMMOResult", "MO") => {}
            ("PMMOResult", name) => {
                let path = &self.object[..self.first.unwrap_or(0)];
                let names = [&self.base, station_in(path), &block.senders.in_file_name];
                first_non_empty(&names).clone_into(&mut block.station);
                block.start(first_non_empty(&[&element.text("measurementType")?, name]));
                block.start_object(element, &self.object)?;
                self.target = Some(element.span.start);
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, element: &Element, text: &str, block: &mut Block) -> Result<(), Fault> {
        match (element.parent, element.name) {
            _ if self.target == Some(element.parent_offset) => {
                self.in_counter = false;
                block.result_by_own_name(element, text)?
            }
            _ if self.target == Some(element.span.start) => {
                self.target = None;
                block.finish_object(element, text)?
            }
            _ if self.target.is_some() => block.unknown(element, text)?,
            ("MO", "baseId") if self.base.is_empty() => self.base += text,
            ("MO", "localMoid" | "DN") => {
                self.object.extend(self.first.map(|_| ','));
                self.object += text;
                self.first.get_or_insert(text.len());
            }
            ("MO", _) => {}
            ("", _) | (_, "PMSetup" | "PMMOResult" | "MO") if text.is_empty() => {}
            _ => block.unknown(element, text)?,
        }
        Ok(())
    }

    fn scan(&mut self, _: &str, at: usize, block: &mut Block) -> usize {
        if self.target.is_some() && !self.in_counter { block.scan_results(at) } else { at }
    }
}

/// `PLMN-PLMN/MRBTS-1` for `PLMN-PLMN/MRBTS-1/LNBTS-1`: the path down to the first element below
/// the network.
fn station_in(path: &str) -> &str {
    let depth = usize::from(path.starts_with("PLMN-"));
    path.match_indices('/').nth(depth).map_or(path, |(end, _)| &path[..end])
}
