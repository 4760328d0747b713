//! One station's file, laid out as the spec says.

use chrono::{Datelike, Timelike};
use ranlake_base::{Error, Result};
use ranlake_format::binary::checksum;
use ranlake_spec::{
    ByteOrder, Checksum, Field, Layout, Missing, Part, Repeat, SECOND, SPAN_BYTES, Scalar, Shape,
    Type,
};
use ranlake_unpack::ByteSums;

use super::Network;
use super::faults::{FaultEffect, PlantedFault};
use super::traffic::TrafficModel;

pub struct SimulatedFile<'a> {
    pub(super) network: &'a Network<'a>,
    station: u32,
    start: i64,
    faults: Vec<&'a PlantedFault>,
}

/// The number of rows in a list with a key, and of elements in a variable part.
const ELEMENTS: usize = 4;

type PartValues<'a> = &'a [(&'a str, u64)];

impl<'a> SimulatedFile<'a> {
    pub(super) fn new(network: &'a Network<'a>, station: u32, start: i64) -> Self {
        let end = start + i64::from(network.period) * SECOND;
        let faults = network
            .faults
            .iter()
            .filter(|fault| fault.station == station && fault.from < end && start < fault.until);
        Self { network, station, start, faults: faults.collect() }
    }

    pub(super) fn has_fault(&self, effect: &FaultEffect) -> bool {
        self.faults.iter().any(|fault| fault.effect == *effect)
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        let (network, mut records) = (self.network, Vec::new());
        let binary = &network.spec.settings.binary;
        for model in &network.models {
            let Some(layout) =
                model.item.layouts.iter().find(|layout| layout.versions.contains(&network.version))
            else {
                continue;
            };
            for object in 0..network.objects {
                let mut samples = self.samples(model, layout, object);
                // Without a length, or with `rest`, a record holds one row of a list.
                let has_length = Part::find(&binary.record, "length").is_some();
                if model.item.shape != Shape::List || has_length && !layout.takes_the_rest() {
                    samples = vec![samples.concat()];
                }
                for payload in samples {
                    records.push(self.record(
                        model.item.id,
                        model.item.sub_id,
                        object,
                        &payload,
                    )?);
                }
            }
        }
        if self.has_fault(&FaultEffect::UnknownRecord) {
            let unused = (1..).find(|&id| network.spec.items.iter().all(|item| item.id != id));
            records.push(self.record(unused.unwrap_or_default(), None, 0, &[0; 8])?);
        }
        let body = records.concat();
        let length = Part::width(&binary.header) + body.len() + Part::width(&binary.trailer);
        let values = [("file_length", length as u64), ("record_count", records.len() as u64)];
        let mut bytes =
            self.frame([&binary.header, &binary.trailer], &body, &values, binary.checksum)?;
        if self.has_fault(&FaultEffect::FlippedBit) {
            // The last byte of the records or, in a file without any, of the header.
            bytes[(Part::width(&binary.header) + body.len()).saturating_sub(1)] ^= 1;
        }
        Ok(bytes)
    }

    fn record(&self, id: u64, sub_id: Option<u64>, object: u32, payload: &[u8]) -> Result<Vec<u8>> {
        let binary = &self.network.spec.settings.binary;
        let length = payload.len()
            + if binary.length_includes_header { Part::width(&binary.record) } else { 0 };
        let values = [
            ("item", id),
            ("sub_item", sub_id.unwrap_or(0)),
            ("object", object.into()),
            ("length", length as u64),
        ];
        let mut bytes = self.frame(
            [&binary.record, &binary.record_trailer],
            payload,
            &values,
            binary.record_checksum,
        )?;
        bytes.resize(
            bytes.len().next_multiple_of(binary.align.map_or(1, |align| align.get().into())),
            0,
        );
        Ok(bytes)
    }

    /// Puts `body` between a header and a trailer, and fills in the checksum.
    fn frame(
        &self,
        sections: [&[Part]; 2],
        body: &[u8],
        values: PartValues,
        checksum: Option<Checksum>,
    ) -> Result<Vec<u8>> {
        let [header, trailer] = sections.map(|parts| self.section(parts, values));
        let mut bytes = [&header?, body, &trailer?].concat();
        let body = Part::width(sections[0])..Part::width(sections[0]) + body.len();
        if let Some((scalar, sum)) = checksum.and_then(|checksum| {
            checksum::compute(checksum, sections, &bytes, body, || ByteSums::from_bytes(&bytes))
        }) {
            put(scalar, &mut bytes, sum);
        }
        Ok(bytes)
    }

    fn section(&self, parts: &[Part], values: PartValues) -> Result<Vec<u8>> {
        let mut bytes = vec![0; Part::width(parts)];
        for part in parts.iter().filter(|part| part.ty != Type::Skip) {
            let known =
                values.iter().find(|value| value.0 == part.name).map(|value| value.1.to_string());
            let fixed = part.equals.as_ref().map(ToString::to_string);
            let Some(text) =
                known.or(fixed).or_else(|| self.role_value(&part.name, part.time.as_deref()))
            else {
                continue;
            };
            let unfit = || {
                Error::Usage(format!(
                    "cannot generate these files: the part `{}` cannot hold {text}",
                    part.name
                ))
            };
            if part.ty.is_text() {
                let text = encoded(&text, part.scalar);
                let room = bytes[part.scalar.bytes()].get_mut(..text.len()).ok_or_else(unfit)?;
                room.copy_from_slice(&text);
                continue;
            }
            let (number, scale) = (
                text.parse::<i128>().map_err(|_| unfit())? - i128::from(part.add),
                i128::from(part.scale.unwrap_or(1)),
            );
            let raw = stored_bits(part.scalar, number / scale);
            if part.scalar.integer(raw).map(|stored| stored * scale) != Some(number) {
                return Err(unfit());
            }
            put(part.scalar, &mut bytes, raw);
        }
        Ok(bytes)
    }

    /// The text for a part named `role`, such as `station` or `hour`. `None` for an unknown role.
    pub fn role_value(&self, role: &str, time_format: Option<&str>) -> Option<String> {
        let local = self.network.spec.zone().local(self.start);
        Some(match (role, time_format) {
            ("station", _) => self.station.to_string(),
            ("version", _) => self.network.version.to_string(),
            ("period", _) => self.network.period.to_string(),
            ("time", None | Some("unix_seconds")) => local.timestamp().to_string(),
            ("time", Some("unix_millis")) => local.timestamp_millis().to_string(),
            ("time", Some(pattern)) => {
                let mut text = String::new();
                local.format(pattern).write_to(&mut text).ok().map(|()| text)?
            }
            // A year of this century is written with two digits, which even a one-byte part can
            // hold.
            ("year", _) if (2000..2100).contains(&local.year()) => {
                (local.year() - 2000).to_string()
            }
            ("year", _) => local.year().to_string(),
            ("month", _) => local.month().to_string(),
            ("day", _) => local.day().to_string(),
            ("hour", _) => local.hour().to_string(),
            ("minute", _) => local.minute().to_string(),
            ("second", _) => local.second().to_string(),
            _ => return None,
        })
    }

    fn samples(&self, model: &TrafficModel, layout: &Layout, object: u32) -> Vec<Vec<u8>> {
        let (item, period) = (model.item, self.network.period);
        let is_list = item.shape == Shape::List;
        let seconds = item.interval.filter(|_| !is_list).unwrap_or(period);
        let rows = if is_list && item.fields.iter().any(|field| field.key) {
            ELEMENTS
        } else {
            (period / seconds) as usize
        };
        let mut random = self.network.random((self.station, object, self.start, &item.name));
        let (usual, mut samples) =
            (self.network.load(self.station, object, self.start), Vec::new());
        for row in 0..rows {
            let time =
                self.start + if is_list { 0 } else { row as i64 * i64::from(seconds) * SECOND };
            let faults = self.faults.iter().filter(|fault| {
                fault.object == Some(object) && (fault.from..fault.until).contains(&time)
            });
            let effect = faults.map(|fault| &fault.effect).next();
            let load = match effect {
                Some(FaultEffect::Idle(items, share)) if items.contains(&item.name) => {
                    usual * share
                }
                _ => usual,
            };
            let mut values = model.sample(load, seconds, row, &mut random);
            if let Some(FaultEffect::Values(_, planted)) = effect.filter(
                |effect| matches!(effect, FaultEffect::Values(name, _) if *name == item.name),
            ) {
                for (field, value) in item.fields.iter().zip(&mut values) {
                    *value = planted
                        .iter()
                        .find(|planted| planted.0 == field.name)
                        .map_or(*value, |planted| planted.1);
                }
            }
            samples.push(sample(&item.fields, layout, &values));
        }
        samples
    }
}

fn sample(fields: &[Field], layout: &Layout, values: &[f64]) -> Vec<u8> {
    let mut fixed = vec![0; layout.width];
    let count = |field: Option<Scalar>| {
        let most = field.and_then(|field| field.ty.range()).map(|range| *range.end() as usize);
        most.unwrap_or(ELEMENTS).min(ELEMENTS)
    };
    let mut variable: Vec<_> = layout
        .variable_parts
        .iter()
        .map(|part| vec![0; count(part.count) * part.element_bytes])
        .collect();
    for place in layout.stored() {
        let (bytes, count) = match place.repeat {
            Repeat::Once => (&mut fixed, 1),
            Repeat::Times(count) => (&mut fixed, count),
            Repeat::Span(at) | Repeat::Text(at) => {
                let Some(index) = layout.variable_parts.iter().position(|part| part.at == at)
                else {
                    continue;
                };
                (&mut variable[index], count(layout.variable_parts[index].count))
            }
        };
        let (field, value) = (&fields[place.field], values[place.field]);
        for index in 0..count {
            let scalar = place.scalar.offset_by(index * place.stride);
            if scalar.ty.is_text() {
                let letter = char::from(b'a' + (value.abs() % 26.0) as u8).to_string();
                // A text of variable length is filled a byte at a time.
                let letter = encoded(&letter, scalar);
                let stored = &letter[index * usize::from(scalar.bits == 8) % letter.len()..];
                bytes[scalar.bytes()].iter_mut().zip(stored).for_each(|(byte, own)| *byte = *own);
            } else {
                // A histogram's counts fall from its first bin to its last.
                let value = if field.min.is_none() && index > 0 {
                    value / (index + 1) as f64
                } else {
                    value
                };
                put(scalar, bytes, raw(field, scalar, value));
            }
        }
    }
    for (flags, bit) in layout.places.iter().filter_map(|place| place.valid) {
        let set = flags.raw(&fixed) | 1 << bit;
        put(flags, &mut fixed, set);
    }
    for field in layout.variable_parts.iter().filter_map(|part| part.count) {
        put(field, &mut fixed, stored_bits(field, count(Some(field)) as i128));
    }
    for (part, bytes) in layout.variable_parts.iter().zip(variable).rev() {
        fixed.splice(part.at..part.at + SPAN_BYTES, bytes);
    }
    fixed
}

fn encoded(text: &str, scalar: Scalar) -> Vec<u8> {
    match (scalar.ty, scalar.order) {
        (Type::Utf16, ByteOrder::Big) => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        (Type::Utf16, ByteOrder::Little) => {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        }
        _ => text.into(),
    }
}

/// The bits to store so that the field reads as roughly `value`, and never as missing.
fn raw(field: &Field, scalar: Scalar, value: f64) -> u64 {
    let unscaled = field.scale.undo(value);
    let Some(range) = scalar.ty.range() else {
        return if scalar.ty == Type::F32 {
            (unscaled as f32).to_bits().into()
        } else {
            unscaled.to_bits()
        };
    };
    let highest =
        if scalar.ty == Type::Bcd { 10i128.pow(scalar.bits as u32 / 4) - 1 } else { *range.end() };
    let label = field.labels.keys().nth(unscaled.abs() as usize % field.labels.len().max(1));
    let number = label.copied().unwrap_or(unscaled.round() as i128).clamp(*range.start(), highest);
    let bits = stored_bits(scalar, number);
    if field.missing == Some(Missing::Bits(bits)) {
        stored_bits(scalar, if number > 0 { number - 1 } else { number + 1 })
    } else {
        bits
    }
}

fn stored_bits(scalar: Scalar, number: i128) -> u64 {
    let bits = match scalar.ty {
        Type::Bcd => u64::from_str_radix(&number.to_string(), 16).unwrap_or_default(),
        _ => number as u64,
    };
    bits & scalar.mask()
}

/// The reverse of [`Scalar::raw`].
fn put(scalar: Scalar, bytes: &mut [u8], raw: u64) {
    let (mask, value) =
        (u128::from(scalar.mask()) << scalar.shift(), u128::from(raw) << scalar.shift());
    let touched = &mut bytes[scalar.bytes()];
    let last = touched.len() - 1;
    for (index, byte) in touched.iter_mut().enumerate() {
        let shift = 8 * if scalar.order == ByteOrder::Big { last - index } else { index };
        *byte = *byte & !(mask >> shift) as u8 | (value >> shift) as u8;
    }
}
