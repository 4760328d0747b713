//! The state of a lake at a glance.

use datafusion::prelude::col;
use serde::{Deserialize, Serialize};

use crate::derive::reporting::{self, Completeness, Report};
use crate::derive::times::{self, DAY};
use crate::derive::{Episode, LakeReader, collect};
use crate::error::Result;
use crate::lake::ledger::{Entry, RunRow};
use crate::lake::{FORMAT_VERSION, Filter, RangeSet, Row};
use crate::verdict::{Level, Reason};

#[derive(Serialize)]
pub struct Status {
    pub spec: String,
    pub timezone: chrono_tz::Tz,
    pub format_version: u32,
    pub items: usize,
    pub last_run: Option<RunRow>,
    /// When the last run ended that did not fail.
    pub last_success: Option<i64>,
    /// The start of the newest file.
    pub newest_data: Option<i64>,
    pub quarantine: Vec<Heap>,
    /// For the day up to the newest data, oldest first.
    pub completeness: Vec<Completeness>,
    /// The first few stations that are missing in the last of those hours.
    pub missing: Vec<String>,
    pub open_alerts: usize,
}

/// All that waits in quarantine for one reason.
#[derive(Serialize, Deserialize)]
pub struct Heap {
    pub level: Level,
    pub reason: Reason,
    pub count: u64,
}

impl Status {
    pub fn read(source: &LakeReader) -> Result<Self> {
        const NAMED_STATIONS: usize = 20;
        let (state, newest_data) = (&source.state, reporting::newest_file(source)?);
        let recent: RangeSet =
            newest_data.iter().map(|newest| newest - DAY + 1..=i64::MAX).collect();
        let mut completeness = source
            .rows(&Filter::Numbers("ts", &recent), |hour: &Completeness| {
                recent.contains(hour.ts)
            })?;
        completeness.sort_by_key(|hour| hour.ts);
        let last_hour = completeness.last().map(|hour| times::hour(hour.ts)).into_iter().collect();
        let missing: Vec<(String,)> = collect(
            Report::missing(source, &last_hour)?
                .select([col("station")])?
                .limit(0, Some(NAMED_STATIONS))?,
        )?;
        let entries = source.table(Entry::TABLE, &Entry::schema().columns, &Filter::All)?;
        let heaps = "select level, reason, sum(count) as count from entries group by 1, 2 order by 3 desc, 1, 2";
        Ok(Self {
            spec: state.owner.as_ref().map(|owner| owner.name.clone()).unwrap_or_default(),
            timezone: source.zone().0,
            format_version: FORMAT_VERSION,
            items: state.items().count(),
            last_run: state.note(RunRow::LAST)?,
            last_success: state.note(RunRow::LAST_SUCCESS)?,
            newest_data,
            quarantine: collect(source.sql(heaps, [("entries", entries)])?)?,
            completeness,
            missing: missing.into_iter().map(|station| station.0).collect(),
            open_alerts: source
                .rows(&Filter::Null("ended"), |episode: &Episode| episode.ended.is_none())?
                .len(),
        })
    }
}
