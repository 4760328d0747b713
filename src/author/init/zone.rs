//! Chooses the lake's time zone. It cannot change later, so a doubt is put to the user.

use chrono::{DateTime, Datelike, FixedOffset, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};
use itertools::Itertools;
use ranlake_base::{Error, Result};

/// The zone for files whose times with an offset are `times`, and the reason for it.
pub fn choose(times: &[DateTime<FixedOffset>], machine: Option<Tz>) -> Result<(Tz, String)> {
    let fits = |zone: &Tz| {
        times.iter().all(|time| time.with_timezone(zone).offset().fix() == *time.offset())
    };
    let offsets = times.iter().map(|time| time.offset().to_string()).unique().join(" and ");
    let ask = |cause: String| {
        Error::Usage(format!("{cause}; name your zone, as in --timezone Europe/Berlin"))
    };
    if let Some(zone) = machine.filter(fits) {
        return Ok((zone, "this machine's".into()));
    }
    let first = times
        .first()
        .ok_or_else(|| ask("neither the files nor this machine tell a time zone".into()))?;
    let changes_clocks = |zone: &Tz| {
        let months = (1..=12)
            .filter_map(|month| zone.with_ymd_and_hms(first.year(), month, 15, 12, 0, 0).single());
        !months.map(|time| time.offset().fix()).all_equal()
    };
    let fitting = TZ_VARIANTS.into_iter().filter(fits).collect_vec();
    let fixed = match fits(&chrono_tz::UTC) {
        true => Some(chrono_tz::UTC),
        false if fitting.iter().any(changes_clocks) => None,
        false => fitting.into_iter().min_by_key(|zone| !zone.name().starts_with("Etc/")),
    };
    let fixed = fixed.ok_or_else(|| {
        ask(format!("the files give {offsets}, which does not tell when your clocks change"))
    })?;
    Ok((fixed, format!("since the files give {offsets}")))
}
