//! A line's station, item, object, time and period. Each comes from a cell, the object's name, the
//! file's name or the spec.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;

use itertools::Itertools;
use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{
    Delimited, HOUR, Period, SECOND, Spec, TimeMarks, Timestamp, Zone, heading, time,
};

use super::header::ColumnRole;
use super::line::Line;
use crate::{FileParts, InputFile, check_time};

pub struct LineKey<'a> {
    pub station: &'a str,
    pub item: &'a str,
    pub object: Cow<'a, str>,
    pub time: LineTime,
    pub period: u32,
}

#[derive(Clone, Copy)]
pub struct LineTime {
    /// The time. If the clocks show it twice, this is the reading that the file's modification time
    /// suggests.
    pub likely: i64,
    /// The earlier and the later reading, if the clocks show the time twice.
    pub repeated: Option<[i64; 2]>,
}

/// Reads each line's key, and holds the defaults for what no column gives.
pub struct LineKeyReader<'a> {
    input: &'a InputFile<'a>,
    pub settings: &'a Delimited,
    zone: Zone,
    pub station: Option<String>,
    pub start: Option<i64>,
    period: Option<u32>,
    item: String,
    /// The last cells that gave a time and a period, with those, since most lines repeat them.
    last_times: RefCell<Option<([String; 5], LineTime, u32)>>,
}

impl<'a> LineKeyReader<'a> {
    pub fn new(
        input: &'a InputFile<'a>,
        settings: &'a Delimited,
        parts: &FileParts,
    ) -> Result<Self, Fault> {
        let period = match (parts.period()?, &settings.period) {
            (Some(count), _) if parts.get("period").is_some() => Some(in_seconds(count, settings)?),
            (_, Some(Period::Seconds(seconds))) => Some(seconds.get()),
            (seconds, _) => seconds,
        };
        Ok(Self {
            input,
            settings,
            zone: settings.timezone.map_or(input.spec.zone(), Zone),
            station: parts.station(),
            start: parts.start(period.unwrap_or(0))?,
            period,
            item: item_of(input.spec, settings, parts),
            last_times: RefCell::default(),
        })
    }

    /// The headings that a header must have: those that the spec names, and those for which there
    /// is no default.
    pub fn required_columns(&self) -> Vec<String> {
        let has_station =
            self.station.is_some() || self.settings.object_groups().any(|group| group == "station");
        let is_required = |role: &ColumnRole| match role {
            _ if role.in_spec(self.settings).is_some() => true,
            ColumnRole::Station => !has_station,
            ColumnRole::Object => self.settings.object_pattern.is_some(),
            ColumnRole::Time => self.start.is_none(),
            _ => false,
        };
        let roles = ColumnRole::ALL.into_iter().filter(is_required);
        let others =
            self.settings.dimensions.iter().chain(&self.settings.has).map(|own| heading(own));
        roles.filter_map(|role| role.heading(self.settings)).chain(others).collect()
    }

    pub fn read<'l>(&'l self, line: Line<'l>) -> Result<LineKey<'l>, Fault> {
        let (time, period) = self.time_and_period(line)?;
        let object = line.cell(ColumnRole::Object).unwrap_or_default();
        let unlike = || {
            Reason::BadValue.because(format!("`{object}` does not match delimited.object_pattern"))
        };
        let pattern = self.settings.object_pattern.as_ref();
        let groups =
            pattern.map(|pattern| pattern.captures(object).ok_or_else(unlike)).transpose()?;
        let group = |name| Some(groups.as_ref()?.name(name)?.as_str().trim());
        let station =
            (group("station").or(line.cell(ColumnRole::Station)).or(self.station.as_deref()))
                .filter(|name| !name.is_empty())
                .ok_or_else(|| Reason::BadValue.because("the line names no station"))?;
        let item = group("item").or(line.cell(ColumnRole::Item)).unwrap_or(&self.item);
        let object = self.with_dimensions(group("object").unwrap_or(object), line);
        Ok(LineKey { station, item, object, time, period })
    }

    /// The object as a distinguished name, whose cell is still `object`.
    fn with_dimensions<'l>(&self, object: &'l str, line: Line<'l>) -> Cow<'l, str> {
        if self.settings.dimensions.is_empty() {
            return object.into();
        }
        let class = if object.contains('=') { "" } else { "Cell=" };
        let parts = self.settings.dimensions.iter().map(|name| {
            let column = line.header.headings.iter().position(|own| *own == heading(name));
            format!(",{name}={}", column.map_or("", |index| line.cells[index].trim()))
        });
        format!("{class}{object}{}", parts.collect::<String>()).into()
    }

    /// Fails if the `starts` of a file's rows contradict a period that the spec gives in seconds,
    /// as when a report is exported by the quarter or by the day in place of the hour.
    pub fn check_period(&self, starts: &BTreeSet<i64>) -> Result<(), Fault> {
        let Some(Period::Seconds(period)) = self.settings.period else { return Ok(()) };
        let steps = starts.iter().tuple_windows().map(|(a, b)| (b - a) / SECOND);
        let (Some(step), period) = (steps.min(), i64::from(period.get())) else { return Ok(()) };
        let to_end = if self.settings.time_marks == TimeMarks::End { period * SECOND } else { 0 };
        let are_days = starts.iter().all(|start| self.zone.day(start + to_end) == start + to_end);
        // A day may have 23 hours.
        if 24 * step < 23 * period || are_days && period < 86_400 {
            let detail = format!(
                "its rows are {step} s apart, and the spec gives them a period of {period} s"
            );
            return Err(Reason::BadSyntax.because(detail));
        }
        Ok(())
    }

