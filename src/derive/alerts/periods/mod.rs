//! Alerts that judge whole periods of rolled-up data: KPI alerts, sleeping cells and silent cells.
//!
//! What is usual for a cell depends on which of its earlier periods were in episodes. So these alerts
//! walk forward in time, and a change is followed by a walk from there on. What they know after each
//! period is stored, and so a new hour costs the same however long the past is.
//!
//! ```text
//! readings   each subject's value in each period
//! verdict    whether a reading is bad, by the alert's rule; `unusual` has the rule of that name
//! walk       turns verdicts into episodes, and keeps the values of episodes out of the `past`
//! memory     the table `baselines/<alert>`, from which the next walk starts
//! step       chooses how far one step walks, and which stored episodes that replaces
//! ```

mod memory;
mod past;
mod readings;
mod step;
mod unusual;
mod verdict;
mod walk;

use std::ops::RangeInclusive;

use itertools::Itertools;
use ranlake_base::{RangeSet, Result};
use ranlake_formula::{CompiledSpec, KpiAlert, SILENT_CELL, Sleeping, Threshold};
use ranlake_ledger::{State, item_table};
use ranlake_spec::Every;
use serde_json::{Value, json};
pub use step::Due;

use crate::formulas::Scope;
use crate::rollup::Rollup;
use crate::times;

#[derive(Clone, Copy, serde::Serialize)]
enum PeriodRule<'a> {
    Kpi(&'a KpiAlert),
    Sleeping(&'a Sleeping),
    /// `overdue` is the last hour in which a missing cell counts as silent.
    SilentCell {
        #[serde(skip)]
        overdue: Option<i64>,
    },
}

pub struct PeriodAlert<'a> {
    spec: &'a CompiledSpec,
    rule: PeriodRule<'a>,
    pub name: &'a str,
    severity: &'a str,
    /// How many bad periods in a row start an episode.
    in_a_row: usize,
    every: Every,
    /// How many earlier days its baseline has. 0 if it needs none.
    days: i64,
    /// The roll-ups that it reads.
    pub rollups: Vec<Rollup>,
}

impl<'a> PeriodAlert<'a> {
    /// The alerts of `kpi_alerts.csv` and `sleeping.csv`.
    pub fn declared(spec: &'a CompiledSpec, state: &State) -> Vec<Self> {
        let sleeping =
            spec.analysis.sleeping.iter().map(|own @ Sleeping { name, severity, .. }| {
                let rollups =
                    Rollup::for_inputs(spec, state, own.formulas().flat_map(|f| &f.inputs));
                let (rule, in_a_row) = (PeriodRule::Sleeping(own), own.periods as usize);
                let (every, days) = (Every::Hour, own.days.into());
                Self { spec, rule, name, severity, in_a_row, every, days, rollups }
            });
        let of_kpis =
            spec.analysis.kpi_alerts.iter().map(|own @ KpiAlert { name, severity, .. }| {
                let inputs = own.kpi.formulas().flat_map(|formula| &formula.inputs);
                let rollups = Rollup::for_inputs(spec, state, inputs);
                let (rule, in_a_row) = (PeriodRule::Kpi(own), own.periods as usize);
                let days = match own.bad {
                    Threshold::Above(_) | Threshold::Below(_) => 0,
                    Threshold::WorseBy(_) => 7,
                    Threshold::Unusual(_) => unusual::DAYS,
                };
                Self { spec, rule, name, severity, in_a_row, every: own.every, days, rollups }
            });
        sleeping.chain(of_kpis).collect()
    }

    /// The built-in alert for cells that drop out of `rollups`. `None` if those have no cells to
    /// miss, or the spec has an alert of that name.
    pub fn silent_cell(
        spec: &'a CompiledSpec,
        rollups: impl Iterator<Item = Rollup>,
        overdue: Option<i64>,
    ) -> Option<Self> {
        let rollups = rollups.filter(Rollup::is_gapless).collect_vec();
        let is_taken = spec.analysis.alert_names().contains(&SILENT_CELL);
        (!rollups.is_empty() && !is_taken).then_some(Self {
            spec,
            rule: PeriodRule::SilentCell { overdue },
            name: SILENT_CELL,
            severity: "major",
            in_a_row: 1,
            every: Every::Hour,
            days: 0,
            rollups,
        })
    }

    /// The table in which the alert called `name` keeps what it knows.
    pub fn table_of(name: &str) -> String {
        format!("baselines/{name}")
    }

    /// The period that gets one verdict.
    pub fn period(&self) -> Every {
        self.every.row_period()
    }

    pub fn period_around(&self, time: i64) -> RangeInclusive<i64> {
        self.period().period_around(time, self.spec.zone())
    }

    /// The rule, and all else in the spec that decides which objects make up each of its groups.
    pub fn definition(&self) -> Value {
        let scope = self.grouping(Scope::new(self.spec)).ok();
        let uses_lists =
            |scope: &&Scope| scope.keys().iter().any(|key| scope.list_of(key).is_some());
        let lists = scope.as_ref().filter(uses_lists).map(|_| self.spec.lists_hash());
        let (keys, names) = (scope.as_ref().map(Scope::keys), self.spec.settings.names.rules());
        json!([self.rule, keys, lists, names, self.rollups.iter().map(Rollup::item).collect_vec()])
    }

    fn reads_measures(&self) -> bool {
        self.rollups.iter().any(|rollup| rollup.item().is_none())
    }

    /// Groups `scope` into the alert's subjects.
    fn grouping(&self, scope: Scope) -> Result<Scope> {
        scope.grouped(match self.rule {
            PeriodRule::Kpi(rule) => &rule.by,
            PeriodRule::Sleeping(_) if !self.reads_measures() => "object",
            _ => "cell",
        })
    }

    /// Whether its episodes have in `station` the name of a group, and not of a site or station.
    pub fn is_of_groups(&self) -> bool {
        self.grouping(Scope::new(self.spec)).is_ok_and(|scope| {
            let groups = readings::subject_keys(&scope).1;
            groups != ["station"] && groups != ["@site"]
        })
    }

    /// The times at which it can be evaluated. Quarters, and measures by object, are in no roll-up,
    /// so those need the items' own rows.
    fn readable(&self, state: &State) -> RangeSet {
        let scope = self.grouping(Scope::new(self.spec));
        let by_object = scope.is_ok_and(|scope| scope.needs_whole_objects());
        let needs_rows = self.every == Every::Quarter || self.reads_measures() && by_object;
        let items = self.rollups.iter().flat_map(Rollup::items).filter(|_| needs_rows);
        times::since(items.filter_map(|item| state.first_kept_time(&item_table(item))).max())
    }
}
