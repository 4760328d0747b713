//! A time as equipment or a spreadsheet writes it, before a time zone makes it an instant.

use std::sync::LazyLock;

use chrono::format::{ParseErrorKind, ParseResult, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, NaiveDate, NaiveDateTime, TimeDelta, TimeZone};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{HOUR, SECOND, Zone, ascii_digits};

/// How to read a date such as `02/03/26`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Timestamp {
    pub local: NaiveDateTime,
    /// The microseconds in the smallest unit that was written: a day for `2026-03-02`.
    pub precision: i64,
    zone: WrittenZone,
}

#[derive(Clone, Debug, PartialEq)]
enum WrittenZone {
    None,
    /// Seconds east of UTC.
    Offset(i32),
    Name(String),
}

static USUAL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xi-u) ^ (?:
            (?<year>\d{4}) [-/.]? (?<month>\d\d?) [-/.]? (?<day>\d\d?)
          | (?<first>\d\d?|[a-z]{3,9}) (?<mark>[-/.\ ]) (?<second>\d\d?|[a-z]{3,9}) [-/.,\ ]+ (?<last>\d{4}|\d\d) )
        (?: [T\ _.,-]* (?<hour>\d\d?) (?: :? (?<minute>\d\d) (?: :? (?<seconds>\d\d) (?: [.,] (?<fraction>\d+) )? )? )? )?
        \ * (?<half>AM|PM)?
        \ * (?<zone> [a-z]{1,4} | (?: [-+]\d\d | (?:UTC|GMT) [-+]\d\d?? ) (?: :? \d\d (?: :00 )? )? )? $";
    Regex::new(pattern).expect("the pattern is a constant")
});

impl Timestamp {
    /// Reads any usual spelling. Without an `order`, a date in digits must tell its own: it starts
    /// with the year, has a day above 12, or has dots and so starts with the day.
    pub fn parse(text: &str, order: Option<DateOrder>) -> Result<Self, String> {
        let unlike = || {
            format!(
                "`{text}` is not a time; write one like 2026-03-02, 2026-03-02T09 or 2026-03-02T09:00:00+09:00"
            )
        };
        let ascii = in_ascii(text);
        let parts = USUAL.captures(ascii.trim()).ok_or_else(unlike)?;
        let word = |name| parts.name(name).map(|part| part.as_str());
        let number = |name| word(name).and_then(|digits| digits.parse::<u32>().ok());
        let month = |name| Some(word(name)?.parse::<chrono::Month>().ok()?.number_from_month());

        let date = match [number("first"), number("second"), number("last")] {
            [_, _, None] => [number("year"), number("month"), number("day")],
            [None, day, year] => [year, month("first"), day],
            [day, None, year] => [year, month("second"), day],
            [Some(first), Some(second), Some(last)] => {
                let own = (last >= 100).then(|| order_of(first, second, word("mark"))).flatten();
                match order.or(own) {
                    Some(DateOrder::DayFirst) => [last, second, first].map(Some),
                    Some(DateOrder::MonthFirst) => [last, first, second].map(Some),
                    Some(DateOrder::YearFirst) => [first, second, last].map(Some),
                    None => {
                        return Err(format!(
                            "`{text}` could be day first or month first; write the year first, or give a file's `date_order` in the spec"
                        ));
                    }
                }
            }
        };
        let [Some(year), Some(month), Some(day)] = date else { return Err(unlike()) };
        let year = if year < 100 && word("last").is_some() { 2000 + year } else { year };
        let [hour, minute, second] =
            ["hour", "minute", "seconds"].map(|own| number(own).unwrap_or(0));
        let hour = word("half")
            .map_or(hour, |half| hour % 12 + if half.eq_ignore_ascii_case("PM") { 12 } else { 0 });
        let fraction = word("fraction").map_or("", |digits| &digits[..digits.len().min(3)]);
        let millis = TimeDelta::milliseconds(format!("{fraction:0<3}").parse().unwrap_or(0));
        let last_digit = SECOND / 10i64.pow(fraction.len() as u32);
        let units = [("seconds", last_digit), ("minute", 60 * SECOND), ("hour", HOUR)];
        let last_unit = units.into_iter().find(|unit| word(unit.0).is_some());
        Ok(Self {
            local: calendar([year, month, day], [hour, minute, second]).ok_or_else(unlike)?
                + millis,
            precision: last_unit.map_or(24 * HOUR, |unit| unit.1),
            zone: WrittenZone::new(word("zone").unwrap_or_default()),
        })
    }

