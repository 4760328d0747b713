//! The things that are computed from the item tables, and what each depends on.

use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_formula::{Alert, CompiledSpec, SILENT_STATION};
use ranlake_lake::Snapshot;
use ranlake_ledger::{FileRow, State, TableRow, item_table};
use ranlake_spec::time::EVER;
use ranlake_spec::{SECOND, Suspect, hash};

use crate::alerts::PeriodAlert;
use crate::reporting::Report;
use crate::rollup::{Grain, Rollup};
use crate::times;

/// The prefix of the name of an alert's target.
pub const ALERT: &str = "alerts/";
pub const INVENTORY: &str = "inventory";

/// Something that has a backlog of its own: an alert, a roll-up table, the stations' reports with
/// `completeness`, or the inventory tables.
pub enum Target<'a> {
    Rule(&'a Alert),
    Rollup(Rollup, Grain),
    Reporting,
    Inventory,
    Silent,
    Period(PeriodAlert<'a>),
}

/// The order in which targets run. A stage reads what the earlier ones have committed. Rules come
/// first, since someone may be waiting for their alerts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Rules,
    Hours,
    FromHours,
}

impl Stage {
    pub const LAST: Self = Self::FromHours;
}

impl<'a> Target<'a> {
    pub fn all(spec: &'a CompiledSpec, state: &State) -> Vec<Self> {
        let rules = spec.analysis.alerts.iter().map(Self::Rule);
        let by_period = PeriodAlert::all(spec, state).into_iter().map(Self::Period);
        let always = [Self::Reporting, Self::Inventory, Self::Silent];
        rules.chain(by_period).chain(Self::rollups(spec, state)).chain(always).collect()
    }

    pub fn rollups(spec: &CompiledSpec, state: &State) -> Vec<Self> {
        let items = spec.analysis.rolled_up_items().into_iter();
        let both = |rollup: Rollup| {
            [Grain::Hour, Grain::Day].map(|grain| Self::Rollup(rollup.clone(), grain))
        };
        let measures = Some(Rollup::for_measures(spec, state)).filter(|measures| {
            measures.items().next().is_some()
                || state.tables.contains_key(&measures.table(Grain::Hour))
        });
        items
            .map(|item| Rollup::for_item(spec, state, item))
            .chain(measures)
            .flat_map(both)
            .collect()
    }

    pub fn name(&self) -> String {
        match self {
            Self::Rule(Alert { name, .. }) => format!("{ALERT}{name}"),
            Self::Period(PeriodAlert { name, .. }) => format!("{ALERT}{name}"),
            Self::Silent => format!("{ALERT}{SILENT_STATION}"),
            Self::Rollup(rollup, grain) => rollup.table(*grain),
            Self::Reporting => Report::TABLE.into(),
            Self::Inventory => INVENTORY.into(),
        }
    }

    pub fn stage(&self) -> Stage {
        match self {
            Self::Rule(_) => Stage::Rules,
            Self::Rollup(_, Grain::Hour) | Self::Reporting | Self::Inventory => Stage::Hours,
            Self::Rollup(_, Grain::Day) | Self::Silent | Self::Period(_) => Stage::FromHours,
        }
    }

    /// A hash that changes whenever the target's stored results must be computed again. Lakes store
    /// it, so any change to the hashed wording makes every lake recompute its history.
    pub fn definition(&self, spec: &CompiledSpec, state: &State) -> String {
        let rule_table = |table| spec.folder.table_hash(table);
        let definition = match self {
            Self::Rule(Alert { item, condition, window, count, per_station, severity, .. }) => {
                let suspect = if spec.settings.quality.suspect == Suspect::Exclude {
                    " without suspects"
                } else {
                    ""
                };
                format!(
                    "{item} {} {window} {count} {per_station} {severity}{suspect}",
                    condition.sql
                )
            }
            Self::Period(rule) => rule.definition(state),
            Self::Rollup(rollup, grain) => rollup.definition(state, *grain),
            Self::Reporting => {
                return hash(format!("{:?}", rule_table("stations")).as_bytes())
                    + &Self::site_rules(spec);
            }
            Self::Inventory => format!("{:?}", ["stations", "objects"].map(rule_table)),
            Self::Silent => spec.settings.alerts.lateness.micros().to_string(),
        };
        hash(definition.as_bytes())
    }

    fn site_rules(spec: &CompiledSpec) -> String {
        let rules = Some(spec.settings.names.site_rules()).filter(|rules| !rules.is_empty());
        rules.map(|rules| format!(" {}", hash(rules.as_bytes()))).unwrap_or_default()
    }

    /// Whether the old `definition` of [`Self::Reporting`] also had a list of stations, and the
    /// same rules for site names. If so, only the times at which the two lists differ are affected.
    pub fn had_comparable_list(definition: &str, spec: &CompiledSpec) -> bool {
        let (list, rules) = definition.split_at(definition.find(' ').unwrap_or(definition.len()));
        list != hash(b"None") && rules == Self::site_rules(spec)
    }

    fn items(&self) -> Vec<&str> {
        match self {
            Self::Rule(Alert { item, .. }) => vec![item],
            Self::Rollup(rollup, _) => rollup.items().collect(),
            Self::Period(rule) => rule.rollups.iter().flat_map(Rollup::items).unique().collect(),
            Self::Reporting | Self::Inventory | Self::Silent => Vec::new(),
        }
    }

