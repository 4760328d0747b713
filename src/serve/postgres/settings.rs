//! The settings of a session. One that is accepted takes effect, so most allow only the values that
//! describe what the server does anyway.

use std::collections::BTreeMap;
use std::time::Duration;

use pgwire::error::PgWireResult;
use pgwire::types::format::FormatOptions;

use super::failure::{INVALID_VALUE, UNDEFINED_OBJECT, failure};

/// Gives the value as `SHOW` spells it, or `None` if it cannot take effect.
type Check = fn(&str) -> Option<String>;

const ANY: Check = |value| Some(value.into());
const FIXED: Check = |_| None;
const ON_OR_OFF: Check = |value| one_of(value, &["on", "off"]);

/// Each setting's name, default and check. A setting may always be given its default.
const SETTINGS: &[(&str, &str, Check)] = &[
    ("application_name", "", ANY),
    ("bytea_output", "hex", FIXED),
    ("client_encoding", "UTF8", |value| {
        one_of(
            &value.replace(['-', '\''], "").to_uppercase().replace("UNICODE", "UTF8"),
            &["UTF8", "SQL_ASCII"],
        )
    }),
    // The server sends no notices, and holds no locks.
    ("client_min_messages", "notice", ANY),
    ("lock_timeout", "0", ANY),
    // Only dates that start with the year are read, so the order of day and month has no effect.
    ("DateStyle", "ISO, MDY", |value| {
        one_of(value, &["ISO", "ISO, DMY", "ISO, YMD"])
            .map(|own| own.replace("ISO", "ISO, MDY").replace("MDY, ", ""))
    }),
    ("default_table_access_method", "heap", FIXED),
    ("default_transaction_isolation", "read committed", FIXED),
    ("default_transaction_read_only", "on", ON_OR_OFF),
    ("extra_float_digits", "1", |value| one_of(value, &["2", "3"])),
    ("integer_datetimes", "on", FIXED),
    ("IntervalStyle", "postgres", |value| one_of(value, &["iso_8601"])),
    ("is_superuser", "off", FIXED),
    ("jit", "off", FIXED),
    ("max_identifier_length", "63", FIXED),
    ("max_index_keys", "32", FIXED),
    ("search_path", "public", |value| {
        one_of(
            &value.replace('"', ""),
            &["$user, public", "public, pg_catalog", "pg_catalog, public"],
        )
    }),
    ("server_encoding", "UTF8", FIXED),
    ("server_version", "16.6", FIXED),
    ("server_version_num", "160006", FIXED),
    ("standard_conforming_strings", "on", FIXED),
    ("statement_timeout", "0", |value| duration(value).map(|_| value.into())),
    ("TimeZone", "UTC", |value| zone(value).map(|_| value.into())),
    ("transaction_isolation", "read committed", FIXED),
    ("transaction_read_only", "on", ON_OR_OFF),
];

/// The settings that a client is told of at start-up, and whenever they change.
const REPORTED: &str = "application_name client_encoding DateStyle integer_datetimes IntervalStyle is_superuser server_encoding server_version standard_conforming_strings TimeZone";

fn one_of(value: &str, allowed: &[&str]) -> Option<String> {
    let bare = |text: &str| text.replace(' ', "").to_lowercase();
    allowed.iter().find(|own| bare(own) == bare(value)).map(|own| own.to_string())
}

fn duration(value: &str) -> Option<Duration> {
    let (number, unit) =
        value.split_at(value.find(|c: char| !c.is_ascii_digit()).unwrap_or(value.len()));
    let units = [("", 1), ("ms", 1), ("s", 1000), ("min", 60_000), ("h", 3_600_000)];
    Some(Duration::from_millis(
        number
            .parse::<u64>()
            .ok()?
            .saturating_mul(units.iter().find(|own| own.0 == unit.trim())?.1),
    ))
}

/// A time zone as Arrow spells it. Abbreviations and bare offsets are refused, since PostgreSQL
/// reads them differently from one place to another.
pub fn zone(name: &str) -> Option<String> {
    let upper = name.to_uppercase();
    match upper
        .strip_prefix("UTC")
        .or(upper.strip_prefix("GMT"))
        .map(|offset| offset.split_at_checked(1))
    {
        Some(None) => Some("UTC".into()),
        Some(Some((sign, offset))) => {
            let (hours, minutes) = offset.split_once(':').unwrap_or((offset, "0"));
            let (hours, minutes) = hours
                .parse::<u8>()
                .ok()
                .zip(minutes.parse::<u8>().ok())
                .filter(|own| own.0 < 24 && own.1 < 60)?;
            // In this form, which is POSIX's, a plus is west of Greenwich.
            let sign = [("+", '-'), ("-", '+')].iter().find(|own| own.0 == sign)?.1;
            Some(format!("{sign}{hours:02}:{minutes:02}"))
        }
        None => {
            let known =
                chrono_tz::TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
            known.filter(|_| name.len() > 4).map(|zone| zone.name().into())
        }
    }
}

/// The values that differ from the defaults.
#[derive(Clone, Debug, Default)]
pub struct Settings(BTreeMap<&'static str, String>);

fn find(name: &str) -> PgWireResult<&'static (&'static str, &'static str, Check)> {
    let unknown =
        || failure(UNDEFINED_OBJECT, format!("ranlake only reads, and has no setting \"{name}\""));
    SETTINGS.iter().find(|own| own.0.eq_ignore_ascii_case(name)).ok_or_else(unknown)
}

impl Settings {
    /// The setting's name as PostgreSQL spells it, and its value.
    pub fn get(&self, name: &str) -> PgWireResult<(&'static str, &str)> {
        let &(name, default, _) = find(name)?;
        Ok((name, self.0.get(name).map_or(default, String::as_str)))
    }

    fn value(&self, name: &str) -> &str {
        self.get(name).map_or("", |own| own.1)
    }

    pub fn set(&mut self, name: &str, value: &str) -> PgWireResult<()> {
        let &(name, default, check) = find(name)?;
        let refusal =
            || failure(INVALID_VALUE, format!("ranlake cannot set {name} to \"{value}\""));
        self.0
            .insert(name, one_of(value, &[default]).or_else(|| check(value)).ok_or_else(refusal)?);
        Ok(())
    }

    pub fn reported(&self) -> impl Iterator<Item = (String, String)> {
        REPORTED.split(' ').map(|name| (name.into(), self.value(name).into()))
    }

    pub fn zone(&self) -> String {
        zone(self.value("TimeZone")).unwrap_or_default()
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        duration(self.value("statement_timeout")).filter(|limit| !limit.is_zero())
    }

    pub fn text_format(&self) -> FormatOptions {
        let mut format = FormatOptions::default();
        format.interval_style = self.value("IntervalStyle").into();
        format
    }
}