    /// Reads `text` by `format`, which is `unix_seconds`, `unix_millis` or a strftime pattern.
    pub fn with_format(text: &str, format: &str) -> Result<Self, String> {
        let since_1970 = |unit| {
            let micros = text.parse().ok().and_then(|count: i64| count.checked_mul(unit));
            let time = micros.and_then(DateTime::from_timestamp_micros);
            let local = time.ok_or_else(|| format!("{text} is not a time"))?.naive_utc();
            Ok(Self { local, precision: unit, zone: WrittenZone::Offset(0) })
        };
        let next_midnight = |error| {
            let time = text.contains("24:00").then(|| text.replacen("24:00", "00:00", 1));
            let time = time.and_then(|text| Self::with_pattern(&text, format).ok()).ok_or(error)?;
            Ok(Self {
                local: time.local.checked_add_days(chrono::Days::new(1)).ok_or(error)?,
                ..time
            })
        };
        match format {
            "unix_seconds" | "%s" => since_1970(SECOND),
            "unix_millis" => since_1970(SECOND / 1000),
            _ => Self::with_pattern(text, format).or_else(next_midnight).map_err(
                |error: chrono::ParseError| {
                    format!("`{text}` is not a time like {format}: {error}")
                },
            ),
        }
    }

    /// An hour, minute or second that the pattern lacks is zero. A spreadsheet writes midnight as a
    /// bare date, so the text may end where the pattern's time of day starts.
    fn with_pattern(text: &str, pattern: &str) -> ParseResult<Self> {
        let (mut parsed, mut name) = (Parsed::new(), "");
        // chrono passes over a zone's name, so it is taken out here.
        let read = match pattern.split_once("%Z") {
            None => chrono::format::parse(&mut parsed, text, StrftimeItems::new(pattern)),
            Some((before, after)) => parse_and_remainder(
                &mut parsed,
                text,
                StrftimeItems::new(before),
            )
            .and_then(|rest| {
                name = rest.split([' ', ')', ']']).next().unwrap_or_default();
                chrono::format::parse(&mut parsed, &rest[name.len()..], StrftimeItems::new(after))
            }),
        };
        let has_hour = parsed.hour_mod_12().is_some();
        if has_hour || read.is_err_and(|error| error.kind() != ParseErrorKind::TooShort) {
            read?;
        }
        let is_unix = parsed.timestamp().is_some();
        if !has_hour && !is_unix {
            parsed.set_hour(0)?;
        }
        if parsed.minute().is_none() && !is_unix {
            parsed.set_minute(0)?;
        }
        let offset = parsed.offset().or(is_unix.then_some(0));
        Ok(Self {
            local: parsed.to_naive_datetime_with_offset(offset.unwrap_or(0))?,
            precision: if has_hour { SECOND } else { 24 * HOUR },
            zone: offset.map_or_else(|| WrittenZone::new(name), WrittenZone::Offset),
        })
    }

    /// The instant, in `zone` unless the time names another. For `latest`, see [`Zone::resolve`].
    pub fn instant(&self, zone: Zone, latest: i64) -> Result<i64, String> {
        match &self.zone {
            WrittenZone::None => zone.resolve(self.local, latest),
            WrittenZone::Offset(offset) => {
                Ok(self.local.and_utc().timestamp_micros() - i64::from(*offset) * SECOND)
            }
            // Short names are not unique: CST is in both China and Chicago.
            WrittenZone::Name(name) => {
                let times = zone.0.from_local_datetime(&self.local);
                let mut times = [times.earliest(), times.latest()].into_iter().flatten();
                let named = times.find(|time| time.offset().to_string().eq_ignore_ascii_case(name));
                named.map(|time| time.timestamp_micros()).ok_or_else(|| {
                    format!(
                        "`{name}` is not the time of {} at {}; set `timezone`",
                        zone.0, self.local
                    )
                })
            }
        }
    }

    pub fn has_zone(&self) -> bool {
        self.zone != WrittenZone::None
    }
}

impl WrittenZone {
    /// Reads `Z`, `+0900`, `UTC+8`, `CEST` or nothing.
    fn new(text: &str) -> Self {
        let upper = text.to_uppercase();
        let offset = ["UTC", "GMT", "Z"].iter().find_map(|utc| upper.strip_prefix(utc));
        let seconds = |offset: &str| {
            let Some(digits) = offset.strip_prefix(['+', '-']) else {
                return offset.is_empty().then_some(0);
            };
            let digits = digits.replace(':', "");
            let (hours, rest) = digits.split_at_checked(2 - digits.len() % 2)?;
            let minutes: i32 = rest.get(..2).unwrap_or("0").parse().ok()?;
            let seconds = 3600 * hours.parse::<i32>().ok()? + 60 * minutes;
            Some(if offset.starts_with('-') { -seconds } else { seconds })
        };
        match seconds(offset.unwrap_or(&upper)) {
            _ if text.is_empty() => Self::None,
            Some(seconds) => Self::Offset(seconds),
            None => Self::Name(text.into()),
        }
    }
}

