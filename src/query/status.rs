//! The state of a lake at a glance.

use std::collections::BTreeMap;

use datafusion::prelude::col;
use ranlake_base::verdict::{Level, Reason};
use ranlake_base::{RangeSet, Result};
use ranlake_derive::reporting::{Completeness, Report};
use ranlake_derive::times::DAY;
use ranlake_derive::{BacklogSummary, Episode, LakeReader, collect, reporting, times};
use ranlake_lake::{Filter, Health};
use ranlake_ledger::{FORMAT_VERSION, QuarantineRow, RunRow, TableRow};
use serde::{Deserialize, Serialize};

#[derive(Serialize)]
pub struct LakeStatus {
    pub spec: String,
    pub timezone: chrono_tz::Tz,
    pub format_version: u32,
    pub items: usize,
    pub last_run: Option<RunRow>,
    /// The end of the last run that did not fail.
    pub last_success: Option<i64>,
    /// The start of the newest period. A single station whose clock runs ahead does not count.
    pub newest_data: Option<i64>,
    pub quarantine: Vec<QuarantineTotal>,
    /// How many files should have been read again, and could not be.
    pub stale_files: u64,
    /// A row for each of the 24 hours up to the newest data, oldest first.
    pub completeness: Vec<Completeness>,
    /// The first few stations that are missing in the last of those hours.
    pub missing: Vec<String>,
    /// The share of that last hour, from 0 to 1, that the expected stations have reported.
    pub newest_hour_coverage: Option<f64>,
    pub inboxes: Vec<Health>,
    /// How many episodes are open, and not muted.
    pub open_alerts: usize,
    pub analysis_behind: BacklogSummary,
    /// How many files of each pattern, such as `*.log`, the last run passed over.
    pub ignored_patterns: BTreeMap<String, u64>,
}

/// How much is in quarantine for one level and reason.
#[derive(Serialize, Deserialize)]
pub struct QuarantineTotal {
    pub level: Level,
    pub reason: Reason,
    pub count: u64,
}

impl LakeStatus {
    pub fn read(reader: &LakeReader) -> Result<Self> {
        const NAMED_STATIONS: usize = 20;
        let (state, newest_data) =
            (reader.state(), reporting::newest_data(&reader.snapshot)?.map(|newest| newest.start));
        let recent: RangeSet =
            newest_data.iter().map(|newest| newest - DAY + 1..=i64::MAX).collect();
        let mut completeness =
            reader.snapshot.rows(&Filter::Numbers("ts", &recent), |hour: &Completeness| {
                recent.contains(hour.ts)
            })?;
        completeness.sort_by_key(|hour| hour.ts);
        let last_hour = completeness.last().map(|hour| times::hour(hour.ts)).into_iter().collect();
        let missing: Vec<(String,)> = collect(
            Report::missing(reader, &last_hour)?
                .select([col("station")])?
                .limit(0, Some(NAMED_STATIONS))?,
        )?;
        let share = "select avg(seconds) / 3600 from reports where expected";
        let share: Vec<(Option<f64>,)> =
            collect(reader.sql(share, [("reports", Report::during(reader, &last_hour)?)])?)?;
        let entries =
            reader.table(QuarantineRow::TABLE, &QuarantineRow::schema().columns, &Filter::All)?;
        let totals = "select level, reason, sum(count) as count from entries group by 1, 2 order by 3 desc, 1, 2";
        let last_run = state.notes.last_run.clone();
        Ok(Self {
            analysis_behind: BacklogSummary::read(&reader.snapshot)?,
            ignored_patterns: last_run.as_ref().map(ignored_patterns).unwrap_or_default(),
            spec: state.owner.as_ref().map(|owner| owner.name.clone()).unwrap_or_default(),
            timezone: reader.state().zone().0,
            format_version: FORMAT_VERSION,
            items: state.items().count(),
            last_run,
            last_success: state.notes.last_success,
            stale_files: state.notes.stale_files.count(),
            newest_data,
            quarantine: collect(reader.sql(totals, [("entries", entries)])?)?,
            completeness,
            newest_hour_coverage: share.first().and_then(|share| share.0),
            inboxes: Health::read_all(&reader.snapshot.storage)?,
            missing: missing.into_iter().map(|station| station.0).collect(),
            open_alerts: reader
                .snapshot
                .rows(&Filter::Null("ended"), |episode: &Episode| {
                    episode.is_open() && episode.muted.is_none()
                })?
                .len(),
        })
    }
}

/// Reads the patterns from a run's summary. Summaries in a lake of format 1 have none.
fn ignored_patterns(run: &RunRow) -> BTreeMap<String, u64> {
    let summary: serde_json::Value = serde_json::from_str(&run.summary).unwrap_or_default();
    BTreeMap::deserialize(&summary["ignored_patterns"]).unwrap_or_default()
}
