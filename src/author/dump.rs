//! A binary file's offsets, bytes and values, side by side.

use std::fmt::Display;
use std::io::{self, Write};
use std::ops::Range;

use itertools::Itertools;
use ranlake_format::binary;
use ranlake_format::binary::{RecordFrame, frames};
use ranlake_formula::CompiledSpec;
use ranlake_query::export::printable;
use ranlake_spec::{Field, FieldPlace, Layout, Part, Repeat, Scalar, Type};

pub struct Dump<'a> {
    pub spec: &'a CompiledSpec,
    pub bytes: &'a [u8],
    /// If set, every sample of this item is shown. Otherwise the first sample of each item is
    /// shown.
    pub item: Option<&'a str>,
    pub out: &'a mut dyn Write,
}

impl<'a> Dump<'a> {
    pub fn write_file(&mut self) -> io::Result<()> {
        let binary = &self.spec.settings.binary;
        let (header, trailer) = (Part::width(&binary.header), Part::width(&binary.trailer));
        writeln!(self.out, "{:>8}  {:<36}  value", "offset", "bytes")?;
        self.write_parts(&binary.header, 0)?;
        let Some(end) = self.bytes.len().checked_sub(trailer).filter(|&end| end >= header) else {
            return Ok(());
        };
        let number =
            |name| self.number(&binary.header, 0, name).or(self.number(&binary.trailer, end, name));
        let version = number("version").unwrap_or(0);
        let period = number("period").map(|own| own as u32).or(self.spec.settings.source.period);
        let mut shown = Vec::new();
        for frame in frames(self.spec, self.bytes, header..end, version, period.unwrap_or(0)) {
            match frame {
                Ok(frame) => self.write_record(&frame, version, &mut shown)?,
                Err(fault) => {
                    let at = fault.offset.unwrap_or_default() as usize;
                    self.write_line(at..end, format!("framing goes wrong here: {}", fault.detail))?;
                }
            }
        }
        self.write_parts(&binary.trailer, end)?;
        writeln!(self.out)
    }

    fn write_line(&mut self, range: Range<usize>, meaning: impl Display) -> io::Result<()> {
        const WIDEST: usize = 12;
        let hex = self.bytes[range.clone()]
            .iter()
            .take(WIDEST)
            .map(|byte| format!("{byte:02x}"))
            .join(" ");
        let hex = if range.len() > WIDEST { hex + "…" } else { hex };
        writeln!(self.out, "{:>8}  {hex:<36}  {}", range.start, printable(&meaning.to_string()))
    }

    fn describe_part(&self, part: &Part, at: usize) -> String {
        match binary::value(part, &self.bytes[at..], self.spec.settings.character_set()) {
            _ if part.ty == Type::Skip => "(skipped)".into(),
            Ok(value) => format!("{} = {value}", part.name),
            Err(problem) => problem,
        }
    }

    fn write_parts(&mut self, parts: &[Part], at: usize) -> io::Result<()> {
        for part in parts {
            let range = part.scalar.offset_by(8 * at).bytes();
            if range.end <= self.bytes.len() {
                self.write_line(range, self.describe_part(part, at))?;
            }
        }
        Ok(())
    }

    fn number(&self, parts: &[Part], at: usize, name: &str) -> Option<u64> {
        binary::value(
            Part::find(parts, name)?,
            &self.bytes[at..],
            self.spec.settings.character_set(),
        )
        .ok()?
        .number()
    }