impl DateOrder {
    /// The orders under which all of `texts` are times.
    pub fn fitting<'a>(texts: impl Iterator<Item = &'a str> + Clone) -> Vec<Self> {
        let fits = |order| texts.clone().all(|text| Timestamp::parse(text, Some(order)).is_ok());
        [Self::DayFirst, Self::MonthFirst, Self::YearFirst]
            .into_iter()
            .filter(|&own| fits(own))
            .collect()
    }
}

fn order_of(first: u32, second: u32, mark: Option<&str>) -> Option<DateOrder> {
    if first > 12 || first == second || mark == Some(".") {
        Some(DateOrder::DayFirst)
    } else {
        (second > 12).then_some(DateOrder::MonthFirst)
    }
}

/// Respells what locales add to a time: a narrow space before `PM`, or `2026年3月2日`.
fn in_ascii(text: &str) -> std::borrow::Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let spaced = ascii_digits(text).replace(|c: char| c.is_whitespace() || c == '日', " ");
    spaced.replace(['年', '月'], "-").into()
}

/// The local time of a date and a time of day, if they exist. 24:00:00 is the next day's midnight.
pub fn calendar(
    [year, month, day]: [u32; 3],
    [hour, minute, second]: [u32; 3],
) -> Option<NaiveDateTime> {
    let date = NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day)?;
    match (hour, minute, second) {
        (24, 0, 0) => date.succ_opt()?.and_hms_opt(0, 0, 0),
        _ => date.and_hms_opt(hour, minute, second),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BERLIN: Zone = Zone(chrono_tz::Europe::Berlin);
    /// 2026-03-14 13:00 UTC.
    const TIME: i64 = 1_773_493_200 * SECOND;

    fn parse(text: &str, order: Option<DateOrder>) -> Result<i64, String> {
        Timestamp::parse(text, order)?.instant(BERLIN, 0)
    }

    #[test]
    fn one_time_in_many_spellings() {
        for text in [
            "2026-03-14T13:00:00Z",
            "2026-03-14T14:00:00.000+01:00",
            "2026-03-14T08:00:00-05:00:00",
            "20260314150000+0200",
            "20260314.1400",
            "2026/3/14 14:00",
            "14.03.2026 14:00",
            "3/14/2026 2:00:00\u{202f}PM",
            "14-Mar-26 14:00",
            "March 14, 2026 14:00",
            "2026年3月14日 14:00",
            "2026-03-14 14:00 CET",
            "2026-03-14 21:00 UTC+8",
            "2026-03-14 18:30 GMT+5:30",
            "2026-03-14 03:00 UTC-10",
        ] {
            assert_eq!(parse(text, None), Ok(TIME), "{text}");
        }
    }

    #[test]
    fn a_date_in_doubt_needs_its_order() {
        for text in ["02/03/2026 14:00", "14/03/26 14:00"] {
            assert!(parse(text, None).unwrap_err().contains("day first or month first"));
        }
        assert_eq!(parse("03.14.26 14:00", Some(DateOrder::MonthFirst)), Ok(TIME));
        let fitting = DateOrder::fitting(["02/03/2026", "14/03/2026"].into_iter());
        assert_eq!(fitting, [DateOrder::DayFirst]);
    }

    #[test]
    fn a_pattern_heeds_a_zone_and_takes_both_midnights() {
        let by = |text, pattern| Timestamp::with_format(text, pattern)?.instant(BERLIN, 0);
        for text in ["14/03/2026 13:00 UTC", "14/03/2026 14:00 CET"] {
            assert_eq!(by(text, "%d/%m/%Y %H:%M %Z"), Ok(TIME));
        }
        assert!(by("14/03/2026 14:00 JST", "%d/%m/%Y %H:%M %Z").unwrap_err().contains("JST"));
        for text in ["13/03/2026 24:00", "14/03/2026"] {
            assert_eq!(by(text, "%d/%m/%Y %H:%M"), Ok(TIME - 14 * HOUR));
        }
        assert!(by("14/03/2026 14", "%d/%m/%Y %H:%M").is_err() && by("14/03", "%d/%m/%Y").is_err());
    }
}
