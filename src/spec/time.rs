//! Times and durations, as equipment and spreadsheets spell them.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use chrono::{NaiveDate, NaiveDateTime, TimeDelta};
use regex::Regex;

pub use super::zone::EVER;
use super::{Every, HOUR, SECOND, Zone};

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xi-u) ^ (?:
            (?<year>\d{4}) [-/.]? (?<month>\d\d?) [-/.]? (?<day>\d\d?)
          | (?<first>\d\d?|[a-z]{3,9}) (?<mark>[-/.\ ]) (?<second>\d\d?|[a-z]{3,9}) [-/.,\ ]+ (?<last>\d{4}) )
        (?: [T\ _.,-]* (?<hour>\d\d?) (?: :? (?<minute>\d\d) (?: :? (?<seconds>\d\d) (?: [.,] (?<fraction>\d+) )? )? )? )?
        \ * (?<half>AM|PM)?
        \ * (?<zone> Z | UTC | (?<sign>[-+]) (?<hours>\d\d) (?: :? (?<minutes>\d\d) (?: :00 )? )? )? $";
    Regex::new(pattern).expect("the pattern is a constant")
});

/// Parses a time in any usual spelling. One without an offset is in `zone`; for `latest`, see
/// [`Zone::resolve`].
pub fn parse(text: &str, zone: Zone, latest: i64) -> Result<i64, String> {
    match read(text)? {
        (local, None, _) => zone.resolve(local, latest),
        (local, Some(offset), _) => Ok(local.and_utc().timestamp_micros() - offset),
    }
}

/// The whole day, hour, minute, second or fraction that `text` names. For example, `2026-03-02T09`
/// runs from 09:00 to the last microsecond before 10:00.
pub fn span(text: &str, zone: Zone) -> Result<RangeInclusive<i64>, String> {
    let (local, offset, length) = read(text)?;
    let time = |local: NaiveDateTime| {
        offset.map_or_else(
            || zone.first_instant(local),
            |offset| local.and_utc().timestamp_micros() - offset,
        )
    };
    let span = time(local)..=time(local + TimeDelta::microseconds(length)) - 1;
    Some(span)
        .filter(|span| EVER.contains(span.start()))
        .ok_or_else(|| format!("`{text}` is outside the years 1900 to 9999"))
}

/// Parses `text` into its local time, its offset from UTC if it has one, and the length of its
/// smallest unit. The last two are in microseconds.
fn read(text: &str) -> Result<(NaiveDateTime, Option<i64>, i64), String> {
    let unlike = || {
        format!(
            "`{text}` is not a time; write one like 2026-03-02, 2026-03-02T09 or 2026-03-02T09:00:00+09:00"
        )
    };
    let parts = TIME.captures(text.trim()).ok_or_else(unlike)?;
    let word = |name| parts.name(name).map(|part| part.as_str());
    let number = |name| word(name).and_then(|digits| digits.parse::<u32>().ok());
    let named_month = |name| Some(word(name)?.parse::<chrono::Month>().ok()?.number_from_month());

    let (month, day) = match (number("first"), number("second")) {
        (None, None) => (number("month"), number("day")),
        (None, day) => (named_month("first"), day),
        (day, None) => (named_month("second"), day),
        (Some(day), Some(month)) if day > 12 || day == month || word("mark") == Some(".") => {
            (Some(month), Some(day))
        }
        (Some(month), Some(day)) if day > 12 => (Some(month), Some(day)),
        _ => {
            return Err(format!(
                "`{text}` could be day first or month first; write the year first, or give a file's pattern in the spec"
            ));
        }
    };
    let hour = number("hour").unwrap_or(0);
    let hour = word("half")
        .map_or(hour, |half| hour % 12 + if half.eq_ignore_ascii_case("PM") { 12 } else { 0 });
    let millis =
        word("fraction").and_then(|digits| format!("{digits:0<3}")[..3].parse().ok()).unwrap_or(0);
    let clock = [hour, number("minute").unwrap_or(0), number("seconds").unwrap_or(0)];
    let date = number("year").or(number("last")).zip(month).zip(day);
    let local = date
        .and_then(|((year, month), day)| calendar([year, month, day], clock))
        .ok_or_else(unlike)?;
    let local = local + TimeDelta::milliseconds(millis);

    let offset =
        i64::from(number("hours").unwrap_or(0) * 3600 + number("minutes").unwrap_or(0) * 60)
            * SECOND;
    let offset = word("zone").map(|_| if word("sign") == Some("-") { -offset } else { offset });
    let last_digit = word("fraction").map_or(0, |digits| digits.len().min(3) as u32);
    let units =
        [("seconds", SECOND / 10i64.pow(last_digit)), ("minute", 60 * SECOND), ("hour", HOUR)];
    let last_unit = units.into_iter().find(|unit| word(unit.0).is_some());
    Ok((local, offset, last_unit.map_or(24 * HOUR, |unit| unit.1)))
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

/// The seconds of an ISO 8601 duration such as `PT15M`, or of a bare number.
pub fn seconds(text: &str) -> Result<u32, String> {
    static DURATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)^(?:P(?:0+Y)?(?:0+M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.0+)?S)?)?|(\d+)(?:\.0+)?)$")
            .expect("the pattern is a constant")
    });
    let total = DURATION.captures(text.trim()).and_then(|parts| {
        parts.iter().skip(1).zip([86_400, 3600, 60, 1, 1]).try_fold(0u32, |total, (part, unit)| {
            let count = part.map_or(Some(0), |part| part.as_str().parse::<u32>().ok())?;
            total.checked_add(count.checked_mul(unit)?)
        })
    });
    total
        .filter(|&total| total > 0)
        .ok_or_else(|| format!("`{text}` is not a duration like PT900S"))
}