    fn write_record(
        &mut self,
        frame: &RecordFrame,
        version: u64,
        shown: &mut Vec<&'a str>,
    ) -> io::Result<()> {
        let (spec, at) = (self.spec, frame.whole.start);
        let parts = &spec.settings.binary.record;
        let [id, sub_id, own_version] =
            ["item", "sub_item", "version"].map(|name| self.number(parts, at, name));
        let item =
            spec.items.iter().find(|item| item.has_ids(id.unwrap_or(0), sub_id.unwrap_or(0)));
        if self.item.is_some_and(|chosen| item.is_none_or(|item| item.name != chosen)) {
            return Ok(());
        }
        let values = parts
            .iter()
            .filter(|part| part.ty != Type::Skip)
            .map(|part| self.describe_part(part, at))
            .join(", ");
        self.write_line(
            at..frame.payload.start,
            format!("record of {}: {values}", item.map_or("an unknown item", |item| &item.name)),
        )?;
        let layout = item.and_then(|item| item.layout(own_version.unwrap_or(version)));
        let Some((item, layout)) = item.zip(layout) else {
            return self.write_line(frame.payload.clone(), "  no layout is known for it");
        };
        if self.item.is_none() && shown.contains(&item.name.as_str()) {
            return Ok(());
        }
        shown.push(&item.name);
        let mut rest = frame.payload.clone();
        while !rest.is_empty() {
            let Some((values, end)) = locate(layout, &self.bytes[..rest.end], rest.start) else {
                return self.write_line(
                    rest.clone(),
                    format!("  {} bytes are left, which is no whole sample", rest.len()),
                );
            };
            for (place, index, scalar) in values {
                let (field, index) = (
                    &item.fields[place.field],
                    index.map(|index| format!("[{index}]")).unwrap_or_default(),
                );
                self.write_line(
                    scalar.bytes(),
                    format!("  {}{index} = {}", field.name, self.describe_value(field, scalar)),
                )?;
            }
            rest.start = if self.item.is_some() { end } else { rest.end };
        }
        Ok(())
    }

    /// The value as the file stores it, and after its scale. The table that `inspect` prints below
    /// the dump shows what else the rules do to it.
    fn describe_value(&self, field: &Field, scalar: Scalar) -> String {
        let stored = match scalar.ty {
            Type::Text | Type::Utf16 | Type::Skip => {
                let text = binary::text(
                    &self.bytes[scalar.bytes()],
                    scalar,
                    self.spec.settings.character_set(),
                );
                return text.map_or("(not text)".into(), |text| format!("{text:?}"));
            }
            Type::F32 => f32::from_bits(scalar.raw(self.bytes) as u32).to_string(),
            Type::F64 => f64::from_bits(scalar.raw(self.bytes)).to_string(),
            _ => scalar
                .integer(scalar.raw(self.bytes))
                .map_or("(not decimal)".into(), |number| number.to_string()),
        };
        match stored.parse().ok().filter(|_| field.scale != ranlake_spec::Scale::NONE) {
            Some(number) => format!("{stored}, scaled to {}", field.scale.doubles()(number)),
            None => stored,
        }
    }
}

/// A field, the index of the element if the field is a list, and the value's bits in the file.
type LocatedValue<'a> = (&'a FieldPlace, Option<usize>, Scalar);

/// Finds where each value of the sample at `start` lies, and where the sample ends. Returns `None`
/// if `bytes` end before the sample does.
fn locate<'a>(
    layout: &'a Layout,
    bytes: &[u8],
    start: usize,
) -> Option<(Vec<LocatedValue<'a>>, usize)> {
    let (extent, mut values) = (layout.extent(&bytes[start..])?, Vec::new());
    let variable = |at| extent.variable_parts.iter().find(|part| part.0 == at).map(|part| &part.1);
    for place in layout.stored() {
        let (first, count) = match place.repeat {
            Repeat::Once => (extent.locate(place.scalar), None),
            Repeat::Times(count) => (extent.locate(place.scalar), Some(count)),
            Repeat::Span(at) => variable(at).map(|range| {
                (place.scalar.offset_by(8 * range.start), Some(8 * range.len() / place.stride))
            })?,
            Repeat::Text(at) => variable(at).map(|range| {
                (Scalar { bit: 8 * range.start, bits: 8 * range.len(), ..place.scalar }, None)
            })?,
        };
        values.extend((0..count.unwrap_or(1)).map(|index| {
            (place, count.and(Some(index)), first.offset_by(8 * start + index * place.stride))
        }));
    }
    values.sort_by_key(|value| value.2.bit);
    Some((values, start + extent.length))
}