    fn time_and_period(&self, line: Line) -> Result<(LineTime, u32), Fault> {
        use ColumnRole::{Date, End, Minute, Period, Time};
        let cells = [Date, Time, Minute, End, Period].map(|role| line.cell(role));
        let texts = cells.map(Option::unwrap_or_default);
        match &mut *self.last_times.borrow_mut() {
            Some((last, time, period)) if *last == texts && texts != [""; 5] => {
                Ok((*time, *period))
            }
            last => {
                let (time, period) = self.read_times(cells)?;
                *last = Some((texts.map(String::from), time, period));
                Ok((time, period))
            }
        }
    }

    fn read_times(
        &self,
        [date, time, minute, end, period]: [Option<&str>; 5],
    ) -> Result<(LineTime, u32), Fault> {
        let readings = match (date, time, self.start) {
            (None, None, Some(start)) => [start; 2],
            // A database writes a day as its midnight.
            (Some(date), Some(time), _) => {
                let day = [" 00:00", "T00:00", " 0:00"].iter().find_map(|own| date.split_once(own));
                let minute = minute.map(|minute| format!(":{minute:0>2}")).unwrap_or_default();
                self.readings(&format!("{} {time}{minute}", day.map_or(date, |(day, _)| day)))?
            }
            _ => self.readings(date.or(time).unwrap_or_default())?,
        };
        let period = match end {
            Some(end) => seconds_between(readings, self.readings(end)?)?,
            None => self.period(period)?,
        };
        let marks_end = self.settings.time_marks == TimeMarks::End;
        let (start, period) = match self.whole_days(readings[0], period, marks_end) {
            Some((start, period)) => ([start; 2], period),
            None if marks_end => {
                (readings.map(|end| end.saturating_sub(i64::from(period) * SECOND)), period)
            }
            None => (readings, period),
        };
        let likely = start[usize::from(start[1] <= self.input.latest_start(period))];
        // Databases write 1900-01-01, 1970-01-01 and 9999-12-31 where they have no time.
        if likely < 24 * HOUR {
            return Err(
                Reason::BadTime.because(format!("{} stands for no time", self.zone.show(likely)))
            );
        }
        check_time(likely, self.input.latest, self.zone)?;
        Ok((LineTime { likely, repeated: (start[0] != start[1]).then_some(start) }, period))
    }

    /// The earlier and the later instant that `text` may mean. They differ when the clocks go back.
    fn readings(&self, text: &str) -> Result<[i64; 2], Fault> {
        let usual = || Timestamp::parse(text, self.settings.date_order);
        let time = match &self.settings.time_format {
            // A workbook's dates have no spelling of their own, and come here with the year first.
            Some(format) if super::super::is_workbook(self.input.bytes) => {
                Timestamp::with_format(text, format).or_else(|error| usual().map_err(|_| error))
            }
            Some(format) => Timestamp::with_format(text, format),
            None => usual(),
        };
        let both = time.and_then(|time| {
            Ok([time.instant(self.zone, i64::MIN)?, time.instant(self.zone, i64::MAX)?])
        });
        both.map_err(|detail| Reason::BadTime.because(detail))
    }

    fn period(&self, cell: Option<&str>) -> Result<u32, Fault> {
        let Some(text) = cell else {
            let detail = "it has no period; give source.period or delimited.period";
            return self.period.ok_or_else(|| Reason::BadSyntax.because(detail));
        };
        let count = time::seconds(text).map_err(|detail| Reason::BadValue.because(detail))?;
        let names_its_unit = text.contains(char::is_alphabetic);
        if names_its_unit { Ok(count) } else { in_seconds(count, self.settings) }
    }

    /// The start and the seconds of a period of whole days that `time`, a midnight, starts or ends.
    /// A day on which the clocks change has 23 or 25 hours.
    fn whole_days(&self, time: i64, period: u32, marks_end: bool) -> Option<(i64, u32)> {
        const DAY: u32 = 86_400;
        let is_whole =
            period.is_multiple_of(DAY) && time::EVER.contains(&time) && self.zone.day(time) == time;
        let days = i64::from(is_whole.then_some(period / DAY)?);
        let other = self.zone.add_days(time, if marks_end { -days } else { days });
        Some((time.min(other), ((other - time).abs() / SECOND).try_into().ok()?))
    }
}

/// The shortest period from a reading of its start to one of its end.
fn seconds_between(starts: [i64; 2], ends: [i64; 2]) -> Result<u32, Fault> {
    let lengths =
        itertools::iproduct!(starts, ends).map(|(start, end)| end.saturating_sub(start) / SECOND);
    let shortest = lengths.filter(|&seconds| seconds > 0).min();
    // Some exports end a period with its last second, such as 10:14:59.
    let whole = shortest.map(|seconds| seconds + i64::from(seconds % 60 == 59));
    whole
        .and_then(|seconds| seconds.try_into().ok())
        .ok_or_else(|| Reason::BadTime.because("its end is not after its start"))
}

fn in_seconds(count: u32, settings: &Delimited) -> Result<u32, Fault> {
    let too_long = || Reason::BadValue.because(format!("a period of {count} minutes is too long"));
    settings.period_unit.seconds(count).ok_or_else(too_long)
}

fn item_of(spec: &Spec, settings: &Delimited, parts: &FileParts) -> String {
    match (parts.get("item").map(ToString::to_string).or(settings.name.clone()), &spec.items[..]) {
        (Some(item), _) => item,
        (None, [only]) => only.source.as_ref().unwrap_or(&only.name).clone(),
        (None, _) => spec.settings.name.clone(),
    }
}
