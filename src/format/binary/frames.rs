//! Finds where each record starts and ends.

use std::ops::Range;

use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{Part, Shape, Spec};

use super::{expected_value, integer};

/// Where one record lies in its file.
pub struct RecordFrame {
    pub whole: Range<usize>,
    pub payload: Range<usize>,
}

/// Follows the records through `body`. A fault is the last item. `version` and `period` are the
/// file's, and size the records that have no `length`.
pub fn frames<'a>(
    spec: &'a Spec,
    bytes: &'a [u8],
    body: Range<usize>,
    version: u64,
    period: u32,
) -> impl Iterator<Item = Result<RecordFrame, Fault>> + 'a {
    let (settings, binary) = (&spec.settings, &spec.settings.binary);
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
        let length = match length {
            Some(part) => {
                let stated =
                    integer(part, rest, settings).ok_or("a record's length is not a number")?;
                let own = if binary.length_includes_header { header } else { 0 };
                (stated as usize).checked_sub(own).filter(|&length| length <= room).ok_or_else(
                    || format!("a record's length is {stated}, with {} bytes left", room + own),
                )?
            }
            None => length_of_fields(spec, rest, &rest[header..header + room], version, period)?,
        };
        check(&trailer_marks, &rest[header + length..])?;
        Ok(RecordFrame {
            whole: at..at + header + length + trailer,
            payload: at + header..at + header + length,
        })
    };
    let (mut at, align) = (body.start, binary.align.map_or(1, |align| align.get().into()));
    std::iter::from_fn(move || {
        while at < body.end && Some(bytes[at]) == binary.filler {
            at += 1;
        }
        let evidence = || &bytes[at..body.end.min(at + header + 32)];
        let next = (at < body.end).then(|| frame(at))?;
        let next = next
            .map_err(|detail| Reason::BadFraming.because(detail).at(at).with_evidence(evidence()));
        at = next.as_ref().map_or(body.end, |frame| at + frame.whole.len().next_multiple_of(align));
        Some(next)
    })
}

/// The length of one row of a list, or of a whole series. `rest` is all that follows `header`.
fn length_of_fields(
    spec: &Spec,
    header: &[u8],
    rest: &[u8],
    version: u64,
    period: u32,
) -> Result<usize, String> {
    let number = |name, default| match Part::find(&spec.settings.binary.record, name) {
        Some(part) => integer(part, header, &spec.settings)
            .ok_or_else(|| format!("a record's {name} is not a number")),
        None => Ok(default),
    };
    let (id, sub_id, version) =
        (number("item", 0)?, number("sub_item", 0)?, number("version", version)?);
    let item = spec.items.iter().find(|item| item.has_ids(id, sub_id));
    let (item, layout) = item.and_then(|item| item.layout(version).map(|own| (item, own))).ok_or_else(|| {
        format!("no layout is known for item {id} in version {version}, so nothing says where its record ends")
    })?;
    let samples = match (item.shape, item.interval) {
        (Shape::List, _) | (_, None) => 1,
        (_, Some(interval)) => (number("period", period.into())? / u64::from(interval)).max(1),
    };
    let add = |length: usize, _| Some(length + layout.extent(&rest[length..])?.length);
    (0..samples)
        .try_fold(0, add)
        .ok_or_else(|| format!("the file ends inside a record of {}", item.name))
}
