//! Decides which columns of an export give a row's time, and how they are read.

use std::sync::LazyLock;

use chrono::{DateTime, Datelike, NaiveDateTime, NaiveTime};
use itertools::Itertools;
use ranlake_base::Result;
use ranlake_spec::{DateOrder, HOUR, Timestamp};
use regex::Regex;
use serde_json::json;

use super::ColumnFlags;
use super::columns::{Mapping, prefer};
use super::exports::{Export, SampledColumn};
use super::headings::Meaning;

#[derive(Clone, Copy)]
enum Reading<'a> {
    Usual(Option<DateOrder>),
    Format(&'a str),
}

const READINGS: [Reading; 5] = [
    Reading::Usual(Some(DateOrder::DayFirst)),
    Reading::Usual(Some(DateOrder::MonthFirst)),
    Reading::Usual(Some(DateOrder::YearFirst)),
    Reading::Format("unix_seconds"),
    Reading::Format("unix_millis"),
];

impl Reading<'_> {
    /// `None` also for a time that no network has counters of.
    fn read(self, text: &str) -> Option<NaiveDateTime> {
        let time = match self {
            Self::Usual(order) => Timestamp::parse(text, order),
            Self::Format(format) => Timestamp::with_format(text, format),
        };
        Some(time.ok()?.local).filter(|time| (2000..2100).contains(&time.year()))
    }

    fn read_all(self, texts: &[String]) -> Option<Vec<NaiveDateTime>> {
        let runs = texts
            .iter()
            .dedup_with_count()
            .map(|(count, text)| Some(vec![self.read(text)?; count]));
        Some(runs.collect::<Option<Vec<_>>>()?.concat())
    }
}

/// A bare number is a date only under a heading that says so.
pub fn is_date(heading: &str, cell: &str) -> bool {
    let may_be =
        || cell.parse::<f64>().is_err() || Meaning::Time.fits(heading) && !is_a_length(heading);
    (6..40).contains(&cell.len()) && may_be() && READINGS.iter().any(|own| own.read(cell).is_some())
}

/// `Setup Time (ms)` and `L.Thrp.Time.DL` are counters.
fn is_a_length(heading: &str) -> bool {
    ranlake_spec::safe_name(heading).split('_').any(|word| {
        let usual = "time date datetime timestamp starttime endtime start begin end period stamp day hour id key ts epoch unix utc local result ms s";
        !usual.split(' ').any(|own| own == word)
    })
}

pub fn is_time_of_day(heading: &str, cell: &str) -> bool {
    static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^\d\d?:\d\d(:\d\d)?(\s?[AP]M)?$").expect("the pattern is a constant")
    });
    CLOCK.is_match(cell) && Meaning::Time.fits(heading) && !Meaning::Duration.fits(heading)
        || cell.parse::<u8>().is_ok_and(|hour| hour <= 24) && Meaning::Hour.fits(heading)
}

/// Each sampled row's time, and its end if a column gives that.
pub struct RowTimes<'a> {
    pub times: Vec<NaiveDateTime>,
    pub end: Option<&'a SampledColumn>,
}

/// Adds the keys that concern time to `mapping`.
pub fn map<'a>(
    export: &'a Export,
    flags: &ColumnFlags,
    now: i64,
    mapping: &mut Mapping,
) -> Result<RowTimes<'a>> {
    let is_end = |own: &SampledColumn| Meaning::End.fits(&own.heading);
    let (time, clock) = choose(export, flags)?;
    let mut texts: Vec<String> = match clock {
        Some(clock) => {
            mapping.set_column("date", time);
            let day = |date: &String| date.split(" 00:00").next().unwrap_or_default().to_string();
            time.cells
                .iter()
                .zip(&clock.cells)
                .map(|(date, clock)| format!("{} {clock}", day(date)))
                .collect()
        }
        None => time.cells.clone(),
    };
    mapping.set_column("time", clock.unwrap_or(time));
    let has_bare_hours = clock.is_some_and(|clock| !clock.cells[0].contains(':'));
    if let Some(minute) = export.meaning(Meaning::Minute).first().filter(|_| has_bare_hours) {
        mapping.set_column("minute", minute);
        texts.iter_mut().zip(&minute.cells).for_each(|(text, own)| *text += &format!(":{own:0>2}"));
    }
    let (reading, times) = reading(export, &texts, flags, now)?;
    match reading {
        Reading::Usual(order) => {
            order.into_iter().for_each(|order| mapping.set("date_order", json!(order)))
        }
        Reading::Format(format) => mapping.set("time_format", json!(format)),
    }

    let are_days =
        times.iter().all(|time| time.time() == NaiveTime::MIN) && !texts[0].contains(':');
    let has_hour = |hour| clock.is_some_and(|clock| clock.cells.iter().any(|cell| cell == hour));
    if is_end(clock.unwrap_or(time)) && !are_days || has_hour("24") && !has_hour("0") {
        mapping.set("time_marks", json!("end"));
        return Ok(RowTimes { times, end: None });
    }
    // A week from the 3rd to the 9th ends on the 10th, so bare dates do not tell a period.
    let is_later = |own: &&SampledColumn| {
        let ends = reading.read_all(&own.cells).filter(|_| own.is_time && is_end(own) && !are_days);
        ends.is_some_and(|ends| {
            10 * ends.iter().zip(&times).filter(|(end, start)| end <= start).count() < ends.len()
        })
    };
    Ok(RowTimes { end: export.columns.iter().find(is_later), times })
}