    /// Whether the target depends on any item. Those that do not are small by comparison.
    pub fn reads_items(&self) -> bool {
        !self.items().is_empty()
    }

    /// Whether a change to `item` affects the target directly: it reads the item's own rows, or the
    /// rows of `files` for them.
    pub fn reads_item(&self, item: &str) -> bool {
        match self {
            Self::Rule(_) | Self::Rollup(_, Grain::Hour) => self.items().contains(&item),
            other => matches!(other, Self::Reporting),
        }
    }

    /// Whether the target reads the results of `other`.
    pub fn reads(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Rollup(days, Grain::Day), Self::Rollup(hours, Grain::Hour)) => {
                days.item() == hours.item()
            }
            (Self::Period(rule), Self::Rollup(hours, Grain::Hour)) => {
                rule.rollups.iter().any(|own| own.item() == hours.item())
            }
            pair => matches!(pair, (Self::Silent, Self::Reporting)),
        }
    }

    /// Every hour for which the target has input, or may have stored rows whose input is gone.
    pub fn extent(&self, snapshot: &Snapshot) -> Result<RangeSet> {
        let tables = match self {
            Self::Inventory => return Ok(EVER.into()),
            Self::Reporting => vec![FileRow::TABLE.into(), Report::TABLE.into()],
            Self::Silent => vec![Report::TABLE.into()],
            Self::Rollup(rollup, grain) => {
                rollup.items().map(item_table).chain([rollup.table(*grain)]).collect()
            }
            Self::Rule(_) | Self::Period(_) => self.items().into_iter().map(item_table).collect(),
        };
        times::extent_of_all(snapshot, tables.into_iter())
    }

    /// The times that the target must compute again when its input changes in `hours`.
    pub fn affected(&self, snapshot: &Snapshot, hours: &RangeSet) -> Result<RangeSet> {
        let zone = snapshot.state.zone();
        Ok(match self {
            Self::Rule(alert) => hours
                .ranges()
                .map(|range| *range.start()..=range.end() + i64::from(alert.window) * SECOND)
                .collect(),
            Self::Rollup(_, Grain::Day) => times::whole_days(hours, zone),
            Self::Period(rule) if !hours.is_empty() => {
                rule.affected(hours, &self.extent(snapshot)?)
            }
            _ => hours.clone(),
        })
    }

    /// The times at which none of the target's items has expired. Results for other times are kept
    /// as they are, since they cannot be computed again.
    pub fn unexpired(&self, state: &State) -> RangeSet {
        let of_items =
            self.items().into_iter().map(|item| times::unexpired(state, &item_table(item)));
        of_items.fold(EVER.into(), |all: RangeSet, times| all.intersection(&times))
    }

    /// The newest part of `times` that fits in one step. That is the last hour or day with data,
    /// and as many earlier ones as keep the input within `most_rows`. Times after `now` come from a
    /// fast clock: they are included, but do not count as the last hour or day.
    pub fn newest_part(
        &self,
        snapshot: &Snapshot,
        times: &RangeSet,
        most_rows: u64,
        now: i64,
    ) -> Result<RangeSet> {
        /// What opening a file costs, in rows.
        const FILE: u64 = 500_000;
        let zone = snapshot.state.zone();
        // Each input table, with the cost of one row. A row costs more if it is wide, is joined to
        // others, or is held as a Rust value.
        let tables: Vec<(String, u64)> = match self {
            Self::Rule(alert) => vec![(item_table(&alert.item), 4)],
            Self::Rollup(rollup, Grain::Hour) => {
                rollup.widths().map(|(table, width)| (table, width as u64)).collect()
            }
            Self::Rollup(rollup, Grain::Day) => {
                vec![(rollup.table(Grain::Hour), rollup.width() as u64)]
            }
            Self::Period(rule) => rule
                .rollups
                .iter()
                .take(1)
                .map(|own| (own.table(Grain::Hour), 32 * rule.reads_per_hour()))
                .collect(),
            Self::Silent => vec![(Report::TABLE.into(), 32)],
            // Reports limit the size of their own steps, and the inventory has no times.
            Self::Reporting | Self::Inventory => return Ok(times.clone()),
        };
        let start_of = |time| match self {
            Self::Rollup(_, Grain::Day) => zone.day(time),
            Self::Period(rule) => times::bounds(&rule.whole_periods(&(time..=time).into()))
                .map_or(time, |period| *period.start()),
            _ => zone.hour(time),
        };
        let mut starts = Vec::new();
        for (table, cost) in tables {
            starts.extend(snapshot.listing(&table)?.iter().filter_map(|file| {
                let wanted = times.intersection(&times::file_span(file, zone)?.into());
                Some((start_of(*times::bounds(&wanted)?.start()), cost * file.rows + FILE))
            }));
        }
        let (mut rows, mut first) = (0, i64::MAX);
        for (start, more) in starts.into_iter().sorted_unstable().rev() {
            rows += more;
            if start < first && first <= now && rows > most_rows {
                return Ok(times.intersection(&(first..=i64::MAX).into()));
            }
            first = start;
        }
        Ok(times.clone())
    }
}
