//! Everything that is computed from the item tables, in one form:
//!
//! ```text
//! a derived table = its inputs + its reach + its definition
//! ```
//!
//! `catch_up::stale` finds what to compute again from these alone. So a new kind of table or alert
//! is declared here, and needs no code of its own to stay up to date. Each alert counts as a table,
//! though all of them store their episodes in `alerts`.

use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_formula::{Alert, CompiledSpec, SILENT_STATION};
use ranlake_lake::Snapshot;
use ranlake_ledger::{FileRow, State, TableRow, item_table};
use ranlake_spec::time::EVER;
use ranlake_spec::{Every, SECOND, Suspect, hash};
use serde_json::{Value, json};

use crate::alerts::{Detector, Episode, PeriodAlert};
use crate::reach::Reach;
use crate::reporting::Report;
use crate::rollup::{Grain, Rollup};
use crate::times;

/// The prefix of an alert's name as a derived table.
pub const ALERT: &str = "alerts/";
pub const INVENTORY: &str = "inventory";
pub const MUTES: &str = "mutes";

pub struct Derived<'a> {
    pub name: String,
    /// The tables that it reads, each with what one row costs to compute from. With a cost of 0,
    /// the method limits the size of a step itself.
    pub inputs: Vec<(String, u64)>,
    /// The item tables that it rests on, directly or through its inputs.
    pub items: Vec<String>,
    pub reach: Reach,
    /// A hash of all that the spec says about it.
    pub definition: String,
    /// If set, the last hour for which its results are final. When that moves, the hours that it
    /// passes are computed again.
    pub cutoff: Option<i64>,
    pub stage: Stage,
    pub method: Method<'a>,
}

/// How a derived table is computed.
pub enum Method<'a> {
    Rollup(Rollup, Grain),
    /// The stations' reports, and `completeness`.
    Reporting,
    /// The tables `stations` and `objects`.
    Inventory,
    SampleAlert(Detector<'a>),
    PeriodAlert(PeriodAlert<'a>),
    /// The column `muted` of `alerts`.
    Mutes,
}

/// The order in which tables are computed. A stage reads what the earlier ones have committed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Removes the episodes that no alert can bring up to date any more.
    Withdrawals,
    /// Rule alerts come before the roll-ups, since someone may be waiting for them.
    First,
    Hours,
    FromHours,
    Mutes,
}

impl<'a> Derived<'a> {
    pub fn all(spec: &'a CompiledSpec, state: &State) -> Vec<Self> {
        let rules = spec.analysis.alerts.iter().map(|alert| Self::rule(spec, alert));
        let declared = PeriodAlert::declared(spec, state).into_iter().map(Self::period_alert);
        let always =
            [Self::reporting(spec), Self::inventory(spec), Self::silent_station(spec, state)];
        let rollups = Self::rollups(spec, state);
        let others = [Self::silent_cell(spec, state, &rollups), Self::mutes(spec, state)];
        rules
            .chain(declared)
            .chain(others.into_iter().flatten())
            .chain(rollups)
            .chain(always)
            .collect()
    }

    /// The roll-ups that the spec's formulas read, and those that the lake has from earlier specs.
    pub fn rollups(spec: &CompiledSpec, state: &State) -> Vec<Self> {
        let stored = state.tables.keys().filter_map(|table| table.strip_prefix("rollups/hour/"));
        let items = spec.analysis.rolled_up_items().into_iter().chain(stored).unique();
        let measures = Some(Rollup::for_measures(spec, state)).filter(|measures| {
            measures.items().next().is_some()
                || state.tables.contains_key(&measures.table(Grain::Hour))
        });
        let rollups = items.map(|item| Rollup::for_item(spec, state, item)).chain(measures);
        rollups.flat_map(|rollup| Self::hours_and_days(spec, rollup)).collect()
    }

    fn new(name: String, stage: Stage, definition: &Value, method: Method<'a>) -> Self {
        let (definition, reach) =
            (hash(definition.to_string().as_bytes()), Reach::within(Every::Hour));
        let (inputs, items) = (Vec::new(), Vec::new());
        Self { name, inputs, items, reach, definition, cutoff: None, stage, method }
    }

    fn sample_alert(stage: Stage, definition: &Value, detector: Detector<'a>) -> Self {
        let name = format!("{ALERT}{}", detector.name());
        Self::new(name, stage, definition, Method::SampleAlert(detector))
    }

    fn hours_and_days(spec: &CompiledSpec, rollup: Rollup) -> [Self; 2] {
        let definition = json!([rollup.definition(spec), excludes_suspects(spec)]);
        let table = |grain, stage, period, inputs| Self {
            inputs,
            items: rollup.items().map(item_table).collect(),
            reach: Reach::within(period),
            ..Self::new(
                rollup.table(grain),
                stage,
                &definition,
                Method::Rollup(rollup.clone(), grain),
            )
        };
        let hours = vec![(rollup.table(Grain::Hour), rollup.width())];
        [
            table(Grain::Hour, Stage::Hours, Every::Hour, rollup.widths().collect()),
            table(Grain::Day, Stage::FromHours, Every::Day, hours),
        ]
    }

