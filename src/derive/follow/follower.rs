//! Each thing that is computed from the item tables, and what it depends on.

use itertools::Itertools;

use crate::derive::alerts::Detector;
use crate::derive::rollup::{Grain, Rollup};
use crate::derive::{LakeReader, Report, times};
use crate::error::Result;
use crate::lake::ledger::FileRow;
use crate::lake::{RangeSet, Row, State, item_table};
use crate::spec::time::EVER;
use crate::spec::{Alert, SECOND, SILENT_STATION, Sleeping, Spec};

/// What the name of an alert's follower starts with.
pub const ALERT: &str = "alerts/";

pub enum Follower<'a> {
    Rule(&'a Alert),
    Rollup(Rollup, Grain),
    Reporting,
    Inventory,
    Silent,
    Sleeping(&'a Sleeping),
}

impl<'a> Follower<'a> {
    pub fn all(spec: &'a Spec, state: &State) -> Vec<Self> {
        let analysis = &spec.analysis;
        let rollups =
            analysis.rolled_up_items().into_iter().map(|item| Rollup::of(spec, state, item));
        let rollups = rollups.flat_map(|rollup| {
            [Self::Rollup(rollup.clone(), Grain::Hour), Self::Rollup(rollup, Grain::Day)]
        });
        let alerts = analysis
            .alerts
            .iter()
            .map(Self::Rule)
            .chain(analysis.sleeping.iter().map(Self::Sleeping));
        alerts.chain(rollups).chain([Self::Reporting, Self::Inventory, Self::Silent]).collect()
    }

    pub fn name(&self) -> String {
        match self {
            Self::Rule(Alert { name, .. }) | Self::Sleeping(Sleeping { name, .. }) => {
                format!("{ALERT}{name}")
            }
            Self::Silent => format!("{ALERT}{SILENT_STATION}"),
            Self::Rollup(rollup, grain) => rollup.table(*grain),
            Self::Reporting => Report::TABLE.into(),
            Self::Inventory => "inventory".into(),
        }
    }

    /// A stage reads what those before it have committed. Rules come first, since someone may be waiting for them.
    pub fn stage(&self) -> u8 {
        match self {
            Self::Rule(_) => 0,
            Self::Rollup(_, Grain::Hour) | Self::Reporting | Self::Inventory => 1,
            Self::Rollup(_, Grain::Day) | Self::Silent | Self::Sleeping(_) => 2,
        }
    }

    /// Changes when everything must be computed again.
    pub fn definition(&self, spec: &Spec, state: &State) -> String {
        let rule_table = |name: &str| {
            spec.folder.files.get(name).map(|bytes| twox_hash::XxHash3_64::oneshot(bytes))
        };
        let definition = match self {
            Self::Rule(Alert { item, condition, window, count, per_station, severity, .. }) => {
                format!("{item} {} {window} {count} {per_station} {severity}", condition.sql)
            }
            Self::Sleeping(rule @ Sleeping { share, days, min_traffic, severity, .. }) => {
                let rollups =
                    self.items().into_iter().map(|item| Rollup::of(spec, state, item).definition());
                format!(
                    "{} {share} {days} {min_traffic} {severity} {}",
                    rule.formulas().map(|formula| &formula.sql).format(" "),
                    rollups.format(" ")
                )
            }
            Self::Rollup(rollup, _) => rollup.definition(),
            Self::Reporting => format!("{:?}", rule_table("stations.csv")),
            Self::Inventory => format!("{:?}", ["stations.csv", "objects.csv"].map(rule_table)),
            Self::Silent => spec.settings.alerts.lateness.micros().to_string(),
        };
        format!("{:016x}", twox_hash::XxHash3_64::oneshot(definition.as_bytes()))
    }

    fn items(&self) -> Vec<&str> {
        match self {
            Self::Rule(Alert { item, .. }) | Self::Rollup(Rollup { item, .. }, _) => vec![item],
            Self::Sleeping(rule) => rule
                .formulas()
                .flat_map(|formula| &formula.inputs)
                .filter_map(|input| input.item.as_deref())
                .unique()
                .collect(),
            Self::Reporting | Self::Inventory | Self::Silent => Vec::new(),
        }
    }

    pub fn follows(&self, item: &str) -> bool {
        matches!(self, Self::Reporting) || self.items().contains(&item)
    }

    /// Every hour for which it has input.
    pub fn extent(&self, source: &LakeReader) -> Result<RangeSet> {
        match self {
            Self::Reporting => {
                Ok(source.extent(FileRow::TABLE)?.union(&source.extent(Report::TABLE)?))
            }
            Self::Silent => source.extent(Report::TABLE),
            Self::Inventory => Ok(EVER.into()),
            _ => self.items().into_iter().try_fold(RangeSet::default(), |all, item| {
                Ok(all.union(&source.extent(&item_table(item))?))
            }),
        }
    }

    /// The times that it must compute again when its input changes in these hours.
    pub fn affected(&self, source: &LakeReader, hours: &RangeSet) -> Result<RangeSet> {
        Ok(match self {
            Self::Rule(alert) => hours
                .ranges()
                .map(|range| *range.start()..=range.end() + i64::from(alert.window) * SECOND)
                .collect(),
            Self::Rollup(_, Grain::Day) => times::whole_days(hours, source.zone()),
            Self::Sleeping(rule) if !hours.is_empty() => {
                let later = times::on_other_days(hours, 1..=rule.days.into(), source.zone());
                hours.union(
                    &times::whole_hours(&later, source.zone()).intersection(&self.extent(source)?),
                )
            }
            _ => hours.clone(),
        })
    }

    /// What was computed for other times stays, since their rows are gone.
    pub fn unexpired(&self, source: &LakeReader) -> RangeSet {
        let of_item = |item| times::unexpired(&source.state, &item_table(item), source.zone());
        self.items()
            .into_iter()
            .map(of_item)
            .fold(EVER.into(), |all: RangeSet, times| all.intersection(&times))
    }

    pub fn detector(&self, spec: &'a Spec, overdue: Option<i64>) -> Option<Detector<'a>> {
        match *self {
            Self::Rule(alert) => Some(Detector::Rule(alert)),
            Self::Silent => Some(Detector::Silent { overdue }),
            Self::Sleeping(rule) => Some(Detector::Sleeping(spec, rule)),
            _ => None,
        }
    }

    /// The start of `pending`: its first hour or day with data, and as many more as keep its input within `most_rows`.
    pub fn window(
        &self,
        source: &LakeReader,
        pending: &RangeSet,
        most_rows: u64,
    ) -> Result<RangeSet> {
        /// What opening a file costs, in rows.
        const FILE: u64 = 50_000;
        let zone = source.zone();
        // A row costs more where it is joined to others, or handed to the walker.
        let (table, cost) = match self {
            Self::Rule(Alert { item, .. }) | Self::Rollup(Rollup { item, .. }, Grain::Hour) => {
                (item_table(item), 4)
            }
            Self::Rollup(rollup, Grain::Day) => (rollup.table(Grain::Hour), 4),
            Self::Sleeping(rule) => (
                format!("rollups/hour/{}", self.items().first().unwrap_or(&"")),
                32 * u64::from(rule.days + 1),
            ),
            Self::Silent => (Report::TABLE.into(), 32),
            Self::Reporting | Self::Inventory => return Ok(RangeSet::default()),
        };
        let start_of = |time| {
            if matches!(self, Self::Rollup(_, Grain::Day)) {
                zone.day(time)
            } else {
                zone.hour(time)
            }
        };
        let files = source.files(&table)?;
        let starts = files.iter().filter_map(|file| {
            Some((
                start_of(
                    *times::bounds(&pending.intersection(&source.span(file)?.into()))?.start(),
                ),
                file.rows,
            ))
        });
        let (mut rows, mut first) = (0, None);
        let beyond = starts.sorted_unstable().find(|&(start, more)| {
            rows += cost * more + FILE;
            start > *first.get_or_insert(start) && rows > most_rows
        });
        Ok(beyond.map_or_else(
            || pending.clone(),
            |(start, _)| pending.intersection(&(i64::MIN..=start - 1).into()),
        ))
    }
}
