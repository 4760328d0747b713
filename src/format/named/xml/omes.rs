//! Nokia's `OMeS`.

use super::block::{Block, first_of, parse_time};
use super::{Dialect, Element, Fault, Reason, Rows};

#[derive(Default)]
pub struct Omes {
    block: Block,
    base: String,
    /// Several `MO`s together name the object.
    objects: Vec<String>,
    /// The name of the element whose children are counters, while it is open.
    target: Option<String>,
    named: String,
}

impl Omes {
    pub fn new(named: &str) -> Self {
        Self { named: named.into(), ..Self::default() }
    }
}

impl Dialect for Omes {
    fn open(&mut self, element: &Element, rows: &mut Rows) -> Result<(), Fault> {
        match (element.parent, element.name) {
            ("OMeS", "PMSetup") => {
                let minutes = element.text("interval")?;
                let period = minutes
                    .parse::<u32>()
                    .ok()
                    .and_then(|minutes| minutes.checked_mul(60))
                    .filter(|&period| period > 0);
                let period = period.ok_or_else(|| {
                    Reason::BadTime.because(format!("`{minutes}` is no interval in minutes"))
                })?;
                self.block.period =
                    Some((parse_time(&element.text("startTime")?, period, rows)?, period));
            }
            ("PMSetup", "PMMOResult") => (self.base, self.objects) = Default::default(),
            ("PMMOResult", "MO") => {}
            ("PMMOResult", name) => {
                let path = self.objects.first().map_or("", String::as_str);
                self.block.station = first_of(&[&self.base, station_in(path), &self.named]).into();
                self.block.start(first_of(&[&element.text("measurementType")?, name]).into());
                self.block.start_object(self.objects.join(","));
                self.target = Some(name.into());
            }
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, element: &Element, text: &str, rows: &mut Rows) -> Result<(), Fault> {
        match (element.parent, element.name) {
            (parent, name) if self.target.as_deref() == Some(parent) => {
                self.block.named_result(name, text, element.offset)
            }
            ("MO", "baseId") if self.base.is_empty() => self.base = text.into(),
            ("MO", "localMoid" | "DN") => self.objects.push(text.into()),
            ("PMMOResult", _) if self.target.take().is_some() => {
                self.block.finish_object(element.offset, rows)?
            }
            _ => {}
        }
        Ok(())
    }
}

/// `PLMN-PLMN/MRBTS-1` for `PLMN-PLMN/MRBTS-1/LNBTS-1`: the path down to the first element below
/// the network.
fn station_in(path: &str) -> &str {
    let depth = usize::from(path.starts_with("PLMN-"));
    path.match_indices('/').nth(depth).map_or(path, |(end, _)| &path[..end])
}
