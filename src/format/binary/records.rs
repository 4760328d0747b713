//! The records between a file's header and trailer.

use std::ops::Range;

use chrono::{Datelike, TimeDelta, Timelike};
use foldhash::{HashMap, HashMapExt};
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{CALENDAR, Part, SECOND, time};

use super::frames::{RecordFrame, frames};
use super::{checksum, integer, value};
use crate::{Framed, InputFile, NameId, NameTable, Record, Reject};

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
    for frame in frames(input.spec, input.bytes, body, common.version, common.period) {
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
    calendar: [Option<&'a Part>; CALENDAR.len()],
    /// The objects' names by their stored bits, so that each number is formatted only once.
    objects: HashMap<u64, NameId>,
}

impl<'a> RecordHeaderReader<'a> {
    fn new(input: &'a InputFile<'a>) -> Self {
        let role = |name| Part::find(&input.spec.settings.binary.record, name);
        let numbers = ["item", "sub_item", "version", "period"].map(role);
        let (object, default_object) = (role("object"), input.default_object());
        let (time, calendar) = (role("time"), CALENDAR.map(role));
        Self { input, numbers, object, default_object, time, calendar, objects: HashMap::new() }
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
        } else if let Some(largest) = self.calendar.iter().position(Option::is_some) {
            let time = self.calendar_time(bytes, largest, record);
            record.time = time.map_err(|detail| Reason::BadTime.because(detail))?;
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

    /// The time of a record whose header has the parts of [`CALENDAR`] from `largest` on. The
    /// larger ones are those of `file`, which holds the file's start and period.
    fn calendar_time(&self, bytes: &[u8], largest: usize, file: &Record) -> Result<i64, String> {
        let (spec, start) = (self.input.spec, self.input.spec.zone().local(file.time));
        let mut numbers =
            [start.year() as u32, start.month(), start.day(), start.hour(), start.minute(), 0];
        for (number, part) in numbers.iter_mut().zip(self.calendar).skip(largest) {
            let own = part.map_or(Some(0), |part| integer(part, bytes, &spec.settings));
            *number = own.and_then(|own| own.try_into().ok()).unwrap_or(u32::MAX);
        }
        let local = time::from_parts(numbers)?;
        // In a file that starts at 23:50, 00:05 is on the next day.
        let cycle = TimeDelta::seconds([0, 0, 0, 86_400, 3600, 60][largest]);
        let candidates =
            [TimeDelta::zero(), cycle, -cycle].map(|shift| local.checked_add_signed(shift));
        let period = TimeDelta::microseconds(i64::from(file.period) * SECOND - 1);
        let (first, last) = (start.naive_local(), start.naive_local() + period);
        let distance = |own: &chrono::NaiveDateTime| (*own - (*own).clamp(first, last)).abs();
        let nearest = candidates.into_iter().flatten().min_by_key(distance).unwrap_or(local);
        spec.zone().resolve(nearest, self.input.latest_start(0))
    }
}
