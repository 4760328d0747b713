//! The records between a file's header and trailer.

use std::ops::Range;

use foldhash::{HashMap, HashMapExt};
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{Part, Settings, Type};

use super::{checksum, expected_value, number, value};
use crate::{Framed, InputFile, NameId, NameTable, Record, Reject};

/// Where one record lies in its file.
pub struct RecordFrame {
    pub whole: Range<usize>,
    pub payload: Range<usize>,
}

/// Follows the records' lengths through `body`. A fault is the last item.
pub fn frames<'a>(
    settings: &'a Settings,
    bytes: &'a [u8],
    body: Range<usize>,
) -> impl Iterator<Item = Result<RecordFrame, Fault>> + 'a {
    let binary = &settings.binary;
    let (header, trailer) = (Part::width(&binary.record), Part::width(&binary.record_trailer));
    let length = Part::find(&binary.record, "length");
    let marks =
        |parts: &'a [Part]| parts.iter().filter(|part| part.equals.is_some()).collect::<Vec<_>>();
    let (header_marks, trailer_marks) = (marks(&binary.record), marks(&binary.record_trailer));
    let frame = move |at: usize| -> Result<RecordFrame, String> {
        let rest = &bytes[at..body.end];
        let room = rest
            .len()
            .checked_sub(header + trailer)
            .ok_or("the file ends inside a record's header")?;
        let check = |marks: &[&Part], bytes| {
            marks.iter().try_for_each(|part| {
                expected_value(part, bytes, settings.character_set()).map(drop)
            })
        };
        check(&header_marks, rest)?;
        let stated = length
            .and_then(|part| integer(part, rest, settings))
            .ok_or("a record's length is not a number")?;
        let own = if binary.length_includes_header { header } else { 0 };
        let length = (stated as usize).checked_sub(own).filter(|&length| length <= room);
        let length = length.ok_or_else(|| {
            format!("a record's length is {stated}, with {} bytes left", room + own)
        })?;
        check(&trailer_marks, &rest[header + length..])?;
        Ok(RecordFrame {
            whole: at..at + header + length + trailer,
            payload: at + header..at + header + length,
        })
    };
    let (mut at, align) = (body.start, binary.align.map_or(1, |align| align.get().into()));
    std::iter::from_fn(move || {
        let evidence = || &bytes[at..body.end.min(at + header + 32)];
        let next = (at < body.end).then(|| frame(at))?;
        let next = next
            .map_err(|detail| Reason::BadFraming.because(detail).at(at).with_evidence(evidence()));
        at = next.as_ref().map_or(body.end, |frame| at + frame.whole.len().next_multiple_of(align));
        Some(next)
    })
}

#[inline]
fn integer(part: &Part, bytes: &[u8], settings: &Settings) -> Option<u64> {
    match part.ty {
        Type::Unsigned(_) if part.scale.is_none() && part.add == 0 => Some(part.scalar.raw(bytes)),
        Type::Text => value(part, bytes, settings.character_set()).ok()?.number(),
        _ => number(part, bytes)?.try_into().ok(),
    }
}

/// Adds the records in `body` to `framed`, and returns their count. `common` has the values that a
/// record's own header does not give.
pub fn read(
    input: &InputFile,
    body: Range<usize>,
    common: &Record,
    framed: &mut Framed,
) -> Result<usize, Fault> {
    let settings = &input.spec.settings;
    let mut roles = RecordHeaderReader::new(input);
    let mut count = 0;
    for frame in frames(settings, input.bytes, body) {
        let RecordFrame { whole, payload } = frame?;
        count += 1;
        input.check_record_count(count)?;
        let bytes = &input.bytes[whole.clone()];
        let in_chunk = |offset: usize| (input.content.range.start + offset) as u32;
        let mut record = Record {
            payload: in_chunk(payload.start)..in_chunk(payload.end),
            offset: whole.start as u32,
            ..*common
        };
        let read = roles.read(&input.bytes[whole.start..], &mut record, &mut framed.names);
        let verdict = checksum::verify_record(
            &settings.binary,
            bytes,
            payload.start - whole.start..payload.end - whole.start,
        );
        match verdict.unwrap_or(Ok(())).and(read) {
            Ok(()) => framed.records.push(record),
            Err(fault) => {
                let (item, fault) = (
                    Some((record.item, record.sub_item)),
                    fault.at(whole.start).with_evidence(bytes),
                );
                framed.rejects.push(Reject { file: record.file, item, fault });
            }
        }
    }
    Ok(count)
}

/// Reads the parts of a record's header that have a role, such as `item` and `object`.
struct RecordHeaderReader<'a> {
    input: &'a InputFile<'a>,
    numbers: [Option<&'a Part>; 4],
    object: Option<&'a Part>,
    default_object: &'a str,
    time: Option<&'a Part>,
    /// The objects' names by their stored bits, so that each number is formatted only once.
    objects: HashMap<u64, NameId>,
}

impl<'a> RecordHeaderReader<'a> {
    fn new(input: &'a InputFile<'a>) -> Self {
        let role = |name| Part::find(&input.spec.settings.binary.record, name);
        let numbers = ["item", "sub_item", "version", "period"].map(role);
        let (object, default_object) = (role("object"), input.default_object());
        Self { input, numbers, object, default_object, time: role("time"), objects: HashMap::new() }
    }

    fn read(
        &mut self,
        bytes: &[u8],
        record: &mut Record,
        names: &mut NameTable,
    ) -> Result<(), Fault> {
        let settings = &self.input.spec.settings;
        let bad = |detail: String| Reason::BadValue.because(detail);
        let value = |part| value(part, bytes, settings.character_set()).map_err(bad);
        let mut period = record.period.into();
        let targets = [&mut record.item, &mut record.sub_item, &mut record.version, &mut period];
        for (part, target) in self.numbers.into_iter().zip(targets) {
            let Some(part) = part else { continue };
            *target = integer(part, bytes, settings)
                .ok_or_else(|| bad(format!("its {} is not a number", part.name)))?;
        }
        record.period = u32::try_from(period)
            .ok()
            .filter(|&period| period > 0)
            .ok_or_else(|| bad(format!("its period is {period}")))?;
        if let Some(part) = self.time {
            record.time = value(part)?.time(part.time.as_deref(), self.input, record.period)?;
        }
        let stored =
            self.object.filter(|part| part.ty.is_number()).map(|part| part.scalar.raw(bytes));
        record.object = match stored.and_then(|stored| self.objects.get(&stored)) {
            Some(&known) => known,
            None => {
                let own = self.object.map(value).transpose()?.map(|value| value.to_string());
                let name = names.add(own.as_deref().unwrap_or(self.default_object));
                self.objects.extend(stored.map(|stored| (stored, name)));
                name
            }
        };
        Ok(())
    }
}