/// As [`span`], but `today`, `yesterday`, `-7d` and `-3h` also name a day or an hour, as of `now`.
pub fn span_as_of(text: &str, zone: Zone, now: i64) -> Result<RangeInclusive<i64>, String> {
    let word = text.trim().to_lowercase();
    let count =
        |unit| word.strip_prefix('-')?.strip_suffix(unit)?.parse::<u16>().ok().map(i64::from);
    let days_ago =
        ["today", "yesterday"].iter().position(|day| *day == word).map(|days| days as i64);
    match (days_ago.or(count('d')), count('h')) {
        (Some(days), _) => Ok(Every::Day.period_around(zone.add_days(now, -days), zone)),
        (_, Some(hours)) => Ok(Every::Hour.period_around(now - hours * HOUR, zone)),
        _ => span(text, zone),
    }
}

/// The range from the start of `from` to the end of `to`, each read by [`span_as_of`]. Each is a
/// pair of its name for error messages, such as `--from`, and its text.
///
/// An end without a text is that of the day of `newest`. If the range would then be empty, a lone
/// `from` covers only itself, and a lone `to` starts with its own day.
pub fn between(
    from: (&str, Option<&str>),
    to: (&str, Option<&str>),
    zone: Zone,
    now: i64,
    newest: i64,
) -> Result<RangeInclusive<i64>, String> {
    let span = |(name, text): (&str, Option<&str>)| {
        let span = text.map(|text| span_as_of(text, zone, now)).transpose();
        span.map_err(|message| format!("{name}: {message}"))
    };
    let (first, last) = Every::Day.period_around(newest, zone).into_inner();
    let range = match (span(from)?, span(to)?) {
        (Some(from), Some(to)) => *from.start()..=*to.end(),
        (Some(from), None) => *from.start()..=last.max(*from.end()),
        (None, Some(to)) => first.min(zone.day(*to.start()))..=*to.end(),
        (None, None) => first..=last,
    };
    if range.is_empty() {
        Err(format!("{} is before {}; swap them", to.0, from.0))
    } else {
        Ok(range)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BERLIN: Zone = Zone(chrono_tz::Europe::Berlin);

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
            "3/14/2026 2:00:00 PM",
            "14-Mar-2026 14:00",
            "March 14, 2026 14:00",
        ] {
            assert_eq!(parse(text, BERLIN, 0), Ok(1_773_493_200 * SECOND), "{text}");
        }
        assert!(
            parse("02/03/2026 14:00", BERLIN, 0).unwrap_err().contains("day first or month first")
        );
    }

    #[test]
    fn a_repeated_hour_is_the_later_one_only_if_the_file_was_written_after_it() {
        let (earlier, later) = (1_792_886_400 * SECOND, 1_792_890_000 * SECOND);
        assert_eq!(parse("2026-10-25 02:00", BERLIN, later - 1), Ok(earlier));
        assert_eq!(parse("2026-10-25 02:00", BERLIN, later), Ok(later));
        assert!(parse("2026-03-29 02:30", BERLIN, 0).unwrap_err().contains("skip"));
    }

    #[test]
    fn a_span_is_the_whole_of_its_last_unit() {
        let hours = |text| span(text, BERLIN).map(|span| (span.end() + 1 - span.start()) / HOUR);
        assert_eq!(
            ["2026-03-29", "2026-10-25", "2026-10-25T02", "2026-10-25T03"].map(hours),
            [Ok(23), Ok(25), Ok(2), Ok(1)]
        );
        let end = |text: &str| *span(text, BERLIN).unwrap().end();
        for fraction in ["", ".9", ".999", ".999999"] {
            assert_eq!(end(&format!("2026-03-02T23:59:59{fraction}+01:00")), end("2026-03-02"));
        }
    }

    #[test]
    fn durations() {
        assert_eq!(
            ["PT900S", "PT15M", "P1DT1H", "900"].map(|text| seconds(text).unwrap()),
            [900, 900, 90_000, 900]
        );
        assert!(
            ["PT", "P1M", "PT0S", "soon", "PT99999999999S"]
                .iter()
                .all(|text| seconds(text).is_err())
        );
    }
}
