//! Instants, spans and durations, from their text.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use chrono::{NaiveDateTime, TimeDelta};
use regex::Regex;

use super::timestamp::calendar;
pub use super::zone::EVER;
use super::{Every, HOUR, Timestamp, Zone};

/// Parses a time in any usual spelling. One without an offset is in `zone`; for `latest`, see
/// [`Zone::resolve`].
pub fn parse(text: &str, zone: Zone, latest: i64) -> Result<i64, String> {
    Timestamp::parse(text, None)?.instant(zone, latest)
}

/// The whole day, hour, minute, second or fraction that `text` names. For example, `2026-03-02T09`
/// runs from 09:00 to the last microsecond before 10:00.
pub fn span(text: &str, zone: Zone) -> Result<RangeInclusive<i64>, String> {
    Some(span_of(&Timestamp::parse(text, None)?, zone)?)
        .filter(|span| EVER.contains(span.start()))
        .ok_or_else(|| format!("`{text}` is outside the years 1900 to 9999"))
}

pub(super) fn span_of(time: &Timestamp, zone: Zone) -> Result<RangeInclusive<i64>, String> {
    if time.has_zone() {
        return time.instant(zone, 0).map(|start| start..=start + time.precision - 1);
    }
    let after = time.local + TimeDelta::microseconds(time.precision);
    Ok(zone.first_instant(time.local)..=zone.first_instant(after) - 1)
}

/// The local time that the parts of [`super::CALENDAR`] give. A year of two digits is after 1999.
pub fn from_parts(parts: [u32; 6]) -> Result<NaiveDateTime, String> {
    let [year, month, day, hour, minute, second] = parts;
    calendar([if year < 100 { 2000 + year } else { year }, month, day], [hour, minute, second])
        .ok_or_else(|| format!("{year}-{month}-{day} {hour}:{minute}:{second} is not a time"))
}

/// The seconds of a duration such as `PT15M` or `15 minutes`, or of a bare number.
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
    let in_words =
        || humantime::parse_duration(&text.to_lowercase()).ok()?.as_secs().try_into().ok();
    (total.or_else(in_words))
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
    use crate::SECOND;

    const BERLIN: Zone = Zone(chrono_tz::Europe::Berlin);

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
            ["PT900S", "PT15M", "P1DT1H", "900", "15 Minutes"].map(|text| seconds(text).unwrap()),
            [900, 900, 90_000, 900, 900]
        );
        assert!(
            ["PT", "P1M", "PT0S", "soon", "PT99999999999S"]
                .iter()
                .all(|text| seconds(text).is_err())
        );
    }
}
