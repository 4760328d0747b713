//! A line's station, item, object, time and period. Each comes from a cell, the object's name, the
//! file's name or the spec.

use std::cell::RefCell;

use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{Delimited, Spec, parse_time, time};

use super::header::ColumnRole;
use super::line::Line;
use crate::parts::PartValue;
use crate::{FileParts, InputFile};

pub struct LineKey<'a> {
    pub station: &'a str,
    pub item: &'a str,
    pub object: &'a str,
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
    settings: &'a Delimited,
    pub station: Option<String>,
    pub start: Option<i64>,
    period: Option<u32>,
    item: String,
    /// The last time that was read, with its text and period, since most lines repeat it.
    last_time: RefCell<Option<(String, u32, LineTime)>>,
}

impl<'a> LineKeyReader<'a> {
    pub fn new(input: &'a InputFile<'a>, parts: &FileParts) -> Result<Self, Fault> {
        let settings = &input.spec.settings.delimited;
        let period = match parts.period()? {
            Some(count) if parts.get("period").is_some() => Some(in_seconds(count, settings)?),
            seconds => seconds,
        };
        Ok(Self {
            input,
            settings,
            station: parts.station(),
            start: parts.start(period.unwrap_or(0))?,
            period,
            item: item_of(input.spec, parts),
            last_time: RefCell::default(),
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
        roles.filter_map(|role| role.heading(self.settings)).collect()
    }

    pub fn read<'l>(&'l self, line: Line<'l>) -> Result<LineKey<'l>, Fault> {
        let period = self.period(line)?;
        let time = self.time(line, period)?;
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
        Ok(LineKey { station, item, object: group("object").unwrap_or(object), time, period })
    }

    fn period(&self, line: Line) -> Result<u32, Fault> {
        let Some(text) = line.cell(ColumnRole::Period) else {
            let detail = "it has no period; give source.period or delimited.period";
            return self.period.ok_or_else(|| Reason::BadSyntax.because(detail));
        };
        let count = match text.parse() {
            Ok(count @ 1..) => count,
            _ => time::seconds(text).map_err(|detail| Reason::BadValue.because(detail))?,
        };
        let names_its_unit = text.starts_with(['P', 'p']);
        if names_its_unit { Ok(count) } else { in_seconds(count, self.settings) }
    }

    fn time(&self, line: Line, period: u32) -> Result<LineTime, Fault> {
        let text = match (line.cell(ColumnRole::Date), line.cell(ColumnRole::Time), self.start) {
            (None, None, Some(likely)) => return Ok(LineTime { likely, repeated: None }),
            (date, time, _) => date.into_iter().chain(time).collect::<Vec<_>>().join(" "),
        };
        match &mut *self.last_time.borrow_mut() {
            Some((last, last_period, time)) if *last == text && *last_period == period => Ok(*time),
            last => {
                let time = self.parse(&text, period)?;
                *last = Some((text, period, time));
                Ok(time)
            }
        }
    }

    fn parse(&self, text: &str, period: u32) -> Result<LineTime, Fault> {
        let (format, zone) = (self.settings.time_format.as_deref(), self.input.spec.zone());
        let likely = PartValue::Text(text.into()).time(format, self.input, period)?;
        let by = |latest| match format {
            Some(pattern) => parse_time(text, pattern, zone, latest).unwrap_or(likely),
            None => time::parse(text, zone, latest).unwrap_or(likely),
        };
        // A time with an offset has one reading, even in a repeated hour.
        let readings = zone.is_repeated(likely).then(|| [i64::MIN, i64::MAX].map(by));
        Ok(LineTime { likely, repeated: readings.filter(|[earlier, later]| earlier != later) })
    }
}

fn in_seconds(count: u32, settings: &Delimited) -> Result<u32, Fault> {
    let too_long = || Reason::BadValue.because(format!("a period of {count} minutes is too long"));
    settings.period_unit.seconds(count).ok_or_else(too_long)
}

fn item_of(spec: &Spec, parts: &FileParts) -> String {
    match (parts.get("item"), &spec.items[..]) {
        (Some(item), _) => item.to_string(),
        (None, [only]) => only.source.as_ref().unwrap_or(&only.name).clone(),
        (None, _) => spec.settings.name.clone(),
    }
}