    fn rule(spec: &'a CompiledSpec, alert: &'a Alert) -> Self {
        let definition = json!([alert, excludes_suspects(spec)]);
        Self {
            inputs: vec![(item_table(&alert.item), 4)],
            items: vec![item_table(&alert.item)],
            reach: Reach { later: i64::from(alert.window) * SECOND, ..Reach::within(Every::Hour) },
            ..Self::sample_alert(Stage::First, &definition, Detector::Rule(spec, alert))
        }
    }

    fn period_alert(alert: PeriodAlert<'a>) -> Self {
        let name = format!("{ALERT}{}", alert.name);
        Self {
            inputs: alert.rollups.iter().map(|own| (own.table(Grain::Hour), 0)).collect(),
            items: alert.rollups.iter().flat_map(Rollup::items).unique().map(item_table).collect(),
            reach: Reach::within(alert.period()),
            ..Self::new(name, Stage::FromHours, &alert.definition(), Method::PeriodAlert(alert))
        }
    }

    /// It watches those of `tables` that the spec's formulas read.
    fn silent_cell(spec: &'a CompiledSpec, state: &State, tables: &[Self]) -> Option<Self> {
        let items = spec.analysis.rolled_up_items();
        let rollups = tables.iter().filter_map(|table| match &table.method {
            Method::Rollup(rollup, Grain::Hour) => Some(rollup.clone()),
            _ => None,
        });
        let rollups = rollups.filter(|own| {
            own.item().map_or(own.items().next().is_some(), |item| items.contains(item))
        });
        let cutoff = overdue(spec, state);
        let mut table = Self::period_alert(PeriodAlert::silent_cell(spec, rollups, cutoff)?);
        table.inputs.push((Report::TABLE.into(), 0));
        Some(Self { cutoff, ..table })
    }

    /// `None` if the lake has never had a mute.
    fn mutes(spec: &CompiledSpec, state: &State) -> Option<Self> {
        let (mutes, backlog) = (&spec.analysis.mutes, &state.notes.backlog);
        let definition = json!([mutes, spec.settings.names.rules()]);
        (!mutes.is_empty() || backlog.tables.contains_key(MUTES)).then(|| Self {
            cutoff: backlog.horizon.last_hour.filter(|_| !mutes.is_empty()),
            ..Self::new(MUTES.into(), Stage::Mutes, &definition, Method::Mutes)
        })
    }

    fn inventory(spec: &CompiledSpec) -> Self {
        Self::new(INVENTORY.into(), Stage::First, &json!(spec.lists_hash()), Method::Inventory)
    }

    fn reporting(spec: &CompiledSpec) -> Self {
        let list = spec.analysis.stations.as_ref().map(|_| spec.settings.names.site_rules());
        Self {
            inputs: vec![(FileRow::TABLE.into(), 0), (INVENTORY.into(), 0)],
            ..Self::new(Report::TABLE.into(), Stage::Hours, &json!(list), Method::Reporting)
        }
    }

    fn silent_station(spec: &CompiledSpec, state: &State) -> Self {
        let overdue = overdue(spec, state);
        Self {
            inputs: vec![(Report::TABLE.into(), 32)],
            cutoff: overdue,
            ..Self::sample_alert(
                Stage::FromHours,
                &json!(SILENT_STATION),
                Detector::Silent { overdue },
            )
        }
    }

    pub fn reads(&self, table: &str) -> bool {
        self.inputs.iter().any(|(input, _)| input == table)
    }

    /// The hours in which an input may have rows.
    pub fn input_times(&self, snapshot: &Snapshot) -> Result<RangeSet> {
        match self.method {
            Method::Inventory | Method::Mutes => Ok(EVER.into()),
            // A row of `files` covers more than the hour of its `ts`.
            Method::Reporting => {
                let files = snapshot.listing(FileRow::TABLE)?;
                let spans = files.iter().filter_map(|file| file.stats.span()).collect();
                Ok(times::whole_hours(&spans, snapshot.state.zone()))
            }
            _ => times::extent_of_all(snapshot, self.inputs.iter().map(|(table, _)| table)),
        }
    }

    /// The hours in which it may have stored rows. An episode counts at its start and its end.
    pub fn stored_times(&self, snapshot: &Snapshot) -> Result<RangeSet> {
        let Some(alert) = self.name.strip_prefix(ALERT) else {
            return times::extent(snapshot, &self.name);
        };
        let episodes = Episode::since(snapshot, i64::MIN, |own| own.alert == alert)?;
        let ends = episodes.iter().flat_map(|own| own.ended.into_iter().chain([own.started]));
        Ok(times::whole_hours(&ends.collect(), snapshot.state.zone()))
    }

    /// The time before which all of its items have expired. An edit of the spec reaches no further
    /// back.
    pub fn first_kept_time(&self, state: &State) -> Option<i64> {
        let of_items = self.items.iter().map(|item| state.first_kept_time(item)).min();
        of_items.unwrap_or_else(|| state.first_kept_time(FileRow::TABLE))
    }
}

/// The last hour for which files that are missing count as late.
fn overdue(spec: &CompiledSpec, state: &State) -> Option<i64> {
    let (watermark, lateness) =
        (state.notes.backlog.horizon.watermark?, spec.settings.alerts.lateness);
    Some(spec.zone().hour(watermark.saturating_sub(lateness.micros()).max(*EVER.start())))
}

fn excludes_suspects(spec: &CompiledSpec) -> bool {
    spec.settings.quality.suspect == Suspect::Exclude
}
