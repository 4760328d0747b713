//! Binary files, framed as `[binary]` says.

pub mod checksum;
mod frames;
mod records;

use std::borrow::Cow;

use encoding_rs::Encoding;
pub use frames::{RecordFrame, frames};
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{ByteOrder, Part, Scalar, Settings, Type};

pub use super::parts::PartValue;
use super::{FileParts, Framed, FramedFile, InputFile};

pub(super) fn read(
    input: &InputFile,
    file: &mut FramedFile,
    framed: &mut Framed,
) -> Result<(), Fault> {
    let (settings, bytes) = (&input.spec.settings, input.bytes);
    let binary = &settings.binary;
    let (header, trailer) = (Part::width(&binary.header), Part::width(&binary.trailer));
    if bytes.len() < header + trailer {
        let detail = format!(
            "it has {} bytes, and its header and trailer need {}",
            bytes.len(),
            header + trailer
        );
        return Err(Reason::BadHeader.because(detail).at(0).with_evidence(bytes));
    }
    let body = header..bytes.len() - trailer;
    let mut parts = FileParts::from_name(input)?;
    for (section, at, reason) in
        [(&binary.header, 0, Reason::BadHeader), (&binary.trailer, body.end, Reason::BadFraming)]
    {
        for part in section.iter().filter(|part| part.ty != Type::Skip) {
            let value =
                expected_value(part, &bytes[at..], settings.character_set()).map_err(|detail| {
                    reason
                        .because(detail)
                        .at(at + part.scalar.bytes().start)
                        .with_evidence(&bytes[at..][part.scalar.bytes()])
                })?;
            parts.add(&part.name, value, part.time.as_deref());
        }
    }
    // A bad time or period is reported only after the checksum, which is the likelier cause. The
    // station and start are kept even so, since they help to find the file.
    let period = parts.period().map(Option::unwrap_or_default);
    let start = parts.start(*period.as_ref().unwrap_or(&0));
    (file.station, file.start) = (parts.station(), start.clone().ok().flatten());
    file.identity = parts.identity(file);

    if let Some(length) =
        parts.number::<usize>("file_length")?.filter(|&length| length != bytes.len())
    {
        return Err(Reason::BadFraming
            .because(format!("it says it has {length} bytes, and has {}", bytes.len())));
    }
    if let Some(verdict) = checksum::verify_file(binary, bytes, input.content.sums, body.clone()) {
        file.checksum_holds = Some(verdict.is_ok());
        verdict?;
    }
    let (period, start) = (period?, start?);
    let has_time = start.is_some()
        || ["time", "year"].iter().any(|name| Part::find(&binary.record, name).is_some());
    let Some(station) = file.station.as_ref().filter(|_| has_time && period > 0) else {
        return Err(
            Reason::BadHeader.because("its name does not give a station, a time and a period")
        );
    };
    let version = parts.number("version")?;
    file.unknown_version = version.filter(|&version| !settings.source.versions.contains(version));

    let common = super::Record {
        file: input.number,
        station: framed.names.add(station),
        version: version.unwrap_or(0),
        time: start.unwrap_or(0),
        period,
        ..Default::default()
    };
    let before = framed.records.len();
    let count = records::read(input, body, &common, framed)?;
    if start.is_none() {
        file.start = framed.records[before..].iter().map(|record| record.time).min();
        file.identity = parts.identity(file);
    }
    match parts.number::<usize>("record_count")? {
        Some(promised) if promised != count => Err(Reason::BadFraming
            .because(format!("it says it has {promised} records, and has {count}"))),
        _ => Ok(()),
    }
}

/// Reads one part. `bytes` must start with the whole header or trailer that holds it.
pub fn value(part: &Part, bytes: &[u8], encoding: &'static Encoding) -> Result<PartValue, String> {
    let stored = &bytes[part.scalar.bytes()];
    let unreadable = || format!("its {} is not {}: {stored:02x?}", part.name, part.ty);
    match part.ty {
        Type::Text | Type::Utf16 | Type::Skip => text(stored, part.scalar, encoding)
            .map(|text| PartValue::Text(text.into()))
            .ok_or_else(unreadable),
        // A strftime pattern needs the leading zeros.
        Type::Bcd if part.time.as_ref().is_some_and(|time| time.contains('%')) => {
            Ok(PartValue::Text(format!("{:01$x}", part.scalar.raw(bytes), 2 * stored.len())))
        }
        _ => number(part, bytes).map(PartValue::Number).ok_or_else(unreadable),
    }
}

#[inline]
fn integer(part: &Part, bytes: &[u8], settings: &Settings) -> Option<u64> {
    match part.ty {
        Type::Unsigned(_) if part.scale.is_none() && part.add == 0 => Some(part.scalar.raw(bytes)),
        ty if ty.is_number() => number(part, bytes)?.try_into().ok(),
        _ => value(part, bytes, settings.character_set()).ok()?.number(),
    }
}

fn number(part: &Part, bytes: &[u8]) -> Option<i128> {
    let number = part.scalar.integer(part.scalar.raw(bytes))?;
    number.checked_mul(part.scale.unwrap_or(1).into())?.checked_add(part.add.into())
}

/// As [`value`], but fails if the value differs from the part's `equals`.
fn expected_value(
    part: &Part,
    bytes: &[u8],
    encoding: &'static Encoding,
) -> Result<PartValue, String> {
    let value = value(part, bytes, encoding)?;
    match &part.equals {
        Some(expected) if expected.to_string().trim() != value.to_string() => Err(format!(
            "its {} is {:?}, and should be {:?}",
            part.name,
            value.to_string(),
            expected.to_string()
        )),
        _ => Ok(value),
    }
}

/// Text without its padding. What follows a NUL is whatever the station had in memory.
pub fn text<'a>(
    bytes: &'a [u8],
    scalar: Scalar,
    encoding: &'static Encoding,
) -> Option<Cow<'a, str>> {
    if scalar.ty == Type::Utf16 {
        let encoding = if scalar.order == ByteOrder::Big {
            encoding_rs::UTF_16BE
        } else {
            encoding_rs::UTF_16LE
        };
        let end =
            bytes.chunks(2).position(|unit| unit == [0, 0]).map_or(bytes.len(), |end| 2 * end);
        let (text, _, is_damaged) = encoding.decode(&bytes[..end]);
        return (!is_damaged).then(|| text.trim_ascii().to_string().into());
    }
    let end = memchr::memchr(0, bytes).unwrap_or(bytes.len());
    encoding.decode_without_bom_handling_and_without_replacement(bytes[..end].trim_ascii())
}
