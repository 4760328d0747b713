//! The parts of a file: named values such as `station` and `time`, from its header, its trailer or
//! its name.

use std::fmt;

use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{CALENDAR, SECOND, Timestamp, time};

use super::InputFile;

#[derive(Clone, Debug, PartialEq)]
pub enum PartValue {
    Number(i128),
    Text(String),
}

impl PartValue {
    pub fn number<T: TryFrom<i128>>(&self) -> Option<T> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => text.parse().ok(),
        }?
        .try_into()
        .ok()
    }

    /// Reads the value as a time. `format` is `unix_seconds`, `unix_millis` or a strftime pattern.
    pub(super) fn time(
        &self,
        format: Option<&str>,
        input: &InputFile,
        period: u32,
    ) -> Result<i64, Fault> {
        let (zone, latest) = (input.spec.zone(), input.latest_start(period));
        let since_1970 = |unit| {
            let time = self.number().and_then(|count: i64| count.checked_mul(unit));
            time.ok_or_else(|| format!("{self} is not a time"))
        };
        let time = match (format, self) {
            (Some("unix_seconds"), _) | (None, Self::Number(_)) => since_1970(SECOND),
            (Some("unix_millis"), _) => since_1970(SECOND / 1000),
            (Some(pattern), _) => Timestamp::with_format(&self.to_string(), pattern)
                .and_then(|time| time.instant(zone, latest)),
            (None, Self::Text(text)) => time::parse(text, zone, latest),
        };
        time.map_err(|detail| Reason::BadTime.because(detail))
    }
}

impl fmt::Display for PartValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

pub struct FileParts<'a> {
    input: &'a InputFile<'a>,
    /// If two parts have one name, the later one counts.
    values: Vec<(&'a str, PartValue)>,
    time_format: Option<&'a str>,
}

impl<'a> FileParts<'a> {
    /// The parts that the named groups of `source.name_pattern` find in the file's name.
    pub fn from_name(input: &'a InputFile<'a>) -> Result<Self, Fault> {
        let source = &input.spec.settings.source;
        let mut parts =
            Self { input, values: Vec::new(), time_format: source.name_time.as_deref() };
        if source.name_pattern.is_none() {
            return Ok(parts);
        }
        let found = source.match_name(&input.member.name).ok_or_else(|| {
            Reason::BadHeader.because("its name does not match source.name_pattern")
        })?;
        for (name, text) in
            source.name_groups().filter_map(|name| Some((name, found.name(name)?.as_str())))
        {
            let is_number = name != "time" && text.bytes().all(|byte| byte.is_ascii_digit());
            let number = text.parse().ok().filter(|_| is_number);
            parts.values.push((
                name,
                number.map_or_else(|| PartValue::Text(text.into()), PartValue::Number),
            ));
        }
        Ok(parts)
    }

    pub fn add(&mut self, name: &'a str, value: PartValue, time_format: Option<&'a str>) {
        if name == "time" {
            self.time_format = time_format;
        }
        self.values.push((name, value));
    }

    pub fn get(&self, name: &str) -> Option<&PartValue> {
        self.values.iter().rfind(|part| part.0 == name).map(|part| &part.1)
    }

    pub fn number<T: TryFrom<i128>>(&self, name: &str) -> Result<Option<T>, Fault> {
        let number = |value: &PartValue| {
            value
                .number()
                .ok_or_else(|| Reason::BadHeader.because(format!("its {name} is `{value}`")))
        };
        self.get(name).map(number).transpose()
    }

    pub fn station(&self) -> Option<String> {
        self.get("station").map(PartValue::to_string)
    }

    pub fn period(&self) -> Result<Option<u32>, Fault> {
        match self.number("period")?.or(self.input.spec.settings.source.period) {
            Some(0) => Err(Reason::BadHeader.because("its period is 0")),
            period => Ok(period),
        }
    }

    pub fn start(&self, period: u32) -> Result<Option<i64>, Fault> {
        if let Some(time) = self.get("time") {
            return time.time(self.time_format, self.input, period).map(Some);
        }
        if self.get("year").is_none() {
            return Ok(None);
        }
        let numbers = CALENDAR
            .map(|name| self.get(name).map_or(0, |value| value.number().unwrap_or(u32::MAX)));
        let time = time::from_parts(numbers).and_then(|local| {
            self.input.spec.zone().resolve(local, self.input.latest_start(period))
        });
        time.map(Some).map_err(|detail| Reason::BadTime.because(detail))
    }

    /// The values of the parts that `source.identity` names, as a JSON array.
    pub fn identity(&self, file: &super::FramedFile) -> Option<String> {
        let value = |name: &String| match name.as_str() {
            "station" => file.station.clone(),
            "time" => file.start.map(|start| start.to_string()),
            name => self.get(name).map(PartValue::to_string),
        };
        let names = self.input.spec.identity()?;
        Some(serde_json::Value::from_iter(names.iter().map(value)).to_string())
    }
}