/// The column of dates or times, and that of the time of day if the first has only dates.
fn choose<'a>(
    export: &'a Export,
    flags: &ColumnFlags,
) -> Result<(&'a SampledColumn, Option<&'a SampledColumn>)> {
    let flagged = flags.time.as_deref().and_then(|name| export.column(name));
    let (mut clocks, mut dates): (Vec<_>, Vec<_>) =
        (export.columns.iter().filter(|own| own.is_time))
            .partition(|own| is_time_of_day(&own.heading, &own.cells[0]));
    let has_clock = |own: &SampledColumn| {
        let read = |cell: &String| READINGS.iter().find_map(|reading| reading.read(cell));
        own.cells
            .iter()
            .dedup()
            .any(|cell| read(cell).is_none_or(|time| time.time() != NaiveTime::MIN))
    };
    for columns in [&mut dates, &mut clocks] {
        prefer(columns, |own| flagged.is_some_and(|flagged| std::ptr::eq(own, flagged)));
        prefer(columns, |own| !Meaning::Saved.fits(&own.heading));
        prefer(columns, |own| !Meaning::End.fits(&own.heading));
        prefer(columns, |own| Meaning::Start.fits(&own.heading));
        prefer(columns, has_clock);
        prefer(columns, |own| !own.cells.iter().all_equal());
    }
    prefer(&mut clocks, |own| own.cells[0].contains(':'));
    match dates[..] {
        [time, ..] if dates.iter().all(|other| other.cells == time.cells) => {
            Ok((time, clocks.first().copied().filter(|_| !has_clock(time))))
        }
        [] => Err(export.doubt("no column holds a date; name one with --time")),
        _ => {
            let names = dates.iter().map(|own| format!("`{}`", own.heading)).join(" or ");
            Err(export.doubt(format!("a row's time may be in {names}; choose one with --time")))
        }
    }
}

fn reading<'a>(
    export: &Export,
    texts: &[String],
    flags: &'a ColumnFlags,
    now: i64,
) -> Result<(Reading<'a>, Vec<NaiveDateTime>)> {
    let with_times = |reading: Reading<'a>| Some((reading, reading.read_all(texts)?));
    if let Some(flagged) = flags.time_format.as_deref().map(Reading::Format).and_then(with_times) {
        return Ok(flagged);
    }
    let mut fitting = READINGS.into_iter().filter_map(with_times).collect_vec();
    // A date that starts with its year, or names its month, is the same in all three orders.
    if fitting.len() >= 3 && fitting[..3].iter().map(|own| &own.1).all_equal() {
        return Ok((Reading::Usual(None), fitting.swap_remove(0).1));
    }
    let latest = DateTime::from_timestamp_micros(now + 48 * HOUR).unwrap_or_default().naive_utc();
    if fitting.iter().any(|(_, times)| times.iter().all(|time| *time <= latest)) {
        fitting.retain(|(_, times)| times.iter().all(|time| *time <= latest));
    }
    let example = &texts[0];
    let patterns = fitting.iter().filter_map(|(reading, _)| pattern(example, *reading));
    match fitting.len() {
        1 => Ok(fitting.swap_remove(0)),
        0 => Err(export.doubt(format!(
            "times such as `{example}` fit no usual spelling{}; give their strftime pattern with --time-format",
            flags.time_format.as_ref().map_or(String::new(), |format| format!(", nor {format}"))
        ))),
        _ => Err(export.doubt(format!(
            "in `{example}`, the day or the month may come first; give {}",
            patterns.map(|pattern| format!("--time-format '{pattern}'")).format(" or ")
        ))),
    }
}

/// The strftime pattern of `example`, a time in digits.
fn pattern(example: &str, reading: Reading) -> Option<String> {
    let Reading::Usual(Some(order)) = reading else { return None };
    let date = match order {
        DateOrder::DayFirst => ["%d", "%m", "%y"],
        DateOrder::MonthFirst => ["%m", "%d", "%y"],
        DateOrder::YearFirst => ["%y", "%m", "%d"],
    };
    let twelve = example.replace("AM", "%p").replace("PM", "%p");
    let mut parts =
        date.into_iter().chain([if twelve == example { "%H" } else { "%I" }, "%M", "%S"]);
    let part = |digits: &regex::Captures| match (parts.next(), digits[0].len()) {
        (Some("%y"), 4) => "%Y".to_string(),
        (part, _) => part.unwrap_or(&digits[0]).into(),
    };
    Some(Regex::new(r"\d+").ok()?.replace_all(&twelve, part).into())
}
