//! Each thing that is computed from the item tables, and what it depends on.

use itertools::Itertools;

use crate::derive::formulas::items_of;
use crate::derive::reporting::Report;
use crate::derive::rollup::{Grain, Rollup};
use crate::derive::times;
use crate::error::Result;
use crate::lake::ledger::FileRow;
use crate::lake::{RangeSet, Row, Snapshot, State, item_table};
use crate::spec::time::EVER;
use crate::spec::{Alert, SECOND, SILENT_STATION, Sleeping, Spec, hash};

/// What the name of an alert's target starts with.
pub const ALERT: &str = "alerts/";
pub const INVENTORY: &str = "inventory";

pub enum Target<'a> {
    Rule(&'a Alert),
    Rollup(Rollup, Grain),
    Reporting,
    Inventory,
    Silent,
    Sleeping(&'a Sleeping),
}

/// A stage reads what those before it have committed. Rules come first, since someone may be
/// waiting for them.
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
    pub fn all(spec: &'a Spec, state: &State) -> Vec<Self> {
        let rules = spec.analysis.alerts.iter().map(Self::Rule);
        let sleeping = spec.analysis.sleeping.iter().map(Self::Sleeping);
        let always = [Self::Reporting, Self::Inventory, Self::Silent];
        rules.chain(sleeping).chain(Self::rollups(spec, state)).chain(always).collect()
    }

    pub fn rollups(spec: &Spec, state: &State) -> Vec<Self> {
        let items = spec.analysis.rolled_up_items().into_iter();
        let both = |rollup: Rollup| {
            [Grain::Hour, Grain::Day].map(|grain| Self::Rollup(rollup.clone(), grain))
        };
        items.flat_map(|item| both(Rollup::of(spec, state, item))).collect()
    }

    pub fn name(&self) -> String {
        match self {
            Self::Rule(Alert { name, .. }) | Self::Sleeping(Sleeping { name, .. }) => {
                format!("{ALERT}{name}")
            }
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
            Self::Rollup(_, Grain::Day) | Self::Silent | Self::Sleeping(_) => Stage::FromHours,
        }
    }

    /// Changes when what is stored must be computed again. Lakes hold these hashes, so a change to
    /// their wording would send every lake through its history.
    pub fn definition(&self, spec: &Spec, state: &State) -> String {
        let rule_table = |name: &str| {
            spec.folder.files.get(name).map(|bytes| twox_hash::XxHash3_64::oneshot(bytes))
        };
        let definition = match self {
            Self::Rule(Alert { item, condition, window, count, per_station, severity, .. }) => {
                format!("{item} {} {window} {count} {per_station} {severity}", condition.sql)
            }
            Self::Sleeping(rule @ Sleeping { share, days, min_traffic, severity, .. }) => {
                let rollup = |item| Rollup::of(spec, state, item).definition(state, Grain::Hour);
                format!(
                    "{} {share} {days} {min_traffic} {severity} {}",
                    rule.formulas().map(|formula| &formula.sql).format(" "),
                    self.items().into_iter().map(rollup).format(" ")
                )
            }
            Self::Rollup(rollup, grain) => rollup.definition(state, *grain),
            Self::Reporting => format!("{:?}", rule_table("stations.csv")),
            Self::Inventory => format!("{:?}", ["stations.csv", "objects.csv"].map(rule_table)),
            Self::Silent => spec.settings.alerts.lateness.micros().to_string(),
        };
        hash(definition.as_bytes())
    }

    /// The definition of [`Self::Reporting`] where there is no `stations.csv`.
    pub fn without_stations() -> String {
        hash(b"None")
    }

    fn items(&self) -> Vec<&str> {
        match self {
            Self::Rule(Alert { item, .. }) | Self::Rollup(Rollup { item, .. }, _) => vec![item],
            Self::Sleeping(rule) => rule.formulas().flat_map(items_of).unique().collect(),
            Self::Reporting | Self::Inventory | Self::Silent => Vec::new(),
        }
    }

    /// The others read only the ledger, and are small beside these.
    pub fn reads_items(&self) -> bool {
        !self.items().is_empty()
    }

    /// Whether it reads the item's own rows, or their files' rows in the ledger.
    pub fn reads_item(&self, item: &str) -> bool {
        match self {
            Self::Rule(_) | Self::Rollup(_, Grain::Hour) => self.items() == [item],
            other => matches!(other, Self::Reporting),
        }
    }

    pub fn reads(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Rollup(_, Grain::Day) | Self::Sleeping(_), Self::Rollup(hours, Grain::Hour)) => {
                self.items().contains(&hours.item.as_str())
            }
            pair => matches!(pair, (Self::Silent, Self::Reporting)),
        }
    }

    /// Every hour for which it has input, or may have rows that no longer have any.
    pub fn extent(&self, snapshot: &Snapshot) -> Result<RangeSet> {
        let tables = match self {
            Self::Inventory => return Ok(EVER.into()),
            Self::Reporting => vec![FileRow::TABLE.into(), Report::TABLE.into()],
            Self::Silent => vec![Report::TABLE.into()],
            Self::Rollup(rollup, grain) => vec![item_table(&rollup.item), rollup.table(*grain)],
            Self::Rule(_) | Self::Sleeping(_) => self.items().into_iter().map(item_table).collect(),
        };
        tables.iter().try_fold(RangeSet::default(), |all, table| {
            Ok(all.union(&times::extent(snapshot, table)?))
        })
    }

    /// The times that it must compute again when its input changes in these hours.
    pub fn affected(&self, snapshot: &Snapshot, hours: &RangeSet) -> Result<RangeSet> {
        let zone = snapshot.state.zone();
        Ok(match self {
            Self::Rule(alert) => hours
                .ranges()
                .map(|range| *range.start()..=range.end() + i64::from(alert.window) * SECOND)
                .collect(),
            Self::Rollup(_, Grain::Day) => times::whole_days(hours, zone),
            Self::Sleeping(rule) if !hours.is_empty() => {
                let later = times::on_other_days(hours, 1..=rule.days.into(), zone);
                hours.union(&times::whole_hours(&later, zone).intersection(&self.extent(snapshot)?))
            }
            _ => hours.clone(),
        })
    }

    /// What was computed for other times stays, since their rows are gone.
    pub fn unexpired(&self, state: &State) -> RangeSet {
        let of_items =
            self.items().into_iter().map(|item| times::unexpired(state, &item_table(item)));
        of_items.fold(EVER.into(), |all: RangeSet, times| all.intersection(&times))
    }

    /// The end of `times`: its last hour or day with data, and as many before it as keep its input
    /// within `most_rows`. Times after `now`, which come from a fast clock, do not count as that last one.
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
        // A row costs more where it is wide, or joined to others, or held as a Rust value.
        let (table, cost) = match self {
            Self::Rule(alert) => (item_table(&alert.item), 4),
            Self::Rollup(rollup, Grain::Hour) => (item_table(&rollup.item), rollup.width() as u64),
            Self::Rollup(rollup, Grain::Day) => (rollup.table(Grain::Hour), rollup.width() as u64),
            Self::Sleeping(rule) => (
                Rollup::table_of(self.items().first().unwrap_or(&""), Grain::Hour),
                32 * u64::from(rule.days + 1),
            ),
            Self::Silent => (Report::TABLE.into(), 32),
            // Reports bound their own steps, and the inventory has no times.
            Self::Reporting | Self::Inventory => return Ok(times.clone()),
        };
        let start_of = |time| match self {
            Self::Rollup(_, Grain::Day) => zone.day(time),
            _ => zone.hour(time),
        };
        let files = snapshot.listing(&table)?;
        let starts = files.iter().filter_map(|file| {
            let wanted = times.intersection(&times::span(file, zone)?.into());
            Some((start_of(*times::bounds(&wanted)?.start()), file.rows))
        });
        let (mut rows, mut first) = (0, i64::MAX);
        for (start, more) in starts.sorted_unstable().rev() {
            rows += cost * more + FILE;
            if start < first && first <= now && rows > most_rows {
                return Ok(times.intersection(&(first..=i64::MAX).into()));
            }
            first = start;
        }
        Ok(times.clone())
    }
}
