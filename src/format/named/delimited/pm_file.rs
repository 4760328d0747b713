//! The text twin of China Mobile's `PmFile`. Its first line, of `Key=Value` parted by bars, says
//! what a spec would otherwise have to.

use ranlake_base::verdict::{Fault, Reason};
use ranlake_spec::{Delimited, Period};
use regex::Regex;

/// The values of `TimeZone`, `Period` and `ObjectType`.
fn title(text: &str) -> Option<[&str; 3]> {
    let line = text.get(..text.floor_char_boundary(1000))?.lines().next()?;
    let value = |key| line.split('|').find_map(|pair| pair.trim().strip_prefix(key));
    Some([value("TimeZone=")?, value("Period=")?, value("ObjectType=")?])
}

/// Whether the text is of this dialect, and so needs no `[delimited]`.
pub fn has_own_headings(text: &str) -> bool {
    title(text).is_some()
}

/// `None` for any other text.
pub fn settings(text: &str) -> Result<Option<Delimited>, Fault> {
    let Some([zone, minutes, item]) = title(text) else { return Ok(None) };
    let unlike = |what: &str, text| Reason::BadTime.because(format!("`{text}` is no {what}"));
    // The names under `Etc` give the offset with the opposite sign.
    let hours =
        zone.strip_prefix("UTC").and_then(|hours| format!("{hours:0>1}").parse::<i8>().ok());
    let timezone = hours.and_then(|hours| format!("Etc/GMT{:+}", -i16::from(hours)).parse().ok());
    let seconds =
        minutes.parse::<u32>().ok().and_then(|minutes| minutes.checked_mul(60)?.try_into().ok());
    Ok(Some(Delimited {
        name: Some(item.into()),
        object: Some("Dn".into()),
        object_pattern: Regex::new("^(?<station>.*ManagedElement=[^,]*|.*)").ok(),
        time: Some("startTime".into()),
        timezone: Some(timezone.ok_or_else(|| unlike("time zone like UTC+8", zone))?),
        period: Some(Period::Seconds(seconds.ok_or_else(|| unlike("period in minutes", minutes))?)),
        ignore: vec!["rmUID".into(), "UserLabel".into()],
        ..Delimited::default()
    }))
}
